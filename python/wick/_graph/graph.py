"""A program's graph, for reading."""

import functools
import os
import pathlib
from collections.abc import Mapping
from typing import Any

import torch

from wick import _C
from wick._graph import metadata
from wick._graph.handles import Layer, Module, Node, Region, Value, Weight, nodes_of
from wick._graph.nodes import Nodes, Patterns, as_list


class Graph:
    """The nodes, modules and weights of a program. Get one from `program.graph`."""

    __module__ = "wick.graph"
    _wick_service = True  # Snapshots leave it out.

    def __init__(self, _native: _C.Program) -> None:
        self._native = _C.Graph(_native)

    @property
    def nodes(self) -> Nodes[Node]:
        """Those of all functions in order, each branch or loop before its contents."""
        ends = self._native.functions().values()
        return nodes_of(self, [n for e in ends for n in self._native.nodes_in(e, True)])

    @property
    def functions(self) -> dict[str, Region]:
        """The body of each method, and of each function that they call."""
        ends = self._native.functions()
        return {name: Region(self, end) for name, end in ends.items()}

    @property
    def inputs(self) -> list[Value]:
        """The tensors and numbers that the first method takes."""
        return self.functions[self._native.first_function()].inputs

    @property
    def outputs(self) -> list[Any]:
        """Those that it returns."""
        return self.functions[self._native.first_function()].outputs

    @functools.cached_property
    def _modules(self) -> dict[str, tuple[str, str]]:
        return {path: (kind, first) for path, kind, first in self._native.modules()}

    @functools.cached_property
    def _weight_keys(self) -> dict[str, list[tuple[str, str]]]:
        return self._native.weight_keys()

    @property
    def modules(self) -> dict[str, Module]:
        """By path, as `named_modules` gives them."""
        return {path: Module(self, path) for path in self._modules}

    @property
    def weights(self) -> dict[str, Weight]:
        """By name. A tied weight stands under each of its keys."""
        found = {name: Weight(self, name) for name in self._weight_keys}
        return found | {key: each for each in found.values() for key in each.keys}

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The program's."""
        stored = self._native.program_metadata().items()
        return {
            key: metadata.decode(value)
            for key, value in stored
            if not key.startswith(metadata.RESERVED)
        }

    def select(self, op: Any = None, **tests: Any) -> Nodes[Node]:
        """Short for `nodes.select`."""
        return self.nodes.select(op, **tests)

    def match(self, first: Any, *rest: Any) -> list[tuple[Node, ...]]:
        """Short for `nodes.match`."""
        return self.nodes.match(first, *rest)

    def select_modules(self, patterns: Patterns) -> list[Module]:
        """The modules of those classes or paths, named as for `Nodes.select`."""
        paths = self._paths_of(patterns, may_miss=True)
        return [Module(self, path) for path in self._modules if path in paths]

    def _paths_of(self, patterns: Patterns, *, may_miss: bool) -> set[str]:
        paths: set[str] = set()
        for each in as_list(patterns):
            if isinstance(each, type) and issubclass(each, torch.nn.Module):
                name = f"{each.__module__}:{each.__qualname__}"
                pattern = "*" if each is torch.nn.Module else name
                paths |= self._native.select_modules([pattern], True)
            elif isinstance(each, str):
                paths |= self._native.select_modules([each], may_miss)
            else:
                raise TypeError(
                    f"modules are named by class or by path, not as {each!r}; a "
                    "function becomes a leaf through wick.capture(..., leaves=)"
                )
        return paths

    def layers(self, leaves: Patterns = ()) -> Nodes[Layer]:
        """The layer-level view, in which a standard layer's call is one node.

        Args:
            leaves: More modules to keep whole, named as for `Nodes.select`.
        """
        found: list[Layer] = []
        paths = self._paths_of(leaves, may_miss=False)
        for function, rows in self._native.layers(paths).items():
            layers = [self._layer(function, *row[:8]) for row in rows]
            for layer, (*_, sources, users, parent) in zip(layers, rows, strict=True):
                layer.sources = Nodes(layers[index] for index in sources)
                layer.users = Nodes(layers[index] for index in users)
                layer.parent = None if parent is None else layers[parent]
                if found:  # Names are unique only within a function.
                    layer.name = f"{function}:{layer.name}"
            found += layers
        return Nodes(found)

    def _layer(self, function: str, *row: Any) -> Layer:
        name, op, category, call, ids, names, taken, given = row
        nodes = nodes_of(self, ids)
        weights = [Weight(self, each) for each in names]
        if call is None and nodes:
            weights = nodes[0].weights
        inputs, outputs = ([Value(self, v) for v in each] for each in (taken, given))
        return Layer(
            self, call, name, op, category, function, nodes, weights, inputs, outputs
        )

    def verify(self) -> None:
        """Raises `EditError` unless each name resolves, each value is defined before
        its uses, and the types at both ends of each edge agree."""
        self._native.verify()

    def save_metadata(self, path: str | os.PathLike[str]) -> None:
        """Writes what users have attached as TOML, for `Editor.load_metadata`."""
        tables: dict[tuple[str, ...], dict[str, Any]] = {}
        tables["program",] = dict(self.metadata)
        for each in self._modules:
            stored = self._native.module_metadata(each)
            tables["modules", each] = metadata.users_own(stored)
        # Under the names that a fresh graph would give, which edits may have shifted.
        fresh = Graph(self._native.commit())
        for node in fresh.nodes:
            stored = fresh._native.metadata(node._id)
            tables["nodes", node.name] = metadata.users_own(stored)
        text = metadata.to_toml({key: own for key, own in tables.items() if own})
        pathlib.Path(path).write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        kind = type(self).__name__
        return f"<{kind} of {len(self.nodes)} nodes in {len(self._modules)} modules>"
