"""Finds the one Python value that stands for several paths' values."""

import collections
import contextlib
import enum
import re
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._flow.item_shapes import shape_of
from wick._flow.loans import MergedItems, ledger
from wick._flow.plan import Unmergeable as Unmergeable
from wick._flow.sequences import (
    Rows,
    TracedList,
    fixed_items,
    is_traced,
    leaf_kind,
    length_of,
    rebuild_tuple,
)
from wick._semantics import UNSET
from wick._snapshot import MISSING, join_label
from wick._traced_numbers import TracedBool, TracedNumber
from wick._traced_tensor import TracedTensor, maybe_parameters

_ABSENT = object()  # On a path where nothing will read the value.
_MAX_DEPTH = 24
# Past this many lengths, a list is better traced than told apart.
_MAX_OPTIONS = 4
_LITERALS = (type(None), bool, int, float, complex, str, bytes, range)
_COMPARED = (*_LITERALS, torch.device, types.MethodType, types.BuiltinMethodType)
_NEVER_COPIED = (type, torch.nn.Module, torch.Tensor, enum.Enum, types.ModuleType)


class Choice:
    """A variable that holds one of several unlike values. Reading it forks.

    It is kept only in the variables of rewritten code, all of whose reads are marked.
    """

    __slots__ = ("name", "options")

    def __init__(self, name: str, options: list[tuple[Any, Any]]) -> None:
        self.name = name
        self.options = options  # Whether it is this one, and the value or MISSING.

    def pick(self) -> Any:
        """Asks which it is."""
        for flag, value in self.options[:-1]:
            if flag:
                return value
        return self.options[-1][1]

    def narrowed(self) -> Any:
        """Without what the facts rule out; the value itself if only one is left."""
        known = [_C.known(flag) for flag, _ in self.options]
        if True in known:
            return self.options[known.index(True)][1]
        left = [o for o, k in zip(self.options, known, strict=True) if k is None]
        if len(left) < 2:
            return (left or self.options)[-1][1]
        return self if len(left) == len(known) else Choice(self.name, left)


class Leaves(NamedTuple):
    """The graph's value for each column, and the objects made of them so far."""

    values: Sequence[Any]
    objects: dict[int, Any]
    are_traced: bool = True


Builder = Callable[[Leaves], Any]


def _describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        example = _C.example_of(value)
        return f"a {str(example.dtype)[6:]} tensor of rank {example.dim()}"
    if value is MISSING:
        return "not set"
    if value is None or type(value) in (bool, str):
        return repr(value)
    name = value.__class__.__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def _describe_option(group: list[tuple[Any, Any]]) -> str:
    value = next(value for _, value in group if value is not _ABSENT)
    if value is MISSING:
        return "is unset"
    is_named = value is None or type(value) is bool
    return f"is {value if is_named else value.__class__.__name__}"


def _is_equal(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b) or type(a) not in _COMPARED:
        return a is b
    return repr(a) == repr(b) if isinstance(a, float | complex) else bool(a == b)


def _differ_in_bools(lists: list[list[Any]]) -> bool:
    all_bools = all(type(item) is bool for items in lists for item in items)
    return all_bools and any(items != lists[0] for items in lists)


def _grow_by_unlike_items(start: list[Any], lists: list[list[Any]]) -> bool:
    """A traced list can hold what no one value can, such as None and a tensor."""
    if any(map(is_traced, [start, *lists])) or min(map(len, lists)) <= len(start):
        return False
    return len({tuple(map(shape_of, items[len(start) :])) for items in lists}) > 1


def _holds_nothing_hidden(kind: type) -> bool:
    if kind in (object, dict, collections.OrderedDict, types.SimpleNamespace):
        return True
    is_heap_type = kind.__flags__ & (1 << 9)
    is_native = isinstance(vars(kind).get("__new__"), types.BuiltinMethodType)
    return bool(is_heap_type) and not is_native and not vars(kind).get("__slots__")


def _is_plain_object(value: Any) -> bool:
    """Whether its `__dict__`, with its items if it is a dict, is all that it holds."""
    return (
        type(value) is not object
        and value is not UNSET
        and not isinstance(value, _NEVER_COPIED)
        and all(map(_holds_nothing_hidden, type(value).__mro__))
    )


class Merger:
    """Takes values apart side by side. Leaves that differ become columns.

    Each method takes a value for each path, and returns how to build the merged one.
    """

    def __init__(
        self,
        is_old: Callable[[Any], bool],
        *,
        keeps_identity: bool = False,
        in_loop: bool = False,
        loose: bool = False,
        opens_modules: bool = False,
    ) -> None:
        """`is_old` tells what existed before the paths, and so has an identity to keep.

        With `keeps_identity`, that goes for tensors too.
        With `loose`, leaves of any kind merge: nothing may compute on the result.
        With `opens_modules`, a new module counts as a plain object.
        """
        self.columns: list[list[Any]] = []
        self.names: list[str] = []
        self.outline: list[Any] = []  # Equal if two merges have the same form.
        self.most_kinds = 0  # In one Choice, beside bools and being unset.
        self._is_old = is_old
        self._keeps_identity = keeps_identity
        self._in_loop = in_loop
        self._loose = loose
        self._opens_modules = opens_modules
        self._lengths_vary = in_loop or loose
        self._items = MergedItems(is_old)
        self._partners: dict[tuple[int, int], tuple[list[Any], Builder]] = {}

    def note_parameters(self, values: list[Any]) -> None:
        for value, column in zip(values, self.columns, strict=True):
            if any(
                type(v) is torch.nn.Parameter or id(v) in maybe_parameters
                for v in column
            ):
                maybe_parameters[id(value)] = value

    def named(self, values: list[Any]) -> Leaves:
        """Gives the columns' values the names that the user has for them."""
        self.note_parameters(values)
        for value, name in zip(values, self.names, strict=True):
            # Rewriting makes names such as `_wick_broke_1`.
            words = re.findall(
                r"(?!the\b)\b[^\W]+", re.sub(r"_wick_(\w+?)_\d+", r"\1", name)
            )
            _C.set_name(value, "_".join(words))
        return Leaves(values, {})

    def leaf(self, values: list[Any], name: str = "") -> Builder:
        present = [value for value in values if value is not _ABSENT]
        if all(_is_equal(present[0], v) for v in present) and type(present[0]) is bool:
            return self._keep(present[0])
        index = len(self.columns)
        self.columns.append([... if value is _ABSENT else value for value in values])
        self.names.append(name)
        self.outline.append("column")
        return lambda leaves: leaves.values[index]

    def _keep(self, value: Any) -> Builder:
        self.outline.append(
            repr(value) if type(value) in _LITERALS else value.__class__
        )
        return lambda _: value

    def value(self, name: str, values: list[Any], depth: int = 0) -> Builder:
        present = [value for value in values if value is not _ABSENT]
        first = present[0]
        is_varying = isinstance(first, TracedTensor | TracedNumber)
        if all(_is_equal(first, value) for value in present):
            # What one path alone has may hold values that were made there.
            is_shared = len(present) > 1 and not is_varying
            is_atom = not is_varying and not self._can_open(first)
            if is_shared or is_atom or self._is_old(first):
                return self._keep(first)
        kinds: set[Any] = {leaf_kind(value) for value in present}
        if self._loose:
            kinds = {
                torch.Tensor if isinstance(value, torch.Tensor) else leaf_kind(value)
                for value in present
                if value is not None
            }
        # Python tests a bool by identity, so one that was real must stay real.
        has_bools = any(type(value) is bool for value in present) and not self._loose
        if len(kinds) == 1 and None not in kinds and not has_bools:
            if not self._keeps_identity or not isinstance(first, torch.Tensor):
                return self.leaf(values, name)
            if not any(map(self._is_old, present)):
                return self._mutable(name, values, depth)
        same_class = all(value.__class__ is first.__class__ for value in present)
        if (
            not same_class
            or depth > _MAX_DEPTH
            or not all(map(self._can_open, present))
        ):
            other = next((v for v in present if not _is_equal(first, v)), first)
            ours, theirs = _describe(first), _describe(other)
            theirs = "another" if ours == theirs else theirs
            raise Unmergeable(f"{name} is {ours} on one path and {theirs} on another")
        if isinstance(first, tuple | slice):
            return self.contents(name, values, depth)
        return self._mutable(name, values, depth)

    def _can_open(self, value: Any) -> bool:
        if isinstance(value, tuple):
            return not getattr(value, "__dict__", None)
        if type(value) is slice:
            return True
        is_open = type(value) is list or is_traced(value) or _is_plain_object(value)
        if self._opens_modules:
            is_open |= isinstance(value, torch.nn.Module) or type(value) in (
                set,
                collections.deque,
            )
        return is_open and not self._is_old(value)

    def _mutable(self, name: str, values: list[Any], depth: int) -> Builder:
        """Objects that two variables share must still be shared."""
        keys = [
            (i, id(value)) for i, value in enumerate(values) if value is not _ABSENT
        ]
        for key in keys:
            if key in self._partners:
                partners, earlier = self._partners[key]
                if any(a is not b for a, b in zip(partners, values, strict=True)):
                    raise Unmergeable(f"{name} is shared on some paths only")
                self.outline.append("shared")
                return earlier
        count = len(self.columns)
        make = self.contents(name, values, depth)
        if len(self.columns) == count and len(keys) == 1 and not self._in_loop:
            make = self._keep(values[keys[0][0]])

        def build(leaves: Leaves) -> Any:
            if id(make) not in leaves.objects:
                leaves.objects[id(make)] = make(leaves)
                self._items.note_merged(values, leaves.objects[id(make)])
            return leaves.objects[id(make)]

        self._partners.update(dict.fromkeys(keys, (values, build)))
        return build

    def _each(
        self, name: str, values: list[Any], part: Callable[[Any], Any], depth: int
    ) -> Builder:
        parts = [value if value is _ABSENT else part(value) for value in values]
        return self.value(name, parts, depth + 1)

    def contents(self, name: str, values: list[Any], depth: int = 0) -> Builder:
        """Builds a new container of the same class."""
        present = [value for value in values if value is not _ABSENT]
        kind = present[0].__class__
        if issubclass(kind, torch.Tensor):
            return self.leaf(values, name)
        self.outline.append(kind)
        if kind is slice:
            bounds = self._each(
                name, values, lambda s: (s.start, s.stop, s.step), depth
            )
            return lambda leaves: slice(*bounds(leaves))
        if kind is collections.deque:
            members = self.members(name, values)
            self._each(name, values, lambda queue: str(queue.maxlen), depth)  # A check.
            return lambda leaves: kind(members(leaves), present[0].maxlen)
        if kind is set:
            members = self.members(name, values)
            return lambda leaves: set(members(leaves))
        if not issubclass(kind, list | tuple):
            return self._object(name, values, depth)
        if any(map(is_traced, present)) or len(set(map(len, present))) > 1:
            return self._rows(name, values, kind)
        # A traced list hands out real bools, and so can hold ones that differ.
        if (
            self._lengths_vary
            and kind is list
            and not self._loose
            and _differ_in_bools(present)
        ):
            return self._rows(name, values, kind)
        items = [
            self._each(f"{name}[{i}]", values, lambda v: v[i], depth)  # noqa: B023
            for i in range(len(present[0]))
        ]
        self.outline.append(len(items))
        return lambda leaves: rebuild_tuple(kind, [item(leaves) for item in items])

    def _rows(self, name: str, values: list[Any], kind: type) -> Builder:
        lists = [() if value is _ABSENT else value for value in values]
        can_vary = self._lengths_vary or any(map(is_traced, values))
        table = can_vary and Rows.alike(
            lists, lambda shape: self._loose or ledger().allows(shape)
        )
        if kind not in (list, tuple) or not table or not (shape := table[0].shape):
            raise Unmergeable(f"{name} differs in length, and its items in kind")
        is_shared = any(rows.is_shared for rows in table)
        self.outline += shape, is_shared
        commit = self._items.add([() if is_traced(x) else (*x,) for x in lists], shape)
        columns = [
            self.leaf(list(column), name)
            for column in zip(*[rows.columns for rows in table], strict=True)
        ]
        wrap = Rows.as_list if kind is list else Rows.as_tuple

        def build(leaves: Leaves) -> Any:
            commit()
            rows = Rows(shape, [column(leaves) for column in columns], is_shared)
            if leaves.are_traced:
                return wrap(rows)
            return kind(fixed_items(TracedList([rows])))

        return build

    def members(self, name: str, values: list[Any]) -> Builder:
        """For the contents of a set or a deque, which cannot hold a traced count."""
        if len({len(value) for value in values if value is not _ABSENT}) > 1:
            raise Unmergeable(f"{name} differs in length")
        return self.contents(name, [v if v is _ABSENT else tuple(v) for v in values])

    def growing_list(self, name: str, values: list[Any], start: list[Any]) -> Builder:
        """For the contents that one old list has on each path."""
        before, self._lengths_vary = self._lengths_vary, True
        try:
            if _grow_by_unlike_items(start, values):
                with contextlib.suppress(Unmergeable):
                    return self._rows(name, values, list)
            return self.contents(name, values)
        finally:
            self._lengths_vary = before

    def _entries(
        self, name: str, tables: list[Any], depth: int
    ) -> Callable[[Leaves], dict[Any, Any]]:
        keys, *others = [list(table) for table in tables if table is not _ABSENT]
        for other in others:
            if other != keys:
                odd = next(iter({*other} ^ {*keys}), "the order")
                raise Unmergeable(f"{name} differs from path to path in {odd!r}")
        self.outline.append(tuple(keys))
        entries = {
            key: self._each(join_label(name, key), tables, lambda t: t[key], depth)  # noqa: B023
            for key in keys
        }
        return lambda leaves: {key: entry(leaves) for key, entry in entries.items()}

    def _object(self, name: str, values: list[Any], depth: int) -> Builder:
        kind = next(type(value) for value in values if value is not _ABSENT)
        bases = (collections.OrderedDict, dict, types.SimpleNamespace, object)
        base: Any = next(base for base in bases if issubclass(kind, base))

        def part(read: Callable[[Any], Any]) -> Callable[[Leaves], dict[Any, Any]]:
            tables = [value if value is _ABSENT else read(value) for value in values]
            return self._entries(name, tables, depth)

        items = part(lambda v: dict(base.items(v)) if isinstance(v, dict) else {})
        attributes = part(lambda v: getattr(v, "__dict__", {}))

        def build(leaves: Leaves) -> Any:
            merged = base.__new__(kind)
            for key, item in items(leaves).items():
                base.__setitem__(merged, key, item)
            getattr(merged, "__dict__", {}).update(attributes(leaves))
            return merged

        return build

    def variable(self, name: str, values: list[Any]) -> Builder:
        """What does not merge becomes a Choice."""
        groups = self._group(values)
        lengths_varied = self._lengths_vary
        if len(groups) > _MAX_OPTIONS:
            self._lengths_vary = True
            groups = self._group(values)
        try:
            options = [self.value(name, [value for _, value in g]) for g in groups]
        finally:
            self._lengths_vary = lengths_varied
        if len(options) < 2:
            return options[0] if options else self._keep(UNSET)
        examples = [next(v for _, v in group if v is not _ABSENT) for group in groups]
        unlike = [v for v in examples if v is not MISSING and type(v) is not bool]
        self.most_kinds = max(self.most_kinds, len(unlike))
        flags = [
            self.leaf([flag for flag, _ in group], f"{name} {_describe_option(group)}")
            for group in groups
        ]
        return lambda leaves: Choice(
            name, [(f(leaves), o(leaves)) for f, o in zip(flags, options, strict=True)]
        )

    def count_kinds(self, values: list[Any]) -> int:
        """The fewest groups of them that each merge, as far as a first fit finds."""
        return len(self._group(values))

    def could_narrow(self, choice: Choice) -> bool:
        """Whether two of its options would merge."""
        values = [value for _, value in choice.options]
        return len(self._group(values)) < len(values)

    def _group(self, values: list[Any]) -> list[list[tuple[Any, Any]]]:
        """For each option and each path: whether the path has it, and as what."""
        groups: list[list[tuple[Any, Any]]] = []
        for path, value in enumerate(values):
            options = value.options if type(value) is Choice else [(True, value)]
            for flag, option in [] if value is UNSET else options:
                group = next((g for g in groups if self._fits(g, path, option)), None)
                if group is None:
                    groups.append(group := [(False, _ABSENT)] * len(values))
                group[path] = flag, option
        return groups

    def _fits(self, group: list[tuple[Any, Any]], path: int, option: Any) -> bool:
        values = [value for _, value in group]
        if values[path] is not _ABSENT:
            return False
        values[path] = option
        trial = Merger(
            self._is_old, keeps_identity=self._keeps_identity, in_loop=self._in_loop
        )
        trial._lengths_vary = self._lengths_vary
        try:
            trial.value("", values)
        except Unmergeable:
            return False
        return True


def truth_of(value: Any) -> bool | TracedBool:
    """Like `bool`, but asks nothing where the answer can stay traced."""
    if is_traced(value):
        value = length_of(value)
    if type(value) is TracedTensor:
        value = _C.item(value)
    if not isinstance(value, TracedNumber):
        return bool(value)
    truth = value if type(value) is TracedBool else _C.apply("ne", value, 0)
    known = _C.known(truth)
    return truth if known is None else known
