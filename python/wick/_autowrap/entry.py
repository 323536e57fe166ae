"""The `forward` that FX traces, which hands its placeholders on to the model's own."""

import inspect
import itertools
import operator
import sys
import traceback
import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Proxy, Tracer, _symbolic_trace

from wick._autowrap import grad_mode, targets, watcher
from wick._autowrap.nodes import KEEPS, READS_DEEPLY, is_literal
from wick._autowrap.plan import Plan, Retry
from wick._autowrap.tracing import TracingWatcher, has_backward_hooks
from wick._errors import GuardError
from wick._semantics import cells_of

_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_EXTRA = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
_ANY_ARGUMENTS = inspect.Signature(
    [_Parameter("args", _EXTRA[0]), _Parameter("kwargs", _EXTRA[1])]
)


class _Call(NamedTuple):
    args: list[Any]
    kwargs: dict[str, Any]
    # The proxies of `*args` and `**kwargs`, where a call may pass any.
    more_args: Proxy | None = None
    more_kwargs: Proxy | None = None


def _outline(value: Any, kind: int) -> Any:
    if kind == _Parameter.VAR_POSITIONAL:
        return len(value)
    return tuple(sorted(value)) if kind == _Parameter.VAR_KEYWORD else value


@torch.fx.node.has_side_effect
def require_as_in_example(value: Any, expected: Any, kind: int, name: str) -> None:
    """Checks the length of `*args`, the keys of `**kwargs`, or a default."""
    found = _outline(value, kind)
    is_equal = is_literal(found) and type(found) is type(expected) and found == expected
    if found is not expected and not is_equal:
        raise GuardError(
            f"the traced module takes `{name}` only as the example gave it\n"
            "  why:  forward has a decorator or a hook, or hands its **kwargs on\n"
            "  fix:  give wick.autowrap an example with the arguments of this call"
        )


def bind(signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def _call_with_hooks(module: Any, forward: Any, args: Any, kwargs: Any) -> Any:
    """FX leaves out the root's hooks. This is traced like the model's own code."""
    for key, hook in module._forward_pre_hooks.items():
        if key in module._forward_pre_hooks_with_kwargs:
            changed = hook(module, args, kwargs)
            if changed is not None:
                args, kwargs = changed
        else:
            changed = hook(module, args)
            if changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
    result = forward(*args, **kwargs)
    for key, hook in module._forward_hooks.items():
        if key in module._forward_hooks_with_kwargs:
            changed = hook(module, args, kwargs, result)
        else:
            changed = hook(module, args, result)
        if changed is not None:
            result = changed
    return result


def _innermost(function: Any) -> Any:
    """The method that decorators without `functools.wraps` have closed over."""
    if not isinstance(function, types.FunctionType) or function.__name__ == "forward":
        return function
    methods = [
        inner
        for inner in map(targets.contents_of, cells_of(function).values())
        if isinstance(inner, types.FunctionType)
        and inner is not function
        and (inner.__name__ == "forward" or _extra_flags(function))
    ]
    return _innermost(methods[0]) if len(methods) == 1 else function


def _extra_flags(function: types.FunctionType) -> int:
    return function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)


def _is_undecorated(function: Any) -> bool:
    return (
        isinstance(function, types.FunctionType)
        and not hasattr(function, "__wrapped__")
        and _innermost(function) is function
    )


def _fx_can_declare(signature: inspect.Signature) -> bool:
    """FX makes each named parameter positional, and prints its default."""
    parameters = signature.parameters.values()
    kinds = {parameter.kind for parameter in parameters}
    defaults = [p.default for p in parameters if p.kind not in _EXTRA]
    given = list(itertools.dropwhile(lambda value: value is _Parameter.empty, defaults))
    return (
        all(map(is_literal, given))
        and not {_Parameter.VAR_POSITIONAL, _Parameter.KEYWORD_ONLY} <= kinds
        and "self" not in signature.parameters
    )


def _with_plain_parameters(function: types.FunctionType) -> types.FunctionType:
    """A twin that takes all by position, `*args` and `**kwargs` as one value each."""
    code = function.__code__
    extras = _extra_flags(function)
    code = code.replace(
        co_argcount=code.co_argcount + code.co_kwonlyargcount + extras.bit_count(),
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~extras,
    )
    return types.FunctionType(code, function.__globals__, closure=function.__closure__)


class Entry:
    """Traces a model's `forward` again and again, until the plan is good."""

    def __init__(
        self,
        model: torch.nn.Module,
        plan: Plan,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> None:
        self._model, self._plan = model, plan
        self.own_class, self.own_forward = type(model), model.forward
        forward = self.own_forward
        function = getattr(forward, "__func__", forward)
        # Neither a decorator nor a hook can be told that an argument was left out.
        self._is_bare = _is_undecorated(function) and not (
            model._forward_pre_hooks or model._forward_hooks
        )
        self._signature = self._find_signature(args, kwargs)
        self._given = self._signature.bind(*args, **kwargs).arguments
        self._positional_count = len(args)
        self.is_one_node = False
        self._declared = (
            self._signature if _fx_can_declare(self._signature) else _ANY_ARGUMENTS
        )

    def _find_signature(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> inspect.Signature:
        forward = self.own_forward
        candidates = [inspect.signature(forward)]
        is_open = all(p.kind in _EXTRA for p in candidates[0].parameters.values())
        if is_open and isinstance(forward, types.MethodType):
            inner = types.MethodType(_innermost(forward.__func__), forward.__self__)
            candidates.insert(0, inspect.signature(inner))
        for signature in candidates:
            try:
                signature.bind(*args, **kwargs)
            except TypeError:
                continue
            return signature
        return _ANY_ARGUMENTS

    def make_forward(self) -> Any:
        """FX reads the parameters from the code, so that has to be compiled."""
        parameters = list(self._declared.parameters.values())
        bare = [p.replace(annotation=p.empty, default=p.empty) for p in parameters]
        header = inspect.Signature([_Parameter("self", _POSITIONAL[0]), *bare])
        names = "".join(f"{parameter.name}, " for parameter in parameters)
        scope: dict[str, Any] = {"_wick_enter": self._enter}
        exec(f"def forward{header}: return _wick_enter(({names}))", scope)
        optional = [p for p in parameters if p.default is not p.empty]
        forward = scope["forward"]
        forward.__defaults__ = tuple(
            p.default for p in optional if p.kind in _POSITIONAL
        )
        forward.__kwdefaults__ = {
            p.name: p.default for p in optional if p.kind not in _POSITIONAL
        }
        return forward

    def _enter(self, values: tuple[Any, ...]) -> Any:
        named = dict(zip(self._declared.parameters, values, strict=True))
        for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe(1)), 3):
            tracer = frame.f_locals.get("self")
            if isinstance(tracer, Tracer):
                break
        else:  # The class's `forward` has been called by hand.
            bound = inspect.BoundArguments(self._declared, named)
            return self.own_forward(*bound.args, **bound.kwargs)
        model, traceable_class = self._model, type(self._model)
        model.__class__ = self.own_class
        try:
            # The watcher does what FX's patches would, and needs the real weights.
            with _symbolic_trace._maybe_revert_all_patches():
                return self._trace(tracer, named)
        finally:
            model.__class__ = traceable_class

    def _trace(self, tracer: Tracer, named: dict[str, Any]) -> Any:
        plan, graph = self._plan, tracer.graph
        kept = len(graph.nodes)
        while True:
            plan.is_stale = False
            is_last_resort = plan.wraps_model
            write_count = plan.writes.count()
            tracing = TracingWatcher(tracer, plan)
            try:
                with watcher.using(tracing):
                    result = tracing.nodes.lift(self._run(tracing, named), READS_DEEPLY)
                # What the trace has read must not be what its nodes write.
                if not plan.is_stale and plan.writes.count() == write_count:
                    grad_mode.restore_after_errors(graph)
                    return result
            except Retry:
                pass
            except Exception as error:
                if is_last_resort:
                    raise
                plan.blame(reversed(_instructions_of(error)))
            for node in reversed(list(graph.nodes)[kept:]):
                graph.erase_node(node)
            tracer.module_stack.clear()
            tracer.num_calls.clear()

    def _run(self, tracing: TracingWatcher, named: dict[str, Any]) -> Any:
        model, nodes, forward = self._model, tracing.nodes, self.own_forward
        if self._declared is not self._signature:
            bound = nodes.call(bind, (self._signature, *named.values()), {})
            named = {
                name: nodes.add(operator.getitem, bound, name)
                for name in self._signature.parameters
            }
        call = self._make_call(tracing, named)
        twin = None
        if not self._plan.wraps_model and not has_backward_hooks(model):
            if model._forward_pre_hooks or model._forward_hooks:
                twin = tracing.enter(_call_with_hooks, (model,), even_pytorch=True)
                call = (
                    _Call([model, forward, tuple(call.args), call.kwargs], {})
                    if twin
                    else call
                )
            else:
                twin = tracing.enter(forward, (model,), even_pytorch=True)
        self.is_one_node = twin is None
        if twin is None:
            for member in (
                *model.children(),
                *model.parameters(False),
                *model.buffers(False),
            ):
                nodes.reference(member)
            more_args = () if call.more_args is None else call.more_args
            more_kwargs: Any = {} if call.more_kwargs is None else call.more_kwargs
            parts = (model, tuple(call.args), more_args, call.kwargs, more_kwargs)
            return nodes.call(targets.call_with, parts, {}, READS_DEEPLY)
        if call.more_args is None and call.more_kwargs is None:
            return twin(*call.args, **call.kwargs)
        tracing.open_keywords = call.more_kwargs
        return self._call_openly(twin, call)

    def _call_openly(self, twin: Any, call: _Call) -> Any:
        function = _with_plain_parameters(getattr(twin, "func", twin))
        self._plan.add_variant(function.__code__, getattr(twin, "func", twin).__code__)
        extras = [
            more for more in (call.more_args, call.more_kwargs) if more is not None
        ]
        return function(
            *getattr(twin, "args", ()), *call.args, *call.kwargs.values(), *extras
        )

    def _make_call(self, tracing: TracingWatcher, named: dict[str, Any]) -> _Call:
        nodes, call = tracing.nodes, _Call([], {})
        is_open = self._is_bare and not self._plan.fixes_extra_arguments
        for name, parameter in self._signature.parameters.items():
            value, kind = named[name], parameter.kind
            if kind not in _EXTRA and (self._is_bare or name in self._given):
                is_positional = self._is_bare or len(call.args) < self._positional_count
                if kind in _POSITIONAL and is_positional:
                    call.args.append(value)
                else:
                    call.kwargs[name] = value
                continue
            if is_open:
                is_args = kind == _Parameter.VAR_POSITIONAL
                call = call._replace(
                    **{"more_args" if is_args else "more_kwargs": value}
                )
                continue
            example = self._given.get(name, ()) if kind in _EXTRA else parameter.default
            expected = nodes.lift(_outline(example, kind), KEEPS)
            nodes.add(require_as_in_example, value, expected, int(kind), name)
            if kind == _Parameter.VAR_POSITIONAL:
                call.args.extend(
                    nodes.add(operator.getitem, value, i) for i in range(len(example))
                )
            elif kind == _Parameter.VAR_KEYWORD:
                for key in example:
                    call.kwargs[key] = nodes.add(operator.getitem, value, key)
        return call


def _instructions_of(error: BaseException) -> list[tuple[types.CodeType, int]]:
    instructions, entry = [], error.__traceback__
    while entry is not None:
        instructions.append((entry.tb_frame.f_code, entry.tb_lasti))
        entry = entry.tb_next
    return instructions
