"""Records a loop's body once, for any number of turns."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from wick import _C
from wick._flow.explorer import Explorer, Visit
from wick._flow.merging import Choice, Leaves, Merger, Unmergeable
from wick._flow.plan import MustUnroll, Site
from wick._flow.state import Locals, Sample, State
from wick._semantics import Semantics, Thunk, cells_of, current, using
from wick._snapshot import MISSING

_MAX_ATTEMPTS = 12
_MAX_KINDS = 4  # Of value, in one variable.


class Loop(NamedTuple):
    site: Site
    test: Thunk
    turn: Thunk
    own: Locals


class _TestHasEffects(MustUnroll):
    pass


class _OnExamples(Semantics):
    def read(self, value: Any) -> Any:
        if type(value) is not Choice:
            return value
        if (found := value.pick()) is MISSING:
            raise UnboundLocalError(f"{value.name} is read before it is set")
        return found


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Operators run as in eager, and traced values act as their examples."""
    _C.set_paused(True)
    try:
        with using(_OnExamples()):
            yield
    finally:
        _C.set_paused(False)


class _Carried:
    """What the samples of a loop's state have in common, and what it must carry."""

    def __init__(
        self, merger: Merger, state: State, samples: list[Sample], paths: list[Any]
    ) -> None:
        self.build = state.merge(merger, samples)
        self.samples, self.paths = samples, paths
        self.columns, self.outline, self.named = (
            merger.columns,
            merger.outline,
            merger.named,
        )
        self.most_kinds = merger.most_kinds
        self.types = _C.describe_columns(paths, self.columns)

    def is_like(self, other: "_Carried") -> bool:
        return (self.outline, self.types) == (other.outline, other.types)


class _LoopRecording:
    """Records the body again and again, each time for all that the last one left."""

    def __init__(
        self, explorer: Explorer, truth: Callable[..., Any], loop: Loop, visit: Visit
    ) -> None:
        self._explorer, self._truth = explorer, truth
        self._loop, self._visit = loop, visit
        self._roots = {"test": loop.test, "turn": loop.turn}
        self._state = explorer.take_state(self._roots, loop.own)
        self._heads: list[_C.Path] = []
        self._may_peel = False

    def run(self, may_peel: bool) -> None:
        self._may_peel = may_peel
        try:
            has_turns = self._settle()
        finally:
            _C.abandon(self._heads)
        if not has_turns:  # The test still runs once, and may draw or write.
            self._truth(self._loop.test, self._loop.own)

    def _merger(self) -> Merger:
        return self._explorer.merger(self._state, in_loop=True)

    def _settle(self) -> bool:
        """Returns False, with nothing recorded, if the first test is sure to fail."""
        start = Sample({}, {})
        carried = _Carried(self._merger(), self._state, [start], [None])
        # Inside a loop that scouts, a scout's findings will do.
        scouts = self._explorer.skipped_count is None
        for _ in range(_MAX_ATTEMPTS):
            refusals = self._explorer.refusal_count
            widened, is_whole = (
                self._scout(carried) if scouts else (self._attempt(carried), True)
            )
            if widened is None:
                return False
            if widened.is_like(carried) and not is_whole:
                scouts = False
                continue
            if widened.is_like(carried):
                # The example's own turns would do what was refused, unrecorded.
                if self._explorer.refusal_count > refusals:
                    raise MustUnroll("part of a loop's body cannot be captured")
                self._finish(widened)
                return True
            if widened.most_kinds > _MAX_KINDS:
                break
            if self._may_peel and widened.most_kinds > 1:
                raise Unmergeable("a loop's first turn changes the kind of a variable")
            carried, self._may_peel = widened, False
        raise MustUnroll("what a loop carries changes its kind on every turn")

    def _scout(self, carried: _Carried) -> tuple[_Carried | None, bool]:
        """An attempt that takes one path through each module call, which is enough to
        find most of what varies. Also returns whether there were no other paths.
        """
        explorer, visit = self._explorer, self._visit
        tag, explorer.skipped_count = visit.tag, 0
        # What a stretch gives up on here says nothing of a whole attempt.
        visit.tag = explorer.plan.tag(tag, "scouting", 0)
        try:
            return self._attempt(carried), not explorer.skipped_count
        except Unmergeable:
            if not explorer.skipped_count:
                raise
            visit.failure = None
            return carried, False
        finally:
            visit.tag, explorer.skipped_count = tag, None

    def _attempt(self, carried: _Carried) -> _Carried | None:
        """None if the loop has no turn."""
        state, loop = self._state, self._loop
        self._visit.visits.clear()
        values = _C.begin_loop(self._visit.tag, carried.paths, carried.columns)
        head = _C.open_path()
        self._heads.append(head)
        state.put(carried.build(carried.named(values)))
        try:
            at_head = State(state, self._roots, loop.own)
            goes_on = self._truth(loop.test, loop.own, must_join=True)
            if not at_head.is_unchanged(at_head.take()):
                raise _TestHasEffects("a loop's test changes something")
            if goes_on is False:
                return None
            self._may_peel &= goes_on is True
            body = _C.begin_body(goes_on)
            try:
                self._explorer.run(
                    loop.site, loop.turn, self._roots, loop.own, must_join=True
                )
                after = self._narrow(state.take())
            finally:
                _C.end_path()
        finally:
            state.take()
            _C.end_path()
        if self._visit.failure:
            raise MustUnroll(self._visit.failure)
        # The turn may have changed the objects that it was given, so build them anew.
        samples = [carried.samples[0], carried.build(Leaves(values, {})), after]
        try:
            return _Carried(self._merger(), state, samples, [None, head, body])
        except Exception as error:  # An odd object may fail as it is taken apart.
            raise Unmergeable(str(error).partition("\n")[0]) from None

    def _narrow(self, after: Sample) -> Sample:
        """Merges options that the turn kept apart only as one was older than it."""
        state = self._state
        merger = self._merger()
        wide = [
            place
            for place, value in after.changes.items()
            if type(value) is Choice and merger.could_narrow(value)
        ]

        def pick() -> None:
            state.put(after)
            for place in wide:
                place.write(after.changes[place].pick())

        if not wide:
            return after
        self._explorer.join_from("the end of a turn", pick, state)
        return state.take()

    def _finish(self, carried: _Carried) -> None:
        examples: list[Any] = [...] * len(carried.columns)
        own_turns = None
        if not _C.open_path().is_supposed:
            own_turns, last, examples = self._run_example(carried)
        results = _C.finish_loop(
            carried.paths[2], carried.paths, carried.columns, examples
        )
        self._heads.pop()
        if own_turns is not None:
            _C.join([own_turns], [], [], "")
            self._state.put_random(last)
        self._state.put(carried.build(carried.named(results)))

    def _run_example(self, carried: _Carried) -> tuple[_C.Path, Sample, list[Any]]:
        """Takes the example's own turns, for the true values after the loop."""
        log_mark = _C.current_log().mark()
        path = _C.begin_path(self._visit.tag, True)
        try:
            try:
                with paused():
                    while self._loop.test():
                        self._loop.turn()
            finally:
                last = self._state.take()
                _C.end_path()
            merger = self._merger()
            self._state.merge(merger, [*carried.samples, last])
            if merger.outline != carried.outline:
                raise Unmergeable("the example's turns leave other things")
        except Exception as error:
            _C.abandon([path])
            _C.current_log().roll_back(log_mark)
            raise MustUnroll(f"{type(error).__name__}: {error}") from None
        with paused():
            finals = [column[-1] for column in merger.columns]
            return path, last, [v if v is ... else _C.plain(v) for v in finals]


def _with_test_in_turn(loop: Loop) -> Loop:
    """A loop gives what it carries into its test, so a test may change nothing."""
    goes_on = True

    def stop() -> None:
        nonlocal goes_on
        goes_on = False

    own = loop.own._replace(live=loop.own.live | cells_of(stop))

    def turn() -> None:
        semantics: Any = current()
        if isinstance(semantics, _OnExamples):
            (loop.turn if loop.test() else stop)()
        else:
            semantics.branch(loop.test, loop.turn, stop, own)

    return Loop(loop.site, lambda: current().read(goes_on), turn, own)


def record_loop(
    explorer: Explorer,
    truth: Callable[..., Any],
    loop: Loop,
    visit: Visit,
    may_peel: bool,
) -> None:
    """Raises Unmergeable, with nothing changed, if it cannot be one node.

    With `may_peel`, also if a turn that is sure to run changes a variable's kind.
    """
    with contextlib.suppress(_TestHasEffects):
        return _LoopRecording(explorer, truth, loop, visit).run(may_peel)
    return _LoopRecording(explorer, truth, _with_test_in_turn(loop), visit).run(False)
