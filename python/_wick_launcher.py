"""Starts the wheel's `wick` command. It stands outside the package, since importing
that takes seconds, and the command needs no Python.
"""

import importlib.util
import os
import runpy
import sys
from pathlib import Path


def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        sys.exit(f"error: the Python package {package} is not installed")
    return Path(spec.origin).parent


def main() -> None:
    wick, torch = Path(__file__).with_name("wick"), _folder_of("torch")
    built_for = runpy.run_path(str(wick / "_build.py"))["TORCH_VERSION"]
    installed = runpy.run_path(str(torch / "version.py"))["__version__"]
    check = runpy.run_path(str(wick / "_torch_version.py"))["find_mismatch"]
    if mismatch := check(built_for, installed):
        sys.exit(f"error: {mismatch}")
    os.environ.setdefault("WICK_PYTHON", sys.executable)
    # Links and other folders of packages can take torch from beside the command.
    folders = filter(None, [str(torch / "lib"), os.environ.get("LD_LIBRARY_PATH")])
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
    os.execv(wick / "_bin/wick", ["wick", *sys.argv[1:]])


if __name__ == "__main__":
    main()
