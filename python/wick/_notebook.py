"""A program's picture, as a notebook shows it."""

import html
import os
import tempfile
from pathlib import Path

from wick import _C
from wick._errors import Error


def _picture(native: _C.Program, suffix: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "picture").with_suffix(suffix)
        _C.draw(native, os.fsencode(path), None, "", "")
        return path.read_text(encoding="utf-8", errors="replace")


def bundle(native: _C.Program) -> dict[str, str]:
    """By MIME type. Without Graphviz it is the page, which lays itself out."""
    try:
        return {"image/svg+xml": _picture(native, ".svg")}
    except (Error, OSError):
        page = html.escape(_picture(native, ".html"))
        size = 'style="width: 100%; height: 600px; border: 0"'
        frame = f'<iframe sandbox="allow-scripts" {size} srcdoc="{page}"></iframe>'
        return {"text/html": frame}
