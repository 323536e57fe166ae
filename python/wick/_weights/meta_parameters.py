"""`wick.parameters_on_meta`."""

import contextlib
import threading
from collections.abc import Iterator

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils.weak import WeakIdKeyDictionary


@contextlib.contextmanager
def parameters_on_meta() -> Iterator[None]:
    """Modules that this thread builds inside get their parameters on the meta device.

    Unlike under `torch.device("meta")`, their buffers and other tensors are real, so
    those that no checkpoint holds keep their numbers.
    """
    thread = threading.get_ident()
    moved = WeakIdKeyDictionary()  # A parameter that is registered twice stays one.

    def move(
        module: torch.nn.Module, name: str, parameter: torch.nn.Parameter
    ) -> torch.nn.Parameter | None:
        is_plain = type(parameter) is torch.nn.Parameter and not parameter.is_meta
        if not is_plain or threading.get_ident() != thread:
            return None
        if parameter not in moved:
            empty = torch.empty_like(parameter, device="meta")
            moved[parameter] = torch.nn.Parameter(empty, parameter.requires_grad)
            vars(moved[parameter]).update(vars(parameter))
        return moved[parameter]  # type: ignore[no-any-return]

    with register_module_parameter_registration_hook(move):
        yield
