"""Names for the functions, classes and other objects that Python calls need."""

import sys
import types
from typing import Any

import torch

_UNWRAPPED = ".__wrapped__"
_PRIVATE = "#"  # In the name of what no other process could find.


def _member(owner: Any, name: str) -> Any:
    """It reads `__dict__`, since `getattr` can import."""
    found = getattr(owner, "__dict__", {}).get(name)
    if isinstance(found, staticmethod | classmethod):
        return found.__func__
    return found.fget if isinstance(found, property) else found


def find(name: str) -> Any:
    """Looks among the modules that are imported already. None if it is not there."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for step in path.split(".") if path else ():
        found = _member(found, step)
    return found


def is_private(name: str) -> bool:
    return _PRIVATE in name


def _public_name(value: Any) -> str | None:
    if isinstance(value, types.ModuleType):
        names = [f"{value.__name__}:"]
    elif isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        names = [str(value).replace(".", ":")]
    else:
        own = getattr(value, "__name__", "")
        module = getattr(value, "__module__", None) or type(value).__module__
        name = f"{module}:{getattr(value, '__qualname__', own)}"
        names = [name + _UNWRAPPED * depth for depth in range(4)]
        names.append(f"{module.partition('.')[0]}:{own}")
    return next((name for name in names if find(name) is value), None)


class Table:
    """The objects that a program's Python calls refer to, by name."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        self.holders: dict[str, str] = {}  # For a live object, its attribute's name.
        self._names: dict[int, str] = {}

    def name_of(self, value: Any) -> str:
        if id(value) not in self._names:
            own = getattr(value, "__qualname__", f"a {type(value).__qualname__}")
            name = _public_name(value) or f"{own}{_PRIVATE}{len(self.objects)}"
            self._names[id(value)], self.objects[name] = name, value
        return self._names[id(value)]

    @staticmethod
    def can_name(value: Any) -> bool:
        return _public_name(value) is not None
