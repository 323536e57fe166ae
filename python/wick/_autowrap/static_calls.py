"""Which calls of Python's and PyTorch's own functions can be made at trace time."""

import collections
import contextlib
import enum
import functools
import inspect
import itertools
import math
import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Proxy

from wick._autowrap.nodes import MUTABLE_CONTAINERS, Nodes
from wick._autowrap.writes import MUTATORS

# Operations on these change nothing, and give nothing that could be written to.
IMMUTABLE = (numbers.Number, str, bytes, tuple, frozenset, range, enum.Enum, type)
IMMUTABLE_TYPES = (
    *IMMUTABLE,
    types.NoneType,
    types.UnionType,
    torch.dtype,
    torch.device,
)

# These at most hold their arguments.
_HOLDERS: set[Any] = {slice, typing.cast, contextlib.nullcontext, functools.partial}
_HOLDERS |= {
    functools.wraps,
    functools.update_wrapper,
    torch.no_grad,
    torch.enable_grad,
}
# So do these, apart from that many at the start.
_HOLDING_METHODS = {"append": 0, "insert": 1, "get": 1, "pop": 1, "setdefault": 1}
# These go through their positional arguments, but do not look into the items.
_WALKERS = {list, tuple, dict, enumerate, zip, len, reversed, iter, next, bool}
_WALKERS |= {itertools.chain, itertools.islice, itertools.pairwise}
_WALKERS |= {itertools.zip_longest}
_WALKING_METHODS = {"clear", "copy", "extend", "items", "keys", "reverse", "values"}
_WALKING_METHODS |= {"update", "popitem"}
# These ask only for a type.
_CLASSIFIERS = {isinstance, issubclass, type, callable, super, torch.is_tensor}
# These take all the items of an iterator at once.
CONSUMERS = {sum, min, max, sorted, set, frozenset, math.prod}
_PURE: set[Any] = {abs, chr, complex, divmod, float, format, int, ord, pow, range, repr}
_PURE |= {round, str, itertools.count, itertools.product, itertools.repeat, *CONSUMERS}
_PURE |= {inspect.signature, inspect.unwrap, inspect.isclass, inspect.isfunction}
_PURE |= {torch.Size, torch.device, torch.finfo, torch.iinfo, torch.cuda.is_available}
_PURE |= {
    torch._jit_internal.is_scripting,
    torch.jit._trace.is_tracing,
    torch.compiler.is_compiling,
}
_PURE |= {torch.compiler.is_dynamo_compiling, torch.compiler.is_exporting}
_READING_METHODS = {"buffers", "children", "modules", "parameters", "get_submodule"}
_READING_METHODS |= {"named_buffers", "named_children", "named_modules"}
_READING_METHODS |= {"named_parameters", "get", "items", "keys", "values", "_get_name"}
_CACHED = type(functools.cache(len))


def is_hashable(value: Any) -> bool:
    return isinstance(value, collections.abc.Hashable) and not isinstance(value, tuple)


def can_run_now(
    called: Any, args: Sequence[Any], kwargs: Mapping[str, Any], nodes: Nodes
) -> bool:
    """Whether the call has no lasting effect, and gives the same on each run."""
    owner, name = getattr(called, "__self__", None), getattr(called, "__name__", "")
    can_walk = not any(isinstance(value, Proxy | torch.Tensor) for value in args)

    def knows(*values: Any) -> bool:
        return not any(map(nodes.holds_unknowns, values))

    if isinstance(owner, MUTABLE_CONTAINERS):
        if nodes.current(owner) is not owner:
            return False
        if name in MUTATORS and nodes.is_lasting(owner):
            return False
        if name in _HOLDING_METHODS:
            return knows(*args[: _HOLDING_METHODS[name]])
        if name in _WALKING_METHODS and not isinstance(owner, set):
            return can_walk
        return knows(owner, *args, *kwargs.values())
    if isinstance(owner, tuple) and name in ("_replace", "_asdict"):
        return True
    if isinstance(owner, torch.nn.Module | Mapping):
        return name in _READING_METHODS and knows(*args, *kwargs.values())
    if isinstance(called, type) and issubclass(called, tuple) and called is not tuple:
        # A named tuple, unless a subclass does more.
        is_plain = "_fields" in vars(called)
        return is_plain or (called is torch.Size and knows(*args))
    if is_hashable(called):
        if called in _HOLDERS:
            return True
        if called in _WALKERS:
            return can_walk or (called is len and not isinstance(args[0], Proxy))
        if called in _CLASSIFIERS:
            return not any(isinstance(value, Proxy) for value in args)
    is_pure = (
        (is_hashable(called) and called in _PURE)
        or owner is math
        or isinstance(called, _CACHED | enum.EnumType)
        or (
            isinstance(called, types.BuiltinMethodType)
            and isinstance(owner, IMMUTABLE)
            and not isinstance(owner, type)
        )
    )
    return is_pure and knows(owner, *args, *kwargs.values())
