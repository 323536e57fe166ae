"""What the operators of rewritten code mean while torch.export traces them."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import torch
from torch._subclasses import FakeTensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from wick._errors import CaptureError
from wick._export import effects, stray_tests
from wick._export.attempt import NEEDS_A_VALUE, Attempt, Lessons
from wick._export.branches import Branches, unjoinable
from wick._export.calls import Calls
from wick._export.counted import Lazy, as_symbolic, is_symbolic
from wick._export.indexing import SymbolicIndexing
from wick._export.lists import GrownList
from wick._export.loops import Loops
from wick._export.merge import Choice, describe, kind_of_number
from wick._export.signals import Entangled, Refusal, Restart
from wick._export.state import UNBOUND, State
from wick._export.trace import Checkpoint, Trace
from wick._semantics import Semantics, Thunk, Variables, current, using

_MOST_ATTEMPTS = 64
_INDEXED = (
    list,
    tuple,
    torch.nn.ModuleList,
    torch.nn.Sequential,
    torch.nn.ParameterList,
)

# These hand the functions that they are given to Dynamo.
_COMPILING = ("torch._higher_order_ops", "torch.nn.attention.flex_attention")


class Rewrites(Protocol):
    def notice(self, called: Any) -> None:
        """Is shown each callee, to rewrite it in time."""

    def paused(self) -> AbstractContextManager[None]:
        """A scope in which all functions have their own code."""


class _Indexed:
    def __init__(self, find: Callable[[Any], Any]) -> None:
        self._find = find

    def __getitem__(self, index: Any) -> Any:
        return self._find(index)


class Tracing(Semantics):
    """For one attempt."""

    def __init__(self, attempt: Attempt, rewrites: Rewrites) -> None:
        self._attempt, self._rewrites = attempt, rewrites
        self._branches = Branches(attempt)
        self._loops = Loops(attempt, self._branches)
        self._calls = Calls(attempt, self._branches, self._collect)
        self._truth, self._choose = self._calls.truth, self._branches.choose

    def if_(
        self, test: Thunk, body: Thunk, orelse: Thunk | None, variables: Variables
    ) -> None:
        self._choose(self._truth(test()), body, orelse or (lambda: None), variables)

    def while_(self, test: Thunk, body: Thunk, variables: Variables) -> None:
        self._loops.while_(lambda: self._truth(test()), body, variables)

    def for_(
        self,
        iterable: Iterable[Any],
        body: Callable[[Any], None],
        stop: Thunk | None,
        variables: Variables,
    ) -> None:
        stops = None if stop is None else lambda: self._truth(stop())
        self._loops.for_(iterable, body, stops, variables)

    def if_exp(self, test: Thunk, body: Thunk, orelse: Thunk) -> Any:
        return self._choose(self._truth(test()), body, orelse)

    def and_(self, operands: Sequence[Thunk]) -> Any:
        value = operands[0]()
        if len(operands) == 1:
            return value
        rest = functools.partial(self.and_, operands[1:])
        return self._choose(self._truth(value), rest, lambda: _as_known(value, False))

    def or_(self, operands: Sequence[Thunk]) -> Any:
        value = operands[0]()
        if len(operands) == 1:
            return value
        rest = functools.partial(self.or_, operands[1:])
        return self._choose(self._truth(value), lambda: _as_known(value, True), rest)

    def both(self, operands: Sequence[Thunk]) -> Any:
        return self.and_([self._tested(operand) for operand in operands])

    def either(self, operands: Sequence[Thunk]) -> Any:
        return self.or_([self._tested(operand) for operand in operands])

    def _tested(self, operand: Thunk) -> Thunk:
        return lambda: self._truth(operand())

    def not_(self, operand: Any) -> Any:
        return torch.sym_not(self._truth(operand))

    def comprehension(
        self,
        iterable: Iterable[Any],
        make: Callable[[Iterable[Any]], list[Any]],
        flatten: bool,
    ) -> Any:
        if as_symbolic(iterable) is None:
            return super().comprehension(iterable, make, flatten)
        items: list[Any] = []

        def body(item: Any) -> None:
            for made in make([item]):
                items.extend(made if flatten else [made])

        self._loops.for_(iterable, body, None, Variables(lambda: items))
        return self.read(items)

    def _collect(self, items: Iterable[Any]) -> Any:
        return self.comprehension(items, list, False)

    def generator(
        self, iterable: Iterable[Any], make: Callable[[Iterable[Any]], Iterable[Any]]
    ) -> Any:
        if as_symbolic(iterable) is None:
            return make(iterable)
        return self.comprehension(iterable, lambda part: list(make(part)), False)

    def function(self, body: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        return self._branches.call(body, arguments, lambda: self.read(body(*arguments)))

    def callee(self, called: Any) -> Any:
        if (stand_in := self._calls.find_stand_in(called)) is not None:
            return stand_in
        return _prepare(self._rewrites, called)

    def indexable(self, container: Any) -> Any:
        if type(container) is dict:
            return _Indexed(functools.partial(self._look_up, container))
        if not isinstance(container, _INDEXED) or self._loops.wants_plain_index:
            return container
        return _Indexed(functools.partial(self._index, container))

    def _look_up(self, table: dict[Any, Any], key: Any) -> Any:
        if not isinstance(key, torch.SymInt):
            return table[int(key) if isinstance(key, torch.SymBool) else key]
        site = self._attempt.here()
        reason = unjoinable("the key picks one of several Python objects", site)
        for each in [each for each in table if isinstance(each, int)]:
            if self._branches.ask(key == each, site, reason):
                return table[each]
        raise self.raised(KeyError("a key that is known only at run time"))

    def _index(self, container: Any, index: Any) -> Any:
        if isinstance(index, torch.Tensor) and not index.is_floating_point():
            index = index.item()
        if not is_symbolic(index) or index.node.has_hint():
            return container[index]
        attempt, length = self._attempt, len(container)
        site = attempt.here()
        reason = unjoinable("the index picks one of several Python objects", site)
        for test in (index >= -length, index < length):
            if isinstance(test := attempt.trace.decide(test), torch.SymBool):
                attempt.trace.require(test, True, "IndexError: index out of range")
        position, low, high = index % length, 0, length
        while high - low > 1:
            middle = (low + high) // 2
            is_lower = self._branches.ask(position < middle, site, reason)
            low, high = (low, middle) if is_lower else (middle, high)
        return container[low]

    def read(self, value: Any) -> Any:
        if not isinstance(value, Choice):
            return value
        attempt, site = self._attempt, value.site
        options = []
        for flag, option in value.options:
            flag = attempt.trace.decide(flag)
            if option is UNBOUND:
                message = "a variable is read on a path that has not assigned it"
                if flag is True:
                    raise self.raised(UnboundLocalError(message))
                if isinstance(flag, torch.SymBool):
                    where = attempt.here()
                    attempt.trace.require(flag, False, f"{message} ({where})")
            elif flag is not False:
                options.append((flag, option))
        if len(options) == 1:
            return options[0][1]
        kinds = " or ".join(describe(option) for _, option in options)
        reason = unjoinable(f"a variable that it sets may be {kinds}", site)
        for index, (flag, option) in enumerate(options[:-1]):
            if value.from_loop and index == 0 and option is value.options[0][1]:
                attempt.has_loop_choices = True
                if not self._branches.ask_of_loop(torch.sym_not(flag), site, reason):
                    return option
            elif self._branches.ask(flag, site, reason):
                return option
        return options[-1][1]

    def raised(self, exception: Any) -> Any:
        if isinstance(exception, type) and issubclass(exception, BaseException):
            exception = exception()
        self._attempt.raised.append(exception)
        return exception

    def identical(self, a: Any, b: Any) -> Any:
        """`a is b`, where either may stand for a value that came out of a subgraph."""
        trace, pair = self._attempt.trace, (a, b)
        if all(kind_of_number(each) is bool for each in pair):
            return self._choose(a, lambda: b, lambda: torch.sym_not(b))
        if a is not b and all(isinstance(each, FakeTensor) for each in pair):
            memories = (effects.memory_of(trace.node_of(each)) for each in pair)
            if (site := trace.aliases.find_link(*memories)) is not None:
                why = "it hands on a tensor that is compared with `is`"
                raise Entangled(site, why, "set a flag where the tensor is replaced")
        return a is b

    def _answer(self, value: Any) -> bool | None:
        if current() is not self:
            return None
        site = self._attempt.here()
        reason = unjoinable("wick could not rewrite this test", site)
        return self._branches.ask(self._truth(value), site, reason)

    def run(self, body: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """The outermost function."""
        attempt, trace = self._attempt, self._attempt.trace
        attempt.lessons.forking.add(body.__code__)
        with SymbolicIndexing(), stray_tests.answered_by(self._answer):
            result = self.function(body, arguments)
        trace.catch_up()
        for value in State([result], Variables()).values():
            if isinstance(value, torch.Tensor) and value in trace.tracer.tensor_tracker:
                trace.check_not_erased(trace.node_of(value))
                trace.aliases.read(trace.node_of(value))
            elif isinstance(value, Lazy):
                raise Refusal(
                    "the model returns a sequence whose length can vary",
                    value.key[0]
                    if isinstance(value, GrownList)
                    else attempt.here().location,
                    "an exported program has a fixed number of results",
                    "return torch.stack or torch.cat of it",
                )
        if (site := attempt.find_changed_copy()) is not None:
            raise Entangled(
                site,
                "it hands on a list or an object that is also known by another name, "
                "and one of the two is changed later",
                "hand on a copy of it",
            )
        return result


def _as_known(value: Any, truth: bool) -> Any:
    return truth if isinstance(value, torch.SymBool) else value


def _prepare(rewrites: Rewrites, called: Any) -> Any:
    def call_as_written(*args: Any, **kwargs: Any) -> Any:
        with rewrites.paused(), using(Semantics()):
            return called(*args, **kwargs)

    # Dynamo cannot follow rewritten code.
    if str(getattr(called, "__module__", "")).startswith(_COMPILING):
        return call_as_written
    rewrites.notice(called)
    return called


class AsWritten(Semantics):
    """Python's own, for one statement. The functions that it calls are not affected."""

    def __init__(self, outer: Semantics) -> None:
        self._outer = outer

    def function(self, body: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        with using(self._outer):
            return self._outer.function(body, arguments)

    def callee(self, called: Any) -> Any:
        self._outer.callee(called)
        return called

    def read(self, value: Any) -> Any:
        return self._outer.read(value)

    def raised(self, exception: Any) -> Any:
        return self._outer.raised(exception)


class Waiting(Semantics):
    """Python's own, until a rewritten function is called under export's tracer."""

    def __init__(self, rewrites: Rewrites, in_place: bool) -> None:
        self._rewrites, self._in_place = rewrites, in_place

    def callee(self, called: Any) -> Any:
        return _prepare(self._rewrites, called)

    # A lambda, which does not call `function`, may be the first to need the tracer.
    def if_exp(self, test: Thunk, body: Thunk, orelse: Thunk) -> Any:
        return self._evaluate("if_exp", test, body, orelse)

    def and_(self, operands: Sequence[Thunk]) -> Any:
        return self._evaluate("and_", operands)

    def or_(self, operands: Sequence[Thunk]) -> Any:
        return self._evaluate("or_", operands)

    def _evaluate(self, operator: str, *operands: Any) -> Any:
        def body(*operands: Any) -> Any:
            semantics = super(Waiting, self) if current() is self else current()
            return getattr(semantics, operator)(*operands)

        return self.function(body, operands)

    def function(self, body: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        mode = get_proxy_mode()
        fake_mode = None if mode is None else torch._guards.detect_fake_mode()
        if mode is None or fake_mode is None or fake_mode.shape_env is None:
            return body(*arguments)
        if (trace := getattr(mode.tracer, "_wick_trace", None)) is None:
            trace = Trace(mode.tracer, fake_mode)
            _follow_to_the_end(trace)
        try:
            # Looking at the model's objects may call their rewritten methods.
            with using(Semantics()):
                return self._trace(trace, body, arguments)
        except Refusal as refusal:
            raise CaptureError(str(refusal)) from refusal.__cause__

    def _trace(self, trace: Trace, body: Callable[..., Any], arguments: Any) -> Any:
        lessons = Lessons(self._in_place)
        lasting, point = _find_lasting(body, arguments), Checkpoint(trace)
        for _ in range(_MOST_ATTEMPTS):
            attempt = Attempt(trace, lessons, lasting, body, Waiting._trace.__code__)
            try:
                with using(semantics := Tracing(attempt, self._rewrites)):
                    result = semantics.run(body, arguments)
            except (Restart, Entangled, Refusal, Exception) as error:
                lasting.restore()
                _learn(attempt, error)
            else:
                attempt.emit_warnings()
                return result
            attempt.undo(lasting, point, attempt.here())
        raise Refusal(
            f"the model was traced {_MOST_ATTEMPTS} times without success",
            attempt.here().location,
            "too many of its branches cannot be joined where they end",
            "give variables the same structure, dtype and rank on both sides",
        )


def _find_lasting(body: Callable[..., Any], arguments: Sequence[Any]) -> State:
    roots = [body, *arguments]
    named = dict(zip(body.__code__.co_varnames, arguments, strict=False))
    state = State(roots, Variables(), **named)
    recurrent = [each for each in state.values() if isinstance(each, torch.nn.RNNBase)]
    # Each would do this at its first call, which may be on a side or in a loop.
    for module in recurrent:
        module._update_flat_weights()
    return State(roots, Variables(), **named) if recurrent else state


def _learn(attempt: Attempt, error: BaseException) -> None:
    """Changes how the next attempt will go, or raises."""
    lessons = attempt.lessons
    if isinstance(error, Restart):
        return
    if isinstance(error, Entangled):
        if error.site not in lessons.entangled:
            lessons.entangled[error.site] = error.refusal
            return
        error = error.refusal
    if isinstance(error, NEEDS_A_VALUE):
        error = attempt.failure(error)
    may_expect_turns = attempt.has_loop_choices and not lessons.expects_turns
    if isinstance(error, Refusal) and may_expect_turns:
        lessons.expects_turns = True
        return
    loose = [location for location in attempt.loosened if location not in lessons.fixed]
    if isinstance(error, Refusal):
        # Later ones may come from what was given up to get past the first.
        error = lessons.first_refusal = lessons.first_refusal or error
    if not loose or any(error is each for each in attempt.raised):
        raise error
    lessons.fixed.add(loose[-1])


def _follow_to_the_end(trace: Trace) -> None:
    """Code that was not rewritten may go on after the last rewritten function."""
    tracer, graph, create_node = trace.tracer, trace.graph, trace.graph.create_node

    def create_checked_node(*args: Any, **kwargs: Any) -> Any:
        node = create_node(*args, **kwargs)
        if node.op == "output":
            del vars(graph)["create_node"], tracer._wick_trace
            try:
                trace.finish()
            except Entangled as entangled:
                raise CaptureError(str(entangled.refusal)) from None
        return node

    vars(graph)["create_node"], tracer._wick_trace = create_checked_node, trace
