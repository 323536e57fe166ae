"""`wick.calibrate`: all batches through one piece at a time."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from wick import _C
from wick._errors import Error
from wick._pieces.batches import Batches
from wick._pieces.cache import Device, IntermediatesCache, as_device
from wick._pieces.changes import Changes
from wick._pieces.digests import digests_of
from wick._pieces.heap import release_free_memory
from wick._pieces.partition import Cut, Pattern
from wick._pieces.ranks import Ranks
from wick._pieces.resident import CalibrationPiece
from wick._program import Program

_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory")


@dataclasses.dataclass(frozen=True)
class ModuleCall:
    """What a hook of `wick.calibrate` gets: one call of a module, just after it."""

    __module__ = "wick"

    path: str
    module: torch.nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any
    batch_index: int | None
    loss_mask: torch.Tensor | None


Hooks = Mapping[Pattern, Callable[[ModuleCall], Any]]


def _require_reachable(cut: Cut, hooks: Hooks) -> None:
    reached = {path for piece in cut.pieces for path in piece.submodules}
    for pattern in hooks:
        if not reached & cut.paths_of([pattern], "hooks"):
            raise Error(
                f"the hook on {pattern!r} would never run: no piece holds such a "
                "module whole; pass run_head=True, or name it as a target"
            )


@contextlib.contextmanager
def _hooked(piece: CalibrationPiece, hooks: Hooks) -> Iterator[bool]:
    """Gives whether the piece has any of the modules."""

    def report(hook: Any, path: str, module: Any, *call: Any) -> None:
        args, kwargs, output = call
        batch = piece.batch_index, piece.loss_mask
        hook(ModuleCall(path, module, args, kwargs, output, *batch))

    with contextlib.ExitStack() as stack:
        is_any = False
        for pattern, hook in hooks.items():
            for path, module in piece.select([pattern]).items():
                own = functools.partial(report, hook, path)
                stack.enter_context(module.register_forward_hook(own, with_kwargs=True))
                is_any = True
        yield is_any


@contextlib.contextmanager
def _explaining_lack_of_memory(index: int) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_told = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not is_told and not _OUT_OF_MEMORY.search(str(error)):
            raise
        raise torch.OutOfMemoryError(
            f"piece {index} does not fit in memory; choose smaller targets, such as "
            "a layer's attention and MLP or each Linear, or use smaller batches"
        ) from error


def _require_eval_mode(piece: CalibrationPiece) -> None:
    for entry in piece._link.entries:
        if entry.training and entry.reads_mode:
            raise Error(
                f"{entry.name} was captured in training mode, and calibration runs in "
                "eval mode; call model.eval() before wick.capture"
            )


def _describe_run(cut: Cut, batches: Batches, on_piece: Any) -> dict[str, Any]:
    """Source lines are left out, so that a script can be mended between runs."""
    graphs = re.sub(r"  at .*", "", str(cut.program))
    is_described = on_piece is None or dataclasses.is_dataclass(on_piece)
    return {
        "graphs": hashlib.sha256(graphs.encode()).hexdigest(),
        "targets": [piece.targets for piece in cut.pieces],
        "batches": batches.digest,
        "settings": repr(on_piece) if is_described else None,
    }


@dataclasses.dataclass
class _Run:
    cut: Cut
    changes: Changes
    ranks: Ranks
    hooks: Hooks
    on_piece: Callable[[CalibrationPiece], Any] | None
    propagates_error: bool
    finished: int  # Pieces that an earlier run has left.

    def work_on(self, piece: CalibrationPiece, on_batch: Callable[[], Any]) -> None:
        _require_eval_mode(piece)
        start = digests_of(piece._own.by_name()) if self.changes.are_lasting else {}
        is_last = piece.index == len(self.cut.pieces) - 1
        hands_on_first = not is_last and not self.propagates_error
        if piece.index < self.finished:
            change = self.changes.resume(piece.index, start)
            if self.propagates_error:
                piece._own.apply(change)
            if self.finished < len(self.cut.pieces):
                piece._run(on_batch, hands_on=True, keeps_inputs=False)
            return
        with _hooked(piece, self.hooks) as has_hooks:
            if has_hooks or hands_on_first:
                piece._run(on_batch, hands_on_first)
        if self.on_piece is not None:
            self.on_piece(piece)
        piece._require_own_state()
        change = piece._own.find_change(self.cut.native, self.changes.weights)
        if self.ranks.count > 1:
            self.ranks.require_same(
                change.digests(),
                f"the ranks have changed piece {piece.index} in different ways; each "
                "sees only its own batches, so add up statistics with piece.all_reduce",
            )
        self.changes.add(piece.index, change, start)
        if not is_last and self.propagates_error:
            piece._run(on_batch, hands_on=True, keeps_inputs=False)


def calibrate(
    program: Program,
    batches: Iterable[Any],
    targets: Iterable[Pattern] = (),
    on_piece: Callable[[CalibrationPiece], Any] | None = None,
    *,
    hooks: Hooks | None = None,
    propagate_error: bool = True,
    targets_per_piece: int = 1,
    run_head: bool = False,
    method: str | None = None,
    device: Device = None,
    offload_device: Device = "cpu",
    memory_limit: int = 256 << 20,
    checkpoint: str | os.PathLike[str] | None = None,
    group: "torch.distributed.ProcessGroup | None" = None,
    progress: bool | None = None,
) -> Program:
    """Runs all batches through one piece at a time, and returns the changed program.

    For each piece of `wick.partition`: the batches run with `hooks`, `on_piece` may
    change its weights, and the batches run again to make the next piece's inputs.
    Only that piece's weights are in memory. `program` and its model stay as they are.

    Args:
        program: Captured in eval mode, and not optimized.
        batches: Calls of the model: each a dict of keywords, a tensor, or a tuple of
            arguments. A dict may also have a "loss_mask", for hooks and `on_piece`.
        targets: Where pieces begin, as for `wick.partition`.
        on_piece: Takes each `CalibrationPiece`, without gradients. `wick.GPTQ` is one.
        hooks: By pattern, functions that take each `ModuleCall` of those modules.
        propagate_error: If false, a piece's inputs come from the unchanged weights.
        targets_per_piece: How many calls of targets a piece holds.
        run_head: Whether the last piece holds what follows the last target.
        method: The entry point to run, if not the first.
        device: Where pieces run, if not where the model was captured.
        offload_device: Where the batches' values wait; with None, on `device`.
        memory_limit: The bytes that those values may take. The rest goes to temporary
            files, as do the changed weights of a model that is larger than this.
        checkpoint: A folder that gets each finished piece's changes. A run that finds
            some there goes on after them.
        group: Ranks that share the work, such as `torch.distributed.group.WORLD`.
            Each must be given all the batches.
        progress: Whether to show a bar. By default, it is shown on a terminal.
    """
    from tqdm import tqdm

    cut = Cut(program, targets, targets_per_piece, method, computes_output=run_head)
    if program._native.is_frozen():
        raise Error(
            "an optimized program's weights are folded, and cannot be calibrated; "
            "calibrate first, and optimize the result"
        )
    _require_reachable(cut, hooks or {})
    for index in range(len(cut.pieces)):  # Fails now for state that two pieces use.
        cut.native.extract(index, index + 1)
    place, ranks = as_device(device), Ranks(group)
    cache = IntermediatesCache(offload_device, memory_limit=memory_limit)
    with torch.inference_mode(False), torch.no_grad():
        own = Batches(batches, cut, cache, place, ranks)
        ranks.require_same(
            own.digest,
            "the ranks have different batches; give each one all, in the same order",
        )
        described = _describe_run(cut, own, on_piece)
        described["options"] = [propagate_error, run_head, method]
        size = sum(map(cut.bytes_of, range(len(cut.pieces))))
        changes = Changes(checkpoint, size <= memory_limit, described)
        finished = min(ranks.gather(changes.count_finished()))
        run = _Run(
            cut, changes, ranks, hooks or {}, on_piece, propagate_error, finished
        )
        is_hidden = True if ranks.rank else None if progress is None else not progress
        with tqdm(cut.pieces, "calibrating", unit="piece", disable=is_hidden) as bar:

            def on_batch() -> None:
                bar.set_postfix_str(f"batch {own.index}", refresh=False)
                bar.update(0)

            for index in range(len(cut.pieces)):
                with _explaining_lack_of_memory(index):
                    piece = CalibrationPiece(cut, index, own, changes, place, ranks)
                    try:
                        run.work_on(piece, on_batch)
                    finally:
                        piece._drop()
                own.advance()
                release_free_memory()
                bar.update()
    keys = {name: key for key, _, name in _C.read_program(program._native).keys}
    weights = {keys[name]: tensor for name, tensor in changes.weights.items()}
    return program.with_weights(weights)._with_buffers(changes.buffers)
