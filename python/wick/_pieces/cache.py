"""Holds each batch's values from one piece to the next."""

import concurrent.futures
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import torch

from wick._pieces.blocks import BlockStore, Stored
from wick._pieces.nested import leaves_of, map_leaves

Device = torch.device | str | None
Names = Iterable[str] | None


def as_device(device: Device) -> torch.device | None:
    return None if device is None else torch.device(device)


class IntermediatesCache:
    """Named values for each batch, kept off the device that works on them.

    It stores copies and gives copies, so a write to a tensor never reaches it. Tensors
    inside lists, tuples, dicts and dataclasses count. Those that share memory in one
    `append` or `update` share it again in one `fetch`.

    Args:
        offload_device: Where tensors are kept. With None, each stays on its device.
        memory_limit: The bytes that it may hold there; the rest goes to files.
        directory: Where those go, if not to the system's temporary folder.
    """

    __module__ = "wick"

    def __init__(
        self,
        offload_device: Device = "cpu",
        *,
        memory_limit: int | None = None,
        directory: str | os.PathLike[str] | None = None,
    ) -> None:
        if memory_limit is not None and memory_limit < 0:
            raise ValueError(f"memory_limit cannot be negative, but is {memory_limit}")
        self._store = BlockStore(as_device(offload_device), memory_limit, directory)
        self._batches: list[dict[str, Any]] = []

    @classmethod
    def empty(cls, count: int, /, *args: Any, **kwargs: Any) -> Self:
        """With `count` batches that hold nothing. The rest is for the constructor."""
        cache = cls(*args, **kwargs)
        cache._batches = [{} for _ in range(count)]
        return cache

    @classmethod
    def from_dataloader(
        cls, batches: Iterable[Mapping[str, Any]], /, *args: Any, **kwargs: Any
    ) -> Self:
        """With each of `batches`. The rest is for the constructor."""
        cache = cls(*args, **kwargs)
        for batch in batches:
            cache.append(batch)
        return cache

    def _sibling(self) -> "IntermediatesCache":
        """An empty one that shares its memory and its limit."""
        other = IntermediatesCache()
        other._store = self._store
        return other

    def _stored(self, values: Mapping[str, Any], device: Device) -> dict[str, Any]:
        if not isinstance(values, Mapping):
            raise TypeError(f"a batch is a dict, not a {type(values).__name__}")
        tensors = leaves_of(dict(values), torch.Tensor)
        stored = self._store.store(tensors, as_device(device))
        return dict(
            map_leaves(dict(values), torch.Tensor, lambda x: stored[id(x)], warns=True)
        )

    def append(self, values: Mapping[str, Any], *, device: Device = None) -> None:
        """Adds a batch. Its tensors come back on `device`, or else on their own."""
        self._batches.append(self._stored(values, device))

    def update(self, index: int, values: Mapping[str, Any]) -> None:
        """Adds values to a batch, or replaces them."""
        self._batches[index].update(self._stored(values, None))

    def _select(self, index: int, names: Names) -> dict[str, Any]:
        batch = self._batches[index]
        if isinstance(names, str):
            raise TypeError("names must be a list, not a str")
        return {name: batch[name] for name in (batch if names is None else names)}

    def fetch(self, index: int, names: Names = None) -> dict[str, Any]:
        """All of a batch's values, or the named ones."""
        copies: dict[Any, torch.Tensor] = {}

        def load(stored: Stored) -> torch.Tensor:
            place = stored.block, stored.device
            if place not in copies:
                copies[place] = stored.block.copy_to(stored.device)
            if stored not in copies:
                copies[stored] = stored.on(copies[place])
            return copies[stored]

        return dict(map_leaves(self._select(index, names), Stored, load))

    def delete(self, index: int, names: Names = None) -> None:
        """Drops all of a batch's values, or the named ones."""
        for name in self._select(index, names):
            del self._batches[index][name]

    def size(self) -> dict[torch.device | str, int]:
        """The bytes on each device, and under "disk". Shared memory counts once."""
        return self._store.sizes()

    def pin_memory(self, index: int) -> None:
        """Lets an accelerator, if there is one, copy a batch while it computes."""
        if not torch.accelerator.is_available():
            return
        for stored in leaves_of(self._batches[index], Stored):
            if stored.block.data is not None and stored.block.data.is_cpu:
                stored.block.data = stored.block.data.pin_memory()

    def iter(self, names: Names = None) -> Iterator[dict[str, Any]]:
        """Fetches each batch in turn."""
        return (self.fetch(index, names) for index in range(len(self)))

    def iter_prefetch(self, names: Names = None) -> Iterator[dict[str, Any]]:
        """The same, while a thread fetches the next batch."""
        if not self._batches:
            return
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            coming = thread.submit(self.fetch, 0, names)
            for index in range(1, len(self)):
                batch, coming = coming.result(), thread.submit(self.fetch, index, names)
                yield batch
            yield coming.result()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.iter()

    def __len__(self) -> int:
        return len(self._batches)
