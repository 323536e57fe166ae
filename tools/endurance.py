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

_NODES_OF_A_BLOCK = 6


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = (self.linear(x) * 0.5 + x).tanh()
        return y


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


def measure_growth(sizes: list[int]) -> None:
    rows: dict[str, list[list[float]]] = {}
    for nodes in sizes:
        model = nn.Sequential(*[Block() for _ in range(nodes // _NODES_OF_A_BLOCK + 1)])
        program = wick.capture(model.eval(), (torch.ones(2, 4),))
        program.save("plain.wick")
        program.run_passes("optimize").save("optimized.wick")
        steps = [(step, "plain") for step in ("load", "optimize", "unflatten", "run")]
        for step, file in [*steps, ("run", "optimized")]:
            command = [sys.executable, "-c", _STEP, step, f"{file}.wick"]
            figures = subprocess.check_output(command).split()
            rows.setdefault(f"{step} {file}", []).append(list(map(float, figures)))
    print(f"From {sizes[0]} to {sizes[1]} nodes:")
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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if options.what == "growth":
            measure_growth(options.nodes)
        else:
            measure_leaks()


if __name__ == "__main__":
    main()
