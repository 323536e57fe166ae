"""Graph passes that are written in Python."""

from __future__ import annotations

import dataclasses
import inspect
import threading
import types
import typing
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from wick import _C
from wick._errors import CancelledError, DeadlineError, Error

if TYPE_CHECKING:
    from wick._program import Program

_Pass = TypeVar("_Pass", bound=Callable[..., Any])
_KINDS = (bool, int, float, str)  # In the order of PassDefinition::Option::Kind.

_functions: dict[str, Callable[..., Any]] = {}


@dataclasses.dataclass
class _Run:
    """One call of `run_passes`."""

    program: Program  # The latest, for what a program holds beside its graph.
    results: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    error: BaseException | None = None


class _Local(threading.local):
    run: _Run | None = None


_local = _Local()


@overload
def register_pass(function: _Pass, /, *, name: str | None = None) -> _Pass: ...
@overload
def register_pass(*, name: str | None = None) -> Callable[[_Pass], _Pass]: ...
def register_pass(function: Any = None, /, *, name: str | None = None) -> Any:
    """A decorator that lets `run_passes` and pipelines name a function.

    The function takes a program, and returns a program or a pair of one and a dict of
    results. Its other parameters are its options. Each needs a default, and is a bool,
    an int, a float, a str or a list of one of those. Registering a name again replaces
    the pass.

    Args:
        function: The pass.
        name: Its name, if not the function's.
    """
    if function is None:
        return lambda function: register_pass(function, name=name)
    if not callable(function):
        raise TypeError(f"a pass is a function, not {function!r}; name it with name=")
    own = name if name is not None else getattr(function, "__name__", "")
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        raise TypeError(f"the pass '{own}' must take a program")
    options = [_option(function, parameter) for parameter in parameters[1:]]
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    _C.add_pass(own, summary, options)
    _functions[own] = function
    return function


def _option(function: Any, parameter: inspect.Parameter) -> tuple[str, int, bool]:
    kind, default = parameter.annotation, parameter.default
    if isinstance(kind, str):
        scope = getattr(inspect.unwrap(function), "__globals__", {})
        holder = types.SimpleNamespace(__annotations__={"option": kind})
        kind = typing.get_type_hints(holder, scope)["option"]
    elif kind is parameter.empty:
        is_list = isinstance(default, list | tuple)
        item = type(default[0]) if is_list and default else str
        kind = types.GenericAlias(list, item) if is_list else type(default)
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        choices = set(typing.get_args(kind)) - {type(None)}
        kind = choices.pop() if len(choices) == 1 else None
    is_repeated = typing.get_origin(kind) in (list, tuple, Sequence)
    if is_repeated:
        kind = typing.get_args(kind)[0]
    is_named = parameter.kind is not parameter.POSITIONAL_ONLY
    if kind not in _KINDS or default is parameter.empty or not is_named:
        raise TypeError(
            f"the option '{parameter.name}' needs a default, and must be a bool, an "
            "int, a float, a str or a list of one of those"
        )
    return parameter.name, _KINDS.index(kind), is_repeated


def list_passes() -> dict[str, str]:
    """The name and the summary of each pass that `run_passes` takes."""
    return _C.graph_passes()


def run_pipeline(program: Program, *request: Any) -> Program:
    """`request` is for `_C.Program.run_passes`, which calls `run` on this thread."""
    outer, _local.run = _local.run, _Run(program)
    current = _local.run
    try:
        native = program._native.run_passes(*request)
    except Error as error:
        if current.error is None:
            raise
        is_stop = isinstance(current.error, CancelledError | DeadlineError)
        if is_stop or not isinstance(current.error, Exception):
            raise current.error from None
        raise error from current.error
    finally:
        _local.run = outer
    derived = current.program._derive(native)
    derived.pass_results = current.results
    return derived


def run(name: str, native: _C.Program, options: dict[str, Any]) -> _C.Program | str:
    """Returns what the pass has made, or why it has failed."""
    current = _local.run
    if current is None:
        return "it is written in Python, so only Program.run_passes can run it"
    try:
        outcome = _functions[name](current.program._derive(native), **options)
        is_pair = isinstance(outcome, tuple) and len(outcome) == 2
        program, results = outcome if is_pair else (outcome, None)
        is_program = isinstance(program, type(current.program))
        if not is_program or not isinstance(results, dict | None):
            raise TypeError(
                "a pass returns a program, as from editor.commit(), or a program and "
                f"a dict, not {outcome!r}"
            )
    except BaseException as error:
        current.error = error
        return f"{type(error).__name__}: {error}".encode(errors="replace").decode()
    current.program = program
    current.results |= program.pass_results
    if results is not None:
        current.results[name] = results
    made: _C.Program = program._native
    return made
