"""Gets a branch inside a loop past `torch.onnx.export`.

It gives its domain of subgraphs one version in a graph that holds a loop, and another
in one that holds only branches, and then fails on the two. So in a model with a loop,
such a subgraph passes a condition through a loop that takes no turn.
"""

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from wick._fx.scope import Scope

aten = torch.ops.aten
higher_order = torch.ops.higher_order


def _calls(module: GraphModule, target: Any) -> list[Node]:
    return list(module.graph.find_nodes(op="call_function", target=target))


def _add_idle_loop(module: GraphModule, branch: Node) -> dict[Node, Any]:
    scope, test, body = Scope(), Scope(), Scope()
    scope.graph, scope.meta = module.graph, dict(branch.meta)
    inputs = test.take("flag"), body.take("flag")
    never = test.call(aten.zeros.default, [], dtype=torch.bool)
    same = body.call(aten.clone.default, inputs[1])
    module.idle_cond_graph = test.finish(never)
    module.idle_body_graph = body.finish((same,))
    with module.graph.inserting_before(branch):
        graphs = scope.get("idle_cond_graph"), scope.get("idle_body_graph")
        loop = scope.call(higher_order.while_loop, *graphs, (branch.args[0],), ())
        flag = scope.call(operator.getitem, loop, 0)
    branch.update_arg(0, flag)
    module.recompile()
    return {loop: [torch.bool]} | dict.fromkeys(
        (*inputs, never, same, flag), torch.bool
    )


def add_idle_loops(root: GraphModule) -> dict[Node, Any]:
    """Returns the dtypes of the new nodes, whose tensors all have rank 0."""
    modules = [each for each in root.modules() if isinstance(each, GraphModule)]
    has_loop = [bool(_calls(each, higher_order.while_loop)) for each in modules]
    types: dict[Node, Any] = {}
    for module, has_own in zip(modules[1:], has_loop[1:], strict=True):
        branches = _calls(module, higher_order.cond)
        if branches and any(has_loop) and not has_own:
            types |= _add_idle_loop(module, branches[0])
    return types
