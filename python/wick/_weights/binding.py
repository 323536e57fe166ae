"""Gives a program other weights."""

import operator
import os
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from wick import _C
from wick._errors import InputError


def _listed(keys: list[str]) -> str:
    more = f" and {len(keys) - 4} more" if len(keys) > 4 else ""
    return ", ".join(map(repr, keys[:4])) + more


def _tensors_of(model: torch.nn.Module, native: _C.Program) -> dict[str, Any]:
    tensors: dict[str, Any] = dict(model.named_parameters(remove_duplicate=False))
    tensors |= model.named_buffers(remove_duplicate=False)
    keyed = {name for _, _, name in _C.weight_keys(native)}
    for name in set(_C.weight_names(native)) - keyed:  # Some are plain attributes.
        try:
            value = operator.attrgetter(name)(model)
        except AttributeError:
            continue
        if isinstance(value, torch.Tensor):
            tensors[name] = value
    return {key: x for key, x in tensors.items() if not x.is_meta}


def _as_weight(key: Any, tensor: Any, is_trained: bool) -> torch.Tensor:
    """The caller's own parameter, or another tensor on the same memory."""
    if not isinstance(key, str) or not isinstance(tensor, torch.Tensor):
        raise InputError(
            f"weights map strings to tensors, not {key!r} to a {type(tensor).__name__}"
        )
    if tensor.is_meta:
        raise InputError(f"'{key}' is on the meta device, and has no numbers")
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise InputError(f"'{key}' is a {type(tensor).__name__}; pass a plain tensor")
    if isinstance(tensor, torch.nn.Parameter):
        return tensor
    can_train = tensor.is_floating_point() and not tensor.is_inference()
    with torch.inference_mode(False):
        return tensor.detach().requires_grad_(is_trained and can_train)


def _bind_tensors(
    native: _C.Program, tensors: Mapping[str, Any], allow_missing: bool
) -> tuple[_C.Program, list[str]]:
    trained = {key for key, kind, _ in _C.weight_keys(native) if kind == "parameter"}
    weights = {key: _as_weight(key, x, key in trained) for key, x in tensors.items()}
    return _C.bind_tensors(native, weights, allow_missing)


def bind(native: _C.Program, source: Any, allow_missing: bool) -> _C.Program:
    if isinstance(source, Mapping):
        bound, unused = _bind_tensors(native, source, True)
        if unused:
            raise InputError(f"the program has no weight for {_listed(unused)}")
        return bound
    if isinstance(source, torch.nn.Module):
        tensors = _tensors_of(source, native)
        bound, unused = _bind_tensors(native, tensors, allow_missing)
    elif isinstance(source, str | os.PathLike):
        bound, unused = _C.bind_checkpoint(native, os.fsencode(source), allow_missing)
    else:
        raise TypeError(
            f"weights are a mapping, a module or a path, not a {type(source).__name__}"
        )
    if unused:
        warnings.warn(f"the program has no weight for {_listed(unused)}", stacklevel=3)
    return bound


def with_buffers(native: _C.Program, buffers: Mapping[str, Any]) -> _C.Program:
    tensors = {key: _as_weight(key, x, False) for key, x in buffers.items()}
    return _C.with_buffers(native, tensors)
