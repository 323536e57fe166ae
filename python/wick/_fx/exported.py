"""`Program.to_exported`.

It builds the graph itself. Tracing would take the branches that a hint takes, and
assume that no size is 0 or 1.
"""

import re
from typing import Any

import torch
from torch._export.verifier import TrainingIRVerifier
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as signatures
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from wick import _C
from wick._errors import CaptureError
from wick._fx.call_spec import Call, CallSpec, Slot
from wick._fx.emitter import Emitter
from wick._fx.fake_values import FakeValues
from wick._fx.hints import Shape, Sizes, Variable, find_sizes
from wick._fx.onnx_nesting import add_idle_loops
from wick._fx.scope import Scope
from wick._fx.subject import Subject
from wick._fx.tensors import Entry, Tensors

aten = torch.ops.aten

_LIFTED = {
    "parameter": ("p", InputKind.PARAMETER, None),
    "buffer": ("b", InputKind.BUFFER, True),
    "transient_buffer": ("b", InputKind.BUFFER, False),
    "constant": ("c", InputKind.CONSTANT_TENSOR, None),
}
# An exported program cannot be saved with these as inputs, so it takes tensors.
_CARRIED = {"bool": torch.bool, "float": torch.float64}


class _TypingEmitter(Emitter):
    """Keeps each node's type, for when the inputs have their symbols."""

    types: dict[Node, Any]

    def note_type(self, node: Node, types: _C.IrType | list[_C.IrType]) -> None:
        self.types[node] = types

    def note_scalar(self, node: Node, dtype: torch.dtype) -> None:
        self.types[node] = dtype

    def note_python(self, node: _C.IrNode) -> None:
        why = (
            "it must count the tensors that a custom operator gives"
            if node.name == "len"
            else "it seeds the random generator, or saves or restores its state"
        )
        what = "an exported program has no operator for this step"
        fix = "move the step out of the model, or use to_fx()"
        raise CaptureError(node.diagnostic(what, why, fix))


def _argument_of(value: Any, name: str) -> Any:
    kinds = {
        torch.Tensor: signatures.TensorArgument,
        torch.SymInt: signatures.SymIntArgument,
        torch.SymFloat: signatures.SymFloatArgument,
        torch.SymBool: signatures.SymBoolArgument,
    }
    for kind, argument in kinds.items():
        if isinstance(value, kind):
            return argument(name)
    return signatures.ConstantArgument(name, value)


class _Exporter:
    def __init__(self, subject: Subject, example: Call | None) -> None:
        self._subject = subject
        self._spec = CallSpec(subject, example)
        self._lowered = subject.lower(
            self._spec.input_lengths, self._spec.result_lengths
        )
        self._inputs = self._lowered.function.body.arguments
        self._tensors = Tensors(subject, self._lowered)
        self._scope = Scope({path.partition(".")[0] for path in self._tensors.entries})
        self._types: dict[Node, Any] = {}
        order = list(_LIFTED)
        self._entries = dict(
            sorted(self._tensors.entries.items(), key=lambda e: order.index(e[1].kind))
        )
        self._lifted = {path: self._lift(path, e) for path, e in self._entries.items()}
        self._leaves, self._in_spec = self._flatten(self._spec.inputs, "takes")
        self._placeholders = [self._take(path) for path in self._paths()]

    def _lift(self, path: str, entry: Entry) -> Node:
        return self._scope.take(f"{_LIFTED[entry.kind][0]}_{path.replace('.', '_')}")

    def _paths(self) -> list[str]:
        args, kwargs = self._spec.inputs
        named = dict(zip(self._spec.names, (*args, *kwargs.values()), strict=True))
        return [pytree.keystr(path) for path, _ in pytree.tree_leaves_with_path(named)]

    def _take(self, path: str) -> Node:
        return self._scope.take(re.sub(r"\W+", "_", path).strip("_"))

    def _flatten(self, nested: Any, verb: str) -> tuple[list[Any], pytree.TreeSpec]:
        leaves, spec = pytree.tree_flatten(nested)
        for leaf in leaves:
            if not isinstance(leaf, Slot | int | float | str | None):
                raise self._subject.refusal(
                    f"an exported program cannot hold {leaf!r}",
                    f"the model {verb} it, and it is no tensor, number or string",
                    "wrap the model in one that has it built in, or use to_fx()",
                )
        return leaves, spec

    def _bind_inputs(self) -> dict[_C.IrValue, Any]:
        given = {
            leaf.index: node
            for leaf, node in zip(self._leaves, self._placeholders, strict=True)
            if isinstance(leaf, Slot)
        }
        defaults = self._spec.defaults
        if given.keys() | defaults.keys() != set(range(len(self._inputs))):
            raise self._subject.refusal(
                "an exported program cannot take these arguments",
                "the pytree registration of a class among them leaves out a field",
                "pass that field as an argument of its own, or use to_fx()",
            )
        values = {}
        for index, value in enumerate(self._inputs):
            if index not in given:
                values[value] = defaults[index]
            elif value.type.kind in _CARRIED:
                values[value] = self._read_number(given[index], value.type)
            else:
                values[value] = given[index]
        return values

    def _read_number(self, given: Node, type_: _C.IrType) -> Node:
        """A product takes a Python number as well as a tensor."""
        scope, dtype = self._scope, _CARRIED[type_.kind]
        scope.meta = {"nn_module_stack": {}}
        one = scope.call(aten.ones.default, [], dtype=dtype)
        product = scope.call(aten.mul.Tensor, one, given)
        number = scope.call(aten.item.default, product)
        self._types |= {one: dtype, product: dtype, number: type_}
        return number

    def _build(self) -> tuple[GraphModule, list[Any], pytree.TreeSpec]:
        tensors = self._tensors
        emitter = _TypingEmitter(
            self._subject, self._lowered, lambda n: self._lifted[tensors.path_of(n)]
        )
        emitter.types = self._types
        body = self._lowered.function.body
        results = emitter.emit(self._scope, body, self._bind_inputs())
        leaves, out_spec = self._flatten(self._spec.result, "returns")
        outputs = [results[x.index] if isinstance(x, Slot) else x for x in leaves]
        return self._scope.finish(tuple(outputs)), outputs, out_spec

    def _variables(self, index: int) -> list[Variable | int]:
        type_ = self._inputs[index].type
        sizes = [type_.int_value] if type_.kind == "int" else type_.sizes
        return [
            size if isinstance(size, int) else Variable(size or f"{index}", dim)
            for dim, size in enumerate(sizes)
        ]

    def _shape_of(self, leaf: Any, sizes: Sizes) -> Any:
        if not isinstance(leaf, Slot):
            return leaf
        type_ = self._inputs[leaf.index].type
        own = [
            v if isinstance(v, int) else sizes[v] for v in self._variables(leaf.index)
        ]
        if type_.kind == "int":
            return own[0]
        return Shape(tuple(own), _CARRIED.get(type_.kind, type_.dtype))

    def _make_up_example(self, module: GraphModule) -> list[Any]:
        weights = [
            Shape(tuple(e.tensor.shape), e.tensor.dtype) for e in self._entries.values()
        ]
        variables = [
            variable
            for index in range(len(self._inputs))
            for variable in self._variables(index)
            if isinstance(variable, Variable)
        ]
        sizes = find_sizes(
            module.graph,
            module,
            variables,
            lambda sizes: weights + [self._shape_of(x, sizes) for x in self._leaves],
        )
        made = []
        for leaf in self._leaves:
            shape = self._shape_of(leaf, sizes)
            if isinstance(shape, Shape):
                device = self._inputs[leaf.index].type.device or "cpu"
                shape = torch.ones(shape.sizes, dtype=shape.dtype, device=device)
            made.append(shape)
        return made

    def _given_example(self, examples: list[Any]) -> list[Any]:
        made = []
        for leaf in self._leaves:
            if isinstance(leaf, Slot):
                dtype = _CARRIED.get(self._inputs[leaf.index].type.kind)
                leaf = examples[leaf.index]
                leaf = leaf if dtype is None else torch.tensor(leaf, dtype=dtype)
            made.append(leaf)
        return made

    def _annotate(self, example: list[Any]) -> FakeValues:
        fakes = FakeValues()
        for path, node in self._lifted.items():
            node.meta["val"] = fakes.of_weight(self._entries[path].tensor)
        for index, leaf in enumerate(self._leaves):
            if isinstance(leaf, Slot):
                type_ = self._inputs[leaf.index].type
                leaf = (
                    fakes.tensor([], _CARRIED[type_.kind], "cpu")
                    if type_.kind in _CARRIED
                    else fakes.of_input(type_, index, example[index])
                )
            self._placeholders[index].meta["val"] = leaf
        for node, types in self._types.items():
            node.meta["val"] = fakes.of_type(types)
        return fakes

    def _signature(self, outputs: list[Any]) -> signatures.ExportGraphSignature:
        inputs = []
        for path, node in self._lifted.items():
            _, kind, is_saved = _LIFTED[self._entries[path].kind]
            argument = signatures.TensorArgument(node.name)
            inputs.append(InputSpec(kind, argument, path, is_saved))
        inputs += (
            InputSpec(InputKind.USER_INPUT, _argument_of(n.meta["val"], n.name), None)
            for n in self._placeholders
        )
        results = [
            _argument_of(x.meta["val"], x.name)
            if isinstance(x, Node)
            else _argument_of(x, "")
            for x in outputs
        ]
        return signatures.ExportGraphSignature(
            inputs, [OutputSpec(OutputKind.USER_OUTPUT, r, None) for r in results]
        )

    def export(self) -> ExportedProgram:
        module, outputs, out_spec = self._build()
        examples = self._spec.examples
        example = (
            self._make_up_example(module)
            if examples is None
            else self._given_example(examples)
        )
        self._types |= add_idle_loops(module)
        fakes = self._annotate(example)
        saved = ("parameter", "buffer")
        call = ModuleCallSignature([], [], self._in_spec, out_spec, self._spec.names)
        paths = [path for path, _ in self._tensors.modules() if path]
        exported = ExportedProgram(
            root=module,
            graph=module.graph,
            graph_signature=self._signature(outputs),
            state_dict={
                path: entry.tensor
                for path, entry in self._tensors.entries.items()
                if entry.kind in saved
            },
            range_constraints=fakes.ranges,
            module_call_graph=[ModuleCallEntry("", call), *map(ModuleCallEntry, paths)],
            example_inputs=pytree.tree_unflatten(example, self._in_spec),
            constants={
                p: e.tensor for p, e in self._entries.items() if e.kind not in saved
            },
            verifiers=[TrainingIRVerifier],
        )
        # PyTorch checks the other constants itself, and only lowering needs the guards
        # that are there now.
        exported._guards_code = [
            f"L['flat_args'][{index}] is None"
            for index, leaf in enumerate(self._leaves)
            if leaf is None
        ]
        return exported


def to_exported_program(subject: Subject, example: Call | None) -> ExportedProgram:
    return _Exporter(subject, example).export()
