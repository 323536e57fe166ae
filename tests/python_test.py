"""Ordinary Python, alone and around branches and loops on data."""

import contextlib
import enum
import functools
import logging
import warnings

import numpy as np
import pytest
import torch
from checks import assert_acts_as, check_program, module_of
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

import wick

LOG = logging.getLogger(__name__)
TABLE = np.linspace(0, 1, 4, dtype=np.float32)
CASES = []


def case(function):
    CASES.append(function)
    return function


def stages(x):
    yield x + 1
    if x.sum() > 0:
        yield x * 2
    else:
        yield -x
    yield from (x * k for k in range(2))


@case
def generator_with_a_branch(x):
    return sum(stages(x))


@case
def generator_whose_count_is_a_branch(x):
    def some():
        yield x
        if x.sum() > 0:
            yield x * 2

    return torch.cat(list(some()))


@case
def generator_over_rows(x):
    def rows():
        for row in x:
            if row.sum() > 0:
                yield row * 2

    total = x[0]
    for row in rows():
        total = total + row
    return total


@case
def generator_with_a_while(x):
    def halves(y):
        while y.abs().max() > 0.1:
            y = y / 2
            yield y

    return torch.stack([x, *halves(x)])


def chunks(x, size=2, *scales, shift=0):
    for start in range(0, x.size(0), size):
        yield x[start : start + size] * len(scales) + shift
    yield from rows_above(x, 1)


def rows_above(x, limit):
    try:
        for row in x:
            if row.sum() > limit:
                yield row[None]
    finally:
        x.mul_(0.5)


@case
def generators_inside_each_other(x):
    parts = []
    for index, chunk in enumerate(chunks(x, 2, 1, 1, shift=x.size(0))):
        last = chunk.sum(0) * index
        parts.append(last)
    return torch.stack(parts) + last, sum((c.sum() for c in chunks(x)), x.sum())


@case
def generator_that_is_left_early(x):
    found = None
    for chunk in chunks(x, 1, 1):
        if chunk.sum() > 2:
            found = chunk
            break
    return x * 2 if found is None else x + found


def resumes_by_name(x):
    rows = rows_above(x * 1, 0)
    for row in rows:
        if row.sum() > 1:
            break
    return torch.cat([x, *rows])


def resumes_through_a_call(x):
    held = {"rows": rows_above(x * 1, 0)}
    for row in held.get("rows"):
        if row.sum() > 1:
            break
    return torch.cat([x, *held["rows"]])


@pytest.mark.parametrize("forward", [resumes_by_name, resumes_through_a_call])
def test_a_generator_that_is_resumed_after_a_break_is_not_closed(forward):
    model = module_of(forward)
    x = torch.tensor([[0.5], [2.0], [3.0]])
    program = wick.capture(model, (x,))
    assert_acts_as(program, model, x)
    assert_acts_as(program, model, x.flip(0))


@case
def generator_that_is_sent_values(x):
    def running():
        total = 0
        while True:
            total = total + (yield total)

    adder = running()
    next(adder)
    adder.send(x)
    return adder.send(x * 2 if x.sum() > 0 else x)


@case
def generator_expressions(x):
    if any(row.sum() > 1 for row in x) and not all(row.max() > 2 for row in x):
        return sum((row * 2 for row in x), x[0])
    return torch.stack(tuple(row + 1 for row in x)).sum(0)


@case
def maps_and_filters(x):
    kept = filter(lambda row: row.sum() > 0, map(torch.tanh, x))
    return functools.reduce(torch.add, kept, x[0])


@case
def closure_that_writes(x):
    total, count = x[0] * 0, 0

    def add(row):
        nonlocal total, count
        if row.sum() > 0:
            total, count = total + row, count + 1

    for row in x:
        add(row)
    return total * count


@case
def closure_that_is_chosen(x):
    def scaler(factor):
        return lambda y: y * factor

    scale = scaler(x.max()) if x.sum() > 0 else scaler(x.size(0))
    return scale(x)


@case
def closures_made_in_a_loop(x):
    total = x[0]
    for row in x:
        step = functools.partial(lambda y, z: y * 0.5 + z, z=row)
        total = step(total)
    return total


@case
def catches_its_own_error(x):
    try:
        if x.sum() > 0:
            raise ValueError("too large")
        y = x + 1
    except ValueError:
        y = x - 1
    else:
        y = y * 2
    finally:
        x = x * 3
    return x + y


@case
def catches_in_a_loop(x):
    def checked(row):
        if row.sum() <= 0:
            raise AssertionError
        return row

    total = x[0]
    for row in x:
        try:
            total = total + checked(row)
        except AssertionError:
            continue
        finally:
            total = total * 0.5
    return total


@case
def returns_and_breaks_through_finally(x):
    steps = []
    try:
        for row in x:
            try:
                if row.sum() > 1:
                    break
                if row.sum() < -2:
                    return row, steps
            finally:
                steps.append(row * 2)
        return x[0] * 2, steps
    finally:
        steps.append(x[0])


@case
def catches_a_missing_key(x):
    table = {"a": x} if x.sum() > 0 else {}
    with contextlib.suppress(KeyError):
        x = table["a"] * 2
    return x


@case
def no_grad_around_and_inside(x):
    with torch.no_grad():
        while x.abs().max() > 0.1:
            with torch.enable_grad():
                x = x / 2
    if x.sum() > 0:
        with torch.inference_mode():
            return x * 2
    return torch.no_grad()(torch.neg)(x)


@case
def autocast_around_and_inside(x):
    with torch.autocast("cpu", torch.bfloat16):
        y = x @ x.t() if x.sum() > 0 else x @ -x.t()
    for row in x:
        with torch.autocast("cpu", torch.bfloat16, enabled=bool(row.sum() > 0)):
            y = y.float() + (row[None] @ row[:, None]).float()
    return y.float()


@contextlib.contextmanager
def scaled(settings, factor):
    before, settings["scale"] = settings["scale"], factor
    try:
        yield settings
    finally:
        settings["scale"] = before


class Depth:
    def __init__(self):
        self.level, self.most = 0, 0

    def __enter__(self):
        self.level += 1
        self.most += self.level
        return self

    def __exit__(self, kind, *_):
        self.level -= 1
        return kind is ArithmeticError


@case
def own_context_managers(x):
    settings, depth = {"scale": 1.0}, Depth()
    with contextlib.ExitStack() as stack:
        stack.enter_context(depth)
        for row in x:
            with scaled(settings, 0.5), depth:
                if row.sum() > 0:
                    x = x * settings["scale"] + depth.level
    return x * settings["scale"] + depth.most


@case
def branches_inside_a_context_manager(x):
    settings = {"scale": 1.0}
    with scaled(settings, 3.0):
        if x.sum() > 0:
            x = x * settings["scale"]
        while x.abs().max() > 0.5:
            x = x / settings["scale"]
    return x + settings["scale"]


@case
def context_manager_that_swallows(x):
    with Depth():
        if x.sum() > 0:
            raise ArithmeticError
        x = x * 2
    return x


class Clipped(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, limit):
        ctx.save_for_backward(x)
        ctx.limit = limit
        while x.abs().max() > limit:
            x = x / 2
        return x + 1 if x.sum() > 0 else x - 1

    @staticmethod
    def backward(ctx, gradient):
        return gradient, None


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.mul_(2), x.argmax()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.mark_dirty(*inputs)
        ctx.mark_non_differentiable(output[1])


@case
def custom_functions(self, x):
    x = self.linear(x)
    for _ in range(x.size(0)):
        x = Clipped.apply(x, 0.5)
    return Doubled.apply(x.clone()) if x.sum() > 0 else (x, x.argmin())


def block(linear, x):
    y = linear(x)
    while y.abs().max() > 0.5:
        y = y / 2
    return y.relu() if y.sum() > 0 else -y


@case
def checkpoints(self, x):
    for _ in range(x.size(0)):
        x = checkpoint(block, self.linear, x, use_reentrant=False)
    return checkpoint_sequential([self.linear, nn.Tanh()], 2, x, use_reentrant=False)


@case
def reentrant_checkpoints(self, x):
    x = self.linear(x)
    for _ in range(x.size(0)):
        x = checkpoint(block, self.linear, x, use_reentrant=True)
    return x


@case
def numpy_constants(x):
    y = x * np.sqrt(2) + np.float32(0.5) * x + torch.from_numpy(TABLE) * np.pi
    if y.sum() > np.float32(3) and x.size(0) > np.int64(1):
        y = y[: np.int64(1)] * torch.tensor(TABLE[::-1].copy())
    for weight in TABLE:
        y = y + weight
    return y.view(np.int64(-1), np.prod([2, 2]))


@case
def numpy_on_sizes(x):
    rows = x.size(0)
    y = x / np.sqrt(rows) + np.log(rows + 1) + np.float64(2) * rows
    return y.reshape(np.prod(x.shape)) * (rows * np.int64(2) + np.ceil(rows / 2))


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 3


@case
def enums_chosen_by_data(x):
    level = Level.LOW
    for row in x:
        mode = Mode.UP if row.sum() > 0 else Mode.DOWN
        match mode:
            case Mode.UP:
                x, level = x + mode.value, Level.HIGH
            case Mode.DOWN:
                x = x - len(mode.name)
    return x * level + (x.size(0) + Level.HIGH) + (x.size(0) > Level.LOW)


@case
def logs_and_warns(x):
    LOG.info("got %s, with a sum of %.2f", x.shape, x.sum())
    for index, row in enumerate(x):
        LOG.debug(f"row {index} of {len(x)}")
        if row.sum() > 0:
            warnings.warn(f"row {index} sums to {row.sum():.1f}", stacklevel=2)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                x = x * 0.5
    return x


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", CASES)
def test_is_right_on_every_path(function, caplog):
    caplog.set_level(logging.DEBUG, __name__)
    model = module_of(function, linear=nn.Linear(4, 4))
    calls = [
        (torch.randn(rows, 4) + shift,) for rows in (3, 1, 6) for shift in (0, 2, -2)
    ]
    program, _ = check_program(model, *calls)
    assert "no guards" in program.explain()


def by_subscript(self, x):
    for index in x.argmax(1) * 5:
        x = self.experts[f"expert_{index}"](x)
    return x


def by_text(self, x):
    return x * self.scales[str(x.size(0))]


def by_attribute(self, x):
    return getattr(self, f"head{int(x.sum(0).argmax())}_out")(x)


@pytest.mark.parametrize("forward", [by_subscript, by_text, by_attribute])
def test_a_number_that_is_formatted_into_a_key(forward):
    experts = nn.ModuleDict({f"expert_{i}": nn.Linear(4, 4) for i in range(20)})
    heads = {f"head{i}_out": nn.Linear(4, 2) for i in range(4)}
    scales = {"1": 0.5, "3": 2.0, "12": 4.0}
    model = module_of(forward, experts=experts, scales=scales, **heads)
    calls = [(torch.randn(rows, 4),) for rows in (3, 1, 12, 3, 12)]
    program, _ = check_program(model, *calls)
    assert "no guards" in program.explain()


def test_a_formatted_key_that_is_missing_raises():
    model = module_of(by_text, scales={"1": 0.5, "3": 2.0})
    with pytest.raises(KeyError):
        wick.capture(model, (torch.ones(3),))(torch.ones(2))


def test_a_narrow_numpy_scalar_is_refused_as_an_argument():
    with pytest.raises(wick.CaptureError, match="'scale' is a float32"):
        wick.capture(
            module_of(lambda x, scale: x * scale), (torch.ones(2), np.float32(2))
        )


def test_logs_only_the_path_of_the_example(caplog):
    def forward(x):
        if x.sum() > 0:
            LOG.warning("positive")
        else:
            LOG.warning("negative")
            warnings.warn("negative", stacklevel=1)
        return x

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        wick.capture(module_of(forward), (torch.ones(2),))
    assert {record.message for record in caplog.records} == {"positive"}
