"""Captures transformers' own `generate()` for three pretrained models, each as one
file, and compares the tokens of `wick run` with Python's on other inputs.

Usage: generate.py [--folder FOLDER] [MODEL...]
"""

import argparse
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import safetensors.torch
import torch
import transformers

import wick

Inputs = dict[str, Any]

# The first batch of each list is the example.
PROMPTS = [
    ["A compiler is a program that"],
    ["Once upon a time", "The weather in the mountains changes quickly, so"],
    ["Hello"],
    ["One, two,", "The capital of France is", "def add(a, b):", "It was late. He"],
]
TASKS = [
    ["translate English to German: The house is small."],
    ["translate English to French: Good morning.", "cola sentence: He run fast."],
    ["summarize: The river rose all night, and by morning the bridge was closed."],
    ["translate English to German: " + text for text in ("No.", "I like tea.", "Go")],
]


class Task(NamedTuple):
    model: Any
    batches: list[Inputs]
    options: Inputs  # For `generate`; they are fixed in the program.
    tokenizer: Any


def continuation(name: str) -> Task:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batches = [dict(tokenizer(b, padding=True, return_tensors="pt")) for b in PROMPTS]
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    options = {
        "eos_token_id": tokenizer.convert_tokens_to_ids("."),
        "pad_token_id": tokenizer.eos_token_id,
        "max_new_tokens": 24,
    }
    return Task(model, batches, options, tokenizer)


def translation(name: str) -> Task:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batches = [dict(tokenizer(b, padding=True, return_tensors="pt")) for b in TASKS]
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    return Task(model, batches, {"max_new_tokens": 24}, tokenizer)


def vowels(seconds: float, rate: int) -> Any:
    """A buzz whose overtones wander, in which a model hears one thing or another."""
    times = torch.arange(int(seconds * rate)) / rate
    pitch = 100 + 80 * torch.rand(())
    formants = 300 + 1500 * torch.rand(int(seconds * 4) + 1, 2)
    formants = formants[(times * 4).long()]
    sound = torch.zeros_like(times)
    for overtone in pitch * torch.arange(1, 25):
        gain = (1 / (1 + ((overtone - formants) / 90) ** 2)).sum(1)
        sound += gain * torch.sin(2 * torch.pi * overtone * times)
    return (0.1 * sound * torch.sin(4 * torch.pi * times).abs()).numpy()


def transcription(name: str) -> Task:
    processor = transformers.AutoProcessor.from_pretrained(name)
    rate = processor.feature_extractor.sampling_rate
    batches = [
        dict(
            processor(
                [vowels(s, rate) for s in b], sampling_rate=rate, return_tensors="pt"
            )
        )
        for b in ([2.0], [1.0, 4.0], [0.5], [3.0, 1.5, 6.0])
    ]
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    options = {"language": "en", "task": "transcribe", "max_new_tokens": 24}
    return Task(model, batches, options, processor.tokenizer)


MODELS: dict[str, Callable[[str], Task]] = {
    "distilbert/distilgpt2": continuation,
    "google-t5/t5-small": translation,
    "openai/whisper-tiny": transcription,
}


class Generate(torch.nn.Module):
    """Fixes the options of `generate`."""

    def __init__(self, model: Any, options: Inputs) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, **inputs: torch.Tensor) -> Any:
        return self.model.generate(**inputs, **self.options)


def run_without_python(program: pathlib.Path, inputs: Inputs) -> torch.Tensor:
    with tempfile.TemporaryDirectory() as scratch:
        given, got = f"{scratch}/in.safetensors", f"{scratch}/out.safetensors"
        safetensors.torch.save_file(inputs, given)
        subprocess.run(["wick", "run", program, "-i", given, "-o", got], check=True)
        return safetensors.torch.load_file(got)["output"]


@torch.no_grad()
def count_failures(name: str, folder: pathlib.Path) -> int:
    torch.manual_seed(0)
    model, (example, *others), options, tokenizer = MODELS[name](name)
    generate = Generate(model, options).eval()
    start = time.process_time()
    program = wick.capture(generate, (), example)
    print(f"{name}: captured in {time.process_time() - start:.0f} CPU seconds")
    path = folder / f"{name.partition('/')[2]}.wick"
    program.run_passes("optimize").save(path)
    failures = 0
    for inputs in others:
        tokens = run_without_python(path, inputs)
        is_same = torch.equal(tokens, generate(**inputs))
        failures += not is_same
        verdict = "the same as" if is_same else "NOT THE SAME AS"
        print(f"  {tuple(tokens.shape)} tokens, {verdict} Python's")
        for text in tokenizer.batch_decode(tokens, skip_special_tokens=True):
            print(f"    {text!r}", flush=True)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--folder", type=pathlib.Path, help="keeps the .wick files")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - MODELS.keys():
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    transformers.logging.set_verbosity(transformers.logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or pathlib.Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        failures = [count_failures(name, folder) for name in arguments.models or MODELS]
    return int(any(failures))


if __name__ == "__main__":
    sys.exit(main())
