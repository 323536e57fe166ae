"""The variables and objects that a side or a body can change."""

import dataclasses
import sys
import traceback
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from wick._export.trace import SYMBOLIC
from wick._locations import is_plumbing
from wick._semantics import Variables, cells_of
from wick._snapshot import MISSING, Place, Snapshot

UNBOUND = MISSING
Changes = dict[Place, Any]

_OPAQUE = (torch.Tensor, torch.Size, torch.fx.Tracer, torch.fx.Node, *SYMBOLIC)


class State(Snapshot):
    """All that `roots` reach, as it is now."""

    def __init__(
        self, roots: Sequence[Any], variables: Variables, /, **named: Any
    ) -> None:
        self._live = {id(cell) for cell in cells_of(variables.live).values()}
        self._dead = {id(cell) for cell in cells_of(variables.dead).values()}
        super().__init__(**{"a value": (*roots, *variables)}, **named)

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
        touched = self.touched()
        return {p: p.read() for p in touched if id(p.owner) not in self._dead}

    def find_used_iterator(self) -> str | None:
        used = (p for p in self.touched() if not p.can_restore)
        return next((place.label for place in used), None)

    def write(self, place: Place, contents: Any) -> None:
        place.write(contents)
        if (module := self.module_with_buffers(place)) is not None:
            # Export learns of a new buffer through the module's `__setattr__`.
            for name, buffer in contents.items():
                if buffer is not place.saved.get(name):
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
            elif place.holds == "entries":
                if any(value is old for value in held.values()):
                    self.write(
                        place, {k: new if v is old else v for k, v in held.items()}
                    )
            elif place.holds == "items" and any(v is old for v in held):
                self.write(place, [new if value is old else value for value in held])

    def _visit(self, label: str, value: Any) -> None:
        is_wicks = str(type(value).__module__).startswith("wick.")
        is_machinery = is_wicks and not dataclasses.is_dataclass(value)
        if not is_machinery and not isinstance(value, _OPAQUE):
            super()._visit(label, value)


def model_frames(entry: types.CodeType) -> Iterator[types.FrameType]:
    """The running frames of the model, inner to outer, as far as `entry`."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if frame.f_code is entry:
            return
        if not is_plumbing(frame.f_code.co_filename):
            yield frame


def held_by(frames: Iterable[types.FrameType]) -> State:
    return State([v for f in frames for v in f.f_locals.values()], Variables())
