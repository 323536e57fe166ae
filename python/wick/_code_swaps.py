"""Puts other code in the place of live functions' own, for a while."""

import operator
import weakref
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType
from typing import Self

from wick._code_objects import CodeMap, children, definition_sites
from wick._live_functions import LiveFunctions

# Copies of code that differ only in the code nested in them, and their originals.
_carriers: CodeMap[CodeType] = CodeMap()


def unswapped(code: CodeType) -> CodeType:
    """The user's code, if `code` is a copy that carries swapped nested functions."""
    while (original := _carriers.get(code)) is not None:
        code = original
    return code


def _nested(code: CodeType) -> Iterator[tuple[CodeType, object]]:
    """The code directly in `code` or in its generated parts, and where it stands."""
    sites = definition_sites(code)
    for child in children(code):
        if child.co_qualname == code.co_qualname:
            yield from _nested(child)
        else:
            yield child, sites.get(id(child))


def _counterparts(new: CodeType, old: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    """Pairs two versions of a function, and those of the functions inside it."""
    if new.co_freevars == old.co_freevars:
        yield new, old
    originals = list(_nested(old))
    for child, site in _nested(new):
        named = [pair for pair in originals if pair[0].co_name == child.co_name]
        for original, original_site in named:
            if len(named) == 1 or original_site == site:
                yield from _counterparts(child, original)


class CodeSwaps:
    """A scope for `swap`. Leaving it gives every function its own code back."""

    def __init__(self) -> None:
        # By the id of the original, which `_originals` keeps alive.
        self._replacements: dict[int, CodeType] = {}
        self._carriers: dict[int, CodeType] = {}
        # By the id of the code that stands in, which is the first of the pair.
        self._originals: dict[int, tuple[CodeType, CodeType]] = {}
        self._files: set[str] = set()
        self._functions = LiveFunctions(self._files)
        # Functions to which an enclosing scope has given the same code.
        self._borrowed: weakref.WeakSet[FunctionType] = weakref.WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        functions = self._functions.known() if self._files else []
        self._functions.forget()
        for function in functions:
            if function not in self._borrowed:
                self._install(function, self.original_of(function.__code__))
        for table in (self._replacements, self._carriers, self._originals):
            table.clear()
        self._files.clear()
        self._borrowed.clear()

    def swap(
        self,
        replacements: Mapping[CodeType, CodeType],
        holders: Iterable[FunctionType] | None = None,
    ) -> None:
        """Swaps the code of all live functions, and of those that they will define.

        With `holders`, the heap is not searched, and other functions may be missed.
        """
        if not replacements:
            return
        known = set(self._originals)
        for code, replacement in replacements.items():
            original = self.original_of(code)
            if replacement.co_freevars != original.co_freevars:
                raise ValueError(f"{code.co_qualname} has other free variables")
            self._replacements[id(original)] = replacement
            self._files |= {original.co_filename, replacement.co_filename}
            for new, old in _counterparts(replacement, original):
                self._originals[id(new)] = new, old
        arrivals = set(self._originals) - known
        self._functions.follow()
        if holders is None:
            self._functions.search()
        else:
            self._functions.add(holders)
        for function in self._functions.known():
            code = function.__code__
            if id(code) in arrivals:
                self._borrowed.add(function)
            original = self.original_of(code)
            stand_in = self._stand_in(original)
            if stand_in is not original and function not in self._borrowed:
                self._install(function, stand_in)

    @staticmethod
    def _install(function: FunctionType, code: CodeType) -> None:
        if function.__code__ is not code:
            function.__code__ = code

    def original_of(self, code: CodeType) -> CodeType:
        return self._originals.get(id(code), (code, code))[1]

    def _stand_in(self, code: CodeType) -> CodeType:
        """The replacement of `code`, or else a copy with those of its nested code."""
        if id(code) in self._replacements:
            return self._replacements[id(code)]
        constants = tuple(
            self._stand_in(constant) if isinstance(constant, CodeType) else constant
            for constant in code.co_consts
        )
        carrier = self._carriers.get(id(code), code)
        if not all(map(operator.is_, constants, carrier.co_consts)):
            carrier = self._carriers[id(code)] = code.replace(co_consts=constants)
            self._originals[id(carrier)] = carrier, code
            _carriers[carrier] = code
        return carrier
