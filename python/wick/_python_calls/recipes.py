"""Takes a call's arguments apart into tensors and JSON, and puts them together again.

A module is an argument like any other. So its weights are operands of the node, and a
file holds all that is needed to call it.
"""

import collections
import enum
import functools
import json
import operator
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from wick._flow.sequences import fixed_items, is_traced, rebuild_tuple
from wick._matching.description import is_transparent
from wick._python_calls.names import Table
from wick._traced_numbers import TracedNumber

_NUMBER_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}
_BLANK_MODULE = vars(torch.nn.Module())
_COLLECTIONS = {kind.__name__: kind for kind in (list, set, frozenset)}
_NATIVE = (list, tuple, set, frozenset, collections.deque, collections.defaultdict)


def as_tensor(number: Any) -> torch.Tensor:
    dtype = next(_NUMBER_DTYPES[k] for k in _NUMBER_DTYPES if isinstance(number, k))
    return torch.scalar_tensor(number, dtype=dtype, device="cpu")


def _base_of(kind: type) -> Any:
    return next(base for base in kind.__mro__ if not base.__flags__ & (1 << 9))


class Packer:
    """Numbers each object as it meets it, just as `Unpacker` does."""

    def __init__(self, table: Table) -> None:
        self.tensors: list[torch.Tensor] = []
        self.objects: list[Any] = []
        self.names: dict[str, None] = {}
        self._table = table
        self._attribute = ""  # The innermost that is being packed.
        self._numbers: dict[int, int] = {}

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if issubclass(kind, TracedNumber):
            if isinstance(value, bool):
                return bool(value)
            return ["number", self._add(as_tensor(value))]
        if isinstance(value, tuple) and not getattr(value, "__dict__", None):
            items = fixed_items(value) if is_traced(value) else value
            name = self._name(value.__class__)
            return ["tuple", name, list(map(self.pack, items))]
        if made := self._pack_as_a_call(value):
            return ["call", self._name(made[0]), list(map(self.pack, made[1:]))]
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        self._number(value)
        if recipe := self._pack_object(value):
            return recipe
        self._table.holders.setdefault(self._name(value), self._attribute)
        return ["named", self._name(value)]

    def _pack_attribute(self, name: str, value: Any) -> Any:
        outer, self._attribute = self._attribute, name
        recipe = self.pack(value)
        self._attribute = outer
        return recipe

    def _name(self, value: Any) -> str:
        name = self._table.name_of(value)
        self.names[name] = None
        return name

    def _number(self, value: Any) -> None:
        self._numbers[id(value)] = len(self.objects)
        self.objects.append(value)

    def _add(self, tensor: torch.Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def _pack_as_a_call(self, value: Any) -> tuple[Any, ...] | None:
        kind, numpy = type(value), sys.modules.get("numpy")
        if kind in (slice, range):
            return kind, value.start, value.stop, value.step
        if kind is complex:
            return kind, value.real, value.imag
        if kind is bytes:
            return kind, value.decode("latin-1"), "latin-1"
        if kind is torch.device:
            return kind, str(value)
        if kind is types.MethodType:
            return bound_method, value.__func__, value.__self__
        if kind is functools.partial:
            return partial_call, value.func, value.args, value.keywords
        if kind is weakref.ref and id(value()) in self._numbers:
            return weak_reference, value()
        if isinstance(value, enum.Enum) and value.name in kind.__members__:
            return operator.getitem, kind, value.name
        if numpy and isinstance(value, numpy.bool_ | numpy.integer | numpy.floating):
            return kind, value.item()
        if numpy and isinstance(value, numpy.dtype) and value.kind in "biufc":
            return numpy.dtype, value.str
        return None

    def _pack_object(self, value: Any) -> list[Any] | None:
        kind = value.__class__
        if isinstance(value, torch.Tensor):
            is_parameter = type(value) is torch.nn.Parameter
            return ["parameter" if is_parameter else "tensor", self._add(value)]
        if kind.__name__ == "ndarray":
            is_plain = value.dtype.kind in "biufc" and value.dtype.isnative
            return (
                ["array", self._add(torch.from_numpy(value.copy()))]
                if is_plain
                else None
            )
        if kind in _COLLECTIONS.values():
            items = fixed_items(value) if is_traced(value) else value
            return [kind.__name__, list(map(self.pack, items))]
        if (
            not is_transparent(kind)
            or issubclass(kind, _NATIVE)
            or any(vars(base).get("__slots__") for base in kind.__mro__)
            or kind is object
            or (callable(value) and Table.can_name(value))
            or kind.__module__ in ("logging", "threading")
        ):
            return None
        entries = _base_of(kind).items(value) if isinstance(value, dict) else ()
        items = [[self.pack(key), self.pack(item)] for key, item in entries]
        if not kind.__dictoffset__:
            return ["object", self._name(kind), items, None]
        attributes = vars(value)
        self._number(attributes)
        is_module = isinstance(value, torch.nn.Module)
        own = {
            name: self._pack_attribute(name, item)
            for name, item in attributes.items()
            if not (is_module and _is_blank(name, item))
        }
        return ["object", self._name(kind), items, own]


def _is_blank(name: str, value: Any) -> bool:
    """Whether it is one of a module's tables of hooks, and empty."""
    return name in _BLANK_MODULE and "hook" in name and not value


def names_in(plan: str) -> list[str]:
    return list(json.loads(plan)["names"])


# Recipes refer to these by name.
def bound_method(function: Any, owner: Any) -> Any:
    return types.MethodType(function, owner)


def partial_call(function: Any, args: Any, keywords: Any) -> Any:
    return functools.partial(function, *args, **keywords)


def weak_reference(value: Any) -> Any:
    return weakref.ref(value)


def _contents_of(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(_base_of(type(value)).items(value))
    if type(value).__name__ == "ndarray":
        return value.tobytes()
    return list(map(id, value)) if type(value) in (list, set) else None


def _as_parameter(tensor: torch.Tensor) -> torch.Tensor:
    """A new object, through which gradients still reach `tensor`."""
    if not (tensor.requires_grad and torch.is_grad_enabled()):
        return torch.nn.Parameter(tensor, False)
    alias = tensor.view_as(tensor)
    alias.__class__ = torch.nn.Parameter
    return alias


class Unpacker:
    def __init__(self, named: dict[str, Any], tensors: list[torch.Tensor]) -> None:
        self.objects: list[Any] = []
        self._named, self._tensors = named, tensors
        self._before: list[Any] = []

    def unpack(self, recipe: Any) -> Any:
        value = self._unpack(recipe)
        self._before = list(map(_contents_of, self.objects))
        return value

    def find_assignments(self) -> Iterator[tuple[int, Any, Any]]:
        """Each entry that was set since: the dict's number, the key and the value.

        Raises ValueError for any other change.
        """
        for number, (value, before) in enumerate(
            zip(self.objects, self._before, strict=True)
        ):
            now = _contents_of(value)
            if isinstance(value, dict) and before.keys() <= now.keys():
                for key, item in now.items():
                    if key not in before or before[key] is not item:
                        yield number, key, item
            elif isinstance(value, dict) or now != before:
                raise ValueError(
                    f"it changes a {type(value).__name__} that it is given, or that "
                    "its module holds"
                )

    def _unpack(self, recipe: Any) -> Any:
        if type(recipe) is not list:
            return recipe
        match recipe:
            case ["number", index]:
                return self._tensors[index].item()
            case ["tuple", name, items]:
                return rebuild_tuple(self._named[name], list(map(self._unpack, items)))
            case ["call", name, arguments]:
                return self._named[name](*map(self._unpack, arguments))
            case ["again", number]:
                return self.objects[number]
            case ["named", name]:
                self.objects.append(None)  # It is live, and may change as it likes.
                return self._named[name]
            case ["tensor", index]:
                return self._add(self._tensors[index])
            case ["parameter", index]:
                return self._add(_as_parameter(self._tensors[index]))
            case ["array", index]:
                return self._add(self._tensors[index].numpy())
            case ["object", name, items, attributes]:
                return self._unpack_object(self._named[name], items, attributes)
            case ["frozenset", items]:
                number = len(self.objects)
                self.objects.append(None)
                self.objects[number] = frozenset(map(self._unpack, items))
                return self.objects[number]
            case [name, items]:
                made = self._add(_COLLECTIONS[name]())
                (made.extend if name == "list" else made.update)(
                    map(self._unpack, items)
                )
                return made
        raise ValueError("the recipe of a Python call is malformed")

    def _add(self, value: Any) -> Any:
        self.objects.append(value)
        return value

    def _unpack_object(self, kind: type, items: Any, attributes: Any) -> Any:
        base = _base_of(kind)
        made = self._add(base.__new__(kind))
        for key, item in items:
            base.__setitem__(made, self._unpack(key), self._unpack(item))
        if attributes is not None:
            if isinstance(made, torch.nn.Module):
                torch.nn.Module.__init__(made)
            own = self._add(vars(made))
            for name, item in attributes.items():
                own[name] = self._unpack(item)
        return made
