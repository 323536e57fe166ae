"""Users' metadata, as the IR holds it and as TOML."""

import json
import re
import types
from collections.abc import Mapping
from typing import Any

USER = "user."  # As in ir/user_metadata.h.
RESERVED = "wick."
_DICT = "#dict"  # The first item of a list that stands for a dict.
_MOST_DEPTH = 16
# wick's own keys on nodes. Any other without a prefix comes from a .pt2 file.
_OWN_NOTES = frozenset({"#id", "reason", "base", "data", "lost_in_files"})


def encode_entries(entries: Mapping[str, Any]) -> dict[str, Any]:
    """None stays, and means that the key is to be removed."""
    for key in entries:
        if not isinstance(key, str):
            raise TypeError(f"a key of metadata is a string, not {key!r}")
        if key.startswith(RESERVED):
            raise ValueError(f"keys that start with '{RESERVED}' are wick's own")
    return {_encode(k): v if v is None else _encode(v) for k, v in entries.items()}


def _encode(value: Any, depth: int = 0) -> Any:
    if depth > _MOST_DEPTH:
        raise ValueError(f"metadata nests at most {_MOST_DEPTH} deep")
    if isinstance(value, bool):
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ValueError(f"metadata holds ints of 64 bits, not {value}")
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, str):
        return value.encode().decode()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        pairs = ([_encode(k), _encode(v, depth + 1)] for k, v in value.items())
        return [_DICT, *pairs]
    if isinstance(value, list | tuple):
        items = [_encode(item, depth + 1) for item in value]
        if items[:1] == [_DICT]:
            raise ValueError(f"a list in metadata cannot start with '{_DICT}'")
        return items
    raise TypeError(
        "metadata holds bools, numbers, strings, and lists and dicts of them, "
        f"not {value!r}"
    )


def decode(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    if value[:1] == [_DICT] and all(_is_pair(item) for item in value[1:]):
        return {key: decode(item) for key, item in value[1:]}
    return [decode(item) for item in value]


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], str)


def users_own(stored: dict[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in stored.items() if key.startswith(USER)}
    return {key.removeprefix(USER): decode(value) for key, value in own.items()}


def visible(stored: dict[str, Any], *, of_node: bool) -> Mapping[str, Any]:
    """The user's entries, and those that passes and importers leave for the user."""
    shown = {
        key: value
        for key, value in stored.items()
        if key.startswith(RESERVED)
        or (of_node and not key.startswith(USER) and key not in _OWN_NOTES)
    }
    return types.MappingProxyType(shown | users_own(stored))


def to_toml(tables: dict[tuple[str, ...], dict[str, Any]]) -> str:
    """`tables` has the entries under each header."""
    blocks = []
    for header, entries in tables.items():
        lines = [f"[{'.'.join(map(_toml_key, header))}]"]
        lines += [f"{_toml_key(k)} = {_toml_value(v)}" for k, v in entries.items()]
        blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml_value(key)


def _toml_value(value: Any) -> str:
    if isinstance(value, bool | str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    if isinstance(value, dict):
        pairs = (f"{_toml_key(k)} = {_toml_value(v)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    raise ValueError(f"TOML cannot hold the metadata {value!r}")
