"""Two gloo ranks on loopback. ranks_job.py has what they do."""

import os
import pathlib
import socket
import subprocess
import sys

import pytest

JOB = str(pathlib.Path(__file__).with_name("ranks_job.py"))
ENVIRONMENT = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
PATIENCE = 280  # Seconds, after which a run counts as hung.


def test_two_ranks_under_torchrun_give_what_one_does():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    jobs = ["calibration", "disagreement", "inference", "training"]
    torchrun = [sys.executable, "-B", "-m", "torch.distributed.run"]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*torchrun, *options, JOB, *jobs]
    output = subprocess.check_output(command, env=ENVIRONMENT, timeout=PATIENCE)
    done = {f"rank {rank} has done {job}" for rank in (0, 1) for job in jobs}
    assert done <= set(output.decode().splitlines())


@pytest.mark.parametrize("job", ["death_in_calibration", "death_in_a_pipeline"])
def test_a_rank_that_dies_ends_the_other_with_an_error(job, tmp_path):
    """Without torchrun, which would end the other rank itself."""
    ranks = [
        subprocess.Popen(
            [sys.executable, "-B", JOB, job],
            env=ENVIRONMENT | {"RANK": rank, "RANKS_FILE": str(tmp_path / "store")},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        errors = [rank.communicate(timeout=PATIENCE)[1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert sorted(rank.returncode for rank in ranks) == [1, 9]
    assert "another rank has stopped" in "".join(errors)
