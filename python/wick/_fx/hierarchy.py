"""Turns the `nn_module_stack` of a flat GraphModule's nodes back into module calls."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node


class _Outlined(torch.nn.Module):
    """Takes what its nodes use from outside, and gives what is used later."""

    calls: list[Callable[..., Any]]

    def forward(self, *args: Any, call: int = 0) -> Any:
        return type(self).calls[call](self, *args)


def _copy_tree(source: torch.nn.Module, copied: torch.nn.Module) -> torch.nn.Module:
    """Copies the bare containers, and shares the tensors and the real modules."""
    for name, value in vars(source).items():
        if name != "_graph":
            vars(copied)[name] = copy.copy(value) if isinstance(value, dict) else value
    for name, child in source._modules.items():
        if type(child) is torch.nn.Module:
            copied._modules[name] = _copy_tree(child, torch.nn.Module())
    return copied


def _below(path: str, outer: str) -> str | None:
    """The path from the module at `outer`, if it is inside."""
    if not outer:
        return path or None
    return path[len(outer) + 1 :] if path.startswith(f"{outer}.") else None


def _callee_of(node: Node, outer: str) -> tuple[str, str, Any] | None:
    """The key, path and class of the call that `outer` makes, and the node is in."""
    if node.op in ("placeholder", "output"):
        return None
    for key, (path, kind) in (node.meta.get("nn_module_stack") or {}).items():
        is_leaf = node.op == "call_module" and _below(str(node.target), path) is None
        if _below(path, outer) is not None and not is_leaf:
            return key, path, kind
    return None


def _class_for(kind: Any) -> type:
    is_class = isinstance(kind, type)
    name = f"{kind.__module__}.{kind.__qualname__}" if is_class else str(kind)
    module, _, name = name.rpartition(".")
    return type(name, (_Outlined,), {"__module__": module, "calls": []})


def _container_at(owner: torch.nn.Module, path: str, kind: Any) -> Any:
    """None where a real module stands."""
    for step in path.split("."):
        if step not in owner._modules and not hasattr(owner, step):
            owner.add_module(step, torch.nn.Module())
        owner = owner._modules.get(step)  # type: ignore[assignment]
        if type(owner) is not torch.nn.Module and not isinstance(owner, _Outlined):
            return None
    if not isinstance(owner, _Outlined):
        owner.__class__ = _class_for(kind)
    return owner


class _Piece:
    """The graph of one call."""

    def __init__(self, owner: torch.nn.Module, path: str) -> None:
        self.graph, self._owner, self._path = Graph(), owner, path
        self.inputs: list[Node] = []
        self.copies: dict[Node, Node] = {}

    def find(self, node: Node) -> Node:
        if node not in self.copies:
            is_attribute = node.op == "get_attr"
            if is_attribute and (own := _below(str(node.target), self._path)):
                self.copies[node] = self.graph.get_attr(own)
            else:
                later = (n for n in self.graph.nodes if n.op != "placeholder")
                with self.graph.inserting_before(next(later, self.graph._root)):
                    self.copies[node] = self.graph.placeholder(node.name)
                self.inputs.append(node)
        return self.copies[node]

    def add(self, nodes: list[Node]) -> None:
        nodes = [node for node in nodes if node.op != "get_attr"]
        for callee, run in itertools.groupby(
            nodes, lambda n: _callee_of(n, self._path)
        ):
            group = list(run)
            if callee is None or not self._add_call(group, *callee[1:]):
                for node in group:
                    self._add_node(node)

    def _add_node(self, node: Node) -> None:
        self.copies[node] = self.graph.node_copy(node, self.find)
        if node.op == "call_module":
            self.copies[node].target = _below(str(node.target), self._path) or ""

    def _add_call(self, nodes: list[Node], path: str, kind: Any) -> bool:
        own_path = _below(path, self._path) or ""
        module = _container_at(self._owner, own_path, kind)
        if module is None:
            return False
        piece, inside = _Piece(module, path), set(nodes)
        piece.add(nodes)
        used = [node for node in nodes if not inside.issuperset(node.users)]
        results = tuple(piece.copies[node] for node in used)
        piece.graph.output(results[0] if len(used) == 1 else results)
        calls = type(module).calls
        options: dict[str, Any] = {"call": len(calls)} if calls else {}
        calls.append(type(GraphModule(module, piece.graph)).forward)
        arguments = tuple(map(self.find, piece.inputs))
        call = self.graph.call_module(own_path, arguments, options)
        for index, node in enumerate(used):
            self.copies[node] = (
                call
                if len(used) == 1
                else self.graph.call_method("__getitem__", (call, index))
            )
        return True


def with_module_calls(flat: GraphModule) -> GraphModule:
    """A twin on the same tensors. The subgraphs of operators stay flat."""
    nodes = list(flat.graph.nodes)
    if "forward" in vars(flat) or not any(_callee_of(node, "") for node in nodes):
        return flat
    root = GraphModule({}, Graph(), type(flat).__name__)
    _copy_tree(flat, root)
    piece = _Piece(root, "")
    piece.add(nodes)
    piece.graph._codegen = flat.graph._codegen
    root.graph = piece.graph
    return root
