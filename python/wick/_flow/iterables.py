"""What a `for` runs over, as a length and an item for each position."""

import functools
import itertools
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import nn

from wick import _C, operators
from wick._flow import frames, item_shapes
from wick._flow.checks import require, require_in_range
from wick._flow.generators import can_be_inverted
from wick._flow.sequences import Rows, as_index, is_traced, length_of, shared_rows
from wick._traced_numbers import TracedInt

_MODULE_LISTS = (nn.ModuleList, nn.Sequential, nn.ParameterList)
_DICT_VIEWS: tuple[type, ...] = (
    dict,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)
_MAX_ENTRIES = 256


class Indexed(NamedTuple):
    length: Callable[[], Any]  # It may be traced, or None for no end.
    at: Callable[[Any], Any]
    # Set if `at` needs a plain position: the most items that there can be.
    bound: Callable[[], int] | None = None

    @property
    def is_traced(self) -> bool:
        return self.bound is None and type(self.length()) is TracedInt


class TracedRange:
    """A `range` with a traced bound or step."""

    __class__ = property(lambda _: range)

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        require(_C.apply("ne", step, 0), ValueError("range() arg 3 must not be zero"))
        self.start, self.stop, self.step = start, stop, step
        self.length = _C.apply("max", -((start - stop) // step), 0)

    def _fixed(self) -> range:
        return range(self.start, self.stop, self.step)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._fixed()[index]
        require_in_range(index := as_index(index), self.length)
        return self.start + index % self.length * self.step

    def __bool__(self) -> bool:
        return bool(self.length)

    def __len__(self) -> int:
        return int(self.length)

    def __iter__(self) -> Iterator[int]:
        return iter(self._fixed())

    def __reversed__(self) -> Iterator[int]:
        return reversed(self._fixed())

    def __eq__(self, other: object) -> bool:
        return self._fixed() == (
            other._fixed() if type(other) is TracedRange else other
        )

    def __hash__(self) -> int:
        return hash(self._fixed())

    def __repr__(self) -> str:
        return repr(self._fixed())

    def __getattr__(self, name: str) -> Any:
        if name not in ("index", "count"):
            raise AttributeError(name)
        return getattr(self._fixed(), name)


class View:
    """The iterator of `enumerate`, `zip` and their like, which a `for` can index."""

    def __init__(
        self, indexed: Indexed, native: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> None:
        self.indexed = indexed
        self._make = functools.partial(native, *arguments)
        self._inner = [part for part in arguments if type(part) is View]
        self._iterator: Iterator[Any] | None = None
        self._is_spent = False

    @property
    def is_fresh(self) -> bool:
        is_used = self._is_spent or self._iterator is not None
        return not is_used and all(view.is_fresh for view in self._inner)

    def spend(self) -> None:
        self._is_spent = True
        for view in self._inner:
            view.spend()

    def __iter__(self) -> "View":
        return self

    def __next__(self) -> Any:
        if self._is_spent:
            _C.refuse(
                "the model uses an iterator again after a loop",
                "",
                "make a list of it first",
            )
        if self._iterator is None:
            self._iterator = self._make()
        return next(self._iterator)


class Generated:
    """What `make` yields for the items of a source, where some length varies."""

    def __init__(
        self, source: Any, make: Callable[[Any], Any], nests: bool = False
    ) -> None:
        """With `nests`, `make` gets one item at a time, and its count may vary too."""
        self.source, self.make, self.nests = source, make, nests
        self.is_spent = False
        self._iterator: Iterator[Any] | None = None

    @property
    def is_fresh(self) -> bool:
        return not self.is_spent and self._iterator is None

    def __iter__(self) -> "Generated":
        return self

    def __next__(self) -> Any:
        if self.is_spent:
            _C.refuse(
                "the model uses an iterator again after a loop",
                "",
                "make a list of it first",
            )
        if self._iterator is None:
            batches = zip(self.source) if self.nests else [self.source]
            self._iterator = itertools.chain.from_iterable(map(self.make, batches))
        return next(self._iterator)


def as_indexed(iterable: Any) -> Indexed | None:
    """None for what must be run through to be known, such as a generator."""
    kind = type(iterable)
    if kind is View:
        return iterable.indexed if iterable.is_fresh else None
    if kind is range or kind is TracedRange:
        length = iterable.length if kind is TracedRange else len(iterable)
        return Indexed(lambda: length, lambda i: iterable.start + i * iterable.step)
    if is_traced(iterable):
        return Indexed(lambda: length_of(iterable), lambda i: iterable[i])
    if isinstance(iterable, torch.Tensor) and iterable.dim() > 0:
        rows = iterable.size(0)
        return Indexed(lambda: rows, lambda i: iterable.select(0, i))
    iterate = getattr(kind, "__iter__", None)
    if kind in _DICT_VIEWS and len(iterable) <= _MAX_ENTRIES:
        # The body may replace a value that is still to come.
        count = len(iterable)
        return Indexed(lambda: count, lambda i: list(iterable)[i], lambda: count)
    if any(iterate is c.__iter__ for c in (str, tuple, *_MODULE_LISTS)):
        iterable = list(iterable)
    if type(iterable) is not list:
        return None
    # The body may add to the list, or make its length traced.
    return Indexed(lambda: len(iterable), lambda i: iterable[i], lambda: len(iterable))


def make_range(*bounds: Any) -> Any:
    numbers = [as_index(bound) for bound in bounds]
    if not 1 <= len(numbers) <= 3 or TracedInt not in map(type, numbers):
        return range(*numbers)
    start, stop, step = (*([0] if len(numbers) == 1 else []), *numbers, 1)[:3]
    return TracedRange(start, stop, step)


def _numbered(iterable: Any, start: Any) -> Generated:
    following = as_index(start)

    def number(items: Any) -> Iterator[Any]:
        nonlocal following
        for item in items:
            following += 1
            yield following - 1, item

    return Generated(iterable, number)


def make_map(function: Any, /, *iterables: Any) -> Any:
    source = make_zip(*iterables) if len(iterables) > 1 else next(iter(iterables), ())
    if not varies_in_length(source):
        return map(function, *iterables)
    apply: Any = itertools.starmap if len(iterables) > 1 else map
    return Generated(source, lambda items: apply(operators.callee(function), items))


def make_filter(test: Any, iterable: Any, /) -> Any:
    if not varies_in_length(iterable):
        return filter(test, iterable)
    return Generated(iterable, lambda items: filter(test, items))


def make_enumerate(iterable: Any, start: Any = 0) -> Any:
    inner = as_indexed(iterable)
    if inner is None:
        is_varying = varies_in_length(iterable)
        return _numbered(iterable, start) if is_varying else enumerate(iterable, start)
    first = as_index(start)
    indexed = inner._replace(at=lambda i: (first + i, inner.at(i)))
    return View(indexed, enumerate, (iterable, start))


def _shortest(lengths: list[Any]) -> Any:
    finite = [length for length in lengths if length is not None]
    return (
        functools.reduce(functools.partial(_C.apply, "min"), finite) if finite else None
    )


def make_zip(*iterables: Any, strict: bool = False) -> Any:
    parts = [part for part in map(as_indexed, iterables) if part is not None]
    views = [id(iterable) for iterable in iterables if type(iterable) is View]
    if len(parts) != len(iterables) or not parts or len(set(views)) != len(views):
        return zip(*iterables, strict=strict)
    # Eager complains only once the shortest has ended, which a `break` may forestall.
    lengths = [part.length() for part in parts] if strict else []
    if any(n is None or n != lengths[0] for n in lengths):
        return zip(*iterables, strict=strict)
    bounds = [part.bound for part in parts if part.bound]
    indexed = Indexed(
        lambda: _shortest([part.length() for part in parts]),
        lambda i: tuple([part.at(i) for part in parts]),
        (lambda: min([bound() for bound in bounds])) if bounds else None,
    )
    return View(indexed, zip, iterables)


def make_reversed(sequence: Any) -> Any:
    inner = None if isinstance(sequence, View | torch.Tensor) else as_indexed(sequence)
    if inner is None:
        return reversed(sequence)
    count = inner.length()
    indexed = Indexed(
        lambda: count,
        lambda i: inner.at(count - 1 - i),
        inner.bound and (lambda: count),
    )
    return View(indexed, reversed, (sequence,))


def make_count(native: Callable[..., Any], start: Any = 0, step: Any = 1) -> Any:
    if not isinstance(start, int) or not isinstance(step, int):
        return native(start, step)
    return View(
        Indexed(lambda: None, lambda i: start + i * step), native, (start, step)
    )


def varies_in_length(iterable: Any) -> bool:
    if type(iterable) is Generated:
        return iterable.is_fresh
    indexed = as_indexed(iterable)
    return can_be_inverted(iterable) if indexed is None else indexed.is_traced


def collect(kind: type, /, *args: Any) -> Any:
    """For `list` and `tuple`."""
    if len(args) != 1 or not varies_in_length(args[0]):
        return kind(*args)
    if is_traced(args[0]):
        rows: Any = shared_rows(args[0])
    elif is_traced(items := operators.comprehension(args[0], list)):
        rows = Rows.of(items)
    else:
        return kind(items)
    return rows.as_list() if kind is list else rows.as_tuple()


def make_chain(*iterables: Any) -> Any:
    return chain_from_iterable(iterables)


def chain_from_iterable(iterables: Any, /) -> Any:
    is_plain = type(iterables) in (list, tuple)
    if not any(map(varies_in_length, iterables if is_plain else [iterables])):
        return itertools.chain.from_iterable(iterables)
    return Generated(iterables, lambda some: some[0], nests=True)


def make_product(*iterables: Any, repeat: int = 1) -> Any:
    if not any(map(varies_in_length, iterables)):
        return itertools.product(*iterables, repeat=repeat)
    pools = [x if type(x) is TracedRange else collect(tuple, x) for x in iterables]

    def after(chosen: tuple[Any, ...], rest: list[Any]) -> Any:
        if not rest:
            return iter([chosen])
        return Generated(rest[0], lambda one: after(chosen + one, rest[1:]), nests=True)

    return after((), pools * repeat)


def transposed(sequence: Any, caller: FrameType) -> Iterator[Any] | None:
    """`zip(*sequence)`, if it is traced and its items are tuples or lists."""
    shape = sequence._wick_table()[0] if is_traced(sequence) else None
    if not shape or shape[0] != "fixed" or shape[2] is not None:
        return None
    if any(
        item_shapes.is_mutable(s) or not item_shapes.count_leaves(s) for s in shape[3]
    ):
        return None
    if frames.is_unpacking(caller, after_call=True):
        is_some = _C.apply("gt", length_of(sequence), 0)
        require(is_some, ValueError("not enough values to unpack"))
    elif not sequence:
        return iter(())
    return iter([_parts_at(sequence, index) for index in range(len(shape[3]))])


def _parts_at(sequence: Any, index: int) -> Any:
    parts = operators.comprehension(sequence, lambda some: [x[index] for x in some])
    return collect(tuple, parts)
