"""Reaches the tensors inside a batch's values."""

import copy
import dataclasses
import enum
import functools
import warnings
from collections.abc import Callable, MutableMapping
from typing import Any

import torch

_PLAIN = (
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    enum.Enum,
    torch.dtype,
    torch.device,
    torch.Size,
)


def map_leaves(
    value: Any, kind: Any, function: Callable[[Any], Any], warns: bool = False
) -> Any:
    """A copy of its containers, with `function` applied to each instance of `kind`."""
    # No closure, which would refer to itself and so keep tensors alive.
    visit = functools.partial(map_leaves, kind=kind, function=function, warns=warns)
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, list | tuple):
        make = getattr(value, "_make", type(value))  # For a named tuple.
        return make([visit(each) for each in value])
    if isinstance(value, MutableMapping):
        mapping = copy.copy(value)
        for key, each in value.items():
            mapping[key] = visit(each)
        return mapping
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        twin = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(twin, field.name, visit(getattr(value, field.name)))
        return twin
    if warns:
        warnings.warn(
            f"the cache cannot look into a {type(value).__name__}, so it keeps "
            "that very object, with any tensors in it",
            stacklevel=2,
        )
    return value


def leaves_of(value: Any, kind: Any) -> list[Any]:
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    map_leaves(value, kind, note)
    return found


def memory_of(tensor: torch.Tensor) -> int:
    """Equal for tensors that may see each other's writes."""
    return int(tensor.untyped_storage()._cdata)
