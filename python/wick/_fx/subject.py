"""The method of a program that is being converted."""

import sys
from typing import Any

from wick import _C
from wick._errors import CaptureError


class Subject:
    def __init__(
        self, native: _C.Program, classes: dict[str, type], method: str
    ) -> None:
        if len(_C.read_program(native).functions) > len(native.methods()):
            native = native.run_passes(b"flatten", False, b"")
        self.native, self._classes = native, classes
        self.program = _C.read_program(native)
        self.method = next(m for m in self.program.methods if m.name == method)
        self.function = next(
            f for f in self.program.functions if f.name == self.method.function
        )
        self.class_names = {
            module.path: module.class_name.replace(":", ".")
            for module in self.program.modules
        }

    def lower(
        self, inputs: list[int] | None = None, results: list[int] | None = None
    ) -> _C.Lowered:
        return _C.Lowered(self.native, self.method.name, inputs, results)

    def find_class(self, name: str) -> Any:
        """None if it is not imported. A file may name anything, so nothing is run."""
        if name in self._classes:
            return self._classes[name]
        module, _, path = name.partition(":")
        found: Any = sys.modules.get(module)
        for step in path.split("."):
            found = getattr(found, "__dict__", {}).get(step)
        return found if isinstance(found, type) else None

    def refusal(self, what: str, why: str, fix: str) -> CaptureError:
        """About the method as a whole."""
        return CaptureError(self.function.body.nodes[-1].diagnostic(what, why, fix))
