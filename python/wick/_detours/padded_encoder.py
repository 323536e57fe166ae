"""Gives `nn.TransformerEncoder`'s results without the nested tensors that it uses.

Without gradients, it drops the padding if each row has all of it at the end. The layers
then see only real positions, and the padded ones come back as zeros. Whether a call
needs gradients is left to the program to ask.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from wick import _C
from wick._detours import fused_attention
from wick._detours.redirection import attribute_redirected
from wick._errors import CaptureError

_FIX = "set use_nested_tensor = False on that nn.TransformerEncoder"


def _may_drop_padding(encoder: Any, src: Any, mask: Any, padding: Any) -> bool:
    return (
        padding is not None
        and mask is None
        and src.dim() == 3
        and getattr(encoder, "use_nested_tensor", False)
        and not encoder.layers[0].training
        and fused_attention.is_enabled()
        and not torch.is_autocast_enabled()
        and not (getattr(encoder, "mask_check", True) and torch.compiler.is_compiling())
    )


def _is_stock(layer: nn.Module) -> bool:
    """Whether only PyTorch's own code would see the nested tensor."""
    forward = getattr(layer.forward, "__func__", None)
    return forward is nn.TransformerEncoderLayer.forward and not any(
        part._forward_hooks or part._forward_pre_hooks for part in layer.modules()
    )


def _densely(
    encoder: Any, src: torch.Tensor, padding: torch.Tensor, is_causal: Any
) -> torch.Tensor:
    if not all(map(_is_stock, encoder.layers)):
        _C.refuse(
            "a hook or a custom layer would be given nested tensors",
            "nn.TransformerEncoder makes them from a padding mask",
            _FIX,
        )
    is_padding = padding != 0
    lengths = is_padding.logical_not().sum(1, keepdim=True)
    dropped = torch.arange(src.size(1), device=src.device) >= lengths
    asked = [src, *encoder.layers[0].parameters()]
    keeps_all = torch.ops.wick.requires_grad(asked, True)
    hides = True if padding.dtype is torch.bool else -torch.inf
    if getattr(encoder, "mask_check", True):
        dropped = dropped & (dropped == is_padding).all() & ~keeps_all
        padding = padding.masked_fill(dropped, hides)
    else:
        instead = torch.zeros_like(padding).masked_fill(dropped, hides)
        padding = torch.where(keeps_all, padding, instead)
        dropped = dropped & ~keeps_all
    dropped = dropped.unsqueeze(-1)
    states = src.masked_fill(dropped, 0)  # A NaN there must not spread.
    for layer in encoder.layers:
        states = layer(states, src_key_padding_mask=padding, is_causal=bool(is_causal))
    states = states.masked_fill(dropped, 0)
    return states if encoder.norm is None else encoder.norm(states)


def _forward(
    instead: Callable[..., Any],
    original: Any,
    encoder: Any,
    /,
    src: torch.Tensor,
    mask: Any = None,
    src_key_padding_mask: Any = None,
    is_causal: Any = None,
) -> Any:
    if _may_drop_padding(encoder, src, mask, src_key_padding_mask):
        result = instead(encoder, src, src_key_padding_mask, is_causal)
        if result is not None:
            return result
    return original(encoder, src, mask, src_key_padding_mask, is_causal)


def _require_no_gradients(*_: Any) -> None:
    if torch.is_grad_enabled():
        raise CaptureError(
            "the model turns gradients on around an nn.TransformerEncoder, which then "
            f"treats padding in another way; {_FIX}"
        )


def _detoured(instead: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    detour = functools.partial(_forward, instead)
    return attribute_redirected(nn.TransformerEncoder, "forward", detour)


def densely() -> contextlib.AbstractContextManager[None]:
    return _detoured(_densely)


def checked() -> contextlib.AbstractContextManager[None]:
    """For an eager run. A recording cannot see that the model turns gradients on."""
    return _detoured(_require_no_gradients)
