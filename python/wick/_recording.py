"""Runs a model once on traced values."""

import contextlib
import dis
import functools
import gc
import logging
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._check import seeded
from wick._errors import CaptureError
from wick._example import Arguments, Example
from wick._flow.explorer import Explorer
from wick._flow.plan import Plan
from wick._flow.semantics import RecordingSemantics
from wick._flow.whole_call import record_calls, with_plain_rows
from wick._locations import Locator, is_plumbing
from wick._messages import forget_deferred
from wick._semantics import using
from wick._snapshot import Snapshot, roots_of
from wick._traced_numbers import TracedInt
from wick._traced_tensor import TracedTensor


class Recording(NamedTuple):
    program: _C.Program
    log: _C.OperatorLog
    # Whether something still holds a value that depends on the inputs.
    has_leftovers: bool


@contextlib.contextmanager
def _replaced(owner: type, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def _hooked(
    recorder: _C.Recorder, explorer: Explorer, paths: dict[int, str]
) -> Iterator[None]:
    """Reports module calls, classes sizes and filters logs, on this thread alone."""
    call_module = torch.nn.Module._call_impl
    init_int = torch.SymInt.__init__
    handle_log = logging.Logger.handle

    def call(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if id(module) not in paths or not _C.is_recording():
            return call_module(module, *args, **kwargs)
        path = paths[id(module)]
        recorder.enter(path, (args, kwargs))
        result, run = None, functools.partial(call_module, module, *args, **kwargs)
        try:
            result = explorer.run(path, run, {f"self.{path}": run}) if path else run()
        finally:
            recorder.exit(result)
        return result

    def init(number: torch.SymInt, node: Any) -> None:
        init_int(number, node)
        if type(number) is torch.SymInt and _C.is_traced_node(node):
            number.__class__ = TracedInt

    def handle(logger: logging.Logger, entry: logging.LogRecord) -> None:
        if not _C.is_recording() or _C.open_path().is_logged:
            handle_log(logger, entry)

    with (
        _replaced(logging.Logger, "handle", handle),
        _replaced(torch.nn.Module, "_call_impl", call),
        _replaced(torch.SymInt, "__init__", init),
    ):
        yield


@functools.lru_cache(maxsize=4096)
def _tests_bool_identity(code: CodeType) -> bool:
    steps = list(dis.get_instructions(code))
    for index, step in enumerate(steps):
        if step.opname != "IS_OP":
            continue
        before = steps[max(index - 2, 0) : index]
        kinds = {type(s.argval) for s in before if s.opname == "LOAD_CONST"}
        # Python and PyTorch compare many objects, but bools only to literals.
        if bool in kinds or (not kinds and not is_plumbing(code.co_filename)):
            return True
    return False


@contextlib.contextmanager
def _forbidding_bool_identity() -> Iterator[None]:
    """`flag is True` cannot be overridden, and would be false for a traced bool."""
    ran: set[CodeType] = set()

    def note(frame: FrameType, event: str, _: Any) -> None:
        if event == "call":
            ran.add(frame.f_code)

    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(None)
    if any(map(_tests_bool_identity, ran)):
        raise CaptureError("the model may test a bool argument with `is`")


def _add_modules(recorder: _C.Recorder, model: torch.nn.Module) -> dict[int, str]:
    paths: dict[int, str] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        kind = type(module)
        name = f"{kind.__module__}:{kind.__qualname__}"
        recorder.add_module(path, name, module.training, paths.get(id(module)))
        paths.setdefault(id(module), path)
        prefix = f"{path}." if path else ""
        for name, weight in module._parameters.items():
            if weight is not None:
                role = "parameter" if weight.requires_grad else "fixed_parameter"
                recorder.add_weight(prefix + name, role, weight)
        for name, buffer in module._buffers.items():
            if buffer is not None:
                is_saved = name not in module._non_persistent_buffers_set
                role = "buffer" if is_saved else "transient_buffer"
                recorder.add_weight(prefix + name, role, buffer)
    return paths


def _call(
    model: torch.nn.Module, example: Example, supply: Callable[[], Arguments]
) -> Any:
    args, kwargs = supply()
    arguments = Snapshot(args=args, kwargs=kwargs)
    result = with_plain_rows(model(*args, **kwargs))
    if not arguments.is_untouched():
        _C.refuse(
            "the model changes a list, a dict or an object that it is given",
            "a program can write only to the tensors among its arguments",
            "change a copy, and return it",
        )
    if opaque := _C.flatten(result, True, example.classes)[0].find_opaque("output"):
        _C.refuse(
            "the model returns something that a program cannot",
            f"{opaque[0]} is a {opaque[1].partition(':')[2]}",
            "return tensors and numbers in plain containers; turn off a cache that the "
            "model returns, as with use_cache=False",
        )
    return result


def _run(
    recorder: _C.Recorder,
    explorer: Explorer,
    model: torch.nn.Module,
    examples: list[tuple[Example, list[list[Any]]]],
    trace_bools: bool,
) -> _C.Program:
    paths = _add_modules(recorder, model)
    first, first_leaves = examples[0]
    first.declare(recorder, first_leaves)
    calls = [
        functools.partial(
            _call,
            model,
            first,
            functools.partial(example.supply, recorder, leaves, trace_bools),
        )
        for example, leaves in examples
    ]
    watch = _forbidding_bool_identity if trace_bools else contextlib.nullcontext
    with (
        _hooked(recorder, explorer, paths),
        watch(),
        using(RecordingSemantics(explorer)),
    ):
        result = record_calls(explorer, roots_of(model), calls)
    explorer.plan.count_path()  # In case the model has swallowed TooManyPaths.
    return recorder.finish(result)


def make_locator(model: torch.nn.Module) -> Locator:
    return Locator(model.forward, _run.__code__)


def record(
    model: torch.nn.Module,
    examples: list[Example],
    locator: Locator,
    plan: Plan,
    *,
    trace_bools: bool,
    refuse_leftovers: bool = False,
) -> Recording:
    """Leaves Python state as the model left it. An error may be the model's own.

    If it changes the plan, its outcome is of no use.
    """
    plan.begin_recording()
    explorer = Explorer(plan, locator)
    # With gradients on, whatever turns them off is the model's own doing.
    with torch.inference_mode(False), torch.enable_grad(), seeded():
        copies = [(example, example.copy_leaves()) for example in examples]
        recorder = _C.Recorder(
            explorer.locate, explorer.answer, TracedTensor, refuse_leftovers
        )
        try:
            program = _run(recorder, explorer, model, copies, trace_bools)
        except Exception:
            if recorder.refusal():
                raise CaptureError(recorder.refusal()) from None
            raise
        finally:
            recorder.stop()
            forget_deferred()
            explorer.give_up_on(recorder.escapes())
            # It may now hold casts of the weights that were made without gradients.
            torch.clear_autocast_cache()
    if recorder.count_leftovers() and not plan.has_changed and not plan.is_empty:
        gc.collect()  # Exceptions and rewritten code make cycles.
    return Recording(program, recorder.take_log(), recorder.count_leftovers() > 0)
