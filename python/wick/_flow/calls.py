"""What a call in rewritten code calls instead, so that its answer stays traced."""

import functools
import itertools
import math
import operator
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import torch

from wick import _C, operators
from wick._flow import iterables, numbers, plain_arguments, sequences, tensors
from wick._flow.explorer import Explorer
from wick._flow.frames import raise_for_model
from wick._flow.iterables import TracedRange, varies_in_length
from wick._traced_numbers import TracedNumber
from wick._traced_tensor import TracedTensor


def _length(sized: Any, /) -> Any:
    if isinstance(sized, torch.Tensor) and sized.dim() > 0:
        return sized.size(0)
    return sized.length if type(sized) is TracedRange else sequences.length_of(sized)


def _type(*args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return type(*args, **kwargs)
    if type(args[0]) is TracedTensor:
        return torch.Tensor
    is_traced = isinstance(args[0], TracedNumber | TracedRange) or sequences.is_traced(
        args[0]
    )
    return args[0].__class__ if is_traced else type(args[0])


def _fold(combine: Callable[[Any, Any], Any], items: Any, start: Any) -> Any:
    total = start

    def turn(item: Any) -> None:
        nonlocal total
        total = combine(operators.read(total), item)

    operators.for_(items, turn, live=lambda: total)
    return operators.read(total)


def _sum(items: Any, /, start: Any = 0) -> Any:
    return (
        _fold(operator.add, items, start)
        if varies_in_length(items)
        else sum(items, start)
    )


def _reduce(combine: Any, items: Any, /, *start: Any) -> Any:
    if len(start) == 1 and varies_in_length(items):
        return _fold(combine, items, *start)
    return functools.reduce(combine, items, *start)


def _extreme(explorer: Explorer, native: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or not args:
        return native(*args, **kwargs)
    if len(args) == 1 and varies_in_length(args[0]):

        def better(best: Any, item: Any) -> Any:
            return item if best is None else _extreme(explorer, native, best, item)

        if (best := _fold(better, args[0], None)) is None:
            raise_for_model(ValueError(f"{native.__name__}() arg is an empty sequence"))
        return best
    values = list(args[0] if len(args) == 1 else args)
    if not any(isinstance(value, TracedNumber | TracedTensor) for value in values):
        return native(values)
    result = numbers.extreme(native.__name__, values)
    if result is not None:
        return result
    return explorer.run(
        native.__name__, lambda: native(values), {"values": values}, will_ask=True
    )


def _search(wanted: bool, items: Any, /) -> bool:
    """`any` if a true item is wanted, and else `all`."""
    if not varies_in_length(items):
        return any(items) if wanted else all(items)
    found = False

    def turn(item: Any) -> None:
        nonlocal found
        found = bool(item) is wanted

    operators.for_(items, turn, lambda: operators.read(found), live=lambda: found)
    return operators.read(found) is wanted


_OVERLOADS: dict[Any, Callable[..., Any]] = {
    **numbers.overloads(),
    len: _length,
    type: _type,
    range: iterables.make_range,
    enumerate: iterables.make_enumerate,
    zip: iterables.make_zip,
    map: iterables.make_map,
    filter: iterables.make_filter,
    functools.reduce: _reduce,
    reversed: iterables.make_reversed,
    itertools.count: functools.partial(iterables.make_count, itertools.count),
    itertools.chain: iterables.make_chain,
    itertools.product: iterables.make_product,
    operator.index: sequences.as_index,
    list: functools.partial(iterables.collect, list),
    tuple: functools.partial(iterables.collect, tuple),
    sum: _sum,
    any: functools.partial(_search, True),
    all: functools.partial(_search, False),
    torch.tensor: functools.partial(tensors.make_tensor, torch.tensor),
    torch.LongTensor: functools.partial(
        tensors.make_typed, torch.LongTensor, torch.int64
    ),
    torch.FloatTensor: functools.partial(
        tensors.make_typed, torch.FloatTensor, torch.float32
    ),
    torch.Tensor: lambda *args, **kwargs: tensors.make_typed(
        torch.Tensor, torch.get_default_dtype(), *args, **kwargs
    ),
    torch.IntTensor: functools.partial(
        tensors.make_typed, torch.IntTensor, torch.int32
    ),
    torch.as_tensor: functools.partial(tensors.make_tensor, torch.as_tensor),
    **{
        f: functools.partial(tensors.cut, f)
        for f in (getattr(torch, n) for n in tensors.CUTS)
    },
}
_BY_ID = {id(native): ours for native, ours in _OVERLOADS.items()}


def _overload_of_method(method: Any) -> Any:
    owner, name = method.__self__, getattr(method, "__name__", "")
    if type(owner) in (TracedTensor, torch.Tensor, torch.nn.Parameter):
        if name in tensors.CUTS:
            return functools.partial(tensors.cut, method)
        if name == "new_tensor":
            return functools.partial(tensors.make_tensor, method)
        if name in ("tolist", "item"):
            return functools.partial(
                tensors.to_list if name == "tolist" else tensors.item, owner
            )
    if owner is itertools.chain:
        return iterables.chain_from_iterable
    if type(owner) is torch.Size and name == "numel":
        return functools.partial(math.prod, owner)
    if type(owner) is list and name == "extend":
        return lambda items: (
            sequences.extend(owner, iterables.collect(list, items))
            if varies_in_length(items)
            else method(items)
        )
    return method


def overload_of(explorer: Explorer, called: Any) -> Any:
    if id(called) in _BY_ID:
        return _BY_ID[id(called)]
    if called is min or called is max:
        return functools.partial(_extreme, explorer, called)
    if "numpy" in sys.modules and called is sys.modules["numpy"].prod:
        return functools.partial(numbers.product, called)
    # A path that the example does not take has nothing to tell the user.
    if (called is print or called is warnings.warn) and not _C.open_path().is_logged:
        return lambda *args, **kwargs: None
    is_method = type(called) in (types.MethodType, types.BuiltinMethodType)
    ours = _overload_of_method(called) if is_method else called
    return ours if ours is not called else plain_arguments.overload_of(called)
