"""Keeps what each piece's callback has changed, so that a run can go on from there."""

import os
import pathlib
import pickle
import tempfile
import warnings
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._errors import FileError
from wick._pieces.digests import digests_of

_VERSION = 1
_START_OVER = "delete that folder to start over, or name another"


class Change(NamedTuple):
    weights: dict[str, torch.Tensor]  # By the weight's name, in host memory.
    buffers: dict[str, torch.Tensor]  # New ones, by key.

    def digests(self) -> list[dict[str, str]]:
        found = [digests_of(tensors) for tensors in self]
        for tensor in self.weights.values():
            _C.release_pages(tensor)
        return found


def _write(record: dict[str, Any], path: pathlib.Path) -> None:
    """Ranks may write one file at once, and a kill may come at any time."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", dir=path.parent) as folder:
            with open(draft := os.path.join(folder, path.name), "wb") as file:
                torch.save(record, file)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
    except (OSError, RuntimeError) as error:
        raise FileError(f"cannot write '{path}': {error}") from None


def _map(path: pathlib.Path) -> tuple[dict[str, Any], Change]:
    try:
        record = torch.load(path, mmap=True, weights_only=True)
        return record, Change(record["weights"], record["buffers"])
    except (OSError, RuntimeError, pickle.UnpicklingError, LookupError, TypeError):
        raise FileError(f"'{path}' is damaged; {_START_OVER}") from None


class Changes:
    """With a folder, or for a large model, they are mapped from files."""

    def __init__(
        self,
        folder: str | os.PathLike[str] | None,
        fit_in_memory: bool,
        run: dict[str, Any],
    ) -> None:
        self._folder = None if folder is None else pathlib.Path(folder)
        self._fit_in_memory, self._run = fit_in_memory, run
        self.weights: dict[str, torch.Tensor] = {}
        self.buffers: dict[str, torch.Tensor] = {}

    @property
    def are_lasting(self) -> bool:
        return self._folder is not None

    def _path(self, index: int) -> pathlib.Path:
        assert self._folder is not None
        return self._folder / f"piece_{index:05}.pt"

    def count_finished(self) -> int:
        count = 0
        while self._folder is not None and self._path(count).exists():
            count += 1
        return count

    def _take(self, change: Change) -> None:
        self.weights |= change.weights
        self.buffers |= change.buffers

    def add(self, index: int, change: Change, start: dict[str, str]) -> None:
        """`start` has the digests of the weights that the piece began with."""
        if self._folder is not None:
            notes = {"version": _VERSION, "run": self._run | {"weights": start}}
            notes["digests"] = change.digests()
            _write(change._asdict() | notes, self._path(index))
            _, change = _map(self._path(index))
        elif not self._fit_in_memory and any(change):
            with tempfile.TemporaryDirectory(prefix="wick-weights-") as folder:
                _write(change._asdict(), path := pathlib.Path(folder, "piece.pt"))
                _, change = _map(path)  # The mapping outlasts the file's name.
        self._take(change)

    def resume(self, index: int, start: dict[str, str]) -> Change:
        """Takes the change that an earlier run has left."""
        path = self._path(index)
        record, change = _map(path)
        if record.get("version") != _VERSION or record["digests"] != change.digests():
            raise FileError(f"'{path}' is damaged or of another kind; {_START_OVER}")
        for what, ours in (self._run | {"weights": start}).items():
            theirs = record["run"].get(what)
            if (
                ours != theirs
                and None in (ours, theirs)
                and "None" not in (ours, theirs)
            ):
                warnings.warn(  # A function may only wrap what the other run had.
                    f"'{path.parent}' is from a run with another kind of callback",
                    stacklevel=4,
                )
            elif ours != theirs:
                raise FileError(
                    f"'{path.parent}' is from a run with other {what}; {_START_OVER}"
                )
        self._take(change)
        return change
