"""Pruning, against torch.nn.utils.prune and sorting."""

import copy

import pytest
import torch
import torch.nn.functional as F
from checks import assert_same, module_of
from torch import nn
from torch.nn.utils import prune as reference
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
def model():
    layers = nn.Conv2d(8, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(24, 10)
    return nn.Sequential(*layers).eval()


@pytest.fixture
def x():
    return torch.randn(3, 8, 4, 4)


def pruned(model, x, mask, more=""):
    options = f"{more} default {{ weight {{ {mask} }} }}"
    return apply(wick.capture(model, (x,)), "prune", options)


def masks_of(program):
    return {k: v for k, v in program.state_dict().items() if k.endswith("_mask")}


def assert_masks_as(program, twin, x):
    theirs = {k: v.bool() for k, v in twin.state_dict().items() if k.endswith("_mask")}
    assert_same(masks_of(program), theirs)
    assert_same(program(x), twin(x))


@pytest.mark.parametrize("sparsity", [0.0, 0.3, 0.9, 1.0])
def test_each_layer_loses_its_smallest_weights(model, x, sparsity):
    twin, before = copy.deepcopy(model), model(x)
    program = pruned(model, x, f"sparsity: {sparsity}")
    for layer in twin[0], twin[3]:
        reference.l1_unstructured(layer, "weight", sparsity)
    assert_masks_as(program, twin, x)
    assert_same(model(x), before)
    assert not program.matches(model)


def test_layers_can_compete_for_one_threshold(model, x):
    twin = copy.deepcopy(model)
    weights = [(twin[0], "weight"), (twin[3], "weight")]
    reference.global_unstructured(weights, reference.L1Unstructured, amount=0.6)
    assert_masks_as(pruned(model, x, "sparsity: 0.6 scope: GLOBAL"), twin, x)


def test_layers_can_have_their_own_sparsity_or_none(model, x):
    twin = copy.deepcopy(model)
    reference.l1_unstructured(twin[3], "weight", 0.2)
    assert_masks_as(
        pruned(model, x, "sparsity: 0.2", 'rules { modules: "0" }'), twin, x
    )
    reference.l1_unstructured(twin[0], "weight", 0.75)
    rule = 'rules { modules: "Conv2d" weight { sparsity: 0.75 } }'
    assert_masks_as(pruned(model, x, "sparsity: 0.2", rule), twin, x)


@pytest.mark.parametrize(("unit", "dim"), [("OUTPUT_CHANNEL", 0), ("INPUT_CHANNEL", 1)])
def test_whole_channels_can_go(model, x, unit, dim):
    twin = copy.deepcopy(model)
    for layer in twin[0], twin[3]:
        reference.ln_structured(layer, "weight", 0.5, n=1, dim=dim)
    assert_masks_as(pruned(model, x, f"sparsity: 0.5 unit: {unit}"), twin, x)


def test_a_global_share_of_channels_is_a_share_of_the_weights(model, x):
    masks = masks_of(
        pruned(model, x, "sparsity: 0.5 unit: OUTPUT_CHANNEL scope: GLOBAL")
    )
    rows = [row for mask in masks.values() for row in mask.flatten(1)]
    assert all(row.all() or not row.any() for row in rows)
    removed = sum((~row).sum() for row in rows)
    assert abs(removed - sum(map(len, rows)) / 2) <= max(map(len, rows)) / 2


def largest_of_each(x, kept, run, dim):
    parts = []
    for part in x.abs().split(run, dim):
        top = part.topk(min(kept, part.shape[dim]), dim).indices
        parts.append(torch.zeros_like(part, dtype=torch.bool).scatter(dim, top, True))
    return torch.cat(parts, dim)


@pytest.mark.parametrize(("kept", "run"), [(2, 4), (1, 5)])
def test_a_pattern_keeps_the_largest_of_each_run_of_inputs(model, x, kept, run):
    masks = masks_of(pruned(model, x, f'pattern: "{kept}:{run}"'))
    for i in 0, 3:
        expected = largest_of_each(model[i].weight, kept, run, 1)
        assert_same(masks[f"{i}.weight_mask"], expected)


def test_a_pattern_follows_the_inputs_of_a_transposed_weight():
    w = nn.Parameter(torch.randn(8, 6))
    model = module_of(lambda self, x: x @ self.w, w=w)
    masks = masks_of(pruned(model, torch.randn(2, 8), 'pattern: "2:4"'))
    assert_same(masks["w_mask"], largest_of_each(w, 2, 4, 0))


def test_equal_weights_still_give_the_sparsity_asked_for():
    model = nn.Linear(10, 10).bfloat16()
    nn.init.ones_(model.weight)
    program = pruned(model, torch.randn(1, 10).bfloat16(), "sparsity: 0.37")
    assert masks_of(program)["weight_mask"].sum() == 63


def test_random_masks_follow_their_seed_alone(model, x):
    def mask(more):
        program = pruned(model, x, "sparsity: 0.25 method: RANDOM", more)
        return masks_of(program)["3.weight_mask"]

    state = torch.get_rng_state()
    first = mask("seed: 1")
    assert first.sum() == 180
    assert first.equal(mask('seed: 1 rules { modules: "0" }'))
    assert not first.equal(mask("seed: 2"))
    assert model[3].weight[~first].abs().max() > model[3].weight[first].abs().median()
    assert state.equal(torch.get_rng_state())


def test_masks_hold_in_training_and_can_be_tightened_and_made_permanent(model, x):
    program = pruned(model, x, "sparsity: 0.5")
    first = masks_of(program)
    losses = train(program, lambda f: f(x).square().mean(), 5, 0.01)
    assert losses[-1] < losses[0]
    tighter = apply(program, "prune", "default { weight { sparsity: 0.75 } }")
    baked = tighter.run_passes("bake_masks")
    state = baked.state_dict()
    assert list(masks_of(tighter)) == list(first)
    assert list(state) == list(model.state_dict())
    for key, mask in first.items():
        weight = state[key.removesuffix("_mask")]
        assert (weight == 0).float().mean() == 0.75
        assert not weight[~mask].any()
    assert model[0].weight.all()
    model.load_state_dict(state)
    assert_same(model(x), tighter(x))
    assert_same(baked(x), tighter(x))


def above_the_median(x, magnitudes):
    return x * (magnitudes > magnitudes.median())


INPUT_MASKS = {
    "sparsity: 0.5": lambda x: above_the_median(x, x.abs()),
    "threshold: 0.7": lambda x: x * (x.abs() > 0.7),
    'pattern: "2:4"': lambda x: x * largest_of_each(x, 2, 4, 1),
    "sparsity: 0.5 unit: INPUT_CHANNEL": lambda x: above_the_median(
        x, x.abs().sum([0, *range(2, x.dim())], keepdim=True)
    ),
}


@pytest.mark.parametrize("mask", INPUT_MASKS)
def test_inputs_are_masked_anew_on_each_call(mask):
    for layer, shape in (nn.Linear(8, 3), [8]), (nn.Conv2d(8, 3, 1), [8, 2, 3]):
        calls = [(torch.randn(n, *shape),) for n in (2, 5)]
        plain = wick.capture(layer, calls[0])
        program = apply(plain, "prune", f"default {{ input {{ {mask} }} }}")
        for (x,) in calls:
            assert_same(program(x), layer(INPUT_MASKS[mask](x)))
        assert_travels(program, *calls, (torch.randn(0, *shape),))
        baked = str(program.run_passes("bake_masks"))
        assert baked.partition("method")[0].count("aten.") == 1


def test_random_input_masks_draw_from_the_default_generator():
    layer, x = nn.Linear(10, 10, bias=False), torch.ones(4, 10)
    nn.init.eye_(layer.weight)
    options = "default { input { sparsity: 0.25 method: RANDOM } }"
    program = apply(wick.capture(layer, (x,)), "prune", options)
    results = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        results.append(program(x))
    assert all(result.sum() == 30 for result in results)
    assert results[0].equal(results[1])
    assert not results[0].equal(results[2])


def test_the_order_of_pruning_and_quantizing_weights_does_not_matter(model, x):
    steps = [
        step("prune", 'default { weight { pattern: "2:4" } }'),
        step("quantize", "default { weight { integer { bits: 3 symmetric: false } } }"),
    ]
    program = wick.capture(model, (x,))
    one, other = (program.run_passes("".join(s)) for s in (steps, steps[::-1]))
    assert one(x).equal(other(x))
    assert_travels(other, (x,))
    bakes = [step("bake_masks"), step("bake_quantizers")]
    for order in bakes, bakes[::-1]:
        assert one.run_passes(order[0])(x).equal(one(x))
        model.load_state_dict(one.run_passes("".join(order)).state_dict())
        assert model(x).equal(other.run_passes("".join(order))(x))


def test_a_tied_embedding_is_not_pruned_with_the_head():
    model, program, calls = small_language_model()
    twin = copy.deepcopy(model)
    twin.lm_head.weight = nn.Parameter(twin.lm_head.weight.clone())
    for layer in twin.modules():
        if isinstance(layer, nn.Linear):
            reference.remove(reference.l1_unstructured(layer, "weight", 0.5), "weight")
    masked = apply(program, "prune", "default { weight { sparsity: 0.5 } }")
    baked = masked.run_passes("bake_masks")
    assert_same(baked.state_dict(), twin.state_dict())
    for call in calls:
        assert_same(masked(**call).logits, twin(**call).logits)
        assert_same(baked(**call).logits, twin(**call).logits)


def test_layers_that_share_a_weight_stay_tied_unless_their_rules_differ():
    model = nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 6))
    model[1].weight = model[0].weight
    x = torch.randn(2, 6)
    alike = pruned(model, x, "sparsity: 0.5 method: RANDOM")
    tree = wick.unflatten(alike.run_passes("bake_masks"))
    assert tree[0].weight is tree[1].weight
    rule = 'rules { modules: "1" weight { sparsity: 0.75 } }'
    state = apply(alike, "prune", rule).run_passes("bake_masks").state_dict()
    assert [state[f"{i}.weight"].count_nonzero() for i in (0, 1)] == [18, 9]
    assert len(state) == 4


def test_numbers_that_no_key_can_follow_get_a_key_of_their_own():
    def forward(self, ids):
        return self.table(ids) @ self.table.weight.T

    model, ids = module_of(forward, table=nn.Embedding(6, 4)), torch.arange(6)
    program = pruned(model, ids, "sparsity: 0.5")
    baked = program.run_passes("bake_masks")
    state = baked.state_dict()
    assert state["table.weight"].equal(model.table.weight)
    assert state["table.weight_pruned"].count_nonzero() == 12
    assert_same(baked(ids), F.linear(model.table(ids), state["table.weight_pruned"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing would be pruned"),
        ("default { weight {} }", "needs one of sparsity"),
        ("default { weight { sparsity: 1.5 } }", "from 0 to 1"),
        ("default { input { sparsity: -0.1 } }", "from 0 to 1"),
        ("default { weight { sparsity: nan } }", "from 0 to 1"),
        ("default { weight { method: LARGEST } }", "LARGEST"),
        ("default { weight { scope: WORLD } }", "WORLD"),
        ('default { weight { pattern: "4:2" } }', "a pattern is N:M"),
        ('default { input { pattern: "1:3" } }', "8 channels do not divide"),
        ("default { input { sparsity: 0.5 scope: GLOBAL } }", "one `threshold`"),
        ('rules { modules: "ReLU" }', "rule 1: it matches no linear layer"),
    ],
)
def test_mistakes_in_the_options_are_named(options, message):
    with pytest.raises(wick.Error, match=message):
        apply(wick.capture(mlp(), (torch.randn(3, 8),)), "prune", options)


def test_a_program_without_weights_of_its_own_is_refused():
    program = wick.capture(mlp(), (torch.randn(3, 8),), specialize=False)
    with pytest.raises(wick.Error, match="specialize=True"):
        apply(program, "prune", "default { weight { sparsity: 0.5 } }")
