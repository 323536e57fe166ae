"""Keeps the native tree of modules in step with what is done to the Python one."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.modules import module as all_modules

from wick import _C
from wick._errors import Error
from wick._python_calls import kernel

_CONTAINERS = {
    "sequence": (torch.nn.ModuleList, torch.nn.Sequential),
    "mapping": (torch.nn.ModuleDict,),
}
_OF_PARAMETERS = {
    "torch.nn.modules.container:ParameterList": "sequence",
    "torch.nn.modules.container:ParameterDict": "mapping",
}
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)

Detours = dict[int, Callable[[_C.Invocation], Any] | None]


class Attribute(NamedTuple):
    number: int
    name: str
    kind: str  # Empty for a plain one.
    is_state: bool
    is_used_elsewhere: bool


class Entry(NamedTuple):
    """What the program says of one module."""

    path: str
    class_name: str
    training: bool
    reads_mode: bool
    container: str | None
    children: dict[str, int]
    attributes: list[Attribute]
    is_called: bool
    names: list[str]  # Of all the attributes that the model's module had.

    @property
    def name(self) -> str:
        return f"self.{self.path}" if self.path else "self"


def _entries_of(native: _C.ModuleTree) -> list[Entry]:
    entries = []
    for path, name, training, reads_mode, container, *lists in native.modules():
        children, attributes, sites, names = lists
        entries.append(
            Entry(
                path,
                name,
                training,
                reads_mode,
                container or _container_like(name, [key for key, _ in children]),
                dict(children),
                [Attribute(*attribute) for attribute in attributes],
                bool(sites),
                names,
            )
        )
    return entries


def _container_like(class_name: str, keys: list[str]) -> str | None:
    for kind, classes in _CONTAINERS.items():
        if any(class_name == f"{c.__module__}:{c.__qualname__}" for c in classes):
            return kind
    if class_name in _OF_PARAMETERS:
        return _OF_PARAMETERS[class_name]
    return "sequence" if keys and all(key.isdigit() for key in keys) else None


def _has_hooks(module: torch.nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in vars(module)
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
        or all_modules._global_backward_hooks
        or all_modules._global_backward_pre_hooks
    )


def read(module: torch.nn.Module, name: str) -> Any:
    """Pruning and parametrizations move a weight elsewhere, so it may be anywhere."""
    value: Any = module._parameters.get(name)
    if value is None:
        value = module._buffers.get(name)
    return getattr(module, name, None) if value is None else value


def _is_computed(module: torch.nn.Module, attribute: Attribute) -> bool:
    """Whether a parametrization or a hook makes it anew for each call."""
    name = attribute.name
    is_held = name in module._parameters or name in module._buffers
    return bool(attribute.kind) and not is_held and _exists(module, name)


def _exists(module: torch.nn.Module, name: str) -> bool:
    return name in vars(module) or hasattr(type(module), name)


def write(module: torch.nn.Module, attribute: Attribute, value: Any) -> None:
    if attribute.kind.endswith("parameter"):
        module._parameters[attribute.name] = value
    elif attribute.kind:
        module._buffers[attribute.name] = value
    else:
        vars(module)[attribute.name] = value


class _Local(threading.local):
    # The link, the module and the call at which Python code has taken over.
    pending: tuple["Link", int, Any] | None = None


_local = _Local()


@contextlib.contextmanager
def offering(link: "Link", index: int, call: Any) -> Iterator[None]:
    before, _local.pending = _local.pending, (link, index, call)
    try:
        yield
    finally:
        _local.pending = before


class Survey:
    """What stands in the place of each module, for one call."""

    def __init__(self, link: "Link", called: int | None, is_traced: bool) -> None:
        self._link, self._called, self._is_traced = link, called, is_traced
        self.holders: dict[int, torch.nn.Module] = {}
        self.taken_over: dict[int, torch.nn.Module] = {}  # Hooked or replaced.

    def visit(self, index: int, module: torch.nn.Module) -> None:
        link, entry = self._link, self._link.entries[index]
        self.holders[index] = module
        if module.training != entry.training and entry.reads_mode:
            link.refuse_mode(index)
        for attribute in entry.attributes:
            self._push(index, module, attribute)
        children = module._modules
        if entry.container and list(children) != list(entry.children):
            raise Error(
                f"the items of {entry.name} have changed in number or order, but its "
                "caller's graph has a place for each; replace items one by one, "
                "with nn.Identity or nn.Sequential to drop or add a step"
            )
        for name, child in entry.children.items():
            self._place(child, children.get(name))

    def _push(self, index: int, module: torch.nn.Module, attribute: Attribute) -> None:
        link, entry = self._link, self._link.entries[index]
        if _is_computed(module, attribute):
            if entry.is_called and attribute.is_used_elsewhere:
                raise Error(
                    f"{entry.name}.{attribute.name} is now computed for each call, but "
                    "another module's graph reads it too; make that change in the "
                    "eager model, and capture it again"
                )
            if entry.is_called and index != self._called:
                link.native.check_hook(index)
                self.taken_over[index] = module  # It is read when its turn comes.
            if self._is_traced or (entry.is_called and index != self._called):
                return
        value = read(module, attribute.name)
        is_plain = type(value) in _PLAIN_TENSORS and not attribute.is_state
        if is_plain or not self._is_traced:
            link.push(index, attribute, value)

    def _place(self, index: int, module: torch.nn.Module | None) -> None:
        link, entry = self._link, self._link.entries[index]
        if module is None:
            raise Error(
                f"{entry.name} is gone, but the model's graphs may need it; put "
                "nn.Identity in its place"
            )
        if index in self.holders:
            if self.holders[index] is not module:
                raise Error(
                    f"{entry.name} stands at several paths, and the program cannot "
                    "tell their calls apart; put the same module at all of them"
                )
        elif link.is_own(index, module):
            if _has_hooks(module):
                link.native.check_hook(index)
                self.taken_over[index] = module
            self.visit(index, module)
        else:
            link.native.check_replacement(index)
            self.holders[index] = self.taken_over[index] = module


class Link:
    """Shared by the modules of one tree."""

    _wick_service = True  # Snapshots leave it out.

    def __init__(
        self, native: _C.ModuleTree, program: _C.Program, named: dict[str, Any]
    ) -> None:
        self.native, self.program, self.named = native, program, named
        self.entries = _entries_of(native)
        self.modules: list[torch.nn.Module] = []
        self.generates_code = False
        self.functions: dict[str, Any] = {}  # The generated code, once it is needed.
        self._pushed: dict[int, Any] = {}  # What the native tree has, by attribute.
        self._assigned: set[tuple[int, Attribute]] = set()  # Since the call began.
        self._states = [
            (index, attribute)
            for index, entry in enumerate(self.entries)
            for attribute in entry.attributes
            if attribute.is_state
        ]
        self._turn = threading.RLock() if self._states else contextlib.nullcontext()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Link":
        def copy_tensor(tensor: torch.Tensor) -> Any:
            return copy.deepcopy(tensor, memo) if tensor.is_leaf else tensor.detach()

        twin = memo[id(self)] = Link(
            self.native.clone(copy_tensor), self.program, self.named
        )
        twin.generates_code = self.generates_code
        twin._pushed = {number: twin._get(number) for number in self._pushed}
        twin.modules = copy.deepcopy(self.modules, memo)
        return twin

    def __reduce__(self) -> Any:
        raise TypeError(
            "a tree of modules cannot be pickled; save its state_dict(), or the "
            "program that wick.capture makes of it"
        )

    def _get(self, number: int) -> Any:
        value = self.native.get(number)
        # As a list, it could be changed unnoticed.
        return tuple(value) if type(value) is list else value

    def fill(self, index: int, parameters: dict[int, Any]) -> None:
        """`parameters` keeps tied ones tied."""
        module = self.modules[index]
        for attribute in self.entries[index].attributes:
            value = self._pushed[attribute.number] = self._get(attribute.number)
            if value is None and not attribute.is_state:
                continue
            if attribute.kind.endswith("parameter") and type(value) is torch.Tensor:
                if id(value) not in parameters:
                    parameters[id(value)] = _as_parameter(value, attribute)
                value = parameters[id(value)]
            if attribute.kind == "transient_buffer":
                module._non_persistent_buffers_set.add(attribute.name)
            write(module, attribute, value)

    def push(self, index: int, attribute: Attribute, value: Any) -> None:
        if value is self._pushed[attribute.number]:
            return
        if not isinstance(value, torch.Tensor | int | float | list | tuple):
            raise Error(
                f"{self.entries[index].name}.{attribute.name} is now {value!r}, but "
                "the model's graphs need it; replace the whole module instead"
            )
        self.native.set(
            attribute.number, list(value) if type(value) is tuple else value
        )
        self._pushed[attribute.number] = value

    def note_assignment(self, index: int, name: str) -> None:
        entry = self.entries[index]
        for attribute in entry.attributes:
            if attribute.name == name:
                self._assigned.add((index, attribute))
                return
        if name in entry.names:
            raise Error(
                f"{entry.name}.{name} cannot be set, since what it was at capture is "
                "part of the graphs; replace the whole module instead"
            )

    def _push_assigned(self) -> None:
        while self._assigned:
            index, attribute = self._assigned.pop()
            if not _is_computed(self.modules[index], attribute):
                self.push(index, attribute, read(self.modules[index], attribute.name))

    def _pull(self) -> None:
        for index, attribute in self._states:
            module, number = self.modules[index], attribute.number
            if read(module, attribute.name) is self._pushed[number]:
                self._pushed[number] = self._get(number)
                write(module, attribute, self._pushed[number])

    def states(self) -> list[Any]:
        return [self._get(attribute.number) for _, attribute in self._states]

    def restarter(self) -> Callable[[], None]:
        """Gives a function that takes the tree back to its present state."""
        if not self._states and not self.native.has_hidden_state():
            return lambda: None
        numbers = {attribute.number for _, attribute in self._states}
        weights = {id(x): x for n, x in self._pushed.items() if n not in numbers}

        def copy_state(tensor: torch.Tensor) -> torch.Tensor:
            return tensor if id(tensor) in weights else tensor.detach().clone()

        start = self.native.clone(copy_state)

        def restart() -> None:
            self.native = start.clone(copy_state)
            self._pushed = {number: self._get(number) for number in self._pushed}
            for index, attribute in self._states:
                write(self.modules[index], attribute, self._pushed[attribute.number])

        return restart

    def is_own(self, index: int, module: torch.nn.Module) -> bool:
        """A container that is never called is no more than its items."""
        entry = self.entries[index]
        return module is self.modules[index] or (
            not entry.is_called
            and type(module) in _CONTAINERS.get(entry.container or "", ())
        )

    def check_swap(self, index: int, module: torch.nn.Module) -> None:
        if not self.is_own(index, module):
            self.native.check_replacement(index)

    def refuse_mode(self, index: int) -> None:
        entry = self.entries[index]
        mode = "train" if entry.training else "eval"
        raise Error(
            f"the graphs of {entry.name} hold only in {mode} mode, in which it was "
            f"captured; call {mode}() on it, or capture the model in the other mode"
        )

    def pending_call(self, index: int) -> Any:
        link, module, call = _local.pending or (None, None, None)
        return call if link is self and module == index else None

    def survey(self, index: int, is_whole: bool, is_traced: bool = False) -> Survey:
        """With `is_whole`, also of the modules outside it, which it may call."""
        survey = Survey(self, index, is_traced)
        survey.visit(index, self.modules[index])
        if is_whole and index:
            outside = Survey(self, None, is_traced)
            outside.visit(0, self.modules[0])
            for other, holder in outside.holders.items():
                if other not in survey.holders:
                    survey.holders[other] = holder
                    if other in outside.taken_over:
                        survey.taken_over[other] = holder
        return survey

    def _take_over(self, index: int, module: Any, call: _C.Invocation) -> Any:
        args, kwargs = call.arguments(self.native)
        self._pull()
        with offering(self, index, call):
            result = module(*args, **kwargs)
        call.check_unchanged(args, kwargs)
        self._push_assigned()
        return result

    def serving(self) -> contextlib.AbstractContextManager[None]:
        return kernel.serving(self.named) if self.named else contextlib.nullcontext()

    @contextlib.contextmanager
    def calling(self, index: int, is_whole: bool = True) -> Iterator[Detours]:
        """Gives the modules that must go through Python."""
        with self._turn, self.serving():
            survey = self.survey(index, is_whole)
            self._push_assigned()
            # Within another call, None overrules what that has found.
            detours: Detours = {} if is_whole else dict.fromkeys(survey.holders)
            detours.pop(index, None)
            for other, module in survey.taken_over.items():
                detours[other] = functools.partial(self._take_over, other, module)
            try:
                yield detours
            finally:
                self._pull()


def _as_parameter(tensor: torch.Tensor, attribute: Attribute) -> torch.Tensor:
    if attribute.is_state or not tensor.is_leaf:
        return torch.nn.Parameter(tensor.detach(), attribute.kind == "parameter")
    tensor.__class__ = torch.nn.Parameter  # So it is still the program's own.
    return tensor
