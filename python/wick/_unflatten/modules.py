"""The modules of a tree."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from wick import _C
from wick._errors import Error
from wick._unflatten import generated, printing
from wick._unflatten.link import Entry, Link


class InterpreterModule(torch.nn.Module):
    """One module of a model, as the graphs of its calls. See `wick.unflatten`."""

    __module__ = "wick"

    def __init__(self, _link: Link, _index: int) -> None:
        super().__init__()
        self._wick_link, self._wick_index = _link, _index
        self.training = self._wick_entry.training

    @property
    def _wick_entry(self) -> Entry:
        return self._wick_link.entries[self._wick_index]

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        link, index = self._wick_link, self._wick_index
        if generated.is_needed(link, index, args, kwargs):
            return generated.call_module(link, index, args, kwargs)
        call = link.pending_call(index)
        if isinstance(call, _C.Invocation) and call.accepts(args, kwargs):
            with link.calling(index, is_whole=False) as detours:
                return call.proceed(link.native, args, kwargs, detours)
        with link.calling(index) as detours:
            return link.native.call_alone(index, args, kwargs, detours)

    def type_name(self) -> str:
        """The class of the model's module, as "torch.nn.modules.linear.Linear"."""
        return self._wick_entry.class_name.replace(":", ".")

    def print_readable(
        self,
        print_output: bool = True,
        include_stride: bool = False,
        include_device: bool = False,
        colored: bool = False,
    ) -> str:
        """Its graphs and those of its descendants, in the manner of Python.

        Strides are shown for the tensors that modules hold; a graph fixes no others.
        """
        options = printing.Options(include_stride, include_device)
        text = printing.describe(self, self._wick_entry.name, options)
        text = printing.in_color(text) if colored else text
        if print_output:
            print(text)
        return text

    def _get_name(self) -> str:
        return f"InterpreterModule[{self.type_name().rpartition('.')[2]}]"

    # A call checks all this too. These only make the error come at the user's line.

    def _wick_check_swap(self, name: str, module: Any) -> None:
        if isinstance(module, torch.nn.Module) and name in self._wick_entry.children:
            self._wick_link.check_swap(self._wick_entry.children[name], module)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, torch.nn.Module):
            self._wick_check_swap(name, value)
        super().__setattr__(name, value)

    def add_module(self, name: str, module: torch.nn.Module | None) -> None:
        self._wick_check_swap(name, module)
        super().add_module(name, module)

    def register_forward_hook(self, *args: Any, **kwargs: Any) -> RemovableHandle:
        self._wick_link.native.check_hook(self._wick_index)
        return super().register_forward_hook(*args, **kwargs)

    def register_forward_pre_hook(self, *args: Any, **kwargs: Any) -> RemovableHandle:
        self._wick_link.native.check_hook(self._wick_index)
        return super().register_forward_pre_hook(*args, **kwargs)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        if self._wick_link.program.is_frozen():
            names = (key.removeprefix(prefix) for key in state_dict)
            held = self._modules.keys() | self._buffers.keys() | self._parameters.keys()
            for name in names:
                if name.partition(".")[0] not in held:
                    raise Error(
                        f"'{prefix}{name}' cannot be loaded, since the program is "
                        "optimized and its weights are folded; unflatten the program "
                        "from before `optimize`"
                    )
        super()._load_from_state_dict(state_dict, prefix, *rest)


class SequenceItems:
    """For what was an `nn.Sequential` or an `nn.ModuleList`."""

    _modules: dict[str, Any]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[torch.nn.Module]:
        return iter(self._modules.values())

    def __getitem__(self, index: int | slice) -> Any:
        found = list(self._modules.values())[index]
        return torch.nn.Sequential(*found) if isinstance(index, slice) else found

    def __setitem__(self, index: int, module: torch.nn.Module) -> None:
        setattr(self, list(self._modules)[index], module)


class MappingItems:
    """For what was an `nn.ModuleDict`."""

    _modules: dict[str, Any]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, module: torch.nn.Module) -> None:
        setattr(self, key, module)

    def keys(self) -> Any:
        return self._modules.keys()

    def values(self) -> Any:
        return self._modules.values()

    def items(self) -> Any:
        return self._modules.items()


class InterpreterSequence(SequenceItems, InterpreterModule):
    pass


class InterpreterMapping(MappingItems, InterpreterModule):
    pass


def class_for(entry: Entry) -> type[InterpreterModule]:
    if entry.container is None:
        return InterpreterModule
    return InterpreterMapping if entry.container == "mapping" else InterpreterSequence


def signature_of(native: _C.ModuleTree, method: str) -> inspect.Signature:
    kinds = {
        "positional": inspect.Parameter.POSITIONAL_ONLY,
        "either": inspect.Parameter.POSITIONAL_OR_KEYWORD,
        "keyword": inspect.Parameter.KEYWORD_ONLY,
        "args": inspect.Parameter.VAR_POSITIONAL,
        "kwargs": inspect.Parameter.VAR_KEYWORD,
    }
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
    for name, kind, _, has_default, default in native.parameters(method):
        if not has_default or kind in ("args", "kwargs"):
            default = inspect.Parameter.empty
        parameters.append(inspect.Parameter(name, kinds[kind], default=default))
    return inspect.Signature(parameters)
