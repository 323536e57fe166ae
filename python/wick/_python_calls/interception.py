"""Diverts every call of a function, whatever name the caller has for it."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

from wick._code_objects import children

# It is given a function that does what the diverted one did, and the arguments.
Handler = Callable[[types.FunctionType, tuple[Any, ...], dict[str, Any]], Any]


def _diversion(code: types.CodeType, handle: Callable[..., Any]) -> types.CodeType:
    """Code that calls `handle`, with the free variables of `code`."""
    free = ", ".join(f"free{index}" for index in range(len(code.co_freevars)))
    text = (
        f"def outer({free}):\n"
        "    def diverted(*args, **kwargs):\n"
        f"        if args is None: ({free})\n"
        "        return 'handle'.__call__(args, kwargs)\n"
    )
    (diverted,) = children(*children(compile(text, __file__, "exec")))
    constants = tuple(handle if c == "handle" else c for c in diverted.co_consts)
    return diverted.replace(co_consts=constants, co_freevars=code.co_freevars)


@contextlib.contextmanager
def diverted(function: types.FunctionType, handler: Handler) -> Iterator[None]:
    code, attributes = function.__code__, function.__dict__
    original = types.FunctionType(
        code, function.__globals__, function.__name__, None, function.__closure__
    )
    original.__defaults__ = function.__defaults__
    original.__kwdefaults__, original.__dict__ = function.__kwdefaults__, attributes
    try:
        # Through `__wrapped__`, its signature and its globals can still be found.
        function.__dict__ = attributes | {"__wrapped__": original}
        function.__code__ = _diversion(code, functools.partial(handler, original))
        yield
    finally:
        function.__code__, function.__dict__ = code, attributes
