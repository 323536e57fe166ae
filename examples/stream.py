"""Captures a language model as `prefill` and `step`, and streams its tokens from C++.

Usage: stream.py [--tiny] [PROMPT]
"""

import argparse
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

import torch
import transformers

import wick

COUNT = 24


class Chat(torch.nn.Module):
    """Keeps the model's key-value cache, which becomes the program's state."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.cache = None

    def prefill(self, ids: torch.Tensor) -> torch.Tensor:
        self.cache = None
        return self.step(ids)

    def step(self, ids: torch.Tensor) -> torch.Tensor:
        output = self.model(ids, past_key_values=self.cache, use_cache=True)
        self.cache = output.past_key_values
        logits: torch.Tensor = output.logits[:, -1:]
        return logits.argmax(-1)


def pretrained(prompt: str) -> tuple[Any, list[int], list[str]]:
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    pieces = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    return model, tokenizer(prompt)["input_ids"], pieces


def untrained(prompt: str) -> tuple[Any, list[int], list[str]]:
    """A model of the letters a to z, which needs no download."""
    config = transformers.AutoConfig.for_model(
        "llama",
        vocab_size=26,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.3,
    )
    pieces = [chr(ord("a") + token) for token in range(26)]
    ids = [pieces.index(letter) for letter in prompt.lower() if letter in pieces]
    return transformers.AutoModelForCausalLM.from_config(config), ids, pieces


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best part of a long walk is")
    parser.add_argument("--tiny", action="store_true", help="use an untrained model")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model, ids, pieces = (untrained if arguments.tiny else pretrained)(arguments.prompt)
    chat = Chat(model).eval()

    examples = {"prefill": torch.tensor([[5, 6, 7]]), "step": torch.tensor([[8]])}
    program = wick.capture(chat, methods=examples).with_metadata(pieces=pieces)
    with tempfile.TemporaryDirectory() as folder:
        program.run_passes("optimize").save(f"{folder}/chat.wick")
        binary = pathlib.Path(__file__).with_name("stream_tokens")
        command = [str(binary), f"{folder}/chat.wick", *map(str, [COUNT, *ids])]
        print(arguments.prompt, end="", flush=True)
        streamed = ""
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            while child.stdout and (letter := child.stdout.read(1)):
                streamed += letter
                print(letter, end="", flush=True)

    tokens = [chat.prefill(torch.tensor([ids]))]
    while len(tokens) < COUNT:
        tokens.append(chat.step(tokens[-1]))
    is_same = streamed == "".join(pieces[token] for token in tokens)
    print(f"\nThe C++ program's tokens {'are' if is_same else 'ARE NOT'} Python's.")
    return int(not is_same)


if __name__ == "__main__":
    sys.exit(main())
