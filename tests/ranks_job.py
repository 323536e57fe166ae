"""What each rank of ranks_test does. Usage: ranks_job.py JOB..."""

import os
import sys

import pytest
import torch
import torch.distributed as dist
from checks import assert_same, module_of
from layered import Block, Stack, small_llama, tokens
from torch import nn
from torch.distributed.pipelining import Schedule1F1B, ScheduleGPipe

import wick


def calibration():
    model = small_llama()
    program = wick.capture(model, (), tokens(2, 4))
    batches = [tokens(3, 10 + i, padding=i % 2) for i in range(5)]
    seen, inputs = [], tokens(2, 7)
    options = {"on_piece": wick.GPTQ(group_size=16, symmetric=False)}
    alone = wick.calibrate(program, batches, **options)
    options["hooks"] = {"*.0.mlp": lambda call: seen.append(call.batch_index)}
    for _ in range(2):  # The second run finds all pieces finished.
        together = wick.calibrate(
            program, batches, group=dist.group.WORLD, checkpoint="run", **options
        )
        assert_same(together.state_dict(), alone.state_dict(), 0)
        assert_same(together(**inputs).logits, alone(**inputs).logits, 0)
    assert seen == list(range(dist.get_rank(), 5, 2))


def disagreement():
    program, world = wick.capture(Stack(), torch.randn(2, 4)), dist.group.WORLD
    batches = [torch.randn(2, 4)]  # One rank has none.

    def count_inputs(piece, reduces=False):
        count = torch.tensor(len(list(piece.batches())))
        for weight in piece.weights.values():
            weight.add_(piece.all_reduce(count.clone()) if reduces else count)

    wick.calibrate(
        program, batches, [Block], lambda p: count_inputs(p, True), group=world
    )
    with pytest.raises(wick.Error, match=r"with piece\.all_reduce"):
        wick.calibrate(program, batches, [Block], count_inputs, group=world)
    with pytest.raises(wick.Error, match="different batches"):
        wick.calibrate(program, [batches[0] + dist.get_rank()], [Block], group=world)


def inference():
    model = small_llama()
    stage = wick.pipeline_stage(wick.capture(model, (), tokens(2, 4)))
    assert len(list(stage.submod.parameters())) < len(list(model.parameters()))
    schedule = ScheduleGPipe(stage, n_microbatches=2)
    # Only the first microbatch is padded, so the two take different branches.
    for inputs in (tokens(4, 6, padding=2), tokens(4, 6), tokens(3, 9, padding=1)):
        logits = schedule.step(**inputs) if stage.is_first else schedule.step()
        if stage.is_last:
            assert_same(logits, model(**inputs).logits)


def training():
    def forward(self, x, mask):
        x = self.stack.stem(x)
        if x.mean() > 0:
            for block in self.stack.blocks:
                x = block(x, mask)
        else:
            x = self.stack.blocks[2](self.stack.blocks[0](x))
        return x * len(x)

    model = module_of(forward, stack=Stack())
    x, mask, target = torch.randn(8, 4) * 9, torch.rand(8, 1), torch.randn(8, 8)
    loss = nn.functional.mse_loss
    parts = zip(x.split(2), mask.split(2), target.split(2), strict=True)
    torch.stack([loss(model(a, m), y) for a, m, y in parts]).mean().backward()
    expected = {key: p.grad for key, p in model.named_parameters()}
    for kind in (ScheduleGPipe, Schedule1F1B):
        model.zero_grad()
        stage = wick.pipeline_stage(wick.capture(model, (x, mask)), [Block])
        schedule = kind(stage, n_microbatches=4, loss_fn=loss)
        schedule.step(x, mask) if stage.is_first else schedule.step(target=target)
        for key, parameter in stage.submod.model.named_parameters():
            assert_same(parameter.grad, expected[key], 1e-4)


def death_in_calibration():
    def on_piece(piece):
        if piece.rank == 1 and piece.index == 2:
            os._exit(9)
        wick.GPTQ(group_size=4)(piece)

    program, batches = wick.capture(Stack(), torch.ones(2, 4)), torch.randn(4, 2, 4)
    wick.calibrate(program, list(batches), [Block], on_piece, group=dist.group.WORLD)


def death_in_a_pipeline():
    stage = wick.pipeline_stage(wick.capture(Stack(), torch.ones(2, 4)), [Block])
    schedule = ScheduleGPipe(stage, n_microbatches=2)
    schedule.step(torch.ones(4, 4))
    dist.barrier()
    if stage.is_first:
        os._exit(9)
    schedule.step()


if __name__ == "__main__":
    if "RANKS_FILE" in os.environ:
        place = {"rank": int(os.environ["RANK"]), "world_size": 2}
        dist.init_process_group("gloo", f"file://{os.environ['RANKS_FILE']}", **place)
    else:
        dist.init_process_group("gloo")
    for job in sys.argv[1:]:
        torch.manual_seed(0)
        globals()[job]()
        print(f"rank {dist.get_rank()} has done {job}\n", end="", flush=True)
    dist.destroy_process_group()
