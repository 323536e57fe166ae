"""Loops: the body is recorded once, for any number of turns."""

import itertools
import re

import pytest
import random_control_flow
import torch
from checks import check_program, module_of, randn
from torch import nn
from torch._higher_order_ops.scan import scan

import wick

CALLS = randn((3, 4), (1, 4), (2, 4), (9, 4), (6, 4))


def count_loops(program):
    return len(re.findall(r"^\s*(%.* = )?loop ", str(program), re.MULTILINE))


def halves(x):
    turns = 0
    while x.abs().max() > 0.2:
        x, turns = x / 2, turns + 1
    return x, turns


def assigns_in_its_test(x):
    while (peak := x.abs().max()) > 0.5:
        x = x / (1 + peak)
    return x + peak


def asks_a_helper(x):
    def is_large(y):
        return y.abs().max().item() > 0.2

    while is_large(x):
        x = x / 2
    return x


def never_ends_by_itself(x):
    while True:
        x = x.abs() * 2
        if x.sum() > 50:
            return x


def counts_for_ever(x):
    for turn in itertools.count(1):
        if (x * turn).abs().max() > 6:
            break
    return x * turn


def starts_as_none(x):
    best = None
    for row in x:
        if row.sum() > 0 and (best is None or row.sum() > best.sum()):
            best = row
    return x[0] * 0 if best is None else best


def starts_as_a_number(x):
    total = 0
    for row in x:
        total += row
    return total * x


def grows_a_tensor(x):
    seen = x[:0]
    for i in range(len(x) - 1, -1, -1):
        seen = torch.cat([seen, x[i : i + 1] + seen.sum()])
    return seen


def grows_a_tuple(x):
    states = ()
    for row in x:
        states += (row * len(states),)
    return states


def returns_a_list(x):
    return [row * i for i, row in enumerate(reversed(x)) if row[0] > 0]


def appends_pairs(x):
    pairs = []
    for row, other in zip(x, x.flip(0), strict=True):
        pairs.append((row + other, row.sum().item()))
    return torch.stack([row * weight for row, weight in pairs])


def appends_in_a_helper(x):
    def fill(out):
        for row in x:
            out.append(row + out[-1])

    rows = [x[0]]
    fill(rows)
    return torch.stack(rows)


def extends_a_shared_list(x):
    rows = alias = [x[0]]
    rows += list(x.unbind())
    rows.extend(x[1:].unbind())
    return torch.stack(alias)


def edits_a_list(x):
    rows = list(x)
    rows.insert(0, rows.pop() * 2)
    rows[-1] = rows[0] + 1
    rows.reverse()
    return torch.cat(rows[::2] + rows[-2:])


def works_off_a_list(x):
    pending, total = list(x), x[0] * 0
    while pending:
        total = total * 0.5 + pending.pop(0)
    return total


def reduces_numbers(x):
    values = x[:, 0].tolist()
    sizes = [int(abs(v) * 2) for v in values]
    spread = max(values) - min(values) + sum(v * v for v in values)
    return torch.tensor(sizes) * spread, any([size > 2 for size in sizes])


def builds_a_cache(x):
    class Cache:
        keys = None

    cache = Cache()
    for row in x:
        cache.keys = (
            row[None] if cache.keys is None else torch.cat([cache.keys, row[None]])
        )
    return x if cache.keys is None else cache.keys.cumsum(0)


def makes_its_state_on_the_first_turn(x):
    state = None
    for row in x:
        if state is None:
            state = {"sum": row * 0, "rows": []}
        state["sum"] = state["sum"] + row
        state["rows"].append(state["sum"])
    return x if state is None else torch.stack(state["rows"])


def writes_in_place(x):
    for i in range(1, x.size(0)):
        x[i] += x[i - 1]
    return x[-1]


def leaves_nested_loops(x):
    for i in range(len(x)):
        for j in range(i):
            if x[j, 0] > 1:
                return x[j] + i
            if x[j, 1] > 0:
                break
        else:
            x = x + 0.1
            continue
        x = x * 1.1
    return x[0]


def draws_on_each_turn(x):
    for _ in range(len(x)):
        x = x + torch.rand(4)
    return x + torch.rand(4)


def branches_after_the_loop(x):
    y, n = x[0] * 0, len(x)
    for _ in x:
        y = y + n
    return y.exp() if y[0] == n * n else y


def makes_tensors_of_lists(x):
    kept = [i for i in range(len(x)) if x[i, 0] > 0]
    y = x.clone()
    y[kept] = 0
    firsts = torch.tensor([row[0] * 2 for row in x])
    return x[kept], y, firsts, torch.LongTensor(kept), torch.tensor([[0, *kept]])


def skips_what_it_has_seen(x):
    seen = []
    for row in x:
        if (best := int(row.argmax())) not in seen:
            seen.append(best)
    return seen


def reduces_generators(x):
    total = sum(row * 2 for row in x) + max(row.sum() for row in x)
    return torch.stack((total, *tuple(row.exp() for row in x if row[0] > 0), x[0]))


def repeats_a_list(x):
    return torch.tensor([1] * len(x) + (12 - len(x)) * [0, 2])


def catches_a_bad_index(x):
    rows = [row * 2 for row in x]
    try:
        return rows[2]
    except IndexError:
        return rows[0]


def drops_what_is_close(x):
    kept = []
    while len(x) > 0:
        kept.append(x[0])
        x = x[((x[1:] - x[0]).norm(dim=1) > 2).nonzero().squeeze(1) + 1]
    return torch.stack(kept)


def cuts_into_pieces(x):
    return torch.cat([piece - piece.mean() for piece in torch.split(x, 2)])


LOOPS = [
    halves,
    assigns_in_its_test,
    asks_a_helper,
    never_ends_by_itself,
    counts_for_ever,
    starts_as_none,
    starts_as_a_number,
    grows_a_tensor,
    grows_a_tuple,
    returns_a_list,
    appends_pairs,
    appends_in_a_helper,
    edits_a_list,
    works_off_a_list,
    reduces_numbers,
    builds_a_cache,
    makes_its_state_on_the_first_turn,
    writes_in_place,
    leaves_nested_loops,
    draws_on_each_turn,
    branches_after_the_loop,
    makes_tensors_of_lists,
    skips_what_it_has_seen,
    reduces_generators,
    repeats_a_list,
    catches_a_bad_index,
    drops_what_is_close,
    cuts_into_pieces,
]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("function", LOOPS, ids=lambda f: f.__name__)
def test_loop(function, first):
    program, _ = check_program(
        module_of(function), CALLS[first], *CALLS, *randn((40, 4))
    )
    assert count_loops(program) > 0


def test_list_is_extended_for_all_that_refer_to_it():
    check_program(module_of(extends_a_shared_list), *CALLS)


def test_list_that_pytorch_reads_by_itself_is_guarded():
    model = module_of(lambda x: torch.DoubleTensor([v * 2 for v in x[:, 0].tolist()]))
    program, _ = check_program(model, CALLS[0])
    with pytest.raises(wick.GuardError):
        program(CALLS[0][0] + 1)


def test_iterator_that_each_turn_advances_is_not_frozen():
    def forward(x):
        signs = itertools.cycle([1.0, -2.0])
        for _ in range(3):
            next(signs)
        steps = map(float, range(99))
        for _ in x:
            x = x + next(signs) * next(steps)
        return x

    check_program(module_of(forward), CALLS[1], *CALLS[:3])


def test_interrupt_deep_in_a_loop_leaves_all_as_it_was():
    def forward(self, x):
        for row in x:
            if row.sum() > 100:
                self.seen.append(row)
                raise KeyboardInterrupt
        return x

    model, code = module_of(forward, seen=[]), forward.__code__
    with pytest.raises(KeyboardInterrupt):
        wick.capture(model, CALLS[0])
    assert forward.__code__ is code
    assert model.seen == []
    check_program(module_of(halves), *CALLS)


def test_loop_that_never_turns_still_runs_its_test():
    def forward(x):
        enabled = False
        if x.sum() < 0:
            while torch.rand(()) > x.mean() and enabled:
                x = x + 1
        return x + torch.rand(4)

    check_program(module_of(forward), (torch.ones(4),), (-torch.ones(4),))


def test_example_without_turns():
    check_program(module_of(halves), (torch.zeros(2, 4),), *CALLS)
    check_program(module_of(grows_a_tensor), (torch.zeros(0, 4),), *CALLS)


def for_a_count(x, turns):
    for _ in range(turns):
        x = x + 1
    return x


def for_a_constant(x, _):
    for _ in range(10_000):
        x = x + 1
    return x


def until_a_constant(x, _):
    turn = 0
    while turn < 10_000:
        x, turn = x + 1, turn + 1
    return x


@pytest.mark.parametrize("function", [for_a_count, for_a_constant, until_a_constant])
def test_ten_thousand_turns_are_one_node(function):
    x = torch.zeros(2)
    program, _ = check_program(module_of(function), (x, 10_000), (x, 3))
    assert count_loops(program) == 1
    assert str(program).count("aten.add") == 1


def test_loop_over_layers_unrolls_even_with_an_exit():
    def forward(self, x):
        for index in range(len(self.layers)):
            x = self.layers[index](x) * 2
            if x.abs().max() > 2:
                break
        return x, index

    model = module_of(forward, layers=nn.ModuleList(nn.Linear(4, 4) for _ in range(20)))
    program, _ = check_program(model, *CALLS, (torch.zeros(1, 4),))
    assert count_loops(program) == 0
    assert str(program).count("aten.linear") == 20


def test_layers_zipped_with_rows_stop_at_the_shorter():
    def forward(self, x):
        y = x[0]
        for layer, row in zip(self.layers, x, strict=False):
            y = layer(y + row)
        return y

    check_program(
        module_of(forward, layers=nn.ModuleList(nn.Linear(4, 4) for _ in range(4))),
        *CALLS,
    )


def test_loop_that_needs_a_plain_number_is_unrolled_and_says_so():
    def forward(x):
        for i in range(len(x)):
            x = x * len(f"turn {i * 5}")
        return x

    program, _ = check_program(module_of(forward), *CALLS[:3], *randn((4, 4)))
    with pytest.raises(wick.GuardError, match="plain number that differs on each turn"):
        program(torch.ones(50, 4))


def test_generator_is_not_run_past_a_break():
    def forward(x):
        numbers = (n for n in range(1, 6))
        for n in numbers:
            if (x * n).abs().max() > 4:
                break
        return x * sum(numbers)

    check_program(module_of(forward), *CALLS)


def test_explicit_while_loop():
    def forward(x):
        def body(turns, y):
            return turns + 1, y / 2

        return torch.while_loop(
            lambda _, y: y.abs().max() > 0.2, body, (torch.tensor(0), x)
        )

    program = wick.capture(module_of(forward), CALLS[0])
    assert count_loops(program) == 1
    for (x,) in CALLS:
        y, turns = halves(x)
        torch.testing.assert_close(program(x), (torch.tensor(turns), y))


@pytest.mark.parametrize(("dim", "reverse"), [(0, False), (1, True)])
def test_explicit_scan(dim, reverse):
    def forward(x):
        def step(carry, row):
            return {"sum": carry["sum"] + row}, (carry["sum"] * row, row.sum())

        return scan(step, {"sum": x.sum(dim) * 0}, x, dim=dim, reverse=reverse)

    model = module_of(forward)
    program = wick.capture(model, CALLS[0])
    assert count_loops(program) == 1
    for (x,) in CALLS:
        torch.testing.assert_close(program(x), model(x))


@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed):
    verdict, details = random_control_flow.judge(seed)
    assert verdict in ("same", "always raises"), details


def test_a_loop_may_call_a_function_that_has_yet_to_be_rewritten():
    def place(row, index):
        return row + torch.tensor([index * 0.5])

    def forward(x):
        return torch.stack([place(row, index) for index, row in enumerate(x)])

    def beyond(x):
        pieces = [x[: index + 1] for index in range(len(x))]
        return torch.cat([place(piece, piece.size(0)) for piece in pieces])

    for function in (forward, beyond):
        check_program(module_of(function), *randn((2, 3), (40, 2)))
