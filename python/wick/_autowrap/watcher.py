"""What the code that the autowrap pass makes does outside a trace."""

import contextlib
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any

from wick._semantics import Names

# What a target unpacks: None for one item, `...` for the rest, or a tuple of these.
Shape = Any

UNARY: dict[str, Callable[..., Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "not": operator.not_,
}
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "@": operator.matmul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
}
IN_PLACE: dict[str, Callable[..., Any]] = {
    f"{symbol}=": getattr(operator, "i" + function.__name__.rstrip("_"))
    for symbol, function in ARITHMETIC.items()
}


def is_in(item: Any, container: Any) -> bool:
    return item in container


def is_not_in(item: Any, container: Any) -> bool:
    return item not in container


BINARY: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **IN_PLACE,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "is": operator.is_,
    "is not": operator.is_not,
    "in": is_in,
    "not in": is_not_in,
}


class Forwarder:
    """Hands each read, write and deletion of an attribute or an item to a function."""

    __slots__ = ("_handle",)

    def __init__(self, handle: Callable[..., Any]) -> None:
        """`handle` takes the function that would have done it, and its arguments."""
        object.__setattr__(self, "_handle", handle)

    def __getattribute__(self, name: str) -> Any:
        return _handle_of(self)(getattr, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _handle_of(self)(setattr, name, value)

    def __delattr__(self, name: str) -> None:
        _handle_of(self)(delattr, name)

    def __getitem__(self, key: Any) -> Any:
        return _handle_of(self)(operator.getitem, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _handle_of(self)(operator.setitem, key, value)

    def __delitem__(self, key: Any) -> None:
        _handle_of(self)(operator.delitem, key)


def _handle_of(forwarder: Forwarder) -> Any:
    return object.__getattribute__(forwarder, "_handle")


class _Updatable:
    def __init__(self, watcher: "Watcher", symbol: str, old: Any) -> None:
        self._update = lambda operand: watcher.apply(symbol, old, operand)

    def __add__(self, operand: Any) -> Any:
        return self._update(operand)


class Watcher:
    """Each method stands around an operand, or in the place of an operation."""

    def apply(self, symbol: str, *operands: Any) -> Any:
        return (UNARY if len(operands) == 1 else BINARY)[symbol](*operands)

    def truth(self, test: Any) -> Any:
        return test

    def plain(self, value: Any) -> Any:
        """Python is about to hash it, format it, match it or compare it."""
        return value

    def each(self, iterable: Any, shape: Shape = None) -> Any:
        return iterable

    def unpacked(self, value: Any, shape: Shape) -> Any:
        return value

    def keywords(self, mapping: Any) -> Any:
        """What follows `**`."""
        return mapping

    def parts(self, owner: Any) -> Any:
        """`parts(a).name` and `parts(a)[key]`"""
        return owner

    def methods(self, owner: Any) -> Any:
        """`callee(methods(a).name)(x)`"""
        return owner

    def updating(self, owner: Any, symbol: str) -> Any:
        """`updating(a, "*=")[key] += b` does `a[key] *= b`."""
        parts = self.parts(owner)

        def handle(access: Callable[..., Any], *arguments: Any) -> _Updatable:
            return _Updatable(self, symbol, access(parts, *arguments))

        return Forwarder(handle)

    def callee(self, called: Any) -> Any:
        return called

    def opaque(self, called: Any) -> Any:
        """A callee that is not to be entered."""
        return called

    def manager(self, manager: Any) -> Any:
        return manager

    def attempt(self) -> contextlib.AbstractContextManager[None]:
        """Encloses code whose exceptions a `try` may stop."""
        return contextlib.nullcontext()

    def value_of(
        self, piece: Callable[..., Any], *head: Any, **variables: Names
    ) -> Any:
        """An expression, or the statements that end a function."""
        return piece(*head)

    def statements(
        self, piece: Callable[..., Any], *head: Any, **variables: Names
    ) -> None:
        """Each of `variables` is a lambda whose closure holds some of the piece's.

        Args:
            piece: Takes `head`, the part of it that is evaluated beforehand.
            changed: Those whose list or dict it may change or keep.
            unneeded: Those whose old value is never read.
            outputs: Those that it may assign, and that may be read later.
            unsure: The outputs that may be left with no value.
        """
        piece(*head)


class _PerThread(threading.local):
    watcher = Watcher()


_thread = _PerThread()


def current() -> Watcher:
    return _thread.watcher


@contextlib.contextmanager
def using(watcher: Watcher) -> Iterator[None]:
    outer, _thread.watcher = _thread.watcher, watcher
    try:
        yield
    finally:
        _thread.watcher = outer
