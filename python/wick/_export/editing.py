"""Edits a function's tree before and after the source passes."""

import ast
import contextlib
import dataclasses
import itertools
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import torch

from wick import _rewriter
from wick._bytecode import instructions_of
from wick._code_objects import with_descendants
from wick._export.tracing import AsWritten, Tracing
from wick._semantics import current, using

PIPELINE = "capture"  # "control_flow" lacks the operators `function` and `read`.

Filter = Callable[[ast.stmt], bool]
Rewriter = Callable[[ast.stmt], ast.stmt | list[ast.stmt] | None]

_CONTROL_FLOW = (ast.If, ast.While, ast.For, ast.Match, ast.Assert)
_STATEMENT_OPERATORS = ("if_", "while_", "for_")
_THIS_MODULE = "_wick_export"


@dataclasses.dataclass(frozen=True)
class Options:
    filter: Filter | None = None
    pre_rewriter: Rewriter | None = None
    post_rewriter: Rewriter | None = None


@contextlib.contextmanager
def as_written() -> Iterator[None]:
    """Rewritten code runs a statement that the filter rejected inside this."""
    with using(AsWritten(current())):
        yield


def is_(a: Any, b: Any) -> Any:
    semantics = current()
    return semantics.identical(a, b) if isinstance(semantics, Tracing) else a is b


def is_not(a: Any, b: Any) -> Any:
    return torch.sym_not(is_(a, b))


def _compares_identity(code: CodeType) -> bool:
    return any(
        after.opname == "IS_OP"
        and (before.opname, before.argval) != ("LOAD_CONST", None)
        for part in with_descendants(code)
        for before, after in itertools.pairwise(instructions_of(part))
    )


class _Identities(ast.NodeTransformer):
    """A symbolic bool is never `True`, and a tensor from a subgraph is always new."""

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Compare(_, _, [ast.Constant(None)]):
                return node
            case ast.Compare(left, [ast.Is() | ast.IsNot() as operator], [right]):
                name = "is_" if isinstance(operator, ast.Is) else "is_not"
                function = ast.Attribute(
                    ast.Name(_THIS_MODULE, ast.Load()), name, ast.Load()
                )
                return ast.copy_location(ast.Call(function, [left, right], []), node)
        return node


def _edited(rewriter: Rewriter | None, statement: ast.stmt) -> list[ast.stmt]:
    result = (rewriter(statement) if rewriter else None) or statement
    statements = result if isinstance(result, list) else [result]
    for each in statements:
        if not isinstance(each, ast.stmt):
            kind = type(each).__name__
            raise TypeError(f"a rewriter must return statements or None, not {kind}")
        if not hasattr(each, "lineno"):
            ast.copy_location(each, statement)
    return statements


class _Picker(ast.NodeTransformer):
    def __init__(self, options: Options) -> None:
        self._options = options

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, _CONTROL_FLOW):
            return self.generic_visit(node)
        if self._options.filter is None or self._options.filter(node):
            return [*map(self.generic_visit, _edited(self._options.pre_rewriter, node))]
        scope = ast.parse(f"with {_THIS_MODULE}.as_written(): pass").body[0]
        for part in ast.walk(scope):
            ast.copy_location(part, node)
        vars(scope)["body"] = [node]
        return scope


def _operator_call(node: ast.AST) -> ast.Call | None:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(module), name)) as call):
            is_operator = module.startswith("_wick") and name in _STATEMENT_OPERATORS
            return call if is_operator else None
    return None


class _Finisher(ast.NodeTransformer):
    """Edits each call of an operator, and the functions that hold its parts."""

    def __init__(self, rewriter: Rewriter, tree: ast.Module) -> None:
        self._rewriter = rewriter
        calls = filter(None, map(_operator_call, ast.walk(tree)))
        self._parts = {
            a.id for c in calls for a in c.args[1:] if isinstance(a, ast.Name)
        }

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.With) and _THIS_MODULE in ast.dump(node.items[0]):
            return node
        self.generic_visit(node)
        is_part = isinstance(node, ast.FunctionDef) and node.name in self._parts
        if isinstance(node, ast.stmt) and (is_part or _operator_call(node)):
            return _edited(self._rewriter, node)
        return node


def rewrite(code: CodeType, options: Options) -> tuple[CodeType, Callable[[], str]]:
    """The code that stands in for `code`, and a way to get its text."""
    if options == Options():
        rewritten = _rewriter.rewrite_code(code, PIPELINE)
        if not _compares_identity(rewritten):
            return rewritten, lambda: _rewriter.rewritten_text(code, PIPELINE)
    picked = _Picker(options).visit(_rewriter.original_tree(code))
    tree = _Identities().visit(_rewriter.rewrite_tree(picked, PIPELINE))
    if options.post_rewriter is not None:
        tree = _Finisher(options.post_rewriter, tree).visit(tree)
    rewritten = _rewriter.compile_tree(
        code, tree, {_THIS_MODULE: sys.modules[__name__]}
    )
    return rewritten, lambda: ast.unparse(ast.fix_missing_locations(tree)) + "\n"
