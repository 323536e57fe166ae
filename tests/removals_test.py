"""Folding batch norms, and removing dropout, asserts and dead nodes."""

import pytest
import torch
import torch.nn.functional as F
from checks import assert_same, module_of
from torch import nn
from transforms import apply, step

import wick


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("has_extras", [True, False])
def test_a_batch_norm_folds_into_a_convolution_of_any_rank(rank, has_extras):
    model = nn.Sequential(
        getattr(nn, f"Conv{rank}d")(4, 6, 2, groups=2, bias=has_extras),
        getattr(nn, f"BatchNorm{rank}d")(6, affine=has_extras),
    ).eval()
    for tensor in model[1].state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    x = torch.randn(2, 4, *[3] * rank)
    pipeline = step("fold_batch_norm") + step("fold_constants")
    program = wick.capture(model, (x,)).run_passes(pipeline)
    assert str(program).count("aten.") == 1
    assert_same(program(x), model(x))


def test_batch_norms_that_stay_say_why():
    def forward(self, x):
        y = self.conv(x)
        return self.plain(self.conv(self.shared(y) + y))

    model = module_of(
        forward,
        conv=nn.Conv1d(2, 2, 1),
        shared=nn.BatchNorm1d(2),
        plain=nn.BatchNorm1d(2, track_running_stats=False),
    )
    x = torch.randn(3, 2, 4)
    program = apply(wick.capture(model, (x,)), "fold_batch_norm", "note_skipped: true")
    shared, plain = (s for s in str(program).splitlines() if "wick.not_folded" in s)
    assert "other users" in shared
    assert "self.shared" in shared
    assert "no running statistics" in plain
    assert_same(program(x), model(x))


def test_dropout_that_is_on_goes_only_on_request():
    def forward(self, x):
        p = 0.5 * self.training
        return self.drop(F.scaled_dot_product_attention(x, x, x, dropout_p=p))

    model, x = module_of(forward, drop=nn.Dropout()), torch.randn(2, 3, 4)
    idle = wick.capture(model, (x,)).run_passes("remove_dropout")
    assert "aten.dropout" not in str(idle)
    assert idle.matches(model)
    active = wick.capture(model.train(), (x,))
    assert "aten.dropout" in str(active.run_passes("remove_dropout"))
    removed = apply(active, "remove_dropout", "all: true")
    assert not removed.matches(model)
    assert_same(removed(x), model.eval()(x))


def test_checks_of_a_tensors_numbers_go_and_so_does_their_work():
    def forward(x):
        assert x.min() >= 0, "negative"
        if x.isnan().any() or x.max().item() > 10:
            raise ValueError("out of range")
        torch._assert_async(x.sum() > 0)
        return x.neg()

    model = module_of(forward)
    program, bad = wick.capture(model, (torch.ones(3),)), torch.tensor([-50.0, 20.0])
    with pytest.raises(AssertionError, match="negative"):
        program(bad)
    lean = program.run_passes(step("remove_asserts") + step("dce"))
    assert_same(lean(bad), -bad)
    assert str(lean).count("aten.") == 1
    assert not lean.matches(model)


def test_checks_that_the_graph_relies_on_stay():
    def forward(x, pick):
        assert x.shape[0] == 2, "two rows"
        return [x * len(x), -x][pick.item()]

    model, x = module_of(forward), torch.ones(2)
    program = wick.capture(model, (x, torch.tensor(0))).run_passes("remove_asserts")
    assert program.matches(model)
    with pytest.raises(AssertionError, match="two rows"):
        program(torch.ones(3), torch.tensor(0))
    with pytest.raises(wick.Error):
        program(x, torch.tensor(2))
