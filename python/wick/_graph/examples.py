"""Makes up arguments of given types, since a program holds no example."""

import collections
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from wick import _C
from wick._errors import EditError, Error

_Result = TypeVar("_Result")
_Sizes = dict[str, int]  # By formula.

_FIRST_SIZES = (2, 3, 8, 12, 16)  # By dimension.
_MOST_TRIALS = 120
_MOST_ELEMENTS = 1 << 26
_SIZE_ERRORS = (RuntimeError, ValueError, IndexError, AssertionError)


class _Maker:
    def __init__(self, types: Sequence[_C.IrType]) -> None:
        self._types = types
        self.dims: dict[str, int] = {}  # Where each open size first stands.
        # Tensors first, so that an int which is also a size counts as that size.
        for kind in ("tensor", "int"):
            for index, each in enumerate(types):
                names = self._names(index) if each.kind == kind else []
                for dim, name in enumerate(names):
                    if isinstance(name, str):
                        self.dims.setdefault(name, dim)

    def _names(self, index: int) -> list[int | str]:
        each = self._types[index]
        sizes = [each.int_value] if each.kind == "int" else each.sizes
        return [f"?{index}.{d}" if n is None else n for d, n in enumerate(sizes)]

    def shapes(self, sizes: _Sizes) -> list[list[int]]:
        """A formula follows its symbols where those are sizes too."""
        return [
            [
                name if isinstance(name, int) else max(known or 0, 0) or sizes[name]
                for name, known in zip(
                    self._names(index), _C.sizes_at(each, sizes), strict=True
                )
            ]
            if each.kind in ("tensor", "int")
            else []
            for index, each in enumerate(self._types)
        ]

    def make(self, shapes: list[list[int]]) -> list[Any]:
        generator = torch.Generator().manual_seed(0)
        leaves: list[Any] = []
        for each, shape in zip(self._types, shapes, strict=True):
            if each.kind == "int":
                leaves.append(shape[0])
            elif each.kind in ("float", "bool"):
                leaves.append(0.5 if each.kind == "float" else True)
            elif each.kind == "tensor":
                # Positive, and 1 as an integer: most operators take that.
                numbers = torch.rand(shape, generator=generator, device="cpu")
                leaves.append(numbers.div_(2).add_(1).to(each.device, each.dtype))
            else:
                raise EditError(
                    f"a value of the type {each.text} cannot be passed to new code; "
                    "choose tensors and numbers with args="
                )
        return leaves

    def moves(self, sizes: _Sizes, message: str) -> Iterator[_Sizes]:
        """Mostly to numbers that the error names, for sizes that it names."""
        numbers = list(dict.fromkeys(map(int, re.findall(r"\d+", message))))
        by_dim = collections.defaultdict(list)
        for name, dim in self.dims.items():
            by_dim[dim].append(name)
        groups = [by_dim[dim] for dim in sorted(by_dim, reverse=True)]
        groups += [[name] for group in groups if len(group) > 1 for name in group]
        groups.sort(key=lambda group: sizes[group[0]] not in numbers)
        for group in groups:
            for number in numbers:
                if number > 0:
                    yield sizes | dict.fromkeys(group, number)
        for least in (2, 1):
            yield {n: v * 4 if self.dims[n] >= least else v for n, v in sizes.items()}


def try_examples(
    types: Sequence[_C.IrType], attempt: Callable[[list[Any]], _Result]
) -> _Result:
    """Calls `attempt` on arguments of those types until it takes their sizes.

    If it never does, the first error is raised.
    """
    maker = _Maker(types)
    last = len(_FIRST_SIZES) - 1
    start = {name: _FIRST_SIZES[min(dim, last)] for name, dim in maker.dims.items()}
    # Those that have got past more different errors come first.
    pending: list[tuple[frozenset[str], _Sizes]] = [(frozenset(), start)]
    tried: list[list[list[int]]] = []
    errors: list[Exception] = []
    while pending and len(tried) < _MOST_TRIALS:
        passed, sizes = pending.pop(0)
        shapes = maker.shapes(sizes)
        is_huge = any(torch.Size(each).numel() > _MOST_ELEMENTS for each in shapes)
        if shapes in tried or (tried and is_huge):
            continue
        tried.append(shapes)
        try:
            return attempt(maker.make(shapes))
        except Error:
            raise
        except _SIZE_ERRORS as error:
            errors.append(error)
            message = str(error)
            # The last number often tells which dimension is at fault.
            kind = re.sub(r"(?<!dimension )\b\d+|\d+x\d+", "", message)
            moves = [(passed | {kind}, each) for each in maker.moves(sizes, message)]
            pending = pending + moves if kind in passed else moves + pending
    raise errors[0]
