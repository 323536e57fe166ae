"""Indexing by a symbolic int, which export supports only when it is alone in a read."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from wick._export.counted import is_symbolic
from wick._export.merge import CARRIERS, kind_of_number
from wick._export.trace import SYMBOLIC


def _is_position(index: Any) -> bool:
    if isinstance(index, torch.Tensor):
        return index.dim() == 0 and index.dtype in (torch.int32, torch.int64)
    return is_symbolic(index)


def _dims_taken(index: Any) -> int:
    if index is None or index is Ellipsis or isinstance(index, bool):
        return 0
    is_mask = isinstance(index, torch.Tensor) and index.dtype in (
        torch.bool,
        torch.uint8,
    )
    return int(index.dim()) if is_mask else 1


def _plain(bound: Any) -> Any:
    return bound.item() if isinstance(bound, torch.Tensor) else bound


def _select(
    tensor: torch.Tensor, indices: list[Any]
) -> tuple[torch.Tensor, tuple[Any, ...]]:
    """Applies the symbolic positions and slices, and returns the other indices."""
    dim, rest = 0, []
    for place, index in enumerate(indices):
        if index is Ellipsis:
            dim = tensor.dim() - sum(map(_dims_taken, indices[place:]))
        if _is_position(index):
            tensor = tensor.select(dim, _plain(index))
            continue
        if _is_symbolic_slice(index):
            start, stop, step = map(_plain, (index.start, index.stop, index.step))
            tensor = torch.ops.aten.slice(
                tensor, dim, start, stop, 1 if step is None else step
            )
            index = slice(None)
        rest.append(index)
        dim += _dims_taken(index)
    return tensor, tuple(rest)


def _is_symbolic_slice(index: Any) -> bool:
    if not isinstance(index, slice):
        return False
    return any(map(_is_position, (index.start, index.stop, index.step)))


class SymbolicIndexing(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if (
            func is not torch.Tensor.__getitem__
            and func is not torch.Tensor.__setitem__
        ):
            return func(*args, **(kwargs or {}))
        tensor, index, *value = args
        indices = list(index) if type(index) is tuple else [index]
        if any(_is_position(each) or _is_symbolic_slice(each) for each in indices):
            tensor, index = _select(tensor, indices)
            if all(type(each) is slice and each == slice(None) for each in index):
                if not value:
                    return tensor
                index = Ellipsis
        if value and isinstance(value[0], SYMBOLIC):
            dtype = CARRIERS[kind_of_number(value[0]) or float]
            number = torch.ops.aten.scalar_tensor.default(value[0], dtype=dtype)
            value = [number.to(tensor)]
        return func(tensor, index, *value)
