"""Recognises the library's models, without importing it."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch


def is_pretrained(model: Any) -> bool:
    library = sys.modules.get("transformers.modeling_utils")
    return library is not None and isinstance(model, library.PreTrainedModel)


@contextlib.contextmanager
def without_cache(model: torch.nn.Module) -> Iterator[None]:
    """Calls that do not ask for a key-value cache make none."""
    with contextlib.ExitStack() as stack:
        for module in model.modules():
            config: Any = getattr(module, "config", None)
            if getattr(config, "use_cache", None) is True:
                stack.callback(setattr, config, "use_cache", True)
                config.use_cache = False
        yield
