"""Ways to compute with sizes that would otherwise fix them."""

import math

import numpy
import pytest
import torch
import torch.nn.functional as F
from checks import check_program, module_of, randn

FUNCTIONS = {
    "count of a shape": lambda x, h, w: x.view(-1, x.shape[1:].numel()),
    "count of bytes": lambda x, h, w: x + x.nbytes,
    "numpy product": lambda x, h, w: x.view(-1, numpy.prod(x.shape[1:])),
    "numpy scalars": lambda x, h, w: x * (h % numpy.lcm(4, 6) + (numpy.int64(3) - w)),
    "numpy root": lambda x, h, w: x / numpy.sqrt(h),
    "numpy ceiling": lambda x, h, w: x[..., : numpy.ceil(w / 3).astype(int)],
    "numpy rounding": lambda x, h, w: x * int(numpy.round(h / 2)),
    "numpy extremes": lambda x, h, w: x * numpy.minimum(h, w) + numpy.maximum(h / 2, 4),
    "common divisor": lambda x, h, w: x * math.gcd(h, w) + math.lcm(h - 5, -w, 3),
    "power of two": lambda x, h, w: x * (1 << (h - 5).bit_length()) + (-w).bit_length(),
    "bits": lambda x, h, w: x * (h & w | -w ^ 3) + ~h + (w >> h % 3) + (6 & h),
    "whole": lambda x, h, w: x + (h / 4).is_integer(),
    "legacy constructor": lambda x, h, w: x + torch.Tensor([w]) + torch.IntTensor([h]),
    "vmap": lambda x, h, w: torch.vmap(lambda row: row.flatten(1) @ x[0, 0].view(-1))(
        x
    ),
    "nested vmap": lambda x, h, w: torch.vmap(
        torch.vmap(lambda i, j: (i - j).abs() < 3, (None, 0)), (0, None)
    )(torch.arange(h), torch.arange(w)),
    "grad": lambda x, h, w: torch.func.grad(lambda y: (y.sin() * y).mean())(x),
    "scales": lambda x, h, w: F.interpolate(x, None, (7.1 / h, 1.5), "bicubic"),
    "one scale": lambda x, h, w: F.interpolate(x[0], scale_factor=h / 7, mode="linear"),
    "whole scale": lambda x, h, w: F.interpolate(x, scale_factor=h // 4),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_stays_dynamic(name):
    function = FUNCTIONS[name]
    model = module_of(lambda x: function(x, x.size(2), x.size(3)))
    check_program(model, *randn((2, 2, 8, 12), (1, 2, 21, 14), (3, 1, 5, 7)))


def test_a_question_about_dtypes_leaves_no_guard_in_a_loop():
    def forward(x):
        for index in range(x.size(0)):
            kind = torch.promote_types(torch.result_type(x, index), torch.int32)
            x = x + torch.tensor([index, 0.5]).to(kind)
        return x

    program, _ = check_program(module_of(forward), *randn((2, 2), (40, 2)))
    assert "guard" not in str(program)


def test_a_layer_and_a_branch_under_vmap():
    def forward(self, x):
        return torch.vmap(lambda row: self.layer(row) if len(row) > 2 else -row)(x)

    model = module_of(forward, layer=torch.nn.Linear(2, 2))
    check_program(model, *randn((2, 3, 2), (4, 1, 2), (1, 5, 2)))
