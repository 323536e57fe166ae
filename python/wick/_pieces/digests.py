"""Tells whether two runs, or two ranks, have the same numbers."""

import zlib
from collections.abc import Mapping
from typing import Any

import torch


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    plain = tensor.detach().resolve_conj().resolve_neg()
    return plain.contiguous().as_strided([plain.numel()], [1]).view(torch.uint8)


def digest_of(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return repr(value)
    checksum = zlib.crc32(bytes_of(value).cpu().numpy())
    return f"{value.dtype}{list(value.shape)}{checksum:08x}"


def digests_of(tensors: Mapping[str, torch.Tensor]) -> dict[str, str]:
    return {name: digest_of(tensor) for name, tensor in tensors.items()}
