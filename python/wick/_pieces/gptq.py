"""Callbacks for `wick.calibrate` that round linear weights to few bits."""

import dataclasses
import warnings
from collections.abc import Sequence

import torch

from wick import _C
from wick._errors import Error
from wick._pieces.heap import release_free_memory
from wick._pieces.hessians import sum_hessians
from wick._pieces.partition import Pattern
from wick._pieces.resident import CalibrationPiece

Rounded = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # With scale, zero point.


@dataclasses.dataclass(frozen=True)
class _Rounding:
    bits: int = 4
    group_size: int | None = 128
    symmetric: bool = True
    ignore: Sequence[Pattern] = ()

    def __post_init__(self) -> None:
        if not 2 <= self.bits <= 8:
            raise ValueError(f"bits must be from 2 to 8, not {self.bits}")
        if self.group_size is not None and self.group_size < 1:
            raise ValueError(
                f"group_size must be positive, or None for one scale per output, not "
                f"{self.group_size}"
            )

    def _matrices(self, piece: CalibrationPiece) -> dict[str, torch.Tensor]:
        """The weights to round, each as a view that is [out, in]."""
        # Also the modules around the piece, which `select` would leave out.
        ignored = tuple(f"{p}." for p in piece._cut.paths_of(self.ignore, "ignore"))
        spared = ignored + piece._cut.prefixes_of(torch.nn.Embedding)
        names, weights, found = piece._own.names, piece.weights, {}
        tied = {name for key, name in names.items() if key.startswith(spared)}
        for key, axis in piece.linear_weights.items():
            if names[key] in tied or f"{key}_bits" in piece._added:
                continue
            if names[key] in piece._simulated:
                raise Error(
                    f"'{key}' is masked or rounded as the program runs; run bake_masks "
                    "or bake_quantizers first, or ignore it"
                )
            found[key] = matrix = weights[key].t() if axis else weights[key]
            old = weights.get(f"{key}_scale")
            if old is not None and old.shape != self._scale_shape(matrix):
                raise Error(
                    f"'{key}' has other groups; start from the original weights"
                )
        for path in piece._out_of_reach:
            if not f"{path}.".startswith(ignored):
                warnings.warn(
                    f"a weight of '{path}' is sliced or computed, and is not rounded",
                    stacklevel=2,
                )
        if piece.index == len(piece._cut.pieces) - 1 and not (found or piece._added):
            warnings.warn("no piece has a linear weight to round", stacklevel=2)
        return found

    def _scale_shape(self, matrix: torch.Tensor) -> tuple[int, int]:
        rows, columns = matrix.shape
        return rows, columns // (self.group_size or columns)

    def _round(
        self,
        key: str,
        matrix: torch.Tensor,
        hessian: list[torch.Tensor],
        damping: float = 0.0,
        largest_first: bool = False,
    ) -> Rounded:
        grid = self.bits, self.group_size or 0, self.symmetric
        try:
            return _C.round_weight(matrix, hessian, *grid, damping, largest_first)
        except Error as error:
            raise Error(f"'{key}' cannot be rounded: {error}, or ignore it") from None

    def _keep(
        self, piece: CalibrationPiece, key: str, matrix: torch.Tensor, new: Rounded
    ) -> None:
        rounded, scale, zero_point = new
        matrix.copy_(rounded)
        piece.add_buffer(f"{key}_scale", scale)
        piece.add_buffer(f"{key}_bits", torch.tensor(self.bits))
        if not self.symmetric or f"{key}_zero_point" in piece.weights:
            piece.add_buffer(f"{key}_zero_point", zero_point)


@dataclasses.dataclass(frozen=True)
class RoundToNearest(_Rounding):
    """Rounds each linear weight on its own, to the grid that `GPTQ` uses."""

    __module__ = "wick"

    def __call__(self, piece: CalibrationPiece) -> None:
        for key, matrix in self._matrices(piece).items():
            self._keep(piece, key, matrix, self._round(key, matrix, []))


@dataclasses.dataclass(frozen=True)
class GPTQ(_Rounding):
    """Rounds linear weights so that their outputs on the batches change little.

    Positions where a batch's "loss_mask" is zero do not count. The program gets each
    weight's scales too, so that `save_weights` can pack it.

    Attributes:
        bits: Of each weight.
        group_size: Inputs in a row that share a scale; None for all of them.
        symmetric: If false, each group has a zero point too.
        ignore: Patterns of modules whose weights stay as they are.
        damping: The share of the Hessian's mean diagonal that is added to it.
        largest_first: Whether inputs with large values are rounded first.
    """

    __module__ = "wick"

    damping: float = 0.01
    largest_first: bool = True

    def __call__(self, piece: CalibrationPiece) -> None:
        matrices = self._matrices(piece)
        if not matrices:
            return
        for key, matrix in matrices.items():  # Fails early, and on each rank.
            self._round(key, matrix[:1], [])
        hessians = sum_hessians(piece, matrices)
        # The ranks take turns, and each has zeros for the others' weights.
        own: dict[str, Rounded] = {}
        for key in list(matrices)[piece.rank :: piece.world_size]:
            release_free_memory()
            hessian = [hessians.pop(key).matrix()]  # The list lets it be freed sooner.
            options = self.damping, self.largest_first
            new = self._round(key, matrices[key], hessian, *options)
            own[key] = matrices[key].copy_(new[0]), *new[1:]
        for key, matrix in matrices.items():
            new = own.get(key) or self._zeros_for(matrix)
            for tensor in new:
                piece.all_reduce(tensor)
            self._keep(piece, key, matrix, new)

    def _zeros_for(self, matrix: torch.Tensor) -> Rounded:
        scale = matrix.new_zeros(self._scale_shape(matrix))
        return matrix.zero_(), scale, scale.to(torch.int8)
