"""Which detours each kind of run of the model takes."""

import contextlib
from collections.abc import Iterator

from wick._detours import (
    caches,
    data,
    draws,
    fused_attention,
    hooks,
    padded_encoder,
    scripts,
    seeding,
)
from wick._gradients import functions
from wick._gradients import hooks as backward_hooks


@contextlib.contextmanager
def as_recorded(is_recording: bool = False) -> Iterator[None]:
    """Those that change which operators run."""
    with (
        caches.bypassed(is_recording),
        scripts.as_python(),
        padded_encoder.densely(),
        fused_attention.avoided(),
        functions.with_backwards(),
        backward_hooks.refused(),
    ):
        yield


@contextlib.contextmanager
def observed() -> Iterator[None]:
    """For the runs without gradients whose results are compared."""
    with padded_encoder.checked(), backward_hooks.not_on_tensors():
        yield


@contextlib.contextmanager
def recording() -> Iterator[None]:
    with (
        as_recorded(is_recording=True),
        draws.without_values(),
        seeding.recorded(),
        data.recorded(),
        hooks.with_steady_ids(),
    ):
        yield
