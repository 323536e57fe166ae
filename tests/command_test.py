"""The `wick` command, run as a user runs it."""

import difflib
import os
import pathlib
import re
import resource
import shutil
import subprocess

import numpy as np
import pytest
import torch
import transformers
from checks import assert_same, module_of
from safetensors.torch import load_file, save_file
from torch import nn

import wick


def run(command, status=0, **options):
    done = subprocess.run(
        ["wick", *command.split()], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@pytest.fixture
def model():
    def forward(self, x, batch, scale=1.0):
        assert x.shape[0] != 9, "nine rows"
        y = self.layer(x) * scale + batch["shift"]
        return {"y": y.t() if x.shape[0] < 9 else y, "rows": x.shape[0]}

    model = module_of(forward, layer=nn.Linear(3, 2))
    example = (torch.ones(1, 3), {"shift": 1}, 2.0)
    wick.capture(model, example).with_metadata(labels=["a"]).save("m.wick")
    save_file({"x": torch.randn(4, 3)}, "in.safetensors", {"note": "ignored"})
    return model


def test_does_not_link_python():
    libraries = subprocess.check_output(["ldd", shutil.which("wick")], text=True)
    assert "libtorch_cpu" in libraries
    assert not re.search(r"lib(torch_)?python", libraries)


@pytest.mark.parametrize("name", ["capture", "opt", "run", "print", "bench", "passes"])
def test_has_help(name):
    assert name in run("--help")
    assert f"wick {name}" in run(f"{name} --help")


def test_rewrite():
    text = "".join(f"x{i} = {i}\n" for i in range(9))
    text += "def f(x):  # Not kept.\n    return not x\n" + text
    pathlib.Path("net.py").write_text(text)
    rewritten = wick.rewrite_source(text, "control_flow")
    assert run("rewrite net.py") == rewritten
    assert run("rewrite net.py --pipeline capture --output out.py") == ""
    assert pathlib.Path("out.py").read_text() == wick.rewrite_source(text, "capture")
    sides = [wick.rewrite_source(text, "none"), rewritten]
    diff = difflib.unified_diff(
        *[side.splitlines(keepends=True) for side in sides],
        "net.py",
        "net.py (rewritten)",
    )
    assert run("rewrite net.py --diff") == "".join(diff)
    assert run("rewrite net.py --diff --pipeline none") == ""


def test_rewrite_explains_mistakes():
    pathlib.Path("bad.py").write_text("if x\n")
    assert "bad.py:1:5" in run("rewrite bad.py", status=1)
    assert "absent.py" in run("rewrite absent.py", status=1)
    pathlib.Path("good.py").write_text("x\n")
    assert "captured program" in run("rewrite good.py --pipeline dce", status=1)


def test_opt_then_run(model):
    assert "lower_to_kernels" in run("opt m.wick --output fast.wick --report")
    run("run fast.wick --input in.safetensors --arg batch.shift=-3 -o out.safetensors")
    eager = model(load_file("in.safetensors")["x"], {"shift": -3})
    expected = {"output.y": eager["y"].detach(), "output.rows": torch.tensor(4)}
    assert_same(load_file("out.safetensors"), expected)


def test_explain(model):
    text = wick.load("m.wick").explain()
    assert run("explain m.wick") == text == repr(text) + "\n"
    assert "x.size(0) < 9" in text
    assert "y.t() if x.shape[0] < 9 else y" in text
    assert "cannot" in run("explain missing.wick", status=1)


def test_print_passes_and_bench(model):
    assert run("print m.wick") == str(wick.load("m.wick"))
    assert "in   batch.shift: int" in run("print m.wick --signature")
    assert "max_result_bytes: 1048576" in run("passes")
    call = "m.wick -i in.safetensors --arg batch.shift=1"
    assert "(3 runs, 1 threads)" in run(f"bench {call} --runs 3 --threads 1")
    assert "output.rows: 4" in run(f"run {call}")


def test_paths_are_relative_to_where_bazel_was_run(model):
    environment = os.environ | {"BUILD_WORKING_DIRECTORY": os.getcwd()}
    assert "func" in run("print m.wick", cwd="/", env=environment)


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2", ">i2", "<i8", "u1", "?", ">c8"])
def test_npy_of_any_order(dtype):
    array = np.asfortranarray((np.arange(24).reshape(2, 3, 4) % 5).astype(dtype))
    expected = array.astype(array.dtype.newbyteorder("="))
    wick.capture(nn.Identity(), (torch.from_numpy(expected),)).save("m.wick")
    np.save("x.npy", array)
    run("run m.wick -i input=x.npy -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)


def test_safetensors_of_any_dtype_and_shape():
    tensors = {
        "bool": torch.tensor([True, False, True]),
        "bf16": torch.randn(2, 3).bfloat16(),
        "empty": torch.ones(0, 2),
        "scalar": torch.tensor(3, dtype=torch.float64),
    }
    wick.capture(module_of(lambda **parts: parts), (), tensors).save("m.wick")
    save_file(tensors, "in.safetensors")
    run("run m.wick -i in.safetensors -o out.safetensors")
    assert_same(
        load_file("out.safetensors"), {f"output.{k}": v for k, v in tensors.items()}
    )


def test_a_seed_gives_eagers_numbers():
    wick.capture(module_of(lambda n: torch.rand(n)), (2,)).save("m.wick")
    run("run m.wick --arg n=5 --seed 7 -o y.npy")
    torch.manual_seed(7)
    assert_same(torch.from_numpy(np.load("y.npy")), torch.rand(5))


CALL = "run m.wick -o out.safetensors --arg batch.shift=1"
MISTAKES = [
    ("run absent.wick", 1, "cannot open 'absent.wick': No such file"),
    ("run cut.wick", 1, "'cut.wick' is damaged"),
    ("run in.safetensors", 1, "is not a .wick file"),
    (CALL, 1, "input 'x' is missing"),
    (f"{CALL} -i double.npy", 1, "'x' must have dtype float32, but has float64"),
    (f"{CALL} -i flat.npy", 1, "'x' must have rank 2"),
    (f"{CALL} -i tall.npy", 1, "command_test.py:"),
    (f"{CALL} -i xx=tall.npy", 1, "did you mean 'x'"),
    (f"{CALL} -i tall.npy -i tall.npy", 1, "no input is left for 'tall.npy'"),
    (f"{CALL} -i cut.npy", 1, "needs 108 bytes, but has 107"),
    (f"{CALL} -i cut.safetensors", 1, "ends before its tensors do"),
    (f"{CALL} -i m.wick", 1, "cannot read 'm.wick' as safetensors"),
    (f"{CALL} -i in.safetensors --arg scale=big", 1, "'scale' is of type float"),
    (f"{CALL} -i in.safetensors -o all.npy", 1, "--output output.y=all.npy"),
    (f"{CALL} -i in.safetensors --device moon", 1, "moon"),
    ("run m.wick -i in.safetensors", 1, "--arg batch.shift=VALUE"),
    (
        "opt m.wick -o out.wick --pipeline bad.txtpb",
        1,
        "bad.txtpb:2:9: there is no pass",
    ),
    ("opt m.wick -o absent/out.wick", 1, "cannot write 'absent/out.wick'"),
    ("capture absent.py:build -o out.wick", 1, "no Python file 'absent.py'"),
    ("opt m.wick", 2, "--output is required"),
    ("run m.wick --inptu x", 2, "did you mean '--input'"),
    ("runn", 2, "did you mean 'run'"),
    ("", 2, "subcommand is required"),
]


@pytest.mark.parametrize(("command", "status", "message"), MISTAKES)
def test_a_mistake_is_named_and_writes_nothing(model, command, status, message):
    np.save("double.npy", np.ones((2, 3)))
    np.save("flat.npy", np.ones(3, "f4"))
    np.save("tall.npy", np.ones((9, 3), "f4"))
    for whole in map(pathlib.Path, ["m.wick", "tall.npy", "in.safetensors"]):
        whole.with_stem("cut").write_bytes(whole.read_bytes()[:-1])
    pathlib.Path("bad.txtpb").write_text('steps { pass: "dce" }\nsteps { pass: "cze" }')
    before = sorted(os.listdir())
    assert message in run(command, status)
    assert sorted(os.listdir()) == before


def test_a_write_that_is_cut_short_keeps_the_old_file(model):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    before = pathlib.Path("m.wick").read_bytes(), sorted(os.listdir())
    assert "File too large" in run(
        "opt m.wick -o m.wick", 1, preexec_fn=limit_file_size
    )
    assert (pathlib.Path("m.wick").read_bytes(), sorted(os.listdir())) == before


def test_captures_from_a_function():
    pathlib.Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Module):\n"
        "    def forward(self, x, power): return x ** power\n"
        "def build(): return Net()\n"
    )
    np.save("x.npy", np.ones(2, "f4"))
    run("capture net.py:build -i x.npy --arg power=2 --pipeline optimize -o m.wick")
    assert wick.load("m.wick")(torch.full((3,), 2.0), 3).tolist() == [8, 8, 8]


def test_captures_a_transformers_model_with_its_labels():
    config = transformers.BertConfig(
        vocab_size=20, hidden_size=12, num_hidden_layers=1, id2label={0: "no", 1: "yes"}
    )
    model = transformers.BertForSequenceClassification(config).eval()
    model.save_pretrained("tiny")
    run("capture tiny -o m.wick")
    program, ids = wick.load("m.wick"), torch.randint(20, (3, 5))
    assert program.metadata == {"labels": ["no", "yes"]}
    assert_same(program(ids, torch.ones_like(ids)).logits, model(ids).logits.detach())


def test_captures_the_inputs_that_a_tokenizer_gives():
    config = transformers.BertConfig(vocab_size=20, hidden_size=12, num_hidden_layers=1)
    model = transformers.BertModel(config).eval()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]
    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(words)})
    for part in (model, tokenizer):
        part.save_pretrained("tiny")
    run("capture tiny -o m.wick")
    batch = tokenizer(["a", "b a"], ["b", "a"], padding=True, return_tensors="pt")
    save_file(dict(batch), "in.safetensors")
    run("run m.wick -i in.safetensors -o output.pooler_output=y.npy")
    assert_same(torch.from_numpy(np.load("y.npy")), model(**batch).pooler_output)
    save_file(dict(batch) | {"other": torch.ones(1)}, "in.safetensors")
    assert "'other'\n  fix:" in run("run m.wick -i in.safetensors", status=1)


def test_captures_the_mask_of_padded_images():
    backbone = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4], depths=[1], out_features=["stage1"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=16, encoder_layers=1, decoder_layers=1,
        encoder_ffn_dim=8, decoder_ffn_dim=8, num_queries=2, init_std=0.5,
    )  # fmt: skip
    model = transformers.DetrForObjectDetection(config).eval()
    model.save_pretrained("tiny")
    run("capture tiny -o m.wick")
    images, mask = torch.randn(2, 3, 16, 24), torch.ones(2, 16, 24).long()
    mask[1, :, 12:] = 0
    logits = wick.load("m.wick")(images, pixel_mask=mask).logits
    assert_same(logits, model(images, mask).logits.detach())
    assert not torch.allclose(logits, model(images).logits)


def test_captures_from_a_config_alone_and_runs_on_a_checkpoint():
    config = transformers.LlamaConfig(
        vocab_size=20, hidden_size=64, intermediate_size=8, num_hidden_layers=1
    )
    model = transformers.LlamaForCausalLM(config).eval()
    model.save_pretrained("shards", max_shard_size="20KB")
    model.config.save_pretrained("config")
    run("capture config --no-weights -o m.wick")
    ids = torch.randint(20, (3, 5))
    save_file({"input_ids": ids, "attention_mask": ids.clamp(max=1)}, "in.safetensors")
    assert "--weights" in run("run m.wick -i in.safetensors", status=1)
    run("run m.wick --weights shards -i in.safetensors -o y.npy")
    assert_same(torch.from_numpy(np.load("y.npy")), model(ids, ids.clamp(max=1)).logits)


def test_loads_a_library_of_custom_operators():
    shutil.copy(pathlib.Path(__file__).parent / "custom_operators.so", "ops.so")
    torch.ops.load_library("ops.so")
    model = module_of(lambda x: torch.ops.sample.running_sum(x + 1, 2.0))
    wick.capture(model, (torch.ones(2),)).save("m.wick")
    np.save("x.npy", np.arange(3, dtype="f4"))

    message = run("run m.wick -i x.npy", status=1)
    assert "sample.running_sum.default is not registered" in message
    assert "--library" in message
    assert "command_test.py:" in message
    run("opt m.wick --library ops.so -o fast.wick")
    run("run fast.wick --library ops.so -i x.npy -o y.npy")
    assert np.load("y.npy").tolist() == [2, 6, 12]
    assert "2 runs" in run("bench m.wick --library ops.so -i x.npy --runs 2")

    assert "'absent.so'" in run("run m.wick --library absent.so", status=1)
    assert "'x.npy'" in run("run m.wick --library x.npy", status=1)
    shutil.copy("ops.so", "twin.so")
    twice = run("run m.wick --library ops.so --library twin.so", status=1)
    assert "failed as it was loaded" in twice


def test_calls_a_chosen_method():
    model = nn.ModuleDict({"encode": nn.Linear(3, 2), "decode": nn.Linear(2, 4)})
    calls = {"encode": torch.ones(1, 3), "decode": torch.ones(1, 2)}
    wick.capture(model, methods=calls).save("m.wick")
    x = torch.randn(5, 2)
    np.save("x.npy", x.numpy())
    run("run m.wick --method decode -i x.npy -o y.npy")
    assert_same(torch.from_numpy(np.load("y.npy")), model.decode(x))
    assert "2 runs" in run("bench m.wick --method decode -i x.npy --runs 2")
    assert "'decode'" in run("run m.wick --method decod -i x.npy", status=1)


def test_takes_weights_from_a_file():
    def build():
        model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        model[1].weight = model[0].weight
        return model

    other, x = build(), torch.randn(4, 3)
    program = wick.capture(build(), (x[:1],), specialize=False)
    program.save("m.wick")
    np.save("x.npy", x.numpy())
    weights = {key: value.clone() for key, value in other.state_dict().items()}
    save_file(weights | {"unused": x}, "all.safetensors")
    save_file(program.weights_of(other), "used.safetensors")
    save_file(weights | {"1.weight": torch.ones(3, 3)}, "untied.safetensors")
    for name in ("all", "used"):
        run(f"run m.wick --weights {name}.safetensors -i x.npy -o y.npy")
        assert_same(torch.from_numpy(np.load("y.npy")), other(x))
    assert "were tied" in run("run m.wick --weights untied.safetensors", status=1)
    assert "'self.0.weight' is missing" in run("run m.wick -i x.npy", status=1)
    wick.capture(build(), (x,)).save("m.wick")
    run("run m.wick --weights all.safetensors -i x.npy -o z.npy")
    assert_same(torch.from_numpy(np.load("z.npy")), other(x))


def test_refuses_a_python_call_by_name():
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
    wick.capture(model, (torch.ones(3),), leaves=[nn.Tanh]).save("m.wick")
    run("opt m.wick -o fast.wick")
    assert "Python call: Tanh.forward" in run("explain fast.wick")
    message = run("run fast.wick", status=1)
    assert "calls Tanh.forward in Python" in message
    assert "self.1" in message


def test_numbers_the_items_of_lists():
    def forward(images, seen):
        seen["count"] += len(images)
        return [{"sum": image.sum(0), "rows": len(image)} for image in images]

    example = ([torch.ones(1, 2), torch.ones(3, 2)], {"count": 0})
    wick.capture(module_of(forward), example).save("m.wick")
    images = {f"images.{i}": torch.randn(i + 1, 2) for i in range(11)}
    save_file(images, "in.safetensors")
    command = "run m.wick --input in.safetensors --arg seen.count=1"
    run(f"{command} --output out.safetensors")
    written = load_file("out.safetensors")
    assert len(written) == 23
    assert (written["output.10.rows"], written["seen.count"]) == (11, 12)
    assert_same(written["output.2.sum"], images["images.2"].sum(0))

    del images["images.4"]
    save_file(images, "in.safetensors")
    assert "input 'images.4' is missing" in run(command, 1)
