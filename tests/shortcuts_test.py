"""The work that capture spares itself must not show in what it gives."""

import gc
import threading
import types

import pytest
import torch
import torch.nn.functional as F
from checks import assert_acts_as, assert_same, check_program, module_of, randn
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import wick
from wick import _skipping
from wick._code_swaps import CodeSwaps
from wick._rewriter import is_rewritten, rewrite_code
from wick._snapshot import Snapshot

ROWS = randn((16, 256), (9, 256), (1, 256))


def with_wide_layer(function):
    return module_of(function, layer=nn.Linear(256, 256))


class CountingProducts(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operator, _, args=(), kwargs=None):
        self.count += operator is torch.ops.aten.addmm.default
        return operator(*args, **(kwargs or {}))


def test_a_recording_skips_a_large_product_that_the_check_computes(monkeypatch):
    model = with_wide_layer(lambda self, x: self.layer(x).relu())
    with CountingProducts() as skipping:
        wick.capture(model, ROWS[0])
    monkeypatch.setattr(_skipping, "_LEAST_WORK", 1 << 62)
    with CountingProducts() as computing:
        wick.capture(model, ROWS[0])
    assert 0 < skipping.count == computing.count - 1


def branches(self, x):
    y = self.layer(x)
    return y.sin() if y.abs().sum() > 0 else y + 1


def branches_after_a_join(self, x):
    y = self.layer(x) if len(x) > 4 else x
    return y.sin() if y.abs().sum() > 0 else y + 1


def selects(self, x):
    y = self.layer(x)
    return y[y > 0].max() + x


def takes_a_plain_number(self, x):
    return x + {False: 1, True: 2}[bool(self.layer(x).abs().max() > 0)]


def reads_a_list(self, x):
    total = x
    for count in (self.layer(x) > 0).sum(1).tolist():
        total = total + 1 / count
    return total


def fails_on_zeros(self, x):
    y = self.layer(x)
    return torch.linalg.cholesky(y @ y.T)


def loops(self, x):
    y = self.layer(x)
    while y.abs().max() < 100:
        y = y * 2
    return y


@pytest.mark.parametrize(
    "function",
    [
        branches,
        branches_after_a_join,
        selects,
        takes_a_plain_number,
        reads_a_list,
        fails_on_zeros,
        loops,
    ],
)
def test_numbers_are_computed_once_they_matter(function, monkeypatch):
    model = with_wide_layer(function)
    program = wick.capture(model, ROWS[0])
    for args in ROWS:
        assert_acts_as(program, model, *args)
    monkeypatch.setattr(_skipping, "_LEAST_WORK", 1 << 62)
    assert str(program) == str(wick.capture(model, ROWS[0]))


@pytest.mark.parametrize(
    "options",
    [{}, {"stride": (2, 3), "padding": (0, 2)}, {"dilation": 2, "groups": 4}],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_skipped_convolution_has_the_true_form(options, layout, monkeypatch):
    def forward(self, x):
        y = self.layer(x)
        return y.view(len(y), -1) if y.is_contiguous() else y.flatten(1) + 1

    layer = nn.Conv2d(16, 32, (3, 5), **options).to(memory_format=layout)
    model, (example, other) = (
        module_of(forward, layer=layer),
        randn((2, 16, 24, 25), (1, 16, 17, 19)),
    )
    program = wick.capture(model, example)
    assert_acts_as(program, model, *other)
    monkeypatch.setattr(_skipping, "_LEAST_WORK", 1 << 62)
    assert str(program) == str(wick.capture(model, example))


def test_a_product_that_cannot_be_computed_fails_as_in_eager():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        wick.capture(nn.Linear(256, 256), torch.ones(16, 255))


def test_a_printed_tensor_has_its_true_numbers(capsys):
    def forward(self, x):
        y = self.layer(x)
        print(y[0, :3].detach())
        return y

    wick.capture(with_wide_layer(forward), ROWS[0])
    assert len(set(capsys.readouterr().out.splitlines())) == 1


def test_a_tensor_that_is_kept_out_of_reach_is_true_or_says_that_it_is_not():
    hidden = threading.local()
    hidden.kept = []

    def forward(self, x):
        hidden.kept += [F.linear(self.layer.weight, self.layer.weight), self.layer(x)]
        return x + 1

    model = with_wide_layer(forward)
    wick.capture(model, ROWS[0])
    from_weights, from_input, *_ = hidden.kept
    assert_same(from_weights + 0, F.linear(model.layer.weight, model.layer.weight))
    with pytest.raises(RuntimeError, match="did not compute its numbers"):
        from_input + 0


def flips(x):
    if x.sum() > 0:
        return x.sin()
    return x.cos()


class Block(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.inner = function, nn.Tanh()

    def forward(self, x):
        return self.inner(self.function(x))


def halves(x):
    while x.abs().max() > 0.1:
        x = x / 2
    return x


def test_a_later_block_may_ask_what_the_first_does_not():
    model = nn.Sequential(Block(flips), Block(flips), Block(halves))
    check_program(model, (torch.ones(3),), (-torch.ones(2),), (torch.zeros(4),))


def asks_late(x):
    if x.sum() > 0:
        return x
    for bound in (None, None, None, None, None, -3):
        if bound is not None and x.min() < bound:
            x = x * 2
        x = x - 0.1
    return x


def test_a_stretch_that_has_long_been_silent_may_still_ask():
    one = torch.ones(3)
    check_program(module_of(asks_late), (one,), (-one,), (-9 * one,))


def test_a_copy_of_a_function_is_rewritten_too():
    twin, code = types.FunctionType(halves.__code__, globals()), halves.__code__
    model = module_of(lambda x: halves(x) + twin(3 * x))
    check_program(model, (torch.ones(3),), (torch.full((2,), 1e9),), (torch.zeros(1),))
    assert twin.__code__ is halves.__code__ is code


def make_closure():
    return lambda x: 1 if x else 2


def test_a_function_that_grows_old_meanwhile_gets_its_code_back():
    code = make_closure.__code__
    with CodeSwaps() as swaps:
        swaps.swap({code: rewrite_code(code, "capture")}, [make_closure])
        made = make_closure()
        assert is_rewritten(made.__code__)
        gc.collect()
    assert made.__code__ is make_closure().__code__


def test_the_collector_is_left_as_it_was():
    before = gc.get_threshold(), list(gc.callbacks)
    wick.capture(module_of(flips), torch.ones(3))
    assert (gc.get_threshold(), gc.callbacks) == before


class Base(nn.Linear):
    scale = 1


class Derived(Base):
    pass


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.register_forward_hook(print),
        lambda m: m.register_buffer("new", torch.ones(1), persistent=False),
        lambda m: m.names.add("b"),
        lambda m: (m.names.clear(), m.names.add("b")),
        lambda m: m.weight.requires_grad_(False),
        lambda m: setattr(m, "__class__", Derived),
        lambda m: setattr(Base, "scale", 2),
        lambda m: vars(m).update(in_features=3),
    ],
)
def test_a_snapshot_sees_each_change_each_time(change):
    model = Base(2, 2)
    model.names, model.kind = {"a"}, Base
    snapshot = Snapshot(self=model)
    for _ in range(2):
        change(model)
        assert not snapshot.is_untouched() and not snapshot.is_untouched()
        snapshot.restore()
        assert snapshot.is_untouched()
    assert (type(model), Base.scale, model.names) == (Base, 1, {"a"})
    assert not model._forward_hooks and not model._non_persistent_buffers_set
