"""The functions that a traced module's nodes call."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import torch

from wick._autowrap.watcher import IN_PLACE
from wick._semantics import UNSET, cells_of

RESULT = "return"


def contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNSET


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Piece:
    """A function, less the variables that belong to one call of the model."""

    code: CodeType
    globals: dict[str, Any]
    lasting_cells: dict[str, CellType]
    outputs: tuple[str, ...]  # Its variables, and RESULT for what it returns.
    place: str

    def __deepcopy__(self, memo: dict[int, Any]) -> "Piece":
        return self

    def __repr__(self) -> str:
        return f"<piece of {self.place}>"


def make_function(piece: Piece, defaults: Any, /, **variables: Any) -> FunctionType:
    cells = {
        name: CellType(value) for name, value in variables.items() if value is not UNSET
    }
    cells |= piece.lasting_cells
    closure = tuple(cells.get(name, CellType()) for name in piece.code.co_freevars)
    function = FunctionType(piece.code, piece.globals, closure=closure)
    function.__defaults__, function.__kwdefaults__ = defaults
    return function


def make_method(function: Callable[..., Any], owner: Any) -> MethodType:
    return MethodType(function, owner)


@torch.fx.node.has_side_effect
def run_piece(piece: Piece, /, *head: Any, **variables: Any) -> Any:
    """Returns a tuple of the piece's outputs, or the only one."""
    function = make_function(piece, (None, None), **variables)
    try:
        result = function(*head)
    except Exception as error:
        error.add_note(f"raised in what wick.autowrap wrapped of {piece.place}")
        raise
    cells = cells_of(function) | {RESULT: CellType(result)}
    outputs = tuple(contents_of(cells[name]) for name in piece.outputs)
    return outputs[0] if len(outputs) == 1 else outputs


@torch.fx.node.has_side_effect
def in_place(symbol: str, target: Any, operand: Any) -> Any:
    """FX would write `operator.iadd` as `a += b`, which loses the old `a` of an int."""
    return IN_PLACE[symbol](target, operand)


def require_bound(value: Any, name: str) -> Any:
    if value is UNSET:
        raise UnboundLocalError(f"the local variable '{name}' has not been assigned")
    return value


def unpack(values: Iterable[Any], count: int) -> tuple[Any, ...]:
    items = tuple(itertools.islice(values, count + 1))
    if len(items) != count:
        amount = "too many" if len(items) > count else "not enough"
        raise ValueError(f"{amount} values to unpack (expected {count})")
    return items


@torch.fx.node.has_side_effect
def call_with(
    called: Callable[..., Any], args: Any, more_args: Any, kwargs: Any, more_kwargs: Any
) -> Any:
    return called(*args, *more_args, **kwargs, **more_kwargs)
