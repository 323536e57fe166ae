"""`wick.capture` of an ExportedProgram.

The reader of .pt2 files keeps its modules and source lines, and runs nothing, so that
is tried first. What PyTorch cannot save is captured as a module instead.
"""

import copy
import pathlib
import tempfile

import torch

from wick._errors import CaptureError, FileError
from wick._example import Arguments
from wick._isolation import forked
from wick._program import Program, load


def try_to_import(
    exported: torch.export.ExportedProgram, example: Arguments
) -> Program | None:
    """Raises if there is an example, and the program does not take it."""
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "exported.pt2")
        try:
            torch.export.save(exported, path)
        except Exception:  # Each part of the serializer has errors of its own.
            return None
        try:
            program = load(path)
        except FileError:
            return None
    if any(example):
        with torch.no_grad(), forked():
            args, kwargs = copy.deepcopy(example)
            program.new_instance()(*args, **kwargs)
    return program


def example_of(exported: torch.export.ExportedProgram) -> Arguments:
    if exported.example_inputs is None:
        raise CaptureError(
            "this exported program holds no example; pass one, as in "
            "wick.capture(exported, args, kwargs)"
        )
    args, kwargs = exported.example_inputs
    return tuple(args), dict(kwargs or {})
