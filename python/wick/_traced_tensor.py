"""What the model's Python sees in place of tensors during capture."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch

from wick import _C
from wick._locations import is_plumbing
from wick._messages import defer, is_formatting_a_message
from wick._traced_numbers import TracedBool, TracedInt

# By id: those that a branch or a loop gives, and that are a parameter on some path.
maybe_parameters: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _escape(name: str) -> Callable[..., Any]:
    def method(self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        _C.refuse(
            "the model takes a tensor out of PyTorch",
            f"what is done with the result of {name}() cannot be recorded",
            "write this step with torch operators",
        )
        return getattr(_C.example_of(self), name)(*args, **kwargs)

    return method


def can_have_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (
        value.is_floating_point() or value.is_complex()
    )


def records_autograd() -> bool:
    return _C.is_recording() and not torch._C._are_functorch_transforms_active()


def _is_asked_by_the_model() -> bool:
    """For a property. PyTorch's own questions have detours where they matter."""
    return records_autograd() and not is_plumbing(sys._getframe(2).f_code.co_filename)


def refuse_gradient(tensor: torch.Tensor | None, why: str) -> None:
    """Fails a backward pass that reaches the tensor, or for None any of the call."""
    if records_autograd() and (tensor is None or can_have_gradient(tensor)):
        with torch.enable_grad():
            torch.ops.wick.refuse_gradient(tensor, why)


def _part_of_the_graph(name: str) -> property:
    def read(self: torch.Tensor) -> Any:
        if _is_asked_by_the_model():
            refuse_gradient(self, f"the model reads a tensor's {name}")
        return getattr(torch.Tensor, name).__get__(self)

    return property(read)


def _is_basic_index(index: Any) -> bool:
    if isinstance(index, tuple):
        return all(map(_is_basic_index, index))
    is_int = isinstance(index, int) and not isinstance(index, bool)
    return is_int or index is None or index is Ellipsis or isinstance(index, slice)


def _dimensions_taken(item: Any) -> int | None:
    """By one item of an index; None if that is not plain to see."""
    if item is None or isinstance(item, bool):
        return 0
    if isinstance(item, torch.Tensor):
        return item.dim() if item.dtype in (torch.bool, torch.uint8) else 1
    return 1 if isinstance(item, int | slice) else None


def _is_traced_position(item: Any) -> bool:
    if isinstance(item, TracedTensor):
        return item.dim() == 0 and item.dtype in (torch.int64, torch.int32)
    return type(item) is TracedInt


def _kept_traced(item: Any) -> Any:
    """For a traced list, or a slice whose bounds are tensors."""
    if hasattr(type(item), "_wick_index"):
        return item._wick_index()
    if type(item) is not slice:
        return item
    bounds = (item.start, item.stop, item.step)
    is_tensor = [type(b) is TracedTensor and _is_traced_position(b) for b in bounds]
    return slice(
        *(b.item() if t else b for b, t in zip(bounds, is_tensor, strict=True))
    )


def select_traced(tensor: torch.Tensor, index: Any) -> tuple[torch.Tensor, Any]:
    """Applies the traced ints in an index, which PyTorch would make concrete."""
    index = _kept_traced(index)
    if type(index) is tuple:
        index = tuple(map(_kept_traced, index))
    items = index if isinstance(index, tuple) else (index,)
    if not any(map(_is_traced_position, items)):
        return tensor, index
    widths = [_dimensions_taken(item) for item in items if item is not Ellipsis]
    spare = tensor.dim() - sum(filter(None, widths))
    if None in widths or spare < 0:
        return tensor, index
    rest, dim = [], 0
    for item in items:
        if _is_traced_position(item):
            position: Any = item.item() if isinstance(item, torch.Tensor) else item
            tensor = tensor.select(dim, position)
        else:
            rest.append(item)
            dim += spare if item is Ellipsis else _dimensions_taken(item) or 0
    return tensor, tuple(rest)


class TracedTensor(torch.Tensor):
    """Overrides the methods that PyTorch does not route through operators."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    numpy = _escape("numpy")
    data_ptr = _escape("data_ptr")
    untyped_storage = _escape("untyped_storage")
    __dlpack__ = _escape("__dlpack__")
    __reduce_ex__ = _escape("__reduce_ex__")
    grad_fn = _part_of_the_graph("grad_fn")
    is_leaf = _part_of_the_graph("is_leaf")

    def item(self) -> Any:
        number = _C.item(self)
        return _C.fix(number) if isinstance(number, TracedBool) else number

    def tolist(self) -> Any:
        return [row.tolist() for row in self.unbind()] if self.dim() else self.item()

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __index__(self) -> int:
        if self.is_floating_point() or _C.example_of(self).numel() != 1:
            raise TypeError("only integer tensors of a single element are indices")
        return int(self.item())

    @property
    def _is_param(self) -> bool:
        """What `isinstance(self, nn.Parameter)` asks."""
        if id(self) in maybe_parameters:
            _C.refuse(
                "the model asks whether a branch has given a parameter",
                "",
                "ask that before the branch, or use a clone()",
            )
        return bool(vars(self).get("_wick_is_parameter"))

    @_is_param.setter
    def _is_param(self, is_parameter: bool) -> None:
        """What `nn.Parameter(self)` sets."""
        vars(self)["_wick_is_parameter"] = is_parameter

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return self.numel() * self.element_size()

    @property
    def requires_grad(self) -> bool:
        is_set: bool = torch.Tensor.requires_grad.__get__(self)  # type: ignore[attr-defined]
        if is_set or not _is_asked_by_the_model() or not can_have_gradient(self):
            return is_set
        return bool(torch.ops.wick.requires_grad([self], False))

    @requires_grad.setter
    def requires_grad(self, flag: bool) -> None:
        self.requires_grad_(flag)

    def requires_grad_(self, requires_grad: bool = True) -> torch.Tensor:
        flag = bool(requires_grad)
        torch.Tensor.requires_grad_(self, flag)
        if records_autograd() and can_have_gradient(self):
            with torch.enable_grad():
                torch.ops.wick.set_requires_grad(self, flag)
        return self

    def retain_grad(self) -> None:
        refuse_gradient(self, "the model has a tensor retain its gradient")

    @property
    def data(self) -> torch.Tensor:
        return torch.ops.wick.data(self)  # type: ignore[no-any-return]

    @data.setter
    def data(self, other: torch.Tensor) -> None:
        if (other.dtype, other.device, other.dim()) != (
            self.dtype,
            self.device,
            self.dim(),
        ):
            _C.refuse(
                "the model gives a tensor's `.data` another dtype, device or rank",
                "",
                "use a new variable, or convert the module before capture",
            )
        with torch.no_grad():
            torch.ops.wick.set_data(self, other)

    def __getitem__(self, index: Any) -> torch.Tensor:
        return torch.Tensor.__getitem__(*select_traced(self, index))

    def __setitem__(self, index: Any, value: Any) -> None:
        part, index = select_traced(self, index)
        if not isinstance(value, torch.Tensor) or not _is_basic_index(index):
            torch.Tensor.__setitem__(part, index, value)
            return
        # PyTorch's own way compares the two shapes, which would fix the sizes.
        target = part[index]
        if value.dim() > target.dim():
            value = value.view(value.shape[value.dim() - target.dim() :])
        if value.dim() == 0:
            target.fill_(value)
        else:
            target.copy_(value)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.detach().clone()

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        if not _C.is_recording():
            return repr(_C.example_of(self))
        if not is_formatting_a_message():
            _C.refuse(
                "the model uses the text of a tensor",
                "what is done with that text cannot be recorded",
                "format it inside the print, log or raise that shows it, and make "
                "that a statement of its own",
            )
        if _C.open_path().is_supposed:
            return defer(self)
        log = _C.current_log() if _C.open_path().is_logged else _C.OperatorLog()
        with log:  # Unrecorded, but logged, as eager's will be.
            return repr(_C.example_of(self))

    def __format__(self, spec: str) -> str:
        return repr(self) if self.dim() else format(self.item(), spec)


_C.clear_sequence_slots(TracedTensor)
