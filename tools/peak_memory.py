"""Measures the peak memory of `wick run` against the size of its file.

LibTorch's own share is what the same model needs at a tiny width.
"""

import argparse
import math
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
import torch
from torch import nn

import wick

FILES = ["model.pt2", "model.wick", "optimized.wick"]
# A child's peak starts from its parent's, so a small process starts the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def write_files(folder: pathlib.Path, layers: int, width: int) -> None:
    model = nn.Sequential()
    for _ in range(layers):
        model.extend([nn.Linear(width, width), nn.ReLU()])
    x = torch.randn(8, width)
    np.save(folder / "x.npy", x.numpy())
    torch.export.save(torch.export.export(model, (x,)), folder / "model.pt2")
    program = wick.capture(model, (x,))
    program.save(folder / "model.wick")
    program.run_passes("optimize").save(folder / "optimized.wick")


def peak_of_run(path: pathlib.Path) -> int:
    command = ["wick", "run", str(path), "--input", str(path.parent / "x.npy")]
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, *command]))


def measure(layers: int, width: int) -> list[tuple[int, int]]:
    """For each file, its size and the peak resident memory of one run, in bytes."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        write_files(folder, layers, width)
        paths = [folder / file for file in FILES]
        return [(path.stat().st_size, peak_of_run(path)) for path in paths]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--layers", type=int, default=16)
    options = parser.parse_args()
    width = round(math.sqrt(options.gigabytes * 1e9 / 4 / options.layers))
    tiny, large = measure(options.layers, 8), measure(options.layers, width)
    print(f"{'MB':16}{'file':>8}{'peak':>8}{'LibTorch':>10}{'ratio':>8}")
    for file, (_, own), (size, peak) in zip(FILES, tiny, large, strict=True):
        megabytes = f"{size / 1e6:8.0f}{peak / 1e6:8.0f}{own / 1e6:10.0f}"
        print(f"{file:16}{megabytes}{(peak - own) / size:8.2f}")


if __name__ == "__main__":
    main()
