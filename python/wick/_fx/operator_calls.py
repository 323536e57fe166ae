"""Lets capture record the calls of `torch.ops` that a graph's code makes.

Those that give a number cannot hand a traced one back to Python.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket

from wick import _C
from wick._detours.redirection import attribute_redirected

_AS_METHODS: dict[str, Callable[..., Any]] = {
    "aten::item": _C.item,
    "aten::_local_scalar_dense": _C.item,
    "aten::is_nonzero": lambda x: _C.item(x != 0),
    "aten::equal": torch.equal,
}


def _detour(name_of: Callable[[Any], str]) -> Callable[..., Any]:
    def call(original: Any, operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = _AS_METHODS.get(name_of(operator))
        if method and _C.is_recording():
            return method(*args, **kwargs)
        return original(operator, *args, **kwargs)

    return call


@contextlib.contextmanager
def giving_traced_numbers() -> Iterator[None]:
    with (
        attribute_redirected(OpOverload, "__call__", _detour(lambda x: x._schema.name)),
        attribute_redirected(
            OpOverloadPacket, "__call__", _detour(lambda x: x._qualified_op_name)
        ),
    ):
        yield
