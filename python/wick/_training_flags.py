"""Finds the modules whose `training` matters to a recording."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


class _Flag:
    """Stands in for the attribute, on the class of all modules."""

    _wick_service = True  # Snapshots leave it out.

    def __init__(self) -> None:
        self.readers: set[int] = set()

    def __get__(self, module: Any, owner: Any = None) -> Any:
        if module is None or "training" not in vars(module):
            raise AttributeError("training")
        self.readers.add(id(module))
        return vars(module)["training"]

    def __set__(self, module: Any, value: bool) -> None:
        vars(module)["training"] = value


def _hides_its_mode(module: torch.nn.Module) -> bool:
    is_scripted = isinstance(module, torch.jit.ScriptModule)
    return is_scripted or type(module).train is not torch.nn.Module.train


@contextlib.contextmanager
def watching_modes(model: torch.nn.Module) -> Iterator[list[str]]:
    """The list gets their paths at the end."""
    flag, paths = _Flag(), list[str]()
    module_class: Any = torch.nn.Module
    module_class.training = flag
    try:
        yield paths
    finally:
        del module_class.training
    paths += [
        path
        for path, module in model.named_modules()
        if id(module) in flag.readers or _hides_its_mode(module)
    ]
