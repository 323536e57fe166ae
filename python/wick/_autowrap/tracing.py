"""What the code that the autowrap pass makes does during a trace."""

import contextlib
import functools
import inspect
import operator
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Proxy, Tracer, _symbolic_trace

from wick._autowrap import grad_mode, static_calls, targets
from wick._autowrap.nodes import KEEPS, MUTABLE_CONTAINERS, READS, READS_DEEPLY, Nodes
from wick._autowrap.plan import Plan
from wick._autowrap.static_calls import IMMUTABLE_TYPES
from wick._autowrap.watcher import (
    ARITHMETIC,
    BINARY,
    IN_PLACE,
    UNARY,
    Forwarder,
    Shape,
    Watcher,
)
from wick._autowrap.writes import names_in
from wick._locations import is_plumbing, is_users_own
from wick._semantics import UNSET, Names, cells_of

Args = Sequence[Any]
Kwargs = Mapping[str, Any]

_BUILT_IN_CONTAINERS = (tuple, *MUTABLE_CONTAINERS)
_SHAPE_ATTRIBUTES = ("shape", "ndim")
_SHAPE_METHODS = ("size", "dim", "numel")
_MODULE_CALL = torch.nn.Module.__call__


class _Method(NamedTuple):
    """A method of a tensor or a proxy that is about to be called."""

    owner: Any
    name: str


def _is_unknown(value: Any) -> bool:
    return isinstance(value, Proxy | torch.Tensor)


def _has_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_pre_hooks or module._forward_hooks) or (
        has_backward_hooks(module)
    )


def has_backward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._backward_pre_hooks or module._backward_hooks)


class TracingWatcher(Watcher):
    """Does at once what cannot depend on the call, and makes nodes of the rest."""

    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        self.nodes = Nodes(tracer, plan)
        # The proxy of the model's own `**kwargs`, while its keys are left open.
        self.open_keywords: Proxy | None = None
        self._tracer, self._plan = tracer, plan
        # What `torch.fx.wrap` and the tracer have been told not to enter.
        self._leaves = tracer._autowrap_function_ids | {
            id(home.get(name))
            for (_, name), home in _symbolic_trace._wrapped_fns_to_patch.items()
        }

    def apply(self, symbol: str, *operands: Any) -> Any:
        nodes = self.nodes
        function = (UNARY if len(operands) == 1 else BINARY)[symbol]
        if symbol in ("is", "is not"):
            return self._compare_identity(function, *map(nodes.current, operands))
        operands = tuple(map(self._looked_into, operands))
        if self._is_static(symbol, operands[0], operands[-1]):
            return function(*operands)
        if symbol in IN_PLACE:
            target, operand = operands
            lifted = nodes.lift(target, KEEPS), nodes.lift(operand, READS)
            return nodes.never_none(nodes.add(targets.in_place, symbol, *lifted))
        if symbol == "**" and not _is_unknown(operands[0]):
            function = pow  # FX would write `(-2) ** x` without its brackets.
        return nodes.never_none(nodes.call(function, operands, {}, READS))

    def _compare_identity(self, compare: Callable[..., Any], a: Any, b: Any) -> Any:
        proxy, other = (a, b) if isinstance(a, Proxy) else (b, a)
        if not isinstance(proxy, Proxy) or (
            other is None and self.nodes.is_never_none(proxy)
        ):
            return compare(a, b)
        return self.nodes.call(compare, (a, b), {})

    def _is_static(self, symbol: str, left: Any, right: Any) -> bool:
        holds_unknowns = self.nodes.holds_unknowns
        if _is_unknown(left) or _is_unknown(right):
            return False
        if symbol == "not":
            return True
        if symbol in ("in", "not in"):
            searched = list(right) if isinstance(right, dict) else right
            return not holds_unknowns((left, searched))
        if symbol in IN_PLACE and self.nodes.is_lasting(left):
            return isinstance(left, tuple | frozenset)
        if symbol.rstrip("=") in ("+", "*", "|") and (
            isinstance(left, list | tuple | dict) or isinstance(right, list | tuple)
        ):
            holds_unknowns = _is_unknown  # Joining containers leaves their items alone.
        if holds_unknowns((left, right)):
            return False
        if symbol in ARITHMETIC or symbol in IN_PLACE or symbol == "~":
            kinds = (*IMMUTABLE_TYPES, *MUTABLE_CONTAINERS)
            return isinstance(left, kinds) and isinstance(right, kinds)
        # A comparison of arrays gives an array, which could be written to.
        return not any(getattr(side, "ndim", 0) for side in (left, right))

    def _looked_into(self, value: Any) -> Any:
        """An object's own `__len__` and the like may read what calls write."""
        value = self.nodes.current(value)
        if isinstance(value, (Proxy, torch.nn.Module, types.ModuleType, type)):
            return value
        writes = self._plan.writes
        for name in getattr(value, "__dict__", ()):
            if writes.is_rebound(value, name) or writes.is_mutated(name):
                return self.nodes.lift(value, KEEPS)
        return value

    def truth(self, test: Any) -> Any:
        if _is_unknown(self._looked_into(test)):
            self.nodes.give_up()
        return test

    def plain(self, value: Any) -> Any:
        if self.nodes.holds_unknowns(self._looked_into(value)):
            self.nodes.give_up()
        return value

    def each(self, iterable: Any, shape: Shape = None) -> Any:
        self.truth(iterable)
        if shape is None and isinstance(iterable, Iterator):
            return iterable
        return self._turns(iterable, shape)

    def _turns(self, iterable: Any, shape: Shape) -> Iterator[Any]:
        for item in iterable:
            if not isinstance(iterable, (Iterator, *_BUILT_IN_CONTAINERS)):
                self.nodes.note_lasting(item)
            yield self.unpacked(item, shape)
            self.truth(iterable)  # The turn may have handed a list over to a node.

    def unpacked(self, value: Any, shape: Shape) -> Any:
        if not isinstance(shape, tuple):
            return value
        nodes = self.nodes
        value = self._looked_into(value)
        if not _is_unknown(value):
            items = list(value)
        elif ... in shape:
            nodes.give_up()
        else:
            parts = nodes.call(targets.unpack, (value, len(shape)), {})
            items = [nodes.add(operator.getitem, parts, i) for i in range(len(shape))]
        if ... in shape and len(items) >= len(shape) - 1:
            star = shape.index(...)
            shape = (
                shape[:star]
                + (None,) * (len(items) - len(shape) + 1)
                + shape[star + 1 :]
            )
        if len(items) != len(shape):
            return items  # Python reports it.
        return list(map(self.unpacked, items, shape))

    def keywords(self, mapping: Any) -> Any:
        if self.open_keywords is not None and mapping is self.open_keywords:
            self._plan.fixes_extra_arguments = True
            self._plan.retry()
        return self.truth(mapping)

    def manager(self, manager: Any) -> Any:
        if type(manager) in grad_mode.MODES:
            return grad_mode.switched(self.nodes, grad_mode.MODES[type(manager)])
        if type(manager) is not contextlib.nullcontext:
            self.nodes.give_up()
        return manager

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        count = self.nodes.count
        try:
            yield
        finally:
            if self.nodes.count > count:
                self.nodes.give_up()  # No handler would see that node fail.

    def value_of(
        self, piece: Callable[..., Any], *head: Any, **variables: Names
    ) -> Any:
        return self.nodes.run_piece(piece, head, True, **variables)

    def statements(
        self, piece: Callable[..., Any], *head: Any, **variables: Names
    ) -> None:
        self.nodes.run_piece(piece, head, False, **variables)

    def parts(self, owner: Any) -> Any:
        return Forwarder(lambda access, *rest: self._access(access, owner, *rest))

    def methods(self, owner: Any) -> Any:
        if _is_unknown(self.nodes.current(owner)):
            return Forwarder(lambda _, name: _Method(owner, name))
        return self.parts(owner)

    def _access(self, access: Callable[..., Any], owner: Any, *rest: Any) -> Any:
        nodes, key = self.nodes, rest[0]
        owner = nodes.current(owner)
        if access is getattr and not nodes.holds_unknowns(key):
            return self._attribute(owner, key)
        if access is operator.getitem:
            return self._item(owner, key)
        if access in (setattr, delattr):
            is_news = isinstance(key, str) and not isinstance(owner, Proxy)
            if is_news and not self._plan.writes.is_rebound(owner, key):
                self._plan.writes.add_rebound(owner, key)
                self._plan.retry()
        elif type(owner) in (list, dict) and not nodes.is_lasting(owner):
            walks = isinstance(key, slice) and any(map(_is_unknown, rest))
            if not walks and not nodes.holds_unknowns(key):
                return access(owner, *rest)
        lifted = nodes.lift_owner(owner), nodes.lift(key, READS_DEEPLY)
        return nodes.add(access, *lifted, *nodes.lift(rest[1:], KEEPS))

    def _item(self, owner: Any, key: Any) -> Any:
        nodes = self.nodes
        owner = self._looked_into(owner)
        if _is_unknown(owner) or nodes.holds_unknowns(key):
            lifted = nodes.lift(owner, READS), nodes.lift(key, READS_DEEPLY)
            return nodes.add(operator.getitem, *lifted)
        getter = getattr(type(owner), "__getitem__", None)
        if self._can_enter(getter):
            return self.call(getter, (owner, key), {})
        item = owner[key]
        if not isinstance(owner, _BUILT_IN_CONTAINERS):
            nodes.note_lasting(item)
        return item

    def _attribute(self, owner: Any, name: str, *default: Any) -> Any:
        nodes, writes = self.nodes, self._plan.writes

        def read_on_each_call() -> Proxy:
            writes.add_method(name)  # It may be a property.
            return nodes.add(
                getattr, nodes.lift_owner(owner), name, *nodes.lift(default, KEEPS)
            )

        if isinstance(owner, torch.Tensor) and name in _SHAPE_ATTRIBUTES:
            return getattr(owner, name)
        if _is_unknown(owner):
            return read_on_each_call()
        member = getattr(type(owner), name, None)
        if isinstance(member, property):
            if self._can_enter(member.fget):
                return self.call(member.fget, (owner,), {})
            if isinstance(owner, torch.nn.Module):
                return read_on_each_call()
        if isinstance(owner, (slice, functools.partial, *_BUILT_IN_CONTAINERS)):
            return getattr(owner, name, *default)
        value = getattr(owner, name, UNSET)
        if writes.is_rebound(owner, name) and not callable(value):
            return read_on_each_call()
        if value is UNSET:
            return getattr(owner, name, *default)
        if isinstance(value, torch.Tensor):
            is_stored = inspect.getattr_static(owner, name, None) is value
            if not is_stored and id(value) not in nodes.paths:
                return read_on_each_call()
            if writes.is_mutated(name):  # Perhaps in its shape too.
                return nodes.never_none(nodes.reference(value))
        nodes.note_lasting(value, writes.may_change_container(name))
        return value

    def _has_attribute(self, owner: Any, name: str) -> Any:
        member = getattr(type(owner), name, None)
        if isinstance(owner, Proxy) or (
            self._plan.writes.is_rebound(owner, name) and not callable(member)
        ):
            return self.nodes.add(hasattr, self.nodes.lift_owner(owner), name)
        return hasattr(owner, name)

    def callee(self, called: Any) -> Any:
        return lambda *args, **kwargs: self.call(called, args, kwargs)

    def opaque(self, called: Any) -> Any:
        return lambda *args, **kwargs: self._call_as_node(called, args, kwargs)

    def call(self, called: Any, args: Args, kwargs: Kwargs) -> Any:
        nodes = self.nodes
        if isinstance(called, functools.partial):
            return self.call(
                called.func, (*called.args, *args), {**called.keywords, **kwargs}
            )
        if isinstance(called, _Method):
            is_shape = isinstance(called.owner, torch.Tensor) and (
                called.name in _SHAPE_METHODS
            )
            if is_shape and not nodes.holds_unknowns((args, kwargs)):
                return getattr(*called)(*args, **kwargs)
            return self._call_as_node(called, args, kwargs)
        if _is_unknown(nodes.current(called)) or self._is_ignored(called):
            return self._call_as_node(called, args, kwargs)
        if isinstance(called, torch.nn.Module):
            return self._call_module(called, args, kwargs)
        if getattr(called, "__func__", None) is _MODULE_CALL:
            called = called.__self__.forward
        if (twin := self.enter(called, (*args, *kwargs.values()))) is not None:
            return twin(*args, **kwargs)
        return self._call_built_in(called, list(map(nodes.current, args)), kwargs)

    def _is_ignored(self, called: Any) -> bool:
        name = getattr(called, "__name__", type(called).__name__)
        is_leaf = isinstance(called, types.FunctionType) and id(called) in self._leaves
        return is_leaf or (isinstance(name, str) and name in self._plan.ignore)

    def _can_enter(self, function: Any) -> bool:
        return isinstance(function, types.FunctionType) and (
            not is_plumbing(function.__code__.co_filename)
            or function is torch.nn.Sequential.forward
        )

    def enter(
        self, called: Any, args: Args, even_pytorch: bool = False
    ) -> Callable[..., Any] | None:
        """What to call in the place of `called`, if it can be traced into."""
        if isinstance(called, types.MethodType):
            twin = self.enter(called.__func__, (called.__self__, *args), even_pytorch)
            return twin and functools.partial(twin, called.__self__)
        if not isinstance(called, types.FunctionType):
            own_call = inspect.getattr_static(type(called), "__call__", None)
            if isinstance(called, type) or not self._can_enter(own_call):
                return None
            return self.enter(types.MethodType(own_call, called), args)
        if self._plan.is_watched(called.__code__):
            return called
        if decorated := grad_mode.undecorate(called):
            inner = self.enter(decorated[1], args, even_pytorch)
            return inner and grad_mode.switched(self.nodes, decorated[0])(inner)
        if not even_pytorch and not self._can_enter(called):
            return None
        # A library's helper that is given no module makes a better node than its parts.
        twin = self._plan.watched(
            called,
            is_worth_splitting=is_users_own(called.__code__.co_filename)
            or any(isinstance(value, torch.nn.Module) for value in args),
        )
        if twin is not None:
            self._note_surroundings(called)
        return twin

    def _note_surroundings(self, function: types.FunctionType) -> None:
        home = function.__globals__
        variables = {
            name: home[name] for name in names_in(function.__code__) & home.keys()
        }
        for name, cell in cells_of(function).items():
            self.nodes.note_lasting(cell)
            variables[name] = targets.contents_of(cell)
        for name, value in variables.items():
            self.nodes.note_lasting(value, self._plan.writes.may_change_container(name))
        self.nodes.note_lasting((function.__defaults__, function.__kwdefaults__))

    def _call_built_in(self, called: Any, args: list[Any], kwargs: Kwargs) -> Any:
        nodes = self.nodes
        if len(args) > 1 and isinstance(args[1], str):
            if called is getattr:
                return self._attribute(*args)
            if called is hasattr:
                return self._has_attribute(*args)
            if called is setattr or called is delattr:
                return self._access(called, *args)
        if (called is any or called is all) and args and not _is_unknown(args[0]):
            return called(map(self.truth, args[0]))
        is_repeater = called is map or called is functools.reduce
        if (
            is_repeater
            and args
            and not any(map(_is_unknown, args[1:2] if called is not map else args[1:]))
        ):
            return called(self.callee(args[0]), *args[1:], **kwargs)
        is_consumer = (
            static_calls.is_hashable(called) and called in static_calls.CONSUMERS
        )
        if is_consumer:
            args = [list(arg) if isinstance(arg, Iterator) else arg for arg in args]
        if called is len or called is bool:
            args = list(map(self._looked_into, args))
        if not static_calls.can_run_now(called, args, kwargs, nodes):
            return self._call_as_node(
                called, args, kwargs, READS if is_consumer else KEEPS
            )
        result = called(*args, **kwargs)
        if called is dict:
            self.plain(list(result))
        if hasattr(called, "cache_info") or not isinstance(
            getattr(called, "__self__", None),
            (types.ModuleType, torch.nn.Module, *IMMUTABLE_TYPES, *MUTABLE_CONTAINERS),
        ):
            nodes.note_lasting(result)
        return result

    def _call_as_node(
        self, called: Any, args: Args, kwargs: Kwargs, copies: float = KEEPS
    ) -> Any:
        nodes = self.nodes
        if isinstance(called, _Method):
            return nodes.call_method(called.owner, called.name, args, kwargs)
        if isinstance(called, Proxy):
            return nodes.call_method(called, "__call__", args, kwargs)
        if isinstance(called, torch.nn.Module) and id(called) in nodes.paths:
            self._plan.writes.expose(called)
            lifted = nodes.lift_all(args, kwargs, KEEPS)
            return nodes.create("call_module", nodes.paths[id(called)], *lifted)
        owner = getattr(called, "__self__", None)
        if isinstance(owner, MUTABLE_CONTAINERS):
            return nodes.call_method(owner, called.__name__, args, kwargs)
        return nodes.call(called, args, kwargs, copies)

    def _call_module(self, module: torch.nn.Module, args: Args, kwargs: Kwargs) -> Any:
        nodes, tracer = self.nodes, self._tracer
        path = nodes.paths.get(id(module))
        if _has_hooks(module) or self._plan.writes.adds_hooks():
            return self._call_as_node(module, args, kwargs)
        if path is not None and tracer.is_leaf_module(module, path):
            is_torchs = type(module).__module__.startswith("torch.nn.modules")
            lifted = nodes.lift_all(args, kwargs, READS_DEEPLY if is_torchs else KEEPS)
            nodes.count += 1
            self._plan.writes.expose(module)
            result = tracer.call_module(module, module.forward, *lifted)
            return (
                nodes.never_none(result) if is_torchs and module._parameters else result
            )
        body = self.enter(module.forward, (module,))
        if body is not None and type(module).__call__ is not _MODULE_CALL:
            body = self.enter(module.__call__, ())
        if body is None:
            return self._call_as_node(module, args, kwargs)
        if path is None:
            return body(*args, **kwargs)
        return tracer.call_module(module, body, tuple(args), dict(kwargs))
