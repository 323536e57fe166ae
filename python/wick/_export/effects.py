"""What a traced node writes, and whose memory its result shares."""

import operator
from collections.abc import Hashable
from typing import Any, cast

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.utils._pytree import tree_leaves

# Stands for one allocation: the node that made it, or a constant's name.
Memory = Hashable

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


def holds_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def holds_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), _NUMBERS)


def _by_name(target: OpOverload, args: Any, kwargs: Any) -> dict[str, Any]:
    defaults = {each.name: each.default_value for each in target._schema.arguments}
    return {**defaults, **dict(zip(defaults, args, strict=False)), **kwargs}


def _storage(node: Node) -> int | None:
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        with torch._C.DisableTorchFunction():
            return int(value.untyped_storage()._cdata)
    return None


def viewed_by(node: Node) -> Node | None:
    """The operand whose memory `node`'s result shares."""
    maker = cast(Node, node.args[0]) if node.target is operator.getitem else node
    if not isinstance(maker.target, OpOverload) or (storage := _storage(node)) is None:
        return None
    for operand in maker.all_input_nodes:
        if _storage(operand) == storage:
            return operand
    # A constant's stand-in has a storage of its own, so only the schema can tell.
    first = maker.args[0] if maker.args else None
    if isinstance(first, Node) and first.op == "get_attr":
        return first if maker.target._schema.returns[0].alias_info else None
    return None


def base_of(node: Node) -> Node:
    while (viewed := viewed_by(node)) is not None:
        node = viewed
    return node


def memory_of(node: Node) -> Memory:
    base = base_of(node)
    return base.target if base.op == "get_attr" else base


def written_by(node: Node) -> list[Node]:
    if node.target is torch.ops.higher_order.while_loop:
        operands = tree_leaves(node.args[2:])
        indices = str(node.kwargs.get("mutated_arg_indices", "")).split(",")
        return [operands[int(index)] for index in indices if index]
    if not isinstance(node.target, OpOverload):
        return []
    written = written_arguments(node.target, node.args, node.kwargs)
    return [operand for operand in written if isinstance(operand, Node)]


def written_arguments(target: OpOverload, args: Any, kwargs: Any) -> list[Any]:
    schema = target._schema
    names = [a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write]
    if not names and "norm" not in schema.name:
        return []
    arguments = _by_name(target, args, kwargs)
    # Batch and instance norms update their statistics without saying so.
    if arguments.get("training") or arguments.get("use_input_stats"):
        names += [name for name in arguments if name.startswith("running_")]
    return tree_leaves([arguments[name] for name in dict.fromkeys(names)])


def reshapes_in_place(node: Node) -> bool:
    return torch.Tag.inplace_view in getattr(node.target, "tags", ())


def is_random(node: Node, root: torch.nn.Module) -> bool:
    """For a subgraph's `get_attr`, whether anything in it is. `root` owns it."""
    if node.op == "get_attr":
        inner = getattr(root, str(node.target))
        return isinstance(inner, torch.fx.GraphModule) and any(
            is_random(each, inner) for each in inner.graph.nodes
        )
    target = node.target
    if not isinstance(target, OpOverload):
        return False
    if torch.Tag.nondeterministic_seeded not in target.tags:
        return False
    arguments = _by_name(target, node.args, node.kwargs)
    return arguments.get("train") is not False and arguments.get("dropout_p") != 0
