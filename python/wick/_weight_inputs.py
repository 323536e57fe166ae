"""The weights of a program that takes them as inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from wick import _C
from wick._errors import InputError


def find_weight_inputs(
    native: _C.Program, model: torch.nn.Module, tensors: dict[str, torch.Tensor]
) -> list[tuple[str, list[str]]]:
    """Each of the program's weights that is among `tensors`, with its keys."""
    keys = {id(tensor): [key] for key, tensor in tensors.items()}
    for key, tensor in (
        *model.named_parameters(remove_duplicate=False),
        *model.named_buffers(remove_duplicate=False),
    ):
        if key not in keys.get(id(tensor), [key]):
            keys[id(tensor)].append(key)
    weights = native.weights()
    places = {id(tensor): name for name, tensor in weights.items()}
    return [(places[each], own) for each, own in keys.items() if each in places]


def select(
    given: Mapping[str, Any], inputs: list[list[str]], states: Iterable[str]
) -> dict[str, torch.Tensor]:
    """What a call needs of a `state_dict`. Each of `inputs` lists a weight's keys."""
    for key in states:
        if key in given:
            raise InputError(
                f"'{key}' among the weights is state, which the program would keep for "
                "itself; pass the model instead, or leave that out"
            )
    weights = {}
    for keys in inputs:
        present = [key for key in keys if key in given]
        if not present:
            raise InputError(
                f"the weights lack '{keys[0]}'; a state_dict has no plain tensors or "
                "transient buffers, but program.weights_of(model) has"
            )
        first = weights[keys[0]] = given[present[0]]
        for key in present[1:]:
            is_apart = given[key] is not first and given[key].requires_grad
            if is_apart and torch.is_grad_enabled():
                raise InputError(
                    f"the weights '{present[0]}' and '{key}' were tied in the captured "
                    "model, so only the first would get a gradient; pass one tensor"
                )
            if not first.is_set_to(given[key]) and not torch.equal(first, given[key]):
                raise InputError(
                    f"the weights '{present[0]}' and '{key}' differ, and were tied in "
                    "the captured model; capture a model in which they are not"
                )
    return weights
