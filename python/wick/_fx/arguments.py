"""Nodes that take a call's arguments apart, and check them against the example's."""

import operator
from typing import Any

from torch.fx import Node

from wick import _C
from wick._fx.lists import for_each
from wick._fx.scope import Scope
from wick._fx.subject import Subject

_STARS = {"args": "*", "kwargs": "**"}
_AGAIN = "to pass that, capture the model again with it"


def steps_of(tree: _C.IrTree) -> list[Any]:
    """What each child is found under."""
    is_sequence = tree.kind in ("tuple", "list")
    return list(range(len(tree.children))) if is_sequence else tree.keys


class Arguments:
    def __init__(self, subject: Subject, scope: Scope) -> None:
        self._subject = subject
        self.containers: dict[str, Node] = {}  # By path.
        parameters = subject.method.parameters
        nodes, has_defaults = [], False
        for parameter in parameters:
            # An Ellipsis stands for an argument that is left out.
            is_left_out = parameter.tree.kind == "opaque"
            has_defaults |= parameter.has_default or is_left_out
            has_own = parameter.has_default and not is_left_out
            default: Any = (parameter.default if has_own else ...,)
            stars = _STARS.get(parameter.kind, "")
            name = "weights" if parameter.name == "self" else parameter.name
            node = scope.graph.placeholder(stars + name)
            node.args = default if has_defaults and not stars else ()
            nodes.append(node)
        self.leaves: list[Node] = []
        for parameter, node in zip(parameters, nodes, strict=True):
            path = "" if parameter.kind == "kwargs" else parameter.name
            self.leaves += self._open(scope, parameter.tree, node, path)

    def _open(self, scope: Scope, tree: _C.IrTree, node: Node, path: str) -> list[Node]:
        if tree.kind == "_":
            return [node]
        if tree.kind in ("constant", "enum", "opaque"):
            self._check_constant(scope, tree, node, path)
            return []
        self.containers.setdefault(path, node)
        if tree.is_repeated:
            return self._open_each(scope, tree.children[0], node, path)
        has_attributes = tree.kind == "object" and bool(
            self._subject.find_class(tree.class_name)
        )
        if not has_attributes:
            self._check_keys(scope, tree, node, path)
        leaves = []
        for step, child in zip(steps_of(tree), tree.children, strict=True):
            get = getattr if has_attributes else operator.getitem
            inner = f"{path}.{step}" if path else str(step)
            leaves += self._open(scope, child, scope.call(get, node, step), inner)
        return leaves

    def _open_each(
        self, scope: Scope, item: _C.IrTree, node: Node, path: str
    ) -> list[Node]:
        if item.kind == "_":
            return [node]
        rows = for_each(
            scope,
            [node],
            lambda inner, each: self._open(inner, item, each, f"{path}.*"),
        )
        return [
            for_each(
                scope,
                [rows],
                lambda inner, row, index=index: inner.call(
                    operator.getitem, row, index
                ),
            )
            for index in range(item.leaf_count)
        ]

    @staticmethod
    def _check_keys(scope: Scope, tree: _C.IrTree, node: Node, path: str) -> None:
        name, count = path or "the extra keywords", len(tree.children)
        if tree.kind == "dict" and not tree.any_order:
            holds = scope.call(operator.eq, scope.call(list, node), tree.keys)
            wanted = f"the keys {tree.keys}, in that order"
        else:
            holds = scope.call(operator.eq, scope.call(len, node), count)
            wanted = f"{count} items"
        scope.check(holds, f"'{name}' must have {wanted}, as in the example; {_AGAIN}")

    @staticmethod
    def _check_constant(scope: Scope, tree: _C.IrTree, node: Node, path: str) -> None:
        if tree.kind == "opaque":
            message = f"the example left out '{path}', so calls must too; {_AGAIN}"
            scope.check(scope.call(operator.is_, node, ...), message)
            return
        wanted = tree.constant
        if tree.class_name == "builtins:type":
            wanted = wanted.partition(":")[2]
            node = scope.call(getattr, node, "__qualname__", None)
        elif tree.kind == "enum":
            node = scope.call(getattr, node, "name", node)
        holds = scope.call(
            operator.is_ if wanted is None else operator.eq, node, wanted
        )
        scope.check(holds, f"'{path}' must be {wanted!r}, as in the example; {_AGAIN}")
