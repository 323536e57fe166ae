"""Times greedy decoding on a Llama of 135M parameters, beside transformers' own.

wick runs the same `generate()`, captured from a shorter prompt.
"""

import argparse
import statistics
from typing import Any

import torch
import transformers
from compare import SMOLLM, seconds

import wick


class Generate(torch.nn.Module):
    def __init__(self, model: Any, tokens: int) -> None:
        super().__init__()
        self.model, self.tokens = model, tokens

    def forward(self, input_ids: torch.Tensor) -> Any:
        return self.model.generate(
            input_ids, do_sample=False, max_new_tokens=self.tokens, eos_token_id=None
        )


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--prompt", type=int, default=16, help="its length")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pipelines", default="optimize")
    options = parser.parse_args()
    transformers.logging.set_verbosity(transformers.logging.ERROR)
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMOLLM))
    generate = Generate(model, options.tokens).eval()
    program = wick.capture(generate, (torch.randint(1000, (1, 4)),))
    tools: dict[str, Any] = {"transformers": generate}
    for pipeline in options.pipelines.split(","):
        tools[f"wick {pipeline}"] = program.run_passes(pipeline)

    prompt = torch.randint(1000, (1, options.prompt))
    tokens = {name: run(prompt) for name, run in tools.items()}
    samples: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(options.rounds):
        for name, run in tools.items():
            samples[name].append(seconds(run, prompt))
    rates = {n: options.tokens / statistics.median(s) for n, s in samples.items()}
    print(f"{'':16}{'tokens/s':>10}{'ratio':>8}  tokens")
    for name, rate in rates.items():
        is_same = torch.equal(tokens[name], tokens["transformers"])
        verdict = "the same" if is_same else "others"
        print(f"{name:16}{rate:10.1f}{rate / rates['transformers']:8.2f}  {verdict}")


if __name__ == "__main__":
    main()
