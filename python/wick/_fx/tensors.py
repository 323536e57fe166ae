"""Gives a program's weights and states their places in a module."""

import dataclasses
import re
from collections.abc import Iterable

import torch
from torch.fx import Graph, GraphModule

from wick import _C
from wick._fx.emitter import Emitter
from wick._fx.scope import Scope
from wick._fx.subject import Subject


@dataclasses.dataclass
class Entry:
    tensor: torch.Tensor
    kind: str  # "parameter", "buffer", "transient_buffer" or "constant"


def _free_of_clashes(path: str, reserved: set[str]) -> str:
    """A GraphModule has attributes of its own, such as `graph` and `code`."""
    first, dot, rest = path.partition(".")
    return f"{first}_{dot}{rest}" if first in reserved else path


def _first_values(
    subject: Subject, lowered: _C.Lowered, weights: dict[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    scope = Scope()
    emitter = Emitter(
        subject, lowered, lambda node: scope.hold("weight", weights[node.name])
    )
    start = scope.finish(emitter.emit(scope, lowered.start.body, {}))
    with torch.inference_mode(False), torch.no_grad():
        return dict(zip(lowered.buffers, start(), strict=True))


class Tensors:
    """`entries` has them by path: first the model's own keys, in their order."""

    def __init__(self, subject: Subject, lowered: _C.Lowered) -> None:
        self._subject = subject
        self._reserved = set(dir(GraphModule({}, Graph())))
        self.entries: dict[str, Entry] = {}
        self._paths: dict[tuple[str, str], str] = {}
        self._weights = subject.native.weights()
        self._buffers = _first_values(subject, lowered, self._weights)
        self._shared: dict[int, torch.Tensor] = {}
        used = [n.name for n in lowered.function.body.nodes if n.kind == "param"]
        self._add_keys(used)
        for name, tensor in self._buffers.items():
            self._add_unnamed("read", name, Entry(tensor, "transient_buffer"))
        for name in used:
            self._add_unnamed("param", name, Entry(self._weight(name), "constant"))

    def path_of(self, node: _C.IrNode) -> str:
        return self._paths[node.kind, node.name]

    def modules(self) -> Iterable[tuple[str, _C.IrModule]]:
        for module in self._subject.program.modules:
            yield _free_of_clashes(module.path, self._reserved), module

    def _weight(self, name: str) -> torch.Tensor:
        # Passes have relied on the numbers of a frozen program's weights.
        if self._subject.native.is_frozen():
            return self._weights[name].detach().clone()
        # PyTorch cannot save an empty tensor that lies among others.
        weight = self._weights[name]
        return weight if weight.numel() else torch.empty_like(weight)

    def _add_keys(self, used: list[str]) -> None:
        is_frozen = self._subject.native.is_frozen()
        keys = self._subject.program.keys
        states = {weight: key for key, _, weight in keys if key in self._buffers}
        made: dict[tuple[str, str], torch.Tensor] = {}
        for key, kind, weight in keys:
            state = key if key in self._buffers else None
            if state is None and weight not in used:
                state = states.get(weight)
            source = ("read", state) if state else ("param", weight)
            # Loading it would change nothing, as it has been folded into another.
            is_folded = is_frozen and not state and weight not in used
            if is_folded or (not state and weight not in self._weights):
                continue
            if source not in made:
                tensor = self._buffers[state] if state else self._weight(weight)
                made[source] = self._as_kind(tensor, kind, not is_frozen)
            path = _free_of_clashes(key, self._reserved)
            self.entries[path] = Entry(made[source], kind.removeprefix("fixed_"))
            self._paths.setdefault(source, path)

    def _as_kind(self, tensor: torch.Tensor, kind: str, learns: bool) -> torch.Tensor:
        if not kind.endswith("parameter"):
            return tensor
        requires_grad = learns and kind == "parameter"
        if isinstance(tensor, torch.nn.Parameter):
            return tensor
        return self._shared.setdefault(
            id(tensor), torch.nn.Parameter(tensor.detach(), requires_grad)
        )

    def _add_unnamed(self, kind: str, name: str, entry: Entry) -> None:
        if (kind, name) in self._paths:
            return
        path = re.sub(r"\W+", "_", f"{'state' if kind == 'read' else 'held'}.{name}")
        taken = {key.partition(".")[0] for key in self.entries}
        taken.update(module_path for module_path, _ in self.modules())
        while path in taken:
            path += "_"
        entry.tensor = entry.tensor.detach()
        self.entries[path], self._paths[kind, name] = entry, path
