"""The Python face of a program."""

import copy
import os
import types
from collections.abc import Mapping
from typing import Any

from wick import _C
from wick._memory.memory import Memory

StrPath = str | os.PathLike[str]


class _Text(str):
    """A string that a prompt shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self.rstrip("\n")


class Program:
    """A captured model. Get one from `wick.capture` or `wick.load`.

    Its graphs never change: passes return new programs. Any number of threads may call
    it at once, and take turns if it has state.
    """

    __module__ = "wick"

    def __init__(self, _native: _C.Program, _classes: dict[str, type]) -> None:
        self._native = _native
        self._classes = _classes
        self._memory: Memory | None = None  # Ties the state to the captured model.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Does what the model does, without gradients and with the GIL released."""
        return self._native.call("", args, kwargs, self._classes)

    @property
    def methods(self) -> list[str]:
        """The names of its entry points. Calling the program calls the first."""
        return self._native.methods()

    def method(self, name: str) -> "Method":
        """An entry point. `program.step` is short for `program.method("step")`."""
        if name not in self.methods:
            raise AttributeError(
                f"the program has no method '{name}'; it has {', '.join(self.methods)}"
            )
        return Method(self, name)

    def __getattr__(self, name: str) -> "Method":
        if "_native" not in vars(self):
            raise AttributeError(name)
        return self.method(name)

    @property
    def state(self) -> dict[str, Any]:
        """A copy of what it keeps from call to call, by the model's attribute."""
        state: dict[str, Any] = {}
        for name, value in self._native.get_state().items():
            # An attribute that takes several kinds of value has a state for each.
            path = name.partition("#")[0]
            if path and (value is not None or path not in state):
                state[name if state.get(path) is not None else path] = value
        return copy.deepcopy(state)

    def reset_state(self) -> None:
        """Goes back to the state that the model had when it was captured."""
        self._native.reset_state()

    def new_instance(self) -> "Program":
        """The same program with a starting state of its own. Weights are shared."""
        return Program(self._native.new_instance(), self._classes)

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
        return self._native.inputs("")

    @property
    def outputs(self) -> dict[str, str]:
        """The type of each tensor and number that it returns, by path."""
        return self._native.outputs("")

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


class Method:
    """One entry point of a program. It shares the program's state."""

    def __init__(self, program: Program, name: str) -> None:
        self._program, self._name = program, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        program = self._program
        return program._native.call(self._name, args, kwargs, program._classes)

    @property
    def inputs(self) -> dict[str, str]:
        return self._program._native.inputs(self._name)

    @property
    def outputs(self) -> dict[str, str]:
        return self._program._native.outputs(self._name)

    def __repr__(self) -> str:
        return f"<{self._name}({', '.join(self.inputs)}) -> {', '.join(self.outputs)}>"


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
