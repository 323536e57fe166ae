"""Reads bytecode in one vocabulary, that of Python 3.11, whichever Python runs."""

import dis
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

# From 3.12 on, the lowest bit of LOAD_ATTR's argument says whether it is a method.
ATTRIBUTE_SHIFT = int(sys.version_info >= (3, 12))

_WITHOUT_MEANING = {"EXTENDED_ARG", "PUSH_NULL"}
_RENAMED = {
    "BINARY_SLICE": "BINARY_SUBSCR",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_SUPER_ATTR": "LOAD_ATTR",
    "STORE_SLICE": "STORE_SUBSCR",
}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}


class Instruction(NamedTuple):
    """As in `dis`. Where Python has fused two, they share an offset."""

    opname: str
    argval: Any
    argrepr: str
    offset: int
    positions: dis.Positions | None


def instructions_of(code: CodeType) -> Iterator[Instruction]:
    for step in dis.get_instructions(code):
        name = step.opname
        if name in _WITHOUT_MEANING:
            continue
        if name in _PAIRS:
            parts = list(zip(_PAIRS[name], step.argval, strict=True))
        elif name == "RETURN_CONST":
            parts = [("LOAD_CONST", step.argval), ("RETURN_VALUE", None)]
        elif name == "LOAD_ATTR" and (step.arg or 0) & ATTRIBUTE_SHIFT:
            parts = [("LOAD_METHOD", step.argval)]
        else:
            parts = [(_RENAMED.get(name, name), step.argval)]
        for own, value in parts:
            yield Instruction(own, value, step.argrepr, step.offset, step.positions)
