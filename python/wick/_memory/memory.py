"""Finds a model's state, and reads and writes it around each recorded call.

A call starts by asking which form the state has, so that each form is a path of the
whole call, and ends by finding the form of what it leaves. If there is none yet, one
is widened or added, and the model is recorded again.
"""

import collections
import dataclasses
import functools
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._flow.merging import Unmergeable
from wick._flow.state import Sample
from wick._memory.forms import Form, path_of, start_varied_like, why_unlike
from wick._snapshot import Place, Snapshot

FORM = "#state_form"  # The state that holds the index of the present form.
_MAX_FORMS = 24


class TooManyForms(BaseException):
    """Not an Exception, so that it ends the recording from any path."""


def _storage_of(tensor: torch.Tensor) -> int:
    has_one = torch._C._has_storage(tensor)
    return tensor.untyped_storage()._cdata if has_one else id(tensor)


def _twins_among(states: dict[str, Any]) -> set[str]:
    """Those that are one tensor. When they are read, each knows only its own shape."""
    keys = {
        name: _C.example_of(value)._cdata
        for name, value in states.items()
        if isinstance(value, torch.Tensor)
    }
    counts = collections.Counter(keys.values())
    return {name for name, key in keys.items() if counts[key] > 1}


def _is_sure_to_have(tensor: torch.Tensor, sizes: tuple[int, ...]) -> bool:
    return tensor.dim() == len(sizes) and all(
        _C.known(_C.apply("eq", *pair))
        for pair in zip(tensor.shape, sizes, strict=True)
    )


@dataclasses.dataclass
class _Slot:
    """One state of the program. Columns of several forms may share it."""

    name: str
    value: _C.StateValue | None = None

    def widen(self, value: _C.StateValue) -> bool:
        if self.value is None:
            self.value = value.copy()
            return True
        return self.value.widen(value)


class _Layout(NamedTuple):
    form: Form
    slots: list[_Slot]  # One for each column.


class Start(NamedTuple):
    """The state that an example begins with."""

    form: int
    values: dict[str, _C.StateValue]


class MarkedForm(NamedTuple):
    """The attributes in one form, with a mark in the place of each state's value.

    A state that is a list holds its mark, and then NEXT_ITEM.
    """

    changes: dict[Place, Any]
    marks: dict[str, Any] | None  # None if they could not be put in.
    blank: dict[str, Any]  # The value of each state that it does not use.


NEXT_ITEM = torch.empty(0)


class Memory:
    """Lasts for one capture. Until it is activated, the model counts as stateless."""

    _wick_service = True  # Snapshots leave it out.

    def __init__(self, before: Snapshot) -> None:
        self._before = before
        self.is_allowed = True
        self.is_active = False
        self.has_changed = False
        self.left_by_example = Start(0, {})
        self._written: dict[int, torch.Tensor] = {}  # In place; by id.
        self._layouts: list[_Layout] = []
        self._slots: dict[Any, _Slot] = {}
        self._recorded: list[_Layout] = []  # As of the recording's start.
        self._entered: dict[str, Any] = {}
        self._twins: set[str] = set()  # On any path.
        self._twin_sizes: dict[str, tuple[int, ...]] = {}  # At the call's start.

    @functools.cached_property
    def _held(self) -> dict[int, tuple[str, torch.Tensor]]:
        return self._before.held_tensors()

    @property
    def is_empty(self) -> bool:
        return len(self._layouts) < 2 and not any(x.slots for x in self._layouts)

    def activate(self) -> bool:
        """Returns whether there will be another recording, with state."""
        if self.is_allowed and not self.is_active:
            self.is_active = self.has_changed = True
        return self.is_allowed

    def forbid(self) -> None:
        self.is_allowed = self.is_active = False
        self._written, self._layouts = {}, []

    def request(self, tensors: list[torch.Tensor]) -> bool:
        """The model is about to write to one of these tensors in place."""
        holders = [self._holder_of(tensor) for tensor in tensors]
        written = self._written | {id(t): t for t in holders if t is not None}
        # As states, two views of one memory would no longer see each other's writes.
        is_apart = len(set(map(_storage_of, written.values()))) == len(written)
        if not holders or any(t is None for t in holders) or not is_apart:
            return False
        is_new = len(written) > len(self._written)
        if not self.activate() or not (is_new or self.has_changed):
            return False
        self._written = written
        self._layouts, self.has_changed = [], True
        return True

    def _holder_of(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """The model's own tensor, of which this may be the `.data`."""
        if id(tensor) in self._held:
            return tensor
        held = (each for _, each in self._held.values())
        return next((t for t in held if _storage_of(t) == _storage_of(tensor)), None)

    def on_copies(self, of_all_buffers: bool) -> None:
        """Has the model run on copies of what it may write, until it is restored."""
        copies: dict[int, torch.Tensor] = {}

        def copy(tensor: torch.Tensor) -> torch.Tensor:
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            if id(tensor) not in self._written and (is_parameter or not of_all_buffers):
                return tensor
            if id(tensor) not in copies:
                plain = tensor.detach().clone()
                copies[id(tensor)] = (
                    torch.nn.Parameter(plain, tensor.requires_grad)
                    if is_parameter
                    else plain
                )
                vars(copies[id(tensor)]).update(vars(tensor))
            return copies[id(tensor)]

        if self._written or of_all_buffers:
            with torch.inference_mode(False):
                for place, value in self._before.with_tensors(copy).items():
                    place.write(value)

    def first_start(self) -> Start:
        """Readies the forms for the next recording."""
        self.has_changed = False
        if not self.is_active:
            return Start(0, {})
        if not self._layouts:
            # A second sample that differs in the written tensors makes them columns.
            others = self._before.with_tensors(
                lambda t: t.detach() if id(t) in self._written else t
            )
            self._slots = {}
            self._set(
                0, Form([Sample({}, {}), Sample(others, {})], self._before.has_seen)
            )
        # What is a state in a later form must be readable at the start too.
        first, *later = [form for form, _ in self._layouts]
        wider = first.with_sample(start_varied_like([f.samples[-1] for f in later]))
        if wider is not None and len(wider.columns) > len(first.columns):
            self._set(0, wider)
        return Start(0, self._starting_values())

    def _starting_values(self) -> dict[str, _C.StateValue]:
        form, slots = self._layouts[0]
        return {
            slot.name: _C.StateValue(start, id(start) not in self._written)
            for slot, (start, *_) in zip(slots, form.columns, strict=True)
        }

    def _set(self, index: int, form: Form) -> None:
        slots = []
        for key in form.keys(index):
            if key not in self._slots:
                count = sum(path == key[0] for path, _ in self._slots)
                self._slots[key] = _Slot(f"{key[0]}#{count}" if count else key[0])
            slots.append(self._slots[key])
        self._layouts[index : index + 1] = [_Layout(form, slots)]
        if index == 0:
            for slot, value in zip(
                slots, self._starting_values().values(), strict=True
            ):
                slot.widen(value)

    def _all_slots(self) -> dict[str, _Slot]:
        return {slot.name: slot for _, slots in self._layouts for slot in slots}

    def declare(self) -> None:
        """Tells a new recorder of the states."""
        self._recorded = list(self._layouts)
        if not self.is_active:
            return
        for key, tensor in self._written.items():
            _C.take_over(path_of(self._held[key][0]), tensor)
        form, slots = self._layouts[0]
        starts = {s.name: c[0] for s, c in zip(slots, form.columns, strict=True)}
        names = [{slot.name for slot in slots} for _, slots in self._layouts]
        for name, slot in self._all_slots().items():
            assert slot.value is not None
            is_optional = not all(name in each for each in names)
            _C.declare_state(name, slot.value, is_optional, starts.get(name))
        if len(self._layouts) > 1:
            _C.declare_state(FORM, _C.StateValue(0, False), False, 0)

    @property
    def form_count(self) -> int:
        return len(self._recorded)

    def enter(self, start: Start) -> None:
        """Puts the program's state in the model's attributes."""
        if not self._recorded:
            return
        index, last = 0, len(self._recorded) - 1
        if last:
            (present,) = _C.read_states({FORM: _C.StateValue(start.form, False)})
            index = next((i for i in range(last) if present == i), last)
        form, slots = self._recorded[index]
        given = start.values if index == start.form else {}
        examples: Any = {slot.name: given.get(slot.name, slot.value) for slot in slots}
        values = _C.read_states(examples)
        self._entered = dict(zip(examples, values, strict=True))
        self._twins |= _twins_among(self._entered)
        self._twin_sizes = {
            name: tuple(value.shape)
            for name, value in self._entered.items()
            if name in self._twins and isinstance(value, torch.Tensor)
        }
        for place, value in form.attributes_for(values, True).changes.items():
            place.write(value)

    def _sample(self) -> Sample:
        return Sample({place: place.read() for place in self._before.touched()}, {})

    def leave(self) -> None:
        """Writes the model's attributes to the program's state, and restores them."""
        try:
            if self._layouts and self._recorded:  # Or else this recording is void.
                self._write()
        finally:
            self._before.restore()

    def _write(self) -> None:
        for name, sizes in self._twin_sizes.items():
            if not _is_sure_to_have(self._entered[name], sizes):
                _C.refuse(
                    "the model changes in place the shape of a tensor with two names",
                    f"'{name}' is also held by another attribute",
                    "keep it in one attribute, or assign a new tensor",
                )
        index, fit = self._fit(self._sample())
        slots = self._layouts[index].slots
        values = {s.name: c[-1] for s, c in zip(slots, fit.columns, strict=True)}
        if twins := _twins_among(values) - self._twins:
            self._twins |= twins
            self.has_changed = True
        left = {name: _C.describe_state(value) for name, value in values.items()}
        for slot in slots:
            self.has_changed |= slot.widen(left[slot.name])
        if _C.open_path().is_logged:
            self.left_by_example = Start(index, left)
        if self.has_changed:
            return
        for name, value in (dict.fromkeys(self._entered) | values).items():
            if value is not self._entered.get(name):
                _C.write_state(name, value)
        if len(self._layouts) > 1:
            _C.write_state(FORM, index)

    def _find(self, sample: Sample) -> tuple[int, Form, bool] | None:
        """The form that holds the sample as it is, or else one that can widen."""
        wider = None
        for index, (form, _) in enumerate(self._layouts):
            fit = form.with_sample(sample)
            if fit is not None and fit.outline == form.outline:
                return index, fit, True
            if fit is not None and wider is None and (index or fit.can_start):
                wider = index, fit, False
        return wider

    def _fit(self, sample: Sample) -> tuple[int, Form]:
        found = self._find(sample)
        if found is None and len(self._layouts) == _MAX_FORMS:
            why = why_unlike(
                [self._layouts[-1].form.samples[0], sample], self._before.has_seen
            )
            raise TooManyForms(
                f"its attributes take more than {_MAX_FORMS} forms; {why}"
            )
        try:
            found = found or (
                len(self._layouts),
                Form([sample], self._before.has_seen),
                False,
            )
        except Unmergeable as error:
            _C.refuse(
                "the model keeps something from call to call that a program cannot",
                str(error),
                "keep tensors, numbers and None there, in plain containers and objects",
            )
            raise
        index, fit, is_known = found
        if not is_known:
            self._set(index, fit)
            self.has_changed = True
        return index, fit

    def is_old(self, value: Any) -> bool:
        return self._before.has_seen(value)

    def marked_forms(self) -> list[MarkedForm]:
        forms = []
        for index, (form, slots) in enumerate(self._layouts):
            # A torch.Size takes only ints. A large one is an object of its own.
            marks = {
                slot.name: 2**40 + at if isinstance(column[0], int) else torch.empty(0)
                for at, (slot, column) in enumerate(
                    zip(slots, form.columns, strict=True)
                )
            }
            values = [
                [mark, NEXT_ITEM] if type(column[0]) is list else mark
                for mark, column in zip(marks.values(), form.columns, strict=True)
            ]
            blank: dict[str, Any] = dict.fromkeys(self._all_slots())
            blank |= {FORM: index} if len(self._layouts) > 1 else {}
            try:
                changes = form.attributes_for(values, False).changes
            except Exception:  # As when the form of a list's item depends on a value.
                forms.append(MarkedForm(form.samples[-1].changes, None, blank))
            else:
                forms.append(MarkedForm(changes, marks, blank))
        return forms
