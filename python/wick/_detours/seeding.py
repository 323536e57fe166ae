"""Turns what a model does to PyTorch's default generator into operators."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import torch

from wick import _C
from wick._detours.redirection import redirected
from wick._locations import caller_location, is_pytorchs
from wick._traced_numbers import TracedInt

# The seeds that the generator has had through operators, in this recording.
_recorded: set[int] = set()


def unrecorded_seed() -> int | None:
    """The generator's seed, if no operator has set it."""
    seed = torch.default_generator.initial_seed()
    return None if seed in _recorded else seed


def _manual_seed(original: Any, /, seed: Any) -> torch.Generator:
    if isinstance(seed, torch.Tensor):
        seed = _C.item(seed)
    if type(seed) is not TracedInt:
        seed = int(seed)
        if not -(2**63) <= seed < 2**64:
            return original(seed)  # type: ignore[no-any-return]
        seed = operator.sub(seed, 2**64) if seed >= 2**63 else seed
    torch.ops.wick.manual_seed(seed)
    _recorded.add(torch.default_generator.initial_seed())
    return torch.default_generator


def _is_for_a_backward_pass() -> bool:
    """Checkpointing saves the state, and a program has no use for it."""
    file = caller_location().file
    return is_pytorchs(file) and file != torch.random.__file__


def _get_state(original: Any, /) -> Any:
    return original() if _is_for_a_backward_pass() else torch.ops.wick.get_rng_state()


def _set_state(_: Any, /, new_state: torch.Tensor) -> None:
    torch.ops.wick.set_rng_state(new_state)
    _recorded.add(torch.default_generator.initial_seed())


def _refuse_entropy(original: Any, /) -> Any:
    _C.refuse(
        "the model seeds the generator from the system",
        "no two runs would give the same result",
        "use torch.manual_seed",
    )
    return original()


def _refuse_reading(original: Any, /) -> Any:
    _C.refuse(
        "the model reads the generator's seed",
        "the program would keep the one that it had during capture",
        "pass the seed in as an argument",
    )
    return original()


@contextlib.contextmanager
def recorded() -> Iterator[None]:
    _recorded.add(torch.default_generator.initial_seed())
    try:
        with (
            redirected(torch.manual_seed, _manual_seed),
            redirected(torch.get_rng_state, _get_state),
            redirected(torch.set_rng_state, _set_state),
            redirected(torch.seed, _refuse_entropy),
            redirected(torch.initial_seed, _refuse_reading),
        ):
            yield
    finally:
        _recorded.clear()
