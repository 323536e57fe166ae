"""What the model's Python sees in place of tensors and numbers during capture.

Each way out to a concrete value is recorded, guarded or refused here.
"""

import numbers
import operator
from collections.abc import Callable
from typing import Any

import torch

from wick import _C


class TracedText(str):
    """The text of a traced number.

    Models format sizes into messages that they never show, so formatting adds no
    guard. The text is marked, as in "<5>", so that it cannot pass for the number.
    """

    _exact: Callable[[], str]

    @classmethod
    def of(cls, number: Any, spell: Callable[[Any], str]) -> "TracedText":
        text = cls(f"<{spell(_C.example_of(number))}>")
        text._exact = lambda: spell(_C.fix(number))
        return text

    def __str__(self) -> str:
        return self

    def __eq__(self, other: object) -> bool:
        return self._exact() == other

    def __ne__(self, other: object) -> bool:
        return self._exact() != other

    def __hash__(self) -> int:
        return hash(self._exact())


def _fixed(value: Any) -> Any:
    return _C.fix(value) if isinstance(value, TracedNumber) else value


def _binary(
    primitive: str | None, native: Callable[[Any, Any], Any], reflected: bool = False
) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        a, b = (other, self) if reflected else (self, other)
        is_plain = isinstance(other, TracedNumber | float) or (
            type(other) in (int, bool) and -(2**63) <= other < 2**63
        )
        if primitive is None or not is_plain:
            if not isinstance(other, numbers.Number):
                return NotImplemented
            return native(_fixed(a), _fixed(b))
        if primitive == "pow" and isinstance(a, int) and isinstance(b, int) and b < 0:
            a = _C.apply("float", a, 0)
        result = _C.apply(primitive, a, b)
        # Python tests a truth by identity, and PyTorch takes only a real bool.
        return _C.fix(result) if isinstance(result, TracedBool) else result

    return method


def _unary(primitive: str) -> Callable[[Any], Any]:
    return lambda self: _C.apply(primitive, self, 0)


def _concrete(native: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda self: native(_C.fix(self))


class TracedNumber:
    """Acts as the number of the example, and records what is computed from it."""

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return _C.apply("round", self, 0)
        return round(_C.fix(self), digits)

    def __divmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __repr__(self) -> str:
        return TracedText.of(self, repr)

    def __format__(self, spec: str) -> str:
        return TracedText.of(self, lambda number: format(number, spec))

    def __copy__(self) -> "TracedNumber":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "TracedNumber":
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"'{self.__class__.__name__}' has no '{name}'")
        return getattr(_C.fix(self), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        import numpy

        return numpy.array(_C.fix(self), dtype=dtype)


def _add_operators() -> None:
    methods: dict[str, Callable[..., Any]] = {
        "pos": lambda self: self + 0 if isinstance(self, bool) else self,
        "sym_float": _unary("float"),
        "sym_int": _unary("trunc"),
        "sym_not": lambda self: not self,
        "sym_min": _binary("min", min),
        "sym_max": _binary("max", max),
        "int": _concrete(int),
        "float": _concrete(float),
        "index": _concrete(operator.index),
        "invert": _concrete(operator.invert),
        "hash": _concrete(hash),
    }
    for name in ("neg", "abs", "trunc", "floor", "ceil"):
        methods[name] = _unary(name)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        methods[name] = _binary(name, getattr(operator, name))
    recorded = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
    for name in (*recorded, "and", "or", "xor", "lshift", "rshift"):
        native = getattr(operator, f"__{name}__")
        primitive = name if name in recorded else None
        methods[name] = _binary(primitive, native)
        methods[f"r{name}"] = _binary(primitive, native, reflected=True)
    for name, method in methods.items():
        setattr(TracedNumber, f"__{name}__", method)


_add_operators()


# `isinstance` asks `__class__` too, so `isinstance(size, int)` holds as in eager.
class TracedInt(TracedNumber, torch.SymInt):  # type: ignore[misc]
    __class__ = property(lambda _: int)  # type: ignore[assignment]


class TracedFloat(TracedNumber, torch.SymFloat):  # type: ignore[misc]
    __class__ = property(lambda _: float)  # type: ignore[assignment]


class TracedBool(TracedNumber, torch.SymBool):
    __class__ = property(lambda _: bool)  # type: ignore[assignment]


def _escape(name: str) -> Callable[..., Any]:
    def method(self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        _C.refuse(
            "the model takes a tensor out of PyTorch",
            f"what is done with the result of {name}() cannot be recorded",
            "write this step with torch operators",
        )
        return getattr(_C.example_of(self), name)(*args, **kwargs)

    return method


def _is_basic_index(index: Any) -> bool:
    if isinstance(index, tuple):
        return all(map(_is_basic_index, index))
    is_int = isinstance(index, int) and not isinstance(index, bool)
    return is_int or index is None or index is Ellipsis or isinstance(index, slice)


class TracedTensor(torch.Tensor):
    """Overrides the methods that PyTorch does not route through operators."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    numpy = _escape("numpy")
    data_ptr = _escape("data_ptr")
    untyped_storage = _escape("untyped_storage")
    __dlpack__ = _escape("__dlpack__")
    __reduce_ex__ = _escape("__reduce_ex__")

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
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, other: torch.Tensor) -> None:
        _C.refuse(
            "the model assigns to a tensor's `.data`",
            "",
            "use a new variable, or an in-place operator such as copy_()",
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(value, torch.Tensor) or not _is_basic_index(index):
            super().__setitem__(index, value)
            return
        # PyTorch's own way compares the two shapes, which would fix the sizes.
        target = self[index]
        if value.dim() > target.dim():
            value = value.view(value.shape[value.dim() - target.dim() :])
        if value.dim() == 0:
            target.fill_(value)
        else:
            target.copy_(value)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.clone()

    def __repr__(self, *, tensor_contents: Any = None) -> str:
        return f"<tensor {self.dtype} {list(_C.example_of(self).shape)}>"

    def __format__(self, spec: str) -> str:
        return repr(self) if self.dim() else format(self.item(), spec)
