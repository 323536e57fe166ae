"""Keeps a trial run of a model from being felt on other threads, and they on it."""

import contextlib
import copy
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from wick import _C
from wick._detours.redirection import attribute_redirected

# A trial changes some of Python's and PyTorch's classes, and borrows a GPU's generator.
_ONE_AT_A_TIME = threading.Lock()
_isolated_thread: int | None = None
_relayed: set[type] = set()


def pythons_generator() -> random.Random:
    generator: random.Random = vars(random)["_inst"]
    return generator


def numpys_generator() -> Any:
    """None if NumPy is not in use."""
    numpy = sys.modules.get("numpy")
    return numpy and numpy.random.mtrand._rand


def _allow_stand_ins(kind: type) -> None:
    if kind in _relayed:
        return
    _relayed.add(kind)
    for base in kind.__mro__[:-1]:
        for method in vars(base).values():
            _C.allow_stand_ins(method)


def _copy_of_numpys(shared: Any) -> Any:
    own = type(shared)(copy.deepcopy(shared._bit_generator))
    own.set_state(shared.get_state(legacy=False))
    return own


class _SpareNormal:
    """`random.gauss` makes numbers in pairs, and keeps one in an attribute."""

    _wick_service = True  # Snapshots leave it out.

    def __init__(self, own: random.Random) -> None:
        self._own = own

    def _table(self, generator: random.Random) -> dict[str, Any]:
        is_diverted = generator is pythons_generator() and is_isolated()
        return vars(self._own if is_diverted else generator)

    def __get__(self, generator: Any, owner: Any = None) -> Any:
        return self if generator is None else self._table(generator).get("gauss_next")

    def __set__(self, generator: Any, value: Any) -> None:
        self._table(generator)["gauss_next"] = value


def is_isolated() -> bool:
    return _isolated_thread == threading.get_ident()


@contextlib.contextmanager
def _own_generators() -> Iterator[None]:
    own = copy.copy(pythons_generator())
    pairs: list[tuple[Any, Any]] = [
        (torch.default_generator, torch.default_generator.clone_state()),
        (pythons_generator(), own),
    ]
    with contextlib.ExitStack() as stack:
        random.Random.gauss_next = _SpareNormal(own)  # type: ignore[attr-defined]
        stack.callback(delattr, random.Random, "gauss_next")
        if shared := numpys_generator():
            pairs.append((shared, twin := _copy_of_numpys(shared)))
            stack.enter_context(
                attribute_redirected(
                    sys.modules["numpy"].random,
                    "get_bit_generator",
                    lambda _: twin._bit_generator,
                )
            )
        for generator, _ in pairs:
            _allow_stand_ins(type(generator))
        stack.enter_context(_C.OwnGenerators(pairs))
        yield


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """The thread has copies of the default generators of Python, NumPy and the CPU.

    Other threads wait here for their turn. It nests, and then changes nothing.
    """
    global _isolated_thread
    if is_isolated():
        yield
        return
    with _ONE_AT_A_TIME, _own_generators():
        _isolated_thread = threading.get_ident()
        try:
            yield
        finally:
            _isolated_thread = None


@contextlib.contextmanager
def forked(with_gpus: bool = False) -> Iterator[None]:
    """As `isolated`, and what is drawn from PyTorch's generators is given back."""
    has_gpus = with_gpus and torch.cuda.is_initialized()
    gpus = range(torch.cuda.device_count() if has_gpus else 0)
    with isolated(), torch.random.fork_rng(gpus):
        yield


def _accessors() -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    """To read and to write the state of each generator."""
    python, numpy = pythons_generator(), numpys_generator()
    pairs: list[Any] = [(torch.get_rng_state, torch.set_rng_state)]
    pairs.append((python.getstate, python.setstate))
    if numpy:
        pairs.append((lambda: numpy.get_state(legacy=False), numpy.set_state))
    return pairs


def _are_equal(a: Any, b: Any) -> bool:
    if isinstance(a, torch.Tensor):
        return torch.equal(a, b)
    return pickle.dumps(a) == pickle.dumps(b)


@contextlib.contextmanager
def sharing_draws() -> Iterator[None]:
    """If all goes well, the shared generators move as far as this thread's copies.

    One that another thread has moved meanwhile stays there.
    """
    global _isolated_thread
    accessors = _accessors()
    starts = [read() for read, _ in accessors]
    yield
    ends = [read() for read, _ in accessors]
    _isolated_thread = None
    try:
        with _C.OwnGenerators([(None, torch.Generator())]):  # No stand-ins.
            for (read, write), start, end in zip(accessors, starts, ends, strict=True):
                if _are_equal(read(), start):
                    write(end)
    finally:
        _isolated_thread = threading.get_ident()


class _Stance:
    """Dynamo has one for the process. This one is "force_eager" on one thread."""

    def __init__(self, usual: Any, eager: Any) -> None:
        self.usual, self._eager = usual, eager
        self.thread: int | None = threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        is_eager = self.thread == threading.get_ident()
        return getattr(self._eager if is_eager else self.usual, name)


@contextlib.contextmanager
def without_dynamo() -> Iterator[None]:
    """On this thread, what `torch.compile` has wrapped runs as it was written."""
    frames: Any = sys.modules.get("torch._dynamo.eval_frame")
    if frames is None:
        yield
        return
    stance = frames._stance = _Stance(
        frames._stance, frames.DynamoStance("force_eager")
    )
    try:
        yield
    finally:
        stance.thread = None  # Another thread may have it, to put back later.
        if frames._stance is stance:
            frames._stance = stance.usual
