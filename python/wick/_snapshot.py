"""Remembers the Python state that a model can reach, to compare and to restore it."""

import collections
import functools
import pickle
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch

from wick._locations import is_users_own
from wick._traced_numbers import TracedNumber
from wick._traced_tensor import TracedTensor

_MISSING = object()
_IMMUTABLE = {type(None), bool, int, float, complex, str, bytes, torch.dtype}
# Their objects belong to the process and change by themselves.
_SERVICES = {"asyncio", "concurrent", "logging", "multiprocessing", "queue"}
_SERVICES |= {"threading", "_thread", "_io", "socket", "weakref"}


def _same(a: Any, b: Any) -> bool:
    """Traced values count as the same: using an old one is refused anyway."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, TracedTensor | TracedNumber):
        return True
    if isinstance(a, dict):
        return _same(list(a.items()), list(b.items()))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return (type(a) in _IMMUTABLE or isinstance(a, set)) and bool(a == b)


class _Place:
    """One mutable thing, and a shallow copy of what it held."""

    __slots__ = ("label", "owner", "saved")

    def __init__(self, label: str, owner: Any) -> None:
        self.label, self.owner = label, owner
        self.saved = self.read()

    def read(self) -> Any:
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def is_untouched(self) -> bool:
        return _same(self.read(), self.saved)

    def find_change(self) -> str | None:
        return None if _same(self.read(), self.saved) else self.label


class _Items(_Place):
    def read(self) -> Any:
        return list(self.owner)

    def is_untouched(self) -> bool:
        return _identical(self.owner, self.saved)

    def restore(self) -> None:
        self.owner.clear()
        (self.owner.update if isinstance(self.owner, set) else self.owner.extend)(
            self.saved
        )


class _Entries(_Place):
    def read(self) -> Any:
        return dict(self.owner)

    def is_untouched(self) -> bool:
        now, saved = self.owner, self.saved
        return _identical(now, saved) and _identical(now.values(), saved.values())

    def restore(self) -> None:
        base = collections.OrderedDict
        kind: Any = base if isinstance(self.owner, base) else dict
        kind.clear(self.owner)
        for key, value in self.saved.items():
            kind.__setitem__(self.owner, key, value)

    def find_change(self) -> str | None:
        now = self.read()
        for key in (*now, *self.saved):
            if not _same(now.get(key, _MISSING), self.saved.get(key, _MISSING)):
                return _join(self.label, key)
        return None if _same(list(now), list(self.saved)) else self.label


class _Variable(_Place):
    """A global, a cell's contents, or an attribute that is kept in no `__dict__`."""

    __slots__ = ("name",)

    def __init__(self, label: str, owner: Any, name: str) -> None:
        self.name = name
        super().__init__(label, owner)

    def read(self) -> Any:
        if isinstance(self.owner, dict) and self.name != "__class__":
            return self.owner.get(self.name, _MISSING)
        if isinstance(self.owner, type):
            return vars(self.owner).get(self.name, _MISSING)
        try:
            return object.__getattribute__(self.owner, self.name)
        except (AttributeError, ValueError):
            return _MISSING

    def is_untouched(self) -> bool:
        return self.read() is self.saved

    def restore(self) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        write, erase = base.__setattr__, base.__delattr__
        if isinstance(self.owner, dict):
            write, erase = dict.__setitem__, dict.__delitem__
        if self.saved is _MISSING:
            erase(self.owner, self.name)
        else:
            write(self.owner, self.name, self.saved)


class _Generator(_Place):
    def read(self) -> Any:
        return self.owner.getstate()

    def is_untouched(self) -> bool:
        return bool(self.read() == self.saved)

    def restore(self) -> None:
        self.owner.setstate(self.saved)


class _NumpyGenerator(_Place):
    def read(self) -> Any:
        return self.owner.state

    def is_untouched(self) -> bool:
        return pickle.dumps(self.read()) == pickle.dumps(self.saved)

    def restore(self) -> None:
        self.owner.state = self.saved

    def find_change(self) -> str | None:
        return self.label


class _Array(_Place):
    def read(self) -> Any:
        return self.owner.tobytes()

    def restore(self) -> None:
        flat = sys.modules["numpy"].frombuffer(self.saved, self.owner.dtype)
        self.owner[...] = flat.reshape(self.owner.shape)


class _Iterator(_Place):
    """It can be seen to have moved, but cannot be moved back."""

    def read(self) -> Any:
        frame = getattr(self.owner, "gi_frame", None)
        if frame is not None:
            return frame.f_lasti, dict(frame.f_locals)
        try:
            return self.owner.__reduce__()[1:]
        except TypeError:
            return repr(self.owner)

    def restore(self) -> None:
        pass


def _identical(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(x is y for x, y in zip(a, b, strict=True))


def _join(label: str, key: Any) -> str:
    if type(key) is not str:
        return f"{label}[{key if type(key) is int else '...'}]"
    return label if key in ("_modules", "_parameters", "_buffers") else f"{label}.{key}"


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


class Snapshot:
    """Covers containers and objects, and what the user's own functions refer to.

    The numbers in tensors are left out: the recorder refuses to write them.
    """

    def __init__(self, /, **roots: Any) -> None:
        self._places: list[_Place] = []
        self._seen: dict[int, Any] = {}
        self._pending = list(roots.items())
        while self._pending:
            label, value = self._pending.pop()
            if type(value) not in _IMMUTABLE and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(label, value)

    @classmethod
    def of_model(cls, model: torch.nn.Module) -> "Snapshot":
        generators: dict[str, Any] = {"random": vars(random)["_inst"]}
        if "numpy" in sys.modules:
            generators["numpy.random"] = sys.modules["numpy"].random.get_bit_generator()
        return cls(**generators, self=model)

    def _touched(self) -> list[_Place]:
        return [place for place in self._places if not place.is_untouched()]

    def is_untouched(self) -> bool:
        return not self._touched()

    def find_change(self) -> str | None:
        """Names something that differs now by more than its traced values."""
        return next(filter(None, (p.find_change() for p in self._touched())), None)

    def restore(self) -> None:
        for place in self._touched():
            place.restore()

    def _add_variable(self, label: str, owner: Any, name: str) -> None:
        self._places.append(_Variable(label, owner, name))
        self._pending.append((label, self._places[-1].saved))

    def _visit(self, label: str, value: Any) -> None:
        kind = type(value)
        if isinstance(value, dict):
            self._places.append(_Entries(label, value))
            self._pending += [(_join(label, k), v) for k, v in dict.items(value)]
        elif isinstance(value, list | set | collections.deque | tuple):
            if not isinstance(value, tuple):
                self._places.append(_Items(label, value))
            self._pending += [(f"{label}[{i}]", v) for i, v in enumerate(value)]
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind is types.MethodType:
            self._pending += [(label, value.__self__), (label, value.__func__)]
        elif kind is functools.partial:
            self._pending.append((label, (value.func, value.args, value.keywords)))
        elif kind in (property, staticmethod, classmethod):
            self._pending.append((label, getattr(value, "fget", None)))
            self._pending.append((label, getattr(value, "__func__", None)))
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, random.Random):
            if not isinstance(value, random.SystemRandom):
                self._places.append(_Generator(label, value))
        elif kind.__module__.startswith("numpy"):
            self._visit_numpy(label, value)
        elif isinstance(value, torch.Tensor):
            if kind is not TracedTensor:
                self._add_variable(f"{label}.requires_grad", value, "requires_grad")
                self._pending.append((label, vars(value)))
        elif kind.__module__ in ("builtins", "itertools") and isinstance(
            value, Iterator
        ):
            self._places.append(_Iterator(label, value))
        elif not isinstance(value, types.ModuleType):
            self._visit_object(label, value)

    def _visit_object(self, label: str, value: Any) -> None:
        kind = type(value)
        if kind.__module__.partition(".")[0] in _SERVICES:
            return
        self._add_variable(f"{label}.__class__", value, "__class__")
        if kind.__dictoffset__:
            self._pending.append((label, object.__getattribute__(value, "__dict__")))
        if hasattr(kind, "__slots__"):
            for base in kind.__mro__:
                for name, member in vars(base).items():
                    if isinstance(member, types.MemberDescriptorType):
                        self._add_variable(f"{label}.{name}", value, name)

    def _visit_numpy(self, label: str, value: Any) -> None:
        if type(value).__name__ == "ndarray":
            if value.flags.writeable and not value.dtype.hasobject:
                self._places.append(_Array(label, value))
        elif type(value).__module__.startswith("numpy.random"):
            bits = getattr(value, "_bit_generator", value)
            if hasattr(bits, "random_raw"):
                self._places.append(_NumpyGenerator(label, bits))

    def _visit_class(self, kind: type) -> None:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        is_builtin = not kind.__flags__ & (1 << 9)  # Py_TPFLAGS_HEAPTYPE
        if is_builtin or not is_users_own(file or ""):
            return
        self._pending.append((kind.__name__, kind.__bases__))
        for name in vars(kind):
            if name in ("__call__", "__getattr__") or not name.startswith("__"):
                self._add_variable(f"{kind.__name__}.{name}", kind, name)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        self._pending.append((code.co_name, getattr(function, "__wrapped__", None)))
        if not is_users_own(code.co_filename):
            return
        self._pending.append((code.co_name, function.__dict__))
        self._pending.append((f"the defaults of {code.co_name}", function.__defaults__))
        for name, cell in zip(
            code.co_freevars, function.__closure__ or (), strict=True
        ):
            self._add_variable(name, cell, "cell_contents")
        names = dict.fromkeys(_names_in(code))
        for name in names:
            self._add_variable(name, function.__globals__, name)
            module = function.__globals__.get(name)
            if isinstance(module, types.ModuleType) and is_users_own(
                vars(module).get("__file__") or ""
            ):
                for member in names:
                    self._add_variable(f"{name}.{member}", vars(module), member)
