"""The backwards that a capture has met, which are captured once the model has been."""

import contextlib
import dataclasses
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._detours.hooks import are_twins
from wick._gradients.contexts import CannotKeep
from wick._snapshot import Snapshot
from wick._traced_numbers import TracedNumber
from wick._traced_tensor import TracedTensor

READS_STATE = "its backward can see a variable that the model changes"


class Signature(NamedTuple):
    """All that a call of a backward depends on, but for numbers that vary."""

    needs_input_grad: tuple[bool, ...]
    outputs: tuple[Any, ...]  # An outline for each tensor, and None for the others.
    saved: Any
    attributes: tuple[tuple[str, Any], ...]
    has_second_derivative: bool


class Examples(NamedTuple):
    outputs: list[torch.Tensor]
    tensors: list[torch.Tensor]
    numbers: list[Any]
    are_supposed: bool


@dataclasses.dataclass
class Backward:
    _wick_service = True  # Snapshots leave it out.

    name: str  # Its class's.
    function: Callable[..., Any]
    signature: Signature
    examples: Examples
    # What it could read while the model ran, once for each recording.
    reaches: list[Snapshot] = dataclasses.field(default_factory=list)


class Pending:
    """Lasts for one attempt at a capture."""

    _wick_service = True

    def __init__(self) -> None:
        self.backwards: dict[str, Backward] = {}
        self._seen: set[str] = set()  # In this recording.

    def begin_recording(self) -> None:
        self._seen.clear()

    def key_for(self, met: Backward) -> str:
        """The same in each recording, even for a class that each call makes anew."""
        key = next(
            (
                key
                for key, known in self.backwards.items()
                if known.signature == met.signature
                and (
                    known.function == met.function
                    or are_twins(known.function, met.function)
                )
            ),
            str(len(self.backwards)),
        )
        reaches = [] if key in self._seen else [_reach_of(met.function)]
        self._seen.add(key)
        known = self.backwards.setdefault(key, met)
        known.reaches += reaches
        if known.examples.are_supposed:
            known.examples = met.examples
        return key


def _reach_of(function: Callable[..., Any]) -> Snapshot:
    """A snapshot alone would not look into a library's function."""
    inner = inspect.unwrap(function)
    variables = []
    if isinstance(inner, types.FunctionType):
        variables = [inner.__globals__.get(name) for name in inner.__code__.co_names]
        for cell in inner.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is not set.
                variables.append(cell.cell_contents)
    reach = Snapshot(function=function, variables=variables)
    kinds = TracedTensor, TracedNumber
    if any(issubclass(type(value), kinds) for value in reach.reached()):
        raise CannotKeep(READS_STATE)
    return reach


_open: list[Pending | None] = [None]  # Captures take turns.


def current() -> Pending | None:
    """None while a backward is being captured."""
    return _open[-1]


@contextlib.contextmanager
def collecting() -> Iterator[Pending]:
    """Goes around the recordings of a model."""
    pending = Pending()
    _open.append(pending)
    try:
        yield pending
    finally:
        _open.pop()


@contextlib.contextmanager
def collecting_none() -> Iterator[None]:
    _open.append(None)
    try:
        yield
    finally:
        _open.pop()


def examples_of(values: list[Any]) -> list[Any]:
    return [_C.example_of(value) for value in values]
