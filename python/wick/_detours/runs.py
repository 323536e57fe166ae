"""Which detours each kind of run of the model takes."""

import contextlib
from collections.abc import Iterator

from wick._detours import caches, draws, hooks, padded_encoder, scripts, seeding


@contextlib.contextmanager
def as_recorded(is_recording: bool = False) -> Iterator[None]:
    """Those that change which operators run."""
    with (
        caches.bypassed(is_recording),
        scripts.as_python(),
        padded_encoder.as_without_gradients(),
    ):
        yield


@contextlib.contextmanager
def recording() -> Iterator[None]:
    with (
        as_recorded(is_recording=True),
        draws.without_values(),
        seeding.recorded(),
        hooks.with_steady_ids(),
    ):
        yield
