"""Times the pipeline `int8` beside ONNX Runtime's dynamic quantization, and gives the
error of each against eager's last hidden states.

It downloads pretrained encoders, whose outliers are what makes quantization hard.
"""

import argparse
import logging
import pathlib
import pydoc_data.topics
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable

import onnxruntime
import onnxruntime.quantization
import torch
import transformers
from compare import FirstOutput, seconds

import wick

Run = Callable[[torch.Tensor], torch.Tensor]
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": 32,
    "google-bert/bert-base-uncased": 128,
}


def onnx_runtime(model: torch.nn.Module, x: torch.Tensor, per_channel: bool) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as name:
        wide, narrow = (pathlib.Path(name, file) for file in ("32.onnx", "8.onnx"))
        torch.onnx.export(model, (x,), wide, dynamo=False, input_names=["x"])
        # Its advice for weights that fill each channel's range, on a CPU without VNNI.
        onnxruntime.quantization.quantize_dynamic(
            wide,
            narrow,
            op_types_to_quantize=["MatMul"],
            per_channel=per_channel,
            reduce_range=per_channel,
        )
        session = onnxruntime.InferenceSession(narrow, options)
    return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


def passages(name: str, length: int) -> list[torch.Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = [text for text in pydoc_data.topics.topics.values() if len(text) > 2000]
    ids = tokenizer(texts[:16], max_length=length, truncation=True).input_ids
    return [torch.tensor([row]) for row in ids]


def compare(name: str, length: int, rounds: int) -> None:
    model = FirstOutput(transformers.AutoModel.from_pretrained(name)).eval()
    inputs = passages(name, length)
    program = wick.capture(model, (inputs[0],))
    tools: dict[str, Run] = {
        "onnxruntime": onnx_runtime(model, inputs[0], per_channel=False),
        "onnxruntime per channel": onnx_runtime(model, inputs[0], per_channel=True),
        **{f"wick {p}": program.run_passes(p) for p in ("int8", "bf16", "optimize")},
    }
    wanted = torch.cat([model(x) for x in inputs])
    results = {tool: torch.cat([run(x) for x in inputs]) for tool, run in tools.items()}
    samples: dict[str, list[float]] = {tool: [] for tool in tools}
    for _ in range(rounds):
        for tool, run in tools.items():
            time.sleep(0.25)  # Lets the last tool's threads stop spinning.
            samples[tool] += [seconds(run, x) for x in inputs[:8]]
    times = {tool: statistics.median(own) for tool, own in samples.items()}
    best = min(own for tool, own in times.items() if tool.startswith("onnxruntime"))
    print(f"{name}, {length} tokens\n{'':26}{'ms':>8}{'speed-up':>10}{'error':>10}")
    for tool, own in times.items():
        error = (results[tool] - wanted).norm() / wanted.norm()
        print(f"  {tool:24}{own * 1e3:8.2f}{best / own:10.2f}{error:10.2%}", flush=True)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name, length in MODELS.items():
        compare(name, length, options.rounds)


if __name__ == "__main__":
    main()
