"""Turns a lowered function into fx nodes, one for one."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node

from wick import _C
from wick._errors import CaptureError
from wick._fx.scope import Scope
from wick._fx.subject import Subject

aten = torch.ops.aten
higher_order = torch.ops.higher_order

_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "float": torch.sym_float,
    "trunc": math.trunc,
    "and": operator.and_,
    "or": operator.or_,
    "not": torch.sym_not,
    "size": aten.sym_size.int,
    "stride": aten.sym_stride.int,
    "storage_offset": aten.sym_storage_offset.default,
    "is_contiguous": aten.sym_is_contiguous.default,
    "len": len,
}
_GENERATOR_CALLS: dict[str, Callable[..., Any]] = {
    "wick.manual_seed.default": torch.manual_seed,
    "wick.get_rng_state.default": torch.get_rng_state,
    "wick.set_rng_state.default": torch.set_rng_state,
}
_WRAPPED_AS = {bool: torch.bool, int: torch.int64, float: torch.float64}

Values = dict[_C.IrValue, Any]


def _mapped(operand: Any, values: Values) -> Any:
    if isinstance(operand, list):
        return [_mapped(item, values) for item in operand]
    return values[operand] if isinstance(operand, _C.IrValue) else operand


def _values_in(operand: Any) -> list[_C.IrValue]:
    if isinstance(operand, list):
        return [value for item in operand for value in _values_in(item)]
    return [operand] if isinstance(operand, _C.IrValue) else []


def _number_dtype(operand: Any) -> torch.dtype | None:
    if isinstance(operand, _C.IrValue):
        kinds = {kind.__name__: dtype for kind, dtype in _WRAPPED_AS.items()}
        return kinds.get(operand.type.kind)
    return _WRAPPED_AS.get(type(operand))


def _operator_of(node: _C.IrNode) -> Any:
    if node.name.startswith("wick."):
        what = f"PyTorch has no operator for {node.name}"
        raise CaptureError(node.diagnostic(what, "", "move the step out of the model"))
    try:
        return operator.attrgetter(node.name)(torch.ops)
    except AttributeError:
        what = f"the operator {node.name} is not registered"
        raise CaptureError(node.diagnostic(what, "", "import its library")) from None


def _as_literal(message: str) -> str:
    """Inductor puts an assertion's message between quotes in C++, as it is."""
    lines = (" ".join(line.split()) for line in message.splitlines())
    text = "; ".join(line for line in lines if line.strip("|^ "))
    return text.replace('"', "'").replace("\\", "/").replace("\0", "")


def _is_cast(target: Any, device: str) -> bool:
    """Whether autocast can change what the operator does."""
    keys = f"Autocast{device.upper()}", "CompositeImplicitAutograd"
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return device not in ("cpu", "cuda") or any(
        has_kernel(target.name(), key) for key in keys
    )


class Emitter:
    """`find_tensor` gives the node for a `param` or a `read`."""

    def __init__(
        self,
        subject: Subject,
        lowered: _C.Lowered,
        find_tensor: Callable[[_C.IrNode], Node],
    ) -> None:
        self._subject, self._lowered, self._find_tensor = subject, lowered, find_tensor
        self._module_stack = functools.cache(self._find_module_stack)

    def note_type(self, node: Node, types: _C.IrType | list[_C.IrType]) -> None:
        """Is told the type of each node's result, or those of its items."""

    def note_python(self, node: _C.IrNode) -> None:
        """Is told of a node that becomes a call of a Python function."""

    def emit(self, scope: Scope, region: _C.IrRegion, values: Values) -> list[Any]:
        """Returns what the region yields."""
        *nodes, end = region.nodes
        for node in nodes:
            scope.meta = self._meta_of(node)
            results = self._emit_node(scope, node, values)
            values.update(zip(node.results, results, strict=True))
        scope.meta = {}
        return [_mapped(operand, values) for operand in end.operands]

    def _find_module_stack(self, call: _C.IrModuleCall | None) -> dict[str, Any]:
        path = call.path if call else ""
        key = f"L__self__{path}" + (f"@{call.index}" if call and call.index else "")
        entry = path, self._subject.class_names.get(path, "torch.nn.Module")
        has_caller = call is not None and (call.parent or path)
        outer = self._module_stack(call.parent) if call and has_caller else {}
        return outer | {key: entry}

    def _meta_of(self, node: _C.IrNode) -> dict[str, Any]:
        meta: dict[str, Any] = {"nn_module_stack": self._module_stack(node.module_call)}
        if at := node.location:
            meta["stack_trace"] = (
                f'File "{at.file}", line {at.line}, in {at.function}\n'
                f"    {at.text.strip()}"
            )
        return meta

    def _emit_node(self, scope: Scope, node: _C.IrNode, values: Values) -> list[Any]:
        kind = node.kind
        if kind in ("param", "read"):
            return [self._find_tensor(node)]
        if node.regions:
            return self._items(scope, self._emit_regions(scope, node, values), node)
        operands = _mapped(node.operands, values)
        if kind == "primitive" and node.name == "unpack":
            return self._items(scope, operands[0], node)
        if kind == "primitive" or node.name in _GENERATOR_CALLS:
            if node.name == "len" or kind == "operator":
                self.note_python(node)
            known = _PRIMITIVES | _GENERATOR_CALLS
            target = known.get(node.name) or getattr(operator, node.name)
            call = scope.call(target, *operands)
        elif node.autocast and (device := self._device_to_cast_on(node)):
            wrapper = self._emit_autocast(scope, node, values, device)
            return self._items(scope, wrapper, node)
        else:
            call = self._emit_operator(scope, node, values)
        return self._results(scope, call, node)

    def _results(self, scope: Scope, call: Node, node: _C.IrNode) -> list[Any]:
        results = node.results
        if len(results) > 1:
            return self._items(scope, call, node)
        if results:
            self.note_type(call, results[0].type)
        return [call] * len(results)

    def _items(self, scope: Scope, whole: Node, node: _C.IrNode) -> list[Any]:
        types = [result.type for result in node.results]
        self.note_type(whole, types)
        items = [scope.call(operator.getitem, whole, i) for i in range(len(types))]
        for item, type_ in zip(items, types, strict=True):
            self.note_type(item, type_)
        return items

    def _emit_operator(self, scope: Scope, node: _C.IrNode, values: Values) -> Node:
        target = _operator_of(node)
        args, kwargs = [], {}
        for argument, operand in zip(
            target._schema.arguments, node.operands, strict=False
        ):
            value = _mapped(operand, values)
            if isinstance(argument.type, torch.TensorType):
                value = self._as_tensor(scope, target, value, _number_dtype(operand))
            if not argument.kwarg_only:
                args.append(value)
            elif value is not None or not argument.has_default_value():
                kwargs[argument.name] = value
        if target is aten._assert_async.msg:
            args[1] = _as_literal(args[1])
        return scope.call(target, *args, **kwargs)

    def _as_tensor(
        self, scope: Scope, target: Any, value: Any, dtype: torch.dtype | None
    ) -> Any:
        """Python may pass a number for a tensor to a few operators only."""
        name = target._schema.name.partition("::")[2]
        if dtype is None or torch._C._should_allow_numbers_as_tensors(name):
            return value
        node = scope.call(aten.scalar_tensor.default, value, dtype=dtype)
        self.note_scalar(node, dtype)
        return node

    def note_scalar(self, node: Node, dtype: torch.dtype) -> None:
        """Is told of a node that gives a tensor of rank 0, and has no IR type."""

    @staticmethod
    def _device_to_cast_on(node: _C.IrNode) -> str | None:
        types = [value.type for value in node.results]
        if not types or any(type_.kind != "tensor" for type_ in types):
            return None
        device = torch.device(types[0].device).type
        return device if _is_cast(_operator_of(node), device) else None

    def _subgraph(self, inputs: Sequence[_C.IrValue]) -> tuple[Scope, Values]:
        scope, values = Scope(), {}
        for value in inputs:
            values[value] = scope.take(value.name or "operand")
            self.note_type(values[value], value.type)
        return scope, values

    def _emit_autocast(
        self, scope: Scope, node: _C.IrNode, values: Values, device: str
    ) -> Node:
        inputs = list(dict.fromkeys(_values_in(node.operands)))
        inner, own = self._subgraph(inputs)
        inner.meta = scope.meta
        results = self._results(inner, self._emit_operator(inner, node, own), node)
        body = scope.hold("autocast_graph", inner.finish(tuple(results)))
        settings = device, node.autocast, True, False
        wrap = higher_order.wrap_with_autocast
        return scope.call(wrap, *settings, body, *_mapped(inputs, values))

    def _emit_regions(self, scope: Scope, node: _C.IrNode, values: Values) -> Node:
        captured, written = self._lowered.closure(node)
        carried = node.regions[0].arguments
        is_loop = node.kind == "loop"
        stems = (
            ("while_loop_cond_graph", "while_loop_body_graph")
            if is_loop
            else ("true_graph", "false_graph")
        )
        graphs: list[Node] = []
        for stem, region in zip(stems, node.regions, strict=True):
            inner, own = self._subgraph([*carried, *captured])
            results = self.emit(inner, region, own)
            is_test = is_loop and not graphs
            module = inner.finish(results[0] if is_test else tuple(results))
            graphs.append(scope.hold(stem, module))
        operands = tuple(_mapped(node.operands, values))
        others = tuple(_mapped(captured, values))
        if not is_loop:
            return scope.call(higher_order.cond, *operands, *graphs, others)
        indices = ",".join(str(len(carried) + index) for index in written)
        options = {"mutated_arg_indices": indices} if written else {}
        return scope.call(higher_order.while_loop, *graphs, operands, others, **options)
