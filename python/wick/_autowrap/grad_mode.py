"""Traces through `no_grad` and `enable_grad`, with nodes that switch the mode."""

import contextlib
import textwrap
import types
from collections.abc import Iterator
from typing import Any

import torch

from wick._autowrap.nodes import Nodes
from wick._autowrap.targets import contents_of
from wick._semantics import cells_of

MODES: dict[type, bool] = {torch.no_grad: False, torch.enable_grad: True}
_DECORATED = torch.no_grad()(lambda: None).__code__


@torch.fx.node.has_side_effect
def switch_grad(is_enabled: bool) -> bool:
    was_enabled = torch.is_grad_enabled()
    torch.set_grad_enabled(is_enabled)
    return was_enabled


@contextlib.contextmanager
def switched(nodes: Nodes, is_enabled: bool) -> Iterator[None]:
    before = nodes.add(switch_grad, is_enabled)
    yield
    nodes.add(switch_grad, before)


def undecorate(function: types.FunctionType) -> tuple[bool, Any] | None:
    """The mode and the inner function, if one of the two has decorated it."""
    if function.__code__ is not _DECORATED:
        return None
    cells = cells_of(function)
    manager = getattr(contents_of(cells["ctx_factory"]), "__self__", None)
    if type(manager) not in MODES:
        return None
    return MODES[type(manager)], contents_of(cells["func"])


def _keep_mode(body: list[str]) -> list[str]:
    header = "with torch.set_grad_enabled(torch.is_grad_enabled()):\n"
    return [header, textwrap.indent("".join(body), "    ")]


def restore_after_errors(graph: torch.fx.Graph) -> None:
    """An error would skip the node that switches back."""
    if any(node.target is switch_grad for node in graph.nodes):
        graph.on_generate_code(lambda _: _keep_mode)
