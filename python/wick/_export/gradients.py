"""Works around the gradients that PyTorch's `while_loop` gets wrong without a word."""

import functools
from collections.abc import Sequence

import torch
from torch.fx import Node

from wick._export import effects
from wick._export.trace import Trace

aten = torch.ops.aten


def is_floating(node: Node) -> bool:
    value = node.meta["val"]
    return effects.holds_tensor(node) and (
        value.is_floating_point() or value.is_complex()
    )


def detached(trace: Trace, nodes: Sequence[Node]) -> list[Node]:
    return [trace.call(aten.detach.default, n) if is_floating(n) else n for n in nodes]


def tied(trace: Trace, starts: Sequence[Node], operands: Sequence[Node]) -> list[Node]:
    """Makes each start require a gradient if anything in the loop does.

    The backward drops what flows from turn to turn through a start that requires none.
    """
    if not any(map(is_floating, starts)):
        return list(starts)
    zeros = []
    for node in filter(is_floating, [*starts, *operands]):
        row = trace.call(aten.unsqueeze.default, node, 0)
        zeros.append(
            trace.call(aten.sum.default, trace.call(aten.slice.Tensor, row, 0, 0, 0))
        )
    zero = functools.reduce(functools.partial(trace.call, aten.add.Tensor), zeros)
    return [
        trace.call(
            aten.sub.Tensor, start, trace.call(aten.type_as.default, zero, start)
        )
        if is_floating(start)
        else start
        for start in starts
    ]


def unless_skipped(
    trace: Trace, has_run: Node, outputs: Sequence[torch.Tensor], starts: Sequence[Node]
) -> list[torch.Tensor]:
    """The backward takes a loop that never ran to have run once."""
    chosen = list(outputs)
    for index, (output, start) in enumerate(zip(outputs, starts, strict=True)):
        if is_floating(start):
            node = trace.call(aten.where.self, has_run, trace.node_of(output), start)
            chosen[index] = node.meta["val"]
            trace.bind(node, chosen[index])
    return chosen
