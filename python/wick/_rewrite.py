"""The scope in which torch.export accepts a model's branches and loops."""

import ast
import contextlib
import dataclasses
import os
import pathlib
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from wick._errors import FileError
from wick._locations import is_plumbing
from wick._rewriter import CodeSwaps
from wick._semantics import using

_Rewriter = Callable[[ast.stmt], ast.stmt | list[ast.stmt] | None]


@contextlib.contextmanager
def rewrite(
    model: torch.nn.Module | None = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    functions: Iterable[Any] = (),
    filter: Callable[[ast.stmt], bool] | None = None,
    pre_rewriter: _Rewriter | None = None,
    post_rewriter: _Rewriter | None = None,
    dump_dir: str | os.PathLike[str] | None = None,
    in_place: bool = False,
) -> Iterator[None]:
    """A scope in which non-strict `torch.export` keeps branches and loops.

    They become `torch.cond` and `while_loop`. Leaving the scope in any way gives every
    function its own code back. What has no graph makes export raise `CaptureError`.

    Args:
        model: Its `forward` methods and hooks are rewritten, and all that they call.
        args: With `kwargs`, an example. The model is run on it once, to find code that
            no call names, such as properties. Both are left as they were.
        kwargs: The example's keyword arguments.
        functions: More to rewrite: functions, methods, `(class, name)` pairs, or dicts
            that hold one as "function", with their own values for the next three.
        filter: Is asked about each `if`, `while`, `for`, `match` and `assert`. One that
            it rejects runs as plain Python, with all that it holds.
        pre_rewriter: Edits each statement that the filter accepts, before wick does.
            It returns a statement, a list of them, or None to keep its argument.
        post_rewriter: The same, for the statements that wick has made of them.
        dump_dir: A folder for each function's original text, new text and diff.
        in_place: Lets a loop write to a tensor itself, instead of to a copy on each
            turn. PyTorch can run such a program, but not lower or differentiate it.
    """
    # These import much of PyTorch's compiler, which `import wick` should not wait for.
    from wick._export import discovery, editing, example_run, tracing

    if model is not None and not isinstance(model, torch.nn.Module):
        kind = type(model).__name__
        raise TypeError(f"the model must be an nn.Module, not {kind}; see functions=")
    if args is not None and not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple or a list, not {type(args).__name__}")
    has_example = args is not None or kwargs is not None
    options = editing.Options(filter, pre_rewriter, post_rewriter)
    listed: dict[types.FunctionType, editing.Options] = {}
    for item in functions:
        called, own = _parse_item(item, vars(options).keys())
        if not (behind := list(discovery.functions_behind(called))):
            raise TypeError(f"{called!r} is not a Python function")
        if behind[0] in listed:
            raise ValueError(f"{behind[0].__qualname__} is listed twice")
        wanted = [
            f for f in behind if not is_plumbing(f.__code__.co_filename)
        ] or behind
        listed |= dict.fromkeys(wanted, dataclasses.replace(options, **own))
    if model is None and (has_example or not listed):
        raise ValueError("wick.rewrite needs a model, or else functions and no example")

    folder = None if dump_dir is None else _make_folder(dump_dir)
    found = []
    if model is not None:
        entered = (f for m in model.modules() for f in discovery.functions_behind(m))
        found = [function.__code__ for function in entered]
        if has_example:
            found += example_run.find_called_code(model, args or (), kwargs or {})
    with CodeSwaps() as swaps:
        rewrites = discovery.Rewrites(swaps, options, folder)
        rewrites.add(found, listed)
        with using(tracing.Waiting(rewrites, in_place)):
            yield


def _parse_item(item: Any, options: Iterable[str]) -> tuple[Any, dict[str, Any]]:
    own = {}
    if isinstance(item, Mapping):
        own = dict(item)
        if "function" not in own or own.keys() - {"function", *options}:
            raise ValueError(
                f'a dict in functions= holds "function" and any of {sorted(options)}, '
                f"but this one holds {list(own)}"
            )
        item = own.pop("function")
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], str):
        item = getattr(*item)
    return item, own


def _make_folder(path: str | os.PathLike[str]) -> pathlib.Path:
    folder = pathlib.Path(path).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot make the folder {folder}: {error.strerror}") from None
    return folder
