"""Compares a new program with eager on the example."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._detours import runs
from wick._example import Example
from wick._isolation import forked
from wick._weights import made_up

# Any but the usual ones, so that a model which seeds itself stands out.
_SEED = 0x5EED_71C4


class Outcome(NamedTuple):
    result: Any
    arguments: Any
    random_state: torch.Tensor
    log: _C.OperatorLog


@contextlib.contextmanager
def seeded() -> Iterator[None]:
    """Each run draws the same random numbers, and the caller's are not used up."""
    made_up.begin_run()
    with forked(with_gpus=True):
        torch.default_generator.manual_seed(_SEED)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(_SEED)
        yield


def observe(function: Callable[..., Any], given: Example | Outcome) -> Outcome:
    """Calls it on a copy of an example, or on the very objects of an earlier call."""
    with torch.inference_mode(False), torch.no_grad(), seeded():
        args, kwargs = given.arguments if isinstance(given, Outcome) else given.copy()
        log = _C.OperatorLog()
        with runs.observed(), log:
            result = function(*args, **kwargs)
        return Outcome(result, (args, kwargs), torch.get_rng_state(), log)


def log_as_recorded(function: Callable[..., Any], example: Example) -> _C.OperatorLog:
    """Runs eager as a recording sees it: with gradients on, and distinct arguments."""
    with torch.inference_mode(False), torch.enable_grad(), seeded():
        args, kwargs = example.copy(keep_identity=False)
        log = _C.OperatorLog()
        with runs.as_recorded(), log:
            function(*args, **kwargs)
        return log


def _is_close(ours: torch.Tensor, theirs: torch.Tensor, has_numbers: bool) -> bool:
    if (ours.shape, ours.dtype, ours.device) != (
        theirs.shape,
        theirs.dtype,
        theirs.device,
    ):
        return False
    if not has_numbers or _C.is_hollow(ours) or _C.is_hollow(theirs):
        return True
    is_exact = not theirs.is_floating_point() and not theirs.is_complex()
    # Without gradients, PyTorch takes fused paths that round differently.
    tolerance = 1e-4 if theirs.element_size() >= 4 else 2e-2
    if not is_exact and theirs.dtype.to_real().itemsize < 4:
        wide = torch.complex64 if theirs.is_complex() else torch.float32
        ours, theirs = ours.to(wide), theirs.to(wide)
    if ours.is_meta or torch.equal(ours, theirs):
        return True
    if is_exact:
        return False
    # The median, since one masked logit would make the largest value no measure.
    sizes = theirs.abs()
    scale = sizes[sizes.isfinite() & (sizes > 0)].median().nan_to_num().item()
    return torch.allclose(ours, theirs, tolerance, tolerance * scale, equal_nan=True)


def _compare(ours: Any, theirs: Any, root: str, has_numbers: bool) -> str | None:
    our_tree, our_leaves = _C.flatten(ours, True, {})
    tree, leaves = _C.flatten(theirs, True, {})
    if our_tree != tree:
        return f"{root} is {our_tree}, where eager has {tree}"
    for path, a, b in zip(tree.paths(root), our_leaves, leaves, strict=True):
        if type(a) is float and type(b) is float:
            a, b = (
                torch.tensor(a, dtype=torch.double),
                torch.tensor(b, dtype=torch.double),
            )
        if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
            if not _is_close(a, b, has_numbers):
                return f"{path} differs from eager's"
        elif type(a) is not type(b) or a != b:
            return f"{path} is {a}, where eager has {b}"
    return None


def find_difference(ours: Outcome, eager: Outcome) -> str | None:
    if not torch.equal(ours.random_state, eager.random_state):
        return "eager leaves the random generator in another state"
    # Where eager takes a fused operator, other numbers are made up for it.
    has_numbers = not made_up.is_in_use() or not ours.log.find_departure(eager.log)
    return _compare(ours.result, eager.result, "output", has_numbers) or _compare(
        ours.arguments, eager.arguments, "arguments", has_numbers
    )
