"""Lists all that a model's call depends on, other than its inputs and its numbers."""

import array
import collections
import functools
import hashlib
import logging
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Set
from typing import Any

import torch
from torch.nn.modules import module as all_modules

from wick import _C
from wick._flow.sequences import raw_items
from wick._locations import is_plumbing, is_users_own
from wick._matching.facts import Code, Fact, Identity, plain_text
from wick._matching.reads import Reads, is_users_module
from wick._semantics import cells_of

# The keys of an object that hold state, given its label. None stands for all of it.
StateKeys = Callable[[str, Any], Set[Any]]

_MEMBERS = ("_parameters", "_buffers", "_modules")
_HOOK_FLAGS = ("with_kwargs", "always_called")
_BOOKKEEPING = set(vars(torch.nn.Module())) - {"training"}
# Nothing in them bears on a result.
_INERT = (logging.Logger, torch.utils.hooks.RemovableHandle, types.GenericAlias)
_INERT += (type(threading.Lock()), type(threading.RLock()))  # type: ignore[assignment]
_NATIVE_BASES = {object, dict, list, tuple, set, frozenset, types.SimpleNamespace}
_NATIVE_BASES |= {collections.OrderedDict, collections.defaultdict, collections.deque}
_NATIVE_FUNCTIONS = (types.BuiltinFunctionType, types.MethodDescriptorType)
_NATIVE_FUNCTIONS += (types.WrapperDescriptorType, types.GetSetDescriptorType)  # type: ignore[assignment]
_NATIVE_FUNCTIONS += (types.MemberDescriptorType,)  # type: ignore[assignment]
_SET_UP = {"__init__", "__new__", "__init_subclass__", "__setstate__", "__class__"}
_PARTS = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}

# The module tree goes first, so that a weight is named by its `state_dict` key.
_TREE, _OWN, _CLASSES, _SHARED = range(4)


def _is_written_in_python(kind: type) -> bool:
    is_heap_type = kind.__flags__ & (1 << 9)
    is_native = isinstance(vars(kind).get("__new__"), types.BuiltinMethodType)
    return bool(is_heap_type) and not is_native


def is_transparent(kind: type) -> bool:
    """Whether its objects hold nothing but their items and attributes."""
    return all(k in _NATIVE_BASES or _is_written_in_python(k) for k in kind.__mro__)


def _file_of(kind: type) -> str:
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


def _contents(buffer: Any) -> bytes:
    """Of an object whose memory is no Python objects."""
    raw = buffer.tobytes() if hasattr(buffer, "tobytes") else bytes(buffer)
    return hashlib.sha1(raw, usedforsecurity=False).digest()


def _step(label: str, key: Any) -> str:
    return f"{label}.{key}" if type(key) is str else f"{label}[{plain_text(key)}]"


def _is_tensor(value: Any) -> bool:
    return issubclass(type(value), torch.Tensor)


class Description:
    """Facts by label. It holds the objects that it has met, and so should not last."""

    def __init__(
        self,
        model: torch.nn.Module,
        reads: Reads,
        state_keys: StateKeys,
        *,
        is_specialized: bool,
        others: Iterable[Any] = (),
    ) -> None:
        """`others` are further objects that the program depends on."""
        self.facts: dict[str, Fact] = {}
        # The labels that any process can check, each with its module's or class's.
        self.portable: dict[str, str] = {}
        self.weights: dict[str, torch.Tensor] = {}  # The instance's own.
        self.labels: dict[int, str] = {}  # By the object's id.
        self._indices: dict[str, int] = {}  # Into `_watched`.
        self._model, self._reads, self._state_keys = model, reads, state_keys
        self._is_specialized = is_specialized
        self._watched: list[tuple[Any, Set[Any] | None]] = []
        self._variables: list[tuple[dict[str, Any], str]] = []
        self._can_watch = True
        self._transparency: dict[int, bool] = {}  # By the class's id.
        self._buffers: list[tuple[Any, bytes]] = []
        self._pending: list[collections.deque[tuple[str, Any, str]]] = [
            collections.deque() for _ in range(_SHARED + 1)
        ]
        self._stage, self._owner = _TREE, "self"
        self._add("self", model, _TREE)
        self._walk()
        self._stage = _SHARED
        self._visit_process(others)
        self._walk()

    def watch(self, labels: list[str]) -> "Watch | None":
        """One that picks the objects with these labels, if one can be made."""
        if not self._can_watch:
            return None
        native = _C.Watch(self._model, self._watched, self._variables)
        return Watch(native, self._buffers, [self._indices[label] for label in labels])

    def objects_at(self, labels: list[str]) -> list[Any]:
        return [_unwrapped(self._watched[self._indices[x]][0]) for x in labels]

    def _walk(self) -> None:
        for stage in range(self._stage, _SHARED + 1):
            self._stage, pending = stage, self._pending[stage]
            while pending:
                label, value, self._owner = pending.popleft()
                self._visit(label, value)

    def _add(self, label: str, value: Any, stage: int = _OWN, owner: str = "") -> None:
        if stage == _TREE and issubclass(type(value), torch.nn.Module):
            owner = label
        self._pending[max(stage, self._stage)].append(
            (label, value, owner or self._owner)
        )

    def _unique(self, label: str) -> str:
        while label in self.facts or label in self._indices:
            label += "'"
        return label

    def _note(self, label: str, text: str, detail: Any = None) -> None:
        while label in self.facts:
            label += "'"
        self.facts[label] = Fact(text, detail)
        if self._stage < _SHARED:
            self.portable[label] = self._owner

    def _watch(self, label: str, value: Any, ignored: Set[Any] | None = None) -> None:
        self.labels.setdefault(id(value), label)
        self._indices[label] = len(self._watched)
        self._watched.append((value, ignored or None))

    def _visit_process(self, others: Iterable[Any]) -> None:
        self._note("the default dtype", str(torch.get_default_dtype()))
        self._visit_hooks("all modules", vars(all_modules), "_global")
        for label, scope, name, is_users in self._reads.variables:
            if name in self._state_keys(f"the globals of {id(scope)}", scope):
                continue
            self._variables.append((scope, name))
            if is_users and name in scope:
                self._add(f"the global {label}", scope[name])
            else:
                is_set = name in scope
                identity = Identity(scope[name]) if is_set else None
                self._note(label, "set" if is_set else "not set", identity)
        for other in others:
            self._add("a value that the state can take", other)

    def _visit(self, label: str, value: Any) -> None:
        kind, label = type(value), self._unique(label)
        if (text := plain_text(value)) is not None:
            self._note(label, text)
        elif id(value) in self.labels and kind not in (tuple, *_PARTS):
            self._note(label, self._same_as(value))
        elif issubclass(kind, _INERT) or vars(kind).get("_wick_service"):
            self._note(label, f"a {kind.__name__}")
        elif issubclass(kind, torch.Tensor):
            self._visit_tensor(label, value)
        elif issubclass(kind, type):
            self._note(label, f"the class {self._label_of_class(value)}")
        elif kind is types.FunctionType:
            self._visit_function(label, value)
        elif kind in _PARTS:
            self._watch(label, value)
            self._note(label, f"a {kind.__name__}")
            for name in _PARTS[kind]:
                self._add(f"{label}.{name}", getattr(value, name))
        elif kind in _NATIVE_FUNCTIONS:
            self._visit_native_function(label, value)
        elif kind is weakref.ref:
            self._note(label, "a weak reference")
            self._add(f"{label}()", value())
        elif issubclass(kind, types.ModuleType):
            self._visit_python_module(label, value)
        elif kind in (bytearray, array.array) or kind.__name__ == "ndarray":
            self._buffers.append((value, _contents(value)))
            form = getattr(value, "dtype", ""), getattr(value, "shape", "")
            self._note(label, f"an array {form[0]}{form[1]}", self._buffers[-1][1])
        else:
            self._visit_object(label, value)

    def _same_as(self, value: Any) -> str:
        if type(value) is types.FunctionType:
            return f"the function {value.__qualname__}, as at {self.labels[id(value)]}"
        prefix = "the class " if issubclass(type(value), type) else ""
        return prefix + self.labels[id(value)]

    def _visit_tensor(self, label: str, tensor: torch.Tensor) -> None:
        self._watch(label, tensor)
        kind = "parameter" if isinstance(tensor, torch.nn.Parameter) else "tensor"
        if torch.nn.parameter.is_lazy(tensor) or tensor.is_nested:
            return self._note(label, f"a {type(tensor).__name__}", Identity(tensor))
        text = (
            f"a {str(tensor.dtype)[6:]} {kind} {list(tensor.shape)} on {tensor.device}"
        )
        if tensor.layout == torch.strided and not tensor.is_contiguous():
            text += f" with strides {list(tensor.stride())}"
        if tensor.requires_grad and "requires_grad" in self._reads.names:
            text += " that requires gradients"
        if self._reads.asks_about_memory and tensor.layout == torch.strided:
            self._can_watch = False
            version = 0 if tensor.is_inference() else tensor._version
            self._note(f"{label}._version", str(version))
            self._note(f"{label}.data_ptr()", hex(torch.Tensor.data_ptr(tensor)))
        is_own = self._stage < _CLASSES
        if is_own:
            self.weights[label] = tensor
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        is_input = is_own and is_plain and not self._is_specialized
        self._note(label, text, None if is_input else Identity(tensor))
        self._visit_attributes(label, vars(tensor), only_named=True)

    def _label_of_class(self, kind: type) -> str:
        if id(kind) in self.labels:
            return self.labels[id(kind)]
        if not _is_written_in_python(kind):
            return f"{kind.__module__}.{kind.__qualname__}"
        label, file = self._unique(kind.__qualname__), _file_of(kind)
        ignored = set(self._state_keys(label, kind)) | self._reads.live_names
        self._watch(label, kind, ignored)
        # PyTorch patches its own classes, so they differ from process to process.
        stage = _SHARED if is_plumbing(file) else _CLASSES
        for index, base in enumerate(kind.__bases__):
            self._add(f"{label}.__bases__[{index}]", base, stage, label)
        is_open = self._reads.is_open and is_users_own(file)
        for name, member in vars(kind).items():
            if name.startswith("__"):
                counts = callable(member) and name not in _SET_UP
            else:
                counts = name in self._reads.names or (is_open and name != "_abc_impl")
            if counts and name not in ignored:
                self._add(f"{label}.{name}", member, stage, label)
        return label

    def _visit_function(self, label: str, function: types.FunctionType) -> None:
        code = function.__code__
        self._watch(label, function)
        detail = Code(code, id(function.__globals__))
        self._note(label, f"the function {code.co_qualname}", detail)
        is_plumbings = is_plumbing(code.co_filename)
        for name, cell in cells_of(function).items():
            inner = self._unique(f"{label}.{name}") + "()"
            if name in self._reads.live_names or self._state_keys(inner, cell):
                self._watch_as_owner(inner, cell)
                continue
            try:
                value = cell.cell_contents
            except ValueError:
                value = ...
            # A decorator of PyTorch's keeps a context there, which each call changes.
            if not is_plumbings or type(value) in (types.FunctionType, str):
                self._watch_closure(inner, function, cell)
                self._add(inner[:-2], value)
        if is_users_own(code.co_filename):
            self._add(f"{label}.__defaults__", function.__defaults__)
            self._add(f"{label}.__kwdefaults__", function.__kwdefaults__)
            self._visit_attributes(label, vars(function), only_named=True)

    def _watch_closure(self, label: str, function: Any, cell: types.CellType) -> None:
        if id(function.__closure__) not in self.labels:
            self._watch(f"{label}()", function.__closure__)
        self._watch(label, cell)

    def _watch_as_owner(self, label: str, value: Any) -> None:
        """For what holds nothing but state. It is kept, and never compared."""
        self.labels.setdefault(id(value), label)
        self._watch(label, _Owner(value))

    def _visit_native_function(self, label: str, function: Any) -> None:
        self._note(label, f"the function {function.__qualname__}")
        owner = getattr(function, "__self__", None)
        if owner is not None and type(owner).__name__ != "PyCapsule":
            self._watch(label, function)
            self._add(f"{label}.__self__", owner)

    def _visit_python_module(self, label: str, module: types.ModuleType) -> None:
        self._note(label, f"the module {vars(module).get('__name__')}")
        if is_users_module(module):
            self._watch(label, module)
            self._visit_attributes(label, vars(module), only_named=True)

    def _visit_object(self, label: str, value: Any) -> None:
        kind = type(value)
        is_module = issubclass(kind, torch.nn.Module)
        if (is_plain := self._transparency.get(id(kind))) is None:
            is_plain = self._transparency[id(kind)] = is_transparent(kind)
        is_tied = not is_plain or (is_module and self._is_specialized)
        name = self._label_of_class(kind).removeprefix("builtins.")
        self._note(label, f"a {name}", Identity(value) if is_tied else None)
        keys = self._state_keys(label, value) - {"__class__"}
        if keys and not isinstance(value, dict):
            self._can_watch &= None in keys  # Or else some of its slots are no state.
            self._watch_as_owner(label, value)
        elif is_plain or kind.__dictoffset__:
            self._watch(label, value, keys)
        if issubclass(kind, dict):
            self._visit_entries(label, value, keys, _OWN)
        elif issubclass(kind, list | tuple | set | frozenset | collections.deque):
            self._visit_items(label, () if keys else value)
        for base in kind.__mro__ if hasattr(kind, "__slots__") else ():
            for slot, member in vars(base).items():
                if type(member) is types.MemberDescriptorType and slot not in keys:
                    self._add(f"{label}.{slot}", getattr(value, slot, ...))
        if is_module:
            self._visit_module(label, vars(value))
        elif kind.__dictoffset__ and not issubclass(kind, threading.local):
            self._visit_attributes(label, object.__getattribute__(value, "__dict__"))

    def _visit_items(self, label: str, items: Any) -> None:
        values = list(raw_items(items) if isinstance(items, list) else items)
        if isinstance(items, set | frozenset):
            values.sort(key=lambda value: plain_text(value) or "")
        if (text := plain_text(tuple(values))) is not None:
            return self._note(f"{label}[:]", text)
        self._note(f"len({label})", str(len(values)))
        for index, value in enumerate(values):
            self._add(f"{label}[{index}]", value)

    def _visit_entries(
        self, label: str, table: Any, ignored: Set[Any], stage: int, name: str = "keys"
    ) -> None:
        if type(table) is dict and not table:
            return self._note(f"the list of {name} of {label}", "[]")
        base: Any = dict if isinstance(table, dict) else type(table)
        if isinstance(table, collections.OrderedDict):
            base = collections.OrderedDict
        entries = [(k, v) for k, v in base.items(table) if k not in ignored]
        keys = [plain_text(key) or "..." for key, _ in entries]
        self._note(f"the list of {name} of {label}", f"[{', '.join(keys)}]")
        for index, (key, value) in enumerate(entries):
            is_plain = keys[index] != "..."
            if not is_plain:
                self._add(f"{label}.keys()[{index}]", key)
            self._add(_step(label, key if is_plain else index), value, stage)

    def _visit_attributes(
        self,
        label: str,
        attributes: dict[str, Any],
        known: Set[str] = frozenset(),
        only_named: bool = False,
    ) -> None:
        """`known` ones are watched, but described elsewhere."""
        own, names = self._unique(f"{label}.__dict__"), self._reads.names
        ignored = set(self._state_keys(own, attributes))
        for name in sorted(attributes.keys() - known - ignored, key=str):
            value = attributes[name]
            if only_named:
                counts = name in names and not name.startswith("__")
            else:
                counts = self._reads.covers(name) or _is_tensor(value)
            # TorchScript stores a method there on its first use.
            if counts and type(value) is not torch.ScriptMethod:
                self._add(_step(label, name), value)
            else:
                ignored.add(name)
        self._watch(own, attributes, ignored)

    def _visit_module(self, label: str, attributes: dict[str, Any]) -> None:
        is_scripted = "_actual_script_module" in attributes or "_c" in attributes
        self._visit_attributes(label, attributes, _BOOKKEEPING, only_named=is_scripted)
        if "_forward_hooks" not in attributes:  # Its `__init__` has not run.
            return
        if is_scripted:  # It keeps its members in C++.
            self._can_watch = False
            if "_c" not in attributes:
                attributes = attributes | vars(attributes["_actual_script_module"])
            self._note(f"{label}.training", str(attributes["_c"].training))
        for name in _MEMBERS:
            table, own = attributes[name], self._unique(f"{label}.{name}")
            keys = self._state_keys(own, table)
            self._watch(own, table, keys)
            self._visit_entries(label, table, keys, _TREE, name[1:])
        self._visit_hooks(label, attributes, "")

    def _visit_hooks(self, label: str, tables: dict[str, Any], prefix: str) -> None:
        """A hook counts by its place in line, and not by its handle's id."""
        for kind, words in (("pre_hooks", "pre-hooks"), ("hooks", "hooks")):
            name = f"{prefix}_forward_{kind}"
            hooks, own = tables[name], self._unique(f"{label}.{name}")
            keys = self._state_keys(own, hooks)
            self._watch(own, hooks, keys)
            kept = [(key, hook) for key, hook in hooks.items() if key not in keys]
            self._note(f"the number of forward {words} of {label}", str(len(kept)))
            for index, (key, hook) in enumerate(kept):
                own = f"{label}.{name}[{index}]"
                ways = [x for x in _HOOK_FLAGS if key in tables.get(f"{name}_{x}", ())]
                self._note(f"the options of {own}", str(ways))
                self._add(own, hook)
            # A program holds only whether there are any, to refuse their gradients.
            name = f"{prefix}_backward_{kind}"
            hooks, own = tables[name], self._unique(f"{label}.{name}")
            keys = self._state_keys(own, hooks)
            self._watch(own, hooks, keys)
            if hooks and hooks.keys() - keys:
                self._note(f"the table of backward {words} of {label}", "in use")


class _Owner:
    """Stands in a watch for an object whose contents are state."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def _unwrapped(value: Any) -> Any:
    return value.value if type(value) is _Owner else value


class Watch:
    """Tells quickly that a description would come out as it did."""

    def __init__(
        self, native: _C.Watch, buffers: list[tuple[Any, bytes]], indices: list[int]
    ) -> None:
        self._native, self._buffers, self._indices = native, buffers, indices
        self._dtype = torch.get_default_dtype()

    def pick(self, model: torch.nn.Module) -> list[Any] | None:
        """The chosen objects, or None if something may have changed."""
        if torch.get_default_dtype() is not self._dtype or any(
            _contents(buffer) != contents for buffer, contents in self._buffers
        ):
            return None
        picked = self._native.pick(model, self._indices)
        return picked and list(map(_unwrapped, picked))
