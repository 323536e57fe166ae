"""One run of the model under the tracer, and what earlier runs have taught."""

import ast
import dataclasses
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from wick._export import merge
from wick._export.signals import Refusal, Site
from wick._export.state import UNBOUND, Changes, State, model_frames
from wick._export.trace import Checkpoint, Trace
from wick._locations import Location, Locator, syntax_of
from wick._snapshot import Place

NEEDS_A_VALUE = (GuardOnDataDependentSymNode, DataDependentOutputException)


@dataclasses.dataclass
class Lessons:
    in_place: bool  # The caller's wish: loops write to tensors, instead of to copies.
    # Where sizes stay those of the example, and lists stay Python's.
    fixed: set[Location] = dataclasses.field(default_factory=set)
    # Branches that must take in what follows them, and loops that cannot be kept.
    entangled: dict[Site, Refusal] = dataclasses.field(default_factory=dict)
    # Functions that must be ready to run once for each side of a branch.
    forking: set[types.CodeType] = dataclasses.field(default_factory=set)
    # Lists whose items differ in size: the dimension that they are joined along, or
    # None if they are stacked.
    ragged: dict[tuple[Location, str], int | None] = dataclasses.field(
        default_factory=dict
    )
    rejoined: set[tuple[Location, str]] = dataclasses.field(default_factory=set)
    # Whether to check at run time that loops replace what their variables start with.
    expects_turns: bool = False
    first_refusal: Refusal | None = None


def _statements_of(file: str) -> list[ast.Try | ast.Raise | ast.Assert]:
    nodes = ast.walk(syntax_of(file))
    return [n for n in nodes if isinstance(n, ast.Try | ast.Raise | ast.Assert)]


def _covers(first: ast.stmt, last: ast.stmt, line: int) -> bool:
    return first.lineno <= line <= (last.end_lineno or last.lineno)


def _catches(handler: ast.ExceptHandler, error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    return handler.type is None or any(
        getattr(part, "id", getattr(part, "attr", None)) in names
        for part in ast.walk(handler.type)
    )


class Attempt:
    def __init__(
        self,
        trace: Trace,
        lessons: Lessons,
        lasting: State,
        body: Callable[..., Any],
        entry: types.CodeType,
    ) -> None:
        """`lasting` is what was there before the call, which `entry` makes."""
        self.trace, self.lessons, self.lasting = trace, lessons, lasting
        self.entry = entry
        self._locator = Locator(body, entry)
        # Where it gave up something that plain export would have known.
        self.loosened: list[Location] = []
        self.has_loop_choices = False
        self.warnings: list[str] = []
        self.raised: list[BaseException] = []
        self._watched: list[tuple[Any, list[Any], Site]] = []

    def here(self) -> Site:
        return Site(self._locator.current())

    def may_loosen(self) -> bool:
        location = self.here().location
        if location not in self.lessons.fixed:
            self.loosened.append(location)
        return location not in self.lessons.fixed

    def undo(self, state: State, point: Checkpoint | None, site: Site) -> None:
        if (name := state.find_used_iterator()) is not None:
            self.loosened.append(site.location)
            raise Refusal(
                f"the iterator `{name}` advances on some paths only",
                site.location,
                "each path has to be traced from the same state",
                "take its items beforehand, or index a list",
            )
        state.restore()
        if point is not None:
            point.roll_back()

    def fix(self, test: torch.SymBool, site: Site) -> bool:
        """Keeps the answer that the example's sizes give."""
        answer = bool(test.node.hint)
        message = f"the sizes take a path at {site} that was not exported"
        # Export's own guard would let the sizes 0 and 1 pass.
        self.trace.require(test, answer, message)
        return bool(test)

    def warn_of_fixing(self, refusal: Refusal) -> None:
        self.warnings.append(
            f"the program may accept only sizes like the example's, since {refusal}"
        )

    def failure(self, error: Exception) -> Refusal:
        """For an error that the model did not mean to raise."""
        where = self._locator.of_error(error)
        if isinstance(error, NEEDS_A_VALUE):
            question = getattr(error, "cond", None)
            question = f"the result of {error}" if question is None else question
            refusal = Refusal(
                "torch.export needs a value here that is known only at run time",
                where,
                f"it cannot decide {question} outside the test of an `if` or a loop",
                "state the answer with torch._check, or test for it with an `if`",
            )
        elif isinstance(error, RecursionError):
            refusal = Refusal(
                "branches nest too deeply here",
                self.here().location,
                "both sides are traced, so a recursion that data ends has no end",
                "write the recursion as a loop, or bound its depth by a Python number",
            )
        else:
            text = (str(error).strip().splitlines() or [""])[0]
            refusal = Refusal(
                "this line fails when it is traced",
                where,
                f"{type(error).__name__}: {text}",
                "all sides and loop bodies are traced, whichever the example takes; "
                "make this one valid for the example's sizes, or `raise` in it",
            )
        refusal.__cause__ = error
        return refusal

    def message_of(self, error: Exception) -> str | None:
        """For a run-time check, or None if the model did not mean to raise `error`."""
        where = self._locator.of_error(error)
        if any(error is each for each in self.raised):
            return f"{type(error).__name__}: {error} ({Site(where)})"
        # A message that shows a tensor's numbers cannot be formatted while tracing.
        for node in _statements_of(where.file):
            parts = [getattr(node, name, None) for name in ("exc", "msg")]
            for part in filter(None, parts):
                start, end = (part.lineno, part.col_offset), part.end_lineno
                if start <= (where.line, where.column) and where.line <= end:
                    return f"{ast.unparse(part)} ({Site(where)})"
        return None

    def is_caught(self, error: Exception) -> bool:
        """Whether the model has a handler for `error` around this point."""
        return any(
            isinstance(node, ast.Try)
            and _covers(node.body[0], node.body[-1], frame.f_lineno)
            and any(_catches(handler, error) for handler in node.handlers)
            for frame in model_frames(self.entry)
            for node in _statements_of(frame.f_code.co_filename)
        )

    def check_lasting(self, state: State, paths: Sequence[Changes], site: Site) -> None:
        """Only buffers carry over to the next call of an exported program."""
        for place in dict.fromkeys(place for path in paths for place in path):
            before = self.lasting.counterpart(place)
            if before is None or state.module_with_buffers(place) is not None:
                continue
            values = [path.get(place, place.saved) for path in paths]
            if (name := _find_kept_change(place, before.saved, values)) is not None:
                raise Refusal(
                    f"{name} changes on some paths only, and outlives the call",
                    site.location,
                    "an exported program keeps nothing but buffers between calls",
                    "keep it in a buffer, return it, or reset it as the call starts",
                )

    def emit_warnings(self) -> None:
        self._note_lasting_changes()
        if self.lessons.first_refusal is not None:
            self.warn_of_fixing(self.lessons.first_refusal)
        for message in dict.fromkeys(self.warnings):
            warnings.warn(f"wick.rewrite: {message}", stacklevel=1)

    def _note_lasting_changes(self) -> None:
        """Export itself warns of tensors, but not of a counter."""
        for place, now in self.lasting.changes().items():
            before = place.saved
            if isinstance(now, dict) and isinstance(before, dict):
                pairs = {
                    f"{place.label}.{k}": (v, now.get(k)) for k, v in before.items()
                }
            else:
                pairs = {place.label: (before, now)}
            self.warnings += [
                f"each call changes `{name}`, but the program always uses {old}"
                for name, (old, new) in pairs.items()
                if type(old) in (int, float)
                and new is not None
                and not merge.is_equal(old, new)
            ]

    def watch(self, objects: Sequence[Any], site: Site) -> None:
        """`objects` are copies of each other, of which eager has only one."""
        self._watched += [(each, merge.contents_of(each), site) for each in objects]

    def find_changed_copy(self) -> Site | None:
        for watched, before, site in self._watched:
            now = merge.contents_of(watched)
            if len(now) != len(before) or not all(map(merge.is_equal, now, before)):
                return site
        return None


def _find_kept_change(place: Place, at_start: Any, values: list[Any]) -> str | None:
    if isinstance(place.owner, dict) and isinstance(place.saved, dict):
        entries = [
            (f"`{place.label}.{key}`", [v.get(key, UNBOUND) for v in held])
            for held in [[at_start, place.saved, *values]]
            for key in dict.fromkeys(key for each in held for key in each)
        ]
    else:
        entries = [(f"`{place.label}`", [at_start, place.saved, *values])]
    for name, (first, before, *after) in entries:
        is_container = isinstance(first, list) and isinstance(place.owner, type(first))
        if is_container:
            first, before, *after = (tuple(map(id, v)) for v in (first, before, *after))
        same = tuple.__eq__ if is_container else merge.is_equal
        is_scratch = not same(first, before) or all(
            isinstance(value, torch.Tensor) and value is not before for value in after
        )
        if (is_container or not is_scratch) and not all(
            same(after[0], v) for v in after
        ):
            return name
    return None
