"""Captures the backwards that a model's program needs, and puts them into it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from wick import _C
from wick._check import seeded
from wick._errors import in_brief
from wick._example import Example
from wick._flow.plan import TooManyPaths
from wick._gradients import pending
from wick._gradients.contexts import CannotKeep, Context, filled
from wick._job import Job
from wick._locations import definition_of
from wick._memory.memory import TooManyForms
from wick._program import Program
from wick._recording import Method
from wick._snapshot import Snapshot
from wick._traced_tensor import can_have_gradient

_HAS_EFFECTS = "its backward changes something outside itself"


class _BackwardCall(torch.nn.Module):
    """Gives a gradient or None for each input that can have one."""

    def __init__(self, backward: pending.Backward) -> None:
        super().__init__()
        self.function = backward.function  # For snapshots to reach.
        self.backward = backward

    def forward(
        self,
        gradients: tuple[Any, ...],
        saved: tuple[Any, ...],
        numbers: tuple[Any, ...],
    ) -> tuple[torch.Tensor | None, ...]:
        signature = self.backward.signature
        needs = signature.needs_input_grad
        context = Context(needs)
        context.to_save = filled(signature.saved, saved, numbers)
        for name, outline in signature.attributes:
            setattr(context, name, filled(outline, saved, numbers))
        # The model may share a list with its context.
        lists = [x for x in vars(context).values() if type(x) is list]
        before = Snapshot(function=self.function, lists=lists)
        rest = iter(gradients)
        given = self.function(context, *[x and next(rest) for x in signature.outputs])
        if not before.is_untouched():
            raise CannotKeep(_HAS_EFFECTS)
        given = given if isinstance(given, tuple) else (given,)
        if len(given) < len(needs) or any(x is not None for x in given[len(needs) :]):
            raise CannotKeep(
                f"its backward gives {len(given)} gradients for {len(needs)} inputs"
            )
        results = [x for x, is_needed in zip(given, needs, strict=False) if is_needed]
        if not all(x is None or isinstance(x, torch.Tensor) for x in results):
            raise CannotKeep("its backward gives a gradient that is no tensor")
        if not signature.has_second_derivative:
            results = self._only_once(results, [*gradients, *saved])
        return tuple(results)

    def _only_once(self, results: list[Any], inputs: list[torch.Tensor]) -> list[Any]:
        tensors = [x for x in results if can_have_gradient(x)]
        if not tensors or not _C.is_recording():
            return results
        why = f"{self.backward.name} can be differentiated only once"
        everyone = list(range(len(tensors)))
        rest = iter(torch.ops.wick.missing_backward(tensors, everyone, inputs, why))
        return [next(rest) if can_have_gradient(x) else x for x in results]


@contextlib.contextmanager
def _without_autocast() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


def _capture(backward: pending.Backward) -> _C.Program:
    if not all(reach.is_untouched() for reach in backward.reaches):
        raise CannotKeep(pending.READS_STATE)
    outputs, tensors, numbers, _ = backward.examples
    with seeded():
        gradients = [
            torch.randn_like(x) if can_have_gradient(x) else torch.zeros_like(x)
            for x in outputs
        ]
    call = _BackwardCall(backward)
    method = Method(call, "forward")
    method.locator.definition = definition_of(backward.function)
    args = tuple(gradients), tuple(x.detach() for x in tensors), tuple(numbers)
    method.examples.append(Example(method.declared, args, {}, ()))
    job = Job(call, [method], {}, keeps_all_writes=True)
    with pending.collecting_none(), _without_autocast():
        native = job.run()._native
    if job.memory.is_active or not job.memory.is_allowed:
        raise CannotKeep(_HAS_EFFECTS)
    if native.python_calls():
        raise CannotKeep("its backward makes a Python call")
    return native


def _outcome_of(backward: pending.Backward, names: dict[int, str]) -> Any:
    """`names` has the model's weights, by id."""
    try:
        native = _capture(backward)
    except CannotKeep as error:
        return f"{backward.name}: {error}"
    except (Exception, TooManyPaths, TooManyForms) as error:
        return f"{backward.name}: its backward cannot be captured: {in_brief(error)}"
    weights = native.weights().items()
    return native, {name: names[id(x)] for name, x in weights if id(x) in names}


def _why_lost_in_files(weight: torch.Tensor) -> str:
    if not weight.requires_grad:
        return ""
    # First, since autograd may object to questions about a view.
    if weight._base is not None or weight.grad_fn is not None:
        return "it was computed from other tensors before the capture"
    if weight._backward_hooks or weight._post_accumulate_grad_hooks:
        return "it had a hook, which a file cannot hold"
    return ""


def completed(program: Program, backwards: pending.Pending) -> Program:
    """The program as autograd needs it. The model must be as it was before."""
    native = program._native
    weights = native.weights()
    names = {id(weight): name for name, weight in weights.items()}
    outcomes = {
        key: _outcome_of(backwards.backwards[key], names)
        for key in sorted(_C.keys_of_backwards(native))
    }
    lost = {k: why for k, x in weights.items() if (why := _why_lost_in_files(x))}
    if not outcomes and not lost:
        return program
    return program._derive(_C.with_backwards(native, outcomes, lost))
