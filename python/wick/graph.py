"""The classes behind `program.graph` and `program.edit()`, for annotations."""

from wick._graph.editor import Editor
from wick._graph.graph import Graph
from wick._graph.handles import Layer, Module, Node, Region, Type, Value, Weight
from wick._graph.nodes import Nodes

__all__ = [
    "Editor",
    "Graph",
    "Layer",
    "Module",
    "Node",
    "Nodes",
    "Region",
    "Type",
    "Value",
    "Weight",
]
