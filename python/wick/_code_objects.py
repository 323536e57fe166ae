"""Bookkeeping for code objects."""

import dis
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Generic, TypeVar

T = TypeVar("T")


class CodeMap(Generic[T]):
    """Weak, and by identity: code objects from different files can compare equal."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[CodeType], T]] = {}

    def get(self, code: CodeType) -> T | None:
        entry = self._entries.get(id(code))
        return None if entry is None else entry[1]

    def __setitem__(self, code: CodeType, value: T) -> None:
        key, entries = id(code), self._entries
        entries[key] = weakref.ref(code, lambda _: entries.pop(key, None)), value


def children(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def with_descendants(code: CodeType) -> Iterator[CodeType]:
    yield code
    for child in children(code):
        yield from with_descendants(child)


def definition_sites(code: CodeType) -> dict[int, dis.Positions | None]:
    """Where each child is defined, by its id. One in dead code may have no entry."""
    if not children(code):
        return {}
    return {
        id(instruction.argval): instruction.positions
        for instruction in dis.get_instructions(code)
        if isinstance(instruction.argval, CodeType)
    }
