"""What cannot be captured, or is declared a leaf, stays a Python call."""

import copy
import dataclasses
import functools
import random
import sys

import numpy as np
import pytest
import torch
from checks import assert_acts_as, assert_same, line_of, module_of
from torch import nn

import wick

LOG = []
X = torch.linspace(-1, 1, 6).view(2, 3)


def to_numpy(x):
    return x.detach().numpy()


def ranks(x, axis=-1):
    return torch.from_numpy(np.argsort(to_numpy(x), axis=axis).astype("f4"))


class Smoother(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(3))
        self.taps = np.array([0.25, 0.5, 0.25], "f4")
        self.inner = nn.Sequential(nn.Linear(3, 3), nn.Tanh())

    def forward(self, x):
        rows = [np.convolve(row, self.taps, "same") for row in to_numpy(self.inner(x))]
        return torch.from_numpy(np.stack(rows)) * self.gain


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.post = nn.Linear(3, 3), Smoother()

    def forward(self, x):
        y = self.post(self.before(x))
        return y + ranks(y) if x.size(0) < 4 else y.relu()


def called(program):
    lines = [line.strip() for line in program.explain().splitlines()]
    return sorted(x.split()[2] for x in lines if x.startswith("Python call:"))


def test_keeps_the_smallest_functions_that_work():
    model = Net()
    with pytest.raises(wick.CaptureError, match="allow_python=True"):
        wick.capture(model, (X,))
    program = wick.capture(model, (X,), allow_python=True)
    assert called(program) == ["Smoother.forward", "ranks"]
    assert "1 branch, no guards, 2 Python calls" in program.explain()
    assert line_of(Net.forward, "self.post(") in program.explain()
    assert "aten.linear" in str(program)
    model.post.gain.data += 1
    for rows in (1, 3, 5):
        assert_acts_as(program, model, torch.randn(rows, 3))
    assert program.matches(model)
    model.post.taps[0] = 1
    assert not program.matches(model)


def test_fills_in_a_path_that_the_example_does_not_take():
    model = module_of(lambda x: ranks(x) if x.sum() > 5 else x + 1)
    with pytest.raises(wick.GuardError):
        wick.capture(model, (X,))(X + 9)
    assert_acts_as(wick.capture(model, (X,), allow_python=True), model, X + 9)


def test_needs_none_where_all_can_be_captured():
    assert not called(wick.capture(nn.Linear(3, 3), (X,), allow_python=True))


def test_falls_back_on_the_whole_model():
    model = module_of(lambda x: x * random.random() + x.numpy().sum())
    program = wick.capture(model, (X,), allow_python=True)
    results = []
    for function in (program, model):
        random.seed(3)
        results.append([function(X), function(X + 1)])
    assert_same(*results)


def test_a_file_loads_only_with_the_flag(monkeypatch):
    model = Net()
    program = wick.capture(model, (X,), allow_python=True)
    program.run_passes("optimize").save("m.wick")
    with pytest.raises(wick.FileError, match="allow_python=True") as error:
        wick.load("m.wick")
    assert line_of(Net.forward, "self.post(") in str(error.value)
    assert "Smoother.forward" in str(error.value)
    assert_acts_as(wick.load("m.wick", allow_python=True), model, torch.randn(3, 3))
    monkeypatch.delitem(sys.modules, __name__)
    with pytest.raises(wick.FileError, match=f"import {__name__}"):
        wick.load("m.wick", allow_python=True)
    assert __name__ not in sys.modules


def test_a_local_function_cannot_be_saved():
    def local(x):
        return x + 1

    program = wick.capture(module_of(lambda x: local(x)), (X,), leaves=[local])
    assert_same(program(X), X + 1)
    with pytest.raises(wick.FileError, match="top level"):
        program.save("m.wick")


@pytest.mark.parametrize(
    ("choose", "count"),
    [
        (lambda m: nn.Linear, 2),
        (lambda m: m[2], 1),
        (lambda m: "0", 1),
        (lambda m: "", 1),
        (lambda m: nn.functional.relu, 1),
    ],
)
def test_declared_leaves(choose, count):
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 3))
    model[2].register_forward_hook(double_output)
    code = nn.Linear.forward.__code__
    program = wick.capture(model, (X,), leaves=[choose(model)])
    assert nn.Linear.forward.__code__ is code
    assert str(program).count("python.call") == count
    program.save("m.wick")
    for each in (program, wick.load("m.wick", allow_python=True)):
        assert_acts_as(each, model, torch.randn(4, 3))


def double_output(module, args, output):
    return output * 2


def test_a_recurrent_leaf_takes_any_instances_weights():
    def build():
        return nn.Sequential(nn.Linear(3, 3), nn.LSTM(3, 2))

    program = wick.capture(build(), (X,), leaves=[nn.LSTM], specialize=False)
    other = build()
    assert_same(program(other, X), other(X))


def test_rejects_what_is_no_leaf():
    with pytest.raises(ValueError, match="'head'"):
        wick.capture(Net(), (X,), leaves=["head"])
    with pytest.raises(TypeError, match="wrap"):
        wick.capture(Net(), (X,), leaves=[np.sort, torch.sin])
    with pytest.raises(wick.CaptureError, match=r"returns a ndarray(.|\n)*its caller"):
        wick.capture(Net(), (X,), leaves=[to_numpy])


def note(x):
    LOG.append(x.sum().item())
    x.numpy()[0] += 1


def test_is_a_barrier_to_passes():
    def forward(x):
        y = x * 2
        before = y.sum()
        note(y)
        note(y)
        note(torch.ones(2))
        return before, y.sum()

    model = module_of(forward)
    program = wick.capture(model, (X,), leaves=[note]).run_passes("optimize")
    assert not LOG
    ours = [program(X), program(X)]
    assert_same(ours, [model(X), model(X)])
    assert LOG[:6] == LOG[6:]
    LOG.clear()


def test_refuses_to_share_a_variable_with_the_program():
    def reads_the_log(x):
        note(x * 1)
        return x * (len(LOG) < 100)

    def writes_the_log(x):
        LOG.append(1)
        note(x * 1)
        LOG.clear()
        return x

    for forward in (reads_the_log, writes_the_log):
        with pytest.raises(wick.CaptureError, match="LOG"):
            wick.capture(module_of(forward), (X,), leaves=[note])
        assert not LOG


@dataclasses.dataclass
class Stats:
    rows: int
    peak: float
    positives: torch.Tensor


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@decorated
def describe(batch, *, limit):
    values = batch["x"].numpy()[:limit]
    return Stats(len(values), float(values.max()), torch.from_numpy(values[values > 0]))


def test_numbers_and_containers_cross_in_both_directions():
    def forward(x):
        total = x.sum()
        while total < 20:
            stats = describe({"x": x}, limit=x.size(0) - 1)
            total = total + stats.rows + abs(stats.peak) + stats.positives.numel()
        return total

    model = module_of(forward)
    wick.capture(model, (X,), allow_python=True).save("m.wick")
    program = wick.load("m.wick", allow_python=True)
    assert called(program) == ["describe"]
    for rows in (2, 6):
        assert_acts_as(program, model, torch.randn(rows, 3))


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.calls += 1
        self.total.numpy()[:] += x.numpy().sum(0)
        return x + self.total * self.calls


def test_what_a_leaf_assigns_and_writes_is_state():
    model = nn.Sequential(Tally(), nn.Tanh())
    program = wick.capture(model, (X,), allow_python=True)
    assert (model[0].calls, model[0].total.tolist()) == (0, [0, 0, 0])
    for _ in range(3):
        assert_same(program(X), model(X))
    assert program.state["0.calls"] == 3


def moody(x):
    if x.sum() > 100:
        raise KeyboardInterrupt if x.sum() > 1000 else KeyError("too large")
    return x.double() if x.sum() > 10 else x.squeeze()


def test_checks_each_result_and_passes_errors_on():
    def forward(x):
        return moody(x) + 1

    program = wick.capture(module_of(forward), (X,), leaves=[moody])
    for x, found in [(X[:1], "rank 1"), (X + 5, "float64")]:
        with pytest.raises(wick.GuardError, match=found) as error:
            program(x)
        assert line_of(forward, "moody(x)") in str(error.value)
    with pytest.raises(KeyError, match="too large"):
        program(X + 50)
    with pytest.raises(KeyboardInterrupt):
        program(X + 500)
    assert_same(program(X), X + 1)
    with pytest.raises(KeyError, match="too large"):
        wick.capture(module_of(forward), (X + 50,), leaves=[moody])


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator, self.layer = np.random.default_rng(0), nn.Linear(3, 3)

    def noise_like(self, x):
        return torch.from_numpy(self.generator.random(x.shape, "f4"))

    def forward(self, x):
        return self.layer(x) + self.noise_like(x)


def test_an_object_that_cannot_be_rebuilt_stays_live():
    model = Noisy()
    twin = copy.deepcopy(model)
    program = wick.capture(model, (X,), leaves=[model.noise_like])
    assert_same([program(X), model(X)], [twin(X), twin(X)])
    with pytest.raises(wick.FileError, match="a Generator"):
        program.save("m.wick")
    with pytest.raises(wick.CaptureError, match="belongs to the captured instance"):
        wick.capture(model, (X,), leaves=[Noisy.noise_like], specialize=False)


def test_a_leaf_may_count_in_a_closure():
    calls = 0

    def count(x):
        nonlocal calls
        calls += 1
        return x * calls

    model = module_of(lambda x: count(x) + count(x))
    program = wick.capture(model, (X,), leaves=[count])
    assert_same([program(X), program(X)], [X * 3, X * 7])
    assert program.matches(model).reason == ""
