"""A small model with three calls, and the rule for leaving an architecture out."""

import copy
import functools
import math
import pathlib
import runpy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import nn

HARNESS = runpy.run_path(
    str(pathlib.Path(__file__).parents[2] / "tests/conformance/run.py")
)
MAX_WEIGHTS = 60_000_000
BATCH_SIZES = (2, 3, 1)

Call = tuple[tuple[Any, ...], dict[str, Any]]


class Unsuitable(Exception):
    pass


class Recipe(NamedTuple):
    """One way to call a model."""

    description: str
    draw: Callable[[int], Call]  # The first, second or third call, with new values.


class Subject(NamedTuple):
    model: nn.Module
    calls: list[Call]
    description: str


def images(batch: int, *sizes: int) -> torch.Tensor:
    """Each channel has its own brightness, which outlasts pooling."""
    flat = [1] * (len(sizes) - 1)
    return torch.randn(batch, *sizes) + torch.randn(batch, sizes[0], *flat)


def require_small(model: nn.Module) -> None:
    count = sum(weight.numel() for weight in model.parameters())
    if count > MAX_WEIGHTS:
        raise Unsuitable(f"it still has {count // 10**6} million weights")


def _enliven(model: nn.Module) -> None:
    """Usual initial weights turn whole branches off, which would hide mistakes."""
    for weight in model.parameters():
        if not weight.is_floating_point():
            continue
        if sum(size > 1 for size in weight.shape) > 1:
            weight.normal_(std=1 / math.sqrt(weight.numel() / max(len(weight), 1)))
        else:
            weight.add_(torch.randn_like(weight), alpha=0.1)


def _fit_batch_norms(model: nn.Module, call: Call) -> None:
    """Without fitting statistics, a deep network's output forgets its input."""

    def fit(norm: Any, args: tuple[torch.Tensor, ...]) -> None:
        channels = args[0].transpose(0, 1).flatten(1)
        norm.running_mean.copy_(channels.mean(1))
        norm.running_var.fill_(channels.var(1, correction=0).mean() + 1e-3)

    hooks = [
        module.register_forward_pre_hook(fit)
        for module in model.modules()
        if getattr(module, "running_var", None) is not None
    ]
    try:
        if hooks:
            run(model, call)
    finally:
        for hook in hooks:
            hook.remove()


def run(function: Callable[..., Any], call: Call) -> Any:
    args, kwargs = copy.deepcopy(call)
    return HARNESS["seeded"](function, *args, **kwargs)


def _try(model: nn.Module, recipe: Recipe) -> Subject:
    torch.manual_seed(0)
    calls, other_values = [recipe.draw(i) for i in range(3)], recipe.draw(0)
    _fit_batch_norms(model, calls[0])
    trial = copy.deepcopy(model)  # Calls may change it.
    results = [run(trial, call) for call in calls]
    for leaf in HARNESS["leaves"](results).values():
        if isinstance(leaf, torch.Tensor) and leaf.isnan().any():
            raise Unsuitable("its output holds NaN")
    try:
        HARNESS["compare"](run(trial, other_values), results[0], "")
    except HARNESS["Mismatch"]:
        return Subject(model, calls, recipe.description)
    raise Unsuitable("its output does not depend on its input")


def first_that_works(attempts: Iterable[Callable[[], Subject]]) -> Subject:
    """If none does, the reason is that of the first."""
    reasons = []
    for attempt in attempts:
        try:
            return attempt()
        except Unsuitable as error:
            reasons.append(str(error))
        except Exception as error:
            reasons.append(f"{type(error).__name__}: {error}")
    raise Unsuitable(reasons[0] if reasons else "no recipe has its inputs")


def subject_of(model: nn.Module, recipes: Iterable[Recipe]) -> Subject:
    """Uses the first recipe whose three calls run in eager."""
    require_small(model)
    _enliven(model.eval())
    return first_that_works(functools.partial(_try, model, r) for r in recipes)
