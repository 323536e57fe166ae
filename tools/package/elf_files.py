"""Reads and edits the dynamic parts of ELF files."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile


class Symbol(NamedTuple):
    name: str
    is_defined: bool
    version: str  # The one that an undefined symbol asks for, if any.


def patch(path: Path, *options: str) -> None:
    subprocess.run(["patchelf", *options, path], check=True)


def needed_by(path: Path) -> list[str]:
    return subprocess.check_output(
        ["patchelf", "--print-needed", path], text=True
    ).split()


def symbols_of(path: Path) -> list[Symbol]:
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        needs = elf.get_section_by_name(".gnu.version_r")
        names = {
            entry["vna_other"]: entry.name
            for _, entries in (needs.iter_versions() if needs else ())
            for entry in entries
        }
        indices = elf.get_section_by_name(".gnu.version")
        symbols = []
        for number, symbol in enumerate(
            elf.get_section_by_name(".dynsym").iter_symbols()
        ):
            if symbol.name and symbol["st_shndx"] != "SHN_ABS":
                is_defined = symbol["st_shndx"] != "SHN_UNDEF"
                index = indices.get_symbol(number)["ndx"] if indices else None
                symbols.append(Symbol(symbol.name, is_defined, names.get(index, "")))
        return symbols


def drop_needed_versions(path: Path, is_unwanted: Callable[[str], bool]) -> None:
    """For versions that no symbol asks for any more. The loader still demands each
    that is listed, so their entries become copies of another.
    """
    with path.open("r+b") as stream:
        needs = ELFFile(stream).get_section_by_name(".gnu.version_r")
        edits, start = [], needs["sh_offset"] if needs else 0
        for library, iterator in needs.iter_versions() if needs else ():
            entries, at = list(iterator), start + library["vn_aux"]
            for entry in entries:
                if is_unwanted(entry.name):
                    kept = next(e for e in entries if not is_unwanted(e.name))
                    edits += [(at, kept["vna_hash"]), (at + 8, kept["vna_name"])]
                at += entry["vna_next"]
            start += library["vn_next"]
        for at, word in edits:
            stream.seek(at)
            stream.write(word.to_bytes(4, "little"))
