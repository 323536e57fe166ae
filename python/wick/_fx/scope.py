"""One fx graph while it is being built."""

import itertools
from collections.abc import Callable, Container
from typing import Any

import torch
from torch.fx import Graph, Node

from wick._fx.pickling import PortableModule


class Scope:
    def __init__(self, taken: Container[str] = ()) -> None:
        self.graph = Graph()
        self.attributes: dict[str, Any] = {}
        self.meta: dict[str, Any] = {}  # For the nodes to come.
        self._taken = taken

    def _noted(self, node: Node) -> Node:
        node.meta.update(self.meta)
        return node

    def take(self, name: str) -> Node:
        """A placeholder, under a name that is made valid and unique."""
        node = self.graph.placeholder(name if name != "self" else "self_")
        node.target = node.name
        return node

    def call(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Node:
        return self._noted(self.graph.call_function(target, args, kwargs))

    def call_method(self, name: str, /, *args: Any) -> Node:
        return self._noted(self.graph.call_method(name, args))

    def check(self, holds: Node, message: str) -> None:
        self.call(torch._assert, holds, message)

    def get(self, path: str) -> Node:
        return self._noted(self.graph.get_attr(path))

    def hold(self, stem: str, value: Any) -> Node:
        """Makes an attribute of a subgraph, or of what code cannot spell."""
        names = (f"{stem}_{index}" for index in itertools.count())
        name = next(
            n for n in names if n not in self.attributes and n not in self._taken
        )
        self.attributes[name] = value
        return self.get(name)

    def finish(self, result: Any) -> PortableModule:
        self.graph.output(result)
        return PortableModule(self.attributes, self.graph)
