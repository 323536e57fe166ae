"""Measures how a program and its capture grow with the number of branches in a row."""

import pathlib
import runpy
import tempfile
import time

import torch

import wick

COUNTS = (10, 30, 90)


def build(branches: int, folder: pathlib.Path) -> torch.nn.Module:
    lines = ["import torch", "class Model(torch.nn.Module):", " def forward(self, x):"]
    for i in range(branches):
        lines += [f"  if x.sum() > {i}:", "   x = x.sin()", "  else:", "   x = x + 1"]
    path = folder / f"row_of_{branches}.py"
    path.write_text("\n".join([*lines, "  return x\n"]))
    model: torch.nn.Module = runpy.run_path(str(path))["Model"]()
    return model


def main(folder: pathlib.Path) -> None:
    example = (torch.ones(4),)
    wick.capture(build(1, folder), example)  # Loads what any capture needs.
    for branches in COUNTS:
        model = build(branches, folder)
        start = time.process_time()
        program = wick.capture(model, example)
        seconds = time.process_time() - start
        lines = len(str(program).splitlines())
        print(f"{branches:3} branches: {lines:4} lines of IR, {seconds:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(pathlib.Path(scratch))
