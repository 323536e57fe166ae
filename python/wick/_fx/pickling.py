"""A GraphModule whose pickle holds its graph, and needs only PyTorch to load.

PyTorch's own holds the code, and traces that when it is loaded. This fails on `cond`,
and turns a call that has no inputs, such as `randn(3)`, into a constant.
"""

import operator
import pkgutil
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

_KEPT_META = ("nn_module_stack", "stack_trace")
_REBUILT = ("_graph", "_lineno_map", "_prologue_start", "_code")


class _Call:
    """Is unpickled as its result."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._reduced = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _last_of(steps: list[_Call]) -> _Call:
    return _Call(operator.itemgetter(-1), steps)


def _portable(value: Any, nodes: dict[Node, _Call]) -> Any:
    if isinstance(value, Node):
        return nodes[value]
    if isinstance(value, torch._ops.OpOverload):
        return _Call(pkgutil.resolve_name, f"torch:ops.{value}")
    if isinstance(value, torch._ops.HigherOrderOperator):
        return _Call(pkgutil.resolve_name, f"torch:ops.higher_order.{value.name()}")
    if isinstance(value, torch.memory_format):  # `torch.save` fails on its own way.
        return _Call(pkgutil.resolve_name, str(value))
    if isinstance(value, dict):
        return {key: _portable(item, nodes) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item, nodes) for item in value]
    if type(value) is tuple:
        return tuple(_portable(item, nodes) for item in value)
    return value


def _rebuilding(graph: Graph) -> _Call:
    rebuilt, steps = _Call(Graph), []
    nodes: dict[Node, _Call] = {}
    for node in graph.nodes:
        parts = _portable((node.op, node.target, node.args, node.kwargs), nodes)
        nodes[node] = _Call(Graph.create_node, rebuilt, *parts, node.name)
        meta = {key: node.meta[key] for key in _KEPT_META if key in node.meta}
        steps.append(_Call(setattr, nodes[node], "meta", meta))
    return _last_of([*steps, rebuilt])


class PortableModule(GraphModule):
    def __reduce__(self) -> tuple[Any, ...]:
        module = _Call(GraphModule, {}, _Call(Graph))
        state = {k: v for k, v in vars(self).items() if k not in _REBUILT}
        steps = [
            _Call(dict.update, _Call(vars, module), state),
            _Call(setattr, module, "graph", _rebuilding(self.graph)),
            module,
        ]
        return _last_of(steps).__reduce__()
