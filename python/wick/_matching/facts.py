"""What is known of one value, in a form that can be compared and shown."""

import enum
import hashlib
import os
import re
import types
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch

_PLAIN = {type(None), bool, int, float, complex, str, bytes, range, re.Pattern}
_PLAIN |= {types.EllipsisType, types.NotImplementedType, torch.Size, torch.finfo}
_PLAIN |= {torch.dtype, torch.device, torch.layout, torch.memory_format}


class Identity:
    """Equal for one object alone. It keeps that alive only if it has to."""

    __slots__ = ("_get",)

    def __init__(self, value: Any) -> None:
        try:
            self._get: Any = weakref.ref(value)
        except TypeError:
            self._get = lambda: value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Identity):
            return False
        return self._get() is other._get() is not None


class Code(NamedTuple):
    code: types.CodeType
    scope: int  # The id of its globals.


class Fact(NamedTuple):
    text: str
    detail: Identity | Code | bytes | None = None


def plain_text(value: Any) -> str | None:
    """For an immutable value that its text tells apart from all others."""
    kind = type(value)
    if kind in _PLAIN:
        return repr(value)
    if issubclass(kind, enum.Enum):
        return f"{kind.__qualname__}.{value.name} = {value.value!r}"
    if kind.__module__ in ("numpy", "numpy.dtypes") and kind.__name__ != "ndarray":
        return repr(value) if isinstance(value, Hashable) else None
    if kind not in (tuple, frozenset, slice):
        return None
    parts = (value.start, value.stop, value.step) if kind is slice else value
    texts = [plain_text(part) or "" for part in parts]
    if not all(texts):
        return None
    name = "" if kind is tuple else kind.__name__
    return f"{name}({', '.join(sorted(texts) if kind is frozenset else texts)})"


def _portable_code(code: types.CodeType) -> Any:
    constants = [
        _portable_code(c) if isinstance(c, types.CodeType) else plain_text(c)
        for c in code.co_consts
    ]
    return code.co_code, code.co_names, code.co_exceptiontable, constants


def digest(facts: list[tuple[str, Fact]]) -> str:
    """The same in another process, unless a fact rests on an object's identity."""
    parts: list[Any] = []
    for label, (text, detail) in facts:
        if isinstance(detail, Identity):
            detail = os.urandom(16)
        is_code = isinstance(detail, Code)
        parts.append((label, text, _portable_code(detail.code) if is_code else detail))  # type: ignore[union-attr]
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def _shortened(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


def find_difference(before: dict[str, Fact], now: dict[str, Fact]) -> str | None:
    if before == now:
        return None
    for label, old in before.items():
        new = now.get(label)
        if new is None:
            return f"{label} is gone"
        if new.text != old.text:
            return f"{label} is {_shortened(new.text)}, and was {_shortened(old.text)}"
        if new != old:
            is_data = isinstance(new.detail, bytes)
            return f"{label} {'holds other numbers' if is_data else 'was replaced'}"
    return f"{next(label for label in now if label not in before)} is new"
