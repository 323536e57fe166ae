"""What is changed in Python and PyTorch while a model is recorded."""

import contextlib
import functools
import logging
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from wick import _C
from wick._bytecode import instructions_of
from wick._detours import runs
from wick._detours.redirection import attribute_redirected
from wick._errors import CaptureError
from wick._flow.loops import paused
from wick._locations import is_plumbing
from wick._traced_numbers import TracedInt


@contextlib.contextmanager
def replaced(owner: type, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _interpolate(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's bindings reject a traced int among the scales, and take a float."""

    def real(scale: Any) -> Any:
        if type(scale) in (list, tuple):
            return type(scale)(map(real, scale))
        return scale * 1.0 if type(scale) is TracedInt else scale

    if "scale_factor" in kwargs:
        kwargs["scale_factor"] = real(kwargs["scale_factor"])
    return original(*args[:2], *map(real, args[2:3]), *args[3:], **kwargs)


@contextlib.contextmanager
def patched() -> Iterator[None]:
    """Classes sizes, filters logs and takes detours, on this thread alone."""
    init_int = torch.SymInt.__init__
    handle_log = logging.Logger.handle

    def init(number: torch.SymInt, node: Any) -> None:
        init_int(number, node)
        if type(number) is torch.SymInt and _C.is_traced_node(node):
            number.__class__ = TracedInt

    def handle(logger: logging.Logger, entry: logging.LogRecord) -> None:
        if not _C.is_recording():
            handle_log(logger, entry)
        elif _C.open_path().is_logged:
            with paused():  # What a handler formats can steer nothing.
                handle_log(logger, entry)

    with (
        replaced(logging.Logger, "handle", handle),
        replaced(torch.SymInt, "__init__", init),
        attribute_redirected(torch.nn.functional, "interpolate", _interpolate),
        runs.recording(),
    ):
        yield


@functools.lru_cache(maxsize=4096)
def _tests_bool_identity(code: CodeType) -> bool:
    steps = list(instructions_of(code))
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
def forbidding_bool_identity() -> Iterator[None]:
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
