"""Turns the values and operations of one trace into FX nodes."""

import collections
import functools
import linecache
import math
import operator
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch.fx import Node, Proxy, Tracer

from wick._autowrap import targets
from wick._autowrap.plan import Plan, Retry
from wick._autowrap.writes import functions_in, names_in, rebinds_free_variables
from wick._semantics import UNSET, Names, cells_of

CONSTANT_PREFIX = "_wick_"
# How many levels of lists and dicts a node may get as copies, since it only reads them.
KEEPS, READS, READS_DEEPLY = 0, 1, math.inf

MUTABLE_CONTAINERS = (list, dict, set, collections.deque)
_CONTAINERS = (tuple, frozenset, *MUTABLE_CONTAINERS)
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_LITERALS: set[type] = {type(None), type(...), bool, int, float, str}
_LITERALS |= {torch.dtype, torch.device, torch.layout, torch.memory_format}
_TENSOR_LIBRARIES = ("torch", "torch.nn.functional", "torch._C._nn")


def is_literal(value: Any) -> bool:
    """Whether FX writes it into its code as it is."""
    if type(value) is tuple:
        return all(map(is_literal, value))
    return type(value) in _LITERALS


def _items_of(container: Any) -> Any:
    return dict.values(container) if isinstance(container, dict) else container


def _can_be_target(function: Any) -> bool:
    """FX finds a target again by its name."""
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return True
    home = sys.modules.get(getattr(function, "__module__", None) or "")
    name = getattr(function, "__name__", None)
    return isinstance(name, str) and getattr(home, "__dict__", {}).get(name) is function


class Nodes:
    """Knows which Python objects outlast the call, and which a node stands for.

    Only containers, iterators and closures are made at trace time; anything else that
    a call makes comes from a node. So any other object outlasts the call.
    """

    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        self._tracer, self._plan = tracer, plan
        root = self._root = tracer.root
        members = (
            *root.named_modules(),
            *root.named_parameters(),
            *root.named_buffers(),
        )
        self.paths = {id(member): path for path, member in members if path}
        self.paths |= {id(value): path for value, path in tracer.tensor_attrs.items()}
        # By id. Each entry holds its object, so that the id is not used again.
        self._lasting: dict[int, Any] = {}
        self._stand_ins: dict[int, tuple[Any, Proxy]] = {}
        self._references: dict[int, tuple[Any, Proxy]] = {}
        self._unsure: dict[Node, str] = {}
        self._never_none: set[Node] = set()
        self._cells_in_use: set[int] = set()
        self.count = 0

    def give_up(self) -> NoReturn:
        """Has the running operation wrapped, with what it belongs to."""
        frames = traceback.walk_stack(sys._getframe())
        self._plan.blame((frame.f_code, frame.f_lasti) for frame, _ in frames)
        raise Retry

    def note_lasting(self, value: Any, may_change: bool = False) -> None:
        """Declares that a container, an iterator or a cell is from before the call."""
        if not isinstance(value, (*_CONTAINERS, Iterator, types.CellType)):
            return
        if isinstance(value, Iterator | collections.defaultdict) or (
            may_change and isinstance(value, MUTABLE_CONTAINERS)
        ):
            self._plan.changing[id(value)] = value
        if id(value) in self._lasting:
            return
        self._lasting[id(value)] = value
        if isinstance(value, _CONTAINERS):
            for item in _items_of(value):
                self.note_lasting(item)

    def is_lasting(self, value: Any) -> bool:
        return id(value) in self._lasting

    def is_never_none(self, proxy: Proxy) -> bool:
        return proxy.node in self._never_none

    def never_none(self, proxy: Proxy) -> Proxy:
        self._never_none.add(proxy.node)
        return proxy

    def current(self, value: Any) -> Any:
        """The proxy that has taken over from `value`, or else `value`."""
        if id(value) in self._stand_ins:
            return self._stand_ins[id(value)][1]
        if id(value) in self._plan.changing:
            self._plan.writes.expose(value)
            return self.never_none(self.reference(value))
        if isinstance(value, Proxy) and value.node in self._unsure:
            name = self._unsure[value.node]
            checked = self.add(targets.require_bound, value, name)
            self._stand_ins[id(value)] = value, checked
            return checked
        return value

    def holds_unknowns(self, value: Any) -> bool:
        """Whether it is, or holds, something that only a call of the model settles."""
        if isinstance(self.current(value), Proxy | torch.Tensor | Iterator):
            return True
        if isinstance(value, (*_CONTAINERS, *_VIEWS)):
            return any(map(self.holds_unknowns, _items_of(value)))
        if isinstance(value, slice):
            return self.holds_unknowns((value.start, value.stop, value.step))
        return self._is_closure(value) or isinstance(value, functools.partial)

    def add(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Proxy:
        """The arguments must be ones that FX takes, as `lift` gives."""
        return self.create("call_function", target, args, kwargs)

    def create(
        self,
        kind: str,
        target: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Proxy:
        self.count += 1
        return self._tracer.create_proxy(
            kind, target, tuple(args), dict(kwargs or {}), name
        )

    def lift_all(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], copies: float
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (
            tuple(self.lift(value, copies) for value in args),
            {name: self.lift(value, copies) for name, value in kwargs.items()},
        )

    def call(
        self,
        called: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        copies: float = KEEPS,
    ) -> Proxy:
        owner = getattr(called, "__self__", None)
        if any(value is self._root for value in (owner, *args)):
            for function in functions_in(called):
                self.mention_weights(function.__code__)
        if isinstance(called, types.MethodType):
            self._plan.writes.expose(called.__func__, type(owner))
            self._plan.writes.add_method(called.__name__)
            lifted, keywords = self.lift_all(args, kwargs, copies)
            if getattr(owner, called.__name__, None) == called:
                name, lifted = called.__name__, (self.lift_owner(owner), *lifted)
            else:  # As from `super()`.
                function = self.lift(called.__func__, KEEPS)
                name, lifted = "__call__", (function, self.lift_owner(owner), *lifted)
            return self.create("call_method", name, lifted, keywords)
        if not _can_be_target(called):
            return self.call_method(called, "__call__", args, kwargs)
        self._plan.writes.expose(called)
        home = called.__module__
        is_on_tensors = home in _TENSOR_LIBRARIES and not called.__name__.startswith(
            "_"
        )
        copies = READS_DEEPLY if is_on_tensors else copies
        result = self.create(
            "call_function", called, *self.lift_all(args, kwargs, copies)
        )
        if is_on_tensors and self.holds_unknowns(args):
            self.never_none(result)
        return result

    def call_method(
        self, owner: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Proxy:
        if name != "__call__":
            self._plan.writes.add_method(name)
        receiver = self.lift(owner, KEEPS)
        if not isinstance(receiver, Proxy):
            receiver = self.add(operator.getitem, (receiver,), 0)
        copies = READS_DEEPLY if hasattr(torch.Tensor, name) else KEEPS
        args, kwargs = self.lift_all(args, kwargs, copies)
        return self.create("call_method", name, (receiver, *args), kwargs)

    def reference(self, value: Any, stem: str = "constant") -> Proxy:
        """A node for the very object."""
        if id(value) not in self._references:
            self._references[id(value)] = value, self._new_reference(value, stem)
        return self._references[id(value)][1]

    def _new_reference(self, value: Any, stem: str) -> Proxy:
        if id(value) in self.paths:
            return self.create("get_attr", self.paths[id(value)])
        name = self._tracer.get_fresh_qualname(CONSTANT_PREFIX + stem)
        # FX would list these in the traced module's `state_dict`.
        is_hidden = isinstance(value, torch.nn.Module | torch.Tensor)
        vars(self._root)[name] = (value,) if is_hidden else value
        held = self.create("get_attr", name)
        return self.add(operator.getitem, held, 0) if is_hidden else held

    def mention_weights(self, code: types.CodeType) -> None:
        """Has FX copy those members of the model that `code` may reach."""
        names, pending = set[str](), [code]
        while pending:
            for name in names_in(pending.pop()) - names:
                names.add(name)
                for base in type(self._root).__mro__:
                    if not base.__module__.startswith("torch."):
                        methods = functions_in(vars(base).get(name))
                        pending += [method.__code__ for method in methods]
        root = self._root
        for members in (root._parameters, root._buffers, root._modules):
            for name, member in members.items():
                if name in names and member is not None:
                    self.reference(member)

    def lift_owner(self, owner: Any) -> Any:
        """The same as `lift`, for a node that will not call `owner` itself."""
        if not isinstance(owner, torch.nn.Module):
            return self.lift(owner, KEEPS)
        self._plan.writes.hold(owner)
        return self.reference(owner, "model")

    def lift(self, value: Any, copies: float) -> Any:
        """What a node can take in the place of `value`."""
        value = self.current(value)
        kind = type(value)
        if isinstance(value, Proxy) or kind in _LITERALS:
            return value
        if kind is slice:
            return slice(*self.lift((value.start, value.stop, value.step), math.inf))
        if kind is tuple:
            return tuple(self.lift(item, copies - 1) for item in value)
        if isinstance(value, MUTABLE_CONTAINERS):
            return self._lift_container(value, copies)
        if self.is_lasting(value):
            return self.reference(value)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self.call(kind, value, {}, copies - 1)
        if isinstance(value, (Iterator, super, *_VIEWS)):
            self.give_up()
        if self._is_closure(value):
            return self._lift_closure(value)
        if kind is functools.partial:
            return self.call(kind, (value.func, *value.args), value.keywords)
        if kind is types.MethodType:
            function, owner = self.lift((value.__func__, value.__self__), KEEPS)
            return self.add(targets.make_method, function, owner)
        owner = getattr(value, "__self__", None) if callable(value) else None
        if isinstance(owner, MUTABLE_CONTAINERS):
            return self.add(getattr, self.lift(owner, KEEPS), value.__name__)
        self._plan.writes.expose(value)
        return self.reference(value)

    def _lift_container(self, container: Any, copies: float) -> Any:
        kind = type(container)
        if self.is_lasting(container):
            self._plan.writes.expose(container)
            if copies < READS:
                self._plan.changing[id(container)] = container
                self._plan.retry()
            if kind is not list:
                return self.reference(container)
        contents: Any
        if kind is dict and all(map(is_literal, container)):
            contents = {k: self.lift(v, copies - 1) for k, v in container.items()}
        elif isinstance(container, dict):
            contents = [self.lift(pair, copies) for pair in container.items()]
        else:
            contents = [self.lift(item, copies - 1) for item in container]
        if copies >= READS and type(contents) is kind:
            return contents
        made = self.never_none(self.add(kind, contents))
        if copies < READS:
            self._stand_ins[id(container)] = container, made
        return made

    def _is_closure(self, value: Any) -> bool:
        """Whether it is a function that this trace has defined."""
        is_function = isinstance(value, types.FunctionType)
        return is_function and self._plan.is_watched(value.__code__)

    def _lift_closure(self, function: types.FunctionType) -> Proxy:
        """It gets copies of its variables, so none of them may change meanwhile."""
        cells = {id(cell) for cell in function.__closure__ or ()}
        if rebinds_free_variables(function.__code__) or cells & self._cells_in_use:
            self.give_up()
        defaults = self.lift((function.__defaults__, function.__kwdefaults__), KEEPS)
        # What the node hands it to may read its bytecode, as `torch.cond` does.
        code = self._plan.original_of(function.__code__)
        function = types.FunctionType(
            code, function.__globals__, closure=function.__closure__
        )
        piece, variables = self._lift_function(function, (), lambda name: KEEPS)
        return self.add(targets.make_function, piece, defaults, **variables)

    def _lift_function(
        self,
        function: types.FunctionType,
        outputs: tuple[str, ...],
        copies_of: Callable[[str], float | None],
    ) -> tuple[Proxy, dict[str, Any]]:
        code, lasting, variables = function.__code__, {}, {}
        owner: type = object
        for name, cell in cells_of(function).items():
            value, copies = targets.contents_of(cell), copies_of(name)
            if value is self._root:
                self.mention_weights(code)
            if self.is_lasting(cell):
                lasting[name] = cell
                self._plan.writes.expose(value)
            elif value is UNSET or copies is None:
                continue
            elif isinstance(value, Proxy):
                variables[name] = value  # It may be unset, which is no error yet.
            elif name == "self" and isinstance(value, torch.nn.Module):
                variables[name], owner = self.lift_owner(value), type(value)
            else:
                variables[name] = self.lift(value, copies)
        self._plan.writes.expose_piece(function, owner)
        line = linecache.getline(code.co_filename, code.co_firstlineno).strip()
        place = (
            f"{code.co_qualname}, from {code.co_filename}:{code.co_firstlineno}: {line}"
        )
        piece = targets.Piece(code, function.__globals__, lasting, outputs, place)
        return self.reference(piece, "piece"), variables

    def run_piece(
        self,
        function: Any,
        head: Sequence[Any],
        has_value: bool,
        changed: Names = None,
        unneeded: Names = None,
        outputs: Names = None,
        unsure: Names = None,
    ) -> Any:
        """Adds the piece's node, and puts proxies in the variables that it assigns."""
        assigned, kept, skipped = map(cells_of, (outputs, changed, unneeded))
        value = types.CellType(None)
        if has_value:
            assigned[targets.RESULT] = value

        def copies_of(name: str) -> float | None:
            return None if name in skipped else KEEPS if name in kept else READS

        self._cells_in_use = set(map(id, assigned.values()))
        piece, variables = self._lift_function(function, tuple(assigned), copies_of)
        args = (piece, *self.lift(tuple(head), KEEPS))
        self._cells_in_use = set()
        name = f"line_{function.__code__.co_firstlineno}_piece"
        result = self.create("call_function", targets.run_piece, args, variables, name)
        for index, (name, cell) in enumerate(assigned.items()):
            output = result
            if len(assigned) > 1:
                output = self.add(operator.getitem, result, index)
            if name in cells_of(unsure):
                self._unsure[output.node] = name
            cell.cell_contents = output
        return value.cell_contents
