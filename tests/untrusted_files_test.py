"""Files that a service did not make: damaged, hostile, foreign, or just unusual."""

import io
import pathlib
import pickle
import re
import struct
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from checks import assert_same, module_of
from torch import nn

import wick

X = torch.randn(2, 3)


def command(*words):
    return subprocess.run(["wick", *words], capture_output=True, text=True)


@pytest.fixture
def model():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU())
    wick.capture(model, (X,)).save("m.wick")
    return model


def test_damage_to_any_byte_is_found_or_harmless(model):
    whole = pathlib.Path("m.wick").read_bytes()
    text, (graph_size,) = str(wick.load("m.wick")), struct.unpack_from("<Q", whole, 16)
    for at in range(len(whole)):
        pathlib.Path("bad.wick").write_bytes(
            whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        )
        try:
            program = wick.load("bad.wick")
        except wick.FileError:
            continue
        assert at >= 24 + graph_size, "only padding may differ"
        assert str(program) == text
        assert_same(program(X), model(X), 0)


def test_each_cut_is_found(model):
    whole = pathlib.Path("m.wick").read_bytes()
    for size in range(len(whole)):
        pathlib.Path("bad.wick").write_bytes(whole[:size])
        with pytest.raises(wick.FileError):
            wick.load("bad.wick")


def test_verify_checks_the_weights(model):
    assert "is sound: 4 nodes, 2 weights" in command("verify", "m.wick").stdout
    whole = pathlib.Path("m.wick").read_bytes()
    pathlib.Path("m.wick").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    done = command("verify", "m.wick")
    assert done.returncode == 1
    assert "the weights do not match their checksum" in done.stderr


def read_secret(x):
    return x + torch.from_file("secret", size=3, dtype=torch.float32)


def read_any_memory(x):
    return torch.ops.aten._reshape_alias(x, (2, 3), (3, 1))


class SecretGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return read_secret(gradient)


def save_as_wick(model):
    wick.capture(model, (X.clone().requires_grad_(),)).save("m")


def save_as_pt2(model):
    torch.export.save(torch.export.export(model, (X,)), "m.pt2")
    pathlib.Path("m.pt2").rename("m")


@pytest.mark.parametrize(
    ("function", "save"),
    [
        (read_secret, save_as_wick),
        (read_any_memory, save_as_pt2),
        (SecretGradient.apply, save_as_wick),
    ],
)
def test_an_operator_that_is_unsafe_needs_consent(function, save):
    torch.ones(3).numpy().tofile("secret")
    np.save("x.npy", X.numpy())
    model = module_of(lambda x: function(x))
    save(model)
    with pytest.raises(wick.FileError, match=r"(?s)unsafe operator aten.*allow_unsafe"):
        wick.load("m")
    assert_same(wick.load("m", allow_unsafe_operators=True)(X), model(X))
    for words in (
        ["run", "m", "-i", "x.npy"],
        ["opt", "m", "-o", "o"],
        ["verify", "m"],
    ):
        assert "unsafe operator" in command(*words).stderr
        assert command(*words, "--allow-unsafe-operators").returncode == 0
    assert "func @forward" in command("print", "m").stdout


def write_onnx(path):
    graph = onnx.helper.make_graph([], "empty", [], [])
    onnx.save(onnx.helper.make_model(graph, producer_name="pytorch"), path)


def write_npy(path):
    with open(path, "wb") as file:
        np.save(file, X.numpy())


FOREIGN = {
    "a TorchScript file": lambda path: torch.jit.script(nn.ReLU()).save(path),
    "a pickle from torch.save": lambda path: torch.save(X, path),
    "a pickle, which": lambda path: torch.save(
        X, path, _use_new_zipfile_serialization=False
    ),
    "a pickle": lambda path: pathlib.Path(path).write_bytes(pickle.dumps({})),
    "an ONNX model": write_onnx,
    "a safetensors file": lambda path: safetensors.torch.save_file({"x": X}, path),
    "an .npy file": write_npy,
    "a Git LFS pointer": lambda path: pathlib.Path(path).write_text(
        "version https://git-lfs"
    ),
    "empty": lambda path: pathlib.Path(path).touch(),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_named(kind):
    FOREIGN[kind]("model.bin")
    with pytest.raises(wick.FileError, match=f"it is {re.escape(kind)}"):
        wick.load("model.bin")


@pytest.mark.parametrize("ends", [(b"\r\n", b"\n"), (b"\n", b"\r\n")])
def test_a_copy_in_text_mode_is_named(model, ends):
    path = pathlib.Path("m.wick")
    path.write_bytes(path.read_bytes().replace(*ends))
    with pytest.raises(wick.FileError, match="line ends were changed"):
        wick.load(path)


def test_claims_past_the_limits_are_refused(model):
    whole = bytearray(pathlib.Path("m.wick").read_bytes())
    struct.pack_into("<Q", whole, 16, 2**30)
    pathlib.Path("big.wick").write_bytes(whole)
    with pytest.raises(wick.FileError, match="the limit is 268435456"):
        wick.load("big.wick")

    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as bomb:
        bomb.writestr("m/archive_format", bytes(10**7))
    pathlib.Path("bomb.pt2").write_bytes(archive.getvalue())
    with pytest.raises(wick.FileError, match="claim more than 1032 times its size"):
        wick.load("bomb.pt2")

    doubling = 'define { name: "p0" steps { pass: "dce" } }' + "".join(
        f'define {{ name: "p{i + 1}" {2 * f"""steps {{ pipeline: "p{i}" }}"""} }}'
        for i in range(60)
    )
    with pytest.raises(wick.PipelineError, match="more than 100000 steps"):
        wick.load("m.wick").run_passes(doubling)


def test_a_deep_safetensors_header_is_refused(model):
    header = b'{"a":' + b"[" * 10**6 + b"]" * 10**6 + b',"b":1,"c":2}'
    pathlib.Path("deep").write_bytes(struct.pack("<Q", len(header)) + header)
    done = command("run", "m.wick", "-i", "deep")
    assert (done.returncode, "header is malformed" in done.stderr) == (1, True)


DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"
DTYPES += " uint16 uint32 uint64 float8_e4m3fn float8_e5m2"


def test_safetensors_of_each_dtype_go_through():
    tensors = {name: (X.abs() * 3).to(getattr(torch, name)) for name in DTYPES.split()}
    wick.capture(
        module_of(lambda **x: {k: v.t() for k, v in x.items()}), (), tensors
    ).save("m.wick")
    safetensors.torch.save_file(tensors, "in", {"note": "é"})
    assert command("run", "m.wick", "-i", "in", "-o", "out").stderr == ""
    expected = {f"output.{name}": x.t() for name, x in tensors.items()}
    assert_same(safetensors.torch.load_file("out"), expected, 0)


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("    ", "\t"),
    "no final newline": str.rstrip,
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_texts_from_any_editor_give_the_same(model, how):
    pipeline = '# Inference.\nsteps {\n    pipeline: "optimize"  # All of it.\n}\n'
    source = 'def f(x):\n    """Two\nlines."""\n    if x:\n        return \\\n 1\n'
    outcomes = []
    for save in (str, SAVED_AS[how]):
        pathlib.Path("p.txtpb").write_bytes(save(pipeline).encode())
        pathlib.Path("f.py").write_bytes(save(source).encode())
        rewritten = command("rewrite", "f.py")
        assert rewritten.returncode == 0, rewritten.stderr
        outcomes.append(
            (str(wick.load("m.wick").run_passes("p.txtpb")), rewritten.stdout)
        )
    assert outcomes[0] == outcomes[1]
