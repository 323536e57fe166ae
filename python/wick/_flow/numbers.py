"""The built-in and `math` functions that would force a plain number."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from wick import _C
from wick._traced_numbers import TracedInt, TracedNumber, through_tensors

_SAME_NAME = ("sqrt", "exp", "log2", "log10", "sin", "cos", "tan", "tanh")


def _on_numbers(
    native: Callable[..., Any],
    traced: Callable[..., Any],
    counts: tuple[int, ...] = (1,),
) -> Callable[..., Any]:
    """Uses `traced` if it is given only real numbers, of which some are traced."""

    def function(*args: Any, **kwargs: Any) -> Any:
        varies = [isinstance(arg, TracedNumber | torch.Tensor) for arg in args]
        is_real = all(
            not arg.is_complex()
            if isinstance(arg, torch.Tensor)
            else isinstance(arg, int | float)
            for arg in args
        )
        if kwargs or len(args) not in counts or not is_real or not any(varies):
            return native(*args, **kwargs)
        return traced(*[_C.item(a) if isinstance(a, torch.Tensor) else a for a in args])

    return function


def _primitive(name: str) -> Callable[[Any], Any]:
    return lambda number: _C.apply(name, number, 0)


_float = _primitive("float")


def _log(number: Any, base: Any = None) -> Any:
    logarithm = _C.apply("log", number, 0)
    return logarithm if base is None else logarithm / _C.apply("log", base, 0)


def _gcd(a: Any, b: Any) -> Any:
    return through_tensors(torch.gcd, a, b)


def _lcm(a: Any, b: Any) -> Any:
    return abs(a * b) // _C.apply("max", _gcd(a, b), 1)


def _on_integers(native: Any, combine: Any, /, *args: Any) -> Any:
    kinds = set(map(type, args))
    if len(args) < 2 or TracedInt not in kinds or not kinds <= {int, TracedInt}:
        return native(*args)
    return functools.reduce(combine, args)


def product(native: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `numpy.prod`, of sizes."""
    is_plain = len(args) == 1 and type(args[0]) in (list, tuple, torch.Size)
    kinds = set(map(type, args[0])) if is_plain and not kwargs else set()
    if TracedInt not in kinds or not kinds <= {int, TracedInt}:
        return native(*args, **kwargs)
    return math.prod(args[0])


def overloads() -> dict[Any, Callable[..., Any]]:
    traced: dict[Any, Callable[..., Any]] = {
        int: _primitive("trunc"),
        float: _float,
        math.trunc: _primitive("trunc"),
        math.floor: _primitive("floor"),
        math.ceil: _primitive("ceil"),
        math.fabs: lambda number: abs(_float(number)),
        math.isnan: lambda number: operator.ne(number, number),
        math.isinf: lambda number: abs(number) == math.inf,
        math.isfinite: lambda number: abs(number) < math.inf,
    }
    traced |= {getattr(math, name): _primitive(name) for name in _SAME_NAME}
    table = {native: _on_numbers(native, ours) for native, ours in traced.items()}
    table[math.log] = _on_numbers(math.log, _log, (1, 2))
    table[math.pow] = _on_numbers(math.pow, lambda a, b: _float(a) ** _float(b), (2,))
    table[math.gcd] = functools.partial(_on_integers, math.gcd, _gcd)
    table[math.lcm] = functools.partial(_on_integers, math.lcm, _lcm)
    return table


def extreme(name: str, values: list[Any]) -> Any:
    """`min` or `max` as arithmetic, or None where the result's type would vary."""
    kinds = {value.__class__ for value in values}
    if kinds not in ({int}, {float}):
        return None
    return functools.reduce(functools.partial(_C.apply, name), values)
