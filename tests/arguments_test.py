"""Lists of any length and plain objects as arguments and results, and their changes."""

import collections
import copy
import sys
import types

import pytest
import torch
import transformers
from checks import assert_acts_as, assert_same, check_program, module_of
from torch import nn

import wick


def tensors(*lengths):
    return [torch.randn(length, 3) for length in lengths]


def pools(self, images):
    return torch.stack([self.linear(image).mean(0) for image in images])


def test_a_list_of_tensors_has_any_length():
    model = module_of(pools, linear=nn.Linear(3, 2))
    calls = [(tensors(2, 5),), (tensors(4),), (tensors(1, 2, 3, 4),)]
    program, loaded = check_program(model, *calls)
    assert list(program.inputs) == ["images"]
    with pytest.raises(wick.InputError, match=r"'images\.1' must have rank 2"):
        loaded([torch.randn(2, 3), torch.randn(3)])
    with pytest.raises(wick.InputError, match=r"'images\.0' must be a tensor"):
        loaded([None])
    with pytest.raises(wick.Error, match="requires gradients"):
        loaded([torch.randn(2, 3, requires_grad=True)])


def test_a_list_may_be_nested_or_empty_and_hold_dicts():
    def forward(x, *, batch):
        for target in batch["targets"]:
            x = x + target["boxes"].sum() * target["labels"].size(0)
        return x

    def batch(count):
        items = [{"boxes": t, "labels": t[:, 0].long()} for t in tensors(*range(count))]
        return {"targets": items}

    model, x = module_of(forward), torch.randn(2)
    program = wick.capture(model, (x,), {"batch": batch(2)})
    for count in (0, 1, 4):
        assert_acts_as(program, model, x, batch=batch(count))


def unpacks(xs):
    first, second = xs
    return first.sum() - second.sum()


def sorts(xs):
    return sorted(xs, key=lambda x: x.size(0))[0]


def compares_identities(xs):
    return xs[0] * 2 if xs[0] is xs[-1] else xs[0]


@pytest.mark.parametrize("function", [unpacks, sorts, compares_identities])
def test_a_list_that_must_keep_its_length_does(function):
    program, _ = check_program(module_of(function), (tensors(2, 5),), (tensors(3, 1),))
    assert list(program.inputs) == ["xs.0", "xs.1"]
    with pytest.raises(wick.InputError, match="'xs' must be a list of 2"):
        program(tensors(1, 2, 3))


def test_one_list_varies_beside_one_that_cannot():
    def forward(pair, rest):
        return unpacks(pair) + torch.cat(rest)

    calls = [(tensors(2, 5), tensors(1, 2)), (tensors(1, 1), tensors(1, 2, 3))]
    program, _ = check_program(module_of(forward), *calls)
    assert list(program.inputs) == ["pair.0", "pair.1", "rest"]


def test_constants_and_tuples_fix_a_length():
    model = module_of(pools, linear=nn.Linear(3, 2))
    for program in (
        wick.capture(model, (tensors(2, 5),), constants=["images"]),
        wick.capture(model, (tuple(tensors(2, 5)),)),
    ):
        assert list(program.inputs) == ["images.0", "images.1"]


def test_a_list_meets_a_list_of_modules():
    def forward(self, xs):
        return [layer(x) for layer, x in zip(self.layers, xs, strict=False)]

    model = module_of(forward, layers=nn.ModuleList(nn.Linear(3, n) for n in (1, 2, 3)))
    check_program(model, (tensors(2, 5, 1),), (tensors(4),), (tensors(1, 2, 3, 4),))


def test_further_examples_may_have_other_lengths():
    model = module_of(pools, linear=nn.Linear(3, 2))
    program = wick.capture(model, (tensors(2, 5),), examples=[(tensors(1, 2, 3),)])
    assert_acts_as(program, model, tensors(4))


def through_a_file(model, *args, **kwargs):
    wick.capture(model, args, kwargs).run_passes("optimize").save("model.wick")
    return wick.load("model.wick")


def contents(value):
    """With each object as its class and its attributes."""
    if isinstance(value, dict):
        return {key: contents(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [contents(item) for item in value]
    if isinstance(value, torch.Tensor | int | float | None):
        return value
    if isinstance(value, type) or not hasattr(value, "__dict__"):
        return {str(value): None}
    return {type(value).__name__: contents(vars(value))}


@torch.no_grad()
def assert_changes_as(program, model, *args, **kwargs):
    outcomes = []
    for function in (program, model):
        own = copy.deepcopy((args, kwargs))
        outcomes.append(contents((function(*own[0], **own[1]), own)))
    assert_same(*outcomes)


def test_writes_to_the_tensors_of_a_list():
    def forward(xs):
        for x in xs:
            x.mul_(2)
        return xs[0] + 1

    model = module_of(forward)
    program = through_a_file(model, tensors(2, 2))
    assert_changes_as(program, model, tensors(1, 2, 3))
    assert_changes_as(program, model, tensors(2) * 2)


def test_changes_a_list_and_a_dict():
    def forward(x, history, output):
        history.append(x * 2)
        output["steps"] += 1
        if x.sum() > 0:
            output["last"] = x
        return torch.cat(history)

    model = module_of(forward)
    x = torch.ones(2, 3)
    program = through_a_file(model, x, tensors(1), {"steps": 0, "last": x * 0})
    for sign, history in ((1, tensors(1, 2)), (-1, [])):
        state = {"steps": 5, "last": x * 3}
        assert_changes_as(program, model, x * sign, history, state)


def test_a_change_on_another_path_than_the_example_takes():
    def forward(x, best):
        if x.sum() > 0:
            best["x"] = x.flatten() if x.size(0) > 1 else x[0]
            return x * 2
        return x.sum(0)

    model = module_of(forward)
    program = through_a_file(model, -torch.ones(2, 3), {"x": torch.zeros(1)})
    for x in (torch.ones(2, 3), -torch.ones(4, 3), torch.ones(1, 3)):
        assert_changes_as(program, model, x, {"x": torch.zeros(1)})


def test_changes_the_dicts_in_a_list():
    def forward(targets):
        for target in targets:
            target["boxes"] = target["boxes"] * 2

    model = module_of(forward)
    program = through_a_file(model, [{"boxes": x} for x in tensors(1, 2)])
    first, second = targets = [{"boxes": torch.ones(n, 3)} for n in (4, 1)]
    program(targets)
    assert targets[0] is first
    assert torch.equal(second["boxes"], torch.full((1, 3), 2.0))


class Tape:
    def __init__(self, values):
        self.values, self.steps, self.is_open = values, 0, True
        self.extra = types.SimpleNamespace(kind=Tape)

    def push(self, x):
        self.values, self.steps = torch.cat([self.values, x]), self.steps + 1
        return self


def pushes(x, tape):
    return {"tape": tape.push(x), "mean": tape.values.mean() * tape.steps}


def test_returns_the_object_that_it_has_changed():
    program = through_a_file(module_of(pushes), torch.ones(2), Tape(torch.ones(1)))
    tape = Tape(torch.zeros(3))
    extra = tape.extra
    for _ in range(2):
        assert program(torch.ones(1), tape)["tape"] is tape
    assert (tape.steps, tape.values.tolist()) == (2, [0, 0, 0, 1, 1])
    assert tape.extra is extra
    tape.is_open = False
    with pytest.raises(wick.InputError, match=r"'tape\.is_open' must be True"):
        program(torch.ones(1), tape)


def test_refuses_one_object_for_two_that_change():
    def forward(x, a, b):
        return a.push(x).values.sum() + b.values.sum()

    x, tape = torch.ones(2), Tape(torch.ones(1))
    program = wick.capture(module_of(forward), (x, tape, Tape(x)))
    with pytest.raises(wick.InputError, match="'a', and 'b' is the same object"):
        program(x, tape, tape)
    assert tape.steps == 0


def test_dicts_stand_in_for_a_class_that_is_not_imported(monkeypatch):
    x = torch.ones(2)
    start = through_a_file(module_of(lambda x: Tape(x)), x)
    step = through_a_file(module_of(pushes), x, Tape(x))
    monkeypatch.delattr(sys.modules[__name__], "Tape")
    tape = start(x)
    assert type(tape) is dict
    step(x, tape)
    assert (tape["steps"], len(tape["values"])) == (1, 4)


def test_a_result_runs_no_code_of_its_class(monkeypatch):
    program = through_a_file(module_of(lambda x: Tape(x)), torch.ones(2))
    calls = []
    for name in ("__new__", "__init__", "__setattr__", "__del__"):
        kind = type("Tape", (), {name: lambda *_, name=name: calls.append(name)})
        monkeypatch.setattr(sys.modules[__name__], "Tape", kind)
        assert type(program(torch.ones(2))) is (dict if name == "__del__" else kind)
    assert calls == []


def test_refuses_an_object_that_holds_itself_or_something_hidden():
    tape = Tape(torch.ones(1))
    for hidden, name in ((tape, "Tape"), (collections.deque(), "deque")):
        tape.extra = hidden
        with pytest.raises(wick.CaptureError, match=rf"'tape\.extra' is a {name}"):
            wick.capture(module_of(pushes), (torch.ones(1), tape))


def language_model(**options):
    config = transformers.MistralConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        **options,
    )
    return transformers.MistralForCausalLM(config).eval()


def tokens(batch, length):
    return torch.randint(32, (batch, length))


@pytest.mark.parametrize("window", [None, 4])
@torch.no_grad()
def test_a_cache_goes_out_and_in_again(window):
    model = language_model(sliding_window=window)
    prefill = through_a_file(model, tokens(2, 3))
    example = model(tokens(2, 3)).past_key_values
    step = through_a_file(model, tokens(2, 1), past_key_values=example)
    assert example.get_seq_length() == 3

    prompt = tokens(1, 2)
    assert_changes_as(prefill, model, prompt)
    cache = prefill(prompt).past_key_values
    assert type(cache) is transformers.DynamicCache
    for length in (1, 2, 1):
        assert_changes_as(step, model, tokens(1, length), past_key_values=cache)
        assert step(tokens(1, length), past_key_values=cache).past_key_values is cache
    assert cache.get_seq_length() == 6


@pytest.mark.parametrize("window", [None, 4])
@torch.no_grad()
def test_a_static_cache_is_written_in_place(window):
    model = language_model(sliding_window=window)

    def filled(batch, length, room):
        cache = transformers.StaticCache(model.config, max_cache_len=room)
        return model(tokens(batch, length), past_key_values=cache).past_key_values

    step = through_a_file(model, tokens(2, 1), past_key_values=filled(2, 2, 8))
    cache = filled(1, 3, 10)
    for _ in range(3):
        assert_changes_as(step, model, tokens(1, 1), past_key_values=cache)
        step(tokens(1, 1), past_key_values=cache)
    assert cache.get_seq_length() == 6


@torch.no_grad()
def test_the_cache_of_an_encoder_and_a_decoder():
    config = transformers.T5Config(
        vocab_size=32, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    first = through_a_file(model, tokens(2, 3), decoder_input_ids=tokens(2, 2))

    def following(function, batch, length):
        output = function(
            tokens(batch, length), decoder_input_ids=tokens(batch, length)
        )
        return {
            "encoder_outputs": (output.encoder_last_hidden_state,),
            "decoder_input_ids": tokens(batch, 1),
            "past_key_values": output.past_key_values,
        }

    step = through_a_file(model, **following(model, 2, 3))
    assert_changes_as(step, model, **following(first, 1, 5))
