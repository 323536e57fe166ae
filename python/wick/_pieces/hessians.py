"""Sums x xᵀ over the inputs x of each linear weight."""

import warnings

import torch

from wick._pieces.resident import CalibrationPiece

_BAND = 256  # Rows that are summed in one product.


class Hessian:
    """Its lower half, in float64, so that the order of the batches hardly counts."""

    def __init__(self, size: int, device: torch.device) -> None:
        ends = [min(start + _BAND, size) for start in range(0, size, _BAND)]
        shapes = [(end - i * _BAND, end) for i, end in enumerate(ends)]
        counts = [rows * columns for rows, columns in shapes]
        dtype = torch.float32 if device.type == "mps" else torch.float64
        self.numbers = torch.zeros(sum(counts), dtype=dtype, device=device)
        self._bands = list(map(torch.Tensor.view, self.numbers.split(counts), shapes))

    def add(self, rows: torch.Tensor) -> None:
        rows = rows.float()
        for band, columns in zip(self._bands, rows.split(_BAND, 1), strict=True):
            band += columns.t() @ rows[:, : band.size(1)]

    def matrix(self) -> torch.Tensor:
        size = self._bands[-1].size(1)
        whole = torch.empty(size, size, dtype=torch.float32, device=self.numbers.device)
        for band in self._bands:
            count, end = band.shape
            whole[end - count : end, :end] = band
            whole[:end, end - count : end] = band.t()
        return whole


def sum_hessians(
    piece: CalibrationPiece, matrices: dict[str, torch.Tensor]
) -> dict[str, Hessian]:
    """Over the batches of all ranks. `matrices` are [out, in]."""
    sums = {key: Hessian(x.size(1), x.device) for key, x in matrices.items()}
    # Its rows go by position first, whatever the model's layout is.
    unmasked = piece._cut.prefixes_of(torch.nn.MultiheadAttention)

    def add(key: str, inputs: torch.Tensor) -> None:
        if key not in sums:
            return
        rows, mask = inputs.reshape(-1, inputs.size(-1)), piece.loss_mask
        mask = None if key.startswith(unmasked) else mask
        if mask is not None and inputs.shape[:-1] in (mask.shape, (mask.numel(),)):
            rows = rows[mask.reshape(-1) != 0]
        sums[key].add(rows)

    piece.watch_inputs(add)
    for key, hessian in sums.items():
        if not piece.all_reduce(hessian.numbers).count_nonzero():
            warnings.warn(
                f"no batch has reached '{key}', so it is rounded to the nearest",
                stacklevel=2,
            )
    return sums
