"""Tells whether text that is being formatted can only end up in a message.

Models format sizes into errors that they never raise, and into logs. Such text needs no
guard. Any other text could steer the model, as a key or in a comparison.
"""

import ast
import functools
import re
import sys
import traceback
from typing import Any

from wick._locations import at_instruction, is_users_own, is_wicks_own, syntax_of

_MESSAGE_CALL = re.compile(
    r"(^|_)(p?print|assert|check|warn|warning|debug|info|error|exception|critical|log)(_|$)"
)

_MODULE_CALL = "wick._recording", "call"
_Point = tuple[int, int]


def _takes_a_message(node: ast.AST) -> list[ast.AST]:
    """The parts of `node` that are shown to a person, and used for nothing else."""
    if isinstance(node, ast.Raise):
        return [node]
    if isinstance(node, ast.Assert) and node.msg:
        return [node.msg]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        callee = node.value.func
        name = getattr(callee, "attr", None) or getattr(callee, "id", "")
        return [node] if _MESSAGE_CALL.search(str(name)) else []
    return []


@functools.lru_cache(maxsize=64)
def _message_spans(tree: ast.AST) -> list[tuple[_Point, _Point]]:
    parts = [vars(part) for node in ast.walk(tree) for part in _takes_a_message(node)]
    return [
        ((p["lineno"], p["col_offset"]), (p["end_lineno"], p["end_col_offset"]))
        for p in parts
    ]


def is_formatting_a_message() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if module == "wick.operators" or (module, function) == _MODULE_CALL:
            break  # What calls a module or a side has not formatted the text.
        if is_wicks_own(frame.f_code.co_filename):
            continue
        place = at_instruction(frame.f_code, frame.f_lasti)
        point = place.line, place.column - 1
        spans = _message_spans(syntax_of(frame.f_code.co_filename))
        if any(start <= point < end for start, end in spans):
            return True
        # Further out lie the callers of the function that the text belongs to.
        if is_users_own(frame.f_code.co_filename):
            break
    return False


# Traced values that stand in text, to be filled in when a program raises.
_deferred: list[Any] = []
_MARK = "\N{OBJECT REPLACEMENT CHARACTER}"


def defer(value: Any, spec: str = "") -> str:
    _deferred.append([value, spec] if spec else value)
    return f"{_MARK}{len(_deferred) - 1}{_MARK}"


def split(text: str) -> list[Any]:
    """The pieces of a message: text, and what `defer` was given."""
    pieces = re.split(f"{_MARK}(\\d+){_MARK}", text)
    return [_deferred[int(p)] if i % 2 else p for i, p in enumerate(pieces) if p]


def forget_deferred() -> None:
    _deferred.clear()
