"""Follows changes to the lists, dicts and objects that a traced list holds.

A traced list holds only its items' leaves. Reading an item builds an object, a *loan*,
whose changes are written back where its stretch ends. That is right while the item has
no other name. An object that was put into such a list, or a copy that a join has made
of one, is a *stray*: nothing links it to its place there. If a stray changes, or a loan
that may have a twin, the model is recorded again with plain lists of such items.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from wick import _C
from wick._flow.item_shapes import (
    Family,
    Shape,
    contents_of,
    families_in,
    family_of,
    mutable_parts,
)
from wick._flow.plan import Plan


class Watch:
    """Tells whether some objects have changed. This class itself is for strays."""

    def __init__(self, family: Family, parts: Iterable[Any]) -> None:
        self.family = family
        self.remember(parts)

    def remember(self, parts: Iterable[Any]) -> None:
        self.parts = list(parts)
        self._saved = list(map(contents_of, self.parts))

    @property
    def has_changed(self) -> bool:
        return any(
            list(map(id, contents_of(part))) != list(map(id, saved))
            for part, saved in zip(self.parts, self._saved, strict=True)
        )


# Puts an item at an index of a list. False if it no longer fits there.
WriteBack = Callable[[Any, Any, Any], bool]


class _Loan(Watch):
    def __init__(self, shape: Shape, home: Any, index: Any, item: Any) -> None:
        super().__init__(family_of(shape), mutable_parts(item))
        self.home, self.index, self.item = home, index, item
        self.write_back: WriteBack | None = None  # None if the item may have a twin.


class _Twin(Watch):
    """All the items of a list, while a loop takes the example's turns unrecorded."""

    def __init__(
        self, shape: Shape, home: Any, items: list[Any], adopt: Callable[[], None]
    ) -> None:
        super().__init__(family_of(shape), mutable_parts(tuple(items)))
        self.home, self.items, self.adopt = home, items, adopt


class Ledger:
    """Lasts for one call of the model. Outside one, nothing is followed."""

    _wick_service = True  # Snapshots leave it out.

    def __init__(self, plan: Plan | None) -> None:
        self._plan = plan
        self.has_list_arguments = False  # Of any length.
        self._live: dict[Watch, None] = {}
        self._known: dict[int, tuple[Any, Family]] = {}  # All that was ever watched.
        self._written: set[Family] = set()
        self._repeated: set[Family] = set()  # An object may be in two places.

    def allows(self, shape: Shape) -> bool:
        return self._plan is not None and not any(
            self._plan.why_given_up(self._plan.tag(0, repr(family), 0))
            for family in families_in(shape)
        )

    def _forbid(self, family: Family) -> None:
        plan = self._plan
        assert plan is not None
        reason = "an item of a list changes under one of its names"
        tag = plan.tag(0, repr(family), 0)
        plan.give_up(tag, ValueError(reason), record_again=True)
        if not plan.has_changed:
            with contextlib.suppress(RuntimeError):  # The path keeps the refusal.
                _C.refuse(reason, "", "change a copy, and put that in the list")

    def family_known_for(self, part: Any) -> Family | None:
        return self._known.get(id(part), (None, None))[1]

    def note_repeated(self, *families: Family) -> None:
        self._repeated.update(families)

    def _know(self, parts: Iterable[Any], family: Family) -> None:
        for part in parts:
            if earlier := self.family_known_for(part):
                self.note_repeated(earlier, family)
            self._known[id(part)] = part, family

    def add_strays(self, parts: Sequence[Any], family: Family) -> None:
        if parts and self._plan is not None:
            self._know(parts, family)
            self._live[Watch(family, parts)] = None

    def _loans_of(self, home: Any) -> list[_Loan]:
        return [x for x in self._live if type(x) is _Loan and x.home is home]

    def is_lent(self, home: Any, index: Any, item: Any) -> bool:
        return any(
            loan.item is item and _C.known(_C.apply("eq", loan.index, index))
            for loan in self._loans_of(home)
        )

    def lend(
        self,
        shape: Shape,
        home: Any,
        index: Any,
        make: Callable[[], Any],
        write_back: WriteBack | None,
    ) -> Any:
        """The item at an index, which is not negative."""
        if self._plan is None:
            return make()
        others = self._loans_of(home)
        are_same = [_C.known(_C.apply("eq", x.index, index)) for x in others]
        if True in are_same:
            return others[are_same.index(True)].item
        for other, is_same in zip(others, are_same, strict=True):
            if is_same is None:
                other.write_back = write_back = None
        loan = _Loan(shape, home, index, make())
        if not any(type(x) is Watch and x.family == loan.family for x in self._live):
            loan.write_back = write_back
        self._know(loan.parts, loan.family)
        self._live[loan] = None
        return loan.item

    def lend_all(
        self,
        shape: Shape,
        home: Any,
        make: Callable[[], list[Any]],
        assign: Callable[[Any, list[Any]], None],
    ) -> list[Any]:
        """The example's own items, while nothing is recorded."""
        for twin in self._live:
            if type(twin) is _Twin and twin.home is home:
                return list(twin.items)
        items = make()
        if self._plan is not None:
            self._live[_Twin(shape, home, items, lambda: assign(home, items))] = None
        for loan in self._loans_of(home):
            if (index := _C.example_of(loan.index)) < len(items):
                items[index] = loan.item
        return list(items)

    def disturb(self, home: Any, from_index: int = 0) -> None:
        """The list's items from there on have moved, or are in another list too."""
        for loan in self._loans_of(home):
            if type(loan.index) is not int or loan.index >= from_index:
                loan.write_back = None

    def live(self) -> frozenset[Watch]:
        return frozenset(self._live)

    def lent_items(self) -> tuple[Any, ...]:
        return tuple(x.item for x in self._live if type(x) is _Loan)

    def settle(self, outer: frozenset[Watch]) -> None:
        """Writes back the changes to the loans that are not among `outer`."""
        # The latest first, since its list may be part of an earlier one.
        for loan in [x for x in reversed(self._live) if x not in outer]:
            if type(loan) is not _Loan or loan.write_back is None:
                continue
            if loan.has_changed and loan.write_back(loan.home, loan.index, loan.item):
                before = set(map(id, loan.parts))
                loan.remember(mutable_parts(loan.item))
                added = [part for part in loan.parts if id(part) not in before]
                self.add_strays(added, loan.family)
                self._written.add(loan.family)

    def close(
        self, outer: frozenset[Watch], is_old: Callable[[Any], bool]
    ) -> list[Watch]:
        """Ends a path. Returns what `reopen` needs if its objects live on."""
        for watch in self._live:
            if not watch.has_changed:
                continue
            if type(watch) is _Twin:
                watch.adopt()
            elif type(watch) is _Loan and watch.write_back and watch in outer:
                self._written.add(watch.family)
            else:
                self._forbid(watch.family)
        for family in self._written & self._repeated:
            self._forbid(family)
        inner = [watch for watch in self._live if watch not in outer]
        for watch in inner:
            if type(watch) is not Watch or not any(map(is_old, watch.parts)):
                del self._live[watch]
        return inner

    def reopen(self, watches: Iterable[Watch]) -> None:
        self._live.update(dict.fromkeys(watches))


_ledgers = [Ledger(None)]


def ledger() -> Ledger:
    return _ledgers[-1]


@contextlib.contextmanager
def followed(plan: Plan) -> Iterator[None]:
    """For one call of the model."""
    _ledgers.append(own := Ledger(plan))
    try:
        yield
        own.settle(frozenset())
    finally:
        _ledgers.pop()
        own.close(frozenset(), lambda _: False)


class MergedItems:
    """The objects that one merge puts into traced lists."""

    def __init__(self, is_old: Callable[[Any], bool]) -> None:
        self._is_old = is_old
        self._families: dict[tuple[int, int], Family] = {}  # By path and id.

    def add(self, items: list[tuple[Any, ...]], shape: Shape) -> Callable[[], None]:
        """Takes the items on each path. Call its result if the merge is used."""
        family = family_of(shape)
        repeated: list[Family] = []
        old: dict[int, Any] = {}
        for path, own in enumerate(items):
            for part in mutable_parts(own):
                key = path, id(part)
                if earlier := self._families.get(key) or ledger().family_known_for(
                    part
                ):
                    repeated += earlier, family
                self._families[key] = family
                if self._is_old(part):
                    old[id(part)] = part

        def commit() -> None:
            ledger().note_repeated(*repeated)
            ledger().add_strays(list(old.values()), family)

        return commit

    def note_merged(self, values: list[Any], merged: Any) -> None:
        """`merged` stands for one of `values` on each path."""
        for path, value in enumerate(values):
            family = self._families.get((path, id(value)))
            if family := family or ledger().family_known_for(value):
                return ledger().add_strays([merged], family)
        return None
