"""What the operators of rewritten code mean during capture."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wick import _C
from wick._flow import calls, indexing, iterables, keys, sequences
from wick._flow.checks import require
from wick._flow.explorer import Explorer, Visit
from wick._flow.frames import instructions_from
from wick._flow.generators import inverted
from wick._flow.iterables import Generated, View, as_indexed
from wick._flow.loops import Loop, record_loop
from wick._flow.merging import Choice, Merger, Unmergeable, truth_of
from wick._flow.plan import MustUnroll, Site
from wick._flow.state import NO_LOCALS, Locals
from wick._semantics import Semantics, Thunk, Variables, cells_of, current
from wick._snapshot import MISSING
from wick._traced_numbers import TracedInt

# A loop with plain bounds is unrolled up to this many turns.
_MAX_UNROLLED = 256
# The turns that may run as they come, while a cache that starts as None fills in.
_MAX_PEELED = 2
# The turns that are unrolled beyond the example's, where a loop cannot be one node.
_MAX_FORKED = 4
_MAX_SUPPOSED_TURNS = 100_000


def _locals(variables: Variables, stop: Thunk | None = None) -> Locals:
    live, dead = cells_of(variables.live), cells_of(variables.dead)
    return Locals(live | {n: dead[n] for n in cells_of(stop) if n in dead}, dead)


def _holds_a_choice(cell: Any) -> bool:
    with contextlib.suppress(ValueError):
        return type(cell.cell_contents) is Choice
    return False


def _is_supposed() -> bool:
    """No earlier recording has seen the questions that are asked there."""
    return _C.open_path().is_supposed


class RecordingSemantics(Semantics):
    _wick_service = True

    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer

    def truth(self, test: Thunk, own: Locals, must_join: bool = False) -> Any:
        """A bool, which is traced if the paths through the test differ in it."""
        cells = cells_of(test)
        assigned = {n: cells[n] for n in (*own.live, *own.dead) if n in cells}
        truth = self.explorer.run(
            test.__code__,
            lambda: truth_of(test()),
            {"test": test},
            Locals(assigned, {}),
            will_ask=any(map(_holds_a_choice, cells.values())),
            may_ask=_is_supposed(),
            must_join=must_join,
            merge=Merger.leaf,
        )
        return truth_of(truth)

    def branch(
        self, test: Thunk, body: Thunk, orelse: Thunk | None, own: Locals
    ) -> Any:
        truth = self.truth(test, own)

        def take() -> Any:
            return body() if truth else orelse and orelse()

        if type(truth) is bool:
            return take()
        return self.explorer.run(
            body.__code__, take, {"take": take}, own, will_ask=True
        )

    def if_(
        self, test: Thunk, body: Thunk, orelse: Thunk | None, variables: Variables
    ) -> None:
        self.branch(test, body, orelse, _locals(variables))

    def if_exp(self, test: Thunk, body: Thunk, orelse: Thunk) -> Any:
        return self.branch(test, body, orelse, NO_LOCALS)

    def _stretch(self, code: Site, thunk: Thunk) -> Any:
        return self.explorer.run(code, thunk, {"thunk": thunk}, may_ask=_is_supposed())

    def and_(self, operands: Sequence[Thunk]) -> Any:
        return self._stretch(
            operands[0].__code__, lambda: Semantics.and_(self, operands)
        )

    def or_(self, operands: Sequence[Thunk]) -> Any:
        return self._stretch(
            operands[0].__code__, lambda: Semantics.or_(self, operands)
        )

    def function(self, body: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        return self._stretch(body.__code__, lambda: body(*arguments))

    def read(self, value: Any) -> Any:
        if type(value) is not Choice:
            return value
        name, value = value.name, value.narrowed()
        options = value.options if type(value) is Choice else [(True, value)]
        for flag in [flag for flag, option in options if option is MISSING]:
            error = UnboundLocalError(f"{name} is read before it is set")
            require(_C.apply("not", flag, 0), error)
        return Choice(name, [each for each in options if each[1] is not MISSING]).pick()

    def callee(self, called: Any) -> Any:
        return calls.overload_of(self.explorer, called)

    def number_in_key(self, number: Any) -> int | None:
        return keys.number_in_key(self.explorer, number)

    def indexable(self, container: Any) -> Any:
        return indexing.indexable(self.explorer, container)

    def while_(self, test: Thunk, body: Thunk, variables: Variables) -> None:
        loop = Loop(body.__code__, test, body, _locals(variables))
        self._loop(loop, will_ask=self.explorer.plan.is_joined(test.__code__))

    def for_(
        self,
        iterable: Iterable[Any],
        body: Callable[[Any], None],
        stop: Thunk | None,
        variables: Variables,
    ) -> None:
        self._for(body.__code__, iterable, body, stop, _locals(variables, stop))

    def comprehension(
        self,
        iterable: Iterable[Any],
        make: Callable[[Iterable[Any]], list[Any]],
        flatten: bool,
    ) -> Any:
        items: list[Any] = []

        def body(item: Any) -> None:
            for part in make((item,)):
                if flatten and sequences.is_traced(part):
                    sequences.extend(items, part)
                else:
                    items.extend(part if flatten else [part])

        self._for(getattr(make, "__code__", "list"), iterable, body, None, NO_LOCALS)
        return items

    def generator(
        self, iterable: Iterable[Any], make: Callable[[Iterable[Any]], Iterable[Any]]
    ) -> Any:
        if not iterables.varies_in_length(iterable):
            return make(iterable)
        return Generated(iterable, make)

    searched = generator

    def unpacked(self, iterable: Iterable[Any], kind: type) -> Any:
        return self.callee(kind)(iterable)

    def starred(
        self, called: Any, iterable: Iterable[Any], keywords: dict[str, Any]
    ) -> Any:
        if called is itertools.chain and not keywords:
            return iterables.chain_from_iterable(self.callee(tuple)(iterable))
        if called is zip and keywords.keys() <= {"strict"}:
            iterable = self.callee(tuple)(iterable)
            if parts := iterables.transposed(iterable, sys._getframe(2)):
                return parts
        return Semantics.starred(self, called, iterable, keywords)

    def repeat(self, items: list[Any], count: Any) -> Any:
        """`items * count`, or NotImplemented if it needs a plain count."""
        caller = sys._getframe(2)
        is_in_place = (
            instructions_from(caller.f_code, caller.f_lasti)[0].argrepr == "*="
        )
        if is_in_place or not items or sequences.Rows.of(items) is None:
            return NotImplemented
        return self.comprehension(self.callee(range)(count), lambda _: items, False)

    def _for(
        self,
        site: Site,
        iterable: Any,
        body: Callable[[Any], None],
        stop: Thunk | None,
        own: Locals,
    ) -> None:
        if type(iterable) is Generated and iterable.is_fresh:
            source, make, nests = iterable.source, iterable.make, iterable.nests
            iterable.is_spent = True

            def take(item: Any) -> None:
                if nests and current() is self:
                    return self._for(site, make((item,)), body, stop, own)
                for made in make((item,)):
                    body(made)
                    if nests and stop is not None and stop():
                        break

            return self._for(make.__code__, source, take, stop, own)
        if produce := inverted(iterable, stop):
            return self._consume(produce, body, own)
        indexed = as_indexed(iterable)
        if indexed is None:
            for item in iterable:
                self._turn(site, lambda: body(item), own)  # noqa: B023
                if stop is not None and stop():
                    break
            return
        if type(iterable) is View:
            iterable.spend()
        length, at = indexed.length, indexed.at
        position: Any = 0
        bound, stride = indexed.bound, 1

        def test() -> Any:
            if stop is not None and stop():
                return False
            count = length()
            return count is None or _C.apply("lt", position, count)

        def turn() -> None:
            nonlocal position
            if type(position) is TracedInt and _C.is_recording():
                _C.learn_at_least(position, 0)
            item = at(position)
            position += stride
            body(item)

        if bound is None:
            counter = {"the position": cells_of(turn)["position"]}
            loop = Loop(site, test, turn, own._replace(live=own.live | counter))
            if self._loop(loop, length()):
                return
        # Each turn is its own code, which runs unless an earlier one has stopped.
        stride = 0
        while position < (bound or length)():
            goes_on = self.truth(test, NO_LOCALS) if stop else truth_of(test())
            if goes_on is False:
                break
            self._turn(site, turn, own, goes_on)
            position += 1

    def _consume(
        self, produce: Callable[..., None], body: Callable[[Any], None], own: Locals
    ) -> None:
        """The generator's stretches now hold the body, and so assign its variables."""
        explorer = self.explorer
        outer = explorer.consumers_locals

        def take(item: Any) -> None:
            with explorer.assigning(outer):
                body(item)

        with explorer.assigning(outer.joined(own)):
            produce(take)

    def _turn(self, site: Site, turn: Thunk, own: Locals, goes_on: Any = True) -> None:
        def take() -> None:
            if goes_on:
                turn()

        self.explorer.run(site, take, {"turn": turn}, own, will_ask=goes_on is not True)

    def _loop(self, loop: Loop, count: Any = None, will_ask: bool = False) -> bool:
        """Returns False if it leaves the rest of a plain count to be unrolled."""
        plan = self.explorer.plan
        is_plain = type(count) is int
        will_ask |= type(count) is TracedInt
        tries_left = 1 + _MAX_PEELED
        nodes_before = self.explorer.node_count
        turns = 0
        while True:
            computes = self.explorer.node_count - nodes_before >= max(turns, 1)
            if computes and (count if is_plain else turns) > _MAX_UNROLLED:
                plan.roll(loop.site)
            if tries_left and (will_ask or plan.is_rolled(loop.site)):
                tries_left = self._roll(loop, is_plain, tries_left)
                if tries_left < 0:
                    return True
            goes_on = self.truth(loop.test, loop.own)
            if type(goes_on) is not bool and tries_left > _MAX_PEELED:
                plan.roll(loop.site)  # This recording only serves to find that out.
                continue
            if type(goes_on) is not bool and is_plain and count <= _MAX_UNROLLED:
                return False
            if not goes_on:
                return True
            if _is_supposed() and type(goes_on) is not bool and turns >= _MAX_FORKED:
                _C.refuse(self.explorer.last_obstacle, "", "")
            if _is_supposed() and turns > _MAX_SUPPOSED_TURNS:
                _C.refuse("a loop does not end", "", "")
            self._turn(loop.site, loop.turn, loop.own)
            turns += 1

    def _record_loop(self, loop: Loop, visit: Visit, may_peel: bool) -> None:
        """Any count of turns with one kind of item beats a few turns with any."""
        try:
            return record_loop(self.explorer, self.truth, loop, visit, may_peel)
        except Unmergeable:
            if visit.is_optional or not visit.has_unlike_items:
                raise
        visit.keeps_one_kind, visit.failure = True, None
        return record_loop(self.explorer, self.truth, loop, visit, may_peel)

    def _roll(self, loop: Loop, is_optional: bool, tries_left: int) -> int:
        """Returns the tries that are left, or -1 if the loop has been recorded."""
        with self.explorer.visiting(loop.site) as visit:
            visit.is_loop, visit.is_optional = True, is_optional
            if visit.gave_up is None:
                try:
                    may_peel = tries_left > _MAX_PEELED
                    self._record_loop(loop, visit, may_peel)
                except Unmergeable as error:
                    self.explorer.give_up(visit, error)
                else:
                    self.explorer.note_joined(visit)
                    return -1
            self.explorer.last_obstacle = str(visit.gave_up)
            return 0 if isinstance(visit.gave_up, MustUnroll) else tries_left - 1
