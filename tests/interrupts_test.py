"""After Ctrl-C or a failure anywhere in a capture, all is as it was."""

import logging
import random
import signal
import sys

import numpy as np
import pytest
import torch
from checks import assert_acts_as
from torch import nn

import wick

X = torch.linspace(-1, 1, 6).view(2, 3)
SEEN = {"calls": 0}


def through_numpy(x):
    return torch.from_numpy(np.sort(x.detach().numpy()))


class Model(nn.Module):
    """It has a capture use each of its means."""

    def __init__(self):
        super().__init__()
        self.layer, self.norm = nn.LazyLinear(3), nn.BatchNorm1d(3)
        self.calls = 0

    def forward(self, x, flip):
        self.calls += 1
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            x = self.norm(self.layer(x)) + torch.rand(3)
        for _ in range(x.size(0)):
            x = x * 0.5
        return through_numpy(-x if flip else x)


def observe(model):
    functions = (Model.forward, through_numpy, nn.functional.batch_norm)
    owners = (nn.Module, torch.SymInt, logging.Logger, Model, torch, torch.Tensor)
    weights = model.norm.state_dict(keep_vars=True)
    return {
        "code": [(id(f.__code__), dict(vars(f))) for f in functions],
        "classes": [{k: id(v) for k, v in vars(o).items()} for o in owners],
        "modules": [
            (type(m), {k: id(v) for k, v in vars(m).items()}) for m in model.modules()
        ],
        "weights": {k: (id(v), v.tolist()) for k, v in weights.items()},
        "lazy": (type(model.layer.weight), list(model.layer._forward_pre_hooks)),
        "random": (torch.get_rng_state().tolist(), random.getstate()),
        "modes": (
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            torch.is_autocast_enabled("cpu"),
            torch._C._get_graph_executor_optimize(),
            str(torch._C._dispatch_tls_local_include_set()),
            str(torch._C._dispatch_tls_local_exclude_set()),
        ),
        "hooks": (signal.getsignal(signal.SIGINT), sys.getprofile()),
    }


def capture_disturbed(model, disturb, at, counts=lambda frame: True):
    """Disturbs the capture at one of its lines. Returns how many it has run."""
    count = 0

    def trace(frame, event, _):
        nonlocal count
        if event == "call" and not counts(frame):
            return None
        count += 1
        if count == at:
            sys.settrace(None)
            disturb(frame)
        return trace

    sys.settrace(trace)
    try:
        wick.capture(model, (X, True), leaves=[through_numpy])
    finally:
        sys.settrace(None)
    return count


def press_ctrl_c(frame):
    """As Python does, it calls the handler with the frame that is running."""
    signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)


def fail(_):
    raise KeyboardInterrupt


def is_the_models(frame):
    return frame.f_code.co_filename == __file__


def is_near_a_change(frame):
    """Most lines of a capture only look at things, and so show nothing here."""
    name = frame.f_code.co_name
    is_changing = name in (
        "__enter__",
        "__exit__",
        "write",
        "restore",
        "undo",
        "record",
    )
    return is_changing or bool(frame.f_code.co_flags & 0x20 and name[0] != "<")


@pytest.mark.parametrize(
    ("disturb", "counts"),
    [
        (press_ctrl_c, is_the_models),
        (press_ctrl_c, is_near_a_change),
        (fail, is_the_models),
    ],
)
def test_all_is_as_it_was(disturb, counts):
    capture_disturbed(Model(), disturb, -1, counts)  # It fills the caches.
    total = capture_disturbed(Model(), disturb, -1, counts)
    model = Model()
    before = observe(model)
    for at in range(1, total * 9 // 10, total // 15):
        with pytest.raises(KeyboardInterrupt) as caught:
            capture_disturbed(model, disturb, at, counts)
        assert observe(model) == before, caught.traceback
    program = wick.capture(model, (X, True), leaves=[through_numpy])
    assert_acts_as(program, model, torch.randn(4, 3), False)


def test_a_real_signal_ends_a_model_that_never_would():
    class Endless(nn.Module):
        def forward(self, x):
            signal.raise_signal(signal.SIGINT)
            while True:
                pass

    with pytest.raises(KeyboardInterrupt):
        wick.capture(Endless(), (X,))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
