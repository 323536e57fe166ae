"""Decides which lists among the arguments may have any length."""

import re
from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

from wick._errors import CaptureError
from wick._example import Example
from wick._flow.item_shapes import Shape
from wick._program import Program
from wick._recording import Method

# By the index of a method, and a path in its arguments.
_Lists = Mapping[tuple[int, str], Shape]

# Each list that is tried alone costs one more capture.
_MAX_TRIED_ALONE = 3


class _HasProgram(Protocol):
    @property
    def program(self) -> Program: ...


_Outcome = TypeVar("_Outcome", bound=_HasProgram)


def _count_guards(outcome: _HasProgram) -> int:
    text = outcome.program.explain()
    summaries = re.findall(r"^\S+: .*?(\d+) guards?, ", text, re.MULTILINE)
    return sum(map(int, summaries))


def with_best_lengths(
    methods: list[Method],
    others: list[Example],
    run: Callable[[list[Example]], _Outcome],
) -> _Outcome:
    """Lets lists vary wherever that costs no guard.

    `run` captures the methods, and gets the further examples of the first.
    """
    firsts = [method.examples[0] for method in methods]
    lists = {
        (index, path): shape
        for index, example in enumerate(firsts)
        for path, shape in example.lists_that_could_vary().items()
    }

    def capture(varying: _Lists) -> _Outcome:
        own: list[dict[str, Shape]] = [{} for _ in methods]
        for (index, path), shape in varying.items():
            own[index][path] = shape
        for method, example, shapes in zip(methods, firsts, own, strict=True):
            method.examples = [example.with_varying(shapes)]
        return run([example.with_varying(own[0]) for example in others])

    try:
        return _best(lists, capture)
    finally:
        for method, example in zip(methods, firsts, strict=True):
            method.examples = [example]


def _best(lists: _Lists, capture: Callable[[_Lists], _Outcome]) -> _Outcome:
    def attempt(varying: _Lists) -> _Outcome | None:
        try:
            return capture(varying)
        except CaptureError:
            return None

    free = attempt(lists) if lists else None
    if free is not None and _count_guards(free) == 0:
        return free
    best = capture({})
    limit = _count_guards(best) if lists else 0
    if free is not None and _count_guards(free) <= limit:
        return free
    chosen: dict[tuple[int, str], Shape] = {}
    for key, shape in lists.items() if 1 < len(lists) <= _MAX_TRIED_ALONE else ():
        trial = chosen | {key: shape}
        outcome = attempt(trial) if len(trial) < len(lists) else None
        if outcome is not None and _count_guards(outcome) <= limit:
            best, chosen = outcome, trial
    return best
