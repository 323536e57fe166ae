"""What the operators of rewritten code mean. A tracer overrides them on its thread."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CellType
from typing import Any, NamedTuple

Thunk = Callable[[], Any]
Names = Thunk | None

# A variable's value before its first assignment, where nothing can read it.
UNSET: Any = type("Unset", (), {"__repr__": lambda _: "UNSET"})()


def cells_of(function: Any) -> dict[str, CellType]:
    """The variables that a function shares with those around it."""
    if function is None:
        return {}
    names, cells = function.__code__.co_freevars, function.__closure__ or ()
    return dict(zip(names, cells, strict=True))


class Variables(NamedTuple):
    """The function's own variables that a statement may assign.

    Each is a lambda that mentions them. It is never called: its closure holds them.
    """

    live: Names = None  # May be read after the statement, or on a loop's next turn.
    dead: Names = None  # All the others.


class Semantics:
    """Python's own."""

    def if_(
        self, test: Thunk, body: Thunk, orelse: Thunk | None, variables: Variables
    ) -> None:
        if test():
            body()
        elif orelse is not None:
            orelse()

    def while_(self, test: Thunk, body: Thunk, variables: Variables) -> None:
        while test():
            body()

    def for_(
        self,
        iterable: Iterable[Any],
        body: Callable[[Any], None],
        stop: Thunk | None,
        variables: Variables,
    ) -> None:
        for item in iterable:
            body(item)
            if stop is not None and stop():
                break

    def if_exp(self, test: Thunk, body: Thunk, orelse: Thunk) -> Any:
        return body() if test() else orelse()

    def and_(self, operands: Sequence[Thunk]) -> Any:
        for operand in operands[:-1]:
            if not (value := operand()):
                return value
        return operands[-1]()

    def or_(self, operands: Sequence[Thunk]) -> Any:
        for operand in operands[:-1]:
            if value := operand():
                return value
        return operands[-1]()

    # Not `all` and `any`: a generator would change an operand's StopIteration.
    def both(self, operands: Sequence[Thunk]) -> Any:
        for operand in operands:  # noqa: SIM110
            if not operand():
                return False
        return True

    def either(self, operands: Sequence[Thunk]) -> Any:
        for operand in operands:  # noqa: SIM110
            if operand():
                return True
        return False

    def not_(self, operand: Any) -> Any:
        return not operand

    def comprehension(
        self,
        iterable: Iterable[Any],
        make: Callable[[Iterable[Any]], list[Any]],
        flatten: bool,
    ) -> Any:
        items = make(iterable)
        return [item for part in items for item in part] if flatten else items

    def generator(
        self, iterable: Iterable[Any], make: Callable[[Iterable[Any]], Iterable[Any]]
    ) -> Any:
        return make(iterable)

    def searched(
        self, iterable: Iterable[Any], make: Callable[[Iterable[Any]], Iterable[Any]]
    ) -> Any:
        return make(iterable)

    def function(self, body: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        return body(*arguments)

    def unpacked(self, iterable: Iterable[Any], kind: type) -> Any:
        return [*iterable] if kind is list else (*iterable,)

    def starred(
        self, called: Any, iterable: Iterable[Any], keywords: dict[str, Any]
    ) -> Any:
        return self.callee(called)(*iterable, **keywords)

    def callee(self, called: Any) -> Any:
        return called

    def indexable(self, container: Any) -> Any:
        return container

    def read(self, value: Any) -> Any:
        return value

    def raised(self, exception: Any) -> Any:
        return exception


class _PerThread(threading.local):
    semantics = Semantics()


_thread = _PerThread()


def current() -> Semantics:
    return _thread.semantics


@contextlib.contextmanager
def using(semantics: Semantics) -> Iterator[None]:
    """Gives the operators another meaning, on this thread alone."""
    outer, _thread.semantics = _thread.semantics, semantics
    try:
        yield
    finally:
        _thread.semantics = outer
