"""Sends one thread's calls of a function somewhere else, for a while."""

import contextlib
import functools
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

# It is given the original function, and then the arguments.
Detour = Callable[..., Any]

_suspended: set[int] = set()  # The threads that take no detours just now.


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """For code that stays in Python. It does not nest."""
    _suspended.add(threading.get_ident())
    try:
        yield
    finally:
        _suspended.discard(threading.get_ident())


def on_this_thread(original: Callable[..., Any], detour: Detour) -> Callable[..., Any]:
    thread = threading.get_ident()

    @functools.wraps(original)
    def pick(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread and thread not in _suspended:
            return detour(original, *args, **kwargs)
        return original(*args, **kwargs)

    return pick


@contextlib.contextmanager
def attribute_redirected(owner: Any, name: str, detour: Detour) -> Iterator[None]:
    """For a function of a class or a module, whose callers look it up there."""
    own = vars(owner)[name]
    setattr(owner, name, on_this_thread(getattr(owner, name), detour))
    try:
        yield
    finally:
        setattr(owner, name, own)


def _code_calling(target: Callable[..., Any]) -> types.CodeType:
    def forward(*args: Any, **kwargs: Any) -> Any:
        return "target".__call__(*args, **kwargs)  # type: ignore[operator]

    code = forward.__code__
    constants = tuple(target if c == "target" else c for c in code.co_consts)
    return code.replace(co_consts=constants)


@contextlib.contextmanager
def redirected(function: Any, detour: Detour) -> Iterator[None]:
    """Through its code, since callers may have imported it by name."""
    while function.__closure__:  # Importing Dynamo wraps some functions.
        function = function.__wrapped__
    code = function.__code__
    original = types.FunctionType(
        code, function.__globals__, None, function.__defaults__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    function.__code__ = _code_calling(on_this_thread(original, detour))
    try:
        yield
    finally:
        function.__code__ = code
