"""Quantizes a pretrained language model with GPTQ, and reports its perplexity.

The model is built without weights, and its checkpoint is mapped a layer at a time.
Under torchrun, the ranks share the batches.
"""

import argparse
import math
import os
import pathlib
from pydoc_data.topics import topics

import huggingface_hub
import torch
import torch.distributed as dist
import transformers

import wick


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="name or folder")
    add("--text", type=pathlib.Path, help="a file; without it, Python's help topics")
    add("--bits", type=int, default=4, help="of each weight")
    add("--group-size", type=int, default=64, help="inputs that share a scale")
    add("--length", type=int, default=256, help="tokens in a sample")
    add("--samples", type=int, default=32, help="to calibrate on, and as many to test")
    add("--output", type=pathlib.Path, help="a folder for the packed model")
    add("--checkpoint", type=pathlib.Path, help="a folder from which a run can resume")
    return parser.parse_args()


def read_samples(
    folder: str, options: argparse.Namespace
) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """Batches from the text's first half, and from its second."""
    text = options.text.read_text() if options.text else "\n\n".join(topics.values())
    # The help topics quote each other, and no paragraph may be in both halves.
    text = "\n\n".join(dict.fromkeys(text.split("\n\n")))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor(tokenizer(text, verbose=False).input_ids)
    if len(ids) < 2 * options.length:
        raise SystemExit(
            f"error: the text has {len(ids)} tokens, and two samples need "
            f"{2 * options.length}; give a longer one, or lower --length"
        )

    def spread_over(half: torch.Tensor) -> list[torch.Tensor]:
        rows = half.unfold(0, options.length, options.length)
        step = max(1, len(rows) // options.samples)
        return list(rows[::step][: options.samples].split(4))

    return spread_over(ids[: len(ids) // 2]), spread_over(ids[len(ids) // 2 :])


def capture_checkpoint(folder: str) -> wick.Program:
    config = transformers.AutoConfig.from_pretrained(folder)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype="float32")
    return wick.capture(model.eval(), input_names=["input_ids"]).with_weights(folder)


@torch.no_grad()
def perplexity(program: wick.Program, batches: list[torch.Tensor]) -> float:
    losses = [
        torch.nn.functional.cross_entropy(logits[:-1], ids[1:])
        for batch in batches
        for logits, ids in zip(program(batch).logits, batch, strict=True)
    ]
    return math.exp(torch.stack(losses).mean())


def main() -> None:
    options = read_options()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    folder = options.model
    if not os.path.isdir(folder):
        wanted = ["*.json", "*.safetensors", "*.txt", "*.model"]
        folder = huggingface_hub.snapshot_download(folder, allow_patterns=wanted)
    calibration, test = read_samples(folder, options)
    original = capture_checkpoint(folder)

    grid = options.bits, options.group_size
    plain = wick.calibrate(
        original, calibration[:1], on_piece=wick.RoundToNearest(*grid)
    )
    gptq = wick.calibrate(
        original,
        calibration,
        on_piece=wick.GPTQ(*grid),
        checkpoint=options.checkpoint,
        group=dist.group.WORLD,
    )
    if dist.is_initialized():
        is_first = dist.get_rank() == 0
        dist.destroy_process_group()
        if not is_first:
            return

    print(f"Perplexity on {sum(map(torch.numel, test))} tokens that GPTQ has not seen")
    programs = {"original": original, "plain rounding": plain, "GPTQ": gptq}
    for name, program in programs.items():
        print(f"  {name:16}{perplexity(program, test):8.2f}", flush=True)
    if options.output:
        gptq.save_weights(options.output, packed=True)
        transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(
            options.output
        )
        print(f"transformers can load the packed model from {options.output}")


if __name__ == "__main__":
    try:
        main()
    except (wick.Error, OSError) as error:
        raise SystemExit(f"error: {error}") from None
