"""What an exported program says of its values: fake tensors and symbolic numbers.

They are made from the program's types, and not by tracing, so they assume nothing.
"""

import itertools
from typing import Any

import sympy
import torch
from torch._dynamo.source import (
    GetItemSource,
    LocalSource,
    TensorProperty,
    TensorPropertySource,
)
from torch._guards import ShapeGuard, SLoc
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, ValueRangesSLoc
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from wick import _C

_NOWHERE = SLoc(None, None)


class _GeneralShapeEnv(ShapeEnv):
    """Lowering asks whether a size is 1 only to take a short cut.

    PyTorch's own sizes are at least 2 when it asks, and are then allowed to be less.
    Ours start at 1, so here it takes the general way, which needs no guard.
    """

    def evaluate_sym_node(
        self, sym_node: Any, size_oblivious: bool = False, fallback_value: Any = None
    ) -> Any:
        if fallback_value is not None and all(
            self.backed_var_to_val.get(symbol) != 1
            for symbol in sym_node.expr.free_symbols
        ):
            known = self._maybe_evaluate_static(sym_node.expr)
            return fallback_value if known is None else known
        return super().evaluate_sym_node(sym_node, size_oblivious, fallback_value)


class FakeValues:
    def __init__(self) -> None:
        self._env = _GeneralShapeEnv()
        self._mode = FakeTensorMode(
            shape_env=self._env, allow_non_fake_inputs=True, export=True
        )
        self._sizes: dict[str, Any] = {}  # By their formula.
        self._ints: dict[str, Any] = {}
        self._numbers = itertools.count()

    @property
    def ranges(self) -> dict[sympy.Symbol, Any]:
        return dict(self._env.var_to_range)

    def of_weight(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._mode.from_tensor(tensor, static_shapes=True)

    def of_input(self, type_: _C.IrType, index: int, example: Any) -> Any:
        """The example gives the hints that lowering decides by, under guards."""
        source = GetItemSource(LocalSource("flat_args"), index)
        if type_.kind == "int":
            return self._input_int(type_.int_value, False, example, source)
        sizes = [
            self._input_int(
                size, True, hint, TensorPropertySource(source, TensorProperty.SIZE, dim)
            )
            for dim, (size, hint) in enumerate(
                zip(type_.sizes, example.shape, strict=True)
            )
        ]
        return self.tensor(sizes, type_.dtype, type_.device)

    def of_type(self, type_: _C.IrType | torch.dtype | list[Any]) -> Any:
        """A dtype stands for a tensor of rank 0, and a list for several results."""
        if isinstance(type_, list):
            return tuple(map(self.of_type, type_))
        if isinstance(type_, torch.dtype):
            return self.tensor([], type_, "cpu")
        if type_.kind == "tensor":
            sizes = [self._int(size, True) for size in type_.sizes]
            return self.tensor(sizes, type_.dtype, type_.device)
        if type_.kind == "int":
            return self._int(type_.int_value, False)
        if type_.kind == "bool":
            test = sympy.Eq(self._int(None, False).node.expr, 1)
            return self._env.create_symboolnode(test)
        if type_.kind == "float":
            symbol = sympy.Symbol(f"zf{next(self._numbers)}", real=True)
            self._env.var_to_range[symbol] = ValueRanges.unknown()
            return self._env.create_symfloatnode(symbol, hint=None)
        return None

    def tensor(self, sizes: list[Any], dtype: torch.dtype, device: str) -> torch.Tensor:
        strides: list[Any] = [1] * len(sizes)
        for dim in reversed(range(1, len(sizes))):
            strides[dim - 1] = strides[dim] * sizes[dim]
        with self._mode:
            return torch.empty_strided(sizes, strides, dtype=dtype, device=device)

    def _int(self, formula: int | str | None, is_size: bool) -> Any:
        """Its symbol has no hint, and yet is not of the unbacked kind.

        Lowering would try to match one of those with a symbol of its own.
        """
        if isinstance(formula, int):
            return formula
        known = self._sizes if is_size or formula in self._sizes else self._ints
        if formula is not None and formula in known:
            return known[formula]
        number = self._env.create_symintnode(
            self._symbol(0 if is_size else None), hint=None
        )
        return number if formula is None else known.setdefault(formula, number)

    def _input_int(
        self, formula: int | str | None, is_size: bool, hint: int, source: Any
    ) -> Any:
        if isinstance(formula, int) or formula in self._sizes or formula in self._ints:
            return self._int(formula, is_size)
        # `cond` cannot be lowered with the strides of a tensor that may be empty.
        symbol = self._symbol(1 if is_size else None)
        hint = max(hint, 1) if is_size else hint
        self._env.add_backed_var_to_val(symbol, hint)
        self._env.var_to_sources[symbol] = [source]
        if is_size:
            is_filled = sympy.Ge(symbol, 1, evaluate=False)
            self._env.guards.append(ShapeGuard(is_filled, _NOWHERE, False))
        number = self._env.create_symintnode(symbol, hint=hint)
        if formula is not None:
            (self._sizes if is_size else self._ints)[formula] = number
        return number

    def _symbol(self, least: int | None) -> sympy.Symbol:
        signs = {None: {}, 0: {"nonnegative": True}, 1: {"positive": True}}[least]
        symbol = sympy.Symbol(f"s{next(self._numbers)}", integer=True, **signs)
        low = -int_oo if least is None else least
        self._env.var_to_range[symbol] = ValueRanges(low, int_oo)
        self._env.var_to_range_sloc[symbol] = ValueRangesSLoc(_NOWHERE, _NOWHERE)
        return symbol
