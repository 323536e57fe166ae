"""`wick.autowrap`, with `torch.fx.symbolic_trace` inside it."""

import copy
import functools
import importlib.util
import pathlib
import random
import traceback

import pytest
import torch
import transformers
from checks import assert_acts_as, assert_same, line_of, module_of
from torch import nn

import wick

# The warning says that the whole model has become one node.
pytestmark = pytest.mark.filterwarnings("error:wick.autowrap")

CONFORMANCE = pathlib.Path(__file__).parent / "conformance"
UP, DOWN = torch.arange(1.0, 9).view(2, 4), -torch.arange(1.0, 13).view(3, 4)


def net(forward, **members):
    layers = {name: nn.Linear(4, 4) for name in ("first", "inner", "last")}
    return module_of(forward, **layers, **members)


def trace(model, *args, ignore=(), **kwargs):
    with wick.autowrap(model, args, kwargs, ignore=ignore):
        return torch.fx.symbolic_trace(model)


def called_modules(traced):
    return [node.target for node in traced.graph.nodes if node.op == "call_module"]


def count_pieces(traced):
    return sum(
        "piece" in n.name and n.op == "call_function" for n in traced.graph.nodes
    )


def check(model, calls=((UP,), (DOWN,), (UP * 9,), (UP,)), **options):
    """Traces on the first call, and compares all with a twin that has its own state."""
    twin = copy.deepcopy(model)
    traced = trace(model, *calls[0], **options)
    for args in calls:
        assert_acts_as(traced, twin, *args)
    return traced


def branching(self, x):
    x = self.first(x)
    if x.sum() > 0:
        x = self.inner(x)
    return self.last(x)


@pytest.mark.parametrize("fails", [False, True])
def test_restores_everything_on_any_exit(fails):
    model = net(branching)
    other, kind, code = copy.deepcopy(model), type(model), branching.__code__
    before = [dict(vars(model)), dict(vars(kind)), dict(branching.__globals__)]
    try:
        with wick.autowrap(model, (UP,)):
            traced = torch.fx.symbolic_trace(model)
            assert_same(model(DOWN), traced(DOWN))
            assert branching.__code__ is code
            with pytest.raises(torch.fx.proxy.TraceError):
                torch.fx.symbolic_trace(other)
            if fails:
                raise KeyError
    except KeyError:
        assert fails
    assert type(model) is kind
    assert [vars(model), dict(vars(kind)), branching.__globals__] == before
    with pytest.raises(torch.fx.proxy.TraceError):
        torch.fx.symbolic_trace(model)


def test_refuses_what_is_no_model_or_example():
    for container in (nn.ModuleList([nn.ReLU()]), nn.Module()):
        with pytest.raises(ValueError, match="pass one of its submodules"):
            trace(container, UP)
    with pytest.raises(ValueError, match="call it once"):
        trace(nn.LazyLinear(2), UP)
    with pytest.raises(TypeError, match="not a builtin_function"):
        trace(len, UP)
    with pytest.raises(TypeError, match="list of names"):
        trace(net(branching), UP, ignore="first")
    model = net(branching)
    with wick.autowrap(model, UP), pytest.raises(ValueError, match="already"):
        trace(model, UP)


def test_wraps_only_the_branch():
    traced = check(net(branching))
    assert (called_modules(traced), count_pieces(traced)) == (["first", "last"], 1)


def test_enters_submodules_containers_and_helpers():
    def helper(layer, x):
        return layer(x if x.sum() > 0 else -x)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return helper(self.last, self.chain(x))

    blocks, chain = nn.ModuleList([net(branching)]), nn.Sequential(net(branching))
    assert called_modules(check(net(forward, blocks=blocks, chain=chain))) == [
        *("blocks.0.first", "blocks.0.last", "chain.0.first", "chain.0.last", "last")
    ]


def test_obeys_a_tracer_of_the_users():
    class Shallow(torch.fx.Tracer):
        def is_leaf_module(self, module, path):
            return True

    model = net(
        lambda self, x: self.block(x) if self.flag else x, block=net(branching), flag=1
    )
    with wick.autowrap(model, (UP,)):
        traced = torch.fx.GraphModule(model, Shallow().trace(model))
    assert called_modules(traced) == ["block"]
    assert_acts_as(traced, model, DOWN)


def doubled(method):
    def wrapper(self, *args, **kwargs):
        return 2 * method(self, *args, **kwargs)

    return wrapper


def doubled_politely(method):
    return functools.wraps(method)(doubled(method))


@pytest.mark.parametrize("decorate", [doubled, doubled_politely, torch.no_grad()])
def test_keeps_decorators(decorate):
    def method(self, x, scale=1):
        return branching(self, x) * scale

    model = net(branching)
    type(model).forward = decorate(method)
    traced = check(model)
    assert called_modules(traced) == ["first", "last"]
    assert traced(x=UP).requires_grad == model(UP).requires_grad
    with pytest.raises(wick.GuardError, match="`scale`"):
        traced(UP, scale=3)
    with pytest.raises(RuntimeError, match="shapes"):
        traced(torch.ones(5))
    assert torch.is_grad_enabled()
    assert_acts_as(trace(model, UP, scale=2), model, DOWN, scale=3)


def test_follows_inheritance_and_super():
    class Child(type(net(branching))):
        __gain = 3

        def forward(self, x):
            x = super().forward(x)
            if x.sum() > 0:
                x = super().forward(x) * self.__gain
            return x

    model = net(branching)
    model.__class__ = Child
    assert called_modules(check(model)) == ["first", "last"]


def test_decides_what_depends_on_the_model_alone():
    def forward(self, x):
        if self.wide and self.first.bias is not None and self.first.weight.shape[0] > 2:
            x = self.first(x)
        else:
            x = self.inner(x)
        return x if UP is DOWN else self.last(x)

    traced = check(net(forward, wide=True))
    assert [n.target for n in traced.graph.nodes] == ["x", "first", "last", "output"]


def test_errors_fire_at_run_time_at_the_users_line():
    def forward(self, x):
        if (total := x.sum()) < 0:
            raise ValueError(f"the total is {total:.0f}")
        assert x.max() < 50, "too large"
        return self.last(x) + total

    model = net(forward)
    traced = check(model, [(UP,), (UP * 2,)])
    traced.graph.eliminate_dead_code()
    traced.recompile()
    with pytest.raises(AssertionError, match="too large"):
        traced(UP * 9)
    for fail in (traced, lambda x: trace(model, x)):
        with pytest.raises(ValueError, match="the total is -78") as caught:
            fail(DOWN)
        frame = traceback.extract_tb(caught.tb)[-1]
        assert f"{frame.filename}:{frame.lineno}:" == line_of(forward, "raise")
    with pytest.raises(ValueError) as caught:
        traced(DOWN)
    assert "forward" in caught.value.__notes__[0]


def test_a_name_set_on_one_side_keeps_its_value_or_has_none():
    def forward(self, x, use):
        kept = x
        if x.sum() > 0:
            kept, fresh = x + 1, x * 2
        if use:
            kept = kept + fresh
        return kept if self.safe else fresh

    traced = check(net(forward, safe=True), [(UP, True), (DOWN, False)])
    with pytest.raises(NameError, match="fresh"):
        traced(DOWN, True)
    with pytest.raises(UnboundLocalError, match="fresh"):
        trace(net(forward, safe=False), UP, False)(DOWN, False)


def test_ignores_calls_by_name():
    def build_mask(x):
        return x.tril()

    def forward(self, x):
        return self.last(self.block(build_mask(x)))

    for ignore in (["build_mask", "block"], [build_mask, "Model"]):
        traced = check(net(forward, block=net(branching)), ignore=ignore)
        assert called_modules(traced) == ["block", "last"]
        assert "tril" not in traced.code


# Each calls `first` before what cannot be traced, and all but a few `last` after it.
def starred(self, x):
    *lead, width = self.first(x).shape
    return self.last(x.view(*lead, width).reshape((*lead, -1)))


def sizes(self, x):
    top = self.first(x).topk(min(3, x.shape[0]), dim=0).values
    return self.last(top) / len(x) + max(x.size(0), 2) + (-2) ** x.size(0)


def continues(self, x):
    for step in range(2):
        x = self.first(x) if step == 0 else x - 1
        if x.sum() > 0:
            continue
        x = self.inner(x)
    return self.last(x)


def breaks(self, x):
    x = self.first(x)
    for layer in (self.inner, self.inner):
        if x.sum() > 0:
            break
        x = layer(x)
    else:
        x = -x
    return self.last(x)


def loops(self, x):
    rows = [row * 2 for row in self.first(x)]
    while x.abs().max() > 1:
        x = x / 2
    return self.last(torch.stack(rows) + x)


def shadows(self, x):
    input, UP = self.first(x), x.sum() > 0
    if UP:
        input, max = input + 1, 1
    else:
        max = 2
    return self.last(input) * max


def updates(self, x):
    h, count = self.first(x), x.size(0)
    same, before = h, count
    if x.sum() > 0:
        h += 1
    else:
        h += 2
    h *= 2
    count += 1
    h[0, 1:] -= 1
    h[-1] = 0
    x.data += 1
    return self.last(same) * before + count


def shares_lists(self, x):
    parts, options = [self.first(x)], {"gain": 1}
    same = parts
    if x.sum() > 0:
        parts.append(x)
        options["gain"] = 3
    same.append(x * options["gain"])
    return self.last(torch.cat(parts))


def makes_tensors(self, x):
    total, noise = torch.zeros(4), torch.rand(4)
    total += self.first(x).sum(0)
    return self.last(total.add_(noise))


def looks_up(self, x):
    x, rows = self.first(x), len(x)
    gain = {2: 3.0}.get(rows, 5.0) + (rows in {3}) + [1, 2, 3, 4][rows]
    return self.last(x) * gain * len({rows, 2}) + len(f"{rows * 4}{'%d' % rows}")  # noqa: UP031


def catches(self, x):
    x = self.first(x)
    try:
        x = x.view(4, 2).t()
    except RuntimeError:
        x = -x
    return self.last(x)


def manages(self, x):
    x = self.first(x)
    with torch.autocast("cpu"):
        x = self.inner(x)
    return self.last(x.float())


def closes(self, x):
    x, calls = self.first(x), []

    def scaled(y):
        calls.append(y)
        return y * x

    y = scaled(x) if x.sum() > 0 else x
    return self.last(y) + len(calls)


def chooses(self, x):
    x = self.first(x)
    return self.last(torch.cond(x.sum() > 0, lambda: x.sin(), lambda: x.cos()))


@pytest.mark.parametrize(
    "forward",
    [
        *(starred, sizes, continues, breaks, loops, shadows, updates, shares_lists),
        *(makes_tensors, looks_up, catches, manages, closes, chooses),
    ],
)
def test_keeps_the_calls_around_a_construct(forward):
    assert called_modules(check(net(forward))) == ["first", "last"]


def test_an_early_return_takes_the_rest_with_it():
    def forward(self, x):
        if self.first(x).sum() > 0 or x.sum() < 0:
            return x
        return self.last(x)

    assert called_modules(check(net(forward))) == ["first"]


def test_never_decides_a_question_about_a_proxy():
    def forward(self, x, mask=None, extra=1):
        if mask is not None:
            x = x * mask
        if isinstance(extra, torch.Tensor) or hasattr(extra, "__len__"):
            x = x + len(extra)
        return self.last(x) * (mask is x) + (type(extra) is float)

    check(net(forward), [(UP,), (UP, UP), (DOWN, None, UP), (DOWN, 2, 0.5)])


def test_takes_any_signature():
    def forward(self, x, *rest, gain=UP[0], shift, **more):
        return self.last(torch.cat([x, *rest])) * gain + shift + more.get("bias", 0)

    model = net(forward)
    traced = trace(model, UP, shift=1)
    assert_acts_as(traced, model, UP, DOWN, UP, shift=2, bias=3)
    assert_acts_as(traced, model, DOWN, gain=2, shift=2)


def test_fixes_the_keys_of_keywords_that_it_hands_on():
    model = net(lambda self, x, **more: self.last(torch.add(x, x, **more)))
    traced = trace(model, UP, alpha=2)
    assert_acts_as(traced, model, DOWN, alpha=3)
    with pytest.raises(wick.GuardError, match="`more`"):
        traced(DOWN)


def test_reads_on_each_call_what_any_path_writes():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls, self.gain, self.history, self.left_scale = 0, 1.0, [], 1
            self.register_buffer("total", torch.zeros(4))

        def adapt(self, side):
            self.gain *= 2
            setattr(self, f"{side}_scale", 5)

        def forward(self, x):
            self.calls += 1
            self.total += x.sum(0)
            if x.sum() < 0:
                self.adapt("left")
                self.history.append(x)
            return (
                self.total * self.gain * self.left_scale
                + self.calls
                + len(self.history)
            )

    model = net(lambda self, x: self.last(self.counter(x)), counter=Counter())
    trace(model, DOWN)
    assert (model.counter.calls, model.counter.history) == (0, [])
    assert not model.counter.total.any()
    check(model)


def test_sees_writes_under_other_names():
    def push(items, item):
        items.append(item)

    def forward(self, x):
        if x.sum() < 0:
            push(self.seen, 1)
            self.put("gain")
        if x.sum() > 99:
            self.train()
        return self.last(x) * self.gain + len(self.seen) + self.training

    model = net(forward, seen=[], gain=1)
    type(model).put = lambda self, name: setattr(self, name, 4)
    assert called_modules(check(model)) == ["last"]


def test_keeps_modules_whole_if_a_piece_may_hook_them():
    def forward(self, x):
        if x.sum() < 0:
            self.block.register_forward_hook(lambda module, args, y: -y)
        return self.block(x)

    assert called_modules(check(net(forward, block=net(branching)))) == ["block"]


def test_draws_pythons_random_numbers_on_each_call():
    traced = trace(net(lambda self, x: x * random.random()), UP)
    assert not torch.equal(traced(UP), traced(UP))


def test_runs_hooks():
    model = net(branching)
    model.register_forward_pre_hook(lambda module, args: (args[0] + 1,))
    model.register_forward_hook(lambda module, args, y: y if y.sum() > 0 else None)
    model.first.register_forward_hook(lambda module, args, y: -y)
    assert called_modules(check(model)) == ["first", "last"]


def test_weights_inside_a_piece_belong_to_the_traced_module():
    model = net(branching)
    nn.init.ones_(model.first.weight)
    traced = trace(model, UP)
    assert traced.state_dict().keys() == model.state_dict().keys()
    traced(UP).sum().backward()
    assert traced.inner.weight.grad.any()
    twin = copy.deepcopy(traced).double()
    nn.init.zeros_(twin.inner.weight)
    assert_acts_as(traced, model, UP)
    assert_same(twin(UP.double())[0], twin.last(twin.inner.bias))


def test_makes_one_node_of_a_function_without_source():
    scope = {}
    exec("def clip(x): return x if x.sum() > 0 else -x", scope)
    clip = scope["clip"]
    assert called_modules(check(net(lambda self, x: self.last(clip(x))))) == ["last"]
    with pytest.warns(UserWarning, match="one node of all of Model"):
        check(module_of(clip))


def test_traces_a_transformers_model_down_to_its_linear_layers():
    config = transformers.LlamaConfig(
        vocab_size=11,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    ids = torch.randint(11, (3, 5))
    traced = trace(model, ids[:1], attention_mask=torch.ones(1, 5))
    linears = {name for name, m in model.named_modules() if isinstance(m, nn.Linear)}
    assert linears <= set(called_modules(traced))
    for tokens in (ids, ids[:, :1], ids):
        mask = torch.ones_like(tokens).triu(-1)
        ours, eager = (f(tokens, attention_mask=mask) for f in (traced, model))
        assert_same(ours.logits, eager.logits)
        assert ours.past_key_values.get_seq_length() == tokens.size(1)


@pytest.mark.parametrize(
    "case", sorted(CONFORMANCE.glob("cases/*/*.py")), ids=lambda path: path.stem
)
def test_passes_the_conformance_cases(case):
    spec = importlib.util.spec_from_file_location("run", CONFORMANCE / "run.py")
    run = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(run)
    assert run.judge(case, "wick-autowrap", None)[:2] == ("pass", "")
