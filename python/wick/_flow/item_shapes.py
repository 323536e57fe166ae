"""What the items of a list must have in common for its length to vary."""

import collections
import enum
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from wick import _C
from wick._traced_numbers import TracedNumber
from wick._traced_tensor import TracedTensor

# One of:
#   ("leaf", ...)
#   ("optional", a leaf's shape), for that leaf or None
#   ("constant", value)
#   ("fixed", class, its keys or None, the shapes of its parts)
#   ("varying", list or tuple, the shape of its items)
# A *blank* has None for its inner shape: it is None, or an empty list. It has one leaf
# all the same, which can stand for each leaf of a wider shape.
Shape = tuple[Any, ...]
Family = tuple[Any, Any]

_CONSTANTS = (type(None), str, type, enum.Enum, torch.dtype, torch.device)
_DICTS = (dict, collections.OrderedDict)
_MAX_DEPTH = 8


class Misfit(Exception):
    """A traced list's items cannot be given a wider shape."""


class Varying:
    """A list or a tuple whose length is known only at run time."""

    __slots__ = ()

    def _wick_table(self) -> tuple[Shape, Sequence[Any]]:
        """The shape of its items, and a list for each of their leaves."""
        raise NotImplementedError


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


def _entries(item: Any) -> dict[Any, Any] | None:
    if type(item) in _DICTS:
        return item  # type: ignore[no-any-return]
    return vars(item) if _C.is_plain_class(type(item)) else None


def shape_of(item: Any, depth: int = 0) -> Shape | None:
    if kind := leaf_kind(item):
        return kind
    if item is None:
        return "optional", None
    if isinstance(item, _CONSTANTS):
        return "constant", item
    if isinstance(item, Varying):
        return "varying", item.__class__, item._wick_table()[0]
    if type(item) is list and not item:
        return "varying", list, None
    keys, parts = None, item
    if type(item) is not list and not isinstance(item, tuple):
        if (entries := _entries(item)) is None:
            return None
        keys, parts = tuple(entries), entries.values()
    if depth > _MAX_DEPTH or any(type(key) not in (str, int) for key in keys or ()):
        return None
    shapes = tuple(shape_of(part, depth + 1) for part in parts)
    return None if None in shapes else ("fixed", type(item), keys, shapes)


def _common(a: Shape | None, b: Shape | None) -> Shape | None:
    if a == b or not a or not b:
        return a and b
    if {a[0], b[0]} <= {"leaf", "optional"}:
        kinds = {x if x[0] == "leaf" else x[1] for x in (a, b)} - {None}
        return ("optional", *kinds) if len(kinds) == 1 else None
    if not {a[0], b[0]} <= {"fixed", "varying"} or a[1] is not b[1]:
        return None
    if a[0] == b[0] == "fixed" and a[2] == b[2] and len(a[3]) == len(b[3]):
        shapes = tuple(map(_common, a[3], b[3]))
        return None if None in shapes else (*a[:3], shapes)
    if a[1] not in (list, tuple):
        return None
    inner = common_shape([*_inner_shapes(a), *_inner_shapes(b)])
    return ("varying", a[1], inner) if inner and count_leaves(inner) else None


def common_shape(shapes: Iterable[Shape | None]) -> Shape | None:
    """Holds each of them. Lists that differ in length become varying ones."""
    return functools.reduce(_common, shapes)


def is_blank(shape: Shape) -> bool:
    return shape[0] in ("optional", "varying") and shape[-1] is None


def _inner_shapes(shape: Shape) -> Sequence[Shape]:
    if shape[0] == "fixed":
        return shape[3]  # type: ignore[no-any-return]
    return shape[2:] if shape[0] == "varying" and shape[2] else ()


def count_leaves(shape: Shape) -> int:
    if shape[0] in ("leaf", "optional") or is_blank(shape):
        return 1
    return sum(map(count_leaves, _inner_shapes(shape)))


@functools.lru_cache(maxsize=256)
def is_mutable(shape: Shape) -> bool:
    if shape[0] not in ("fixed", "varying"):
        return False
    return not issubclass(shape[1], tuple) or any(map(is_mutable, _inner_shapes(shape)))


def family_of(shape: Shape) -> Family:
    """What a mutable shape shares with each that it can widen to."""
    return shape[1], shape[2] if shape[0] == "fixed" else None


def families_in(shape: Shape) -> Iterator[Family]:
    if is_mutable(shape):
        yield family_of(shape)
        for inner in _inner_shapes(shape):
            yield from families_in(inner)


def widened(columns: Iterator[Any], shape: Shape, wider: Shape) -> Iterator[Any]:
    """Takes the columns of `shape`, and gives them for a common shape of it."""
    if is_blank(shape):
        yield from [next(columns)] * count_leaves(wider)
    elif wider[0] in ("leaf", "optional"):
        yield next(columns)
    elif shape[0] != wider[0]:
        raise Misfit
    for pair in zip(_inner_shapes(shape), _inner_shapes(wider), strict=False):
        yield from widened(columns, *pair)


def _parts(item: Any) -> Iterable[Any]:
    entries = None if isinstance(item, list | tuple) else _entries(item)
    return item if entries is None else entries.values()


def leaves_of(item: Any, shape: Shape) -> Iterator[Any]:
    """`shape` must hold the item. The leaves of a varying part are lists."""
    if shape[0] in ("leaf", "optional"):
        yield item
    elif shape[0] == "fixed":
        for part, inner in zip(_parts(item), shape[3], strict=True):
            yield from leaves_of(part, inner)
    elif isinstance(item, Varying):
        own, columns = item._wick_table()
        yield from widened(iter(columns), own, shape[2])
    elif shape[0] == "varying":
        yield from columns_of(item, shape[2]) if shape[2] else [[]]


def columns_of(items: Sequence[Any], shape: Shape) -> list[list[Any]]:
    rows = [list(leaves_of(item, shape)) for item in items]
    return [[row[i] for row in rows] for i in range(count_leaves(shape))]


def put_together(
    shape: Shape,
    leaves: Iterator[Any],
    make_varying: Callable[[Shape, list[Any]], Any],
) -> Any:
    """`make_varying` gets a varying shape, and its leaves."""
    if shape[0] in ("leaf", "optional"):
        return next(leaves)
    if shape[0] == "constant":
        return shape[1]
    if shape[0] == "varying":
        return make_varying(shape, [next(leaves) for _ in range(count_leaves(shape))])
    _, kind, keys, inner = shape
    parts = [put_together(each, leaves, make_varying) for each in inner]
    if keys is None:
        return rebuild_tuple(kind, parts)
    if kind in _DICTS:
        return kind(zip(keys, parts, strict=True))
    item = object.__new__(kind) if kind.__module__ != "types" else kind()
    vars(item).update(zip(keys, parts, strict=True))
    return item


def leaf_shapes(shape: Shape) -> Iterator[Shape]:
    """One for each leaf: its own, or that of the varying part that it is in."""
    if shape[0] == "fixed":
        for inner in shape[3]:
            yield from leaf_shapes(inner)
    else:
        yield from [shape] * count_leaves(shape)


def mutable_parts(item: Any) -> Iterator[Any]:
    """The lists, dicts and objects in an item that has a shape, and the item if one."""
    if leaf_kind(item) or isinstance(item, _CONSTANTS):
        return
    if not isinstance(item, tuple):
        yield item
    if not isinstance(item, Varying):
        for part in _parts(item):
            yield from mutable_parts(part)


def contents_of(part: Any) -> list[Any]:
    """Any change to one of `mutable_parts` shows in the identities of these."""
    if isinstance(part, list):
        return list(list.__iter__(part))
    entries = part if isinstance(part, dict) else vars(part)
    return [type(part), *entries, *entries.values()]
