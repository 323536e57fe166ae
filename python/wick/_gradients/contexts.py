"""Takes apart what the forward of an `autograd.Function` leaves for its backward."""

import enum
import types
from collections.abc import Sequence
from typing import Any

import torch

from wick._traced_numbers import TracedNumber

_CONSTANTS = (type(None), bool, int, float, complex, str, types.EllipsisType, enum.Enum)
_CONSTANTS += (torch.dtype, torch.device, torch.layout, torch.memory_format)  # type: ignore[assignment]
_SEQUENCES = (tuple, list, torch.Size)


class CannotKeep(Exception):
    """Says why a program cannot hold a backward."""


class Context(torch.autograd.function.FunctionCtx):
    """Stands for `ctx`. What its methods are told is not among its `vars`."""

    __slots__ = (
        "dirty_tensors",
        "materialize_grads",
        "needs_input_grad",
        "non_differentiable",
        "saved_for_forward",
        "to_save",
    )

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.to_save = self.dirty_tensors = self.non_differentiable = ()
        self.materialize_grads = True

    @property
    def saved_tensors(self) -> tuple[torch.Tensor, ...]:
        return tuple(self.to_save)


class Parts:
    """The tensors and traced numbers of some values, which `outline` leaves out."""

    def __init__(self) -> None:
        self.tensors: list[torch.Tensor] = []
        self.numbers: list[Any] = []

    def outline(self, value: Any, label: str) -> tuple[Any, ...]:
        """Equal for values on which one program would do."""
        if issubclass(type(value), TracedNumber):
            self.numbers.append(value)
            return "number", len(self.numbers) - 1, type(value)
        if isinstance(value, torch.Tensor):
            if not any(value is known for known in self.tensors):
                self.tensors.append(value)
            index = next(i for i, known in enumerate(self.tensors) if known is value)
            return "tensor", index, value.dtype, value.dim(), value.device
        if isinstance(value, _CONSTANTS):
            return "constant", value, repr(value)  # Since 0 == 0.0 == -0.0.
        if type(value) is slice:
            bounds = value.start, value.stop, value.step
            return "slice", self.outline(bounds, label)
        if type(value) in _SEQUENCES:
            return "items", type(value), tuple(self.outline(x, label) for x in value)
        raise CannotKeep(f"its forward keeps a {type(value).__name__} in {label}")


def filled(outline: Any, tensors: Sequence[Any], numbers: Sequence[Any]) -> Any:
    """The inverse of `Parts.outline`."""
    match outline:
        case "tensor", index, *_:
            return tensors[index]
        case "number", index, _:
            return numbers[index]
        case "slice", bounds:
            return slice(*filled(bounds, tensors, numbers))
        case "items", kind, items:
            return kind([filled(item, tensors, numbers) for item in items])
    return outline[1]
