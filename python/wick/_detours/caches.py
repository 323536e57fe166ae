"""Calls the function behind a `functools` cache, where that would hold traced values.

A cache would fix the sizes in its key, and hand one recording's values to the next. To
leave it out changes nothing, provided that its function is pure.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import torch

from wick import _C
from wick._errors import CaptureError
from wick._locations import Location, caller_location, is_plumbing, is_wicks_own
from wick._snapshot import Snapshot
from wick._traced_numbers import TracedNumber
from wick._traced_tensor import TracedTensor

_CACHE = type(functools.cache(len))
_FIX = "take the cache off that function, or keep its result in a buffer"

# For the length of a capture.
_bypassed: set[Any] = set()
_holding_traced_values: set[Any] = set()


def _traced_in(snapshot: Snapshot) -> dict[int, Any]:
    kinds = TracedTensor, TracedNumber
    return {id(v): v for v in snapshot.reached() if issubclass(type(v), kinds)}


def _traced_in_key(key: Any) -> set[int]:
    if isinstance(key, tuple):
        return set().union(*map(_traced_in_key, key))
    return {id(key)} if isinstance(key, TracedTensor | TracedNumber) else set()


def _has_drawn_since(state: torch.Tensor) -> bool:
    with _C.OperatorLog():  # Keeps the comparison out of the recording.
        return not torch.equal(state, torch.default_generator.get_state())


class _Watch:
    """Lasts for one run of the model."""

    def __init__(self, is_recording: bool) -> None:
        self._is_recording = is_recording
        self._thread = threading.get_ident()
        self.exempt: set[Any] = set()
        # What a cache would keep, with the count of writes to it so far.
        self._results: list[tuple[torch.Tensor, int, Location]] = []

    def call(self, cache: Any, /, *args: Any, **kwargs: Any) -> Any:
        function = getattr(cache, "__wrapped__", None)
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        if file is None or is_wicks_own(file) or is_plumbing(file):
            self.exempt.add(cache)
        elif threading.get_ident() == self._thread:
            if self._is_recording:
                return self._record(cache, args, kwargs)
            if cache in _bypassed:
                return cache.__wrapped__(*args, **kwargs)
        return cache.__call__(*args, **kwargs)

    def _record(self, cache: Any, args: Any, kwargs: Any) -> Any:
        key = (*args, *kwargs.values())
        before = Snapshot(function=cache.__wrapped__, arguments=key)
        in_key = _traced_in_key(key)
        if _traced_in(before).keys() - in_key:
            # It may read what its key does not cover, and then give stale results.
            result = cache.__call__(*args, **kwargs)
            if in_key or _traced_in(Snapshot(result=result)):
                _holding_traced_values.add(cache)
            return result
        is_bypassed = bool(in_key) or cache in _bypassed
        random_state = torch.default_generator.get_state()
        function = cache.__wrapped__ if is_bypassed else cache.__call__
        result = function(*args, **kwargs)
        traced = _traced_in(Snapshot(result=result)).values()
        if not is_bypassed:
            if not traced:
                return result
            cache.cache_clear()
        _bypassed.add(cache)
        if _has_drawn_since(random_state):
            _C.refuse("a cached function draws random numbers", "", _FIX)
        if change := before.find_change():
            _C.refuse("a cached function has an effect", f"it changes {change}", _FIX)
        for value in traced:
            if type(value) is TracedTensor:
                example = _C.example_of(value)
                if not example.is_inference():
                    self._results.append((example, example._version, caller_location()))
        return result

    def check_results(self) -> None:
        for example, version, location in self._results:
            if example._version != version:
                raise CaptureError(
                    _C.diagnostic(
                        "the model writes to the result of a cached function",
                        location,
                        "the next call would find it changed",
                        "write to a clone()",
                    )
                )


@contextlib.contextmanager
def bypassed(is_recording: bool) -> Iterator[None]:
    """For a recording, or for an eager run that goes as one did."""
    watch = _Watch(is_recording)
    _C.divert_calls(_CACHE, watch.call, watch.exempt)
    try:
        yield
    finally:
        _C.end_diversion()
    watch.check_results()


@contextlib.contextmanager
def left_clean() -> Iterator[None]:
    """Goes around a whole capture."""
    try:
        yield
    finally:
        for cache in _holding_traced_values:
            cache.cache_clear()
        _holding_traced_values.clear()
        _bypassed.clear()
