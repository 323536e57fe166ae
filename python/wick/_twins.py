"""Tells what a module returns from the argument that it is."""

import functools
import weakref
from types import CodeType
from typing import Any

import torch

from wick import _C
from wick._flow.plan import compares_variables_with_is
from wick._locations import is_plumbing
from wick._traced_tensor import TracedTensor, maybe_parameters


class Twins:
    """Gives a module's caller a second object for an argument that comes back.

    That tells the uses of the result from those of the argument, so that another
    module can take the place of an identity or of an activation that works in place.
    Code that compares tensors with `is` would notice, so such a model gets none.
    """

    _wick_service = True  # Snapshots leave it out.

    def __init__(self) -> None:
        self._is_allowed = True
        self._families: dict[int, object] = {}  # By id, for as long as it lives.
        self._has_made_one = False

    @property
    def is_in_use(self) -> bool:
        return self._is_allowed and self._has_made_one

    def forbid(self) -> bool:
        """Returns whether that makes a difference."""
        was_in_use, self._is_allowed = self.is_in_use, False
        return was_in_use

    def meet_among(self, arguments: list[Any]) -> bool:
        """Whether two of them are one tensor in eager."""
        ids = {id(argument) for argument in arguments}
        return len({self._families.get(key, key) for key in ids}) < len(ids)

    def apply(self, result: Any, arguments: list[Any]) -> Any:
        items = result if type(result) is tuple else (result,)
        comes_back = [
            type(item) is TracedTensor
            and id(item) not in maybe_parameters
            and any(item is argument for argument in arguments)
            for item in items
        ]
        if not self._is_allowed or not any(comes_back):
            return result
        twins = {id(x): self._make(x) for i, x in enumerate(items) if comes_back[i]}
        items = tuple(twins.get(id(item), item) for item in items)
        return items if type(result) is tuple else items[0]

    def _make(self, tensor: torch.Tensor) -> torch.Tensor:
        twin = _C.twin_of(tensor)
        twin.__dict__ = tensor.__dict__
        self._has_made_one = True
        family = self._families.get(id(tensor), object())
        for member in (tensor, twin):
            self._families[id(member)] = family
            weakref.finalize(member, self._families.pop, id(member), None)
        return twin


@functools.lru_cache(maxsize=4096)
def _tests_identity(code: CodeType) -> bool:
    # A dataclass's own methods compare defaults.
    is_generated = code.co_qualname.startswith("__create_fn__")
    return (
        not is_plumbing(code.co_filename)
        and not is_generated
        and ("id" in code.co_names or compares_variables_with_is(code))
    )


def forbid_if_noticeable(twins: list[Twins], log: _C.CodeLog) -> bool:
    """Returns whether the model must be recorded again, without them."""
    if not any(each.is_in_use for each in twins):
        return False
    is_noticeable = any(_tests_identity(code) for code, _ in log.entries())
    return is_noticeable and sum(each.forbid() for each in twins) > 0
