"""transformers' own `generate()`, on untrained models."""

import pytest
import torch
import transformers
from checks import assert_acts_as, module_of

import wick

SIZES = {"vocab_size": 32, "pad_token_id": 0, "eos_token_id": 2}


def decoder():
    config = transformers.LlamaConfig(
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.4,
        **SIZES,
    )
    return transformers.LlamaForCausalLM(config)


def translator():
    config = transformers.T5Config(
        d_model=16,
        d_kv=8,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
        initializer_factor=3.0,
        **SIZES,
    )
    return transformers.T5ForConditionalGeneration(config)


def prompts(length, *kept):
    mask = (torch.arange(length) >= length - torch.tensor(kept)[:, None]).long()
    return torch.randint(3, 30, mask.shape) * mask, mask


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (decoder, {"do_sample": True, "top_k": 5, "top_p": 0.9, "temperature": 0.7}),
        (decoder, {"num_beams": 2}),
        (translator, {"repetition_penalty": 1.5}),
    ],
)
def test_gives_the_same_tokens(build, options):
    def forward(self, ids, mask, count):
        return self.model.generate(
            ids, attention_mask=mask, max_new_tokens=count, **options
        )

    model = module_of(forward, model=build())
    program = wick.capture(model, (*prompts(6, 6), 4))
    program.run_passes("optimize").save("generate.wick")
    loaded = wick.load("generate.wick")
    for *sizes, count in [(9, 9, 4, 9, 7), (1, 1, 1), (11, 5, 11, 12)]:
        assert_acts_as(loaded, model, *prompts(*sizes), count)
