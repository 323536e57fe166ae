"""The Python state that a stretch of the model can change."""

import contextvars
from collections.abc import Callable, Mapping, Sequence, Set
from types import CellType, MappingProxyType
from typing import Any, NamedTuple

import torch

from wick._flow.loans import Watch, ledger
from wick._flow.merging import Builder, Choice, Leaves, Merger, Unmergeable
from wick._snapshot import Place, Snapshot


class Locals(NamedTuple):
    """The variables of rewritten code that a stretch may assign."""

    live: dict[str, CellType]
    dead: dict[str, CellType]

    def joined(self, inner: "Locals") -> "Locals":
        """With those of another function, whose names may be the same."""
        live, dead = ({f"{name} ": cell for name, cell in x.items()} for x in self)
        return Locals(live | inner.live, dead | inner.dead)


NO_LOCALS = Locals({}, {})


class Sample(NamedTuple):
    """What one path has left."""

    changes: dict[Place, Any]
    # What the path knew of variables that it did not change.
    narrowed: dict[Place, Any]
    random: Any = None  # The state of PyTorch's generators.
    watches: Sequence[Watch] = ()  # On the items of traced lists that it has used.

    @property
    def lost(self) -> str | None:
        """Names something that it has changed for good."""
        return next((p.label for p in self.changes if not p.can_restore), None)


def _generators() -> list[torch.Generator]:
    on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    return [torch.default_generator, *on_gpus]


def _read_random() -> list[torch.Tensor]:
    return [generator.get_state() for generator in _generators()]


def _write_random(states: list[torch.Tensor]) -> None:
    for generator, state in zip(_generators(), states, strict=False):
        generator.set_state(state)


class State:
    """Remembers what `roots` can reach, as the start of each path."""

    def __init__(
        self, outer: "State | None", roots: dict[str, Any], own: Locals = NO_LOCALS
    ) -> None:
        """It also covers what `outer` does, which spares walking that again."""
        self._outer_watches = ledger().live()
        roots = roots | {"an item of a list": ledger().lent_items()}
        roots |= {"a context variable": tuple(contextvars.copy_context().values())}
        cells = {**own.live, **own.dead}
        self._snapshot: Snapshot = Snapshot.of_stretch(
            outer._snapshot if outer else None, roots, cells
        )
        place_of = self._snapshot.place_of_cell
        self._live = {place_of(cell): name.rstrip() for name, cell in own.live.items()}
        self._dead = {place_of(cell) for cell in own.dead.values()} - self._live.keys()
        self._random = _read_random()
        self.is_old = self._snapshot.has_seen

    def settle(self) -> None:
        """For the end of a path that returns."""
        ledger().settle(self._outer_watches)

    def take(self) -> Sample:
        """Returns what has changed, and restores it."""
        watches = ledger().close(self._outer_watches, self.is_old)
        changes = {place: place.read() for place in self._snapshot.touched()}
        narrowed = {}
        for place in self._live:
            if type(value := place.read()) is Choice:
                narrowed[place] = value.narrowed()
        for place in changes:
            place.restore()
        random = _read_random()
        _write_random(self._random)
        return Sample(changes, narrowed, random, watches)

    def is_unchanged(self, sample: Sample) -> bool:
        return sample.changes.keys() <= self._dead

    @staticmethod
    def put(sample: Sample) -> None:
        for place, value in sample.changes.items():
            place.write(value)
        ledger().reopen(sample.watches)
        State.put_random(sample)

    @staticmethod
    def put_random(sample: Sample) -> None:
        if sample.random is not None:
            _write_random(sample.random)

    def merge(
        self, merger: Merger, samples: list[Sample]
    ) -> Callable[[Leaves], Sample]:
        return merge_changes(merger, samples, self._live, self._dead)


def merge_changes(
    merger: Merger,
    samples: list[Sample],
    variables: Mapping[Place, str] = MappingProxyType({}),
    ignored: Set[Place] = frozenset(),
) -> Callable[[Leaves], Sample]:
    changed = {place for sample in samples for place in sample.changes}
    builders: dict[Place, Builder] = {}
    for place in sorted(changed - ignored, key=lambda place: place.order):
        merger.outline.append(place.order)
        values = [sample.changes.get(place, place.saved) for sample in samples]
        if place in variables:
            pairs = zip(samples, values, strict=True)
            values = [sample.narrowed.get(place, value) for sample, value in pairs]
            builders[place] = merger.variable(f"`{variables[place]}`", values)
        else:
            builders[place] = _merge_place(merger, place, values)
    return lambda leaves: Sample({p: b(leaves) for p, b in builders.items()}, {})


def _merge_place(merger: Merger, place: Place, values: list[Any]) -> Builder:
    if place.holds == "value":
        return merger.value(place.label, values)
    if place.holds == "items" and place.owner.__class__ is list:
        return merger.growing_list(place.label, values, place.saved)
    if place.holds == "entries":
        return merger.contents(place.label, values)
    if place.holds == "members":
        return merger.members(place.label, values)
    raise Unmergeable(f"a call changes {place.label}")
