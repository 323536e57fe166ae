"""Runs a tree's graphs as Python code, which FX, torch.export and wick can trace."""

import contextlib
import itertools
import linecache
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from wick import _C
from wick._capturing import is_capturing
from wick._errors import Error, input_error_like
from wick._python_calls import kernel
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


def is_needed(link: Link, args: Any, kwargs: Any) -> bool:
    return (
        link.generates_code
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
        functions = {"torch": torch, "math": math, "__name__": "generated"}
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


class _Results(NamedTuple):
    """What a graph has given, kept beside the result that its hooks see."""

    nested: Any
    values: list[Any]


class _Run:
    """What the generated functions call to reach outside themselves."""

    _wick_service = True

    def __init__(self, link: Link, index: int) -> None:
        self.link = link
        self._survey = link.survey(index, is_whole=True, pushes=False)
        self._attributes = {
            attribute.number: (holder, attribute)
            for module, holder in self._survey.holders.items()
            for attribute in link.entries[module].attributes
        }
        # Whether a value may have other sizes than the model would give it.
        self.is_altered = index != 0
        self.latest: _Results | None = None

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
        module = self._survey.holders.get(site.module)
        is_taken_over = site.module in self._survey.taken_over
        if module is None or not (is_taken_over or self._is_plain(call)):
            return self._checked(call, self.enter(call, operands), is_foreign=False)
        if site.is_under_autocast and is_taken_over:
            raise _refuse("a module that is hooked or replaced runs under autocast")
        args, kwargs = native.nest_arguments(index, operands[: site.argument_count])
        no_grad = torch.no_grad if site.is_without_gradients else contextlib.nullcontext
        self.latest = None
        with offering(self.link, site.module, call), no_grad():
            result = module(*args, **kwargs)
        masks = _Masks()
        results = masks.off(native.bind_result(index, masks.on(result)))
        if self.latest is not None and site.result_count < len(self.latest.values):
            results += self.latest.values[site.result_count :]
        self.latest = None
        return self._checked(call, results, is_foreign=is_taken_over)

    def _is_plain(self, call: _Call) -> bool:
        """Such a call goes through the module, so that a tracer sees the hierarchy."""
        return self.link.native.is_plain(call.index)

    def enter(self, call: _Call, operands: list[Any]) -> list[Any]:
        if self.is_altered and call.site.checks_entry:
            self.link.native.check_entry(call.index, _plain(operands))
        return _function(self.link, call.site.function)(self, *operands)

    def _checked(self, call: _Call, results: list[Any], is_foreign: bool) -> list[Any]:
        native, site = self.link.native, call.site
        if is_foreign:
            values = _plain(call.operands, False), _plain(results, False)
            native.check_kinds(call.index, *values)
            self.is_altered = self.is_altered or (
                native.relies_on_sizes() and not self._keeps_sizes(call, results)
            )
        if self.is_altered and site.checks_exit:
            native.check_exit(call.index, _plain(call.operands), _plain(results))
        return results

    def _keeps_sizes(self, call: _Call, results: list[Any]) -> bool:
        """Compares traced sizes with each other, and so fixes none of them."""
        expected = self.link.native.expected_sizes(call.index)
        return expected is not None and all(
            result.size(dim)
            == (size if type(size) is int else call.operands[size[0]].size(size[1]))
            for result, sizes in zip(results, expected, strict=False)
            for dim, size in enumerate(sizes)
        )


def _plain(values: list[Any], with_sizes: bool = True) -> list[Any]:
    """For native checks. Under a tracer, reading a number leaves a guard."""

    def convert(value: Any) -> Any:
        if _is_proxy(value):
            raise _refuse("FX cannot check what a hook or a new module gives")
        if isinstance(value, _SYMBOLIC):
            kind = {torch.SymFloat: float, torch.SymBool: bool}
            plain = next((v for k, v in kind.items() if isinstance(value, k)), int)
            return plain(value) if with_sizes else plain()
        return [convert(item) for item in value] if type(value) is list else value

    return [convert(value) for value in values]


@contextlib.contextmanager
def _serving(link: Link) -> Iterator[None]:
    with kernel.serving(link.named) if link.named else contextlib.nullcontext():
        yield


def call_model(link: Link, method: str, args: Any, kwargs: Any) -> Any:
    function, masks = _function(link, link.native.function_of(method)), _Masks()

    def run(inputs: list[Any]) -> Any:
        return masks.on(function(_Run(link, 0), *masks.off(inputs)))

    with _serving(link):
        return masks.off(link.native.call_with(method, *masks.on((args, kwargs)), run))


def call_module(link: Link, index: int, args: Any, kwargs: Any) -> Any:
    native, masks, call = link.native, _Masks(), link.pending_call(index)
    given = masks.on((args, kwargs))
    if isinstance(call, _Call) and native.accepts(call.index, *given):
        leaves = masks.off(native.bind_arguments(call.index, *given))
        operands = leaves + call.operands[len(leaves) :]
        is_changed = any(
            a is not b for a, b in zip(operands, call.operands, strict=True)
        )
        if is_changed and call.run.is_foreign(index):
            call.run.is_altered = True
            native.check_kinds(call.index, _plain(operands, False), None)
    else:
        site = native.choose(index, *pytree.tree_map(_example_of, (args, kwargs)))
        operands = masks.off(native.bind_arguments(site, *given))
        call = _Call(_Run(link, index), site, operands)
    with _serving(link):
        values = call.run.enter(call, operands)
    nested = native.nest_result(call.index, values[: call.site.result_count])
    call.run.latest = _Results(nested, values)
    return nested


def _example_of(value: Any) -> Any:
    if _is_proxy(value):
        raise _refuse("FX cannot tell which graph of a module is meant")
    is_traced = isinstance(value, (torch.Tensor, *_SYMBOLIC))
    return _C.example_of(value) if is_traced and _C.is_recording() else value
