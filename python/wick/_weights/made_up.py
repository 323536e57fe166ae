"""Makes up tensors on a real device for those on the meta device."""

import contextlib
import math
from collections.abc import Iterator

import torch

from wick import _C

# How many numbers one run may take out of tensors, before its loop counts as endless.
_MAX_QUESTIONS = 20_000


def is_in_use() -> bool:
    return _C.questions_left() >= 0


def begin_run() -> None:
    if is_in_use():
        _C.set_questions_left(_MAX_QUESTIONS)


@contextlib.contextmanager
def in_use() -> Iterator[None]:
    """Operators on this thread spare the large made-up tensors."""
    before = _C.questions_left()
    _C.set_questions_left(_MAX_QUESTIONS)
    try:
        yield
    finally:
        _C.set_questions_left(before)


class StandIns:
    """Tensors that share memory get stand-ins that do. Others stay as they are."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._generator = torch.Generator().manual_seed(0)
        self._storages: dict[int, torch.UntypedStorage] = {}
        self._tensors: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def ids(self) -> set[int]:
        return {id(stand_in) for _, stand_in in self._tensors.values()}

    def for_weight(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._stand_in(tensor, is_input=False)

    def for_input(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._stand_in(tensor, is_input=True)

    def _stand_in(self, tensor: torch.Tensor, is_input: bool) -> torch.Tensor:
        if not tensor.is_meta or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            return tensor
        if id(tensor) not in self._tensors:
            own = torch.empty(0, dtype=tensor.dtype, device=self._device)
            key = tensor.untyped_storage()._cdata
            if key not in self._storages:
                count = math.ceil(tensor.untyped_storage().nbytes() / own.itemsize)
                fill = self._input_numbers if is_input else self._weight_numbers
                self._storages[key] = fill(count, own, tensor).untyped_storage()
            layout = tensor.storage_offset(), tensor.shape, tensor.stride()
            own.set_(self._storages[key], *layout)
            if isinstance(tensor, torch.nn.Parameter):
                own = torch.nn.Parameter(own, requires_grad=False)
            vars(own).update(vars(tensor))
            self._tensors[id(tensor)] = tensor, own.requires_grad_(tensor.requires_grad)
        return self._tensors[id(tensor)][1]

    def _input_numbers(
        self, count: int, like: torch.Tensor, _: torch.Tensor
    ) -> torch.Tensor:
        if not like.is_floating_point():  # One is a token, a length and a full mask.
            return like.new_ones(count)
        return torch.rand(count, generator=self._generator).to(like)

    def _weight_numbers(
        self, count: int, like: torch.Tensor, weight: torch.Tensor
    ) -> torch.Tensor:
        numbers = _C.make_up(count, like)
        if _C.is_hollow(numbers) or weight.dim() < 2 or not like.is_floating_point():
            return numbers
        # Small, so that an iteration with this matrix converges.
        spread = 0.2 / math.sqrt(max(*weight.shape, math.prod(weight.shape[1:]), 1))
        return (torch.randn(count, generator=self._generator) * spread).to(like)
