"""wick.capture of GraphModules and ExportedPrograms."""

import collections

import pytest
import torch
from checks import assert_acts_as, module_of
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import wick


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        return self.linear(x).relu() / x.size(0)


class Explicit(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = Block()

    def forward(self, x):
        x = self.block(x) + x
        x = torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x - 1, (x,))
        (x,) = torch.while_loop(lambda x: x.abs().max() > 1, lambda x: (x / 2,), (x,))
        return {"x": x, "kept": x[x > 0]}


def samples():
    return [sign * 9 * torch.rand(n, 4) for n in (3, 6) for sign in (1, -1)]


def exported_from(model, **bounds):
    shapes = ({0: Dim("rows", **bounds)},)
    return torch.export.export(model, (torch.randn(3, 4),), dynamic_shapes=shapes)


def check(graph, model, *example):
    program = wick.capture(graph, *example)
    program.save("model.wick")
    loaded = wick.load("model.wick")
    for x in samples():
        assert_acts_as(loaded, model, x)
    return program


def test_symbolic_trace():
    model = nn.Sequential(Block(), Block())
    program = check(torch.fx.symbolic_trace(model), model, torch.randn(2, 4))
    assert "at self.1.linear" in str(program)


def test_make_fx():
    model = module_of(lambda x: x.view(x.size(0) * 2, 2).sum(0) * x.size(0))
    traced = make_fx(model, tracing_mode="symbolic")(torch.randn(3, 4))
    check(traced, model, torch.randn(2, 4))


@pytest.mark.parametrize("is_lowered", [False, True])
@pytest.mark.parametrize("as_module", [False, True])
def test_exported_programs_keep_control_flow_and_guards(as_module, is_lowered):
    model = Explicit().requires_grad_(False)
    exported = exported_from(model, max=8)
    exported = exported.run_decompositions() if is_lowered else exported
    example = [torch.randn(2, 4)] if as_module else []
    program = check(exported.module() if as_module else exported, model, *example)
    assert " = if " in str(program)
    assert " = loop " in str(program)
    assert "at self.block.linear" in str(program)
    with pytest.raises(wick.Error):
        program(torch.randn(9, 4))


def test_scan_and_map():
    def forward(x):
        total, sums = scan(lambda c, row: (c + row, c * 2), torch.zeros(4), x)
        return total, map_rows(lambda row, more: row * more, sums, total)

    model = module_of(forward)
    check(exported_from(model).module(), model, torch.randn(2, 4))


def test_an_example_is_checked_against_the_exported_program():
    with pytest.raises(wick.Error):
        wick.capture(exported_from(Block()), torch.randn(3, 5))


def test_an_exported_program_that_cannot_be_saved():
    pair = collections.namedtuple("Pair", "left right")
    model = module_of(lambda x: pair(x + 1, x.sum()))
    program = wick.capture(exported_from(model))
    assert type(program(torch.randn(5, 4))) is pair
    assert_acts_as(program, model, torch.randn(5, 4))


def test_the_round_trip():
    def forward(self, x):
        rows = [self.block(row) for row in x if row.sum() > 0]
        if not rows:
            raise ValueError("no row is positive")
        return torch.stack(rows)

    model = module_of(forward, block=Block())
    program = wick.capture(model, torch.rand(3, 4))
    for back in (
        wick.capture(program.to_fx(), torch.rand(2, 4)),
        wick.capture(program.to_exported()),
    ):
        assert_acts_as(back, model, torch.cat(samples()))
        with pytest.raises(wick.Error, match="no row is positive"):
            back(-torch.rand(2, 4))
