"""Stands in for the functions that would ask a symbolic value for a plain one."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from wick._export import counted
from wick._export.attempt import Attempt
from wick._export.branches import Branches
from wick._export.counted import Counted, Lazy, as_counted, as_symbolic, is_symbolic
from wick._export.lists import GrownList
from wick._export.merge import kind_of_number
from wick._export.trace import SYMBOLIC, Truth

# A stand-in returns this to have the function itself called.
_PLAIN: Any = object()

_ELEMENTWISE = ("cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt", "tanh")
_PREDICATES = ("isfinite", "isinf", "isnan")


def _is_unknown(value: Any) -> bool:
    return isinstance(value, (torch.Tensor, *SYMBOLIC))


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


class Calls:
    def __init__(
        self, attempt: Attempt, branches: Branches, collect: Callable[[Any], Any]
    ) -> None:
        """`collect` makes a list of a sequence's items, in a loop of the graph."""
        self._collect = collect
        self._attempt, self._branches, self._trace = attempt, branches, attempt.trace
        # Export replaces `min` and `max` while it traces, so this cannot be a constant.
        table: dict[Any, Callable[..., Any]] = {
            all: functools.partial(self._any, False),
            any: functools.partial(self._any, True),
            bool: self._bool,
            enumerate: self._enumerate,
            float: self._float,
            int: self._int,
            isinstance: self._isinstance,
            len: self._len,
            builtins.max: functools.partial(self._extreme, torch.sym_max, torch.amax),
            builtins.min: functools.partial(self._extreme, torch.sym_min, torch.amin),
            range: self._range,
            reversed: self._reversed,
            sum: self._sum,
            type: self._type,
            zip: self._zip,
            math.ceil: functools.partial(self._rounded, math.ceil),
            math.floor: functools.partial(self._rounded, math.floor),
            torch.allclose: self._allclose,
            torch.equal: self._equal,
            torch.as_tensor: self._tensor,
            torch.cat: self._cat,
            torch.concat: self._cat,
            torch.cond: self._cond,
            torch.stack: self._stack,
            torch.tensor: self._tensor,
        }
        for name in (*_ELEMENTWISE, *_PREDICATES):
            table[getattr(math, name)] = functools.partial(self._math, name)
        self._functions = {id(function): each for function, each in table.items()}
        reducers = all, any, max, min, sum, torch.cat, torch.stack, torch.tensor
        self._reducers = set(map(id, reducers))
        self._methods: dict[str, Callable[..., Any]] = {
            "allclose": self._allclose,
            "equal": self._equal,
            "split": self._split,
            "tolist": self._tolist,
            "unbind": self._unbind,
        }

    def truth(self, value: Any) -> Truth:
        if isinstance(value, torch.Tensor):
            value = (value if value.dtype == torch.bool else value != 0).item()
        elif isinstance(value, Lazy):
            value = value.length() > 0
        elif isinstance(value, torch.SymInt | torch.SymFloat):
            value = value != 0
        if isinstance(value, torch.SymBool):
            return self._trace.decide(value)
        return bool(value)

    def find_stand_in(self, called: Any) -> Callable[..., Any] | None:
        stand_in = self._functions.get(id(called))
        if stand_in is None:
            owner = getattr(called, "__self__", None)
            if (
                not isinstance(owner, torch.Tensor)
                or called.__name__ not in self._methods
            ):
                return None
            stand_in = functools.partial(self._methods[called.__name__], owner)

        def call(*args: Any, **kwargs: Any) -> Any:
            if id(called) in self._reducers and args and isinstance(args[0], Counted):
                args = (self._collect(args[0]), *args[1:])
            result = stand_in(*args, **kwargs)
            if result is not _PLAIN:
                return result
            args = tuple(list(a) if isinstance(a, Counted) else a for a in args)
            return called(*args, **kwargs)

        return call

    def _lazy(self, count: Any, make: Callable[[Any], Any], kind: type) -> Any:
        if not is_symbolic(count):
            return _PLAIN
        if count.node.has_hint() and not self._attempt.may_loosen():
            return _PLAIN
        return Counted(count, make, kind)

    def _bool(self, value: Any = False, /) -> Any:
        return self.truth(value)

    def _int(self, value: Any = 0, /, *rest: Any, **keywords: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.long().item()
        if not isinstance(value, SYMBOLIC) or not self._may_stay(value):
            return _PLAIN
        is_bool = isinstance(value, torch.SymBool)
        return torch.sym_ite(value, 1, 0) if is_bool else torch.sym_int(value)

    def _float(self, value: Any = 0.0, /) -> Any:
        if isinstance(value, torch.Tensor):
            return value.double().item()
        if not isinstance(value, SYMBOLIC) or not self._may_stay(value):
            return _PLAIN
        is_bool = isinstance(value, torch.SymBool)
        return torch.sym_float(torch.sym_ite(value, 1, 0) if is_bool else value)

    def _may_stay(self, number: Any) -> bool:
        return not number.node.has_hint() or self._attempt.may_loosen()

    def _len(self, value: Any, /) -> Any:
        items = as_symbolic(value)
        return (
            items.length()
            if items is not None and self._may_stay(items.length())
            else _PLAIN
        )

    def _isinstance(self, value: Any, kinds: Any, /) -> Any:
        if isinstance(value, Lazy):
            return issubclass(value.kind, kinds)
        if isinstance(value, SYMBOLIC):
            return isinstance(value, kinds) or issubclass(
                kind_of_number(value) or int, kinds
            )
        return _PLAIN

    def _type(self, *args: Any, **keywords: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], Lazy):
            return args[0].kind
        return (len(args) == 1 and kind_of_number(args[0])) or _PLAIN

    def _extreme(self, pair: Any, reduce: Any, *args: Any, **keywords: Any) -> Any:
        if keywords or not args:
            return _PLAIN
        if len(args) == 1 and isinstance(items := args[0], GrownList):
            found = reduce(self._filled(items).stacked())
            return found.item() if isinstance(items.item_kind, type) else found
        values = args[0] if len(args) == 1 and type(args[0]) in (list, tuple) else args
        is_symbolic = any(isinstance(value, SYMBOLIC) for value in values)
        if is_symbolic and all(kind_of_number(v) in (int, float) for v in values):
            return functools.reduce(pair, values)
        return _PLAIN

    def _any(self, decisive: bool, items: Any, /) -> Any:
        if isinstance(items, GrownList):
            items = items.stacked()
        if isinstance(items, torch.Tensor) and items.dim() == 1:
            return self.truth(items.any() if decisive else items.all())
        result: Truth = not decisive
        for item in items:
            test = self.truth(item)
            if test is decisive:
                return decisive
            sides = (lambda: decisive), (lambda: result)  # noqa: B023
            result = self._branches.choose(test, *(sides if decisive else sides[::-1]))
        return result

    def _allclose(self, *args: Any, **keywords: Any) -> Truth:
        return self.truth(torch.isclose(*args, **keywords).all())

    def _equal(self, a: torch.Tensor, b: torch.Tensor, /) -> Any:
        if a.dim() != b.dim():
            return False

        def compare(dim: int) -> Any:
            if dim == a.dim():
                return self.truth((a == b).all())
            is_equal = a.size(dim) == b.size(dim)
            return self._branches.choose(
                is_equal, lambda: compare(dim + 1), lambda: False
            )

        return compare(0)

    def _filled(self, items: GrownList) -> GrownList:
        message = "a list that is empty cannot be stacked, joined or reduced"
        if (test := self.truth(items)) is False:
            raise RuntimeError(message)
        if isinstance(test, torch.SymBool):
            self._trace.require(test, True, message)
        return items

    def _sum(self, items: Any, /, start: Any = 0) -> Any:
        if isinstance(items, GrownList):
            if isinstance(items.item_kind, type):
                return start + items.stacked().sum().item()
            items = self._filled(items).stacked()
            dtype = torch.int64 if items.dtype == torch.bool else items.dtype
            return start + items.sum(0, dtype=dtype)
        return _PLAIN

    def _stack(self, tensors: Any = (), dim: int = 0, **keywords: Any) -> Any:
        if not isinstance(tensors, GrownList) or keywords:
            return _PLAIN
        stacked = self._filled(tensors).stacked().movedim(0, dim)
        return stacked.clone(memory_format=torch.contiguous_format)

    def _cat(self, tensors: Any = (), dim: int = 0, **keywords: Any) -> Any:
        if not isinstance(tensors, GrownList) or keywords:
            return _PLAIN
        return self._filled(tensors).joined(dim)

    def _tensor(self, data: Any = (), *args: Any, **keywords: Any) -> Any:
        if (
            not isinstance(data, GrownList)
            or args
            or keywords.keys() - {"dtype", "device"}
        ):
            return _PLAIN
        dtype = keywords.get("dtype")
        if dtype is None and data.item_kind is float:
            dtype = torch.get_default_dtype()
        elif dtype is None:
            self._filled(data)  # An empty list would give floats.
        return data.stacked().to(keywords.get("device"), dtype, copy=True)

    def _range(self, *args: Any) -> Any:
        args = tuple(map(_number, args))
        unknown = list(filter(is_symbolic, args))
        if not unknown or not all(map(self._may_stay, unknown)):
            return range(*args)
        start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        return counted.count_range(start, stop, step)

    def _enumerate(self, iterable: Any, start: Any = 0) -> Any:
        if (items := as_symbolic(iterable)) is None:
            return _PLAIN
        return self._lazy(
            items.length(), lambda i: (start + i, items.item(i)), enumerate
        )

    def _reversed(self, iterable: Any, /) -> Any:
        if (items := as_symbolic(iterable)) is None:
            return _PLAIN
        if isinstance(iterable, torch.Tensor):
            return _PLAIN  # It is a flipped copy.
        return self._lazy(items.length(), counted.reverse(items).make, reversed)

    def _zip(self, *iterables: Any, strict: bool = False) -> Any:
        parts = [part for part in map(as_counted, iterables) if part is not None]
        lengths = [part.length() for part in parts]
        if len(parts) < len(iterables) or not any(map(is_symbolic, lengths)):
            return _PLAIN
        for length in lengths[1:] if strict else ():
            torch._check(length == lengths[0])
        count = functools.reduce(torch.sym_min, lengths)
        return self._lazy(count, lambda i: tuple(part.item(i) for part in parts), zip)

    def _unbind(self, tensor: torch.Tensor, dim: int = 0) -> Any:
        return self._lazy(tensor.size(dim), lambda i: tensor.select(dim, i), tuple)

    def _split(self, tensor: torch.Tensor, split_size: Any, dim: int = 0) -> Any:
        if isinstance(split_size, Counted):
            return tensor.split(list(split_size), dim)
        if type(split_size) is not int or split_size <= 0:
            return _PLAIN
        length = tensor.size(dim)

        def piece(index: Any) -> torch.Tensor:
            start = index * split_size
            return tensor.narrow(dim, start, torch.sym_min(split_size, length - start))

        if not is_symbolic(length):
            return _PLAIN
        if isinstance(test := self._trace.decide(length > 0), torch.SymBool):
            self._trace.require(
                test, True, "split() was exported for a tensor with items"
            )
        return self._lazy((length + split_size - 1) // split_size, piece, tuple)

    def _tolist(self, tensor: torch.Tensor) -> Any:
        if tensor.dim() == 0 or not is_symbolic(tensor.size(0)):
            return _PLAIN
        copy = tensor.clone()
        return self._lazy(copy.size(0), lambda i: copy.select(0, i).tolist(), list)

    def _rounded(self, function: Callable[[Any], Any], value: Any, /) -> Any:
        return function(_number(value))

    def _math(self, name: str, value: Any, /, *rest: Any) -> Any:
        if rest or not _is_unknown(value):
            return _PLAIN
        if isinstance(value, SYMBOLIC):
            if not self._may_stay(value):
                return _PLAIN
            if name == "sqrt" and value.node.has_hint():
                return torch.sym_sqrt(torch.sym_float(value))
            value = torch.ops.aten.scalar_tensor.default(value, dtype=torch.float64)
        value = value.double()
        result = getattr(torch, name)(value)
        if name in _ELEMENTWISE:
            is_defined = self.truth(result.isfinite() | ~value.isfinite())
            if isinstance(is_defined, torch.SymBool):
                self._trace.require(
                    is_defined, True, f"math.{name}: domain or range error"
                )
        return result.item()

    def _cond(self, pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
        """Dynamo, which `torch.cond` would call, cannot follow rewritten code."""
        return self._branches.choose(
            self.truth(pred), lambda: true_fn(*operands), lambda: false_fn(*operands)
        )
