"""`wick.autowrap`."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from wick._autowrap.entry import Entry
from wick._autowrap.nodes import CONSTANT_PREFIX
from wick._autowrap.plan import Plan
from wick._autowrap.rehearsal import are_alike, rehearse

_in_scope: set[int] = set()


def _check_model(model: Any) -> None:
    name = type(model).__name__
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"wick.autowrap takes an nn.Module, not a {name}")
    if getattr(model.forward, "__func__", None) is torch.nn.Module.forward:
        raise ValueError(f"{name} has no forward; pass one of its submodules instead")
    if id(model) in _in_scope:
        raise ValueError(f"this {name} is inside wick.autowrap already")
    weights = itertools.chain(model.parameters(), model.buffers())
    if any(map(torch.nn.parameter.is_lazy, weights)):
        raise ValueError(f"{name} has lazy layers with no weights yet; call it once")


def _names_of(ignore: Any) -> list[str]:
    if isinstance(ignore, str):
        raise TypeError("ignore must be a list of names or functions")
    names = [getattr(item, "__name__", item) for item in ignore]
    for name in names:
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"{name!r} in ignore is no function, nor the name of one")
    return names


@contextlib.contextmanager
def _traceable(model: torch.nn.Module, entry: Entry) -> Iterator[None]:
    """FX calls the class's `forward`, and everyone else the instance's."""
    own_class, attributes = entry.own_class, vars(model)
    members = {"forward": entry.make_forward(), "__slots__": ()}
    members |= {
        "__module__": own_class.__module__,
        "__qualname__": own_class.__qualname__,
    }
    traceable_class = type(own_class.__name__, (own_class,), members)
    had_forward, known = "forward" in attributes, set(attributes)
    try:
        _in_scope.add(id(model))
        model.__class__ = traceable_class
        attributes["forward"] = entry.own_forward
        yield
    finally:
        model.__class__ = own_class
        _in_scope.discard(id(model))
        if not had_forward:
            attributes.pop("forward", None)
        for name in attributes.keys() - known:
            if name.startswith(CONSTANT_PREFIX):
                del attributes[name]


@contextlib.contextmanager
def autowrap(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    ignore: Iterable[str | Callable[..., Any]] = (),
) -> Iterator[None]:
    """A scope inside which `torch.fx.symbolic_trace(model)` works.

    The smallest pieces that FX cannot trace become nodes that run the model's own
    Python. The traced module is right for any input, also after the scope.

    Args:
        model: Its class is a subclass inside the scope. It is restored on any exit.
        args: An example's positional arguments. The trace is checked on the example.
        kwargs: Its keyword arguments.
        ignore: Functions, methods and modules, or their names. A call of one of them
            becomes one node.
    """
    _check_model(model)
    if isinstance(args, torch.Tensor):
        args = (args,)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, not a {type(args).__name__}")
    example = tuple(args), dict(kwargs or {})
    plan = Plan(_names_of(ignore))
    eager = rehearse(model, model, example, plan.writes)
    entry = Entry(model, plan, *example)
    with _traceable(model, entry):
        traced = torch.fx.symbolic_trace(model)
    problem = "its forward cannot be rewritten" if entry.is_one_node else ""
    try:
        outcome = eager if problem else rehearse(traced, model, example, plan.writes)
        if outcome is not eager and not are_alike(outcome, eager):
            problem = "a finer trace differs from eager on the example"
    except Exception as error:
        problem = f"a finer trace fails on the example with {error!r}"
    if problem:
        plan.wraps_model = True
        name = type(model).__name__
        message = f"wick.autowrap makes one node of all of {name}, since {problem}"
        warnings.warn(message, stacklevel=3)
    with _traceable(model, entry):
        yield
