"""What programs from torch.export's files compute."""

import collections
import dataclasses
import math
import re

import pytest
import torch
import torchvision
from checks import assert_acts_as, assert_same, line_of, module_of, randn
from torch import nn
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops.hints_wrap import hints_wrapper
from torch._higher_order_ops.out_dtype import out_dtype
from torch.export import Dim
from torch.utils import _pytree as pytree

import wick

ROWS = {0: Dim.DYNAMIC}
both_forms = pytest.mark.parametrize("decompose", [False, True])


def imported(model, args, kwargs=None, *, decompose=False, **options):
    exported = torch.export.export(model, args, kwargs, **options)
    if decompose:
        exported = exported.run_decompositions()
    torch.export.save(exported, "m.pt2")
    return wick.load("m.pt2")


def check(model, example, *others, **options):
    """Checks all calls: as imported, and after `optimize` and a .wick file."""
    program = imported(model, example, **options)
    program.run_passes("optimize").save("fast.wick")
    fast = wick.load("fast.wick")
    for args in (example, *others):
        assert_acts_as(program, model, *args)
        assert_acts_as(fast, model, *args)
    return program


def check_rows(function, **options):
    calls = randn((3, 4), (5, 4), (2, 4))
    return check(module_of(function), *calls, dynamic_shapes=(ROWS,), **options)


@both_forms
def test_layers(decompose):
    model = nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LayerNorm(4), nn.Linear(4, 2)),
    )
    model(torch.randn(2, 3, 8, 8))
    calls = randn((2, 3, 8, 8), (1, 3, 8, 8), (4, 3, 8, 8))
    program = check(model.eval(), *calls, dynamic_shapes=(ROWS,), decompose=decompose)
    assert program.state == {}
    assert "batch_norm" not in str(program.run_passes("optimize")).split("calls {")[0]


@both_forms
def test_kinds_of_arguments(decompose):
    def forward(x):
        counts = (x * 9).to(torch.int32)
        return (
            counts + 2.5,
            x.masked_fill(x > 0, -math.inf).clamp(max=math.inf),
            torch.full((2,), math.nan, dtype=torch.bfloat16),
            x[:, torch.tensor([2, 0])][:, 1:],
            x[None, None].contiguous(memory_format=torch.channels_last),
            x * 2j,
            nn.functional.gelu(x, approximate="tanh"),
            x.split([1, 3], dim=1),
            x.max(1).indices,
            torch.linalg.inv(x.t() @ x + torch.eye(4)),
        )

    check_rows(forward, decompose=decompose)


@both_forms
def test_arithmetic_on_sizes(decompose):
    def forward(x):
        n = x.shape[0]
        whole = (1 - n) // 2, -n % 3, n**2, n & 6, n | 8, n << 2, n >> 1, x.numel()
        real = n / 2, torch.sym_sqrt(n), torch.sym_float(n) ** 0.5
        picks = torch.sym_max(n, 4), torch.sym_min(n, 4), math.trunc(n / 2)
        choice = torch.sym_ite((n > 2) & (n < 5), n, n * 7)
        return [x + number for number in (*whole, *real, *picks, choice)], n

    check_rows(forward, decompose=decompose)


@both_forms
def test_sizes_from_data(decompose):
    def forward(x):
        count = (x > 0).sum().item()
        return x[x > 0], torch.ones(count), x.sum().item()

    check_rows(forward, decompose=decompose)


def test_checks_on_data_outlast_passes():
    def forward(x):
        found = x.nonzero()
        torch._check(found.shape[0] == 2)
        return found + 1

    program = imported(module_of(forward), (torch.tensor([1, 0, 1]),))
    for each in (program, program.run_passes("optimize")):
        assert each(torch.tensor([0, 1, 1])).tolist() == [[2], [3]]
        with pytest.raises(wick.GuardError, match=r"pt2_test\.py"):
            each(torch.tensor([1, 1, 1]))


def test_a_squeeze_may_lose_the_batch():
    model = module_of(
        lambda self, x: self.fc(x).squeeze().sigmoid(), fc=nn.Linear(4, 1)
    )
    check(model, *randn((3, 4), (1, 4)), dynamic_shapes=(ROWS,))


def test_ranges():
    sizes = ({0: Dim("rows", max=8), 1: Dim("columns", min=3)},)
    model = module_of(lambda x: x.sum(0))
    program = check(model, *randn((4, 4), (1, 3), (8, 9)), dynamic_shapes=sizes)
    for each in (program, program.run_passes("optimize")):
        with pytest.raises(wick.GuardError, match=r"is 12 now.*x.size\(0\) <= 8"):
            each(torch.ones(12, 4))
        with pytest.raises(wick.GuardError, match=r"is 2 now.*x.size\(1\) >= 3"):
            each(torch.ones(4, 2))


def test_equal_and_derived_sizes():
    n = Dim("n", max=50)
    model = module_of(lambda x, y, z: x[1:].view(-1, 2).sum(1) + y[::3] + z[::3])
    sizes = {0: 2 * n + 1}, {0: 3 * n}, {0: 3 * n}

    def call(*lengths):
        return tuple(map(torch.randn, lengths))

    program = check(model, call(9, 12, 12), call(13, 18, 18), dynamic_shapes=sizes)
    for each in (program, program.run_passes("optimize")):
        for name, lengths in ("x", (8, 12, 12)), ("y", (9, 11, 12)), ("z", (9, 12, 3)):
            with pytest.raises(wick.GuardError, match=rf"{name}.size\(0\)"):
                each(*call(*lengths))


@pytest.mark.parametrize("strict", [False, True])
def test_guards_keep_a_branch_on_a_size(strict):
    def forward(batch, n, *, bias):
        x = batch["xs"][1]
        return x + 1 if (x.shape[0] + bias.shape[0] + n) % 4 == 0 else x - 1

    def call(rows, n):
        return ({"xs": [torch.ones(1), torch.ones(rows)]}, n), {"bias": torch.ones(3)}

    auto = {0: Dim.AUTO}
    sizes = {"batch": {"xs": [None, auto]}, "n": Dim.DYNAMIC, "bias": auto}
    model = module_of(forward)
    program = imported(model, *call(6, 3), dynamic_shapes=sizes, strict=strict)
    for each in (program, program.run_passes("optimize")):
        args, kwargs = call(10, 3) if strict else call(4, 5)
        assert_same(each(*args, **kwargs), model(*args, **kwargs))
        args, kwargs = call(5, 3)
        with pytest.raises(wick.GuardError, match=r"batch.xs.1.size\(0\)"):
            each(*args, **kwargs)


@pytest.mark.parametrize("part", [slice(None), slice(4)])
def test_an_example_that_is_a_view(part):
    model = module_of(lambda x: x.reshape(-1).view(-1, 2) + 1)
    example = (torch.randn(8, 6)[1:5, part],)
    check(model, example, *randn((6, 8)), dynamic_shapes=({0: Dim.AUTO, 1: Dim.AUTO},))


Pair = collections.namedtuple("Pair", "first second")
pytree._register_namedtuple(Pair, serialized_type_name=f"{__name__}.Pair")


@dataclasses.dataclass
class Batch:
    x: torch.Tensor
    mask: torch.Tensor | None = None


torch.export.register_dataclass(Batch, serialized_type_name=f"{__name__}.Batch")


def test_nesting_keywords_and_constants():
    def forward(batch, pair, *rest, mode, scale, **extra):
        y = batch.x * scale + pair.first + rest[0] + extra["shift"]["by"]
        return Batch(y), Pair(y, pair.second), {1: None, "mode": mode, "x": batch.x}

    x = torch.randn(2)
    args = Batch(x), Pair(x + 1, 7), x + 2
    kwargs = {"mode": "fast", "scale": 0.5, "shift": {"by": x + 3}}
    program = imported(module_of(forward), args, kwargs)
    assert list(program.inputs) == ["batch.x", "pair.first", "rest_0", "shift.by"]
    ours = program(*args, **dict(reversed(kwargs.items())))
    assert repr(ours) == repr(forward(*args, **kwargs))
    with pytest.raises(wick.InputError, match=r"'scale' must be 0\.5"):
        program(*args, **kwargs | {"scale": 2.0})
    with pytest.raises(ValueError, match="missing the argument 'mode'"):
        program(*args, scale=0.5, shift={"by": x})


@both_forms
def test_cond(decompose):
    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: self.fc(x) * x.shape[0], torch.cos, (x,))
        return torch.cond(x.shape[0] > 3, lambda: y[y > 0], lambda: y.flatten() + 1)

    calls = [(torch.rand(rows, 4) * sign,) for rows in (3, 5) for sign in (1, -1)]
    model = module_of(forward, fc=nn.Linear(4, 4))
    check(model, *calls, dynamic_shapes=(ROWS,), decompose=decompose)


def halve(x):
    return while_loop(
        lambda turns, y: y.abs().max() > 1,
        lambda turns, y: (turns + 1, y / 2 + x.mean() * 0.01),
        (torch.tensor(0), x * 3),
    )


def running(x):
    return scan(lambda total, row: (total + row, total * row), x.new_ones(4), x)


def each_row(x):
    return map_rows(lambda row, other: (row + other.sum(), row.max()), x, x + 1)


def nested_vmap(x):
    def column(y):
        return torch.vmap(lambda z: z * y.sum() + x.mean())(y), y.dot(y)

    return torch.vmap(column, in_dims=1)(x)


def hinted(x):
    return hints_wrapper(lambda y: y.sin(), (x,), {}, hints={"unroll": True})


def widened(x):
    small = (x * 20).to(torch.int8)
    return out_dtype(torch.ops.aten.mul.Tensor, torch.int32, small, small)


@both_forms
@pytest.mark.parametrize(
    "function", [halve, running, each_row, nested_vmap, hinted, widened]
)
def test_higher_order_operators(function, decompose):
    check_rows(function, decompose=decompose)


def test_associative_scan():
    def generic(x):
        return associative_scan(torch.add, x, 0, combine_mode="generic")

    def pointwise(x):
        return torch.ops.higher_order.associative_scan(lambda a, b: [a * b], [x], ())

    x = torch.randn(5, 4)
    assert_same(imported(module_of(generic), (x,))(x), x.cumsum(0))
    assert_same(imported(module_of(pointwise), (x,))(x)[0], x.cumprod(0))


def test_a_region_that_is_called_twice():
    @torch.compiler.nested_compile_region
    def block(x):
        return x.sin() * 2

    program = check(module_of(lambda x: block(block(x))), *randn(3), strict=True)
    assert str(program).count("aten.sin") == 2


@both_forms
def test_modes(decompose):
    def forward(self, x):
        with torch.no_grad():
            y = self.fc(x)
        with torch.autocast("cpu", torch.bfloat16):
            low = self.fc(y)
            with torch.autocast("cpu", enabled=False):
                return low, self.fc(x)

    model = module_of(forward, fc=nn.Linear(4, 4))
    text = str(check(model, *randn((2, 4)), decompose=decompose))
    if not decompose:
        modes = re.findall(r"aten.linear.default\(.*?\) (\S*)", text)
        assert modes == ["no_grad", "autocast(bf16)", ""]


@both_forms
def test_print(decompose, capfd):
    def forward(x):
        torch._higher_order_ops.print("{} {{rows}}: {total:.1f}", 2, total=x.sum())
        return x + 1

    program = imported(module_of(forward), (torch.ones(2),), decompose=decompose)
    capfd.readouterr()
    program.run_passes("optimize")(torch.tensor([1.0, 2.5]))
    assert capfd.readouterr().out == "2 {rows}: 3.5\n"


@torch.library.custom_op("pt2_test::bump", mutates_args=("first", "others"))
def bump(first: torch.Tensor, others: list[torch.Tensor], by: int) -> torch.Tensor:
    for tensor in (first, *others):
        tensor += by
    return first * 2


bump.register_fake(lambda first, others, by: torch.empty_like(first))


@both_forms
def test_a_custom_operator_that_writes(decompose):
    def forward(x):
        y, z = x + 1, x + 2
        return bump(y[1:], [z.t(), y[0]], 2), y, z

    check(module_of(forward), *randn((3, 4)), decompose=decompose)


def test_a_custom_operator_makes_no_state_of_its_weights():
    def forward(self, x):
        return torchvision.ops.roi_align(x, self.boxes, 2)

    model = module_of(forward, boxes=nn.Buffer(torch.tensor([[0.0, 0, 0, 3, 3]])))
    assert check(model, *randn((1, 2, 5, 5))).state == {}


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)
        self.calls = nn.Buffer(torch.zeros(()))
        self.ring = nn.Buffer(torch.zeros(3, 4), persistent=False)
        self.last = nn.Buffer(torch.zeros(2, 4))
        self.fixed = nn.Buffer(torch.ones(4))

    def forward(self, x, seen):
        self.calls += 1
        self.ring[1].add_(x[0])
        y = (self.norm(x) + self.last).type_as(self.fixed)
        y += self.ring.sum(0) * self.calls
        self.last.copy_(x)
        seen[0] += 1
        return y


@both_forms
@torch.no_grad()
def test_writes(decompose):
    example = torch.randn(2, 4), torch.zeros(2)
    program = imported(Stateful(), example, decompose=decompose)
    assert set(program.state) == {"calls", "ring", "last"} | {
        f"norm.{name}" for name, _ in nn.BatchNorm1d(4).named_buffers()
    }
    assert ('write "calls"' in str(program)) == decompose
    for each in (program, program.run_passes("optimize"), program.new_instance()):
        model, x, seen = Stateful(), torch.empty(2, 4), torch.zeros(2)
        for _ in range(3):
            assert_same(each(x.normal_(), seen), model(x, torch.zeros(2)))
        assert seen.tolist() == [3, 0]
        assert_same(each.state["norm.running_var"], model.norm.running_var)


def test_a_write_shows_in_a_buffer_that_is_a_view():
    def forward(self, x):
        self.row.add_(x)
        return self.table.sum()

    table = torch.zeros(3, 2)
    model = module_of(forward, table=nn.Buffer(table), row=nn.Buffer(table[1]))
    program = imported(model, (torch.zeros(2),))
    assert [program(torch.ones(2)).item() for _ in range(2)] == [2, 4]


def test_tied_weights_and_views():
    def forward(self, x):
        parts = self.whole.sum(), self.part.sum(), self.wide.sum(), self.empty.sum()
        return self.b(self.a(x)) + sum(parts)

    whole = torch.randn(4, 6)
    model = module_of(
        forward,
        a=nn.Linear(4, 4),
        b=nn.Linear(4, 4),
        whole=nn.Buffer(whole),
        part=nn.Buffer(whole.t()[1::2]),
        wide=torch.randn(1).expand(5),
        empty=nn.Buffer(torch.zeros(0, 3)),
    )
    model.b.weight = model.a.weight
    assert 'parameter "b.weight" = "a.weight"' in str(check(model, *randn((2, 4))))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.count = nn.Buffer(torch.zeros(()))
        self.scratch = nn.Buffer(torch.ones(()), persistent=False)

    def forward(self, x, scale=1):
        return {"y": self.fc(x) * scale * self.scratch, "none": None}


class Tree(nn.Module):
    def __init__(self):
        super().__init__()
        self.step = nn.Buffer(torch.zeros(1))
        self.gain = nn.Parameter(torch.ones(1), requires_grad=False)
        self.unused = nn.Linear(2, 2)
        self.layers = nn.ModuleList([nn.ReLU(), nn.Tanh(), nn.GELU()])
        self.chain = nn.Sequential(nn.ReLU(), nn.Sigmoid(), nn.SiLU())
        self.table = nn.ModuleDict({"a,b": nn.ELU()})
        self.block = self.alias = Block()

    def forward(self, x):
        for layer in self.layers[1:]:
            x = layer(x)
        x = self.table["a,b"](self.chain[1:](x))
        x = self.block(self.block(x, scale=2)["y"], scale=3)["y"]
        return x.view(x.shape[0] * 2, 2) * self.gain


@pytest.mark.parametrize("strict", [False, True])
def test_module_hierarchy(strict):
    model = Tree()
    text = str(check(model, *randn((3, 4)), dynamic_shapes=(ROWS,), strict=strict))
    modules = re.findall(r'^module "(.*?)"', text, re.MULTILINE)
    assert modules == [path for path, _ in model.named_modules(remove_duplicate=False)]
    assert 'module "alias": "pt2_test:Block" = "block"' in text
    keys = re.findall(r'^(?:\w*parameter|buffer) "(.*?)"', text, re.MULTILINE)
    assert keys == list(model.state_dict())
    assert 'fixed_parameter "gain"' in text
    assert re.search(r'transient_buffer "\w+.scratch"', text)
    assert re.findall(r"^  self(\S+) in self", text, re.MULTILINE) == [
        *(".layers.1", ".layers.2", ".chain.1", ".chain.2", '["table.a,b"]'),
        *(".block", ".block.fc", ".block@1", ".block.fc@1"),
    ]


def test_preserved_signatures():
    program = imported(
        Tree(), *randn((3, 4)), preserve_module_call_signature=("block",)
    )
    for call, scale in ("block", 2), ("block@1", 3):
        (line,) = re.findall(rf"self.{call} in self: (.*)", str(program))
        assert f'dict("scale": {scale})' in line
        assert re.search(r'dict\("y": _, "none": none\) = \[%\w+, %\w+\]$', line)


def test_custom_metadata():
    exported = torch.export.export(nn.ReLU(), (torch.ones(1),))
    for node in exported.graph.nodes:
        node.meta["custom"] = {"bits": 8, "tags": ["a"]}
    torch.export.save(exported, "m.pt2")
    assert 'metadata("bits": 8, "tags": ["a"])' in str(wick.load("m.pt2"))


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def quantize(x):
    return StraightThrough.apply(x)


class Base(nn.Module):
    def forward(self, x):
        return x.sin()


class Quantizer(Base):
    def forward(self, x):
        y = super().forward(x)
        return quantize(y).cos()


@pytest.mark.parametrize("strict", [False, True])
def test_marks_a_custom_backward(strict):
    text = str(imported(nn.Sequential(Quantizer()), *randn(3), strict=strict))
    assert re.findall(r"aten\.(\w+)\S* custom_backward", text) == ["round"]


def test_an_error_names_the_line():
    def forward(x, index):
        y = x + 1
        return y[index]

    program = imported(module_of(forward), (torch.ones(3), torch.tensor([0])))
    with pytest.raises(wick.InputError) as error:
        program(torch.ones(3), torch.tensor([7]))
    assert line_of(forward, "y[index]")[:-1] in str(error.value)
    assert "return y[index]" in str(error.value)


@both_forms
def test_gradients(decompose):
    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: self.fc(x), torch.cos, (x,))
        return running(y)[1].sum()

    model, x = module_of(forward, fc=nn.Linear(4, 4)), torch.rand(3, 4)
    program = imported(model, (x,), decompose=decompose)
    x.requires_grad_()
    assert_same(*(torch.autograd.grad(each(x), x) for each in (program, model)))


def test_a_lost_backward_is_refused():
    x = torch.randn(3)
    program = imported(Quantizer(), (x,))
    with pytest.raises(RuntimeError, match=r"x\.round\(\)"):
        program(x.requires_grad_()).sum().backward()
