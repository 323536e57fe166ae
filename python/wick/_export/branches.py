"""Turns a test that is known only at run time into a `torch.cond`.

The sides join where the statement ends, if one graph value can stand for what they
leave. If not, the branch forks: the enclosing side, turn or function is traced again,
once for each answer, and those two join.
"""

import contextlib
import dataclasses
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

from wick._export import effects, results
from wick._export.attempt import Attempt
from wick._export.lists import Lists
from wick._export.merge import Column, Merger, Mismatch
from wick._export.outline import Outliner, Subgraph, find_outside_writes
from wick._export.signals import Refusal, Restart, Site, Unjoinable
from wick._export.state import Changes, State
from wick._export.trace import CHECK, Checkpoint, Region, Truth
from wick._semantics import Thunk, Variables

_MOST_FORKS = 256


def unjoinable(why: str, site: Site) -> Unjoinable:
    return Unjoinable(
        "the paths through this statement cannot be joined",
        site.location,
        why,
        "give it the same structure, dtype and number of dimensions on every path",
    )


class _Fork(BaseException):
    def __init__(self, test: torch.SymBool, site: Site, reason: Refusal) -> None:
        self.test, self.site, self.reason = test, site, reason


@dataclasses.dataclass
class _Scope:
    """With neither field, it is the edge of a subgraph, which no fork can cross."""

    answers: list[bool] | None = None  # For the forks that are to come.
    function: types.CodeType | None = None  # One that is not ready to fork.


@dataclasses.dataclass
class _Side:
    region: Region
    result: Any = None
    changes: Changes = dataclasses.field(default_factory=dict)
    known: dict[Any, bool] = dataclasses.field(default_factory=dict)


class Raises(BaseException):
    """The model raises `error` whenever it takes this side, or this turn."""

    def __init__(self, error: Exception, message: str, answer: bool) -> None:
        self.error, self.message, self.answer = error, message, answer


class Regrown(BaseException):
    """A list has been given a length that can vary, so tracing must begin again."""


class Branches:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._trace = attempt, attempt.trace
        self.lists = Lists(attempt, self.choose, self.depth)
        self._scopes = [_Scope()]
        self._forks = 0

    def choose(
        self,
        test: Truth,
        then: Thunk,
        otherwise: Thunk,
        variables: Variables = Variables(),  # noqa: B008
    ) -> Any:
        test = self._trace.decide(test)
        if not isinstance(test, torch.SymBool):
            return then() if test else otherwise()
        return self._branch(test, (then, otherwise), variables, self._attempt.here())

    def ask(self, test: Truth, site: Site, reason: Refusal) -> bool:
        """Gives Python a plain answer, by forking. `reason` is why it needs one."""
        test = self._trace.decide(test)
        if not isinstance(test, torch.SymBool):
            return test
        attempt, scope = self._attempt, self._scopes[-1]
        if test.node.has_hint() and site.location in attempt.lessons.fixed:
            return attempt.fix(test, site)
        if scope.function is not None:
            attempt.lessons.forking.add(scope.function)
            raise Restart
        if test.node.has_hint():
            attempt.loosened.append(site.location)
        if scope.answers is None:
            raise Unjoinable(reason.what, reason.where, reason.why, reason.fix)
        if not scope.answers:
            raise _Fork(test, site, reason)
        answer = scope.answers.pop(0)
        self._trace.require(test, answer, "a test gave two answers in one call")
        self._trace.assume(test, answer)
        return answer

    def ask_of_loop(self, has_run: Truth, site: Site, reason: Refusal) -> bool:
        """Whether a loop has replaced what a variable started with."""
        has_run = self._trace.decide(has_run)
        if isinstance(has_run, torch.SymBool) and self._attempt.lessons.expects_turns:
            message = f"the loop at {site} left a variable with its first value"
            self._trace.require(has_run, True, message)
        return self.ask(has_run, site, reason)

    def depth(self) -> int:
        return self._scopes.count(_Scope())

    def call(
        self, body: Callable[..., Any], arguments: Sequence[Any], run: Thunk
    ) -> Any:
        """`run` calls a function's `body`."""
        if body.__code__ in self._attempt.lessons.forking:
            return self.explore(
                run, State([body, *arguments], Variables()), Variables()
            )
        with self._inside(_Scope(function=body.__code__)):
            return run()

    @contextlib.contextmanager
    def enclosed(self, answer: bool = True) -> Iterator[None]:
        """Around the code of a subgraph."""
        try:
            with self._inside(_Scope()):
                yield
        except Exception as error:
            if (message := self._attempt.message_of(error)) is None:
                raise self._attempt.failure(error) from error
            raise Raises(error, message, answer) from None

    def explore(
        self,
        run: Thunk,
        state: State,
        variables: Variables,
        answers: Sequence[bool] = (),
    ) -> Any:
        """Runs code that can be run again from `state`, should it fork."""
        trace, point = self._trace, Checkpoint(self._trace)
        try:
            with self._inside(_Scope(list(answers))):
                return run()
        except _Fork as caught:
            fork = caught
        self._count_fork(fork)
        node = trace.node_of(fork.test)
        self._attempt.undo(state, None, fork.site)
        point.keep_only(self._find_needed(node, point.nodes(), fork))
        trace.bind(node, fork.test)
        # Then the runs will find it among the tests that their path has passed.
        is_older = all(map(point.facts.predates, fork.test.node.expr.free_symbols))

        def side(answer: bool) -> Thunk:
            known = answers if is_older else (*answers, answer)
            return lambda: self.explore(run, State([run], variables), variables, known)

        site = fork.site._replace(reach=fork.site.reach + 1)
        sides = side(True), side(False)
        return self._branch(fork.test, sides, variables, site, is_older)

    @contextlib.contextmanager
    def _inside(self, scope: _Scope) -> Iterator[None]:
        self._scopes.append(scope)
        try:
            yield
        finally:
            self._scopes.pop()

    def _count_fork(self, fork: _Fork) -> None:
        self._forks += 1
        if self._forks > _MOST_FORKS:
            reason = fork.reason
            why = (
                f"{reason.why}; tracing what follows once for each path takes too many"
            )
            raise Refusal(reason.what, reason.where, why, reason.fix)

    def _find_needed(self, test: Node, nodes: list[Node], fork: _Fork) -> set[Node]:
        """The nodes that compute `test`. The sides will run them a second time."""
        needed, inside = {test}, set(nodes)
        read: set[effects.Memory] = set()
        for node in reversed(nodes):
            written = set(map(effects.memory_of, effects.written_by(node)))
            sets_mode = node.op == "call_function" and not hasattr(node.target, "tags")
            sets_mode &= node.meta.get("val") is None
            is_check = node.target is CHECK
            if node in needed or written & read or sets_mode or is_check:
                if written - inside or effects.is_random(node, self._trace.tracer.root):
                    reason = fork.reason
                    why = (
                        f"{reason.why}; the test cannot be computed twice, since it "
                        "depends on random numbers or on a write in place"
                    )
                    raise Refusal(reason.what, reason.where, why, reason.fix)
                needed.update([node, *node.all_input_nodes])
                read.update(map(effects.memory_of, node.all_input_nodes))
        return needed

    def _branch(
        self,
        test: torch.SymBool,
        sides: tuple[Thunk, Thunk],
        variables: Variables,
        site: Site,
        assumes: bool = True,
    ) -> Any:
        attempt = self._attempt
        asks_size = test.node.has_hint()
        if asks_size and site.location in attempt.lessons.fixed:
            return sides[not attempt.fix(test, site)]()
        if (reason := attempt.lessons.entangled.get(site)) is not None:
            return sides[not self.ask(test, site, reason)]()
        state, point = State(sides, variables), Checkpoint(self._trace)
        stop: BaseException
        try:
            traced = [
                self._trace_side(run, test, answer, assumes, state, variables, site)
                for run, answer in zip(sides, (True, False), strict=True)
            ]
            return self._join(test, traced, state, point, site)
        except Regrown:
            return self._branch(test, sides, variables, site, assumes)
        except (Raises, Refusal) as caught:
            stop = caught
        if not asks_size and not isinstance(stop, Raises | Unjoinable):
            raise stop
        attempt.undo(state, point, site)
        if isinstance(stop, Raises):
            answer = self.rule_out(test, stop, site)
        elif isinstance(stop, Unjoinable):
            answer = self.ask(test, site, stop)
        else:
            assert isinstance(stop, Refusal)
            attempt.warn_of_fixing(stop)
            answer = attempt.fix(test, site)
        return sides[not answer]()

    def rule_out(self, test: torch.SymBool, raises: Raises, site: Site) -> bool:
        """The answer to go on with, when one of the two makes the model raise."""
        if self._attempt.is_caught(raises.error):
            why = f"one raises {type(raises.error).__name__}, which the model catches"
            return self.ask(test, site, unjoinable(why, site))
        self._trace.require(test, not raises.answer, raises.message)
        return not raises.answer

    def _trace_side(
        self,
        run: Thunk,
        test: torch.SymBool,
        answer: bool,
        assumes: bool,
        state: State,
        variables: Variables,
        site: Site,
    ) -> _Side:
        trace, side = self._trace, _Side(Region(self._trace, site))
        with side.region.entered(), self.enclosed(answer):
            (trace.assume if assumes else trace.note)(test, answer)
            side.result = self.explore(run, state, variables)
            side.changes, side.known = state.changes(), trace.known
        self._attempt.undo(state, None, site)
        return side

    def _join(
        self,
        test: torch.SymBool,
        sides: list[_Side],
        state: State,
        point: Checkpoint,
        site: Site,
    ) -> Any:
        attempt, trace = self._attempt, self._trace
        paths = [side.changes for side in sides]
        attempt.check_lasting(state, paths, site)
        if self.lists.let_grow(state, paths, point, site, in_loop=False):
            raise Regrown
        for side, other in zip(sides, reversed(paths), strict=True):
            for place in other.keys() - side.changes.keys():
                if isinstance(flag := place.saved, torch.SymBool):
                    side.changes[place] = side.known.get(trace.meaning(flag), flag)
        try:
            merger = Merger(trace, state, paths, test, site)
            result = merger.merge([side.result for side in sides], "the result")
        except Mismatch as mismatch:
            raise unjoinable(str(mismatch), site) from None
        columns = merger.columns
        if test.node.has_hint() and any(c.number or None in c.sizes for c in columns):
            attempt.loosened.append(site.location)
        values = self._add_cond(test, [side.region for side in sides], columns, site)
        merger.write(values)
        value = result(values)
        results.watch_copies(attempt, merger, site)
        return value

    def _add_cond(
        self,
        test: torch.SymBool,
        regions: list[Region],
        columns: list[Column],
        site: Site,
    ) -> list[Any]:
        trace = self._trace
        written = find_outside_writes(regions)
        # A result that is checked keeps the checks inside from being dropped as dead.
        anchor = Column((True, True), torch.bool, torch.device("cpu"), number=bool)
        has_anchor = not columns and any(map(_has_checks, regions))
        columns = [anchor] if has_anchor else columns
        if not columns and not written:
            trace.erase([node for region in regions for node in region.nodes])
            return []

        packed = [results.Results(r, columns, path) for path, r in enumerate(regions)]
        outliner = Outliner(trace, written)
        subgraphs = [Subgraph(outliner, region) for region in regions]
        returned = []
        for subgraph, outputs in zip(subgraphs, packed, strict=True):
            copies = [subgraph.take(base, to_write=True) for base in written.values()]
            subgraph.copy_region()
            returned.append((*map(subgraph.find, outputs.nodes), *copies))
        operands = tuple({**dict.fromkeys(written.values()), **outliner.operands})
        modules = [
            outliner.attach(name, subgraph.finish(operands, outputs))
            for name, subgraph, outputs in zip(
                ("true_graph", "false_graph"), subgraphs, returned, strict=True
            )
        ]
        trace.erase([node for region in regions for node in region.nodes])

        operands = tuple(outliner.apart(operands))
        if torch.is_grad_enabled():  # The backward needs the values from before.
            clone, bases = torch.ops.aten.clone.default, written.values()
            operands = tuple(
                trace.call(clone, n) if n in bases else n for n in operands
            )
        updates = [trace.blank_like(base) for base in written.values()]
        unknowns: dict[int, torch.SymInt] = {}
        tensors = [column.blank(trace, unknowns) for column in columns]
        cond = trace.add(
            torch.ops.higher_order.cond, trace.node_of(test), *modules, operands
        )
        trace.bind(cond, (*tensors, *updates))
        results.write_back(trace, [*written.values()], [*map(trace.node_of, updates)])
        trace.followed.update(trace.since(cond.prev))
        for region in regions:
            trace.aliases.absorb(region.aliases)
        results.link_results(trace, tensors, [each.candidates for each in packed], site)
        values = [c.unpack(t) for c, t in zip(columns, tensors, strict=True)]
        if has_anchor:
            trace.require(values.pop(), True, "a check in a branch was skipped")
        return values


def _has_checks(region: Region) -> bool:
    return any(node.target is CHECK for node in region.nodes)
