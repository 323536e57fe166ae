"""What the ranks of one calibration tell each other."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

from wick._errors import Error


@contextlib.contextmanager
def reaching_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Error(
            f"another rank has stopped or cannot be reached; see its log: {error}"
        ) from error


class Ranks:
    """Without a group, this process is the only one."""

    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        self._group = group
        self.rank = 0 if group is None else dist.get_rank(group)
        self.count = 1 if group is None else dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError("this process is not in the group")

    def add_up(self, tensor: torch.Tensor) -> None:
        if self.count > 1:
            dense = tensor.contiguous()
            with reaching_ranks():
                dist.all_reduce(dense, group=self._group)
            tensor.copy_(dense)

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.count
        if self.count > 1:
            with reaching_ranks():
                dist.all_gather_object(values, value, group=self._group)
        return values

    def require_same(self, value: Any, message: str) -> None:
        if any(other != value for other in self.gather(value)):
            raise Error(message)
