"""The graph that torch.export is building, with the means to go back in it."""

import contextlib
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sympy
import torch
from torch._subclasses import FakeTensor
from torch.fx import Node
from torch.fx.experimental import proxy_tensor, symbolic_shapes
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from wick._errors import CaptureError
from wick._export import effects
from wick._export.aliases import Aliases
from wick._export.shape_facts import ShapeFacts
from wick._export.signals import Entangled, Site
from wick._semantics import cells_of

Truth = bool | torch.SymBool
CHECK = torch.ops.aten._assert_async.msg
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

_RELATIONS: dict[Any, Callable[..., Any]] = {
    operator.eq: sympy.Eq,
    operator.ne: sympy.Ne,
    operator.lt: sympy.Lt,
    operator.le: sympy.Le,
    operator.gt: sympy.Gt,
    operator.ge: sympy.Ge,
    torch.sym_not: sympy.Not,
}
_CONNECTIVES: dict[Any, Any] = {operator.and_: sympy.And, operator.or_: sympy.Or}


def escaped(site: Site) -> Entangled:
    return Entangled(
        site,
        "a tensor that is made in it leaves through an object that wick cannot rebuild",
        "hand the tensor on in a variable, a tuple, a list, a dict or a dataclass",
    )


def _find_assigned_buffers() -> dict[str, str]:
    """Export's record of the node that was last assigned to each buffer."""
    for hook in torch.nn.modules.module._global_buffer_registration_hooks.values():
        cells = cells_of(hook) if isinstance(hook, types.FunctionType) else {}
        if "assigned_buffers" in cells:
            record: dict[str, str] = cells["assigned_buffers"].cell_contents
            return record
    return {}


def _merge_equal_operands(graph: torch.fx.Graph, root: torch.nn.Module) -> None:
    """Export merges equal sizes, and then fails on a cond that has one twice."""
    for node in graph.nodes:
        takes_graphs = (n for n in node.all_input_nodes if n.op == "get_attr")
        attributes = [getattr(root, str(each.target)) for each in takes_graphs]
        modules = [
            each for each in attributes if isinstance(each, torch.fx.GraphModule)
        ]
        if node.target is torch.ops.higher_order.cond:
            first: dict[Any, int] = {}
            inputs = [m.graph.find_nodes(op="placeholder") for m in modules]
            for index, operand in enumerate(node.args[3]):
                value = operand.meta.get("val")
                key = value.node.expr if isinstance(value, torch.SymInt) else operand
                if (kept := first.setdefault(key, index)) != index:
                    for placeholders in inputs:
                        placeholders[index].replace_all_uses_with(placeholders[kept])
                        placeholders[index].graph.erase_node(placeholders[index])
            node.update_arg(3, tuple(node.args[3][index] for index in first.values()))
        for module in modules:
            _merge_equal_operands(module.graph, module)
            module.recompile()


class _Path:
    """What the tracer and wick know at one point of one path."""

    def __init__(self, trace: "Trace") -> None:
        self._trace, tracer = trace, trace.tracer
        self._tensors = dict(tracer.tensor_tracker.data)
        self._numbers = dict(tracer.symnode_tracker.sym_node_dict)
        self._symbols = dict(tracer.sympy_expr_tracker)
        # The tracer does not pop a module that an exception leaves.
        self._modules = tracer.module_stack.copy()
        self._buffers = dict(trace.assigned_buffers)
        self.aliases, self.known = trace.aliases.copy(), dict(trace.known)

    def resume(self) -> None:
        trace, tracer = self._trace, self._trace.tracer
        # Later tensors stay tracked, so that a use of one is noticed.
        tensors = tracer.tensor_tracker.data
        for key in tensors.keys() - self._tensors.keys():
            if not isinstance(key(), FakeTensor):
                tensors.pop(key, None)
        tensors.update((k, v) for k, v in self._tensors.items() if k() is not None)
        tracer.symnode_tracker.sym_node_dict = dict(self._numbers)
        tracer.sympy_expr_tracker = dict(self._symbols)
        tracer.module_stack = self._modules.copy()
        trace.assigned_buffers.clear()
        trace.assigned_buffers.update(self._buffers)
        trace.aliases, trace.known = self.aliases.copy(), dict(self.known)
        trace.forget_results()


class Trace:
    def __init__(self, tracer: Any, fake_mode: Any) -> None:
        self.tracer, self.fake_mode = tracer, fake_mode
        self.graph: torch.fx.Graph = tracer.graph
        self.env: symbolic_shapes.ShapeEnv = fake_mode.shape_env
        self.assigned_buffers = _find_assigned_buffers()
        self.aliases = Aliases()
        self.known: dict[sympy.Basic, bool] = {}  # The tests that this path has passed.
        self.enclosed: dict[Node, Site] = {}  # The nodes of regions that were left.
        self.followed: set[Node] = set()
        self._any_size: dict[sympy.Symbol, sympy.Symbol] = {}

    def last(self) -> Node:
        node: Node = next(iter(reversed(self.graph.nodes)))
        return node

    def since(self, marker: Node) -> list[Node]:
        nodes = []
        while (marker := marker.next).op != "root":
            nodes.append(marker)
        return nodes

    def node_of(self, value: Any) -> Node:
        found = self.tracer.unwrap_proxy(value)
        node: Node = found.node if found is not value else self.tracer.create_arg(value)
        return node

    def is_available(self, tensor: torch.Tensor) -> bool:
        found = self.tracer.unwrap_proxy(tensor)
        return found is tensor or found.node not in self.enclosed

    def formula(self, size: int | torch.SymInt) -> sympy.Expr:
        if isinstance(size, int):
            return sympy.Integer(size)
        return self.env.simplify(size.node.expr)

    def has_symbols_of(self, size: sympy.Expr) -> bool:
        return all(s in self.tracer.sympy_expr_tracker for s in size.free_symbols)

    def evaluate(self, size: sympy.Expr) -> Any:
        """Computes a size here, wherever it was first seen."""
        size = self.env.replace(size)
        if size.is_number:
            return int(size)
        symbols = {
            s: self.tracer.sympy_expr_tracker[s].value for s in size.free_symbols
        }
        return sympy_interp(PythonReferenceAnalysis, symbols, size)

    def add(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        node: Node = self.tracer.create_node("call_function", target, args, kwargs)
        node.meta["val"] = None
        return node

    def call(self, target: Any, *args: Any) -> Node:
        """Applies an operator to nodes, where Python holds no tensor for them."""
        node = self.add(target, *args)
        with proxy_tensor.disable_proxy_modes_tracing():
            values = (a.meta["val"] if isinstance(a, Node) else a for a in args)
            node.meta["val"] = target(*values)
        return node

    def tensor_of(self, number: Node, dtype: torch.dtype) -> Node:
        node = self.add(torch.ops.aten.scalar_tensor.default, number, dtype=dtype)
        node.meta["val"] = self.blank((), dtype, torch.device("cpu"))
        return node

    def bind(self, node: Node, value: Any) -> None:
        proxy = torch.fx.Proxy(node, self.tracer)
        proxy_tensor.track_tensor_tree(value, proxy, constant=None, tracer=self.tracer)

    def new_size(self, least: int) -> torch.SymInt:
        """It is bound by the next node that `bind` is given."""
        size = self.env.create_unbacked_symint()
        symbolic_shapes._constrain_range_for_size(size, min=least)
        return size

    def blank(
        self, sizes: Sequence[Any], dtype: torch.dtype, device: torch.device
    ) -> torch.Tensor:
        # An operator would complain of the symbols that it did not make itself.
        fresh = self.env.pending_fresh_unbacked_symbols
        self.env.pending_fresh_unbacked_symbols = []
        with proxy_tensor.disable_proxy_modes_tracing():
            tensor = torch.empty(sizes, dtype=dtype, device=device)
        self.env.pending_fresh_unbacked_symbols = fresh
        return tensor

    def blank_like(self, node: Node) -> torch.Tensor:
        with proxy_tensor.disable_proxy_modes_tracing():
            return torch.empty_like(node.meta["val"])

    def forget_results(self) -> None:
        """Fake tensors remember their `item()` and `nonzero()` until the next epoch."""
        self.fake_mode.epoch += 1

    def forget_constants(self) -> None:
        """Small literals are folded, which is wrong once a region may write them."""
        for tensor, tracked in list(self.tracer.tensor_tracker.items()):
            tracked.constant = None
            if isinstance(tensor, FakeTensor):
                tensor.constant = None

    def catch_up(self) -> None:
        """Checks the nodes that have been traced since the last call."""
        new = []
        for node in reversed(self.graph.nodes):
            if node in self.followed:
                break
            new.append(node)
        self.followed.update(new)
        for node in reversed(new):
            for operand in node.all_input_nodes:
                self.check_not_erased(operand)
            self.aliases.follow(node)

    def finish(self) -> None:
        self.catch_up()
        # Export expects each constant to have a use.
        self.erase([n for n in self.graph.find_nodes(op="get_attr") if not n.users])
        _merge_equal_operands(self.graph, self.tracer.root)

    def check_not_erased(self, node: Node) -> None:
        if node._erased and node in self.enclosed:
            raise escaped(self.enclosed[node])
        if node._erased:
            raise CaptureError(
                "the model has kept a tensor from an abandoned trace, in a cache that "
                "wick cannot clear; compute it on each call, or hold it in a buffer"
            )

    def meaning(self, test: torch.SymBool) -> sympy.Basic:
        """What `test` says, without export's assumption that no size is 0 or 1."""
        return self._meaning(self.node_of(test))

    def _meaning(self, node: Any) -> sympy.Basic:
        if not isinstance(node, Node):
            return sympy.sympify(node)
        if node.target in _RELATIONS:
            return _RELATIONS[node.target](*map(self._meaning, node.args))
        value = node.meta["val"]
        if node.target in _CONNECTIVES and isinstance(value, torch.SymBool):
            return _CONNECTIVES[node.target](*map(self._meaning, node.args))
        expression = value.node.expr if isinstance(value, SYMBOLIC) else value
        expression = sympy.sympify(expression)
        for symbol in expression.free_symbols - self._any_size.keys():
            if symbol.is_positive:
                self._any_size[symbol] = sympy.Dummy(integer=True, nonnegative=True)
        return expression.xreplace(self._any_size)

    def decide(self, test: Truth) -> Truth:
        """A plain bool, if `test` can have only one answer at this point."""
        if not isinstance(test, torch.SymBool):
            return test
        meaning = self.meaning(test)
        if meaning in (sympy.true, sympy.false):
            return bool(meaning)
        if meaning in self.known:
            return self.known[meaning]
        if meaning == test.node.expr:
            if symbolic_shapes.statically_known_true(test):
                return True
            if symbolic_shapes.statically_known_false(test):
                return False
        return test

    def note(self, test: torch.SymBool, answer: bool) -> None:
        meaning = self.meaning(test)
        self.known |= {meaning: answer, sympy.Not(meaning): not answer}

    def assume(self, test: torch.SymBool, answer: bool) -> None:
        """Lets operators rely on the answer too, as in `if n > 0: x[:n].max()`."""
        self.note(test, answer)
        symbols = test.node.expr.free_symbols
        if test.node.has_hint() or not all(s.is_integer for s in symbols):
            return
        if any(self.env.var_to_range[s].upper > 1 for s in symbols):
            facts = ShapeFacts(self.env)
            torch._check(test if answer else torch.sym_not(test))
            facts.take_checks()  # The branch itself is the check.

    def require(self, test: torch.SymBool, answer: bool, message: str) -> None:
        """Adds a run-time check."""
        holds = self.node_of(test if answer else torch.sym_not(test))
        # On a tensor, so that a later trace does not take it to hold on all paths.
        self.add(CHECK, self.tensor_of(holds, torch.bool), message)
        self.note(test, answer)

    def is_shared(self, node: Node, inside: set[Node]) -> bool:
        """Whether code outside a region may come to use a node that was made in it.

        The tracer reads sizes lazily, and once for all.
        """
        if node.op == "get_attr":
            return effects.holds_tensor(node)
        if not effects.holds_number(node) or "unbacked_bindings" in node.meta:
            return False
        operands = node.all_input_nodes
        reads_size = symbolic_shapes.is_accessor_node(node)
        return inside.isdisjoint(operands) and (
            reads_size or all(map(effects.holds_number, operands))
        )

    def own_nodes(self, nodes: list[Node]) -> list[Node]:
        inside: set[Node] = set()
        for node in nodes:
            if not self.is_shared(node, inside):
                inside.add(node)
        return [node for node in nodes if node in inside]

    def erase(self, nodes: list[Node]) -> None:
        for node in reversed(nodes):
            for user in list(node.users):
                user.args, user.kwargs = (), {}
            self.graph.erase_node(node)


class Checkpoint:
    def __init__(self, trace: Trace) -> None:
        trace.catch_up()
        self._trace, self._marker = trace, trace.last()
        self._path, self.facts = _Path(trace), ShapeFacts(trace.env)
        self._calls = dict(trace.tracer.num_calls)

    def nodes(self) -> list[Node]:
        return self._trace.own_nodes(self._trace.since(self._marker))

    def roll_back(self) -> None:
        self.facts.restore()
        self._trace.tracer.num_calls = dict(self._calls)
        self.keep_only(set())

    def keep_only(self, kept: set[Node]) -> None:
        trace = self._trace
        trace.erase([node for node in self.nodes() if node not in kept])
        trace.followed.update(trace.since(self._marker))
        self._path.resume()


class Region:
    """The nodes of one side or body, while they still lie in the enclosing graph."""

    def __init__(self, trace: Trace, site: Site) -> None:
        self.trace, self.site = trace, site
        self.traced: list[Node] = []  # With those that the enclosing graph shares.
        self.checks: list[Any] = []
        self._path: _Path | None = None

    @property
    def nodes(self) -> list[Node]:
        return self.trace.own_nodes(self.traced)

    @property
    def aliases(self) -> Aliases:
        assert self._path is not None
        return self._path.aliases

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Tracing goes on where this region last stopped."""
        trace = self.trace
        trace.catch_up()
        outside, facts, marker = _Path(trace), ShapeFacts(trace.env), trace.last()
        if self._path is None:
            trace.forget_constants()
        else:
            self._path.resume()
            for node in self.nodes:
                del trace.enclosed[node]
        try:
            yield
            trace.catch_up()
        finally:
            self.traced += trace.since(marker)
            trace.followed.update(self.traced)
            trace.enclosed |= dict.fromkeys(self.nodes, self.site)
            self.checks += facts.confine()
            self._path = _Path(trace)
            outside.resume()
