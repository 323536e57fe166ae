"""to_fx and to_exported against eager."""

import collections
import copy
import dataclasses
import enum
import io
import os
import pickle
import subprocess
import sys

import pytest
import random_control_flow
import torch
import torch.nn.functional as F
from checks import assert_acts_as, assert_same, line_of, module_of, randn
from torch import nn

import wick

higher_order = torch.ops.higher_order


def through_a_file(model, *example, **options):
    wick.capture(model, *example, **options).save("model.wick")
    return wick.load("model.wick")


def saved_and_loaded(exported):
    file = io.BytesIO()
    torch.export.save(exported, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


WAYS = {
    "fx": lambda program, **options: program.to_fx(**options),
    "exported": lambda program, **options: program.to_exported(**options).module(),
}
both_ways = pytest.mark.parametrize("convert", WAYS.values(), ids=WAYS)


def check(convert, model, *calls):
    """On a twin, as the model may have state."""
    converted = convert(through_a_file(model, copy.deepcopy(calls[0])))
    for args in calls:
        assert_acts_as(converted, model, *args)
    return converted


def targets_of(module):
    graphs = [m.graph for m in module.modules() if isinstance(m, torch.fx.GraphModule)]
    return [node.target for graph in graphs for node in graph.nodes]


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        x = self.up(x)
        if x.sum() > 0:
            return self.down(x).relu()
        return x


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(7, 4)

    def forward(self, x):
        state, states = x.new_zeros(x.size(0), 4), []
        for t in range(x.size(1)):
            state = self.cell(torch.cat([x[:, t], state], 1)).tanh()
            states.append(state)
        return torch.stack(states, 1)


class Greedy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(6, 5), nn.Linear(5, 6)

    def forward(self, tokens):
        for _ in range(5):
            following = self.head(self.embed(tokens).sum(1)).argmax(-1, keepdim=True)
            tokens = torch.cat([tokens, following], 1)
            if tokens.sum() > 12:
                break
        return tokens


def halving(x):
    while x.abs().max() > 1:
        x = x / 2
    return x


def filling(x):
    table = torch.zeros_like(x)
    for row in range(x.size(0)):
        if x[row].sum() > 0:
            table[row] = x[row] * row
    return table


def either_sign(*shapes):
    return [(sign * 9 * torch.rand(s),) for s in shapes for sign in (1, -1)]


LOWERABLE = {
    "branch": lambda: (Gated(), either_sign((3, 4), (5, 4))),
    "while": lambda: (module_of(halving), either_sign((3, 4), (2, 7))),
    "list": lambda: (Recurrent(), randn((2, 3, 3), (4, 6, 3))),
    "writes": lambda: (module_of(filling), randn((4, 3), (7, 2))),
    "growth": lambda: (Greedy(), [(torch.tensor([x, x]),) for x in ([0, 1], [5] * 3)]),
}
lowerable = pytest.mark.parametrize("build", LOWERABLE.values(), ids=LOWERABLE)


@both_ways
def test_branches_and_loops_are_higher_order_operators(convert):
    gated = check(convert, Gated(), *either_sign((3, 4), (1, 4), (0, 4)))
    assert higher_order.cond in targets_of(gated)
    recurrent = check(convert, Recurrent(), *randn((2, 3, 3), (1, 1, 3), (3, 9, 3)))
    assert higher_order.while_loop in targets_of(recurrent)


@both_ways
def test_sizes_of_zero_and_one_and_equal_sizes_are_not_assumed(convert):
    def forward(a, b):
        if a.size(0) == 1:
            return a - b
        return a + b if a.size(0) == b.size(0) else a * b

    sizes = [(3, 3), (1, 3), (3, 1), (0, 0), (0, 1), (1, 1)]
    calls = [(torch.randn(m), torch.randn(n)) for m, n in sizes]
    check(convert, module_of(forward), *calls)


def test_a_pickle_runs_without_wick():
    def forward(self, x):
        total = torch.zeros(4)
        total += self.gated(self.recurrent(x)).sum((0, 1))
        return {"total": total + torch.rand(4)}

    model = module_of(forward, recurrent=Recurrent(), gated=Gated())
    module = wick.capture(model, torch.randn(2, 3, 3)).to_fx()
    x = torch.randn(1, 5, 3)
    torch.manual_seed(1)
    torch.save((module, x, [model(x), model(x)]), "module.pt")
    script = """if True:
        import sys, torch
        sys.modules["wick"] = None
        module, x, expected = torch.load("module.pt", weights_only=False)
        torch.manual_seed(1)
        torch.testing.assert_close([module(x), module(x)], expected)
    """
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ)


def test_weights_are_shared_under_the_models_keys():
    model = module_of(
        lambda self, x: self.norm(self.b(self.a(x))) * self.scale + torch.tensor(2.0),
        a=nn.Linear(4, 4),
        b=nn.Linear(4, 4),
        unused=nn.Linear(2, 2).requires_grad_(False),
        norm=nn.BatchNorm1d(4),
    )
    model.b.weight = model.a.weight
    model.register_buffer("scale", torch.ones(4), persistent=False)
    program = wick.capture(model, torch.randn(3, 4))
    module = program.to_fx()
    assert list(module.state_dict()) == list(model.state_dict())
    assert module.a.weight is module.b.weight
    assert module.a.weight.data_ptr() == model.a.weight.data_ptr()
    assert module.a.weight.requires_grad
    assert not module.unused.weight.requires_grad
    assert program.to_exported().state_dict.keys() == model.state_dict().keys()

    loaded = through_a_file(model, torch.randn(3, 4)).to_fx()
    nn.init.normal_(model.a.weight)
    loaded.load_state_dict(model.state_dict())
    assert_acts_as(loaded, model, torch.randn(2, 4))


def test_a_child_may_be_named_as_an_attribute_of_graph_modules():
    model = module_of(lambda self, x: self.graph(x), graph=nn.Linear(4, 2))
    check(WAYS["fx"], model, *randn((3, 4)))


def test_nodes_know_their_module_and_line():
    program = through_a_file(nn.Sequential(Gated()), torch.randn(3, 4))
    for module in (program.to_fx(), program.to_exported().graph_module):
        (node,) = module.true_graph_0.graph.find_nodes(
            op="call_function", target=torch.ops.aten.linear.default
        )
        paths, classes = zip(*node.meta["nn_module_stack"].values(), strict=True)
        assert paths == ("", "0", "0.down")
        assert classes[-1] == "torch.nn.modules.linear.Linear"
        assert "return self.down(x).relu()" in node.meta["stack_trace"]


@both_ways
def test_a_raise_keeps_its_message(convert):
    def forward(x):
        for row in x:
            if row.min() < 0:
                raise ValueError("rows must not be negative")
        return x + 1

    converted = check(convert, module_of(forward), (torch.rand(3, 2),))
    with pytest.raises(RuntimeError, match="ValueError: rows must not be neg") as error:
        converted(torch.tensor([[1.0], [-1.0]]))
    assert line_of(forward, "raise") in str(error.value)
    assert not set('"\n') & set(str(error.value))  # Inductor would not escape them.


def test_a_check_in_a_loop_survives_lowering():
    def forward(x):
        for row in x:
            assert row.sum() > 0, "too small"
        return x + 1

    exported = wick.capture(module_of(forward), torch.rand(3, 2)).to_exported()
    with pytest.raises(RuntimeError, match="too small"):
        exported.run_decompositions().module()(-torch.rand(3, 2))


@both_ways
def test_a_guard_keeps_its_message(convert):
    def forward(x):
        first, second = x.split(2)
        return first.sum() - second.sum()

    converted = check(convert, module_of(forward), *randn((4,), (3,)))
    with pytest.raises(RuntimeError, match="another path") as error:
        converted(torch.randn(6))
    assert line_of(forward, "split") in str(error.value)


@both_ways
def test_ranks_and_dtypes_are_checked(convert):
    def forward(x):
        x = x.squeeze(0)
        return x * x.dim() if x.is_floating_point() else -x

    converted = check(convert, module_of(forward), *randn((1, 3), (1, 1), (2, 3)))
    for bad in (torch.randn(3), torch.randn(1, 2, 3), torch.ones(1, 3).long()):
        with pytest.raises((RuntimeError, IndexError)):
            converted(bad)


@both_ways
def test_numbers_are_inputs(convert):
    def forward(x, steps, rate, flip):
        for step in range(steps):
            x = x * rate + (step - 2) // 3
        return -x if flip else x, abs(rate) ** 0.5, round(rate * 3), steps > 2

    x = torch.randn(3)
    calls = (x, 2, 0.1, True), (x, 0, -2.5, False), (x, 5, 1e-9, True)
    check(convert, module_of(forward), *calls)


def test_number_inputs_survive_saving():
    model = module_of(lambda x, rate, flip: x * rate if flip else x + rate)
    exported = wick.capture(model, (torch.randn(2), 0.5, True)).to_exported()
    module = saved_and_loaded(exported).module()
    assert_acts_as(module, model, torch.randn(3), 0.1, False)
    assert_same(module(torch.ones(1), torch.tensor(3.0), True), torch.tensor([3.0]))


Pair = collections.namedtuple("Pair", "left right")


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2


@dataclasses.dataclass(frozen=True)
class Summary:
    total: torch.Tensor
    mode: Mode


def test_fx_takes_and_gives_the_models_structures():
    def forward(pair, *more, mode, bias=None, scale=2, **options):
        total = (pair.left + pair.right["x"] + more[0]) * scale + options["shift"]
        return [Summary(total, mode), Pair(total, "text"), None]

    model, x = module_of(forward), torch.randn(3)
    args, kwargs = (
        (Pair(x, {"x": x + 1}), x * 2),
        {"mode": Mode.FAST, "scale": 3, "shift": x},
    )
    module = through_a_file(model, args, kwargs).to_fx()
    for more in ({}, {"scale": 5}, {"bias": None}):
        ours, eager = module(*args, **kwargs | more), model(*args, **kwargs | more)
        assert list(map(type, ours)) == list(map(type, eager))
        assert_same(ours[0].total, eager[0].total)
        assert (ours[0].mode, ours[1].right) == (Mode.FAST, "text")
    for bad in ({"mode": Mode.SLOW}, {"bias": x}, {"other": x}):
        with pytest.raises(AssertionError, match="as in the example"):
            module(*args, **kwargs | bad)


def test_exported_takes_arguments_as_the_example_did():
    def forward(x, y, mask=None, scale=2):
        return {"sum": (x["a"] + y) * scale, "none": mask}

    model, x = module_of(forward), torch.randn(3)
    program = through_a_file(model, ({"a": x},), {"y": x + 1, "mask": None})
    module = program.to_exported().module()
    assert_acts_as(module, model, {"a": x[:1]}, mask=None, y=x)
    with pytest.raises(AssertionError, match="mask is None"):
        module({"a": x}, y=x, mask=x)
    module = program.to_exported(({"a": x}, x, None, 2)).module()
    assert_acts_as(module, model, {"a": x}, x * 3, None, 2)


class Cache:
    def __init__(self, keys):
        self.keys = keys


def test_fx_changes_arguments_and_exported_says_that_it_cannot():
    def forward(x, cache, log):
        cache.keys = torch.cat([cache.keys, x])
        log["last"] = x + 1
        return cache.keys.sum()

    x = torch.randn(2)
    program = wick.capture(module_of(forward), (x, Cache(x + 1), {}))
    cache, log = Cache(torch.ones(3)), {}
    assert_same(program.to_fx()(x, cache, log), 3 + x.sum())
    assert_same((cache.keys[3:], log), (x, {"last": x + 1}))
    with pytest.raises(wick.CaptureError, match=r"(?s)cannot change.*use to_fx"):
        program.to_exported()


def detect(images):
    return [{"hits": (x > 0).nonzero(), "count": len(x)} for x in images]


def test_fx_takes_and_gives_lists_of_any_length():
    calls = [([torch.randn(n, n + 1) for n in ns],) for ns in ([2, 3], [], [4, 0, 1])]
    check(WAYS["fx"], module_of(detect), *calls)


def test_exported_fixes_a_list_by_the_example():
    model, images = module_of(detect), [torch.randn(2, 3), torch.randn(4, 1)]
    program = wick.capture(model, (images,))
    with pytest.raises(wick.CaptureError, match=r"(?s)any length.*an example") as error:
        program.to_exported()
    assert line_of(detect, "def")[:-1] in str(error.value)
    module = program.to_exported((images,)).module()
    assert_acts_as(module, model, [torch.randn(5, 5), torch.randn(1, 2)])


def test_a_result_that_may_be_none():
    model = module_of(lambda x: (x, x * 2 if x.sum() > 0 else None))
    positive, negative = either_sign((3,))
    check(WAYS["fx"], model, positive, negative)
    module = wick.capture(model, positive).to_exported(negative).module()
    assert_acts_as(module, model, *negative)
    with pytest.raises(RuntimeError, match="another structure"):
        module(*positive)


@both_ways
@pytest.mark.parametrize(
    "finish",
    [
        lambda rows: torch.cat(rows, 1),
        lambda rows: torch.cat(rows[::-1][1:] + rows[:1], -1),
        lambda rows: rows[-1] + rows[len(rows) // 2].sum(),
        lambda rows: torch.stack([row.sum(1) for row in rows], -1),
        lambda rows: nn.utils.rnn.pad_sequence([r.t() for r in rows], False, -1.0),
        lambda rows: torch.tensor([row.size(1) for row in rows]),
    ],
)
def test_lists_of_tensors_that_differ_in_size(convert, finish):
    def forward(x):
        return finish([piece[:, piece[0] > 0] for piece in x.split(3, 1)])

    check(convert, module_of(forward), *randn((2, 7), (1, 1), (3, 12)))


def test_a_list_whose_items_are_written_later_is_refused():
    def forward(x):
        kept, total = [], x[0].clone()
        for row in x:
            kept.append(total)
            total += row
        return torch.stack(kept)

    program = wick.capture(module_of(forward), torch.randn(3, 2))
    with pytest.raises(wick.CaptureError, match=r"(?s)to_pytorch_test.py.*clone\(\)"):
        program.to_fx()


@both_ways
def test_writes_reach_whatever_a_branch_or_a_loop_hands_on(convert):
    def forward(x, y):
        kept = x * 1
        picked = kept if y.sum() > 0 else kept * 2
        picked += 1
        last = x
        while last.abs().max() > 3:
            last *= 0.5
            last = last - 0.1
        last[0] = 0
        return kept, picked, last

    signs = torch.ones(1), -torch.ones(1)
    calls = [(torch.full((3,), size), y) for size in (20.0, 1.0) for y in signs]
    check(convert, module_of(forward), *calls)


@both_ways
def test_one_tensor_may_be_passed_twice(convert):
    def forward(x, y):
        if x.sum() > 0:
            x += 1
            return y * 2
        return y

    model, x = module_of(forward), torch.ones(2)
    assert_acts_as(check(convert, model, (x, x + 1)), model, x, x)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))
        self.register_buffer("previous", torch.zeros(2))
        self.calls, self.rows, self.history = 0, None, []

    def forward(self, x):
        self.calls += 1
        self.total += x.sum(0)
        before, self.previous = self.previous, x.mean(0)
        self.rows = x if self.rows is None else torch.cat([self.rows, x])
        self.history.append(x[:, 0])
        return self.total * self.calls, before, self.rows, torch.cat(self.history)

    def peek(self, scale):
        return self.total * scale


@both_ways
def test_state_is_kept_in_buffers(convert):
    model = Remembering()
    converted = check(convert, model, *randn((3, 2), (1, 2), (4, 2)))
    assert_same(converted.state_dict(), model.state_dict())


@both_ways
def test_any_method_can_be_converted(convert):
    model = Remembering()
    model.total += 2
    program = wick.capture(model, torch.randn(3, 2), methods={"peek": (1.5,)})
    assert_same(convert(program, method="peek")(3.0), torch.full((2,), 6.0))
    with pytest.raises(AttributeError, match="forward, peek"):
        convert(program, method="poke")


@both_ways
@pytest.mark.parametrize("pipeline", ["optimize", "unflatten"])
def test_programs_after_passes(convert, pipeline):
    def forward(self, x):
        x = F.relu6(self.norm(self.conv(x)) + x).mean((2, 3))
        return F.gelu(self.head(self.gated(x)), approximate="tanh")

    model = module_of(
        forward,
        conv=nn.Conv2d(4, 4, 3, padding=1),
        norm=nn.BatchNorm2d(4),
        gated=Gated(),
        head=nn.Linear(4, 3),
    )
    program = wick.capture(model, torch.randn(2, 4, 5, 5)).run_passes(pipeline)
    assert ("wick.convolution" if pipeline == "optimize" else "call @") in str(program)
    assert_acts_as(convert(program), model, torch.randn(1, 4, 3, 6))


def gradients_of(module, x):
    x = x.clone().requires_grad_()
    inputs = [x, *module.parameters()]
    return torch.autograd.grad(module(x).sum(), inputs, materialize_grads=True)


@both_ways
def test_modes_and_gradients_are_kept(convert):
    def forward(self, x):
        with torch.no_grad():
            scale = self.gated.up(x).abs()
        with torch.autocast("cpu", torch.bfloat16):
            rough = self.gated.down(x)
        assert rough.dtype == torch.bfloat16
        return self.gated(x) * scale + rough

    model = module_of(forward, gated=Gated())
    converted = check(convert, model, *randn((3, 4)))
    for (x,) in either_sign((2, 4)):
        assert_same(gradients_of(converted, x), gradients_of(model, x))


def test_a_side_is_not_tried_on_sizes_that_it_does_not_take():
    model = module_of(
        lambda self, x: self.linear(x) if x.size(1) == 4 else x, linear=nn.Linear(4, 4)
    )
    x = torch.randn(2, 3)
    assert_same(wick.capture(model, torch.randn(2, 4)).to_fx()(x), x)


class Rounded(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return (x > 0).float()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


@both_ways
@pytest.mark.parametrize("step", [halving, Rounded.apply], ids=["loop", "custom"])
def test_backward_fails_where_it_would_differ(convert, step):
    model = module_of(lambda x: step(x) + x)
    x = torch.tensor([0.5, -9.0], requires_grad=True)
    result = convert(wick.capture(model, x.detach()))(x)
    assert_same(result, model(x))
    with pytest.raises(RuntimeError, match="not implemented"):
        result.sum().backward()


def test_seeding_is_kept_in_fx_and_refused_in_exported():
    def forward(x):
        torch.manual_seed(3)
        return x + torch.rand_like(x)

    model = module_of(forward)
    check(WAYS["fx"], model, *randn((3,), (2,)))
    with pytest.raises(wick.CaptureError, match="to_fx") as error:
        wick.capture(model, torch.randn(3)).to_exported()
    assert line_of(forward, "manual_seed") in str(error.value)


def test_a_python_call_is_refused():
    def doubled(x):
        return torch.from_numpy(x.numpy() * 2)

    model = module_of(lambda x: doubled(x) + 1)
    program = wick.capture(model, torch.randn(3), leaves=[doubled])
    with pytest.raises(wick.CaptureError, match="custom operator"):
        program.to_fx()


@lowerable
def test_exported_survives_saving_and_lowering(build):
    model, calls = build()
    exported = through_a_file(model, calls[0]).to_exported()
    loaded = saved_and_loaded(exported)
    for each in (loaded.module(), exported.run_decompositions().module()):
        for args in calls:
            assert_acts_as(each, model, *args)
    assert_acts_as(loaded.run_decompositions().module(), model, *calls[-1])


def test_sizes_that_suit_the_model_are_made_up():
    def forward(self, image, extra):
        assert image.shape[-2:] == (20, 28), "wrong size"
        return self.head(torch.cat([self.conv(image).flatten(1), extra], 1))

    model = module_of(forward, conv=nn.Conv2d(5, 2, 9, 4), head=nn.Linear(37, 1))
    program = through_a_file(model, (torch.randn(1, 5, 20, 28), torch.randn(1, 7)))
    args, _ = program.to_exported().example_inputs
    assert [x.shape[1:] for x in args] == [(5, 20, 28), (7,)]


def test_what_lowering_assumes_is_checked():
    model = module_of(lambda x: x[:4].flip(0) * x[:4].size(0))
    exported = wick.capture(model, torch.randn(2)).to_exported(torch.randn(9))
    lowered = exported.run_decompositions().module()
    for size in (12, 4, 3, 1, 0):
        try:
            assert_same(lowered(torch.ones(size)), model(torch.ones(size)))
        except AssertionError as error:
            assert size < 12
            assert "Guard failed" in str(error)


@lowerable
def test_onnx(build):
    model, calls = build()
    exported = through_a_file(model, calls[0]).to_exported()
    onnx = torch.onnx.export(exported, verbose=False)
    assert {"If", "Loop"} & {node.op_type for node in onnx.model.graph}
    for (x,) in calls:
        for sample in (x, x[:1]):
            assert_same(onnx(sample)[0], model(sample).detach())


@pytest.mark.parametrize("seed", range(12))
def test_random_control_flow(seed):
    verdict, details = random_control_flow.judge_in_pytorch(seed)
    assert verdict != "DIFFERENT", details


def test_a_module_can_be_copied_and_exported():
    model, calls = Gated(), either_sign((3, 4))
    module = wick.capture(model, calls[0]).to_fx()
    exported = torch.export.export(module, calls[0]).module()
    copied = pickle.loads(pickle.dumps(copy.deepcopy(module)))
    for args in calls:
        assert_acts_as(exported, model, *args)
        assert_acts_as(copied, model, *args)
