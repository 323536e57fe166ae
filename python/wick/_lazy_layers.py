"""Gives lazy layers their weights, as the model's first call would."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules.lazy import LazyModuleMixin

from wick import _C
from wick._check import observe
from wick._errors import CaptureError
from wick._example import Arguments
from wick._isolation import sharing_draws
from wick._recording import Method
from wick._snapshot import Snapshot


def find_lazy_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    weights = itertools.chain(model.named_parameters(), model.named_buffers())
    return {name: x for name, x in weights if torch.nn.parameter.is_lazy(x)}


@contextlib.contextmanager
def initialized(model: torch.nn.Module, methods: list[Method]) -> Iterator[None]:
    """The layers stay initialized, unless what runs inside fails."""
    if not find_lazy_weights(model):
        yield
        return
    with sharing_draws(), _initialized(model, methods):
        yield


@contextlib.contextmanager
def _initialized(model: torch.nn.Module, methods: list[Method]) -> Iterator[None]:
    lazy = find_lazy_weights(model).values()
    before, random_state = Snapshot.of_model(model), torch.get_rng_state()
    blanks = [(weight, type(weight), weight.data) for weight in lazy]

    def undo() -> None:
        for weight, kind, data in blanks:
            weight.data, weight.__class__ = data, kind
        before.restore()
        torch.set_rng_state(random_state)

    try:
        first_calls = _find_first_calls(model, methods, before)
        undo()
        with torch.inference_mode(False):
            for layer, (args, kwargs) in first_calls.items():
                layer._infer_parameters(layer, args, kwargs)
        for name in find_lazy_weights(model):
            raise CaptureError(
                _C.diagnostic(
                    f"self.{name} is not initialized",
                    methods[0].locator.definition,
                    "the example calls no lazy layer that gives it a shape",
                    "call the model once first, on an input that reaches it",
                    "",
                )
            )
        yield
    except BaseException:
        undo()
        raise


def _find_first_calls(
    model: torch.nn.Module, methods: list[Method], before: Snapshot
) -> dict[Any, Arguments]:
    """Runs the examples, and leaves Python's objects changed."""
    calls: dict[Any, Arguments] = {}

    def noting(layer: Any) -> Callable[..., None]:
        initialize = layer.initialize_parameters

        def note(*args: Any, **kwargs: Any) -> None:
            calls[layer] = args, kwargs
            initialize(*args, **kwargs)

        return note

    def spared(tensor: torch.Tensor) -> torch.Tensor:
        is_kept = isinstance(tensor, torch.nn.Parameter | torch.nn.UninitializedBuffer)
        return tensor if is_kept else tensor.detach().clone()

    with torch.inference_mode(False):
        for place, value in before.with_tensors(spared).items():
            place.write(value)
    for layer in model.modules():
        if isinstance(layer, LazyModuleMixin):
            vars(layer)["initialize_parameters"] = noting(layer)
    for method in methods:
        for example in method.examples:
            observe(method.function, example)
    return calls
