"""Keeps the garbage collector away from the whole heap during a capture."""

import contextlib
import gc
from collections.abc import Iterator

# Collections of one generation, before the next older one has its turn.
_PATIENCE = 1000


@contextlib.contextmanager
def sparing_old_objects() -> Iterator[None]:
    """What a capture makes lasts until its end, and would set off full collections.

    With a large library imported, one of those takes longer than most captures.
    """
    young, middle, old = gc.get_threshold()
    patient = young, max(middle, _PATIENCE), max(old, _PATIENCE)
    gc.set_threshold(*patient)
    try:
        yield
    finally:
        if gc.get_threshold() == patient:
            gc.set_threshold(young, middle, old)
