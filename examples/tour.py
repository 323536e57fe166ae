"""Captures a model, optimizes it, and runs it without Python."""

import pathlib
import subprocess
import sys
import tempfile

import safetensors.torch
import torch

import wick

HERE = pathlib.Path(__file__).parent
sys.path.insert(0, str(HERE))

import strokes  # noqa: E402


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def run(*command: str | pathlib.Path, folder: str) -> str:
    print("$", pathlib.Path(command[0]).name, *command[1:])
    output = subprocess.check_output(command, cwd=folder, text=True)
    print(output, end="")
    return output


def main(folder: str) -> None:
    step("Capture a model from one 12x12 picture")
    model, args, kwargs = strokes.build()
    program = wick.capture(model, args, kwargs)
    print(f"inputs:  {program.inputs}\noutputs: {program.outputs}")

    step("Optimize and save it")
    fast = program.run_passes("optimize").with_metadata(labels=strokes.LABELS)
    fast.save(f"{folder}/strokes.wick")
    run("wick", "print", "--brief", "strokes.wick", folder=folder)

    step("Run it on five 31x47 pictures, in a process without Python")
    images, _ = strokes.draw(5, 31, 47)
    safetensors.torch.save_file({"images": images}, f"{folder}/in.safetensors")
    call = "wick run strokes.wick -i in.safetensors --arg temperature=3"
    run(*call.split(), "-o", "out.safetensors", folder=folder)
    ours = safetensors.torch.load_file(f"{folder}/out.safetensors")["output.scores"]
    eager = model(images, temperature=3.0)["scores"].detach()
    torch.testing.assert_close(ours, eager)
    print(f"largest difference from eager: {(ours - eager).abs().max():.1e}")

    step("Call it from C++ (examples/classify.cc) on a vertical stroke")
    if run(HERE / "classify", "strokes.wick", folder=folder) != "vertical\n":
        sys.exit("that is the wrong class")

    step("Large pictures take a branch that the example did not")
    run("wick", "explain", "strokes.wick", folder=folder)
    images, _ = strokes.draw(2, 100, 100)
    with torch.no_grad():
        torch.testing.assert_close(fast(images), model(images))
    print("the program still equals eager")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
