"""Looks for sizes of the inputs on which a graph runs, without knowing its operators.

A program holds no example, and PyTorch needs one to lower it. Sizes that do not suit
can make that fail, and change nothing else.
"""

import dataclasses
import operator
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.experimental import _config as shape_config
from torch.fx.node import map_aggregate, map_arg

aten = torch.ops.aten
higher_order = torch.ops.higher_order

_MOST_STEPS = 200_000  # Nodes that are run, in all trials.
_MOST_DETOURS = 6
_FIRST_SIZES = (2, 3, 8, 12, 16, 20)  # By dimension.
_FACTORS = (2, 4, 8, 16, 32)
_LARGEST = 1 << 16
_COMPARISONS = tuple(getattr(operator, n) for n in ("eq", "ne", "lt", "le", "gt", "ge"))
_KEEP_NUMBER = (aten.clone.default, aten.detach.default, aten.contiguous.default)

# Stands for whatever depends on a tensor's numbers.
_UNKNOWN = object()


@dataclasses.dataclass(frozen=True)
class Shape:
    sizes: tuple[int, ...]
    dtype: torch.dtype
    number: Any = _UNKNOWN  # For a number that was made a tensor.


class Variable(NamedTuple):
    name: str
    dim: int


Sizes = dict[Variable, int]
InputsFor = Callable[[Sizes], list[Any]]


class _Failure(Exception):
    def __init__(self, node: Node, message: str, numbers: list[int]) -> None:
        super().__init__(message)
        self.node = node
        self.numbers = [*map(int, re.findall(r"\d+", message)), *numbers]


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_aggregate(value, found.append)
    return found


def _on_meta(value: Any) -> Any:
    if isinstance(value, Shape):
        return torch.empty(value.sizes, dtype=value.dtype, device="meta")
    return torch.device("meta") if isinstance(value, torch.device) else value


def _as_shape(value: Any) -> Any:
    is_tensor = isinstance(value, torch.Tensor)
    return Shape(tuple(value.shape), value.dtype) if is_tensor else value


def _sizes_around(node: Node, values: dict[Node, Any]) -> list[int]:
    shapes = (values[operand] for operand in node.all_input_nodes)
    return [size for x in shapes if isinstance(x, Shape) for size in x.sizes]


class _Runner:
    """Runs graphs on shapes alone."""

    def __init__(self) -> None:
        self.steps = 0
        self.excused: set[Node] = set()  # No sizes were found that suit them.
        # The latest comparisons, which a failing assertion is likely to be about.
        self.recent: deque[tuple[Any, Any]] = deque(maxlen=8)
        self._outcomes: dict[str, Any] = {}

    def run(self, graph: Graph, owner: Any, inputs: Any, is_sure: bool) -> Any:
        """A side that may not be taken is still traced, but asserts nothing."""
        values: dict[Node, Any] = {}
        inputs = iter(inputs)
        for node in graph.nodes:
            self.steps += 1
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "placeholder":
                values[node] = next(inputs)
            elif node.op == "get_attr":
                values[node] = getattr(owner, node.target)
            else:
                outcome = self._call(node.target, args, kwargs, is_sure)
                has_failed = isinstance(outcome, Exception)
                if node.target in _COMPARISONS:
                    self.recent.append((args, outcome))
                if has_failed and node not in self.excused:
                    raise self._failure(node, outcome, values)
                values[node] = _UNKNOWN if has_failed else outcome
        raise AssertionError("a graph ends in its output")

    def _failure(self, node: Node, error: Any, values: dict[Node, Any]) -> _Failure:
        if node.target is not aten._assert_async.msg:
            return _Failure(node, str(error), _sizes_around(node, values))
        answers = [answer is True for _, answer in self.recent]
        numbers = [
            n for args, _ in reversed(self.recent) for n in args if type(n) is int
        ]
        return _Failure(node, str(answers), numbers)

    def _call(self, target: Any, args: Any, kwargs: Any, is_sure: bool) -> Any:
        if target is higher_order.cond:
            test, *sides, operands = args
            known = getattr(test, "number", _UNKNOWN)
            first, second = (
                self.run(side.graph, side, operands, is_sure and known is taken)
                for side, taken in zip(sides, (True, False), strict=True)
            )
            if known is _UNKNOWN:
                return _forget(max(first, second, key=_fullness))
            return first if known else second
        if target is higher_order.while_loop:
            _, body, carried, others = args
            return _forget(self.run(body.graph, body, (*carried, *others), is_sure))
        if target is higher_order.wrap_with_autocast:
            return self.run(args[4].graph, args[4], args[5:], is_sure)
        if target is aten._assert_async.msg:
            fails = is_sure and getattr(args[0], "number", None) is False
            return ValueError(args[1]) if fails else None
        return self._call_operator(target, args, kwargs)

    def _call_operator(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is operator.getitem and args[0] is not _UNKNOWN:
            return args[0][args[1]] if args[1] < len(args[0]) else IndexError("pieces")
        if any(leaf is _UNKNOWN for leaf in _leaves((args, kwargs))):
            is_box = target is aten.scalar_tensor.default
            return Shape((), kwargs.get("dtype", torch.float32)) if is_box else _UNKNOWN
        if target is aten.scalar_tensor.default:
            return Shape((), kwargs.get("dtype", torch.float32), args[0])
        if target is aten.item.default:
            return _number_in(args[0])
        if target in _KEEP_NUMBER:
            return args[0]
        key = repr((target, args, kwargs))
        if key not in self._outcomes:
            self._outcomes[key] = _try_on_meta(target, args, kwargs)
        return self._outcomes[key]


def _number_in(shape: Shape) -> Any:
    """Guesses one that depends on data, unless it decides a branch."""
    if shape.number is not _UNKNOWN or shape.dtype == torch.bool:
        return shape.number
    return 1.0 if shape.dtype.is_floating_point else 1


def _fullness(values: Any) -> int:
    """A side that leaves a variable unset gives an empty tensor for it."""
    return sum(isinstance(v, Shape) and 0 not in v.sizes for v in values)


def _forget(values: Any) -> Any:
    return [Shape(v.sizes, v.dtype) if isinstance(v, Shape) else v for v in values]


def _try_on_meta(target: Any, args: Any, kwargs: Any) -> Any:
    try:
        args, kwargs = map_aggregate((args, kwargs), _on_meta)
        with torch.device("meta"):
            return map_aggregate(target(*args, **kwargs), _as_shape)
    except Exception as error:
        needs_numbers = "meta" in str(error).lower().replace("metadata", "")
        return (
            _UNKNOWN
            if needs_numbers or isinstance(error, NotImplementedError)
            else error.with_traceback(None)
        )


def _moves(sizes: Sizes, numbers: list[int]) -> Iterator[Sizes]:
    """Sizes of 1 come last, since lowering would fix them."""
    groups = [[v for v in sizes if v.dim == dim] for dim in {v.dim for v in sizes}]
    groups.reverse()
    groups.append([v for v in sizes if v.dim >= 2])
    groups += [[v] for v in reversed(sizes)]
    groups = [g for i, g in enumerate(groups) if g and g not in groups[:i]]
    wanted = [n for n in dict.fromkeys(numbers) if 1 < n <= _LARGEST]
    for number in wanted:
        yield from (sizes | dict.fromkeys(group, number) for group in groups)
    gaps = {a - b for a in wanted[:4] for b in wanted[:4]} - {0}
    for gap in sorted(gaps, key=abs):
        yield from (sizes | {v: sizes[v] + gap} for v in sizes if sizes[v] + gap > 1)
    for factor in _FACTORS:
        for group in groups:
            yield sizes | {v: min(sizes[v] * factor, _LARGEST) for v in group}
    yield from (sizes | dict.fromkeys(group, 1) for group in groups)


class _Search:
    def __init__(self, graph: Graph, owner: Any, inputs_for: InputsFor) -> None:
        self._graph, self._owner, self._inputs_for = graph, owner, inputs_for
        self._runner = _Runner()

    def run(self, sizes: Sizes) -> Sizes:
        reached, failure = self._attempt(sizes)
        while failure is not None and self._runner.steps < _MOST_STEPS:
            if (better := self._get_past(sizes, reached, failure)) is not None:
                sizes = better
            else:
                self._runner.excused.add(failure.node)
            reached, failure = self._attempt(sizes)
        return sizes

    def _attempt(self, sizes: Sizes) -> tuple[int, _Failure | None]:
        before, failure = self._runner.steps, None
        try:
            self._runner.run(self._graph, self._owner, self._inputs_for(sizes), True)
        except _Failure as error:
            failure = error
        return self._runner.steps - before, failure

    def _get_past(self, start: Sizes, stop: int, first: _Failure) -> Sizes | None:
        """A move that only changes the message may be the first of two."""
        pending, seen = deque([(start, first)]), {str(first)}
        limit = min(self._runner.steps + _MOST_STEPS // 4, _MOST_STEPS)
        while pending:
            start, cause = pending.popleft()
            for sizes in _moves(start, [*cause.numbers, *start.values()]):
                reached, failure = self._attempt(sizes)
                if failure is None or reached > stop:
                    return sizes
                if self._runner.steps >= limit:
                    return None
                is_new = reached == stop and str(failure) not in seen
                if is_new and len(seen) <= _MOST_DETOURS:
                    seen.add(str(failure))
                    pending.append((sizes, failure))
        return None


def find_sizes(
    graph: Graph, owner: Any, variables: list[Variable], inputs_for: InputsFor
) -> Sizes:
    """Changes a few sizes at a time, mostly to numbers that an error names."""
    first = {v: _FIRST_SIZES[min(v.dim, len(_FIRST_SIZES) - 1)] for v in variables}
    with (
        warnings.catch_warnings(action="ignore"),
        shape_config.patch(meta_nonzero_assume_all_nonzero=True),  # type: ignore[attr-defined]
    ):
        return _Search(graph, owner, inputs_for).run(first)
