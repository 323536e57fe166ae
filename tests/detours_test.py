"""Caches, scripted functions, random generators, hooks and padded encoders."""

import contextvars
import functools
import random

import numpy
import pytest
import torch
from checks import assert_acts_as, check_program, line_of, module_of, randn
from torch import nn

import wick


def assert_refused(model, pattern, example=None):
    with pytest.raises(wick.CaptureError, match=pattern) as caught:
        wick.capture(model, example or (torch.randn(3),))
    return str(caught.value)


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_cache_keyed_on_sizes_is_bypassed(is_warm):
    @functools.lru_cache(maxsize=2)
    def ramp(shape, scale=1):
        return torch.arange(shape[-1]) * scale

    model = module_of(lambda x: x + ramp(x.shape) + ramp(x.shape, scale=x.size(0)))
    if is_warm:
        model(torch.randn(2, 3))
    check_program(model, *randn((2, 3), (1, 7), (4, 1)))
    assert type(ramp(torch.Size((4, 1)))) is torch.Tensor


def test_a_cache_with_a_plain_key_keeps_no_traced_value():
    table = functools.cache(lambda count: torch.arange(count) / 2)
    model = module_of(lambda x: x + table(3) if x.sum() > 0 else x - table(3))
    check_program(model, (torch.ones(3),), (-torch.ones(3),))
    assert type(table(3)) is torch.Tensor


def test_a_cached_method_may_branch():
    class Net(nn.Module):
        @functools.lru_cache  # noqa: B019
        def window(self, length):
            return torch.ones(length) if length < 4 else torch.arange(length) / 2

        def forward(self, x):
            return x * self.window(len(x))

    check_program(Net(), *randn(3, 6, 1))


def test_a_cache_of_plain_objects_stays_a_cache():
    settings = functools.cache(lambda: {"scale": 1})
    settings()["scale"] = 3
    check_program(module_of(lambda x: x * settings()["scale"]), *randn(2, 3))
    assert settings()["scale"] == 3


def test_a_cached_function_must_be_pure():
    noise = functools.cache(lambda count: torch.randn(count))
    assert_refused(module_of(lambda x: x + noise(x.size(0))), "draws random")
    sizes = []
    noted = functools.cache(lambda count: sizes.append(1) or torch.ones(count))
    assert_refused(module_of(lambda x: x + noted(x.size(0))), "has an effect")
    zeros = functools.cache(lambda count: torch.zeros(count))
    assert_refused(
        module_of(lambda x: zeros(x.size(0)).add_(x)), "writes to the result"
    )
    assert zeros.cache_info().currsize == noise.cache_info().currsize == 0


def test_a_cache_that_goes_stale_is_refused():
    def forward(x):
        first.latest = x
        return x + first()

    first = functools.cache(lambda: first.latest * 2)
    with pytest.raises(wick.CaptureError):
        wick.capture(module_of(forward), (torch.randn(3),))
    assert first.cache_info().currsize == 0


@torch.jit.script
def _spread(x, times: float):
    if not torch.jit.is_scripting():
        return x, x.shape
    if x.size(0) > 3:
        x = x[:3]
    for _ in range(x.size(1)):
        x = x + 1
    return x.expand([2, x.size(0), x.size(1)]) * torch.tensor(times), x.shape


def test_a_scripted_function_keeps_sizes_branches_and_loops():
    def forward(x):
        spread, sizes = _spread(x, times=2)
        return spread, torch.ones([1] + sizes)  # noqa: RUF005

    check_program(module_of(forward), *randn((2, 3), (5, 1), (1, 6)))
    assert not torch.jit.is_scripting()


def test_a_scripted_function_with_no_python_still_runs():
    unit = torch.jit.CompilationUnit("def double(x):\n    return x * 2\n")
    check_program(module_of(lambda x: unit.double(x)), *randn(2, 5))


DRAWS = [
    lambda: random.random(),
    lambda: random.uniform(0, 1),
    lambda: numpy.random.uniform(0, 1),
    lambda: numpy.random.rand(),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_a_draw_that_decides_nothing_is_dropped(draw):
    def forward(self, x):
        chance = draw()
        if (self.training and chance < 0.5) or draw() < 0.0:
            return x
        return x * 2 if x.sum() > 0 else x * 3

    model = module_of(forward)
    state = random.getstate()
    wick.capture(model, (torch.ones(2),))
    assert random.getstate() == state
    check_program(model, (torch.ones(2),), (-torch.ones(3),))


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(
    "use",
    [
        lambda x, chance: x if chance < 1e-9 else -x,
        lambda x, chance: x * chance,
        lambda x, chance: x * round(chance),
        lambda x, chance: x * len(f"{chance:.2f}"),
    ],
)
def test_a_draw_that_is_used_is_refused(draw, use):
    assert_refused(module_of(lambda x: use(x, draw())), "random")


@pytest.mark.parametrize("module", [random, numpy.random])
def test_seeding_matters_only_to_a_draw_that_is_used(module):
    def seeds(x):
        if x.sum() < 0:
            module.seed(3)
        return x + 1

    def seeds_and_shuffles(x):
        module.seed(3)
        order = [0, 1, 2]
        module.shuffle(order)
        return x[order]

    check_program(module_of(seeds), (torch.ones(2),), (-torch.ones(2),))
    assert_refused(module_of(seeds_and_shuffles), "random")


def test_a_layer_may_be_made_during_the_call():
    def forward(x):
        layer = nn.Linear(3, 2)
        return layer(x), isinstance(layer.weight, nn.Parameter)

    check_program(module_of(forward), *randn((2, 3), (5, 3)))


def test_a_draw_that_another_path_uses_leaves_a_guard():
    def forward(x):
        chance = random.random()
        return x if x.sum() > 0 else x * chance

    program = wick.capture(module_of(forward), (torch.ones(2),))
    with pytest.raises(wick.GuardError, match="random"):
        program(-torch.ones(2))


def test_a_model_may_seed_the_generator():
    def forward(x, seed):
        before = torch.rand(2)
        if x.size(0) > 2:
            torch.manual_seed(2**64 - 1)
            x = x + torch.randn_like(x)
        for turn in range(x.size(0)):
            torch.manual_seed(seed + turn)
            x = x + torch.rand(())
        return x, before

    calls = [(torch.randn(size), seed) for size, seed in [(2, 0), (4, 9), (1, 3)]]
    program, _ = check_program(module_of(forward), *calls)
    program(torch.ones(2), 40)
    assert torch.initial_seed() == 41


def test_a_model_may_fork_the_generator():
    def forward(x):
        with torch.random.fork_rng():
            torch.manual_seed(1)
            fixed = torch.randn_like(x)
        return fixed + torch.randn_like(x)

    check_program(module_of(forward), *randn(2, 5))


def test_other_ways_to_seed_are_refused():
    def from_the_system(x):
        torch.seed()
        return x

    message = assert_refused(module_of(from_the_system), "from the system")
    assert line_of(from_the_system, "torch.seed()") in message

    assert_refused(module_of(lambda x: x * torch.initial_seed()), "reads the")

    def directly(x):
        if x.sum() < 0:
            torch.default_generator.manual_seed(1)
        return x + torch.rand(())

    with pytest.raises(wick.Error):
        wick.capture(module_of(directly), (torch.ones(2),))(-torch.ones(2))


COLLECTED = contextvars.ContextVar("collected", default=None)


class Collector(nn.Module):
    """Installs hooks when it is first asked for its layers' outputs."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)])

    def install(self, layer, key):
        def hook(module, args, output):
            if COLLECTED.get():
                COLLECTED.get()[key].append(output)

        layer.register_forward_hook(hook)

    def forward(self, x, collects):
        if collects and not self.layers[0]._forward_hooks:
            for layer in self.layers:
                self.install(layer, "states")
        found = {"states": []} if collects else {}
        token = COLLECTED.set(found)
        for layer in self.layers:
            x = layer(x) if x.sum() > 0 else layer(-x)
        COLLECTED.reset(token)
        return x, found


def test_a_model_may_collect_outputs_through_hooks_of_its_own():
    calls = [(torch.randn(size, 2), True) for size in (1, 2, 3, 4, 5, 6)]
    program, _ = check_program(Collector(), *calls)
    assert not program.state


def padded_encoder(**options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(8), **options)
    nn.init.normal_(encoder.norm.bias)
    return module_of(
        lambda self, x, padding: self.encoder(x, src_key_padding_mask=padding),
        encoder=encoder,
    )


def padded_calls(*masks):
    masks = [torch.tensor(mask).bool() for mask in masks]
    return [(torch.randn(*mask.shape, 8), mask) for mask in masks]


AT_THE_END = [[0, 0, 1], [0, 1, 1]]
IN_THE_MIDDLE = [[0, 1, 0, 0], [0, 0, 0, 1]]


@pytest.mark.parametrize("first", [AT_THE_END, IN_THE_MIDDLE, [[0, 0]]])
@pytest.mark.parametrize(
    "options", [{}, {"mask_check": False}, {"enable_nested_tensor": False}]
)
def test_an_encoder_treats_padding_as_without_gradients(first, options):
    calls = padded_calls(first, AT_THE_END, IN_THE_MIDDLE, [[0]])
    check_program(padded_encoder(**options), *calls)


def test_an_encoder_drops_whatever_the_padding_holds():
    model = padded_encoder().requires_grad_(False)
    example, (x, padding) = padded_calls([[0, 0]], [[0, 1, 1], [1, 1, 1]])
    x[padding] = torch.nan
    assert_acts_as(wick.capture(model, example), model, x, padding)


def test_an_encoder_whose_nested_tensors_could_be_seen_is_refused():
    (example,) = padded_calls(IN_THE_MIDDLE)
    model = padded_encoder()
    with_gradients = module_of(torch.enable_grad()(lambda x, mask: model(x, mask)))
    assert_refused(with_gradients, "use_nested_tensor", example)
    model.encoder.layers[1].register_forward_hook(lambda *_: None)
    assert_refused(model, "use_nested_tensor", example)
