"""What the tests of the transform passes share."""

import torch
import transformers
from checks import assert_same
from torch import nn

import wick


def step(name, options=""):
    given = f"options {{ [wick.{name}] {{ {options} }} }}" if options else ""
    return f'steps {{ pass: "{name}" {given} }}\n'


def apply(program, name, options=""):
    return program.run_passes(step(name, options))


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)).eval()


def small_language_model(kind="llama"):
    """With tied embeddings, and with its layers in both sides of a branch."""
    sizes = {"vocab_size": 40, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind == "llama":
        sizes |= {"intermediate_size": 24, "num_key_value_heads": 1}
    config = transformers.AutoConfig.for_model(
        kind,
        hidden_size=16,
        tie_word_embeddings=True,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
        **sizes,
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    ids, mask = torch.randint(40, (2, 5)), torch.ones(2, 5, dtype=torch.long)
    padded = mask.clone()
    padded[0, :2] = 0
    calls = [{"input_ids": ids, "attention_mask": each} for each in (mask, padded)]
    return model, wick.capture(model, (), calls[0]), calls


def train(program, loss_of, steps=3, rate=0.05):
    optimizer = torch.optim.Adam(program.parameters(), rate)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of(program)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@torch.no_grad()
def assert_travels(program, *calls):
    """Through a file, `optimize`, a tree of modules and torch.fx."""
    program.save("travelled.wick")
    forms = [
        wick.load("travelled.wick"),
        program.run_passes("optimize"),
        wick.unflatten(program),
        wick.unflatten(program, generate_code=True),
        program.to_fx(),
    ]
    for args in calls:
        for form in forms:
            assert_same(form(*args), program(*args))
