"""`wick.pipeline_stage`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch

from wick._errors import Error
from wick._pieces.cache import Device, as_device
from wick._pieces.partition import Cut, Pattern
from wick._program import Program

if TYPE_CHECKING:
    from torch.distributed.pipelining import PipelineStage


def pipeline_stage(
    program: Program,
    targets: Iterable[Pattern] = (),
    *,
    method: str | None = None,
    device: Device = None,
    group: "torch.distributed.ProcessGroup | None" = None,
) -> "PipelineStage":
    """This rank's share of the pieces, for a schedule of torch.distributed.pipelining.

    Each rank must call it. The first takes the model's arguments. The last gives the
    tensors of the model's result: one bare, and several as a tuple. The stage's
    `pieces` are those that it runs, and its `submod.model` holds their weights.

    Args:
        program: The same on each rank. Only a rank's own weights are touched.
        targets: Where pieces begin, as for `wick.partition`.
        method: The entry point to run, if not the first.
        device: Where this rank runs, if not where the model was captured.
        group: The ranks, in the order of their stages. By default, all.
    """
    if not torch.distributed.is_initialized():
        raise Error(
            "a pipeline needs a process group; start the script with torchrun, and "
            "call torch.distributed.init_process_group()"
        )
    # It imports much of PyTorch's compiler, which takes seconds.
    from wick._pieces.stages import Stage

    return Stage(Cut(program, targets, 1, method), as_device(device), group)
