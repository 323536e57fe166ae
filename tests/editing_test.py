"""Editing a program's graph. Each edit is compared with the same change in eager."""

import copy

import pytest
import torch
import torch.nn.functional as F
from checks import assert_acts_as, assert_same, line_of, module_of
from torch import nn

import wick


def mlp():
    layers = nn.Linear(5, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3)
    return nn.Sequential(*layers).eval()


def edit(model, *example):
    return wick.capture(model, example or (torch.randn(2, 5),)).edit()


def check(editor, reference, *args):
    """The edited program is right as it is, as a tree, and optimized in a file."""
    args = args or (torch.randn(7, 5),)
    program = editor.commit()
    program.run_passes("optimize").save("edited.wick")
    for form in (program, wick.unflatten(program), wick.load("edited.wick")):
        assert_acts_as(form, reference, *args)
    return program


def assert_refused(editor, message, action, kind=wick.EditError):
    before = str(editor.commit()), list(editor.nodes)
    with pytest.raises(kind, match=message):
        action()
    assert (str(editor.commit()), list(editor.nodes)) == before


def test_an_operator_is_inserted_with_its_type_and_takes_over_the_uses():
    model = mlp()
    program = wick.capture(model, (torch.randn(2, 5),))
    editor = program.edit()
    relu = editor.nodes["1/relu"]
    gelu = editor.insert("gelu", relu.inputs[0], approximate="tanh")
    assert gelu.type == relu.output.type
    assert gelu.node.arguments["approximate"] == "tanh"
    editor.replace_uses(relu, gelu)
    editor.erase(relu)
    edited = check(editor, lambda x: model[3](F.gelu(model[0](x), approximate="tanh")))
    assert_acts_as(program, model, torch.randn(3, 5))
    assert program.matches(model)
    assert not edited.matches(model)


def test_a_value_can_be_replaced_by_a_function_of_itself():
    model = mlp()
    editor = edit(model)
    first = editor.layers()["0"]

    def clip(x, limit):
        return x.clamp(-limit, limit) / x.shape[0]

    clipped = editor.insert(clip, first, limit=0.25)
    assert f"{clipped.node.location}:" == line_of(clip, "clamp")
    editor.replace_uses(first, clipped)
    assert [layer.op for layer in editor.layers().select(category="function")] == [
        "clamp",
        "div",
    ]
    check(editor, lambda x: model[1:](clip(model[0](x), 0.25)))


def test_types_are_found_for_several_results_and_for_sizes_that_depend_on_data():
    editor = edit(mlp())
    hidden = editor.nodes["1/relu"].output
    values, indices = editor.insert(torch.ops.aten.max.dim, hidden, 1)
    assert (values.shape, indices.dtype) == (hidden.shape[:1], torch.int64)
    joined = editor.insert(torch.cat, [hidden, hidden], 1)
    assert joined.shape == (hidden.shape[0], 16)
    assert editor.insert("nonzero", hidden).shape[0] not in (*hidden.shape, 0)
    assert (
        editor.insert(torch.add, hidden, editor.weights["0.bias"]).type == hidden.type
    )


def test_a_node_is_replaced_by_a_function_of_its_tensors():
    model = mlp()
    editor = edit(model)
    node = editor.nodes["0/linear"]
    editor.annotate(node, bits=4)
    editor.replace(node, lambda x, weight, bias: x @ weight.sign().T + bias)
    assert editor.select("matmul")[0].metadata == {"bits": 4}
    reference = copy.deepcopy(model)
    reference[0].weight.data.sign_()
    check(editor, reference)


def test_a_layer_is_replaced_by_a_module_that_joins_the_tree_and_trains():
    model = mlp()
    editor = edit(model)
    factors = nn.Sequential(nn.Linear(5, 2, bias=False), nn.Linear(2, 8))
    editor.replace(editor.layers()["0"], factors)
    editor.replace(editor.layers()["2"], lambda x: x)
    reference = nn.Sequential(factors, *model[1:])
    program = check(editor, reference)
    assert list(program.graph.modules) == [p for p, _ in reference.named_modules()]
    assert [name for name, _ in program.named_parameters()] == [
        name for name, _ in reference.named_parameters()
    ]
    x, weight = torch.randn(4, 5), factors[0].weight
    assert_same(
        *(torch.autograd.grad(f(x).sum(), weight) for f in (program, reference))
    )


def test_a_function_in_the_place_of_a_layer_can_use_its_weights():
    model = mlp()
    editor = edit(model)
    layer = editor.layers()["0"]
    args = [*layer.inputs, *layer.weights]
    assert_refused(
        editor, "goes with", lambda: editor.replace(layer.module, F.linear, args=args)
    )
    editor.replace(layer, lambda x, w, b: F.linear(x, -w, -b), args=args)
    check(editor, lambda x: model[1:](-model[0](x)))


class Adapter(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.gain = base, nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        return self.base(x) * self.gain


def twice(self, x):
    return self.act(self.fc(self.act(self.fc(x))))


def test_a_module_is_replaced_in_all_its_calls_and_a_layer_in_one():
    model = module_of(twice, fc=nn.Linear(5, 5), act=nn.ReLU(inplace=True))
    editor, adapter = edit(model), Adapter(model.fc)
    editor.replace(editor.modules["fc"], adapter)
    editor.replace(editor.layers()["act@1"], nn.Tanh())
    program = check(editor, lambda x: adapter(adapter(x).relu()).tanh())
    keys = ["fc.gain", "fc.base.weight", "fc.base.bias"]
    assert [name for name, _ in program.named_parameters()] == keys
    assert set(program.graph.weights) == set(keys)


def test_replacing_one_holder_of_a_tied_weight_leaves_the_other():
    model = nn.Sequential(nn.Linear(5, 5, bias=False), nn.Linear(5, 5, bias=False))
    model[1].weight = model[0].weight
    editor, fresh = edit(model), nn.Linear(5, 5, bias=False)
    editor.replace(editor.modules["0"], fresh)
    program = check(editor, nn.Sequential(fresh, model[1]))
    assert dict(program.named_parameters())["1.weight"] is model[1].weight


def test_a_module_whose_weight_others_read_is_not_replaced():
    model = module_of(lambda self, x: self.fc(x) @ self.fc.weight, fc=nn.Linear(5, 5))
    editor = edit(model)
    fc = editor.modules["fc"]
    assert_refused(editor, "fc.weight", lambda: editor.replace(fc, nn.Linear(5, 5)))


def test_edits_reach_into_branches_and_loops_and_bring_their_own():
    def forward(self, x):
        if x.sum() > 0:
            x = self.fc(x)
        for _ in range(x.size(0)):
            x = self.act(x + 1)
        return x

    def gate(x):
        return x.sin() if x.mean() > 1 else -x

    model = module_of(forward, fc=nn.Linear(5, 5), act=nn.ReLU())
    editor = edit(model)
    inner = editor.nodes["fc/linear"]
    assert_refused(
        editor,
        "another branch",
        lambda: editor.insert("neg", inner, before=editor.nodes["output"]),
    )
    model.fc, model.act = nn.Linear(5, 5), module_of(gate)
    editor.replace(editor.modules["fc"], model.fc)
    editor.replace(editor.modules["act"], gate)
    for x in (torch.rand(3, 5), -torch.rand(4, 5)):
        check(editor, model, x)


def test_a_convolution_on_an_input_of_open_sizes_finds_an_example():
    model = nn.Sequential(nn.Conv2d(5, 4, 9), nn.Flatten(2)).eval()
    editor = edit(model, torch.randn(1, 5, 20, 20))
    other = nn.Sequential(nn.Conv2d(5, 4, (9, 1)), nn.Conv2d(4, 4, (1, 9)))
    editor.replace(editor.modules["0"], other)
    check(editor, nn.Sequential(other, model[1]), torch.randn(2, 5, 11, 13))


def test_code_that_fails_on_made_up_values_takes_an_example():
    editor = edit(module_of(lambda x: x.exp()), torch.eye(2))
    node = editor.nodes["exp"]

    def factor(x):
        return torch.linalg.cholesky(x - 2)

    assert_refused(editor, "example=", lambda: editor.replace(node, factor))
    editor.replace(node, factor, example=[torch.eye(2) + 2])
    assert_acts_as(editor.commit(), factor, torch.eye(3) * 4 + 2)


def test_arguments_can_be_set():
    model = module_of(lambda x, y: (x + y).softmax(1) * x.size(0))
    editor = edit(model, torch.randn(2, 5), torch.randn(2, 5))
    add, softmax, mul = (editor.nodes[name] for name in ("add", "softmax", "mul"))
    editor.set_argument(add, "alpha", 3)
    editor.set_argument(softmax, "dim", 0)
    editor.set_argument(mul, "other", editor.inputs[1])
    assert softmax.arguments["dim"] == 0
    assert editor.match("add", "softmax") == [(add, softmax)]
    assert_refused(
        editor, "f64", lambda: editor.set_argument(softmax, "dtype", torch.float64)
    )
    assert_refused(editor, "'dim'", lambda: editor.set_argument(softmax, "axis", 0))
    args = torch.randn(3, 4), torch.randn(3, 4)
    check(editor, lambda x, y: (x + 3 * y).softmax(0) * y, *args)


def test_weights_are_added_and_replaced_without_touching_the_model():
    model = mlp()
    before, editor = copy.deepcopy(model.state_dict()), edit(model)
    weight, gain = torch.randn(3, 8), nn.Parameter(torch.rand(8))
    editor.set_weight("3.weight", weight)
    relu = editor.nodes["1/relu"]
    scaled = editor.insert(torch.mul, relu, editor.add_weight("1.gain", gain))
    editor.replace_uses(relu, scaled)
    assert_refused(editor, r"f32\[3, 8\]", lambda: editor.set_weight("3.weight", gain))
    assert_refused(editor, "taken", lambda: editor.add_weight("0.bias", gain))
    assert_refused(editor, "no module", lambda: editor.add_weight("9.gain", gain))
    program = check(
        editor, lambda x: F.linear(model[:2](x) * gain, weight, model[3].bias)
    )
    assert dict(program.named_parameters())["1.gain"] is gain
    assert type(weight) is torch.Tensor
    assert_same(model.state_dict(), before)


def test_a_last_layer_may_change_its_sizes_unless_the_model_has_looked_at_them():
    model, head = mlp(), nn.Linear(8, 10)
    editor = edit(model)
    editor.replace(editor.modules["3"], head)
    assert check(editor, lambda x: head(model[:3](x))).outputs["output"].endswith("10]")

    def forward(self, x):
        y = self.fc(x)
        return y, torch.zeros(y.shape[1])

    editor = edit(module_of(forward, fc=nn.Linear(5, 3)))
    fc = editor.modules["fc"]
    assert_refused(editor, ", 3]", lambda: editor.replace(fc, nn.Linear(5, 4)))


@pytest.mark.parametrize(
    "other",
    [
        lambda x: x.double(),
        lambda x: x[None],
        lambda x: x[:, :4],
        lambda x: torch.cat([x, x[:1].sum(0, keepdim=True)]),
    ],
)
def test_a_replacement_of_another_dtype_rank_or_size_is_refused(other):
    editor = edit(mlp())
    relu = editor.nodes["1/relu"]
    assert_refused(editor, "where the program has", lambda: editor.replace(relu, other))
    value = editor.insert(other, relu)
    assert_refused(
        editor, "where the program", lambda: editor.replace_uses(relu, value)
    )


def test_sizes_that_cannot_be_shown_to_agree_are_checked_on_each_call():
    model = module_of(lambda x: (y := x.exp()).sum() / y.shape[0])
    editor = edit(model, torch.randn(4))
    editor.replace(editor.nodes["exp"], lambda x: x[x > 0])
    for program in (editor.commit(), editor.commit().run_passes("optimize")):
        assert_same(program(torch.tensor([1.0, 3.0])), torch.tensor(2.0))
        with pytest.raises(wick.GuardError, match="an edit has replaced"):
            program(torch.tensor([1.0, -3.0]))


def test_a_size_that_only_the_old_node_decided_passes_to_the_new():
    model = module_of(lambda x: (y := x.unique()).sum() / y.shape[0])
    editor = edit(model, torch.randn(4))
    (node,) = editor.select(name="*unique*")
    editor.replace(node, lambda x: (x[x > 0], *torch.empty(2, 0).long().unbind()))
    check(editor, lambda x: x[x > 0].mean(), torch.tensor([1.0, -3.0, 2.0, 2.0]))


def test_stale_and_foreign_handles_are_errors():
    model = mlp()
    editor, other = edit(model), edit(model)
    relu, layer = editor.nodes["1/relu"], editor.layers()["1"]
    value = relu.output
    assert_refused(other, "another graph", lambda: other.insert("neg", value))
    assert_refused(other, "another graph", lambda: other.erase(relu))
    editor.replace(relu, torch.tanh)
    for action in (
        lambda: editor.erase(relu),
        lambda: editor.insert("neg", value),
        lambda: editor.replace(layer, torch.relu),
        lambda: editor.annotate(relu, bits=1),
        lambda: relu.users,
    ):
        assert_refused(editor, "erased or replaced", action)
    assert "erased" in repr(relu)
    assert not hasattr(editor.commit().graph, "erase")


def test_an_edit_that_breaks_the_order_is_refused():
    editor = edit(mlp())
    first, relu, last = editor.select(["linear", "relu"])
    late = editor.insert("neg", first, before=last)
    refusals = {
        "still in use": lambda: editor.erase(relu),
        "ends its region": lambda: editor.erase(editor.nodes["output"]),
        "not defined where": lambda: editor.insert("neg", relu, before=first),
        "not defined at": lambda: editor.replace_uses(first, late),
        "cycle": lambda: editor.replace_uses(relu, last),
        "is not defined": lambda: editor.set_argument(relu, "self", relu),
        "not defined there": lambda: editor.replace(
            editor.layers()["1"], torch.neg, args=[relu]
        ),
        "no operator": lambda: editor.insert("aten.absent", relu),
        "before= or after=": lambda: editor.insert(torch.ones, 2),
        "gives 2": lambda: editor.replace(relu, lambda x: (x, -x)),
        "another kind": lambda: editor.replace(editor.modules["1"], lambda x: [x]),
        "model itself": lambda: editor.replace(editor.modules[""], torch.neg),
        "ZeroDivisionError": lambda: editor.replace(relu, lambda x: 1 // 0),
        "eval": lambda: editor.replace(relu, nn.BatchNorm1d(8)),
    }
    for message, action in refusals.items():
        assert_refused(editor, message, action)


def test_checks_that_later_code_relies_on_stay():
    def forward(x):
        if x.size(0) < 2:
            raise ValueError("too short")
        return x * x.size(0)

    editor = edit(module_of(forward))
    (branch,) = editor.select("if")
    size = editor.select("size")[0]
    for action in (
        lambda: editor.erase(branch),
        lambda: editor.erase(editor.select("raise")),
        lambda: editor.replace(size, lambda x: 1),
        lambda: editor.set_argument(branch, 0, True),
    ):
        assert_refused(editor, "cannot be|must keep", action)


def test_writes_in_place_are_neither_lost_nor_aimed_at_weights():
    def forward(self, x):
        y = self.fc(x)
        y[0].relu_()
        return y.mul_(2)

    model = module_of(forward, fc=nn.Linear(5, 5))
    editor = edit(model)
    relu, bias = editor.nodes["relu"], editor.weights["fc.bias"]
    assert_refused(editor, "would be lost", lambda: editor.erase(relu))
    assert_refused(editor, "would be lost", lambda: editor.replace(relu, torch.tanh))
    assert_refused(
        editor, "write to a weight", lambda: editor.insert("neg_", bias, after=relu)
    )
    assert_refused(
        editor, "shape in place", lambda: editor.insert("unsqueeze_", relu, 0)
    )
    editor.erase(relu, force=True)
    check(editor, lambda x: model.fc(x) * 2)


def test_new_code_keeps_the_modes_of_its_place():
    def forward(self, x):
        with torch.no_grad():
            fixed = x.exp()
        with torch.autocast("cpu", torch.bfloat16):
            return self.fc(x), fixed

    model = module_of(forward, fc=nn.Linear(5, 5))
    editor = edit(model)
    model.fc = nn.Linear(5, 5)
    editor.replace(editor.modules["fc"], model.fc)
    editor.replace(editor.nodes["exp"], torch.sin)
    x = torch.randn(3, 5, requires_grad=True)
    product, fixed = editor.commit()(x)
    assert_same(product, model(x)[0])
    assert not fixed.requires_grad


def test_a_frozen_program_takes_metadata_but_no_edits():
    editor = edit(mlp()).commit().run_passes("optimize").edit()
    node = editor.select("linear")[0]
    for action in (
        lambda: editor.insert("neg", node),
        lambda: editor.set_weight(node.weights[0], node.weights[0].tensor),
        lambda: editor.erase(node),
    ):
        assert_refused(editor, "edit the program first", action)
    editor.annotate(node, bits=8)
    assert editor.commit().graph.select("linear")[0].metadata == {"bits": 8}


def test_a_program_from_a_pt2_file_can_be_edited():
    model = mlp()
    torch.export.save(torch.export.export(model, (torch.randn(7, 5),)), "model.pt2")
    editor = wick.load("model.pt2").edit()
    assert len(editor.layers().select("linear", category="layer")) == 2
    editor.replace(editor.layers()["1"], nn.Tanh())
    check(editor, lambda x: model[3](model[0](x).tanh()))


def test_a_transformer_with_a_mask_is_edited_on_every_path():
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=1,
        num_attention_heads=2,
        use_cache=False,
    )
    model = transformers.LlamaModel(config).eval()
    ids, mask = torch.randint(32, (2, 5)), torch.ones(2, 5, dtype=torch.long)
    editor = edit(model, ids, mask)
    model.layers[0].mlp = nn.Sequential(nn.Linear(16, 16), nn.Tanh())
    editor.replace(editor.modules["layers.0.mlp"], model.layers[0].mlp)
    program, padded = editor.commit(), torch.tensor([[0, 1, 1], [1, 1, 1]])
    for args in ((ids, mask), (ids[:, :3], padded)):
        assert_same(program(*args)[0], model(*args)[0])
