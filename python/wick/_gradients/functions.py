"""Records an `autograd.Function` as its forward, and a node that holds its backward."""

import contextlib
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch.autograd.function import _SingleLevelFunction, once_differentiable
from torch.utils.checkpoint import CheckpointFunction

from wick import _C
from wick._bytecode import instructions_of
from wick._detours.redirection import on_this_thread
from wick._gradients import pending
from wick._gradients.contexts import CannotKeep, Context, Parts
from wick._traced_tensor import can_have_gradient

_ONLY_ONCE = once_differentiable(len).__code__
_RECORDING_KEY = torch._C._dispatch_key_parse("DeferredInit")


def _is_among(value: Any, others: Any) -> bool:
    return any(value is other for other in others)


def _backward_of(kind: Any) -> Any:
    has_own = kind.backward is not _SingleLevelFunction.backward
    return kind.backward if has_own else kind.vjp


def _is_only_once(function: Any) -> bool:
    def is_wrapper(each: Any) -> bool:
        return getattr(each, "__code__", None) is _ONLY_ONCE

    return is_wrapper(inspect.unwrap(function, stop=is_wrapper))


def _require_no_reads_of_attributes(function: Any, saved: list[torch.Tensor]) -> None:
    """A captured backward gets a tensor's numbers, and nothing that hangs on it."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    hanging = {"grad"}.union(*map(vars, saved))
    for owner, step in itertools.pairwise(instructions_of(code) if code else ()):
        is_of_a_module = owner.argval in ("nn", "autograd")  # As in `torch.nn.grad`.
        if "ATTR" in step.opname and step.argval in hanging and not is_of_a_module:
            raise CannotKeep(f"its backward uses the attribute `{step.argval}`")


def _hold_backward(
    kind: Any, context: Context, items: tuple[Any, ...], operands: tuple[Any, ...]
) -> Any:
    backwards, function = pending.current(), _backward_of(kind)
    if backwards is None:
        raise CannotKeep("it is applied inside another backward")
    outputs = operands[0]
    if not context.materialize_grads and len(outputs) > 1:
        raise CannotKeep("it has several outputs, and does not materialize gradients")
    parts = Parts()
    signature = pending.Signature(
        context.needs_input_grad,
        tuple(
            Parts().outline(item, "") if isinstance(item, torch.Tensor) else None
            for item in items
        ),
        parts.outline(tuple(context.to_save), "save_for_backward"),
        tuple((k, parts.outline(v, f"ctx.{k}")) for k, v in vars(context).items()),
        not context.dirty_tensors and not _is_only_once(function),
    )
    _require_no_reads_of_attributes(function, parts.tensors)
    examples = pending.Examples(
        pending.examples_of(outputs),
        pending.examples_of(parts.tensors),
        pending.examples_of(parts.numbers),
        _C.open_path().is_supposed,
    )
    key = backwards.key_for(
        pending.Backward(kind.__name__, function, signature, examples)
    )
    # Autograd is about to see a write to each of those that the forward has changed.
    saved = [
        tensor.detach().clone() if _is_among(tensor, context.dirty_tensors) else tensor
        for tensor in parts.tensors
    ]
    return torch.ops.wick.custom_backward(*operands, saved, parts.numbers, [], key)


def _with_backward(
    kind: Any, context: Context, args: tuple[Any, ...], items: tuple[Any, ...]
) -> list[Any]:
    outputs = [item for item in items if isinstance(item, torch.Tensor)]
    inputs = [
        x for x, is_in in zip(args, context.needs_input_grad, strict=True) if is_in
    ]
    differentiable = [
        index
        for index, output in enumerate(outputs)
        if can_have_gradient(output)
        and not _is_among(output, context.non_differentiable)
    ]
    operands = outputs, differentiable, inputs
    if not inputs or not differentiable:
        results = [x.detach() if can_have_gradient(x) else x for x in outputs]
    else:
        try:
            results = _hold_backward(kind, context, items, operands)
        except CannotKeep as error:
            why = f"{kind.__name__}: {error}"
            results = torch.ops.wick.missing_backward(*operands, why)
    for index, output in enumerate(outputs):
        if _is_among(output, context.dirty_tensors):
            is_carrier = inputs and index in differentiable
            results[index] = output.copy_(results[index]) if is_carrier else output
    rest = iter(results)
    return [next(rest) if isinstance(item, torch.Tensor) else item for item in items]


def _apply(original: Any, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_in_an_operator = torch._C._dispatch_tls_is_dispatch_key_excluded(_RECORDING_KEY)
    if is_in_an_operator or torch._C._are_functorch_transforms_active():
        return original(kind, *args, **kwargs)
    takes_context = kind.setup_context is _SingleLevelFunction.setup_context
    if kwargs:
        first = (None,) if takes_context else ()
        bound = inspect.signature(kind.forward).bind(*first, *args, **kwargs)
        if bound.kwargs:  # Its nodes are marked, and their gradients refused.
            return original(kind, *args, **kwargs)
        args = bound.args[len(first) :]
    if kind is CheckpointFunction:  # It only saves memory.
        function, _keeps_random_state, *rest = args
        return function(*rest)
    is_on = torch.is_grad_enabled()
    context = Context(tuple(is_on and can_have_gradient(arg) for arg in args))
    with torch.no_grad():
        if takes_context:
            result = kind.forward(context, *args)
        else:
            result = kind.forward(*args)
            kind.setup_context(context, args, result)
    if not _C.is_recording():
        return result
    is_many = isinstance(result, tuple)
    items = _with_backward(kind, context, args, tuple(result) if is_many else (result,))
    return tuple(items) if is_many else items[0]


@contextlib.contextmanager
def with_backwards() -> Iterator[None]:
    """`Function.apply` may have been bound long ago, but looks up its base's anew."""

    def native(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        return super(_SingleLevelFunction, kind).apply(*args, **kwargs)

    if backwards := pending.current():
        backwards.begin_recording()
    base: Any = _SingleLevelFunction
    base.apply = classmethod(on_this_thread(native, _apply))
    try:
        yield
    finally:
        del base.apply
