"""Finds the smallest functions that must stay Python calls for a capture to succeed."""

import re
from collections.abc import Callable
from types import CodeType
from typing import TypeVar

from wick._errors import CaptureError, in_brief
from wick._python_calls.leaves import Leaves
from wick._python_calls.recording import FAILS_ON_ITS_OWN
from wick._recording import Method, Witness

T = TypeVar("T")


def _stack_at(refusal: str, methods: list[Method]) -> tuple[CodeType, ...]:
    """The functions that were running where it points, from the innermost."""
    place = re.search(r"^  (.+?):(\d+)(?::\d+)?(?:, in| \()", refusal, re.MULTILINE)
    line = (place[1], int(place[2])) if place else ("", 0)
    stacks = [method.witness.stacks.get(line) for method in methods if method.witness]
    return next(filter(None, stacks), ())


def _widen(leaves: Leaves, methods: list[Method], refusal: str) -> bool:
    why = in_brief(refusal)
    if leaves.add_innermost(_stack_at(refusal, methods), why):
        return True
    return any(leaves.add(method.declared, why) for method in methods)


def with_fallback(attempt: Callable[[], T], leaves: Leaves, methods: list[Method]) -> T:
    """Adds leaves until the attempt succeeds, and has no path left that it refused."""
    failures: list[CaptureError] = []
    successes: list[T] = []
    while True:
        for method in methods:
            method.witness = Witness()
        try:
            successes.append(attempt())
        except CaptureError as error:
            failures.append(error.with_traceback(None))
            error.__context__ = error.__cause__ = None
            is_own = str(error).startswith(FAILS_ON_ITS_OWN)
            if not (is_own and successes) and _widen(leaves, methods, str(error)):
                continue
            if successes:
                return successes[-1]
            if len(failures) > 1:
                failures[0].add_note(f"With Python calls, {in_brief(str(error))}")
            raise failures[0] from None
        refusals = [r for m in methods if m.witness for r in m.witness.refusals]
        refusals = [r for r in refusals if not r.startswith(FAILS_ON_ITS_OWN)]
        if not any(
            leaves.add_innermost(_stack_at(refusal, methods), in_brief(refusal))
            for refusal in refusals
        ):
            return successes[-1]
