"""A capture, and eager code on other threads."""

import contextlib
import random
import threading
from random import gauss
from random import random as unit

import numpy as np
import pytest
import torch
from checks import module_of
from numpy.random import standard_normal
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import wick

X = torch.ones(3, 4)
DRAWS = {
    "torch": lambda: torch.rand(1).item(),
    "dropout": lambda: nn.functional.dropout(torch.ones(30)).tolist(),
    "python": random.random,
    "python's pairs": lambda: random.gauss(0, 1),
    "numpy": np.random.standard_normal,
}


def seed():
    torch.manual_seed(1), random.seed(1), np.random.seed(1)


@contextlib.contextmanager
def interleaved(work):
    """Another thread does `work` each time that a module is called on this one."""
    results = []

    def take_a_turn():
        thread = threading.Thread(target=lambda: results.append(work()))
        thread.start()
        thread.join()

    # What it holds is no state of the model.
    here = threading.local()
    here.take_a_turn = take_a_turn
    with nn.modules.module.register_module_forward_pre_hook(
        lambda *_: getattr(here, "take_a_turn", lambda: None)()
    ):
        yield results


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = nn.Dropout()

    def forward(self, x):
        if x.sum() > 0:
            x = self.drop(x) + torch.randn_like(x)
        else:
            x = self.drop(x[torch.randperm(x.shape[0])])
        with torch.random.fork_rng():
            torch.manual_seed(5)
            x = self.drop(x)
        random.seed(3), np.random.seed(3), random.gauss(0, 1), np.random.rand()
        return x


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_another_thread_draws_as_if_there_were_no_capture(draw):
    model = Noisy()
    seed()
    with interleaved(draw) as drawn:
        program = wick.capture(model, (X,))
    drawn.append(draw())
    seed()
    assert len(drawn) > 8
    assert drawn == [draw() for _ in drawn]
    for x in (X, -X):
        seed()
        ours = program(x)
        seed()
        assert torch.equal(ours, model(x))


@pytest.mark.parametrize(
    "draw",
    [
        unit,
        lambda: gauss(0, 1),
        standard_normal,
        lambda: np.random.get_bit_generator().random_raw(),
    ],
)
def test_the_models_own_draws_are_still_seen(draw):
    gauss(0, 1), standard_normal()  # Each may now have a spare number.
    for _ in range(2):
        with pytest.raises(wick.CaptureError, match="random"):
            wick.capture(module_of(lambda x: x + (draw() > 1e30)), (X,))
        gauss(0, 1), standard_normal()


def test_every_random_operator_leaves_the_shared_generator_alone():
    def forward(x):
        empty = torch.empty_like(x)
        return (
            torch.rand(2), torch.randn(2), torch.randint(9, (2,)), torch.randperm(5),
            torch.rand_like(x), torch.randint_like(x, 9), torch.normal(x, x),
            torch.normal(0.0, 1.0, (2,)), torch.bernoulli(x / 2), torch.poisson(x),
            torch.multinomial(x, 2), torch.binomial(x * 9, x / 2),
            torch._standard_gamma(x), torch._sample_dirichlet(x),
            torch.rrelu(-x, training=True), torch.native_dropout(x, 0.5, True)[0],
            torch.alpha_dropout(x, 0.5, True),
            nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
            empty.clone().cauchy_(), empty.clone().exponential_(),
            empty.clone().geometric_(0.5), empty.clone().log_normal_(),
            empty.clone().random_(9),
        )  # fmt: skip

    before = torch.get_rng_state()
    wick.capture(module_of(forward), (X,))
    assert torch.equal(torch.get_rng_state(), before)


def test_lazy_layers_take_no_draws_back():
    seed()
    with interleaved(DRAWS["torch"]) as drawn:
        wick.capture(nn.LazyLinear(2), (X,))
    drawn.append(DRAWS["torch"]())
    seed()
    assert drawn == [DRAWS["torch"]() for _ in drawn]


def test_another_thread_keeps_its_compiled_functions():
    compiled = torch.compile(lambda x: x + 1, backend=lambda *_: lambda x: (x + 2,))
    assert compiled(X).mean() == 3
    with interleaved(lambda: compiled(X).mean().item()) as means:
        program = wick.capture(module_of(lambda x: compiled(x)), (X,))
    assert set(means) == {3}
    assert program(X).mean() == 2


def test_another_thread_runs_the_very_model():
    class Halving(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(4, 4)

        def forward(self, x):
            while x.norm() > 1:
                x = x / 2
            return self.linear(x) if x.sum() > 0 else x

    model = Halving()
    with interleaved(lambda: model(X * 9)) as results:
        program = wick.capture(model, (X,))
    assert results
    assert all(type(y) is torch.Tensor and y.equal(model(X * 9)) for y in results)
    assert str(program) == str(wick.capture(model, (X,)))


def test_another_thread_keeps_its_distributed_wrappers():
    class Noting(nn.DataParallel):
        """The wrapper's own `forward` reads `device_ids`."""

        def __getattribute__(self, name):
            reads.append(name)
            return super().__getattribute__(name)

    def goes_through_the_wrapper():
        reads.clear()
        other(X)
        return "device_ids" in reads

    reads = []
    other = Noting(nn.ReLU())
    with interleaved(goes_through_the_wrapper) as answers:
        wick.capture(nn.DataParallel(nn.Linear(4, 4)), (X,))
    assert set(answers) == {True}


def test_a_dispatch_mode_does_not_bypass_the_threads_generator():
    class Passing(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            return function(*args, **(kwargs or {}))

    model = module_of(lambda x: nn.functional.dropout(x) + torch.randn(4))
    before = torch.get_rng_state()
    with Passing():
        wick.capture(model, (X,))
    with wick.rewrite(model, (X,)):
        pass
    assert torch.equal(torch.get_rng_state(), before)


def test_lazy_layers_use_up_their_draws_from_any_generator():
    class Lazy(nn.LazyLinear):
        def initialize_parameters(self, x):
            super().initialize_parameters(x)
            self.bias.data = torch.tensor([random.random(), np.random.rand()])

    seed()
    captured = [Lazy(2), Lazy(2)]
    for model in captured:
        wick.capture(model, (X,))
    seed()
    for model in captured:
        assert torch.equal(Lazy(2)(X), model(X))
