"""Nodes that put a result together, and change the arguments that the model changes."""

import collections
import dataclasses
import enum
import operator
import types
from collections.abc import Iterator
from typing import Any

from torch.fx import Node

from wick import _C
from wick._fx.lists import for_each
from wick._fx.scope import Scope
from wick._fx.subject import Subject


def enum_member(subject: Subject, tree: _C.IrTree) -> Any:
    """Or its name, if its class is not imported."""
    name = tree.constant
    if tree.class_name == "builtins:type":
        return subject.find_class(name) or name
    kind = subject.find_class(tree.class_name)
    return kind.__members__.get(name, name) if isinstance(kind, enum.EnumType) else name


def class_of(subject: Subject, tree: _C.IrTree) -> Any:
    """None where a plain container stands for it."""
    kind = subject.find_class(tree.class_name) if tree.class_name else None
    if kind is None or hasattr(kind, "__del__"):
        return None
    if tree.kind == "object":
        is_plain = dataclasses.is_dataclass(kind) or _C.is_plain_class(kind)
        return kind if is_plain else None
    bases = {"tuple": tuple, "list": list, "dict": (dict, collections.UserDict)}
    return kind if issubclass(kind, bases[tree.kind]) else None  # type: ignore[arg-type]


class Results:
    def __init__(self, subject: Subject, containers: dict[str, Node]) -> None:
        self._subject, self._containers = subject, containers

    def build(self, scope: Scope, tree: _C.IrTree, leaves: Iterator[Any]) -> Any:
        if tree.kind == "_":
            leaf = next(leaves)
            return scope.call(tuple, leaf) if tree.class_name else leaf
        if tree.kind in ("constant", "opaque"):
            return tree.constant
        if tree.kind == "enum":
            return scope.hold("constant", enum_member(self._subject, tree))
        if tree.has_changes:
            result, *_changes = (self.build(scope, x, leaves) for x in tree.children)
            return result
        plain = self._plain(scope, tree, leaves)
        path, is_changed = tree.argument or (None, False)
        if path is not None and path in self._containers:
            if is_changed:
                self._refill(scope, tree, self._containers[path], plain)
            return self._containers[path]
        kind = class_of(self._subject, tree)
        return plain if kind is None else self._as_class(scope, tree, kind, plain)

    def _plain(self, scope: Scope, tree: _C.IrTree, leaves: Iterator[Any]) -> Any:
        if tree.is_repeated:
            items = for_each(
                scope,
                [next(leaves) for _ in range(tree.leaf_count)],
                lambda inner, *row: self.build(inner, tree.children[0], iter(row)),
            )
            return items if tree.kind == "list" else scope.call(tuple, items)
        children = [self.build(scope, child, leaves) for child in tree.children]
        if tree.kind in ("tuple", "list"):
            return children if tree.kind == "list" else tuple(children)
        return dict(zip(tree.keys, children, strict=True))

    def _refill(self, scope: Scope, tree: _C.IrTree, given: Node, plain: Any) -> None:
        kind = class_of(self._subject, tree) if tree.kind == "object" else None
        if kind is not None:
            if kind.__dictoffset__:
                scope.call_method("clear", scope.call(vars, given))
            self._set_attributes(scope, kind, given, plain)
            return
        scope.call_method("clear", given)
        scope.call_method("extend" if tree.kind == "list" else "update", given, plain)

    def _as_class(self, scope: Scope, tree: _C.IrTree, kind: Any, plain: Any) -> Node:
        """As for a program's results, no constructor of the model's is run."""
        own = scope.hold("result_class", kind)
        if tree.kind == "dict" and not dataclasses.is_dataclass(kind):
            mapping = scope.call(operator.call, own)
            scope.call_method("update", mapping, plain)
            return mapping
        base = next(
            base
            for base in kind.__mro__
            if isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
            or base is collections.OrderedDict
        )
        native = scope.hold("result_base", base)
        if tree.kind == "tuple":
            return scope.call_method("__new__", native, own, plain)
        made = scope.call_method("__new__", native, own)
        if tree.kind == "list":
            scope.call_method("extend", native, made, plain)
            return made
        if tree.kind == "dict":
            for key, value in plain.items():
                scope.call_method("__setitem__", native, made, key, value)
            plain = {field.name: None for field in dataclasses.fields(kind)} | plain
        self._set_attributes(scope, kind, made, plain)
        return made

    @staticmethod
    def _set_attributes(scope: Scope, kind: Any, made: Node, plain: Any) -> None:
        others = {}
        for name, value in plain.items():
            if isinstance(getattr(kind, str(name), None), types.MemberDescriptorType):
                slot = scope.call(getattr, scope.call(type, made), name)
                scope.call_method("__set__", slot, made, value)
            else:
                others[name] = value
        if others:
            scope.call_method("update", scope.call(vars, made), others)
