"""What the Python tests share."""

import copy
import inspect

import torch
from torch import nn

import wick


def module_of(function, **members):
    """A module with the given members, whose forward is `function`."""
    takes_self = next(iter(inspect.signature(function).parameters), None) == "self"
    forward = function if takes_self else staticmethod(function)
    module = type("Model", (nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(module, name, member)
    return module.eval()


def assert_same(ours, eager, tolerance=1e-5):
    torch.testing.assert_close(
        ours, eager, rtol=tolerance, atol=tolerance, equal_nan=True
    )


@torch.no_grad()
def assert_acts_as(program, model, *args, **kwargs):
    """Compares the results, and the arguments after the call."""
    outcomes = []
    for function in (program, model):
        own_args, own_kwargs = copy.deepcopy((args, kwargs))
        with torch.random.fork_rng():
            result = function(*own_args, **own_kwargs)
        tensors = [x for x in own_args if isinstance(x, torch.Tensor)]
        outcomes.append((result, tensors))
    assert_same(*outcomes)


def check_program(model, example, *others):
    """Captures from `example`; checks all calls, plain and optimized."""
    program = wick.capture(model, example)
    program.run_passes("optimize").save("optimized.wick")
    optimized = wick.load("optimized.wick")
    for args in (example, *others):
        assert_acts_as(program, model, *args)
        assert_acts_as(optimized, model, *args)
    return program, optimized


def randn(*shapes):
    """One call with one random tensor, for each shape."""
    return [(torch.randn(shape),) for shape in shapes]


def line_of(function, fragment):
    """The "file:line" where `fragment` stands in a function."""
    lines, first = inspect.getsourcelines(function)
    offset = next(i for i, line in enumerate(lines) if fragment in line)
    return f"{function.__code__.co_filename}:{first + offset}:"
