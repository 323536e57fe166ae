"""Lists that a loop or a side appends to, kept as one tensor."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from wick._export.aliases import KEPT
from wick._export.attempt import Attempt
from wick._export.counted import Lazy
from wick._export.merge import CARRIERS, common_sizes, describe, kind_of_number
from wick._export.results import candidates_of
from wick._export.signals import Refusal, Restart, Site
from wick._export.state import Changes, State, held_by, model_frames
from wick._export.trace import Checkpoint, Trace
from wick._locations import Location


def _kind(item: Any) -> Any:
    if isinstance(item, torch.Tensor):
        return item.dtype, item.device, item.dim()
    return kind_of_number(item)


def _find_ragged_dim(trace: Trace, a: Sequence[Any], b: Sequence[Any]) -> int | None:
    pairs = enumerate(zip(a, b, strict=True))
    return next(
        (dim for dim, (x, y) in pairs if trace.formula(x) != trace.formula(y)), None
    )


@dataclasses.dataclass(eq=False)
class GrownList(Lazy):
    """Its items are stacked in `store`, or, if they differ in size, joined."""

    lists: "Lists"
    key: tuple[Location, str]  # The statement that fills it, and its name.
    item_kind: Any
    store: torch.Tensor
    count: Any = None  # Where it is not the first size of `store`.
    has_room: bool = False  # `store` is as long as the list can get in this loop.

    def length(self) -> Any:
        return self.store.size(0) if self.count is None else self.count

    def item(self, index: Any) -> Any:
        item = self.stacked().select(0, index).clone()
        if isinstance(self.item_kind, type):
            return item.item()
        self.lists.keep(item)
        return item

    def append(self, item: Any) -> None:
        if _kind(item) != self.item_kind:
            raise self._refusal(f"{describe(item)} is unlike its other items")
        lists, lessons = self.lists, self.lists.attempt.lessons
        lists.appended.append((self, lists.depth()))
        if isinstance(item, torch.Tensor):
            lists.keep(item)
        else:
            item = torch.ops.aten.scalar_tensor.default(item, dtype=self.store.dtype)
        if self.key in lessons.ragged:
            dim, store = lessons.ragged[self.key], self.store
            part = item.unsqueeze(0) if dim is None else item
            self.store = lists.choose(
                self.count == 0, part.clone, lambda: torch.cat([store, part], dim or 0)
            )
            self.count += 1
            return
        trace = lists.attempt.trace
        if (
            dim := _find_ragged_dim(trace, item.shape, self.store.shape[1:])
        ) is not None:
            lessons.ragged[self.key] = dim
            raise Restart
        if self.has_room:
            at = torch.ops.aten.scalar_tensor.default(self.count, dtype=torch.int64)
            self.store.index_copy_(0, at.to(item.device).view(1), item.unsqueeze(0))
            self.count += 1
        else:
            self.store = torch.cat([self.store, item.unsqueeze(0)])

    def extend(self, items: Iterable[Any]) -> None:
        for item in list(items):
            self.append(item)

    def __iadd__(self, items: Iterable[Any]) -> "GrownList":  # type: ignore[misc]
        self.extend(items)
        return self

    def stacked(self) -> torch.Tensor:
        self._join_along(None)
        return self.store.narrow(0, 0, self.count) if self.has_room else self.store

    def joined(self, dim: int) -> torch.Tensor:
        dim = range(self.item_kind[2])[dim]
        self._join_along(dim)
        if self.key in self.lists.attempt.lessons.ragged:
            return self.store.clone()
        return self.stacked().movedim(0, dim).flatten(dim, dim + 1).clone()

    def make_room(self, extra: Any) -> None:
        self.count, self.has_room = self.store.size(0), True
        room = self.store.new_zeros([extra, *self.store.shape[1:]])
        self.store = torch.cat([self.store, room])

    def drop_room(self, count: Any) -> None:
        self.store = self.store.narrow(0, 0, count)
        self.count, self.has_room = None, False

    def _join_along(self, dim: int | None) -> None:
        lists, ragged = self.lists, self.lists.attempt.lessons.ragged
        if ragged.get(self.key, dim) != dim:
            if self.key in lists.attempt.lessons.rejoined:
                raise self._refusal(
                    "its items differ in size, and are used in two ways"
                )
            ragged[self.key] = dim
            lists.attempt.lessons.rejoined.add(self.key)
            raise Restart

    def _refusal(self, why: str) -> Refusal:
        return Refusal(
            "a list whose length is known only at run time must fit in one tensor",
            self.lists.attempt.here().location,
            why,
            "append tensors of one shape and dtype, and stack or cat them once",
        )


# Each traced append, and how many subgraphs are around it. None if it is in a loop.
Appends = list[tuple[GrownList, int | None]]


class Rooms:
    """Where a list cannot outgrow a bound in a loop, its store need not change size."""

    def __init__(self, lists: "Lists", most_turns: Any, takes_all: bool) -> None:
        self._lists, self._most_turns, self._takes_all = lists, most_turns, takes_all
        self._planned: list[tuple[GrownList, list[int | None]]] = []
        self._made: list[tuple[GrownList, Any]] = []  # With the final length, if known.

    def plan(self, state: State, turn: Appends) -> bool:
        """Whether there are lists to make room in."""
        self._planned = []
        for grown in {id(grown): grown for grown, _ in turn}.values():
            depths = [depth for each, depth in turn if each is grown]
            if grown.count is None and state.has_seen(grown) and None not in depths:
                self._planned.append((grown, depths))
        return bool(self._planned) and self._most_turns is not None

    def make(self) -> None:
        for grown, depths in self._planned:
            extra = self._most_turns * len(depths)
            is_exact = self._takes_all and set(depths) == {self._lists.depth() + 1}
            self._made.append((grown, grown.length() + extra if is_exact else None))
            grown.make_room(extra)

    def drop(self, turn: Appends) -> None:
        for grown, length in self._made:
            grown.drop_room(grown.count if length is None else length)
        self._lists.appended += [(grown, None) for grown, _ in turn]


class Lists:
    def __init__(
        self, attempt: Attempt, choose: Callable[..., Any], depth: Callable[[], int]
    ) -> None:
        self.attempt, self.choose, self.depth = attempt, choose, depth
        self.appended: Appends = []
        self._grown: list[tuple[list[Any], list[Any]]] = []  # With samples of items.

    def keep(self, item: torch.Tensor) -> None:
        """The store holds a copy, which a later write to `item` would not reach."""
        trace = self.attempt.trace
        for memory in candidates_of(trace, item) - {KEPT}:
            trace.aliases.link(memory, [KEPT], self.attempt.here())

    def let_grow(
        self,
        state: State,
        paths: Sequence[Changes],
        point: Checkpoint,
        site: Site,
        in_loop: bool,
    ) -> bool:
        """Goes back to `point` to replace a list that `paths` lengthen, if any."""
        attempt = self.attempt
        if site.location in attempt.lessons.fixed:
            return False
        found = [each for each in self._grown if self._is_replaced(each[0], paths)]
        for place in dict.fromkeys(place for path in paths for place in path):
            if type(place.owner) is list and not attempt.lasting.has_seen(place.owner):
                versions = [path.get(place, place.saved) for path in paths]
                if len(set(map(len, versions))) > 1:
                    found.append((place.owner, [i for v in versions for i in v]))
        found = [each for each in found if self._fits(each[1], in_loop)]
        if not found:
            return False
        attempt.undo(state, point, site)
        attempt.loosened.append(site.location)
        for items, samples in found:
            if state.has_seen(items):
                self._replace(state, items, samples, site)
        return True

    def _is_replaced(self, items: list[Any], paths: Sequence[Changes]) -> bool:
        """Whether a loop or a branch further in has replaced it."""
        for path in paths:
            for place in path:
                held = place.saved
                parts = held.values() if isinstance(held, dict) else [held]
                if any(part is items for part in parts):
                    return True
        return False

    def _fits(self, samples: list[Any], in_loop: bool) -> bool:
        kinds = set(map(_kind, samples))
        if len(kinds) > 1 or None in kinds:
            return False
        # A branch can fork instead, which keeps the items apart.
        is_tensor = isinstance(samples[0], torch.Tensor)
        return in_loop or not is_tensor or None not in self._sizes(samples)

    def _sizes(self, samples: list[Any]) -> tuple[Any, ...]:
        return common_sizes(self.attempt.trace, samples)

    def _replace(
        self, state: State, items: Any, samples: list[Any], site: Site
    ) -> None:
        attempt, sample = self.attempt, samples[0]
        key = site.location, state.name_of(items)
        if isinstance(sample, torch.Tensor):
            sizes, dtype, device = self._sizes(samples), sample.dtype, sample.device
        else:
            sizes, dtype, device = (), CARRIERS[_kind(sample)], torch.device("cpu")
        if None in sizes:
            attempt.lessons.ragged.setdefault(key, sizes.index(None))
        count, shape = None, [0]
        if key in attempt.lessons.ragged:
            count = 0
            shape *= len(sizes) + (attempt.lessons.ragged[key] is None)
        else:
            shape += map(attempt.trace.evaluate, sizes)
        store = torch.zeros(shape, dtype=dtype, device=device)
        grown = GrownList(self, key, _kind(sample), store, count)
        grown.extend(items)
        state.replace(items, grown)
        self._grown.append((items, samples))
        if held_by(model_frames(attempt.entry)).has_seen(items):
            attempt.lessons.fixed.add(site.location)
            raise Restart
