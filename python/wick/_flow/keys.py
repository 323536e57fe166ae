"""Tells apart the values of a number that is formatted straight into a key.

For `self.experts[f"expert_{n}"]` or `getattr(self, f"layer{n}")`, the keys that exist
say which numbers there can be. Each of them is then a path.
"""

import ast
import functools
import re
from collections.abc import Iterable
from typing import Any

from torch import nn

from wick._flow.explorer import Explorer
from wick._flow.frames import model_frames, named_by, raise_for_model
from wick._locations import at_instruction, syntax_of


@functools.lru_cache(maxsize=64)
def _lookups(tree: ast.AST) -> dict[tuple[int, int], tuple[ast.expr, ast.expr, bool]]:
    """By the key's position: the owner, the key, and whether that is an attribute."""
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            found.append((node.value, node.slice, False))
        elif (
            isinstance(node, ast.Call)
            and len(node.args) == 2
            and getattr(node.func, "id", "") == "getattr"
        ):
            found.append((node.args[0], node.args[1], True))
    return {
        (part.lineno, part.col_offset): lookup
        for lookup in found
        # From 3.12 on, each field of an f-string has a place of its own.
        for part in (lookup[1], *getattr(lookup[1], "values", ()))
    }


def _prefix_of(key: ast.expr) -> str | None:
    """None unless each number in the key would be a whole run of digits there."""
    if isinstance(key, ast.Call) and getattr(key.func, "id", "") == "str":
        return ""
    if not isinstance(key, ast.JoinedStr):
        return None
    text = "".join(
        str(v.value) if isinstance(v, ast.Constant) else "\0" for v in key.values
    )
    return None if re.search(r"[\d\0]\0|\0\d", text) else text.partition("\0")[0]


def _keys_of(owner: Any, is_attribute: bool) -> Iterable[Any] | None:
    """None unless every other key is sure to be missing."""
    kind = type(owner)
    if is_attribute:
        if getattr(kind, "__getattr__", None) is not nn.Module.__getattr__:
            return None
        return [*dir(owner), *owner._modules, *owner._parameters, *owner._buffers]
    reads = getattr(kind, "__getitem__", None)
    is_plain = kind is dict or reads in (
        nn.ModuleDict.__getitem__,
        nn.ParameterDict.__getitem__,
    )
    return list(owner.keys()) if is_plain else None


def number_in_key(explorer: Explorer, number: Any) -> int | None:
    """Asks which it is, if it is being formatted into a key."""
    frame = next(model_frames(explorer.locator.entry), None)
    if frame is None or explorer.plan.only_guards:
        return None
    place = at_instruction(frame.f_code, frame.f_lasti)
    lookup = _lookups(syntax_of(frame.f_code.co_filename)).get(
        (place.line, place.column - 1)
    )
    if lookup is None or (prefix := _prefix_of(lookup[1])) is None:
        return None
    keys = _keys_of(named_by(lookup[0], frame), is_attribute=lookup[2])
    names = [
        key for key in keys or () if isinstance(key, str) and key.startswith(prefix)
    ]
    runs = [run for name in names for run in re.findall(r"-?\d{1,18}", name)]
    options = sorted(
        {
            sign * int(run)
            for run in runs
            for sign in ((1, -1) if run[0] == "-" else (1,))
        }
    )
    if not options or not explorer.expects_choice(len(options)):
        return None
    while len(options) > 1:
        middle = len(options) // 2
        options = options[:middle] if number < options[middle] else options[middle:]
    if number != options[0]:
        kind = AttributeError if lookup[2] else KeyError
        raise_for_model(
            kind(f"{ast.unparse(lookup[0])} has no such {ast.unparse(lookup[1])}")
        )
    return options[0]
