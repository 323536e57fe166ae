"""Models of transformers are captured with no example."""

import pytest
import torch
import transformers
from small_transformers import SIZES, assert_same_outputs, llama, on_meta, text
from torch import nn

import wick


def bert(kind, **settings):
    return kind(transformers.BertConfig(**SIZES | settings)).eval()


def test_the_main_input_is_enough_and_no_cache_is_made():
    model = llama()
    program = wick.capture(model)
    assert list(program.inputs) == ["input_ids"]
    assert list(program.outputs) == ["output.logits"]
    assert model.config.use_cache is True
    ids = text(3, 11)["input_ids"]
    torch.testing.assert_close(program(ids).logits, model(ids).logits)


def test_the_names_pick_the_inputs():
    model = llama(use_cache=False)
    names = ["inputs_embeds", "attention_mask", "position_ids", "labels"]
    program = wick.capture(model, input_names=names)
    assert set(program.inputs) == set(names)
    inputs = text(3, 6, padding=2)
    inputs |= {
        "labels": inputs.pop("input_ids"),
        "inputs_embeds": torch.randn(3, 6, 32),
    }
    inputs["position_ids"] = torch.arange(2, 8).expand(3, 6)
    assert_same_outputs(program, model, **inputs)


@pytest.mark.parametrize(
    ("kind", "count", "labels"),
    [
        (transformers.BertForSequenceClassification, 3, torch.tensor([0, 2, 1])),
        (transformers.BertForSequenceClassification, 1, torch.tensor([0.5, 2, 1])),
        (transformers.BertForTokenClassification, 3, torch.arange(12).view(3, 4) % 3),
    ],
)
def test_labels_suit_the_task(kind, count, labels):
    model = bert(kind, num_labels=count)
    settings = model.config.to_dict()
    names = ["input_ids", "attention_mask", "token_type_ids", "labels"]
    program = wick.capture(model, input_names=names)
    assert model.config.to_dict() == settings
    types = torch.randint(2, (3, 4))
    assert_same_outputs(
        program, model, **text(3, 4, 1), token_type_ids=types, labels=labels
    )


def t5():
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=96, use_cache=False, **sizes)
    ids = text(3, 9)["input_ids"]
    inputs = {"input_ids": ids, "decoder_input_ids": ids[:, :2]}
    return transformers.T5ForConditionalGeneration(config), inputs


def vit():
    config = transformers.ViTConfig(image_size=16, patch_size=8, **SIZES)
    inputs = {"pixel_values": torch.randn(3, 3, 16, 16)}
    return transformers.ViTForImageClassification(config), inputs


def whisper():
    config = transformers.WhisperConfig(
        d_model=12,
        encoder_layers=1,
        decoder_layers=1,
        num_mel_bins=8,
        max_source_positions=10,
        use_cache=False,
    )
    ids = text(3, 2)["input_ids"]
    inputs = {"input_features": torch.randn(3, 8, 20), "decoder_input_ids": ids}
    return transformers.WhisperModel(config), inputs


def wav2vec2():
    config = transformers.Wav2Vec2Config(conv_dim=[8] * 7, **SIZES)
    return transformers.Wav2Vec2ForCTC(config), {"input_values": torch.randn(1, 3000)}


@pytest.mark.parametrize("build", [t5, vit, whisper, wav2vec2])
def test_other_kinds_of_model_need_no_names_and_no_weights(build):
    model, inputs = build()
    model.save_pretrained("checkpoint")
    program = wick.capture(on_meta(type(model), model.config).eval())
    assert_same_outputs(program.with_weights("checkpoint"), model.eval(), **inputs)


def test_constants_and_leaves_apply_to_this_capture_alone():
    model = llama(use_cache=False)
    program = wick.capture(
        model,
        kwargs={"logits_to_keep": 2},
        input_names=["input_ids"],
        constants=["logits_to_keep"],
        leaves=[type(model.model.norm), nn.functional.silu],
    )
    assert list(program.inputs) == ["input_ids"]
    assert "silu" in program.explain()
    assert "RMSNorm" in program.explain()
    ids = text(1, 5)["input_ids"]
    assert_same_outputs(program, model, input_ids=ids, logits_to_keep=2)
    assert "python.call" not in str(wick.capture(model))


def test_names_that_cannot_be_used_are_explained():
    model = llama()
    with pytest.raises(ValueError, match="'input_id'; did you mean 'input_ids'"):
        wick.capture(model, input_names=["input_id"])
    with pytest.raises(ValueError, match="cannot make up 'past_key_values'"):
        wick.capture(model, input_names=["input_ids", "past_key_values"])
    with pytest.raises(wick.CaptureError, match="made up for attention_mask"):
        wick.capture(model, input_names=["attention_mask"])
    with pytest.raises(TypeError, match="must be a list"):
        wick.capture(model, input_names="input_ids")
    with pytest.raises(TypeError, match="pass an example"):
        wick.capture(nn.Linear(2, 2), input_names=["input"])
    assert model.config.use_cache is True
