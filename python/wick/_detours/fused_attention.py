"""Keeps PyTorch's attention layers off their fused operators, which have no backward.

They take those if nothing requires gradients, which only a later call can tell.
"""

import contextlib
from typing import Any

import torch

from wick._detours.redirection import attribute_redirected


def is_enabled() -> bool:
    """The user's own setting."""
    return torch.backends.mha._is_fastpath_enabled


def _only_without_gradients(original: Any, /) -> bool:
    return original() and not torch.is_grad_enabled()


def avoided() -> contextlib.AbstractContextManager[None]:
    return attribute_redirected(
        torch.backends.mha, "get_fastpath_enabled", _only_without_gradients
    )
