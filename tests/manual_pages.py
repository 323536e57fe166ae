"""Reads the README and the manual."""

import dataclasses
import pathlib
import re
import textwrap

# The checkout itself: under Bazel, this file is a link into it.
ROOT = pathlib.Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_FENCED = re.compile(r"^( *)```(\S*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Block:
    language: str
    line: int  # That of its text's start.
    text: str


def blocks_of(page):
    text = page.read_text()
    return [
        Block(
            match[2], text.count("\n", 0, match.start(3)) + 1, textwrap.dedent(match[3])
        )
        for match in _FENCED.finditer(text)
    ]


def prose_of(page):
    return _FENCED.sub("", page.read_text())
