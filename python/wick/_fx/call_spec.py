"""The nesting of an exported program's arguments and result, as pytrees."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from wick import _C
from wick._fx.arguments import steps_of
from wick._fx.results import class_of, enum_member
from wick._fx.subject import Subject
from wick._isolation import forked

Call = tuple[tuple[Any, ...], dict[str, Any]]

_WITH_EXAMPLE = (
    "give to_exported an example, whose structure is then checked on each call, or use "
    "to_fx()"
)


@dataclasses.dataclass(frozen=True)
class Slot:
    """A leaf that is an input or a result of the lowered function."""

    index: int


def _leaves_of(tree: _C.IrTree, value: Any) -> list[Any]:
    if tree.kind == "_":
        return [value]
    if tree.is_repeated:
        rows = [_leaves_of(tree.children[0], item) for item in value]
        return [[row[i] for row in rows] for i in range(tree.leaf_count)]
    has_attributes = tree.kind == "object" and not isinstance(value, Mapping)
    return [
        leaf
        for step, child in zip(steps_of(tree), tree.children, strict=True)
        for leaf in _leaves_of(
            child, getattr(value, step) if has_attributes else value[step]
        )
    ]


def _lengths_of(type_: _C.IrType, value: Any) -> list[int]:
    if type_.kind == "optional":
        value = [] if value is None else [value]
    elif type_.kind != "list":
        return []
    inner = (_lengths_of(type_.elements[0], item) for item in value)
    return [len(value), *(length for lengths in inner for length in lengths)]


def _slots(type_: _C.IrType, lengths: Iterator[int], count: list[Slot]) -> Any:
    """Nests them as the value does."""
    if type_.kind == "none":
        return None
    if type_.kind not in ("list", "optional"):
        count.append(Slot(len(count)))
        return count[-1]
    items = [_slots(type_.elements[0], lengths, count) for _ in range(next(lengths))]
    return items if type_.kind == "list" else next(iter(items), None)


def _is_varying(type_: _C.IrType) -> bool:
    return type_.kind in ("list", "optional")


def _changes_argument(tree: _C.IrTree) -> bool:
    is_changed = tree.has_changes or bool(tree.argument and tree.argument[1])
    return is_changed or any(map(_changes_argument, tree.children))


class CallSpec:
    """An exported program has one structure, and passes each argument in one way.

    Attributes:
        inputs: The call, with a Slot for each tensor and number.
        result: The same for the result.
        names: Of the arguments, positional ones first.
        defaults: For the inputs that the call may leave out, by index.
        input_lengths, result_lengths: For lowering.
        examples: For each input, if there is an example.
    """

    def __init__(self, subject: Subject, example: Call | None) -> None:
        self._subject = subject
        method, function = subject.method, subject.function
        if _changes_argument(method.result):
            raise subject.refusal(
                "an exported program cannot change a list, a dict or an object",
                "the model changes one among its arguments",
                "have it return a new one, or use to_fx()",
            )
        input_types = [value.type for value in function.body.arguments]
        self.input_lengths: list[int] = []
        self.result_lengths: list[int] = []
        self.examples: list[Any] | None = None
        if example is not None:
            self._learn_from(example, input_types)
        else:
            self._require_fixed("takes", input_types)
            self._require_fixed("returns", function.result_types)
        leaves = self._nested_slots(input_types, self.input_lengths)
        given = {
            p.name: self._build(p.tree, leaves)
            for p in method.parameters
            if p.tree.kind != "opaque"
        }
        self.names: list[str] = []
        self.inputs = self._as_call(given, *self._convention(example))
        self.defaults = {
            slot.index: p.default
            for p in method.parameters
            if p.has_default and isinstance(slot := given.get(p.name), Slot)
        }
        leaves = self._nested_slots(function.result_types, self.result_lengths)
        self.result = self._build(method.result, leaves)

    def _require_fixed(self, verb: str, types: list[_C.IrType]) -> None:
        for type_ in filter(_is_varying, types):
            varies = (
                "a list of any length" if type_.kind == "list" else "None on some paths"
            )
            raise self._subject.refusal(
                "an exported program has one structure of arguments and results",
                f"the model {verb} {varies}",
                _WITH_EXAMPLE,
            )

    def _learn_from(self, example: Call, input_types: list[_C.IrType]) -> None:
        subject, (args, kwargs) = self._subject, example
        # The call checks the example, and shows the structure of its result.
        with torch.no_grad(), forked():
            detached = pytree.tree_map_only(torch.Tensor, torch.detach, example)
            own_args, own_kwargs = copy.deepcopy(detached)
            instance = subject.native.new_instance()
            result = instance.call(subject.method.name, own_args, own_kwargs, {})
        positional, keywords = list(args), dict(kwargs)
        leaves = []
        for parameter in subject.method.parameters:
            value: Any
            if parameter.kind == "args":
                value, positional = positional, []
            elif parameter.kind == "kwargs":
                value = keywords
            elif positional and parameter.kind != "keyword":
                value = positional.pop(0)
            else:
                value = keywords.get(parameter.name, parameter.default)
            leaves += _leaves_of(parameter.tree, value)
        self.examples = pytree.tree_leaves(leaves)
        for type_, leaf in zip(input_types, leaves, strict=True):
            self.input_lengths += _lengths_of(type_, leaf)
        outputs = _leaves_of(subject.method.result, result)
        for type_, leaf in zip(subject.function.result_types, outputs, strict=True):
            self.result_lengths += _lengths_of(type_, leaf)

    @staticmethod
    def _nested_slots(types: list[_C.IrType], lengths: list[int]) -> Iterator[Any]:
        remaining, slots = iter(lengths), list[Slot]()
        return iter([_slots(type_, remaining, slots) for type_ in types])

    def _convention(self, example: Call | None) -> tuple[int, list[str]]:
        """How many arguments go by position, and which by keyword."""
        if example is not None:
            return len(example[0]), list(example[1])
        for call in self._subject.function.module_calls:
            if call.parent is None and len(call.arguments.children) == 2:
                positional, keywords = call.arguments.children
                count = len(positional.children)
                takes_weights = self._subject.native.weight_inputs() is not None
                return count + takes_weights, keywords.keys
        count, names = 0, []
        for parameter in self._subject.method.parameters:
            if parameter.kind in ("positional", "either"):
                count += parameter.tree.kind != "opaque"
            elif parameter.kind == "args":
                count += len(parameter.tree.children)
            elif parameter.kind == "kwargs":
                names += parameter.tree.keys
            elif parameter.tree.kind != "opaque":
                names.append(parameter.name)
        return count, names

    def _as_call(self, given: dict[str, Any], count: int, keywords: list[str]) -> Call:
        by_position: list[tuple[str, Any]] = []
        by_keyword = dict(given)
        for parameter in self._subject.method.parameters:
            name = parameter.name
            value: Any = given.get(name)
            if parameter.kind == "args":
                by_position += ((f"{name}_{i}", item) for i, item in enumerate(value))
            elif parameter.kind == "kwargs":
                by_keyword |= value
            elif parameter.kind != "keyword":
                by_position.append(("weights" if name == "self" else name, value))
        self.names = [name for name, _ in by_position[:count]] + keywords
        args = tuple(value for _, value in by_position[:count])
        return args, {name: by_keyword[name] for name in keywords}

    def _build(self, tree: _C.IrTree, leaves: Iterator[Any]) -> Any:
        if tree.kind == "_":
            leaf = next(leaves)
            return tuple(leaf) if tree.class_name else leaf
        if tree.kind in ("constant", "enum", "opaque"):
            is_enum = tree.kind == "enum"
            return enum_member(self._subject, tree) if is_enum else tree.constant
        if tree.is_repeated:
            rows = zip(*(next(leaves) for _ in range(tree.leaf_count)), strict=True)
            item = tree.children[0]
            children = [self._build(item, iter(r)) for r in rows]
        else:
            children = [self._build(c, leaves) for c in tree.children]
        kind = class_of(self._subject, tree)
        if tree.kind in ("tuple", "list"):
            if kind is not None and pytree.is_namedtuple_class(kind):
                return tuple.__new__(kind, children)
            is_known = kind in pytree.SUPPORTED_NODES
            return (kind if is_known else tuple if tree.kind == "tuple" else list)(
                children
            )
        fields = dict(zip(tree.keys, children, strict=True))
        if kind not in pytree.SUPPORTED_NODES:
            return fields
        if tree.kind == "object":
            made = object.__new__(kind)
            for name, value in fields.items():
                object.__setattr__(made, name, value)
            return made
        if dataclasses.is_dataclass(kind):
            return kind(**fields)  # type: ignore[operator]
        made = kind()
        made.update(fields)
        return made
