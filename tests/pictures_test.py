"""Pictures through Graphviz, read back by Graphviz and by an XML parser."""

import functools
import json
import os
import pathlib
import subprocess
from xml.etree import ElementTree

import numpy as np
import picture_models
import pytest
import torch
from checks import module_of
from picture_models import ODD_NAMES, UNPRINTABLE_NAMES
from torch import nn

import wick

SVG = "{http://www.w3.org/2000/svg}"
net = functools.cache(picture_models.capture_net)


@pytest.fixture(autouse=True)
def with_a_font_cache(tmp_path_factory, monkeypatch):
    """Graphviz complains if it has none, and a sandbox lets it write nowhere else."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp()))


class Picture:
    """What Graphviz makes of a DOT file: boxes by their nesting, and edges."""

    def __init__(self, program, **options):
        program.draw("picture.dot", **options)
        done = subprocess.run(
            ["dot", "-Tjson", "picture.dot"], capture_output=True, check=True
        )
        assert done.stderr == b""
        graph = json.loads(done.stdout)
        objects = graph["objects"]
        paths = [[] for _ in objects]
        for box in objects:
            path = paths[box["_gvid"]] = paths[box["_gvid"]] + _words(box)[:1]
            for inner in box.get("subgraphs", []) + box.get("nodes", []):
                paths[inner] = path
        self.words = {
            "/".join(paths[x["_gvid"]]): _words(x) for x in objects if _words(x)
        }
        drawn = [(x, "/".join(paths[x["_gvid"]])) for x in objects if _words(x)]
        self.groups = [path for box, path in drawn if "nodes" in box]
        self.boxes = [path for box, path in drawn if "nodes" not in box]

        edges = [x for x in graph.get("edges", []) if x.get("style") != "invis"]
        forks = {x["head"]: x for x in edges if not _words(objects[x["head"]])}
        self.edges = {}
        for edge in edges:
            first = edge
            while first["tail"] in forks:
                first = forks[first["tail"]]
            if edge["head"] not in forks:
                ends = paths[first["tail"]][-1], paths[edge["head"]][-1]
                self.edges[ends] = "".join(_words(first))


def _words(part):
    return [x["text"].strip() for x in part.get("_ldraw_", []) if x["op"] == "T"]


def texts_of(path):
    return [text.text for text in ElementTree.parse(path).iter(SVG + "text")]


def tips_of(path):
    links = ElementTree.parse(path).iter(SVG + "a")
    return [link.get("{http://www.w3.org/1999/xlink}title") for link in links]


def test_writes_an_svg_by_default():
    net().draw()
    assert {"Net", "embed", "Linear", "cos"} <= set(texts_of("model.svg"))
    assert any("h = h.cos()" in tip for tip in tips_of("model.svg"))
    folder = str(pathlib.Path(picture_models.__file__).parent)
    assert folder not in pathlib.Path("model.svg").read_text()


def test_nests_modules_branches_and_loops():
    picture = Picture(net())
    loop = "Net/for _ in range(steps)"
    assert {
        "x",
        "steps",
        "Net/embed",
        "Net/branch/then/gate",
        "Net/branch/else/cos",
        f"{loop}/h",
        f"{loop}/block/norm",
        f"{loop}/block/add",
        "Net/head/head.1",
        "output",
    } <= set(picture.boxes)
    assert picture.words[f"{loop}/block"] == ["block", "Block"]
    assert {
        ("x", "embed"),
        ("embed", "mean"),
        ("embed", "gate"),
        ("embed", "cos"),
        ("gate", "end if"),
        ("cos", "end if"),
        ("end if", "h"),
        ("h", "norm"),
        ("h", "add"),
        ("add", "repeat"),
        ("repeat", "head.0"),
        ("head.1", "output"),
    } <= set(picture.edges)
    assert picture.edges["head.1", "output"] == net().outputs["output"]
    assert picture.edges["x", "embed"] == net().inputs["x"]


def test_depth_folds_modules_and_keeps_their_edges():
    assert Picture(net(), depth=0).boxes == ["x", "steps", "Net", "output"]
    picture = Picture(net(), depth=1)
    assert "Net/head" in picture.boxes
    assert not any("norm" in box for box in picture.boxes)
    assert {("h", "block"), ("block", "repeat"), ("head", "output")} <= set(
        picture.edges
    )
    assert Picture(net(), depth=2).boxes == Picture(net(), depth=9).boxes


def test_starts_from_a_module():
    for name in ["block", "Block", "bl*k"]:
        picture = Picture(net(), module=name)
        assert picture.groups == ["block"]
        assert set(picture.edges) == {
            ("from h", "norm"),
            ("from h", "add"),
            ("norm", "mix"),
            ("mix", "add"),
            ("add", "output"),
        }
    assert Picture(net(), module="embed").boxes == ["x", "embed", "output"]


def test_draws_another_method():
    x = torch.randn(2, 4)
    model = picture_models.Net().eval()
    program = wick.capture(model, (x, 2), methods={"encode": ((x,), {})})
    assert set(Picture(program, method="encode").edges) == {
        ("x", "embed"),
        ("embed", "sigmoid"),
        ("sigmoid", "output"),
    }


def test_a_deep_model_stays_small_by_default():
    program = picture_models.capture_llama(8)
    picture = Picture(program)
    assert len(picture.boxes) < 60
    for side in ["then", "else"]:
        inside = f"LlamaForCausalLM/model/branch/{side}"
        assert f"{inside}/layers.0" in picture.groups
        assert f"{inside}/layers.1 … layers.7" in picture.boxes
    layers = Picture(program, module="model.layers", depth=1)
    assert [box for box in layers.boxes if "/" in box] == [
        f"model.layers/layers.{i}" for i in range(8)
    ]
    assert ("layers.3", "layers.4") in layers.edges


def test_the_form_of_a_program_does_not_change_its_picture():
    expected = Picture(net())
    net().save("net.wick")
    model, example = picture_models.Net().eval(), (torch.randn(2, 4), 2)
    for program in [
        wick.load("net.wick"),
        net().run_passes("unflatten"),
        wick.capture(model, example, specialize=False),
    ]:
        assert set(Picture(program).boxes) == set(expected.boxes)


def test_shows_what_optimize_has_fused():
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU()).eval()
    fast = wick.capture(model, (torch.randn(1, 3, 8, 8),)).run_passes("optimize")
    assert Picture(fast).words["Sequential/0"] == ["0", "wick.convolution + relu"]


def test_shows_the_test_of_a_while_loop():
    def forward(x):
        while x.max() > 1:
            x = x / 2
        return x

    picture = Picture(wick.capture(module_of(forward), (torch.tensor([9.0]),)))
    assert "Model/loop/do/div" in picture.boxes
    assert {("gt", "while max(x) > 1"), ("div", "repeat")} <= set(picture.edges)


def test_shows_state_and_checks():
    def forward(self, x):
        if x.shape[0] > 9:
            raise ValueError("too long")
        self.total = self.total + x.sum()
        return x

    model = module_of(forward, total=torch.zeros(()))
    picture = Picture(wick.capture(model, (torch.randn(3),)))
    assert {("total", "add"), ("add", "total")} <= set(picture.edges)
    assert picture.words["Model/raise ValueError"][1] == "if x.size(0) > 9"


def test_shows_python_calls():
    model = module_of(lambda x: torch.from_numpy(np.sort(x.numpy())))
    picture = Picture(wick.capture(model, (torch.randn(3),), allow_python=True))
    assert ["Python call"] in [words[1:] for words in picture.words.values()]


def test_draws_an_exported_program():
    model = picture_models.Block().eval()
    torch.export.save(torch.export.export(model, (torch.randn(2, 8),)), "block.pt2")
    assert {("norm", "mix"), ("mix", "add")} <= set(
        Picture(wick.load("block.pt2")).edges
    )


@pytest.mark.parametrize("depth", [1, 2])
def test_names_stay_text(depth):
    picture_models.capture_odd_names().draw("odd.svg", depth=depth)
    texts, tips = texts_of("odd.svg"), "\n".join(tips_of("odd.svg"))
    for name in [*ODD_NAMES, *UNPRINTABLE_NAMES.values()]:
        assert name in texts
        assert f"self.{name}" in tips
    assert '# </script><b>"QQ" \\N &lt; <!--' in tips
    tags = {part.tag.removeprefix(SVG) for part in ElementTree.parse("odd.svg").iter()}
    assert tags <= {"svg", "g", "a", "title", "text", "path", "polygon"}


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("-o $(x); y.svg", b"<?xml")],
)
def test_writes_the_format_of_the_suffix(name, start):
    net().draw(pathlib.Path(name))
    assert os.listdir() == [name]
    assert pathlib.Path(name).read_bytes().startswith(start)


def test_html_and_dot_need_no_graphviz(monkeypatch):
    monkeypatch.setenv("PATH", os.getcwd())
    net().draw("a.html")
    net().draw("a.dot")
    with pytest.raises(wick.Error, match=r"install Graphviz.*\.html"):
        net().draw("a.svg")
    assert sorted(os.listdir()) == ["a.dot", "a.html"]


def test_a_failure_of_graphviz_keeps_the_old_file(monkeypatch):
    broken = pathlib.Path("broken").resolve()
    broken.write_text("#!/bin/sh\necho half\necho out of ink >&2\nexit 3\n")
    broken.chmod(0o755)
    monkeypatch.setenv("WICK_DOT", str(broken))
    pathlib.Path("a.svg").write_text("old")
    with pytest.raises(wick.Error, match="status 3: out of ink"):
        net().draw("a.svg")
    assert pathlib.Path("a.svg").read_text() == "old"


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("a", {}, "needs a suffix"),
        ("a.docx", {}, "no format 'docx'"),
        ("a.svg", {"depth": -1}, "0 or more"),
        ("a.svg", {"module": "blok"}, "did you mean 'block'"),
        ("a.svg", {"module": "spare"}, "runs no operator in it"),
        ("a.svg", {"method": "step"}, "no method 'step'"),
    ],
)
def test_explains_mistakes(path, options, message):
    with pytest.raises(ValueError, match=message):
        net().draw(path, **options)
    assert os.listdir() == []


def test_the_command_draws_with_the_pinned_graphviz():
    def run(*arguments):
        command = [os.path.join(os.environ["RUNFILES_DIR"], "wick/tools/wick"), "draw"]
        return subprocess.run(
            [*command, *arguments], capture_output=True, text=True, env={"PATH": "/x"}
        )

    net().save("net.wick")
    assert run("net.wick").stdout == "wrote net.svg\n"
    assert "embed" in texts_of("net.svg")
    run("net.wick", "--depth", "1", "--module", "head", "-o", "a.dot")
    net().draw("b.dot", depth=1, module="head")
    assert pathlib.Path("a.dot").read_text() == pathlib.Path("b.dot").read_text()
    assert run("net.wick", "--depth", "-1").returncode == 2
    failure = run("net.wick", "--output", "absent/a.html")
    assert failure.returncode == 1
    assert "absent/a.html" in failure.stderr
