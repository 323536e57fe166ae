"""The example call, taken apart by the parameters of `forward`."""

import copy
import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._errors import CaptureError
from wick._flow import item_shapes
from wick._flow.item_shapes import Shape
from wick._flow.loans import ledger
from wick._flow.sequences import Rows, TracedList, assign_list
from wick._traced_tensor import TracedTensor

_Kind = inspect.Parameter
_KIND_NAMES = {
    _Kind.POSITIONAL_ONLY: "positional",
    _Kind.POSITIONAL_OR_KEYWORD: "either",
    _Kind.KEYWORD_ONLY: "keyword",
    _Kind.VAR_POSITIONAL: "args",
    _Kind.VAR_KEYWORD: "kwargs",
}
_ANY_ARGUMENTS = inspect.Signature(
    [_Kind("args", _Kind.VAR_POSITIONAL), _Kind("kwargs", _Kind.VAR_KEYWORD)]
)

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Supplied(NamedTuple):
    """The arguments of one recorded call."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    containers: list[tuple[str, Any]]  # Their lists, dicts and objects, with paths.


@dataclasses.dataclass
class _Argument:
    parameter: inspect.Parameter
    tree: _C.Tree | None = None  # None if the example leaves it out.
    leaves: list[Any] = dataclasses.field(default_factory=list)
    # For each leaf that is a list, by its index: a tensor like those in it.
    samples: dict[int, torch.Tensor] = dataclasses.field(default_factory=dict)

    @property
    def root(self) -> str:
        return "" if self.parameter.kind is _Kind.VAR_KEYWORD else self.parameter.name


class _TensorCopier:
    """Copies tensors with their strides, and keeps those that share memory so."""

    def __init__(self, keep_identity: bool) -> None:
        self._keep_identity = keep_identity
        self._storages: dict[int, torch.UntypedStorage] = {}
        self._tensors: dict[int, torch.Tensor] = {}

    def __call__(self, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return list(map(self, leaf)) if type(leaf) is list else leaf
        if id(leaf) not in self._tensors or not self._keep_identity:
            self._tensors[id(leaf)] = self._copy(leaf.detach())
            vars(self._tensors[id(leaf)]).update(vars(leaf))
        return self._tensors[id(leaf)]

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        tensor = tensor.resolve_conj().resolve_neg()
        storage = tensor.untyped_storage()
        if storage._cdata not in self._storages:
            self._storages[storage._cdata] = storage.clone()
        own = self._storages[storage._cdata]
        empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return empty.set_(own, tensor.storage_offset(), tensor.shape, tensor.stride())


def _shape_of_items(items: list[Any]) -> Shape | None:
    """None unless they are alike, and hold tensors alone."""
    shapes = set(map(item_shapes.shape_of, items))
    if len(shapes) != 1 or (shape := shapes.pop()) is None:
        return None
    kinds = [leaf[1] for leaf in item_shapes.leaf_shapes(shape)]
    return shape if kinds and all(type(k) is torch.dtype for k in kinds) else None


def _trace_list(items: list[Any], columns: dict[int, list[Any]]) -> None:
    """Turns a list of one sample item into the list that it stands for."""
    shape = item_shapes.shape_of(items[0])
    assert shape is not None
    if item_shapes.is_mutable(shape) and not ledger().allows(shape):
        _C.refuse(
            "the model changes an item of a list that it is given",
            "",
            "change a copy, or pass a tuple",
        )
    ledger().has_list_arguments = True
    own = [columns[id(leaf)] for leaf in item_shapes.leaves_of(items[0], shape)]
    # The caller may hold its items elsewhere too.
    assign_list(items, Rows(shape, own, item_shapes.is_mutable(shape)).as_list())


class Example:
    """Makes fresh copies of the example, since the model may write to its inputs."""

    def __init__(
        self,
        forward: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        constants: Iterable[str],
    ) -> None:
        self.classes: dict[str, type] = {}
        # The paths of the containers that some path through the model changes.
        self.changed_paths: set[str] = set()
        self._varying_paths: set[str] = set()
        self._positional_count = len(args)
        self._keywords = list(kwargs)
        self._rotate: bool | None = None  # How dicts are reordered, if they are.
        try:
            bound = inspect.signature(forward).bind(*args, **kwargs)
        except (TypeError, ValueError):
            # A hook may still make the call fit; if not, the model will say so.
            bound = _ANY_ARGUMENTS.bind(*args, **kwargs)
        self._constants = constants = set(constants)
        if unknown := constants - bound.arguments.keys() - kwargs.keys():
            raise ValueError(
                f"constants names {sorted(unknown)}, which the example lacks"
            )
        self._arguments = [
            self._take_apart(parameter, bound)
            for parameter in bound.signature.parameters.values()
        ]

    def _flatten(
        self, parameter: inspect.Parameter, value: Any
    ) -> tuple[_C.Tree, list[Any]]:
        fixed = self._constants
        if parameter.kind is _Kind.VAR_KEYWORD and parameter.name not in fixed:
            return _C.flatten_keywords(value, fixed, self.classes)
        return _C.flatten(value, parameter.name not in fixed, self.classes)

    def _take_apart(
        self, parameter: inspect.Parameter, bound: inspect.BoundArguments
    ) -> _Argument:
        argument = _Argument(parameter)
        absent: dict[Any, Any] = {_Kind.VAR_POSITIONAL: (), _Kind.VAR_KEYWORD: {}}
        value = bound.arguments.get(
            parameter.name, absent.get(parameter.kind, _Kind.empty)
        )
        if value is _Kind.empty:
            return argument
        tree, leaves = self._flatten(parameter, value)
        if opaque := tree.find_opaque(argument.root):
            raise CaptureError(
                f"the argument '{opaque[0]}' is a {opaque[1].partition(':')[2]}, which "
                "wick cannot look into; pass tensors, numbers, strings, enums and "
                "None, in tuples, lists, dicts and objects of plain Python classes"
            )
        for path, leaf in zip(tree.paths(argument.root), leaves, strict=True):
            if isinstance(leaf, torch.Tensor) and (
                type(leaf) not in (torch.Tensor, torch.nn.Parameter, TracedTensor)
                or leaf.layout != torch.strided
                or leaf.is_nested
                or leaf.is_quantized
            ):
                raise CaptureError(
                    f"the argument '{path}' is no plain dense tensor; convert it to one"
                )
        argument.tree, argument.leaves = tree, leaves
        return argument

    @property
    def has_bools(self) -> bool:
        return any(type(x) is bool for a in self._arguments for x in a.leaves)

    def tensors(self) -> list[torch.Tensor]:
        leaves = (leaf for argument in self._arguments for leaf in argument.leaves)
        return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

    def replace_tensors(self, replace: Callable[[torch.Tensor], torch.Tensor]) -> None:
        for argument in self._arguments:
            argument.leaves = [
                replace(leaf) if isinstance(leaf, torch.Tensor) else leaf
                for leaf in argument.leaves
            ]

    def _value_of(self, argument: _Argument) -> Any:
        return argument.tree and argument.tree.unflatten(argument.leaves, self.classes)

    def lists_that_could_vary(self) -> dict[str, Shape]:
        """The shape of the items of each list of tensors, by its path."""
        found: dict[str, Shape] = {}
        closed = [f"{name}." for name in self._constants]
        for argument in self._arguments:
            for path, part in _C.containers_in(self._value_of(argument), argument.root):
                if f"{path}.".startswith(tuple(closed)):
                    continue
                if type(part) is list and (shape := _shape_of_items(part)):
                    found[path] = shape
                # An object's lists mostly have an item for each layer of the model.
                is_object = _C.is_plain_class(type(part))
                if path in found or (is_object and not dataclasses.is_dataclass(part)):
                    closed.append(f"{path}.")
        return found

    def with_varying(self, lists: Mapping[str, Shape]) -> "Example":
        """The same call, in which those lists are inputs of any length."""
        if not lists:
            return self
        other = copy.copy(self)
        other.changed_paths, other._varying_paths = set(), set(lists)
        other._arguments = [self._with_varying(a, lists) for a in self._arguments]
        return other

    def _with_varying(
        self, argument: _Argument, lists: Mapping[str, Shape]
    ) -> _Argument:
        if argument.tree is None:
            return argument
        value = self._value_of(argument)
        kinds: list[Shape] = []
        for path, part in _C.containers_in(value, argument.root):
            shape = lists.get(path) if type(part) is list else None
            if shape and (not part or _shape_of_items(part) == shape):
                rows = Rows(shape, item_shapes.columns_of(part, shape))
                assign_list(part, TracedList([rows]))
                kinds += item_shapes.leaf_shapes(shape)
        tree, leaves = self._flatten(argument.parameter, value)
        indices = [i for i, leaf in enumerate(leaves) if type(leaf) is list]
        samples = {
            index: torch.empty((0,) * rank, dtype=dtype, device=device)
            for index, (_, dtype, rank, device) in zip(indices, kinds, strict=True)
        }
        return _Argument(argument.parameter, tree, leaves, samples)

    def reorderings(self) -> list["Example"]:
        """The same inputs, with the keys of each dict reversed, and rotated."""
        examples: list[Example] = []
        seen = [[a.tree for a in self._arguments]]
        for rotate in (False, True):
            trees = [a.tree and a.tree.reordered(rotate)[0] for a in self._arguments]
            if trees not in seen:
                seen.append(trees)
                examples.append(copy.copy(self))
                examples[-1]._rotate = rotate
        return examples

    def copy(self, keep_identity: bool = True) -> Arguments:
        """Without `keep_identity`, a tensor given twice becomes two views of one."""
        return self._assemble(self._values(self.copy_leaves(keep_identity)))

    def copy_leaves(self, keep_identity: bool = True) -> list[list[Any]]:
        copier = _TensorCopier(keep_identity)
        return [list(map(copier, argument.leaves)) for argument in self._arguments]

    def has_form_of(self, other: "Example") -> bool:
        """Whether its leaves stand for the same inputs."""
        return [a.tree for a in self._arguments] == [a.tree for a in other._arguments]

    def declare(self, recorder: _C.Recorder, leaves: list[list[Any]]) -> None:
        """Declares the parameters, and makes an input of each of `copy_leaves()`."""
        for argument, own in zip(self._arguments, leaves, strict=True):
            parameter, tree = argument.parameter, argument.tree
            recorder.add_parameter(
                parameter.name,
                _KIND_NAMES[parameter.kind],
                tree,
                parameter.default is not _Kind.empty,
                parameter.default,
            )
            for index, path in enumerate(tree.paths(argument.root) if tree else []):
                if index in argument.samples:
                    _C.add_list_input(path, argument.samples[index])
                else:
                    recorder.add_input(path, own[index])

    def supply(
        self, recorder: _C.Recorder, leaves: list[list[Any]], trace_bools: bool
    ) -> Supplied:
        """The arguments for one run, with the inputs in the place of `leaves`."""
        indices = itertools.count()
        columns: dict[int, list[Any]] = {}

        def trace(leaf: Any, sample: torch.Tensor | None) -> Any:
            if sample is not None:
                columns[id(sample)] = _C.supply_list_input(next(indices), leaf)
                return [sample]
            traced = recorder.supply_input(next(indices), leaf)
            return _C.fix(traced) if type(leaf) is bool and not trace_bools else traced

        values = self._values(
            [trace(leaf, argument.samples.get(i)) for i, leaf in enumerate(own)]
            for argument, own in zip(self._arguments, leaves, strict=True)
        )

        def containers() -> list[tuple[str, Any]]:
            pairs = zip(self._arguments, values, strict=True)
            return [x for a, v in pairs for x in _C.containers_in(v, a.root) if x[0]]

        for path, part in containers() if columns else ():
            if path in self._varying_paths:
                _trace_list(part, columns)
        return Supplied(*self._assemble(values), containers())

    def _values(self, leaves: Iterable[list[Any]]) -> list[Any]:
        """One for each parameter."""
        values = []
        for argument, own in zip(self._arguments, leaves, strict=True):
            tree = argument.tree
            if tree is not None and self._rotate is not None:
                tree, order = tree.reordered(self._rotate)
                own = [own[index] for index in order]
            values.append(tree and tree.unflatten(own, self.classes))
        return values

    def _assemble(self, values: list[Any]) -> Arguments:
        """Passes each argument as the example did: by position or by keyword."""
        args: list[Any] = []
        named: dict[str, Any] = {}
        extra: dict[str, Any] = {}
        for argument, value in zip(self._arguments, values, strict=True):
            parameter = argument.parameter
            if argument.tree is None:
                continue
            if parameter.kind is _Kind.VAR_POSITIONAL:
                args += value
            elif parameter.kind is _Kind.VAR_KEYWORD:
                extra = value
            elif len(args) < self._positional_count:
                args.append(value)
            else:
                named[parameter.name] = value
        return tuple(args), {k: named[k] for k in self._keywords if k in named} | extra
