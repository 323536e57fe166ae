"""Records a refusal in the place of each hook that a backward pass would run."""

import collections
import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.utils.checkpoint import _checkpoint_hook
from torch.utils.hooks import BackwardHook, RemovableHandle

from wick import _C
from wick._detours.redirection import attribute_redirected
from wick._traced_tensor import refuse_gradient

_REGISTRARS = ("register_hook", "register_post_accumulate_grad_hook")
_NO_HOOK = RemovableHandle(collections.OrderedDict())


def _describe(hook: Any) -> str:
    hook = getattr(hook, "hook", hook)  # PyTorch wraps some.
    name = getattr(hook, "__qualname__", type(hook).__name__)
    code = getattr(hook, "__code__", None)
    if code is None:
        return name
    return f"{name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"


def _is_for_a_transform() -> bool:
    """`torch.func.grad` runs the hooks there and then."""
    return torch._C._are_functorch_transforms_active()


def _register(original: Any, tensor: torch.Tensor, /, hook: Any) -> Any:
    if _is_for_a_transform():
        return original(tensor, hook)
    refuse_gradient(tensor, f"the model gives a tensor the hook {_describe(hook)}")
    return _NO_HOOK


def _all_as_full(original: Any, module: nn.Module, /) -> Any:
    full, others = original(module)
    return (full, others) if _is_for_a_transform() else ([*full, *others], [])


def _at_inputs(original: Any, hooks: Any, /, args: Any) -> Any:
    return original(hooks, args) if _is_for_a_transform() else args


def _at_outputs(original: Any, hooks: Any, /, args: Any) -> Any:
    if _is_for_a_transform():
        return original(hooks, args)
    if _C.is_recording() and torch.is_grad_enabled():
        first = _describe([*hooks.user_pre_hooks, *hooks.user_hooks][0])
        why = f"this {type(hooks.module).__name__} has the backward hook {first}"
        leaves = _C.flatten(args, False, {})[1]
        for leaf in leaves:  # A list of any length stands for all of the call.
            if isinstance(leaf, torch.Tensor | list):
                refuse_gradient(leaf if isinstance(leaf, torch.Tensor) else None, why)
    return args


def _enter_packing(original: Any, hooks: Any, /) -> Any:
    # PyTorch's own give back the very numbers that they were given.
    if type(hooks) not in (save_on_cpu, _checkpoint_hook):
        pack = _describe(hooks.pack_hook)
        refuse_gradient(None, f"the model packs saved tensors with {pack}")
    return original(hooks)


@contextlib.contextmanager
def not_on_tensors() -> Iterator[None]:
    """Also for eager's run, where a tensor has no gradient to hook."""
    with contextlib.ExitStack() as stack:
        for name in _REGISTRARS:
            stack.enter_context(attribute_redirected(torch.Tensor, name, _register))
        yield


@contextlib.contextmanager
def refused() -> Iterator[None]:
    with (
        not_on_tensors(),
        attribute_redirected(nn.Module, "_get_backward_hooks", _all_as_full),
        attribute_redirected(BackwardHook, "setup_input_hook", _at_inputs),
        attribute_redirected(BackwardHook, "setup_output_hook", _at_outputs),
        attribute_redirected(saved_tensors_hooks, "__enter__", _enter_packing),
    ):
        yield
