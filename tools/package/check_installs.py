#!/usr/bin/env python3
"""Builds what users install, and does their main job with it, outside the checkout.

It needs the package registries, CMake and a C++20 compiler, and is no part of the
hermetic tests. The wheel is for the Python that runs this.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_PEERS = ["onnx", "onnxruntime"]
_FOR_CONFORMANCE = ["torchvision", "transformers==5.17.*", "timm==1.0.27"]


def run(
    *words: str | Path, cwd: Path, env: dict[str, str] | None = None, stdin: str = ""
) -> str:
    print("+", *words, flush=True)
    return subprocess.run(
        words,
        cwd=cwd,
        env=env,
        input=stdin,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def require(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"error: it does not hold that {what}")


class Check:
    """Each public method is a step. They share the files that the first one makes."""

    def __init__(self, work: Path) -> None:
        self._work = work
        self._python = work / "wheel-venv/bin/python"

    def wheel(self) -> None:
        shutil.rmtree(self._work / "dist", ignore_errors=True)
        self._new_environment("wheel-venv")
        self._pip("wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
        (wheel,) = (self._work / "dist").glob("torch_wick-*.whl")
        self._pip("install", "--no-compile", wheel)
        self._pip("check")
        self._job(self._python)
        self._pip("install", "--no-compile", *_PEERS)
        self._job(self._python, "--beside", *_PEERS)

    def git(self) -> None:
        """Installs the last commit."""
        python = self._new_environment("git-venv")
        run(
            python,
            "-m",
            "pip",
            "install",
            "--no-compile",
            f"git+{ROOT.as_uri()}",
            cwd=self._work,
        )
        self._job(python)
        shutil.rmtree(python.parents[1])

    def conformance(self) -> None:
        """Each case of must_pass.txt passes, optimized and through a file."""
        version = run(
            self._python, "-c", "import torch; print(torch.__version__)", cwd=self._work
        )
        self._pip(
            "install",
            "--no-compile",
            f"torch=={version.strip().partition('+')[0]}",
            *_FOR_CONFORMANCE,
        )
        cases = self._work / "conformance"
        shutil.copytree(ROOT / "tests/conformance", cases, dirs_exist_ok=True)
        options = ["--pipeline", "optimize", "--json", "verdicts.json", "cases", "zoo"]
        subprocess.run([self._python, "run.py", *options], cwd=cases)
        rows = json.loads((cases / "verdicts.json").read_text())
        passed = {row["case"] for row in rows if row["verdict"] == "pass"}
        lines = (cases / "must_pass.txt").read_text().splitlines()
        for name in (line for line in lines if not line.startswith("#")):
            require(any(name.endswith(case) for case in passed), f"{name} passes")
        require(
            all(row["verdict"] in ("pass", "refused") for row in rows), "none is wrong"
        )

    def cmake(self) -> None:
        folder = self._empty_folder("cmake")
        # Apart from the checkout's own outputs.
        bazel = ROOT / "bazelw", f"--output_base={folder}/out"
        links = f"--symlink_prefix={folder}/bazel-"
        try:
            run(
                *bazel,
                "build",
                "--config=release",
                links,
                "//tools/package:archive",
                cwd=ROOT,
            )
        finally:
            run(*bazel, "shutdown", cwd=ROOT)
        with tarfile.open(folder / "bazel-bin/tools/package/wick.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        wick = (folder / "wick").rename(folder / "moved here")
        shutil.copytree(wick / "share/wick/example", folder / "project")
        tools = folder / "tools"
        tools.mkdir()
        for name in ("cmake", "make", "c++", "as", "ld", "sh", "uname"):
            (tools / name).symlink_to(shutil.which(name) or sys.exit(f"install {name}"))
        no_python = {"PATH": str(tools)}
        run(
            "cmake",
            "-S",
            "project",
            "-B",
            "build",
            f"-DCMAKE_PREFIX_PATH={wick}",
            cwd=folder,
            env=no_python,
        )
        run("cmake", "--build", "build", cwd=folder, env=no_python)
        for file in ("model.wick", "model.pt2"):
            self._require_eagers_result(folder / "build/predict", file, env=no_python)
        shown = run(
            wick / "bin/wick",
            "run",
            "model.wick",
            "-i",
            "x.npy",
            cwd=self._work,
            env=no_python,
        )
        require(shown.startswith("output: f32["), "the archive's command runs a model")
        libraries = run("ldd", "build/predict", cwd=folder)
        require(
            "python" not in libraries and "/envs/" not in libraries,
            "it needs no Python and no environment",
        )

    def bazel(self) -> None:
        folder = self._empty_folder("bazel")
        project = shutil.copytree(
            ROOT / "examples/bazel",
            folder / "project",
            ignore=shutil.ignore_patterns("bazel-*"),
        )
        workspace = project / "WORKSPACE"
        workspace.write_text(workspace.read_text().replace('"../.."', f'"{ROOT}"'))
        # Plain Bazel, with none of bazelw's set-up.
        home = Path(run(ROOT / "tools/env/install", "bazel", cwd=ROOT).strip())
        environment = os.environ | {"JAVA_HOME": str(home / "lib/jvm")}

        def bazel(*words: str) -> str:
            roots = (
                f"--output_user_root={home}/share/bazel",
                f"--output_base={folder}/out",
            )
            return run(
                home / "bin/bazel-real", *roots, *words, cwd=project, env=environment
            )

        try:
            bazel(
                "build",
                f"--disk_cache={home.parents[1]}/disk",
                "--incompatible_strict_action_env",
                "//...",
            )
        finally:
            bazel("shutdown")
        built = project / "bazel-bin"
        run(built / "approximate_gelu_test", cwd=folder)
        printed = run(built / "reformat", cwd=folder, stdin="x=(1 +\n 2)")
        require(printed == "x = 1 + 2\n", "the parser reads and prints")
        counts = run(built / "count_operators", "model.wick", cwd=self._work)
        require("aten.gelu.default 2\n" in counts, "the IR lists the operators")
        text = run(
            built / "opt",
            "model.wick",
            "--pipeline",
            project / "fast_gelu.txtpb",
            cwd=self._work,
        )
        require(text.count('"tanh")') == 1, "the outside pass obeys its options")
        self._require_eagers_result(built / "serve", "model.wick")
        for name, unwanted in (
            ("reformat", "libtorch"),
            ("count_operators", "libtorch"),
            ("serve", "libpython"),
        ):
            require(
                unwanted not in run("ldd", built / name, cwd=folder),
                f"{name} links no {unwanted}",
            )

    def _empty_folder(self, name: str) -> Path:
        subprocess.run(["chmod", "-Rf", "u+w", self._work / name])  # Bazel's are not.
        shutil.rmtree(self._work / name, ignore_errors=True)
        (self._work / name).mkdir()
        return self._work / name

    def _new_environment(self, name: str) -> Path:
        run(sys.executable, "-m", "venv", "--clear", name, cwd=self._work)
        return self._work / name / "bin/python"

    def _pip(self, *words: str | Path) -> None:
        run(self._python, "-m", "pip", *words, cwd=self._work)

    def _job(self, python: Path, *options: str) -> None:
        script = shutil.copy(ROOT / "tools/package/main_job.py", self._work)
        run(
            python,
            script,
            *options,
            cwd=self._work,
            env={"PATH": f"{python.parent}:/usr/bin:/bin"},
        )

    def _require_eagers_result(
        self, binary: Path, file: str, env: dict[str, str] | None = None
    ) -> None:
        row, expected = json.loads((self._work / f"{file}.json").read_text())
        found = run(binary, file, *map(str, row), cwd=self._work, env=env).split()
        pairs = zip(map(float, found), expected, strict=True)
        require(
            all(abs(a - b) < 1e-4 for a, b in pairs),
            f"{binary.name} gives eager's result",
        )


def main() -> None:
    steps = [name for name in vars(Check) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"by default all: {', '.join(steps)}")
    parser.add_argument(
        "--work",
        type=Path,
        help="a folder that is kept, so that later steps can run alone",
    )
    options = parser.parse_args()
    if unknown := set(options.steps) - set(steps):
        parser.error(f"there is no step {min(unknown)}")
    with tempfile.TemporaryDirectory(prefix="wick-check-") as temporary:
        work = (options.work or Path(temporary)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        for step in options.steps or steps:
            try:
                getattr(Check(work), step)()
            except subprocess.CalledProcessError as error:
                sys.exit(f"{error.stdout}\nerror: the step '{step}' has failed")
            print(f"{step}: PASSED", flush=True)


if __name__ == "__main__":
    main()
