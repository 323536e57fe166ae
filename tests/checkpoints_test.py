"""Programs are bound to checkpoints, and write them."""

import json
import os
import pathlib
import resource
import signal

import pytest
import torch
import transformers
from checks import assert_acts_as, module_of
from safetensors.torch import load_file, save_file
from small_transformers import SIZES, assert_same_outputs, llama, on_meta, text
from torch import nn

import wick

X = torch.linspace(-1, 1, 12).view(3, 4)


def layers(tied=False):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    if tied:
        model[2].weight = model[0].weight
    return model


def contents(folder):
    return {path.name: path.read_bytes() for path in pathlib.Path(folder).iterdir()}


def resident_megabytes():
    pages = int(pathlib.Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20


def test_a_mapping_replaces_some_weights_and_shares_them():
    model, bias = layers(), torch.zeros(4)
    program = wick.capture(model, X)
    other = program.with_weights({"2.bias": bias})
    bias += 5
    torch.testing.assert_close(other(X), model(X) - model[2].bias + 5)
    assert_acts_as(program, model, X)
    assert program.matches(model)
    assert "other weights" in other.matches(model).reason
    other(X).sum().backward()
    assert dict(other.named_parameters())["2.bias"].grad.tolist() == [3] * 4
    assert type(bias) is torch.Tensor
    assert not bias.requires_grad


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"0.weigth": torch.ones(4, 4)}, r"no weight for '0\.weigth'"),
        ({"0.bias": torch.ones(5)}, r"'0\.bias' has the shape \[5\].*needs \[4\]"),
        ({"0.bias": torch.ones(4).long()}, "is int64.*needs float32"),
        ({"0.bias": torch.ones(4, device="meta")}, "no numbers"),
        ({"0.bias": [1, 2, 3, 4]}, "to a list"),
        ({"0.weight": torch.ones(4, 4), "2.weight": torch.eye(4)}, "were tied"),
    ],
)
def test_weights_that_do_not_fit_are_refused(weights, message):
    with pytest.raises(wick.InputError, match=message):
        wick.capture(layers(tied=True), X).with_weights(weights)


def test_an_optimized_program_keeps_its_weights():
    program = wick.capture(layers(), X).run_passes("optimize")
    with pytest.raises(wick.Error, match="optimize then"):
        program.with_weights({"0.bias": torch.ones(4)})
    with pytest.raises(wick.Error, match="before `optimize`"):
        program.state_dict()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_shards_of_bfloat16_are_bound_in_the_dtype_of_the_program(dtype):
    settings = {"use_cache": False, "tie_word_embeddings": True}
    llama(**settings).bfloat16().save_pretrained("shards", max_shard_size="20KB")
    model = transformers.AutoModelForCausalLM.from_pretrained("shards", dtype=dtype)
    blank = on_meta(transformers.AutoModelForCausalLM.from_config, model.config)
    program = wick.capture(blank.eval())
    for source in ("shards", pathlib.Path("shards/model.safetensors.index.json")):
        bound = program.with_weights(source)
        assert_same_outputs(bound, model, input_ids=text(2, 5)["input_ids"])


def test_names_are_found_as_transformers_finds_them():
    config = transformers.BertConfig(**SIZES)
    old = {
        key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x
        for key, x in transformers.BertForPreTraining(config).state_dict().items()
        if key.startswith("bert.") or "seq_relationship" in key
    }
    config.save_pretrained("old")
    save_file({k: torch.randn_like(x) for k, x in old.items()}, "old/model.safetensors")
    program = wick.capture(on_meta(transformers.BertModel, config).eval())
    with pytest.warns(UserWarning, match="no weight for 'cls.seq_relationship.bias'"):
        program = program.with_weights("old")
    model = transformers.BertModel.from_pretrained("old")
    assert_same_outputs(program, model, input_ids=text(2, 5)["input_ids"])


def test_weights_that_a_checkpoint_holds_fused_are_cut_from_it():
    config = transformers.NomicBertConfig(**SIZES)
    model = transformers.NomicBertModel(config).eval()
    model.save_pretrained("fused")
    assert load_file("fused/model.safetensors").keys() != model.state_dict().keys()
    program = wick.capture(on_meta(type(model), config).eval()).with_weights("fused")
    torch.testing.assert_close(program.state_dict(), dict(model.state_dict()))


def test_a_wrapper_takes_the_checkpoint_of_the_model_inside():
    def forward(self, ids):
        return self.inner(ids).logits

    model, ids = llama(use_cache=False), text(2, 5)["input_ids"]
    model.save_pretrained("inner")
    program = wick.capture(module_of(forward, inner=on_meta(llama)), ids)
    assert_acts_as(program.with_weights("inner"), module_of(forward, inner=model), ids)


def test_the_checkpoint_of_a_base_model_suits_one_with_a_tied_head():
    settings = {"use_cache": False, "tie_word_embeddings": True}
    model = llama(**settings)
    model.model.save_pretrained("base")
    program = wick.capture(llama(**settings)).with_weights("base")
    assert_same_outputs(program, model, input_ids=text(2, 5)["input_ids"])


def test_missing_keys_are_an_error_unless_they_are_allowed():
    model = layers(tied=True)
    program = wick.capture(layers(tied=True), X)
    save_file({"2.weight": model[0].weight, "0.bias": model[0].bias}, "a.safetensors")
    with pytest.raises(wick.InputError, match=r"lack '2\.bias'"):
        program.with_weights("a.safetensors")
    program = program.with_weights("a.safetensors", allow_missing=True)
    assert_acts_as(program.with_weights({"2.bias": model[2].bias}), model, X)


def write_file(header, data, padding=0):
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + padding)
    whole = len(text).to_bytes(8, "little") + text + data
    pathlib.Path("w.safetensors").write_bytes(whole)


def entry(shape=(4,), offsets=(0, 16), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_tensors_out_of_alignment_are_read():
    write_file({"0.bias": entry()}, X[0].numpy().tobytes(), padding=1)
    program = wick.capture(layers(), X).with_weights(
        "w.safetensors", allow_missing=True
    )
    bias = program.state_dict()["0.bias"]
    assert torch.equal(bias, X[0])
    assert bias.data_ptr() % 4 == 0


@pytest.mark.parametrize(
    ("header", "size", "message"),
    [
        ({"0.bias": entry()}, 15, "ends before"),
        ({"0.bias": entry()}, 17, "longer than"),
        ({"0.bias": entry(), "2.bias": entry()}, 16, "overlap"),
        ({"0.bias": entry(shape=[5])}, 16, "needs 20 bytes"),
        ({"0.bias": entry(shape=[-4])}, 16, "out of range"),
        ({"0.bias": entry(shape=[2**62, 4])}, 16, "out of range"),
        ({"0.bias": entry(dtype="F7")}, 16, "no dtype F7"),
        ([], 0, "malformed"),
    ],
)
def test_a_damaged_file_is_named(header, size, message):
    write_file(header, bytes(size))
    with pytest.raises(wick.FileError, match=f"w.safetensors.*{message}"):
        wick.capture(layers(), X).with_weights(".")


def test_a_damaged_folder_is_explained():
    program = wick.capture(layers(), X)
    with pytest.raises(FileNotFoundError, match=r"holds no \.safetensors file"):
        program.with_weights(".")
    program.save_weights(".", max_shard_bytes=80)
    index = pathlib.Path("model.safetensors.index.json")
    whole = index.read_text()
    for changed, message in [
        (whole[:-9], "as an index of shards"),
        (whole.replace("model-00001", "../model-00001"), "outside its folder"),
        (whole.replace("00001", "00002"), "does not hold '0.bias'"),
    ]:
        index.write_text(changed)
        with pytest.raises(wick.FileError, match=message):
            program.with_weights(".")
    index.write_text(whole)
    os.remove("model-00002-of-00002.safetensors")
    with pytest.raises(FileNotFoundError, match="model-00002"):
        program.with_weights(".")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_binding_and_saving_keep_no_weights_in_memory(dtype):
    weight = torch.rand(4096, 8192, dtype=torch.bfloat16)
    save_file({"weight": weight}, "large.safetensors")
    blank = nn.Embedding(4096, 8192, device="meta", dtype=dtype)
    program = wick.capture(blank, torch.tensor([1]))
    before = resident_megabytes()
    program = program.with_weights("large.safetensors")
    program.save_weights("copy")
    program.save("copy.wick")
    assert resident_megabytes() - before < 30
    assert torch.equal(load_file("copy/model.safetensors")["weight"], weight.to(dtype))


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_weights_go_back_into_a_model(device):
    settings = {"use_cache": False, "tie_word_embeddings": True}
    model = llama(**settings)
    program = wick.capture(model)
    assert list(program.state_dict()) == list(model.state_dict())
    with torch.device(device):
        target = llama(**settings)
    program.copy_weights_to(target)
    assert target.lm_head.weight is target.model.embed_tokens.weight
    assert_same_outputs(target, model, **text(2, 5))


def test_a_model_that_does_not_fit_is_left_as_it_was():
    program, target = wick.capture(layers(), X), layers(tied=True)
    before = target(X)
    with pytest.raises(wick.InputError, match="tied in the model"):
        program.copy_weights_to(target)
    with pytest.raises(wick.InputError, match=r"no parameter or buffer '2\.weight'"):
        program.copy_weights_to(target[:2])
    assert torch.equal(target(X), before)


def test_transformers_loads_what_is_saved():
    model = llama(use_cache=False, tie_word_embeddings=True)
    wick.capture(model).save("model.wick")
    wick.load("model.wick").save_weights("out", max_shard_bytes=20_000)
    index = json.loads(pathlib.Path("out/model.safetensors.index.json").read_text())
    assert index["weight_map"].keys() == model.state_dict().keys() - {"lm_head.weight"}
    assert len(set(index["weight_map"].values())) > 3
    loaded = transformers.AutoModelForCausalLM.from_pretrained("out")
    assert_same_outputs(loaded, model, **text(2, 5))


def test_weights_with_any_strides_and_the_present_state_are_saved():
    model = nn.Sequential(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4))
    model, x = model.to(memory_format=torch.channels_last), torch.randn(2, 3, 4, 4)
    program = wick.capture(model, x)
    assert_acts_as(program, model, x)
    program.save_weights(".")
    saved = load_file("model.safetensors")
    torch.testing.assert_close(saved, dict(model.state_dict()))


def test_saving_over_the_mapped_checkpoint_is_safe():
    model = layers()
    wick.capture(model, X).save_weights("w", max_shard_bytes=80)
    pathlib.Path("w/notes.txt").write_text("kept")
    old = wick.capture(layers(), X).with_weights("w")
    new = old.with_weights({"0.bias": torch.ones(4)})
    new.save_weights("w")
    assert set(contents("w")) == {"model.safetensors", "notes.txt"}
    assert_acts_as(old, model, X)
    assert_acts_as(old.with_weights("w"), new, X)


def test_a_failed_save_loses_nothing():
    wick.capture(layers(), X).save_weights("w", max_shard_bytes=80, config={"a": 1})
    before = contents("w")
    program = wick.capture(nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 999)), X)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(wick.FileError, match="cannot write"):
            program.save_weights("w", max_shard_bytes=80)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    with pytest.raises(wick.Error, match=r"no numbers for '0\.weight'"):
        wick.capture(on_meta(layers), X).save_weights("w")
    assert contents("w") == before


def quantized(program, key, bits=4, groups=2, symmetric=True):
    """Gives that weight random integers over their whole range, and random scales."""
    old, limit = program.state_dict()[key], 2 ** (bits - 1)
    scale = (torch.rand(len(old), groups) * 0.1 / limit).to(old.dtype)
    scale[0, 0] = 0
    zero = torch.randint(-limit, limit, scale.shape, dtype=torch.int8) * (not symmetric)
    steps = torch.randint(-limit, limit, old.shape).view(*scale.shape, -1)
    weight = ((steps - zero[..., None]) * scale.float()[..., None]).flatten(1)
    buffers = {f"{key}_scale": scale, f"{key}_bits": torch.tensor(bits)}
    buffers |= {} if symmetric else {f"{key}_zero_point": zero}
    return program.with_weights({key: weight.to(old.dtype)})._with_buffers(buffers)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "schemes",
    [
        [{}],
        [{"groups": 1}, {"symmetric": False}, {"bits": 8, "symmetric": False}],
    ],
)
def test_transformers_loads_packed_weights(dtype, schemes):
    config = llama(use_cache=False, intermediate_size=44).config
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    program = wick.capture(model)
    keys = [key for key in program.state_dict() if key.endswith("_proj.weight")]
    keys = keys if schemes[1:] else [key for key in keys if "down" not in key]
    for index, key in enumerate(keys):
        program = quantized(program, key, **schemes[index % len(schemes)])
    program.save_weights("packed", packed=True, max_shard_bytes=20_000)
    loaded = transformers.AutoModelForCausalLM.from_pretrained("packed")
    assert loaded.state_dict()[f"{keys[0]}_packed"].dtype == torch.int32
    assert_same_outputs(loaded, program, input_ids=text(2, 5)["input_ids"])
    with pytest.raises(wick.InputError, match="they are packed"):
        program.with_weights("packed")
    program.save_weights("packed")
    assert "quantization" not in pathlib.Path("packed/config.json").read_text()


def test_what_cannot_be_packed_exactly_is_refused():
    plain = wick.capture(layers(), X)
    program = quantized(quantized(plain, "0.weight", groups=4), "0.weight")
    program.save_weights("fine", packed=True)
    assert load_file("fine/model.safetensors")["0.weight_scale"].shape == (4, 2)
    changed = {"0.weight": program.state_dict()["0.weight"] * 1.01}
    tied = wick.capture(layers(tied=True), X)
    transposed = wick.capture(nn.Sequential(transformers.Conv1D(4, 4)), X)
    for each, message in [
        (plain, "calibrate it with"),
        (program.with_weights(changed), "changed since it was quantized"),
        (quantized(plain, "0.weight", bits=3), "3 bits"),
        (quantized(tied, "0.weight"), r"tied to '2\.weight'"),
        (quantized(transposed, "0.weight"), r"only the weight of an nn\.Linear"),
    ]:
        with pytest.raises(wick.Error, match=message):
            each.save_weights("refused", packed=True)
    assert not os.path.exists("refused")
