"""A copy of a program's graph that can be changed."""

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from wick import _C
from wick._errors import EditError
from wick._graph import metadata, pieces
from wick._graph.graph import Graph
from wick._graph.handles import Layer, Module, Node, Value, Weight
from wick._graph.nodes import as_list
from wick._graph.pieces import Call, Code
from wick._program import Program

_Annotated = Node | Layer | Module | Graph


class Editor(Graph):
    """A graph that can be edited. Get one from `program.edit()`, and end in `commit`.

    An edit that fails raises `EditError` and changes nothing. Where a value is wanted,
    a node or a layer stands for its only output.
    """

    __module__ = "wick.graph"

    def __init__(self, _program: Program) -> None:
        super().__init__(_program._native)
        self._program = _program

    def commit(self) -> Program:
        """The program as edited so far. The one that it started from is unchanged."""
        return self._program._derive(self._native.commit())

    def annotate(
        self, target: _Annotated | Iterable[_Annotated], /, **entries: Any
    ) -> None:
        """Attaches metadata to nodes, layers or modules, or to the editor's program.

        A value is a bool, a number, a string, or a list or a dict of those. None
        removes the key.
        """
        self._annotate([(each, entries) for each in as_list(target)])

    def load_metadata(self, path: str | os.PathLike[str]) -> None:
        """Attaches what a TOML file from `save_metadata` holds."""
        try:
            with open(path, "rb") as stream:
                tables = tomllib.load(stream)
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise EditError(f"'{os.fspath(path)}' is no TOML: {error}") from None
        # By the names of a fresh graph, as they were saved.
        names = (node.name for node in Graph(self._native.commit()).nodes)
        nodes = dict(zip(names, self.nodes, strict=True))
        known: dict[str, Mapping[str, _Annotated]]
        known = {"modules": self.modules, "nodes": nodes}
        work: list[tuple[Any, Any]] = [(self, tables.pop("program", {}))]
        for section, table in tables.items():
            if section not in known or not isinstance(table, dict):
                raise EditError(f"'{section}' is none of program, modules and nodes")
            for name, entries in table.items():
                if name not in known[section]:
                    raise EditError(f"'{name}' is not among the graph's {section}")
                work.append((known[section][name], entries))
        if not all(isinstance(entries, dict) for _, entries in work):
            raise EditError(f"'{os.fspath(path)}' has a value in the place of a table")
        self._annotate(work)

    def _annotate(self, work: list[tuple[Any, Mapping[str, Any]]]) -> None:
        checked = [(self._holder(x), metadata.encode_entries(own)) for x, own in work]
        for holder, entries in checked:
            for key, value in entries.items():
                if isinstance(holder, int):
                    self._native.annotate(holder, metadata.USER + key, value)
                elif isinstance(holder, str):
                    self._native.annotate_module(holder, metadata.USER + key, value)
                else:
                    self._native.annotate_program(key, value)

    def _holder(self, target: Any) -> int | str | None:
        """A node's id, a module's path, or None for the program."""
        if target is self:
            return None
        if isinstance(self._own(target, Node | Layer | Module), Module):
            return str(target._row[1])
        if isinstance(target, Layer) and target._call is not None:
            self._ids(target)  # It must still be there.
            return target._call[1]
        return self._ids(target)[0]

    def insert(
        self,
        code: Code,
        /,
        *args: Any,
        before: Node | Layer | None = None,
        after: Node | Layer | None = None,
        example: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Adds the nodes of `code(*args, **kwargs)`, and returns its values.

        Args:
            code: An operator or its name, a function, or a module.
            *args: Values, weights and constants, also in lists, tuples and dicts.
            before: Where it goes. By default, right after its last argument.
            after: The same.
            example: Real tensors and numbers for those values and weights, each once,
                if `code` fails on made-up ones.
            **kwargs: As `args`.
        """
        call = self._call((args, kwargs), None)
        if before is not None and after is not None:
            raise TypeError("give before= or after=, not both")
        if before is not None:
            like = place = self._outermost(before)[0]
        elif after is not None:
            like = self._outermost(after)[-1]
            if (following := self._native.next(like)) is None:
                raise EditError(f"nothing can come after '{after.name}'")
            place = following
        else:
            values = [each for each in call.inputs if isinstance(each, Value)]
            place = self._native.first_place_for([each._id for each in values])
            makers = (each.node._id for each in values if each.node is not None)
            like = next((n for n in makers if self._native.next(n) == place), place)
        call.autocast = self._native.autocast(like)
        piece = pieces.capture_piece(pieces.resolve(code), call, example)
        tree, ids = self._changing.insert(pieces.parts_of(piece, call), place, like)
        return tree.unflatten([Value(self, each) for each in ids], piece._classes)

    def replace(
        self,
        target: Node | Layer | Module,
        code: Code,
        *,
        args: Sequence[Any] | None = None,
        example: Sequence[Any] | None = None,
        force: bool = False,
    ) -> None:
        """Puts `code` in the place of a node, a layer, or each call of a module.

        For a layer or a module, `code` gets the call's arguments. For a node it gets
        the node's tensors, without the weights if it is a module.

        Args:
            target: What goes.
            code: An operator or its name, a function, or a module.
            args: Other arguments for `code`, as for `insert`.
            example: As for `insert`.
            force: Whether a write in place that other code can see may be lost.
        """
        function = pieces.resolve(code)

        def parts_for(function: Any, call: Call) -> Any:
            return pieces.parts_of(pieces.capture_piece(function, call, example), call)

        if isinstance(self._own(target, Node | Layer | Module), Node) or (
            isinstance(target, Layer) and target._call is None
        ):
            node = Node(self, self._ids(target)[0])
            passed = _tensors_of(node, function) if args is None else args
            call = self._call((passed, {}), self._native.autocast(node._id))
            parts = parts_for(function, call)
            self._changing.replace(node._id, parts, force, False)
            return
        path = self._holder(target)
        assert isinstance(path, str)
        keys, is_module = self._native.calls_of(path), isinstance(code, torch.nn.Module)
        one = target._call if isinstance(target, Layer) else None
        if one is not None and (len(keys) > 1 or not is_module):
            parts = parts_for(function, self._module_call(one, args))
            self._changing.replace_call(one, parts, force)
            return
        if not is_module:
            function = pieces.Function(function)
        calls = [(key, self._module_call(key, args)) for key in keys if path]
        for given in (each for _, call in calls for each in call.inputs):
            if isinstance(given, Weight) and given.name.startswith(f"{path}."):
                raise EditError(
                    f"'{given.name}' goes with its module; replace a layer or a node "
                    "by a function instead"
                )
        each = [(key, parts_for(function, call)) for key, call in calls]
        self._changing.replace_module(path, each, force)

    def replace_uses(
        self,
        old: Value | Node | Layer,
        new: Value | Node | Layer,
        *,
        users: Node | Layer | Iterable[Node | Layer] | None = None,
    ) -> None:
        """Has `users` read the tensor `new` in the place of `old`.

        By default that is all of them, except those that `new` is computed from.
        """
        value, ids = self._value(old), None
        if users is not None:
            ids = []
            for each in as_list(users):
                own = self._ids(each)
                ids += [user._id for user in value.users if user._id in own] or own[:1]
        self._changing.replace_uses(value._id, self._value(new)._id, ids)

    def set_argument(self, node: Node, name: str | int, value: Any) -> None:
        """Changes one of `node.arguments`. Its results must keep their types."""
        arguments = self._own(node, Node).arguments
        if name not in arguments:
            raise EditError(f"'{node.name}' has the arguments {list(arguments)}")
        old, new = arguments[name], self._leaf(value)
        if isinstance(old, Value) and isinstance(new, Value | Weight):
            shape, index = old.shape, list(arguments).index(name)
            is_alone = isinstance(name, int) and node.inputs.count(old) == 1
            if is_alone and isinstance(new, Value):
                self.replace_uses(old, new, users=node)
                return
            if shape is not None and None not in shape and old.type == new.type:
                source = new._id if isinstance(new, Value) else new.name
                self._changing.set_operand(node._id, index, source)
                return
        if isinstance(name, int) or node.category == "leaf":
            raise EditError(f"that argument of '{node.name}' must keep its type")
        operator: Any = pieces.resolve(node.target)
        arguments[name] = value
        named = {a.name for a in operator._schema.arguments if a.kwarg_only}
        call = self._call(
            (
                [each for key, each in arguments.items() if key not in named],
                {key: each for key, each in arguments.items() if key in named},
            ),
            self._native.autocast(node._id),
        )
        parts = pieces.parts_of(pieces.capture_piece(operator, call, None), call)
        self._changing.replace(node._id, parts, False, True)

    def erase(
        self, target: Node | Layer | Iterable[Node | Layer], *, force: bool = False
    ) -> None:
        """Removes nodes that no other node uses. `force` is as in `replace`."""
        ids = [node for each in as_list(target) for node in self._ids(each)]
        self._changing.erase(ids, force)

    def add_weight(self, name: str, tensor: torch.Tensor) -> Weight:
        """Adds a parameter, or for any other tensor a buffer, which shares its memory.

        `name` is its key in the `state_dict`, as "block.scale".
        """
        kind = "buffer"
        if isinstance(_require_tensor(tensor), torch.nn.Parameter):
            kind = "parameter" if tensor.requires_grad else "fixed_parameter"
        shared = tensor.detach() if kind == "buffer" else tensor
        self._changing.add_weight(name, kind, shared)
        return Weight(self, name)

    def set_weight(self, weight: Weight | str, tensor: torch.Tensor) -> None:
        """Gives a weight other numbers of the same type. The model keeps its own."""
        if isinstance(weight, str):
            if weight not in self.weights:
                raise EditError(f"there is no weight '{weight}'")
            weight = self.weights[weight]
        keys = self._weight_keys.get(self._own(weight, Weight).name, ())
        kinds = {kind for _, kind in keys}
        if not isinstance(_require_tensor(tensor), torch.nn.Parameter):
            tensor = tensor.detach()
            if kinds & {"parameter", "fixed_parameter"}:
                is_trained = "parameter" in kinds and tensor.dtype == weight.type.dtype
                tensor = torch.nn.Parameter(tensor, is_trained)
        self._native.set_weight(weight.name, tensor)

    @property
    def _changing(self) -> _C.Graph:
        """The native graph, for an edit that may change modules and weights."""
        for name in ("_modules", "_weight_keys"):
            vars(self).pop(name, None)
        return self._native

    def _own(self, part: Any, kinds: Any) -> Any:
        if not isinstance(part, kinds):
            names = [kind.__name__ for kind in getattr(kinds, "__args__", [kinds])]
            raise TypeError(f"a {' or a '.join(names)} is needed, not {part!r}")
        if part._graph is not self:
            raise EditError(
                f"{part!r} belongs to another graph; select it from this editor"
            )
        return part

    def _ids(self, target: Any) -> list[int]:
        is_node = isinstance(self._own(target, Node | Layer), Node)
        ids = [target._id] if is_node else [node._id for node in target.nodes]
        if not ids:
            raise EditError(f"'{target.name}' is an input, which has no node")
        if not all(map(self._native.is_alive, ids)):
            raise EditError(f"'{target.name}' has been erased or replaced")
        return ids

    def _outermost(self, target: Node | Layer) -> list[int]:
        ids = self._ids(target)
        return [each for each in ids if self._native.owner(each) not in ids]

    def _value(self, part: Any) -> Value:
        is_value = isinstance(self._own(part, Value | Node | Layer), Value)
        value: Value = part if is_value else part.output
        return value

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, Value | Node | Layer):
            return self._value(leaf)
        return self._own(leaf, Weight) if isinstance(leaf, Weight) else leaf

    def _call(self, arguments: pieces.Arguments, autocast: Any) -> Call:
        nest = (tuple(arguments[0]), arguments[1])
        return Call(pieces.map_leaves(nest, self._leaf), autocast)

    def _module_call(self, key: Any, args: Sequence[Any] | None) -> Call:
        tree, ids, autocast = self._native.signature(key)
        if args is not None:
            return self._call((args, {}), autocast)
        opaque = tree.find_opaque("")
        if opaque is not None and not opaque[0]:  # As in a .pt2 file.
            rows = self._native.layers({key[1]})[key[0]]
            layers = [self._layer(key[0], *row[:8]) for row in rows if row[3] == key]
            tensors = [x for each in layers for x in each.inputs if x.shape is not None]
            if len(tensors) == 1:
                return self._call((tensors, {}), autocast)
        if None in ids or opaque is not None:
            raise EditError(
                f"the program does not hold all that '{key[1]}' is called with; "
                "choose the arguments with args=, or replace its nodes"
            )
        call = self._call(([Value(self, each) for each in ids], {}), autocast)
        call.arrange_as(tree, self._program._classes)
        return call


def _tensors_of(node: Node, code: Any) -> list[Any]:
    def is_passed(operand: Any) -> bool:
        if isinstance(operand, list):
            return any(isinstance(x, Value) and x.shape is not None for x in operand)
        if not isinstance(operand, Value) or operand.shape is None:
            return False
        is_weight = operand.node is not None and operand.node._is_param
        return not (is_weight and isinstance(code, torch.nn.Module))

    # A Python call's operands are two lists, which its function never sees.
    operands = node.inputs if node.category == "leaf" else node.arguments.values()
    return list(filter(is_passed, operands))


def _require_tensor(tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"a weight is a tensor, not a {type(tensor).__name__}")
    return tensor
