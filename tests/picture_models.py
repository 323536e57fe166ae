"""The models that the tests of pictures draw."""

import pathlib
import runpy

import torch
import transformers
from torch import nn

import wick

# Each is special to DOT, to Graphviz's labels, to XML, to HTML or to JSON.
ODD_NAMES = [
    'say "hi" it\'s',
    "back\\slash \\N\\G\\n\\",
    "</script><script>window['ran']=1</script>",
    "<!--<script>",
    "<img src=x onerror=ran=1>",
    "&amp; &lt; &nope; &#0; & ]]> {a|b}",
    "naïve 名前",
]
# With how they are shown.
UNPRINTABLE_NAMES = {
    "bell\a\0\nend": "bell\\x07\\x00\\nend",
    "turn\u202eround\ufffe": "turn\\u202eround\\ufffe",
}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(8)
        self.mix = nn.Linear(8, 8)

    def forward(self, h):
        return h + self.mix(self.norm(h))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(4, 8)
        self.gate = nn.Linear(8, 8, bias=False)
        self.block = Block()
        self.head = nn.Sequential(nn.Linear(8, 3), nn.Tanh())
        self.spare = nn.Linear(1, 1)

    def forward(self, x, steps):
        h = self.embed(x)
        if h.mean() > 0:  # noqa: SIM108
            h = self.gate(h)
        else:
            h = h.cos()
        for _ in range(steps):
            h = self.block(h)
        return self.head(h)

    def encode(self, x):
        return self.embed(x).sigmoid()


def capture_net():
    return wick.capture(Net().eval(), (torch.randn(2, 4), 2))


def capture_llama(layers):
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=8,
        intermediate_size=16,
        num_hidden_layers=layers,
        num_attention_heads=2,
        use_cache=False,
    )
    ids = torch.randint(32, (2, 5))
    example = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    return wick.capture(transformers.LlamaForCausalLM(config).eval(), (), example)


def capture_odd_names():
    """Each name is that of a module and of its class."""
    pathlib.Path("odd.py").write_text(
        "def forward(self, x):\n"
        '    return x.sin().cos()  # </script><b>"QQ" \\N &lt; <!--\n'
    )
    forward = runpy.run_path("odd.py")["forward"]
    model = nn.Sequential()
    for name in [*ODD_NAMES, *UNPRINTABLE_NAMES]:
        kind = type(name.replace("\0", ""), (nn.Module,), {"forward": forward})
        model.add_module(name, kind())
    return wick.capture(model.eval(), (torch.randn(3),))
