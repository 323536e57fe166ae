"""Checks wick's Python parser and printer against the Python that runs this script.

For each .py file under the folders that `ast.parse` accepts, the source that wick
prints must have the same `ast.dump` as the original. Also compares the CPU time of
the two parsers. Needs only the standard library of Python 3.10 or later. Where the
wick package is at hand, `wick.rewrite_source(text, "none")` must print the same.
"""

import argparse
import ast
import gc
import importlib.util
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Reprinted:
    ok: bool
    nanoseconds: int
    text: str  # The printed source, or the error.


@dataclass
class Totals:
    files: int = 0
    failed: int = 0
    skipped: int = 0
    size: int = 0
    python_nanoseconds: int = 0
    wick_nanoseconds: int = 0


def reprint(process: "subprocess.Popen[bytes]", path: Path) -> Reprinted:
    assert process.stdin and process.stdout
    process.stdin.write(os.fsencode(path) + b"\n")
    process.stdin.flush()
    header = process.stdout.readline()
    if not header:
        sys.exit(f"{path}: reprint ended with status {process.wait()}")
    verdict, nanoseconds, size = header.split()
    text = process.stdout.read(int(size)).decode()
    return Reprinted(verdict == b"ok", int(nanoseconds), text)


def time_ast_parse(source: bytes) -> int:
    """CPU nanoseconds to parse and free, without the collector that would slow it."""
    gc.disable()
    start = time.process_time_ns()
    ast.parse(source)
    elapsed = time.process_time_ns() - start
    gc.enable()
    return elapsed


def find_fault(expected: str, result: Reprinted) -> str | None:
    if not result.ok:
        return result.text
    try:
        actual = ast.dump(ast.parse(result.text))
    except SyntaxError as error:
        return f"the printed source is invalid: {error.msg}\n  {error.text}"
    if actual == expected:
        return None
    at = len(os.path.commonprefix([expected, actual]))
    near = slice(max(at - 80, 0), at + 80)
    return f"the trees differ\n  original: {expected[near]}\n  printed:  {actual[near]}"


def find_package_fault(source: bytes, printed: str) -> str | None:
    if importlib.util.find_spec("wick") is None:
        return None
    import wick

    try:
        same = wick.rewrite_source(source, "none") == printed
    except wick.Error as error:
        return f"wick.rewrite_source fails: {error}"
    return None if same else "wick.rewrite_source prints another text"


def python_files(folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        yield from sorted(path for path in folder.rglob("*.py") if path.is_file())


def check(process: "subprocess.Popen[bytes]", path: Path, totals: Totals) -> None:
    source = path.read_bytes()
    try:
        expected = ast.dump(ast.parse(source))
    except (SyntaxError, ValueError):
        totals.skipped += 1
        return
    result = reprint(process, path)
    totals.files += 1
    if fault := find_fault(expected, result) or find_package_fault(source, result.text):
        totals.failed += 1
        print(f"{path}: {fault}", flush=True)
        return
    totals.size += len(source)
    totals.python_nanoseconds += time_ast_parse(source)
    totals.wick_nanoseconds += result.nanoseconds


def report(totals: Totals) -> None:
    print(
        f"Python {sys.version.split()[0]}: {totals.files - totals.failed} of "
        f"{totals.files} files round-trip; CPython refuses {totals.skipped} more"
    )
    if totals.wick_nanoseconds:
        print(
            f"{totals.size / 1e6:.1f} MB in CPU time: "
            f"ast.parse {totals.python_nanoseconds / 1e9:.2f} s, "
            f"wick {totals.wick_nanoseconds / 1e9:.2f} s, "
            f"ratio {totals.python_nanoseconds / totals.wick_nanoseconds:.1f}"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument(
        "--reprint",
        type=Path,
        default=Path(__file__).with_name("reprint"),
        help="the reprint binary; by default, the one beside this script",
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Old code has invalid escapes.
    sys.setrecursionlimit(20_000)  # ast.dump recurses over long chains.

    totals = Totals()
    with subprocess.Popen(
        [arguments.reprint.absolute()], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        for path in python_files(arguments.folders):
            check(process, path, totals)
    report(totals)
    return 0 if totals.files and not totals.failed else 1


if __name__ == "__main__":
    sys.exit(main())
