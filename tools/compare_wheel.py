"""Times the same files in the checkout and in an installed wheel, in turn."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch
from compare import MODELS

import wick

# For each line that it reads, it times calls for a while, and prints their median.
WORKER = """
import statistics, sys, time, torch, wick
program, x = wick.load("model.wick"), torch.load("x.pt")
for _ in sys.stdin:
    times, end = [], time.perf_counter() + 0.3
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        with torch.no_grad():
            program(x)
        times.append(time.perf_counter() - start)
    print(statistics.median(times), flush=True)
"""


def time_both(wheel_python: str, rounds: int) -> list[float]:
    outside = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    workers = [
        subprocess.Popen(
            [python, "-c", WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            bufsize=0,
        )
        for python, environment in ((sys.executable, None), (wheel_python, outside))
    ]
    times: list[list[float]] = [[], []]
    for _ in range(rounds + 1):
        for worker, own in zip(workers, times, strict=True):
            assert worker.stdin and worker.stdout
            time.sleep(0.25)  # Lets the other's threads stop spinning.
            worker.stdin.write(b"\n")
            own.append(float(worker.stdout.readline()))
    for worker in workers:
        worker.communicate()
    return [statistics.median(own[1:]) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=os.path.abspath, help="one that has the wheel")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    ratios = []
    print(f"{'ms':14}{'checkout':>10}{'wheel':>10}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, build in MODELS.items():
            model, make_input = build()
            x = make_input(1, 0)
            wick.capture(model.eval(), (x,)).run_passes("optimize").save("model.wick")
            torch.save(x, "x.pt")
            checkout, wheel = time_both(options.python, options.rounds)
            ratios.append(wheel / checkout)
            print(
                f"{name:14}{checkout * 1e3:10.2f}{wheel * 1e3:10.2f}{ratios[-1]:8.2f}",
                flush=True,
            )
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
