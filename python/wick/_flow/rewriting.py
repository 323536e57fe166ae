"""Rewrites a function for capture, even if some rare path of it calls `locals()`."""

import ast
from collections.abc import Callable
from types import CodeType
from typing import NamedTuple, NoReturn

from wick._rewriter import compile_tree, original_tree, rewrite_code, rewrite_tree

_NAME = "_wick_frame"


class _Frame(NamedTuple):
    read: Callable[[], NoReturn]


def rewrite_for_capture(code: CodeType, on_locals: Callable[[], NoReturn]) -> CodeType:
    """Rewritten code has other variables, so it calls `on_locals` for `locals()`."""
    if "locals" not in code.co_names:
        return rewrite_code(code, "capture")
    tree = original_tree(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "locals":
            owner = ast.copy_location(ast.Name(_NAME, ast.Load()), node.func)
            node.func = ast.copy_location(
                ast.Attribute(owner, "read", ast.Load()), owner
            )
    tree = rewrite_tree(tree, "capture")
    return compile_tree(code, tree, {_NAME: _Frame(read=on_locals)})
