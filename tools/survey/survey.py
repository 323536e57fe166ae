"""Scores capture on architectures taken at a fixed stride from three registries.

Each is built small, captured from one call, and compared with eager on that call and
two others. The verdicts are those of tests/conformance/run.py.
"""

import argparse
import collections
import contextlib
import copy
import json
import multiprocessing
import os
import pathlib
import resource
import sys
import tempfile
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import from_transformers
import from_vision
import torch
import transformers.modeling_utils  # noqa: F401  (slow, so loaded once, before the forks)
from subject import HARNESS, Subject, Unsuitable, run

_MAX_MEMORY = 12 << 30

# By architecture: "inputs" or "left out", and each tool's verdict and reason.
Results = dict[str, dict[str, Any]]


class Library(NamedTuple):
    registry: Callable[[], list[str]]
    stride: int
    build: Callable[[str], Subject]


LIBRARIES = {
    "transformers": Library(from_transformers.registry, 4, from_transformers.build),
    "timm": Library(from_vision.timm_registry, 3, from_vision.build_timm),
    "torchvision": Library(
        from_vision.torchvision_registry, 2, from_vision.build_torchvision
    ),
}


def _judge(subject: Subject, tool: str, pipeline: str | None) -> tuple[str, str]:
    stage, eager = "capture", copy.deepcopy(subject.model)
    try:
        example = copy.deepcopy(subject.calls[0])
        make = HARNESS["TOOLS"][tool]
        made = HARNESS["seeded"](make, subject.model, *example, pipeline)
        for index, call in enumerate(subject.calls):
            stage = f"input {index}"
            HARNESS["compare"](run(made, call), run(eager, call), stage)
    except HARNESS["Mismatch"] as error:
        return "WRONG", str(error)
    except Exception as error:
        return "refused", f"{stage}: {type(error).__name__}: {error}"[:2000]
    return "pass", ""


def _work(entry: str, tool: str, options: argparse.Namespace, pipe: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (options.timeout, options.timeout))
    resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
    if not options.verbose:
        warnings.simplefilter("ignore")
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    library, name = entry.split("/")
    with torch.no_grad():
        try:
            subject = HARNESS["seeded"](LIBRARIES[library].build, name)
        except Unsuitable as error:
            pipe.send({"left out": " ".join(str(error).split())[:300]})
            return
        pipe.send({"inputs": subject.description})
        pipe.send({tool: _judge(subject, tool, options.pipeline)})


def _survey_one(entry: str, tool: str, options: argparse.Namespace) -> dict[str, Any]:
    """In a fork, which has the libraries loaded and may crash."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    found: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        child = context.Process(target=_work, args=(entry, tool, options, writer))
        child.start()
        writer.close()
        with contextlib.suppress(EOFError):
            while True:
                found |= reader.recv()
        child.join()
    ending = f"died or timed out, exit {child.exitcode}"
    if "inputs" in found:
        return {tool: ("CRASH", ending)} | found
    return found or {"left out": ending}


def _print_table(results: Results) -> None:
    tools = sorted(
        {key for row in results.values() for key in row} & {*HARNESS["TOOLS"]}
    )
    print("\n| Library | Taken | Left out | Tool | Pass | Refused | Wrong | Crashed |")
    print("| --- | ---: | ---: | --- | ---: | ---: | ---: | ---: |")
    for library in (*LIBRARIES, ""):
        rows = [row for entry, row in results.items() if entry.startswith(library)]
        left_out = sum("left out" in row for row in rows)
        for tool in tools:
            count = collections.Counter(row[tool][0] for row in rows if tool in row)
            counts = [count[v] for v in ("pass", "refused", "WRONG", "CRASH")]
            cells = [library or "All", len(rows), left_out, tool, *counts]
            print("|", " | ".join(map(str, cells)), "|")


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tool", default="wick,export", help=", ".join(HARNESS["TOOLS"]))
    add("--only", nargs="+", default=[""], help="prefixes, such as timm/ or timm/vgg")
    add("--offset", type=int, default=0, help="where the stride starts")
    add("--json", type=pathlib.Path, help="keep results here, and add to those it has")
    add("--skip", nargs="+", default=[], help="verdicts in --json not to run again")
    add("--pipeline", help="pipeline to run on a wick program")
    add("--timeout", type=int, default=90, help="CPU seconds for each model and tool")
    add("--verbose", action="store_true", help="show the models' output")
    options = parser.parse_args()
    if unknown := set(options.tool.split(",")) - HARNESS["TOOLS"].keys():
        parser.error(f"no such tool: {', '.join(sorted(unknown))}")
    return options


def main() -> int:
    options = _parse_options()
    results: Results = {}
    if options.json and options.json.exists():
        results = json.loads(options.json.read_text())
    entries = [
        f"{title}/{name}"
        for title, library in LIBRARIES.items()
        for name in library.registry()[options.offset :: library.stride]
    ]
    for entry in (e for e in entries if e.startswith(tuple(options.only))):
        row = results.setdefault(entry, {})
        for tool in options.tool.split(","):
            if "left out" in row or row.get(tool, [None])[0] in options.skip:
                continue
            row |= _survey_one(entry, tool, options)
            verdict, reason = row.get(tool) or ("left out", row["left out"])
            reason = reason.partition("\n")[0][:110]
            print(f"{verdict:9}{tool:8}{entry:44}{reason}", flush=True)
            if options.json:
                options.json.write_text(json.dumps(results, indent=1))
    _print_table(results)
    return int(any(row.get("wick", [""])[0] == "WRONG" for row in results.values()))


if __name__ == "__main__":
    sys.exit(main())
