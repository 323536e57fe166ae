"""The variables and objects that a side or a body can change."""

import dataclasses
import sys
import traceback
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from wick import _snapshot
from wick._export.trace import SYMBOLIC
from wick._locations import is_plumbing
from wick._semantics import Variables, cells_of

UNBOUND = _snapshot._MISSING
Place = _snapshot._Place
Changes = dict[Place, Any]

_OPAQUE = (torch.Tensor, torch.Size, torch.fx.Tracer, torch.fx.Node, *SYMBOLIC)


def _is_wicks(thing: Any) -> bool:
    return str(thing.__module__).startswith("wick.")


class State(_snapshot.Snapshot):
    """All that `roots` reach, as it is now."""

    def __init__(
        self, roots: Sequence[Any], variables: Variables, /, **named: Any
    ) -> None:
        self._variables: set[tuple[int, str]] = set()
        self._live = {id(cell) for cell in cells_of(variables.live).values()}
        self._dead = {id(cell) for cell in cells_of(variables.dead).values()}
        super().__init__(**{"a value": (*roots, *variables)}, **named)

    def reaches(self, value: Any) -> bool:
        return id(value) in self._seen

    def values(self) -> Iterable[Any]:
        return self._seen.values()

    def name_of(self, container: Any) -> str:
        return next(place.label for place in self._places if place.owner is container)

    def counterpart(self, place: Place) -> Place | None:
        """This snapshot's record of a place that another has found."""
        name = getattr(place, "name", None)
        same_owner = (each for each in self._places if each.owner is place.owner)
        return next((p for p in same_owner if getattr(p, "name", None) == name), None)

    def is_variable(self, place: Place) -> bool:
        """Whether rewritten code passes each read of it through `read`."""
        return id(place.owner) in self._live

    def changes(self) -> Changes:
        """What has changed and may still be read."""
        touched = self._touched()
        return {p: p.read() for p in touched if id(p.owner) not in self._dead}

    def find_used_iterator(self) -> str | None:
        used = (p for p in self._touched() if isinstance(p, _snapshot._Iterator))
        return next((place.label for place in used), None)

    def write(self, place: Place, contents: Any) -> None:
        if contents is UNBOUND and place.read() is UNBOUND:
            return
        saved, place.saved = place.saved, contents
        place.restore()
        place.saved = saved
        if (module := self.module_with_buffers(place)) is not None:
            # Export learns of a new buffer through the module's `__setattr__`.
            for name, buffer in contents.items():
                if buffer is not saved.get(name):
                    setattr(module, name, buffer)

    def module_with_buffers(self, place: Place) -> torch.nn.Module | None:
        if type(place.owner) is not dict:
            return None
        modules = (m for m in self._seen.values() if isinstance(m, torch.nn.Module))
        return next((m for m in modules if m._buffers is place.owner), None)

    def replace(self, old: Any, new: Any) -> None:
        """Wherever a variable, a list or a dict holds `old`."""
        for place in self._places:
            held = place.saved
            if held is old:
                self.write(place, new)
            elif isinstance(place, _snapshot._Entries):
                if any(value is old for value in held.values()):
                    self.write(
                        place, {k: new if v is old else v for k, v in held.items()}
                    )
            elif isinstance(place, _snapshot._Items) and any(v is old for v in held):
                self.write(place, [new if value is old else value for value in held])

    def _add_variable(self, label: str, owner: Any, name: str) -> None:
        if (id(owner), name) not in self._variables:
            self._variables.add((id(owner), name))
            super()._add_variable(label, owner, name)

    def _visit(self, label: str, value: Any) -> None:
        is_machinery = _is_wicks(type(value)) and not dataclasses.is_dataclass(value)
        if not is_machinery and not isinstance(value, _OPAQUE):
            super()._visit(label, value)

    def _visit_function(self, function: types.FunctionType) -> None:
        if _is_wicks(function) or not is_plumbing(function.__code__.co_filename):
            for name, cell in cells_of(function).items():
                self._add_variable(name, cell, "cell_contents")
        super()._visit_function(function)


def model_frames(entry: types.CodeType) -> Iterator[types.FrameType]:
    """The running frames of the model, inner to outer, as far as `entry`."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if frame.f_code is entry:
            return
        if not is_plumbing(frame.f_code.co_filename):
            yield frame


def held_by(frames: Iterable[types.FrameType]) -> State:
    return State([v for f in frames for v in f.f_locals.values()], Variables())
