"""Tells whether text that is being formatted can only end up in a message.

Models format sizes into errors that they never raise, and into logs. Such text needs no
guard. Any other text could steer the model, as a key or in a comparison.
"""

import ast
import collections
import functools
import re
import sys
import traceback
from types import FrameType
from typing import Any

from wick._locations import at_instruction, is_users_own, is_wicks_own, syntax_of
from wick._message_calls import callee_named_for_messages, only_shows

_MODULE_CALL = "wick._recording", "call"
_Point = tuple[int, int]


def _takes_a_message(node: ast.AST) -> list[ast.AST]:
    """The parts of `node` that are shown to a person, and used for nothing else."""
    if isinstance(node, ast.Raise):
        return [node]
    if isinstance(node, ast.Assert) and node.msg:
        return [node.msg]
    return [node] if callee_named_for_messages(node) else []


@functools.lru_cache(maxsize=64)
def _functions_in(tree: ast.AST) -> list[ast.FunctionDef]:
    """An inner one comes after those around it."""
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def _assigned_name(node: ast.AST) -> str | None:
    targets = node.targets if isinstance(node, ast.Assign) else []
    if isinstance(node, ast.AugAssign | ast.AnnAssign):
        targets = [node.target]
    return (
        targets[0].id
        if len(targets) == 1 and isinstance(targets[0], ast.Name)
        else None
    )


def _pieces_of_text(value: ast.AST | None) -> list[ast.AST]:
    """The parts that `value` only joins, so that they end up in it as they are."""
    if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add):
        return _pieces_of_text(value.left) + _pieces_of_text(value.right)
    return [value] if isinstance(value, ast.JoinedStr | ast.Name) else []


def _kept_for_messages(function: ast.AST, messages: list[ast.AST]) -> list[ast.AST]:
    """Text that goes into local variables which nothing but messages read."""
    nodes = list(ast.walk(function))
    pieces: dict[str, list[ast.AST]] = collections.defaultdict(list)
    for node in nodes:
        if name := _assigned_name(node):
            pieces[name] += _pieces_of_text(vars(node)["value"])
    shared = [n.names for n in nodes if isinstance(n, ast.Global | ast.Nonlocal)]
    names = {n for n, own in pieces.items() if own}.difference(*shared)
    reads = [n for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Load]
    if any(read.id in ("locals", "vars", "eval", "exec") for read in reads):
        return []
    while True:
        kept = [piece for name in names for piece in pieces[name]]
        shown = {id(node) for part in (*messages, *kept) for node in ast.walk(part)}
        used = {read.id for read in reads if id(read) not in shown}
        if names.isdisjoint(used):
            return kept
        names -= used


@functools.lru_cache(maxsize=1024)
def _scope_at(tree: ast.AST, line: int) -> tuple[ast.AST, list[ast.AST]]:
    """The function around a line, and the parts of it that seem to be messages."""
    around = [
        function
        for function in _functions_in(tree)
        if function.lineno <= line <= (function.end_lineno or 0)
    ]
    scope = around[-1] if around else tree
    return scope, [part for node in ast.walk(scope) for part in _takes_a_message(node)]


@functools.lru_cache(maxsize=1024)
def _spans(scope: ast.AST, *shown: ast.AST) -> list[tuple[_Point, _Point]]:
    messages = list(shown)
    is_function = isinstance(scope, ast.FunctionDef)
    kept = _kept_for_messages(scope, messages) if is_function else []
    parts = map(vars, messages + kept)
    return [
        ((p["lineno"], p["col_offset"]), (p["end_lineno"], p["end_col_offset"]))
        for p in parts
    ]


def _message_spans(frame: FrameType, line: int) -> list[tuple[_Point, _Point]]:
    scope, parts = _scope_at(syntax_of(frame.f_code.co_filename), line)
    names = collections.ChainMap(frame.f_locals, frame.f_globals)
    callees = [(part, callee_named_for_messages(part)) for part in parts]
    return _spans(scope, *[p for p, f in callees if f is None or only_shows(f, names)])


def is_formatting_a_message() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if module == "wick.operators" or (module, function) == _MODULE_CALL:
            break  # What calls a module or a side has not formatted the text.
        if is_wicks_own(frame.f_code.co_filename):
            continue
        place = at_instruction(frame.f_code, frame.f_lasti)
        point = place.line, place.column - 1
        spans = _message_spans(frame, place.line)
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
