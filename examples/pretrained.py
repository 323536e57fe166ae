"""Deploys three pretrained models, and compares `wick run` with eager at other sizes.

Usage: pretrained.py [FOLDER], where FOLDER keeps the .wick files.
"""

import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import safetensors.torch
import timm
import torch
import transformers

import wick

Inputs = dict[str, torch.Tensor]

TEXT = (
    "A compiler reads a program in one language and writes it in another, and it is "
    "trusted only as long as the two programs do the same for every input, however "
    "large or small, and whether or not its authors had thought of that input."
)


class Deployment(NamedTuple):
    name: str
    model: torch.nn.Module
    make_inputs: Callable[..., Inputs]
    sizes: list[tuple[int, ...]]  # The first is the example's.


def image(batch: int, height: int, width: int) -> Inputs:
    return {"x": torch.randn(batch, 3, height, width)}


def text_model(name: str, kind: type[transformers.AutoModel]) -> Deployment:
    ids = transformers.AutoTokenizer.from_pretrained(name)(TEXT)["input_ids"]

    def sentences(batch: int, length: int, padding: int = 0) -> Inputs:
        """Each row ends in `padding` more masked tokens than the one before."""
        rows = torch.tensor([ids[row : row + length] for row in range(batch)])
        mask = torch.arange(length) < length - padding * torch.arange(batch)[:, None]
        return {"input_ids": rows * mask, "attention_mask": mask.long()}

    model = kind.from_pretrained(name, use_cache=False)
    sizes: list[tuple[int, ...]] = [
        (1, 8),
        (1, 1),
        (4, 1),
        (3, 17),
        (2, 9, 8),
        (8, 40, 5),
    ]
    return Deployment(name, model, sentences, sizes)


def deployments() -> Iterator[Deployment]:
    name = "timm/resnet50.a1_in1k"
    model = timm.create_model(f"hf-hub:{name}", pretrained=True)
    sizes: list[tuple[int, ...]] = [
        (1, 224, 224),
        (4, 224, 224),
        (2, 161, 288),
        (1, 64, 33),
    ]
    yield Deployment(name, model, image, sizes)
    yield text_model("sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel)
    yield text_model("distilbert/distilgpt2", transformers.AutoModelForCausalLM)


def run_without_python(program: pathlib.Path, inputs: Inputs) -> Inputs:
    with tempfile.TemporaryDirectory() as scratch:
        given, got = f"{scratch}/in.safetensors", f"{scratch}/out.safetensors"
        safetensors.torch.save_file(inputs, given)
        subprocess.run(["wick", "run", program, "-i", given, "-o", got], check=True)
        return safetensors.torch.load_file(got)


def relative_error(
    ours: Inputs, eager: torch.Tensor | Mapping[str, torch.Tensor]
) -> float:
    if isinstance(eager, torch.Tensor):
        named = {"output": eager}
    else:
        named = {f"output.{key}": value for key, value in eager.items()}
    if {k: v.shape for k, v in ours.items()} != {k: v.shape for k, v in named.items()}:
        return float("inf")
    errors = [(ours[k] - v).abs().max() / v.abs().max() for k, v in named.items()]
    return float(torch.stack(errors).max())


@torch.no_grad()
def main(folder: pathlib.Path) -> int:
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name, model, make_inputs, (example, *others) in deployments():
        path = folder / f"{name.partition('/')[2]}.wick"
        program = wick.capture(model.eval(), (), make_inputs(*example))
        program.run_passes("optimize").save(path)
        print(f"{name}: captured at {example}, {path.stat().st_size / 1e6:.0f} MB")
        for sizes in others:
            inputs = make_inputs(*sizes)
            error = relative_error(run_without_python(path, inputs), model(**inputs))
            matches = error < 1e-4
            failures += not matches
            verdict = "matches" if matches else "DIFFERS FROM"
            print(f"  {sizes}: {verdict} eager, relative error {error:.1e}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as default_folder:
        sys.exit(main(pathlib.Path(sys.argv[1] if sys.argv[1:] else default_folder)))
