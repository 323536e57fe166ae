"""Runs a model once to see which functions it calls, and undoes what the run did."""

import contextlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from wick._export import effects
from wick._isolation import forked, without_dynamo
from wick._snapshot import Snapshot


class _UndoneWrites(TorchDispatchMode):
    """Saves each older tensor before its first write."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._is_covered: set[int] = set()  # Storages that are saved, or new.
        self._storages: list[tuple[Any, Any]] = []
        self._layouts: list[tuple[torch.Tensor, tuple[Any, ...]]] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            return func(*args, **kwargs)
        for tensor in _strided(effects.written_arguments(func, args, kwargs)):
            storage = tensor.untyped_storage()
            if storage._cdata not in self._is_covered:
                self._is_covered.add(storage._cdata)
                self._storages.append((storage, storage.clone()))
            if torch.Tag.inplace_view in func.tags:
                layout = storage, tensor.storage_offset(), tensor.shape, tensor.stride()
                self._layouts.append((tensor, layout))
        result = func(*args, **kwargs)
        given = {t.untyped_storage()._cdata for t in _strided((args, kwargs))}
        self._is_covered |= {
            t.untyped_storage()._cdata for t in _strided(result)
        } - given
        return result

    def undo(self) -> None:
        for storage, saved in self._storages:
            if storage.nbytes() != saved.nbytes():
                storage.resize_(saved.nbytes())
            storage.copy_(saved)
        for tensor, layout in reversed(self._layouts):
            tensor.set_(*layout)


def _strided(values: Any) -> list[torch.Tensor]:
    tensors = (v for v in tree_leaves(values) if isinstance(v, torch.Tensor))
    return [tensor for tensor in tensors if torch._C._has_storage(tensor)]


@contextlib.contextmanager
def _noting_calls(called: dict[int, CodeType]) -> Iterator[None]:
    imports = 0

    def note(frame: FrameType, event: str, _: Any) -> None:
        nonlocal imports
        code = frame.f_code
        if code.co_name == "<module>":
            imports += {"call": 1, "return": -1}.get(event, 0)
        elif event == "call" and not imports and code.co_flags & inspect.CO_OPTIMIZED:
            called[id(code)] = code

    outer: Any = sys.getprofile()
    sys.setprofile(note)
    try:
        yield
    finally:
        # cProfile's object is no function, and installs itself.
        sys.setprofile(outer if callable(outer) else None)
        if not callable(outer) and hasattr(outer, "enable"):
            outer.enable()


@forked(with_gpus=True)
def find_called_code(
    model: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[CodeType]:
    weights = (*model.parameters(), *model.buffers())
    # A lazy module cannot be made lazy again, and meta tensors answer no test.
    if any(torch.nn.parameter.is_lazy(each) or each.is_meta for each in weights):
        return []
    called: dict[int, CodeType] = {}
    snapshots = Snapshot.of_model(model), Snapshot(args=args, kwargs=kwargs)
    writes = _UndoneWrites()
    with torch.no_grad():
        try:
            with (
                without_dynamo(),
                writes,
                _noting_calls(called),
            ):
                model(*args, **kwargs)
        finally:
            writes.undo()
            for snapshot in snapshots:
                snapshot.restore()
    return list(called.values())
