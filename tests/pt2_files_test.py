"""The .pt2 archive: its variants, what is refused, and what is damaged."""

import copy
import json
import pathlib
import random
import subprocess
import zipfile

import numpy as np
import pytest
import torch
from checks import assert_same, module_of
from torch import nn
from torch.export import Dim
from torch.export.experimental import _export_forward_backward
from torch.export.pt2_archive._package import package_pt2
from torch.testing._internal.two_tensor import TwoTensor

import wick

GRAPH = "m/models/model.json"
WEIGHTS = "m/data/weights/model_weights_config.json"
X = torch.linspace(-1, 2, 12).view(3, 4)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.calls = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        y = torch.cond(x.sum() > 0, lambda: self.fc(x), lambda: x.cos())
        return {"y": torch.vmap(torch.sin)(y).view(x.shape[0] * 2, 2).split(1, 1)}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A model's result, and the members of its file."""
    torch.manual_seed(0)
    model, path = Net(), tmp_path_factory.mktemp("sample") / "m.pt2"
    sizes = ({0: Dim("rows", max=99)},)
    torch.export.save(torch.export.export(model, (X,), dynamic_shapes=sizes), path)
    with zipfile.ZipFile(path) as archive:
        return model(X), {name: archive.read(name) for name in archive.namelist()}


def write(members, compression=zipfile.ZIP_STORED):
    pathlib.Path("m.pt2").unlink(missing_ok=True)
    with zipfile.ZipFile("m.pt2", "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return "m.pt2"


def with_fields(members, **fields):
    return write(members | {GRAPH: json.dumps(json.loads(members[GRAPH]) | fields)})


def assert_refused(path, pattern):
    with pytest.raises(wick.FileError, match=pattern):
        wick.load(path)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("top", ["", "other/", "deep/er/", "windows\\"])
def test_an_archive_that_was_zipped_again(sample, compression, top):
    expected, members = sample
    moved = {top + name.removeprefix("m/"): data for name, data in members.items()}
    assert_same(wick.load(write(moved, compression))(X), expected)


def test_the_content_tells_the_kind(sample):
    expected, members = sample
    pathlib.Path(write(members)).rename("exported.wick")
    wick.load("exported.wick").save("saved.pt2")
    assert_same(wick.load("saved.pt2")(X), expected)


def resident_kilobytes(path):
    regions = pathlib.Path("/proc/self/smaps").read_text().split(str(path.resolve()))
    assert len(regions) > 1, "the file is not mapped"
    return sum(int(region.split("Rss:")[1].split()[0]) for region in regions[1:])


@torch.no_grad()
def test_weights_are_mapped_and_leave_memory_once_packed():
    model, x = nn.Linear(2050, 4500), torch.randn(2, 2050)
    torch.export.save(torch.export.export(model, (x,)), "m.pt2")
    program = wick.load("m.pt2")
    assert resident_kilobytes(pathlib.Path("m.pt2")) < 8000
    assert_same(program(x), model(x), 1e-4)
    assert resident_kilobytes(pathlib.Path("m.pt2")) > 30_000
    program.run_passes("optimize").save("fast.wick")
    fast = wick.load("fast.wick")
    assert_same(fast(x), model(x), 1e-4)
    assert resident_kilobytes(pathlib.Path("fast.wick")) < 8000


def test_several_programs():
    models = {"encode": nn.Linear(4, 2), "model": nn.Linear(4, 3)}
    exported = {name: torch.export.export(m, (X,)) for name, m in models.items()}
    package_pt2("m.pt2", exported_programs=exported)
    program = wick.load("m.pt2")
    assert program.methods == ["forward", "encode"]
    assert_same(program(X), models["model"](X))
    assert_same(program.encode(X), models["encode"](X))
    assert 'parameter "encode.weight"' in str(program)


def test_the_command(sample):
    def run(command):
        return subprocess.check_output(["wick", *command.split()], text=True)

    expected, members = sample
    write(members)
    np.save("x.npy", X.numpy())
    run("opt m.pt2 -o fast.wick")
    for path in ("m.pt2", "fast.wick"):
        run(f"run {path} -i x.npy -o output.y.1=y.npy")
        assert_same(torch.from_numpy(np.load("y.npy")), expected["y"][1])
    assert "in   x: f32[" in run("print m.pt2 --signature")
    assert "x.size(0) <= 99" in run("explain m.pt2")
    assert "2 runs" in run("bench m.pt2 -i x.npy --runs 2")


@pytest.mark.parametrize(
    ("guard", "taken", "refused"),
    [
        ("(L['x'].size()[0] % 3) == 0", 6, 4),
        ("-2**2 + L['x'].size()[0] > 0 and not L['x'].size()[0] == 6", 5, 6),
        ("L['x'].size()[0] < 3 or L['x'].size()[0] >> 1 == 4", 9, 7),
        ("math.ceil(torch.sym_float(L['x'].size()[0]) / 2.5) != 2", 6, 5),
        ("max(1, 4, L['x'].shape[0]) == min(4, L['x'].stride()[0])", 3, 5),
        ("(1 if L['flat_args'][0].size()[0] & 1 else 0) == 1", 3, 4),
        pytest.param(" and ".join(["2*L['x'].size()[0] != 8"] * 9999), 3, 4, id="long"),
        ("math.trunc(math.sinh(L['x'].size()[0])) <= 1e+1", 3, 4),
    ],
)
def test_the_syntax_of_guards(sample, guard, taken, refused):
    program = wick.load(with_fields(sample[1], guards_code=[guard]))
    assert len(program(torch.ones(taken, 4))["y"][0]) == 2 * taken
    with pytest.raises(wick.GuardError, match=r"x.size\(0\)"):
        program(torch.ones(refused, 4))


@pytest.mark.parametrize(
    "guard",
    [
        "open('touched', 'w')",
        "L['y'].size()[0] == 2",
        "L['x'].size()[2] == 2",
        "L['x'].sum() > 0",
        "L['x']._base.size()[0] * 2 == L['x'].size()[0]",
        "(" * 9999 + "1" + ")" * 9999,
        "1" + "+1" * 99999,
        "",
    ],
    ids=range(8),
)
def test_a_guard_that_cannot_be_checked_is_refused(sample, guard):
    assert_refused(with_fields(sample[1], guards_code=[guard]), "cannot check")
    assert not pathlib.Path("touched").exists()


def test_old_layouts(sample):
    advice = r".*2\.9 and later(.|\n)*torch.export.save\(torch.export.load"
    graph = '{"bound": -Infinity, "torch_version": "2.6.0+cpu"}'
    oldest = {"version": "8.2", "serialized_exported_program.json": graph}
    assert_refused(write(oldest), r"PyTorch 2\.6\.0" + advice)
    unsigned = oldest | {"serialized_exported_program.json": "{}"}
    assert_refused(write(unsigned), r"PyTorch 2\.7 or earlier" + advice)
    pickled = {name: x for name, x in sample[1].items() if "/data/" not in name}
    pickled |= {"m/data/weights/model.pt": "", GRAPH: '{"torch_version": "2.8.0"}'}
    assert_refused(write(pickled), r"PyTorch 2\.8\.0" + advice)


def test_other_kinds_of_archive(sample):
    members = sample[1]
    compiled = {"m/archive_format": "pt2", "m/data/aotinductor/model/a.so": ""}
    assert_refused(write(compiled), "AOTInductor")
    assert_refused(write(members | {"m/byteorder": "big"}), "byteorder")
    assert_refused(write(members | {"m/archive_version": "1"}), "archive_version")
    newer = with_fields(members, schema_version={"major": 9, "minor": 0})
    assert_refused(newer, "upgrade wick")
    torch.save({"x": X}, "m.pt")
    assert_refused("m.pt", "torch.save")


def test_weights_without_plain_numbers():
    model = module_of(lambda self, x: x + self.w, w=nn.Buffer(TwoTensor(X, X + 1)))
    torch.export.save(torch.export.export(model, (X,)), "m.pt2")
    assert_refused("m.pt2", "'w' is pickled")
    model = nn.Linear(4, 2, device="meta")
    torch.export.save(torch.export.export(model, (X.to("meta"),)), "m.pt2")
    assert_refused("m.pt2", "no numbers for 'weight'")


def test_a_joint_graph():
    model = module_of(lambda self, x: self.fc(x).sum(), fc=nn.Linear(4, 2))
    joint = _export_forward_backward(torch.export.export(model, (X,)))
    torch.export.save(joint, "m.pt2")
    with pytest.raises(ValueError, match="joint forward and backward"):
        wick.load("m.pt2")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"aten.sin.", b"absent.sin.", "absent.sin.default is not registered"),
        (b"higher_order.cond", b"higher_order.novel", "operator novel"),
        (b"torch.ops.aten.sin.default", b"os.system", "Python function os.system"),
    ],
)
def test_an_unknown_target_is_named_with_its_line(sample, old, new, message):
    members = sample[1]
    with pytest.raises(wick.Error, match=message + r".*\n.*pt2_files_test.py:\d+"):
        wick.load(write(members | {GRAPH: members[GRAPH].replace(old, new)}))


def test_damaged_archives(sample):
    members = sample[1]
    weight = "m/data/weights/weight_0"
    assert_refused(write({k: v for k, v in members.items() if k != weight}), "lacks")
    assert_refused(write(members | {weight: b"1234"}), "outside its data")
    assert_refused(write(members | {GRAPH: members[GRAPH][:-9]}), "cannot be decoded")
    assert_refused(write(members | {GRAPH: "[" * 99999 + "]" * 99999}), "damaged")
    path = pathlib.Path(write(members))
    whole = path.read_bytes()
    path.write_bytes(whole.replace(members[weight], members[weight][::-1]))
    assert_refused(path, "weight_0.* checksum")
    for length in range(2, len(whole) - 1, len(whole) // 40):
        path.write_bytes(whole[:length])
        assert_refused(path, "m.pt2")


def places_in(value):
    """Each container within `value`, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@pytest.mark.parametrize("member", [GRAPH, WEIGHTS])
def test_changed_json_loads_or_gives_an_error(sample, member):
    members, chance = sample[1], random.Random(0)
    original = json.loads(members[member])
    refusals = 0
    for _ in range(300):
        changed = copy.deepcopy(original)
        places = list(places_in(changed))
        holder, key = chance.choice(places)
        alike = [each[name] for each, name in places if name == key]
        odd = [None, -1, 2**62, "", [], {}, {"as_none": True}]
        holder[key] = copy.deepcopy(chance.choice(chance.choice([alike, odd])))
        if chance.random() < 0.2:
            del holder[key]
        try:
            wick.load(write(members | {member: json.dumps(changed)}))
        except wick.Error:
            refusals += 1
    assert 0 < refusals < 300
