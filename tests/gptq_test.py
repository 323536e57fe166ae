import pytest
import torch
from checks import assert_same, module_of
from layered import Block, Stack, small_llama, tokens
from torch import nn

import wick


def grid_of(weight, bits, group_size, symmetric):
    """Each element's step and zero point."""
    groups = weight.unflatten(1, (-1, group_size))
    low, high = groups.amin(2).clamp(max=0), groups.amax(2).clamp(min=0)
    span = 2 * torch.maximum(high, -low) if symmetric else high - low
    step = span / (2**bits - 1)
    zero = step * 0 if symmetric else (-low / step).round() - 2 ** (bits - 1)
    return (each.repeat_interleave(group_size, 1) for each in (step, zero))


def snap(values, step, zero, bits):
    limit = 2 ** (bits - 1)
    return (((values / step).round() + zero).clamp(-limit, limit - 1) - zero) * step


def surgeon(weight, inputs, options):
    """The paper's definition: after each column, the rest gets the best correction."""
    step, zero = grid_of(weight, options.bits, options.group_size, options.symmetric)
    weight, hessian = weight.double(), (inputs.T @ inputs).double()
    order = hessian.diag().argsort(descending=True).tolist()
    order = order if options.largest_first else sorted(order)
    hessian += options.damping * hessian.diag().mean() * torch.eye(len(hessian))
    for done, column in enumerate(order):
        rest = order[done:]
        inverse = hessian[rest][:, rest].inverse()
        rounded = snap(
            weight[:, column], step[:, column], zero[:, column], options.bits
        )
        error = (weight[:, column] - rounded) / inverse[0, 0]
        weight[:, rest] -= error.outer(inverse[0])
    return weight.float()


def correlated(rows, width):
    return torch.randn(rows, width) @ torch.randn(width, width) * torch.rand(width)


def rounded(model, batches, rounding, targets=("Linear",)):
    return wick.calibrate(wick.capture(model, batches[0]), batches, targets, rounding)


@pytest.mark.parametrize(
    "options",
    [
        wick.GPTQ(group_size=32),
        wick.GPTQ(3, 288, symmetric=False, largest_first=False, damping=0.1),
    ],
)
def test_gptq_follows_its_definition_and_beats_plain_rounding(options):
    model, x = nn.Sequential(nn.Linear(288, 12)), correlated(400, 288)
    weight = model[0].weight.detach()
    ours = rounded(model, list(x.split(150)), options)
    reference = surgeon(weight, x, options)
    # A number that lies on a tie may go either way, and takes its row with it.
    is_close = torch.isclose(ours.state_dict()["0.weight"], reference, atol=1e-6)
    assert is_close.all(1).sum() >= 11
    grid = options.bits, options.group_size, options.symmetric
    plain = rounded(model, [x], wick.RoundToNearest(*grid))
    nearest = snap(weight, *grid_of(weight, *grid), options.bits)
    assert_same(plain.state_dict()["0.weight"], nearest)
    assert (ours(x) - model(x)).norm() < 0.9 * (plain(x) - model(x)).norm()


def test_masked_positions_do_not_count():
    model, x = nn.Sequential(nn.Linear(16, 8)), correlated(40, 16).view(2, 20, 16)
    noisy = torch.cat([x, 99 * torch.randn(2, 5, 16)], 1)
    mask = (torch.arange(25) < 20).expand(2, 25)
    program, gptq = wick.capture(model, x), wick.GPTQ(group_size=8)
    clean = wick.calibrate(program, [x], ["Linear"], gptq)
    batch = {"input": noisy, "loss_mask": mask}
    masked = wick.calibrate(program, [batch], ["Linear"], gptq)
    assert_same(masked.state_dict(), clean.state_dict())


class Spellings(nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.plain, self.flipped = nn.Parameter(weight), nn.Parameter(weight.T.clone())
        self.turned, self.left = (nn.Parameter(weight.clone()) for _ in range(2))
        self.with_bias, self.bias = nn.Parameter(weight.T.clone()), torch.zeros(8)

    def forward(self, x):
        third = torch.addmm(self.bias, x, self.with_bias)
        turned = x @ self.turned.T, (self.left @ x.T).T
        return nn.functional.linear(x, self.plain), x @ self.flipped, third, *turned


def test_a_product_is_rounded_alike_in_any_spelling():
    model, x = nn.Sequential(Spellings(torch.randn(8, 16))), correlated(50, 16)
    first, *others = rounded(model, [x], wick.GPTQ(group_size=8), [Spellings])(x)
    assert_same(others, [first] * 4, 1e-4)
    assert not torch.allclose(first, model(x)[0], atol=1e-2)


def test_ignored_modules_and_the_head_stay():
    model = Stack()
    gptq = wick.GPTQ(2, None, ignore=["blocks.1", "*.down"])
    after = rounded(model, [torch.randn(9, 4)], gptq, [Block]).state_dict()
    changed = {k for k, x in model.state_dict().items() if not x.equal(after[k])}
    assert changed == {"stem.weight", "blocks.0.up.weight", "blocks.2.up.weight"}


def test_a_module_around_the_targets_can_be_ignored():
    model = nn.Sequential(nn.Sequential(Block(), Block()), Block())
    after = rounded(model, [torch.randn(9, 8)], wick.GPTQ(2, 8, ignore=["0"]), [Block])
    assert_same(after.state_dict()["0.1.up.weight"], model[0][1].up.weight, 0)
    assert not after.state_dict()["1.up.weight"].equal(model[1].up.weight)


def test_a_layer_that_is_called_twice_is_rounded_once():
    shared, x = Block(), correlated(30, 8)
    once = rounded(nn.Sequential(shared), [x], wick.GPTQ(4, 8), [Block])
    twice = rounded(nn.Sequential(shared, shared), [x], wick.GPTQ(4, 8), [Block])
    assert_same(twice(x), once(once(x)))


def test_a_weight_that_no_batch_reaches_is_rounded_with_a_warning():
    def forward(self, x):
        return self.fc(x) if x.sum() > 0 else x

    model, x = module_of(forward, fc=nn.Linear(8, 8)), -torch.ones(2, 8)
    with pytest.warns(UserWarning, match=r"no batch has reached 'fc\.weight'"):
        ours = rounded(model, [x], wick.GPTQ(4, 8))
    plain = rounded(model, [x], wick.RoundToNearest(4, 8))
    assert_same(ours.state_dict(), plain.state_dict(), 0)


def test_zeros_and_few_inputs_give_finite_weights():
    model = nn.Sequential(nn.Linear(16, 4))
    model[0].weight.data[1] = 0
    x = torch.ones(1, 16).index_fill(1, torch.tensor(3), 0)
    weight = rounded(model, [x], wick.GPTQ(4, 8, damping=0)).state_dict()["0.weight"]
    assert weight.isfinite().all()
    assert not weight[1].any()


def test_rounding_again_rounds_what_has_changed():
    model, x = nn.Sequential(nn.Linear(16, 8)), correlated(30, 16)
    first = rounded(model, [x], wick.GPTQ(4, 8, symmetric=False))
    assert first.analyze("precision").summary["weight_bits"] == 4
    assert first.analyze("precision").summary["weight_bits_with_scales"] == 4 + 36 / 8
    again = wick.calibrate(first.with_weights(model), [x], ["Linear"], wick.GPTQ(3, 8))
    assert_same(again(x), rounded(model, [x], wick.GPTQ(3, 8))(x), 0)
    with pytest.raises(wick.Error, match="has other groups"):
        wick.calibrate(first, [x], ["Linear"], wick.GPTQ(4, 16))


def test_pruned_weights_stay_pruned_and_must_be_baked():
    model, x = nn.Sequential(nn.Linear(16, 8)), correlated(30, 16)
    masked = wick.capture(model, x).run_passes("""steps { pass: "prune" options {
        [wick.prune] { default { weight { pattern: "2:4" } } } } }""")
    with pytest.raises(wick.Error, match="run bake_masks"):
        wick.calibrate(masked, [x], ["Linear"], wick.GPTQ(4, 8))
    for unbaked in (masked, wick.capture(model, x).run_passes("add_lora")):
        with pytest.raises(wick.Error, match="or merge_lora first"):
            unbaked.save_weights("out")
    baked = masked.run_passes("bake_masks")
    after = wick.calibrate(baked, [x], ["Linear"], wick.GPTQ(4, 8)).state_dict()
    assert not after["0.weight"][baked.state_dict()["0.weight"] == 0].any()


def test_a_head_that_is_tied_to_an_embedding_stays():
    model = nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 10))
    model[1].weight = model[0].weight
    with pytest.warns(UserWarning, match="no piece has a linear weight"):
        after = rounded(model, [torch.arange(10)], wick.GPTQ(2, 8))
    assert_same(after.state_dict(), model.state_dict(), 0)


def test_attention_modules_count_all_positions_and_name_what_they_slice():
    layer = nn.TransformerDecoderLayer(8, 2, 16, batch_first=True).eval()
    batch = {"tgt": torch.randn(2, 5, 8), "memory": torch.randn(2, 3, 8)}
    program, found = wick.capture(layer, (), batch), []
    for mask in (torch.ones(2, 5), torch.ones(2, 5).tril()):
        with pytest.warns(UserWarning, match="'multihead_attn' is sliced"):
            batches, targets = [batch | {"loss_mask": mask}], [nn.MultiheadAttention]
            found.append(wick.calibrate(program, batches, targets, wick.GPTQ(2, 8)))
    key = "self_attn.out_proj.weight"
    assert_same(found[0].state_dict()[key], found[1].state_dict()[key], 0)
    assert not found[0].state_dict()[key].equal(layer.state_dict()[key])


def test_faults_name_the_weight():
    model = nn.Sequential(nn.Linear(12, 4))
    with pytest.raises(wick.Error, match=r"'0\.weight'.*12 inputs.*groups of 128"):
        rounded(model, [torch.ones(2, 12)], wick.GPTQ())
    with pytest.raises(wick.Error, match=r"'0\.weight'.*inputs hold NaN"):
        rounded(model, [torch.full((2, 12), torch.nan)], wick.GPTQ(4, 4))
    with pytest.raises(ValueError, match="bits must be"):
        wick.GPTQ(bits=1)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_transformers_loads_what_gptq_has_made_of_a_checkpoint(dtype, symmetric):
    import transformers

    original = small_llama().to(dtype)
    original.save_pretrained("original")
    with torch.device("meta"):
        empty = transformers.AutoModelForCausalLM.from_config(
            original.config, dtype=dtype
        )
    program = wick.capture(empty.eval(), input_names=["input_ids", "attention_mask"])
    gptq = wick.GPTQ(group_size=16, symmetric=symmetric)
    batches = [tokens(4, 16), tokens(4, 12, padding=3)]
    small = wick.calibrate(program.with_weights("original"), batches, on_piece=gptq)
    small.save_weights("small", packed=True)
    loaded = transformers.AutoModelForCausalLM.from_pretrained("small")
    assert loaded.model.layers[1].mlp.up_proj.weight_packed.shape == (64, 4)
    inputs = tokens(2, 9)
    assert_same(loaded(**inputs).logits, small(**inputs).logits)
    assert not torch.equal(small(**inputs).logits, original(**inputs).logits)
