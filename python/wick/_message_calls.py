"""Tells whether a call only shows the text that it is given."""

import ast
import builtins
import functools
import inspect
import re
import types
from collections.abc import Mapping
from typing import Any

from wick._locations import is_users_own, syntax_of

_NAME = re.compile(
    r"(^|_)(p?print|assert|check|warn|warning|debug|info|error|exception|critical|log)(_|$)"
)
_LOGGER_METHODS = ("debug", "info", "warning", "error", "exception", "critical")
_MAX_DEPTH = 4

Names = Mapping[str, Any]


def _name_of(callee: ast.expr) -> str:
    return str(getattr(callee, "attr", None) or getattr(callee, "id", ""))


def callee_named_for_messages(node: ast.AST) -> ast.expr | None:
    """If `node` is a statement that calls something with such a name."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return node.value.func if _NAME.search(_name_of(node.value.func)) else None
    return None


def _resolve(expression: ast.expr, names: Names) -> Any:
    """Runs none of the model's code. None if that does not show it."""
    if not isinstance(expression, ast.Attribute):
        name = getattr(expression, "id", "")
        return names.get(name, vars(builtins).get(name))
    owner = _resolve(expression.value, names)
    children = inspect.getattr_static(owner, "_modules", {})
    found = inspect.getattr_static(
        owner, expression.attr, children.get(expression.attr)
    )
    is_method = type(found) is types.FunctionType and not inspect.ismodule(owner)
    is_method &= inspect.getattr_static(type(owner), expression.attr, None) is found
    return types.MethodType(found, owner) if is_method else found


def _keeps_nothing(node: ast.AST, names: Names, depth: int) -> bool:
    """For any one node of a function's body."""
    if isinstance(node, ast.Expr) and not isinstance(node.value, ast.Constant):
        callee = callee_named_for_messages(node)
        return callee is not None and only_shows(callee, names, depth + 1)
    if isinstance(node, ast.Attribute | ast.Subscript):
        return isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.Return):
        return not isinstance(node.value, ast.Call)
    return not isinstance(node, ast.Global | ast.Nonlocal | ast.AugAssign | ast.Lambda)


def only_shows(callee: ast.expr, names: Names, depth: int = 0) -> bool:
    """A library's function is taken at its name, and the user's own is read."""
    called = _resolve(callee, names)
    if called is None:
        return _name_of(callee) in _LOGGER_METHODS
    while isinstance(called, functools.partial):
        called = called.func
    if isinstance(called, types.BuiltinFunctionType):
        # Not a container's method, such as an `append` under another name.
        return called.__self__ is None or inspect.ismodule(called.__self__)
    owner = getattr(called, "__self__", None)
    function = getattr(called, "__func__", called)
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return False
    if not is_users_own(code.co_filename):
        return True
    own = dict(inspect.unwrap(function).__globals__)
    if owner is not None:
        own |= dict.fromkeys(code.co_varnames[:1], owner)
    for node in ast.walk(syntax_of(code.co_filename)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = node.decorator_list[0] if node.decorator_list else node
            if first.lineno == code.co_firstlineno and depth < _MAX_DEPTH:
                return all(_keeps_nothing(n, own, depth) for n in ast.walk(node))
    return False
