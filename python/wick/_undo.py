"""Takes back what a call of a program has done before it failed."""

from typing import Any

import torch

from wick import _C
from wick._program import Program
from wick._snapshot import Snapshot, roots_of


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [x for x in _C.flatten(value, False, {})[1] if isinstance(x, torch.Tensor)]


class Undo:
    """It copies tensors only for a program that can write and then fail a guard."""

    def __init__(self, program: Program, given: Any) -> None:
        """`given` holds the call's arguments and state."""
        effects = program._effects
        self.is_possible = effects.has_guards or not effects.writes_outside
        on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
        self._generators = [
            (generator, generator.get_state())
            for generator in (torch.default_generator, *on_gpus)
            if effects.draws_random
        ]
        is_needed = effects.writes_outside and self.is_possible
        self._tensors = [
            (tensor, tensor.detach(), tensor.clone(), tensor.grad_fn)
            for tensor in (tensors_in(given) if is_needed else ())
        ]
        self._objects = None
        if program._named:
            self._objects = Snapshot(**program._named, **roots_of(torch.nn.Module()))

    def apply(self) -> None:
        for generator, state in self._generators:
            generator.set_state(state)
        for tensor, alias, copy, history in self._tensors:
            if (tensor.shape, tensor.stride()) != (alias.shape, alias.stride()):
                tensor.data = alias
            if not torch.equal(tensor, copy):
                # Through `data`, so that graphs which have saved it stay valid.
                _without_overlap(tensor.data, tensor).copy_(
                    _without_overlap(copy.detach(), tensor)
                )
            if tensor.grad_fn is not history:
                _take_history(tensor, copy)
        if self._objects:
            self._objects.restore()


def _take_history(tensor: torch.Tensor, copy: torch.Tensor) -> None:
    """Has gradients pass by the writes that autograd has seen since the copy."""
    if tensor._base is None:
        tensor.detach_()
    if tensor.requires_grad or copy.requires_grad:
        tensor.copy_(copy)


def _without_overlap(tensor: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """An expanded tensor cannot be written to."""
    return tensor[tuple(slice(None if step else 1) for step in like.stride())]
