"""Finds the in-place writes that a higher-order operator would change the meaning of.

Such an operator returns copies, where Python hands on the tensor itself. That makes no
difference unless one of the two is written and the other is then read.
"""

from collections.abc import Iterable

from torch.fx import Node

from wick._export import effects
from wick._export.effects import Memory
from wick._export.signals import Entangled, Site

# A reader that is always still to come, such as a list that holds the tensor.
KEPT: Memory = "<kept>"


def shared_write(site: Site) -> Entangled:
    return Entangled(
        site,
        "it hands on a tensor that is also known by another name, and one of the two "
        "is written in place; the graph would hold two separate copies",
        "clone() the tensor that is handed on, or compute a new one instead of writing",
    )


def _outlives_the_call(memory: Memory) -> bool:
    return not isinstance(memory, Node) or memory.op == "placeholder"


class Aliases:
    """What is known at one point of one path."""

    def __init__(self) -> None:
        # Copies that may be one tensor in eager. The inner dicts never change.
        self._twins: dict[Memory, dict[Memory, Site]] = {}
        # Those whose twin has been written.
        self.stale: dict[Memory, Site] = {}

    def copy(self) -> "Aliases":
        other = Aliases()
        other._twins, other.stale = dict(self._twins), dict(self.stale)
        return other

    def candidates(self, memory: Memory) -> set[Memory]:
        """All that `memory` may be in eager."""
        return {memory, *self._twins.get(memory, ())}

    def find_link(self, a: Memory, b: Memory) -> Site | None:
        return self._twins.get(a, {}).get(b)

    def link(self, memory: Memory, others: Iterable[Memory], site: Site) -> None:
        for other in others:
            if other != memory:
                self._twins[memory] = {other: site} | self._twins.get(memory, {})
                if other != KEPT:
                    self._twins[other] = {memory: site} | self._twins.get(other, {})

    def absorb(self, path: "Aliases") -> None:
        """Takes in what happened on a path that may have been taken."""
        self.stale |= path.stale
        for memory, twins in path._twins.items():
            if twins is not (mine := self._twins.get(memory, {})):
                self._twins[memory] = twins | mine

    def read(self, node: Node) -> None:
        if self.stale and (site := self.stale.get(effects.memory_of(node))):
            raise shared_write(site)

    def follow(self, node: Node) -> None:
        if not self._twins:
            return
        is_size = effects.holds_number(node) and "sym_" in str(node.target)
        if not is_size:
            for operand in node.all_input_nodes:
                self.read(operand)
        for operand in effects.written_by(node):
            for twin, site in self._twins.get(effects.memory_of(operand), {}).items():
                if _outlives_the_call(twin):
                    raise shared_write(site)
                self.stale[twin] = site
