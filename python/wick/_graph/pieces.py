"""Captures the code that an edit puts into a graph."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

from wick import _C
from wick._capture import capture
from wick._errors import EditError, Error
from wick._graph.examples import try_examples
from wick._graph.handles import Value, Weight
from wick._program import Program

Code = str | Callable[..., Any]
Arguments = tuple[Sequence[Any], dict[str, Any]]

# A node that comes from there takes the line of the place that it is put in.
_LIBRARIES = [
    os.path.dirname(torch.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
]


@dataclasses.dataclass(frozen=True)
class _Slot:
    index: int


def map_leaves(nest: Any, change: Callable[[Any], Any]) -> Any:
    if type(nest) in (list, tuple):
        return type(nest)(map_leaves(item, change) for item in nest)
    if type(nest) is dict:
        return {key: map_leaves(item, change) for key, item in nest.items()}
    return change(nest)


class Call:
    """Arguments that hold values and weights of a graph, which are its `inputs`."""

    def __init__(self, arguments: Arguments, autocast: torch.dtype | None) -> None:
        self.inputs: list[Value | Weight] = []
        self.autocast = autocast
        nest = map_leaves((tuple(arguments[0]), arguments[1]), self._to_slot)
        self.fill: Callable[[Sequence[Any]], Arguments] = lambda leaves: map_leaves(
            nest, lambda x: leaves[x.index] if isinstance(x, _Slot) else x
        )

    def _to_slot(self, leaf: Any) -> Any:
        if not isinstance(leaf, Value | Weight):
            return leaf
        if leaf not in self.inputs:
            self.inputs.append(leaf)
        return _Slot(self.inputs.index(leaf))

    def arrange_as(self, tree: _C.Tree, classes: dict[str, type]) -> None:
        """For positional arguments that are the leaves of a module's call."""
        flat = self.fill
        self.fill = lambda leaves: tree.unflatten(flat(leaves)[0], classes)


class Function(torch.nn.Module):
    """What a function becomes in the place of a module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.training, self._function = False, function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


class _Piece(torch.nn.Module):
    def __init__(self, code: Callable[..., Any], call: Call) -> None:
        super().__init__()
        self.inner = code  # passes/editor/grafting.h knows this name.
        self._fill, self._autocast = call.fill, call.autocast
        devices = [each.type.device for each in call.inputs]
        self._device = next((each.type for each in devices if each), "cpu")

    def forward(self, *leaves: Any) -> Any:
        args, kwargs = self._fill(leaves)
        if self._autocast is None:
            return self.inner(*args, **kwargs)
        with torch.autocast(self._device, self._autocast):
            return self.inner(*args, **kwargs)


def resolve(code: Code) -> Callable[..., Any]:
    """A name is an operator's: "gelu", "aten.add" or "aten.add.Tensor"."""
    if isinstance(code, type):
        raise TypeError(f"give an instance of {code.__name__}, not the class")
    if not isinstance(code, str):
        if not callable(code):
            raise TypeError(f"new code is a function or a module, not {code!r}")
        return code
    found: Any = torch.ops
    try:
        for step in code.split(".") if "." in code else ("aten", code):
            found = getattr(found, step)
    except (AttributeError, RuntimeError):
        found = None
    if not isinstance(found, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        raise EditError(f"there is no operator '{code}'")
    return found


def capture_piece(
    code: Callable[..., Any], call: Call, example: Sequence[Any] | None
) -> Program:
    piece = _Piece(code, call)
    types = [each.type for each in call.inputs]
    if isinstance(example, torch.Tensor):
        example = (example,)
    if example is not None and len(example) != len(types):
        raise EditError(f"example= needs one item for each of {types}")
    try:
        if example is not None:
            return capture(piece, tuple(example))
        natives = [each._native for each in types]
        return try_examples(natives, lambda leaves: capture(piece, tuple(leaves)))
    except Error:
        raise
    except Exception as error:
        hint = "" if example is not None else "; if it needs others, give example="
        raise EditError(
            f"the new code fails on {'its example' if not hint else 'made-up values'} "
            f"of the types {types}{hint}\n  why:  {type(error).__name__}: {error}"
        ) from error


def parts_of(piece: Program, call: Call) -> tuple[_C.Program, list[Any], list[str]]:
    """A piece as `_C.Graph` takes it."""
    inputs = [x._id if isinstance(x, Value) else x.name for x in call.inputs]
    return piece._native, inputs, _LIBRARIES
