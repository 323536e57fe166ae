"""Keeps a number traced where an operator's schema has a plain int or float.

PyTorch's bindings would force it. They are given the example's number instead, and the
recorder puts the traced one back into the operator's arguments.
"""

import functools
import types
from collections.abc import Callable
from typing import Any

import torch

from wick import _C
from wick._traced_numbers import TracedFloat, TracedInt

_BINDINGS = (
    "torch",
    "torch._C._nn",
    "torch._C._fft",
    "torch._C._linalg",
    "torch._C._special",
)


@functools.cache
def _plain_places(name: str) -> frozenset[int | str]:
    """The positions and names at which no overload takes a symbolic number."""
    plain: set[int | str] = set()
    symbolic: set[int | str] = set()
    for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
        for index, argument in enumerate(schema.arguments):
            kind = argument.real_type
            while kind.kind() in ("OptionalType", "ListType"):
                kind = kind.getElementType()
            places = {argument.name} if argument.kwarg_only else {argument.name, index}
            # Which dimension is meant may decide the rank, so it is worth a path.
            if kind.kind() in ("SymIntType", "NumberType") or "dim" in argument.name:
                symbolic |= places
            elif kind.kind() in ("IntType", "FloatType"):
                plain |= places
    return frozenset(plain - symbolic)


def _numbers_in(value: Any) -> list[Any]:
    """Empty unless it is made of numbers, of which some are traced."""
    items = list(value) if type(value) in (list, tuple, torch.Size) else [value]
    kinds = set(map(type, items))
    is_traced = kinds & {TracedInt, TracedFloat}
    return items if is_traced and kinds <= {int, TracedInt, TracedFloat} else []


def _call(function: Any, first: int, /, *args: Any, **kwargs: Any) -> Any:
    arguments: dict[Any, Any] = dict(enumerate(args, first)) | kwargs
    hidden = {}
    for place in _plain_places(function.__name__) & arguments.keys():
        if items := _numbers_in(value := arguments[place]):
            examples = [_C.example_of(item) for item in items]
            is_one = items[0] is value
            hidden[place] = value if is_one else items
            arguments[place] = examples[0] if is_one else examples
    if not hidden:
        return function(*args, **kwargs)
    positional = [arguments.pop(first + index) for index in range(len(args))]
    _C.hide_arguments(f"aten.{function.__name__}", hidden)
    try:
        result = function(*positional, **arguments)
    finally:
        unused = _C.hide_arguments("", {})
    for place in unused:
        for item in _numbers_in(hidden[place]):
            if _C.example_of(item) != _C.fix(item):
                _C.refuse(f"{function.__name__} needs a plain number", "", "")
    return result


def overload_of(called: Any) -> Callable[..., Any]:
    if type(called) is not types.BuiltinFunctionType:
        return called  # type: ignore[no-any-return]
    is_method = isinstance(called.__self__, torch.Tensor)
    if (is_method or called.__module__ in _BINDINGS) and _plain_places(called.__name__):
        return functools.partial(_call, called, int(is_method))
    return called
