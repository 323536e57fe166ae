"""Measures the peak memory of GPTQ, from a checkpoint on disk to the packed one.

The checkpoint is a Llama with random bf16 weights, and as many layers as its size asks.
"""

import argparse
import json
import math
import pathlib
import re
import subprocess
import sys
import tempfile

import safetensors.torch
import torch
import transformers

import wick

WIDTHS = {
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "vocab_size": 32000,
}
SHARD_BYTES = 500_000_000


def without_weights(config: transformers.PretrainedConfig) -> torch.nn.Module:
    with torch.device("meta"):
        model: torch.nn.Module = transformers.AutoModelForCausalLM.from_config(config)
    return model.eval()


def shapes_of(layers: int) -> tuple[transformers.LlamaConfig, dict[str, torch.Tensor]]:
    config = transformers.LlamaConfig(
        num_hidden_layers=layers, dtype="bfloat16", **WIDTHS
    )
    return config, without_weights(config).state_dict()


def write_checkpoint(folder: pathlib.Path, size: float) -> None:
    one, two = (sum(x.nbytes for x in shapes_of(n)[1].values()) for n in (1, 2))
    config, shapes = shapes_of(max(1, 1 + math.ceil((size - one) / (two - one))))
    config.save_pretrained(folder)
    files, written = {}, 0
    for key, tensor in shapes.items():
        files[key] = f"model-{written // SHARD_BYTES:05}.safetensors"
        written += tensor.nbytes
    for file in set(files.values()):
        shard = {
            key: torch.empty_like(x, device="cpu").normal_(x.dim() == 1, 0.02)
            for key, x in shapes.items()
            if files[key] == file
        }
        safetensors.torch.save_file(shard, folder / file)
    index = json.dumps({"metadata": {}, "weight_map": files})
    (folder / "model.safetensors.index.json").write_text(index)


def report_peak(step: str) -> None:
    """This is the process's own mark; `ru_maxrss` would start from its parent's."""
    status = pathlib.Path("/proc/self/status").read_text()
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", status)
    print(f"{'peak after ' + step:26}{int(kilobytes) * 1024 / 1e9:6.2f} GB", flush=True)


def compress(source: pathlib.Path, target: pathlib.Path, samples: int) -> None:
    model = without_weights(transformers.AutoConfig.from_pretrained(source))
    report_peak("imports")
    names = ["input_ids", "attention_mask"]
    program = wick.capture(model, input_names=names).with_weights(source)
    report_peak("capture")
    rows = torch.randint(WIDTHS["vocab_size"], (samples, 1, 256))
    batches = [{"input_ids": x, "attention_mask": torch.ones_like(x)} for x in rows]
    program = wick.calibrate(program, batches, on_piece=wick.GPTQ())
    report_peak("GPTQ")
    program.save_weights(target, packed=True)
    report_peak("saving")


def report_size(name: str, folder: pathlib.Path) -> None:
    size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    print(f"{name:26}{size / 1e9:6.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4.0)
    parser.add_argument("--samples", type=int, default=4, help="of 256 tokens each")
    parser.add_argument("--child", nargs=2, type=pathlib.Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.manual_seed(0)
    if options.child:
        compress(options.child[0], options.child[1], options.samples)
        return
    with tempfile.TemporaryDirectory() as folder:
        source, target = pathlib.Path(folder, "bf16"), pathlib.Path(folder, "packed")
        write_checkpoint(source, options.gigabytes * 1e9)
        report_size("checkpoint", source)
        child = [__file__, f"--samples={options.samples}", "--child", source, target]
        subprocess.run([sys.executable, *map(str, child)], check=True)
        report_size("packed checkpoint", target)


if __name__ == "__main__":
    main()
