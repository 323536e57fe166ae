"""The tuned kernels against eager, on odd geometry and odd numbers."""

import concurrent.futures
import functools
import math

import pytest
import torch
import torch.nn.functional as F
from checks import assert_acts_as, assert_same, check_program, module_of, randn
from torch import nn

import wick

ACTIVATIONS = {
    "relu": F.relu,
    "relu6": nn.ReLU6(inplace=True),
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "hardswish": F.hardswish,
    "hardsigmoid": F.hardsigmoid,
}
LAYERS = {
    "linear": lambda: nn.Linear(40, 40),
    "dense": lambda: nn.Conv2d(24, 24, 3, padding=1),
    "pointwise": lambda: nn.Conv2d(24, 24, 1),
    "depthwise": lambda: nn.Conv2d(24, 24, 3, padding=1, groups=24),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_fused_steps_agree_with_eager_on_every_kind_of_number(name, layer):
    def forward(self, x, skip):
        return ACTIVATIONS[name](self.layer(x) + skip)

    x, skip = torch.randn(2, 2, 24, 3, 40)
    skip *= 4
    skip[0, 0, 0, :7] = torch.tensor(
        [math.nan, math.inf, -math.inf, 1e30, -1e30, 90, -90]
    )
    if name == "gelu":  # Eager's gelu(inf) is inf or NaN, depending on the layout.
        skip[skip == math.inf] = 1e37
    spoilt = x.clone()
    spoilt[1, 1, 1, 1] = math.nan
    model = module_of(forward, layer=LAYERS[layer]())
    _, optimized = check_program(model, (x, skip), (spoilt, skip), (x, skip[:1, :, :1]))
    assert f'%skip, "{name}")' in str(optimized)


def test_relu_gives_a_positive_zero():
    model = module_of(
        lambda self, x: self.layer(x).relu().signbit(), layer=nn.Linear(3, 9)
    )
    check_program(model, *randn((4, 3)))


CONVOLUTIONS = [
    (
        lambda: nn.Conv1d(3, 5, 4, stride=3, padding=5),
        [(1, 3, 1), (2, 3, 17), (0, 3, 9)],
    ),
    (lambda: nn.Conv1d(6, 9, 3, padding="same", dilation=2, groups=3), [(2, 6, 7)]),
    (lambda: nn.Conv1d(20, 20, 5, 2, 3, groups=20), [(2, 20, 301)]),
    (lambda: nn.Conv1d(20, 20, 4, 1, 3, groups=20), [(1, 20, 130)]),
    (lambda: nn.Conv2d(1, 1, 1, bias=False), [(1, 1, 1, 1), (3, 1, 5, 2)]),
    (lambda: nn.Conv2d(3, 17, (7, 2), (2, 1), (3, 0)), [(1, 3, 9, 8), (2, 3, 1, 33)]),
    (lambda: nn.Conv2d(5, 10, 3, 2, 1, groups=5), [(1, 5, 7, 7), (4, 5, 2, 1)]),
    (lambda: nn.Conv2d(4, 4, 1, padding=2), [(1, 4, 3, 3)]),
    (lambda: nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"), [(1, 2, 4, 5)]),
    (lambda: nn.Conv3d(4, 6, (1, 2, 3), padding="valid", groups=2), [(2, 4, 3, 4, 5)]),
]


@pytest.mark.parametrize(("make", "shapes"), CONVOLUTIONS)
def test_convolution_geometry_and_input_layouts(make, shapes):
    calls = randn(*shapes)
    x = calls[-1][0]
    calls += [(x.movedim(1, -1).contiguous().movedim(-1, 1),), (x[:1].expand_as(x),)]
    _, optimized = check_program(make().eval(), *calls)
    assert "wick.convolution" in str(optimized)
    assert optimized(*calls[0]).is_contiguous()


@pytest.mark.parametrize(
    "shape", [(7,), (1, 7), (0, 7), (67, 7), (2, 3, 7), (2, 0, 5, 7)]
)
def test_linear_ranks_and_input_layouts(shape):
    strided = torch.randn(*shape, 2)[..., 0]
    _, optimized = check_program(nn.Linear(7, 19).eval(), *randn(shape), (strided,))
    assert "wick.linear" in str(optimized)


def test_a_residual_may_be_the_larger_side():
    model = module_of(
        lambda self, x, y: (y + self.layer(x)).relu(), layer=nn.Linear(3, 3)
    )
    check_program(
        model,
        (torch.randn(2, 3), torch.randn(2, 3)),
        (torch.randn(1, 3), torch.randn(4, 3)),
    )


@pytest.mark.parametrize("affine", [True, False])
def test_batch_norm_is_folded_away(affine):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, bias=affine), nn.BatchNorm2d(4, affine=affine)
    )
    for tensor in [*model[1].parameters(), model[1].running_mean, model[1].running_var]:
        nn.init.uniform_(tensor, 0.5, 2)
    _, optimized = check_program(model.eval(), *randn((1, 3, 5, 5), (2, 3, 4, 9)))
    assert "batch_norm" not in str(optimized)


def test_a_bad_size_is_the_error_that_eager_gives():
    program = wick.capture(nn.Conv2d(3, 4, 3), (torch.ones(1, 3, 3, 3),)).run_passes(
        "optimize"
    )
    with pytest.raises(wick.InputError, match="to have 3 channels"):
        program(torch.ones(1, 2, 3, 3))
    with pytest.raises(wick.InputError, match="Kernel size can't be greater"):
        program(torch.ones(1, 3, 2, 2))


def test_threads_share_a_program_across_more_shapes_than_it_caches():
    model = nn.Sequential(
        nn.Conv1d(8, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool1d(5), nn.Linear(5, 9)
    )
    program = wick.capture(model.eval(), (torch.ones(1, 8, 5),)).run_passes("optimize")
    inputs = [torch.randn(1 + n % 3, 8, 3 + n) for n in range(50)] * 3
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(program, inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_same(result, model(x).detach())
    assert_acts_as(program, model, inputs[0])


@pytest.mark.parametrize("padding", [0, 1, (2, 1)])
def test_wide_three_by_three_convolutions_keep_odd_numbers_in_their_windows(padding):
    def forward(self, x):
        y = self.layer(x)
        return F.silu(self.after(y) + y)

    model = module_of(
        forward,
        layer=nn.Conv2d(35, 41, 3, padding=padding),
        after=nn.Conv2d(41, 41, 3, padding=1),
    )
    calls = randn((1, 35, 17, 22), (3, 35, 5, 6), (1, 35, 3, 3), (2, 35, 70, 61))
    spoilt = calls[0][0].clone()
    spoilt[0, 3, 8, 9] = math.nan
    _, optimized = check_program(model, *calls, (spoilt,))
    spoilt[0, 3, 8, 9] = math.inf
    assert torch.equal(optimized(spoilt).isfinite(), model(spoilt).isfinite())


@pytest.mark.parametrize(
    "make",
    [
        *(
            functools.partial(nn.Conv2d, 67, 67, taps, stride, taps // 2, groups=67)
            for taps in (3, 5, 7)
            for stride in (1, 2)
        ),
        lambda: nn.Conv2d(67, 67, (3, 4), (2, 3), (4, 1), (2, 3), groups=67),
        lambda: nn.Conv2d(67, 20, (3, 4), (2, 3), (4, 1), (2, 3)),
        lambda: nn.Conv2d(67, 130, 1, 2),
    ],
)
def test_windows_at_the_edges_and_inside(make):
    check_program(make().eval(), *randn((1, 67, 9, 40), (2, 67, 1, 8), (3, 67, 14, 13)))


@pytest.mark.parametrize(("depth", "width"), [(1, 1), (2500, 70), (33, 2100)])
def test_linear_layers_deeper_and_wider_than_a_block(depth, width):
    model = nn.Sequential(nn.Linear(depth, width), nn.GELU()).eval()
    check_program(model, *randn((2, depth), (1, depth), (301, depth)))
