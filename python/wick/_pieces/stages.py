"""Pieces as stages of `torch.distributed.pipelining`.

A schedule sends only tensors whose shapes never change. So numbers, conditions and
tensors of other shapes travel beside it, in a message that each stage gets first.
"""

import collections
import io
import itertools
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage

from wick import _C
from wick._errors import Error
from wick._pieces.nested import leaves_of, map_leaves, memory_of
from wick._pieces.partition import Cut, Piece
from wick._pieces.ranks import reaching_ranks


class _Message(NamedTuple):
    values: dict[str, Any]
    scheduled: list[str]  # The schedule's tensors. One in `values` too is a dummy.
    shared: set[str]  # They shared memory, and no longer do.


class _SideChannel:
    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        ranks = dist.get_process_group_ranks(group or dist.group.WORLD)
        self._group = dist.new_group(
            ranks, backend="gloo", use_local_synchronization=True
        )
        self._ranks, self._index = ranks, dist.get_rank(group)
        self._sending: list[Any] = []

    def send(self, message: _Message) -> None:
        torch.save(tuple(message), buffer := io.BytesIO())
        data = torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)
        with reaching_ranks():
            for tensor in (torch.tensor([len(data)]), data):
                work = dist.isend(tensor, self._ranks[self._index + 1], self._group)
                self._sending.append((work, tensor))

    def finish_sending(self) -> None:
        with reaching_ranks():
            while self._sending:
                self._sending.pop()[0].wait()

    def receive(self, device: torch.device) -> _Message:
        size, source = torch.tensor([0]), self._ranks[self._index - 1]
        with reaching_ranks():
            dist.recv(size, source, self._group)
            data = torch.empty(int(size), dtype=torch.uint8)
            dist.recv(data, source, self._group)
        # It is from the same job, as are the pickles that the schedule sends.
        return _Message(
            *torch.load(io.BytesIO(data.numpy()), device, weights_only=False)
        )


def _share_out(cut: Cut, count: int) -> list[int]:
    """The first piece of each stage, and the end. Their weights are about equal."""
    if len(cut.pieces) < count:
        raise Error(
            f"{len(cut.pieces)} pieces are too few for {count} ranks; choose smaller "
            "targets"
        )
    sizes = (sum(cut.native.weight_bytes(i).values()) for i in range(len(cut.pieces)))
    sums = [0, *itertools.accumulate(sizes)]
    starts = [0]
    for stage in range(1, count):
        choices = range(starts[-1] + 1, len(cut.pieces) - (count - stage) + 1)
        misses = [abs(sums[i] - sums[-1] * stage / count) for i in choices]
        starts.append(choices[misses.index(min(misses))])
    return [*starts, len(cut.pieces)]


def _sharing_memory(values: dict[str, Any]) -> set[str]:
    holders = collections.defaultdict(set)
    for name, value in values.items():
        for tensor in leaves_of(value, torch.Tensor):
            holders[memory_of(tensor)].add(name)
    return {name for names in holders.values() if len(names) > 1 for name in names}


class _Body(torch.nn.Module):
    """Its `model` holds the stage's weights under the model's keys."""

    def __init__(self, model: torch.nn.Module, run: Any) -> None:
        super().__init__()
        self.model, self._run = model, run

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(args, kwargs)


class Stage(PipelineStage):
    def __init__(
        self, cut: Cut, device: torch.device | None, group: "dist.ProcessGroup | None"
    ) -> None:
        rank, count = dist.get_rank(group), dist.get_world_size(group)
        starts = _share_out(cut, count)
        own = range(starts[rank], starts[rank + 1])
        native = cut.native.extract(own.start, own.stop)
        root = cut.tree(native, device)
        device = device or next(root.parameters(), torch.empty(0)).device
        super().__init__(_Body(root, self._run), rank, count, device, group=group)
        self.pieces = [Piece(cut, index, lambda: root) for index in own]
        self._cut, self._channel = cut, _SideChannel(group)
        others = (i for i in range(len(cut.pieces)) if i not in own)
        elsewhere = {name for i in others for name in cut.native.weight_bytes(i)}
        keys = _C.read_program(native).keys
        self._tied = [key for key, _, name in keys if name in elsewhere]
        self._arrived: collections.deque[_Message] = collections.deque()
        self._slots: dict[str, tuple[torch.Size, torch.dtype]] = {}
        self._is_rehearsal = False

    def clear_runtime_states(self) -> None:
        self._channel.finish_sending()
        self._arrived.clear()
        super().clear_runtime_states()

    def get_fwd_recv_ops(self, fwd_chunk_id: int) -> list[dist.P2POp]:
        if not self.is_first:
            self._arrived.append(self._channel.receive(self.device))
        return super().get_fwd_recv_ops(fwd_chunk_id)

    def _compute_outputs(self, *args: Any, **kwargs: Any) -> Any:
        """The schedule learns the shapes from this run, and passes it no numbers."""
        if not self.is_first:
            self._arrived.append(self._channel.receive(self.device))
        self._is_rehearsal = True
        try:
            return super()._compute_outputs(*args, **kwargs)
        finally:
            self._is_rehearsal = False

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with torch.set_grad_enabled(self.has_backward and torch.is_grad_enabled()):
            self._require_no_tied_training()
            if self.is_first:
                values, shared = self._cut.by_name(args, kwargs), set()
            else:
                values, shared = self._take(args)
            watched = leaves_of([values[name] for name in shared], torch.Tensor)
            versions = [tensor._version for tensor in watched]
            for piece in self.pieces:
                results = piece(**self._cut.inputs_of(piece.index, values))
                values = self._cut.advanced(piece.index, values, results)
            if versions != [tensor._version for tensor in watched]:
                raise Error(
                    f"stage {self.stage_index} writes to one of {sorted(shared)}, "
                    "which shared memory on an earlier rank; choose other targets"
                )
            if not self.is_last:
                return self._hand_on(values, shared & values.keys())
        tensors = leaves_of(values["output"], torch.Tensor)
        return tensors[0] if len(tensors) == 1 else tuple(tensors)

    def _require_no_tied_training(self) -> None:
        held = dict(self.submod.model.named_parameters(remove_duplicate=False))
        for key in self._tied if torch.is_grad_enabled() else ():
            if key in held and held[key].requires_grad:
                raise Error(
                    f"'{key}' is used on another rank too, so each would get only a "
                    "part of its gradient; freeze it, or untie it before capture"
                )

    def _take(self, tensors: tuple[Any, ...]) -> tuple[dict[str, Any], set[str]]:
        values, scheduled, shared = self._arrived.popleft()
        for name, tensor in zip(scheduled, tensors, strict=False):
            if name not in values:
                values[name] = tensor.clone()  # The schedule uses its buffer again.
            elif self._is_rehearsal:
                tensor.detach().copy_(values[name])
                values[name] = tensor.clone()
        return values, shared

    def _hand_on(self, values: dict[str, Any], shared: set[str]) -> tuple[Any, ...]:
        if self._is_rehearsal:
            self._slots = {
                name: (x.shape, x.dtype)
                for name, x in values.items()
                if torch.is_tensor(x) and x.is_floating_point() and x.numel()
                if x.requires_grad or not torch.is_grad_enabled()
            }
        aside, tensors = dict(values), []
        for name, (shape, dtype) in self._slots.items():
            fits = values[name].shape == shape
            zeros = (
                None if fits else torch.zeros(shape, dtype=dtype, device=self.device)
            )
            tensors.append(aside.pop(name).contiguous() if fits else zeros)
        for name, value in aside.items():
            if torch.is_grad_enabled() and any(
                x.requires_grad for x in leaves_of(value, torch.Tensor)
            ):
                raise Error(
                    f"'{name}' needs a gradient from the next rank, but has no place "
                    "of its shape in the schedule; give all microbatches one shape, "
                    "or make a new stage and schedule"
                )
        sent = values if self._is_rehearsal else aside
        sent = map_leaves(sent, torch.Tensor, torch.Tensor.detach)
        shared |= _sharing_memory(values)
        self._channel.send(_Message(sent, list(self._slots), shared))
        return tuple(tensors) or (torch.zeros(1, device=self.device),)
