"""What the model's running frames say about a question or an exception."""

import ast
import functools
import inspect
import itertools
import linecache
from collections.abc import Iterator
from types import CodeType, FrameType, TracebackType
from typing import Any

from wick._bytecode import Instruction, instructions_of
from wick._locations import is_plumbing, is_wicks_own, running_frames, syntax_of


def model_frames(entry: CodeType) -> Iterator[FrameType]:
    """From the innermost, up to `entry` and without wick's own."""
    for frame in running_frames():
        if frame.f_code is entry:
            return
        if not is_wicks_own(frame.f_code.co_filename):
            yield frame


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[Instruction]:
    return list(instructions_of(code))


def instructions_from(code: CodeType, offset: int) -> list[Instruction]:
    """The instruction that is running at `offset`, and the two after it."""
    steps = _instructions(code)
    index = sum(step.offset <= offset for step in steps) - 1
    return steps[max(index, 0) : index + 3]


def is_unpacking(frame: FrameType, after_call: bool) -> bool:
    """Whether it assigns a sequence, or else its call's result, to several names."""
    steps = instructions_from(frame.f_code, frame.f_lasti)
    names = [step.opname for step in steps if step.opname != "PRECALL"]
    return (
        "UNPACK_SEQUENCE"
        in names[: 2 if after_call and names[0].startswith("CALL") else 1]
    )


@functools.lru_cache(maxsize=256)
def has_a_loop(code: CodeType) -> bool:
    return any("BACKWARD" in step.opname for step in _instructions(code))


def is_from_a_raise(error: BaseException) -> bool:
    """Whether the model raised it on purpose, rather than failed."""
    *_, entry = _entries(error)
    code = entry.tb_frame.f_code
    if is_wicks_own(code.co_filename):
        return code.co_name == "raise_for_model"
    return instructions_from(code, entry.tb_lasti)[0].opname == "RAISE_VARARGS"


def raise_for_model(error: Exception) -> None:
    """Raises what Python itself would, in the place of the code that called."""
    raise error


def _entries(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry
        entry = entry.tb_next


def _may_catch(handler: ast.expr | None, kind: type, frame: FrameType) -> bool:
    if isinstance(handler, ast.Tuple):
        return any(_may_catch(item, kind, frame) for item in handler.elts)
    if isinstance(handler, ast.Name):
        named = frame.f_globals.get(handler.id, frame.f_builtins.get(handler.id))
        if isinstance(named, type):
            return issubclass(kind, named)
    return True


@functools.lru_cache(maxsize=128)
def _statements(tree: ast.AST, kind: Any) -> list[Any]:
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


@functools.lru_cache(maxsize=4096)
def is_in_a_while(code: CodeType, file: str, line: int) -> bool:
    """Code objects from different files can compare equal, hence `file`."""
    # Parsing a long file takes a while.
    above = linecache.getlines(file)[code.co_firstlineno - 1 : line]
    return (
        any("while" in text for text in above)
        and has_a_loop(code)
        and any(
            code.co_firstlineno <= loop.lineno <= line <= loop.body[-1].end_lineno
            for loop in _statements(syntax_of(file), ast.While)
        )
    )


def named_by(expression: ast.expr, frame: FrameType) -> Any:
    """What a dotted name stands for, as far as that shows without running code."""
    if isinstance(expression, ast.Attribute):
        owner = named_by(expression.value, frame)
        children = inspect.getattr_static(owner, "_modules", {})
        child = children.get(expression.attr) if type(children) is dict else None
        return inspect.getattr_static(owner, expression.attr, child)
    name = getattr(expression, "id", "")
    return frame.f_locals.get(name, frame.f_globals.get(name))


def _may_swallow(manager: Any) -> bool:
    """For a context manager, its class, or the function that makes it."""
    generator = getattr(getattr(manager, "__wrapped__", None), "__code__", None)
    if generator is not None and not is_plumbing(generator.co_filename):
        return any(
            step.opname == "CHECK_EXC_MATCH" for step in _instructions(generator)
        )
    kind = manager if isinstance(manager, type) else type(manager)
    code = getattr(getattr(kind, "__exit__", None), "__code__", None)
    if code is None or is_plumbing(code.co_filename):
        return False
    return any(
        step.opname == "RETURN_VALUE"
        and (before.opname != "LOAD_CONST" or before.argval)
        for before, step in itertools.pairwise(_instructions(code))
    )


def _catches(node: ast.Try | ast.With, kind: type, frame: FrameType) -> bool:
    if isinstance(node, ast.Try):
        return any(_may_catch(handler.type, kind, frame) for handler in node.handlers)
    for item in node.items:
        made = item.context_expr
        maker, arguments = (
            (made.func, made.args) if isinstance(made, ast.Call) else (made, [])
        )
        if ast.unparse(maker).endswith("suppress"):
            if any(_may_catch(argument, kind, frame) for argument in arguments):
                return True
        elif _may_swallow(named_by(maker, frame)):
            return True
    return False


def may_be_caught(kind: type, entry: CodeType) -> bool:
    """Whether one of the running frames is set to catch this kind of exception."""
    return any(
        node.body[0].lineno <= frame.f_lineno <= node.body[-1].end_lineno
        and _catches(node, kind, frame)
        for frame in model_frames(entry)
        for node in _statements(syntax_of(frame.f_code.co_filename), ast.Try | ast.With)
    )
