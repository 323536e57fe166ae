"""Has a model that is wrapped for distributed training act as the plain one."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from wick._errors import CaptureError
from wick._isolation import is_isolated
from wick._patches import replaced

_FSDP = "torch.distributed.fsdp"


def _sharding_classes() -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Those of the two kinds of FSDP, if it is imported."""
    fsdp = sys.modules.get(_FSDP)
    return ((fsdp.FullyShardedDataParallel,), (fsdp.FSDPModule,)) if fsdp else ((), ())


def _wrapper_classes() -> tuple[Any, ...]:
    plain = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel
    return *plain, *_sharding_classes()[0]


def _passing_through(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Other threads may be training with the same class."""

    def pass_through(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_isolated():
            return self.module(*args, **kwargs)
        return forward(self, *args, **kwargs)

    return pass_through


def forward_of(module: torch.nn.Module) -> Callable[..., Any]:
    """The function that declares the parameters of a call."""
    forwards = [kind.forward for kind in _wrapper_classes()]
    while getattr(module.forward, "__func__", None) in forwards:
        module = module.get_submodule("module")
    return module.forward


def is_sharded(model: torch.nn.Module) -> bool:
    kinds = sum(_sharding_classes(), ())
    return bool(kinds) and any(isinstance(m, kinds) for m in model.modules())


@contextlib.contextmanager
def unwrapped(model: torch.nn.Module) -> Iterator[None]:
    """Nothing is communicated, but for sharded weights, which are gathered once."""
    with contextlib.ExitStack() as stack:
        if is_sharded(model):
            _gather(model, stack)
        kinds = {type(module) for module in model.modules()}
        for wrapper in _wrapper_classes():
            if any(issubclass(kind, wrapper) for kind in kinds):
                forward = _passing_through(wrapper.forward)
                stack.enter_context(replaced(wrapper, "forward", forward))
        yield


def _refill(table: dict[Any, Any], entries: dict[Any, Any]) -> None:
    table.clear()
    table.update(entries)


def _is_fsdps(hook: Any) -> bool:
    function = inspect.unwrap(getattr(hook, "func", hook))
    return str(getattr(function, "__module__", "")).startswith(_FSDP)


def _gather(model: torch.nn.Module, stack: contextlib.ExitStack) -> None:
    """Puts a copy of each whole weight in its place, until the stack is left."""
    wrappers, mixins = _sharding_classes()
    modules = list(model.modules())
    for module in modules:
        if isinstance(module, wrappers):
            _require_full_precision(vars(module)["mixed_precision"])
        elif isinstance(module, mixins):
            _require_full_precision(module._get_fsdp_state()._mp_policy)
    copies: dict[int, torch.nn.Parameter] = {}

    def whole(weight: Any) -> torch.nn.Parameter | None:
        if weight is not None and id(weight) not in copies:
            full = weight.full_tensor() if hasattr(weight, "full_tensor") else weight
            copies[id(weight)] = torch.nn.Parameter(full.clone(), weight.requires_grad)
        return copies.get(id(weight))

    with wrappers[0].summon_full_params(model, writeback=False), torch.no_grad():
        gathered = [{k: whole(v) for k, v in m._parameters.items()} for m in modules]
    for module, weights in zip(modules, gathered, strict=True):
        hooks = module._forward_pre_hooks, module._forward_hooks
        changes: list[Any] = [
            (module._parameters, weights),
            (vars(module), {k: v for k, v in vars(module).items() if k not in weights}),
            *[(t, {k: v for k, v in t.items() if not _is_fsdps(v)}) for t in hooks],
        ]
        for table, entries in changes:
            stack.callback(_refill, table, dict(table))
            _refill(table, entries)


def _require_full_precision(policy: Any) -> None:
    names = ("param_dtype", "buffer_dtype", "output_dtype")
    if any(getattr(policy, name, None) for name in names):
        raise CaptureError(
            "FSDP casts this model's weights or results as it runs, which is not "
            "captured; load its state_dict into a plain model of that dtype, and "
            "capture that"
        )
