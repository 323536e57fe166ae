"""Run-time checks that stand for errors which Python itself would raise."""

from typing import Any

from wick import _C
from wick._flow import frames
from wick._semantics import current


def is_tracing() -> bool:
    """Also where PyTorch hides its operators, as while it reads a list's numbers."""
    return hasattr(current(), "explorer")


def may_be_caught(kind: type) -> bool:
    semantics: Any = current()
    return frames.may_be_caught(kind, semantics.explorer.locator.entry)


def require(condition: Any, error: Exception) -> None:
    """Has the program raise the built-in `error` where a traced condition is false."""
    can_defer = (
        is_tracing()
        and _C.known(condition) is None
        and (_C.open_path().is_supposed or _C.example_of(condition))
        and not may_be_caught(type(error))
    )
    if can_defer:
        _C.require(condition, type(error).__name__, str(error))
    elif not condition:
        frames.raise_for_model(error)


def require_in_range(index: Any, length: Any) -> None:
    error = IndexError("index out of range")
    require(_C.apply("lt", index, length), error)
    require(_C.apply("ge", index, -length), error)
