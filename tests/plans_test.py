"""Plans against eager: their numbers and strides, and that they do the work."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from checks import assert_acts_as, assert_same, line_of, module_of
from torch import nn

import wick

ODD_NUMBERS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e30, -1e30, 1e-40, 90, -90]
MAKING_TENSORS = {"aten::empty", "aten::as_strided"}


def planned(function, *example, pipeline="freeze_weights", **members):
    """Freezing alone turns plans on, and changes no node."""
    model = module_of(function, **members)
    return model, wick.capture(model, example).run_passes(pipeline)


def dispatched(program, *args):
    with torch.no_grad(), torch.profiler.profile() as profile:
        program(*args)
    return {event.name for event in profile.events()} - MAKING_TENSORS


def assert_planned_alike(program, model, *args, tolerance=1e-5):
    ours, eager = program(*args), model(*args).detach()
    assert_same(ours, eager, tolerance)
    assert ours.stride() == eager.stride()
    assert not dispatched(program, *args)


def scattered(*shape):
    """A tensor with gaps, whose dimensions lie in another order."""
    order = torch.randperm(len(shape)).tolist()
    tensor = torch.randn([shape[d] + 1 for d in order])[(slice(1, None),) * len(shape)]
    return tensor.permute([order.index(d) for d in range(len(shape))])


UNARY = {
    **{
        name: getattr(torch, name)
        for name in [
            "abs",
            "exp",
            "log",
            "neg",
            "reciprocal",
            "relu",
            "rsqrt",
            "sigmoid",
            "sqrt",
            "square",
            "tanh",
        ]
    },
    **{name: getattr(F, name) for name in ["hardsigmoid", "hardswish", "silu"]},
    "hardtanh": lambda x: F.hardtanh(x, 0, 6),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "clamp": lambda x: x.clamp(-0.5, 2),
    "clamp_max": lambda x: x.clamp(max=0.5),
    "cube": lambda x: x**3,
    "from_one": lambda x: 1 - x,
    "third": lambda x: x / 3,
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:], eps=0.1),
}


@pytest.mark.parametrize("name", UNARY)
def test_functions_on_every_kind_of_number_and_layout(name):
    def forward(x):
        return UNARY[name](x)

    odd = torch.randn(2, len(ODD_NUMBERS), 19)
    if name != "layer_norm":
        odd[0, :, 3] = odd[1, :, 18] = torch.tensor(ODD_NUMBERS)
    odd[0, 0, 0], odd[0, 1, 0] = math.nan, math.inf
    model, program = planned(forward, odd)
    for x in (odd, scattered(3, 5, 37), torch.randn(1, 1, 1), scattered(2, 70, 1100)):
        assert_planned_alike(program, model, x)
    assert_acts_as(program, model, torch.randn(2, 0, 3))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "maximum", "minimum"])
def test_pairs_of_odd_numbers_and_broadcasts(name):
    odd = torch.tensor(ODD_NUMBERS)
    model, program = planned(lambda x, y: getattr(torch, name)(x, y), odd[:, None], odd)
    for x, y in [
        (odd[:, None], odd),
        (scattered(5, 33), torch.randn(1)),
        (torch.randn(1, 1), scattered(9)),
        (torch.randn(1500, 3), torch.randn(3)),
        (torch.randn(7).expand(3, 7), torch.randn(1).expand(7)),
    ]:
        assert_planned_alike(program, model, x, y, tolerance=0)
    with pytest.raises(wick.InputError, match="must match the size"):
        program(torch.ones(2, 3), torch.ones(2))


@pytest.mark.parametrize("name", ["sum", "mean", "amax", "var"])
@pytest.mark.parametrize("dims", [(-1,), (2, 3), (1,), (0, 2)])
def test_reductions(name, dims):
    def forward(x):
        return getattr(x, name)(dims) * 2, x - getattr(x, name)(dims, keepdim=True)

    x = torch.randn(2, 70, 3, 5)
    model, program = planned(forward, x)
    x[0, 0, 0, 0], x[1, 1, 1, 1] = math.nan, math.inf
    last = x.contiguous(memory_format=torch.channels_last)
    for each in (
        x,
        last,
        scattered(3, 2, 9, 40),
        torch.randn(0, 2, 2, 2) if dims[0] else x,
    ):
        assert_acts_as(program, model, each)
    if dims[-1] in (-1, 3):
        assert not dispatched(program, x)


def test_a_long_row_adds_up_accurately():
    model, program = planned(lambda x: x.mean(-1), torch.ones(2, 3))
    x = torch.rand(2, 65_000) + 1000
    assert_same(program(x), model(x.double()).float(), 3e-7)


@pytest.mark.parametrize("number", [3.3, 1000.1, -1e9])
def test_a_row_of_equal_numbers_has_no_spread(number):
    def forward(x):
        return F.layer_norm(x, (765,), eps=1e-12), x.var(-1)

    x = torch.full((2, 765), number)
    assert not any(result.any() for result in planned(forward, x)[1](x))


def test_a_variance_does_not_overflow_on_the_way():
    model, program = planned(lambda x: x.var(-1), torch.ones(2, 3))
    assert_planned_alike(program, model, torch.randn(2, 768) * 1e18)
    assert_planned_alike(program, model, torch.full((2, 65), torch.finfo().min))


def test_a_weight_that_is_handed_out_may_be_moved():
    x, weight = torch.randn(2, 100_000)
    model, program = planned(
        lambda self, x: (x * self.weight, self.weight[:2]),
        x,
        weight=nn.Parameter(weight),
    )
    program(x)[1].detach().share_memory_()
    assert_acts_as(program, model, x)


def test_choices_by_a_mask():
    def forward(x, mask):
        return torch.where(mask, x * 2, 0.5).masked_fill(mask[:1], -math.inf)

    model, program = planned(forward, torch.randn(4, 9), torch.randn(4, 9) > 0)
    for x, mask in [
        (scattered(5, 21), scattered(5, 21) > 0),
        (torch.randn(3, 1), torch.ones(1, 4) > 0),
    ]:
        assert_same(program(x, mask), model(x, mask))
    assert not dispatched(program, x, mask)


def random_step(rng, values):
    """A function from the values so far to one more."""
    i, j = (rng.randrange(max(0, len(values) - 4), len(values)) for _ in range(2))
    x = values[i]
    dim, other = rng.randrange(x.dim()), rng.randrange(x.dim())
    start = rng.randrange(x.size(dim))
    steps = [
        lambda v: v[i].transpose(dim, other),
        lambda v: v[i].narrow(dim, start, 1),
        lambda v: v[i][..., start % 2 :: 2],
        lambda v: v[i].unsqueeze(dim).expand(*x.shape[:dim], 2, *x.shape[dim:]),
        lambda v: v[i].select(dim, start).unsqueeze(other),
        lambda v: v[i].flatten(dim),
        lambda v: v[i].reshape(x.shape[::-1]),
        lambda v: v[i].chunk(2, dim)[-1],
        lambda v: v[i].contiguous(),
        lambda v: v[i].clone(),
        lambda v: torch.cat([v[i], v[j]], dim),
        lambda v: torch.stack([v[i], v[j]], dim),
        lambda v: v[i] + v[j],
        lambda v: v[i] * v[j].tanh(),
        lambda v: torch.maximum(v[i], v[j]),
        lambda v: 0.5 - v[i],
        lambda v: v[i].sigmoid(),
        lambda v: v[i].softmax(-1),
        lambda v: v[i].mean(dim, keepdim=True),
        lambda v: v[i] - v[i].amax(-1, keepdim=True).relu(),
        lambda v: v[i].add_(v[j]),
        lambda v: v[i].mul_(0.5),
        lambda v: v[i].relu_(),
        lambda v: v[i].copy_(v[j].neg()),
    ]
    return rng.choice(steps)


@pytest.mark.parametrize("seed", range(120))
def test_random_chains_of_views_writes_and_functions(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 5, 17, 40]) for _ in range(rng.randint(1, 4))]
    x, y = torch.randn(shape), scattered(*shape)
    steps, values = [], [x.neg(), y.neg()]
    while len(steps) < 14:
        step = random_step(rng, values)
        try:
            value = step(values)
        except RuntimeError:
            continue
        # Eager's result is not defined where a write overlaps what it reads.
        if 0 < value.numel() < 50_000 and value.dim() < 6 and 0 not in value.stride():
            steps.append(step)
            values.append(value)
    kept = sorted(rng.sample(range(len(values)), 3))

    def forward(x, y):
        values = [x.neg(), y.neg()]
        for step in steps:
            values.append(step(values))
        return [values[i] for i in kept] + [values[-1]]

    model, program = planned(forward, x, y)
    ours, eager = program(x, y), model(x, y)
    assert_same(ours, eager)
    assert [t.stride() for t in ours] == [t.stride() for t in eager]
    for results in (ours, eager):  # What shares memory in eager must here.
        results[0].zero_()
    assert_same(ours, eager)


def test_a_write_to_an_input_is_seen_through_another_that_shares_it():
    def forward(x, y):
        before = y * 2
        x.add_(before)
        return before + y

    model, program = planned(forward, torch.ones(3), torch.ones(3))
    ours, eager = torch.arange(4.0), torch.arange(4.0)
    assert_same(program(ours, ours), model(eager, eager))
    assert_same(ours, eager)


def test_a_later_call_leaves_a_result_alone():
    _, program = planned(lambda x: (x.exp() + 1).t()[1:], torch.ones(3, 3))
    first = program(torch.zeros(3, 3))
    program(torch.ones(3, 3))
    assert_same(first, torch.full((2, 3), 2.0))


def test_a_negated_view_is_not_read_as_plain_memory():
    model, program = planned(lambda x: x + 1, torch.ones(3))
    program(torch.ones(3))
    x = torch._neg_view(torch.ones(3))
    assert_same(program(x), model(x))


def test_a_plan_follows_the_loops_and_branches_that_sizes_decide():
    def forward(self, x):
        state = x[0].tanh()
        for step in range(x.size(0)):
            state = self.cell(state + x[step]).tanh()
            if step % 3 == 0:
                state = -state
        return state * 2

    model, program = planned(
        forward, torch.randn(4, 2, 5), pipeline="optimize", cell=nn.Linear(5, 5)
    )
    assert "loop" in str(program)
    for length in (1, 9, 3000, 9):
        assert_acts_as(program, model, torch.randn(length, 3, 5))
    assert dispatched(program, torch.randn(9, 3, 5)) <= {"aten::select"}


def test_a_plan_goes_on_through_the_pieces_of_a_tensor():
    def forward(x):
        gate, value, rest = x.exp().chunk(3, -1)
        first, second = rest.unbind(0)
        return gate.sigmoid() * value + first - second.split([1, 3])[0]

    model, program = planned(forward, torch.randn(2, 12))
    assert_planned_alike(program, model, torch.randn(2, 12))


def test_an_error_in_the_middle_names_its_line():
    def forward(x, y):
        doubled = x * 2
        return doubled + y

    _, program = planned(forward, torch.ones(3), torch.ones(3))
    with pytest.raises(wick.InputError, match=line_of(forward, "doubled + y")):
        program(torch.ones(3), torch.ones(4))


def test_products_of_batches():
    model, program = planned(
        lambda a, b: a @ b, torch.ones(2, 2, 4, 5), torch.ones(2, 5, 6)
    )
    for left, right in [
        (torch.randn(2, 3, 150, 9), torch.randn(3, 37, 9).mT),
        (scattered(2, 1, 5, 1), scattered(4, 1, 70)),
        (scattered(1, 3, 7, 33), torch.randn(1, 33, 4)),
    ]:
        left[0, 0, 0, 0], right[0, 0, 1] = math.nan, math.inf
        assert_planned_alike(program, model, left, right)
    model, program = planned(
        lambda a, b: a.bmm(b), torch.ones(2, 4, 5), torch.ones(2, 5, 6)
    )
    with pytest.raises(wick.InputError, match="batch2"):
        program(torch.ones(2, 4, 5), torch.ones(1, 5, 6))


def heads(batch, count, length, depth):
    return torch.randn(batch, length, count, depth).transpose(1, 2)


@pytest.mark.parametrize(
    "kind", ["plain", "causal", "bool", "float", "padding", "bias"]
)
@pytest.mark.parametrize("groups", [6, 2])
def test_attention(kind, groups):
    def forward(query, key, value, mask):
        return F.scaled_dot_product_attention(
            query,
            key,
            value,
            None if kind in ("plain", "causal") else mask,
            is_causal=kind == "causal",
            scale=0.3 if kind == "float" else None,
            enable_gqa=groups != 6,
        )

    def call(queries, keys, depth):
        rows = 1 if kind == "padding" else queries
        mask = torch.randn(2, 6 if kind == "bias" else 1, rows, keys)
        mask[0, 0, -1] = -math.inf  # A query that sees nothing.
        return (
            heads(2, 6, queries, depth),
            heads(2, groups, keys, depth),
            torch.randn(2, groups, keys, depth),
            mask if kind in ("float", "bias") else mask > -1,
        )

    model, program = planned(forward, *call(3, 4, 8))
    for sizes in [(1, 1, 2), (1, 45, 64), (2, 9, 35), (19, 7, 5), (131, 270, 16)]:
        assert_planned_alike(program, model, *call(*sizes))
    query, key, value, mask = call(20, 20, 8)
    query[1, 0, 3, 0], key[1, 1, 0, 0], value[1, 0, 0, 1] = math.nan, math.nan, math.nan
    assert_planned_alike(program, model, query, key, value, mask)
    assert_acts_as(program, model, query[:0], key[:0], value[:0], mask[:0])


@pytest.mark.parametrize(
    "pool",
    [
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(2),
        nn.MaxPool2d((3, 2), (2, 3), (0, 1), ceil_mode=True),
        nn.AdaptiveAvgPool2d(1),
        nn.BatchNorm2d(53).eval(),
    ],
    ids=str,
)
def test_pooling_and_batch_norm_on_channels_last(pool):
    def image(*sizes):
        x = torch.randn(2, 53, *sizes).contiguous(memory_format=torch.channels_last)
        x[0, :3, 1, 1] = torch.tensor(ODD_NUMBERS[:3])
        return x

    model, program = planned(lambda self, x: self.pool(x), image(4, 4), pool=pool)
    for sizes in [(3, 2), (8, 23), (13, 12)]:
        assert_planned_alike(program, model, image(*sizes))
