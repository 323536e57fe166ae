"""Measures the peak memory of `wick run` beside eager's, and whether calls with ever
new sizes make a process grow."""

import argparse
import pathlib
import random
import subprocess
import sys
import tempfile

import numpy as np
import torch
import transformers
from compare import MODELS, FirstOutput
from peak_memory import MEASURE, peak_of_run

import wick

EAGER = """
import sys, numpy, torch
sys.path.insert(0, sys.argv[1])
from compare import *
model = torch.load(sys.argv[2], weights_only=False)
with torch.no_grad():
    model(torch.from_numpy(numpy.load(sys.argv[3])))
"""


def peaks(name: str, batch: int, folder: pathlib.Path) -> tuple[int, int]:
    model, make_input = MODELS[name]()
    x = make_input(batch, 0)
    np.save(folder / "x.npy", x.numpy())
    torch.save(model.eval(), folder / "model.pt")
    wick.capture(model, (x,)).run_passes("optimize").save(folder / "model.wick")
    files = [pathlib.Path(__file__).parent, folder / "model.pt", folder / "x.npy"]
    eager = [sys.executable, "-c", EAGER, *map(str, files)]
    measured = subprocess.check_output([sys.executable, "-c", MEASURE, *eager])
    return int(measured), peak_of_run(folder / "model.wick")


def resident_megabytes() -> float:
    status = pathlib.Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def print_growth(calls: int) -> None:
    config = transformers.BertConfig(
        hidden_size=32, num_hidden_layers=4, num_attention_heads=4, intermediate_size=64
    )
    model = FirstOutput(transformers.BertModel(config)).eval()
    program = wick.capture(model, (torch.randint(1000, (2, 8)),)).run_passes("optimize")
    sizes = random.Random(0)
    for call in range(1, calls + 1):
        program(torch.randint(1000, (sizes.randint(1, 8), sizes.randint(1, 128))))
        if call % (calls // 5) == 0:
            print(f"after {call:6} calls: {resident_megabytes():.1f} MB", flush=True)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--calls", type=int, default=10_000)
    options = parser.parse_args()
    print_growth(options.calls)
    print(f"{'MB':14}{'eager':>8}{'wick':>8}{'ratio':>8}")
    for name in options.models.split(","):
        with tempfile.TemporaryDirectory() as folder:
            eager, ours = peaks(name, options.batch, pathlib.Path(folder))
        print(
            f"{name:14}{eager / 1e6:8.0f}{ours / 1e6:8.0f}{ours / eager:8.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
