"""The forms that a model's attributes take, such as an empty and a full cache."""

import collections
import re
from collections.abc import Callable
from typing import Any

import torch

from wick._flow.merging import Leaves, Merger, Unmergeable
from wick._flow.sequences import leaf_kind
from wick._flow.state import Sample, merge_changes
from wick._snapshot import Place
from wick._traced_numbers import TracedNumber
from wick._traced_tensor import TracedTensor


def path_of(label: str) -> str:
    return re.sub(r"\[(\d+)\]", r".\1", label).removeprefix("self.")


class Form:
    """What some samples of the attributes have in common. The rest is its columns."""

    def __init__(self, samples: list[Sample], is_old: Callable[[Any], bool]) -> None:
        """Raises Unmergeable if they differ in more than tensors and numbers."""
        merger = Merger(is_old, in_loop=True, opens_modules=True)
        try:
            self._build = merge_changes(merger, samples)
        except Exception as error:  # An odd object may fail as it is taken apart.
            raise Unmergeable(str(error).partition("\n")[0]) from None
        self.samples, self.columns = samples, merger.columns
        self.outline = merger.outline
        self._merger, self._is_old = merger, is_old

    def with_sample(self, sample: Sample) -> "Form | None":
        try:
            return Form([*self.samples, sample], self._is_old)
        except Unmergeable:
            return None

    @property
    def can_start(self) -> bool:
        """Whether a file can hold the first sample's values."""
        return not any(
            type(start) is list and any(isinstance(x, torch.Tensor) for x in start)
            for start, *_ in self.columns
        )

    def keys(self, index: int) -> list[tuple[str, Any]]:
        """For each column, its attribute's path and what sets it apart there."""
        counts: collections.Counter[str] = collections.Counter()
        keys = []
        for label, (first, *_) in zip(self._merger.names, self.columns, strict=True):
            kind = index if type(first) is list else leaf_kind(first)
            keys.append((path_of(label), (counts[label], kind)))
            counts[label] += 1
        return keys

    def attributes_for(self, values: list[Any], are_traced: bool) -> Sample:
        if are_traced:
            self._merger.note_parameters(values)
        return self._build(Leaves(values, {}, are_traced))


def _varied(start: Any, later: list[Any]) -> Any:
    """Another value like `start`, if it is a leaf that a traced one has replaced."""
    if not any(isinstance(value, TracedTensor | TracedNumber) for value in later):
        return start
    if type(start) is torch.Tensor:
        return start.detach()
    return start + 1 if type(start) in (int, float) else start


def start_varied_like(samples: list[Sample]) -> Sample:
    changes: dict[Place, Any] = {}
    for place in {place for sample in samples for place in sample.changes}:
        later = [s.changes[place] for s in samples if place in s.changes]
        if place.holds == "value":
            changes[place] = _varied(place.saved, later)
        elif place.holds == "entries":
            changes[place] = {
                key: _varied(start, [entries.get(key) for entries in later])
                for key, start in place.saved.items()
            }
    return Sample(changes, {})


def why_unlike(samples: list[Sample], is_old: Callable[[Any], bool]) -> str:
    try:
        Form(samples, is_old)
    except Unmergeable as error:
        return str(error)
    return ""
