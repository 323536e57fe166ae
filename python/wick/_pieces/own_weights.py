"""The private copies of one piece's weights, and what has been done to them."""

from collections.abc import Mapping
from typing import Any

import torch

from wick import _C
from wick._errors import Error
from wick._pieces.changes import Change
from wick._pieces.digests import bytes_of
from wick._unflatten.link import Attribute, read, write
from wick._unflatten.modules import InterpreterModule

_PART_BYTES = 32 << 20
_ONLY_NUMBERS = "calibration keeps only new numbers for parameters and buffers"


def _are_equal(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Bit for bit, so that NaN equals itself. If `b` is mapped, it does not stay."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    parts = (bytes_of(x).split(_PART_BYTES) for x in (a, b))
    for ours, theirs in zip(*parts, strict=True):
        is_equal = torch.equal(ours, theirs.to(a.device))
        _C.release_pages(theirs)
        if not is_equal:
            return False
    return True


class OwnWeights:
    def __init__(
        self, root: InterpreterModule, earlier: Mapping[str, torch.Tensor]
    ) -> None:
        """`earlier` are the buffers that other pieces have added."""
        self._root, self._link = root, root._wick_link
        self.names = {
            k: name for k, _, name in _C.read_program(self._link.program).keys
        }
        self._places: dict[str, tuple[torch.nn.Module, Attribute]] = {}
        for module, entry in zip(self._link.modules, self._link.entries, strict=True):
            for attribute in entry.attributes:
                if not attribute.is_state and read(module, attribute.name) is not None:
                    key = f"{entry.path}.{attribute.name}".removeprefix(".")
                    self._places[key] = module, attribute
        self._start = self.current()
        self._constants = {
            key: x.clone() for key, x in self._start.items() if key not in self.names
        }
        self._types = {key: (x.dtype, x.shape) for key, x in self._start.items()}
        self._earlier = earlier
        self._paths = {entry.path for entry in self._link.entries}
        for key, tensor in earlier.items():
            if key.rpartition(".")[0] in self._paths:
                self.add_buffer(key, tensor.clone())

    def _beyond_the_program(self, table: str) -> dict[str, torch.Tensor]:
        found = {}
        for module, entry in zip(self._link.modules, self._link.entries, strict=True):
            known = {attribute.name for attribute in entry.attributes}
            for name, tensor in getattr(module, table).items():
                if name not in known and tensor is not None:
                    found[f"{entry.path}.{name}".removeprefix(".")] = tensor
        return found

    def current(self) -> dict[str, Any]:
        held = {key: read(m, place.name) for key, (m, place) in self._places.items()}
        return held | self._beyond_the_program("_buffers")

    def states(self) -> list[Any]:
        link = self._link
        return [read(link.modules[i], attribute.name) for i, attribute in link._states]

    def add_buffer(self, key: str, tensor: torch.Tensor) -> None:
        path, _, name = key.rpartition(".")
        if path not in self._paths:
            raise KeyError(f"the piece has no module '{path}'")
        self._root.get_submodule(path).register_buffer(name, tensor, persistent=False)

    def _require_same_structure(self) -> None:
        link = self._link
        for module, entry in zip(link.modules, link.entries, strict=True):
            own = {name: link.modules[i] for name, i in entry.children.items()}
            if own != module._modules or "forward" in vars(module):
                raise Error(
                    f"the children of {entry.name} or its forward have changed, but "
                    f"{_ONLY_NUMBERS}; change the tree from wick.unflatten instead"
                )
        for key in self._beyond_the_program("_parameters"):
            raise Error(
                f"'{key}' is a new parameter, but {_ONLY_NUMBERS}; write to the old "
                "one, or use add_buffer"
            )

    def _settle(self) -> None:
        """Turns each assignment into a write, which tied weights see as well."""
        assigned: dict[int, str] = {}
        for key, (module, attribute) in self._places.items():
            now, start = read(module, attribute.name), self._start[key]
            if not torch.is_tensor(now) or (now.dtype, now.shape) != self._types[key]:
                raise Error(
                    f"'{key}' has lost its dtype or its shape, but {_ONLY_NUMBERS}"
                )
            if now is start:
                continue
            first = assigned.setdefault(id(start), key)
            if first != key and not _are_equal(now, start):
                raise Error(f"'{first}' and '{key}' are tied, but were set apart")
            start.data = now.detach().to(start.device)
            write(module, attribute, start)
        for key, constant in self._constants.items():
            if not _are_equal(self._start[key], constant):
                raise Error(f"'{key}' is a plain attribute, and {_ONLY_NUMBERS}")

    def find_change(
        self, partition: _C.Partition, changed: Mapping[str, torch.Tensor]
    ) -> Change:
        """Against `changed`, or else the partition's own weights."""
        self._require_same_structure()
        self._settle()
        change = Change({}, {})
        for name, tensor in self.by_name().items():
            old = changed[name] if name in changed else partition.weight(name)
            if not _are_equal(tensor, old):
                change.weights[name] = _compact(tensor)
        for key, tensor in self._beyond_the_program("_buffers").items():
            if key not in self._earlier or not _are_equal(tensor, self._earlier[key]):
                change.buffers[key] = _compact(tensor)
        return change

    def by_name(self) -> dict[str, torch.Tensor]:
        return {self.names[k]: x for k, x in self._start.items() if k in self.names}

    def apply(self, change: Change) -> None:
        for name, tensor in self.by_name().items():
            if name in change.weights:
                tensor.copy_(change.weights[name])
                _C.release_pages(change.weights[name])


def _compact(tensor: torch.Tensor) -> torch.Tensor:
    """In host memory that it shares with no larger tensor."""
    tensor = tensor.detach().cpu()
    is_whole = tensor.untyped_storage().nbytes() == tensor.nbytes
    return tensor if is_whole else tensor.clone()
