"""Has a model that installs its own hooks leave the same ones on each path and run."""

import contextlib
import functools
import types
import weakref
from collections.abc import Iterator
from typing import Any

from torch import nn
from torch.utils.hooks import RemovableHandle

from wick._detours.redirection import attribute_redirected

_TABLES = {
    "register_forward_hook": "_forward_hooks",
    "register_forward_pre_hook": "_forward_pre_hooks",
}
_ATOMS = (type(None), bool, int, str)

# The id that the hook at each place in a module's tables has had.
_given: weakref.WeakKeyDictionary[nn.Module, dict[tuple[str, int], int]]
_given = weakref.WeakKeyDictionary()


def _held_by(function: types.FunctionType) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [
        function.__globals__,
        function.__kwdefaults__,
        function.__defaults__,
        *cells,
    ]


def are_twins(a: Any, b: Any) -> bool:
    """Whether two runs of one `def` have made them, from the same values."""
    if not type(a) is type(b) is types.FunctionType or a.__code__ is not b.__code__:
        return False
    try:
        pairs = zip(_held_by(a), _held_by(b), strict=True)
    except ValueError:  # A variable is not set yet.
        return False
    return vars(a) == vars(b) == {} and all(
        x is y or (type(x) is type(y) and type(x) in _ATOMS and x == y)
        for x, y in pairs
    )


def _renumber(handle: RemovableHandle, number: int) -> None:
    table: Any = handle.hooks_dict_ref()
    is_first = next(iter(table)) == handle.id
    for each in (table, *(reference() for reference in handle.extra_dict_ref)):
        if handle.id in each:
            each[number] = each.pop(handle.id)
    table.move_to_end(number, last=not is_first)
    handle.id = number


def _register(
    name: str, original: Any, module: nn.Module, /, *args: Any, **kwargs: Any
) -> Any:
    table = getattr(module, name)
    place = name, len(table)
    handle = original(module, *args, **kwargs)
    earlier = _given.setdefault(module, {}).setdefault(place, handle.id)
    if earlier not in table:
        _renumber(handle, earlier)
    return handle


@contextlib.contextmanager
def with_steady_ids() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for method, table in _TABLES.items():
            detour = functools.partial(_register, table)
            stack.enter_context(attribute_redirected(nn.Module, method, detour))
        yield
