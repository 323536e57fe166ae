"""Reads a program's state from a live model's attributes, and writes it back.

Each form of the state becomes a pattern for each cell, which is one attribute, entry or
variable that some form changes. Nothing else in the model is looked at, or touched.
"""

import collections
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._flow.sequences import assign_list, rebuild_tuple
from wick._matching.facts import plain_text
from wick._memory.memory import FORM, NEXT_ITEM, Memory
from wick._snapshot import MISSING, Place, _Variable


class SharedState(Exception):
    """Something else holds a container of the state, and would miss its changes."""


class _Slot(NamedTuple):
    name: str


class _Literal(NamedTuple):
    value: Any


class _Old(NamedTuple):
    """An object that was there before the call, and must stay the same one."""

    index_in_anchors: int


class _Rows(NamedTuple):
    """A list or tuple of any length. Each slot in its row holds a list."""

    kind: type
    row: Any
    slots: list[str]


class _New(NamedTuple):
    """A container or an object that a call makes."""

    kind: type
    items: dict[Any, Any]
    attributes: dict[str, Any]


class _Cell(NamedTuple):
    owner: int  # Its index among the anchors.
    key: Any  # None for all of a list, a set or a deque.
    is_entry: bool


_SEQUENCES = (list, tuple, set, frozenset, collections.deque)


def _parts_of(value: Any) -> tuple[dict[Any, Any], dict[str, Any]]:
    items: dict[Any, Any] = {}
    if isinstance(value, slice):
        items = dict(enumerate((value.start, value.stop, value.step)))
    elif isinstance(value, _SEQUENCES):
        items = dict(enumerate(value))
    elif isinstance(value, dict):
        is_ordered = isinstance(value, collections.OrderedDict)
        base: Any = collections.OrderedDict if is_ordered else dict
        items = dict(base.items(value))
    return items, getattr(value, "__dict__", {})


def _read(owner: Any, cell: _Cell) -> Any:
    if cell.key is None:
        return list(owner)
    if cell.is_entry:
        return dict.get(owner, cell.key, MISSING)
    return _Variable("", owner, cell.key).read()


def _write(owner: Any, cell: _Cell, value: Any) -> None:
    if cell.key is None and isinstance(owner, list):
        assign_list(owner, value)
    elif cell.key is None:
        owner.clear()
        (owner.update if isinstance(owner, set) else owner.extend)(value)
    elif not cell.is_entry:
        _Variable("", owner, cell.key).write(value)
    else:
        is_ordered = isinstance(owner, collections.OrderedDict)
        base: Any = collections.OrderedDict if is_ordered else dict
        if value is MISSING:
            base.pop(owner, cell.key, None)
        else:
            base.__setitem__(owner, cell.key, value)


class _Reader:
    """Matches one form's patterns, and collects what stands in their slots."""

    def __init__(self, anchors: list[Any], found: list[Any]) -> None:
        """`found` gets a container that a call has made, for each reference to it."""
        self.values: dict[str, Any] = {}
        self._found = found
        self._anchors = anchors
        self._partners: dict[int, Any] = {}  # Of patterns and of values, by their ids.

    def match(self, pattern: Any, value: Any) -> bool:
        kind = type(pattern)
        if kind is _Slot:
            is_leaf = isinstance(value, torch.Tensor) or type(value) in (int, float)
            return is_leaf and self.values.setdefault(pattern.name, value) is value
        if kind is _Literal:
            text = plain_text(value)
            is_equal = text is not None and text == plain_text(pattern.value)
            return is_equal or value is pattern.value
        if kind is _Old:
            return value is self._anchors[pattern.index_in_anchors]
        if type(value) is not pattern.kind:
            return False
        count = len(self._found)
        if not isinstance(value, tuple | slice):
            self._found.append(value)
            if id(pattern) in self._partners or id(value) in self._partners:
                return self._partners.get(id(pattern)) is value
            self._partners |= {id(pattern): value, id(value): pattern}
        fits = (self._match_rows if kind is _Rows else self._match_new)(pattern, value)
        if isinstance(value, tuple) and len(self._found) > count:
            self._found.append(value)  # It leads to something that can change.
        return fits

    def _match_rows(self, pattern: _Rows, rows: Any) -> bool:
        self.values |= {name: [] for name in pattern.slots}
        for row in rows:
            reader = _Reader(self._anchors, self._found)
            if not reader.match(pattern.row, row):
                return False
            for name, value in reader.values.items():
                self.values[name].append(value)
        return True

    def _match_new(self, pattern: _New, value: Any) -> bool:
        sides = zip((pattern.items, pattern.attributes), _parts_of(value), strict=True)
        return all(
            list(wanted) == list(given)
            and all(map(self.match, wanted.values(), given.values()))
            for wanted, given in sides
        )


def _build(pattern: Any, values: Any, anchors: list[Any], built: dict[int, Any]) -> Any:
    kind = type(pattern)
    if kind is _Slot:
        return values[pattern.name]
    if kind is _Literal:
        return pattern.value
    if kind is _Old:
        return anchors[pattern.index_in_anchors]
    if id(pattern) in built:
        return built[id(pattern)]
    if kind is _Rows:
        rows = zip(*[values[name] for name in pattern.slots], strict=True)
        made = pattern.kind(
            _build(pattern.row, dict(zip(pattern.slots, row, strict=True)), anchors, {})
            for row in rows
        )
    else:
        made = _assemble(pattern, lambda part: _build(part, values, anchors, built))
    built[id(pattern)] = made
    return made


def _assemble(pattern: _New, build: Callable[[Any], Any]) -> Any:
    kind: Any = pattern.kind
    items = {key: build(item) for key, item in pattern.items.items()}
    if kind is slice:
        return slice(*items.values())
    if issubclass(kind, _SEQUENCES):
        return rebuild_tuple(kind, list(items.values()))
    bases = [base for base in kind.__mro__ if not base.__flags__ & (1 << 9)]
    made = bases[0].__new__(kind)
    for key, item in items.items():
        bases[0].__setitem__(made, key, item)
    for name, attribute in pattern.attributes.items():
        vars(made)[name] = build(attribute)
    return made


def _is_held_elsewhere(found: list[Any]) -> bool:
    counts = collections.Counter(map(id, found))
    # Each reference from the state has one from `found`, and this call adds one.
    return any(
        sys.getrefcount(found[index]) > 2 * counts[id(found[index])] + 1
        for index in range(len(found))
    )


class LiveState:
    """Its methods take a model's anchors: the objects that hold or fill the cells."""

    def __init__(self, memory: Memory) -> None:
        self.anchors: list[Any] = []  # The captured model's; its maker takes them away.
        self._indices: dict[int, int] = {}
        self._forms: list[list[Any]] = []  # A pattern for each cell.
        forms = memory.marked_forms()
        self._blanks = [form.blank for form in forms]
        starts: dict[_Cell, Any] = {}
        changes = [dict(self._cells_in(form.changes, starts)) for form in forms]
        self._cells = list(starts)
        self.is_usable = all(form.marks is not None for form in forms)
        for changed, form in zip(changes, forms, strict=True) if self.is_usable else ():
            maker = _PatternMaker(form.marks or {}, memory.is_old, self._anchor)
            values = [changed.get(cell, start) for cell, start in starts.items()]
            self._forms.append([maker.make(value) for value in values])

    def keys_by_owner(self) -> dict[int, set[Any]]:
        """By the owner's index among the anchors."""
        keys = collections.defaultdict(set)
        for cell in self._cells:
            keys[cell.owner].add(cell.key)
        return dict(keys)

    def read(self, anchors: list[Any], arguments: Any) -> dict[str, Any] | None:
        """For `set_state`. None if the attributes have a form that is not known.

        Raises SharedState: a program gives new containers, and cannot tell where eager
        would have changed the old ones.
        """
        state, found = self._match(anchors)
        owners = {id(anchors[cell.owner]) for cell in self._cells}
        given = [container for _, container in _C.containers_in(arguments, "")]
        given += [getattr(container, "__dict__", None) for container in given]
        if _is_held_elsewhere(found) or not owners.isdisjoint(map(id, given)):
            raise SharedState("a container in the model's state is also held elsewhere")
        return state

    def _match(self, anchors: list[Any]) -> tuple[dict[str, Any] | None, list[Any]]:
        values = [_read(anchors[cell.owner], cell) for cell in self._cells]
        # Those of whole lists are copies, which would add to the items' references.
        copies = {
            id(v) for c, v in zip(self._cells, values, strict=True) if c.key is None
        }
        for patterns, blank in zip(self._forms, self._blanks, strict=False):
            found: list[Any] = []
            reader = _Reader(anchors, found)
            if all(map(reader.match, patterns, values)):
                return blank | reader.values, [x for x in found if id(x) not in copies]
        return None, []

    def write(self, anchors: list[Any], state: dict[str, Any]) -> None:
        """Leaves the model as eager would have, given what `get_state` has."""
        built: dict[int, Any] = {}
        patterns = self._forms[state.get(FORM, 0)]
        for cell, pattern in zip(self._cells, patterns, strict=True):
            _write(anchors[cell.owner], cell, _build(pattern, state, anchors, built))

    def _anchor(self, value: Any) -> int:
        if id(value) not in self._indices:
            self._indices[id(value)] = len(self.anchors)
            self.anchors.append(value)
        return self._indices[id(value)]

    def _cells_in(
        self, changes: dict[Place, Any], starts: dict[_Cell, Any]
    ) -> Iterable[tuple[_Cell, Any]]:
        """Yields each changed cell with its value, and notes what it starts as."""
        for place, reading in changes.items():
            owner, is_entry = self._anchor(place.owner), place.holds == "entries"
            name = getattr(place, "name", None)
            before, after = (
                (place.saved, reading)
                if is_entry
                else ({name: place.saved}, {name: reading})
            )
            for key in dict.fromkeys((*before, *after)):
                old, new = before.get(key, MISSING), after.get(key, MISSING)
                if old is not new:
                    cell = _Cell(owner, key, is_entry)
                    starts.setdefault(cell, old if key is not None else list(old))
                    yield cell, new if key is not None else list(new)


class _PatternMaker:
    def __init__(
        self,
        marks: dict[str, Any],
        is_old: Callable[[Any], bool],
        anchor: Callable[[Any], int],
    ) -> None:
        self._marks = {id(mark): name for name, mark in marks.items()}
        self._is_old, self._anchor = is_old, anchor
        self._made: dict[int, tuple[Any, Any]] = {}

    def make(self, value: Any) -> Any:
        if id(value) in self._marks:
            return _Slot(self._marks[id(value)])
        if value is MISSING or (plain_text(value) and not self._marks_in(value)):
            return _Literal(value)
        if not self._can_open(value):
            return _Old(self._anchor(value))
        if id(value) not in self._made:
            self._made[id(value)] = value, self._open(value)
        return self._made[id(value)][1]

    def _open(self, value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) == 2:
            first, second = map(self._marks_in, value)
            if first and id(NEXT_ITEM) not in first and second == {id(NEXT_ITEM)}:
                slots = [name for key, name in self._marks.items() if key in first]
                return _Rows(type(value), self.make(value[0]), slots)
        items, attributes = (
            {key: self.make(part) for key, part in parts.items()}
            for parts in _parts_of(value)
        )
        return _New(type(value), items, attributes)

    def _marks_in(self, value: Any) -> set[int]:
        if id(value) in self._marks or value is NEXT_ITEM:
            return {id(value)}
        if not self._can_open(value):
            return set()
        parts = [part for table in _parts_of(value) for part in table.values()]
        return set().union(*map(self._marks_in, parts))

    def _can_open(self, value: Any) -> bool:
        if isinstance(value, tuple):
            return True
        is_function = callable(value) and not isinstance(value, torch.nn.Module)
        if self._is_old(value) or is_function or isinstance(value, torch.Tensor):
            return False
        is_container = isinstance(value, (*_SEQUENCES, dict, slice))
        return is_container or (hasattr(value, "__dict__") and not plain_text(value))
