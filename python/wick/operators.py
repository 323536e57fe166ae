"""What rewritten code calls in place of Python's own control flow.

Only text that `wick.rewrite_source` has made should use this module. On ordinary
values, each function does what the construct that it replaces does.
"""

from collections.abc import Callable, Iterable
from typing import Any

from wick._autowrap import watcher as _watcher
from wick._semantics import UNSET, Names, Thunk, Variables, current

__all__ = [
    "UNSET",
    "and_",
    "both",
    "callee",
    "comprehension",
    "either",
    "for_",
    "function",
    "generator",
    "if_",
    "if_exp",
    "indexable",
    "not_",
    "or_",
    "raised",
    "read",
    "searched",
    "starred",
    "unpacked",
    "watcher",
    "while_",
]


def if_(
    test: Thunk,
    body: Thunk,
    orelse: Thunk | None = None,
    *,
    live: Names = None,
    dead: Names = None,
) -> None:
    """An `if` statement. See `Variables` for `live` and `dead`."""
    current().if_(test, body, orelse, Variables(live, dead))


def while_(test: Thunk, body: Thunk, *, live: Names = None, dead: Names = None) -> None:
    """A `while` statement with no `else`, `break` or `continue`."""
    current().while_(test, body, Variables(live, dead))


def for_(
    iterable: Iterable[Any],
    body: Callable[[Any], None],
    stop: Thunk | None = None,
    *,
    live: Names = None,
    dead: Names = None,
) -> None:
    """A `for` statement, which ends early if `stop()` is true after a turn."""
    current().for_(iterable, body, stop, Variables(live, dead))


def if_exp(test: Thunk, body: Thunk, orelse: Thunk) -> Any:
    return current().if_exp(test, body, orelse)


def and_(*operands: Thunk) -> Any:
    return current().and_(operands)


def or_(*operands: Thunk) -> Any:
    return current().or_(operands)


def both(*operands: Thunk) -> Any:
    """An `and` of which only the truth is used."""
    return current().both(operands)


def either(*operands: Thunk) -> Any:
    """An `or` of which only the truth is used."""
    return current().either(operands)


def not_(operand: Any) -> Any:
    return current().not_(operand)


def comprehension(
    iterable: Iterable[Any],
    make: Callable[[Iterable[Any]], list[Any]],
    flatten: bool = False,
) -> Any:
    """The list `make(iterable)`. With `flatten`, its items are lists to be joined.

    `make` is a comprehension over its argument, so it can be given one item at a time.
    """
    return current().comprehension(iterable, make, flatten)


def generator(
    iterable: Iterable[Any], make: Callable[[Iterable[Any]], Iterable[Any]]
) -> Any:
    """The generator `make(iterable)`, for a caller that takes all its items at once."""
    return current().generator(iterable, make)


def searched(
    iterable: Iterable[Any], make: Callable[[Iterable[Any]], Iterable[Any]]
) -> Any:
    """As `generator`, for `any` and `all`, which may leave items untaken."""
    return current().searched(iterable, make)


def function(body: Callable[..., Any], /, *arguments: Any) -> Any:
    """A function's whole body, and the values of its parameters."""
    return current().function(body, arguments)


def callee(called: Any) -> Any:
    """Stands around what a call calls: `callee(len)(x)`."""
    return current().callee(called)


def starred(called: Any, iterable: Iterable[Any], /, **keywords: Any) -> Any:
    """`called(*iterable, **keywords)`, for `zip` and `itertools.chain`."""
    return current().starred(called, iterable, keywords)


def unpacked(iterable: Iterable[Any], as_tuple: bool) -> Any:
    """`[*iterable]` or `(*iterable,)`."""
    return current().unpacked(iterable, tuple if as_tuple else list)


def indexable(container: Any) -> Any:
    """Stands around what is read by a computed index: `indexable(layers)[i]`."""
    return current().indexable(container)


def read(value: Any) -> Any:
    """Stands around each read of a variable that a branch or a loop may have set."""
    return current().read(value)


def raised(exception: Any) -> Any:
    """Stands around what a `raise` statement raises."""
    return current().raised(exception)


def watcher() -> Any:
    """What the `autowrap` pass sends a function's operations to."""
    return _watcher.current()
