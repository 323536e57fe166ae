"""A custom backward or a hook is kept, or refused when a backward pass reaches it."""

import copy

import pytest
import torch
from checks import assert_same, line_of, module_of
from torch import nn
from torch.autograd import Function
from torch.autograd.function import once_differentiable

import wick

ROWS = [torch.randn(n, 3, generator=torch.manual_seed(n)) for n in (2, 4, 1, 5)]
TABLE = torch.tensor([1.0, -2.0, 3.0])
SEEN = []


def reloaded(program):
    program.save("model.wick")
    return wick.load("model.wick")


def between_layers(step):
    return module_of(
        lambda self, x: self.last(step(self.first(x))).sin(),
        first=nn.Linear(3, 3),
        last=nn.Linear(3, 3),
    )


def gradients_of(function, x, order=1):
    sources = [x.clone().requires_grad_(), *function.parameters()]
    loss = 4 * function(sources[0]).sum()
    for _ in range(order):
        gradients = torch.autograd.grad(loss, sources, create_graph=order > 1)
        loss = gradients[0].square().sum()
    return gradients


class Rounded(Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, gradient: gradient)


class Reversed(Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength, ctx.shape = strength, x.shape
        return x

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.strength * gradient / ctx.shape[0], None


class Clipped(Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone() if x.sum() > 0 else x * 2

    @staticmethod
    def backward(ctx, gradient):
        while gradient.norm() > 0.5:
            gradient = gradient / 2
        return gradient * TABLE + torch.tensor(0.5)


class Exponential(Function):
    @staticmethod
    def forward(x, gain):
        return (x * gain).exp()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs, None, output)

    @staticmethod
    def backward(ctx, gradient):
        x, gain, _, y = ctx.saved_tensors
        for_gain = (gradient * y * x).sum() if ctx.needs_input_grad[1] else None
        return 2 * gradient * y * gain, for_gain


class Several(Function):
    @staticmethod
    def forward(ctx, x):
        signs = x.sign()
        ctx.mark_non_differentiable(signs)
        return x + 1, "text", x * 2, signs, x.argmax()

    @staticmethod
    def backward(ctx, first, _, second, signs, position):
        return (first + second).clamp(-1, 1) + signs + position


class Doubled(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.mul_(2))
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0]


class Once(Function):
    forward = staticmethod(lambda ctx, x: x * x)

    @staticmethod
    @once_differentiable
    def backward(ctx, gradient):
        return gradient * 7


def quantizer(levels):
    class Quantized(Function):
        forward = staticmethod(lambda ctx, x: (x * levels).round() / levels)
        backward = staticmethod(lambda ctx, gradient: gradient * levels)

    return Quantized.apply


def in_a_loop(x):
    total = x
    for _ in range(x.size(0)):
        total = total + Clipped.apply(x)
    return total


def several(x):
    first, _, second, signs, _ = Several.apply(x)
    return first * second * signs + Several.apply(x)[2]


def in_place(x):
    Doubled.apply(x)
    return x


def under_no_grad(x):
    with torch.no_grad():
        fixed = Reversed.apply(x, 2.0)
    return x * fixed.detach()


KEPT = {
    "straight through": Rounded.apply,
    "with numbers": lambda x: Reversed.apply(x, x.size(0) / 3) * Reversed.apply(x, 2),
    "applied twice": lambda x: Clipped.apply(x) * Clipped.apply(x),
    "in a loop": in_a_loop,
    "off the example's path": lambda x: Clipped.apply(x) if x.size(0) > 3 else x,
    "with saved tensors": lambda x: Exponential.apply(x, x.mean()),
    "with several outputs": several,
    "in place": in_place,
    "only once": Once.apply,
    "made on each call": lambda x: quantizer(2)(x) + quantizer(4)(x),
    "under no_grad": under_no_grad,
}


@pytest.mark.parametrize("name", KEPT)
def test_a_custom_backward_is_kept(name):
    model = between_layers(KEPT[name])
    program = wick.capture(model, ROWS[0])
    for variant in (program, reloaded(program.run_passes("cleanup"))):
        for x in ROWS:
            assert_same(gradients_of(variant, x), gradients_of(model, x))
    fast = program.run_passes("optimize")
    assert "_backward" not in str(fast).replace("test_a_custom_backward", "")
    assert_same(fast(ROWS[1]), model(ROWS[1]))


@pytest.mark.filterwarnings("error:.*in eager")
@pytest.mark.parametrize("name", ["straight through", "with saved tensors"])
def test_the_dynamo_backend_keeps_a_custom_backward(name):
    torch._dynamo.reset()
    model = between_layers(KEPT[name])
    compiled = torch.compile(model, backend="wick", dynamic=True)
    for x in ROWS[:2]:
        assert_same(gradients_of(compiled, x), gradients_of(model, x))


def test_a_second_derivative_is_eagers_or_is_refused_as_by_eager():
    model = between_layers(KEPT["with saved tensors"])
    program = wick.capture(model, ROWS[0])
    assert_same(gradients_of(program, ROWS[1], 2), gradients_of(model, ROWS[1], 2))
    with pytest.raises(RuntimeError, match="only once"):
        gradients_of(wick.capture(between_layers(Once.apply), ROWS[0]), ROWS[1], 2)


def test_the_callers_transforms_see_a_custom_backward_or_fail():
    model = between_layers(KEPT["straight through"])
    program = wick.capture(model, ROWS[0])
    ours = torch.func.grad(lambda x: 4 * program(x).sum())(ROWS[1])
    assert_same(ours, gradients_of(model, ROWS[1])[0])
    with pytest.raises(wick.Error, match="jvp"):
        torch.func.jvp(program, (ROWS[1],), (ROWS[1],))


class Logged(Function):
    forward = staticmethod(lambda ctx, x: x + 1)

    @staticmethod
    def backward(ctx, gradient):
        SEEN.append("backward")
        return gradient


class ThroughNumPy(Function):
    forward = staticmethod(lambda ctx, x: (x > 0).float())
    backward = staticmethod(lambda ctx, g: torch.from_numpy(g.numpy() * 2))


class Holding(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.layer = nn.Tanh()
        return x.tanh()

    backward = staticmethod(lambda ctx, gradient: ctx.layer(gradient))


class ForwardOnly(Function):
    forward = staticmethod(lambda ctx, x: x + 1)


class Scheduled(Function):
    strength = 1.0
    forward = staticmethod(lambda ctx, x: x + 1)
    backward = staticmethod(lambda ctx, gradient: gradient * Scheduled.strength)


def has_an_effect(x):
    return Logged.apply(x)  # here


def leaves_pytorch(x):
    return ThroughNumPy.apply(x)  # here


def holds_a_module(x):
    return Holding.apply(x)  # here


def has_no_backward(x):
    return ForwardOnly.apply(x)  # here


def reads_state(x):
    Scheduled.strength += 1
    return Scheduled.apply(x)  # here


def hooks_a_tensor(x):
    y = x.sin()
    x.register_hook(torch.neg)  # here
    return y


def hooks_if_it_can(x):
    if x.requires_grad:
        x.register_hook(torch.neg)  # here
    return x


def hooks_a_node(x):
    if x.grad_fn is not None:  # here
        x.grad_fn.register_prehook(lambda gradients: None)
    return x


def packs_saved_tensors(x):
    with torch.autograd.graph.saved_tensors_hooks(torch.round, torch.clone):  # here
        return x * x


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (has_an_effect, "Logged: its backward changes something"),
        (leaves_pytorch, "ThroughNumPy: its backward cannot be captured"),
        (holds_a_module, "keeps a Tanh in ctx.layer"),
        (has_no_backward, "ForwardOnly"),
        (reads_state, "a variable that the model changes"),
        (hooks_a_tensor, "the hook .*neg"),
        (hooks_if_it_can, "the hook .*neg"),
        (hooks_a_node, "grad_fn"),
        (packs_saved_tensors, "packs saved tensors"),
    ],
)
def test_what_cannot_be_kept_fails_the_backward_pass_alone(step, why):
    model = between_layers(step)
    program = wick.capture(model, ROWS[0])
    assert not SEEN
    for variant in (program, reloaded(program.run_passes("cleanup"))):
        y = variant(ROWS[1])
        assert_same(y, model(ROWS[1]))
        with pytest.raises(RuntimeError, match=why) as caught:
            y.sum().backward()
        assert line_of(step, "# here") in str(caught.value)


def test_what_lies_behind_a_refusal_may_be_frozen():
    model = between_layers(has_an_effect)
    model.first.requires_grad_(False)
    twin = copy.deepcopy(model)
    for function in (wick.capture(model, ROWS[0]), twin):
        function(ROWS[1]).sum().backward()
    assert_same(model.last.weight.grad, twin.last.weight.grad)


def hook(*_):
    return None


EVERYWHERE = nn.modules.module
HOOKS = {
    "full": lambda model: model.first.register_full_backward_hook(hook),
    "pre": lambda model: model.first.register_full_backward_pre_hook(hook),
    "legacy": lambda model: model.first.register_backward_hook(hook),
    "root": lambda model: model.register_full_backward_hook(hook),
    "global": lambda _: EVERYWHERE.register_module_full_backward_hook(hook),
    "global pre": lambda _: EVERYWHERE.register_module_full_backward_pre_hook(hook),
}


@pytest.mark.filterwarnings("ignore:.*backward hook")
@pytest.mark.parametrize("kind", HOOKS)
def test_a_modules_backward_hook_is_refused(kind):
    model = between_layers(torch.tanh)
    earlier = wick.capture(model, ROWS[0])
    with HOOKS[kind](model):
        assert "backward" in earlier.matches(model).reason
        y = reloaded(wick.capture(model, ROWS[0]))(ROWS[1])
        assert_same(y, model(ROWS[1]))
    assert earlier.matches(model)
    with pytest.raises(RuntimeError, match=r"backward hook hook \(backwards_test.py"):
        y.sum().backward()


def test_a_refusal_never_lands_on_the_callers_tensors():
    def forward(self, x):
        x.register_hook(torch.neg)
        self.gain.register_hook(torch.neg)
        return x * self.gain

    model = module_of(forward, gain=nn.Parameter(torch.ones(3)))
    x = ROWS[0].clone().requires_grad_().exp()
    y = wick.capture(model, ROWS[0])(x)
    with pytest.raises(RuntimeError, match="hook"):
        y.sum().backward()
    (x * model.gain).sum().backward()
    assert_same(model.gain.grad, x.sum(0))


def test_a_parameters_hook_runs_and_a_file_refuses_its_gradient():
    model = nn.Linear(3, 1)
    model.bias.register_hook(torch.neg)
    program = wick.capture(model, ROWS[0])
    program(ROWS[0]).sum().backward()
    assert model.bias.grad.tolist() == [-2]
    with pytest.raises(RuntimeError, match=r"(?s)'bias'.*had a hook"):
        reloaded(program)(ROWS[0]).sum().backward()


def test_a_tensor_that_was_computed_from_a_parameter():
    def forward(self, x):
        return x * self.doubled

    model = module_of(forward, gain=nn.Parameter(torch.ones(3)))
    model.doubled = model.gain * 2
    program = wick.capture(model, ROWS[0])
    program(ROWS[0]).sum().backward()
    assert_same(model.gain.grad, 2 * ROWS[0].sum(0))
    with pytest.raises(RuntimeError, match="computed from other tensors") as caught:
        reloaded(program)(ROWS[0]).sum().backward()
    assert line_of(forward, "doubled") in str(caught.value)


def test_a_parameter_that_is_state_is_refused():
    model = nn.Embedding(4, 3, max_norm=0.5)
    program = wick.capture(model, torch.tensor([1]))
    for variant in (program, reloaded(program)):
        y = variant(torch.tensor([1, 2]))
        with pytest.raises(RuntimeError, match=r"(?s)state 'weight'.*wick.compile"):
            y.sum().backward()


def test_a_compiled_model_runs_in_eager_while_it_has_a_hook():
    model, calls = between_layers(Rounded.apply), []
    compiled = wick.compile(model)
    compiled(ROWS[0]).sum().backward()
    model.last.register_full_backward_hook(lambda *_: calls.append("hook"))
    with pytest.warns(UserWarning, match="runs in eager"):
        compiled(ROWS[0]).sum().backward()
    assert calls == ["hook"]


def test_a_compiled_model_sees_a_change_in_what_a_backward_reads(monkeypatch):
    model = between_layers(Scheduled.apply)
    compiled = wick.compile(model)
    for strength in (1.0, -3.0):
        monkeypatch.setattr(Scheduled, "strength", strength)
        assert_same(gradients_of(compiled, ROWS[0]), gradients_of(model, ROWS[0]))
