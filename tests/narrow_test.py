"""The pipelines `int8` and `bf16`."""

import math

import pytest
import torch
from checks import assert_same, module_of
from torch import nn

import wick


def block(depth=70, width=133):
    def forward(self, x):
        return (self.down(self.up(x).relu()) + x).tanh()

    return module_of(forward, up=nn.Linear(depth, width), down=nn.Linear(width, depth))


def error_of(ours, eager):
    return ((ours - eager).norm() / eager.norm()).item()


@pytest.mark.parametrize(
    ("pipeline", "share", "limit"), [("int8", 0.35, 6e-3), ("bf16", 0.6, 1e-3)]
)
@torch.no_grad()
def test_files_shrink_and_results_stay_near(pipeline, share, limit, tmp_path):
    model = block(270, 533)
    program = wick.capture(model, (torch.randn(2, 270),))
    program.run_passes("optimize").save("wide.wick")
    program.run_passes(pipeline).save("narrow.wick")
    sizes = [(tmp_path / f"{name}.wick").stat().st_size for name in ("narrow", "wide")]
    assert sizes[0] < share * sizes[1]
    narrow = wick.load("narrow.wick")
    assert 1e-3 < narrow.metadata["largest_weight_error"] < 1e-2
    for x in (torch.randn(1, 270), torch.randn(270, 151).t()):
        assert 1e-5 < error_of(narrow(x), model(x)) < limit
        assert error_of(narrow.to_fx()(x), model(x)) < limit
    assert narrow(torch.randn(0, 270)).shape == (0, 270)


@torch.no_grad()
def test_bf16_is_the_model_with_rounded_weights():
    model, x = block(), torch.randn(9, 70)
    narrow = wick.capture(model, (x,)).run_passes("bf16")
    for layer in (model.up, model.down):
        layer.weight.copy_(layer.weight.bfloat16())
    assert_same(narrow(x), model(x))


@torch.no_grad()
def test_int8_scales_each_row_apart_and_does_not_hide_odd_numbers():
    model, x = nn.Linear(37, 21, bias=False), torch.randn(6, 37)
    narrow = wick.capture(model, (x,)).run_passes("int8")
    x *= torch.tensor([1e12, 1e-12, 1, 0, 1, 1])[:, None]
    x[4, 36], x[5, 0] = math.nan, math.inf
    ours, eager = narrow(x), model(x)
    assert max(error_of(ours[row], eager[row]) for row in range(3)) < 2e-2
    assert not ours[3].any()
    assert ours[4:].isnan().all()


@torch.no_grad()
def test_int8_does_not_saturate_on_large_weights_of_one_sign():
    model, x = nn.Linear(64, 3, bias=False), torch.ones(2, 64)
    model.weight.fill_(-1)
    assert_same(wick.capture(model, (x,)).run_passes("int8")(x), model(x), 1e-2)


def test_skipped_modules_stay_wide():
    narrow = wick.capture(block(), (torch.randn(2, 70),)).run_passes("""
        steps { pipeline: "optimize" }
        steps {
          pass: "narrow_linears"
          options { [wick.narrow_linears] { skip: "up" } }
        }
    """)
    assert "down.weight.int8" in str(narrow)
    assert "up.weight.int8" not in str(narrow)
