"""Profiles, statistics and diffs, which run a program."""

import copy
import csv
import io
import json
import pathlib
import subprocess

import pytest
import torch
import torchvision
from checks import module_of
from safetensors.torch import save_file
from torch import nn

import wick


def blocks():
    def block():
        return nn.Sequential(nn.Linear(6, 6), nn.ReLU(inplace=True), nn.Linear(6, 6))

    def forward(self, x, turns=2):
        for _ in range(turns):
            for layer in self.layers:
                x = x + layer(x)
        return self.head(x * self.gain)

    return module_of(
        forward,
        layers=nn.ModuleList([block(), block()]),
        gain=nn.Parameter(torch.ones(6)),
        head=nn.Linear(6, 3),
    )


def changed(model, name, by=0.1):
    other = copy.deepcopy(model)
    other.get_parameter(name).data += by
    return other


@pytest.mark.parametrize("pipeline", ["none", "unflatten"])
def test_a_profile_adds_up_and_its_trace_nests(pipeline):
    x = torch.randn(4, 6)
    program = wick.capture(blocks(), (x, 2)).run_passes(pipeline)
    report = program.analyze("profile", (x, 3), runs=1, trace="trace.json")
    modules = {row["module"]: row for row in report.tables["modules"]}
    calls = {path: modules[path]["calls"] for path in ("", "layers.1.2", "head")}
    assert calls == {"": 1, "layers.1.2": 3, "head": 1}
    total = pytest.approx(report.summary["ms"])
    assert sum(row["own_ms"] for row in modules.values()) == total
    assert sum(row["ms"] for row in report.tables["nodes"]) == total
    assert sum(row["ms"] for row in report.tables["operators"]) == total
    both = modules["layers.0"]["ms"] + modules["layers.1"]["ms"]
    assert modules["layers"]["ms"] == pytest.approx(both)

    events = json.loads(pathlib.Path("trace.json").read_text())["traceEvents"]
    around, stacks = [], []
    for event in events:
        assert event["ph"] == "X"
        while around and around[-1]["ts"] + around[-1]["dur"] <= event["ts"]:
            around.pop()
        end = event["ts"] + event["dur"]
        assert all(end <= outer["ts"] + outer["dur"] for outer in around)
        around.append(event)
        stacks.append([own["name"] for own in around])
    assert stacks.count(["self", "self.layers.1", "self.layers.1.1", "aten.relu_"]) == 3
    operators = [event for event in events if event["cat"] == "operator"]
    assert len(operators) == sum(row["runs"] for row in report.tables["nodes"])


def hooked(model, path, batches):
    """Copies of what a module takes and gives, over all its calls."""
    inputs, outputs, module = [], [], model.get_submodule(path)
    module.register_forward_pre_hook(lambda _, args: inputs.append(args[0].clone()))
    module.register_forward_hook(lambda _, args, y: outputs.append(y.clone()))
    with torch.no_grad():
        for batch in batches:
            model(batch)
    return {
        "input.0": torch.cat(inputs).double(),
        "output": torch.cat(outputs).double(),
    }


def assert_describes(row, numbers, dim=None):
    columns = (
        numbers.reshape(-1) if dim is None else numbers.movedim(dim, -1).flatten(0, -2)
    )
    expected = {
        "min": columns.amin(0),
        "max": columns.amax(0),
        "mean": columns.mean(0),
        "variance": columns.var(0),
        "mean_abs": columns.abs().mean(0),
        "zeros": (columns == 0).sum(0),
        "sigma_low": columns.mean(0) - 3 * columns.std(0),
        "sigma_high": columns.mean(0) + 3 * columns.std(0),
        "q0.9": columns.quantile(0.9, 0),
        "values": columns[:2].t(),
    }
    for name, figure in expected.items():
        found = torch.tensor(row[name], dtype=figure.dtype)
        torch.testing.assert_close(found, figure, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dim", [None, 1])
@pytest.mark.parametrize("pipeline", ["none", "unflatten"])
def test_statistics_are_those_of_all_batches_together(pipeline, dim):
    model, batches = blocks(), [torch.randn(rows, 6) + 3 for rows in (1, 5, 9)]
    program = wick.capture(model, (batches[1], 2)).run_passes(pipeline)
    options = {"quantiles": [0.9], "sigmas": 3, "values": 2, "dim": dim}
    chosen = ["layers.1.0", nn.ReLU]
    report = program.analyze(
        "statistics", batches=iter(batches), modules=chosen, **options
    )
    assert report.summary["batches"] == 3
    assert len(report.tables["activations"]) == 6
    for row in report.tables["activations"]:
        numbers = hooked(copy.deepcopy(model), row["module"], batches)[row["tensor"]]
        assert_describes(row, numbers, dim)
    weight, bias = report.tables["weights"]
    assert (weight["name"], bias["name"]) == ("layers.1.0.weight", "layers.1.0.bias")
    assert_describes(weight, model.layers[1][0].weight.detach().double(), dim)


def test_statistics_of_operators_read_only_the_batches_asked_for():
    model, x = blocks(), torch.randn(4, 6)
    batches = iter([{"x": x}, (x * 2,), "never read"])
    report = wick.capture(model, (x, 2)).analyze(
        "statistics", batches=batches, operators="mul", outputs=False, max_batches=2
    )
    [row] = report.tables["activations"]
    expected = hooked(model, "head", [x, x * 2])["input.0"]
    assert (row["operator"], row["count"]) == ("aten.mul", 48)
    assert row["std"] == pytest.approx(expected.std().item())
    assert [row["name"] for row in report.tables["weights"]] == ["gain"]
    assert next(batches) == "never read"


def test_sampled_quantiles_say_so_and_cover_all_batches():
    batches = [torch.rand(20_000) + shift for shift in range(4)]
    program = wick.capture(nn.ReLU(), (batches[0],))
    report = program.analyze(
        "statistics", batches=batches, quantiles=0.5, sample_size=4000
    )
    assert report.tables["activations"][0]["q0.5"] == pytest.approx(2, abs=0.1)
    assert "sample_size" in report.notes[0]


def resident_kilobytes(path):
    total, is_inside = 0, False
    for line in pathlib.Path("/proc/self/smaps").read_text().splitlines():
        if not line.split()[0].endswith(":"):
            is_inside = line.endswith(path)
        elif is_inside and line.startswith("Rss:"):
            total += int(line.split()[1])
    return total


def test_statistics_leave_a_mapped_checkpoint_on_disk():
    weight = torch.randn(2048, 2048).bfloat16()
    save_file({"weight": weight}, "large.safetensors")
    hollow = nn.Linear(2048, 2048, bias=False, device="meta", dtype=torch.bfloat16)
    example = torch.ones(1, 2048, dtype=torch.bfloat16)
    program = wick.capture(hollow, (example,)).with_weights("large.safetensors")
    [row] = program.analyze("statistics").tables["weights"]
    assert (row["dtype"], row["max"]) == ("bfloat16", weight.max().item())
    assert resident_kilobytes("large.safetensors") < 200
    program(example)
    assert resident_kilobytes("large.safetensors") > 8000


def stateful(step):
    def forward(self, x):
        self.total += step
        return self.drop(x.mul_(2)) + (self.total > 2.5)

    model = module_of(forward, drop=nn.Dropout()).train()
    model.register_buffer("total", torch.zeros(()))
    return wick.capture(model, (torch.ones(50),))


def test_runs_leave_inputs_state_and_the_generator_alone():
    program, x = stateful(1), torch.ones(50)
    random_state = torch.get_rng_state()
    for name in ("profile", "statistics"):
        program.analyze(name, batches=[x, x])
    assert wick.diff(program, program, batches=[x] * 3).summary["same"]
    assert x.eq(1).all()
    assert program.state["total"] == 0
    assert torch.equal(torch.get_rng_state(), random_state)


def test_diff_sees_state_that_no_result_shows_yet():
    summary = wick.diff(stateful(1), stateful(2), torch.ones(50)).summary
    assert (summary["value"], summary["max_abs"]) == ("state total", 1)


@pytest.mark.parametrize("pipeline", ["none", "unflatten", "cleanup"])
def test_diff_finds_the_first_module_that_differs(pipeline):
    model, x = blocks(), torch.randn(4, 6)
    program = wick.capture(model, (x, 2))

    def summary_for(other, **options):
        second = wick.capture(other, (x, 2)).run_passes(pipeline)
        return wick.diff(program, second, x, **options).summary

    assert summary_for(model)["same"]
    summary = summary_for(changed(model, "layers.1.2.bias"))
    assert (summary["module"], summary["call"]) == ("layers.1.2", 0)
    assert summary["max_abs"] == pytest.approx(0.1, rel=1e-4)
    assert summary["mismatched"] == summary["elements"] == 24
    summary = summary_for(changed(model, "gain"))
    assert (summary["module"], summary["value"]) == ("", "input.0 of head")
    assert summary_for(changed(model, "head.bias"), atol=0.11)["same"]
    summary = summary_for(changed(model, "layers.1.2.bias"), modules="layers.1")
    assert summary["module"] == "layers.1"


def test_diff_across_optimize_and_exported_files():
    model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 32, 32)
    program = wick.capture(model, (x,))
    torch.export.save(torch.export.export(model, (x,)), "m.pt2")
    exported, fast = wick.load("m.pt2"), program.run_passes("optimize")
    for first, second in [(program, fast), (fast, exported), (exported, program)]:
        summary = wick.diff(first, second, x).summary
        assert summary["same"]
        assert summary["modules_compared"] > 20
    other = wick.capture(changed(model, "layer2.0.bn1.bias"), (x,))
    assert wick.diff(exported, other, x).summary["module"] == "layer2.0.bn1"
    report = wick.diff(program, other.run_passes("optimize"), x)
    assert report.summary["module"] == "layer2.0.relu"
    assert "layer2.0.bn1" in report.notes[0]


def test_diff_reports_other_turns_shapes_and_nan():
    def build(limit, columns=2, scale=0.5):
        def forward(self, x):
            while x.max() > limit:
                x = self.step(x)
            return x[:, :columns]

        step = module_of(lambda x: x * scale)
        return wick.capture(module_of(forward, step=step), (torch.ones(1, 3),))

    x = torch.full((1, 3), 8.0)
    for first, second, remark in [
        (1, 2, "3 times against 2"),
        (2, 1, "2 times against 3"),
    ]:
        summary = wick.diff(build(first), build(second), x).summary
        assert (summary["value"], summary["remark"]) == (
            "calls of step",
            f"called {remark}",
        )
    assert (
        wick.diff(build(1), build(1, 3), x).summary["remark"]
        == "f32[1, 2] against f32[1, 3]"
    )
    broken = build(1, scale=torch.nan)
    assert wick.diff(build(1), broken, x).summary["max_abs"] == torch.inf
    assert wick.diff(broken, broken, x).summary["same"]


def test_mistakes_are_named():
    x = torch.randn(4, 6)
    program = wick.capture(blocks(), (x, 2))

    def failing():
        yield x
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        program.analyze("statistics", batches=failing())
    for arguments, options, message in [
        (["costs"], {}, "did you mean 'cost'"),
        (["cost", x.double()], {}, "input 'x'"),
        (["cost"], {"modules": "Liner"}, "did you mean 'Linear'"),
        (["cost"], {"method": "backward"}, "no method 'backward'"),
        (["statistics"], {"batches": []}, "no batch"),
        (["statistics"], {"quantiles": [50]}, "between 0 and 1"),
        (["profile", x[:, :5]], {}, "measuring_test.py|linear.py"),
    ]:
        with pytest.raises(wick.InputError, match=message):
            program.analyze(*arguments, **options)
    with pytest.raises(TypeError, match="takes programs"):
        wick.diff(blocks(), program, x)


def run(command, status=0):
    done = subprocess.run(["wick", *command.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_the_command_reports_and_exits_as_diff_does():
    model, x = blocks(), torch.randn(4, 6)
    program = wick.capture(model, (x, 2))
    program.save("a.wick")
    wick.capture(changed(model, "head.bias"), (x, 2)).save("b.wick")
    save_file({"x": x}, "x.safetensors")

    cost = json.loads(run("analyze a.wick cost --size x=4,6 --size turns=3 --json"))
    assert cost["summary"] == program.analyze("cost", (x, 3)).summary
    assert run("analyze a.wick shapes") == str(program.analyze("shapes")) + "\n"
    batches = "--batch x.safetensors --batch x.safetensors"
    text = run(f"analyze a.wick statistics {batches} --set modules=head --csv")
    assert [row["count"] for row in csv.DictReader(io.StringIO(text))] == ["48", "24"]
    run("analyze a.wick profile -i x.safetensors --table nodes -o nodes.csv")
    assert "aten.linear,head,1," in pathlib.Path("nodes.csv").read_text()
    assert "'x' is missing" in run("analyze a.wick profile", status=1)

    assert "true" in run("diff a.wick a.wick --input x.safetensors")
    parted = json.loads(run("diff a.wick b.wick -i x.safetensors --json", status=1))
    assert parted["summary"]["module"] == "head"
    run("diff a.wick b.wick -i x.safetensors --atol 0.2")
    assert "'x' is missing" in run("diff a.wick b.wick", status=2)
    assert "c.wick" in run("diff a.wick c.wick -i x.safetensors", status=2)
