"""Calls that are ended, saves that fail, and passes that break."""

import asyncio
import os
import pathlib
import re
import resource
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from checks import assert_same, line_of, module_of
from torch import nn

import wick

ENDLESS, BRIEF = torch.tensor([float("inf")]), torch.tensor([40.0])


class Shrink(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        while x.sum() > 1:
            x = x / 2
        self.calls += 1
        return x


FORMS = {
    "program": lambda program: program,
    "optimized": lambda program: program.run_passes("optimize"),
    "tree": wick.unflatten,
}


@pytest.fixture(params=FORMS)
def shrink(request):
    return FORMS[request.param](wick.capture(Shrink(), (BRIEF,)))


def test_a_deadline_ends_an_endless_loop(shrink):
    with (
        wick.Deadline(0.05),
        pytest.raises(wick.DeadlineError, match="faults_test") as caught,
    ):
        shrink(ENDLESS)
    assert isinstance(caught.value, TimeoutError)
    assert_same(shrink(BRIEF), Shrink()(BRIEF))


def test_another_thread_cancels(shrink):
    with wick.Deadline() as deadline:
        assert_same(shrink(BRIEF), Shrink()(BRIEF))
        threading.Timer(0.05, deadline.cancel).start()
        with pytest.raises(wick.CancelledError):
            shrink(ENDLESS)
    assert_same(shrink(BRIEF), Shrink()(BRIEF))


def test_ctrl_c_ends_an_endless_loop(shrink):
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        shrink(ENDLESS)
    assert_same(shrink(BRIEF), Shrink()(BRIEF))


def test_a_deadline_ends_a_loop_that_sizes_decide():
    def forward(x, turns):
        for _ in range(turns):
            x = x.tanh()
        return x

    program = wick.capture(module_of(forward), (torch.ones(64), 3)).run_passes(
        "optimize"
    )
    with wick.Deadline(0.05), pytest.raises(wick.DeadlineError):
        program(torch.ones(64), 2**62)


def test_deadlines_nest_and_follow_asyncio():
    program = wick.capture(Shrink(), (BRIEF,))

    async def serve():
        with wick.Deadline(0.05), wick.Deadline(1e6):
            await asyncio.to_thread(program, ENDLESS)

    with pytest.raises(wick.DeadlineError):
        asyncio.run(serve())
    assert program.state == {"calls": 0}


def test_a_deadline_ends_what_calls_programs():
    compiled = wick.compile(Shrink())
    with wick.Deadline(0):
        program = wick.capture(Shrink(), (BRIEF,))  # Its own checks are left alone.
    compiled(BRIEF)
    for work in (
        lambda: compiled(ENDLESS),
        lambda: program.analyze("profile", (ENDLESS,)),
        lambda: wick.diff(program, program, (ENDLESS,)),
    ):
        with wick.Deadline(0.05), pytest.raises(wick.DeadlineError):
            work()


def test_the_command_has_a_timeout():
    wick.capture(Shrink(), (BRIEF,)).save("m.wick")
    np.save("x.npy", ENDLESS.numpy())
    done = subprocess.run(
        ["wick", "run", "m.wick", "-i", "x.npy", "--timeout", "0.05"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "has passed its deadline" in done.stderr


@pytest.mark.parametrize("pipeline", ["none", "optimize"])
def test_a_failed_call_names_its_place_and_keeps_only_writes_in_place(pipeline):
    def forward(self, x, index):
        self.seen.add_(1)
        self.calls += 1
        return self.table(index) + x

    model = module_of(forward, table=nn.Embedding(3, 1), seen=torch.zeros(()), calls=0)
    program = wick.capture(model, (BRIEF, torch.tensor([1]))).run_passes(pipeline)
    with pytest.raises(wick.InputError) as caught:
        program(BRIEF, torch.tensor([3]))
    assert line_of(forward, "self.table") in str(caught.value)
    assert "in self.table" in str(caught.value)
    assert program.state == {"seen": 1, "calls": 0}


SAVER = """
import os, signal, torch, wick
program = wick.capture(torch.nn.Linear(512, 512), (torch.ones(1, 512),))
signal.signal(signal.SIGXFSZ, signal.{})
program.save("m.wick")
"""


@pytest.mark.parametrize(
    ("handler", "status"), [("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 1)]
)
def test_a_kill_or_a_full_disk_leaves_the_old_file(handler, status):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    wick.capture(nn.Linear(3, 2), (torch.ones(1, 3),)).save("m.wick")
    old = pathlib.Path("m.wick").read_bytes()
    done = subprocess.run(
        [sys.executable, "-Bc", SAVER.format(handler)],
        preexec_fn=limit,
        capture_output=True,
    )
    assert done.returncode == status, done.stderr
    assert pathlib.Path("m.wick").read_bytes() == old
    assert status < 0 or b"cannot write 'm.wick'" in done.stderr
    assert status < 0 or os.listdir() == ["m.wick"]


def test_saving_over_a_mapped_file_is_safe():
    first, x = nn.Linear(512, 512), torch.ones(1, 512)
    wick.capture(first, (x,)).save("m.wick")
    running = wick.load("m.wick")
    wick.capture(nn.ReLU(), (x,)).save("m.wick")
    assert_same(running(x), first(x))
    running.save("m.wick")
    assert_same(wick.load("m.wick")(x), first(x))


def test_a_failed_pass_leaves_its_replay():
    program = wick.capture(
        nn.Sequential(nn.Linear(3, 3), nn.Dropout()).eval(), (torch.ones(1, 3),)
    )
    pipeline = """steps { fixed_point { max_rounds: 1
        steps { pass: "remove_dropout" options { [wick.remove_dropout] { all: true } } }
    } }"""
    with pytest.raises(wick.Error, match="no fixed point") as caught:
        program.run_passes(pipeline)
    message, line = str(caught.value).split("\n  replay: ")
    with pytest.raises(wick.Error, match=re.escape(message)):
        eval(line)
    assert "all: true" in pathlib.Path(re.findall(r'[^"]+txtpb', line)[0]).read_text()

    def fail(command):
        return subprocess.run(
            command, shell=True, capture_output=True, text=True
        ).stderr.split("\n  replay: ")

    program.save("m.wick")
    first, command = fail(
        f"wick opt m.wick -o o.wick --dump-dir 'a b' --pipeline '{pipeline}'"
    )
    assert fail(command)[0] == first == f"error: {message}"


def test_a_replay_goes_to_the_dump_folder():
    @wick.register_pass
    def stumble(program, over: str = ""):
        raise KeyError(over)

    program = wick.capture(nn.Linear(3, 3), (torch.ones(1, 3),))
    pipeline = 'steps { pass: "stumble" options { [wick.stumble] { over: "x" } } }'
    with pytest.raises(wick.Error, match=r'replay: wick.load\("my dumps/replay'):
        program.run_passes(pipeline, dump_dir="my dumps")
    with pytest.raises(wick.Error, match="'stumble' failed: KeyError: 'x'"):
        wick.load("my dumps/replay.wick").run_passes(
            "my dumps/replay.txtpb", dump_dir="d"
        )
