"""Takes a program's weights out, under the model's keys."""

import json
import os
import pathlib
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from wick import _C
from wick._errors import Error, InputError


def _present_states(native: _C.Program) -> dict[str, torch.Tensor]:
    """Copies of the states that are keys too, by the weight that each starts as."""
    keys = {key for key, _, _ in _C.weight_keys(native)}
    starts = {k: v for k, v in _C.starts_of_states(native).items() if k in keys}
    if not starts or not _C.is_bound(native):
        return {}
    state = native.get_state()
    return {
        weight: state[name].detach().clone()
        for name, weight in starts.items()
        if isinstance(state[name], torch.Tensor)
    }


def _tensors(native: _C.Program, keys: list[tuple[str, str]]) -> dict[str, Any]:
    _C.require_models_weights(native)
    tensors = _present_states(native)
    for name in {name for _, name in keys} - tensors.keys():
        tensors[name] = _C.weight_tensor(native, name).detach()
    return {key: tensors[name] for key, name in keys}


def _saved_keys(native: _C.Program) -> list[tuple[str, str]]:
    keys = _C.weight_keys(native)
    return [(key, name) for key, kind, name in keys if kind != "transient_buffer"]


def state_dict(native: _C.Program) -> dict[str, torch.Tensor]:
    return _tensors(native, _saved_keys(native))


def _check_fit(
    ours: dict[str, torch.Tensor], theirs: dict[str, torch.Tensor], saved: set[str]
) -> None:
    firsts: dict[int, str] = {}
    for key, tensor in ours.items():
        if key not in theirs:
            raise InputError(f"the model has no parameter or buffer '{key}'")
        if tensor.is_meta:
            raise Error(f"the program has no numbers for '{key}'; bind them first")
        if tensor.shape != theirs[key].shape:
            raise InputError(
                f"'{key}' has the shape {list(theirs[key].shape)} in the model, and "
                f"{list(tensor.shape)} in the program"
            )
        first = firsts.setdefault(id(theirs[key]), key)
        if ours[first] is not tensor and not torch.equal(ours[first], tensor):
            raise InputError(
                f"'{first}' and '{key}' are tied in the model, and differ in the "
                "program; untie them first"
            )
    for key in sorted(saved & theirs.keys() - ours.keys()):
        if id(theirs[key]) not in firsts:
            raise InputError(f"the program has no weight for the model's '{key}'")


def copy_to(native: _C.Program, model: torch.nn.Module) -> None:
    theirs: dict[str, Any] = dict(model.named_parameters(remove_duplicate=False))
    theirs |= model.named_buffers(remove_duplicate=False)
    blank = [
        (key, name)
        for key, kind, name in _C.weight_keys(native)
        if kind == "transient_buffer" and key in theirs and theirs[key].is_meta
        if not _C.weight_tensor(native, name).is_meta
    ]
    ours = _tensors(native, _saved_keys(native) + blank)
    _check_fit(ours, theirs, set(model.state_dict(keep_vars=True)))
    fresh: dict[int, torch.Tensor] = {}
    with torch.inference_mode(False), torch.no_grad():
        for key, old in theirs.items():
            if key in ours and not old.is_meta:
                old.copy_(ours[key])
            elif key in ours and isinstance(old, torch.nn.Parameter):
                shared = ours[key].to(old.dtype)
                fresh[id(old)] = torch.nn.Parameter(shared, old.requires_grad)
            elif key in ours:  # The model's own calls may write to a buffer.
                fresh[id(old)] = ours[key].to(old.dtype, copy=True)
    for key, old in theirs.items():
        if id(old) in fresh:
            path, _, name = key.rpartition(".")
            setattr(model.get_submodule(path), name, fresh[id(old)])


def _text_of(config: Any) -> str | None:
    if config is None:
        return None
    if isinstance(config, Mapping):
        return json.dumps(dict(config))
    if isinstance(config, str | os.PathLike):
        path = pathlib.Path(config)
        return (path / "config.json" if path.is_dir() else path).read_text("utf-8-sig")
    if hasattr(config, "to_json_string"):
        return str(config.to_json_string())
    raise TypeError(
        f"config is a dict, a path or a model's config, not a {type(config).__name__}"
    )


def save(
    native: _C.Program, folder: Any, packed: bool, max_shard_bytes: int, config: Any
) -> None:
    _C.require_models_weights(native)
    if states := _present_states(native):
        present = {k: states[w] for k, w in _saved_keys(native) if w in states}
        native, _ = _C.bind_tensors(native, present, True)
    if config is None and "edit" in native.metadata().get("wick.altered_by", ()):
        warnings.warn(
            "the program has been edited, and a checkpoint holds only its weights; "
            "the model that loads them must have the same edits",
            stacklevel=3,
        )
    _C.save_weights(
        native, os.fsencode(folder), packed, int(max_shard_bytes), _text_of(config)
    )
