"""Seeded programs that mix layers, views and writes, through passes, against eager."""

import random

import pytest
import random_control_flow
import torch
import torch.nn.functional as F
from checks import assert_acts_as, check_program, randn
from random_passes import after_random_passes
from torch import nn

import wick

# Each maps tensors of shape (batch, 4, 4) to another, and may write to `a`.
STEPS = [
    lambda m, a, b: m.linear[0](a),
    lambda m, a, b: m.linear[1](a),
    lambda m, a, b: m.conv(a),
    lambda m, a, b: m.norm(m.conv(a)),
    lambda m, a, b: m.conv(a).add_(b).relu_(),
    lambda m, a, b: b + m.linear[0](a),
    lambda m, a, b: a @ m.linear[1].weight,
    lambda m, a, b: a + b,
    lambda m, a, b: a * 1,
    lambda m, a, b: a.neg().neg(),
    lambda m, a, b: a.tanh(),
    lambda m, a, b: a.clone(),
    lambda m, a, b: a.detach(),
    lambda m, a, b: a.float(),
    lambda m, a, b: a.contiguous(),
    lambda m, a, b: a.transpose(1, 2),
    lambda m, a, b: a.reshape(a.shape[0], -1).view(a.shape),
    lambda m, a, b: a.contiguous().view(-1).view_as(b),
    lambda m, a, b: a[:, :],
    lambda m, a, b: F.dropout(a, 0.5, training=False),
    lambda m, a, b: a + torch.rand_like(b),
    lambda m, a, b: a + torch.ones(4).mul_(2),
    lambda m, a, b: a + m.linear[0].weight.exp(),
    lambda m, a, b: torch.zeros(a.shape),
    lambda m, a, b: a.mul_(0.5),
    lambda m, a, b: a.relu_(),
    lambda m, a, b: a.copy_(b + 1),
    lambda m, a, b: (a[:, 1].zero_(), b)[1],
]


class RandomProgram(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.linear = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
        self.conv = nn.Conv1d(4, 4, 3, padding=1)
        self.norm = nn.BatchNorm1d(4)
        nn.init.normal_(self.norm.running_mean)
        pick = random.Random(seed)
        self.plan = [
            (pick.choice(STEPS), -pick.randint(1, min(i, 3)), pick.randrange(i))
            for i in range(1, pick.randint(4, 14))
        ]
        self.returned = [-1, pick.randrange(len(self.plan))]

    def forward(self, x):
        values = [x]
        for step, a, b in self.plan:
            values.append(step(self, values[a], values[b]))
        return [values[i] for i in self.returned]


@pytest.mark.parametrize("seed", range(400))
def test_optimize_keeps_results_and_writes(seed):
    calls = [*randn((1, 4, 4), (3, 4, 4)), (torch.randn(2, 4, 4).transpose(1, 2),)]
    check_program(RandomProgram(seed).eval(), *calls)


@pytest.mark.parametrize("seed", range(400, 600))
def test_any_order_of_passes_keeps_results_and_writes(seed):
    model, calls = RandomProgram(seed).eval(), randn((2, 4, 4), (1, 4, 4), (3, 4, 4))
    program, passes = after_random_passes(wick.capture(model, calls[0]), seed)
    print(passes)
    for call in calls:
        assert_acts_as(program, model, *call)


@pytest.mark.parametrize("seed", range(100, 140))
def test_any_order_of_passes_keeps_control_flow(seed):
    verdict, details = random_control_flow.judge(
        seed, lambda program: after_random_passes(program, seed)[0]
    )
    assert verdict in ("same", "always raises"), details
