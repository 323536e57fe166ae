"""What people expect of any Python package and command."""

import copy
import inspect
import json
import multiprocessing
import os
import pathlib
import pickle
import pty
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from checks import assert_same, module_of
from torch import nn

import wick
from wick._torch_version import find_mismatch


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x):
        y = self.layer(x) if x.sum() > 0 else -self.layer(x)
        self.total += y.detach().sum(0)
        return y + self.total


def median(x):
    return torch.from_numpy(np.median(x.numpy(), 0))


def with_two_calls(program, x):
    return [program(x).detach() for _ in range(2)]


SCALE = 2
COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda program: pickle.loads(pickle.dumps(program)),
}


@pytest.mark.parametrize("pipeline", ["none", "optimize"])
@pytest.mark.parametrize("how", COPIES)
def test_a_copy_goes_on_from_the_state_by_itself(how, pipeline):
    model, x = Counting(), torch.randn(4, 3)
    program = wick.capture(model, (x,)).run_passes(pipeline).with_metadata(unit="m")
    assert_same(program(x), model(x))
    twin = COPIES[how](program)
    expected = with_two_calls(model, -x)
    assert_same(with_two_calls(twin, -x), expected)
    assert_same(with_two_calls(program, -x), expected)
    assert twin.metadata == {"unit": "m"}
    twin.reset_state()
    assert not twin.state["total"].any()


@pytest.mark.parametrize("how", COPIES)
def test_only_a_shallow_copy_shares_the_weights(how):
    model, x = nn.Linear(3, 2), torch.ones(1, 3)
    twin, before = COPIES[how](wick.capture(model, (x,))), model(x)
    nn.init.constant_(model.bias, 5)
    assert_same(twin(x), model(x) if how == "copy" else before)
    twin(x).sum().backward()
    assert all(parameter.grad is not None for parameter in twin.parameters())


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_keeps_classes_python_calls_and_unbound_weights(how):
    x = torch.randn(5, 3)
    model = module_of(lambda x: torch.max(median(x), 0))
    twin = COPIES[how](wick.capture(model, (x,), leaves=[median]))
    assert type(twin(x)) is type(model(x))
    assert_same(twin(x[:3]), model(x[:3]))
    layer = nn.Linear(3, 2)
    unbound = wick.capture(nn.Linear(3, 2, device="meta"), (x,))
    assert_same(COPIES[how](unbound).with_weights(layer)(x), layer(x))


@pytest.mark.parametrize("how", ["deepcopy", "pickle"])
def test_a_copy_keeps_frozen_parameters(how):
    program = wick.capture(nn.Linear(3, 2), (torch.ones(1, 3),))
    next(program.parameters()).requires_grad_(False)
    assert [p.requires_grad for p in COPIES[how](program).parameters()] == [False, True]


def test_an_optimizer_that_is_copied_along_trains_the_copy():
    x = torch.ones(1, 3)
    program = wick.capture(nn.Linear(3, 1), (x,))
    optimizer, twin = copy.deepcopy((torch.optim.SGD(program.parameters(), 1), program))
    twin(x).backward()
    optimizer.step()
    assert_same(twin(x), program(x) - 4)


def test_a_deep_copy_still_checks_the_models_code(monkeypatch):
    model, x = (
        module_of(lambda self, x: self.layer(x) * SCALE, layer=nn.Linear(3, 2)),
        torch.ones(1, 3),
    )
    twin = copy.deepcopy(wick.capture(model, (x,), specialize=False))
    monkeypatch.setitem(globals(), "SCALE", 5)
    with pytest.raises(wick.InputError, match="SCALE"):
        twin(model, x)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_works_with_multiprocessing(start):
    model, x = nn.Conv2d(8, 32, 3).eval(), torch.randn(2, 8, 48, 48)
    program = wick.capture(model, (x,)).run_passes("optimize")
    with multiprocessing.get_context(start).Pool(1) as pool:
        results = pool.apply_async(with_two_calls, (program, x)).get(120)
    assert_same(results, with_two_calls(model, x), 1e-4)


def test_repr_is_short():
    program = wick.capture(
        module_of(lambda x: [x + i for i in range(49)]), (torch.ones(9),)
    )
    assert re.fullmatch(
        r"<wick.Program \(x\) -> (output.\d, ){3}46 more>", repr(program)
    )


def test_a_notebook_gets_a_picture_even_without_graphviz(monkeypatch):
    program = wick.capture(Counting(), (torch.ones(1, 3),))
    monkeypatch.setenv("WICK_DOT", "absent")
    assert re.match("<iframe.*layer", program._repr_mimebundle_()["text/html"], re.S)
    monkeypatch.delenv("WICK_DOT")
    assert re.search("<svg.*layer", program._repr_mimebundle_()["image/svg+xml"], re.S)


def test_takes_pathlib_paths_with_any_letters():
    folder = pathlib.Path("mes modèles 模型")
    folder.mkdir()
    model, x = nn.Linear(3, 2), torch.ones(1, 3)
    (folder / "p.txtpb").write_text('steps { pass: "dce" }')
    program = wick.capture(model, (x,)).run_passes(folder / "p.txtpb", dump_dir=folder)
    program.save(folder / "é.wick")
    program.save_weights(folder / "weights")
    program.draw(folder / "é.dot")
    program.analyze("cost", (x,)).save(folder / "é.json")
    assert_same(
        wick.load(folder / "é.wick").with_weights(folder / "weights")(x), model(x)
    )
    subprocess.run(["wick", "verify", folder / "é.wick"], check=True)


def test_public_names_have_docstrings():
    things = {name: getattr(wick, name) for name in wick.__all__ if name[0] != "_"}
    for name, owner in list(things.items()):
        members = vars(owner).items() if inspect.isclass(owner) else ()
        things |= {
            f"{name}.{key}": getattr(owner, key)
            for key, member in members
            if key[0] != "_" and inspect.isfunction(member)
        }
    assert [name for name, thing in things.items() if not inspect.getdoc(thing)] == []


def test_another_torch_is_named_at_import():
    assert find_mismatch("2.13.0", "2.13.1+cu130") is None
    code = "import torch; torch.__version__ = '2.1.0+cpu'; import wick"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert re.search(
        r"ImportError: .* needs torch \d+\.\d+, but torch 2.1.0", done.stderr
    )
    assert "WICK_TORCH_VERSION=2.1.0 " in done.stderr


def output_of(command):
    return subprocess.check_output(["wick", *command.split()], text=True)


def test_version():
    assert output_of("--version").startswith(
        f"wick {wick.__version__} (LibTorch {torch.__version__.partition('+')[0]}, "
    )


@pytest.fixture
def saved():
    wick.capture(Counting(), (torch.ones(1, 3),)).with_metadata(k=[1]).save("m.wick")
    np.save("x.npy", np.ones((2, 3), "f4"))


def test_reports_come_as_json(saved):
    def report(command):
        return json.loads(output_of(f"{command} --json"))

    signature = report("print m.wick")
    assert list(signature["methods"]["forward"]["inputs"]) == ["x"]
    assert signature["metadata"] == {"k": [1]}
    (function,) = report("explain m.wick")["functions"]
    assert function["counts"]["branch"] == 1
    assert function["entries"][0]["modules"] == [""]
    assert function["entries"][0]["file"].endswith("habits_test.py")
    bench = report("bench m.wick -i x.npy --runs 2 --threads 1")
    assert (bench["runs"], bench["threads"]) == (2, 1)
    assert "dce" in [
        run["pass"] for run in report("opt m.wick -o o.wick --threads 1")["passes"]
    ]
    assert report("verify m.wick")["missing_operators"] == []
    assert report("passes")["passes"]["dce"]["options"] == ["keep_unused_weights"]
    wick.capture(
        nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), (torch.ones(1, 3),)
    ).save("s.wick")
    pieces = report("partition s.wick --target Linear")["pieces"]
    assert [name for piece in pieces for name in piece["targets"]] == ["0", "1"]


def on_a_terminal(command, until=None, **variables):
    """What it writes to stderr: all of it, or enough to match `until`."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    with subprocess.Popen(command, stderr=theirs, env=environment) as process:
        os.close(theirs)
        text = ""
        try:
            while not (until and re.search(until, text)):
                text += os.read(ours, 4096).decode()
        except OSError:  # It has ended.
            pass
        process.kill()
    os.close(ours)
    return text


def test_colour_is_for_terminals_and_obeys_no_color():
    command = ["wick", "print", "absent.wick"]
    assert on_a_terminal(command).startswith("\x1b[1;31merror:")
    assert on_a_terminal(command, NO_COLOR="1").startswith("error: cannot open")
    assert subprocess.run(command, capture_output=True).stderr.startswith(b"error: ")


def test_long_work_shows_progress_on_a_terminal(saved):
    bench = ["wick", "bench", "m.wick", "-i", "x.npy", "--runs", "100000000"]
    line = r"wick bench: \d+ s, \d+ of 100000000"
    assert re.search(line, on_a_terminal(bench, until=line))
    pathlib.Path("slow.py").write_text(
        "import time, torch, wick\n"
        "class Slow(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        time.sleep(60)\n"
        "wick.capture(Slow(), (torch.ones(1),))\n"
    )
    line = r"capturing Slow: \d+ s"
    assert re.search(line, on_a_terminal([sys.executable, "slow.py"], until=line))
