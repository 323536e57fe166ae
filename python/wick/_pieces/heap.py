"""Keeps freed tensors from adding to resident memory."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_free_memory() -> None:
    """glibc holds on to the gaps between live blocks, and they grow with each piece."""
    if _trim is not None:
        _trim(ctypes.c_size_t(0))
