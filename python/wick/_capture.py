"""`wick.capture`, and the checks of its arguments."""

import contextlib
import inspect
import itertools
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from wick import _C
from wick._errors import CaptureError
from wick._example import Arguments, Example
from wick._flow import higher_order
from wick._job import Job
from wick._program import Program
from wick._recording import Method

# A capture borrows the random generator and two of PyTorch's methods.
_ONE_AT_A_TIME = threading.RLock()


def capture(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    constants: Iterable[str] = (),
    examples: Iterable[Any] = (),
    methods: Mapping[str, Any] | None = None,
) -> Program:
    """Turns a model into a program, from one example call.

    Every size of every input stays dynamic, and branches and loops are kept. Where a
    path cannot be, the program checks for it and raises `GuardError`; its `explain()`
    lists those places. The model and the example are left as they were, and the
    program shares the model's weights.

    Args:
        model: The module, in the mode that it should run in.
        args: The example's positional arguments.
        kwargs: Its keyword arguments.
        constants: Names of arguments whose numbers and bools are fixed at the
            example's. Others are inputs of the program.
        examples: Further calls that the program must take, to fill in paths that it
            would guard. Each is `args`, `kwargs` or a pair `(args, kwargs)`.
        methods: Entry points by name, each with an example like one of `examples`.
            The examples run in this order, after `args` and `kwargs` if those are
            given, and each starts from the state that the one before has left.

    Raises:
        CaptureError: The model does something that a program cannot hold. An error
            that the model itself raises on the example passes through.
    """
    if _C.is_recording():
        _C.refuse(
            "wick.capture was called during another capture",
            "",
            "capture the inner model beforehand",
        )
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"wick.capture takes an nn.Module, not a {type(model).__name__}"
        )
    if isinstance(args, torch.Tensor):
        args = (args,)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, not a {type(args).__name__}")
    if isinstance(constants, str | Mapping):
        raise TypeError("constants must be a list of argument names")
    for name, weight in itertools.chain(
        model.named_parameters(), model.named_buffers()
    ):
        if torch.nn.parameter.is_lazy(weight):
            raise CaptureError(
                f"self.{name} is not initialized; call the model once first"
            )
    calls = {name: _as_call(call) for name, call in (methods or {}).items()}
    if args or kwargs or not calls:
        if "forward" in calls:
            raise ValueError("forward has an example both in args and in methods")
        calls = {"forward": (tuple(args), dict(kwargs or {}))} | calls
    entries = [Method(model, name) for name in calls]
    names = set(constants)
    own = [_named_in(entry, calls[entry.name], names) for entry in entries]
    if unknown := names.difference(*own):
        raise ValueError(f"constants names {sorted(unknown)}, which the example lacks")
    for entry, fixed in zip(entries, own, strict=True):
        entry.examples.append(Example(entry.declared, *calls[entry.name], fixed))
    first = entries[0]
    others = [Example(first.declared, *_as_call(call), own[0]) for call in examples]
    with _ONE_AT_A_TIME, _uncompiled(), higher_order.written_out():
        job = Job(model, entries)
        program = job.run()
        if missing := [other for other in others if not job.takes(program, other)]:
            first.examples += missing
            job = Job(model, entries)
            program = job.run()
            for other in others:
                job.takes(program, other, must=True)
        return program


def _named_in(method: Method, call: Arguments, names: set[str]) -> set[str]:
    """Those of `names` that the call has an argument for."""
    args, kwargs = call
    try:
        given = set(inspect.signature(method.declared).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        given = {"args", "kwargs"}
    return names & (given | kwargs.keys())


def _as_call(call: Any) -> Arguments:
    if isinstance(call, torch.Tensor):
        return (call,), {}
    if isinstance(call, Mapping):
        return (), dict(call)
    if not isinstance(call, tuple | list):
        raise TypeError(f"an example must be a tuple, not a {type(call).__name__}")
    is_pair = (
        len(call) == 2
        and isinstance(call[0], tuple | list)
        and isinstance(call[1], Mapping)
    )
    return (tuple(call[0]), dict(call[1])) if is_pair else (tuple(call), {})


@contextlib.contextmanager
def _uncompiled() -> Iterator[None]:
    """Has compiled and scripted parts run their operators one by one."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.jit._fuser.optimized_execution(False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
