"""Shapes and costs, against PyTorch's FLOP counter and the tensors of real runs."""

import json
import pathlib

import pytest
import torch
import torchvision
import transformers
from checks import module_of
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import wick


def eager_flops(model, *args, **kwargs):
    """By module. The counter cannot see into fused attention or oneDNN's layers."""
    with (
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.mkldnn.flags(enabled=False),
        FlopCounterMode(display=False) as counter,
    ):
        model(*args, **kwargs)
    counts = counter.get_flop_counts()
    by_path = {name.partition(".")[2]: sum(counts[name].values()) for name in counts}
    return by_path | {"": counter.get_total_flops()}


class LiveBytes(TorchDispatchMode):
    """The most bytes that the tensors which operators have made hold at one time."""

    def __init__(self):
        super().__init__()
        self.sizes, self.peak = {}, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        old = self.storages_in((args, kwargs))
        self.sizes |= {
            k: n for k, n in self.storages_in(result).items() if k not in old
        }
        self.sizes = {k: n for k, n in self.sizes.items() if not k.expired()}
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result

    @staticmethod
    def storages_in(tree):
        tensors = [x for x in _pytree.tree_leaves(tree) if isinstance(x, torch.Tensor)]
        storages = [x.untyped_storage() for x in tensors]
        return {StorageWeakRef(own): own.nbytes() for own in storages}


def live_peak(function, *args, **kwargs):
    # In this mode composite operators arrive whole, as they are in a program.
    with torch.inference_mode(), LiveBytes() as live:
        function(*args, **kwargs)
    return live.peak


def by_module(report):
    return {row["module"]: row for row in report.tables["modules"]}


def evaluate(figure, **inputs):
    """A formula's value, for tensors and numbers by name."""
    sizes = {name: x for name, x in inputs.items() if isinstance(x, int)}
    for name in inputs.keys() - sizes.keys():
        sizes |= {f"{name}_{dim}": n for dim, n in enumerate(inputs[name].shape)}
    return eval(str(figure), sizes)


def check_against_eager(model, example, **inputs):
    """Checks formulas, numbers and a run, on other inputs than the example."""
    program = wick.capture(model, (), example)
    sizes = {name: getattr(x, "shape", x) for name, x in inputs.items()}
    reports = [
        program.analyze("cost"),
        program.analyze("cost", sizes=sizes),
        program.analyze("cost", kwargs=inputs, run=True),
    ]
    expected, peak = eager_flops(model, **inputs), live_peak(program, **inputs)
    for report in reports:
        rows = by_module(report)
        found = {path: evaluate(rows[path]["flops"], **inputs) for path in expected}
        assert found == expected
        assert evaluate(report.summary["activation_bytes"], **inputs) == peak
        assert not report.summary["not_counted"]
    assert all(type(report.summary["flops"]) is int for report in reports[1:])
    return program, reports[0]


def test_costs_of_a_convolutional_network_hold_for_any_image():
    model = torchvision.models.resnet18().eval()
    program, report = check_against_eager(
        model, {"x": torch.randn(2, 3, 32, 32)}, x=torch.randn(1, 3, 45, 70)
    )
    rows = by_module(report)
    assert rows["conv1"]["flops"] == "18816*((x_2 + 1)//2)*((x_3 + 1)//2)*x_0"
    for path, module in model.named_modules():
        assert rows[path]["parameters"] == sum(x.numel() for x in module.parameters())
        assert rows[path]["buffers"] == sum(x.numel() for x in module.buffers())
    assert report.summary["buffer_bytes"] == sum(x.nbytes for x in model.buffers())
    operators = {row["operator"]: row["runs"] for row in report.tables["operators"]}
    assert operators["aten.conv2d"] == 20
    for pipeline in ("optimize", "unflatten"):
        other = program.run_passes(pipeline).analyze("cost")
        assert by_module(other)["layer2"]["flops"] == rows["layer2"]["flops"]
        assert other.summary["flops"] == report.summary["flops"]
        assert not other.summary["not_counted"]


def padded(batch, length):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[0, :2] = 0
    return {"input_ids": torch.randint(50, mask.shape), "attention_mask": mask}


SMALL = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "use_cache": False,
}


def llama():
    config = transformers.LlamaConfig(
        **SMALL, num_key_value_heads=2, tie_word_embeddings=True
    )
    return transformers.LlamaForCausalLM(config).eval()


def bert():
    return transformers.BertModel(transformers.BertConfig(**SMALL)).eval()


@pytest.mark.parametrize("build", [bert, llama])
def test_a_transformer_with_a_mask_counts_its_layers_once(build):
    model = build()
    program, inputs = wick.capture(model, (), padded(2, 5)), padded(3, 11)
    report, measured = program.analyze("cost"), program.analyze("cost", kwargs=inputs)
    assert measured.summary["was_run"]
    expected = eager_flops(model, **inputs)[""]
    assert evaluate(report.summary["flops"], input_ids=inputs["input_ids"]) == expected
    assert measured.summary["flops"] == expected
    assert report.summary["parameters"] == sum(x.numel() for x in model.parameters())
    peak = live_peak(program, **inputs)
    assert measured.summary["activation_bytes"] == peak
    assert peak <= evaluate(report.summary["activation_bytes"], **inputs) <= 1.1 * peak


def test_needs_no_weights():
    with wick.parameters_on_meta():
        hollow = llama()
    program, inputs = wick.capture(hollow, (), padded(2, 5)), padded(3, 11)
    report = program.analyze("cost", kwargs=inputs)
    assert not report.summary["was_run"]
    assert report.summary["flops"] == eager_flops(llama(), **inputs)[""]
    assert by_module(program.analyze("shapes"))["lm_head"]["outputs"] == [
        "f32[input_ids_0, input_ids_1, 50]"
    ]
    with pytest.raises(wick.Error, match="with_weights"):
        program.analyze("profile", kwargs=inputs)


def test_recurrent_layers_einsum_and_transposed_convolutions():
    def forward(self, x):
        y, (h, _) = self.lstm(x)
        y = self.gru(y)[0]
        scores = torch.einsum("...ik,...jk,...jl->...il", y, y, x)
        wide = self.up(functional.max_pool1d(y.mT, 3, 2, ceil_mode=True))
        return scores, self.cell(h[0]), self.mix(functional.interpolate(wide, None, 2))

    model = module_of(
        forward,
        lstm=nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True),
        gru=nn.GRU(12, 6, batch_first=True),
        up=nn.ConvTranspose1d(6, 4, 3, stride=2, groups=2),
        cell=nn.RNNCell(6, 3),
        mix=nn.Conv1d(4, 2, 3),
    )
    check_against_eager(model, {"x": torch.randn(2, 5, 4)}, x=torch.randn(3, 10, 4))


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: (x + 1).relu_().view(-1).mul_(2)[1:].unsqueeze(0),
        lambda x: (x + 1).transpose(0, 1).reshape(-1),
        lambda x: (x + 1).transpose(0, 1).unflatten(2, (2, -1)).flatten(2),
        lambda x: (x.transpose(1, 2) * 2).contiguous().contiguous().float().double(),
        lambda x: x[:, :1].expand(-1, 9, -1).reshape(x.shape[0], -1),
        lambda x: (x.exp()[0, 0], x.cos().sum()),
        lambda x: torch.stack((x * 2).unbind(2)[1::2], 1).sort(),
        lambda x: functional.dropout(x.sin(), training=False).cos(),
    ],
)
def test_views_and_writes_take_no_memory_and_copies_do(forward):
    model = module_of(forward)
    check_against_eager(model, {"x": torch.randn(2, 3, 4)}, x=torch.randn(3, 5, 4))


def test_peak_memory_is_that_of_eager():
    model = nn.Sequential(nn.Linear(4, 64), nn.ReLU(True), nn.Linear(64, 9), nn.Tanh())
    x = torch.randn(7, 4)
    report = wick.capture(model, (x,)).analyze("cost", x)
    assert report.summary["activation_bytes"] == live_peak(model, x)
    weights = sum(x.nbytes for x in model.parameters())
    assert report.summary["peak_bytes"] == live_peak(model, x) + weights + x.nbytes


def test_loops_count_by_their_turns():
    def forward(self, x, extra):
        h, outputs = x[:, 0], []
        for step in range(x.shape[1]):
            h = self.cell(h + x[:, step])
            outputs.append(h)
        for _ in range(0, extra, 2):
            h = self.cell(h)
        return self.head(torch.stack(outputs, 1)), h

    model = module_of(forward, cell=nn.Linear(4, 4), head=nn.Linear(4, 2))
    example = {"x": torch.randn(2, 3, 4), "extra": 3}
    program, report = check_against_eager(
        model, example, x=torch.randn(3, 6, 4), extra=5
    )
    loop = report.tables["loops"][0]
    assert (loop["turns"], loop["last_turn_flops"]) == ("x_1", "32*x_0")
    assert not report.summary["is_upper_bound"]
    sizes = {"x": (3, 100_000, 4), "extra": 0}
    for own in (program, program.run_passes("optimize")):
        assert own.analyze("cost", sizes=sizes).summary["flops"] == 48 * 300_000


def test_growing_turns_are_bounded_by_formulas_and_exact_for_sizes():
    def forward(self, x, steps):
        for _ in range(steps):
            x = torch.cat([x, self.layer(x)[-1:]])
        return x

    model = module_of(forward, layer=nn.Linear(4, 4))
    program, x = wick.capture(model, (torch.randn(2, 4), 3)), torch.randn(3, 4)
    expected, report = eager_flops(model, x, 6)[""], program.analyze("cost")
    assert report.summary["is_upper_bound"]
    assert expected <= evaluate(report.summary["flops"], x=x, steps=6) <= 2 * expected
    exact = program.analyze("cost", sizes={"x": x.shape, "steps": 6}).summary
    assert (exact["flops"], exact["is_upper_bound"]) == (expected, False)


def test_what_the_numbers_decide_gets_a_symbol_or_a_bound():
    def forward(self, x):
        while x.abs().max() > 1:
            x = self.halve(x)
        for _ in range(x.shape[0]):
            x = self.step(x)
            if x.sum() < 100:
                break
        return self.head(x[x[:, 0] > 0])

    layers = {name: nn.Linear(2, 2, bias=False) for name in ("halve", "step", "head")}
    for layer in layers.values():
        layer.weight.data = torch.eye(2) / 2
    model, x = module_of(forward, **layers), torch.tensor([[7.0, 1], [-1, 2], [3, 0]])
    program = wick.capture(model, (x,))
    report = program.analyze("cost")
    rows = by_module(report)
    assert rows["halve"]["flops"] == "8*turns*x_0"
    assert evaluate(rows["step"]["flops"], x=x) == 3 * 24
    assert rows["head"]["flops"] == "8*index_0"
    assert any("may end earlier" in note for note in report.notes)
    given = program.analyze("cost", sizes={"x_0": 3, "turns": 3, "index_0": 2})
    assert given.summary["flops"] == 3 * 24 + 3 * 24 + 16
    assert program.analyze("cost", x).summary["flops"] == eager_flops(model, x)[""]


def test_sizes_decide_branches_or_the_larger_side_counts():
    def forward(self, x):
        assert x.shape[0] != 9, "nine rows"
        return self.large(x).sum() if x.shape[0] > 4 else self.small(x).sum()

    model = module_of(forward, large=nn.Linear(2, 50), small=nn.Linear(2, 1))
    program = wick.capture(model, (torch.randn(3, 2),))
    summary = program.analyze("cost").summary
    assert (summary["flops"], summary["is_upper_bound"]) == ("200*x_0", True)
    summary = program.analyze("cost", sizes={"x_0": 2}).summary
    assert (summary["flops"], summary["is_upper_bound"]) == (8, False)
    with pytest.raises(wick.InputError, match="AssertionError"):
        program.analyze("cost", sizes={"x_0": 9})


def test_any_operator_has_shapes_and_says_if_it_is_not_counted():
    def forward(self, boxes, scores):
        kept = torchvision.ops.nms(boxes, scores, 0.5)
        return self.layer(boxes[kept].bfloat16()), torch.linalg.qr(boxes)

    model = module_of(forward, layer=nn.Linear(4, 3).bfloat16())
    inputs = torch.tensor([[0.0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3]]), torch.rand(3)
    program = wick.capture(model, inputs)
    cost = program.analyze("cost")
    assert cost.summary["not_counted"] == ["aten.linalg_qr", "torchvision.nms"]
    assert cost.summary["flops"] == "24*nms_0"
    assert cost.summary["parameter_bytes"] == 2 * 15

    shapes = program.analyze("shapes", inputs, values=2)
    nodes = {row["operator"]: row for row in shapes.tables["nodes"]}
    assert nodes["torchvision.nms"]["outputs"] == ["i64[2]"]
    assert nodes["aten.linalg_qr"]["outputs"] == ["f32[3, 3]", "f32[3, 4]"]
    assert by_module(shapes)["layer"]["inputs"] == ["bf16[2, 4]"]
    weight = next(x for x in shapes.tables["values"] if x["name"] == "layer.weight")
    assert (weight["shape"], weight["dtype"], weight["bits"]) == (
        [3, 4],
        "bfloat16",
        16,
    )
    assert weight["value"] == model.layer.weight[0, :2].tolist()
    assert {"operator": "aten.linear", "nodes": 1} in shapes.tables["operators"]


def test_shapes_of_modules_are_those_that_hooks_see():
    model, x, seen = (
        torchvision.models.mobilenet_v3_small().eval(),
        torch.randn(1, 3, 40, 50),
        {},
    )
    program = wick.capture(model, (torch.randn(2, 3, 32, 32),))
    for path, module in model.named_modules():
        module.register_forward_hook(
            lambda _, args, y, path=path: seen.update({path: [f"f32{list(y.shape)}"]})
        )
    model(x)
    report = program.analyze("shapes", sizes={"x": x.shape})
    assert {path: row["outputs"] for path, row in by_module(report).items()} == seen
    chosen = program.analyze("shapes", modules=nn.Linear)
    assert list(by_module(chosen)) == ["classifier.0", "classifier.3"]
    assert len(chosen.tables["nodes"]) == 2


def test_an_exported_program_costs_what_the_captured_one_does():
    model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.GELU(), nn.Linear(6, 2)).eval()
    x = torch.randn(3, 2, 8)
    exported = torch.export.export(
        model, (x,), dynamic_shapes=({0: torch.export.Dim("n")},)
    )
    for index, own in enumerate([exported, exported.run_decompositions()]):
        torch.export.save(own, f"{index}.pt2")
        rows = by_module(wick.load(f"{index}.pt2").analyze("cost"))
        found = {
            path: evaluate(rows[path]["flops"], input=x) for path in ("", "0", "2")
        }
        assert found == eager_flops(model, x)


def test_a_pipeline_reports_before_and_after_a_pass():
    model = nn.Sequential(nn.Conv1d(2, 4, 1), nn.BatchNorm1d(4)).eval()
    step = "steps {{ pass: '{0}' options {{ [wick.{0}] {{ output: '{1}' }} }} }}"
    program = wick.capture(model, (torch.randn(3, 2, 5),))
    text = [step.format(name, f"{name}.txt") for name in ("shapes", "statistics")]
    assert str(program.run_passes("".join(text))) == str(program)
    assert "f32[input_0, 4, input_2]" in pathlib.Path("shapes.txt").read_text()
    program.run_passes(
        step.format("cost", "before.json")
        + "steps { pipeline: 'optimize' }"
        + step.format("cost", "after.json")
    )
    before, after = (
        json.loads(pathlib.Path(f"{when}.json").read_text())
        for when in ("before", "after")
    )
    assert before["tables"] == program.analyze("cost").tables
    assert (before["summary"]["parameters"], after["summary"]["parameters"]) == (20, 12)
