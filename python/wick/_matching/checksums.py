"""Tells whether weights still hold the numbers that passes have taken a copy of."""

import weakref

import torch

from wick import _C


class Checksums:
    """A tensor's version would be cheaper, but misses writes to its `.data`."""

    def __init__(self, weights: dict[str, torch.Tensor]) -> None:
        self._entries = [
            (name, weakref.ref(tensor), _C.checksum(tensor))
            for name, tensor in weights.items()
        ]

    def find_change(self) -> str | None:
        for name, reference, checksum in self._entries:
            tensor = reference()  # A constant that only the program had is gone.
            if tensor is not None and _C.checksum(tensor) != checksum:
                return f"self.{name} holds other numbers than when it was optimized"
        return None
