"""Models are captured without their weights, and bound later."""

import subprocess
import sys

import pytest
import torch
import transformers
from checks import assert_acts_as, line_of, module_of
from small_transformers import assert_same_outputs, llama, on_meta, text
from torch import nn

import wick

# The second is wide enough for its weights to be made up without memory.
WIDTHS = [8, 256]


class Gated(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gate, self.left = nn.Linear(width, 1), nn.Linear(width, width)
        self.right = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))

    def forward(self, x):
        y = self.left(x) if self.gate(x).sum() > 0 else self.right(x)
        if not torch.isfinite(y).all():
            raise ValueError("overflow")
        while y.abs().max() > 0.1:
            y = y / 2
        return y @ self.left.weight.t()[:, : x.shape[0]]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_branches_on_weights_follow_the_weights_that_are_bound(width, device):
    model, blank = Gated(width), on_meta(Gated, width)
    before = dict(blank.named_parameters())
    program = wick.capture(blank, torch.ones(100, width, device=device))
    assert all(x is before[key] for key, x in blank.named_parameters())
    assert '"meta"' not in str(program)
    bound = program.with_weights(model)
    for sign in (1, -1):
        assert_acts_as(
            bound, model, sign * 50 * model.gate.weight.detach().repeat(3, 1)
        )


@pytest.mark.parametrize("width", [32, 256])
def test_a_language_model_keeps_its_mask_code_and_its_rotary_table(width):
    settings = {"hidden_size": width, "use_cache": False, "tie_word_embeddings": True}
    model = llama(**settings)
    model.save_pretrained("checkpoint")
    with torch.device("meta"):
        program = wick.capture(llama(**settings), (), text(2, 80))
    bound = program.with_weights("checkpoint")
    for inputs in (text(1, 5), text(3, 9, padding=4), text(2, 1)):
        assert_same_outputs(bound, model, **inputs)
    assert not program.matches(model)


def test_experts_that_a_checkpoint_holds_one_by_one_are_put_together():
    config = transformers.MixtralConfig(
        vocab_size=96,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_local_experts=4,
        use_cache=False,
    )
    model = transformers.MixtralForCausalLM(config).eval()
    model.save_pretrained("checkpoint")
    blank = on_meta(transformers.MixtralForCausalLM, config).eval()
    program = wick.capture(blank, text(2, 6)["input_ids"]).with_weights("checkpoint")
    assert_same_outputs(program, model, input_ids=text(3, 11)["input_ids"])


@pytest.mark.filterwarnings("ignore:.*no weight for .1.num_batches_tracked")
def test_a_program_without_weights_is_saved_and_optimized_but_not_called():
    def build():
        return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).eval()

    model, x = build(), torch.randn(2, 3, 8, 8)
    model[1].running_var.uniform_(1, 2)
    wick.capture(on_meta(build), x).save("blank.wick")
    program = wick.load("blank.wick")
    assert program.inputs["input"].startswith("f32[")
    assert "conv2d" in str(program)
    assert program.state_dict()["0.weight"].is_meta
    for each in (program, program.run_passes("optimize")):
        with pytest.raises(wick.Error, match=r"no numbers for '0\.bias'.*with_weights"):
            each(x)
        assert_acts_as(each.with_weights(model), model, x)
    for use in (wick.unflatten, wick.Program.to_fx):
        with pytest.raises(wick.Error, match="no numbers"):
            use(program)


def test_state_starts_from_the_weights_that_are_bound():
    model, x = nn.BatchNorm1d(4), torch.randn(5, 4)
    model.running_mean.normal_()
    program = wick.capture(on_meta(nn.BatchNorm1d, 4), x)
    assert all(tensor.is_meta for tensor in program.state_dict().values())
    program = program.with_weights(model)
    assert_acts_as(program, model, x)
    torch.testing.assert_close(program.state_dict(), dict(model.state_dict()))


class Tabled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.register_buffer("table", torch.arange(4.0), persistent=False)
        self.offset = torch.full((4,), 3.0)

    def forward(self, x):
        return self.layer(x) * self.table + self.offset


def test_tensors_that_no_checkpoint_holds_are_named_and_never_made_up():
    model, x = Tabled(), torch.randn(2, 4)
    wick.capture(model, x).save_weights("checkpoint")
    program = wick.capture(on_meta(Tabled), x)
    with pytest.raises(wick.Error, match=r"'offset', 'table'.*parameters_on_meta"):
        program.with_weights("checkpoint")
    with pytest.raises(wick.Error, match="'offset', 'table'"):
        program.with_weights(model.state_dict())(x)
    named = program.with_weights({"table": model.table, "offset": model.offset})
    with wick.parameters_on_meta():
        blank = Tabled()
    assert blank.layer.weight.is_meta
    assert not nn.Linear(1, 1).weight.is_meta
    for each in (named, wick.capture(blank, x)):
        assert_acts_as(each.with_weights("checkpoint"), model, x)
    assert_acts_as(program.with_weights(model), model, x)


def test_a_buffer_that_the_library_does_not_fill_stays_unbound():
    blank = on_meta(llama, use_cache=False)
    blank.lm_head.register_buffer("gain", torch.ones(96, device="meta"), False)
    blank.lm_head.register_forward_hook(lambda layer, _, y: y * layer.gain)
    program = wick.capture(blank).with_weights(llama().state_dict())
    with pytest.raises(wick.Error, match=r"numbers for 'lm_head\.gain', which"):
        program(text(1, 3)["input_ids"])


def test_real_weights_beside_those_on_meta_are_left_alone():
    model = llama(use_cache=False)
    head = model.lm_head.weight.detach().clone()
    blank = on_meta(llama, use_cache=False)
    blank.lm_head = model.lm_head
    program = wick.capture(blank)
    assert torch.equal(model.lm_head.weight, head)
    rest = {k: x for k, x in model.state_dict().items() if k != "lm_head.weight"}
    ids = text(2, 4)["input_ids"]
    assert_same_outputs(program.with_weights(rest), model, input_ids=ids)


def test_a_plain_number_is_not_taken_from_a_made_up_weight():
    def forward(self, x):
        return x * len(str(int(self.count)))

    model = module_of(forward, count=nn.Buffer(torch.tensor(3, device="meta")))
    with pytest.raises(wick.CaptureError, match=r"self\.count has no numbers") as error:
        wick.capture(model, torch.ones(2))
    assert line_of(forward, "int(") in str(error.value)


def test_a_loop_that_never_ends_on_made_up_weights_is_an_error(monkeypatch):
    def forward(self, x):
        while self.stop.item() == 0:
            x = x + 1
        return x

    monkeypatch.setattr("wick._weights.made_up._MAX_QUESTIONS", 50)
    model = module_of(forward, stop=nn.Buffer(torch.tensor(1, device="meta")))
    with pytest.raises(wick.CaptureError, match="does not end"):
        wick.capture(model, torch.ones(2))


def test_a_kept_meta_device_is_refused():
    def forward(self, x):
        return self.layer(x), torch.ones(2, device=self.device)

    layer = nn.Linear(2, 2, device="meta")
    model = module_of(forward, layer=layer, device=layer.weight.device)
    with pytest.raises(wick.CaptureError, match="goes on using the meta device"):
        wick.capture(model, torch.ones(2))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(
    "build",
    [
        lambda width: nn.LSTM(width, width),
        lambda width: nn.TransformerEncoderLayer(width, 2, batch_first=True),
        lambda width: nn.utils.parametrizations.weight_norm(nn.Linear(width, width)),
    ],
)
def test_layers_that_do_more_with_their_weights(build, width):
    model = build(width).eval()
    program = wick.capture(on_meta(build, width).eval(), torch.randn(2, 3, width))
    assert_acts_as(program.with_weights(model), model, torch.randn(4, 5, width))


@pytest.mark.parametrize("width", WIDTHS)
def test_leaves_and_weights_as_inputs_take_the_real_weights(width):
    def build():
        return nn.Sequential(nn.Linear(width, width), nn.Tanh())

    model, x = build(), torch.randn(2, width)
    program = wick.capture(on_meta(build), x, leaves=[nn.Linear])
    assert_acts_as(program.with_weights(model), model, x)
    program = wick.capture(on_meta(build), x, specialize=False)
    assert_acts_as(lambda x: program(model, x), model, x)


def test_a_model_far_larger_than_memory_is_captured_in_little():
    script = """
import resource, torch, wick
from torch import nn
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
def build(width):
    with torch.device("meta"):
        return nn.Sequential(nn.Embedding(width, width), nn.Linear(width, width))
ids = torch.ones(2, 3, dtype=torch.long)
wick.capture(build(256), ids)
before = peak()
program = wick.capture(build(200_000), ids)
assert "200000]" in program.outputs["output"]
assert peak() - before < 0.1, peak() - before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
