"""Runs source passes on text, and on the code of live functions.

The trees here are CPython's. Each is a module that ends in one `def` or lambda, after
the import of the operators if it needs them.
"""

import ast
import contextlib
import copy
import os
import warnings
from collections.abc import Iterator, Mapping
from types import CodeType

from wick import _C
from wick._code_objects import CodeMap, with_descendants
from wick._code_swaps import CodeSwaps, unswapped
from wick._errors import SourceError
from wick._function_compiler import compile_function, function_in
from wick._function_source import FunctionNode, NotRewritable, find_source

__all__ = [
    "CodeSwaps",
    "NotRewritable",
    "compile_text",
    "compile_tree",
    "is_rewritten",
    "original_text",
    "original_tree",
    "rewrite_code",
    "rewrite_source",
    "rewrite_tree",
    "rewritten_text",
]

_Range = tuple[int, int, int, int]

_results: CodeMap[dict[str, CodeType]] = CodeMap()
_rewritten: CodeMap[bool] = CodeMap()


def rewrite_source(
    text: str | bytes, pipeline: str | os.PathLike[str] = "control_flow"
) -> str:
    """Returns the Python source that a pipeline of source passes makes of `text`.

    Comments and layout are not kept.

    Args:
        text: A module. Bytes are decoded as their coding line says.
        pipeline: The name of a built-in pipeline or of a pass, the path of a `.txtpb`
            file, or a pipeline's text. "none" only parses and prints.

    Raises:
        SourceError: If `text` has a syntax error.
    """
    if not isinstance(text, str | bytes):
        raise TypeError(f"the source must be str or bytes, not {type(text).__name__}")
    return _C.rewrite_source(
        text.encode(errors="surrogatepass") if isinstance(text, str) else text,
        isinstance(text, str),
        "<source>",
        os.fsencode(pipeline),
        isinstance(pipeline, os.PathLike),
    ).decode()


def rewrite_code(code: CodeType, pipeline: str) -> CodeType:
    """Code that can take the place of `code`, and reports the user's own lines."""
    code = unswapped(code)
    results = _results.get(code)
    if results is None:
        results = _results[code] = {}
    if pipeline not in results:
        if is_rewritten(code):
            raise NotRewritable(f"{code.co_qualname} has been rewritten already")
        source = find_source(code)
        with _refusing(code):
            tree = _rewrite(source.file_text, source.node, pipeline)
            results[pipeline] = _mark(
                compile_function(code, source.class_name, tree, {})
            )
    return results[pipeline]


def is_rewritten(code: CodeType) -> bool:
    """Whether this module has compiled `code`, or the function that holds it."""
    return _rewritten.get(code) is not None


def original_text(code: CodeType) -> str:
    """The function alone, laid out as `rewritten_text` is, for a diff."""
    return rewritten_text(code, "none")


def rewritten_text(code: CodeType, pipeline: str) -> str:
    source = find_source(unswapped(code))
    with _refusing(code):
        return _run_passes(source.file_text, source.node, pipeline)[0]


def original_tree(code: CodeType) -> ast.Module:
    """A tree of the function that may be edited, with its positions in its file."""
    node = copy.deepcopy(find_source(unswapped(code)).node)
    if isinstance(node, ast.Lambda):
        return ast.Module([ast.copy_location(ast.Expr(node), node)], [])
    return ast.Module([node], [])


def rewrite_tree(tree: ast.Module, pipeline: str) -> ast.Module:
    """A rewritten copy of the tree, whose positions follow from those in `tree`."""
    text = ast.unparse(ast.fix_missing_locations(tree))
    reparsed = _parse(text)
    origins: dict[_Range, _Range] = {}
    _pair_ranges(reparsed, tree, origins)
    result = _rewrite(text, function_in(reparsed), pipeline)
    starts = {key[:2]: origin[:2] * 2 for key, origin in origins.items()}
    for node in ast.walk(result):
        if hasattr(node, "lineno"):
            place = _range_of(node)
            is_empty = place[:2] == place[2:]
            origin = starts.get(place[:2]) if is_empty else origins.get(place)
            _move(node, origin or _range_of(function_in(tree)))
    return result


def compile_tree(
    code: CodeType, tree: ast.Module, modules: Mapping[str, object] | None = None
) -> CodeType:
    """Compiles a tree as `rewrite_code` does, in the place of `code`.

    Args:
        code: Gives the names, the file, the free variables and the class.
        tree: Has positions in the file of `code`. Decorators and defaults are ignored.
        modules: Hashable objects whose attributes it uses as `name.attribute`, beside
            the operators. They are bound without touching the function's globals.
    """
    code = unswapped(code)
    class_name = find_source(code).class_name
    with _refusing(code):
        tree = ast.fix_missing_locations(copy.deepcopy(tree))
        return _mark(compile_function(code, class_name, tree, modules or {}))


def compile_text(
    code: CodeType,
    text: str,
    filename: str,
    modules: Mapping[str, object] | None = None,
) -> CodeType:
    """The same for text such as `rewritten_text` gives. Its lines are `filename`'s."""
    code = unswapped(code)
    class_name = find_source(code).class_name
    with _refusing(code):
        tree = _parse(text)
        first_line = function_in(tree).lineno
        moved = code.replace(co_filename=filename, co_firstlineno=first_line)
        return _mark(compile_function(moved, class_name, tree, modules or {}))


@contextlib.contextmanager
def _refusing(code: CodeType) -> Iterator[None]:
    try:
        yield
    except (SyntaxError, RecursionError, MemoryError) as error:
        # CPython's parser reports too deep a nesting as a MemoryError.
        reason = error.msg if isinstance(error, SourceError) else error
        raise NotRewritable(
            f"{code.co_qualname} does not compile once it is rewritten: {reason}"
        ) from error


def _mark(code: CodeType) -> CodeType:
    for part in with_descendants(code):
        _rewritten[part] = True
    return code


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def _run_passes(
    text: str, function: FunctionNode, pipeline: str
) -> tuple[str, dict[_Range, _Range]]:
    line, column = function.lineno, function.col_offset
    result = _C.rewrite_function(text, "<source>", line, column, pipeline)
    if result is None:
        raise NotRewritable(f"wick finds no function on line {line}")
    return result


def _rewrite(text: str, function: FunctionNode, pipeline: str) -> ast.Module:
    """The rewritten function, with the positions that its parts have in `text`."""
    printed, origins = _run_passes(text, function, pipeline)
    tree = _parse(printed)
    pending: list[tuple[ast.AST, _Range]] = [(tree, _range_of(function))]
    while pending:
        node, origin = pending.pop()
        if hasattr(node, "lineno"):
            origin = origins.get(_printed_range(node), origin)
            _move(node, origin)
        pending.extend((child, origin) for child in ast.iter_child_nodes(node))
    return tree


def _printed_range(node: ast.AST) -> _Range:
    if not isinstance(node, ast.stmt | ast.ExceptHandler):
        return _range_of(node)
    line = (getattr(node, "decorator_list", None) or [node])[0].lineno
    return line, 0, line, 0


_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")


def _range_of(node: ast.AST) -> _Range:
    line, column, end_line, end_column = (getattr(node, name) for name in _POSITION)
    return line, column, end_line, end_column


def _move(node: ast.AST, place: _Range) -> None:
    vars(node).update(zip(_POSITION, place, strict=True))


def _pair_ranges(new: ast.AST, old: ast.AST, origins: dict[_Range, _Range]) -> None:
    """Maps the ranges of a tree that was printed and parsed again to the first's."""
    if hasattr(new, "lineno") and hasattr(old, "lineno"):
        origins[_range_of(new)] = _range_of(old)
    for pair in zip(ast.iter_child_nodes(new), ast.iter_child_nodes(old), strict=False):
        _pair_ranges(*pair, origins)
