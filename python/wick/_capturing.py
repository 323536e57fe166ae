"""Sets the process up for a capture, and ties the program to the model afterwards."""

import contextlib
import re
import threading
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from wick import _C, _deadline, _interrupts, _lazy_layers, _parallel, _progress
from wick._check import observe
from wick._collector import sparing_old_objects
from wick._detours import caches
from wick._errors import CaptureError
from wick._example import Example
from wick._flow import higher_order
from wick._fx import operator_calls
from wick._gradients import backwards, pending
from wick._isolation import isolated, without_dynamo
from wick._job import Job
from wick._list_lengths import with_best_lengths
from wick._matching.live_state import LiveState
from wick._matching.origin import Origin
from wick._matching.reads import Reads, find_reads
from wick._memory.memory import Memory
from wick._program import STRUCTURE, Program
from wick._python_calls.fallback import with_fallback
from wick._python_calls.leaves import Leaves
from wick._python_calls.names import is_private
from wick._python_calls.recording import FAILS_ON_ITS_OWN, LeafRecorder
from wick._recording import Method
from wick._snapshot import Snapshot
from wick._twins import forbid_if_noticeable
from wick._weight_inputs import find_weight_inputs

_SHARDED = "the model is sharded, so the program holds a copy of its weights"

_capturing_threads: set[int] = set()


class Settings(NamedTuple):
    allow_python: bool
    leaves: list[Any]
    specialize: bool = True
    is_live: bool = False  # Whether the program will run on the model's own state.


class _Outcome(NamedTuple):
    program: Program
    job: Job
    reads: Reads


def is_capturing() -> bool:
    """Also while the model runs in eager, to be compared."""
    return threading.get_ident() in _capturing_threads


def capture_methods(
    model: torch.nn.Module,
    methods: list[Method],
    others: list[Example],
    settings: Settings,
) -> Program:
    """`others` are further examples for the first method."""
    leaves, is_sharded = Leaves(model, settings.leaves), _parallel.is_sharded(model)
    if is_sharded and (settings.is_live or not settings.specialize):
        raise CaptureError(f"{_SHARDED}; use wick.capture, with specialize=True")
    with _interrupts.held_back(), isolated(), contextlib.ExitStack() as lasting:
        lasting.enter_context(_progress.showing(f"capturing {type(model).__name__}"))
        lasting.enter_context(_deadline.set_aside())
        lasting.enter_context(sparing_old_objects())
        with _as_plain_python(), _parallel.unwrapped(model):
            lasting.enter_context(_lazy_layers.initialized(model, methods))
            outcome = _record(model, methods, others, leaves, settings)
        _interrupts.deliver()
        reason = _SHARDED
        try:
            if not is_sharded:
                return _tied_to(model, outcome, settings)
        except Exception as error:  # An odd object may fail as it is looked into.
            if settings.is_live or not settings.specialize:
                raise
            reason = f"the model could not be looked into: {error!r}"
        program = outcome.program
        return Program(program._native, program._classes, program._named, reason)


@contextlib.contextmanager
def _as_plain_python() -> Iterator[None]:
    """Has compiled and scripted parts run their operators one by one."""
    with contextlib.ExitStack() as stack:
        if not is_capturing():
            _capturing_threads.add(threading.get_ident())
            stack.callback(_capturing_threads.clear)
        stack.enter_context(torch.jit._fuser.optimized_execution(False))
        stack.enter_context(without_dynamo())
        stack.enter_context(higher_order.written_out())
        stack.enter_context(operator_calls.giving_traced_numbers())
        stack.enter_context(caches.left_clean())
        yield


def _record(
    model: torch.nn.Module,
    methods: list[Method],
    others: list[Example],
    leaves: Leaves,
    settings: Settings,
) -> _Outcome:
    def attempt() -> _Outcome:
        try:
            return with_best_lengths(
                methods,
                others,
                lambda own: _attempt(model, methods, own, leaves, settings.is_live),
            )
        except CaptureError as error:
            if str(error).startswith(FAILS_ON_ITS_OWN):
                _raise_as_eager_does(model, methods)
            raise

    if settings.allow_python:
        return with_fallback(attempt, leaves, methods)
    try:
        return attempt()
    except CaptureError as error:
        is_one_step = re.search(r"^  \S.*:\d+:\d+, in ", str(error), re.MULTILINE)
        if is_one_step and not settings.leaves:
            hint = "\n        or pass allow_python=True, to leave this step to Python"
            error.args = (f"{error}{hint}",)
        raise


def _raise_as_eager_does(model: torch.nn.Module, methods: list[Method]) -> None:
    before = Snapshot.of_model(model)
    try:
        Memory(before).on_copies(True)
        for method in methods:
            observe(method.function, method.examples[0])
    except Exception as error:
        raise error from None
    finally:
        before.restore()


def _attempt(
    model: torch.nn.Module,
    methods: list[Method],
    others: list[Example],
    leaves: Leaves,
    is_live: bool,
) -> _Outcome:
    code = _C.CodeLog()
    calls = LeafRecorder(model, leaves, code)
    twins = [method.twins for method in methods]

    def run_jobs() -> tuple[Job, Program]:
        job = Job(model, methods, calls.table.objects, is_live)
        program = job.run()
        if missing := [other for other in others if not job.takes(program, other)]:
            known = methods[0].examples
            known += [other for other in missing if not any(other is k for k in known)]
            job = Job(model, methods, calls.table.objects, is_live)
            program = job.run()
            for other in others:
                job.takes(program, other, must=True)
        return job, program

    with calls.installed(), code, pending.collecting() as met:
        try:
            job, program = run_jobs()
            must_repeat = forbid_if_noticeable(twins, code)
        except CaptureError:
            if not (must_repeat := bool(sum(each.forbid() for each in twins))):
                raise
        if must_repeat:
            job, program = run_jobs()
        program = backwards.completed(program, met)
    reads = find_reads(code.entries())
    for name in sorted(calls.changed_names & reads.users_names):
        raise CaptureError(
            _C.diagnostic(
                "a Python call changes what the rest of the model may read",
                methods[0].locator.definition,
                f"it changes {name}, which captured code refers to as well",
                "have it return that value, or name its caller in leaves=",
                "",
            )
        )
    if calls.table.objects:  # They get a copy of every attribute.
        reads.is_open, reads.live_names = True, calls.changed_names
    return _Outcome(program, job, reads)


def _tied_to(model: torch.nn.Module, outcome: _Outcome, settings: Settings) -> Program:
    program, job, reads = outcome
    native = program._native
    state = LiveState(job.memory) if job.memory.is_active else None
    specialize = settings.specialize
    if state and not state.is_usable and (settings.is_live or not specialize):
        raise CaptureError(
            "the model keeps a list whose items differ in form, which a program cannot "
            "take from a live model; use wick.capture, with specialize=True"
        )
    weights = native.weights()
    used = {id(weights[name]) for name in native.used_weights()}
    unread = [
        (table, key) for table, key, old in job.overwritten if id(old) not in used
    ]
    origin = Origin(model, reads, state, unread, is_specialized=specialize)
    if not specialize:
        _require_no_instance_in(program._named)
        inputs = find_weight_inputs(native, model, origin.own_tensors())
        native = native.with_weights_as_inputs(inputs)
        native = native.with_metadata({STRUCTURE: origin.for_a_file()})
    origin.settle(model, [keys[0] for keys in native.weight_inputs() or ()])
    return Program(native, program._classes, program._named, origin)


def _require_no_instance_in(named: dict[str, Any]) -> None:
    for name, value in named.items():
        is_function = isinstance(value, types.FunctionType)
        is_bound = is_function and {*value.__code__.co_freevars} - {"__class__"}
        if is_private(name) and (
            is_bound or (not isinstance(value, type) and not is_function)
        ):
            raise CaptureError(
                f"a Python call needs {name.rpartition('#')[0]}, which belongs to the "
                "captured instance; use specialize=True"
            )
