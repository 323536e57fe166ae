"""The batches of one calibration, as this rank holds them."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from wick._capture import as_call
from wick._errors import InputError
from wick._pieces.cache import IntermediatesCache
from wick._pieces.digests import digest_of
from wick._pieces.nested import leaves_of
from wick._pieces.partition import Cut
from wick._pieces.ranks import Ranks

_LOSS_MASK = "loss_mask"
_MASK_KEY = "#" + _LOSS_MASK  # No argument can have this name.


class Batches:
    """Of n ranks, each has every nth batch.

    Attributes:
        digest: Of all the batches, also those of other ranks.
        index: Of the batch that is being worked on, among all; or None.
        loss_mask: That batch's, or None.
    """

    def __init__(
        self,
        source: Iterable[Any],
        cut: Cut,
        cache: IntermediatesCache,
        device: torch.device | None,
        ranks: Ranks,
    ) -> None:
        if isinstance(source, torch.Tensor | str) or hasattr(source, "keys"):
            raise TypeError(
                f"batches must be a list or a loader, not one {type(source).__name__}"
            )
        self._cache, self._next, self._ranks = cache, cache._sibling(), ranks
        self.index: int | None = None
        self.loss_mask: torch.Tensor | None = None
        digest, index = hashlib.sha256(), -1
        for index, batch in enumerate(source):
            values = cut.by_name(*as_call(batch))
            if _LOSS_MASK in values:
                is_argument = cut.takes(_LOSS_MASK)
                mask = values[_LOSS_MASK] if is_argument else values.pop(_LOSS_MASK)
                values[_MASK_KEY] = mask
            for leaf in leaves_of(values, torch.Tensor | int | float | str):
                digest.update(digest_of(leaf).encode())
            if index % ranks.count == ranks.rank:
                cache.append(values, device=device)
        if index < 0:
            raise InputError("calibration needs at least one batch")
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._cache)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        try:
            for own, values in enumerate(self._cache.iter_prefetch()):
                self.index = own * self._ranks.count + self._ranks.rank
                self.loss_mask = values.pop(_MASK_KEY, None)
                yield values
        finally:
            self.index = self.loss_mask = None

    def hand_on(self, values: dict[str, Any], keeps_inputs: bool) -> None:
        """Stores all that later pieces need at once, so that shared memory stays so."""
        assert self.index is not None
        if not keeps_inputs:
            self._cache.delete(self.index // self._ranks.count)
        self._next.append(values | {_MASK_KEY: self.loss_mask})

    def advance(self) -> None:
        """Goes on to what has been handed on."""
        self._cache, self._next = self._next, self._next._sibling()
