"""`wick.compile` and the backend for `torch.compile` act as the live model does."""

import copy
import pickle
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
from checks import assert_same, module_of
from torch import nn

import wick

CALLS = []
# A call that runs in eager says so, and would otherwise pass any comparison.
pytestmark = pytest.mark.filterwarnings("error:.*in eager")


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)
        self.drop = nn.Dropout()
        self.k = 3

    def forward(self, x, mask=None, mode="sum"):
        y = self.drop(self.layer(x)) * self.k
        return (y if mask is None else y * mask).sum(-1 if mode == "sum" else 0)


def assert_same_call(compiled, twin, *args, **kwargs):
    """Compares the results, the writes to the arguments, and the random draws."""
    outcomes, start = [], torch.get_rng_state()
    for function in (compiled, twin):
        torch.set_rng_state(start)
        own = copy.deepcopy(args)
        result = function(*own, **kwargs)
        outcomes.append((result, own, torch.get_rng_state()))
    assert_same(*outcomes)


def test_captures_again_only_when_it_must():
    model = Scaled().eval()
    compiled = wick.compile(model)

    def count_programs(*args, **kwargs):
        assert_same_call(compiled, model, *args, **kwargs)
        return len(compiled.programs)

    x = torch.randn(2, 3)
    assert count_programs(x) == count_programs(torch.randn(5, 3)) == 1
    model.layer.weight.data.mul_(2)
    assert count_programs(x) == 1
    model.k = 4
    assert count_programs(x) == 2
    assert compiled.train() is compiled
    assert count_programs(x) == 3
    model.eval()
    assert count_programs(x) == 3
    with model.layer.register_forward_hook(lambda _, __, y: y + 1):
        assert count_programs(x) == 4
    assert count_programs(x) == 4
    assert count_programs(x[0]) == 5
    assert count_programs(x, mask=x) == 6
    assert count_programs(x, mode="columns") == 7
    with torch.autocast("cpu"):
        assert count_programs(x) == 8


def test_runs_no_python_of_the_model(capsys):
    compiled = wick.compile(module_of(lambda x: print("ran") or x + 1))
    compiled(torch.ones(2))
    capsys.readouterr()
    assert compiled(torch.ones(3)).tolist() == [2, 2, 2]
    assert not capsys.readouterr().out


def test_keeps_a_bounded_number_of_programs():
    model = Scaled().eval()
    compiled = wick.compile(model, max_programs=2)
    with pytest.warns(UserWarning, match="max_programs=2"):
        for model.k in range(12):
            assert_same_call(compiled, model, torch.randn(2, 3))
    assert len(compiled.programs) == 2


class Guarded(nn.Module):
    """It writes and draws before a step that holds for one size alone."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(()))
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        self.total += x.add_(torch.rand_like(x)).sum()
        positives = int((x > 0).sum())
        assert self.calls != 5, "the fifth call"
        return x.sum() * float(np.arange(positives).std()) + self.total + self.calls


def test_a_failed_guard_loses_and_repeats_nothing():
    model, twin = Guarded(), Guarded()
    compiled = wick.compile(model)
    for size in (20, 30, 20, 40):
        assert_same_call(compiled, twin, torch.ones(size))
        assert_same((model.calls, model.total), (twin.calls, twin.total))
    assert len(compiled.programs) == 3
    for function in (compiled, twin):
        torch.manual_seed(1)
        with pytest.raises(AssertionError, match="fifth"):
            function(torch.ones(20))
    assert_same((model.calls, model.total), (twin.calls, twin.total))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.cache, self.sums, self.was_called = None, [], False

    def forward(self, x):
        y = self.norm(x)
        if self.cache is None:
            self.cache = types.SimpleNamespace(keys=y, steps=0)
        else:
            self.cache.keys = torch.cat([self.cache.keys, y])
            self.cache.steps += 1
        self.sums.append(x.sum())
        self.last, self.was_called = y, True
        return self.cache.keys.sum(0) + torch.stack(self.sums).mean()


def test_the_model_owns_its_state():
    model = Decoder()
    twin, compiled = copy.deepcopy(model), wick.compile(model)
    buffer = model.norm.running_mean
    for step in range(7):
        x = torch.randn(2 + step, 3)
        if step == 2:
            assert_same(model(x), twin(x))
        if step == 4:
            assert len(compiled.programs) == 1
            model.cache = twin.cache = None
            model.sums, twin.sums, model.note = [], [], "kept"
        assert_same_call(compiled, twin, x)
        assert_same(vars(model.cache), vars(twin.cache))
        assert_same((model.sums, model.last), (twin.sums, twin.last))
        assert_same(model.state_dict(), twin.state_dict())
    assert (model.was_called, model.note) == (True, "kept")
    assert model.norm.running_mean is buffer


def test_keeps_sizes_and_objects_that_hold_them():
    def forward(self, x):
        self.shape = x.shape
        self.normal = torch.distributions.Normal(x, 1.0, validate_args=False)
        return x.flatten().view(self.shape)

    model = module_of(forward)
    compiled = wick.compile(model)
    for shape in [(2, 3), (4, 1), (5, 2)]:
        x = torch.randn(shape)
        assert_same(compiled(x), x)
        assert model.shape == model.normal.batch_shape == shape
        assert type(model.shape) is torch.Size
    assert len(compiled.programs) == 1


def test_sees_a_write_where_the_model_asks_for_versions():
    def forward(self, x):
        if self.seen != self.weight._version:
            self.seen, self.fused = self.weight._version, self.weight * 2
        return x * self.fused

    model = module_of(forward, weight=nn.Parameter(torch.ones(1)), seen=-1, fused=None)
    compiled = wick.compile(model)
    for expected in (2, 4, 6):
        assert compiled(torch.ones(1)) == compiled(torch.ones(1)) == expected
        model.weight.add_(1)


def test_a_container_that_the_caller_holds_stays_the_models():
    def forward(self, x):
        self.outputs = self.outputs or []
        self.outputs.append(x * 2)
        return x

    model = module_of(forward, outputs=None)
    compiled = wick.compile(model)
    for _ in range(3):
        compiled(torch.ones(1))
    held = model.outputs
    with pytest.warns(UserWarning, match="also held elsewhere"):
        compiled(torch.ones(1))
    assert held is model.outputs
    assert len(held) == 4


def test_a_part_of_the_state_may_be_an_argument():
    def forward(self, x, history):
        self.history.append(x)
        return torch.cat(history)

    model, x = module_of(forward, history=[]), torch.ones(1)
    compiled = wick.compile(model)
    compiled(x, [x])
    with pytest.warns(UserWarning, match="also held elsewhere"):
        assert len(compiled(x, model.history)) == 2


def test_leaves_what_the_model_only_sets():
    def forward(self, x):
        self.was_called = True
        return x + 1

    model = module_of(forward, was_called=False)
    wick.compile(model)(torch.ones(1))
    assert model.was_called


def test_one_program_serves_calls_with_and_without_gradients():
    model = Scaled().eval()
    twin, compiled = copy.deepcopy(model), wick.compile(model)
    x = torch.randn(2, 3)
    assert not compiled(x).requires_grad
    with torch.enable_grad():
        compiled(x).sum().backward()
        twin(x).sum().backward()
    assert_same(model.layer.weight.grad, twin.layer.weight.grad)
    assert len(compiled.programs) == 1


def test_gradients_reach_a_tensor_that_is_no_parameter():
    gain = torch.ones(2, requires_grad=True)
    with torch.enable_grad():
        wick.compile(module_of(lambda x: x * gain))(torch.ones(2) * 3).sum().backward()
    assert gain.grad.tolist() == [3, 3]


def test_a_lazy_model_is_initialized_by_its_first_call():
    model, twin = nn.LazyLinear(3), nn.LazyLinear(3)
    compiled = wick.compile(model)
    for rows in (1, 2):
        assert_same_call(compiled, twin, torch.ones(rows, 2))
    assert len(compiled.programs) == 1


def test_optimized_programs_follow_the_weights():
    model = Scaled().eval()
    compiled = wick.compile(model, pipeline="optimize")
    for _ in range(2):
        assert_same_call(compiled, model, torch.randn(2, 3))
        model.layer.weight.data[0, 0] += 1
    assert len(compiled.programs) == 2
    assert "wick.linear" in str(compiled.programs[0])


def test_the_wrapper_is_a_module():
    model = Scaled().eval()
    compiled, x = wick.compile(model), torch.randn(2, 3)
    compiled.k = 5
    assert (model.k, compiled.layer, compiled.module) == (5, model.layer, model)
    outer = nn.Sequential(compiled, nn.Tanh())
    assert_same(outer(x), model(x).tanh())
    program = wick.capture(outer, (x,))
    assert_same(program(x * 2), outer(x * 2))
    assert program.matches(outer)
    for clone in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert_same(clone(x), model(x))
    with torch.inference_mode():
        assert_same(compiled(x[0] + 1), model(x[0] + 1))


def smooth(x):
    CALLS.append(len(x))
    return torch.from_numpy(np.sort(x.numpy())).squeeze()


def test_python_calls_are_not_repeated():
    model = module_of(lambda x: smooth(x) + 1)
    with pytest.raises(wick.CaptureError, match="out of PyTorch"):
        wick.compile(model)(torch.ones(2))
    compiled = wick.compile(model, allow_python=True)
    CALLS.clear()
    for size in (2, 3, 1, 2):
        assert_same(compiled(torch.ones(size)), torch.full((size,), 2.0).squeeze())
    assert CALLS == [2, 3, 1, 2]
    assert len(compiled.programs) == 2


def test_is_a_backend_of_torch_compile():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout())

        def forward(self, x):
            y = self.net(x).view(x.size(0) * 2, -1)
            return y * x.size(0) if y.sum() > 0 else y - 1

    for model in (Model(), Model()):
        twin = copy.deepcopy(model)
        compiled = torch.compile(model, backend="wick", dynamic=True)
        for rows in (2, 5, 7):
            assert_same_call(compiled, twin, torch.randn(rows, 3))
        assert_same(model.state_dict(), twin.state_dict())
    with torch.enable_grad():
        compiled.eval()(torch.ones(2, 3)).sum().backward()
    assert model.net[0].weight.grad is not None


def test_the_backend_takes_weights_and_sizes_as_inputs():
    made = []

    def backend(graph, examples):
        made.append(torch._dynamo.lookup_backend("wick")(graph, examples))
        return made[-1]

    for rows in (2, 5):
        model, x = Scaled().eval(), torch.randn(rows, 3)
        assert_same(torch.compile(model, backend=backend, dynamic=True)(x), model(x))
    ((program,),) = [compiled.programs for compiled in made]
    assert "param " not in str(program)


def test_importing_wick_does_not_import_dynamo():
    script = "import sys, wick; sys.exit('torch._dynamo' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
