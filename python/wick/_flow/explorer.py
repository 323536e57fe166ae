"""Runs a stretch of the model once for each way through it, and joins the runs.

Each truth that Python needs from a traced value is answered by the innermost stretch
that is being explored. The first run follows the example. Each later one repeats the
answers of an earlier run up to one of them, and gives the opposite there. If what the
runs leave cannot be merged, the stretch gives up, and the one around it answers.
"""

import builtins
import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from wick import _C, _messages
from wick._flow import frames
from wick._flow.merging import Builder, Choice, Leaves, Merger, UnlikeItems, Unmergeable
from wick._flow.plan import MustUnroll, Plan, Site
from wick._flow.questions import Askers
from wick._flow.state import NO_LOCALS, Locals, Sample, State
from wick._locations import Location, Locator, is_pytorchs
from wick._memory.memory import Memory
from wick._semantics import Thunk

MAX_PATHS = 16
_MAX_ANSWERS = 256
_MAX_RECURSION = 8
_MAX_SKIPPED = 10_000
# The visits without a question, after which a stretch is not joined just in case.
_SILENT_VISITS = 3
_UNLIKE_ITEM = "it adds an item of another kind to a list whose length varies"


@dataclasses.dataclass
class Visit:
    """One pass through a site."""

    site: Site
    tag: int
    gave_up: Exception | None  # Why it leaves its questions to the stretch around it.
    is_exploring: bool = False
    is_loop: bool = False
    is_optional: bool = False  # For a loop that could be unrolled for all inputs.
    failure: str | None = None  # For a loop.
    # For a loop: whether paths add unlike items to a list, and whether those that
    # disagree with the first are left to a guard.
    has_unlike_items: bool = False
    keeps_one_kind: bool = False
    has_guard: bool = False
    is_skimmed: bool = False  # It runs once, with the answers of the example.
    is_trusted: bool = False  # It might ask, but is expected not to.
    state: State | None = None  # The start of its runs, if it has several.
    max_paths: int = MAX_PATHS
    trail: Sequence[bool] = ()  # The answers that this run must begin with.
    answers: list[bool] = dataclasses.field(default_factory=list)
    visits: collections.Counter[Any] = dataclasses.field(
        default_factory=collections.Counter
    )


class Ending(NamedTuple):
    path: _C.Path
    sample: Sample
    result: Any
    error: BaseException | None
    raises: bool  # Whether the error has become a node.

    @property
    def failure(self) -> str:
        """Why it cannot be kept; empty if it can."""
        reason = self.path.refusal or self.path.caught_error
        if self.error and not self.raises and not self.path.refusal:
            reason = f"{type(self.error).__name__}: {self.error}"
        return (
            reason and f"another path could not be recorded: {reason.splitlines()[0]}"
        )

    @property
    def returns(self) -> bool:
        return self.error is None and not self.failure


MergeResults = Callable[[Merger, list[Any]], Builder]


def _merge_results(merger: Merger, results: list[Any]) -> Builder:
    # What follows is then recorded once for each kind, rather than for each path.
    if len(results) > 2 and 1 < merger.count_kinds(results) < len(results):
        return merger.variable("the result", results)
    return merger.value("the result", results)


class Explorer:
    """Lasts for one recording."""

    _wick_service = True  # Snapshots leave it out.

    def __init__(self, plan: Plan, locator: Locator, memory: Memory) -> None:
        self.plan = plan
        self.memory = memory
        self.locator = locator
        self.stack: list[Visit] = []
        self.consumers_locals = NO_LOCALS  # While a generator runs inside out.
        # While a loop scouts, module calls are skimmed. This counts their questions.
        self.skipped_count: int | None = None
        self._is_skimming = False
        self._module_path = ""
        self.node_count = 0
        self.refusal_count = 0
        self.last_obstacle = ""  # Why the latest loop was not recorded as one.
        self._askers = Askers(plan, locator.entry)
        self._pinned: Location | None = None
        self._joined: set[int] = set()
        self._is_trusted: dict[int, bool] = {}  # By tag.
        # By the id of a site: the count of its visits, or None once one has asked.
        self._silent_visits: dict[int, int | None] = {}

    def locate(self) -> Location:
        location = self._pinned or self.locator.current()
        self.node_count += 1
        if not self.plan.only_guards:
            self._askers.note_node(location, self._module_path)
        return location

    def answer(
        self, example: Any, varies_in_loop: int | None, is_count: bool
    ) -> tuple[Any, str]:
        """Returns the answer to go on with, and why there will be no other."""
        running = list(frames.model_frames(self.locator.entry))
        is_bool = type(example) is bool
        if self.plan.only_guards or not self.stack:
            return example, self.plan.excuse
        if not is_bool:
            users = [f for f in running if not is_pytorchs(f.f_code.co_filename)]
            if any(frames.is_unpacking(f, is_count) for f in running[:1] + users[:1]):
                return example, "the model unpacks that many"
        obstacle = self._askers.note_question(running, is_bool)
        if not is_bool:
            return example, self._note_guard(varies_in_loop) or obstacle
        owner = next(v for v in reversed(self.stack) if v.gave_up is None)
        if owner.is_skimmed:
            self.skipped_count = (self.skipped_count or 0) + 1
            if self.skipped_count > _MAX_SKIPPED:
                _C.refuse("it keeps asking, as a loop that never ends would", "", "")
            return example, obstacle
        if not owner.is_exploring:
            for visit in self.stack:
                self.plan.join(visit.site)
            self.plan.has_changed = True
            self.plan.trusts_silence &= not owner.is_trusted
            return example, obstacle
        self._silent_visits[id(owner.site)] = None
        index = len(owner.answers)
        if index > _MAX_ANSWERS and _C.open_path().is_supposed:
            _C.refuse("it keeps asking, as a loop that never ends would", "", "")
        owner.answers.append(
            owner.trail[index] if index < len(owner.trail) else example
        )
        return owner.answers[-1], obstacle

    def _note_guard(self, varies_in_loop: int | None) -> str:
        for visit in self.stack:
            if visit.tag == varies_in_loop and visit.is_loop:
                visit.failure = "Python needs a plain number that differs on each turn"
        self._mark_guard()
        return self.last_obstacle

    def _mark_guard(self) -> None:
        if self.innermost_loop() is None:
            for visit in self.stack:
                visit.has_guard = True

    def innermost_loop(self) -> Visit | None:
        return next((visit for visit in reversed(self.stack) if visit.is_loop), None)

    def expects_choice(self, count: int) -> bool:
        """Whether to tell that many objects apart, rather than unroll the loop."""
        loop = self.innermost_loop()
        if loop is not None and loop.is_optional:
            loop.failure = "each turn of a loop picks another object"
            return False
        self.allow_paths(count)
        return True

    def allow_paths(self, count: int) -> None:
        """For a choice among that many things."""
        owner = next(v for v in reversed(self.stack) if v.gave_up is None)
        owner.max_paths = max(owner.max_paths, 4 * count)

    @contextlib.contextmanager
    def visiting(self, site: Site) -> Iterator[Visit]:
        outer = self.stack[-1] if self.stack else Visit("", 0, None)
        key = site if isinstance(site, str) else id(site)
        tag = self.plan.tag(outer.tag, site, outer.visits[key])
        outer.visits[key] += 1
        gave_up = self.plan.why_given_up(tag)
        if torch._C._are_functorch_transforms_active():
            gave_up = MustUnroll("paths cannot be joined inside vmap or grad")
        self.stack.append(Visit(site, tag, gave_up))
        try:
            yield self.stack[-1]
        finally:
            self.stack.pop()

    def give_up(self, visit: Visit, reason: Exception) -> None:
        reason = type(reason)(str(reason))  # Its traceback holds traced values.
        # An earlier run from the same start may have joined it, and must match.
        self.plan.give_up(visit.tag, reason, record_again=visit.tag in self._joined)
        visit.gave_up, visit.is_exploring = reason, False
        visit.state = None  # A later run has none, and must list places in this order.
        visit.visits.clear()

    def give_up_on(self, escapes: set[int]) -> None:
        """For the visits whose values were used after their end."""
        for tag in escapes:
            reason = Unmergeable("a value is kept where capture cannot follow")
            self.plan.give_up(tag, reason, record_again=True)

    @contextlib.contextmanager
    def assigning(self, consumers: Locals) -> Iterator[None]:
        before, self.consumers_locals = self.consumers_locals, consumers
        try:
            yield
        finally:
            self.consumers_locals = before

    def take_state(self, roots: dict[str, Any], own: Locals = NO_LOCALS) -> State:
        """The start of the innermost visit's runs."""
        outer = next((v.state for v in reversed(self.stack) if v.state), None)
        state = self.stack[-1].state = State(
            outer, roots, self.consumers_locals.joined(own)
        )
        return state

    def merger(self, state: State, in_loop: bool = False) -> Merger:
        keeps_identity = self.plan.tests_identity
        return Merger(state.is_old, keeps_identity=keeps_identity, in_loop=in_loop)

    def note_joined(self, visit: Visit) -> None:
        self._joined.add(visit.tag)

    def run(
        self,
        site: Site,
        thunk: Thunk,
        roots: dict[str, Any],
        own: Locals = NO_LOCALS,
        *,
        will_ask: bool = False,
        may_ask: bool = False,
        must_join: bool = False,
        merge: MergeResults = _merge_results,
    ) -> Any:
        """Returns what `thunk` does, on all its paths. `roots` are what it can reach.

        With `must_join`, it raises Unmergeable rather than give up.
        """
        result = self._visit(
            site, thunk, roots, own, will_ask, may_ask, must_join, merge
        )
        return result.pick() if type(result) is Choice else result

    def run_module(self, path: str, call: Thunk) -> Any:
        before, self._is_skimming = self._is_skimming, self.skipped_count is not None
        outer_path, self._module_path = self._module_path, path
        try:
            return self.run(path, call, {f"self.{path}": call})
        finally:
            self._is_skimming, self._module_path = before, outer_path

    def _visit(
        self,
        site: Site,
        thunk: Thunk,
        roots: dict[str, Any],
        own: Locals,
        will_ask: bool,
        may_ask: bool,
        must_join: bool,
        merge: MergeResults,
    ) -> Any:
        with self.visiting(site) as visit:
            if must_join:
                visit.gave_up = None
                return self._join(visit, thunk, self.take_state(roots, own), merge)
            if self._is_skimming:
                visit.gave_up, visit.is_skimmed = None, True
            elif visit.gave_up is None and (
                will_ask
                or self.plan.is_joined(site)
                or (may_ask and not self._trust(visit))
            ):
                try:
                    return self._join(visit, thunk, self.take_state(roots, own), merge)
                except Unmergeable as error:
                    self.give_up(visit, error)
            return thunk()

    def _trust(self, visit: Visit) -> bool:
        """Runs from one start must record alike, so each tag is decided once."""
        if visit.tag not in self._is_trusted:
            silent = self._silent_visits.get(id(visit.site), 0)
            self._is_trusted[visit.tag] = (
                self.plan.trusts_silence and (silent or 0) >= _SILENT_VISITS
            )
            if silent is not None:
                self._silent_visits[id(visit.site)] = silent + 1
        visit.is_trusted = self._is_trusted[visit.tag]
        return visit.is_trusted

    def join_from(self, site: Site, thunk: Thunk, state: State) -> None:
        """As `run` with `must_join`, for a state whose start has been taken already."""
        with self.visiting(site) as visit:
            visit.gave_up = None
            self._join(visit, thunk, state, _merge_results)

    def _join(
        self, visit: Visit, thunk: Thunk, state: State, merge: MergeResults
    ) -> Any:
        depth = sum(v.site is visit.site and v.is_exploring for v in self.stack)
        if depth > _MAX_RECURSION and _C.open_path().is_supposed:
            _C.refuse(f"it recurses more than {_MAX_RECURSION} deep", "", "")
        log_mark = _C.current_log().mark()
        endings, is_whole = self.explore(visit, thunk, state)
        first = endings[0]
        if first.error and not first.path.is_supposed and not first.path.refusal:
            if visit.answers:  # If the model catches it, there are other paths.
                self.plan.give_up(
                    visit.tag, Unmergeable("it raises"), record_again=True
                )
            return self.go_on_alone(endings, state)
        kept = [ending for ending in endings if ending.returns]
        merger, loop, reason = self.merger(state), self.innermost_loop(), ""
        if loop and loop.keeps_one_kind and self.stack[-2] is loop:
            kept, reason = self._with_like_items(state, kept)
        try:
            self._check_joinable(visit, endings, is_whole)
            if len(kept) > 1:
                build_state = state.merge(merger, [ending.sample for ending in kept])
                build_result = merge(merger, [ending.result for ending in kept])
        except Exception as error:  # An odd object may fail as it is taken apart.
            _C.abandon([ending.path for ending in endings])
            _C.current_log().roll_back(log_mark)
            if loop and isinstance(error, UnlikeItems):
                loop.has_unlike_items = True
            raise Unmergeable(str(error)) from None
        leaves = self.join_paths(endings, kept, merger, is_whole, reason)
        self.note_joined(visit)
        if len(kept) == 1:
            state.put(kept[0].sample)
            return kept[0].result
        state.put(build_state(leaves))
        state.put_random(kept[0].sample)
        return build_result(leaves)

    def _with_like_items(
        self, state: State, endings: list[Ending]
    ) -> tuple[list[Ending], str]:
        kept, reason = endings[:1], ""
        for ending in endings[1:]:
            try:
                state.merge(self.merger(state), [e.sample for e in (*kept, ending)])
            except UnlikeItems:
                reason = f"another path could not be recorded: {_UNLIKE_ITEM}"
                continue
            except Exception:  # It is reported when all are merged.
                pass
            kept.append(ending)
        return kept, reason

    def note_unlike_item(self) -> None:
        """A traced list is about to lose its varying length to an item."""
        if loop := self.innermost_loop():
            loop.has_unlike_items = True
            if loop.keeps_one_kind:
                _C.refuse(_UNLIKE_ITEM, "", "")

    def _check_joinable(
        self, visit: Visit, endings: list[Ending], is_whole: bool
    ) -> None:
        first = endings[0]
        if not first.returns and not first.path.is_supposed:
            raise Unmergeable(first.failure)
        if not any(ending.returns for ending in endings):
            raise Unmergeable(first.failure or "every path raises")
        for ending in endings:
            if lost := ending.sample.lost:
                self.plan.give_up(
                    visit.tag, Unmergeable(f"{lost} moves on"), record_again=True
                )
            if ending.raises and frames.may_be_caught(
                type(ending.error), self.locator.entry
            ):
                raise Unmergeable("the model may catch what one path raises")
        if not is_whole or any(ending.failure for ending in endings):
            self._mark_guard()
        if visit.has_guard and self.plan.hoists_guards:
            raise Unmergeable("")

    def go_on_alone(self, endings: list[Ending], state: State) -> Any:
        """Ends as the example's own path did, which has failed."""
        first, *others = endings
        _C.abandon([ending.path for ending in others])
        _C.join([first.path], [], [], "")
        state.put(first.sample)
        if first.error:
            raise first.error
        return first.result

    def join_paths(
        self,
        endings: list[Ending],
        kept: list[Ending],
        merger: Merger,
        is_whole: bool,
        reason: str = "",
    ) -> Leaves:
        paths = [ending.path for ending in kept]
        raising = [e.path for e in endings if e.raises and not e.failure]
        _C.abandon([e.path for e in endings if e.path not in (*paths, *raising)])
        reasons = [reason, *(ending.failure for ending in endings)]
        if not is_whole:
            reasons += [self.last_obstacle, f"more than {MAX_PATHS} paths do not merge"]
        reason = next(filter(None, [*reasons, self.plan.excuse]), "")
        return merger.named(_C.join(paths, raising, merger.columns, reason))

    def explore(
        self, visit: Visit, thunk: Thunk, state: State, is_first: bool = True
    ) -> tuple[list[Ending], bool]:
        """Returns the runs, and whether they are all that there are."""
        visit.is_exploring = True
        trails: collections.deque[Sequence[bool]] = collections.deque([()])
        endings: list[Ending] = []
        had_skipped = _C.has_skipped_product()
        while trails and len(endings) < visit.max_paths:
            visit.trail, visit.answers = trails.popleft(), []
            visit.visits.clear()
            # A run sees nothing of the others, but what follows sees them all.
            any_has_skipped = _C.has_skipped_product()
            _C.set_has_skipped_product(had_skipped)
            try:
                endings.append(
                    self._run_path(visit, thunk, state, is_first and not endings)
                )
            finally:
                if any_has_skipped:
                    _C.set_has_skipped_product(True)
            if not endings[0].path.is_supposed and not endings[0].returns:
                break
            for index in range(len(visit.trail), len(visit.answers))[: visit.max_paths]:
                trails.append((*visit.answers[:index], not visit.answers[index]))
        if trails and not self.plan.has_changed:
            for code in self._askers.callers.values():
                self._askers.rewrite(code)  # They may join what this stretch cannot.
        return endings, not trails

    def _run_path(
        self, visit: Visit, thunk: Thunk, state: State, is_first: bool
    ) -> Ending:
        self.plan.count_path(is_fork=bool(visit.trail))
        path = _C.begin_path(visit.tag, is_first)
        result, error, raises = None, None, False
        try:
            result = thunk()
            state.settle()
        except (Exception, SystemExit) as caught:
            error = caught
            is_clean = path.is_supposed and not (path.refusal or path.caught_error)
            raises = is_clean and frames.is_from_a_raise(error) and self._record(error)
        finally:
            try:
                sample = state.take()
            finally:
                _C.end_path()
        # A loop finds out by itself whether the example's turns add an unlike item.
        self.refusal_count += bool(path.refusal) and _UNLIKE_ITEM not in path.refusal
        return Ending(path, sample, result, error, raises)

    def _record(self, error: BaseException) -> bool:
        kind = type(error)
        base = next(c for c in kind.__mro__ if vars(builtins).get(c.__name__) is c)
        self._pinned = self.locator.of_error(error)
        try:
            parts = _messages.split(str(error))
            try:
                _C.record_raise(kind.__name__, base.__name__, parts)
            except RuntimeError:
                return False
        finally:
            self._pinned = None
        return True
