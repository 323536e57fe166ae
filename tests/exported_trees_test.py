"""Trees of modules for torch.export's files."""

import json
import zipfile

import pytest
import torch
from torch import nn, randn
from torch.testing import assert_close

import wick

ANY = torch.export.Dim.DYNAMIC


def tree_of(model, *args, decompose=False, **options):
    exported = torch.export.export(model, args, **options)
    exported = exported.run_decompositions() if decompose else exported
    torch.export.save(exported, "model.pt2")
    return wick.unflatten(wick.load("model.pt2"))


class Counts(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls.add_(1)
        return x * self.calls


class Mixes(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, pair, *, scale):
        y = self.fc(pair[0]) * scale
        return {"sum": y + pair[1], "rows": y.view(pair[0].size(0), 2, 2)}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.mixes, self.counts = Mixes(), Counts()

    def forward(self, x):
        out = self.mixes([self.counts(x), x], scale=3)
        return self.counts(out["sum"]), out["rows"]


@pytest.mark.parametrize("decompose", [False, True])
@pytest.mark.parametrize("preserved", [(), ("counts", "mixes")])
def test_buffer_updates_are_writes_that_later_calls_see(decompose, preserved):
    model = Net()
    tree = tree_of(
        model,
        randn(3, 4),
        decompose=decompose,
        dynamic_shapes=({0: ANY},),
        preserve_module_call_signature=preserved,
    )
    model.load_state_dict(tree.state_dict(), strict=True)
    x = randn(5, 4)
    assert_close(tree(x), model(x))
    assert tree.counts.calls == 2
    assert_close(tree.counts(x), x * 3)
    assert tree.counts.calls == 3
    assert tree.mixes.fc.type_name() == "torch.nn.modules.linear.Linear"


def test_without_a_signature_a_module_takes_and_gives_flat_values():
    model, a, b = Net(), randn(5, 4), randn(5, 4)
    tree = tree_of(model, randn(3, 4), dynamic_shapes=({0: ANY},))
    want = model.mixes([a, b], scale=3)
    assert_close(tree.mixes(a, b), [want["sum"], want["rows"]])
    assert_close(tree.mixes.fc(a), model.mixes.fc(a))
    with pytest.raises(wick.Error, match="preserve_module_call_signature"):
        tree.mixes = Mixes()


def test_with_a_signature_an_eager_module_takes_its_place():
    model, x = Net(), randn(5, 4)
    tree = tree_of(
        Net(),
        randn(3, 4),
        dynamic_shapes=({0: ANY},),
        preserve_module_call_signature=("mixes",),
    )
    assert tree.mixes([x, x + 1], scale=3)["rows"].shape == (5, 2, 2)
    tree.mixes = model.mixes
    assert_close(tree(x), model(x))


def test_a_branch_moves_to_its_module_and_tokens_are_gone():
    class Picks(nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    class Inverts(nn.Module):
        def forward(self, x):
            return torch.linalg.inv(x)

    model, x = nn.Sequential(Inverts(), Picks()), torch.eye(2) * 2
    tree = tree_of(model, x, decompose=True)
    assert "if " in tree[1].print_readable(False)
    for each in (x, -x):
        assert_close(tree(each), model(each))
        assert_close(tree[0](each), model[0](each))


def test_sizes_are_checked_with_their_paths():
    class Adds(nn.Module):
        def forward(self, batch):
            return batch["a"] + batch["b"], batch["c"].sum()

    n = torch.export.Dim("n", min=3, max=8)
    sizes = {"a": {0: n}, "b": {0: n}, "c": {0: 2 * n}}

    def batch(a=4, b=4, c=8, width=2):
        return {"a": randn(a, width), "b": randn(b, 2), "c": randn(c)}

    tree = tree_of(Adds(), batch(), dynamic_shapes=(sizes,))
    assert tree(batch(5, 5, 10))[0].shape == (5, 2)
    for wrong, message in [
        (batch(width=3), r"'batch\.a' must have size\(1\) 2, but has 3"),
        (batch(b=5), r"'batch\.b' must have size\(0\) 4, but has 5"),
        (batch(c=9), r"batch\.c"),
        (batch(9, 9, 18), r"batch\.c.*16.*18"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            tree(wrong)


def test_a_node_without_a_module_stack_stays_with_its_neighbours():
    model, x = nn.Sequential(nn.Sequential(nn.Tanh(), nn.Sigmoid())), randn(2)
    torch.export.save(torch.export.export(model, (x,)), "whole.pt2")
    with zipfile.ZipFile("whole.pt2") as old, zipfile.ZipFile("cut.pt2", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name.endswith("models/model.json"):
                program = json.loads(data)
                last = program["graph_module"]["graph"]["nodes"][-1]
                del last["metadata"]["nn_module_stack"]
                data = json.dumps(program)
            new.writestr(name, data)
    assert_close(wick.unflatten(wick.load("cut.pt2"))(x), model(x))
