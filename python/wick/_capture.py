"""`wick.capture`: records a model, and proves what it can about the recording."""

import contextlib
import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from wick import _C
from wick._check import Outcome, find_difference, log_as_recorded, observe
from wick._errors import CaptureError, Error, GuardError
from wick._example import Arguments, Example
from wick._flow import higher_order
from wick._flow.plan import Plan, TooManyPaths
from wick._program import Program
from wick._recording import Recording, make_locator, record
from wick._rewriter import CodeSwaps
from wick._snapshot import Snapshot

# A capture borrows the random generator and two of PyTorch's methods.
_ONE_AT_A_TIME = threading.RLock()
_MAX_RECORDINGS = 40


def capture(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    constants: Iterable[str] = (),
    examples: Iterable[Any] = (),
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
    constants = list(constants)
    example = Example(model.forward, tuple(args), kwargs or {}, constants)
    others = [Example(model.forward, *_as_call(call), constants) for call in examples]
    with _ONE_AT_A_TIME, _uncompiled(), higher_order.written_out():
        job = _Capture(model)
        program = job.run([example])
        missing = [other for other in others if not job.takes(program, other, example)]
        if missing:
            program = job.run([example, *missing])
            for other in others:
                job.takes(program, other, example, must=True)
        return program


def _as_call(call: Any) -> Arguments:
    if isinstance(call, torch.Tensor):
        return (call,), {}
    if isinstance(call, Mapping):
        return (), dict(call)
    if not isinstance(call, tuple | list):
        raise TypeError(
            f"each of examples must be a tuple, not a {type(call).__name__}"
        )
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


class _Capture:
    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._locator = make_locator(model)
        self._before = Snapshot.of_model(model)

    def run(self, examples: list[Example]) -> Program:
        def make_plan(swaps: CodeSwaps) -> Plan:
            size = len(examples) * len(list(self._model.modules()))
            return Plan(swaps, size, hoists_guards=len(examples) > 1)

        # Traced bools need the profiling hook. Failing that, each value is a path.
        if examples[0].has_bools and sys.getprofile() is None:
            with contextlib.suppress(CaptureError, TooManyPaths), CodeSwaps() as swaps:
                return self._attempt(examples, make_plan(swaps), True)
        swaps = CodeSwaps()
        plan = make_plan(swaps)
        try:
            with swaps:
                return self._attempt(examples, plan, False)
        except (Exception, TooManyPaths) as error:
            if plan.is_empty:
                raise
            lines = [line.strip() for line in str(error).splitlines()]
            why = [
                line.removeprefix("why:").strip()
                for line in lines
                if line.startswith("why:")
            ]
            excuse = f"with all paths, {': '.join(lines[:1] + why)}"
        # The example's own path may still be within reach, or fail in plainer words.
        return self._attempt(examples, Plan(None, excuse=excuse), False)

    def takes(
        self, program: Program, example: Example, first: Example, must: bool = False
    ) -> bool:
        """Whether the program holds the example's path, and then that it is right."""
        with self._restoring():
            eager = observe(self._model, example)
        try:
            difference = self._find_difference(program, example, eager)
        except GuardError as error:
            if not must and example.has_form_of(first):
                return False
            raise CaptureError(
                f"one of the examples cannot be filled in: {error}"
            ) from None
        except Error as error:
            raise CaptureError(
                f"one of the examples does not suit the first: {error}"
            ) from None
        self._require_same(difference)
        return True

    def _attempt(
        self, examples: list[Example], plan: Plan, trace_bools: bool
    ) -> Program:
        record_once = functools.partial(self._record, plan, trace_bools)
        with self._restoring():
            first = record_once(examples, self._before)
            if first.has_leftovers or not self._before.is_untouched():
                self._check_stateless(first, functools.partial(record_once, examples))
        native = first.program
        others = zip(*[example.reorderings() for example in examples], strict=True)
        alike = [self._records_as(native, record_once, list(other)) for other in others]
        if alike and all(alike):
            native = native.with_any_key_order()
        program = Program(native, examples[0].classes)
        plan.restore_code()
        self._check_against_eager(program, examples[0], first.log)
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
        self, plan: Plan, trace_bools: bool, examples: list[Example], start: Snapshot
    ) -> Recording:
        """Records from `start` until that finds nothing new to rewrite or to join."""
        for _ in range(_MAX_RECORDINGS):
            try:
                recording = record(
                    self._model,
                    examples,
                    self._locator,
                    plan,
                    trace_bools=trace_bools,
                    refuse_leftovers=start is not self._before,
                )
            except Exception as error:
                if not plan.has_changed:
                    raise self._explained(error, examples[0]) from (
                        None if isinstance(error, CaptureError) else error
                    )
            else:
                if not plan.has_changed:
                    return recording
            start.restore()
        raise self._refusal("each recording finds more paths", "", "")

    def _explained(self, failure: Exception, example: Example) -> Exception:
        if isinstance(failure, CaptureError):
            return failure
        self._before.restore()
        try:
            observe(self._model, example)
        except Exception as error:  # If eager fails too, that is the error.
            error.__context__ = None
            raise
        return CaptureError(
            _C.diagnostic(
                "the model runs in eager, but fails on traced values",
                self._locator.of_error(failure),
                f"{type(failure).__name__}: {failure}",
                "write this step with torch operators; if it needs a plain number, "
                "apply int() or float(), or name the argument in constants=",
            )
        )

    def _check_stateless(
        self, first: Recording, record_from: Callable[[Snapshot], Recording]
    ) -> None:
        """What a call leaves is harmless if the next does and leaves the same."""
        changed = self._before.find_change()
        between = Snapshot.of_model(self._model)
        second = record_from(between)
        changed_again = between.find_change()
        if changed_again or not _C.same_computation(first.program, second.program):
            raise self._refusal(
                "the model keeps state from one call to the next",
                f"a call changes {changed_again or changed or 'something outside it'}",
                "pass that in as an argument and return its new value; if it is only "
                "set up on the first call, call the model once before capture",
            )

    def _records_as(
        self,
        program: _C.Program,
        record_once: Callable[..., Recording],
        others: list[Example],
    ) -> bool:
        with self._restoring(), contextlib.suppress(CaptureError):
            return _C.same_computation(
                program, record_once(others, self._before).program
            )
        return False

    def _check_against_eager(
        self, program: Program, example: Example, log: _C.OperatorLog
    ) -> None:
        with self._restoring():
            eager = observe(self._model, example)
        if eager.log.has_nested_tensors():
            raise self._refusal(
                "the model uses nested tensors when gradients are off",
                "it then gives zeros at padded positions, and the program would not",
                "set use_nested_tensor = False on its nn.TransformerEncoder",
            )
        if log.find_departure(eager.log):
            with self._restoring():
                again = log_as_recorded(self._model, example)
            if departure := log.find_departure(again):
                raise CaptureError(departure)
        try:
            difference = self._find_difference(program, example, eager)
        except Error as error:
            difference = f"it fails on the example: {error}"
        self._require_same(difference)

    def _find_difference(
        self, program: Program, example: Example, eager: Outcome
    ) -> str | None:
        with torch._C._DisableAutocast():
            return find_difference(observe(program, example), eager)

    def _require_same(self, difference: str | None) -> None:
        if difference:
            raise self._refusal(
                "the recorded program does not do what the model does",
                difference,
                "look for what no operator shows: seeding, the time, or a test of "
                "type(), of identity or of the grad mode",
            )
