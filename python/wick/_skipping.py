"""Spares a recording the large products, unless their numbers turn out to matter."""

import contextlib
from collections.abc import Iterator
from typing import NoReturn

from wick import _C
from wick._flow.plan import Outdated, Plan
from wick._weights import made_up

# In multiplications. Smaller ones cost less than a wasted recording would.
_LEAST_WORK = 1 << 18


@contextlib.contextmanager
def skipping_products(plan: Plan) -> Iterator[None]:
    """They give zeros. Before anything can tell, the recording ends as outdated."""

    def give_up() -> NoReturn:
        plan.needs_numbers = plan.has_changed = True
        raise Outdated

    if not plan.needs_numbers and not made_up.is_in_use():
        _C.start_skipping_products(_LEAST_WORK, give_up)
    try:
        yield
    finally:
        _C.stop_skipping_products()
