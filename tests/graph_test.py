"""Reading a program's graph: nodes, layers, choices, tables and metadata."""

import csv
import math
import pathlib
import sys
import tomllib
import types

import pytest
import torch
import torch.nn.functional as F
from checks import assert_acts_as, line_of, module_of
from torch import nn

import wick


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(8, 8), nn.ReLU()

    def forward(self, x):
        return x + self.act(self.fc(x))


class WideBlock(Block):
    pass


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(4, 8)
        self.blocks = nn.Sequential(Block(), WideBlock())
        self.scale = nn.Parameter(torch.ones(8))
        self.head = nn.Linear(8, 3, bias=False)

    def forward(self, x):
        x = self.blocks(F.relu(self.stem(x))) * self.scale
        return self.head(x).view(x.size(0), -1)


@pytest.fixture(scope="module")
def model():
    return Net().eval()


@pytest.fixture(scope="module")
def program(model):
    return wick.capture(model, (torch.randn(2, 4),))


def names(items):
    return [item.name for item in items]


def test_nodes_tell_their_operator_types_module_and_line(program, model):
    graph = program.graph
    node = graph.nodes["blocks.1.fc/linear"]
    assert (node.op, node.target) == ("linear", "aten.linear.default")
    assert list(node.arguments) == ["input", "weight", "bias"]
    assert node.output.dtype == torch.float32
    assert node.output.shape == (graph.inputs[0].shape[0], 8)
    assert isinstance(node.output.shape[0], str)
    assert names(node.users) == ["blocks.1.act/relu"]
    assert node.arguments["input"].node.name == "blocks.0/add"
    assert (node.module.path, node.module.class_name) == ("blocks.1.fc", "Linear")
    assert f"{node.location}:" == line_of(Block.forward, "self.fc")
    assert names(node.weights) == ["blocks.1.fc.weight", "blocks.1.fc.bias"]
    assert torch.equal(node.weights[0].tensor, model.blocks[1].fc.weight)
    assert list(graph.modules) == [path for path, _ in model.named_modules()]
    assert set(graph.modules["stem"].weights) == {"weight", "bias"}
    assert graph.outputs[0].node.op == "view"
    assert len(repr(node) + repr(graph) + repr(graph.nodes)) < 400


def test_each_value_is_defined_before_its_uses_under_a_name_of_its_own(program):
    graph, seen = program.graph, set(program.graph.inputs)
    for node in graph.nodes:
        assert seen.issuperset(node.inputs)
        assert all(node in value.users for value in node.inputs)
        seen.update(node.outputs)
    assert len(set(names(graph.nodes))) == len(graph.nodes)
    graph.verify()


def test_nodes_are_chosen_by_operator_module_category_or_name(program):
    select = program.graph.select
    assert len(select("linear")) == len(select("aten.linear")) == 4
    assert select(torch.ops.aten.relu.default) == select("relu")
    assert names(select("add", module=Block)) == ["blocks.0/add", "blocks.1/add"]
    assert names(select("relu", module="WideBlock")) == ["blocks.1.act/relu"]
    assert len(select("linear", module=["blocks.*", "re:h.*d"])) == 3
    assert names(select(name="*.0.*/linear")) == ["blocks.0.fc/linear"]
    assert names(select(name="re:(stem|head)/.*")) == ["stem/linear", "head/linear"]
    assert {node.op for node in select(category="implicit")} == {"size", "view"}
    assert names(select("linear", where=lambda n: len(n.weights) == 1)) == [
        "head/linear"
    ]
    assert select(module=nn.Conv2d) == []
    assert [m.path for m in program.graph.select_modules(Block)] == [
        "blocks.0",
        "blocks.1",
    ]
    with pytest.raises(ValueError, match="none of the categories"):
        select(category="modules")
    with pytest.raises(ValueError, match="no regular expression"):
        select(name="re:(")
    with pytest.raises(TypeError, match="module="):
        select(nn.Linear)


def test_a_chain_matches_only_where_each_node_has_one_user(program):
    chains = program.graph.match("linear", "relu")
    assert [first.module.path for first, _ in chains] == [
        "stem",
        "blocks.0.fc",
        "blocks.1.fc",
    ]
    # The first relu also feeds the residual sum.
    assert program.graph.match("relu", "linear") == []
    assert len(program.graph.layers().match("linear", ["relu", "gelu"], "add")) == 2


def test_layers_are_the_nodes_that_fx_gives(program, model):
    layers = program.graph.layers()
    traced = torch.fx.symbolic_trace(model).graph.nodes
    kinds = {"placeholder": "input", "get_attr": "attribute", "call_module": "layer"}
    for kind, category in kinds.items():
        assert names(layers.select(category=category)) == [
            node.target for node in traced if node.op == kind
        ]
    assert len(layers) == len(traced)
    assert sum(len(layer.users) for layer in layers) == sum(
        len(node.users) for node in traced
    )
    assert names(layers["blocks.1/add"].sources) == ["blocks.0/add", "blocks.1.act"]
    assert names(layers["head"].weights) == ["head.weight"]
    assert layers[-1].category == "output"


@pytest.mark.parametrize(
    ("layer", "function", "op"),
    [
        (nn.ReLU(inplace=True), F.relu, "relu"),
        (nn.ReLU6(), F.relu6, "relu6"),
        (nn.MaxPool2d(2), lambda x: F.max_pool2d(x, 2), "max_pool2d"),
        (nn.LayerNorm(4), lambda x: F.layer_norm(x, [4]), "layer_norm"),
        (nn.Flatten(), lambda x: x.flatten(1), "flatten"),
        (
            nn.BatchNorm2d(2),
            lambda x: F.batch_norm(x, None, None, training=True),
            "batch_norm",
        ),
    ],
)
def test_a_layer_and_its_function_share_an_operator_name(layer, function, op):
    model = module_of(lambda self, x: (function(x), self.layer(x + 1)), layer=layer)
    found = wick.capture(model, (torch.randn(2, 2, 4, 4),)).graph.layers().select(op)
    plain = "implicit" if op == "flatten" else "layer_function"
    assert [each.category for each in found] == [plain, "layer"]


def test_a_standard_layer_of_many_operators_and_a_math_function_are_one_node_each():
    def forward(self, x):
        return self.attention(x, x, x)[0] / math.sqrt(x.size(0))

    model = module_of(forward, attention=nn.MultiheadAttention(8, 2))
    layers = wick.capture(model, (torch.randn(3, 2, 8),)).graph.layers()
    (attention,) = layers.select(category="layer")
    assert attention.op == "multihead_attention"
    assert len(attention.nodes) > 10
    assert len(attention.weights) == 4
    assert len(layers.select("sqrt")) == 1


def test_operators_outside_any_list_have_names_and_types():
    model = module_of(lambda x: torch.linalg.slogdet(x.double()).logabsdet.erfinv())
    graph = wick.capture(model, (torch.randn(3, 3),)).graph
    node = graph.nodes["linalg_slogdet"]
    assert node.category == "function"
    assert [value.dtype for value in node.outputs] == [torch.float64] * 2
    graph.verify()


def test_the_view_takes_leaves_by_class_and_keeps_them_to_itself(program):
    layers = program.graph.layers(leaves=[Block])
    leaves = layers.select(category="leaf")
    assert [(each.name, each.op) for each in leaves] == [
        ("blocks.0", "block"),
        ("blocks.1", "wide_block"),
    ]
    assert leaves[0].users == [leaves[1]]
    assert program.graph.layers().select(category="leaf") == []
    with pytest.raises(wick.EditError, match="did you mean 'Block'"):
        program.graph.layers(leaves=["Blok"])


def test_an_outlined_program_has_a_node_for_each_call_of_a_module(program):
    graph = program.run_passes("unflatten").graph
    top = graph.layers().select(
        category="layer", where=lambda x: x.function == "forward"
    )
    assert [(each.name, each.op) for each in top] == [
        ("stem", "linear"),
        ("blocks", "sequential"),
        ("head", "linear"),
    ]


def test_metadata_on_a_call_goes_to_its_operators_when_it_is_inlined(program):
    editor = program.run_passes("unflatten").edit()
    editor.annotate(editor.nodes["blocks.1/call"], device="fpga")
    flat = editor.commit().run_passes("flatten").graph
    assert flat.select(where=lambda node: node.metadata) == flat.select(
        ["linear", "relu", "add"], module="blocks.1"
    )


class Smoother(nn.Module):
    def forward(self, x):
        return torch.from_numpy(x.detach().numpy().cumsum(0))


def test_classes_and_whole_python_modules_are_leaves_that_need_not_be_capturable(
    monkeypatch,
):
    library = types.ModuleType("filters")
    monkeypatch.setitem(sys.modules, "filters", library)
    exec(
        "from torch.nn.functional import gelu, relu\n"
        "import torch\n"
        "def halve(x): return torch.from_numpy(x.numpy() / 2)\n"
        "def shift(x): return torch.from_numpy(x.numpy() + 1)\n",
        vars(library),
    )

    def forward(self, x):
        return self.smooth(library.shift(library.relu(library.halve(x))))

    model = module_of(forward, smooth=type("Child", (Smoother,), {})())
    program = wick.capture(model, (torch.randn(3),), leaves=[library, Smoother])
    assert_acts_as(program, model, torch.randn(5))
    layers = program.graph.layers()[1:-1]
    assert [each.op for each in layers] == ["halve", "relu", "shift", "child"]
    assert layers.counts == {"leaf": 3, "layer_function": 1}
    with pytest.raises(wick.CaptureError):
        wick.capture(model, (torch.randn(3),))
    with pytest.raises(ValueError, match="defines no function"):
        wick.capture(model, (torch.randn(3),), leaves=[math])


def branching(self, x):
    x = self.act(x) if x.max() > 0 else -x
    while x.sum() > 1:
        x = x / 2
    return x


def test_branches_and_loops_hold_their_nodes():
    model = module_of(branching, act=nn.Tanh())
    graph = wick.capture(model, (torch.ones(2),)).graph
    branch, loop = graph.select("if")[0], graph.select("loop")[0]
    assert graph.nodes["act/tanh"].parent == branch
    assert branch.regions[1].outputs == graph.nodes["neg"].outputs
    assert graph.nodes["div"].inputs == loop.regions[0].inputs
    layers = graph.layers()
    assert layers["act"].parent is layers["if"]
    assert layers["if"] in layers["act"].users


def test_a_fixed_argument_leaves_no_branch_and_a_weights_size_is_a_number():
    def forward(self, x, flip):
        return self.fc(x) / self.fc.weight.shape[0] if flip else x

    model = module_of(forward, fc=nn.Linear(2, 5))
    program = wick.capture(model, (torch.ones(2), True), constants=["flip"])
    assert program.graph.select("if") == []
    assert names(program.graph.inputs) == ["x"]
    assert program.graph.nodes["div"].arguments["other"] == 5
    with pytest.raises(wick.InputError, match="flip"):
        program(torch.ones(2), False)


def test_a_graph_module_has_a_graph_and_what_is_no_module_is_named(model):
    traced = torch.fx.symbolic_trace(model)
    program = wick.capture(traced, (torch.randn(2, 4),))
    assert len(program.graph.layers().select("linear")) == 4
    assert_acts_as(program, model, torch.randn(5, 4))
    with pytest.raises(TypeError, match="not a dict"):
        wick.capture({}, ())


def test_a_table_has_types_chosen_metadata_and_counts(program):
    editor = program.edit()
    editor.annotate(editor.layers()["head"], bits=4)
    layers = editor.layers()
    text = layers.table(["bits"], file="layers.txt")
    assert pathlib.Path("layers.txt").read_text() == text
    assert "6 layer," in text.splitlines()[-1]
    layers.table("bits", file="layers.csv")
    with open("layers.csv") as stream:
        rows = {row["name"]: row for row in csv.DictReader(stream)}
    assert len(rows) == len(layers)
    assert (rows["head"]["bits"], rows["stem"]["bits"]) == ("4", "")
    assert rows["head"]["outputs"].endswith(", 3]")


NOTES = {
    "reason": 'a "quoted"\nline, é\x7f',
    "a.b": {"width": 8, "range": [-1.5, math.inf], "signed": True},
}


def annotated(program):
    editor = program.edit()
    editor.annotate(editor.nodes["stem/linear"], **NOTES)
    editor.annotate(editor.modules["blocks.0"], parameters="fixed", bases=1)
    editor.annotate(editor, board={"luts": 100})
    return editor.commit()


def assert_annotated(program):
    assert program.graph.nodes["stem/linear"].metadata == NOTES
    notes = program.graph.modules["blocks.0"].metadata
    assert notes == {"parameters": "fixed", "bases": 1}
    assert program.metadata == {"board": {"luts": 100}}


@pytest.mark.parametrize(
    "pipeline",
    [
        "cleanup",
        "optimize",
        'steps { pipeline: "unflatten" } steps { pipeline: "flatten" }',
    ],
)
def test_metadata_survives_passes_and_files(program, model, pipeline):
    marked = annotated(program)
    assert marked.matches(model)
    marked.run_passes(pipeline).save("marked.wick")
    loaded = wick.load("marked.wick")
    assert_annotated(loaded)
    assert len(loaded.graph.select_modules(Block)) == 2
    assert_acts_as(loaded, model, torch.randn(3, 4))
    assert program.graph.nodes["stem/linear"].metadata == {}


def test_metadata_goes_to_toml_and_back(program):
    annotated(program).graph.save_metadata("notes.toml")
    tables = tomllib.loads(pathlib.Path("notes.toml").read_text())
    assert tables["nodes"] == {"stem/linear": NOTES}
    editor = program.edit()
    editor.load_metadata("notes.toml")
    assert_annotated(editor.commit())


@pytest.mark.parametrize(
    "text", ["[nodes.absent]\na = 1", "[edges]", "[nodes]\nrelu = 1", "= 1"]
)
def test_a_bad_toml_file_attaches_nothing(program, text):
    pathlib.Path("notes.toml").write_text(f"[program]\nfirst = 1\n{text}")
    editor = program.edit()
    with pytest.raises(wick.EditError):
        editor.load_metadata("notes.toml")
    assert editor.metadata == {}


def test_metadata_can_be_removed_and_must_be_plain(program):
    editor = annotated(program).edit()
    node = editor.nodes["stem/linear"]
    editor.annotate(node, reason=None)
    with pytest.raises(TypeError, match="metadata holds"):
        editor.annotate(node, fine=1, tensor=torch.ones(1))
    with pytest.raises(ValueError, match="wick's own"):
        editor.annotate(node, **{"wick.mine": 1})
    assert list(node.metadata) == ["a.b"]


@pytest.mark.parametrize(
    ("pipeline", "forward", "shape"),
    [
        ("cse", lambda self, x: x.exp() + x.exp(), (2, 4)),
        ("simplify", lambda self, x: x.exp().clone() + 1, (2, 4)),
        ("merge_linears", lambda self, x: self.a(x) + self.b(x), (2, 4)),
        ("lower_to_kernels", lambda self, x: self.a(x).relu(), (2, 4)),
        ("fold_batch_norm", lambda self, x: self.norm(self.a(x)), (2, 4)),
    ],
)
def test_no_pass_merges_nodes_whose_metadata_differs(pipeline, forward, shape):
    members = {"a": nn.Linear(4, 4), "b": nn.Linear(4, 4), "norm": nn.BatchNorm1d(4)}
    program = wick.capture(module_of(forward, **members), (torch.randn(shape),))

    def operators(graph):
        return graph.select(where=lambda node: node.target.startswith(("aten", "wick")))

    editor = program.edit()
    before = [node.op for node in operators(editor)]
    assert [n.op for n in operators(program.run_passes(pipeline).graph)] != before
    for index, node in enumerate(operators(editor)):
        editor.annotate(node, index=index)
    after = operators(editor.commit().run_passes(pipeline).graph)
    assert [(n.metadata["index"], n.op) for n in after] == list(enumerate(before))


def test_fused_nodes_unite_their_metadata():
    layers = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.ReLU()
    program = wick.capture(nn.Sequential(*layers).eval(), (torch.randn(1, 2, 3, 3),))
    editor = program.edit()
    for node in editor.select(category="layer_function"):
        editor.annotate(node, bits=8, **{node.op: True})
    (kernel,) = editor.commit().run_passes("optimize").graph.select("convolution")
    assert set(kernel.metadata) == {"bits", "conv2d", "batch_norm", "relu"}
