"""What check_installs.py runs where wick is installed. It leaves files for C++."""

import argparse
import itertools
import json
import multiprocessing
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy
import torch
from torch import nn
from torch.testing import assert_close


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.GELU())
        self.head = nn.Sequential(nn.GELU(), nn.Linear(8, 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        while x.norm() > 1:
            x = x / 2
        y: torch.Tensor = self.head(self.body(x))
        return y


def build() -> tuple[nn.Module, tuple[torch.Tensor]]:
    torch.manual_seed(0)
    return Model().eval(), (torch.randn(3, 4),)


def deploy() -> None:
    model, example = build()
    x = torch.randn(7, 4) * 50
    assert "wick" not in sys.modules, "PyTorch must find the backend by itself"
    assert_close(torch.compile(model.body, backend="wick")(x), model.body(x))  # type: ignore[arg-type,operator]
    numpy.save("x.npy", x.numpy())
    for command in (
        f"wick capture {__file__}:build -o model.wick",
        "wick opt model.wick -o fast.wick",
        "wick run fast.wick -i x.npy -o y.npy",
    ):
        subprocess.run(command.split(), check=True)
    assert_close(torch.from_numpy(numpy.load("y.npy")), model(x))
    plain = model.get_submodule("body")
    torch.export.save(torch.export.export(plain, (example[0][:1],)), "model.pt2")
    for file, module in (("model.wick", model), ("model.pt2", plain)):
        Path(f"{file}.json").write_text(
            json.dumps([x[0].tolist(), module(x[:1])[0].tolist()])
        )


def infer(
    program: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor
) -> torch.Tensor:
    return program(x).detach()


def use_every_library() -> None:
    """Grouped convolutions run on oneDNN, both in wick and in PyTorch."""
    import wick

    model, x = nn.Conv2d(32, 32, 3, groups=4).eval(), torch.randn(2, 32, 40, 40)
    wick.capture(model, (x,)).run_passes("optimize").save("c.wick")
    program = wick.load("c.wick")
    assert_close(program(x), model(x))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_close(pool.apply_async(infer, (program, x)).get(120), model(x))
    mapped = set(re.findall(r"/\S+\.so\S*", Path("/proc/self/maps").read_text()))
    pools = [path for path in mapped if re.search(r"/lib(g|i)?omp", path)]
    assert len(pools) == 1, pools
    assert not [path for path in mapped if "/envs/libraries-" in path]


def use_onnx() -> None:
    import onnx
    import onnxruntime

    x, y = (onnx.helper.make_tensor_value_info(name, 1, [1]) for name in "xy")
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Neg", "x", "y")], "g", [x], [y]
    )
    model = onnx.helper.make_model(
        graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)]
    )
    onnx.checker.check_model(model)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert session.run(None, {"x": numpy.ones(1, "f4")})[0] == -1


def import_in_each_order(peers: list[str]) -> None:
    """With RTLD_GLOBAL too, under which each library sees all the others' symbols."""
    orders = list(itertools.permutations(["wick", *peers]))
    runs = [(order, "LOCAL") for order in orders] + [
        (orders[0], "GLOBAL"),
        (orders[-1], "GLOBAL"),
    ]
    for order, scope in runs:
        code = (
            f"import os, sys; sys.setdlopenflags(os.RTLD_NOW | os.RTLD_{scope}); "
            f"import {', '.join(order)}, main_job; "
            "main_job.use_every_library(); main_job.use_onnx()"
        )
        subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--beside", nargs="*")
    if peers := parser.parse_args().beside:
        import_in_each_order(peers)
    else:
        deploy()
        use_every_library()
