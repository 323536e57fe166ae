"""`Program.to_fx`."""

from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from wick import _C
from wick._fx import lists
from wick._fx.arguments import Arguments
from wick._fx.emitter import Emitter
from wick._fx.pickling import PortableModule
from wick._fx.results import Results
from wick._fx.scope import Scope
from wick._fx.subject import Subject
from wick._fx.tensors import Tensors


def _owner_of(root: torch.nn.Module, path: str) -> torch.nn.Module:
    for step in filter(None, path.split(".")):
        child = root._modules.get(step)
        if child is None:
            child = root._modules[step] = torch.nn.Module()
        root = child
    return root


def _fill(root: torch.nn.Module, tensors: Tensors) -> None:
    for path, module in tensors.modules():
        _owner_of(root, path).training = module.training
    for path, entry in tensors.entries.items():
        prefix, _, name = path.rpartition(".")
        owner = _owner_of(root, prefix)
        if isinstance(entry.tensor, torch.nn.Parameter):
            owner.register_parameter(name, entry.tensor)
        else:
            owner.register_buffer(name, entry.tensor, entry.kind == "buffer")


def _parts_of(scope: Scope, leaf: Node, type_: _C.IrType) -> list[Node]:
    is_list = type_.kind == "list"
    return lists.pack(scope, leaf, type_.elements[0]) if is_list else [leaf]


def to_graph_module(subject: Subject) -> GraphModule:
    lowered = subject.lower()
    tensors = Tensors(subject, lowered)
    root = PortableModule({}, Graph(), subject.class_names.get("", "").split(".")[-1])
    _fill(root, tensors)
    scope = Scope(set(dir(root)))
    arguments = Arguments(subject, scope)
    inputs = subject.function.body.arguments
    parts = [
        part
        for leaf, value in zip(arguments.leaves, inputs, strict=True)
        for part in _parts_of(scope, leaf, value.type)
    ]
    body = lowered.function.body
    emitter = Emitter(subject, lowered, lambda node: scope.get(tensors.path_of(node)))
    values: dict[_C.IrValue, Any] = dict(zip(body.arguments, parts, strict=True))
    outputs = iter(emitter.emit(scope, body, values))
    leaves = [lists.unpack(scope, outputs, t) for t in subject.function.result_types]
    results = Results(subject, arguments.containers)
    scope.graph.output(results.build(scope, subject.method.result, iter(leaves)))
    for name, value in scope.attributes.items():
        setattr(root, name, value)
    root.graph = scope.graph
    return root
