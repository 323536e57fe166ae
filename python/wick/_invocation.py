"""One call of the model under recording: what goes in, and what may come out."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any

from wick import _C
from wick._example import Example, Supplied
from wick._flow import loans
from wick._flow.plan import Plan
from wick._flow.sequences import Rows, is_traced
from wick._snapshot import Snapshot


@dataclasses.dataclass
class Returned:
    """What a call gives its caller. Flattened, it is the result of a method."""

    _wick_is_returned = True

    result: Any
    arguments: dict[str, Any]  # Their containers by path, if any is changed.
    changed: tuple[str, ...]


def _changeable(containers: list[tuple[str, Any]]) -> dict[int, str]:
    """The containers' paths, by the id of whatever holds their contents."""
    paths: dict[int, str] = {}
    counts = collections.Counter(path for path, _ in containers)
    for path, container in containers:
        rows = Rows.of(container) if is_traced(container) else None
        if counts[path] > 1 or (rows and rows.has_mutable_items):
            continue  # The caller's own objects could not be found again.
        stores = [container, getattr(container, "__dict__", container)]
        if isinstance(container, collections.UserDict):
            stores.append(container.data)
        paths |= dict.fromkeys(map(id, stores), path)
    return paths


def _find_changes(before: Snapshot, paths: dict[int, str]) -> set[str]:
    changed = set()
    for place in before.touched():
        if id(place.owner) not in paths or place.label.endswith(".__class__"):
            _C.refuse(
                "the model changes an argument in a way that a program cannot",
                f"it changes {place.find_change() or place.label}",
                "change a copy, and return it",
            )
        changed.add(paths[id(place.owner)])
    return changed


def invoke(
    function: Callable[..., Any],
    example: Example,
    supply: Callable[[], Supplied],
    plan: Plan,
) -> Returned:
    with loans.followed(plan):
        args, kwargs, containers = supply()
        before, paths = Snapshot(args=args, kwargs=kwargs), _changeable(containers)
        result = function(*args, **kwargs)
    if new := _find_changes(before, paths) - example.changed_paths:
        example.changed_paths |= new
        # The paths that came before must give the same form.
        plan.has_changed |= not _C.open_path().is_logged
    changed = tuple(path for path, _ in containers if path in example.changed_paths)
    returned = Returned(result, dict(containers if changed else ()), changed)
    if opaque := _C.flatten(returned, True, example.classes)[0].find_opaque("output"):
        _C.refuse(
            "the model returns something that a program cannot",
            f"{opaque[0]} is a {opaque[1].partition(':')[2]}",
            "return tensors, numbers, strings and enums, in tuples, lists, dicts and "
            "objects of plain Python classes",
        )
    return returned
