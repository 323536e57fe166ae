"""The example call, taken apart by the parameters of `forward`."""

import copy
import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from wick import _C
from wick._errors import CaptureError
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


@dataclasses.dataclass
class _Argument:
    parameter: inspect.Parameter
    tree: _C.Tree | None = None  # None if the example leaves it out.
    leaves: list[Any] = dataclasses.field(default_factory=list)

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
            return leaf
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
        self._positional_count = len(args)
        self._keywords = list(kwargs)
        self._rotate: bool | None = None  # How dicts are reordered, if they are.
        try:
            bound = inspect.signature(forward).bind(*args, **kwargs)
        except (TypeError, ValueError):
            # A hook may still make the call fit; if not, the model will say so.
            bound = _ANY_ARGUMENTS.bind(*args, **kwargs)
        constants = set(constants)
        if unknown := constants - bound.arguments.keys() - kwargs.keys():
            raise ValueError(
                f"constants names {sorted(unknown)}, which the example lacks"
            )
        self._arguments = [
            self._take_apart(parameter, bound, constants)
            for parameter in bound.signature.parameters.values()
        ]

    def _take_apart(
        self,
        parameter: inspect.Parameter,
        bound: inspect.BoundArguments,
        fixed: set[str],
    ) -> _Argument:
        argument = _Argument(parameter)
        absent: dict[Any, Any] = {_Kind.VAR_POSITIONAL: (), _Kind.VAR_KEYWORD: {}}
        value = bound.arguments.get(
            parameter.name, absent.get(parameter.kind, _Kind.empty)
        )
        if value is _Kind.empty:
            return argument
        if parameter.kind is _Kind.VAR_KEYWORD and parameter.name not in fixed:
            tree, leaves = _C.flatten_keywords(value, fixed, self.classes)
        else:
            tree, leaves = _C.flatten(value, parameter.name not in fixed, self.classes)
        if opaque := tree.find_opaque(argument.root):
            raise CaptureError(
                f"the argument '{opaque[0]}' is a {opaque[1].partition(':')[2]}, which "
                "wick cannot look into; pass tensors, numbers, strings, enums and "
                "None, in tuples, lists, dicts, named tuples and dataclasses"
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

    def reorderings(self) -> list["Example"]:
        """The same inputs, with the keys of each dict reversed, and rotated."""
        examples: list[Example] = []
        for rotate in (False, True):
            other = copy.copy(self)
            other._rotate = rotate
            examples.append(other)
        has_dicts = any(
            a.tree and a.tree.reordered(False)[0] != a.tree for a in self._arguments
        )
        return examples if has_dicts else []

    def copy(self, keep_identity: bool = True) -> Arguments:
        """Without `keep_identity`, a tensor given twice becomes two views of one."""
        return self._assemble(self.copy_leaves(keep_identity))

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
            for path, leaf in zip(
                tree.paths(argument.root) if tree else [], own, strict=True
            ):
                recorder.add_input(path, leaf)

    def supply(
        self, recorder: _C.Recorder, leaves: list[list[Any]], trace_bools: bool
    ) -> Arguments:
        """The arguments for one run, with the inputs in the place of `leaves`."""
        indices = itertools.count()

        def trace(leaf: Any) -> Any:
            traced = recorder.supply_input(next(indices), leaf)
            return _C.fix(traced) if type(leaf) is bool and not trace_bools else traced

        return self._assemble([list(map(trace, own)) for own in leaves])

    def _assemble(self, leaves: list[list[Any]]) -> Arguments:
        """Passes each argument as the example did: by position or by keyword."""
        args: list[Any] = []
        named: dict[str, Any] = {}
        extra: dict[str, Any] = {}
        for argument, own in zip(self._arguments, leaves, strict=True):
            tree, parameter = argument.tree, argument.parameter
            if tree is None:
                continue
            if self._rotate is not None:
                tree, order = tree.reordered(self._rotate)
                own = [own[index] for index in order]
            value = tree.unflatten(own, self.classes)
            if parameter.kind is _Kind.VAR_POSITIONAL:
                args += value
            elif parameter.kind is _Kind.VAR_KEYWORD:
                extra = value
            elif len(args) < self._positional_count:
                args.append(value)
            else:
                named[parameter.name] = value
        return tuple(args), {k: named[k] for k in self._keywords if k in named} | extra
