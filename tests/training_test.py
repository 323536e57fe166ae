"""Gradients through programs, and the ways to train them."""

import copy
import pathlib
import threading
import warnings

import pytest
import torch
from checks import assert_same, module_of
from torch import nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import wick

ROWS = [torch.randn(n, 3, generator=torch.manual_seed(n)) for n in (2, 4, 1, 5)]


def reloaded(program, **options):
    program.save("model.wick")
    return wick.load("model.wick", **options)


def gradients_of(function, x, *others):
    x = x.clone().requires_grad_()
    torch.manual_seed(1)
    y = function(x.clone(), *others)
    sources = [x, *(p for p in function.parameters() if p.requires_grad)]
    weights = 3 * torch.randn(y.shape, dtype=y.dtype)
    return y, torch.autograd.grad(y, sources, weights, allow_unused=True)


def check_gradients(model, **options):
    twin = copy.deepcopy(model)
    program = wick.capture(model, ROWS[0], **options)
    variants = [program, program.run_passes("cleanup")]
    for variant in variants + ([] if options else [reloaded(program)]):
        eager = copy.deepcopy(twin)
        for x in ROWS:
            assert_same(gradients_of(variant, x), gradients_of(eager, x))
    return program


def with_layer(forward, **members):
    return module_of(forward, layer=nn.Linear(3, 3), **members)


CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def branches_and_loops(self, x):
    rows = []
    for row in x:
        while row.norm() > 0.5:
            row = self.layer(row).tanh() * 0.2
        rows.append(row.exp() if row.sum() > 0 else self.layer(row))
    return torch.stack(rows)


@case
def nested_modes(self, x):
    with torch.no_grad():
        fixed = self.layer(x)
        with torch.enable_grad():
            live = self.layer(x * fixed)
    with torch.inference_mode():
        other = self.layer(x)
    return live * fixed * self.layer(x) + other


@case
def identities_that_stop_gradients(self, x):
    y, minus = self.layer(x), -x
    with torch.no_grad():
        stopped = [y.clone(), y * 1, -minus, -y, y.t().t()]
    return y * (sum(stopped[:3]) - stopped[3] + (-stopped[3]) + stopped[4])


@case
def detached_in_many_ways(self, x):
    y = self.layer(x)
    z = y * 2
    z.detach_()
    copied = copy.deepcopy(y.detach()) + copy.deepcopy(self.layer.bias)
    numbers = torch.tensor([y.sum(), y.mean().item(), 1]) + torch.tensor(y)
    return y * (y.detach() + y.data + z + copied + numbers + self.layer.bias.data)


@case
def writes_that_autograd_does_not_see(self, x):
    y = self.layer(x).sigmoid()
    y.data.mul_(2)
    z = y.exp()
    z.data = z.data.round()
    return z * y


@case
def writes_in_place(self, x):
    x[0] = self.layer(x[-1].clone())
    x[:, 1] *= 3
    return x.relu_()


@case
def a_new_leaf(self, x):
    return self.layer(self.layer(x).detach().requires_grad_()) * x


@case
def frozen_for_a_moment(self, x):
    self.layer.requires_grad_(False)
    y = self.layer(x)
    self.layer.requires_grad_(True)
    return y * self.layer(x)


@case
def asks_what_requires_gradients(self, x):
    y = x * 2
    if y.requires_grad:
        y = y.detach() + (y - y.detach()) * 5
    return self.layer(y)


@case
def asks_for_the_grad_mode(self, x):
    y = self.layer(x)
    return y.detach() + (y - y.detach()) * 5 if torch.is_grad_enabled() else y


@case
def under_autocast(self, x):
    with torch.autocast("cpu"):
        return self.layer(x).float()


@case
def checkpoints(self, x):
    x = checkpoint(self.layer, x, use_reentrant=False).sin()
    with torch.autograd.graph.save_on_cpu():
        return x * x


@case
def transforms(self, x):
    return torch.vmap(torch.func.grad(lambda row: self.layer(row).tanh().sum()))(x)


@pytest.mark.filterwarnings("ignore:To copy construct", "ignore:Converting a tensor")
@pytest.mark.parametrize("forward", CASES)
def test_gradients_are_eagers(forward):
    check_gradients(with_layer(forward))


def test_a_reentrant_checkpoint_is_a_plain_call():
    model = with_layer(lambda self, x: checkpoint(self.layer, x, use_reentrant=True))
    program = wick.capture(model, ROWS[0])
    assert_same(gradients_of(program, ROWS[1]), gradients_of(model.layer, ROWS[1]))


def test_a_layer_that_forward_freezes_for_good_gets_no_gradient():
    def forward(self, x):
        return self.layer.requires_grad_(False)(x) * self.gain

    model = with_layer(forward, gain=nn.Parameter(torch.ones(3)))
    program = wick.capture(model, ROWS[0])
    for x in ROWS:
        program(x).sum().backward()
    assert model.layer.weight.grad is None
    assert_same(model.gain.grad, model.layer(torch.cat(ROWS)).sum(0))


def test_dropout_and_batch_norm_in_training():
    check_gradients(
        nn.Sequential(
            nn.Linear(3, 8), nn.Unflatten(1, (2, 4)), nn.BatchNorm1d(2), nn.Dropout()
        )
    )


def test_a_python_call_passes_gradients_on():
    model = with_layer(lambda self, x: self.layer(x.sin()).cos())
    check_gradients(model, leaves=["layer"])


@pytest.mark.parametrize("is_trained", [True, False])
@pytest.mark.parametrize("mask_check", [True, False])
def test_an_encoder_takes_the_path_that_has_gradients(is_trained, mask_check):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = module_of(
        lambda self, x, padding: self.encoder(x, src_key_padding_mask=padding),
        encoder=nn.TransformerEncoder(layer, 2, mask_check=mask_check),
    ).requires_grad_(is_trained)
    call = torch.randn(2, 3, 8), torch.tensor([[0, 0, 1], [0, 1, 1]]).bool()
    program = wick.capture(model, call)
    assert_same(gradients_of(program, *call), gradients_of(model, *call))
    assert_same(program(*call), model(*call))


def test_second_derivatives_and_tangents():
    model = with_layer(branches_and_loops)
    outcomes = []
    for function in (wick.capture(model, ROWS[0]), model):
        x = ROWS[1].clone().requires_grad_()
        (first,) = torch.autograd.grad(function(x).sum(), x, create_graph=True)
        with torch.no_grad(), forward_ad.dual_level():
            y = function(forward_ad.make_dual(ROWS[1], ROWS[1].cos()))
            tangent = forward_ad.unpack_dual(y).tangent
        outcomes.append((torch.autograd.grad(first.square().sum(), x), tangent))
    assert_same(*outcomes)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(3, 3)
        self.hidden = None

    def forward(self, x):
        self.hidden = self.cell(x.mean(0), self.hidden)
        return self.hidden


def test_state_carries_gradients_from_call_to_call():
    model, twin = (torch.manual_seed(0) and Recurrent() for _ in range(2))
    program = wick.capture(model, ROWS[0])
    for function in (program, twin):
        [function(x) for x in ROWS][-1].sum().backward()
    assert_same(model.cell.weight_hh.grad, twin.cell.weight_hh.grad)
    assert_same(program.state, {"hidden": twin.hidden})
    assert not program.state["hidden"].requires_grad


def test_autograd_notices_a_write_to_state_that_it_has_saved():
    def forward(self):
        return self.layer(self.level.add_(1))

    program = wick.capture(with_layer(forward, level=torch.zeros(3)))
    y = program()
    with torch.no_grad():
        program()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def train(function, parameters, steps=6):
    optimizer = torch.optim.SGD(parameters, 0.05, momentum=0.5)
    losses = []
    for x in (ROWS * steps)[:steps]:
        optimizer.zero_grad()
        losses.append(function(x).square().mean())
        losses[-1].backward()
        optimizer.step()
    return losses


def tied_model():
    def forward(self, x):
        return self.twin(branches_and_loops(self, x)) * self.layer.bias.data

    model = with_layer(forward, twin=nn.Linear(3, 3))
    model.twin.weight = model.layer.weight
    model.twin.bias.requires_grad_(False)
    return model


def test_a_captured_program_has_the_models_own_parameters():
    model = tied_model()
    ours = list(wick.capture(model, ROWS[0]).named_parameters())
    assert [(k, id(x)) for k, x in ours] == [
        (k, id(x)) for k, x in model.named_parameters()
    ]


def test_a_loaded_program_is_trained_and_saved_and_its_file_stays():
    model = tied_model()
    with torch.inference_mode():
        program = reloaded(wick.capture(model, ROWS[0]))
    before, fast = (
        pathlib.Path("model.wick").read_bytes(),
        program.run_passes("optimize"),
    )
    untrained = model(ROWS[1])
    assert {k: (type(x), x.requires_grad) for k, x in program.named_parameters()} == {
        k: (type(x), x.requires_grad) for k, x in model.named_parameters()
    }
    assert_same(train(program, program.parameters()), train(model, model.parameters()))
    assert pathlib.Path("model.wick").read_bytes() == before
    assert_same(fast(ROWS[1]), untrained)
    assert_same(reloaded(program.with_metadata(steps=6))(ROWS[1]), model(ROWS[1]))


def test_a_loaded_parameter_may_be_frozen_or_given_new_data():
    program = reloaded(wick.capture(nn.Linear(3, 1), ROWS[0]))
    weight, bias = program.parameters()
    weight.requires_grad_(False).data = torch.zeros(1, 3)
    program.run_passes("cleanup")(ROWS[0]).sum().backward()
    assert (weight.grad, bias.grad.tolist()) == (None, [2])
    assert_same(reloaded(program)(ROWS[2])[0], bias)


def test_threads_train_one_program_at_once():
    model = with_layer(branches_and_loops)
    program = reloaded(wick.capture(model, ROWS[0]))
    threads = [
        threading.Thread(target=lambda x=x: program(x).sum().backward()) for x in ROWS
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    model(torch.cat(ROWS)).sum().backward()
    assert_same(next(program.parameters()).grad, model.layer.weight.grad)


@pytest.mark.parametrize("how", ["model", "parameters", "weights_of"])
def test_weights_that_are_inputs_get_gradients(how):
    program = wick.capture(tied_model(), ROWS[0], specialize=False)
    other = tied_model()
    twin = copy.deepcopy(other)
    weights = {
        "model": other,
        "parameters": dict(other.named_parameters()),
        "weights_of": program.weights_of(other, keep_vars=True),
    }[how]
    losses = train(lambda x: program(weights, x), other.parameters())
    assert_same(losses, train(twin, twin.parameters()))


def test_tied_weights_that_are_given_apart_are_refused():
    program = wick.capture(model := tied_model(), ROWS[0], specialize=False)
    weights = {k: x.clone().requires_grad_() for k, x in model.state_dict().items()}
    with pytest.raises(wick.InputError, match="pass one tensor"):
        program(weights, ROWS[0])


@pytest.mark.parametrize("specialize", [True, False])
def test_an_optimized_program_refuses_gradients(specialize):
    model, head = nn.Linear(3, 3), nn.Linear(3, 1)
    program = wick.capture(model, ROWS[0], specialize=specialize).run_passes("optimize")

    def fast(x):
        return program(x) if specialize else program(model, x)

    with pytest.raises(wick.Error, match="no parameters"):
        program.parameters()
    with pytest.raises(wick.InputError, match="'input' requires gradients"):
        fast(model(ROWS[0]))
    y = fast(fast(ROWS[0]).relu())
    assert_same(y, model(model(ROWS[0]).relu()))
    with pytest.raises(RuntimeError, match="optimized program"):
        head(y).sum().backward()
    with torch.no_grad():
        features = fast(ROWS[0])
    head(features).sum().backward()


COMPILERS = {
    "plain": wick.compile,
    "optimized": lambda model: wick.compile(model, pipeline="optimize"),
    "dynamo": lambda model: torch.compile(model, backend="wick", dynamic=True),
}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_compiled_model_trains_without_eager(compiler):
    def forward(self, x):
        self.layer.weight.data.clamp_(-0.4, 0.4)
        y = self.norm(self.layer(x).view(-1, 1))
        return y.sin() if y[0] > 0 else y.exp()

    model = with_layer(forward, norm=nn.BatchNorm1d(1)).train()
    twin, compiled = copy.deepcopy(model), COMPILERS[compiler](model)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*in eager")
        losses = train(compiled, compiled.parameters())
    assert_same(losses, train(twin, twin.parameters()))
    assert_same(model.state_dict(), twin.state_dict())
    assert compiler == "dynamo" or len(compiled.programs) == 1


def test_a_failed_guard_leaves_no_trace_in_the_graph():
    def forward(self, x):
        x.mul_(self.layer.bias)
        return x * {2: 1.0, 4: 2.0, 1: 3.0, 5: 4.0}[int(str(x.size(0)))]

    model = with_layer(forward)
    compiled = wick.compile(model)
    for x in ROWS:
        assert_same(gradients_of(compiled, x), gradients_of(model, x))
    assert len(compiled.programs) > 1
