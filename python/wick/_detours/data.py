"""Has a weight's `.data` recorded, which would else be a constant on its memory."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch

from wick._detours.redirection import attribute_redirected
from wick._locations import is_wicks_own
from wick._traced_tensor import records_autograd

_NATIVE: Any = vars(torch._C.TensorBase)["data"]


def _read(tensor: torch.Tensor) -> Any:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    caller = sys._getframe(1).f_code.co_filename
    if is_plain and records_autograd() and not is_wicks_own(caller):
        return torch.ops.wick.data(tensor)
    return _NATIVE.__get__(tensor)


def _read_for_dynamo(_: Any, tensor: torch.Tensor, /) -> torch.Tensor:
    return tensor.data


@contextlib.contextmanager
def recorded() -> Iterator[None]:
    kind: Any = torch.Tensor
    kind.data = property(_read, _NATIVE.__set__)
    try:
        with attribute_redirected(
            torch._C._autograd, "_get_data_attr", _read_for_dynamo
        ):
            yield
    finally:
        del kind.data
