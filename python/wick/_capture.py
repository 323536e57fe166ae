"""`wick.capture`: records a model, and proves what it can about the recording."""

import contextlib
import itertools
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from wick import _C
from wick._check import find_difference, log_as_recorded, observe
from wick._errors import CaptureError, Error
from wick._example import Example
from wick._program import Program
from wick._recording import Recording, make_locator, record
from wick._snapshot import Snapshot

# A capture borrows the random generator and two of PyTorch's methods.
_ONE_AT_A_TIME = threading.RLock()


def capture(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    constants: Iterable[str] = (),
) -> Program:
    """Turns a model into a program, from one example call.

    Every size of every input stays dynamic. Where the model's Python needs an answer
    from a size or a value, the program checks that later calls give the same answer,
    and raises `GuardError` if they do not. The model and the example are left as they
    were, and the program shares the model's weights.

    Args:
        model: The module, in the mode that it should run in.
        args: The example's positional arguments.
        kwargs: Its keyword arguments.
        constants: Names of arguments whose numbers and bools are fixed at the
            example's. Others are inputs of the program.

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
    example = Example(model.forward, tuple(args), kwargs or {}, constants)
    with _ONE_AT_A_TIME, _uncompiled():
        job = _Capture(model, example)
        # Traced bools need the profiling hook. Failing that, a guard fixes them.
        if example.has_bools and sys.getprofile() is None:
            with contextlib.suppress(CaptureError):
                return job.run(trace_bools=True)
        return job.run(trace_bools=False)


@contextlib.contextmanager
def _uncompiled() -> Iterator[None]:
    """Has compiled and scripted parts run their operators one by one."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.jit._fuser.optimized_execution(False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


class _Capture:
    def __init__(self, model: torch.nn.Module, example: Example) -> None:
        self._model = model
        self._example = example
        self._locator = make_locator(model)
        self._before = Snapshot.of_model(model)

    def run(self, *, trace_bools: bool) -> Program:
        with self._restoring():
            first = self._record(self._example, trace_bools)
            if first.has_leftovers or not self._before.is_untouched():
                self._check_stateless(first, trace_bools)
        native = first.program
        others = self._example.reorderings()
        if others and all(self._records_as(native, e, trace_bools) for e in others):
            native = native.with_any_key_order()
        program = Program(native, self._example.classes)
        self._check_against_eager(program, first.log)
        return program

    @contextlib.contextmanager
    def _restoring(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._before.restore()

    def _refusal(self, what: str, why: str, fix: str) -> CaptureError:
        return CaptureError(_C.diagnostic(what, self._locator.definition, why, fix))

    def _record(
        self, example: Example, trace_bools: bool, again: bool = False
    ) -> Recording:
        try:
            return record(
                self._model,
                example,
                self._locator,
                trace_bools=trace_bools,
                refuse_leftovers=again,
            )
        except CaptureError:
            raise
        except Exception as error:
            failure = error
        self._before.restore()
        observe(self._model, self._example)  # If eager fails too, that is the error.
        raise CaptureError(
            _C.diagnostic(
                "the model runs in eager, but fails on traced values",
                self._locator.of_error(failure),
                f"{type(failure).__name__}: {failure}",
                "write this step with torch operators; if it needs a plain number, "
                "apply int() or float(), or name the argument in constants=",
            )
        ) from failure

    def _check_stateless(self, first: Recording, trace_bools: bool) -> None:
        """What a call leaves is harmless if the next does and leaves the same."""
        changed = self._before.find_change()
        between = Snapshot.of_model(self._model)
        second = self._record(self._example, trace_bools, again=True)
        changed_again = between.find_change()
        if changed_again or not _C.same_computation(first.program, second.program):
            raise self._refusal(
                "the model keeps state from one call to the next",
                f"a call changes {changed_again or changed or 'something outside it'}",
                "pass that in as an argument and return its new value; if it is only "
                "set up on the first call, call the model once before capture",
            )

    def _records_as(
        self, program: _C.Program, other: Example, trace_bools: bool
    ) -> bool:
        with self._restoring(), contextlib.suppress(CaptureError):
            return _C.same_computation(
                program, self._record(other, trace_bools).program
            )
        return False

    def _check_against_eager(self, program: Program, log: _C.OperatorLog) -> None:
        with self._restoring():
            eager = observe(self._model, self._example)
        if eager.log.has_nested_tensors():
            raise self._refusal(
                "the model uses nested tensors when gradients are off",
                "it then gives zeros at padded positions, and the program would not",
                "set use_nested_tensor = False on its nn.TransformerEncoder",
            )
        if log.find_departure(eager.log):
            with self._restoring():
                again = log_as_recorded(self._model, self._example)
            if departure := log.find_departure(again):
                raise CaptureError(departure)
        try:
            with torch._C._DisableAutocast():
                difference = find_difference(observe(program, self._example), eager)
        except Error as error:
            difference = f"it fails on the example: {error}"
        if difference:
            raise self._refusal(
                "the recorded program does not do what the model does",
                difference,
                "look for what no operator shows: seeding, the time, or a test of "
                "type(), of identity or of the grad mode",
            )
