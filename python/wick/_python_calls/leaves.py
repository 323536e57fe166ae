"""The functions that stay Python calls: those declared, and those that must."""

import dataclasses
import functools
import gc
import inspect
import re
import types
from collections.abc import Iterable
from typing import Any

import torch

from wick._locations import is_plumbing

_DECLARED = "it is named in leaves="
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclasses.dataclass
class Leaf:
    function: types.FunctionType
    why: str
    # The ids of the objects for which a method is a leaf; None for all calls.
    owners: set[int] | None


class Leaves:
    def __init__(self, model: torch.nn.Module, declared: Iterable[Any]) -> None:
        self.by_function: dict[types.FunctionType, Leaf] = {}
        self._tried: set[types.CodeType] = set()
        modules = dict(model.named_modules(remove_duplicate=False)) if declared else {}
        for entry in declared:
            if isinstance(entry, types.ModuleType):
                self._add_functions_of(entry)
                continue
            for each in _modules_meant(entry, modules) or [entry]:
                is_module = isinstance(each, torch.nn.Module)
                if not self.add(each.forward if is_module else each, _DECLARED, True):
                    raise TypeError(
                        "leaves= takes modules, their classes and paths, whole Python "
                        "modules, and Python functions that are no generators; "
                        f"wrap {entry!r} in one"
                    )

    def _add_functions_of(self, library: types.ModuleType) -> None:
        """Those that it defines, or takes from its own submodules."""
        name = library.__name__
        functions = [
            function
            for function in vars(library).values()
            if type(function) is types.FunctionType
            and f"{function.__module__}.".startswith(f"{name}.")
        ]
        if not sum(self.add(function, _DECLARED, True) for function in functions):
            raise ValueError(
                f"leaves= names {name}, which defines no function that is written in "
                "Python and is no generator"
            )

    def add(self, called: Any, why: str, may_repeat: bool = False) -> bool:
        """Returns whether that is a new leaf."""
        while isinstance(called, functools.partial):
            called = called.func
        function = getattr(called, "__func__", called)
        if type(function) is not types.FunctionType:
            return False
        if function.__code__.co_flags & _SUSPENDS:
            return False
        leaf = self.by_function.setdefault(function, Leaf(function, why, set()))
        if leaf.owners is None:
            return may_repeat
        if function is called:
            leaf.owners = None
            return True
        is_new = id(called.__self__) not in leaf.owners
        leaf.owners.add(id(called.__self__))
        return is_new or may_repeat

    def add_innermost(self, stack: Iterable[types.CodeType], why: str) -> bool:
        """Makes a leaf of the first of these functions that can be, and is none yet."""
        gc.collect()  # A function that a recording has defined is of no use.
        functions = [f for f in gc.get_objects() if type(f) is types.FunctionType]
        for code in stack:
            if is_plumbing(code.co_filename):
                continue
            alike = [f for f in functions if _holds(f.__code__, code)]
            new = [f for f in alike if f.__code__ not in self._tried]
            self._tried.update(function.__code__ for function in new)
            if sum(self.add(function, why) for function in new):
                return True
        return False


def _holds(whole: types.CodeType, part: types.CodeType) -> bool:
    """Whether `part` is that function, or one that rewriting has made of its body."""
    if (whole.co_qualname, whole.co_filename) != (part.co_qualname, part.co_filename):
        return False
    last = max(line or 0 for *_, line in whole.co_lines())
    return whole.co_firstlineno <= part.co_firstlineno <= last


def _modules_meant(entry: Any, modules: dict[str, torch.nn.Module]) -> list[Any]:
    if isinstance(entry, str):
        path = re.sub(r"^self(\.|$)", "", entry) if entry not in modules else entry
        found = [modules[path]] if path in modules else []
    elif isinstance(entry, type) and issubclass(entry, torch.nn.Module):
        # One that the model lacks may still be made as it runs.
        return [m for m in modules.values() if isinstance(m, entry)] or [entry.forward]
    else:
        return []
    if not found:
        raise ValueError(f"leaves= names '{entry}', which is no module of the model")
    return found
