"""Keeps a number traced where an operator's schema has a plain int or float.

PyTorch's bindings would force it. They are given the example's number instead, and the
recorder puts the traced one back into the operator's arguments.
"""

import functools
import math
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
def _plain_places(name: str) -> dict[int | str, bool]:
    """The positions and names at which no overload takes a symbolic number.

    Each says whether a lone number there is the whole argument, and no `*args`.
    """
    plain: dict[int | str, bool] = {}
    symbolic: set[int | str] = set()
    for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
        for index, argument in enumerate(schema.arguments):
            kind, is_whole = argument.real_type, True
            while kind.kind() in ("OptionalType", "ListType"):
                is_whole &= kind.kind() != "ListType" or bool(argument.N)  # type: ignore[attr-defined]
                kind = kind.getElementType()
            places: set[int | str] = {argument.name, index}
            places -= {index} if argument.kwarg_only else set()
            # Which dimension is meant may decide the rank, so it is worth a path.
            if kind.kind() in ("SymIntType", "NumberType") or "dim" in argument.name:
                symbolic |= places
            elif kind.kind() in ("IntType", "FloatType"):
                plain |= {p: is_whole and plain.get(p, True) for p in places}
    return {
        place: is_whole for place, is_whole in plain.items() if place not in symbolic
    }


def _numbers_in(value: Any) -> list[Any]:
    """Empty unless it is made of numbers, of which some are traced."""
    items = list(value) if type(value) in (list, tuple, torch.Size) else [value]
    kinds = set(map(type, items))
    is_traced = kinds & {TracedInt, TracedFloat}
    return items if is_traced and kinds <= {int, float, TracedInt, TracedFloat} else []


def _call(function: Any, first: int, /, *args: Any, **kwargs: Any) -> Any:
    arguments: dict[Any, Any] = dict(enumerate(args, first)) | kwargs
    hidden = {}
    places = _plain_places(function.__name__)
    for place in places.keys() & arguments.keys():
        items = _numbers_in(value := arguments[place])
        is_one = bool(items) and items[0] is value
        if items and (places[place] or not is_one):
            examples = [_C.example_of(item) for item in items]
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
                _C.refuse(
                    f"{function.__name__} needs a plain number",
                    "",
                    "apply int() or float(), or name the argument in constants=",
                )
    return result


def _upsample(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A list of scales cannot be traced, so this passes each one alone."""
    scales = _numbers_in(args[-1]) if len(args) > 2 and args[1] is None else []
    if kwargs or len(scales) != args[0].dim() - 2:
        return _call(function, 0, *args, **kwargs)
    scales = [scale * 1.0 for scale in scales]
    sizes = [math.trunc(n * s) for n, s in zip(args[0].shape[2:], scales, strict=True)]
    names = ["scales_d", "scales_h", "scales_w"][-len(scales) :]
    named = dict(zip(names if len(scales) > 1 else ["scales"], scales, strict=True))
    return _call(function, 0, args[0], sizes, *args[2:-1], **named)


def overload_of(called: Any) -> Callable[..., Any]:
    if type(called) is not types.BuiltinFunctionType:
        return called  # type: ignore[no-any-return]
    if called.__module__ == "torch._C._nn" and "upsample_" in called.__name__:
        return functools.partial(_upsample, called)
    is_method = isinstance(called.__self__, torch.Tensor)
    if (is_method or called.__module__ in _BINDINGS) and _plain_places(called.__name__):
        return functools.partial(_call, called, int(is_method))
    return called
