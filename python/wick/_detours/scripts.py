"""Runs the Python of a `torch.jit.script` function, which would fix every size."""

import contextlib
from typing import Any

import torch

from wick import operators
from wick._detours.redirection import attribute_redirected, redirected


def _converted(value: Any, declared: Any) -> Any:
    """As TorchScript converts what goes in and out."""
    kind = declared.kind()
    if value is None:
        return None
    if kind == "OptionalType":
        return _converted(value, declared.getElementType())
    if kind in ("IntType", "FloatType", "BoolType"):
        number = {"IntType": int, "FloatType": float, "BoolType": bool}[kind]
        if value.__class__ is number:
            return value
        return operators.callee(number)(value)
    if kind == "ListType" and type(value) in (list, tuple, torch.Size):
        return [_converted(item, declared.getElementType()) for item in value]
    if kind == "TupleType" and type(value) in (list, tuple, torch.Size):
        return tuple(map(_converted, value, declared.elements()))
    return value


def _call(original: Any, script: Any, /, *args: Any, **kwargs: Any) -> Any:
    function = getattr(script, "_torchdynamo_inline", None)
    declared = {argument.name: argument.type for argument in script.schema.arguments}
    fits = len(args) <= len(declared) and kwargs.keys() <= declared.keys()
    if function is None or not fits:
        return original(script, *args, **kwargs)
    args = tuple(map(_converted, args, declared.values()))
    kwargs = {name: _converted(v, declared[name]) for name, v in kwargs.items()}
    with redirected(torch._jit_internal.is_scripting, lambda _: True):
        result = function(*args, **kwargs)
    return _converted(result, script.schema.returns[0].type)


def as_python() -> contextlib.AbstractContextManager[None]:
    return attribute_redirected(torch.jit.ScriptFunction, "__call__", _call)
