"""Random Python functions, traced with their arguments as proxies."""

import importlib.util
import os
import pathlib

import pytest
import torch
from random_python import Generator
from random_python import outcome as outcome_of_text

import wick

SEEDS = range(int(os.environ.get("WICK_RANDOM_FUNCTIONS", "120")))
ARGUMENTS = [(0, 1), (2, 0), (3, 5), (1, 2), (4, 4)]
SURROUNDINGS = """
import contextlib, torch

log = []

def note(tag, value=0):
    log.append((tag, value))
    return value

def fail(tag, value):
    if note(tag, value) % 3 == 0:
        raise KeyError(tag)
    return value

@contextlib.contextmanager
def scope(tag, swallows, raises):
    with contextlib.suppress(*[KeyError, AssertionError] * swallows):
        yield note(tag, tag)
    if raises:
        raise KeyError(tag)

def items(tag, count):
    return [note(tag, item) for item in range(count % 4)]

class Model(torch.nn.Module):
    def forward(self, a, b):
        return f(a, b)
"""


def load(seed):
    # A function that assigns a global would be one node.
    text = Generator(seed).function().replace("global g", "g = 1", 1)
    path = pathlib.Path(f"random_{seed}.py").resolve()
    path.write_text(SURROUNDINGS + text.replace("global g", "nonlocal g"))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def outcome(function, arguments, log):
    """The result and the effects, or None after an error."""
    log.clear()
    try:
        return repr((function(*arguments), log))
    except Exception:
        return None


@pytest.mark.filterwarnings("error:wick.autowrap", "ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_acts_as_eager(seed):
    module = load(seed)
    model = module.Model()
    expected = {one: outcome(model, one, module.log) for one in ARGUMENTS}
    example = next((one for one in ARGUMENTS if expected[one]), None)
    if example is None:
        with pytest.raises((KeyError, NameError, AssertionError, TypeError)):
            wick.autowrap(model, ARGUMENTS[0]).__enter__()
        return
    with wick.autowrap(model, example):
        traced = torch.fx.symbolic_trace(model)
    assert {one: outcome(traced, one, module.log) for one in ARGUMENTS} == expected


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_the_pass_changes_nothing_outside_a_trace():
    for seed in SEEDS:
        text = Generator(seed).function()
        rewritten = wick.rewrite_source(text, "autowrap")
        for one in ARGUMENTS:
            assert outcome_of_text(rewritten, one) == outcome_of_text(text, one), text
