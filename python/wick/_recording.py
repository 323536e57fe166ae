"""Runs one method of a model once on traced values."""

import contextlib
import dataclasses
import functools
import gc
import operator
import traceback
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import torch

from wick import _C, _interrupts
from wick._check import seeded
from wick._errors import CaptureError, with_module_path
from wick._example import Example
from wick._flow.explorer import Ending, Explorer
from wick._flow.frames import model_frames
from wick._flow.plan import Plan
from wick._flow.semantics import RecordingSemantics
from wick._flow.whole_call import record_calls, with_state
from wick._invocation import invoke
from wick._locations import Location, Locator
from wick._memory.memory import Memory, Start
from wick._messages import forget_deferred
from wick._module_calls import add_modules, reporting_calls
from wick._parallel import forward_of
from wick._patches import forbidding_bool_identity, patched
from wick._semantics import using
from wick._skipping import skipping_products
from wick._snapshot import roots_of
from wick._traced_tensor import TracedTensor
from wick._training_flags import watching_modes
from wick._twins import Twins


@dataclasses.dataclass
class Witness:
    """Notes what a failure's message does not say, for the search for Python calls."""

    # By file and line: the functions that were running, from the innermost.
    stacks: dict[tuple[str, int], tuple[CodeType, ...]] = dataclasses.field(
        default_factory=dict
    )
    # From the latest recording's paths that the example does not take.
    refusals: list[str] = dataclasses.field(default_factory=list)


class _InterruptibleExplorer(Explorer):
    def run(self, *args: Any, **kwargs: Any) -> Any:
        _interrupts.deliver()
        return super().run(*args, **kwargs)


class _WitnessedExplorer(_InterruptibleExplorer):
    witness: Witness

    def locate(self) -> Location:
        location = super().locate()
        stack = tuple(frame.f_code for frame in model_frames(self.locator.entry))
        self.witness.stacks[location.file, location.line] = stack
        return location

    def explore(self, *args: Any, **kwargs: Any) -> tuple[list[Ending], bool]:
        endings, is_whole = super().explore(*args, **kwargs)
        self.witness.refusals += filter(None, (e.path.refusal for e in endings))
        return endings, is_whole


class Method:
    """An entry point: the model itself, one of its methods, or a submodule."""

    def __init__(self, model: torch.nn.Module, name: str) -> None:
        self.model, self.name = model, name
        called = self.function
        if not callable(called):
            raise TypeError(f"methods names '{name}', which cannot be called")
        is_module = isinstance(called, torch.nn.Module)
        self.declared: Callable[..., Any] = forward_of(called) if is_module else called
        self.locator = Locator(self.declared, _run.__code__)
        self.examples: list[Example] = []
        self.witness: Witness | None = None
        self.twins = Twins()

    @property
    def function(self) -> Any:
        if self.name == "forward":
            return self.model
        return operator.attrgetter(self.name)(self.model)


class Recording(NamedTuple):
    program: _C.Program
    log: _C.OperatorLog
    # Whether something still holds a value that depends on the inputs.
    has_leftovers: bool


def _as_root_call(
    recorder: _C.Recorder, method: Method, /, *args: Any, **kwargs: Any
) -> Any:
    """A plain method runs as the model, although no hook sees it."""
    if method.name == "forward":
        return method.model(*args, **kwargs)
    recorder.enter("", (args, kwargs))
    result = None
    try:
        result = method.function(*args, **kwargs)
    finally:
        recorder.exit(result, {})
    return result


def _run(
    recorder: _C.Recorder,
    explorer: Explorer,
    method: Method,
    examples: list[tuple[Example, list[list[Any]]]],
    trace_bools: bool,
    start: Start,
) -> _C.Program:
    paths = add_modules(recorder, method.model)
    first, first_leaves = examples[0]
    first.declare(recorder, first_leaves)
    explorer.memory.declare()
    function = functools.partial(_as_root_call, recorder, method)
    calls = []
    for example, leaves in examples:
        supply = functools.partial(example.supply, recorder, leaves, trace_bools)
        call = functools.partial(invoke, function, first, supply, explorer.plan)
        calls.append(functools.partial(with_state, explorer, start, call))
    watch = forbidding_bool_identity if trace_bools else contextlib.nullcontext
    with (
        patched(),
        reporting_calls(recorder, explorer, paths, method.twins),
        watching_modes(method.model) as modes_read,
        watch(),
        using(RecordingSemantics(explorer)),
        skipping_products(explorer.plan),
    ):
        result = record_calls(explorer, roots_of(method.model), calls)
    explorer.plan.count_path(
        is_fork=False
    )  # In case the model has swallowed TooManyPaths.
    recorder.note_modes_read(modes_read)
    return recorder.finish(result)


def _make_explorer(method: Method, plan: Plan, memory: Memory) -> Explorer:
    if method.witness is None:
        return _InterruptibleExplorer(plan, method.locator, memory)
    explorer = _WitnessedExplorer(plan, method.locator, memory)
    explorer.witness = method.witness
    method.witness.refusals.clear()
    return explorer


def record(
    method: Method,
    examples: list[Example],
    plan: Plan,
    memory: Memory,
    start: Start,
    *,
    trace_bools: bool,
    refuse_leftovers: bool = False,
) -> Recording:
    """Leaves Python state as the model left it. An error may be the model's own.

    If it changes the plan or the memory, its outcome is of no use.
    """
    plan.begin_recording()
    plan.needs_numbers |= memory.is_active  # The next method starts from them.
    explorer = _make_explorer(method, plan, memory)
    # With gradients on, whatever turns them off is the model's own doing.
    with torch.inference_mode(False), torch.enable_grad(), seeded():
        copies = [(example, example.copy_leaves()) for example in examples]
        recorder = _C.Recorder(
            method.name,
            explorer.locate,
            explorer.answer,
            memory.request,
            TracedTensor,
            refuse_leftovers,
        )
        try:
            program = _run(recorder, explorer, method, copies, trace_bools, start)
        except Exception as error:
            if recorder.refusal():
                raise CaptureError(with_module_path(recorder.refusal())) from None
            if method.witness:
                file, line, *_ = method.locator.of_error(error)
                frames = list(traceback.walk_tb(error.__traceback__))
                method.witness.stacks[file, line] = tuple(
                    f.f_code for f, _ in frames[::-1]
                )
            raise
        finally:
            recorder.stop()
            forget_deferred()
            explorer.give_up_on(recorder.escapes())
            # It may now hold casts of the weights that were made without gradients.
            torch.clear_autocast_cache()
    is_final = not plan.has_changed and not memory.is_active
    # Exceptions and rewritten code make cycles, most of which are young.
    for generation in (1, 2) if is_final and not plan.is_empty else ():
        if recorder.count_leftovers():
            gc.collect(generation)
    return Recording(program, recorder.take_log(), recorder.count_leftovers() > 0)
