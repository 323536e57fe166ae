"""Reads a Python container at a traced position."""

from typing import Any

import torch
from torch import nn

from wick import _C
from wick._flow.checks import require_in_range
from wick._flow.explorer import Explorer
from wick._flow.sequences import Rows, as_index, is_traced
from wick._traced_numbers import TracedInt
from wick._traced_tensor import TracedTensor, select_traced

_SEQUENCES = (list, tuple, nn.ModuleList, nn.Sequential, nn.ParameterList)


def _is_position(index: Any) -> bool:
    if type(index) is TracedTensor:
        return index.dtype in (torch.int64, torch.int32)
    return type(index) is TracedInt


class _Indexable:
    def __init__(self, explorer: Explorer, container: Any) -> None:
        self._explorer, self._container = explorer, container

    def __getitem__(self, index: Any) -> Any:
        container = self._container
        if isinstance(container, torch.Tensor):
            return torch.Tensor.__getitem__(*select_traced(container, index))
        if isinstance(container, dict):
            return container[self._key(index) if type(index) is TracedInt else index]
        if not _is_position(index):
            return container[index]
        index = as_index(index)
        if _C.known(index) is not None:
            return container[index]
        is_plain = isinstance(container, list | tuple) and nn.Parameter not in map(
            type, container
        )
        rows = Rows.of(container) if is_plain else None
        require_in_range(index, len(container))
        return rows.item(index) if rows and rows.shape else container[self._pick(index)]

    def _pick(self, index: Any) -> int:
        low, high = 0, len(self._container)
        if not self._explorer.expects_choice(len(self._container)):
            return 0
        if not _C.known(_C.apply("ge", index, 0)):
            index %= high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if index < middle else (middle, high)
        return low

    def _key(self, index: Any) -> Any:
        keys = [key for key in self._container if isinstance(key, int | float)]
        if not keys or not self._explorer.expects_choice(len(self._container)):
            return index
        return next((key for key in keys if index == key), index)


def indexable(explorer: Explorer, container: Any) -> Any:
    kind = type(container)
    if kind in (torch.Tensor, nn.Parameter, dict):
        return _Indexable(explorer, container)
    reads = getattr(kind, "__getitem__", None)
    is_plain = any(reads is sequence.__getitem__ for sequence in _SEQUENCES)
    return (
        _Indexable(explorer, container)
        if is_plain and not is_traced(container)
        else container
    )
