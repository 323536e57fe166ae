"""Whether a program is still right for a model, and programs for any instance."""

import copy
import enum
import gc
import inspect
import subprocess
import sys
import textwrap
import types
import weakref

import numpy as np
import pytest
import torch
from checks import assert_acts_as, assert_same, module_of
from torch import nn

import wick

GAIN = 2.0
SETTINGS = {"shift": 1.0}
UNREAD = 0
X = torch.linspace(-1, 1, 6).view(2, 3)


def helper(x):
    return x * GAIN + SETTINGS["shift"]


class Block(nn.Module):
    slope = 0.5

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        return nn.functional.leaky_relu(self.layer(x), self.slope)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleDict({"a": Block(), "b": Block()})
        self.drop = nn.Dropout()
        self.k = 3
        self.config = types.SimpleNamespace(scale=1.5, owner="nobody")
        self.offsets = [0.0, 1.0]
        self.table = np.ones(2)
        self.mask = torch.rand(3)
        self.register_buffer("mean", torch.rand(3), persistent=False)
        self.comment = "never read"

    def forward(self, x):
        for block in self.blocks.children():
            x = block(x)
        if hasattr(self, "extra"):
            x = x + self.extra
        x = self.drop(x - self.mean) * self.k * self.config.scale * self.mask
        return helper(x) + sum(self.offsets) + float(self.table.sum())


def double_output(module, args, output):
    return output * 2


def move_first_child(model):
    model.blocks["a"] = model.blocks.pop("a")


CHANGES = {
    "self.training is True, and was False": lambda m, _: m.train(),
    "self.drop.training": lambda m, _: m.drop.train(),
    "self.k is 4, and was 3": lambda m, _: setattr(m, "k", 4),
    "self.k is 3.0": lambda m, _: setattr(m, "k", 3.0),
    "self.k is gone": lambda m, _: delattr(m, "k"),
    "self.extra is new": lambda m, _: setattr(m, "extra", 1),
    "self.config.scale": lambda m, _: setattr(m.config, "scale", 1),
    "self.offsets": lambda m, _: m.offsets.append(2.0),
    "self.table holds other numbers": lambda m, _: m.table.fill(2),
    "forward hooks of self.drop is 1": lambda m, _: m.drop.register_forward_hook(
        double_output
    ),
    "forward pre-hooks of self is 1": lambda m, _: m.register_forward_pre_hook(print),
    "self.drop.forward is new": lambda m, _: setattr(m.drop, "forward", torch.sin),
    "Block.forward": lambda _, patch: patch.setattr(Block, "forward", lambda s, x: x),
    "Linear.forward": lambda _, patch: patch.setattr(nn.Linear, "forward", print),
    "Block.slope": lambda _, patch: patch.setattr(Block, "slope", 0.1),
    "self.blocks.a.slope is new": lambda m, _: setattr(m.blocks.a, "slope", 0.1),
    "leaky_relu was replaced": lambda _, patch: patch.setattr(
        nn.functional, "leaky_relu", print
    ),
    "self.drop is a Identity": lambda m, _: setattr(m, "drop", nn.Identity()),
    "self.blocks.b was replaced": lambda m, _: setattr(m.blocks, "b", Block().eval()),
    "modules of self.blocks is ['b', 'a']": lambda m, _: move_first_child(m),
    "self.blocks.a.layer.bias was replaced": lambda m, _: setattr(
        m.blocks.a.layer, "bias", nn.Parameter(torch.ones(3))
    ),
    "self.mask was replaced": lambda m, _: setattr(m, "mask", torch.ones(3)),
    "float64": lambda m, _: m.blocks.double(),
    "the global GAIN is 3.0": lambda _, patch: patch.setitem(globals(), "GAIN", 3.0),
    "SETTINGS.shift": lambda _, patch: patch.setitem(SETTINGS, "shift", 0.0),
    "the global helper": lambda _, patch: patch.setitem(globals(), "helper", abs),
    "sum": lambda _, patch: patch.setitem(globals(), "sum", max),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_says_what_has_changed(reason, monkeypatch):
    model = Net().eval()
    program = wick.capture(model, (X,))
    assert program.matches(model)
    CHANGES[reason](model, monkeypatch)
    match = program.matches(model)
    monkeypatch.undo()
    assert not match
    assert reason in match.reason


def test_passes_over_what_does_not_matter(monkeypatch):
    model = Net().eval()
    program = wick.capture(model, (X,))
    monkeypatch.setitem(globals(), "UNREAD", 1)
    model.comment, model.config.owner, model.epoch = "changed", "somebody", 7
    model.offsets = [0.0, 1.0]
    model.train().eval()
    model.drop.register_forward_hook(double_output).remove()
    model.load_state_dict(Net().state_dict())
    assert program.matches(model).reason == ""
    assert_acts_as(program, model, X)


def test_any_attribute_counts_once_names_are_computed():
    model = module_of(
        lambda self, x: x * getattr(self, "ga" + self.end), end="in", gain=2
    )
    program = wick.capture(model, (X,))
    model.gain = 3
    assert "self.gain" in str(program.matches(model))


def test_follows_reads_on_paths_that_the_example_does_not_take():
    def rare(x):
        return x * factor

    factor = 2
    model = module_of(lambda x: x if x.sum() < 9 else rare(x))
    program = wick.capture(model, (X,))
    factor = 3
    assert "factor is 3" in str(program.matches(model))


def test_hooks_count_by_their_order_and_options():
    def add_one(module, *arguments):
        return arguments[-1] + 1

    model = nn.Linear(3, 3)
    handles = [model.register_forward_hook(f) for f in (double_output, add_one)]
    program = wick.capture(model, (X,))
    outcomes = []
    for options in ({}, {"prepend": True}, {"with_kwargs": True}):
        handles[1].remove()
        assert not program.matches(model)
        handles[1] = model.register_forward_hook(add_one, **options)
        outcomes.append(bool(program.matches(model)))
    assert outcomes == [True, False, False]


def test_sees_global_hooks_and_the_default_dtype():
    model = nn.Linear(3, 3)
    program = wick.capture(model, (X,))
    with nn.modules.module.register_module_forward_hook(double_output):
        assert "hooks of all modules" in str(program.matches(model))
    torch.set_default_dtype(torch.float64)
    match = program.matches(model)
    torch.set_default_dtype(torch.float32)
    assert "default dtype" in str(match)
    assert program.matches(model)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.calls, self.last, self.gain = 0, None, 2

    def forward(self, x):
        self.calls += 1
        y = self.norm(x) * self.gain + self.calls
        self.last = y if self.last is None else torch.cat([self.last, y])
        return self.last


def test_state_does_not_make_it_stale():
    model = Counter()
    program = wick.capture(model, (X,))
    for _ in range(3):
        model(X)
        assert program.matches(model).reason == ""
    model.gain = 3
    assert not program.matches(model)


def test_an_optimized_program_minds_the_numbers():
    model = Net().eval()
    fast = wick.capture(model, (X,)).run_passes("optimize")
    assert fast.matches(model)
    model.blocks.b.layer.weight.data[1, 1] += 1
    assert "self.blocks.b.layer.weight" in str(fast.matches(model))


def test_claims_no_match_that_it_cannot_check():
    model = Net().eval()
    program = wick.capture(model, (X,))
    assert "another instance" in str(program.matches(copy.deepcopy(model)))
    program.save("m.wick")
    assert "file" in str(wick.load("m.wick").matches(model))
    with pytest.raises(TypeError, match=r"nn\.Module"):
        program.matches(model.state_dict())


def test_an_object_that_resists_costs_only_the_match():
    class Shy(enum.Enum):
        ONE = 1
        value = property(lambda self: 1 / 0)

    model = module_of(lambda self, x: x + (self.mode is Shy.ONE), mode=Shy.ONE)
    program = wick.capture(model, (X,))
    assert_same(program(X), X + 1)
    assert "ZeroDivisionError" in str(program.matches(model))


def test_keeps_no_model_alive():
    model, other = Net().eval(), Net().eval()
    fast = wick.capture(model, (X,)).run_passes("optimize")
    general = wick.capture(model, (X,), specialize=False)
    general(other, X)
    assert fast.matches(model)
    weights = [weakref.ref(m.blocks.a.layer.weight) for m in (model, other)]
    del model, other
    gc.collect()
    assert [weight() for weight in weights] == [None, None]


@pytest.mark.parametrize("pipeline", ["none", "optimize"])
@pytest.mark.parametrize("is_saved", [False, True])
def test_one_program_serves_every_instance(pipeline, is_saved):
    program = wick.capture(Net().eval(), (X,), specialize=False).run_passes(pipeline)
    if is_saved:
        program.save("m.wick")
        program = wick.load("m.wick")
    assert {"self.blocks.a.layer.weight", "self.mask", "self.mean"} < {*program.inputs}
    assert not program.metadata
    for other in (Net().eval(), Net().eval()):
        other.comment = "unread"
        assert bool(program.matches(other)) is not is_saved
        x = torch.randn(5, 3)
        assert_same(program(other, x), other(x))
        assert_same(program(program.weights_of(other), x), other(x))
    other.blocks.a.slope = 0.1
    with pytest.raises(wick.InputError, match=r"self\.blocks\.a"):
        program(other, x)
    assert "mask" in program.weights_of(other)
    with pytest.raises(wick.InputError, match=r"lack 'mean'(.|\n)*weights_of"):
        program(other.state_dict(), x)
    with pytest.raises(wick.InputError, match="first argument"):
        program(x)


def test_a_file_knows_the_model_in_another_process():
    def build(slope):
        return nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU(slope))

    wick.capture(build(0.5), (X,), specialize=False).save("m.wick")
    script = f"""
import pytest, torch, wick
from torch import nn
{textwrap.dedent(inspect.getsource(build))}
program, model, x = wick.load("m.wick"), build(0.5), torch.randn(4, 3)
torch.testing.assert_close(program(model, x), model(x))
pytest.raises(wick.InputError, program, build(0.1), x).match("self.1 is not")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_equal_layers_with_equal_hooks_share_a_program():
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    first.register_forward_hook(double_output)
    program = wick.capture(first, (X,), specialize=False)
    assert not program.matches(second)
    second.register_forward_hook(double_output)
    assert_same(program(second, X), second(X))
    second.weight = nn.Parameter(torch.ones(4, 3))
    assert "parameter [4, 3]" in str(program.matches(second))


def test_tied_weights_are_one_input():
    def build(is_tied):
        model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        if is_tied:
            model[1].weight = model[0].weight
        return model

    program = wick.capture(build(True), (X,), specialize=False)
    assert "self.1.weight" not in program.inputs
    tied, untied = build(True), build(False)
    weights = tied.state_dict()
    assert_same(program(weights, X), tied(X))
    del weights["0.weight"]
    assert_same(program(weights, X), tied(X))
    assert "self.1.weight" in str(program.matches(untied))
    with pytest.raises(wick.InputError, match="were tied"):
        program(untied.state_dict(), X)


@torch.no_grad()
def test_each_instance_keeps_its_own_state():
    program = wick.capture(Counter(), (X,), specialize=False)
    models = [Counter(), Counter()]
    models[1](X * 3)
    twins = copy.deepcopy(models)
    for index in (0, 1, 1, 0):
        x = torch.randn(4, 3)
        assert_same(program(models[index], x), twins[index](x))
    for model, twin in zip(models, twins, strict=True):
        assert_same(model.state_dict(), twin.state_dict())
        assert model.calls == twin.calls
    assert program.state["norm.num_batches_tracked"] == 0
    with pytest.raises(wick.InputError, match="is state"):
        program(models[0].state_dict(), X)


FACTOR = 2


class Scaler:
    def __init__(self, x):
        self.scaled = x * FACTOR


def test_sees_what_a_constructor_reads_at_a_warm_call(monkeypatch):
    def forward(x):
        return Scaler(x).scaled

    model, x = module_of(forward), torch.ones(2)
    for _ in range(100):  # Python specializes the call.
        model(x)
    program = wick.capture(model, (x,))
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert not program.matches(model)
