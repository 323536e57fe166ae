"""Measures what a long-lived service depends on: growth with size, and leaks."""

import argparse
import ctypes
import gc
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable

import torch
from torch import nn

import wick


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = (self.linear(x) * 0.5 + x).tanh()
        return y


class Branching(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.cos() - 1 if x.sum() > 0 else x.sin() + 1


class Summing(nn.Module):
    total: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.total = self.total + x.mean(0)
        return x.tanh()


class Wide(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.factors = [2.0 + index for index in range(count)]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([(x * factor).sin().view(x.shape) for factor in self.factors])


def _chain(kind: type[nn.Module], count: int) -> nn.Module:
    return nn.Sequential(*[kind() for _ in range(count)])


# Each makes a model of at least so many nodes.
_SHAPES: dict[str, Callable[[int], nn.Module]] = {
    "layers": lambda nodes: _chain(Block, nodes // 6 + 1),
    "branches": lambda nodes: _chain(Branching, nodes // 8 + 1),
    "states": lambda nodes: _chain(Summing, nodes // 5 + 1),
    "one cat": lambda nodes: Wide(nodes // 3 + 1),
}


class Shrinking(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.block = Block()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        while x.norm() > 8:
            x = x / 2
        y: torch.Tensor = self.block(x) if x.sum() > 0 else x
        return y


# Each step has a process of its own, so that its peak is its own.
_STEP = """
import resource, sys, time, torch, wick
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
step, path = sys.argv[1:]
before, start = peak(), time.perf_counter()
program = wick.load(path)
if step != "load":
    start = time.perf_counter()
    with torch.no_grad():
        program(torch.ones(2, 4)) if step == "run" else program.run_passes(step)
print(time.perf_counter() - start, (peak() - before) / 1024)
"""


def _best_of_three(step: str, path: str) -> list[float]:
    command = [sys.executable, "-c", _STEP, step, path]
    runs = [subprocess.check_output(command).split() for _ in range(3)]
    return min(list(map(float, figures)) for figures in runs)


def measure_growth(shape: str, sizes: list[int]) -> None:
    rows: dict[str, list[list[float]]] = {}
    for nodes in sizes:
        model = _SHAPES[shape](nodes)
        program = wick.capture(model.eval(), (torch.ones(2, 4),))
        program.save("plain.wick")
        program.run_passes("optimize").save("optimized.wick")
        steps = [(step, "plain") for step in ("load", "optimize", "unflatten", "run")]
        for step, file in [*steps, ("run", "optimized")]:
            figures = _best_of_three(step, f"{file}.wick")
            rows.setdefault(f"{step} {file}", []).append(figures)
    print(f"{shape}, from {sizes[0]} to {sizes[1]} nodes:")
    for name, (small, large) in rows.items():
        print(
            f"  {name:16} {large[0]:7.3f} s, {large[0] / small[0]:5.1f} times; "
            f"{large[1]:6.0f} MB, {large[1] / small[1]:5.1f} times"
        )


def _resident_megabytes() -> float:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() / 2**20


def measure_leak(what: str, work: Callable[[int], object], count: int) -> None:
    """The first fifth fills the caches, whose sizes are bounded."""
    for index in range(count // 5):
        work(index)
    before = _resident_megabytes()
    for index in range(count):
        work(index)
    print(f"{count} {what}: {_resident_megabytes() - before:+.2f} MB")


def measure_leaks() -> None:
    example = (torch.ones(2, 4),)
    program = wick.capture(Shrinking().eval(), example)
    optimized = program.run_passes("optimize")
    measure_leak("calls", lambda i: program(torch.randn(1 + i % 97, 4)), 100_000)
    measure_leak(
        "optimized calls", lambda i: optimized(torch.randn(1 + i % 97, 4)), 100_000
    )
    measure_leak("captures", lambda _: wick.capture(Shrinking().eval(), example), 500)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["growth", "leaks"])
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--shapes", nargs="+", choices=_SHAPES, default=_SHAPES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if options.what == "growth":
            for shape in options.shapes:
                measure_growth(shape, options.nodes)
        else:
            measure_leaks()


if __name__ == "__main__":
    main()
