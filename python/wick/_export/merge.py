"""Lines up what a variable holds on several paths, as columns of tensors."""

import collections
import copy
import dataclasses
import enum
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from wick._export.signals import Site
from wick._export.state import UNBOUND, Changes, State
from wick._export.trace import Trace, Truth
from wick._semantics import UNSET
from wick._snapshot import Place

# Makes a variable's value from one value for each column.
Builder = Callable[[Sequence[Any]], Any]

CARRIERS: dict[type, torch.dtype] = {
    bool: torch.bool,
    int: torch.int64,
    float: torch.float64,
}
_SYMBOLIC = {torch.SymBool: bool, torch.SymInt: int, torch.SymFloat: float}
_CONSTANTS = (bool, int, float, complex, str, bytes, torch.device, range)
_DEEPEST = 16


class Mismatch(Exception):
    """Values that no one value of a graph can stand for."""


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """One of several kinds of value: the one whose flag is set."""

    options: tuple[tuple[Truth, Any], ...]
    site: Site  # The branch or loop that made it.
    from_loop: bool  # Then the first option is what it held before the loop.


def kind_of_number(value: Any) -> type | None:
    kind = _SYMBOLIC.get(type(value), type(value))
    return kind if kind in CARRIERS else None


def describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {value.dim()}-dimensional {value.dtype} tensor on {value.device}"
    if value is None or value is UNBOUND:
        return "None" if value is None else "nothing"
    if isinstance(value, dict):
        return f"a {type(value).__name__} with the keys {list(value)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)} items"
    if isinstance(value, str):
        return repr(value)
    return f"a value of type {(kind_of_number(value) or type(value)).__name__}"


def sizes_by_dim(trace: Trace, tensors: Sequence[Any]) -> list[tuple[sympy.Expr, ...]]:
    dims = zip(*(tensor.shape for tensor in tensors), strict=True)
    return [tuple(map(trace.formula, sizes)) for sizes in dims]


def common_sizes(trace: Trace, tensors: Sequence[Any]) -> tuple[sympy.Expr | None, ...]:
    """None for a size that differs, or that cannot be computed at this point."""
    return tuple(
        sizes[0] if len(set(sizes)) == 1 and trace.has_symbols_of(sizes[0]) else None
        for sizes in sizes_by_dim(trace, tensors)
    )


class Unknown(NamedTuple):
    """A size that is known only at run time. Several tensors may share it."""

    name: int
    least: int


@dataclasses.dataclass
class Column:
    """One result of an operator. A path that holds UNSET gives it a dummy."""

    values: Sequence[Any]
    dtype: torch.dtype
    device: torch.device
    sizes: tuple[sympy.Expr | None, ...] = ()
    number: type | None = None
    is_natural: bool = False
    unknowns: tuple[Unknown, ...] = ()  # One for each size that is None.

    def form(self) -> tuple[Any, ...]:
        return (
            self.dtype,
            self.device,
            self.sizes,
            self.number,
            self.is_natural,
            self.unknowns,
        )

    def _shape(self, trace: Trace, unknown: Iterator[Any]) -> list[Any]:
        return [next(unknown) if s is None else trace.evaluate(s) for s in self.sizes]

    def blank(self, trace: Trace, unknowns: dict[int, torch.SymInt]) -> torch.Tensor:
        """An untraced tensor. `unknowns` is shared by the columns of one operator."""
        for name, least in self.unknowns:
            if name not in unknowns:
                unknowns[name] = trace.new_size(least)
        sizes = self._shape(trace, (unknowns[name] for name, _ in self.unknowns))
        return trace.blank(sizes, self.dtype, self.device)

    def pack(self, trace: Trace, path: int) -> torch.Tensor:
        value = self.values[path]
        if value is UNSET:
            sizes = self._shape(trace, (least for _, least in self.unknowns))
            return torch.zeros(sizes, dtype=self.dtype, device=self.device)
        if self.number is not None:
            value = torch.ops.aten.scalar_tensor.default(value, dtype=self.dtype)
        tensor: torch.Tensor = value
        return tensor

    def unpack(self, tensor: torch.Tensor) -> Any:
        if self.number is None:
            return tensor
        number = tensor.item()
        if self.is_natural:
            torch._check(number >= 0)
        return number


def is_equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, types.MethodType):
        return a.__self__ is b.__self__ and a.__func__ is b.__func__
    # By its text, which tells -0.0 from 0.0.
    return a is b or (isinstance(a, _CONSTANTS) and repr(a) == repr(b))


def _take_apart(value: Any) -> tuple[Any, list[Any]] | None:
    """A container's layout, and what it holds."""
    kind: Any = type(value)
    if isinstance(value, dict) and not isinstance(value, collections.Counter):
        fields = getattr(value, "__dict__", {})
        return (kind, *value, None, *fields), [*value.values(), *fields.values()]
    if kind in (list, tuple, torch.Size) or hasattr(kind, "_make"):
        return (kind, len(value)), list(value)
    if isinstance(value, tuple):
        return ((kind, len(value)), list(value)) if hasattr(kind, "n_fields") else None
    if callable(value) or isinstance(value, enum.Enum | Choice):
        return None
    is_plain = kind.__new__ is object.__new__ or kind is types.SimpleNamespace
    if is_plain and hasattr(value, "__dict__") and not hasattr(kind, "__slots__"):
        return (kind, *vars(value)), list(vars(value).values())
    return None


def _put_together(like: Any, parts: list[Any]) -> Any:
    if isinstance(like, list | tuple):
        return getattr(type(like), "_make", type(like))(parts)
    made, rest = copy.copy(like), iter(parts)
    if isinstance(like, dict):
        for key in like:
            made[key] = next(rest)
    if hasattr(like, "__dict__"):
        vars(made).update(zip(vars(like), rest, strict=True))
    return made


def contents_of(container: Any) -> list[Any]:
    layout, parts = _take_apart(container) or ((), [])
    return [*layout, *parts]


class Merger:
    """`test` is true on the first of two paths. A loop, which has more, has none."""

    def __init__(
        self,
        trace: Trace,
        state: State,
        paths: Sequence[Changes],
        test: torch.SymBool | None,
        site: Site,
    ) -> None:
        self._trace, self._state, self._test, self._site = trace, state, test, site
        self.has_loop_ended = False
        self.columns: list[Column] = []
        self.form: list[Any] = []  # Equal for two mergers that would trace alike.
        self.copied: list[Any] = []  # Mutable objects from before that builders copy.
        self.copies: list[Any] = []
        self._merged: dict[tuple[int, ...], tuple[Builder, Any]] = {}
        self._unknowns: dict[Any, int] = {}
        self._built: dict[int, tuple[Any, Any]] = {}
        places = dict.fromkeys(place for path in paths for place in path)
        self._changed = {id(place.owner) for place in places}
        self.places = {
            place: self._merge_place(place, [p.get(place, place.saved) for p in paths])
            for place in places
        }

    def write(self, results: Sequence[Any]) -> None:
        for place, build in self.places.items():
            self._state.write(place, build(results))

    def merge(self, values: Sequence[Any], name: str) -> Builder:
        return self._merge(values, name, 0)

    def _merge_place(self, place: Place, values: list[Any]) -> Builder:
        name = f"`{place.label}`"
        if self._state.is_variable(place):
            return self._merge_variable(values, name)
        if isinstance(place.owner, set):
            raise Mismatch(f"the set {name} changes on some paths only")
        return self.merge(values, name)

    def _merge_variable(self, values: list[Any], name: str) -> Builder:
        has_choice = any(isinstance(value, Choice) for value in values)
        if not has_choice and (build := self._attempt(values, name)) is not None:
            return build
        # Each group holds one value, and the flag that says so, for each path.
        groups: list[tuple[list[Any], list[Any]]] = []
        for path, value in enumerate(values):
            options = value.options if isinstance(value, Choice) else [(True, value)]
            for flag, option in options if value is not UNSET else ():
                group = next(
                    (g for g in groups if self._fits(g[1], path, option)), None
                )
                if group is None:
                    flags = [UNSET if each is UNSET else False for each in values]
                    groups.append(group := (flags, [UNSET] * len(values)))
                group[0][path], group[1][path] = flag, option
        builders = [(self.merge(f, name), self.merge(m, name)) for f, m in groups]
        was_from_loop = self._test is not None and (
            isinstance(values[0], Choice) and values[0].from_loop
        )
        return lambda results: Choice(
            tuple((flag(results), option(results)) for flag, option in builders),
            Site(self._site.location),
            self.has_loop_ended or was_from_loop,
        )

    def _fits(self, members: list[Any], path: int, option: Any) -> bool:
        joined = [*members[:path], option, *members[path + 1 :]]
        return (
            members[path] is UNSET and self._attempt(joined, "", undo=True) is not None
        )

    def _attempt(
        self, values: list[Any], name: str, undo: bool = False
    ) -> Builder | None:
        lists = self.columns, self.form, self.copied
        lengths, merged = list(map(len, lists)), dict(self._merged)
        try:
            build = self.merge(values, name)
        except Mismatch:
            build = None
        if undo or build is None:
            self._merged = merged
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]
        return build

    def _merge(self, values: Sequence[Any], name: str, depth: int) -> Builder:
        key = tuple(map(id, values))
        if key in self._merged:
            self.form.append(list(self._merged).index(key))
        else:
            self._merged[key] = self._merge_new(values, name, depth), values
        return self._merged[key][0]

    def _merge_new(self, values: Sequence[Any], name: str, depth: int) -> Builder:
        present = [value for value in values if value is not UNSET] or [UNSET]
        first = present[0]
        is_same = all(is_equal(first, value) for value in present)
        if is_same and (len(present) == len(values) or self._needs_no_column(first)):
            self.form.append(("same", id(first)))
            return lambda _: first
        kinds = set(map(self._kind, present))
        if len(kinds) > 1 or None in kinds or depth > _DEEPEST:
            other = next(
                (v for v in present if self._kind(v) != self._kind(first)), None
            )
            other = other if len(kinds) > 1 else present[-1]
            texts = describe(first), describe(other)
            raise Mismatch(
                f"{name} is {texts[0]} on one path and "
                f"{texts[1] if texts[0] != texts[1] else 'a different one'} on another"
            )
        if isinstance(first, torch.Tensor):
            return self._merge_tensors(values, present)
        if (number := kind_of_number(first)) is not None:
            return self._merge_numbers(values, present, number)
        return self._merge_containers(values, present, name, depth)

    def _kind(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            is_dense = value.layout == torch.strided
            return (value.dtype, value.device, value.dim()) if is_dense else None
        if (number := kind_of_number(value)) is not None:
            return number
        parts = _take_apart(value)
        return parts and parts[0]

    def _needs_no_column(self, value: Any) -> bool:
        """Whether the only path that sets a variable gives it something from before."""
        if isinstance(value, torch.Tensor):
            return self._trace.is_available(value)
        if type(value) in _SYMBOLIC:
            return value in self._trace.tracer.symnode_tracker
        return self._state.has_seen(value) or _take_apart(value) is None

    def _add(self, column: Column) -> Builder:
        index = len(self.columns)
        self.columns.append(column)
        self.form.append(column.form())
        return lambda results: results[index]

    def _merge_tensors(self, values: Sequence[Any], present: list[Any]) -> Builder:
        sizes, names = common_sizes(self._trace, present), self._unknowns
        paths = tuple(value is UNSET for value in values)
        unknowns = tuple(
            Unknown(
                names.setdefault((paths, found), len(names)),
                int(all(self._trace.env.bound_sympy(s).lower >= 1 for s in found)),
            )
            for size, found in zip(
                sizes, sizes_by_dim(self._trace, present), strict=True
            )
            if size is None
        )
        dtype, device = present[0].dtype, present[0].device
        return self._add(Column(values, dtype, device, sizes, unknowns=unknowns))

    def _merge_numbers(
        self, values: Sequence[Any], present: Any, kind: type
    ) -> Builder:
        if (test := self._test) is not None and all(type(v) is bool for v in values):
            return lambda _: test if values[0] else torch.sym_not(test)
        with torch.fx.experimental.proxy_tensor.disable_proxy_modes_tracing():
            is_natural = kind is int and all(
                statically_known_true(v >= 0) for v in present
            )
        cpu = torch.device("cpu")
        return self._add(Column(values, CARRIERS[kind], cpu, (), kind, is_natural))

    def _merge_containers(
        self, values: Sequence[Any], present: list[Any], name: str, depth: int
    ) -> Builder:
        first = present[0]
        older = [
            v for v in present if not isinstance(v, tuple) and self._state.has_seen(v)
        ]
        is_object = not isinstance(first, list | tuple | dict)
        if is_object and len(older) == len(present):
            raise Mismatch(f"{name} is another {type(first).__name__} on each path")
        if any({id(v), id(getattr(v, "__dict__", v))} & self._changed for v in older):
            raise Mismatch(f"{name} is changed on one path and replaced on another")
        self.copied += older
        rows = [None if v is UNSET else _take_apart(v) for v in values]
        layout, parts = next(filter(None, rows))
        self.form.append(layout)
        keys = [k for k in layout[1:] if k is not None] if len(parts) > 0 else []
        labels = [
            f"`{keys[i]}` in {name}"
            if isinstance(keys[-1], str)
            else f"a part of {name}"
            for i in range(len(parts))
        ]
        builders = [
            self._merge([row[1][i] if row else UNSET for row in rows], label, depth + 1)
            for i, label in enumerate(labels)
        ]

        def build(results: Sequence[Any]) -> Any:
            # Variables that share an object on every path share its copy.
            if self._built.get(id(builders), (None,))[0] is not results:
                made = _put_together(first, [each(results) for each in builders])
                self._built[id(builders)] = results, made
                if older:
                    self.copies.append(made)
            return self._built[id(builders)][1]

        return build
