"""The Python face of a program."""

import os
import types
from collections.abc import Mapping
from typing import Any

from wick import _C

StrPath = str | os.PathLike[str]


class _Text(str):
    """A string that a prompt shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self.rstrip("\n")


class Program:
    """A captured model. Get one from `wick.capture` or `wick.load`.

    A program never changes: its methods return new ones. Any number of threads may
    call it at once.
    """

    __module__ = "wick"

    def __init__(self, _native: _C.Program, _classes: dict[str, type]) -> None:
        self._native = _native
        self._classes = _classes

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Does what the model does, without gradients and with the GIL released."""
        return self._native.call(args, kwargs, self._classes)

    def run_passes(
        self, pipeline: StrPath, *, dump_dir: StrPath | None = None
    ) -> "Program":
        """Returns the program that a pipeline makes of this one.

        Args:
            pipeline: The name of a built-in pipeline or of a pass, the path of a
                `.txtpb` file, or a pipeline's text.
            dump_dir: A folder that gets the program's text after each change.
        """
        native = self._native.run_passes(
            os.fsencode(pipeline),
            isinstance(pipeline, os.PathLike),
            os.fsencode(dump_dir or ""),
        )
        return Program(native, self._classes)

    def save(self, path: StrPath) -> None:
        """Writes a `.wick` file. If that fails, whatever was at `path` is kept."""
        self._native.save(os.fsencode(path))

    @property
    def inputs(self) -> dict[str, str]:
        """The type of each tensor and number that it takes, by path."""
        return self._native.inputs()

    @property
    def outputs(self) -> dict[str, str]:
        """The type of each tensor and number that it returns, by path."""
        return self._native.outputs()

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What `with_metadata` has attached."""
        return types.MappingProxyType(self._native.metadata())

    def with_metadata(self, /, **entries: Any) -> "Program":
        """Attaches numbers, strings or lists of them, which passes and files keep."""
        return Program(self._native.with_metadata(entries), self._classes)

    def explain(self) -> str:
        """Lists each branch, loop, guard and raise, with its line and what to do."""
        return _Text(self._native.explain().decode(errors="replace"))

    def __str__(self) -> str:
        return self._native.text().decode(errors="replace")

    def __repr__(self) -> str:
        return f"<wick.Program ({', '.join(self.inputs)}) -> {', '.join(self.outputs)}>"


def load(path: StrPath, *, allow_python: bool = False) -> Program:
    """Reads a `.wick` file. This imports nothing, and runs nothing from the file.

    Args:
        path: The file.
        allow_python: Whether the program may call back into Python. No program
            that this version of wick can read does.
    """
    native = _C.load(os.fsencode(path))
    native.prepare()  # So that a missing operator is named now.
    return Program(native, {})
