"""Runs a tree's graphs as Python code, which FX, torch.export and wick can trace."""

import contextlib
import itertools
import linecache
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from wick import _C
from wick._capturing import is_capturing
from wick._errors import Error, input_error_like
from wick._unflatten.link import Link, offering, write

_file_numbers = itertools.count()
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class _Site(NamedTuple):
    module: int
    function: int
    argument_count: int
    result_count: int
    checks_entry: bool
    checks_exit: bool
    is_without_gradients: bool
    is_under_autocast: bool


def _is_proxy(value: Any) -> bool:
    return "torch.fx" in sys.modules and isinstance(value, torch.fx.Proxy)


def is_needed(link: Link, index: int, args: Any, kwargs: Any) -> bool:
    return (
        link.generates_code
        or isinstance(link.pending_call(index), _Call)
        or is_capturing()
        or torch.compiler.is_exporting()
        or any(map(_is_proxy, (*args, *kwargs.values())))
    )


def _refuse(what: str) -> Error:
    return Error(
        f"this tree cannot be traced or run as generated code, since {what}; make "
        "your changes in the eager model, or use program.to_fx()"
    )


def _function(link: Link, index: int) -> Callable[..., list[Any]]:
    if not link.functions:
        if link.program.is_frozen():
            raise _refuse("its program is optimized")
        if link.native.has_hidden_state():
            raise _refuse("it has state that is no plain attribute of a module")
        text, file = link.native.runnable_code(), f"<tree {next(_file_numbers)}>"
        # Capture reads the source of a function that branches.
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        functions: dict[str, Any] = {
            "torch": torch,
            "math": math,
            "__name__": "generated",
        }
        exec(compile(text, file, "exec"), functions)
        link.functions = functions
    function: Callable[..., list[Any]] = link.functions[f"function_{index}"]
    return function


class _Masks:
    """Puts empty tensors in the place of what native code cannot take apart."""

    def __init__(self) -> None:
        self._hidden: dict[int, tuple[torch.Tensor, Any]] = {}

    def _hide(self, value: Any) -> Any:
        if not _is_proxy(value) and not isinstance(value, _SYMBOLIC):
            return value
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            mask = torch.Tensor()
        self._hidden[id(mask)] = mask, value
        return mask

    def on(self, value: Any) -> Any:
        if is_capturing():
            return value
        masked = pytree.tree_map(self._hide, value)
        return masked if self._hidden else value

    def off(self, value: Any) -> Any:
        if not self._hidden:
            return value
        return pytree.tree_map(lambda x: self._hidden.get(id(x), (x, x))[1], value)


class _Call:
    """One call of a module at a site, which its `forward` may go on with."""

    _wick_service = True

    def __init__(self, run: "_Run", index: int, operands: list[Any]) -> None:
        self.run, self.index, self.operands = run, index, operands
        self.site = _Site(*run.link.native.site(index))
        self.results: list[Any] = []  # Of its own graph, if that has run.


class _Run:
    """What the generated functions call to reach outside themselves."""

    _wick_service = True

    def __init__(self, link: Link, index: int) -> None:
        self.link = link
        self.survey = link.survey(index, is_whole=True, is_traced=True)
        self._attributes = {
            attribute.number: (holder, attribute)
            for module, holder in self.survey.holders.items()
            for attribute in link.entries[module].attributes
            if link.is_own(module, holder)
        }
        # Whether a value may have other sizes than the model would give it.
        self.is_altered = index != 0

    def get(self, number: int) -> Any:
        if number not in self._attributes:
            return self.link.native.get(number)
        holder, attribute = self._attributes[number]
        value = getattr(holder, attribute.name)
        return list(value) if type(value) is tuple else value

    def set(self, number: int, value: Any) -> None:
        if _is_proxy(value):
            raise _refuse("FX would lose its writes to attributes")
        write(*self._attributes[number], value)

    @staticmethod
    def error(name: str, parts: list[Any]) -> Exception:
        words = (format(*part) if type(part) is list else f"{part}" for part in parts)
        return input_error_like(name.encode())("".join(words))

    def call(self, index: int, operands: list[Any]) -> list[Any]:
        call, native = _Call(self, index, operands), self.link.native
        site = call.site
        module = self.survey.holders.get(site.module, self.link.modules[site.module])
        is_taken_over = site.module in self.survey.taken_over
        if site.is_under_autocast and is_taken_over:
            raise _refuse("a module that is hooked or replaced runs under autocast")
        # Each call goes through its module, so that a tracer sees the hierarchy.
        args, kwargs = native.nest_arguments(index, operands[: site.argument_count])
        no_grad = torch.no_grad if site.is_without_gradients else contextlib.nullcontext
        with offering(self.link, site.module, call), no_grad():
            result = module(*args, **kwargs)
        masks = _Masks()
        if is_taken_over and _differ(
            masks.off(native.bind_arguments(index, *masks.on((args, kwargs)))),
            operands[: site.argument_count],
        ):
            raise _refuse("a hook or a new module changes a container that it is given")
        results: list[Any] = masks.off(native.bind_result(index, masks.on(result)))
        if is_taken_over and _differ(results, call.results[: site.result_count]):
            if not call.results:
                native.check_replacement(site.module)
            native.check_exit(index, _kinds(operands), _kinds(results), False)
            if native.relies_on_sizes() and not self.is_altered:
                self.is_altered = not self._keeps_sizes(call, results)
        results += call.results[site.result_count :]
        if self.is_altered and site.checks_exit:
            native.check_exit(index, _plain(operands), _plain(results), True)
        return results

    def enter(self, call: _Call, operands: list[Any]) -> list[Any]:
        if self.is_altered and call.site.checks_entry:
            self.link.native.check_entry(call.index, _plain(operands), True)
        return _function(self.link, call.site.function)(self, *operands)

    def _keeps_sizes(self, call: _Call, results: list[Any]) -> bool:
        """Compares traced sizes with each other, and so fixes none of them."""
        expected = self.link.native.expected_sizes(call.index)
        return expected is not None and all(
            result.size(dim)
            == (size if type(size) is int else call.operands[size[0]].size(size[1]))
            for result, sizes in zip(results, expected, strict=False)
            for dim, size in enumerate(sizes)
        )


def _differ(ours: list[Any], theirs: list[Any]) -> bool:
    def is_one(a: Any, b: Any) -> bool:
        return a is b or (type(a) in (int, float) and type(a) is type(b) and a == b)

    return len(ours) != len(theirs) or not all(map(is_one, ours, theirs))


def _kinds(values: list[Any]) -> list[Any]:
    """For the native checks that look at no size."""
    return _plain(pytree.tree_map(_example_of, values))


def _plain(values: list[Any]) -> list[Any]:
    """For native checks. Under a tracer, reading a number leaves a guard."""

    def convert(value: Any) -> Any:
        if _is_proxy(value):
            raise _refuse("FX cannot check what goes into a graph or comes out of one")
        for symbolic, plain in zip(_SYMBOLIC, (int, float, bool), strict=True):
            if isinstance(value, symbolic):
                return plain(value)
        return _plain(value) if type(value) is list else value

    return [convert(value) for value in values]


def _example_of(value: Any) -> Any:
    is_traced = isinstance(value, (torch.Tensor, *_SYMBOLIC)) and _C.is_recording()
    return _C.example_of(value) if is_traced else value


def call_model(link: Link, method: str, args: Any, kwargs: Any) -> Any:
    function, masks = _function(link, link.native.function_of(method)), _Masks()

    def run(inputs: list[Any]) -> Any:
        return masks.on(function(_Run(link, 0), *masks.off(inputs)))

    args, kwargs = masks.on((args, kwargs))
    with link.serving():
        return masks.off(link.native.call_with(method, args, kwargs, run))


def call_module(link: Link, index: int, args: Any, kwargs: Any) -> Any:
    native, masks, call = link.native, _Masks(), link.pending_call(index)
    given = masks.on((args, kwargs))
    if isinstance(call, _Call) and native.accepts(call.index, *given):
        operands, run = masks.off(native.bind_arguments(call.index, *given)), call.run
        operands += call.operands[len(operands) :]
        if run.survey.holders.get(index) is not link.modules[index]:
            run = _Run(link, index)  # It is inside the module that has replaced it.
            run.is_altered = call.run.is_altered
        if index in call.run.survey.taken_over and _differ(operands, call.operands):
            native.check_entry(call.index, _kinds(operands), False)
            run.is_altered = call.run.is_altered = True
    else:
        leaves, spec = pytree.tree_flatten((args, kwargs))
        is_traced = any(map(_is_proxy, leaves)) or _C.is_recording()
        examples = spec.unflatten(_kinds(leaves)) if is_traced else (args, kwargs)
        site = native.choose(index, *examples)
        operands, run = (
            masks.off(native.bind_arguments(site, *given)),
            _Run(link, index),
        )
        call = _Call(run, site, operands)
    with link.serving():
        call.results = run.enter(call, operands)
    return native.nest_result(call.index, call.results[: call.site.result_count])
