"""The models, inputs and files that the manual's pages take for granted.

A page's set-up is the function of its name. It writes files to the current folder, and
returns variables. A folder with the name of a model on the hub stands in for it.
"""

import os
import pathlib

import numpy
import safetensors.torch
import small_transformers
import torch
import transformers
from torch import nn

import wick

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SETUPS = {}


def set_up(page):
    imports = {"torch": torch, "nn": nn, "wick": wick, "transformers": transformers}
    variables = _SETUPS[page.lower()]() if page.lower() in _SETUPS else {}
    return variables if page == "README" else imports | variables


def page(setup):
    _SETUPS[setup.__name__.rstrip("_").replace("_", "-")] = setup
    return setup


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(8, 8), nn.ReLU())

    def forward(self, x):
        return x + self.mlp(x)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(Block(), Block())
        self.head = nn.Linear(8, 2)
        self.temperature = 1.0

    def forward(self, x):
        return self.head(self.layers(x)) / self.temperature


class Branching(Net):
    def forward(self, x):
        return self.head(self.layers(x) if x.sum() > 0 else x)


def llama_program(**settings):
    model = small_transformers.llama(use_cache=False, **settings)
    return wick.capture(model, (ids_of(2, 5),))


def ids_of(rows, length):
    return small_transformers.text(rows, length)["input_ids"]


def text_variables(rows=2):
    text = small_transformers.text(rows, 5)
    safetensors.torch.save_file(text, "in.safetensors")
    return {"ids": text["input_ids"], "mask": text["attention_mask"]}


def saved_input(*sizes, file="x.npy"):
    x = torch.randn(sizes)
    numpy.save(file, x.numpy())
    return x


@page
def readme():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    config = transformers.BertConfig(**small_transformers.SIZES)
    transformers.BertModel(config).save_pretrained(name)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "text"]
    vocabulary = {word: index for index, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(name)
    return {}


@page
def analysis():
    x = saved_input(1, 3, 16, 16)
    saved_input(2, 3, 16, 16, file="a.npy")
    saved_input(1, 3, 20, 20, file="b.npy")

    class Small(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(3, 4, 3)

        def forward(self, x):
            return self.conv(x).relu()

    wick.capture(Small(), (x,)).save("net.wick")
    wick.capture(Small(), (x,)).save("changed.wick")
    return {"images": [torch.randn(1, 3, 32, 32) for _ in range(2)]}


@page
def arguments():
    class Detector(nn.Module):
        def forward(self, images):
            return [{"boxes": (x > 1).nonzero(), "scores": x[x > 1]} for x in images]

    first, second = saved_input(4, 4, file="a.npy"), saved_input(3, 5, file="b.npy")
    wick.capture(Detector(), ([first, second],)).save("detector.wick")
    return {
        "detector": Detector(),
        "first": first,
        "second": second,
        **{name: torch.randn(5, 6) for name in "abc"},
        "model": small_transformers.llama(num_hidden_layers=1),
        "prompt": ids_of(1, 5),
        "other_prompt": ids_of(1, 7),
        "token": ids_of(1, 1),
    }


@page
def calibration():
    model = small_transformers.llama(hidden_size=128, intermediate_size=128)
    model.save_pretrained("llama")
    batches = [{"input_ids": ids_of(2, 16)} for _ in range(2)]
    return {"config": model.config, "batches": batches}


@page
def capture():
    text = text_variables(rows=1)
    return text | {
        "model": small_transformers.llama(num_hidden_layers=1),
        "args": (text["ids"],),
        "kwargs": {"attention_mask": text["mask"]},
    }


@page
def checkpoints():
    model = small_transformers.llama()
    for folder in ("FOLDER", SMOL):
        model.save_pretrained(folder)
    return text_variables() | {"folder": "FOLDER", "Model": small_transformers.llama}


NET_PY = """\
import torch
from torch import nn


class Block(nn.Linear):
    pass


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Block(8, 8), Block(8, 2)

    def forward(self, x, temperature=1.0):
        if x.sum() > 0:
            x = self.first(x)
        return self.second(x) / temperature


def build():
    return Net().eval(), (torch.randn(2, 8), 0.5)
"""


@page
def command():
    pathlib.Path("net.py").write_text(NET_PY)
    pathlib.Path("my.txtpb").write_text('steps { pipeline: "optimize" }')
    safetensors.torch.save_file({"x": saved_input(3, 8)}, "in.safetensors")
    config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained("distilbert/distilgpt2")
    return {}


@page
def compile_():
    other = Net()
    other.temperature = 0.5  # As the page leaves `model`.
    return {"model": Net(), "other": other, "x": saved_input(3, 8)}


@page
def compression():
    model = small_transformers.llama(hidden_size=128, intermediate_size=128)
    model.save_pretrained(SMOL)
    return {"batches": [{"input_ids": ids_of(2, 16)} for _ in range(2)]}


@page
def export():
    return {
        "model": Branching(),
        "args": (torch.randn(3, 8),),
        "kwargs": {},
        "shapes": ({0: torch.export.Dim.AUTO},),
    }


@page
def pictures():
    program = llama_program()
    program.save("model.wick")
    return {"program": program}


@page
def pieces():
    model = small_transformers.llama()
    model.save_pretrained(SMOL)
    # What torchrun would set, for one rank. With port 0, the system picks one.
    os.environ.update(RANK="0", WORLD_SIZE="1", GLOO_SOCKET_IFNAME="lo")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    return text_variables(rows=4) | {"model": model}


@page
def plans():
    return {"program": llama_program(), "input_ids": ids_of(1, 7)}


@page
def pt2():
    sizes = ({0: torch.export.Dim.AUTO},)
    return {"model": Net(), "args": (saved_input(3, 8),), "sizes": sizes}


def median_filter(x):
    return x - float(numpy.median(x.detach().numpy()))


class Smoother(nn.Module):
    def forward(self, x):
        return torch.from_numpy(numpy.sort(x.numpy()))


class Filtering(nn.Module):
    def __init__(self):
        super().__init__()
        self.smoother = Smoother()
        self.head = nn.ModuleDict({"post": nn.Tanh()})

    def forward(self, x):
        return self.head.post(median_filter(self.smoother(x)))


@page
def python_calls():
    return {
        "model": Filtering(),
        "x": torch.randn(8),
        "Smoother": Smoother,
        "median_filter": median_filter,
    }


@page
def source_passes():
    pathlib.Path("net.py").write_text(NET_PY)
    return {"text": NET_PY}


@page
def state():
    class Chat(nn.Module):
        def prefill(self, prompt):
            self.seen = prompt
            return self.seen.sum(1, keepdim=True) % 90

        def step(self, token):
            return self.prefill(torch.cat([self.seen, token], 1))

    chat = Chat()
    chat.seen = ids_of(1, 2)
    return {"chat": chat, "prompt": ids_of(1, 5), "token": ids_of(1, 1)}


@page
def to_pytorch():
    return {"model": Branching().eval(), "args": (torch.randn(3, 8),)}


@page
def training():
    wick.capture(Branching(), (torch.randn(3, 8),)).save("model.wick")
    batches = [(torch.randn(rows, 8), torch.randn(rows, 2)) for rows in (2, 5)]
    return {"batches": batches, "loss_of": nn.functional.mse_loss}


@page
def transforms():
    return {"program": llama_program(), "ids": ids_of(2, 6)}


@page
def unflatten():
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(*(Block() for _ in range(4)))
            self.norm = nn.LayerNorm(8)

        def forward(self, hidden):
            return self.norm(self.layers(hidden))

    model = nn.Sequential()
    model.embedding, model.encoder = nn.Embedding(96, 8), Encoder()
    wick.capture(model, (ids_of(2, 5),)).save("model.wick")
    return {"tokens": ids_of(3, 4), "hidden": torch.randn(1, 6, 8), "MyLayer": nn.Tanh}


def write_files_for_cpp():
    """Those that manual_cpp_test.cc reads."""
    model, x = Net(), torch.randn(3, 8)
    program = wick.capture(model, (x,))
    program.save("model.wick")
    program.save_weights("folder")
    sizes = ({0: torch.export.Dim.AUTO},)
    torch.export.save(
        torch.export.export(model, (x,), dynamic_shapes=sizes), "model.pt2"
    )
