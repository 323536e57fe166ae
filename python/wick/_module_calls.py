"""Tells the recorder of a model's modules, and of each call to one."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from wick import _C
from wick._flow.explorer import Explorer
from wick._flow.plan import Outdated
from wick._patches import replaced
from wick._twins import Twins

_MODULE_PATH = "_wick_module_path"
# transformers names there the classes whose instances stay on one device.
_UNSPLIT = "_no_split_modules"
_CONSTANTS = (type(None), bool, int, float, str)
_CONTAINERS = {
    torch.nn.Sequential: "sequence",
    torch.nn.ModuleList: "sequence",
    torch.nn.ModuleDict: "mapping",
}

_BUILT_IN = frozenset(vars(torch.nn.Module()))

_signatures: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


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


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


class _Class:
    """What the notes on all modules of one class have in common."""

    def __init__(self, own: type) -> None:
        self.name = _name_of(own)
        kinds = [name for kind, name in _CONTAINERS.items() if issubclass(own, kind)]
        self.notes: dict[str, Any] = {"container": kinds[0]} if kinds else {}
        bases = [kind for kind in own.__mro__ if issubclass(kind, torch.nn.Module)]
        if between := bases[1:-1]:
            self.notes["bases"] = [_name_of(kind) for kind in between]
        self.unsplit = inspect.getattr_static(own, _UNSPLIT, None)
        forward = inspect.getattr_static(own, "forward", None)
        self.signature: dict[str, Any] = {}
        if inspect.isfunction(forward):
            if forward not in _signatures:
                _signatures[forward] = _describe_signature(forward)
            self.signature = _signatures[forward]


def _notes_on(module: torch.nn.Module, kind: _Class) -> dict[str, Any]:
    notes = dict(kind.notes)
    unsplit = vars(module).get(_UNSPLIT, kind.unsplit)
    if isinstance(unsplit, list | tuple | set) and unsplit:
        notes["unsplit_classes"] = sorted(map(str, unsplit))
    unset = [name for name, child in module._modules.items() if child is None]
    notes["attributes"] = [
        name for name in (*_attributes_of(module), *unset) if name not in _BUILT_IN
    ]
    return notes if "forward" in vars(module) else notes | kind.signature


def add_modules(recorder: _C.Recorder, model: torch.nn.Module) -> dict[int, str]:
    """Returns the first path of each module, by its id."""
    paths: dict[int, str] = {}
    constants: dict[int, list[tuple[str, torch.Tensor]]] = {}
    classes: dict[type, _Class] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        if (kind := classes.get(type(module))) is None:
            kind = classes[type(module)] = _Class(type(module))
        same_as = paths.get(id(module))
        notes = _notes_on(module, kind)
        recorder.add_module(path, kind.name, module.training, same_as, notes)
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
            if type(value) is torch.Tensor and same_as is None:
                constants.setdefault(id(value), []).append((prefix + name, value))
    for first, *others in constants.values():
        if not others:  # Or else its nodes could not tell which name they have read.
            recorder.name_constant(*first)
    return paths


def _attributes_of(module: torch.nn.Module) -> dict[str, Any]:
    return {**vars(module), **module._buffers, **module._parameters}


@contextlib.contextmanager
def reporting_calls(
    recorder: _C.Recorder, explorer: Explorer, paths: dict[int, str], twins: Twins
) -> Iterator[None]:
    call_module = torch.nn.Module._call_impl
    plan = explorer.plan
    finished_blocks: set[type] = set()

    def call(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        # Under vmap or grad, the arguments are wrappers that a program never sees.
        is_wrapped = torch._C._are_functorch_transforms_active()
        if id(module) not in paths or not _C.is_recording() or is_wrapped:
            return call_module(module, *args, **kwargs)
        # A repeated block is likely to ask what it has asked. If it does not, the next
        # recording finds that out.
        is_repeat = type(module) in finished_blocks
        if is_repeat and plan.has_changed and plan.recording_count == 1:
            raise Outdated
        path, arguments = paths[id(module)], [*args, *kwargs.values()]
        if twins.meet_among(arguments):
            plan.has_changed |= twins.forbid()
        before = _attributes_of(module) if explorer.memory.is_active else None
        recorder.enter(path, (args, kwargs))
        result, run = None, functools.partial(call_module, module, *args, **kwargs)
        notes: dict[str, Any] = {"unfinished": True}
        try:
            result = explorer.run_module(path, run) if path else run()
            result, notes = twins.apply(result, arguments), {}
            if module._modules:
                finished_blocks.add(type(module))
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
