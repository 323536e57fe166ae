"""Runs the harness on a folder, and holds the verdicts against must_pass.txt.

Each model is captured once. Its file is judged as a program and as a tree of modules,
with and without `optimize`, and cut into pieces.

Usage: check.py FOLDER
"""

import argparse
import functools
import pathlib
import sys
import tempfile

import torch._dynamo  # noqa: F401  (slow, so loaded once, before the forks)

import wick

HERE = pathlib.Path(__file__).absolute().parent
sys.path.insert(0, str(HERE))
import run  # noqa: E402

FORMS = [
    ("wick", None),
    ("wick", "optimize"),
    ("wick-tree", None),
    ("wick-tree", "optimize"),
    ("wick-pieces", None),
]


def captured_once(path, module, args, kwargs, pipeline):
    if not path.exists():
        wick.capture(module, args, kwargs).save(path)
    if not pipeline:
        return wick.load(path)
    wick.load(path).run_passes(pipeline).save("model.wick")
    return wick.load("model.wick")


def judge(file):
    """The first verdict that is no pass, with its reason; or else a pass."""
    with tempfile.TemporaryDirectory() as folder:
        kept = pathlib.Path(folder) / "captured.wick"
        run.TOOLS["wick"] = functools.partial(captured_once, kept)
        for tool, pipeline in FORMS:
            options = argparse.Namespace(pipeline=pipeline, verbose=False, timeout=600)
            verdict, reason, _ = run.judge_in_child(file, tool, options)
            if verdict != "pass":
                return verdict, f"{tool}, {pipeline}: {reason}"
    return "pass", ""


def main(folder):
    lines = (HERE / "must_pass.txt").read_text().splitlines()
    required = {line for line in lines if line.startswith(f"{folder}/")}
    files = sorted((HERE / folder).rglob("*.py"))
    names = [str(file.relative_to(HERE).with_suffix("")) for file in files]
    faults = [f"{name} is missing" for name in required - set(names)]
    for name, file in zip(names, files, strict=True):
        verdict, reason = judge(file)
        if verdict == "pass" and name not in required:
            faults.append(f"{name} passes now: add it to must_pass.txt")
        elif verdict != ("pass" if name in required else "refused"):
            faults.append(f"{name}: {verdict} ({reason})")
    print("\n".join(faults))
    return 1 if faults or not names else 0


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    sys.exit(main(*sys.argv[1:]))
