"""Remembers the Python state that a model can reach, to compare and to restore it."""

import array
import collections
import copy
import functools
import gc
import itertools
import pickle
import random
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from wick import _C
from wick._code_objects import CodeMap, with_descendants
from wick._detours.hooks import are_twins
from wick._detours.seeding import unrecorded_seed
from wick._flow.sequences import assign_list, copy_list, is_traced, raw_items
from wick._isolation import numpys_generator, pythons_generator
from wick._locations import is_users_own, is_wicks_own
from wick._rewriter import is_rewritten
from wick._semantics import cells_of
from wick._traced_numbers import TracedNumber
from wick._traced_tensor import TracedTensor

MISSING = object()
# How `_C.Holdings` looks at a place.
_DICT, _LIST, _KEY, _ATTRIBUTE, _SET, _UNKNOWN = range(6)
_IMMUTABLE = {type(None), bool, int, float, complex, str, bytes, range, torch.dtype}
_SEQUENCES = (list, set, collections.deque, tuple)
_TABLES: dict[type, int] = {dict: _DICT, collections.OrderedDict: _DICT, set: _SET}
# Their objects belong to the process and change by themselves.
_SERVICES = {"asyncio", "concurrent", "logging", "multiprocessing"}
_SERVICES |= {"threading", "_thread", "_io", "socket", "weakref"}


def _same(a: Any, b: Any) -> bool:
    """Traced values count as the same: using an old one is refused anyway."""
    if a is b or are_twins(a, b):
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, TracedTensor | TracedNumber) or is_traced(a):
        return True
    if isinstance(a, dict):
        return _same(list(a.items()), list(b.items()))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return (type(a) in _IMMUTABLE or isinstance(a, set)) and bool(a == b)


class Place:
    """One mutable thing, and a shallow copy of what it held."""

    __slots__ = ("label", "order", "owner", "saved")
    order: int
    holds = ""  # "value", "items", "members" or "entries", if `read` gives that.
    can_restore = True

    def __init__(self, label: str, owner: Any) -> None:
        self.label, self.owner = label, owner
        self.saved = self.read()

    def read(self) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> None:
        raise NotImplementedError

    def restore(self) -> None:
        self.write(self.saved)

    def watched_as(self) -> int:
        return _UNKNOWN

    def as_it_is_now(self) -> "Place":
        place = copy.copy(self)
        place.saved = self.read()
        return place

    def holds_alike(self, a: Any, b: Any) -> bool:
        """Whether two readings differ in their traced values at most."""
        return _same(a, b)

    def is_untouched(self) -> bool:
        return _same(self.read(), self.saved)

    def find_change(self) -> str | None:
        return None if _same(self.read(), self.saved) else self.label


class _List(Place):
    __slots__ = ()
    holds = "items"

    def read(self) -> Any:
        return copy_list(self.owner)

    def watched_as(self) -> int:
        return _LIST

    def is_untouched(self) -> bool:
        return _identical(raw_items(self.owner), raw_items(self.saved))

    def write(self, value: Any) -> None:
        assign_list(self.owner, value)


class _Collection(Place):
    holds = "members"

    def read(self) -> Any:
        return list(self.owner)

    def watched_as(self) -> int:
        return _SET if type(self.owner) is set else _UNKNOWN

    def is_untouched(self) -> bool:
        return _identical(self.owner, self.saved)

    def write(self, value: Any) -> None:
        self.owner.clear()
        (self.owner.update if isinstance(self.owner, set) else self.owner.extend)(value)


class _Modes(Place):
    """Those that a call can set without a `with`."""

    def read(self) -> Any:
        # The seed comes back with the generator's state.
        modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
        return *modes, unrecorded_seed()

    def write(self, value: Any) -> None:
        torch.set_grad_enabled(value[0])
        torch.set_autocast_enabled("cpu", value[1])


class _Entries(Place):
    __slots__ = ()
    holds = "entries"

    def read(self) -> Any:
        return dict(self.owner)

    def watched_as(self) -> int:
        # An OrderedDict keeps its order apart from its entries.
        is_ordered = isinstance(self.owner, collections.OrderedDict)
        return _UNKNOWN if is_ordered and len(self.saved) > 1 else _DICT

    def is_untouched(self) -> bool:
        now, saved = self.owner, self.saved
        return _identical(now, saved) and _identical(now.values(), saved.values())

    def write(self, value: Any) -> None:
        base = collections.OrderedDict
        kind: Any = base if isinstance(self.owner, base) else dict
        kind.clear(self.owner)
        for key, item in value.items():
            kind.__setitem__(self.owner, key, item)

    def find_change(self) -> str | None:
        now = self.read()
        for key in (*now, *self.saved):
            if not _same(now.get(key, MISSING), self.saved.get(key, MISSING)):
                return join_label(self.label, key)
        return None if _same(list(now), list(self.saved)) else self.label


class _Variable(Place):
    """A global, a cell's contents, or an attribute that is kept in no `__dict__`."""

    __slots__ = ("name",)
    holds = "value"

    def __init__(self, label: str, owner: Any, name: str) -> None:
        self.name = name
        super().__init__(label, owner)

    def read(self) -> Any:
        if isinstance(self.owner, dict) and self.name != "__class__":
            return self.owner.get(self.name, MISSING)
        if isinstance(self.owner, type):
            return vars(self.owner).get(self.name, MISSING)
        try:
            return object.__getattribute__(self.owner, self.name)
        except (AttributeError, ValueError):
            return MISSING

    def watched_as(self) -> int:
        if isinstance(self.owner, dict) and self.name != "__class__":
            return _KEY
        return _KEY if isinstance(self.owner, type) else _ATTRIBUTE

    def is_untouched(self) -> bool:
        return self.read() is self.saved

    def write(self, value: Any) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        write, erase = base.__setattr__, base.__delattr__
        if isinstance(self.owner, dict):
            write, erase = dict.__setitem__, dict.__delitem__
        if value is not MISSING:
            write(self.owner, self.name, value)
        elif self.read() is not MISSING:
            erase(self.owner, self.name)


class _Generator(Place):
    def read(self) -> Any:
        return self.owner.getstate()

    def is_untouched(self) -> bool:
        return bool(self.read() == self.saved)

    def write(self, value: Any) -> None:
        self.owner.setstate(value)


class _NumpyGenerator(Place):
    def read(self) -> Any:
        return self.owner.state

    def is_untouched(self) -> bool:
        return pickle.dumps(self.read()) == pickle.dumps(self.saved)

    def write(self, value: Any) -> None:
        self.owner.state = value

    def find_change(self) -> str | None:
        return self.label


class _RandomState(_NumpyGenerator):
    """NumPy's older kind, which also keeps a spare normal number."""

    def read(self) -> Any:
        return self.owner.get_state(legacy=False)

    def write(self, value: Any) -> None:
        self.owner.set_state(value)


class _Array(Place):
    def read(self) -> Any:
        return self.owner.tobytes()

    def write(self, value: Any) -> None:
        flat = sys.modules["numpy"].frombuffer(value, self.owner.dtype)
        self.owner[...] = flat.reshape(self.owner.shape)


class _Objects(Place):
    """A NumPy array of Python objects."""

    def read(self) -> Any:
        return list(self.owner.flat)

    def is_untouched(self) -> bool:
        return _identical(self.read(), self.saved)

    def write(self, value: Any) -> None:
        for index, item in enumerate(value):
            self.owner.flat[index] = item


# Python 3.12 warns when one of itertools is asked for its position.
warnings.filterwarnings("ignore", "Pickle, copy", DeprecationWarning, __name__)


class _Iterator(Place):
    """It can be seen to have moved, but cannot be moved back."""

    can_restore = False

    def read(self) -> Any:
        frame = getattr(self.owner, "gi_frame", None)
        if frame is not None:
            return frame.f_lasti, [(id(v), v) for v in frame.f_locals.values()]
        try:
            state = self.owner.__reduce__()[1:]
            # It makes a new iterator each time, which holds its position.
            is_cycle = type(self.owner) is itertools.cycle
            return (state[0][0].__reduce__()[1:], state[1:]) if is_cycle else state
        except TypeError:
            return repr(self.owner)

    def write(self, value: Any) -> None:
        pass


def _parts_of(iterator: Any) -> list[Any]:
    """The iterators and containers that it draws on, also from a generator's stack."""
    parts = gc.get_referents(iterator)
    parts += [item for part in parts if type(part) is tuple for item in part]
    frame = getattr(iterator, "gi_frame", None)
    own = frame and frame.f_locals
    return [
        p for p in parts if isinstance(p, Iterator | list | set | dict) and p is not own
    ]


class _Buffer(Place):
    def read(self) -> Any:
        return list(self.owner)

    def write(self, value: Any) -> None:
        del self.owner[:]
        self.owner.extend(value)


def _identical(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(x is y for x, y in zip(a, b, strict=True))


def join_label(label: str, key: Any) -> str:
    if type(key) is not str:
        return f"{label}[{key if type(key) is int else '...'}]"
    return label if key in ("_modules", "_parameters", "_buffers") else f"{label}.{key}"


def _saved_items(place: Place) -> Iterable[tuple[Any, Any]]:
    if place.holds == "entries":
        return place.saved.items()  # type: ignore[no-any-return]
    if place.holds == "value":
        return [(MISSING, place.saved)]
    return enumerate(place.saved) if place.holds else ()


_names: CodeMap[tuple[str, ...]] = CodeMap()


def _names_in(code: types.CodeType) -> tuple[str, ...]:
    if (names := _names.get(code)) is None:
        found = (name for part in with_descendants(code) for name in part.co_names)
        names = _names[code] = tuple(dict.fromkeys(found))
    return names


def roots_of(model: torch.nn.Module) -> dict[str, Any]:
    """All that a call of the model can change."""
    return {
        "random": pythons_generator(),
        "numpy.random": numpys_generator(),
        "self": model,
    }


class Snapshot:
    """Covers containers and objects, and what the user's own functions refer to.

    The numbers in tensors are left out: the recorder refuses to write them.
    """

    def __init__(self, parent: "Snapshot | None" = None, /, **roots: Any) -> None:
        """With a `parent`, it covers all that too, and walks only what is new."""
        self._ancestors: list[Snapshot] = parent._lineage if parent else []
        # Each module has a dozen empty tables. Until one of them is asked for, its
        # label and itself stand in for its place.
        self._slots: list[Place | tuple[str, Any]] = []
        self._holdings = _C.Holdings()
        self._first_order: int = (
            parent._first_order + len(parent._slots) if parent else 0
        )
        self._seen: dict[int, Any] = {}
        self._variables: dict[tuple[int, str], Place] = {}
        # These two, with those of the ancestors. The latest come first.
        self._all_seen: list[dict[int, Any]] = [self._seen]
        self._all_variables: list[dict[tuple[int, str], Place]] = [self._variables]
        if parent:
            self._all_seen += parent._all_seen
            self._all_variables += parent._all_variables
        self._pending = list(roots.items())
        # The ancestors' places that have changed since, and that it has anew.
        self._renewed: set[Place] = set(parent._renewed) if parent else set()
        for place in parent.touched() if parent else ():
            self._renewed.add(place)
            self._renew(place.as_it_is_now())
        self._walk()

    def _renew(self, place: Place) -> None:
        self._add(place)
        if isinstance(place, _Variable):
            self._variables[id(place.owner), place.name] = place
        if place.holds == "items" and is_traced(place.saved):
            return
        for key, item in _saved_items(place):
            label = place.label if key is MISSING else join_label(place.label, key)
            self._pending.append((label, item))

    def _walk(self) -> None:
        # Breadth first, so that a thing is named by its first and shortest path.
        seen, is_first = self._seen, not self._ancestors
        for entry in self._pending:
            value = entry[1]
            kind = type(value)
            if kind in _IMMUTABLE or (
                id(value) in seen if is_first else self.has_seen(value)
            ):
                continue
            seen[id(value)] = value
            if kind in _TABLES and not value:
                self._slots.append(entry)
                self._holdings.add(_TABLES[kind], value, None)
            else:
                self._visit(*entry)
        self._pending.clear()

    def _place_at(self, index: int) -> Place:
        slot = self._slots[index]
        if isinstance(slot, Place):
            return slot
        place = (_Collection if type(slot[1]) is set else _Entries)(*slot)
        place.saved.clear()
        place.order = self._first_order + index
        self._slots[index] = place
        return place

    @property
    def _places(self) -> Iterator[Place]:
        return map(self._place_at, range(len(self._slots)))

    @classmethod
    def of_model(cls, model: torch.nn.Module) -> "Snapshot":
        return cls(**roots_of(model))

    @classmethod
    def of_stretch(
        cls,
        parent: "Snapshot | None",
        roots: dict[str, Any],
        cells: dict[str, types.CellType],
    ) -> "Snapshot":
        snapshot = cls(parent, **roots)
        if parent is None:
            snapshot._add(_Modes("the seed, or the grad or autocast mode", None))
        for name, cell in cells.items():
            snapshot._add_variable(name, cell, "cell_contents")
        snapshot._walk()
        return snapshot

    def has_seen(self, value: Any) -> bool:
        key = id(value)
        for seen in self._all_seen:  # noqa: SIM110 (a generator takes longer)
            if key in seen:
                return True
        return False

    def _find_variable(self, owner: Any, name: str) -> Place | None:
        key = id(owner), name
        for variables in self._all_variables:
            if key in variables:
                return variables[key]
        return None

    def reached(self) -> list[Any]:
        return list(self._seen.values())

    def place_of_cell(self, cell: types.CellType) -> Place:
        place = self._find_variable(cell, "cell_contents")
        assert place is not None
        return place

    def touched(self) -> list[Place]:
        return [
            place
            for snapshot in self._lineage
            for place in map(snapshot._place_at, snapshot._holdings.changed())
            if place not in self._renewed and not place.is_untouched()
        ]

    @property
    def _lineage(self) -> list["Snapshot"]:
        return [*self._ancestors, self]

    def is_untouched(self) -> bool:
        return not self.touched()

    def held_tensors(self) -> dict[int, tuple[str, torch.Tensor]]:
        """Each tensor that `with_tensors` can replace, with a name, by its id."""
        labels: dict[int, tuple[str, torch.Tensor]] = {}
        for place in self._places:
            for key, item in _saved_items(place):
                if isinstance(item, torch.Tensor):
                    label = (
                        place.label if key is MISSING else join_label(place.label, key)
                    )
                    labels.setdefault(id(item), (label, item))
        return labels

    def with_tensors(
        self, replace: Callable[[torch.Tensor], torch.Tensor]
    ) -> dict[Place, Any]:
        """What each place that this changes would hold."""
        readings = {}
        for place in self._places:
            old = dict(_saved_items(place))
            new = {
                key: replace(item) if isinstance(item, torch.Tensor) else item
                for key, item in old.items()
            }
            if not _identical(old.values(), new.values()):
                items = new if place.holds == "entries" else list(new.values())
                readings[place] = new.get(MISSING, items)
        return readings

    def find_change(self) -> str | None:
        """Names something that differs now by more than its traced values."""
        return next(filter(None, (p.find_change() for p in self.touched())), None)

    def restore(self) -> None:
        for place in self.touched():
            place.restore()

    def _add(self, place: Place) -> None:
        place.order = self._first_order + len(self._slots)
        self._slots.append(place)
        self._holdings.add(
            place.watched_as(), place.owner, getattr(place, "name", None)
        )

    def _add_variable(self, label: str, owner: Any, name: str) -> None:
        if self._find_variable(owner, name) is None:
            place = self._variables[id(owner), name] = _Variable(label, owner, name)
            self._add(place)
            self._pending.append((label, place.saved))

    def _visit(self, label: str, value: Any) -> None:
        kind = type(value)
        if isinstance(value, dict):
            self._add(_Entries(label, value))
            self._pending += [
                (join_label(label, key), item)
                for key, item in dict.items(value)
                if type(item) not in _IMMUTABLE
            ]
        elif isinstance(value, _SEQUENCES):
            if not isinstance(value, tuple):
                self._add(
                    (_List if isinstance(value, list) else _Collection)(label, value)
                )
            items = () if is_traced(value) else enumerate(value)
            self._pending += [(f"{label}[{i}]", v) for i, v in items]
        elif isinstance(value, TracedNumber) or getattr(kind, "_wick_service", False):
            pass
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind is types.MethodType:
            self._pending += [(label, value.__self__), (label, value.__func__)]
        elif kind in (types.BuiltinMethodType, types.MethodWrapperType):
            self._pending.append((label, value.__self__))
        elif kind is functools.partial:
            self._pending.append((label, (value.func, value.args, value.keywords)))
        elif kind in (property, staticmethod, classmethod):
            self._pending.append((label, getattr(value, "fget", None)))
            self._pending.append((label, getattr(value, "__func__", None)))
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, random.Random):
            if not isinstance(value, random.SystemRandom):
                self._add(_Generator(label, value))
        elif kind.__module__.startswith("numpy"):
            self._visit_numpy(label, value)
        elif isinstance(value, torch.Tensor):
            if kind is not TracedTensor:
                self._add_variable(f"{label}.requires_grad", value, "requires_grad")
            self._pending.append((label, vars(value)))
        elif kind.__module__ in ("builtins", "itertools") and isinstance(
            value, Iterator
        ):
            self._add(_Iterator(label, value))
            self._pending += [(label, part) for part in _parts_of(value)]
        elif kind in (bytearray, array.array):
            self._add(_Buffer(label, value))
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
            if value.flags.writeable:
                self._add((_Objects if value.dtype.hasobject else _Array)(label, value))
        elif type(value).__module__.startswith("numpy.random"):
            bits = getattr(value, "_bit_generator", value)
            if hasattr(value, "get_state"):
                self._add(_RandomState(label, value))
            elif hasattr(bits, "random_raw"):
                self._add(_NumpyGenerator(label, bits))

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
        is_own = is_users_own(code.co_filename) or is_rewritten(code)
        if is_own or is_wicks_own(code.co_filename):
            for name, cell in cells_of(function).items():
                self._add_variable(name, cell, "cell_contents")
        if not is_own:
            return
        self._pending.append((code.co_name, function.__dict__))
        defaults = function.__defaults__, function.__kwdefaults__
        self._pending.append((f"the defaults of {code.co_name}", defaults))
        names = _names_in(code)
        for name in names:
            self._add_variable(name, function.__globals__, name)
            module = function.__globals__.get(name)
            if isinstance(module, types.ModuleType) and is_users_own(
                vars(module).get("__file__") or ""
            ):
                for member in names:
                    self._add_variable(f"{name}.{member}", vars(module), member)
