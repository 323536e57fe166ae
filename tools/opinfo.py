"""Runs the operators of PyTorch's OpInfo database through wick, against eager.

Each sample is captured, optimized, saved and loaded. The program is then called on the
sample, on a copy with other strides, with inputs that alias each other, and on the
operator's other samples that differ only in their tensors' sizes and numbers.

  refused  wick has raised one of its errors, at capture or on a call
  WRONG    a call has given something other than eager's result
  ERROR    another exception has come out, or the process has died
"""

import argparse
import collections
import copy
import dataclasses
import json
import multiprocessing
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import wick

DTYPES = "float32,float16,bfloat16,float64,complex64,int64,int32,uint8,bool"
_SECONDS_FOR_AN_OPERATOR = 300

Tensors = list[torch.Tensor]
Verdict = tuple[str, str]


@dataclasses.dataclass
class Sample:
    leaves: list[Any]
    structure: Any

    @property
    def tensors(self) -> Tensors:
        return [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    @property
    def form(self) -> str:
        """Equal for samples that one program must take."""
        parts = [
            (x.dtype, x.dim(), x.layout) if isinstance(x, torch.Tensor) else x
            for x in self.leaves
        ]
        return f"{parts} {self.structure}"


class Caller(torch.nn.Module):
    """The sample's tensors are its inputs, and all else is part of the model."""

    def __init__(self, function: Callable[..., Any], sample: Sample) -> None:
        super().__init__()
        places = [isinstance(leaf, torch.Tensor) for leaf in sample.leaves]
        others = [
            None if is_input else x
            for x, is_input in zip(sample.leaves, places, strict=True)
        ]
        # As a constant, so that no walk over the structure is a part of the model.
        self._arrange = _arranger(
            pytree.tree_unflatten(
                [
                    _Input(sum(places[:i])) if places[i] else x
                    for i, x in enumerate(others)
                ],
                sample.structure,
            )
        )
        self._function = function

    def forward(self, *tensors: torch.Tensor) -> Any:
        args, kwargs = self._arrange(tensors)
        return self._function(*args, **kwargs)


@dataclasses.dataclass(frozen=True)
class _Input:
    index: int


def _arranger(template: Any) -> Callable[[Any], Any]:
    if isinstance(template, _Input):
        return lambda tensors: tensors[template.index]
    if type(template) in (list, tuple):
        items = [_arranger(item) for item in template]
        return lambda tensors: type(template)([item(tensors) for item in items])
    if type(template) is dict:
        values = {key: _arranger(value) for key, value in template.items()}
        return lambda tensors: {key: value(tensors) for key, value in values.items()}
    return lambda tensors: template


def _with_gaps(tensor: torch.Tensor) -> torch.Tensor:
    return torch.stack([tensor, tensor], -1)[..., 1]


def _calls(sample: Sample, relatives: list[Sample]) -> Iterator[tuple[str, Tensors]]:
    tensors = sample.tensors
    yield "the example", tensors
    yield "other strides", [_with_gaps(x) for x in tensors]
    if len(tensors) > 1 and (tensors[0].shape, tensors[0].dtype) == (
        tensors[1].shape,
        tensors[1].dtype,
    ):
        yield "aliases", [tensors[0], tensors[0], *tensors[2:]]
    for other in relatives:
        yield f"sizes {[list(x.shape) for x in other.tensors]}", other.tensors


def _outcome(function: Callable[..., Any], tensors: Tensors) -> Any:
    """The result, and the inputs after the call."""
    own = copy.deepcopy(tensors)
    torch.default_generator.manual_seed(0)
    return pytree.tree_leaves((function(*own), own))


def _compare(ours: Any, eager: Any, has_numbers: bool) -> None:
    if not has_numbers:
        ours, eager = pytree.tree_map_only(
            torch.Tensor, torch.zeros_like, (ours, eager)
        )
    for one, other in zip(ours, eager, strict=True):
        is_f32 = getattr(other, "dtype", None) == torch.float32
        if isinstance(other, torch.Tensor | int | float | complex):
            # The tuned kernels add up in another order.
            tolerance = 1e-4 if is_f32 else 0
            torch.testing.assert_close(
                one, other, rtol=tolerance, atol=tolerance, equal_nan=True
            )
        else:
            assert one == other, f"{one} is not {other}"


def _in_brief(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    kept = lines[:1] + [
        line for line in lines[1:] if line.startswith(("why:", "Greatest"))
    ]
    return f"{type(error).__name__}: {' '.join(kept)[:300]}"


def _is_steady(model: Caller, tensors: Tensors, eager: Any, has_numbers: bool) -> bool:
    """Whether eager repeats itself. Some kernels depend on what memory they get."""
    kept = []
    try:
        for size in range(50):
            kept.append(torch.full((size,), size))
            _compare(_outcome(model, tensors), eager, has_numbers)
    except AssertionError:
        return False
    return True


def _judge_call(
    program: wick.Program, model: Caller, tensors: Tensors, has_numbers: bool
) -> Verdict | None:
    try:
        eager = _outcome(model, tensors)
    except Exception:
        return None
    try:
        ours = _outcome(program, tensors)
    except Exception as error:
        return "refused" if isinstance(error, wick.Error) else "ERROR", _in_brief(error)
    try:
        _compare(ours, eager, has_numbers)
    except (AssertionError, TypeError, ValueError) as error:
        is_steady = _is_steady(model, tensors, eager, has_numbers)
        return ("WRONG", _in_brief(error)) if is_steady else None
    return "pass", ""


def _judge(
    function: Any, sample: Sample, relatives: list[Sample], has_numbers: bool
) -> Iterator[Verdict]:
    model = Caller(function, sample)
    try:
        _outcome(model, sample.tensors)
    except Exception:
        return
    example = f"from {[list(x.shape) for x in sample.tensors]}"
    try:
        wick.capture(model, copy.deepcopy(sample.tensors)).run_passes("optimize").save(
            "p.wick"
        )
        program = wick.load("p.wick", allow_unsafe_operators=True)
    except Exception as error:
        verdict = "refused" if isinstance(error, wick.Error) else "ERROR"
        yield verdict, f"{_in_brief(error)} (capture {example})"
        return
    for name, tensors in _calls(sample, relatives):
        if found := _judge_call(program, model, tensors, has_numbers):
            yield found[0], f"{found[1]} ({name}, {example})"


def _picked(samples: list[Sample], count: int, shift: int) -> list[Sample]:
    """Spread over the list, and others for each dtype. One is empty or of rank 0."""
    spread = {(shift + i * len(samples) // count) % len(samples) for i in range(count)}
    odd = [
        i
        for i, s in enumerate(samples)
        if any(x.numel() == 0 or x.dim() == 0 for x in s.tensors)
    ]
    return [
        samples[i] for i in sorted(spread | {odd[shift % len(odd)]} if odd else spread)
    ]


def _judge_operator(op: Any, options: argparse.Namespace) -> Iterator[dict[str, str]]:
    for shift, name in enumerate(options.dtypes.split(",")):
        dtype = getattr(torch, name)
        if dtype not in op.supported_dtypes("cpu"):
            continue
        torch.default_generator.manual_seed(options.seed)
        samples = [
            Sample(*pytree.tree_flatten(((s.input, *s.args), s.kwargs)))
            for s in op.sample_inputs("cpu", dtype, set_seed=False)
        ]
        samples = [
            s for s in samples if all(x.layout == torch.strided for x in s.tensors)
        ]
        count = options.samples * (4 if dtype == torch.float32 else 1)
        for index, sample in enumerate(
            _picked(samples, count, shift + options.seed) if samples else []
        ):
            relatives = [
                s for s in samples if s is not sample and s.form == sample.form
            ]
            in_place = [op.inplace_variant] if op.inplace_variant and index == 0 else []
            for function in (op.op, *in_place):
                for verdict, why in _judge(
                    function,
                    sample,
                    relatives[:3],
                    not op.has_nondeterministic_output and "empty" not in op.name,
                ):
                    yield {"dtype": name, "verdict": verdict, "why": why}


def _name_of(op: Any) -> str:
    return ".".join(filter(None, (op.name, op.variant_test_name)))


def _in_child(op: Any, options: argparse.Namespace) -> list[dict[str, str]]:
    def work() -> None:
        os.chdir(folder)
        with torch.no_grad():
            Path("rows.json").write_text(json.dumps(list(_judge_operator(op, options))))

    with tempfile.TemporaryDirectory() as folder:
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join(_SECONDS_FOR_AN_OPERATOR)
        child.kill()
        if child.exitcode != 0:
            return [
                {
                    "dtype": "",
                    "verdict": "ERROR",
                    "why": f"exit status {child.exitcode}",
                }
            ]
        rows: list[dict[str, str]] = json.loads(Path(folder, "rows.json").read_text())
        return rows


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "pattern", nargs="?", default="", help="for the operators' names"
    )
    parser.add_argument("--dtypes", default=DTYPES)
    parser.add_argument(
        "--samples",
        type=int,
        default=1,
        help="for each dtype; four times as many for float32",
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    wick.capture(torch.nn.ReLU(), (torch.ones(1),))  # Its imports, before the forks.
    totals: collections.Counter[str] = collections.Counter()
    operators = [op for op in op_db if re.search(options.pattern, _name_of(op))]
    for op in operators:
        rows = _in_child(op, options)
        totals.update(row["verdict"] for row in rows)
        for verdict in ("ERROR", "WRONG", "refused"):
            if own := [row for row in rows if row["verdict"] == verdict]:
                first = own[0]
                what = f"{verdict} {_name_of(op)} {len(own)}/{len(rows)}"
                print(f"{what} {first['dtype']}: {first['why']}", flush=True)
    print(f"{len(operators)} operators: {dict(totals)}")
    return int(bool(totals["WRONG"] + totals["ERROR"]))


if __name__ == "__main__":
    raise SystemExit(main())
