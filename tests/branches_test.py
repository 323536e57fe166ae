"""Branches: one example gives a program that is right on every side."""

import contextlib
import dataclasses
import functools
import math
import queue
import re
import sys
import warnings

import pytest
import torch
import torch.nn.functional as F
from checks import assert_acts_as, check_program, line_of, module_of, randn
from torch import nn

import wick

ONE = torch.ones(3, 4)
SIGNS = [(ONE,), (-ONE,), (ONE[:1] * 9,), (torch.zeros(5, 4),), (-9 * ONE[:2],)]
LENGTHS = randn((3, 4), (1, 4), (2, 4), (8, 4), (5, 4), (12, 4))


def count(program, kind):
    return len(re.findall(rf"^\s*(%.* = )?{kind} ", str(program), re.MULTILINE))


@dataclasses.dataclass
class Pair:
    value: torch.Tensor
    weight: float


def early_returns(x):
    if x.sum() > 20:
        return x / 2
    y = x.exp()
    if x.sum() < 0:
        if x.min() < -5:
            return y[:1]
        y = y + 1
    return y


def other_rank(x):
    y = x.sum(0) if x.sum() > 0 else x
    return y * 2 if y.dim() == 1 else y.flatten() + 1


def other_dtype(x):
    y = x.long() if x.sum() > 0 else x
    return y + 1


def none_or_tensor(x):
    bias = None
    if x.sum() > 0:
        bias = x[0]
    y = F.linear(x, torch.eye(4), bias)
    return y, bias, bias is None


def plain_values(x):
    if x.sum() > 0:
        dim, mode, scale = 0, "sum", 2
    else:
        dim, mode, scale = 1, "mean", 0.5
    return getattr(x, mode)(dim) * scale


def flag_by_identity(x):
    flag = True if x.sum() > 0 else False  # noqa: SIM210
    return is_true(flag) * x


def is_true(flag):
    return 2 if flag is True else 3


def writes_in_place(x):
    y = x.clone()
    row = y[0]
    if x.sum() > 0:
        y.mul_(2)
        x += 1
    else:
        row[1:] = 7
    return row + y


def aliases_on_one_side(x):
    y = x if x.sum() > 0 else x.clone()
    y.add_(1)
    return x * 1


def changes_objects(x):
    pair, table, log = Pair(x, 1.0), {"y": x}, [x[0]]
    shared = log
    if x.sum() > 0:
        pair.weight, table["y"] = 3.0, x + 1
        log.append(x[-1] * 2)
    return pair.value * pair.weight + table["y"], torch.stack(shared), len(shared)


def makes_objects(x):
    pair = Pair(x, 2.0) if x.sum() > 0 else Pair(-x, x.mean().item())
    return pair.value * pair.weight


def adds_a_key(x):
    parts = {"a": x}
    if x.sum() > 0:
        parts["b"] = x * 2
    return sum(parts.values())


def through_a_closure(x):
    total = x

    def add(y):
        nonlocal total
        total = total + y

    if x.sum() > 0:
        add(1)
    return total


def set_on_one_side(x):
    positive = x.sum() > 0
    if positive:
        y = x + 1
    x = x * 2
    return y + x if positive else x


def short_circuits(x):
    rows = x[x[:, 0] > 0]
    if (len(rows) > 0 and rows.max() > 5) or not -5 < x.mean() < 0.5:
        return x + 1
    return (x.sum() > 0 and x.mean()) or x.max() - 1


def draws_random_numbers(x):
    y = torch.rand_like(x) if x.sum() > 0 else x
    return y + torch.rand(4)


def matches(x):
    match int(x.sum().sign()), x.size(0):
        case 0, _:
            return x
        case 1, rows if rows > 1:
            return x * rows
        case sign, _:
            return x + sign


def catches_its_own_error(x):
    try:
        if x.sum() < 0:
            raise KeyError("negative")
        y = x + 1
    except KeyError:
        y = x - 1
    return y


def uses_literals(x):
    offset = torch.tensor([1.0, 2.0, 3.0, 4.0])
    return x + offset if max(x.mean(), x.max() - 2) > 0 else x * torch.tensor(5.0)


def picks_a_function(x):
    act = torch.relu if x.sum() > 0 else lambda t: t * x
    return act(x - 0.5)


def sets_the_grad_mode(x):
    with torch.no_grad():
        if x.sum() > 0:
            return x + 1
    return x


def advances_iterators(x):
    numbers, rows = map(float, range(1, 9)), (row for row in (x + 1, x + 2, x + 3))
    next(rows)
    y = next(rows) * next(numbers) if x.sum() > 0 else next(rows) - next(numbers)
    return y + next(rows) + next(numbers)


def fills_other_containers(x):
    waiting, flags, log = queue.PriorityQueue(), bytearray(1), []
    add = log.append
    if x.sum() > 0:
        waiting.put(1)
        add(5)
    else:
        waiting.put(2)
        flags[0] = 3
    return x * waiting.get() + flags[0] + sum(log)


def copies_only_its_argument(x):
    y = x if x.sum() > 0 else x * 2
    if y is x:
        y = y.clone()
    return y.add_(1)


def suppresses_its_own_error(x):
    with contextlib.suppress(ValueError):
        if x.sum() < 0:
            raise ValueError("negative")
        x = x + 1
    return x


def explicit_cond(x):
    return torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,))


ON_VALUES = [
    early_returns,
    other_rank,
    other_dtype,
    none_or_tensor,
    plain_values,
    flag_by_identity,
    writes_in_place,
    aliases_on_one_side,
    changes_objects,
    makes_objects,
    adds_a_key,
    through_a_closure,
    set_on_one_side,
    short_circuits,
    draws_random_numbers,
    matches,
    catches_its_own_error,
    uses_literals,
    picks_a_function,
    sets_the_grad_mode,
    advances_iterators,
    fills_other_containers,
    copies_only_its_argument,
    suppresses_its_own_error,
    lambda x: x + 1 if x.sum() > 0 else x - 1,
]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("function", ON_VALUES, ids=lambda f: f.__name__)
def test_branch_on_values(function, first):
    check_program(module_of(function), SIGNS[first], *SIGNS)


def index_past_the_example(x):
    return x[7] + x[5] if x.size(0) > 7 else x[0]


def folds_when_even(x):
    if x.size(0) % 4 == 0:
        return x.view(-1, 4, 4).sum(1)
    return x


def squeezes_when_single(x):
    if x.size(0) == 1:
        return x.squeeze(0).unsqueeze(1)
    return x


def convolves_when_long(x):
    if len(x) >= 8:
        x = F.conv1d(x.T[None], torch.ones(4, 4, 8))[0].T
    return x


def python_arithmetic(x):
    n = len(x)
    scale = (
        math.log(n + 1, 2) + math.sqrt(n) * math.cos(n) + max(n / 4, 1.0) + min(n, 2.5)
    )
    return x[: max(int(n * 0.7), 1)] * scale + torch.tensor([n, 1, n / 2, float(n)])


def looks_up_by_size(x):
    return x * {0: 1.5, 1: 2.5, 2: 3.5}[len(x) % 3] + (1, 2)[len(x) > 4]


ON_SIZES = [
    index_past_the_example,
    folds_when_even,
    squeezes_when_single,
    convolves_when_long,
    python_arithmetic,
    looks_up_by_size,
    lambda x: x.squeeze().sum(0),
    lambda x: (
        x * (len(x) & 3) + (len(x) >> 1) + (len(x) << 2) + (len(x) % 4).bit_length()
    ),
    lambda x: x[: (x[:, 0] > 0).sum(), torch.tensor(len(x)) // 4 :],
    lambda x: F.avg_pool2d(x[None], x.shape) + F.max_pool1d(x.T, kernel_size=len(x)),
    lambda x: (
        torch.linspace(0, 1, len(x)) + F.layer_norm(x, (4,), eps=1 / len(x))[:, 0]
    ),
]


@pytest.mark.parametrize("first", [0, 1, 3])
@pytest.mark.parametrize("function", ON_SIZES, ids=lambda f: f.__name__)
def test_branch_on_sizes(function, first):
    check_program(module_of(function), LENGTHS[first], *LENGTHS)


def test_explicit_cond_is_one_branch():
    program = wick.capture(module_of(explicit_cond), SIGNS[0])
    assert count(program, "if") == 1
    torch.testing.assert_close(program(-ONE), (-ONE).cos())
    torch.testing.assert_close(program(ONE), ONE.sin())


def test_side_that_would_fail_on_the_examples_values():
    def forward(self, x, ids):
        if ids.max() < 3:
            return self.table(ids) + torch.linalg.cholesky(x).sum()
        return x.sum().expand(len(ids), 2)

    model = module_of(forward, table=nn.Embedding(3, 2))
    check_program(
        model, (-ONE[:, :3], torch.tensor([9, 1])), (torch.eye(2), torch.tensor([2]))
    )


def test_module_picked_by_data():
    def forward(self, x):
        return self.heads[x.sum().long()](x)

    model = module_of(
        forward, heads=nn.ModuleList(nn.Linear(1, n) for n in range(1, 21))
    )
    program, _ = check_program(
        model, *[(torch.tensor([k]),) for k in (3.0, 0.0, 19.0, -2.0)]
    )
    with pytest.raises(IndexError):
        program(torch.tensor([20.0]))


def test_raise_fires_at_run_time_with_its_message():
    class TooLong(KeyError):
        pass

    def forward(x):
        if len(x) > 4:
            raise TooLong(f"{len(x)} rows of {x.shape}, mean {x.mean().item():.2f}")
        assert x.min() >= 0, "negative"
        return x

    program, optimized = check_program(module_of(forward), (ONE,))
    for each in (program, optimized):
        with pytest.raises(
            KeyError, match=r"5 rows of torch.Size\(\[5, 4\]\), mean 1.00"
        ) as caught:
            each(torch.ones(5, 4))
        assert isinstance(caught.value, wick.InputError)
        assert line_of(forward, "raise TooLong") in str(caught.value)
        with pytest.raises(AssertionError, match="negative"):
            each(-ONE)


def test_reading_a_variable_that_one_side_leaves_unset_raises():
    def forward(x):
        if x.sum() > 0:
            y = x
        return y + 1

    program, _ = check_program(module_of(forward), (ONE,))
    with pytest.raises(UnboundLocalError, match="`y` is read before it is set"):
        program(-ONE)


def test_side_that_cannot_be_recorded_is_a_guard_with_its_reason():
    def forward(x):
        if x.sum() < 0:
            return torch.from_numpy(x.numpy() * 2)
        return x + 1

    program, _ = check_program(module_of(forward), (ONE,))
    with pytest.raises(
        wick.GuardError, match="takes a tensor out of PyTorch"
    ) as caught:
        program(-ONE)
    assert line_of(forward, "if x.sum()") in str(caught.value)


def seeds_itself(self, x):
    if x.sum() < 0:
        torch.default_generator.manual_seed(0)
    return x + torch.rand(4)


def reshapes_an_alias(self, x):
    a = x + 1
    (a if x.sum() < 0 else x * 2).t_()
    return a * len(a)


def asks_for_a_parameter(self, x):
    y = self.weight if x.sum() < 0 else x * 2
    return x * isinstance(y, nn.Parameter)


def exits(self, x):
    if x.sum() < 0:
        sys.exit("negative")
    return x


@pytest.mark.parametrize(
    "function",
    [
        seeds_itself,
        reshapes_an_alias,
        asks_for_a_parameter,
        exits,
    ],
)
def test_side_that_a_join_would_get_wrong_is_refused_at_run_time(function):
    model = module_of(function, weight=nn.Parameter(ONE.clone(), requires_grad=False))
    program, _ = check_program(model, (ONE,))
    with pytest.raises((wick.GuardError, wick.InputError)):
        program(-ONE)
    assert torch.equal(model.weight, ONE)


def test_other_side_prints_and_warns_nothing(capsys):
    def forward(x):
        if x.sum() < 0:
            print("negative", x, len(x))
            warnings.warn("negative", stacklevel=1)
            return -x
        return x

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        program = wick.capture(module_of(forward), (ONE,))
    assert capsys.readouterr().out == ""
    torch.testing.assert_close(program(-ONE), ONE)


def test_functions_behind_decorators_are_found_and_restored():
    def bare(function):
        def wrapper(self, x):
            for _ in range(len(x)):
                x = x + 1
            return function(self, x)

        return wrapper

    def wrapped(function):
        @functools.wraps(function)
        def wrapper(self, x):
            return function(self, x) * int(x.sum())

        return wrapper

    class Base(nn.Module):
        def forward(self, x):
            return x / len(x)

    class Model(Base):
        __scale = 3

        @bare
        @wrapped
        def forward(self, x):
            for _ in range(len(x)):
                x = super().forward(x) * self.__scale
            return x

    codes = Model.forward.__code__, Base.forward.__code__
    check_program(Model(), *SIGNS)
    assert (Model.forward.__code__, Base.forward.__code__) == codes


def test_function_without_source_forks():
    names = {}
    exec("def forward(x):\n    return x + 1 if x.sum() > 0 else x[0]", names)
    check_program(module_of(names["forward"]), *SIGNS)


def test_a_settled_question_is_asked_once():
    def forward(x):
        if x.size(0) > 2:
            for _ in range(5):
                x = x + 1 if x.size(0) > 1 else x - 1
        return x

    program, _ = check_program(module_of(forward), *LENGTHS)
    assert count(program, "if") == 1


@pytest.mark.parametrize("side", ["x = x * 0.5 + {i}", "return x + {i}", "y = None"])
def test_branches_in_a_row_grow_linearly(side, tmp_path):
    def size(branches):
        lines = ["def forward(x):"]
        for i in range(branches):
            lines += [
                "y = x.sin()",
                f"if x.sum() > {40 - i}:",
                "    " + side.format(i=i),
            ]
            lines += ["x = x if y is None else x + y"]
        path = tmp_path / f"row{branches}.py"
        path.write_text("\n    ".join([*lines, "return x\n"]))
        names = {}
        exec(compile(path.read_text(), str(path), "exec"), names)
        program, _ = check_program(module_of(names["forward"]), *SIGNS)
        return len(str(program).splitlines())

    assert size(30) <= 3.1 * size(10)


def test_examples_fill_in_guarded_paths():
    def forward(x):
        y = x + 1 if x.sum() > 0 else x - 1
        return y * len(f"{len(x)}")

    model = module_of(forward)
    with pytest.raises(wick.GuardError, match="examples="):
        wick.capture(model, LENGTHS[0])(*LENGTHS[5])
    program = wick.capture(
        model, LENGTHS[0], examples=[LENGTHS[5], {"x": LENGTHS[1][0]}]
    )
    for rows in (3, 12, 1):
        assert_acts_as(program, model, torch.rand(rows, 4))
        assert_acts_as(program, model, -torch.rand(rows, 4))
    with pytest.raises(wick.GuardError):
        program(torch.rand(7, 4))


def test_example_of_another_form_is_refused():
    with pytest.raises(wick.CaptureError, match="does not suit the first"):
        wick.capture(module_of(early_returns), (ONE,), examples=[ONE.long()])


def test_results_of_another_form_are_guarded():
    model = module_of(lambda x: (x, x) if x.sum() > 0 else {"x": x})
    program = wick.capture(model, (ONE,))
    with pytest.raises(
        wick.GuardError, match="a tuple on one path and a dict on another"
    ):
        program(-ONE)


def test_endless_recursion_ends_in_a_guard():
    def halve(x):
        return halve(x / 2) if x.max() > 1 else x

    program, _ = check_program(module_of(halve), (ONE,), (ONE * 30,))
    with pytest.raises(wick.GuardError, match="recurses"):
        program(ONE * 1e9)


@pytest.mark.parametrize("function", [math.sqrt, math.log, math.log2, math.exp])
def test_math_fails_where_pythons_does(function):
    def forward(x):
        return x * function(x.item())

    program, _ = check_program(
        module_of(forward), (torch.tensor(2.0),), (torch.tensor(0.3),)
    )
    with pytest.raises(wick.InputError, match="no finite value"):
        program(torch.tensor(1e4 if function is math.exp else -1.0))


def test_a_comprehension_in_a_branch_leaves_its_namesake_alone():
    def forward(x, flag):
        if flag.sum() > 0:
            parts = {n: x if n else -x for n, x in enumerate([x + 1, x + 2])}
            x = x * parts[0]
        return x

    check_program(
        module_of(forward),
        (torch.ones(2), -torch.ones(1)),
        (torch.ones(2) * 3, torch.ones(1)),
    )
