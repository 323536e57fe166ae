"""Lets a model draw from `random` or `numpy.random`, if the value decides nothing.

A draw gives an object that has no value. So if the model runs to its end, on all its
paths, it has not used one.
"""

import contextlib
import functools
import math
import operator
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from wick import _C
from wick._detours.redirection import attribute_redirected
from wick._locations import caller_location, is_plumbing

_Range = tuple[Any, Any]
_USES = "bool int float complex index hash array round trunc floor ceil neg pos abs"
_USES += " repr str format eq ne reduce_ex"
_ARITHMETIC = "add sub mul truediv floordiv mod divmod pow and or xor lshift rshift"


def _refuse(*_: Any, **__: Any) -> NoReturn:
    _C.refuse(
        "the model uses a number from `random` or `numpy.random`",
        "a program cannot draw from those generators",
        "use torch.rand or torch.randint; call model.eval() if it is training",
    )
    raise TypeError("this random number was drawn during a capture, and has no value")


class _Draw:
    """It can answer only a comparison that all values of its range would agree on."""

    _wick_service = True  # Snapshots leave it out.

    def __init__(self, kind: type, least: Any, most: Any) -> None:
        self._kind, self._ends = kind, (least, most)

    __class__ = property(lambda self: self._kind)

    def _compare(self, other: Any, test: Callable[[Any, Any], bool]) -> bool:
        if type(other) not in (int, float):
            _refuse()
        answers = {test(end, other) for end in self._ends}
        return answers.pop() if len(answers) == 1 else _refuse()


for _name in ("lt", "le", "gt", "ge"):
    _test = functools.partialmethod(_Draw._compare, test=getattr(operator, _name))
    setattr(_Draw, f"__{_name}__", _test)
for _name in (*_USES.split(), *(r + n for n in _ARITHMETIC.split() for r in ("", "r"))):
    setattr(_Draw, f"__{_name}__", _refuse)


def _unit() -> _Range:
    return 0.0, math.nextafter(1.0, 0.0)


def _between(low: Any = 0.0, high: Any = 1.0, /) -> _Range:
    return low, high


def _any(first: Any = 0, second: Any = 0, /) -> _Range:
    return -math.inf, math.inf


# The functions that give one number, with its type and its range.
_FUNCTIONS: dict[str, dict[str, tuple[type, Callable[..., _Range]]]] = {
    "random": {
        "random": (float, _unit),
        "uniform": (float, _between),
        "gauss": (float, _any),
        "normalvariate": (float, _any),
        "randint": (int, _between),
        "randrange": (int, _any),
    },
    "numpy.random": {
        "rand": (float, _unit),
        "random": (float, _unit),
        "random_sample": (float, _unit),
        "uniform": (float, _between),
        "normal": (float, _any),
        "randint": (int, _any),
    },
}


def _draw(kind: type, limits: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_one = not kwargs and len(args) <= limits.__code__.co_argcount
    is_plain = all(type(arg) in (int, float) for arg in args)
    if not (is_one and is_plain) or is_plumbing(caller_location().file):
        return original(*args, **kwargs)
    return _Draw(kind, *limits(*args))


def _skip_seeding(*_: Any, **__: Any) -> None:
    """It could matter only to a draw that is used."""


@contextlib.contextmanager
def without_values() -> Iterator[None]:
    """Any other draw moves its generator, which capture sees and refuses."""
    modules = {"random": random}
    if "numpy" in sys.modules:
        modules["numpy.random"] = sys.modules["numpy"].random
    with contextlib.ExitStack() as stack:
        for title, module in modules.items():
            stack.enter_context(attribute_redirected(module, "seed", _skip_seeding))
            for name, (kind, limits) in _FUNCTIONS[title].items():
                draw = functools.partial(_draw, kind, limits)
                stack.enter_context(attribute_redirected(module, name, draw))
        yield
