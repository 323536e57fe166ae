"""Small models of layers in a row, for the tests of pieces."""

import torch
from torch import nn

import wick


class Block(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x, mask=None):
        y = x + self.down(self.up(x).relu())
        return y if mask is None else y * mask


class Stack(nn.Module):
    def __init__(self, depth=3, width=8):
        super().__init__()
        self.stem, self.head = nn.Linear(4, width), nn.Linear(width, 3)
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.eval()

    def forward(self, x, mask=None):
        x = self.stem(x)
        for block in self.blocks:
            x = block(x, mask)
        return self.head(x)


def small_llama(**options):
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        **{"use_cache": False} | options,
    )
    return transformers.LlamaForCausalLM(config).eval()


def tokens(rows, length, padding=0):
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[0, length - padding :] = 0
    return {"input_ids": torch.randint(64, (rows, length)), "attention_mask": mask}


def run_in_order(pieces, **values):
    for piece in pieces:
        results = piece(**{name: values[name] for name in piece.input_names})
        assert list(results) == piece.output_names
        for name in piece.consumed_names:
            del values[name]
        values |= results
    assert list(values) == ["output"]
    return values["output"]


def cut(model, targets, *args, **kwargs):
    return wick.partition(wick.capture(model, args, kwargs), targets)
