"""Passes that are written in Python, alone and in pipelines."""

import concurrent.futures
import subprocess
import sys

import pytest
import torch
from checks import assert_acts_as
from torch import nn

import wick


@pytest.fixture(scope="module")
def model():
    return nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2), nn.ReLU()).eval()


@pytest.fixture(scope="module")
def program(model):
    return wick.capture(model, (torch.randn(2, 4),))


@wick.register_pass
def soften(program, slope: float = 0.01, modules: list[str] | None = None, most=9):
    """Makes ReLUs leaky."""
    editor = program.edit()
    nodes = editor.select("relu", module=modules)[:most]
    for node in nodes:
        editor.replace(node, nn.LeakyReLU(slope))
    return editor.commit(), {"replaced": len(nodes)}


@wick.register_pass(name="census")
def count_operators(program, *, tag="", loud=False):
    counts = {"linear": len(program.graph.select("linear")), "tag": tag, "loud": loud}
    return program, counts


def test_a_pass_runs_by_name_and_gives_its_results(program, model):
    soft = program.run_passes("soften")
    assert soft.pass_results == {"soften": {"replaced": 2}}
    leaky = nn.LeakyReLU(0.01)
    reference = nn.Sequential(model[0], leaky, model[2], leaky)
    assert_acts_as(soft, reference, torch.randn(9, 4))
    assert program.pass_results == {}
    assert wick.list_passes()["soften"] == "Makes ReLUs leaky."
    assert "dce" in wick.list_passes()


def test_a_pipeline_names_it_with_options_beside_built_in_passes(program, model):
    fast = program.run_passes("""
        steps {
          pass: "soften"
          options { [wick.soften] { slope: 0.5 modules: ["1", "absent"] } }
        }
        steps { pipeline: "optimize" }
        steps { pass: "census" options { [wick.census] { tag: "last" loud: true } } }
    """)
    assert fast.pass_results == {
        "soften": {"replaced": 1},
        "census": {"linear": 2, "tag": "last", "loud": True},
    }
    reference = nn.Sequential(model[0], nn.LeakyReLU(0.5), *model[2:])
    assert_acts_as(fast, reference, torch.randn(9, 4))


def test_a_fixed_point_ends_when_the_pass_changes_nothing(program):
    step = 'steps { pass: "soften" options { [wick.soften] { most: 1 } } }'
    soft = program.run_passes(f"steps {{ fixed_point {{ max_rounds: 3 {step} }} }}")
    assert soft.graph.select("relu") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("options { [wick.soften] { slop: 1 } }", "1:.*did you mean 'slope'"),
        ('options { [wick.soften] { most: "all" } }', "1:.*integer"),
        ("options { [wick.softn] {} }", "did you mean 'wick.soften'"),
        ("options { [wick.census] {} }", "does not take the options"),
        ("options { [wick.dce] {} }", "does not take the options"),
    ],
)
def test_bad_options_are_errors_before_anything_runs(program, text, message):
    with pytest.raises(wick.PipelineError, match=message):
        program.run_passes(f'steps {{ pass: "soften" {text} }}')


def test_an_error_names_the_pass_and_keeps_the_exception(program):
    raised = []

    @wick.register_pass
    def broken(program):
        raise raised[-1]

    raised.append(KeyError("bits"))
    with pytest.raises(wick.Error, match="'broken' failed: KeyError") as caught:
        program.run_passes("broken")
    assert caught.value.__cause__ is raised[0]
    raised.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        program.run_passes("broken")
    wick.register_pass(lambda program: program.edit(), name="broken")
    with pytest.raises(wick.Error, match=r"editor\.commit"):
        program.run_passes("broken")


def test_registering_again_replaces_the_pass_and_its_options(program):
    wick.register_pass(lambda p, old=1: (p, {"old": old}), name="cell")
    wick.register_pass(lambda p, new="a": (p, {"new": new}), name="cell")
    text = 'steps { pass: "cell" options { [wick.cell] { new: "b" } } }'
    assert program.run_passes(text).pass_results == {"cell": {"new": "b"}}


def test_bad_passes_are_not_registered():
    for name in ("dce", "optimize", "two words"):
        with pytest.raises(wick.PipelineError, match=name):
            wick.register_pass(lambda program: program, name=name)
    for function in (lambda p, bits: p, lambda p, table={}: p, lambda: None):
        with pytest.raises(TypeError):
            wick.register_pass(function, name="odd")
    assert "odd" not in wick.list_passes()


def test_passes_nest_and_run_on_several_threads(program):
    def tag_from(program, name, tag):
        options = f'options {{ [wick.{name}] {{ tag: "{tag}" }} }}'
        made = program.run_passes(f'steps {{ pass: "{name}" {options} }}')
        return made.pass_results[name]["tag"]

    @wick.register_pass
    def outer(program, tag=""):
        return program.run_passes("cleanup"), {"tag": tag_from(program, "census", tag)}

    def run(tag):
        return tag_from(program, "outer", tag)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, "abcdefgh")) == list("abcdefgh")


def test_a_process_with_a_pass_exits_cleanly(program):
    program.save("model.wick")
    script = (
        "import wick\n"
        "wick.register_pass(lambda program: program, name='same')\n"
        "editor = wick.load('model.wick').run_passes('same').edit()\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
