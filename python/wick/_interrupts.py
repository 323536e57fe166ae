"""Holds Ctrl-C back while wick's own code runs, which may be undoing something."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

import torch

from wick._locations import is_plumbing

_LAYERS = os.path.dirname(torch.nn.__file__) + os.sep

_held: list[Callable[[], object]] = []  # At most one call of the usual handler.


def _is_the_models(frame: FrameType | None) -> bool:
    file = frame.f_code.co_filename if frame else ""
    # wick itself calls the methods of `nn.Module`.
    is_layer = file.startswith(_LAYERS) and os.path.basename(file) != "module.py"
    return is_layer or not is_plumbing(file)


def deliver() -> None:
    """For a place where the model's own code could raise just as well."""
    if _held and threading.current_thread() is threading.main_thread():
        _held.pop()()


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """A second Ctrl-C gets through at once."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        if _held or _is_the_models(frame):
            _held.clear()
            usual(number, frame)
        else:
            _held.append(lambda: usual(number, None))

    try:
        signal.signal(signal.SIGINT, handle)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        deliver()
