"""What a model keeps from call to call, and several methods over it."""

import collections
import copy
import threading

import pytest
import torch
from checks import assert_acts_as, assert_same, line_of, module_of, randn
from torch import nn

import wick

SIZES = randn((2, 4), (2, 4), (1, 4), (5, 4), (3, 4), (3, 4), (2, 4))


def check_calls(model, calls=SIZES):
    """Runs the calls in order, beside a twin of the model; plain and optimized."""
    untouched = copy.deepcopy(model)
    program = wick.capture(model, calls[0])
    assert_same(model.state_dict(), untouched.state_dict(), 0)
    program.run_passes("optimize").save("optimized.wick")
    for each in (program, wick.load("optimized.wick")):
        twin = copy.deepcopy(untouched)
        for args in calls:
            assert_acts_as(each, twin, *args)
    return program


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.calls += 1
        self.total += x.sum(0)
        return self.total / self.calls


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.keys = None

    def forward(self, x):
        new = self.proj(x)
        self.keys = new if self.keys is None else torch.cat([self.keys, new])
        return (x @ self.keys.T).softmax(-1) @ self.keys


def test_state_is_readable_and_resettable():
    model = Counter()
    program = wick.capture(model, SIZES[0])
    x = torch.ones(3, 4)
    first = program(x)
    earlier = program.state
    program(x)
    assert_same(earlier, {"calls": 1, "total": torch.full((4,), 3.0)})
    assert_same(program.state, {"calls": 2, "total": torch.full((4,), 6.0)})
    program.reset_state()
    assert_same(program.state, {"calls": 0, "total": torch.zeros(4)})
    assert_same(program(x), first)
    assert model.calls == 0 and not model.total.any()


def test_each_instance_and_each_file_starts_as_the_model_was():
    model = Counter()
    model(torch.ones(1, 4))
    program = wick.capture(model, SIZES[0])
    model(torch.ones(1, 4))
    program(torch.ones(1, 4) * 5)
    program.save("model.wick")
    for other in (program.new_instance(), wick.load("model.wick")):
        assert_same(other.state, {"calls": 1, "total": torch.ones(4)})
        other(torch.ones(1, 4))
    assert_same(program.state, {"calls": 2, "total": torch.full((4,), 6.0)})


def test_threads_take_turns():
    program = wick.capture(Counter(), SIZES[0])

    def work():
        for _ in range(200):
            program(torch.ones(1, 4))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(program.state, {"calls": 800, "total": torch.full((4,), 800.0)})


def test_caches_that_start_as_none_make_two_paths_in_all():
    program = check_calls(nn.Sequential(*[Attention() for _ in range(12)]))
    assert str(program).count(" if ") == 1
    assert program.state["11.keys"].shape == (18, 4)
    program.reset_state()
    assert program.state["11.keys"] is None


def test_batch_norm_in_training():
    layers = [nn.BatchNorm1d(4, momentum=m) for m in (0.1, None)] * 2
    model = nn.Sequential(*layers, *[nn.BatchNorm1d(4) for _ in range(50)]).train()
    twin = copy.deepcopy(model)
    calls = randn((3, 4), (6, 4))
    program = check_calls(model, calls)
    for args in calls:
        twin(*args)
    assert_same(program.state, dict(twin.named_buffers()))


def test_a_number_that_becomes_a_tensor():
    def forward(self, x):
        self.total = self.total + x.sum()
        return x + self.total

    program = check_calls(module_of(forward, total=0))
    assert_same(program.state, {"total": sum(x.sum() for (x,) in SIZES)})
    program.reset_state()
    assert program.state == {"total": 0}


def test_flags_strings_and_attributes_that_appear():
    def forward(self, x):
        if not hasattr(self, "first"):
            self.first = x.mean(0)
        self.flip = not self.flip
        self.mode = {"a": "b", "b": "c", "c": "a"}[self.mode]
        return (-x if self.flip else x) * (2 if self.mode == "c" else 1) + self.first

    check_calls(module_of(forward, flip=False, mode="a"))


def test_lists_and_deques():
    def forward(self, x):
        self.history.append(x.mean(0))
        self.sizes.append(x.size(0))
        self.window.append(x.sum(0))
        total = torch.stack(self.history).mean(0) * sum(self.sizes)
        return total + sum(self.window)

    window = collections.deque(maxlen=3)
    check_calls(module_of(forward, history=[], sizes=[2], window=window))
    start = [torch.ones(4), torch.zeros(4)]
    check_calls(module_of(forward, history=start, sizes=[], window=window))


def test_an_object_and_a_tuple_that_a_call_makes():
    class Cache:
        def __init__(self, x):
            self.last, self.count = x, 0

    def forward(self, x):
        self.cache = self.cache or Cache(x[0])
        self.cache.count += 1
        out, self.hidden = self.rnn(x, self.hidden)
        self.cache.last = self.cache.last + out[-1]
        return self.cache.last / self.cache.count

    check_calls(module_of(forward, cache=None, hidden=None, rnn=nn.LSTM(4, 4)))


def test_a_write_on_a_path_that_the_example_does_not_take():
    def forward(self, x):
        if x.size(0) > 4:
            self.scale.mul_(2)
        if x.size(0) == 1:
            self.shift = x[0]
        return x * self.scale + self.shift

    check_calls(module_of(forward, scale=torch.ones(4), shift=torch.zeros(4)))


def test_a_write_to_what_is_a_weight_on_another_path():
    def forward(self, x):
        target = x[0].clone() if x.size(0) == 2 else self.one
        targets = [x[0] * 1]
        if x.size(0) == 3:
            targets.append(self.other)
        torch._foreach_add_(targets, 1.0)
        return target.add_(1) + self.one * self.other

    weights = [nn.Parameter(torch.ones(4), requires_grad=False) for _ in range(2)]
    check_calls(module_of(forward, one=weights[0], other=weights[1]))


def test_a_count_that_only_another_path_keeps():
    def forward(self, x):
        if x.size(0) > 2:
            self.misses += 1
        return x * self.misses

    check_calls(module_of(forward, misses=1))


def test_a_write_after_a_branch_that_may_replace_the_tensor():
    def forward(self, x):
        if x.size(0) == 2:
            self.total = torch.zeros(4)
        self.total.add_(x.sum(0))
        return self.total.clone()

    check_calls(module_of(forward, total=torch.ones(4)), SIZES[2:] + SIZES)
    check_calls(module_of(forward, total=torch.ones(4)))


def test_a_write_that_reaches_a_weight_through_the_state():
    def forward(self, x):
        if x.size(0) == 1:
            self.current = self.start
        else:
            self.current.add_(x[0])
        return self.start + self.current

    check_calls(module_of(forward, start=torch.ones(4), current=torch.zeros(4)))


def test_two_attributes_that_hold_one_tensor():
    def forward(self, x):
        self.one.add_(x[0])
        return self.other * 2

    shared = torch.zeros(4)
    check_calls(module_of(forward, one=shared, other=shared))


@pytest.mark.parametrize("starts_shared", [True, False])
def test_resizing_a_tensor_that_two_attributes_hold_is_refused(starts_shared):
    def forward(self, x):
        self.one.resize_(x.size(0), 4).copy_(x)
        total = self.other.sum(0) * self.other.size(0)
        self.other = self.one
        return total

    one = torch.zeros(2, 4)
    model = module_of(forward, one=one, other=one if starts_shared else one.clone())
    with pytest.raises(wick.CaptureError, match="two names"):
        wick.capture(model, SIZES[0])


def test_a_parameter_that_is_written():
    model = nn.Embedding(6, 4, max_norm=0.5)
    check_calls(model, [(torch.tensor(ids),) for ids in ([1, 2], [2, 5, 0], [3])])


def test_state_that_a_loop_writes():
    def forward(self, x):
        for row in x:
            self.ring[self.at % 3] = row
            self.at += 1
        return self.ring.sum(0) * self.at

    check_calls(module_of(forward, ring=torch.zeros(3, 4), at=0))


def test_a_result_that_is_the_state():
    def forward(self, x):
        self.seen.append(x.sum(0))
        self.last["x"] = x
        return self.seen, self.last

    check_calls(module_of(forward, seen=[], last={}))


def test_an_attribute_that_is_only_written_can_be_read():
    def forward(self, x):
        self.weights = x.softmax(-1)
        return self.weights @ x.T

    program = check_calls(module_of(forward))
    assert_same(program.state, {"weights": SIZES[-1][0].softmax(-1)})
    assert " if " not in str(program)


def test_what_is_set_up_once_is_no_state():
    def forward(self, x):
        self.is_ready = True
        self.table = torch.arange(4.0)
        return x + self.table

    assert check_calls(module_of(forward)).state == {}


CALLS = 0
FIRST = {}


def test_globals_are_state_too():
    def forward(x):
        global CALLS
        CALLS += 1
        return FIRST.setdefault("x", x[0] * 2) * CALLS

    program = wick.capture(module_of(forward), SIZES[0])
    assert (CALLS, FIRST) == (0, {})
    for count, (x,) in enumerate(SIZES[2:], 1):
        assert_same(program(x), SIZES[2][0][0] * 2 * count)


def test_writes_through_data_and_attributes_of_a_buffer():
    def forward(self, x):
        self.total.data[0] += x.sum()
        self.marked.calls = getattr(self.marked, "calls", 0) + 1
        return x * self.total * self.marked.calls

    check_calls(module_of(forward, total=torch.zeros(4), marked=torch.zeros(1)))


def test_assignments_to_data():
    def forward(self, x):
        before = self.mean.clone()
        self.mean.data = 0.9 * self.mean.data + 0.1 * x.mean(0)
        self.mean.mul_(2)
        self.codes.weight.data = self.codes.weight * 0.5 + x[0]
        return self.codes(x) + self.mean - before

    check_calls(module_of(forward, mean=torch.ones(4), codes=nn.Linear(4, 4)))


def test_data_that_is_set_to_a_constant_and_then_written():
    def forward(self, x):
        self.total.data = torch.ones(4) * 2
        return self.total.add_(x[0]).clone()

    check_calls(module_of(forward, total=torch.ones(4)))


def test_a_deque_that_a_call_makes():
    def forward(self, x):
        if self.window is None:
            self.window = collections.deque(maxlen=2)
        self.window.append(x.sum(0))
        return sum(self.window)

    check_calls(module_of(forward, window=None))


def test_a_model_that_knows_an_argument_again_is_refused():
    def forward(self, x):
        if x is not self.source:
            self.source, self.position = x, 0
        self.position += 1
        return x * self.position

    with pytest.raises(wick.CaptureError, match="knows it again"):
        wick.capture(module_of(forward, source=None, position=0), SIZES[0])


def test_a_stored_view_of_written_memory_is_refused():
    def forward(self, x):
        self.whole.add_(1)
        return x + self.part

    whole = torch.zeros(2, 4)
    with pytest.raises(wick.CaptureError, match="second name") as caught:
        wick.capture(module_of(forward, whole=whole, part=whole[0]), SIZES[0])
    assert line_of(forward, "self.part") in str(caught.value)
    assert not whole.any()


def test_writes_to_two_stored_views_are_refused():
    def forward(self, x):
        self.part.add_(1)
        self.whole.mul_(2)
        return x + self.part

    whole = torch.zeros(2, 4)
    with pytest.raises(wick.CaptureError, match="second name"):
        wick.capture(module_of(forward, whole=whole, part=whole[0]), SIZES[0])


def test_state_of_ever_new_forms_is_refused():
    def forward(self, x):
        self.trail += "."
        return x * len(self.trail)

    model = module_of(forward, trail="")
    with pytest.raises(wick.CaptureError, match=r"self\.trail"):
        wick.capture(model, SIZES[0])
    assert model.trail == ""


def test_a_model_that_fails_keeps_its_buffers():
    def forward(self, x):
        size = bytes(x.size(0)) if type(x) is torch.Tensor else x.missing
        self.total.add_(len(size))
        return x

    model = module_of(forward, total=torch.zeros(1))
    with pytest.raises(wick.CaptureError):
        wick.capture(model, SIZES[0])
    assert not model.total.any()


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = Attention()
        self.head = nn.Linear(4, 3)

    def prefill(self, prompt, scale=1.0):
        self.attention.keys = None
        return self.head(self.attention(prompt))[-1] * scale + torch.tensor(1.0)

    def step(self, token):
        seen = self.attention.keys.size(0)
        return self.head(self.attention(token[None]))[0] * torch.tensor(2.0) / seen


def test_methods_share_weights_and_state():
    model = Decoder()
    examples = {"prefill": (SIZES[0], {"scale": 2.0}), "step": torch.randn(4)}
    examples["head"] = SIZES[0]
    wick.capture(model, methods=examples).run_passes("optimize").save("model.wick")
    program = wick.load("model.wick")
    assert program.methods == ["prefill", "step", "head"]
    assert list(program.step.inputs) == ["token"]
    with pytest.raises(wick.GuardError, match="state"):
        program.step(torch.randn(4))
    for (prompt,) in SIZES[2:5]:
        assert_acts_as(program.prefill, model.prefill, prompt, scale=0.5)
        for token in torch.randn(3, 4):
            assert_acts_as(program.step, model.step, token)
    assert_acts_as(program.method("head"), model.head, torch.randn(7, 4))
    with pytest.raises(AttributeError, match="it has prefill, step, head"):
        program.decode(torch.randn(4))


def test_a_constant_that_one_method_leaves_for_another_is_state():
    class Switch(nn.Module):
        sign = 1

        def forward(self, x):
            return x * self.sign

        def flip(self):
            self.sign = -1

    program = wick.capture(Switch(), SIZES[0], methods={"flip": ()})
    x = torch.randn(3, 4)
    assert program.methods == ["forward", "flip"]
    assert_same(program(x), x)
    assert program.flip() is None
    assert_same(program(x), -x)
