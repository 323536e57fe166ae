"""`wick.partition`, and the pieces that it gives."""

import functools
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from wick import _C
from wick._capture import as_list
from wick._errors import InputError
from wick._program import Program
from wick._unflatten.modules import InterpreterModule
from wick._unflatten.root import call_model, tree_of

Pattern = str | type[torch.nn.Module]

_OF_A_PIECE = "the program is only a piece of a model"


def as_patterns(patterns: Iterable[Pattern], name: str) -> list[str]:
    spelled = []
    for pattern in as_list(patterns, name):
        if isinstance(pattern, type):
            pattern = f"{pattern.__module__}:{pattern.__qualname__}"
        if not isinstance(pattern, str):
            raise TypeError(
                f"{name} holds classes, their names and modules' paths, not a "
                f"{type(pattern).__name__}"
            )
        spelled.append(pattern)
    return spelled


class Cut:
    """A program, and one of its methods in pieces."""

    def __init__(
        self,
        program: Program,
        targets: Iterable[Pattern],
        targets_per_piece: int,
        method: str | None,
        computes_output: bool = True,
    ) -> None:
        if not isinstance(program, Program):
            raise TypeError(
                f"a {type(program).__name__} cannot be cut into pieces; get a "
                "wick.Program from wick.capture or wick.load"
            )
        self.program = program
        self.native = _C.Partition(
            program._native,
            as_patterns(targets, "targets"),
            targets_per_piece,
            method or "",
            computes_output,
        )
        self.pieces = self.native.pieces
        methods = _C.read_program(program._native).methods
        self._method = next(m for m in methods if not method or m.name == method)
        self._taken = {name for piece in self.pieces for name in piece.input_names}

    def tree(
        self, native: _C.Program, device: torch.device | None = None
    ) -> InterpreterModule:
        return tree_of(native, self.program._classes, self.program._named, device)

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call of the model, as the pieces take them."""
        named: dict[str, Any] = {}
        rest = list(args)
        for parameter in self._method.parameters:
            if rest and parameter.kind == "args":
                named[parameter.name], rest = tuple(rest), []
            elif rest and parameter.kind in ("positional", "either"):
                named[parameter.name] = rest.pop(0)
        call = f"{self._method.name}()"
        if rest:
            raise InputError(
                f"{call} takes {len(named)} positional arguments, but got {len(args)}"
            )
        for name in sorted(named.keys() & kwargs.keys()):
            raise InputError(f"{call} got the argument '{name}' twice")
        return named | dict(kwargs)

    def paths_of(self, patterns: Iterable[Pattern], name: str) -> set[str]:
        return self.native.select(as_patterns(patterns, name), False)

    def prefixes_of(self, kind: type[torch.nn.Module]) -> tuple[str, ...]:
        """What the keys inside such modules start with. There may be none."""
        paths = self.native.select(as_patterns([kind], "kind"), True)
        return tuple(f"{path}." if path else "" for path in paths)

    def bytes_of(self, index: int) -> int:
        return sum(self.native.weight_bytes(index).values())

    def takes(self, name: str) -> bool:
        return name in self._taken

    def inputs_of(self, index: int, values: Mapping[str, Any]) -> dict[str, Any]:
        """The first piece also gets what none takes, to check it."""
        names = self.pieces[index].input_names
        return {
            name: value
            for name, value in values.items()
            if name in names or (index == 0 and name not in self._taken)
        }

    def advanced(
        self, index: int, values: Mapping[str, Any], results: Mapping[str, Any]
    ) -> dict[str, Any]:
        """What the pieces after this one need."""
        consumed = self.pieces[index].consumed_names
        kept = {k: v for k, v in values.items() if k in self._taken}
        return {k: v for k, v in kept.items() if k not in consumed} | dict(results)


class Piece:
    """A part of a program, from `wick.partition`.

    Call it with its `input_names` as keywords. It returns a dict of what later pieces
    need, and the last returns the model's result under "output".

    Attributes:
        index: Its place among the pieces.
        input_names: Arguments of the model, and results of earlier pieces.
        consumed_names: Those of them that no later piece takes.
        output_names: The keys of its result.
        targets: The paths of the targets that it calls.
    """

    __module__ = "wick"

    def __init__(
        self, _cut: Cut, _index: int, _root: Callable[[], InterpreterModule]
    ) -> None:
        self._cut, self._root, self._info = _cut, _root, _cut.pieces[_index]
        self.index = _index
        self.input_names = self._info.input_names
        self.consumed_names = self._info.consumed_names
        self.output_names = self._info.output_names
        self.targets = self._info.targets

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        results: dict[str, Any] = call_model(
            self._root(), self._info.method, (), inputs
        )
        return results

    @property
    def submodules(self) -> Mapping[str, torch.nn.Module]:
        """The modules that it calls and their descendants, by path, in model order.

        They are those of a tree from `wick.unflatten`, and take hooks.
        """
        root = self._root()
        return types.MappingProxyType(
            {path: root.get_submodule(path) for path in self._info.submodules}
        )

    def to_program(self) -> Program:
        """The piece alone, to be optimized or saved. It has only its own weights."""
        whole = self._cut.program
        native = self._cut.native.extract(self.index, self.index + 1)
        return Program(native, whole._classes, whole._named, _OF_A_PIECE)

    def __repr__(self) -> str:
        takes, gives = ", ".join(self.input_names), ", ".join(self.output_names)
        return f"<wick.Piece {self.index} ({takes}) -> {gives or 'nothing'}>"


def partition(
    program: Program,
    targets: Iterable[Pattern] = (),
    *,
    targets_per_piece: int = 1,
    method: str | None = None,
) -> list[Piece]:
    """Cuts a program into pieces that, called in order, do what it does.

    A piece begins at each call of a target, and what comes before the first is a
    piece too. A branch is cut on both sides; a loop stays in one piece. The pieces
    share their modules and state, and the program's weights.

    Args:
        program: From `wick.capture` or `wick.load`.
        targets: Classes, their names, or modules' paths, in which `*` is a wildcard
            and "re:" starts a regular expression. By default, the classes that a
            transformers model says must not be split.
        targets_per_piece: How many calls of targets a piece holds.
        method: The entry point to cut, if not the first.
    """
    cut = Cut(program, targets, targets_per_piece, method)
    # A program without weights can be cut too, so the tree waits for a call.
    root = functools.cache(lambda: cut.tree(cut.native.whole()))
    return [Piece(cut, index, root) for index in range(len(cut.pieces))]
