"""Writes the archive for C++ users: headers, the library, the command and LibTorch."""

import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from bundling import Bundle
from request import Request

# Those that they include come along.
_PUBLIC_HEADERS = [
    "frontend/pt2/load.h",
    "ir/explain.h",
    "ir/file.h",
    "ir/parser.h",
    "ir/printer.h",
    "passes/manager/manager.h",
    "passes/manager/replay.h",
    "passes/unflatten.h",
    "runtime/module.h",
    "runtime/module_tree.h",
]
_TORCH_HEADERS = ["ATen", "c10", "caffe2", "fmt", "torch"]
_TORCH_LIBRARIES = ["libc10.so", "libgomp.so.1", "libtorch_cpu.so"]


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _add_headers(request: Request, folder: Path) -> None:
    known, waiting = set(map(str, request.files["headers"])), list(_PUBLIC_HEADERS)
    while waiting:
        name = waiting.pop()
        if not (folder / name).exists():
            _copy(Path(name), folder / name)
            waiting += known.intersection(
                re.findall(r'#include "(.*)"', Path(name).read_text())
            )
    shutil.copytree(request.libraries / "include/absl", folder / "absl")


def _add_libtorch(request: Request, folder: Path) -> None:
    """Links stand in for its many files, and the archive follows them."""
    (folder / "include").mkdir(parents=True)
    (folder / "lib").mkdir()
    for name in _TORCH_HEADERS:
        (folder / "include" / name).symlink_to(request.torch / "include" / name)
    for name in _TORCH_LIBRARIES:
        (folder / "lib" / name).symlink_to(request.torch / "lib" / name)
    (record,) = request.torch.parent.glob("torch-*.dist-info")
    (folder / "licenses").symlink_to(record / "licenses")
    for file in request.files["cuda"]:
        _copy(
            file,
            folder / ("lib/" + file.name if ".so" in file.name else "NVIDIA-LICENSE"),
        )


def _for_everyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member


def main() -> None:
    request = Request.from_command_line()
    version = request.file("version").read_text().strip()
    with tempfile.TemporaryDirectory() as staging:
        root = Path(staging) / "wick"
        bundle = Bundle(request, root / "lib/wick", shares_abseil=True)
        bundle.add_binary(request.file("library"), root / "lib/libwick.so")
        bundle.add_binary(request.file("command"), root / "bin/wick")
        # All of Abseil, since its headers are there for any use.
        abseil = sorted((request.libraries / "lib").glob("libabsl_*.so.*"))
        bundle.add_libraries(
            path.name
            for path in abseil
            if "_flags_" not in path.name and "log_flags" not in path.name
        )
        bundle.finish(libtorch=root / "libtorch/lib")
        bundle.write_notices(root / "NOTICE")
        _copy(request.file("license"), root / "LICENSE")
        for file in request.files["example"]:
            _copy(file, root / "share/wick/example" / file.name)
        _add_headers(request, root / "include/wick")
        _add_libtorch(request, root / "libtorch")
        (root / "lib/cmake/wick").mkdir(parents=True)
        for template in request.files["cmake"]:
            text = template.read_text().replace("@VERSION@", version)
            text = text.replace("@TORCH_VERSION@", request.torch_version)
            (root / "lib/cmake/wick" / template.stem).write_text(text)
        with tarfile.open(
            request.out, "w:gz", compresslevel=2, dereference=True
        ) as archive:
            archive.add(root, root.name, filter=_for_everyone)


if __name__ == "__main__":
    main()
