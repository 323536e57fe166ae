"""Measures how capture and `optimize` grow with the number of a model's layers."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import wick

Case = tuple[nn.Module, Tensor]
WIDTH = 32


def mlp(layers: int) -> Case:
    parts = [(nn.Linear(WIDTH, WIDTH), nn.ReLU()) for _ in range(layers)]
    return nn.Sequential(*sum(parts, ())), torch.randn(2, WIDTH)


def convolutions(layers: int) -> Case:
    parts = [
        (nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU())
        for _ in range(layers)
    ]
    return nn.Sequential(*sum(parts, ())), torch.randn(2, WIDTH, 8, 8)


def transformer(model_class: Any, layers: int, **options: int) -> Case:
    config = model_class.config_class(
        vocab_size=100,
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_attention_heads=4,
        num_hidden_layers=layers,
        use_cache=False,
        **options,
    )
    return model_class(config), torch.randint(100, (2, 8))


MODELS: dict[str, Callable[[int], Case]] = {
    "mlp": mlp,
    "convolutions": convolutions,
    "bert": lambda layers: transformer(transformers.BertModel, layers),
    "llama": lambda layers: transformer(
        transformers.LlamaForCausalLM, layers, num_key_value_heads=2
    ),
}


def measure(model: nn.Module, example: Tensor) -> tuple[float, float]:
    """The CPU seconds of capture and of `optimize`."""
    start = time.process_time()
    program = wick.capture(model.eval(), (example,))
    captured = time.process_time()
    program.run_passes("optimize")
    return captured - start, time.process_time() - captured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--layers", type=int, default=8, help="and ten times as many")
    parser.add_argument("--rounds", type=int, default=3, help="the fastest counts")
    options = parser.parse_args()
    torch.set_num_threads(1)  # Waiting threads would count as CPU time.
    depths = options.layers, 10 * options.layers
    print(f"CPU time at {depths[0]} and {depths[1]} layers")
    for name in options.models.split(","):
        torch.manual_seed(0)
        build = MODELS[name]
        measure(*build(1))  # Loads and rewrites what any depth needs.
        rounds = [
            [measure(*build(depth)) for depth in depths] for _ in range(options.rounds)
        ]
        for index, step in enumerate(("capture", "optimize")):
            shallow, deep = (min(times[i][index] for times in rounds) for i in (0, 1))
            print(
                f"{name:13}{step:9}{shallow * 1e3:8.1f} ms{deep * 1e3:9.1f} ms"
                f"{deep / shallow:7.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
