"""Keeps copies of tensors' memory, on a device or past a limit in files."""

import collections
import os
import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from wick._errors import FileError
from wick._pieces.nested import memory_of

DISK = "disk"
_ALIGNMENT = 64


class Block:
    """Bytes that never change. Their room is free once nothing refers to them."""

    def __init__(self, size: int, data: torch.Tensor | None, path: str = "") -> None:
        self.size, self.data, self.path = size, data, path

    def copy_to(self, device: torch.device) -> torch.Tensor:
        if self.data is not None:
            return self.data.to(device, non_blocking=device.type != "cpu", copy=True)
        data = torch.empty(self.size, dtype=torch.uint8)
        with open(self.path, "rb") as file:
            if file.readinto(data.numpy()) != self.size:
                raise FileError(f"'{self.path}' has lost a part of the cached values")
        return data.to(device)


class Stored(NamedTuple):
    """A tensor as a view of a block."""

    block: Block
    dtype: torch.dtype
    offset: int
    shape: torch.Size
    strides: tuple[int, ...]
    device: torch.device

    def on(self, data: torch.Tensor) -> torch.Tensor:
        tensor = torch.empty(0, dtype=self.dtype, device=data.device)
        return tensor.set_(
            data.untyped_storage(), self.offset, self.shape, self.strides
        )


def _extent(tensor: torch.Tensor) -> tuple[int, int]:
    """The bytes of its storage from its first element to the end of its last."""
    first, width = int(tensor.storage_offset()), tensor.element_size()
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    count = 1 + sum((size - 1) * step for size, step in steps) if tensor.numel() else 0
    return first * width, (first + count) * width


class BlockStore:
    def __init__(
        self,
        device: torch.device | None,
        memory_limit: int | None,
        directory: str | os.PathLike[str] | None,
    ) -> None:
        self.device, self._limit, self._directory = device, memory_limit, directory
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.RLock()  # Any thread may drop a block.
        self._sizes: collections.Counter[torch.device | str] = collections.Counter()
        self._known: weakref.WeakValueDictionary[Any, Block]
        self._known = weakref.WeakValueDictionary()

    def sizes(self) -> dict[torch.device | str, int]:
        with self._lock:
            return dict(+self._sizes.copy())

    def store(
        self, tensors: Sequence[torch.Tensor], home: torch.device | None
    ) -> dict[int, Stored]:
        """By each tensor's id. Tensors that share memory will share it again."""
        groups: dict[int, dict[int, torch.Tensor]] = {}
        for tensor in tensors:
            if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
                raise TypeError("the cache holds only dense tensors that have numbers")
            plain = tensor.detach().resolve_conj().resolve_neg()
            groups.setdefault(memory_of(plain), {})[id(tensor)] = plain
        stored: dict[int, Stored] = {}
        for group in groups.values():
            stored |= self._store_views(group, home)
        return stored

    def _store_views(
        self, views: dict[int, torch.Tensor], home: torch.device | None
    ) -> dict[int, Stored]:
        (key, one), *others = views.items()
        start, end = _extent(one)
        if not others and end - start > 2 * one.nbytes:  # A column of a large tensor.
            views[key] = one = one.contiguous().clone()
        extents = [_extent(view) for view in views.values()]
        start = min(first for first, _ in extents) // _ALIGNMENT * _ALIGNMENT
        end = max(last for _, last in extents)
        storage = one.untyped_storage()
        data = torch.empty(0, dtype=torch.uint8, device=one.device).set_(storage)
        block = self._block_for(data[start:end], (StorageWeakRef(storage), start, end))
        return {
            key: Stored(
                block,
                view.dtype,
                int(view.storage_offset()) - start // view.element_size(),
                view.shape,
                view.stride(),
                home or view.device,
            )
            for key, view in views.items()
        }

    def _block_for(self, data: torch.Tensor, source: Any) -> Block:
        known = self._known.get(source)
        # A loader may fill one buffer again and again.
        if known is not None and torch.equal(known.copy_to(data.device), data):
            return known
        size = data.numel()
        held = sum(n for place, n in self.sizes().items() if place != DISK)
        place: torch.device | str = DISK
        if self._limit is not None and held + size > self._limit:
            block = Block(size, None, self._write(data))
        else:
            block = Block(size, copy := data.to(self.device or data.device, copy=True))
            place = copy.device
        with self._lock:
            self._sizes[place] += size
        weakref.finalize(block, self._release, place, size, block.path).atexit = False
        self._known[source] = block
        return block

    def _write(self, data: torch.Tensor) -> str:
        try:
            if self._folder is None:
                self._folder = tempfile.TemporaryDirectory(
                    prefix="wick-cache-", dir=self._directory
                )
            descriptor, path = tempfile.mkstemp(dir=self._folder.name)
            with open(descriptor, "wb") as file:
                file.write(data.cpu().numpy())
        except OSError as error:
            raise FileError(
                f"the cache cannot spill to disk: {error}; raise its memory_limit, or "
                "give it a directory with more room"
            ) from None
        return path

    def _release(self, place: torch.device | str, size: int, path: str) -> None:
        with self._lock:
            self._sizes[place] -= size
            if path and os.path.exists(path):
                os.unlink(path)
            if self._folder is not None and not self._sizes[DISK]:
                self._folder.cleanup()
                self._folder = None
