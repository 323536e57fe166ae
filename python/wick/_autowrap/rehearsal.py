"""Runs the example without leaving a mark on the model."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from wick._autowrap.writes import Writes
from wick._check import seeded
from wick._isolation import isolated
from wick._snapshot import Snapshot


def _leaves(value: Any, depth: int = 8) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.items())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [
            getattr(value, field.name, None) for field in dataclasses.fields(value)
        ]
    if not isinstance(value, list | tuple):
        yield value
    elif depth > 0:
        for item in value:
            yield from _leaves(item, depth - 1)


def _attributes(model: torch.nn.Module) -> dict[tuple[torch.nn.Module, str], Any]:
    return {
        (module, name): value
        for module in model.modules()
        for name, value in (vars(module) | module._parameters | module._buffers).items()
        if name not in ("_modules", "_parameters", "_buffers")
    }


def _is_close(ours: Any, eager: Any) -> bool:
    if isinstance(eager, float) and isinstance(ours, float):
        ours, eager = torch.tensor(ours), torch.tensor(eager)
    if type(ours) is not type(eager):
        return False
    if not isinstance(eager, torch.Tensor):
        return not isinstance(eager, int | str) or bool(ours == eager)
    try:
        # The same operators run, but some devices do not round alike twice.
        torch.testing.assert_close(ours, eager, rtol=1e-3, atol=1e-4, equal_nan=True)
    except AssertionError:
        return False
    return True


def are_alike(ours: list[Any], eager: list[Any]) -> bool:
    return len(ours) == len(eager) and all(map(_is_close, ours, eager))


def _copied(leaf: Any) -> Any:
    return leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf


@isolated()
def rehearse(
    function: Callable[..., Any],
    model: torch.nn.Module,
    example: tuple[Sequence[Any], Mapping[str, Any]],
    writes: Writes,
) -> list[Any]:
    """The leaves of the result and of the arguments. Notes what the call wrote."""
    copies: dict[int, Any] = {id(module): module for module in model.modules()}
    for leaf in _leaves(example):
        if isinstance(leaf, torch.Tensor):
            copies[id(leaf)] = leaf.detach().requires_grad_(leaf.requires_grad).clone()
    args, kwargs = copy.deepcopy(example, copies)
    before = _attributes(model)
    sizes = {
        key: len(v) for key, v in before.items() if isinstance(v, list | dict | set)
    }
    possible = Writes()
    possible.expose(model)
    possible.count()
    # Copying every parameter would double the memory that a large model takes.
    tensors = [
        leaf
        for (_, name), value in before.items()
        for leaf in _leaves(value)
        if isinstance(leaf, torch.Tensor)
        and (not isinstance(leaf, torch.nn.Parameter) or possible.is_mutated(name))
    ]
    saved = [
        (tensor, tensor.data, _copied(tensor))
        for tensor in (*tensors, *possible.tensors)
    ]
    snapshot = Snapshot.of_model(model)
    try:
        with seeded():
            leaves = _leaves((function(*args, **kwargs), args, kwargs))
            outcome = list(map(_copied, leaves))
        for (module, name), value in _attributes(model).items():
            if before.get((module, name), before) is not value:
                writes.add_rebound(module, name)
            elif (module, name) in sizes and sizes[module, name] != len(value):
                writes.add_mutated(name)
        return outcome
    finally:
        snapshot.restore()
        with torch.inference_mode():
            for tensor, memory, numbers in saved:
                _put_back(tensor, memory, numbers)


def _put_back(
    tensor: torch.Tensor, memory: torch.Tensor, numbers: torch.Tensor
) -> None:
    if tensor.layout != torch.strided or tensor.is_meta:
        return
    if not tensor.is_set_to(memory):
        tensor.data = memory
    if not torch.equal(memory, numbers):
        memory.copy_(numbers)
