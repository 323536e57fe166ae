"""The parts of a graph. Each refers to its part by an id, so it outlasts edits."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from wick import _C
from wick._errors import EditError
from wick._graph import metadata
from wick._graph.nodes import Nodes

if TYPE_CHECKING:
    from wick._graph.graph import Graph

Size = int | str | None


class Type:
    """What is known of a value before the program runs."""

    __module__ = "wick.graph"

    def __init__(self, native: _C.IrType) -> None:
        self._native = native

    @property
    def kind(self) -> str:
        """tensor, int, float, bool, none, optional, list, tuple or any_tensor."""
        return self._native.kind

    @property
    def dtype(self) -> torch.dtype | None:
        return self._native.dtype if self.kind == "tensor" else None

    @property
    def device(self) -> torch.device | None:
        return torch.device(self._native.device) if self.kind == "tensor" else None

    @property
    def shape(self) -> tuple[Size, ...] | None:
        """Each size is an int, a formula in symbols, or None if it is unknown."""
        return tuple(self._native.sizes) if self.kind == "tensor" else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return self._native.text


class Location(NamedTuple):
    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclasses.dataclass(frozen=True, repr=False)
class Value:
    """A result of a node, or an input of a method or of a loop."""

    __module__ = "wick.graph"

    _graph: Graph
    _id: tuple[int, int]

    @property
    def name(self) -> str:
        native, (node, index) = self._graph._native, self._id
        if index < 0:
            return native.hint(self._id) or f"input{-1 - index}"
        return native.name(node) + (f":{index}" if index else "")

    @property
    def type(self) -> Type:
        return Type(self._graph._native.type(self._id))

    @property
    def dtype(self) -> torch.dtype | None:
        return self.type.dtype

    @property
    def shape(self) -> tuple[Size, ...] | None:
        return self.type.shape

    @property
    def node(self) -> Node | None:
        """The node that gives it, or None for an input."""
        return Node(self._graph, self._id[0]) if self._id[1] >= 0 else None

    @property
    def users(self) -> Nodes[Node]:
        return nodes_of(self._graph, self._graph._native.users(self._id))

    def __repr__(self) -> str:
        is_alive = self._graph._native.is_alive(self._id[0])
        return f"<%{self.name}: {self.type}>" if is_alive else "<an erased value>"


@dataclasses.dataclass(frozen=True, repr=False)
class Weight:
    """A parameter, a buffer or a constant tensor of the program."""

    __module__ = "wick.graph"

    _graph: Graph
    name: str

    @property
    def type(self) -> Type:
        native = self._graph._native.weight_type(self.name)
        if native is None:
            raise EditError(f"the weight '{self.name}' has been removed")
        return Type(native)

    @property
    def keys(self) -> list[str]:
        """The names under which the model holds it. A tied weight has several."""
        return [key for key, _ in self._graph._weight_keys.get(self.name, ())]

    @property
    def tensor(self) -> torch.Tensor | None:
        """Its numbers, which must not be written to. None if it is not bound."""
        tensor = self._graph._native.weight(self.name) if self.type else None
        return None if tensor is None else tensor.detach()

    def __repr__(self) -> str:
        return f"<weight {self.name}>"


@dataclasses.dataclass(frozen=True, repr=False)
class Module:
    """A module of the model, whether or not the program calls it."""

    __module__ = "wick.graph"

    _graph: Graph
    path: str

    @property
    def _row(self) -> tuple[str, str]:
        """Its class, and the first of its paths."""
        if self.path not in self._graph._modules:
            raise EditError(f"the module '{self.path}' has been removed")
        return self._graph._modules[self.path]

    @property
    def class_name(self) -> str:
        return self._row[0].replace(":", ".").rpartition(".")[2]

    @property
    def metadata(self) -> Mapping[str, Any]:
        stored = self._graph._native.module_metadata(self._row[1])
        return metadata.visible(stored, of_node=False)

    @property
    def nodes(self) -> Nodes[Node]:
        """Those of all its calls, and of the modules that it calls."""
        first = self._row[1]
        return self._graph.nodes.select(where=lambda node: first in node._stack)

    @property
    def weights(self) -> dict[str, Weight]:
        """Its own parameters and buffers, by the names of its attributes."""
        found = {}
        for name, keys in self._graph._weight_keys.items():
            for key, _ in keys:
                owner, _, attribute = key.rpartition(".")
                if owner == self.path:
                    found[attribute] = Weight(self._graph, name)
        return found

    def __repr__(self) -> str:
        exists = self.path in self._graph._modules
        return f"<{self.class_name if exists else 'removed'} '{self.path}'>"


@dataclasses.dataclass(frozen=True, repr=False)
class Region:
    """A method's body, a side of a branch, or a loop's test or body."""

    __module__ = "wick.graph"

    _graph: Graph
    _end: int

    @property
    def inputs(self) -> list[Value]:
        ids = self._graph._native.region_inputs(self._end)
        return [Value(self._graph, each) for each in ids]

    @property
    def nodes(self) -> Nodes[Node]:
        """Its own, without those in inner regions. The last hands on its outputs."""
        return nodes_of(self._graph, self._graph._native.nodes_in(self._end, False))

    @property
    def outputs(self) -> list[Any]:
        """Values, or constants."""
        return list(Node(self._graph, self._end).arguments.values())

    def __repr__(self) -> str:
        return f"<region of {len(self.nodes)} nodes>"


@dataclasses.dataclass(frozen=True, repr=False)
class Node:
    """One operator, or another step of the program."""

    __module__ = "wick.graph"

    _graph: Graph
    _id: int

    @property
    def name(self) -> str:
        """Unique in its graph, such as "layers.0.fc/linear"."""
        return self._graph._native.name(self._id)

    @property
    def op(self) -> str:
        """Such as "relu", for each form of that operator."""
        return self._graph._native.describe(self._id)[0]

    @property
    def category(self) -> str:
        return self._graph._native.describe(self._id)[1]

    @property
    def target(self) -> str:
        """Its name in the IR: "aten.relu_.default", or that of its weight or state."""
        return self._graph._native.describe(self._id)[2]

    @property
    def function(self) -> str:
        """The name of the method, or other function, that it stands in."""
        return self._graph._native.describe(self._id)[3]

    @property
    def arguments(self) -> dict[Any, Any]:
        """Values and constants, by the names in its operator's schema, or else by
        position."""
        given = self._graph._native.arguments(self._id)
        return {name: self._operand(each) for name, each in given.items()}

    def _operand(self, operand: Any) -> Any:
        if isinstance(operand, list):
            return [self._operand(item) for item in operand]
        return Value(self._graph, operand) if type(operand) is tuple else operand

    @property
    def inputs(self) -> list[Value]:
        """The values among its arguments."""
        return list(_values_in(list(self.arguments.values())))

    @property
    def outputs(self) -> list[Value]:
        ids = self._graph._native.results(self._id)
        return [Value(self._graph, each) for each in ids]

    @property
    def output(self) -> Value:
        return _only_output(self)

    @property
    def users(self) -> Nodes[Node]:
        return Nodes(dict.fromkeys(u for value in self.outputs for u in value.users))

    @property
    def weights(self) -> list[Weight]:
        """Those that it reads directly."""
        makers = [self, *(value.node for value in self.inputs)]
        names = [n.target for n in makers if n is not None and n._is_param]
        return [Weight(self._graph, name) for name in dict.fromkeys(names)]

    @property
    def _is_param(self) -> bool:
        return self.op == "param" and self.category == "attribute"

    @property
    def regions(self) -> list[Region]:
        """A branch's two sides, or a loop's test and body."""
        ends = self._graph._native.regions(self._id)
        return [Region(self._graph, end) for end in ends]

    @property
    def parent(self) -> Node | None:
        """The branch or loop around it."""
        owner = self._graph._native.owner(self._id)
        return None if owner is None else Node(self._graph, owner)

    @property
    def _stack(self) -> list[str]:
        return self._graph._native.module_stack(self._id)

    @property
    def module(self) -> Module | None:
        """The innermost module whose call it is part of."""
        return _innermost(self._graph, self._stack)

    @property
    def location(self) -> Location | None:
        """The line of the model's source."""
        parts = self._graph._native.location(self._id)
        return None if parts is None else Location(*parts)

    @property
    def metadata(self) -> Mapping[str, Any]:
        return metadata.visible(self._graph._native.metadata(self._id), of_node=True)

    def __repr__(self) -> str:
        is_alive = self._graph._native.is_alive(self._id)
        return _show("node", self) if is_alive else f"<erased node {self.name}>"


@dataclasses.dataclass(eq=False, repr=False)
class Layer:
    """A node of the layer-level view, as the graph was when the view was made."""

    __module__ = "wick.graph"

    _graph: Graph
    _call: tuple[str, str, int] | None  # Its function, path and index.
    name: str
    op: str
    category: str
    function: str
    nodes: Nodes[Node]
    weights: list[Weight]
    inputs: list[Value]
    outputs: list[Value]
    sources: Nodes[Layer] = dataclasses.field(default_factory=Nodes)
    users: Nodes[Layer] = dataclasses.field(default_factory=Nodes)
    parent: Layer | None = None

    @property
    def output(self) -> Value:
        return _only_output(self)

    @property
    def target(self) -> str:
        """Its module's path, or else its node's target."""
        if self._call is not None:
            return self._call[1]
        return self.nodes[0].target if self.nodes else self.name

    @property
    def _stack(self) -> list[str]:
        stack = self.nodes[0]._stack if self.nodes else [""]
        return stack[stack.index(self._call[1]) :] if self._call else stack

    @property
    def module(self) -> Module | None:
        """The module that it stands for, or else the one around it."""
        return _innermost(self._graph, self._stack)

    @property
    def location(self) -> Location | None:
        return self.nodes[-1].location if self.nodes else None

    @property
    def metadata(self) -> Mapping[str, Any]:
        """Its module's, or else its node's."""
        if self._call is not None:
            return Module(self._graph, self._call[1]).metadata
        return self.nodes[0].metadata if self.nodes else {}

    def __repr__(self) -> str:
        is_alive = all(self._graph._native.is_alive(v._id[0]) for v in self.outputs)
        return _show(self.op, self) if is_alive else f"<erased layer {self.name}>"


def nodes_of(graph: Graph, ids: list[int]) -> Nodes[Node]:
    return Nodes(Node(graph, each) for each in ids)


def _values_in(operand: Any) -> Iterator[Value]:
    if isinstance(operand, Value):
        yield operand
    elif isinstance(operand, list):
        for item in operand:
            yield from _values_in(item)


def _innermost(graph: Graph, stack: list[str]) -> Module | None:
    path = stack[0] if stack else ""
    return Module(graph, path) if path in graph._modules else None


def _only_output(item: Node | Layer) -> Value:
    outputs = item.outputs
    if len(outputs) != 1:
        raise ValueError(f"'{item.name}' has {len(outputs)} outputs; use .outputs")
    return outputs[0]


def _show(kind: str, item: Node | Layer) -> str:
    types = ", ".join(str(value.type) for value in item.outputs)
    return f"<{kind} {item.name}{': ' if types else ''}{types}>"
