"""Draws a small model with nested modules, a branch and a loop.

Usage: picture [FILE...], by default refiner.svg and refiner.html.
"""

import sys

import torch
from torch import nn

import wick


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(64)
        self.mix = nn.Linear(64, 64)

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        update: torch.Tensor = self.mix(self.norm(h))
        return h - update


class Refiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.short = nn.Linear(16, 64)
        self.long = nn.Linear(16, 64)
        self.block = Residual()

    def forward(self, x: torch.Tensor, steps: int) -> torch.Tensor:
        h: torch.Tensor = self.short(x) if x.shape[1] < 8 else self.long(x)
        for _ in range(steps):
            h = self.block(h)
        return h


if __name__ == "__main__":
    program = wick.capture(Refiner().eval(), (torch.randn(2, 5, 16), 3))
    for path in sys.argv[1:] or ["refiner.svg", "refiner.html"]:
        program.draw(path)
        print("wrote", path)
