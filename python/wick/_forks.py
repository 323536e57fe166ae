"""Keeps a forked child, such as a worker of `multiprocessing`, from hanging."""

import ctypes
import os

_SOFT_PAUSE = 1


def release_pool_before_each() -> None:
    """A child would wait for ever for the threads of GNU OpenMP, which PyPI's torch
    uses. Once they are released, each process starts its own. LLVM's does that itself.
    """
    try:
        openmp = ctypes.CDLL("libgomp.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return
    if hasattr(openmp, "omp_pause_resource_all") and not hasattr(
        openmp, "kmp_get_blocktime"
    ):
        os.register_at_fork(before=lambda: openmp.omp_pause_resource_all(_SOFT_PAUSE))
