"""The one piece whose weights are in memory, as hooks and callbacks see it."""

import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from wick._errors import Error
from wick._pieces import watching
from wick._pieces.batches import Batches
from wick._pieces.changes import Changes
from wick._pieces.digests import digest_of
from wick._pieces.nested import leaves_of, memory_of
from wick._pieces.own_weights import OwnWeights
from wick._pieces.partition import Cut, Pattern, Piece
from wick._pieces.ranks import Ranks
from wick._program import Program


class CalibrationPiece(Piece):
    """A piece during `wick.calibrate`. Its weights are copies, and may be changed.

    Attributes:
        rank: This process's place among those that share the batches.
        world_size: How many those are.
    """

    __module__ = "wick"

    def __init__(
        self,
        _cut: Cut,
        _index: int,
        _batches: Batches,
        _changes: Changes,
        _device: torch.device | None,
        _ranks: Ranks,
    ) -> None:
        loaded = _cut.native.load(_index, _changes.weights, _device)
        native, self._axes, self._simulated, self._out_of_reach = loaded
        self._added = _changes.buffers  # By earlier pieces.
        root = _cut.tree(native, _device)
        super().__init__(_cut, _index, lambda: root)
        self._batches, self._ranks, self._link = _batches, _ranks, root._wick_link
        self._own = OwnWeights(root, _changes.buffers)
        self._restart = self._link.restarter()
        self._state = self._digest_state()
        self.rank, self.world_size = _ranks.rank, _ranks.count

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        self._root()
        self._require_own_state()
        results = super().__call__(**inputs)
        self._state = self._digest_state()
        return results

    def _digest_state(self) -> list[str]:
        held = self._own.states()
        return list(map(digest_of, leaves_of(held, torch.Tensor | int | float)))

    def _require_own_state(self) -> None:
        if self._digest_state() != self._state:
            raise Error(
                f"the state of piece {self.index} was changed from outside, but each "
                "pass begins with the model's starting state; set it before capture"
            )

    def _drop(self) -> None:
        """Frees its weights, although modules refer to each other."""

        def refuse() -> Any:
            raise Error(
                f"piece {self.index} is finished, and its weights are gone; use it "
                "only in its hooks and its callback"
            )

        for module in self._link.modules:
            vars(module).pop("_wick_link")
            vars(module).pop("_wick_index")
            module._parameters.clear()
            module._buffers.clear()
        vars(self._link).clear()
        del self._own, self._restart, self._link, self._batches
        self._root = refuse

    @property
    def batch_index(self) -> int | None:
        """Of the batch that is running, among those of all ranks."""
        self._root()
        return self._batches.index

    @property
    def loss_mask(self) -> torch.Tensor | None:
        """What the running batch has under "loss_mask"."""
        self._root()
        return self._batches.loss_mask

    @property
    def weights(self) -> Mapping[str, torch.Tensor]:
        """Its parameters and buffers by the model's keys, to be written in place."""
        self._root()
        return types.MappingProxyType(self._own.current())

    def _keys(self) -> dict[str, str]:
        """For each weight's name: the key that a module of this piece has it by."""
        own = set(self._info.submodules)
        keys = sorted(self._own.names, key=lambda k: k.rpartition(".")[0] not in own)
        return {self._own.names[key]: key for key in reversed(keys)}

    @property
    def linear_weights(self) -> dict[str, int]:
        """The keys of the matrices that it multiplies inputs by, in any spelling.

        Each has the axis of its outputs: 0 for `nn.Linear`, and 1 for `x @ weight`.
        """
        order, keys = list(self.weights), self._keys()
        axes = {keys[name]: axis for name, axis in self._axes.items() if name in keys}
        return {key: axes[key] for key in order if key in axes}

    def select(self, patterns: Iterable[Pattern]) -> dict[str, torch.nn.Module]:
        """Those of `submodules` that a pattern names. It must name one of the model."""
        paths = self._cut.paths_of(patterns, "patterns")
        return {path: m for path, m in self.submodules.items() if path in paths}

    def _each_batch(self) -> Iterator[dict[str, Any]]:
        self._root()
        self._require_own_state()
        self._restart()
        self._state = self._digest_state()
        return iter(self._batches)

    def batches(self) -> Iterator[dict[str, Any]]:
        """Fresh copies of its inputs for each of this rank's batches."""
        return (self._cut.inputs_of(self.index, each) for each in self._each_batch())

    def watch_inputs(self, watcher: Callable[[str, torch.Tensor], None]) -> None:
        """Runs this rank's batches, and shows what each of `linear_weights` gets.

        `watcher` takes the weight's key and the input, with its features last. It must
        not change that.
        """
        keys = self._keys()

        def show(name: str, tensor: torch.Tensor) -> None:
            if name in keys:
                watcher(keys[name], tensor)

        with watching.watching(show):
            for inputs in self.batches():
                self(**inputs)

    def add_buffer(self, key: str, tensor: torch.Tensor) -> None:
        """Has the calibrated program hold a tensor, outside its `state_dict`."""
        self._root()
        self._own.add_buffer(key, tensor)

    def all_reduce(self, tensor: torch.Tensor) -> torch.Tensor:
        """Sums it over the ranks, in place. Each rank must make the same calls."""
        self._ranks.add_up(tensor)
        return tensor

    def to_program(self) -> Program:
        raise Error("cut the calibrated program with wick.partition instead")

    def _run(
        self, on_batch: Callable[[], Any], hands_on: bool, keeps_inputs: bool = True
    ) -> None:
        for values in self._each_batch():
            results = self(**self._cut.inputs_of(self.index, values))
            if hands_on:
                self._require_no_state_in(results)
                following = self._cut.advanced(self.index, values, results)
                self._batches.hand_on(following, keeps_inputs)
            on_batch()

    def _require_no_state_in(self, results: dict[str, Any]) -> None:
        """A later piece would see a copy, and its writes would be lost."""
        states = {memory_of(x) for x in leaves_of(self._link.states(), torch.Tensor)}
        if states & {memory_of(x) for x in leaves_of(results, torch.Tensor)}:
            raise Error(
                f"piece {self.index} hands the model's state on to a later one, so "
                "they cannot run apart; choose targets that hold all its uses"
            )
