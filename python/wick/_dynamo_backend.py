"""`torch.compile(model, backend="wick")`, which finds this through an entry point."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from wick._compile import compile


def backend(
    graph: torch.fx.GraphModule,
    _examples: list[Any],
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """The graph takes weights and dynamic sizes as arguments, so they become inputs.

    It is captured on its first call, since `_examples` may hold symbols. `options` are
    those of `wick.compile`.
    """
    torch.fx._lazy_graph_module._LazyGraphModule.force_recompile(graph)
    return compile(graph, **(options or {}))


def register_if_too_late() -> None:
    """TorchDynamo looks for entry points only once."""
    registry = sys.modules.get("torch._dynamo.backends.registry")
    if registry is not None and "wick" not in registry._BACKENDS:
        registry.register_backend(backend, "wick")
