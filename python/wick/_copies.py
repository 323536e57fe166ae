"""Carries a program's graph and weights through pickle, as the bytes of its file."""

import importlib
import os
import tempfile
from pathlib import Path
from typing import Any

from wick import _C
from wick._python_calls import names


def to_bytes(native: _C.Program) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.wick")
        native.save(os.fsencode(path))
        return path.read_bytes()


def from_bytes(contents: bytes) -> _C.Program:
    """A pickle can run any code already, so no operator is refused."""
    with tempfile.NamedTemporaryFile(suffix=".wick") as file:
        file.write(contents)
        file.flush()
        return _C.load(os.fsencode(file.name), True)  # The mapping outlasts the name.


def _import(name: str) -> Any:
    importlib.import_module(name.partition(":")[0])
    return names.find(name)


class _ByName:
    """Pickle cannot name all that a file can, such as a module."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _import, (self._name,)


def for_pickle(named: dict[str, Any]) -> dict[str, Any]:
    """What Python calls refer to. It comes out of the pickle as `named`."""
    return {k: v if names.is_private(k) else _ByName(k) for k, v in named.items()}
