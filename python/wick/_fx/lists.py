"""Nodes that turn Python's lists into the parts of frontend/fx/composites.h, and back.

A graph has no loop over a list, so each maps a subgraph over it.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

from wick import _C
from wick._fx.scope import Scope

aten = torch.ops.aten

_NUMBERS = {"bool": torch.bool, "int": torch.int64, "float": torch.float64}


def for_each(scope: Scope, columns: Sequence[Node], make: Callable[..., Any]) -> Node:
    """The list of `make(inner scope, *row)`, which ends with the shortest column."""
    inner = Scope()
    result = make(inner, *(inner.take("item") for _ in columns))
    function = scope.hold("item_graph", inner.finish(result))
    return scope.call(list, scope.call(map, function, *columns))


def pack(scope: Scope, items: Node, item: _C.IrType) -> list[Node]:
    """For a list of tensors or of numbers."""
    length = scope.call(len, items)
    if item.kind in _NUMBERS:
        return [length, scope.call(torch.tensor, items, dtype=_NUMBERS[item.kind])]
    rank = len(item.sizes)

    def sizes_of(scope: Scope, tensor: Node) -> Node:
        sizes = [scope.call(aten.sym_size.int, tensor, d) for d in range(rank)]
        check = aten._assert_tensor_metadata.default
        scope.call(check, tensor, sizes, None, item.dtype)
        return scope.call(torch.tensor, sizes, dtype=torch.int64)

    def padded(scope: Scope, tensor: Node, missing: Node) -> Node:
        counts = scope.call_method("tolist", missing)
        after = [scope.call(operator.getitem, counts, d) for d in range(rank)]
        padding = [side for count in reversed(after) for side in (0, count)]
        return scope.call(aten.constant_pad_nd.default, tensor, padding)

    # One more item, which is cut off again, lets an empty list be stacked.
    shape = [size if isinstance(size, int) else 0 for size in item.sizes]
    device = torch.device(item.device)
    spare = scope.call(torch.zeros, shape, dtype=item.dtype, device=device)
    items = scope.call(operator.add, scope.call(list, items), [spare])
    sizes = scope.call(torch.stack, for_each(scope, [items], sizes_of))
    missing = scope.call(torch.sub, scope.call(torch.amax, sizes, 0), sizes)
    rows = scope.call(torch.stack, for_each(scope, [items, missing], padded))
    parts = [rows, sizes] if rank else [rows]
    return [length, *(scope.call(torch.narrow, p, 0, 0, length) for p in parts)]


def _part_ranks(type_: _C.IrType) -> list[int | None]:
    """None stands for a number."""
    if type_.kind == "tensor":
        return [len(type_.sizes)]
    inner = [rank for element in type_.elements for rank in _part_ranks(element)]
    if type_.kind == "list":
        columns = ([rank + 1, 2] if rank else [1] for rank in inner)
        return [None, *(rank for column in columns for rank in column)]
    return inner if type_.kind in ("none", "tuple") else [None, *inner]


def unpack(scope: Scope, parts: Iterator[Any], type_: _C.IrType) -> Any:
    """Takes its own from `parts`."""
    if type_.kind == "none":
        return None
    if type_.kind == "tuple":
        return tuple(unpack(scope, parts, element) for element in type_.elements)
    first = next(parts)
    if type_.kind == "optional":
        held = unpack(scope, parts, type_.elements[0])
        return scope.call(operator.getitem, (None, held), first)
    if type_.kind != "list":
        return first
    item = type_.elements[0]

    def item_of(scope: Scope, _: Node, *row: Node) -> Any:
        cells, own = iter(row), []
        for rank in _part_ranks(item):
            cell = next(cells)
            if rank:
                sizes = scope.call_method("tolist", next(cells))
                for d in range(rank):
                    size = scope.call(operator.getitem, sizes, d)
                    cell = scope.call(torch.narrow, cell, d, 0, size)
            own.append(scope.call_method("item" if rank is None else "clone", cell))
        return unpack(scope, iter(own), item)

    columns = [next(parts) for _ in _part_ranks(type_)[1:]]
    return for_each(scope, [scope.call(range, first), *columns], item_of)
