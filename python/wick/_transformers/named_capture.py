"""Captures one of the library's models with no example, from names of its inputs."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from wick._errors import CaptureError, Error, in_brief
from wick._program import Program
from wick._transformers import inputs
from wick._transformers.models import without_cache

# From keyword arguments, and the names of those that are constants.
Capture = Callable[[dict[str, Any], list[str]], Program]


def capture_from_names(
    model: Any,
    names: list[str] | None,
    kwargs: dict[str, Any],
    constants: list[str],
    capture: Capture,
) -> Program:
    """`kwargs` are passed as they are. Without `names`, it takes the main input."""
    parameters = inspect.signature(model.forward).parameters
    choices = inputs.default_names(model) if names is None else [names]
    inputs.check_names(model, choices[0], set(kwargs))
    caching = parameters.get("use_cache")
    if caching and caching.default is True and "use_cache" not in kwargs:
        kwargs, constants = kwargs | {"use_cache": False}, [*constants, "use_cache"]
    # An argument that is left out is fixed anyway.
    constants = [name for name in constants if name in kwargs or name not in parameters]
    if unknown := sorted(set(constants) - kwargs.keys()):
        raise ValueError(f"constants names {unknown}, which the model does not take")
    failures: list[Exception] = []
    tried: list[dict[str, Any]] = []
    for choice in choices:
        for guess in inputs.guesses(model, choice, set(kwargs)):
            try:
                with torch.device("cpu"):
                    made = guess()
                if (form := {k: x.shape for k, x in made.items()}) in tried:
                    continue
                tried.append(form)
                with without_cache(model):
                    return capture(made | kwargs, constants)
            except Error:
                raise
            except Exception as error:  # The model rejects this guess.
                failures.append(error)
    raise CaptureError(
        f"{type(model).__name__} fails on the inputs that wick has made up for "
        f"{', '.join(choices[0])}\n"
        f"  why:  {type(failures[0]).__name__}: {in_brief(failures[0])}\n"
        "  fix:  name all that it needs in input_names, or give examples in kwargs"
    ) from failures[0]
