"""What the model's Python sees in place of numbers during capture.

Each way out to a concrete value is recorded, guarded or refused here.
"""

import enum
import numbers
import operator
from collections.abc import Callable
from typing import Any

import torch

from wick import _C
from wick._flow.frames import raise_for_model
from wick._messages import defer, is_formatting_a_message
from wick._semantics import current


def _show(number: Any, spec: str) -> str:
    if not _C.is_recording():
        return format(_C.fix(number), spec)
    if not is_formatting_a_message():
        pick = getattr(current(), "number_in_key", None)
        is_open = type(number) is TracedInt and not spec and _C.known(number) is None
        picked = pick(number) if pick and is_open else None
        return format(_C.fix(number) if picked is None else picked, spec)
    if _C.open_path().is_supposed:
        return defer(number, spec)
    return format(_C.example_of(number), spec)


def _fixed(value: Any) -> Any:
    return _C.fix(value) if isinstance(value, TracedNumber) else value


def _as_plain_number(value: Any) -> Any:
    """NumPy's widest scalars and IntEnums compute as Python's numbers do."""
    kind = type(value)
    is_wide = kind.__module__ == "numpy" and kind.__name__ in ("int64", "float64")
    if isinstance(value, enum.IntEnum):
        return int(value)
    return value.item() if is_wide else value


def _binary(
    primitive: str | None, native: Callable[[Any, Any], Any], reflected: bool = False
) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        other = _as_plain_number(other)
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


def _or_repeating(multiply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        repeat = getattr(current(), "repeat", None)
        if type(self) is TracedInt and type(other) is list and repeat:
            return repeat(other, self)
        return multiply(self, other)

    return method


def through_tensors(function: Callable[..., torch.Tensor], *integers: Any) -> Any:
    """For what no primitive computes. Eager runs no operator for it."""
    mark = _C.current_log().mark()
    tensors = [_C.apply_to_list("from_list", [n], torch.int64) for n in integers]
    result = _C.item(function(*tensors))
    _C.current_log().roll_back(mark)
    return result


def _bit_length(self: Any) -> Any:
    if type(self) is not TracedInt or not _C.is_recording():
        return _C.fix(self).bit_length()
    return through_tensors(lambda n: (n >> torch.arange(63)).count_nonzero(), abs(self))


def _and(a: Any, b: Any) -> Any:
    is_mask = type(b) is int and 0 <= b < 2**62 and not b & (b + 1)
    return a % (b + 1) if is_mask else through_tensors(torch.bitwise_and, a, b)


def _power_of_two(bits: Any) -> Any:
    if bits < 0:
        raise_for_model(ValueError("negative shift count"))
    return 2**bits


_BITWISE: dict[str, Callable[[Any, Any], Any]] = {
    "and": _and,
    "or": lambda a, b: through_tensors(torch.bitwise_or, a, b),
    "xor": lambda a, b: through_tensors(torch.bitwise_xor, a, b),
    "lshift": lambda a, bits: a * _power_of_two(bits),
    "rshift": lambda a, bits: a // _power_of_two(bits),
}


def _bitwise(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    otherwise = _binary(None, getattr(operator, f"__{name}__"), reflected)

    def method(self: Any, other: Any) -> Any:
        fits = type(other) is TracedInt or (type(other) is int and abs(other) < 2**63)
        if type(self) is not TracedInt or not fits or not _C.is_recording():
            return otherwise(self, other)
        return _BITWISE[name](*((other, self) if reflected else (self, other)))

    return method


def _rounding(primitive: str) -> Callable[[Any], Any]:
    """NumPy's keeps the type."""
    return lambda number: (
        number
        if isinstance(number, int)
        else _C.apply("float", _C.apply(primitive, number, 0), 0)
    )


def _extreme(primitive: str) -> Callable[[Any, Any], Any]:
    """NumPy's is NaN if either is."""

    def function(a: Any, b: Any) -> Any:
        if a.__class__ is int and b.__class__ is int:
            return _C.apply(primitive, a, b)
        a, b = a * 1.0, b * 1.0
        return b if b != b else _C.apply(primitive, a, b)

    return function


# By the names that NumPy gives them.
_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "absolute": abs,
    "minimum": _extreme("min"),
    "maximum": _extreme("max"),
    "rint": _rounding("round"),
    "ceil": _rounding("ceil"),
    "floor": _rounding("floor"),
    **{name: _unary(name) for name in ("sqrt", "exp", "log", "log2", "log10")},
}


class TracedNumber:
    """Acts as the number of the example, and records what is computed from it."""

    def __bool__(self: Any) -> bool:
        return bool(self != 0)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return _C.apply("round", self, 0)
        return round(_C.fix(self), digits)

    bit_length = _bit_length

    def is_integer(self: Any) -> bool:
        if not isinstance(self, float):
            return bool(_C.fix(self).is_integer())
        return bool(self % 1 == 0)

    def __divmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __repr__(self) -> str:
        return _show(self, "")

    def __format__(self, spec: str) -> str:
        return _show(self, spec)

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

    def __array_ufunc__(self, ufunc: Any, how: str, *inputs: Any, **kwargs: Any) -> Any:
        operands = list(map(_as_plain_number, inputs))
        are_numbers = all(operand.__class__ in (int, float) for operand in operands)
        if (
            how == "__call__"
            and are_numbers
            and not kwargs
            and ufunc.__name__ in _UFUNCS
        ):
            return _UFUNCS[ufunc.__name__](*operands)
        return getattr(ufunc, how)(*map(_fixed, inputs), **kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ in ("round", "around") and len(args) == 1 and not kwargs:
            return _UFUNCS["rint"](self)
        return function._implementation(*args, **kwargs)

    def astype(self, kind: Any) -> Any:
        """Where NumPy has computed it, eager has a scalar of NumPy's."""
        import numpy

        if numpy.dtype(kind) == numpy.int64:
            return _C.apply("trunc", self, 0)
        return numpy.array(_C.fix(self))[()].astype(kind)


def _add_operators() -> None:
    methods: dict[str, Callable[..., Any]] = {
        "pos": lambda self: self + 0 if isinstance(self, bool) else self,
        "sym_float": _unary("float"),
        "sym_int": _unary("trunc"),
        "sym_not": lambda self: not self,
        "sym_min": _binary("min", min),
        "sym_max": _binary("max", max),
        "int": lambda self: _C.fix(_C.apply("trunc", self, 0)),
        "float": _concrete(float),
        "index": _concrete(operator.index),
        "invert": lambda self: -self - 1 if isinstance(self, int) else ~_C.fix(self),
        "hash": _concrete(hash),
    }
    for name in ("neg", "abs", "trunc", "floor", "ceil"):
        methods[name] = _unary(name)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        methods[name] = _binary(name, getattr(operator, name))
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
        methods[name] = _binary(name, getattr(operator, name))
        methods[f"r{name}"] = _binary(name, getattr(operator, name), reflected=True)
    for name in ("mul", "rmul"):
        methods[name] = _or_repeating(methods[name])
    for name in _BITWISE:
        methods[name] = _bitwise(name)
        methods[f"r{name}"] = _bitwise(name, reflected=True)
    # PyTorch's classes have these, so `__getattr__` would not be asked.
    for name in ("as_integer_ratio", "conjugate", "hex"):
        setattr(TracedNumber, name, _concrete(operator.methodcaller(name)))
    for name, method in methods.items():
        setattr(TracedNumber, f"__{name}__", method)


_add_operators()


# `isinstance` asks `__class__` too, so `isinstance(size, int)` holds as in eager.
class TracedInt(TracedNumber, torch.SymInt):
    __class__ = property(lambda _: int)


class TracedFloat(TracedNumber, torch.SymFloat):
    __class__ = property(lambda _: float)


class TracedBool(TracedNumber, torch.SymBool):
    __class__ = property(lambda _: bool)

    def __bool__(self) -> bool:
        return bool(_C.fix(self))
