"""Has Hatchling build the wheel's binaries with Bazel.

They are for the Python that runs the build, and for the torch that WICK_TORCH_VERSION
names, by default that of `--config=release`.
"""

import atexit
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

_PLATFORM = "manylinux_2_35_x86_64"  # bundling.py checks it.


def _torch_version(root: str) -> str:
    pinned = re.findall(r"WICK_TORCH_VERSION=(\S+)", Path(root, ".bazelrc").read_text())
    version: str = os.environ.get("WICK_TORCH_VERSION") or pinned[0]
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise SystemExit(
            f"WICK_TORCH_VERSION is '{version}'; give a whole version, as {pinned[0]}"
        )
    return version


def _requirement(root: str) -> str:
    return f"torch=={_torch_version(root).rpartition('.')[0]}.*"


def _require_supported_machine() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SystemExit("wick builds only on x86-64 Linux")
    if sys.implementation.name != "cpython" or sysconfig.get_config_var(
        "Py_GIL_DISABLED"
    ):
        raise SystemExit("wick needs CPython, with the GIL")


class Requirements(MetadataHookInterface):  # type: ignore[misc]
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = [
            _requirement(self.root),
            *self.config["dependencies"],
        ]


class Binaries(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit(
                "to work on wick, use ./bazelw run //tools:python, and not pip's -e"
            )
        _require_supported_machine()
        if _requirement(self.root) not in self.metadata.core.dependencies:
            raise SystemExit(
                "this source archive is for another torch; build from a clone"
            )
        self._scratch = Path(tempfile.mkdtemp(prefix="wick-wheel-"))
        atexit.register(shutil.rmtree, self._scratch, ignore_errors=True)
        contents = self._build()
        python = "cp{}{}".format(*sys.version_info)
        build_data["tag"] = f"{python}-{python}-{_PLATFORM}"
        build_data["pure_python"] = False
        for path in contents.rglob("*"):
            if path.is_file():
                build_data["force_include"][str(path)] = str(path.relative_to(contents))

    def _build(self) -> Path:
        """It leaves the checkout alone, and keeps only Bazel's disk cache."""
        bazel = ["bash", f"{self.root}/bazelw", f"--output_base={self._scratch}/bazel"]
        build = [
            "build",
            f"--repo_env=WICK_TORCH_VERSION={_torch_version(self.root)}",
            "--repo_env=WICK_PYTHON_VERSION={}.{}".format(*sys.version_info),
            f"--symlink_prefix={self._scratch}/",
            "//tools/package:wheel_contents",
        ]
        # pip's isolation would hide the environments' own packages from their Python.
        environment = {
            k: v for k, v in os.environ.items() if not k.startswith("PYTHON")
        }
        environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        try:
            if subprocess.run(bazel + build, cwd=self.root, env=environment).returncode:
                raise SystemExit("Bazel could not build wick; its messages are above")
            built = self._scratch / "bin/tools/package/wheel_contents"
            contents = self._scratch / "contents"
            for source in filter(Path.is_file, built.rglob("*")):
                target = contents / source.relative_to(built)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
                target.chmod(0o644 if source.name in ("_build.py", "NOTICE") else 0o755)
            return contents
        finally:
            clean = ["clean", "--expunge", f"--symlink_prefix={self._scratch}/"]
            subprocess.run(bazel + clean, cwd=self.root, env=environment)
