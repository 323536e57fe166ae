"""A shape rule that is wrong for some size would make a program silently wrong."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from checks import module_of

import wick

W = torch.randn(4, 1, 3)

# Each takes tensors x of shape (a, b) and y of shape (c,), and an int k.
RULES = {
    "broadcast": lambda x, y, k: x + y,
    "broadcast_constant": lambda x, y, k: torch.where(x > 0, W[0, 0], y[:, None, None]),
    "slices": lambda x, y, k: (x[1:3], x[:, -2:], x[:-1, 1::2], x[2:1], x[-3:-1]),
    "slices_by_size": lambda x, y, k: (x[: y.shape[0]], x[:, y.shape[0] - 2 :]),
    "slices_by_int": lambda x, y, k: (x[k:], x[:k], x[:, :: k + 3]),
    "narrow": lambda x, y, k: x.narrow(1, k, y.shape[0]),
    "view": lambda x, y, k: (x.view(-1, y.shape[0]), x.flatten(), x.reshape(2, -1)),
    "view_by_int": lambda x, y, k: (x.reshape(k, x.shape[1]), x[:1].expand(k, -1)),
    "unflatten": lambda x, y, k: x.unflatten(1, (-1, 2)),
    "expand": lambda x, y, k: (
        y.expand(x.shape),
        y.expand_as(x),
        x.repeat(2, k + 2, 3),
    ),
    "transposes": lambda x, y, k: (
        x.t(),
        x.T,
        x[None].permute(2, 0, -2),
        y.unsqueeze(-1),
    ),
    "squeeze": lambda x, y, k: (x[None].squeeze(0), x[:, None].squeeze((1, 2))),
    "cat": lambda x, y, k: (torch.cat([x, y[None]]), torch.cat([y, x[0]])),
    "stack": lambda x, y, k: torch.stack([x[0], y], -1),
    "chunk": lambda x, y, k: x.chunk(2, 1),
    "split": lambda x, y, k: (
        *x.split(3, 1),
        *y.split([1, y.shape[0] - 1]),
        *x.unbind(),
    ),
    "reductions": lambda x, y, k: (
        x.sum(0),
        x.mean(-1, True),
        *x.max(1),
        x.norm(dim=0),
    ),
    "select": lambda x, y, k: (*x.topk(k, 1), x.index_select(1, y.long() * 0)),
    "gather": lambda x, y, k: x.gather(1, y.long()[None] * 0),
    "pad": lambda x, y, k: F.pad(x, (k, 1, 0, y.shape[0])),
    "arange": lambda x, y, k: (
        torch.arange(k, x.shape[1], 2),
        torch.arange(y.shape[0]),
    ),
    "products": lambda x, y, k: (x[:, None] @ y[None, :, None], x @ x.t(), x @ y),
    "linear": lambda x, y, k: F.linear(x, x[:1], y[:1]),
    "embedding": lambda x, y, k: F.embedding(y.long() * 0, x),
    "attention": lambda x, y, k: F.scaled_dot_product_attention(
        y[:, None, None], x[..., None], x[..., None]
    ),
    "convolution": lambda x, y, k: (
        F.conv1d(x[:, None], W, stride=2, padding=2, dilation=2),
        F.conv1d(x[:1], W, padding="same"),
    ),
    "pooling": lambda x, y, k: (
        F.max_pool1d(x, 2),
        F.avg_pool2d(x[None], 2, 1, 1),
        F.max_pool1d(x, 3, 2, 1, ceil_mode=True),
        F.adaptive_avg_pool2d(x[None], (2, y.shape[0])),
    ),
    "resize": lambda x, y, k: (
        F.interpolate(x[None], y.shape[0]),
        F.interpolate(x[None, None], scale_factor=1.5),
    ),
}


def call(a, b, c, k):
    return torch.ones(a, b), torch.ones(c), k


def shapes_from(rule):
    def forward(x, y, k):
        results = rule(x, y, k)
        results = results if isinstance(results, tuple) else (results,)
        # Questions too, since what is proved about a size must hold as well.
        return [(*t.shape, *(n > 1 for n in t.shape[:1])) for t in results]

    return forward


def attempt(function, args):
    try:
        return function(*args)
    except (RuntimeError, IndexError, ValueError) as error:
        return error


@pytest.mark.parametrize("name", RULES)
def test_sizes_equal_eagers_for_all_small_inputs(name):
    model = module_of(shapes_from(RULES[name]))
    examples = [
        call(*s)
        for s in [(2, 4, 4, 2), (1, 2, 2, 1), (4, 4, 4, 1), (3, 3, 3, 3), (2, 5, 2, 1)]
    ]
    examples = [e for e in examples if not isinstance(attempt(model, e), Exception)]
    programs = [wick.capture(model, example) for example in examples]
    programs += [program.run_passes("optimize") for program in programs]
    compared = 0
    for sizes in itertools.product(range(5), range(7), range(5), range(-2, 4)):
        eager = attempt(model, call(*sizes))
        if isinstance(eager, Exception):
            continue
        for program in programs:
            ours = attempt(program, call(*sizes))
            if not isinstance(ours, wick.GuardError):
                assert ours == eager, sizes
                compared += 1
    assert compared > 2 * len(programs)
