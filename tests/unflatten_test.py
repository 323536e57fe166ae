"""A program as a tree of modules: its structure, its state and its calls."""

import collections
import copy
import inspect
import pickle
import threading

import pytest
import torch
from checks import line_of
from torch import nn, randn
from torch.testing import assert_close

import wick

Pair = collections.namedtuple("Pair", ["left", "right"])


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), nn.ReLU()

    def forward(self, x, mask=None, *, scale=1.0):
        y = self.act(self.fc(x)) * scale
        if mask is not None:
            y = y * mask
        return {"y": y.view(x.size(0), 2, 2), "mean": y.mean()}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 3)  # Declared first, called last.
        self.unused = nn.BatchNorm1d(4)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.by_name = nn.ModuleDict({"a,b": nn.Tanh()})
        self.register_buffer("shift", torch.randn(4), persistent=False)
        self.gain = torch.randn(4)

    def forward(self, pair, *, bias):
        x = pair.left + pair.right["r"] * self.gain + self.shift
        for block in self.blocks:
            x = block(x, mask=bias, scale=2.0)["y"].flatten(1)
        return {"logits": self.head(self.by_name["a,b"](x)), "rows": x.size(0)}


def net_inputs(rows=2):
    return (Pair(randn(rows, 4), {"r": randn(rows, 4)}),), {"bias": randn(4)}


def tree_of(model, *args, **kwargs):
    return wick.unflatten(wick.capture(model, args, kwargs))


@pytest.fixture
def net():
    return Net().eval()


@pytest.fixture
def tree(net):
    return wick.unflatten(wick.capture(net, *net_inputs()))


def test_it_takes_and_gives_what_the_model_does(net, tree):
    args, kwargs = net_inputs(5)
    assert_close(tree(*args, **kwargs), net(*args, **kwargs))
    assert list(inspect.signature(tree.forward).parameters) == ["pair", "bias"]


def test_it_has_the_models_hierarchy_in_the_models_order(net, tree):
    assert [name for name, _ in tree.named_modules()] == [
        name for name, _ in net.named_modules()
    ]
    assert tree.head.type_name() == "torch.nn.modules.linear.Linear"
    assert tree.get_submodule("blocks.1").type_name().endswith(".Block")
    assert tree.blocks[-1] is tree.get_submodule("blocks.1")
    assert len(tree.blocks) == 2
    assert list(tree.by_name) == ["a,b"]
    assert isinstance(tree.blocks[0].fc, wick.InterpreterModule)
    assert_close(tree.unused.running_var, net.unused.running_var)


def test_state_dicts_load_strictly_both_ways(net, tree, tmp_path):
    wick.capture(net, *net_inputs()).save(tmp_path / "net.wick")
    loaded, other = wick.unflatten(wick.load(tmp_path / "net.wick")), Net().eval()
    assert list(loaded.state_dict()) == list(net.state_dict())
    assert "shift" not in loaded.state_dict()
    loaded.load_state_dict(other.state_dict(), strict=True)
    loaded.shift, loaded.gain = other.shift, other.gain
    args, kwargs = net_inputs(3)
    assert_close(loaded(*args, **kwargs), other(*args, **kwargs))
    other.load_state_dict(tree.state_dict(), strict=True)
    assert_close(other.head.weight, net.head.weight)


def test_weights_are_attributes_that_can_be_replaced(net, tree):
    assert tree.head.weight is net.head.weight
    other = copy.deepcopy(net)
    tree.head.weight = other.head.weight = nn.Parameter(randn(3, 4))
    tree.gain = other.gain = randn(4)
    args, kwargs = net_inputs()
    assert_close(tree(*args, **kwargs), other(*args, **kwargs))
    assert not torch.equal(net.head.weight, other.head.weight)

    tree.head.weight = nn.Parameter(randn(5, 4))
    with pytest.raises(wick.Error, match=r"self.head.weight cannot be set"):
        tree(*args, **kwargs)


def test_tied_weights_stay_one_object_until_one_is_replaced(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight = model[0].weight
    model[0].bias.requires_grad_(False)
    model.register_parameter("spare", model[0].weight)
    x = randn(2, 4)
    wick.capture(model, (x,)).save(tmp_path / "tied.wick")
    tree = wick.unflatten(wick.load(tmp_path / "tied.wick"))
    assert tree[0].weight is tree[1].weight is tree.spare
    assert type(tree.spare) is nn.Parameter
    assert [p.requires_grad for p in tree.parameters()] == [True, False, True]
    tree[1].weight = model[1].weight = nn.Parameter(randn(4, 4))
    assert_close(tree(x), model(x))


def test_a_tree_trains_as_its_model_does(net, tmp_path):
    wick.capture(net, *net_inputs()).save(tmp_path / "net.wick")
    tree = wick.unflatten(wick.load(tmp_path / "net.wick"))
    tree.blocks[0].act = net.blocks[0].act = nn.GELU()
    args, kwargs = net_inputs(3)
    for each in (tree, net):
        each(*args, **kwargs)["logits"].square().sum().backward()
    assert tree.blocks[0].fc.weight.grad.abs().sum() > 0
    assert_close(
        {name: p.grad for name, p in tree.named_parameters()},
        {name: p.grad for name, p in net.named_parameters()},
    )


def test_pruning_and_parametrizations_work_on_a_tree(net, tree):
    from torch.nn.utils import parametrize, prune

    other = copy.deepcopy(net)
    tree = copy.deepcopy(tree)
    for each in (tree, other):
        prune.l1_unstructured(each.head, "weight", 0.5)
        parametrize.register_parametrization(each.blocks[0].fc, "weight", nn.Tanh())
    args, kwargs = net_inputs()
    assert_close(tree(*args, **kwargs), other(*args, **kwargs))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.total = torch.zeros(4)
        self.steps = 0

    def forward(self, x):
        self.calls += 1
        self.total = self.total + x.sum(0)
        self.steps += 1
        return x * self.calls + self.total * self.steps


class CountsTwice(nn.Module):
    def __init__(self):
        super().__init__()
        self.counter = Counter()

    def forward(self, xs):
        return self.counter(self.counter(xs[0]) + xs[1])


class CountsInALoop(CountsTwice):
    def forward(self, xs):
        x = xs[0]
        for i in range(xs[1].size(0)):
            if xs[1][i, 0] > 0:
                x = self.counter(x).tanh()
        return x


@pytest.mark.parametrize("kind", [CountsTwice, CountsInALoop])
def test_state_lives_in_the_module_that_writes_it(kind):
    model, xs = kind(), [randn(3, 4), randn(3, 4).abs()]
    tree = tree_of(model, xs)
    calls = tree.counter.calls
    for _ in range(2):
        assert_close(tree(xs), model(xs))
    assert calls is tree.counter.calls
    assert calls == model.counter.calls > 2
    assert tree.counter.steps == model.counter.steps
    assert_close(tree.counter(xs[0]), model.counter(xs[0]))
    assert_close(tree.counter.total, model.counter.total)

    tree.counter.steps = model.counter.steps = 0
    assert_close(tree(xs), model(xs))
    tree.counter, model.counter = Counter(), Counter()
    assert_close(tree(xs), model(xs))


def test_trees_and_their_copies_have_state_of_their_own():
    xs = [randn(3, 4), randn(3, 4)]
    program = wick.capture(CountsTwice(), (xs,))
    tree = wick.unflatten(program)
    tree(xs)
    twin = copy.deepcopy(tree)
    assert_close(twin(xs), tree(xs))
    twin(xs)
    assert (tree.counter.calls, twin.counter.calls) == (4, 6)
    assert program.state["counter.calls"] == 0
    with pytest.raises(TypeError, match="state_dict"):
        pickle.dumps(tree.counter)


def test_a_module_whose_state_changes_form_is_not_called_alone():
    class Cache(nn.Module):
        seen = None

        def forward(self, x):
            self.seen = x * 2 if self.seen is None else torch.cat([self.seen, x])
            return self.seen.sum(0)

    model, x = nn.Sequential(Cache(), nn.Tanh()), randn(2, 4)
    tree = tree_of(model, x)
    for _ in range(3):
        assert_close(tree(x), model(x))
    assert_close(tree[0].seen, model[0].seen)
    with pytest.raises(wick.Error, match="cannot be called alone"):
        tree[0](x)


def test_a_changed_input_is_changed_in_place():
    class Doubles(nn.Module):
        def forward(self, x):
            x.mul_(2)

    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.doubles = Doubles()

        def forward(self, x):
            self.doubles(x)
            return x + 1

    class Triples(nn.Module):
        def forward(self, x):
            x.mul_(3)

    tree, x = tree_of(Outer(), randn(2)), torch.ones(3)
    assert tree(x).tolist() == [3] * 3
    tree.doubles = Triples()
    assert tree(x).tolist() == [7] * 3
    assert x.tolist() == [6] * 3


def test_a_submodule_takes_its_arguments_in_any_way_that_python_allows(net, tree):
    x, mask = randn(7, 4), randn(4)
    want = net.blocks[1](x, mask, scale=2.0)
    assert_close(tree.blocks[1](x, mask, scale=2.0), want)
    assert_close(tree.blocks[1](scale=2.0, mask=mask, x=x), want)
    assert_close(tree.head(input=x), net.head(x))
    with pytest.raises(wick.InputError, match=r"'scale' must be 2\.0"):
        tree.blocks[1](x, mask, scale=3.0)
    with pytest.raises(wick.InputError, match=r"'x' is f64\[7, 4\]"):
        tree.blocks[1](x.double(), mask, scale=2.0)
    with pytest.raises(wick.Error, match="does not call it"):
        tree.unused(x)


def test_a_weight_from_the_parent_stays_an_argument():
    class Scales(nn.Module):
        def forward(self, x, factor):
            return x * factor

    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(Scales() for _ in range(3))
            self.register_buffer("factor", torch.tensor(2.0))

        def forward(self, x):
            self.factor += 1
            for layer in self.layers[1:]:
                x = layer(x, self.factor)
            return x

    tree = tree_of(nn.Sequential(Outer()), randn(2))
    assert tree(torch.ones(1)) == 9
    assert tree[0](torch.ones(1)) == 16
    assert tree[0].layers[2](torch.ones(1), torch.tensor(7.0)) == 7


class Repeats(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.block = nn.Linear(4, 4), Block()
        self.alias = self.block

    def forward(self, x, mask):
        first = self.block(self.stem(x))["y"].flatten(1)
        second = self.block(first)["y"].flatten(1)
        return self.alias(second, mask)["mean"]


def test_repeated_calls_pick_their_graph_by_their_arguments():
    model, x, mask = Repeats(), randn(2, 4), randn(4)
    tree = tree_of(model, x, mask)
    assert tree.alias is tree.block
    assert list(tree.state_dict()) == list(model.state_dict())
    assert tree.block.print_readable(False).count("def forward") == 2 + 1 + 1
    for args in [(x, mask), (x, mask), (x,), (x, mask), (x,)]:
        assert_close(tree.block(*args), model.block(*args))
        with pytest.raises(wick.InputError):
            tree(x[:, :3], mask)
        assert_close(tree(x, mask), model(x, mask))


def test_threads_share_no_counter():
    model, x, mask = Repeats(), randn(2, 4), randn(4)
    tree, results = tree_of(model, x, mask), []
    tree.block.register_forward_hook(lambda *_: None)

    def work():
        results.extend(tree(x, mask).item() for _ in range(50))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == pytest.approx([model(x, mask).item()] * 200)


def test_calls_that_the_arguments_do_not_tell_apart_are_refused():
    class Moody(nn.Module):
        def forward(self, x):
            return x.sin() if self.mood else x.cos()

    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Moody()

        def forward(self, x):
            self.inner.mood = True
            y = self.inner(x)
            self.inner.mood = False
            return self.inner(y)

    tree, x = tree_of(Outer(), randn(2)), randn(3)
    assert_close(tree(x), x.sin().cos())
    with pytest.raises(wick.Error, match="do not tell which is meant"):
        tree.inner(x)


def test_a_module_that_is_no_descendant_of_its_caller_keeps_its_graph():
    class Borrows(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.hidden = [layer]

        def forward(self, x):
            return self.hidden[0](x) + 1

    layer = nn.Linear(4, 4)
    model, x = nn.Sequential(layer, Borrows(layer)), randn(2, 4)
    tree = tree_of(model, x)
    seen = []
    tree[0].register_forward_hook(lambda _, args, out: seen.append(out))
    assert_close(tree(x), model(x))
    assert_close(tree[1](x), model[1](x))
    assert len(seen) == 3


class Flows(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down, self.step = (nn.Linear(4, 4) for _ in range(3))

    def forward(self, x):
        x = self.up(x) if x.sum() > 0 else self.down(x)
        for _ in range(x.size(0)):
            x = self.step(x).tanh()
        return x


def test_branches_and_loops_move_to_their_module_and_keep_its_children():
    model = nn.Sequential(Flows(), nn.Tanh())
    tree = tree_of(model, randn(2, 4))
    assert "while" in tree[0].print_readable(False)
    assert "while" not in tree.print_readable(False).partition("class Flows")[0]
    tree[0].down = model[0].down = nn.Softsign()
    turns = []
    tree[0].step.register_forward_pre_hook(lambda *_: turns.append(1))
    for x in (torch.ones(3, 4), -torch.ones(5, 4)):
        assert_close(tree(x), model(x))
    assert len(turns) == 8


def test_flatten_undoes_unflatten():
    model = nn.Sequential(Flows(), Block())
    program = wick.capture(model, (randn(2, 4),))
    outlined = program.run_passes("unflatten")
    flat = outlined.run_passes("flatten")
    assert str(outlined).count("func @") == 8
    assert str(flat).count("func @") == 1
    assert "at self.0.step" in str(flat)
    x = -randn(3, 4).abs()
    for each in (outlined, flat, outlined.run_passes("optimize"), wick.unflatten(flat)):
        assert_close(each(x), model(x))
    assert_close(wick.unflatten(outlined)[0].up(x), model[0].up(x))


def test_keywords_come_in_any_order_and_wrong_ones_are_listed():
    class Takes(nn.Module):
        def forward(self, *, a, b):
            return a - b

    tree, x = tree_of(Takes(), a=randn(2), b=randn(2)), torch.ones(2)
    assert tree(b=x, a=x * 3).tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"\['a'\].*\['a', 'b'\]"):
        tree(a=x)
    with pytest.raises(ValueError, match=r"\['a', 'b', 'c'\].*\['a', 'b'\]"):
        tree(a=x, b=x, c=x)


def test_an_adapter_takes_arguments_of_another_structure(capsys):
    class Takes(nn.Module):
        def forward(self, xs):
            return xs[0] - xs[1]

    class Reverses(torch.export.FlatArgsAdapter):
        def adapt(self, target_spec, input_spec, input_args, metadata=None, obj=None):
            self.seen = target_spec.num_leaves, input_spec.num_leaves, metadata
            return input_args[::-1]

    program = wick.capture(Takes(), ([randn(2), randn(2)],)).with_metadata(version=2)
    adapter, x = Reverses(), torch.ones(2)
    tree = wick.unflatten(program, adapter)
    assert tree([x * 3, x]).tolist() == [2, 2]
    assert capsys.readouterr().out == ""
    for _ in range(2):
        assert tree({"b": x, "a": x * 3}).tolist() == [2, 2]
    assert adapter.seen == (2, 2, {"version": 2})
    assert capsys.readouterr().out.count("Adapting") == 1
    with pytest.raises(TypeError, match="gives 0 values"):
        tree()
    with pytest.raises(TypeError, match="must be a list"):
        wick.unflatten(program)({"b": x, "a": x})


def test_inputs_are_checked_unless_that_is_turned_off():
    class Takes(nn.Module):
        def forward(self, batch, mode):
            return batch["x"] * 2 if mode == "double" else None

    tree = tree_of(Takes(), {"x": randn(2, 3)}, "double")
    for value, message in [
        (3, "'batch.x' must be a tensor"),
        (randn(2), "'batch.x' must have rank 2, but has rank 1"),
        (randn(2, 3).double(), "'batch.x' must have dtype float32, but has float64"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            tree({"x": value}, "double")
    with pytest.raises(RuntimeError, match='\'mode\' must be "double".*"half"'):
        tree({"x": randn(2, 3)}, "half")
    tree.check_input_constraints = False
    with pytest.raises(wick.GuardError, match="aten.mul"):
        tree({"x": randn(2)}, "double")


def test_an_error_names_its_module_and_its_line(tree):
    with pytest.raises(wick.InputError) as error:
        tree.blocks[0](randn(2, 4), randn(5), scale=2.0)
    assert "self.blocks.0" in str(error.value)
    with pytest.raises(wick.InputError) as error:
        tree.head(randn(2, 9))
    assert "aten.linear" in str(error.value)
    assert line_of(Net.forward, "self.head(") in str(error.value)


def test_a_change_of_mode_is_refused_where_it_matters():
    x = randn(2, 4)
    tree = tree_of(nn.Sequential(nn.Linear(4, 4)), x)
    assert_close(tree.eval()(x), tree.train()(x))
    tree = tree_of(nn.Sequential(nn.Dropout()).eval(), x).train()
    with pytest.raises(wick.Error, match=r"self\.0 hold only in eval mode"):
        tree(x)
    assert "training" not in vars(nn.Module)


def test_several_methods():
    class Codec(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(4, 4)

        def encode(self, x):
            return self.fc(x).sin()

        def decode(self, x):
            return self.fc(x.cos())

    model, x = Codec(), randn(2, 4)
    tree = wick.unflatten(wick.capture(model, methods={"encode": (x,), "decode": (x,)}))
    tree.fc = model.fc = nn.Tanh()
    assert_close(tree.decode(tree.encode(x)), model.decode(model.encode(x)))


def test_print_readable(tree, capsys):
    text = tree.blocks[0].print_readable()
    assert capsys.readouterr().out == text + "\n"
    assert text.startswith("class Block(torch.nn.Module):  # self.blocks.0\n")
    assert "= self.fc(x)" in text
    assert "torch.ops.aten.linear.default(input, self.weight, self.bias)" in text
    assert 'weight: "float32[4, 4]"' in text
    assert "y = y * mask" in text
    compile(tree.print_readable(print_output=False), "tree", "exec")
    assert capsys.readouterr().out == ""
    assert "strides [4, 1]" in tree.print_readable(False, include_stride=True)
    assert "on cpu" in tree.print_readable(False, include_device=True)
    assert "\x1b[" in tree.print_readable(False, colored=True)


def test_generated_code_gives_the_same_results():
    model = nn.Sequential(Flows(), Counter(), Block())
    tree = wick.unflatten(wick.capture(model, (randn(2, 4),)), generate_code=True)
    tree[0].up = model[0].up = nn.Softsign()
    for x in (torch.ones(3, 4), -torch.ones(5, 4)):
        assert_close(tree(x), model(x))
        assert_close(tree[2](x), model[2](x))
    assert tree[1].steps == 2


def test_a_changed_tree_can_be_captured_again(tmp_path):
    model = nn.Sequential(Flows(), Counter(), Block())
    tree = tree_of(model, randn(2, 4))
    tree[0].up = model[0].up = nn.Sequential(nn.Linear(4, 9), nn.Linear(9, 4))
    wick.capture(tree, (randn(2, 4),)).save(tmp_path / "changed.wick")
    program = wick.load(tmp_path / "changed.wick")
    assert "at self.2.fc" in str(program)
    for x in (torch.ones(3, 4), -torch.ones(5, 4)):
        assert_close(program(x), model(x))


def test_fx_and_export_trace_a_tree():
    model, x = nn.Sequential(nn.Linear(4, 4), Block()), randn(5, 4)
    tree = tree_of(model, randn(2, 4))
    assert_close(torch.fx.symbolic_trace(tree)(x), model(x))
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    exported = torch.export.export(tree, (randn(2, 4),), dynamic_shapes=shapes)
    assert_close(exported.module()(x), model(x))
    assert_close(torch.compile(tree, backend="eager")(x), model(x))


def test_what_has_no_tree_is_refused(net):
    with pytest.raises(TypeError, match=r"takes a wick\.Program"):
        wick.unflatten(net)
    program = wick.capture(nn.Linear(2, 2), (randn(2),), specialize=False)
    with pytest.raises(wick.Error, match="specialize=True"):
        wick.unflatten(program)
