"""Turns a generator inside out, so that its loops and branches can be recorded.

Its function is compiled again with a call of the consumer's body for each `yield`. The
two then run in the same order as before, but nothing is left suspended.
"""

import ast
import gc
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, GeneratorType
from typing import Any

from wick._code_objects import CodeMap
from wick._flow.frames import model_frames, named_by
from wick._function_compiler import function_in
from wick._locations import syntax_of
from wick._rewriter import (
    NotRewritable,
    compile_tree,
    is_rewritten,
    original_tree,
    rewrite_tree,
)
from wick._semantics import Thunk, current

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_TAKE = "_wick_take(_)"
_TAKE_OR_END = f"{_TAKE}\nif _wick_stop(): return"

_compiled: CodeMap[dict[bool, CodeType | None]] = CodeMap()


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _own_nodes(child)


def _yields_in(node: ast.AST) -> list[ast.AST]:
    return [n for n in _own_nodes(node) if isinstance(n, ast.Yield | ast.YieldFrom)]


def _placed(text: str, place: ast.AST, value: ast.expr) -> list[ast.stmt]:
    """The statements of `text` at that place, with `value` for the first `_`."""
    module = ast.parse(text)
    for node in ast.walk(module):
        ast.copy_location(node, place)
    first: Any = module.body[0]
    if isinstance(first, ast.For):
        first.iter = value
    else:
        first.value.args = [value]
    return module.body


class _Inversion(ast.NodeTransformer):
    def __init__(self, can_stop: bool) -> None:
        self._take = _TAKE_OR_END if can_stop else _TAKE

    def visit(self, node: ast.AST) -> Any:
        given = node.value if isinstance(node, ast.Expr) else None
        if isinstance(given, ast.Yield):
            return _placed(self._take, node, given.value or ast.Constant(None))
        if isinstance(given, ast.YieldFrom):
            body = self._take.replace("(_)", "(_wick_item)").replace("\n", "\n ")
            return _placed(f"for _wick_item in _:\n {body}", node, given.value)
        return node if isinstance(node, _SCOPES) else self.generic_visit(node)


def _parameters_of(code: CodeType) -> tuple[str, ...]:
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    count = code.co_argcount + code.co_kwonlyargcount + starred.bit_count()
    return code.co_varnames[:count]


def _invert(code: CodeType, can_stop: bool) -> CodeType | None:
    tree = original_tree(code)
    function = function_in(tree)
    # Such a handler would now catch the consumer's errors too.
    handlers = [n for n in _own_nodes(function) if getattr(n, "handlers", None)]
    if isinstance(function, ast.Lambda) or any(map(_yields_in, handlers)):
        return None
    _Inversion(can_stop).generic_visit(function)
    if _yields_in(function):  # The generator takes values that are sent to it.
        return None
    names = *_parameters_of(code), "_wick_take", "_wick_stop"
    function.args = ast.arguments([], list(map(ast.arg, names)), None, [], [], None, [])
    return compile_tree(code, rewrite_tree(tree, "capture"))


def _inverted_code(generator: Any, can_stop: bool) -> CodeType | None:
    explorer = getattr(current(), "explorer", None)
    if (
        type(generator) is not GeneratorType
        or explorer is None
        or not is_rewritten(generator.gi_code)  # It has never asked anything.
        or inspect.getgeneratorstate(generator) != inspect.GEN_CREATED
    ):
        return None
    code = explorer.plan.original_of(generator.gi_code)
    versions = _compiled.get(code)
    if versions is None:
        versions = _compiled[code] = {}
    if can_stop not in versions:
        try:
            versions[can_stop] = _invert(code, can_stop)
        except NotRewritable:
            versions[can_stop] = None
    return versions[can_stop]


def can_be_inverted(generator: Any) -> bool:
    return _inverted_code(generator, False) is not None


def _is_made_for_the_loop(generator: Any) -> bool:
    """Whether nothing can resume the generator after the running loop has left it."""
    semantics: Any = current()
    frame = next(model_frames(semantics.explorer.locator.entry))
    sources = [
        node.iter if isinstance(node, ast.For) else node.value
        for node in ast.walk(syntax_of(frame.f_code.co_filename))
        if isinstance(node, ast.For | ast.YieldFrom) and node.lineno == frame.f_lineno
    ]
    while len(sources) == 1 and isinstance(sources[0], ast.Call):
        if ast.unparse(sources[0].func) != "enumerate":
            called = named_by(sources[0].func, frame)
            called = getattr(called, "__func__", called)
            return getattr(called, "__code__", None) is generator.gi_code
        sources = sources[0].args[:1]
    return False


def inverted(
    generator: Any, stop: Thunk | None
) -> Callable[[Callable[[Any], None]], None] | None:
    """Uses up the generator, and returns what gives its items to a loop's body."""
    code = _inverted_code(generator, stop is not None)
    if code is None or (stop is not None and not _is_made_for_the_loop(generator)):
        return None
    own = generator.gi_code
    frame = generator.gi_frame
    parts = gc.get_referents(generator, frame)
    functions = [part for part in parts if type(part) is FunctionType]
    maker = next((f for f in functions if f.__code__ is own), None)
    if maker is None:
        return None
    variables = frame.f_locals
    arguments = [variables[name] for name in _parameters_of(own)]
    generator.close()
    function = FunctionType(code, maker.__globals__, None, None, maker.__closure__)
    return lambda body: function(*arguments, body, stop)
