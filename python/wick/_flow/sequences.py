"""Lists and tuples whose length is known only at run time."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from wick import _C, operators
from wick._flow.checks import is_tracing, may_be_caught, require_in_range
from wick._flow.frames import instructions_from
from wick._traced_numbers import TracedInt, TracedNumber
from wick._traced_tensor import TracedTensor

# What the items have in common: ("leaf", ...), ("constant", value), or
# ("tuple", class, the shapes of its items).
Shape = tuple[Any, ...]


def leaf_kind(value: Any) -> Shape | None:
    """Values of one kind can be one value of a graph."""
    if isinstance(value, torch.Tensor):
        if type(value) is TracedTensor and vars(value):
            return None  # Its attributes would be lost.
        example = _C.example_of(value)
        return "leaf", example.dtype, example.dim(), example.device
    is_plain = type(value) in (float, bool) or (
        type(value) is int and -(2**63) <= value < 2**63
    )
    is_number = is_plain or isinstance(value, TracedNumber)
    return ("leaf", value.__class__) if is_number else None


def rebuild_tuple(kind: type, items: Sequence[Any]) -> Any:
    return kind._make(items) if hasattr(kind, "_make") else kind(items)


def _take_apart(item: Any, leaves: list[Any]) -> Shape | None:
    if kind := leaf_kind(item):
        leaves.append(item)
        return kind
    if item is None or type(item) is str:
        return "constant", item
    # A mutable item could be changed after it was put in.
    if not isinstance(item, tuple) or is_traced(item):
        return None
    shapes = tuple(_take_apart(part, leaves) for part in item)
    return None if None in shapes else ("tuple", type(item), shapes)


def _put_together(shape: Shape, leaves: Iterator[Any]) -> Any:
    if shape[0] == "constant":
        return shape[1]
    if shape[0] == "tuple":
        return rebuild_tuple(shape[1], [_put_together(s, leaves) for s in shape[2]])
    leaf = next(leaves)
    return bool(leaf) if shape[1] is bool else leaf


class Rows(NamedTuple):
    """Items of one shape, as a list for each of their leaves."""

    shape: Shape | None  # None if there are no items.
    columns: Sequence[list[Any]]  # Each holds leaves, or stands for a traced list.

    @staticmethod
    def of(sequence: Any) -> "Rows | None":
        """None if the items differ in shape."""
        if is_traced(sequence):
            (first,) = raw_items(sequence)
            return first if type(first) is Rows else Rows(first._wick_shape, [[first]])
        rows: list[list[Any]] = [[] for _ in sequence]
        shapes = set(map(_take_apart, sequence, rows))
        if not rows:
            return Rows(None, [])
        if len(shapes) > 1 or None in shapes or not rows[0]:
            return None
        return Rows(shapes.pop(), [list(column) for column in zip(*rows, strict=True)])

    def apply(self, primitive: str, *arguments: Any) -> list[Any]:
        return [_C.apply_to_list(primitive, c, *arguments) for c in self.columns]

    def item(self, index: Any) -> Any:
        assert self.shape is not None
        return _put_together(self.shape, iter(self.apply("get", index)))

    def followed_by(self, other: "Rows | None") -> "Rows | None":
        if other is None or (self.shape and other.shape and self.shape != other.shape):
            return None
        if not self.shape or not other.shape:
            return self if self.shape else other
        pairs = zip(self.columns, other.columns, strict=True)
        return Rows(self.shape, [_C.apply_to_list("concat", *pair) for pair in pairs])

    def contents(self) -> list[Any]:
        """PyTorch reads a list's memory, and must find the traced list there."""
        if not self.shape or self.shape[0] != "leaf":
            return [self]
        self.columns[0][0]._wick_shape = self.shape
        return self.columns[0]

    def as_list(self) -> list[Any]:
        return TracedList(self.contents())

    def as_tuple(self) -> tuple[Any, ...]:
        return TracedTuple(self.contents())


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


def extend(target: list[Any], items: Any) -> None:
    if not isinstance(items, list | tuple):
        items = list(items)
    rows = Rows.of(target) if is_tracing() else None
    if rows := rows and rows.followed_by(Rows.of(items)):
        assign_list(target, rows.as_list())
    else:
        assign_list(target, [*target, *items])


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
    return _C.apply_to_list("len", column)


def fixed_items(sequence: Any) -> list[Any]:
    """Its items, under a guard on their number."""
    rows = _rows(sequence)
    if is_tracing():
        return [rows.item(index) for index in range(length_of(sequence))]
    assert rows.shape is not None
    leaves = zip(*map(_C.plain, rows.columns), strict=True)
    return [_put_together(rows.shape, iter(row)) for row in leaves]


class _Traced:
    """Whatever is not recorded as such fixes the length."""

    __slots__ = ()
    _plain: Any

    def _like(self, rows: Rows) -> Any:
        return rows.as_list() if self._plain is list else rows.as_tuple()

    def _fixed(self) -> Any:
        return self._plain(fixed_items(self))

    def _wick_column(self) -> list[Any] | None:
        rows = _rows(self)
        return rows.columns[0] if rows.shape and rows.shape[0] == "leaf" else None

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

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fixed())

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self._fixed())

    def __getitem__(self, index: Any) -> Any:
        if not is_tracing():
            return self._fixed()[index]
        rows = _rows(self)
        if not isinstance(index, slice):
            if may_be_caught(IndexError):
                require_in_range(as_index(index), length_of(self))
            return rows.item(as_index(index))
        parts = (index.start, index.stop, index.step)
        bounds = [None if part is None else as_index(part) for part in parts]
        return self._like(Rows(rows.shape, rows.apply("slice", *bounds)))

    def _concatenate(self, first: Any, second: Any) -> Any:
        if not isinstance(first, self._plain) or not isinstance(second, self._plain):
            return NotImplemented
        items = (TracedList if is_traced(first) else list)(raw_items(first))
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
        return copy_list(self)

    __copy__ = copy

    def clear(self) -> None:
        assign_list(self, [])

    def reverse(self) -> None:
        assign_list(self, self[::-1])

    def insert(self, index: Any, item: Any) -> None:
        assign_list(self, _spliced(self[:index], item, self[index:]))

    def pop(self, index: Any = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def _around(self, index: Any) -> tuple[list[Any], list[Any]]:
        return self[:index], self[index:][1:]

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice):
            _thawed("__delitem__")(self, index)
        else:
            assign_list(self, operator.add(*self._around(self._checked(index))))

    def __setitem__(self, index: Any, item: Any) -> None:
        if isinstance(index, slice):
            _thawed("__setitem__")(self, index, item)
        else:
            before, after = self._around(self._checked(index))
            assign_list(self, _spliced(before, item, after))

    def _checked(self, index: Any) -> Any:
        require_in_range(index := as_index(index), length_of(self))
        return index


def _spliced(before: list[Any], item: Any, after: list[Any]) -> list[Any]:
    before.append(item)
    extend(before, after)
    return before


def _thawed(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        assign_list(self, fixed_items(self))
        return getattr(self, name)(*args, **kwargs)

    return method


def _on_fixed(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any) -> Any:
        plain = [arg._fixed() if is_traced(arg) else arg for arg in args]
        return getattr(self._fixed(), name)(*plain)

    return method


def _add_methods() -> None:
    special = "eq ne lt le gt ge mul rmul repr hash"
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
