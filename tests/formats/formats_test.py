"""The files and pipelines of each released format open, whole, for ever."""

import pathlib
import re
import struct
import subprocess

import pytest
import safetensors.torch
import torch

import wick

HERE = pathlib.Path(__file__).parent
PROGRAMS = sorted(HERE.glob("v*/*.wick"))


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def present_version():
    text = subprocess.check_output(["wick", "--version"], text=True)
    return int(re.search(r"file format (\d+)", text)[1])


def test_each_version_has_samples():
    versions = {struct.unpack_from("<I", path.read_bytes(), 8)[0] for path in PROGRAMS}
    assert versions == set(range(1, present_version() + 1))


@pytest.mark.parametrize("pipeline", ["none", "optimize"])
@pytest.mark.parametrize("path", PROGRAMS, ids=name_of)
def test_a_program_gives_what_it_gave(path, pipeline, tmp_path):
    wick.load(path).run_passes(pipeline).save(tmp_path / "again.wick")
    calls = safetensors.torch.load_file(path.with_suffix(".safetensors"))
    for program in (wick.load(path), wick.load(tmp_path / "again.wick")):
        assert program.metadata["name"] == path.stem
        for call in range(2):
            torch.testing.assert_close(program(calls[f"x{call}"]), calls[f"y{call}"])


def test_tied_weights_and_backwards_last():
    weights = wick.load(HERE / "v1/layers.wick").state_dict()
    assert weights["tied.weight"].data_ptr() == weights["first.weight"].data_ptr()
    x = torch.ones(1, 4, requires_grad=True)
    wick.load(HERE / "v1/modes.wick")(x).sum().backward()
    torch.testing.assert_close(x.grad, torch.full((1, 4), 5**0.5 - 1))


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/*.txtpb")), ids=name_of)
def test_a_pipeline_still_loads(path):
    """Definitions name each pass and option of their time. The steps run."""
    program = wick.load(HERE / "v1/layers.wick").run_passes(path)
    calls = safetensors.torch.load_file(HERE / "v1/layers.safetensors")
    torch.testing.assert_close(program(calls["x0"]), calls["y0"])


def test_a_newer_file_is_refused_with_both_versions(tmp_path):
    contents, version = bytearray(PROGRAMS[0].read_bytes()), present_version()
    struct.pack_into("<I", contents, 8, version + 1)
    (tmp_path / "new.wick").write_bytes(contents)
    with pytest.raises(
        wick.FileError, match=f"version {version + 1}, .* version {version};"
    ):
        wick.load(tmp_path / "new.wick")
