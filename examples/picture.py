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
        return h + update


class Refiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(1000, 64)
        self.mlp = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64))
        self.block = Residual()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        h: torch.Tensor = self.embed(tokens)
        n = tokens.shape[1]
        if n < 8:
            h = self.mlp(h)
        else:
            for _ in range(n):
                h = self.block(h)
        return h


if __name__ == "__main__":
    program = wick.capture(Refiner().eval(), (torch.randint(1000, (2, 5)),))
    for path in sys.argv[1:] or ["refiner.svg", "refiner.html"]:
        program.draw(path)
        print("wrote", path)
