"""Cuts regions out of the enclosing graph, as the subgraphs of one operator."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental import proxy_tensor
from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts

from wick._export import effects
from wick._export.effects import Memory
from wick._export.shape_facts import ShapeFacts
from wick._export.signals import Refusal
from wick._export.trace import Region, Trace, escaped

aten = torch.ops.aten

_CARRIER = {torch.SymBool: torch.bool, torch.SymFloat: torch.float64}


def find_outside_writes(regions: Sequence[Region]) -> dict[Memory, Node]:
    """The tensors from outside that the regions write, each as a whole."""
    found: dict[Memory, Node] = {}
    for region in regions:
        inside = set(nodes := region.nodes)
        for node in nodes:
            for base in map(effects.base_of, effects.written_by(node)):
                if base in inside:
                    continue
                if effects.reshapes_in_place(node):
                    raise Refusal(
                        f"{node.target} reshapes a tensor on some paths only",
                        region.site.location,
                        "the tensor was made outside this branch or loop",
                        "drop the operator's underscore, and assign its result",
                    )
                found.setdefault(effects.memory_of(base), base)
    return found


class Outliner:
    """Collects the operands that an operator's subgraphs share."""

    def __init__(self, trace: Trace, written: dict[Memory, Node]) -> None:
        self.trace, self.written = trace, written
        self.operands: dict[Node, None] = {}
        self._carriers: dict[Node, Node] = {}

    def carrier_of(self, number: Node) -> Node:
        """Operands are tensors or ints, so a bool or a float travels in a tensor."""
        if number not in self._carriers:
            dtype = _CARRIER[type(number.meta["val"])]
            self._carriers[number] = self.trace.tensor_of(number, dtype)
        return self._carriers[number]

    def apart(self, operands: Sequence[Node]) -> list[Node]:
        """Operands may not share memory, so views beside their base are copied."""
        tensors = [node for node in operands if effects.holds_tensor(node)]
        tensors.sort(key=lambda node: effects.viewed_by(node) is None)
        kept = {effects.memory_of(node): node for node in tensors}.values()
        shared = set(tensors).difference(kept)
        clone = aten.clone.default
        return [self.trace.call(clone, n) if n in shared else n for n in operands]

    def attach(self, name: str, module: GraphModule) -> Node:
        root = self.trace.tracer.root
        name = next(
            free
            for index in range(len(root._modules) + 1)
            if (free := f"{name}_{index}") not in root._modules
        )
        root.register_module(name, module)
        node: Node = self.trace.tracer.create_node("get_attr", name, (), {})
        return node


class Subgraph:
    def __init__(self, outliner: Outliner, region: Region) -> None:
        self._outliner, self._region, self._trace = outliner, region, outliner.trace
        self._graph = Graph()
        self._inputs: dict[Node, Node] = {}
        self._copies: dict[Node, Node] = {}

    def take(self, node: Node, to_write: bool = False) -> Node:
        """Makes `node` an input. A copy of it is what may be written."""
        self._copies[node] = self._input(node)
        if to_write:
            self._copies[node] = self._call(
                aten.clone.default, self._copies[node], node
            )
        return self._copies[node]

    def copy_region(self) -> None:
        symbols = self._trace.tracer.sympy_expr_tracker
        for check in self._region.checks:
            for symbol in sorted(check.expr.free_symbols & symbols.keys(), key=str):
                self.find(symbols[symbol].proxy.force().node)
        for node in self._region.nodes:
            if node not in self._copies:
                self._copy(node)

    def find(self, node: Node) -> Node:
        if node not in self._copies:
            self._copies[node] = self._bring_in(node)
        return self._copies[node]

    def finish(self, inputs: Sequence[Node], results: Any) -> GraphModule:
        """`inputs` are nodes of the enclosing graph, and `results` of this one."""
        graph = self._graph
        output = graph.output(results)
        for node in reversed(inputs):
            next(iter(graph.nodes)).prepend(self._input(node, before=output))
        module = GraphModule(self._trace.tracer.root, graph)
        self._insert_checks(module)
        for node in reversed(graph.nodes):
            is_unused = not node.users and "unbacked_bindings" not in node.meta
            if node.op == "call_function" and is_unused and effects.holds_number(node):
                graph.erase_node(node)
        for node in graph.nodes:
            needs_stack = node.op in ("call_function", "get_attr")
            if needs_stack and not node.meta.get("nn_module_stack"):
                node.meta["nn_module_stack"] = self._module_stack()
        module.recompile()
        return module

    def _module_stack(self) -> dict[str, Any]:
        return {
            key: (
                path,
                kind
                if isinstance(kind, str)
                else f"{kind.__module__}.{kind.__qualname__}",
            )
            for key, (path, kind) in self._trace.tracer.module_stack.items()
        }

    def _input(self, node: Node, before: Node | None = None) -> Node:
        if node not in self._inputs:
            with self._graph.inserting_before(before or self._graph._root):
                self._inputs[node] = self._graph.placeholder(node.name)
            self._inputs[node].target = self._inputs[node].name
            self._inputs[node].meta["val"] = node.meta["val"]
        return self._inputs[node]

    def _call(self, target: Any, operand: Node, like: Node) -> Node:
        node = self._graph.call_function(target, (operand,))
        node.meta["val"] = like.meta["val"]
        return node

    def _copy(self, node: Node) -> Node:
        self._copies[node] = self._graph.node_copy(node, self.find)
        return self._copies[node]

    def _bring_in(self, node: Node) -> Node:
        if node in self._trace.enclosed:
            raise escaped(self._trace.enclosed[node])
        if effects.holds_number(node):
            operands = node.all_input_nodes
            is_int = isinstance(node.meta["val"], torch.SymInt | int)
            # Arithmetic that the region did is done there: it may divide by zero.
            is_arithmetic = bool(operands) and all(map(effects.holds_number, operands))
            if is_arithmetic and (not is_int or node in self._region.traced):
                return self._copy(node)
            if not is_int:
                carrier = self.find(self._outliner.carrier_of(node))
                return self._call(aten.item.default, carrier, node)
        else:
            base = self._outliner.written.get(effects.memory_of(node), node)
            if base is not node:
                return self._view_again(node, base)
        self._outliner.operands[node] = None
        return self._input(node)

    def _view_again(self, node: Node, base: Node) -> Node:
        """A view of a tensor that is written must be one of the subgraph's own copy."""
        viewed = effects.viewed_by(node)
        if viewed is None:
            return self.find(base)
        if effects.written_by(node):
            return self.find(viewed)
        maker: Any = node.args[0]
        if maker is not viewed and not effects.holds_tensor(maker):
            self._copies[maker] = self._copies.get(maker) or self._copy(maker)
        view = self._copy(node)
        view.meta.pop("unbacked_bindings", None)
        return view

    def _insert_checks(self, module: GraphModule) -> None:
        env, nodes = self._trace.env, list(module.graph.nodes)
        bound = {
            symbol: index
            for index, node in enumerate(nodes)
            for symbol in node.meta.get("unbacked_bindings", ())
        }
        by_symbol: dict[Any, list[Any]] = {}
        for check in self._region.checks:
            symbols = check.expr.free_symbols & bound.keys()
            latest = sorted(symbols, key=bound.__getitem__)[-1] if symbols else None
            by_symbol.setdefault(latest, []).append(check)
        if not by_symbol and not bound:
            return
        # The pass evaluates the checks that it adds, which states them once more.
        facts, env.deferred_runtime_asserts = ShapeFacts(env), by_symbol
        try:
            with proxy_tensor.disable_proxy_modes_tracing():
                insert_deferred_runtime_asserts(module, env, "wick", export=True)
        finally:
            facts.restore()
