"""PyTorch's explicit control flow, in terms of the operators of rewritten code."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._higher_order_ops.map import map as torch_map
from torch._higher_order_ops.scan import scan as torch_scan
from torch._ops import HigherOrderOperator
from torch.utils import _pytree as pytree

from wick import operators
from wick._detours.redirection import attribute_redirected, redirected


def _cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return operators.if_exp(
        lambda: pred, lambda: true_fn(*operands), lambda: false_fn(*operands)
    )


def _while_loop(cond_fn: Any, body_fn: Any, carried_inputs: Any) -> Any:
    carried = tuple(carried_inputs)

    def turn() -> None:
        nonlocal carried
        result = body_fn(*operators.read(carried))
        carried = (result,) if isinstance(result, torch.Tensor) else tuple(result)

    operators.while_(
        lambda: cond_fn(*operators.read(carried)), turn, live=lambda: carried
    )
    return operators.read(carried)


def _scan(
    combine_fn: Any, init: Any, xs: Any, *, dim: int = 0, reverse: bool = False
) -> Any:
    inputs, nesting = pytree.tree_flatten(xs)
    if not inputs:
        return init, []
    dim %= inputs[0].dim()
    inputs = [x.flip(dim) if reverse else x for x in inputs]
    carry, carry_nesting = pytree.tree_flatten(init)

    def step(carry: Any, index: Any) -> tuple[tuple[Any, ...], list[Any], Any]:
        rows = pytree.tree_unflatten([x.select(dim, index) for x in inputs], nesting)
        carry, output = combine_fn(pytree.tree_unflatten(carry, carry_nesting), rows)
        return tuple(pytree.tree_leaves(carry)), *pytree.tree_flatten(output)

    # The first step shows how the outputs nest.
    carried, first, output_nesting = step(carry, 0)
    columns = [[leaf] for leaf in first]

    def turn(index: Any) -> None:
        nonlocal carried
        carried, leaves, _ = step(operators.read(carried), index)
        for column, leaf in zip(columns, leaves, strict=True):
            if leaf is not None:
                column.append(leaf)

    steps = operators.callee(range)(1, inputs[0].size(dim))
    operators.for_(steps, turn, live=lambda: carried)

    def stack(column: list[Any]) -> torch.Tensor:
        whole = torch.stack(column).flip(0) if reverse else torch.stack(column)
        return whole.movedim(0, dim) if dim < whole.dim() else whole

    outputs = [
        None if leaf is None else stack(c)
        for leaf, c in zip(first, columns, strict=True)
    ]
    return (
        pytree.tree_unflatten(operators.read(carried), carry_nesting),
        pytree.tree_unflatten(outputs, output_nesting),
    )


def _map(f: Any, xs: Any, *args: Any) -> Any:
    return _scan(lambda carry, row: (carry, f(row, *args)), (), xs)[1]


def _loop_operator(
    cond_fn: Any, body_fn: Any, carried: Any, others: Any, **_options: Any
) -> Any:
    return _while_loop(
        lambda *own: cond_fn(*own, *others),
        lambda *own: body_fn(*own, *others),
        carried,
    )


def _scan_operator(combine_fn: Any, init: Any, xs: Any, additional_inputs: Any) -> Any:
    def combine(carry: Any, rows: Any) -> Any:
        results = combine_fn(*carry, *rows, *additional_inputs)
        return tuple(results[: len(init)]), tuple(results[len(init) :])

    carry, outputs = _scan(combine, tuple(init), tuple(xs))
    return [*carry, *outputs]


def _map_operator(f: Any, xs: Any, others: Any) -> Any:
    return _map(lambda rows: tuple(f(*rows, *others)), tuple(xs))


# What those functions leave in a graph.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _loop_operator,
    "scan": _scan_operator,
    "map_impl": _map_operator,
}


def _call_operator(original: Any, operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    dense = operator.py_kernels.get(torch._C.DispatchKey.CompositeExplicitAutograd)
    if function := _OPERATORS.get(operator.name(), dense):
        return function(*args, **kwargs)
    return original(operator, *args, **kwargs)


def _redirected(function: Any, replacement: Callable[..., Any]) -> Any:
    return redirected(
        function, lambda _, /, *args, **kwargs: replacement(*args, **kwargs)
    )


@contextlib.contextmanager
def written_out() -> Iterator[None]:
    """On this thread, they run as Python does, without compiling their functions."""
    with (
        _redirected(torch.cond, _cond),
        _redirected(torch.while_loop, _while_loop),
        _redirected(torch_scan, _scan),
        _redirected(torch_map, _map),
        attribute_redirected(HigherOrderOperator, "__call__", _call_operator),
    ):
        yield
