"""Lists and tuples whose length is known only at run time."""

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from wick import _C, operators
from wick._bytecode import instructions_of
from wick._code_objects import with_descendants
from wick._flow import item_shapes
from wick._flow.checks import is_tracing, may_be_caught, require_in_range
from wick._flow.frames import instructions_from, model_frames
from wick._flow.item_shapes import Shape, is_mutable, put_together, shape_of
from wick._flow.item_shapes import leaf_kind as leaf_kind
from wick._flow.item_shapes import rebuild_tuple as rebuild_tuple
from wick._flow.loans import ledger
from wick._locations import is_plumbing
from wick._semantics import current
from wick._traced_numbers import TracedInt


class Rows(NamedTuple):
    """Items of one shape, as a list for each of their leaves."""

    shape: Shape | None  # None if there are no items.
    columns: Sequence[list[Any]]  # Each holds leaves, or stands for a traced list.
    # Whether another list may hold the same mutable items.
    is_shared: bool = False

    @staticmethod
    def of(sequence: Any) -> "Rows | None":
        """None if a plain sequence's items differ in shape, or are mutable."""
        if is_traced(sequence):
            (first,) = raw_items(sequence)
            return first if type(first) is Rows else Rows(first._wick_shape, [[first]])
        table = Rows.alike([sequence], lambda _: False)
        return table and table[0]  # type: ignore[return-value]

    @staticmethod
    def alike(
        sequences: Sequence[Any], allows: Callable[[Shape], bool]
    ) -> "list[Rows] | None":
        """Each of them, with one shape. `allows` is asked about a mutable one."""
        fixed = {_rows(s).shape for s in sequences if is_traced(s)}
        shapes = [shape_of(x) for s in sequences if not is_traced(s) for x in s]
        if not fixed and not shapes:
            return [Rows(None, []) for _ in sequences]
        shape = item_shapes.common_shape([*fixed, *shapes])
        if (
            shape is None
            or not item_shapes.count_leaves(shape)
            or (shapes and is_mutable(shape) and not allows(shape))
        ):
            return None
        try:
            return [Rows._with_shape(sequence, shape) for sequence in sequences]
        except item_shapes.Misfit:
            return None

    @staticmethod
    def _with_shape(sequence: Any, shape: Shape) -> "Rows":
        if not is_traced(sequence):
            return Rows(shape, item_shapes.columns_of(sequence, shape))
        own, columns = sequence._wick_table()
        wider = list(item_shapes.widened(iter(columns), own, shape))
        return Rows(shape, wider, _rows(sequence).is_shared)

    @property
    def has_mutable_items(self) -> bool:
        return self.shape is not None and is_mutable(self.shape)

    def apply(self, primitive: str, *arguments: Any) -> list[Any]:
        return [_C.apply_to_list(primitive, c, *arguments) for c in self.columns]

    def item(self, index: Any) -> Any:
        assert self.shape is not None
        pairs = zip(self.columns, item_shapes.leaf_shapes(self.shape), strict=True)
        leaves = [_leaf_at(column, shape, index) for column, shape in pairs]
        return put_together(self.shape, iter(leaves), _traced_part)

    def sliced(self, start: Any, stop: Any = None, step: Any = None) -> "Rows":
        return self._replace(columns=self.apply("slice", start, stop, step))

    def followed_by(self, other: "Rows") -> "Rows":
        assert self.shape == other.shape
        pairs = zip(self.columns, other.columns, strict=True)
        columns = [_C.apply_to_list("concat", *pair) for pair in pairs]
        return Rows(self.shape, columns, self.is_shared or other.is_shared)

    def contents(self) -> list[Any]:
        """PyTorch reads a list's memory, and must find the traced list there."""
        if not self.shape or self.shape[0] not in ("leaf", "optional"):
            return [self]
        self.columns[0][0]._wick_shape = self.shape
        return self.columns[0]

    def as_list(self) -> list[Any]:
        return TracedList(self.contents())

    def as_tuple(self) -> tuple[Any, ...]:
        return TracedTuple(self.contents())


def _leaf_at(column: list[Any], shape: Shape, index: Any) -> Any:
    if item_shapes.is_blank(shape):
        require_in_range(index, _C.apply_to_list("len", column))
        return None
    if shape[0] == "optional":
        is_none = _C.apply_to_list("is_none", column, index)
        return None if is_none else _leaf_at(column, shape[1], index)
    leaf = _C.apply_to_list("get", column, index)
    return bool(leaf) if shape[1] is bool else leaf


def _traced_part(shape: Shape, columns: list[Any]) -> Any:
    if item_shapes.is_blank(shape):
        return []
    # Nothing would write a change to one of its items back to the outer list.
    rows = Rows(shape[2], columns, is_mutable(shape[2]))
    return rows.as_list() if shape[1] is list else rows.as_tuple()


def _plain_part(shape: Shape, columns: list[Any]) -> Any:
    rows = zip(*columns, strict=True)
    return shape[1](put_together(shape[2], iter(row), _plain_part) for row in rows)


def _template_part(shape: Shape, indices: list[Any]) -> Any:
    if item_shapes.is_blank(shape):
        return indices[0]
    return (TracedList if shape[1] is list else TracedTuple)([Rows(shape[2], indices)])


def is_traced(sequence: Any) -> bool:
    return type(sequence) in (TracedList, TracedTuple)


def raw_items(sequence: Any) -> list[Any]:
    base: Any = list if isinstance(sequence, list) else tuple
    return list(base.__iter__(sequence))


def copy_list(items: list[Any]) -> list[Any]:
    return (TracedList if is_traced(items) else list)(raw_items(items))


def assign_list(target: list[Any], source: list[Any]) -> None:
    """Makes `target` what `source` is, for everything that refers to it."""
    if is_traced(target) != is_traced(source):
        _C.set_list_class(target, type(source))
    list.__setitem__(target, slice(None), raw_items(source))


def shared_rows(sequence: Any, from_index: int = 0) -> Rows:
    """The rows of a traced sequence, for another one that is to hold its items."""
    rows = _rows(sequence)
    if not rows.has_mutable_items or not is_tracing():
        return rows
    ledger().disturb(sequence, from_index)
    if not rows.is_shared:
        rows = rows._replace(is_shared=True)
        if isinstance(sequence, list):
            assign_list(sequence, rows.as_list())
    return rows


def _taken_in(sequences: Sequence[Any]) -> list[Rows] | None:
    """As `Rows.alike`, for a new list that is to hold the plain sequences' items."""
    table = Rows.alike(sequences, ledger().allows) if is_tracing() else None
    if not table or table[0].shape is None:
        return None
    if table[0].has_mutable_items:
        family = item_shapes.family_of(table[0].shape)
        items = tuple(x for s in sequences if not is_traced(s) for x in s)
        ledger().add_strays(list(item_shapes.mutable_parts(items)), family)
    return table


def extend(target: list[Any], items: Any) -> None:
    if not isinstance(items, list | tuple):
        items = list(items)
    if is_traced(items):
        shared_rows(items)
    if table := _taken_in([target, items]):
        assign_list(target, table[0].followed_by(table[1]).as_list())
        return
    if is_traced(target) and is_tracing():
        semantics: Any = current()
        semantics.explorer.note_unlike_item()
    _replace(target, [*target, *items])


def _replace(target: list[Any], source: list[Any]) -> None:
    """As `assign_list`, where items may have moved."""
    if is_tracing():
        ledger().disturb(target)
    assign_list(target, source)


def _rows(sequence: Any) -> Rows:
    rows = Rows.of(sequence)
    assert rows is not None
    return rows


def length_of(sequence: Any) -> Any:
    """Like `len`, but the answer may be traced."""
    if not is_traced(sequence):
        return len(sequence)
    column = _rows(sequence).columns[0]
    if not is_tracing():
        return len(_C.plain(column))
    # Asked twice on one path, it is one number, and what is known of it stays known.
    path, length = vars(column[0]).get("_wick_length", (None, None))
    if path is not _C.open_path():
        length = _C.apply_to_list("len", column)
        column[0]._wick_length = _C.open_path(), length
    return length


def _not_negative(index: Any, sequence: Any) -> Any:
    is_known = _C.known(_C.apply("ge", index, 0))
    if is_known is None:
        return index % _C.apply("max", length_of(sequence), 1)
    return index if is_known else index + length_of(sequence)


@functools.lru_cache(maxsize=256)
def _tests_identity(code: CodeType) -> bool:
    names = ("LOAD_CONST", "LOAD_GLOBAL", "LOAD_ATTR")
    return not is_plumbing(code.co_filename) and any(
        step.opname == "IS_OP" and before.opname not in names
        for part in with_descendants(code)
        for before, step in itertools.pairwise(instructions_of(part))
    )


def _refuse_tests_of_identity() -> None:
    """Each read gives a new tensor. With a fixed length, arguments keep theirs."""
    semantics: Any = current()
    reader = next(model_frames(semantics.explorer.locator.entry), None)
    if reader is not None and _tests_identity(reader.f_code):
        _C.refuse(
            "the model may compare the items of a list with `is`",
            "",
            "compare their positions, or pass a tuple",
        )


def _item_at(sequence: Any, index: Any) -> Any:
    rows = _rows(sequence)
    if ledger().has_list_arguments:
        _refuse_tests_of_identity()
    if rows.shape is None or not is_mutable(rows.shape):
        return rows.item(index)
    can_change = isinstance(sequence, list) and not rows.is_shared
    return ledger().lend(
        rows.shape,
        sequence,
        _not_negative(index, sequence),
        lambda: rows.item(index),
        _write_back if can_change else None,
    )


def _write_back(home: list[Any], index: Any, item: Any) -> bool:
    table = Rows.alike([home, [item]], bool) if is_traced(home) else None
    if table:
        rows, new = table
        changed = rows.sliced(None, index).followed_by(new)
        assign_list(home, changed.followed_by(rows.sliced(index + 1)).as_list())
    return bool(table)


def _thaw_as(home: Any, items: list[Any]) -> None:
    if type(home) is TracedList:
        assign_list(home, items)


def fixed_items(sequence: Any) -> list[Any]:
    """Its items, under a guard on their number."""
    if is_tracing():
        return [_item_at(sequence, index) for index in range(length_of(sequence))]
    shape, columns = sequence._wick_table()

    def make() -> Any:
        return _plain_part(("varying", list, shape), list(map(_C.plain, columns)))

    if not is_mutable(shape):
        return make()  # type: ignore[no-any-return]
    return ledger().lend_all(shape, sequence, make, _thaw_as)


class _Traced(item_shapes.Varying):
    """Whatever is not recorded as such fixes the length."""

    __slots__ = ()
    _plain: Any

    def _like(self, rows: Rows) -> Any:
        return rows.as_list() if self._plain is list else rows.as_tuple()

    def _fixed(self) -> Any:
        return self._plain(fixed_items(self))

    def _wick_table(self) -> tuple[Shape, Sequence[Any]]:
        rows = _rows(self)
        assert rows.shape is not None
        return rows.shape, rows.columns

    def _wick_each_item(self) -> tuple[Any, list[Any]]:
        """For trees: an item whose leaves are indices, and the lists at those."""
        shape, columns = self._wick_table()
        return put_together(shape, itertools.count(), _template_part), list(columns)

    def _wick_index(self) -> Any:
        """What it stands for as an index into a tensor."""
        rows = _rows(self)
        kind = rows.shape and rows.shape[1]
        if self._plain is tuple or kind is not int or not is_tracing():
            return self._fixed()
        return rows.apply("from_list", torch.int64)[0]

    def __len__(self) -> int:
        return operator.index(length_of(self))

    def __bool__(self) -> bool:
        return bool(length_of(self))

    def __contains__(self, wanted: Any) -> bool:
        rows = _rows(self)
        # A tensor would be found by its identity first, which is not known.
        if not is_tracing() or not rows.shape or rows.shape[1] not in (int, bool):
            return wanted in self._fixed()
        matches = operators.comprehension(
            self, lambda some: [i == wanted for i in some]
        )
        return bool(operators.callee(any)(matches))

    def __eq__(self, other: object) -> bool:
        is_plain = type(other) is self._plain and is_tracing()
        if not is_plain or _rows(self).has_mutable_items:
            return _on_fixed("__eq__")(self, other)  # type: ignore[no-any-return]
        assert isinstance(other, list | tuple)
        if length_of(self) != len(other):
            return False
        return list(other) == [self[index] for index in range(len(other))]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fixed())

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self._fixed())

    def __getitem__(self, index: Any) -> Any:
        if not is_tracing():
            return self._fixed()[index]
        if not isinstance(index, slice):
            if may_be_caught(IndexError) or _rows(self).has_mutable_items:
                require_in_range(as_index(index), length_of(self))
            return _item_at(self, as_index(index))
        parts = (index.start, index.stop, index.step)
        start, stop, step = [None if x is None else as_index(x) for x in parts]
        first = start if type(start) is int and step is None else 0
        return self._like(shared_rows(self, first).sliced(start, stop, step))

    def _concatenate(self, first: Any, second: Any) -> Any:
        if not isinstance(first, self._plain) or not isinstance(second, self._plain):
            return NotImplemented
        items = shared_rows(first).as_list() if is_traced(first) else list(first)
        extend(items, second)
        return self._like(_rows(items)) if is_traced(items) else self._plain(items)

    def __add__(self, other: Any) -> Any:
        return self._concatenate(self, other)

    def __radd__(self, other: Any) -> Any:
        # For `plain += traced`, Python asks the right side before it extends the left.
        caller = sys._getframe(1)
        if isinstance(other, list) and (
            instructions_from(caller.f_code, caller.f_lasti)[0].argrepr == "+="
        ):
            extend(other, self)
            return other
        return self._concatenate(other, self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain, (self._fixed(),)


def as_index(index: Any) -> Any:
    if isinstance(index, torch.Tensor) and not index.is_floating_point():
        index = _C.item(index)
    return index if type(index) is TracedInt else int(operator.index(index))


class TracedTuple(_Traced, tuple):  # type: ignore[type-arg]
    __slots__ = ()
    _plain = tuple
    __class__ = property(lambda _: tuple)


class TracedList(_Traced, list):  # type: ignore[type-arg]
    __slots__ = ()
    _plain = list
    __class__ = property(lambda _: list)

    def append(self, item: Any) -> None:
        extend(self, [item])

    def extend(self, items: Any) -> None:
        extend(self, items)

    def __iadd__(self, items: Any) -> Any:
        extend(self, items)
        return self

    def copy(self) -> list[Any]:
        return shared_rows(self).as_list() if is_tracing() else fixed_items(self)

    __copy__ = copy

    def clear(self) -> None:
        _replace(self, [])

    def reverse(self) -> None:
        if is_tracing():
            _replace(self, _rows(self).sliced(None, None, -1).as_list())
        else:
            _thawed("reverse")(self)

    def insert(self, index: Any, item: Any) -> None:
        if table := _taken_in([self, [item]]):
            rows, index = table[0], as_index(index)
            self._splice(rows.sliced(None, index), table[1], rows.sliced(index))
        else:
            _thawed("insert")(self, index, item)

    def pop(self, index: Any = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def _splice(self, *parts: Rows) -> None:
        _replace(self, functools.reduce(Rows.followed_by, parts).as_list())

    def _put(self, index: Any, rows: Rows, *middle: Rows) -> None:
        require_in_range(index, length_of(self))
        self._splice(rows.sliced(None, index), *middle, rows.sliced(index).sliced(1))

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice) or not is_tracing():
            _thawed("__delitem__")(self, index)
        else:
            self._put(as_index(index), _rows(self))

    def __setitem__(self, index: Any, item: Any) -> None:
        if not isinstance(index, slice) and is_tracing():
            index = as_index(index)
            if _rows(self).has_mutable_items and ledger().is_lent(
                self, _not_negative(index, self), item
            ):
                return
            if table := _taken_in([self, [item]]):
                return self._put(index, *table)
        _thawed("__setitem__")(self, index, item)


def _thawed(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        _replace(self, fixed_items(self))
        return getattr(self, name)(*args, **kwargs)

    return method


def _on_fixed(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any) -> Any:
        plain = [arg._fixed() if is_traced(arg) else arg for arg in args]
        return getattr(self._fixed(), name)(*plain)

    return method


def _add_methods() -> None:
    special = "lt le gt ge mul rmul repr hash"
    for name in ("index", "count", *(f"__{name}__" for name in special.split())):
        setattr(_Traced, name, _on_fixed(name))
    for name in ("sort", "remove", "__imul__"):
        setattr(TracedList, name, _thawed(name))
    # Otherwise `tree_map` would take them for leaves.
    for traced, plain in ((TracedList, list), (TracedTuple, tuple)):
        pytree._private_register_pytree_node(
            traced,
            lambda sequence: (fixed_items(sequence), None),
            functools.partial(lambda kind, items, _: kind(items), plain),
        )


_add_methods()
