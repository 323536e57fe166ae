"""What capture cannot keep is an error, after which the model is as it was."""

import concurrent.futures
import itertools
import json
import random

import numpy as np
import pytest
import torch
from checks import line_of, module_of
from torch import nn

import wick


def caches_in_a_library(self, x):
    return x + vars(itertools).setdefault("wick_test_cache", x * 2)


def draws_from_python(self, x):
    return x * (random.choice([1, 2]))


def draws_from_numpy(self, x):
    return x * len(np.random.permutation(2))


def seeds_itself(self, x):
    torch.default_generator.manual_seed(0)
    return x + torch.rand(2)


def reads_the_grad_mode(self, x):
    return (
        (x * (1 + torch.is_grad_enabled()))
        .repeat(2)
        .index_fill(0, torch.tensor(0), -1e9)
    )


def compares_a_type(self, x):
    return x.clamp(max=100) if type(x.shape[0]) is int else x.abs()


def compares_identity(self, x):
    y = x + 1
    return y.clamp(max=100) if x.float() is x else y


def reads_the_text_of_a_tensor(self, x):
    return x * ("nan" in str(x))


def writes_to_numpy(self, x):
    return torch.from_numpy(self.array).add_(x > 50) + x


def advances_an_iterator(self, x):
    return x * (next(self.ticks) < 100)


def returns_an_object(self, x):
    return {"cache": object()}


def leaves_pytorch(self, x):
    try:
        return torch.from_numpy(x.numpy() * 2)
    except Exception:
        return x * 2


def catches_an_error(self, x):
    try:
        return x.view(3)
    except RuntimeError:
        return x


def uses_a_generator(self, x):
    return x + torch.rand(2, generator=torch.Generator())


def goes_sparse(self, x):
    return x.to_sparse().to_dense()


def uses_a_thread(self, x):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.sin, x).result()


def calls_item_through_the_class(self, x):
    return x * torch.Tensor.item(x.sum())


def reshapes_an_alias(self, x):
    y = x * 2
    y.float().unsqueeze_(0)
    return y.dim()


def assigns_data(self, x):
    self.total.data = x.double()
    return x


def captures_again(self, x):
    return wick.capture(nn.Identity(), (torch.ones(1),))(x)


REFUSALS = [
    (caches_in_a_library, "an earlier call left behind"),
    (draws_from_python, "a call changes random"),
    (draws_from_numpy, "a call changes numpy.random"),
    (seeds_itself, "random generator"),
    (reads_the_grad_mode, "output differs"),
    (compares_a_type, "runs aten.abs, where eager runs aten.clamp"),
    (compares_identity, "where eager runs aten.clamp"),
    (reads_the_text_of_a_tensor, "the text of a tensor"),
    (writes_to_numpy, "writes to a NumPy array"),
    (advances_an_iterator, "a call changes self.ticks"),
    (returns_an_object, "output.cache is a object"),
    (leaves_pytorch, r"numpy\(\) cannot be recorded"),
    (catches_an_error, "catches an error"),
    (uses_a_generator, "generator="),
    (goes_sparse, "sparse"),
    (uses_a_thread, "run this step on the calling thread"),
    (calls_item_through_the_class, r"write x\.item\(\)"),
    (reshapes_an_alias, "under another name"),
    (assigns_data, r"`\.data`"),
    (captures_again, "during another capture"),
]


@pytest.mark.parametrize(("forward", "message"), REFUSALS)
def test_refuses_and_restores(forward, message):
    model = module_of(
        forward,
        ticks=itertools.count(),
        array=np.zeros(2, "f4"),
    )
    model.register_buffer("total", torch.zeros(2))
    python_state = random.getstate()
    with pytest.raises(wick.CaptureError, match=message) as error:
        wick.capture(model, (torch.ones(2),))
    assert "refusals_test.py:" in str(error.value)
    assert all(part in str(error.value) for part in (", in self", "fix:"))
    assert model.total.tolist() == [0, 0]
    assert random.getstate() == python_state


def test_names_the_line_and_the_module_of_a_write():
    model = nn.Sequential(module_of(writes_to_numpy, array=np.zeros(2, "f4")))
    with pytest.raises(wick.CaptureError, match=r"in self.0(.|\n)*clone") as error:
        wick.capture(model, (torch.randn(2),))
    assert line_of(writes_to_numpy, "from_numpy") in str(error.value)


def test_refuses_arguments_that_it_cannot_follow():
    with pytest.raises(wick.CaptureError, match="changes an argument"):
        wick.capture(module_of(lambda x: setattr(x, "seen", 1)), (torch.ones(1),))
    with pytest.raises(wick.CaptureError, match=r"'xs.0' is a ndarray"):
        wick.capture(module_of(lambda xs: xs), ([np.ones(1)],))
    marked = torch.ones(1)
    marked.scale = 2
    with pytest.raises(wick.CaptureError, match="output differs"):
        wick.capture(module_of(lambda x: x * getattr(x, "scale", 1)), (marked,))
    tagged = type("Tagged", (dict,), {})(a=marked)
    tagged.tag = 1
    with pytest.raises(wick.CaptureError, match="'d' is a Tagged"):
        wick.capture(module_of(lambda d: d), (tagged,))
    with pytest.raises(TypeError, match=r"nn\.Module"):
        wick.capture(torch.sin, (torch.ones(1),))


def test_a_failure_on_traced_values_names_its_module():
    def forward(x):
        return x * json.loads(json.dumps(x.size(0)))

    model = nn.Sequential(nn.Tanh(), nn.Sequential(module_of(forward)))
    with pytest.raises(wick.CaptureError, match=r"in self\.1\.0 ") as error:
        wick.capture(model, (torch.ones(2),))
    assert line_of(forward, "json.dumps") in str(error.value)
    assert all(part in str(error.value) for part in ("why:", "fix:", "allow_python"))


def test_the_models_own_error_passes_through():
    with pytest.raises(RuntimeError, match="cannot be multiplied") as error:
        wick.capture(nn.Linear(2, 2), (torch.ones(1, 3),))
    assert not isinstance(error.value, wick.Error)
    with pytest.raises(TypeError, match="missing 1 required"):
        wick.capture(nn.Linear(2, 2), ())


def test_an_interrupt_leaves_no_trace():
    def forward(self, x):
        self.count += 1
        raise KeyboardInterrupt

    model = module_of(forward, count=0)
    with pytest.raises(KeyboardInterrupt):
        wick.capture(model, (torch.ones(1),))
    assert model.count == 0
    assert type(torch.ones(1) + 1) is torch.Tensor


def test_a_guard_that_no_example_lifts_says_so():
    model, x = module_of(lambda x: x if x.sum() > 0 else (x, x)), torch.ones(2)
    with pytest.raises(wick.GuardError, match=r"(?s)the output is a .*cause above"):
        wick.capture(model, (x,))(-x)
