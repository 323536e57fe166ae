"""Compiles a function's syntax tree so that it can take the place of its code."""

import ast
import inspect
import sys
from collections.abc import Mapping
from types import CodeType
from typing import Any

from wick import _comprehension_names, operators
from wick._code_objects import children, definition_sites
from wick._function_source import FunctionNode, NotRewritable, compile_like

# No identifier, so that it can hide none of the user's names.
_HIDDEN_NAME = "@function"


def function_in(module: ast.Module) -> FunctionNode:
    """The `def` or lambda that is the module's last statement."""
    last: ast.AST | None = module.body[-1] if module.body else None
    if isinstance(last, ast.Expr):
        last = last.value
    if not isinstance(last, FunctionNode):
        raise NotRewritable("the text does not end in a function")
    return last


def _operator_names(module: ast.Module) -> list[str]:
    return [
        alias.asname
        for statement in module.body
        if isinstance(statement, ast.Import)
        for alias in statement.names
        if alias.name == operators.__name__ and alias.asname
    ]


def _bind(function: FunctionNode, values: Mapping[str, object]) -> dict[str, object]:
    """Turns `name.attribute` into an attribute of a placeholder for the value."""
    placeholders = {name: f"<wick binds {name} here>" for name in values}
    for node in ast.walk(function):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            placeholder = placeholders.get(node.value.id)
            if placeholder is not None:
                node.value = ast.copy_location(ast.Constant(placeholder), node.value)
    return {placeholders[name]: value for name, value in values.items()}


def _strip_header(function: FunctionNode, code: CodeType) -> None:
    """Removes what runs when the function is defined, which is no part of its code."""
    parameters = function.args
    parameters.defaults = []
    parameters.kw_defaults = [None] * len(parameters.kwonlyargs)
    for parameter in ast.walk(parameters):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    if isinstance(function, ast.Lambda):
        return
    function.name, function.returns = _HIDDEN_NAME, None
    vars(function)["type_params"] = []  # Those that it uses are free variables.
    # The first decorator gives the code its first line.
    line = code.co_firstlineno
    function.decorator_list = [
        ast.Constant(None, lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)
    ]
    if code.co_freevars:  # Even those that the new text has no use for.
        declaration = ast.Nonlocal(list(code.co_freevars))
        after_docstring = ast.get_docstring(function, clean=False) is not None
        function.body.insert(after_docstring, ast.copy_location(declaration, function))


def _in_context(
    function: FunctionNode, code: CodeType, class_name: str | None
) -> ast.Module:
    """Inside a function that has its free variables, inside its class."""
    outer: Any = ast.parse("def outer(): pass").body[0]
    outer.args.args = [ast.arg(name) for name in code.co_freevars]
    outer.body = [ast.Expr(function) if isinstance(function, ast.Lambda) else function]
    if class_name is not None:
        outer = ast.ClassDef(class_name, [], [], [outer], [])
    return ast.fix_missing_locations(ast.Module([outer], []))


def _finish(
    code: CodeType, name: str, qualname: str, bound: Mapping[str, object]
) -> CodeType:
    """Renames the code and all that it holds, and fills in the placeholders."""
    sites = definition_sites(code)
    is_class_body = not code.co_flags & inspect.CO_OPTIMIZED

    def finished(constant: object) -> object:
        if isinstance(constant, str):
            is_own_name = is_class_body and constant == code.co_qualname
            return qualname if is_own_name else bound.get(constant, constant)
        if not isinstance(constant, CodeType):
            return constant
        site = sites.get(id(constant))
        # The passes give the functions that they make an empty range.
        if site and site.col_offset is not None and site[::2] == site[1::2]:
            return _finish(constant, name, qualname, bound)
        inner = constant.co_qualname
        if inner.startswith(code.co_qualname + "."):
            inner = qualname + inner.removeprefix(code.co_qualname)
        return _finish(constant, constant.co_name, inner, bound)

    constants = tuple(map(finished, code.co_consts))
    return code.replace(co_name=name, co_qualname=qualname, co_consts=constants)


def compile_function(
    code: CodeType,
    class_name: str | None,
    module: ast.Module,
    modules: Mapping[str, object],
) -> CodeType:
    """Uses up `module`. The result takes its file name and first line from `code`."""
    function = function_in(module)
    bound = _bind(
        function, {**dict.fromkeys(_operator_names(module), operators), **modules}
    )
    _strip_header(function, code)
    if sys.version_info >= (3, 12):
        _comprehension_names.separate(function)
    compiled: CodeType = compile_like(code, _in_context(function, code, class_name))
    for _ in range(2 if class_name is None else 3):
        (compiled,) = children(compiled)
    if compiled.co_freevars != code.co_freevars:
        raise NotRewritable(
            f"the new text of {code.co_qualname} has other free variables"
        )
    flags = compiled.co_flags & ~inspect.CO_NESTED | code.co_flags & inspect.CO_NESTED
    compiled = compiled.replace(co_flags=flags)
    return _finish(compiled, code.co_name, code.co_qualname, bound)
