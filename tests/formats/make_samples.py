"""Writes the samples of a new format version: make_samples.py FOLDER.

Each is a program, and a safetensors file with the inputs of its calls and eager's
results. Those of a released version are never written again.
"""

import linecache
import pathlib
import sys

import safetensors.torch
import torch

import wick

# From text, so that the files name no folder of this machine.
MODELS = """
import torch
from torch import nn

class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(4, 4, 3, padding=1), nn.BatchNorm1d(4)
        self.first, self.tied = nn.Linear(4, 4), nn.Linear(4, 4)
        self.tied.weight = self.first.weight

    def forward(self, x):
        y = self.norm(self.conv(x.T[None])).relu()[0].T
        return self.tied(self.first(y).tanh())

class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
        self.rows = []

    def forward(self, x):
        if x.shape[1] != 4:
            raise ValueError(f"{x.shape[1]} columns")
        while x.abs().max() > 1:
            x = x / 2
        self.total += x.sum(0) if x.sum() > 0 else -1
        self.rows.append(x.mean(0))
        return torch.stack(self.rows) + self.total

class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return -gradient

class Modes(nn.Module):
    def forward(self, x):
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            y = torch.ones(2, 2) @ torch.ones(2, 2)
        z = (x.double() * (1 + 2j)).abs().float()
        return Reversed.apply(x) + y.sum() + z
"""
QUANTIZE = """
steps { pass: "quantize" options { [wick.quantize] {
    default { weight { integer { bits: 8 } } } } } }
steps { pass: "prune" options { [wick.prune] {
    default { weight { sparsity: 0.5 } } } } }
"""
SAMPLES = {
    "layers": ("Layers", "none"),
    "optimized": ("Layers", "optimize"),
    "unflattened": ("Layers", "unflatten"),
    "int8": ("Layers", "int8"),
    "compressed": ("Layers", QUANTIZE),
    "flow": ("Flow", "none"),
    "modes": ("Modes", "none"),
}


def main():
    folder, classes = pathlib.Path(sys.argv[1]), {"__name__": "models"}
    folder.mkdir()
    linecache.cache["models.py"] = (
        len(MODELS),
        None,
        MODELS.splitlines(True),
        "models.py",
    )
    exec(compile(MODELS, "models.py", "exec"), classes)
    for name, (kind, pipeline) in SAMPLES.items():
        torch.manual_seed(0)
        model = classes[kind]().eval()
        program = wick.capture(model, (torch.randn(3, 4),)).run_passes(pipeline)
        program.with_metadata(name=name).save(folder / f"{name}.wick")
        # These change the results on purpose, so eager cannot tell them.
        reference = program if name in ("int8", "compressed") else model
        tensors = {}
        for call, rows in enumerate((5, 2)):
            tensors[f"x{call}"] = x = torch.randn(rows, 4) * 3
            tensors[f"y{call}"] = reference(x).detach().contiguous()
        safetensors.torch.save_file(tensors, folder / f"{name}.safetensors")


if __name__ == "__main__":
    main()
