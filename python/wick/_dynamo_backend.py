"""`torch.compile(model, backend="wick")`, which finds this through an entry point."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from wick._compile import compile


def _function_of(
    forward_graph: Any, backward_graph: Any, options: dict[str, Any]
) -> Callable[..., Any]:
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *args: Any) -> Any:
            result, saved = forward_graph(*args)
            ctx.saved = tuple(saved)
            items = result if isinstance(result, tuple | list) else (result,)
            ctx.mark_dirty(*[items[i] for i in options.get("dirty_idx", ())])
            ctx.mark_non_differentiable(
                *[items[i] for i in options["non_differentiable_idx"]]
            )
            return result

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, *gradients: Any) -> Any:
            return backward_graph(*gradients, *ctx.saved)

    def apply_function(*args: Any) -> Any:
        return Function.apply(*args)  # type: ignore[no-untyped-call]

    return apply_function


def _restore_functions(graph: torch.fx.GraphModule) -> None:
    """PyTorch's own form of an `autograd.Function` saves values outside its `ctx`."""
    for node in graph.graph.nodes:
        if getattr(node.target, "__name__", "") == "autograd_function_apply":
            graphs = [getattr(graph, arg.target) for arg in node.args[:2]]
            node.target = _function_of(graphs[0], graphs[1], dict(node.kwargs))
            node.args, node.kwargs = node.args[2:], {}
            graph.recompile()


def backend(
    graph: torch.fx.GraphModule,
    _examples: list[Any],
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """The graph takes weights and dynamic sizes as arguments, so they become inputs.

    It is captured on its first call, since `_examples` may hold symbols. `options` are
    those of `wick.compile`.
    """
    for part in graph.modules():
        if isinstance(part, torch.fx.GraphModule):
            _restore_functions(part)
            torch.fx._lazy_graph_module._LazyGraphModule.force_recompile(part)
    return compile(graph, **(options or {}))


def register_if_too_late() -> None:
    """TorchDynamo looks for entry points only once."""
    registry = sys.modules.get("torch._dynamo.backends.registry")
    if registry is not None and "wick" not in registry._BACKENDS:
        registry.register_backend(backend, "wick")
