"""PyTorch's functions between tensors and Python lists."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from wick import _C, operators
from wick._flow.item_shapes import Shape, leaf_kind
from wick._flow.sequences import Rows, is_traced, length_of
from wick._traced_numbers import TracedInt, TracedNumber
from wick._traced_tensor import TracedTensor

CUTS = frozenset({"chunk", "split", "split_with_sizes", "tensor_split", "unbind"})


def cut(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls one of CUTS, whose count of pieces may then vary."""
    before = _C.keep_lists_whole(True)
    try:
        pieces = function(*args, **kwargs)
    finally:
        _C.keep_lists_whole(before)
    if type(pieces) is not tuple or not _C.is_traced_list(list(pieces)):
        return pieces
    whole = getattr(function, "__self__", None)
    if not isinstance(whole, torch.Tensor):
        whole = next(
            a for a in (*args, *kwargs.values()) if isinstance(a, torch.Tensor)
        )
    rank = whole.dim() - (function.__name__ == "unbind")
    return Rows(("leaf", whole.dtype, rank, whole.device), [list(pieces)]).as_tuple()


def to_list(tensor: torch.Tensor) -> Any:
    if tensor.dim() > 1 and isinstance(tensor.size(0), TracedInt):
        return operators.comprehension(tensor, lambda rows: list(map(to_list, rows)))
    if (
        tensor.dim() != 1
        or not isinstance(tensor.size(0), TracedInt)
        or tensor.is_complex()
    ):
        return (
            [to_list(row) for row in tensor.unbind()] if tensor.dim() else item(tensor)
        )
    kind = float if tensor.is_floating_point() else int
    shape = "leaf", bool if tensor.dtype is torch.bool else kind
    return Rows(shape, [_C.apply_to_list("tolist", tensor)]).as_list()


def item(tensor: torch.Tensor) -> Any:
    return TracedTensor.item(tensor)  # type: ignore[arg-type]


def _dtype_of(kind: Any) -> torch.dtype:
    dtypes: dict[Any, torch.dtype] = {
        bool: torch.bool,
        int: torch.int64,
        float: torch.get_default_dtype(),
    }
    return kind if isinstance(kind, torch.dtype) else dtypes[kind]


def _sizes_of(data: Any, leaves: list[Any]) -> list[int] | None:
    """None unless it is nested evenly, and holds only single real numbers."""
    if isinstance(data, list | tuple) and not is_traced(data):
        inner = [_sizes_of(part, leaves) for part in data]
        is_even = inner and inner[0] is not None and inner.count(inner[0]) == len(inner)
        return [len(data), *(inner[0] or ())] if is_even else None
    leaves.append(data)
    if isinstance(data, torch.Tensor):
        return [] if data.dim() == 0 and not data.is_complex() else None
    return [] if leaf_kind(data) else None


def _stack_unlogged(tensors: Any) -> torch.Tensor:
    """Eager's constructor runs no operator."""
    mark = _C.current_log().mark()
    whole = torch.stack(tensors)
    _C.current_log().roll_back(mark)
    return whole.detach()


def _from_table(data: Any, shape: Shape, dtype: torch.dtype | None) -> torch.Tensor:
    if not data:
        return torch.tensor([], dtype=dtype)
    if shape[0] == "varying" and not data[0]:
        return torch.empty(length_of(data), 0, dtype=dtype)
    if shape[0] == "varying" and shape[2][0] == "leaf":
        dtype = dtype or _dtype_of(shape[2][1])

    def row(items: Any) -> torch.Tensor:
        made = _from_numbers(items, dtype)
        return torch.tensor(items, dtype=dtype) if made is None else made

    return _stack_unlogged(operators.comprehension(data, lambda x: list(map(row, x))))


def _from_traced(data: Any, dtype: torch.dtype | None) -> torch.Tensor | None:
    rows = Rows.of(data)
    assert rows is not None and rows.shape is not None
    kind = rows.shape[1]
    if rows.shape[0] in ("fixed", "varying") and issubclass(kind, list | tuple):
        return _from_table(data, rows.shape, dtype)
    if rows.shape[0] != "leaf" or (isinstance(kind, torch.dtype) and rows.shape[2] > 0):
        return None
    if (dtype is None or isinstance(kind, torch.dtype)) and not data:
        return torch.tensor([], dtype=dtype)
    if isinstance(kind, torch.dtype):
        return _stack_unlogged(data).to(dtype or kind)
    return rows.apply("from_list", dtype or _dtype_of(kind))[0]  # type: ignore[no-any-return]


def _from_numbers(data: Any, dtype: torch.dtype | None) -> torch.Tensor | None:
    if is_traced(data):
        return _from_traced(data, dtype)
    if type(data) in (list, tuple) and data and all(map(is_traced, data)):
        rows = [_from_traced(row, dtype) for row in data]
        return None if any(row is None for row in rows) else _stack_unlogged(rows)
    leaves: list[Any] = []
    sizes = None if isinstance(data, torch.Tensor) else _sizes_of(data, leaves)
    if sizes is None or not any(
        isinstance(x, TracedNumber | TracedTensor) for x in leaves
    ):
        return None
    kinds = [_dtype_of(getattr(leaf, "dtype", leaf.__class__)) for leaf in leaves]
    numbers = [_C.item(x) if isinstance(x, torch.Tensor) else x for x in leaves]
    dtype = dtype or functools.reduce(torch.promote_types, dict.fromkeys(kinds))
    flat: torch.Tensor = _C.apply_to_list("from_list", numbers, dtype)
    return flat.view(sizes)


def make_tensor(native: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For `torch.tensor`, `torch.as_tensor` and `new_tensor`."""
    like = getattr(native, "__self__", None)
    options: dict[str, Any] = {"dtype": None, "device": torch.get_default_device()}
    if isinstance(like, torch.Tensor):
        options = {"dtype": like.dtype, "device": like.device}
    options |= {name: value for name, value in kwargs.items() if value is not None}
    if len(args) != 1 or options.keys() != {"dtype", "device"}:
        return native(*args, **kwargs)
    made = _from_numbers(args[0], options["dtype"])
    return native(*args, **kwargs) if made is None else made.to(options["device"])


def make_typed(native: Any, dtype: torch.dtype, /, *args: Any, **kwargs: Any) -> Any:
    """For `torch.LongTensor` and its like, which take a lone number for a size."""
    is_list = len(args) == 1 and not kwargs and isinstance(args[0], list)
    made = _from_numbers(args[0], dtype) if is_list else None
    return native(*args, **kwargs) if made is None else made
