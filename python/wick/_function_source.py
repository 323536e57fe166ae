"""Finds the source of a code object, and checks that it is still that code's."""

import __future__

import ast
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from wick._bytecode import instructions_of
from wick._code_objects import with_descendants

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class NotRewritable(Exception):
    """The message tells the user why."""


class FunctionSource(NamedTuple):
    file_text: str
    node: FunctionNode  # Shared, so it must not be changed.
    class_name: str | None  # Of the class that mangles its private names.


def compile_like(code: CodeType, source: ast.Module) -> CodeType:
    """Compiles with the file name and the `__future__` features of `code`."""
    flags = code.co_flags & __future__.annotations.compiler_flag
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # Notebooks do.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The user has had them once.
        compiled: CodeType = compile(
            source, code.co_filename, "exec", flags, dont_inherit=True
        )
    return compiled


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    decorators = getattr(node, "decorator_list", None)
    return decorators[0].lineno if decorators else node.lineno


class _File:
    def __init__(self, text: str) -> None:
        self.text = text
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.module = ast.parse(text)
        self._compiled: dict[int, CodeType] = {}

    def functions_at(self, line: int) -> Iterator[FunctionSource]:
        pending: list[tuple[ast.AST, str | None]] = [(self.module, None)]
        while pending:
            node, owner = pending.pop()
            if isinstance(node, FunctionNode) and _first_line(node) == line:
                yield FunctionSource(self.text, node, owner)
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.stmt):
                    pending.append((child, owner))
                elif _first_line(child) <= line <= (child.end_lineno or line):
                    inner = node.name if isinstance(node, ast.ClassDef) else owner
                    pending.append((child, inner))

    def fresh_versions(self, code: CodeType) -> Iterator[CodeType]:
        """What the text gives today for the functions that start where `code` does."""
        line = code.co_firstlineno
        for module in self._compilations(code):
            for fresh in with_descendants(module):
                if (fresh.co_name, fresh.co_firstlineno) == (code.co_name, line):
                    yield fresh

    def _compilations(self, code: CodeType) -> Iterator[CodeType]:
        features = code.co_flags & __future__.annotations.compiler_flag
        if features not in self._compiled:
            self._compiled[features] = compile_like(code, self.module)
        yield self._compiled[features]
        # A notebook compiles each statement alone, which can give other bytecode.
        for statement in self.module.body:
            last_line = statement.end_lineno or statement.lineno
            if _first_line(statement) <= code.co_firstlineno <= last_line:
                yield compile_like(code, ast.Module([statement], []))


_parse = functools.lru_cache(maxsize=16)(_File)


def _runs_in(code: CodeType, body: ast.expr) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return any(
        start <= (line, column) and (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if column is not None
    )


def _choose(code: CodeType, found: list[FunctionSource]) -> FunctionSource | None:
    found = [f for f in found if getattr(f.node, "name", "<lambda>") == code.co_name]
    if len(found) > 1:  # Lambdas on one line. Of nested ones, the last is innermost.
        found = [
            source
            for source in found
            if isinstance(source.node, ast.Lambda) and _runs_in(code, source.node.body)
        ]
    return max(found, key=lambda source: source.node.col_offset, default=None)


_WITH_OPERAND = {
    dis.opname[number]
    for number in (*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree)
}
_WITH_OPERAND |= {"BINARY_OP", "COMPARE_OP", "LOAD_METHOD"}


def _operands(code: CodeType, skipped_lines: set[int]) -> set[object]:
    return {
        (instruction.opname, repr(instruction.argval), instruction.positions)
        for part in with_descendants(code)
        for instruction in instructions_of(part)
        if instruction.opname in _WITH_OPERAND
        and not isinstance(instruction.argval, CodeType | frozenset | None)
        and instruction.positions is not None
        and instruction.positions.lineno not in skipped_lines
        and instruction.positions.lineno is not None
    }


def _global_names(code: CodeType) -> set[str]:
    return {name for part in with_descendants(code) for name in part.co_names}


def _is_current(code: CodeType, file: _File, node: FunctionNode) -> bool:
    if code in file.fresh_versions(code):
        return True
    names = _global_names(code)
    if "@pytest_ar" not in names:
        return False
    # pytest has compiled the `assert` statements in its own way.
    lines = {
        line
        for check in ast.walk(node)
        if isinstance(check, ast.Assert)
        for line in range(check.lineno, (check.end_lineno or check.lineno) + 1)
    }
    return any(
        _operands(fresh, lines) == _operands(code, lines)
        and _global_names(fresh) <= names
        for fresh in file.fresh_versions(code)
    )


def _search(code: CodeType, text: str) -> FunctionSource | None:
    try:
        file = _parse(text)
        source = _choose(code, list(file.functions_at(code.co_firstlineno)))
        return source if source and _is_current(code, file, source.node) else None
    except (SyntaxError, ValueError):
        return None


def find_source(code: CodeType) -> FunctionSource:
    name, file = code.co_qualname, code.co_filename
    if code.co_name.startswith("<") and code.co_name != "<lambda>":
        raise NotRewritable(f"{name} is no function")
    text = "".join(linecache.getlines(file))
    if text and (source := _search(code, text)):
        return source
    linecache.checkcache(file)  # The module may have been reloaded.
    text = "".join(linecache.getlines(file))
    if not text:
        raise NotRewritable(f"the source of {name} is not available ({file})")
    if source := _search(code, text):
        return source
    raise NotRewritable(
        f"{name} does not match its source in {file}, "
        "which may have changed since it was imported"
    )
