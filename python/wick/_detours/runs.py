"""Which detours each kind of run of the model takes."""

import contextlib
from collections.abc import Iterator

from wick._detours import caches, draws, padded_encoder, scripts, seeding
from wick._locations import Locator


@contextlib.contextmanager
def as_recorded(locator: Locator | None = None) -> Iterator[None]:
    """Those that change which operators run."""
    with (
        caches.bypassed(locator),
        scripts.as_python(),
        padded_encoder.as_without_gradients(),
    ):
        yield


@contextlib.contextmanager
def recording(locator: Locator) -> Iterator[None]:
    with as_recorded(locator), draws.without_values(), seeding.recorded():
        yield
