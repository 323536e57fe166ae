"""Turns a loop whose number of turns is known only at run time into a `while_loop`.

The body is traced several times, each time with more of what it changes unknown,
until a turn leaves values of the form that it was given.
"""

import gc
import itertools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from wick._export import effects, gradients, results
from wick._export.aliases import KEPT, shared_write
from wick._export.attempt import Attempt
from wick._export.branches import Branches, Raises, Regrown, unjoinable
from wick._export.counted import Counted, Lazy, as_counted, as_symbolic
from wick._export.effects import Memory
from wick._export.lists import Rooms
from wick._export.merge import Column, Merger, Mismatch
from wick._export.outline import Outliner, Subgraph, find_outside_writes
from wick._export.signals import Refusal, Site, Unjoinable
from wick._export.state import Changes, State, model_frames
from wick._export.trace import Checkpoint, Region, Truth
from wick._locations import is_plumbing
from wick._semantics import Thunk, Variables

_MOST_TRACES = 12
_MOST_UNROLLED = 256
_MOST_PEELED = 2

Test = Callable[[], Truth]


def carried() -> None:
    """The target of a node that will become an input of the body."""


def _flag(values: Sequence[Truth]) -> Column:
    return Column(values, torch.bool, torch.device("cpu"), number=bool)


class _Loop:
    """One try at a `while_loop`. `turn` runs the body and gives the next test."""

    def __init__(
        self,
        attempt: Attempt,
        branches: Branches,
        turn: Test,
        variables: Variables,
        site: Site,
    ) -> None:
        self._attempt, self._branches, self._trace = attempt, branches, attempt.trace
        self._turn, self._variables, self._site = turn, variables, site
        self.state, self.point = State([turn], variables), Checkpoint(attempt.trace)
        self._paths: list[Changes] = [{}]

    def settle(self) -> None:
        """Traces turns until one stands for all."""
        attempt, state, site = self._attempt, self.state, self._site
        merger: Merger | None = None
        for _ in range(_MOST_TRACES):
            self._trace_turn(merger)
            attempt.check_lasting(state, self._paths, site)
            if self._branches.lists.let_grow(
                state, self._paths, self.point, site, True
            ):
                raise Regrown
            earlier: list[Any] = merger.form if merger else []
            try:
                merger = self._merger = Merger(
                    self._trace, state, self._paths, None, site
                )
            except Mismatch as mismatch:
                raise unjoinable(str(mismatch), site) from None
            if merger.form == earlier:
                return
            self.point.roll_back()
        names = ", ".join(f"`{place.label}`" for place in self._paths[-1])
        raise Refusal(
            "what this loop carries takes another form on every turn",
            site.location,
            f"it changes {names}",
            "carry tensors and numbers, and collect results with list.append",
        )

    def _trace_turn(self, merger: Merger | None) -> None:
        trace, state, site = self._trace, self.state, self._site
        columns = merger.columns if merger else []
        starts = [column.pack(trace, 0) for column in columns]
        self._origins = [results.handed_on(trace, start) for start in starts]
        self._starts = [results.dense_copy(trace, start) for start in starts]
        self._inputs: list[Node] = []
        self._region = Region(trace, site)
        appended = self._branches.lists.appended
        mark = len(appended)
        with self._region.entered(), self._branches.enclosed():
            unknowns: dict[int, torch.SymInt] = {}
            tensors = [self._stand_in(c.blank(trace, unknowns)) for c in columns]
            results.link_results(trace, tensors, [self._origins], site)
            if merger is not None:
                merger.write(
                    [c.unpack(t) for c, t in zip(columns, tensors, strict=True)]
                )
                results.watch_copies(self._attempt, merger, site)
            given = State([self._turn], self._variables) if merger else state
            self._goes_on: Truth = self._branches.explore(
                self._turn, given, self._variables
            )
            self._paths.append(state.changes())
        self._attempt.undo(state, None, site)
        self.appended, appended[mark:] = appended[mark:], []

    def _stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        self._inputs.append(self._trace.add(carried))
        self._trace.bind(self._inputs[-1], tensor)
        return tensor

    def _check_later_turns(
        self, ends: Sequence[set[Memory]], written: set[Memory]
    ) -> None:
        """A write must not reach what an earlier turn has left under another name."""
        region, inputs = self._region, self._inputs
        aliases, inside = region.aliases, set(region.nodes) - set(inputs)
        read = {effects.memory_of(n) for node in inside for n in node.all_input_nodes}
        spoilt = (read & aliases.stale.keys()) - inside
        for memory in written - inside:
            holders = [i for i, candidates in enumerate(ends) if memory in candidates]
            own = [inputs.index(memory)] if memory in inputs else []
            if set(holders) - set(own) or KEPT in aliases.candidates(memory):
                spoilt.add(memory)
            for index in own:
                later = ends[index] - aliases.candidates(memory)
                others = [each for i, each in enumerate(ends) if i != index]
                spoilt |= (later - inside) | (later & set().union(*others))
        if spoilt:
            raise shared_write(self._site)

    def add(self, first: Truth, is_rigid: bool) -> None:
        """A rigid loop refuses tensors that change size."""
        attempt, trace, region = self._attempt, self._trace, self._region
        merger, flag = self._merger, _flag([first, self._goes_on])
        columns, site = [*merger.columns, flag], self._site
        changes_size = any(column.unknowns for column in columns)
        if is_rigid and changes_size:
            raise unjoinable("a tensor changes size", site)
        ends = results.Results(region, columns, -1, self._inputs)
        touched = {
            effects.memory_of(w) for n in region.nodes for w in effects.written_by(n)
        }
        self._check_later_turns(ends.candidates, touched | region.aliases.stale.keys())

        written = find_outside_writes([region])
        copied = [] if attempt.lessons.in_place else list(written.values())
        outliner = Outliner(trace, written)
        body = Subgraph(outliner, region)
        for node in self._inputs:
            body.take(node, to_write=node in touched)
        updates = [body.take(base, to_write=True) for base in copied]
        body.copy_region()
        returned = (*map(body.find, ends.nodes), *updates)
        has_run = trace.node_of(flag.pack(trace, 0))
        starts, inputs = [*self._starts, has_run], [*self._inputs, has_run, *copied]
        operands = list(outliner.operands)
        module = body.finish([*inputs, *operands], returned)
        trace.erase(region.nodes)

        starts += [trace.call(torch.ops.aten.clone.default, base) for base in copied]
        mutated = [
            len(starts) + i for i, n in enumerate(operands) if n in written.values()
        ]
        operands, has_gradients = outliner.apart(operands), torch.is_grad_enabled()
        if has_gradients and (mutated or changes_size):
            has_gradients = False
            attempt.warnings.append(
                f"no gradients flow through the loop at {site}, because it writes in "
                "place or carries a tensor that changes size"
            )
        if has_gradients:
            starts = gradients.tied(trace, starts, operands)
        else:
            starts, operands = (
                gradients.detached(trace, n) for n in (starts, operands)
            )
        finals = [trace.blank_like(base) for base in copied]
        unknowns: dict[int, torch.SymInt] = {}
        tensors = [column.blank(trace, unknowns) for column in columns]
        loop = trace.add(
            torch.ops.higher_order.while_loop,
            outliner.attach(
                "while_loop_cond_graph", _test_of(module, len(columns) - 1)
            ),
            outliner.attach("while_loop_body_graph", module),
            tuple(starts),
            tuple(operands),
            **({"mutated_arg_indices": ",".join(map(str, mutated))} if mutated else {}),
        )
        trace.bind(loop, (*tensors, *finals))
        if has_gradients and first is not True:
            outputs = gradients.unless_skipped(
                trace, has_run, [*tensors, *finals], starts
            )
            tensors, finals = outputs[: len(tensors)], outputs[len(tensors) :]
        results.write_back(trace, copied, [*map(trace.node_of, finals)])
        trace.followed.update(trace.graph.nodes)
        trace.aliases.absorb(region.aliases)
        trace.forget_results()
        tensors.pop()
        merger.has_loop_ended = True
        paths = [self._origins, self._close_over_turns(ends.candidates[:-1])]
        results.link_results(trace, tensors, paths, site)
        merger.write(
            [c.unpack(t) for c, t in zip(merger.columns, tensors, strict=True)]
        )
        results.watch_copies(attempt, merger, site)

    def _close_over_turns(self, ends: list[set[Memory]]) -> list[set[Memory]]:
        """What each result may be, when turns hand their inputs on to each other."""
        for _ in ends:
            handed: dict[Memory, set[Memory]] = dict(
                zip(self._inputs, ends, strict=True)
            )
            ends = [each.union(*(handed.get(m, ()) for m in each)) for each in ends]
        return ends


def _test_of(body: GraphModule, index: int) -> GraphModule:
    """The body computes the next test, so this graph has only to hand it over."""
    graph = Graph()
    inputs = [graph.node_copy(node) for node in body.graph.find_nodes(op="placeholder")]
    flag = graph.call_function(torch.ops.aten.clone.default, (inputs[index],))
    last = next(
        node for node in reversed(body.graph.nodes) if node.op == "call_function"
    )
    flag.meta = inputs[index].meta | {"nn_module_stack": last.meta["nn_module_stack"]}
    graph.output(flag)
    return GraphModule({}, graph)


def _iterators_behind(iterator: Any) -> Iterator[Any]:
    yield iterator
    if not isinstance(iterator, types.GeneratorType):
        for part in gc.get_referents(iterator):
            for each in part if type(part) is tuple else [part]:
                if isinstance(each, Iterator | types.FunctionType):
                    is_iterator = isinstance(each, Iterator)
                    yield from _iterators_behind(each) if is_iterator else [each]


class Loops:
    def __init__(self, attempt: Attempt, branches: Branches) -> None:
        self._attempt, self._branches, self._trace = attempt, branches, attempt.trace
        self.wants_plain_index = False

    def while_(self, test: Test, body: Thunk, variables: Variables) -> None:
        def turn() -> Truth:
            body()
            return test()

        attempt, peeled = self._attempt, 0
        goes_on = test()
        while goes_on is not False:
            if isinstance(goes_on, torch.SymBool):
                site, asks_size = attempt.here(), goes_on.node.has_hint()
                try:
                    if not asks_size or attempt.may_loosen():
                        return self._loop(goes_on, turn, variables, site)
                except Refusal as refusal:
                    if asks_size:
                        attempt.warn_of_fixing(refusal)
                        attempt.lessons.fixed.add(site.location)
                    elif not isinstance(refusal, Unjoinable) or peeled == _MOST_PEELED:
                        raise _final(refusal) from refusal.__cause__
                    else:
                        peeled += 1
                        if not self._takes_a_turn(goes_on, site, refusal):
                            return None
                if asks_size and not attempt.fix(goes_on, site):
                    return None
            goes_on = turn()
        return None

    def for_(
        self,
        iterable: Iterable[Any],
        body: Callable[[Any], None],
        stop: Test | None,
        variables: Variables,
    ) -> None:
        items = as_symbolic(iterable)
        if items is not None and self._try_counted(items, body, stop, variables):
            return
        iterator = iter(iterable)
        for done, item in enumerate(iterator, 1):
            body(item)
            if stop is not None and (stopped := stop()) is not False:
                if stopped is not True:
                    self._finish(iterable, iterator, done, body, stop, variables)
                return

    def _finish(
        self,
        iterable: Iterable[Any],
        iterator: Iterator[Any],
        done: int,
        body: Callable[[Any], None],
        stop: Test,
        variables: Variables,
    ) -> None:
        """The turns that are left, once it is unknown whether the loop has stopped."""
        site, counted = self._attempt.here(), as_counted(iterable)
        if type(iterable) is itertools.count:
            self._check_unobserved(iterator, site)
            start, step = (first := next(iterator)), next(iterator) - first
            rest = Counted(None, lambda index: start + index * step)
            return self._count(rest, 0, body, stop, variables, site)
        if counted is not None and done < (length := len(counted)) - 1:
            is_short = length - done <= _MOST_UNROLLED
            outer, self.wants_plain_index = self.wants_plain_index, is_short
            try:
                if site.location not in self._attempt.lessons.fixed or not is_short:
                    self._attempt.loosened.append(site.location)
                    return self._count(
                        counted, done, body, stop, variables, site, is_short
                    )
            except Refusal as refusal:
                if not is_short:
                    raise _final(refusal) from refusal.__cause__
            finally:
                self.wants_plain_index = outer
        self._unroll(iterable, iterator, body, stop, variables, site)

    def _try_counted(
        self,
        items: Lazy,
        body: Callable[[Any], None],
        stop: Test | None,
        variables: Variables,
    ) -> bool:
        attempt, site = self._attempt, self._attempt.here()
        asks_size = items.length().node.has_hint()
        if asks_size and not attempt.may_loosen():
            return False
        for done in range(_MOST_PEELED + 1):
            try:
                self._count(items, done, body, stop, variables, site)
                break
            except Refusal as refusal:
                if not isinstance(refusal, Unjoinable) or done == _MOST_PEELED:
                    if not asks_size or done > 0:
                        raise _final(refusal) from refusal.__cause__
                    attempt.warn_of_fixing(refusal)
                    return False
                reason = refusal
            if not self._takes_a_turn(self._has_turn(items, done, stop), site, reason):
                break
            body(items.item(done))
        return True

    def _takes_a_turn(self, test: Truth, site: Site, reason: Refusal) -> bool:
        """A first turn may set up what the others keep, so it is traced by itself."""
        self._attempt.has_loop_choices = True
        return self._branches.ask_of_loop(test, site, reason)

    def _has_turn(self, items: Lazy, index: Any, stop: Test | None) -> Truth:
        length = items.length()
        has_item: Truth = length is None or index < length
        if stop is None:
            return self._trace.decide(has_item)
        test: Truth = self._branches.choose(stop(), lambda: False, lambda: has_item)
        return self._trace.decide(test)

    def _count(
        self,
        items: Lazy,
        start: int,
        body: Callable[[Any], None],
        stop: Test | None,
        variables: Variables,
        site: Site,
        is_rigid: bool = False,
    ) -> None:
        index = start

        def turn() -> Truth:
            nonlocal index
            body(items.item(index))
            index += 1
            return self._has_turn(items, index, stop)

        first = self._has_turn(items, start, stop)
        if first is False:
            return
        length = items.length()
        most = None if length is None else length - start
        self._loop(first, turn, variables, site, most, stop is None, is_rigid)

    def _loop(
        self,
        first: Truth,
        turn: Test,
        variables: Variables,
        site: Site,
        most_turns: Any = None,
        takes_all: bool = False,
        is_rigid: bool = False,
    ) -> None:
        """Leaves everything as it was, if it refuses."""
        attempt, lists = self._attempt, self._branches.lists
        if (reason := attempt.lessons.entangled.get(site)) is not None:
            raise reason
        loop = outermost = _Loop(attempt, self._branches, turn, variables, site)
        rooms = Rooms(lists, most_turns, takes_all)
        while True:
            try:
                loop.settle()
                if rooms.plan(loop.state, loop.appended):
                    loop.point.roll_back()
                    rooms.make()
                else:
                    loop.add(first, is_rigid)
                    return rooms.drop(loop.appended)
            except Regrown:
                pass
            except (Raises, Refusal) as stop:
                attempt.undo(loop.state, None, site)
                attempt.undo(outermost.state, outermost.point, site)
                if not isinstance(stop, Raises):
                    raise
                if isinstance(first, bool) or self._branches.rule_out(
                    first, stop, site
                ):
                    raise stop.error from None
                return None
            loop = _Loop(attempt, self._branches, turn, variables, site)

    def _unroll(
        self,
        iterable: Iterable[Any],
        iterator: Iterator[Any],
        body: Callable[[Any], None],
        stop: Test,
        variables: Variables,
        site: Site,
    ) -> None:
        """Each turn that is left becomes a branch."""
        self._check_unobserved(iterator, site)
        items = list(itertools.islice(iterator, _MOST_UNROLLED + 1))
        if len(items) > _MOST_UNROLLED:
            raise Refusal(
                f"this loop may end early, and has over {_MOST_UNROLLED} Python items",
                site.location,
                "each turn would become a branch of its own",
                "loop over a range or a tensor, or write it with `while`",
            )
        contents = State([iterable] if type(iterable) is list else [], Variables())
        for item in items:
            if (stopped := stop()) is True:
                break
            self._branches.choose(stopped, lambda: None, lambda: body(item), variables)  # noqa: B023
            if any(place.owner is iterable for place in contents.changes()):
                raise unjoinable("the loop changes the list that it runs over", site)

    def _check_unobserved(self, iterator: Iterator[Any], site: Site) -> None:
        """Tracing takes all the items, where eager may leave some."""
        frames = model_frames(self._attempt.entry)
        named = {id(value) for frame in frames for value in frame.f_locals.values()}
        for part in _iterators_behind(iterator):
            code = getattr(part, "gi_code", getattr(part, "__code__", None))
            runs_model = code is not None and not is_plumbing(code.co_filename)
            is_own = type(part).__module__ in ("builtins", "itertools")
            if runs_model or not is_own or (code is None and id(part) in named):
                raise Refusal(
                    "this loop may end early, and leave its iterator half used",
                    site.location,
                    "the graph has to hold every turn, so tracing takes all the items",
                    "put the items in a list first, and loop over that",
                )


def _final(refusal: Refusal) -> Refusal:
    """No branch around the loop can help by forking."""
    return Refusal(refusal.what, refusal.where, refusal.why, refusal.fix)
