"""`wick.Deadline`."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Self

from wick import _C


class Deadline:
    """Ends the calls of programs inside its `with` block, in time or on request.

    A call stops between two operators, and raises `DeadlineError` or `CancelledError`.
    The program stays usable. Like a context variable, it follows `asyncio.to_thread`;
    other threads may each enter it too. Deadlines nest.

    Args:
        seconds: The time that calls have, from now. With None, only `cancel` ends them.
    """

    __module__ = "wick"

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and math.isnan(seconds):
            raise ValueError("a deadline is a number of seconds, and not NaN")
        self._native = _C.Deadline(
            math.inf if seconds is None else time.monotonic() + seconds
        )

    def cancel(self) -> None:
        """Ends its running calls, and all later ones. Any thread may call this."""
        self._native.cancel()

    def __enter__(self) -> Self:
        _C.deadlines.set((*_C.deadlines.get(), self._native))
        return self

    def __exit__(self, *exception: object) -> None:
        deadlines = list(_C.deadlines.get())
        deadlines.remove(self._native)
        _C.deadlines.set(tuple(deadlines))


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """For work that calls programs to check them, and would misread a stop."""
    token = _C.deadlines.set(())
    try:
        yield
    finally:
        _C.deadlines.reset(token)
