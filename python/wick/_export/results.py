"""Passes tensors out of regions, in the form that higher-order operators ask for."""

import itertools
from collections.abc import Sequence

import torch
from torch._prims_common import is_contiguous_or_false, make_contiguous_strides_for
from torch.fx import Node
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from wick._export import effects
from wick._export.aliases import KEPT
from wick._export.attempt import Attempt
from wick._export.effects import Memory
from wick._export.merge import Column, Merger
from wick._export.signals import Site
from wick._export.state import held_by, model_frames
from wick._export.trace import Region, Trace


def _is_dense(tensor: torch.Tensor) -> bool:
    with proxy_tensor.disable_proxy_modes_tracing():
        found = (*tensor.stride(), tensor.storage_offset())
        wanted = (*make_contiguous_strides_for(tensor.shape), 0)
        pairs = zip(found, wanted, strict=True)
        return all(statically_known_true(a == b) for a, b in pairs)


def dense_copy(trace: Trace, tensor: torch.Tensor) -> Node:
    return trace.node_of(tensor.clone(memory_format=torch.contiguous_format))


def candidates_of(trace: Trace, tensor: torch.Tensor) -> set[Memory]:
    node = trace.node_of(tensor)
    trace.check_not_erased(node)
    trace.catch_up()
    trace.aliases.read(node)
    return trace.aliases.candidates(effects.memory_of(node))


def handed_on(trace: Trace, tensor: torch.Tensor) -> set[Memory]:
    """What the dense copy of `tensor` stands for."""
    with proxy_tensor.disable_proxy_modes_tracing():
        is_contiguous = is_contiguous_or_false(tensor)
    # Otherwise `reshape` would give a view of the copy, where eager makes a new tensor.
    return candidates_of(trace, tensor) | (set() if is_contiguous else {KEPT})


class Results:
    """One region's value for each column. None shares memory with anything else."""

    def __init__(
        self,
        region: Region,
        columns: Sequence[Column],
        path: int,
        inputs: Sequence[Node] = (),
    ) -> None:
        trace = region.trace
        self.nodes: list[Node] = []
        self.candidates: list[set[Memory]] = []  # What each would be in eager.
        with region.entered():
            marker = trace.last()
            tensors = [column.pack(trace, path) for column in columns]
            free = {*region.nodes, *trace.own_nodes(trace.since(marker))} - {*inputs}
            for tensor in tensors:
                self.candidates.append(handed_on(trace, tensor))
                base = effects.base_of(node := trace.node_of(tensor))
                is_own = base in free and _is_dense(tensor)
                self.nodes.append(node if is_own else dense_copy(trace, tensor))
                free.discard(base)


def write_back(trace: Trace, targets: Sequence[Node], values: Sequence[Node]) -> None:
    for target, value in zip(targets, values, strict=True):
        copy = trace.add(torch.ops.aten.copy_.default, target, value)
        copy.meta["val"] = target.meta["val"]


def link_results(
    trace: Trace,
    tensors: Sequence[torch.Tensor],
    paths: Sequence[Sequence[set[Memory]]],
    site: Site,
) -> None:
    """Tells what an operator's results would be in eager, on any of the paths."""
    memories = [effects.memory_of(trace.node_of(tensor)) for tensor in tensors]
    for path in paths:
        results = list(zip(memories, path, strict=True))
        for memory, candidates in results:
            trace.aliases.link(memory, candidates - trace.enclosed.keys(), site)
        for (a, of_a), (b, of_b) in itertools.combinations(results, 2):
            if any(isinstance(each, Node) for each in of_a & of_b):
                trace.aliases.link(a, [b], site)


def watch_copies(attempt: Attempt, merger: Merger, site: Site) -> None:
    """A list that was copied for a variable may still be held by another."""
    if merger.copied:
        held = held_by(model_frames(attempt.entry))
        if any(map(held.has_seen, merger.copied)):
            attempt.watch([*merger.copied, *merger.copies], site)
