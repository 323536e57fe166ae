"""Compares a program's gradients with eager's on conformance cases.

Each case is captured from its first input. The program, its file and the result of
`cleanup` are then called on every input in order, each beside an eager twin.

Usage: gradients.py [--train] PATH...
"""

import argparse
import copy
import pathlib
import sys
import tempfile
import warnings

import torch
from torch.utils import _pytree as pytree

import wick

sys.path.insert(0, str(pathlib.Path(__file__).parent))
import run as harness


def through_a_file(program):
    with tempfile.TemporaryDirectory() as folder:
        program.save(f"{folder}/model.wick")
        return wick.load(f"{folder}/model.wick")


def is_floating(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def gradients_of(function, example):
    """By the name of the parameter, the input or the output, on one call."""
    sources = dict(function.named_parameters())

    def watch(leaf):
        if not is_floating(leaf):
            return leaf
        source = sources[f"input {len(sources)}"] = leaf.clone().requires_grad_()
        return source.clone()  # The model may write to it.

    args, kwargs = pytree.tree_map(watch, copy.deepcopy(example))
    outputs = harness.leaves(harness.seeded(function, *args, **kwargs), "output")
    outputs = {k: x for k, x in outputs.items() if is_floating(x) and x.requires_grad}
    sources = {name: x for name, x in sources.items() if x.requires_grad}
    if not outputs:
        return {}
    tensors = [outputs[name] for name in sorted(outputs)]
    gradients = torch.autograd.grad(
        tensors,
        list(sources.values()),
        [3 * harness.seeded(torch.randn, x.shape).to(x) for x in tensors],
        retain_graph=True,  # State may carry it into the next call.
        allow_unused=True,
    )
    return outputs | dict(zip(sources, gradients, strict=True))


def without_noise(ours, theirs):
    """Some gradients are zero but for rounding, as that of a bias before a softmax."""
    sizes = {
        name: max(x.abs().max().item(), ours[name].abs().max().item())
        for name, x in theirs.items()
        if x is not None and x.numel() and ours.get(name) is not None
    }
    largest = max((x for k, x in sizes.items() if "output" not in k), default=0)
    noise = {k for k, x in sizes.items() if "output" not in k and x < 1e-6 * largest}
    return [
        {k: x for k, x in side.items() if k not in noise} for side in (ours, theirs)
    ]


def build(case, is_training):
    model = harness.seeded(case.build)
    return model.train() if is_training else model


def compare(function, eager, inputs, label):
    """Returns how many gradients were equal."""
    count = 0
    for index, example in enumerate(inputs):
        try:
            theirs = gradients_of(eager, example)
        except Exception as error:
            try:
                gradients_of(function, example)
            except Exception:
                print(f"{label}, input {index}: it fails, as does eager: {error}")
                continue
            raise harness.Mismatch(f"{label}, input {index}: eager: {error}") from None
        ours, theirs = without_noise(gradients_of(function, example), theirs)
        harness.compare(ours, theirs, f"{label} {index}")
        count += sum(x is not None and "output" not in k for k, x in theirs.items())
    return count


def check(path, is_training):
    case = harness.load_case(path)
    inputs, model = harness.seeded(case.inputs), build(case, is_training)
    program = harness.seeded(wick.capture, model, *copy.deepcopy(inputs[0]))
    variants = {
        "captured": program,
        "loaded": through_a_file(program),
        "cleaned": program.run_passes("cleanup"),
    }
    return sum(
        compare(variant, build(case, is_training), inputs, label)
        for label, variant in variants.items()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=pathlib.Path)
    parser.add_argument("--train", action="store_true", help="call train() first")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    files = [
        file
        for path in options.paths
        for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])
    ]
    failures = total = 0
    for file in files:
        try:
            total += (count := check(file, options.train))
            verdict = f"{count} gradients are equal"
        except Exception as error:
            failures += 1
            kind = "WRONG" if isinstance(error, harness.Mismatch) else "FAILED"
            verdict = f"{kind}: {error}"
        print(f"{file.parent.name + '/' + file.stem:44}{verdict}", flush=True)
    print(f"{len(files) - failures}/{len(files)} pass, on {total} gradients")
    return int(failures > 0 or total == 0)


if __name__ == "__main__":
    sys.exit(main())
