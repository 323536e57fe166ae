"""Small models of Hugging Face's transformers, for tests."""

import torch
import transformers

SIZES = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def llama(kind=transformers.LlamaForCausalLM, **settings):
    return kind(transformers.LlamaConfig(**SIZES | settings)).eval()


def on_meta(build, *args, **kwargs):
    with torch.device("meta"):
        return build(*args, **kwargs)


def text(rows, length, padding=0):
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[0, :padding] = 0
    return {"input_ids": torch.randint(3, 90, (rows, length)), "attention_mask": mask}


@torch.no_grad()
def assert_same_outputs(program, model, **inputs):
    torch.testing.assert_close(
        dict(program(**inputs)), dict(model(**inputs)), rtol=1e-5, atol=1e-5
    )
