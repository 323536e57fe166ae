"""Tells the recorder of a model's modules, and of each call to one."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from wick import _C
from wick._flow import frames
from wick._flow.explorer import Explorer
from wick._flow.plan import compares_variables_with_is
from wick._patches import replaced
from wick._traced_tensor import TracedTensor, maybe_parameters

_MODULE_PATH = "_wick_module_path"
_CONSTANTS = (type(None), bool, int, float, str)
_CONTAINERS = {
    torch.nn.Sequential: "sequence",
    torch.nn.ModuleList: "sequence",
    torch.nn.ModuleDict: "mapping",
}

_signatures: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_tests_identity = functools.lru_cache(maxsize=1024)(compares_variables_with_is)


def module_path_of(error: Exception) -> str:
    """Of the innermost module that a recording's error has come out of."""
    return str(vars(error).get(_MODULE_PATH, ""))


def _describe_signature(forward: Any) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    for parameter in list(inspect.signature(forward).parameters.values())[1:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        entry = [parameter.name]
        if type(parameter.default) in _CONSTANTS:
            entry.append(parameter.default)
        key = "keywords" if parameter.kind is parameter.KEYWORD_ONLY else "parameters"
        notes.setdefault(key, []).append(entry)
    return notes


def _notes_on(module: torch.nn.Module) -> dict[str, Any]:
    kinds = [name for kind, name in _CONTAINERS.items() if isinstance(module, kind)]
    notes = {"container": kinds[0]} if kinds else {}
    forward = inspect.getattr_static(type(module), "forward", None)
    if "forward" in vars(module) or not inspect.isfunction(forward):
        return notes
    if forward not in _signatures:
        _signatures[forward] = _describe_signature(forward)
    return notes | dict(_signatures[forward])


def add_modules(recorder: _C.Recorder, model: torch.nn.Module) -> dict[int, str]:
    """Returns the first path of each module, by its id."""
    paths: dict[int, str] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        kind = type(module)
        name = f"{kind.__module__}:{kind.__qualname__}"
        same_as = paths.get(id(module))
        recorder.add_module(path, name, module.training, same_as, _notes_on(module))
        paths.setdefault(id(module), path)
        prefix = f"{path}." if path else ""
        for name, weight in module._parameters.items():
            if weight is not None:
                role = "parameter" if weight.requires_grad else "fixed_parameter"
                recorder.add_weight(prefix + name, role, weight)
        for name, buffer in module._buffers.items():
            if buffer is not None:
                is_saved = name not in module._non_persistent_buffers_set
                role = "buffer" if is_saved else "transient_buffer"
                recorder.add_weight(prefix + name, role, buffer)
        for name, value in vars(module).items():
            if type(value) is torch.Tensor:
                recorder.name_constant(prefix + name, value)
    return paths


class Twins:
    """Gives a module's caller a second object for an argument that comes back.

    That tells the uses of the result from those of the argument, so that another
    module can take the place of an identity or of an activation that works in place.
    Code that compares tensors with `is` would notice, and so gets none.
    """

    _wick_service = True  # Snapshots leave it out.

    def __init__(self) -> None:
        self._is_allowed = True
        self._families: dict[int, object] = {}  # By id, for as long as it lives.
        self._has_made_one = False

    def forbid(self) -> bool:
        """Returns whether that makes a difference."""
        was_in_use = self._is_allowed and self._has_made_one
        self._is_allowed = False
        return was_in_use

    def meet_among(self, arguments: list[Any]) -> bool:
        """Whether two of them are one tensor in eager."""
        ids = {id(argument) for argument in arguments}
        return len({self._families.get(key, key) for key in ids}) < len(ids)

    def apply(self, result: Any, arguments: list[Any], explorer: Explorer) -> Any:
        items = result if type(result) is tuple else (result,)
        comes_back = [
            type(item) is TracedTensor
            and id(item) not in maybe_parameters
            and any(item is argument for argument in arguments)
            for item in items
        ]
        if not self._is_allowed or not any(comes_back) or self._may_show(explorer):
            return result
        twins = {id(x): self._make(x) for i, x in enumerate(items) if comes_back[i]}
        items = tuple(twins.get(id(item), item) for item in items)
        return items if type(result) is tuple else items[0]

    def _may_show(self, explorer: Explorer) -> bool:
        return explorer.plan.tests_identity or any(
            "id" in frame.f_code.co_names or _tests_identity(frame.f_code)
            for frame in frames.model_frames(explorer.locator.entry)
        )

    def _make(self, tensor: torch.Tensor) -> torch.Tensor:
        twin = _C.twin_of(tensor)
        twin.__dict__ = tensor.__dict__
        self._has_made_one = True
        family = self._families.get(id(tensor), object())
        for member in (tensor, twin):
            self._families[id(member)] = family
            weakref.finalize(member, self._families.pop, id(member), None)
        return twin


def _attributes_of(module: torch.nn.Module) -> dict[str, Any]:
    return {**vars(module), **module._buffers, **module._parameters}


@contextlib.contextmanager
def reporting_calls(
    recorder: _C.Recorder, explorer: Explorer, paths: dict[int, str], twins: Twins
) -> Iterator[None]:
    call_module = torch.nn.Module._call_impl

    def call(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        # Under vmap or grad, the arguments are wrappers that a program never sees.
        is_wrapped = torch._C._are_functorch_transforms_active()
        if id(module) not in paths or not _C.is_recording() or is_wrapped:
            return call_module(module, *args, **kwargs)
        path, arguments = paths[id(module)], [*args, *kwargs.values()]
        if twins.meet_among(arguments):
            explorer.plan.has_changed |= twins.forbid()
        before = _attributes_of(module) if explorer.memory.is_active else None
        recorder.enter(path, (args, kwargs))
        result, run = None, functools.partial(call_module, module, *args, **kwargs)
        notes: dict[str, Any] = {"unfinished": True}
        try:
            result = explorer.run_module(path, run) if path else run()
            result, notes = twins.apply(result, arguments, explorer), {}
            if before is not None:
                after = _attributes_of(module).items()
                notes["assigns"] = [k for k, v in after if before.get(k, ...) is not v]
        except Exception as error:
            vars(error).setdefault(_MODULE_PATH, path)
            raise
        finally:
            recorder.exit(result, notes)
        return result

    with replaced(torch.nn.Module, "_call_impl", call):
        yield
