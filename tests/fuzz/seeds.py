"""Writes a first corpus for each fuzzer: seeds.py CASES FOLDER."""

import contextlib
import io
import pathlib
import runpy
import sys
import zipfile

import numpy as np
import safetensors.torch
import torch

import wick

SEPARATOR = b"\n====\n"  # As in pt2_file.cc.
LARGEST = 40_000


def unzipped(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        names = [name for name in members.namelist() if "sample_inputs" not in name]
        return SEPARATOR.join(
            part for name in names for part in (name.encode(), members.read(name))
        )


def from_case(path, scratch):
    yield "python_source", path.read_bytes()
    case = runpy.run_path(str(path))
    (args, kwargs), *_ = case["inputs"]()
    with contextlib.suppress(wick.Error, NotImplementedError):
        program = wick.capture(case["build"](), args, kwargs)
        for each in (program, program.run_passes("optimize")):
            each.save(scratch)
            yield "wick_file", scratch.read_bytes()
            yield "ir_text", str(each).encode()
        torch.export.save(program.to_exported(args, kwargs), archive := io.BytesIO())
        yield "pt2_file", archive.getvalue()
        yield "pt2_file", unzipped(archive.getvalue())


def tensor_files():
    for dtype in ("|b1", "<i2", ">f4", "<f8", ">c8"):
        for order, shape in (("C", ()), ("C", (0, 2)), ("F", (2, 3))):
            np.save(file := io.BytesIO(), np.ones(shape, dtype, order))
            yield "npy", file.getvalue()
    for dtype in (torch.bool, torch.int64, torch.bfloat16, torch.float8_e5m2):
        tensors = {
            "a.b": torch.ones(2, 1).to(dtype),
            "é": torch.ones(0),
            "c": torch.ones(()),
        }
        yield "safetensors", safetensors.torch.save(tensors, {"note": "text"})


def main():
    cases, folder = map(pathlib.Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    seeds = list(tensor_files())
    for path in sorted(cases.rglob("*.py")):
        seeds += from_case(path, folder / "scratch")
    for number, (kind, contents) in enumerate(seeds):
        if len(contents) <= LARGEST:
            (folder / kind).mkdir(exist_ok=True)
            (folder / kind / f"seed{number}").write_bytes(contents)


if __name__ == "__main__":
    main()
