"""Finds the line of the user's source that is responsible for what is running."""

import ast
import functools
import inspect
import itertools
import linecache
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

_WICK = os.path.dirname(__file__) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_NUMPY = os.path.join("-packages", "numpy", "")
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen")


class Location(NamedTuple):
    file: str
    line: int
    column: int
    end_column: int
    function: str
    text: str


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


@functools.cache
def is_plumbing(file: str) -> bool:
    """Whether a source file is Python's, NumPy's, PyTorch's or wick's own."""
    in_standard_library = file.startswith(_STANDARD_LIBRARY) and not _is_installed(file)
    return in_standard_library or _NUMPY in file or file.startswith((_WICK, _TORCH))


def is_wicks_own(file: str) -> bool:
    return file.startswith(_WICK)


def is_pytorchs(file: str) -> bool:
    return file.startswith(_TORCH)


@functools.lru_cache(maxsize=64)
def _parse(source: str) -> ast.AST:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def syntax_of(file: str) -> ast.AST:
    """Empty if the source is not at hand."""
    return _parse("".join(linecache.getlines(file)))


def running_frames() -> Iterator[FrameType]:
    """From the innermost. Unlike `traceback.walk_stack`, it works out no lines."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_users_own(file: str) -> bool:
    """Whether a source file belongs to no installed library."""
    return not is_plumbing(file) and not _is_installed(file)


def _location(code: CodeType, line: int, column: int, end_column: int) -> Location:
    text = linecache.getline(code.co_filename, line).rstrip()
    file = os.fsencode(code.co_filename).decode(errors="replace")
    return Location(file, line, column, end_column, code.co_qualname, text)


def at_instruction(code: CodeType, offset: int) -> Location:
    positions = itertools.islice(code.co_positions(), max(offset, 0) // 2, None)
    line, end_line, column, end = next(positions)
    end_column = end + 1 if end is not None and end_line == line else 0
    return _location(code, line or code.co_firstlineno, (column or 0) + 1, end_column)


def caller_location() -> Location:
    """In the innermost running function that is not wick's."""
    frames = running_frames()
    frame = next(f for f in frames if not is_wicks_own(f.f_code.co_filename))
    return at_instruction(frame.f_code, frame.f_lasti)


def definition_of(function: Any) -> Location:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return Location("<unknown>", 0, 0, 0, "", "")
    return _location(code, code.co_firstlineno, 0, 0)


class Locator:
    """Prefers the innermost line outside PyTorch, then one inside, then the `def`."""

    def __init__(self, forward: Callable[..., Any], entry: CodeType) -> None:
        """`entry` is the function that calls the model: its callers do not count."""
        self.definition = definition_of(forward)
        self.entry = entry
        self._known: dict[tuple[int, int], tuple[Location, CodeType]] = {}

    def current(self) -> Location:
        """It runs for each node, so it spares itself the generator where it can."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and (code := frame.f_code) is not self.entry:
            if not is_plumbing(code.co_filename):
                return self._at(code, frame.f_lasti)
            frame = frame.f_back
        return self._choose(self._running())

    def of_error(self, error: BaseException) -> Location:
        places = []
        entry = error.__traceback__
        while entry is not None:
            places.append((entry.tb_frame.f_code, entry.tb_lasti))
            entry = entry.tb_next
        return self._choose(reversed(places))

    def _running(self) -> Iterator[tuple[CodeType, int]]:
        for frame in running_frames():
            yield frame.f_code, frame.f_lasti

    def _choose(self, inner_to_outer: Iterable[tuple[CodeType, int]]) -> Location:
        chosen = None
        for code, offset in inner_to_outer:
            if code is self.entry:
                break
            if not is_plumbing(code.co_filename):
                chosen = code, offset
                break
            if chosen is None and code.co_filename.startswith(_TORCH):
                chosen = code, offset
        return self.definition if chosen is None else self._at(*chosen)

    def _at(self, code: CodeType, offset: int) -> Location:
        # Code is slow to hash, and that of different files can compare equal.
        key = id(code), offset
        if key not in self._known:
            self._known[key] = at_instruction(code, offset), code
        return self._known[key][0]
