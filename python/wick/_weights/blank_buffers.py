"""Has a model's library compute the buffers that no checkpoint holds."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from wick._isolation import forked
from wick._snapshot import Snapshot
from wick._transformers.models import is_pretrained


class _Blank(NamedTuple):
    module: torch.nn.Module
    name: str
    tensor: torch.Tensor


def _blanks_in(model: torch.nn.Module) -> Iterator[_Blank]:
    for module in model.modules():
        names = module._non_persistent_buffers_set
        transient = {name: module._buffers.get(name) for name in sorted(names)}
        for name, value in (vars(module) | transient).items():
            if type(value) is torch.Tensor and value.is_meta:
                yield _Blank(module, name, value)


def _initializers(
    module: torch.nn.Module, owners: set[int], library: torch.nn.Module | None
) -> Iterator[Callable[[], object]]:
    """Children first, for the modules that have one of `owners` inside."""
    if not any(id(inner) in owners for inner in module.modules()):
        return
    library = module if is_pretrained(module) else library
    for child in module.children():
        yield from _initializers(child, owners, library)
    if callable(own := getattr(module, "init_non_persistent_buffers", None)):
        yield own  # As timm has it.
    elif callable(fill := getattr(library, "_init_weights", None)):
        yield functools.partial(fill, module)


def _run(
    steps: list[Callable[[], object]], blanks: list[_Blank], before: Snapshot, fill: int
) -> list[object]:
    """What the steps leave of blanks that start as `fill`. All else is on meta."""
    starts = {
        id(x.tensor): torch.full_like(x.tensor, fill, device="cpu") for x in blanks
    }

    def replace(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) in starts or tensor.is_meta:
            return starts.get(id(tensor), tensor)
        twin = torch.empty_like(tensor, device="meta")
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        return torch.nn.Parameter(twin, tensor.requires_grad) if is_parameter else twin

    try:
        for place, value in before.with_tensors(replace).items():
            place.write(value)
        with torch.no_grad(), forked():
            torch.default_generator.manual_seed(fill)
            for step in steps:
                with contextlib.suppress(Exception):  # Its blanks then stay unknown.
                    step()
        return [getattr(blank.module, blank.name, None) for blank in blanks]
    finally:
        before.restore()


def compute_blank_buffers(
    model: torch.nn.Module, before: Snapshot, device: torch.device
) -> dict[int, torch.Tensor]:
    """By the id of the tensor on meta.

    One counts only if it comes out the same from two starts and two seeds, and so has
    been written in full.
    """
    blanks = list(_blanks_in(model))
    steps = list(_initializers(model, {id(blank.module) for blank in blanks}, None))
    if not steps:
        return {}
    runs = [_run(steps, blanks, before, fill) for fill in (0, 1)]
    return {
        id(blank.tensor): a.detach().to(device, blank.tensor.dtype)
        for blank, a, b in zip(blanks, *runs, strict=True)
        if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)
        if not a.is_meta and a.shape == blank.tensor.shape and torch.equal(a, b)
    }
