"""Adding and merging low-rank adapters."""

import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from checks import assert_same, module_of
from torch import nn
from transforms import (
    apply,
    assert_travels,
    mlp,
    small_language_model,
    step,
    train,
)

import wick


@pytest.fixture
def x():
    return torch.randn(5, 8)


def adapted(model, x, options=""):
    return apply(wick.capture(model, (x,)), "add_lora", options)


def trained_keys(program):
    return [key for key, each in program.named_parameters() if each.requires_grad]


def test_adapters_keep_the_bias_and_change_no_output_before_training(x):
    model = mlp()
    program = adapted(model, x, "rank: 2 alpha: 16")
    assert program(x).equal(model(x))
    state = program.state_dict()
    assert state["0.lora_A"].shape == (2, 8)
    assert state["0.lora_B"].shape == (16, 2)
    assert 0 < state["0.lora_A"].abs().max() <= 8**-0.5
    assert not program.matches(model)


def test_only_adapters_learn_and_the_model_is_left_as_it_was(x):
    model = mlp()
    before = copy.deepcopy(model.state_dict())
    program = adapted(model, x, 'modules: "2"')
    losses = train(program, lambda f: f(x).square().mean(), 10, 0.01)
    assert losses[-1] < losses[0]
    assert trained_keys(program) == ["2.lora_A", "2.lora_B"]
    assert_same(model.state_dict(), before, tolerance=0)
    assert all(p.requires_grad and p.grad is None for p in model.parameters())

    program.save("tuned.wick")
    loaded = wick.load("tuned.wick")
    assert trained_keys(loaded) == trained_keys(program)
    assert_same(loaded.run_passes("merge_lora")(x), program(x))
    assert_same(wick.unflatten(loaded).state_dict(), dict(program.state_dict()))
    assert_travels(program, (x,), (x[:1],))
    assert len(trained_keys(apply(loaded, "add_lora", 'modules: "0"'))) == 4


def test_other_parameters_can_go_on_learning(x):
    program = adapted(mlp(), x, 'modules: "0" also_train: "2"')
    assert trained_keys(program) == ["2.weight", "2.bias", "0.lora_A", "0.lora_B"]
    assert len(trained_keys(adapted(mlp(), x, 'also_train: "*"'))) == 8


def test_the_seed_decides_the_start(x):
    starts = [
        adapted(mlp(), x, f"seed: {n}").state_dict()["0.lora_A"] for n in (1, 1, 2)
    ]
    assert starts[0].equal(starts[1])
    assert not starts[0].equal(starts[2])


def test_training_and_merging_follow_the_formula(x):
    layer, target = nn.Linear(8, 3), torch.randn(5, 3)
    program = adapted(layer, x, "rank: 2 alpha: 6")
    state = copy.deepcopy(program.state_dict())
    twin = module_of(
        lambda self, x: F.linear(
            x, state["weight"] + 3 * self.b @ self.a, state["bias"]
        ),
        a=nn.Parameter(state["lora_A"]),
        b=nn.Parameter(state["lora_B"]),
    )
    ours, theirs = (
        train(f, lambda f: F.mse_loss(f(x), target)) for f in (program, twin)
    )
    assert ours == pytest.approx(theirs, rel=1e-4)
    merged = program.run_passes("merge_lora")
    expected = {"weight": layer.weight + 3 * twin.b @ twin.a, "bias": layer.bias}
    assert_same(merged.state_dict(), expected)
    assert_same(merged(x), program(x))
    assert str(merged).count("aten.") == 1


def test_dropout_acts_on_the_adapter_in_training_mode_only(x):
    layer = nn.Linear(8, 3)
    for is_training in True, False:
        program = adapted(layer.train(is_training), x, "dropout: 0.5")
        assert program(x).equal(layer(x))
        a, b = (p for p in program.parameters() if p.requires_grad)
        nn.init.normal_(b)
        torch.manual_seed(1)
        expected = layer(x) + F.dropout(x, 0.5, is_training) @ a.T @ b.T
        torch.manual_seed(1)
        assert_same(program(x), expected)
        assert_same(program.run_passes("merge_lora")(x), layer(x) + x @ a.T @ b.T)
        with pytest.raises(wick.Error, match="hold only in"):
            wick.unflatten(program).train(not is_training)(x)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_merging_a_head_leaves_its_tied_embedding_alone(kind):
    model, plain, calls = small_language_model(kind)
    program = apply(plain, "add_lora", "rank: 2")
    train(program, lambda f: sum(f(**call).logits[..., 0].mean() for call in calls))
    merged = program.run_passes("merge_lora")
    twin = copy.deepcopy(model)
    twin.lm_head.weight = nn.Parameter(twin.lm_head.weight.clone())
    twin.load_state_dict(merged.state_dict())
    assert twin.get_input_embeddings().weight.equal(model.lm_head.weight)
    for call in calls:
        assert not torch.allclose(program(**call).logits, model(**call).logits)
        assert_same(merged(**call).logits, program(**call).logits)
        assert_same(twin(**call).logits, program(**call).logits)


def shared_module():
    layer = nn.Linear(8, 8)
    return nn.Sequential(layer, nn.ReLU(inplace=True), layer)


def tied_layers():
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    model[1].weight = model[0].weight
    return model


def autoencoder():
    return module_of(lambda self, x: self.fc(x) @ self.fc.weight, fc=nn.Linear(8, 3))


def attention():
    def forward(self, x):
        return self.mix(x, x, x)[0]

    return module_of(forward, mix=nn.MultiheadAttention(8, 2))


def cast_weight():
    def forward(self, x):
        return F.linear(x, self.w.type_as(x))

    return module_of(forward, w=nn.Parameter(torch.randn(3, 8).double()))


@pytest.mark.parametrize(
    "make", [shared_module, tied_layers, autoencoder, attention, cast_weight]
)
def test_weights_that_are_shared_or_used_oddly_merge_rightly(make, x):
    model = make()
    program = adapted(model, x, "rank: 2")
    assert_same(program(x), model(x))
    train(program, lambda f: f(x).sum())
    assert all(p.any() for p in program.parameters() if p.requires_grad)
    for form in program, program.run_passes("cleanup"), program.run_passes("unflatten"):
        merged = form.run_passes("merge_lora")
        assert_same(merged(x), program(x))
        assert_same(wick.unflatten(merged)(x), program(x))
        assert not any("lora" in key for key in merged.state_dict())


def test_adapters_stack_with_masks_and_quantizers_in_any_order(x):
    formats = "weight { mx: FP4_E2M1 } input { integer {} }"
    steps = [
        step("prune", "default { weight { sparsity: 0.5 } }"),
        step("quantize", f'rules {{ operators: "linear" {formats} }}'),
        step("add_lora", "rank: 2"),
    ]
    plain, results = wick.capture(mlp(), (x,)), []
    for order in itertools.permutations(steps):
        program = plain.run_passes("".join(order))
        train(program, lambda f: f(x).square().mean())
        results.append(program(x))
        assert results[-1].equal(results[0])
        merged = program.run_passes("merge_lora")
        assert_same(merged(x), program(x))
        assert list(merged.state_dict()) == list(plain.state_dict())


def test_adapters_work_in_bfloat16_and_under_autocast(x):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return self.fc(x)

    for model, own in (
        (mlp().bfloat16(), x.bfloat16()),
        (module_of(forward, fc=mlp()), x),
    ):
        program = adapted(model, own)
        assert program(own).equal(model(own))
        train(program, lambda f, own=own: f(own).sum(), 1)
        assert_same(program.run_passes("merge_lora")(own), program(own), 0.02)


def test_a_decomposed_export_takes_adapters(x):
    exported = torch.export.export(mlp(), (x,)).run_decompositions()
    program = apply(wick.capture(exported), "add_lora", 'modules: "Linear"')
    train(program, lambda f: f(x).sum())
    assert len(trained_keys(program)) == 4
    assert_same(program.run_passes("merge_lora")(x), program(x))


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (step("add_lora", "rank: 0"), "rank must be from 1"),
        (step("add_lora", "dropout: 1"), "dropout must be"),
        (step("add_lora", 'modules: ["0", "ReLU"]'), "no linear layer .* 'ReLU'"),
        (step("add_lora", 'also_train: "head"'), "no module"),
        (step("add_lora") * 2, "has an adapter already"),
        (step("freeze_weights") + step("add_lora"), "cannot be trained"),
        (
            step("add_lora") + 'steps { pipeline: "optimize" }' + step("merge_lora"),
            "before `optimize`",
        ),
    ],
)
def test_mistakes_are_named(x, pipeline, message):
    with pytest.raises(wick.Error, match=message):
        wick.capture(mlp(), (x,)).run_passes(pipeline)


def test_a_merged_model_with_an_untied_head_loads_in_transformers():
    model, plain, calls = small_language_model()
    program = apply(plain, "add_lora", "rank: 2")
    train(program, lambda f: f(**calls[0]).logits[..., 0].mean())
    program.run_passes("merge_lora").save_weights("merged")
    loaded = type(model).from_pretrained("merged")
    assert_same(loaded(**calls[0]).logits, program(**calls[0]).logits)


def test_adapters_and_formats_can_come_before_the_weights(x):
    model = mlp()
    steps = step("quantize", "default { weight { integer {} } }") + step("add_lora")
    blank = wick.capture(copy.deepcopy(model).to("meta"), (x,)).run_passes(steps)
    program = blank.with_weights(model.state_dict())
    assert program(x).equal(wick.capture(model, (x,)).run_passes(steps)(x))
    assert len(trained_keys(program)) == 4
