"""A Program's files, pipelines, metadata and errors."""

import os
import pathlib
import subprocess
import sys
import threading

import pytest
import torch
import transformers
from checks import assert_acts_as, module_of
from torch import nn

import wick


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(3, 4), nn.Dropout(), nn.ReLU()).eval()


@pytest.fixture
def program(model):
    return wick.capture(model, (torch.ones(1, 3),))


def test_a_pipeline_is_a_name_a_path_or_text(model, program):
    text = 'steps { pass: "remove_dropout" }'
    path = pathlib.Path("my pipeline.txtpb")
    path.write_text(text)
    for pipeline in (text, path, str(path), "remove_dropout", "cleanup"):
        result = program.run_passes(pipeline)
        assert "dropout.default" not in str(result)
        assert_acts_as(result, model, torch.randn(5, 3))
    assert "dropout.default" in str(program.run_passes("none", dump_dir="dumps"))
    assert os.listdir("dumps") == ["000_input.wir"]


def test_optimizing_twice_changes_nothing_more(program):
    once = program.run_passes("optimize")
    assert str(once.run_passes("optimize")) == str(once)


def test_a_bad_pipeline_names_the_line_and_the_nearest_name(program):
    with pytest.raises(
        wick.PipelineError, match=r":2:9: .* did you mean 'fold_constants'"
    ):
        program.run_passes('steps { pass: "dce" }\nsteps { pass: "fold_constant" }')
    with pytest.raises(wick.PipelineError, match="did you mean 'optimize'"):
        program.run_passes("optimise")
    with pytest.raises(FileNotFoundError, match=r"absent\.txtpb"):
        program.run_passes("absent.txtpb")


def test_metadata_survives_passes_and_files(program):
    entries = {"labels": ["cat", "é"], "threshold": 0.5, "size": [224, 224]}
    program.with_metadata(**entries).run_passes("optimize").save("a.wick")
    assert wick.load("a.wick").metadata == entries
    assert not program.metadata
    with pytest.raises(TypeError, match="metadata holds"):
        program.with_metadata(bad=object())


def test_a_loaded_program_survives_its_file_being_replaced(model, program):
    program.save("a.wick")
    loaded = wick.load(pathlib.Path("a.wick"))
    wick.capture(nn.Linear(9, 9), (torch.ones(9),)).save("a.wick")
    assert_acts_as(loaded, model, torch.randn(2, 3))
    loaded.save("a.wick")
    assert str(wick.load("a.wick")) == str(program)


def test_bad_files_are_ordinary_exceptions(program):
    with pytest.raises(FileNotFoundError, match=r"absent\.wick"):
        wick.load("absent.wick")
    with pytest.raises(FileNotFoundError, match=r"absent/a\.wick"):
        program.save("absent/a.wick")
    program.save("a.wick")
    whole = pathlib.Path("a.wick").read_bytes()
    for damaged in (whole[:100], whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1])):
        pathlib.Path("a.wick").write_bytes(damaged)
        with pytest.raises(wick.FileError, match=r"'a\.wick' is damaged"):
            wick.load("a.wick")
    assert os.listdir() == ["a.wick"]


def test_bad_calls_are_ordinary_exceptions(program):
    x = torch.ones(2, 3)
    for args, kwargs, message in [
        ((x.double(),), {}, "'input' must have dtype float32, but has float64"),
        ((x[0],), {}, "'input' must have rank 2, but has rank 1"),
        ((), {}, "missing the argument 'input'"),
        ((x, x), {}, "takes 1 positional arguments, but got 2"),
        ((), {"inputs": x}, "did you mean 'input'"),
        ((x.numpy(),), {}, "but is an ndarray"),
        ((x.as_subclass(type("Custom", (torch.Tensor,), {})),), {}, "but is a Custom"),
        ((x.to_sparse(),), {}, "must be a dense tensor"),
        ((x.t(),), {}, r"in self\.0(.|\n)*cannot be multiplied"),
    ]:
        with pytest.raises(wick.InputError, match=message):
            program(*args, **kwargs)


def test_modes_that_would_change_eagers_answer_are_refused(program):
    x = torch.ones(2, 3, requires_grad=True)
    with pytest.raises(wick.Error, match="requires gradients"):
        program.run_passes("optimize")(x)
    with torch.no_grad():
        assert not program(x).requires_grad
        with torch.autocast("cpu"), pytest.raises(wick.Error, match="autocast"):
            program(x)


@pytest.mark.parametrize("data", [torch.ones(4, 3).double(), torch.ones(8, 3)])
def test_a_change_to_a_weights_type_is_not_missed(model, program, data):
    model[0].weight.data = data
    with pytest.raises(wick.Error, match="is no longer f32"):
        program(torch.ones(1, 3))
    with pytest.raises(wick.Error, match="is no longer f32"):
        program.save("a.wick")
    with pytest.raises(wick.Error, match="is no longer f32"):
        program.run_passes("optimize")


def test_loading_never_imports():
    output = transformers.modeling_outputs.BaseModelOutput
    wick.capture(module_of(lambda x: output(x + 1)), (torch.ones(1),)).save("a.wick")
    script = (
        "import sys, wick, torch\n"
        "print(wick.load('a.wick')(torch.ones(1)), 'transformers' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "{'last_hidden_state': tensor([2.])} False\n"


def test_a_call_releases_the_gil():
    def forward(x, started):
        started.fill_(1)
        for _ in range(100):
            x = (x @ x).tanh()
        started.fill_(2)
        return x

    program = wick.capture(module_of(forward), (torch.ones(1, 1), torch.zeros(())))
    started, seen = torch.zeros(()), set()
    thread = threading.Thread(target=program, args=(torch.ones(400, 400), started))
    thread.start()
    while thread.is_alive():
        seen.add(started.item())
    assert 1 in seen


def test_mistakes_with_a_batch_get_fitting_advice():
    model = module_of(lambda ids, mask: ids * mask)
    batch = {"ids": torch.ones(2), "mask": torch.ones(2)}
    with pytest.raises(TypeError, match=r"capture\(model, \(\), batch\)"):
        wick.capture(model, batch)
    program = wick.capture(model, (), batch)
    with pytest.raises(wick.InputError, match=r"program\(\*\*batch\)"):
        program(batch, None)
    with pytest.raises(wick.InputError, match="an ndarray; convert it to a tensor"):
        program(batch["ids"].numpy(), batch["mask"])
    with pytest.raises(wick.InputError, match="'extra'\n  fix:  leave it out"):
        program(**batch, extra=1)
    with pytest.raises(AttributeError, match=r"no nn\.Module"):
        program.eval()


def test_explain_lists_no_guard_on_a_fixed_count():
    def forward(self, x):
        start, end = self.layer(x).split(1, dim=-1)
        first, second = x.split(1)
        return start + end + first.sum() + second.sum()

    model = module_of(forward, layer=torch.nn.Linear(3, 2))
    text = wick.capture(model, (torch.ones(2, 3),)).explain()
    assert "x.split(1)" in text
    assert "dim=-1" not in text
