"""Shows a tree of modules as code."""

import re
import textwrap
from typing import Any, NamedTuple

import torch

from wick._unflatten.link import Link, read

_COLORS = {r"#.*": "2", r': "[^"\n]*"': "32", r"^ *(?:class|def) \w+": "1;34"}


class Options(NamedTuple):
    with_strides: bool
    with_devices: bool


def _describe_value(value: Any, options: Options) -> str:
    if not isinstance(value, torch.Tensor):
        return type(value).__name__
    text = f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    text += f" with strides {list(value.stride())}" if options.with_strides else ""
    return text + (f" on {value.device}" if options.with_devices else "")


def describe(
    module: torch.nn.Module, path: str, options: Options, seen: Any = None
) -> str:
    link = vars(module).get("_wick_link")
    seen = {} if seen is None else seen
    if id(module) in seen:
        return f"# {path} is {seen[id(module)]}\n"
    seen[id(module)] = path
    if isinstance(link, Link):
        index = vars(module)["_wick_index"]
        entry = link.entries[index]
        name = entry.class_name.replace(":", ".").rpartition(".")[2] or "Module"
        values = {a.name: read(module, a.name) for a in entry.attributes}
        held = [
            f'{key}: "{_describe_value(value, options)}"\n'
            for key, value in values.items()
            if value is not None
        ]
        parts = ["".join(held), link.native.readable_code(index, options.with_devices)]
    else:
        name, parts = type(module).__name__, ["# It runs in eager.\n"]
    for step, child in module._modules.items():
        if child is not None:
            parts.append(describe(child, f"{path}.{step}", options, seen))
    body = "\n".join(filter(None, parts)) or "pass\n"
    return f"class {name}(torch.nn.Module):  # {path}\n{textwrap.indent(body, '    ')}"


def in_color(text: str) -> str:
    codes = list(_COLORS.values())
    return re.sub(
        "|".join(f"({pattern})" for pattern in _COLORS),
        lambda found: f"\x1b[{codes[(found.lastindex or 1) - 1]}m{found[0]}\x1b[0m",
        text,
        flags=re.MULTILINE,
    )
