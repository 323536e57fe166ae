"""Finds the functions that a model runs, and keeps them rewritten."""

import contextlib
import difflib
import functools
import pathlib
import re
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from wick import _rewriter
from wick._errors import CaptureError
from wick._export import editing
from wick._locations import is_plumbing

# Comprehensions belong to their functions. Python and wick call the others unasked.
_LEFT_ALONE = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
_LEFT_ALONE |= {"__getattribute__", "__getattr__", "__setattr__", "__del__"}
_LEFT_ALONE |= {"__bool__", "__eq__", "__hash__", "__instancecheck__", "__repr__"}
_HAS_CONTROL_FLOW = re.compile(
    r"\.(if_|if_exp|while_|for_|and_|or_|both|either|comprehension|generator)\("
)


def functions_behind(called: Any) -> Iterator[types.FunctionType]:
    """The Python functions that a call of `called` enters first."""
    if isinstance(called, types.FunctionType):
        yield called
        # PyTorch's decorators are not rewritten, so they would hide what they call.
        yield from functions_behind(called.__dict__.get("__wrapped__"))
    elif isinstance(called, types.MethodType | staticmethod | classmethod):
        yield from functions_behind(called.__func__)
    elif isinstance(called, functools.partial):
        yield from functions_behind(called.func)
    elif isinstance(called, property):
        yield from functions_behind(called.fget)
    elif isinstance(called, type):
        yield from functions_behind(called.__init__)  # type: ignore[misc]
    elif callable(called):
        if isinstance(called, torch.nn.Module):
            hooks = *called._forward_pre_hooks.values(), *called._forward_hooks.values()
            for function in (called.forward, *hooks):
                yield from functions_behind(function)
        if isinstance(method := type(called).__call__, types.FunctionType):
            yield method


class Rewrites:
    def __init__(
        self,
        swaps: _rewriter.CodeSwaps,
        options: editing.Options,
        folder: pathlib.Path | None,
    ) -> None:
        self._swaps, self._options, self._folder = swaps, options, folder
        self._seen: dict[int, types.CodeType] = {}
        self._swapped: list[dict[types.CodeType, types.CodeType]] = []
        self._stems: set[str] = set()

    def add(
        self,
        found: Iterable[types.CodeType],
        listed: Mapping[types.FunctionType, editing.Options],
    ) -> None:
        """What is `listed` must be rewritten, and what is `found` is if it can be."""
        replacements = {}
        for function, options in listed.items():
            if self._is_new(code := function.__code__):
                try:
                    replacements[code] = self._rewrite(code, options, is_listed=True)
                except _rewriter.NotRewritable as error:
                    message = f"wick cannot rewrite {code.co_qualname}: {error}"
                    raise CaptureError(message) from None
        for code in found:
            is_wanted = not is_plumbing(code.co_filename)
            if is_wanted and code.co_name not in _LEFT_ALONE and self._is_new(code):
                try:
                    replacement = self._rewrite(code, self._options, is_listed=False)
                except _rewriter.NotRewritable:
                    continue  # It runs as it is, and its tests fork the caller.
                # Code objects from different files can compare equal.
                if code in replacements:
                    self._swap({code: replacement})
                else:
                    replacements[code] = replacement
        self._swap(replacements)

    def _swap(self, replacements: dict[types.CodeType, types.CodeType]) -> None:
        if replacements:
            self._swapped.append(replacements)
            self._swaps.swap(replacements)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._swaps.__exit__()
        try:
            yield
        finally:
            for replacements in self._swapped:
                self._swaps.swap(replacements)

    def notice(self, called: Any) -> None:
        self.add([function.__code__ for function in functions_behind(called)], {})

    def _is_new(self, code: types.CodeType) -> bool:
        is_new = id(code) not in self._seen and not _rewriter.is_rewritten(code)
        self._seen[id(code)] = code
        return is_new

    def _rewrite(
        self, code: types.CodeType, options: editing.Options, is_listed: bool
    ) -> types.CodeType:
        replacement, get_text = editing.rewrite(code, options)
        if self._folder is not None:
            text = get_text()
            if is_listed or _HAS_CONTROL_FLOW.search(text):
                self._dump(self._folder, code, text)
        return replacement

    def _dump(self, folder: pathlib.Path, code: types.CodeType, text: str) -> None:
        names = [part for part in code.co_qualname.split(".") if part != "<locals>"]
        is_method = "." in code.co_qualname.rpartition("<locals>.")[2]
        owner = [] if is_method else [pathlib.Path(code.co_filename).stem]
        name = ".".join(["method" if is_method else "function", *owner, *names])
        stem = name = re.sub(r"[^\w.]", "", name)
        while stem in self._stems:
            stem = f"{name}.{len(self._stems)}" if stem == name else stem + "_"
        self._stems.add(stem)
        texts = {
            f"{stem}.original.py": _rewriter.original_text(code),
            f"{stem}.rewritten.py": text,
        }
        before, after = (each.splitlines(keepends=True) for each in texts.values())
        old, new = texts
        texts[f"{stem}.diff"] = "".join(difflib.unified_diff(before, after, old, new))
        for file, contents in texts.items():
            (folder / file).write_text(contents, encoding="utf-8")
