"""Callbacks for `wick.calibrate` that round linear weights to few bits."""

import dataclasses
import warnings
from collections.abc import Sequence

import torch

from wick import _C
from wick._errors import Error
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
        ignored = tuple(f"{path}." for path in piece.select(self.ignore))
        weights, found = piece.weights, {}
        for key, axis in piece.linear_weights.items():
            if key.startswith(ignored):
                continue
            if f"{key}_bits" not in weights:
                found[key] = weights[key].t() if axis else weights[key]
            elif weights[f"{key}_bits"] != self.bits:
                raise Error(f"'{key}' has been rounded before; start from the original")
        return found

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
        if not self.symmetric:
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
        hessians = _sum_hessians(piece, matrices)
        # The ranks take turns, and each has zeros for the others' weights.
        own: dict[str, Rounded] = {}
        for key in list(matrices)[piece.rank :: piece.world_size]:
            options = self.damping, self.largest_first
            new = self._round(key, matrices[key], [hessians.pop(key)], *options)
            own[key] = matrices[key].copy_(new[0]), *new[1:]
        for key, matrix in matrices.items():
            new = own.get(key) or self._zeros_for(matrix)
            for tensor in new:
                piece.all_reduce(tensor)
            self._keep(piece, key, matrix, new)

    def _zeros_for(self, matrix: torch.Tensor) -> Rounded:
        rows, columns = matrix.shape
        scale = matrix.new_zeros(rows, columns // (self.group_size or columns))
        return matrix.zero_(), scale, scale.to(torch.int8)


def _sum_hessians(
    piece: CalibrationPiece, matrices: dict[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    """The sum of x xᵀ over each weight's inputs x, from all ranks.

    It is taken in float64, so that the order of the batches changes no rounding.
    """
    sums = {}
    for key, matrix in matrices.items():
        dtype = torch.float32 if matrix.is_mps else torch.float64
        sums[key] = matrix.new_zeros(matrix.size(1), matrix.size(1), dtype=dtype)

    def add(key: str, inputs: torch.Tensor) -> None:
        if key not in sums:
            return
        rows, mask = inputs.reshape(-1, inputs.size(-1)), piece.loss_mask
        if mask is not None and inputs.shape[:-1] in (mask.shape, (mask.numel(),)):
            rows = rows[mask.reshape(-1) != 0]
        rows = rows.float()
        # In slices, which spares a second matrix of this size.
        for total, columns in zip(
            sums[key].split(512), rows.split(512, 1), strict=True
        ):
            total += columns.t() @ rows

    piece.watch_inputs(add)
    for key in matrices:
        sums[key] = piece.all_reduce(sums[key]).float()
        if not sums[key].diagonal().any():
            warnings.warn(
                f"no batch has reached '{key}', so it is rounded to the nearest",
                stacklevel=2,
            )
    return sums
