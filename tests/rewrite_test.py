"""wick.rewrite: torch.export keeps a model's branches and loops, or refuses them."""

import ast
import collections
import contextlib
import copy
import dataclasses
import functools
import importlib.util
import inspect
import itertools
import math
import pathlib
import warnings

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import wick

CONFORMANCE = pathlib.Path(__file__).parent / "conformance"
spec = importlib.util.spec_from_file_location("harness", CONFORMANCE / "run.py")
harness = importlib.util.module_from_spec(spec)
spec.loader.exec_module(harness)


class Model(nn.Module):
    """Runs a function of `(self, *inputs)`, with a few things to use."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(3))
        self.norm = nn.BatchNorm1d(3)
        self.register_buffer("total", torch.zeros(3))
        self.offset = torch.arange(3.0)
        self.calls, self.history = 0, []

    def forward(self, x):
        return self.function(self, x)


def samples():
    """Of each sign and of mixed signs, small and large, down to one row."""
    rows = [(4, 1, 1), (3, -1, 1), (1, 1, 9), (5, -1, 9), (2, 1, 0.1), (1, -1, 0.1)]
    xs = [sign * gain * (0.2 + torch.rand(n, 3)) for n, sign, gain in rows]
    return [*xs, torch.randn(6, 3), 3 * torch.randn(7, 3)]


def export(model, *args, **options):
    shapes = [{0: torch.export.Dim.AUTO} for _ in args]
    with wick.rewrite(model, args, **options):
        return torch.export.export(model, args, dynamic_shapes=shapes)


def count(program, operator):
    graphs = [m.graph for m in program.graph_module.modules()]
    target = getattr(torch.ops.higher_order, operator)
    return sum(node.target is target for graph in graphs for node in graph.nodes)


def assert_agrees(made, eager, inputs):
    for x in inputs:
        ours, theirs = x.clone(), x.clone()
        got, want = tree_leaves(made(ours)), tree_leaves(eager(theirs))
        assert [type(each) for each in got] == [type(each) for each in want]
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(ours, theirs)


def check(function, inputs=None, **options):
    model, inputs = Model(function), inputs or samples()
    eager = copy.deepcopy(model)
    program = export(model, inputs[0].clone(), **options)
    assert_agrees(program.module(), eager, inputs)
    return program


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(
        index for index, line in enumerate(lines) if text in line and "@" not in line
    )


def listed_in(functions, *details):
    return lambda function: functions.append((function, *details)) or function


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


# Each of these must equal eager on every sample.

PROGRAMS = []
program = listed_in(PROGRAMS)


@program
def returns_lists(self, x):
    if x.sum() > 0:
        return [x + 1, x.sum(0)]
    else:
        return [x * 2, self.layers[0](x).mean(0)]


@program
def assigns_in_any_order(self, x):
    if x.sum() > 0:
        a, b = x + 1, x - 1
        c = a * b
    else:
        c: torch.Tensor = x.exp()
        b, a = x * 3, x / 3
    return a - b + c


@program
def keeps_the_old_value(self, x):
    y = x * 2
    if x.sum() > 0:
        temporary = x.flatten()
        y = y + temporary.sum()
    return y


@program
def nests_and_hands_back_an_input(self, x):
    if x.sum() > 0:
        if x.max() > 5:
            y = x.sin()
            y += 1
        else:
            y = x
    else:
        y = self.layers[1](x) + self.offset
    return y


@program
def names_a_new_value_in_a_ladder(self, x):
    if x.max() > 5:
        y = x / 5
    elif x.max() > 0:
        y = x * torch.tensor([1.0, 2.0, 3.0])
    else:
        y = x.abs()
    return y


@program
def returns_early(self, x):
    if x.sum() < 0:
        return -x
    y = self.layers[0](x)
    if x.max() > 5:
        return y.t().t()[:1]
    return y + 1


@program
def assigns_numbers(self, x):
    steps, gain, flip = 1, 0.5, False
    if x.sum() > 0:
        steps, gain, flip = x.size(0), float(x.mean()), True
    return (-x if flip else x) * gain + steps, steps, flip


@program
def writes_elements(self, x):
    y = x * 2
    row = y[0]
    if x.sum() > 0:
        y[0, 1] = 7
        row += y.sum()
    else:
        y.clamp_(min=-1)
    return y, row


@program
def writes_its_input(self, x):
    if x.sum() > 0:
        x += 1
    return x * 2


@program
def writes_what_may_be_its_input(self, x):
    if x.sum() > 0:
        x = x * 2
    x += 1
    return x * 3


@program
def writes_a_tensor_with_two_names(self, x):
    a = x + 1
    b = a if x.sum() > 0 else a * 2
    a.mul_(5)
    return a + b


@program
def writes_buffers(self, x):
    if x.sum() > 0:
        self.total += x.sum(0)
    if x.size(0) > 1 and x.max() > 1:
        x = self.norm(x)
    return x + self.total + self.norm.running_mean


@program
def assigns_attributes_and_entries(self, x):
    found = {"scale": 1.0}
    if x.sum() > 0:
        self.scratch = x + 1
        found["scale"] = 2.0
    else:
        self.scratch = x - 1
    return self.scratch * found["scale"]


@dataclasses.dataclass
class Pair:
    value: torch.Tensor
    rank: int


Point = collections.namedtuple("Point", "x y")


@program
def joins_structures(self, x):
    if x.sum() > 0:
        held = {"pair": Pair(x + 1, 1), "point": Point(x, x.sum())}
    else:
        held = {"pair": Pair(x - 1, 2), "point": Point(-x, x.max())}
    return held["pair"].value * held["pair"].rank + held["point"].x * held["point"].y


@program
def leaves_none_on_one_side(self, x):
    bias = self.layers[0](x) if x.max() > 1 else None
    extra = None
    if x.sum() > 0:
        extra = x.mean()
    y = x if bias is None else x + bias
    return y if extra is None else y * extra


@program
def picks_a_module(self, x):
    layer = self.layers[0] if x.sum() > 0 else self.layers[1]
    return self.layers[x.sum(0).argmax()](layer(x))


@program
def differs_in_rank_and_dtype(self, x):
    y = x
    if x.sum() > 0:
        y = x.sum(0).double()
    return y.sum().float() + y.dim()


@program
def uses_logic(self, x):
    low, high = x.min(), x.max()
    if not (0 < low < 1) and (high > 5 or low < -5):
        x = x / 9
    return x * ((high > 0) and (low > 0)) + any(column.sum() > 1 for column in x.t())


@program
def matches(self, x):
    match int(x.sum(0).argmax()):
        case 0:
            return x + 1
        case 1 | 2 if x.sum() > 0:
            return x + 2
    return x


@program
def guards_an_empty_selection(self, x):
    positive = x[x > 0]
    if positive.numel() > 0:
        return positive.max() + positive[0]
    return x.sum()


@program
def asks_about_sizes(self, x):
    if x.size(0) == 1:
        return x * 10
    if len(x) % 2:
        x = torch.cat([x, x[:1]])
    return x + 1


@program
def catches_its_own_error(self, x):
    def checked(x):
        if x.sum() < 0:
            raise ValueError("negative")
        return x * 2

    try:
        return checked(x)
    except ValueError:
        return x - 1


@program
def appends_on_some_paths(self, x):
    parts = [x]
    for layer in self.layers:
        if layer(x).sum() > 0:
            parts.append(layer(x))
    return torch.stack(parts).sum(0), len(parts)


@program
def changes_a_list_with_two_names(self, x):
    a, b = [x], [x * 2]
    chosen = a if x.sum() > 0 else b
    chosen.append(x + 1)
    return sum(a) - sum(b) * 2


@program
def compares_identities(self, x):
    y, changed = x, False
    if x.sum() > 0:
        y, changed = x * 2, True
    if x.max() > 1:
        changed = True
    return y + (y is x) + 2 * (changed is not True) + 4 * (type(changed) is bool)


@program
def writes_a_reshaped_result(self, x):
    y = (x + 1).t() if x.sum() > 0 else (x - 1).t()
    y.contiguous().add_(5)
    return y


@program
def appends_more_on_the_first_turn(self, x):
    rows = []
    for i, row in enumerate(x):
        if i == 0:
            rows.append(-row)
        rows.append(row)
    return torch.stack(rows)


@program
def filters_two_tensors_together(self, x):
    rows, sums = x, x.sum(1)
    while len(sums) > 1 and not torch.allclose(sums.max(), sums.min(), atol=0.5):
        kept = sums < sums.max()
        rows, sums = rows[kept], sums[kept]
    return torch.cat([rows, sums[:, None]], dim=1)


@program
def filters_a_comprehension(self, x):
    return x + sum([y for y in (x * 2, -x) if not y.sum() > 0])


@program
def calls_cond_itself(self, x):
    return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))


@program
def calls_while_loop_itself(self, x):
    def turn(i, y):
        return i + 1, torch.sin(y)

    _, y = torch.while_loop(lambda i, _: i < 3, turn, (torch.tensor(0), x))
    return rectified(y)


@program
def looks_up_a_key(self, x):
    return {0: torch.sin, 1: torch.cos, 2: torch.exp}[int(x.sum(0).argmax())](x)


@program
def reduces_sequences(self, x):
    doubled = [row * 2 for row in x]
    return torch.stack(doubled[::-1]) * max(x.sum(1).tolist())


@program
def loops_while(self, x):
    turns = 0
    while x.abs().max() > 0.5:
        x = x / 2
        turns += 1
    return x, turns


@program
def loops_until_it_breaks(self, x):
    counter = torch.tensor(0)
    while True:
        x = x * 2
        counter += 1
        if x.abs().max() > 30:
            break
    return x, counter


@program
def counts_without_end(self, x):
    for step in itertools.count(2, 3):
        if step > x.abs().sum():
            break
    return x + step


@program
def accumulates_by_index(self, x):
    plain, in_place = torch.zeros(3), torch.zeros(3)
    for i in range(x.shape[0]):
        plain = plain + x[i] * i
        in_place += x[i]
    return plain, in_place


@program
def steps_through_other_ranges(self, x):
    total = x.new_zeros(3)
    for i in range(len(x) - 1, -1, -2):
        total = 2 * total + x[i]
    for i in range((x > 0).sum()):
        total = total + i
    return total


@program
def skips_rows(self, x):
    total, used = torch.zeros(3), 0
    for age, (row, first) in enumerate(zip(x, x[:, 0], strict=True)):
        if first <= 0:
            continue
        total = total + 0.9**age * self.layers[0](row)
        used += 1
    return total / max(used, 1)


@program
def starts_from_zero_and_none(self, x):
    total, previous = 0, None
    for row in x:
        total = total + (row if previous is None else row * previous)
        previous = row
    return total


@program
def tracks_the_best_row(self, x):
    best, at = None, -1
    for i, row in enumerate(x):
        if best is None or row.sum() > best:
            best, at = row.sum(), i
    return x[at] * best


@program
def searches_with_else(self, x):
    for index, row in enumerate(x):
        if row.sum() > 2 + index:
            break
    else:
        return x.sum(0), -1
    return row, index


@program
def writes_rows_in_a_loop(self, x):
    for row in x:
        if row.sum() > 0:
            row.mul_(2)
    return x.sum()


@program
def leaves_a_module_list(self, x):
    for depth, layer in enumerate(self.layers):
        x = 2 * x + layer(x).tanh()
        if x.abs().mean() > 3:
            return x, depth
    return x, 99


@program
def stacks_states(self, x):
    states = [x.new_zeros(3)]
    for row in x:
        states.append(self.layers[0](row + states[-1]).tanh())
    return torch.stack(states, dim=1)


@program
def collects_some_rows(self, x):
    rows, numbers = [x[0]], []
    for i, row in enumerate(x):
        numbers.append(i * 2)
        if row.sum() > 0:
            rows.append(row)
    return torch.cat(rows), torch.tensor(numbers), sum(numbers)


@program
def joins_pieces_of_unequal_size(self, x):
    return torch.cat([piece - piece.mean() for piece in x.split(3)])


@program
def nests_loops(self, x):
    table = x.new_zeros(len(x), len(x))
    for i in range(len(x)):
        for j in range(i):
            table[i, j] = x[i] @ x[j]
    return table


@program
def grows_a_tensor(self, x):
    while x.abs().sum() < 12:
        x = torch.cat([x, x[-1:] * 2])
    return x


@program
def routes_to_experts(self, x):
    choices, out = x.argmax(dim=1), torch.zeros_like(x)
    for expert in choices.unique().tolist():
        (rows,) = (choices == expert).nonzero(as_tuple=True)
        out.index_add_(0, rows, self.layers[expert](x[rows]))
    return out


@program
def does_arithmetic_on_numbers(self, x):
    peak = x.abs().max().item()
    scale = math.exp(-peak) / math.sqrt(len(x)) if isinstance(len(x), int) else 0
    return x * scale + min(peak, 2.0) + math.ceil(x.abs().mean())


@pytest.mark.parametrize("function", [f for (f,) in PROGRAMS])
def test_equals_eager(function):
    check(function)


@pytest.mark.parametrize(
    "function",
    [writes_elements, picks_a_module, accumulates_by_index, stacks_states],
)
def test_can_be_lowered_and_saved(function):
    program = check(function)
    torch.export.save(program, "model.pt2")
    for made in program.run_decompositions(), torch.export.load("model.pt2"):
        assert_agrees(made.module(), program.module(), samples())


@pytest.mark.parametrize(
    "function", [writes_elements, loops_while, accumulates_by_index, stacks_states]
)
def test_has_eagers_gradients(function):
    model, x = Model(function), torch.rand(3, 3) / 3
    with torch.enable_grad():
        gradients = []
        for each in export(model, torch.rand(4, 3)).module(), model:
            leaf = x.clone().requires_grad_()
            results = filter(torch.is_tensor, tree_leaves(each(leaf)))
            sum(y.square().sum() for y in results).backward()
            gradients.append(leaf.grad)
    torch.testing.assert_close(*gradients)


def test_warns_of_a_counter_that_export_would_freeze():
    def function(self, x):
        self.calls += 1
        return x * self.calls

    with pytest.warns(UserWarning, match="each call changes `self.calls`"):
        export(Model(function), torch.ones(2))


def test_warns_that_a_growing_tensor_has_no_gradient():
    with torch.enable_grad(), pytest.warns(UserWarning, match="no gradients flow"):
        check(grows_a_tensor)


# The form of the graph.


def test_two_returns_are_one_cond():
    assert count(check(returns_lists), "cond") == 1


def test_a_cond_takes_what_its_sides_use_and_returns_what_is_read_later():
    def function(self, x):
        unused, used = x + 1, x + 2
        if x.sum() > 0:
            temporary = torch.sin(used)
            y = temporary * math.pi
        else:
            y = -used
        return y + unused

    (cond,) = check(function).graph.find_nodes(
        op="call_function", target=torch.ops.higher_order.cond
    )
    assert len(cond.args[3]) == 1
    assert len(cond.meta["val"]) == 1


def test_plain_python_adds_no_operator():
    def function(self, x, mask=None):
        if mask is None and self.training and x.dim() == 2:
            for layer in self.layers:
                x = layer(x)
        return x

    program = check(function)
    assert count(program, "cond") == count(program, "while_loop") == 0


def test_branches_in_a_row_grow_linearly():
    def function(self, x):
        for bound in range(12):
            if x.sum() > bound:
                x = x - 0.3
        return x

    assert count(check(function), "cond") == 12


def test_a_long_range_with_a_break_is_one_loop():
    def function(self, x):
        for _ in range(10_000):
            x = x * 1.5
            if x.abs().max() > 20:
                break
        return x

    program = check(function)
    assert count(program, "while_loop") == 1
    assert len(program.graph.nodes) < 60


def test_a_loop_fills_rows_without_copying_the_table():
    class Distances(nn.Module):
        def forward(self, x, y):
            z = torch.empty(x.shape[0], y.shape[0])
            for i in range(x.shape[0]):
                z[i, :] = ((x[i] - y) ** 2).sum(dim=1)
            return z

    program = export(Distances(), torch.randn(3, 4), torch.randn(5, 4), in_place=True)
    for n, m in (3, 5), (7, 2), (1, 1), (0, 3):
        x, y = torch.randn(n, 4), torch.randn(m, 4)
        want = (x[:, None] - y).square().sum(dim=2)
        torch.testing.assert_close(program.module()(x, y), want)
    assert count(program, "while_loop") == 1
    assert "clone" not in program.graph_module.while_loop_body_graph_0.code


def test_sizes_stay_the_examples_where_a_side_cannot_be_traced():
    def function(self, x):
        return x[5] if len(x) > 5 else x[0]

    with pytest.warns(UserWarning, match="only sizes like the example's"):
        made = check(function, samples()[:2]).module()
    with pytest.raises((AssertionError, RuntimeError)):
        made(torch.rand(7, 3))


# Checks at run time.


def test_a_raise_fires_at_run_time_with_its_message():
    def function(self, x):
        if x.min() < -5:
            raise ValueError("far too low")
        if x.sum() > 0:
            assert x.max() < 5, f"{x.max():.1f} is too high"
        return x + 1

    made = check(function, samples()[:2]).module()
    with pytest.raises(RuntimeError, match="ValueError: far too low"):
        made(torch.full((2, 3), -9.0))
    with pytest.raises(RuntimeError, match="is too high"):
        made(torch.full((2, 3), 9.0))


def test_a_check_on_two_sizes_leaves_both_dynamic():
    class Checked(nn.Module):
        def forward(self, x, y):
            if x.shape[0] > y.shape[0]:
                raise ValueError("x is longer than y")
            return x.sum() + y.sum()

    made = export(Checked(), torch.ones(2), torch.ones(3)).module()
    assert made(torch.ones(5), torch.ones(9)) == 14
    with pytest.raises(RuntimeError, match="x is longer than y"):
        made(torch.ones(4), torch.ones(3))


def test_a_name_from_one_side_is_checked_where_it_is_read():
    def function(self, x):
        if x.sum() > 0:
            y = x + 1
        return y

    made = check(function, samples()[:1]).module()
    with pytest.raises(RuntimeError, match="has not assigned it"):
        made(-torch.ones(2, 3))


# Each of these has no graph. The error must name the line that holds the given text.

REFUSED = []


@listed_in(REFUSED, "if x.sum", "a tuple of 2 items on one path and a tuple of 3")
def returns_tuples_of_unequal_length(self, x):
    if x.sum() > 0:
        return x, x
    return x, x, x


@listed_in(REFUSED, "if x.sum", "a tuple of 1 items on one path and a 2-dimensional")
def returns_a_tuple_or_a_tensor(self, x):
    if x.sum() > 0:
        return (x,)
    return x


@listed_in(REFUSED, "if x.sum", "None on another")
def returns_on_one_side_only(self, x):
    if x.sum() > 0:
        return x


@listed_in(REFUSED, "if x.sum", "calls` changes on some paths only")
def counts_calls_on_one_side(self, x):
    if x.sum() > 0:
        self.calls += 1
    return x * self.calls


@listed_in(REFUSED, "while x", "history` changes on some paths only")
def keeps_a_history(self, x):
    while x.sum() > 1:
        x = x / 2
        self.history.append(x)
    return x


@listed_in(REFUSED, "x.view(7, 7)", "this line fails when it is traced")
def has_a_broken_side(self, x):
    if x.sum() < 0:
        x = x.view(7, 7)
    return x


@listed_in(REFUSED, "while x", "a fixed number of results")
def returns_a_list_of_any_length(self, x):
    steps = []
    while x.sum() > 1:
        x = x / 2
        steps.append(x)
    return steps


@listed_in(REFUSED, "steps.append", "written in place")
def writes_what_it_has_appended(self, x):
    steps, y = [], x.clone()
    while y.sum() > 1:
        steps.append(y)
        y /= 2
    return torch.stack(steps)


@listed_in(REFUSED, "while b", "written in place")
def writes_what_a_turn_has_left(self, x):
    a, b = x + 1, x + 2
    while b.sum() < 99:
        a += 1
        b = a
    return b


@listed_in(REFUSED, "return x if", "a recursion that data ends")
def recurses_on_data(self, x):
    return x if x.max() < 1 else recurses_on_data(self, x / 2)


@listed_in(REFUSED, "if x.sum", "advances on some paths only")
def advances_an_iterator(self, x):
    gains = iter([2, 3])
    if x.sum() > 0:
        x = x * next(gains)
    return x * next(gains)


@listed_in(REFUSED, "for gain", "leave its iterator half used")
def breaks_out_of_a_shared_iterator(self, x):
    gains = iter([2, 3, 4])
    for gain in gains:
        if x.sum() > gain:
            break
    return x * sum(gains)


@listed_in(REFUSED, "if x.sum", "reshapes a tensor on some paths only")
def reshapes_in_place(self, x):
    y = x + 1
    if x.sum() > 0:
        y.unsqueeze_(0)
    return y.sum()


@listed_in(REFUSED, "torch.rand(()) > 0.5", "cannot be computed twice")
def picks_a_module_at_random(self, x):
    layer = self.layers[0] if torch.rand(()) > 0.5 else self.layers[1]
    return layer(x)


@pytest.mark.parametrize(("function", "text", "why"), REFUSED)
def test_refuses_with_the_users_line(function, text, why):
    model = Model(function)
    with pytest.raises(wick.CaptureError, match=why) as raised:
        export(model, samples()[0])
    assert f"rewrite_test.py:{line_of(function, text)}:" in str(raised.value)
    assert (model.calls, model.history) == (0, [])


# Finding functions.


def rectified(x):
    return x if x.sum() > 0 else -x


def doubling(function):
    def wrapper(*args):
        return 2 * function(*args)

    return wrapper


def wrapping(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args) + 1

    return wrapper


@doubling
@wrapping
@torch.no_grad()
def capped(x):
    if x.min() < -5:
        return x.clamp(min=-5)
    return x


class Gate(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x + 1
        return x - 1

    def unused(self, x):
        return x


def test_finds_what_only_the_untaken_side_calls():
    def make(bound):
        return lambda x: x * 0 if x.min() < bound else x

    closure = make(-9)

    def function(self, x):
        if x.sum() < 0:
            return closure(capped(x))
        return x

    check(function)


def test_finds_hooks_properties_and_inherited_methods():
    class Holder:
        def __init__(self, x):
            self.x = x

        @property
        def level(self):
            return self.x.max() if self.x.max() > 1 else self.x.min()

    class Child(Gate):
        def forward(self, x):
            return super().forward(x) * Holder(x).level

    model = nn.Sequential(Child(), nn.Tanh())
    model[1].register_forward_hook(lambda _, __, y: y * 2 if y.mean() > 0.9 else y)
    program = export(model, samples()[0])
    assert_agrees(program.module(), model, samples())
    assert count(program, "cond") == 3


def test_a_function_without_source_forks_its_caller():
    namespace = {}
    exec("def hidden(x):\n  return x + 1 if x.sum() > 0 else x - 1", namespace)
    check(lambda self, x: namespace["hidden"](x) * 2)


def test_notices_a_write_after_the_last_rewritten_function():
    class Passes(nn.Module):
        def forward(self, x):
            return rectified(x)

    model = nn.Sequential(Passes(), nn.Hardtanh(inplace=True))
    with pytest.raises(wick.CaptureError, match="written in place"):
        export(model, samples()[0])


@pytest.mark.parametrize(
    "item",
    [Gate.forward, Gate().forward, (Gate, "forward"), {"function": Gate.forward}],
)
def test_takes_a_list_of_functions(item):
    before = copy.copy(item) if isinstance(item, dict) else item
    for _ in range(2):
        with wick.rewrite(functions=[item]):
            program = torch.export.export(Gate(), (torch.ones(2),))
        assert_agrees(program.module(), Gate(), [torch.ones(2), -torch.ones(2)])
    assert item == before


def test_takes_a_free_function():
    class Caller(nn.Module):
        def forward(self, x):
            return rectified(x)

    with wick.rewrite(functions=[rectified]):
        assert count(torch.export.export(Caller(), (torch.ones(2),)), "cond") == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "needs a model"),
        ({"model": rectified}, TypeError, "must be an nn.Module"),
        ({"model": Gate(), "args": torch.ones(2)}, TypeError, "must be a tuple"),
        ({"model": Gate(), "args": ()}, TypeError, "missing 1 required"),
        ({"functions": [Gate.forward, (Gate, "forward")]}, ValueError, "listed twice"),
        ({"functions": [len]}, TypeError, "not a Python function"),
        (
            {"functions": [{"function": rectified, "x": 1}]},
            ValueError,
            "this one holds",
        ),
        ({"functions": [rectified, eval("lambda: 0")]}, wick.CaptureError, "<lambda>"),
        ({"functions": [rectified], "dump_dir": __file__}, wick.FileError, "folder"),
        ({"model": Gate(), "pre_rewriter": str}, TypeError, "must return statements"),
    ],
)
def test_rejects_bad_arguments_and_patches_nothing(arguments, error, message):
    codes = rectified.__code__, Gate.forward.__code__
    with pytest.raises(error, match=message), wick.rewrite(**arguments):
        pass
    assert (rectified.__code__, Gate.forward.__code__) == codes


# The scope.


@pytest.mark.parametrize("fails", [False, True])
def test_restores_the_code(fails):
    def function(self, x):
        return rectified(x) if x.sum() < 0 else x

    functions = Model.forward, function, rectified, torch.SymBool.__bool__
    codes, model = [each.__code__ for each in functions], Model(function)
    with contextlib.suppress(KeyError), wick.rewrite(model, (torch.ones(2, 3),)):
        torch.export.export(model, (torch.ones(2, 3),))
        assert rectified.__code__ is not codes[2]
        torch.testing.assert_close(model(-torch.ones(2, 3)), torch.ones(2, 3))
        if fails:
            raise KeyError
    assert all(
        each.__code__ is code for each, code in zip(functions, codes, strict=True)
    )
    assert torch.SymBool.__bool__ is functions[3]


def test_leaves_the_model_and_the_example_as_they_were():
    def function(self, inputs):
        x = inputs.pop()
        x.t_().t_().add_(torch.rand(3))
        self.calls += 1
        self.history.append(x)
        self.offset += 1
        self.layers[0].weight.data.zero_()
        return self.norm(x)

    model, example = Model(function), [torch.ones(2, 3)]
    weights, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with wick.rewrite(model, (example,)):
        torch.testing.assert_close(model.state_dict(), weights)
    torch.testing.assert_close(example, [torch.ones(2, 3)])
    torch.testing.assert_close(model.offset, torch.arange(3.0))
    assert (model.calls, model.history) == (0, [])
    assert torch.equal(torch.get_rng_state(), generator)


# Filters, rewriters and dumps.


def two_branches(self, x):
    if x.size(0) > 2:
        x = rectified(x)
        if x.size(0) > 3:
            x = x + 1
    if x.max() > 1:
        x = x / 2
    return x


def test_a_rejected_statement_runs_as_python_with_all_it_holds():
    asked = []

    def accepts(statement):
        asked.append(ast.unparse(statement.test))
        return "size" not in asked[-1]

    program = check(two_branches, [torch.rand(4, 3), -torch.rand(5, 3)], filter=accepts)
    assert asked == ["x.size(0) > 2", "x.max() > 1"]
    assert count(program, "cond") == 2


def test_an_items_options_hold_for_it_alone():
    item = {"function": Gate.forward, "filter": lambda _: False}
    model = nn.Sequential(Model(lambda _, x: rectified(x)), Gate())
    with pytest.raises(wick.CaptureError) as raised:
        export(model, samples()[0], functions=[item])
    assert f":{line_of(Gate.forward, 'if x.sum')}:" in str(raised.value)


def test_a_pre_rewriter_can_turn_or_into_a_bar():
    def function(self, x):
        if x.dtype == torch.float32 and (x.isinf().any() or x.isnan().any()):
            x = x.nan_to_num(0, 9, -9)
        return x

    class OrToBar(ast.NodeTransformer):
        def visit_BoolOp(self, node):
            self.generic_visit(node)
            if isinstance(node.op, ast.Or):
                return ast.BinOp(node.values[0], ast.BitOr(), node.values[1])
            return node

    inputs = [torch.ones(2, 3), torch.tensor([[1, math.inf, 2]] * 2)]
    assert count(check(function, inputs), "cond") == 2
    assert count(check(function, inputs, pre_rewriter=OrToBar().visit), "cond") == 1


def test_a_post_rewriter_edits_what_wick_has_made():
    seen = []

    def triple_ones(statement):
        seen.append(type(statement))
        for node in ast.walk(statement):
            if isinstance(node, ast.Constant) and node.value == 1:
                node.value = 3

    made = export(Gate(), torch.ones(2), post_rewriter=triple_ones).module()
    assert seen == [ast.FunctionDef, ast.FunctionDef, ast.Expr]
    assert made(-torch.ones(2)).tolist() == [-4, -4]


def test_dumps_the_texts_and_their_diff():
    with wick.rewrite(Gate(), functions=[rectified], dump_dir="made/here"):
        files = {
            path.name: path.read_text() for path in pathlib.Path("made/here").iterdir()
        }
    stems = "function.rewrite_test.rectified", "method.Gate.forward"
    ends = "diff", "original.py", "rewritten.py"
    assert sorted(files) == [f"{stem}.{end}" for stem in stems for end in ends]
    diff, original, rewritten = (files[f"{stems[1]}.{end}"] for end in ends)
    assert "if x.sum() > 0:" in original
    assert not any(isinstance(node, ast.If) for node in ast.walk(ast.parse(rewritten)))
    assert "-    if x.sum() > 0:" in diff.splitlines()


# The conformance cases.

PASSING = {
    *("decorated_forward", "different_shapes", "elif_ladder", "overflow_clamp"),
    *("rejects_bad_values", "untaken_would_throw"),
    *("fixed_point", "handwritten_rnn", "rows_by_index", "branch_on_length"),
    *("item_as_number", "length_mask", "mask_select", "repeat_by_duration"),
    "unique_pooling",
}
# One returns None or a tensor. Export cannot trace the other's packed sequences.
NO_GRAPH = {"match_or_none", "packed_sequences"}
# All the others are exported, under guards of export's own that a later input fails.
SLOW = {"nested_tiles", "split_dynamic"}  # Most of a minute goes into sizes' algebra.


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem)
        for folder in ("branch", "loop", "shape", "data")
        for path in sorted((CONFORMANCE / "cases" / folder).glob("*.py"))
        if path.stem not in SLOW
    ],
)
def test_conformance(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        verdict, why, _ = harness.judge(path, "wick-rewrite", None)
    assert verdict == ("pass" if path.stem in PASSING else "refused"), why
    assert why.startswith("capture") == (path.stem in NO_GRAPH), why
