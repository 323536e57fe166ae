"""What traces have shown to need wrapping."""

import dataclasses
import itertools
import json
from collections.abc import Collection, Iterable
from types import CodeType, FunctionType
from typing import Any, NoReturn

from wick._autowrap.writes import Writes, rebinds_free_variables, rebinds_globals
from wick._code_objects import with_descendants
from wick._errors import PipelineError
from wick._rewriter import NotRewritable, rewrite_code

_RANGE_FIELDS = ("line", "end_line", "column", "end_column")


class Retry(BaseException):
    """The plan has changed. It is no `Exception`, so that models do not catch it."""


@dataclasses.dataclass
class _Unit:
    """A function. A place that fails again is wrapped whole; after that, all of it."""

    original: CodeType
    failures: dict[tuple[int | None, ...], int] = dataclasses.field(
        default_factory=dict
    )
    is_opaque: bool = False
    is_worth_splitting: bool = False
    watched: CodeType | None = None


class Plan:
    def __init__(self, ignore: Collection[str]) -> None:
        self.ignore = ignore
        self.writes = Writes()
        # Lasting containers that a call may change, by their ids.
        self.changing: dict[int, Any] = {}
        self.fixes_extra_arguments = False
        self.wraps_model = False
        # Set when the plan changes; what fails after that is only an effect of it.
        self.is_stale = False
        self._units: dict[int, _Unit] = {}
        self._watched: dict[int, tuple[CodeType, _Unit]] = {}

    def is_watched(self, code: CodeType) -> bool:
        return id(code) in self._watched

    def watched(
        self, function: FunctionType, is_worth_splitting: bool
    ) -> FunctionType | None:
        """The rewritten twin of a function. None if its calls are to be nodes."""
        code = function.__code__
        unit = self._units.get(id(code))
        if unit is None:
            unit = self._units[id(code)] = _Unit(code)
            unit.is_opaque = rebinds_free_variables(code) or rebinds_globals(code)
        if self.writes.reads_rebound_variables(function):
            return None
        unit.is_worth_splitting |= is_worth_splitting
        if not unit.is_opaque and unit.watched is None:
            self._rewrite(unit)
        if unit.is_opaque or unit.watched is None:
            return None
        twin = FunctionType(
            unit.watched, function.__globals__, None, None, function.__closure__
        )
        twin.__defaults__ = function.__defaults__
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin

    def original_of(self, nested: CodeType) -> CodeType:
        """The user's own code for a function that watched code defines, if known."""
        places = {place for place in nested.co_positions() if place[2] != place[3]}
        namesakes = [
            code
            for code in with_descendants(self._watched[id(nested)][1].original)
            if (code.co_qualname, code.co_firstlineno, code.co_freevars)
            == (nested.co_qualname, nested.co_firstlineno, nested.co_freevars)
        ]
        if len(namesakes) > 1:
            namesakes = [
                code for code in namesakes if places & set(code.co_positions())
            ]
        return namesakes[0] if len(namesakes) == 1 else nested

    def add_variant(self, variant: CodeType, watched: CodeType) -> None:
        """Declares that `variant` has the instructions of `watched`."""
        self._watched[id(variant)] = variant, self._watched[id(watched)][1]

    def blame(self, inner_to_outer: Iterable[tuple[CodeType, int]]) -> None:
        """Wraps what the innermost of these watched instructions belongs to."""
        if self.is_stale:
            return
        self.is_stale = True
        for code, offset in inner_to_outer:
            if not self.is_watched(code):
                continue
            unit = self._watched[id(code)][1]
            place = next(itertools.islice(code.co_positions(), offset // 2, None))
            count = unit.failures[place] = unit.failures.get(place, 0) + 1
            unit.is_opaque |= count > 2 or None in place or not unit.is_worth_splitting
            unit.watched = None
            return
        self.wraps_model = True

    def retry(self) -> NoReturn:
        self.is_stale = True
        raise Retry

    def _rewrite(self, unit: _Unit) -> None:
        options = [f"ignore: {json.dumps(n, ensure_ascii=False)}" for n in self.ignore]
        for place, count in unit.failures.items():
            fields = " ".join(map("{}: {}".format, _RANGE_FIELDS, place))
            options.append(f"wrap {{ {fields} whole: {count > 1} }}")
        settings = f"options {{ [wick.autowrap] {{ {' '.join(options)} }} }}"
        try:
            unit.watched = rewrite_code(
                unit.original, f'steps {{ pass: "autowrap" {settings} }}'
            )
        except (NotRewritable, PipelineError):
            unit.is_opaque = True
            return
        for part in with_descendants(unit.watched):
            self._watched[id(part)] = part, unit
