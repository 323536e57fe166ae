"""Sequences whose length is symbolic, so that Python cannot step through them."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch


class Lazy:
    """Any use that wick has no graph for asks the tracer for the length."""

    kind: type = list  # What the model takes it for.

    def length(self) -> Any:
        raise NotImplementedError

    def item(self, index: Any) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return int(self.length())

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            whole = index.start is None and index.stop is None
            return reverse(self) if whole and index.step == -1 else self._plain()[index]
        index = index.item() if isinstance(index, torch.Tensor) else index
        return self.checked_item(index + self.length() if index < 0 else index)

    def checked_item(self, index: Any) -> Any:
        torch._check_index(index >= 0)
        torch._check_index(index < self.length())
        return self.item(index)

    def _plain(self) -> Any:
        return tuple(self) if self.kind is tuple else list(self)

    def __eq__(self, other: object) -> Any:
        return self._plain() == other

    def __add__(self, other: Any) -> Any:
        return self._plain() + other

    def __radd__(self, other: Any) -> Any:
        return other + self._plain()


@dataclasses.dataclass(eq=False)
class Counted(Lazy):
    count: Any
    make: Callable[[Any], Any]
    kind: type = list

    def length(self) -> Any:
        return self.count

    def item(self, index: Any) -> Any:
        return self.make(index)


def is_symbolic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def count_range(start: Any, stop: Any, step: Any) -> Counted:
    span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    is_unit = isinstance(stride, int) and stride == 1
    count = torch.sym_max(span if is_unit else (span + stride - 1) // stride, 0)
    return Counted(count, lambda index: start + index * step, range)


def as_counted(iterable: Any) -> Lazy | None:
    """For what can be read by a symbolic index, whether or not its length is fixed."""
    if isinstance(iterable, Lazy):
        return iterable
    if isinstance(iterable, range):
        start, step = iterable.start, iterable.step
        return Counted(len(iterable), lambda index: start + index * step, range)
    if isinstance(iterable, torch.Tensor) and iterable.dim() > 0:
        return Counted(iterable.size(0), lambda index: iterable.select(0, index), tuple)
    return None


def as_symbolic(iterable: Any) -> Lazy | None:
    counted = as_counted(iterable)
    return counted if counted is not None and is_symbolic(counted.length()) else None


def reverse(items: Lazy) -> Counted:
    length = items.length()
    return Counted(length, lambda index: items.item(length - 1 - index), items.kind)
