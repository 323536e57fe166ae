"""Gives binaries private copies of the libraries that they need.

Each copy gets another file name and other symbol names, so the loader cannot confuse it
with the Protobuf or the oneDNN of any other package, whatever is loaded first.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from elf_files import Symbol, drop_needed_versions, needed_by, patch, symbols_of
from request import Request

# Every Linux has the first; LibTorch brings the rest, with its OpenMP pool.
_NOT_COPIED = re.compile(
    r"ld-linux|lib(c|dl|m|pthread|rt|gcc_s|stdc\+\+)\.so|lib(c10|gomp|torch)"
)
# As they stand in mangled names, those of template instances too.
_NAMESPACES = (
    r"6google|_2eproto|N2pb|NK2pb|10utf8_range|6gflags|3fL[A-Z]|4fLI\d|5fL[IU]\d"
    r"|dnnl|5Xbyak|3hwy"
)
_ABSEIL = "4absl"
_OF_THE_LINKER = {"_init", "_fini", "_end", "_edata", "__bss_start"}
# What manylinux_2_35 promises, which the wheel's tag claims.
_NEWEST = {
    "GLIBC": (2, 35),
    "GLIBCXX": (3, 4, 30),
    "CXXABI": (1, 3, 13),
    "GCC": (12, 0, 0),
}


def _is_too_new(version: str) -> bool:
    family, _, number = version.rpartition("_")
    return family in _NEWEST and tuple(map(int, number.split("."))) > _NEWEST[family]


def _is_abseil(library: str) -> bool:
    return library.startswith("libabsl_")


def _private_name(library: str) -> str:
    return "libwick_" + library.removeprefix("lib")


class Bundle:
    """Binaries, and one folder with what they need."""

    def __init__(self, request: Request, folder: Path, shares_abseil: bool) -> None:
        """With `shares_abseil`, other code can link it; its names hold its version."""
        self._request, self._folder, self._shares_abseil = (
            request,
            folder,
            shares_abseil,
        )
        self._binaries: list[Path] = []
        self._copies: dict[str, Path] = {}  # By their former names.
        self._shim = request.file("shim").name
        self._add_copy(self._shim, request.file("shim"))

    def add_binary(self, source: Path, target: Path) -> None:
        self._copy(source, target)
        self._binaries.append(target)
        self.add_libraries(needed_by(source))

    def add_libraries(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._copies and not _NOT_COPIED.match(name):
                source = self._request.libraries / "lib" / name
                self._add_copy(name, source)
                self.add_libraries(needed_by(source))

    def finish(self, libtorch: Path) -> None:
        """`libtorch` is where its libraries will be, and need not exist yet."""
        symbols = {
            path: symbols_of(path) for path in [*self._binaries, *self._copies.values()]
        }
        shimmed = {s.name for s in symbols[self._copies[self._shim]] if s.is_defined}
        private = {
            symbol.name
            for name, path in self._copies.items()
            for symbol in symbols[path]
            if symbol.is_defined
            and self._is_private(name)
            and not symbol.name.startswith("_Z")
        } - _OF_THE_LINKER
        too_new = {
            s.name for own in symbols.values() for s in own if _is_too_new(s.version)
        }
        for path, own in symbols.items():
            missing = {s.name for s in own if _is_too_new(s.version)}
            if missing - shimmed:
                raise SystemExit(
                    f"{path.name} needs newer system libraries than promised, for "
                    f"{sorted(missing - shimmed)}; see newer_libstdcxx.cc"
                )
            for name in missing:
                patch(path, "--clear-symbol-version", name)
            drop_needed_versions(path, _is_too_new)
            if missing:
                patch(path, "--add-needed", self._shim)
            self._rename_symbols(path, own, private | too_new)
            self._relink(path, libtorch)

    def write_notices(self, path: Path) -> None:
        """Names the packages that were copied or compiled in, with their licences."""
        files = {f"lib/{name}" for name in self._copies}
        files |= {"include/nlohmann/json.hpp", "include/CLI/CLI.hpp"}
        parts = ["wick holds these packages, as conda-forge builds them.\n"]
        for record in sorted((self._request.libraries / "conda-meta").glob("*.json")):
            package = json.loads(record.read_text())
            if files.isdisjoint(package["files"]):
                continue
            parts.append("==== {name} {version}: {license}\n".format_map(package))
            texts = Path(package.get("extracted_package_dir", "")) / "info/licenses"
            found = [file for file in sorted(texts.rglob("*")) if file.is_file()]
            if not found:
                print(f"warning: NOTICE lacks the text of {package['name']}'s licence")
            parts += [file.read_text(errors="replace") for file in found]
        path.write_text("\n".join(parts))

    def _is_private(self, library: str) -> bool:
        return not (self._shares_abseil and _is_abseil(library))

    def _add_copy(self, name: str, source: Path) -> None:
        self._copies[name] = self._folder / (
            _private_name(name) if self._is_private(name) else name
        )
        self._copy(source, self._copies[name])

    def _copy(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        target.chmod(0o755)
        strip = self._request.libraries / "bin/x86_64-conda-linux-gnu-strip"
        if source.parent != self._request.libraries / "lib":
            # The sysroot's start-up code claims to need x86-64-v2, and does not.
            options = ["--strip-unneeded", "--remove-section=.note.gnu.property"]
            subprocess.run([strip, *options, target], check=True)
        patch(target, "--remove-rpath")
        # No other machine may look for this one's folders, as OpenSSL would.
        folder = os.fsencode(self._request.libraries)
        nowhere = b"/dev/null".ljust(len(folder), b"/")
        target.write_bytes(target.read_bytes().replace(folder, nowhere))

    def _rename_symbols(
        self, path: Path, symbols: list[Symbol], names: set[str]
    ) -> None:
        pattern = re.compile(
            _NAMESPACES if self._shares_abseil else f"{_NAMESPACES}|{_ABSEIL}"
        )
        renamed = {s.name for s in symbols if s.name in names or pattern.search(s.name)}
        if not renamed:
            return
        with tempfile.NamedTemporaryFile("w") as table:
            table.writelines(f"{name} wick_{name}\n" for name in sorted(renamed))
            table.flush()
            patch(path, "--rename-dynamic-symbols", table.name)

    def _relink(self, path: Path, libtorch: Path) -> None:
        options = []
        for name in needed_by(path):
            if name in self._copies and self._is_private(name):
                options += ["--replace-needed", name, self._copies[name].name]
        if options:
            patch(path, *options)
        if path.name.startswith("lib"):
            patch(path, "--set-soname", path.name)
        folders = [os.path.relpath(f, path.parent) for f in (self._folder, libtorch)]
        patch(path, "--set-rpath", ":".join(f"$ORIGIN/{folder}" for folder in folders))
