"""Runs analyses and diffs, and shows their reports."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from wick import _C, _weight_inputs
from wick._python_calls import kernel

if TYPE_CHECKING:
    from wick._program import Program

_Call = tuple[tuple[Any, ...], dict[str, Any]]
_Args = Sequence[Any] | torch.Tensor | None


class Report:
    """What `Program.analyze` or `wick.diff` has found. It prints as tables."""

    __module__ = "wick"

    def __init__(self, _native: _C.Report) -> None:
        self._native = _native

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """The figures for the whole program, by name."""
        return self._native.summary()

    @functools.cached_property
    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The rows of each table."""
        return self._native.tables()

    @property
    def notes(self) -> list[str]:
        """What the figures assume or leave out."""
        return self._native.notes()

    def to_text(self, table: str | None = None) -> str:
        """One table, or all that are not too long to print."""
        return self._native.text(table or "")

    def to_json(self) -> str:
        """An object with the keys "analysis", "summary", "tables" and "notes"."""
        return self._native.json()

    def to_csv(self, table: str | None = None) -> str:
        """One table, by default the first."""
        return self._native.csv(table or "")

    def save(self, path: str | os.PathLike[str], table: str | None = None) -> None:
        """Writes JSON to a `.json` file, CSV to a `.csv` file, and else text."""
        self._native.save(os.fsencode(path), table or "")

    def __repr__(self) -> str:
        return self.to_text().rstrip("\n")


def analyze(
    program: "Program",
    name: str,
    args: _Args,
    kwargs: Mapping[str, Any] | None,
    batches: Iterable[Any] | None,
    seed: int | None,
    options: Mapping[str, Any],
) -> Report:
    settings = [
        setting for key, value in options.items() for setting in _settings(key, value)
    ]
    has_inputs = any(part is not None for part in (args, kwargs, batches))
    calls = _calls(program, args, kwargs, batches) if has_inputs else None
    with _serving(program):
        return Report(_C.analyze(program._native, name, settings, calls, seed))


def diff(
    first: "Program",
    second: "Program",
    args: _Args = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    batches: Iterable[Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    modules: str | Iterable[str] = (),
    method: str | None = None,
    seed: int | None = None,
) -> Report:
    """Finds the first module where two programs part.

    Both run from their starting state, with the same random numbers. In the report's
    summary, "same" says whether they agree, and "module" where they first do not.

    Args:
        first: The reference.
        second: The program to compare with it.
        args: An example's positional arguments.
        kwargs: Its keyword arguments.
        batches: Several calls in a row instead, as for `Program.analyze`.
        rtol: The relative tolerance. By default it suits each tensor's dtype.
        atol: The absolute one. By default, `rtol` times the tensor's root mean square.
        modules: The classes or paths to compare, if not all.
        method: The entry point, if not the first.
        seed: Seeds the random operators.
    """
    for program in (first, second):
        if not isinstance(getattr(program, "_native", None), _C.Program):
            raise TypeError(
                f"diff takes programs, not a {type(program).__name__}; "
                "get one from wick.capture or wick.load"
            )
    patterns = [modules] if isinstance(modules, str) else list(modules)
    calls = _calls(first, args, kwargs, batches)
    with _serving(first, second):
        natives = first._native, second._native
        return Report(
            _C.diff(*natives, method or "", patterns, rtol, atol, calls, seed)
        )


def _serving(*programs: "Program") -> contextlib.AbstractContextManager[Any]:
    named = {key: value for own in programs for key, value in own._named.items()}
    return kernel.serving(named) if named else contextlib.nullcontext()


def _settings(name: str, value: Any) -> list[tuple[str, Any]]:
    if value is None:
        return []
    if isinstance(value, Mapping):
        # A map holds numbers, among which a bool is 0 or 1.
        return [
            (f"{name}.{key}", int(item) if isinstance(item, bool) else _plain(item))
            for key, item in value.items()
        ]
    return [(name, _plain(value))]


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _calls(
    program: "Program",
    args: _Args,
    kwargs: Mapping[str, Any] | None,
    batches: Iterable[Any] | None,
) -> Callable[[], _Call | None]:
    """A function that gives the arguments of one call after another, and then None."""
    if batches is None:
        positional = () if args is None else _positional(args)
        calls = iter([(positional, dict(kwargs or {}))])
    elif args is not None or kwargs is not None:
        raise TypeError("give either one example or `batches`, not both")
    elif isinstance(batches, torch.Tensor | Mapping):
        raise TypeError("`batches` is an iterable of batches; put this one in a list")
    else:
        calls = (
            ((), dict(batch))
            if isinstance(batch, Mapping)
            else (_positional(batch), {})
            for batch in batches
        )
    bound = ((_with_weights(program, own), keywords) for own, keywords in calls)
    return lambda: next(bound, None)


def _positional(args: Any) -> tuple[Any, ...]:
    if isinstance(args, Mapping):
        raise TypeError("`args` holds positional arguments; pass a mapping as `kwargs`")
    return tuple(args) if isinstance(args, list | tuple) else (args,)


def _with_weights(program: "Program", args: tuple[Any, ...]) -> tuple[Any, ...]:
    """For a program that was captured with `specialize=False`."""
    if program._weight_keys is None or not args:
        return args
    if isinstance(args[0], Mapping):
        states = program._native.get_state()
        return _weight_inputs.select(args[0], program._weight_keys, states), *args[1:]
    return program.weights_of(args[0]), *args[1:]
