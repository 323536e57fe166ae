"""Loads the extension, or says in plain words why it cannot be."""

import importlib

import torch

from wick._torch_version import find_mismatch

try:
    from wick._build import TORCH_VERSION, VERSION
except ModuleNotFoundError:
    raise ImportError(
        "this is wick's source, which is not built; install it with pip, or use "
        "./bazelw run //tools:python"
    ) from None

__all__ = ["VERSION"]

if mismatch := find_mismatch(TORCH_VERSION, str(torch.__version__)):
    raise ImportError(mismatch)
try:
    importlib.import_module("wick._C")
except ImportError as error:
    if "undefined symbol" not in str(error):
        raise
    raise ImportError(
        f"this build of wick is for torch {TORCH_VERSION}, and the installed torch "
        f"{torch.__version__} is built in another way\n  fix:  install "
        f"torch=={TORCH_VERSION} with pip"
    ) from error
