"""Saves a model with a loop and a branch, and trains it both in C++ and in eager."""

import pathlib
import subprocess
import sys
import tempfile

import torch
from torch import nn

import wick

STEPS = 60


class Adder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Linear(2, 16)
        self.rising = nn.Linear(16, 16)
        self.falling = nn.Linear(16, 16)
        self.head = nn.Linear(16, 2)

    def forward(self, sequences: torch.Tensor) -> torch.Tensor:
        memory = sequences.new_zeros(sequences.size(1), 16)
        for item in sequences:
            if item.mean() > 0:
                memory = memory + self.rising(self.read(item).tanh())
            else:
                memory = memory + self.falling(self.read(item).tanh())
        guess: torch.Tensor = self.head(memory)
        return guess


def train(model: nn.Module) -> list[float]:
    """As fine_tune.cc does."""
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    torch.manual_seed(0)
    losses = []
    for step in range(STEPS):
        sequences = torch.randn(2 + step % 4, 32, 2)
        loss = nn.functional.mse_loss(model(sequences), sequences.sum(0))
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> int:
    torch.manual_seed(0)
    model = Adder()
    program = wick.capture(model, torch.randn(3, 5, 2))
    print(program.explain())
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/model.wick", f"{folder}/tuned.wick"]
        program.save(files[0])
        binary = pathlib.Path(__file__).with_name("fine_tune")
        printed = subprocess.check_output([binary, *files, str(STEPS)], text=True)
        tuned = wick.load(files[1])

    ours, eager = list(map(float, printed.split())), train(model)
    print("\nstep  loss in C++  in eager")
    for step in (*range(0, STEPS, 10), STEPS - 1):
        print(f"{step:4}  {ours[step]:11.5f}  {eager[step]:8.5f}")
    sequences = torch.randn(7, 3, 2)
    checks = {
        "The losses follow eager's": torch.allclose(
            torch.tensor(ours), torch.tensor(eager), rtol=1e-3
        ),
        "They have fallen tenfold": ours[-1] < ours[0] / 10,
        "The tuned file acts as the trained model": torch.allclose(
            tuned(sequences), model(sequences), atol=1e-3
        ),
    }
    for claim, holds in checks.items():
        print(f"{claim}: {'yes' if holds else 'NO'}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
