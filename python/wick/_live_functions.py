"""Finds the living functions of some source files."""

import gc
import weakref
from collections.abc import Iterable, Set
from types import FunctionType


class LiveFunctions:
    """Spares searches of the whole heap, by following the functions that are made."""

    def __init__(self, files: Set[str]) -> None:
        """`files` may grow."""
        self._files = files
        # A list, since the collector may add to it while it is read.
        self._known: list[weakref.ref[FunctionType]] = []

    def search(self) -> None:
        """Learns of all that there are."""
        self.add(gc.get_objects())

    def add(self, objects: Iterable[object]) -> None:
        files = self._files
        self._known += [
            weakref.ref(found)
            for found in objects
            if type(found) is FunctionType and found.__code__.co_filename in files
        ]

    def follow(self) -> None:
        """Learns of each one that is made from now on."""
        if self._before_collection not in gc.callbacks:
            gc.callbacks.append(self._before_collection)

    def forget(self) -> None:
        if self._before_collection in gc.callbacks:
            gc.callbacks.remove(self._before_collection)
        self._known.clear()

    def known(self) -> list[FunctionType]:
        self._add_young()
        alive = (reference() for reference in self._known)
        return list(dict.fromkeys(filter(None, alive)))

    def _add_young(self) -> None:
        self.add(gc.get_objects(0))
        self.add(gc.get_objects(1))

    def _before_collection(self, phase: str, details: dict[str, int]) -> None:
        if phase == "start" and details["generation"] > 0:  # Survivors become old.
            self._add_young()
