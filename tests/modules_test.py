"""Modules act under capture as they do in Python."""

import collections
import copy
import functools

import pytest
import torch
import torch.distributed as dist
from checks import assert_acts_as, assert_same, check_program, module_of, randn
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune, rnn

import wick

ROWS = randn((2, 3), (5, 3), (1, 3))


def layers(count):
    return [nn.Linear(3, 3) for _ in range(count)]


def check_calls(model, calls):
    """For a model with state: compares one call after another."""
    twin = copy.deepcopy(model)
    wick.capture(model, calls[0]).run_passes("optimize").save("m.wick")
    program = wick.load("m.wick")
    for args in calls:
        assert_acts_as(program, twin, *args)
    return program


def test_shares_the_weights_and_keeps_a_layer_whole():
    model = nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3))
    program = wick.capture(model, ROWS[0])
    assert str(program).count("aten.") == 2
    nn.init.normal_(model[0].weight)
    assert_acts_as(program, model, *ROWS[1])


def test_reads_every_kind_of_attribute():
    class Base(nn.Module):
        def forward(self, x):
            return x + 1

    class Model(Base):
        SCALE = 2
        TABLE = torch.tensor([1.0, 2, 3])

        def __init__(self):
            super().__init__()
            self.field, self.plain = 3, torch.rand(3)
            self.weight, self.child = nn.Parameter(torch.rand(3)), nn.Tanh()
            self.register_buffer("buffer", torch.rand(3))

        @property
        def doubled(self):
            return self.weight * 2

        @functools.cached_property
        def cached(self):
            return torch.arange(3.0)

        @classmethod
        def of_class(cls, x):
            return x * cls.SCALE

        @staticmethod
        def __hidden(x):
            return x - 1

        def forward(self, x):
            x = self.child(super().forward(x)) * self.doubled + self.buffer + self.plain
            x = self.__hidden(self.of_class(x)) + self.__class__.TABLE + self.cached
            return x * self.__dict__["field"]

    model = Model()
    wick.capture(model, ROWS[0])
    assert "cached" not in vars(model)
    check_program(model, *ROWS)


def test_follows_getattr_and_getattribute():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.gain = nn.Linear(3, 3), 2

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(super().__getattr__("inner"), name)

        def __getattribute__(self, name):
            value = super().__getattribute__(name)
            return value + 1 if name == "gain" else value

        def forward(self, x):
            try:
                x = x + self.absent
            except AttributeError:
                x = x * self.gain
            return x @ self.weight + hasattr(self, "bias") + hasattr(self, "absent")

    model = Model()
    program, _ = check_program(model, *ROWS)
    model.inner.absent = 1
    assert "self.inner.absent is new" in str(program.matches(model))


def test_sequential():
    class Backwards(nn.Sequential):
        def forward(self, x):
            for layer in reversed(self):
                x = layer(x)
            return x

    first, second = layers(2)
    model = nn.Sequential(first, nn.Tanh(), first, Backwards(second, first))
    program, _ = check_program(model, *ROWS)
    with pytest.raises(TypeError, match="takes 1 positional"):
        program(*ROWS[0], *ROWS[0])


def test_containers():
    def forward(self, x):
        for layer in (*self.list[1:], self.list[-1], *self.chain[::-1], self.chain[:2]):
            x = layer(x)
        for weight in (*self.weights, self.weights[-1], *self.weights[:1]):
            x = x + weight
        for name, layer in self.dict.items():
            x = layer(x) * self.gains[name] if name in self.gains else x
        empty = [nn.ModuleList(), nn.ParameterDict(), nn.Sequential(), self.empty]
        x = x + sum(map(bool, empty)) + len(self.dict) + len(self.gains.keys())
        return x + sum(self.gains.values())

    model = module_of(
        forward,
        list=nn.ModuleList(layers(3)),
        chain=nn.Sequential(*layers(3)),
        weights=nn.ParameterList([torch.rand(3), torch.rand(3)]),
        dict=nn.ModuleDict(zip("ba", layers(2), strict=True)),
        gains=nn.ParameterDict({"a": torch.rand(3)}),
        empty=nn.ModuleDict(),
    )
    program, _ = check_program(model, *ROWS)
    assert not program.state


def test_containers_are_indexed_by_sizes_and_data():
    class Ring(nn.ModuleList):
        def __getitem__(self, key):
            return super().__getitem__(len(key) if type(key) is str else key % 3)

    def forward(self, x):
        x = self.ring["ab"](self.ring[x.size(0)](x))
        return self.list[x.sum(0).argmax()](x)

    model = module_of(forward, ring=Ring(layers(3)), list=nn.ModuleList(layers(3)))
    check_program(model, *randn(*[(rows, 3) for rows in range(1, 9)]))


def test_walks_the_tree_in_eager_order():
    def forward(self, x):
        tensors = [*self.parameters(), *self.buffers(), *self.parameters(recurse=False)]
        named = [*self.named_parameters("p", remove_duplicate=False)]
        named += self.named_buffers(prefix="b", recurse=True)
        for tensor in tensors + [tensor * len(name) for name, tensor in named]:
            x = x * 0.5 + tensor.sum()
        names = [name for name, _ in self.named_modules(memo={self.norm}, prefix="m")]
        for child in self.children():
            x = child(x)
        return x + len(names) + len([*self.modules(), *self.named_children()])

    shared = nn.Linear(3, 3)
    own = nn.Parameter(torch.rand(2))
    model = module_of(forward, z=shared, norm=nn.BatchNorm1d(3), a=shared, own=own)
    check_program(model, *ROWS)


def test_only_a_call_runs_hooks():
    class Negated(nn.Linear):
        def __call__(self, x):
            return -super().__call__(x)

    def forward(self, x):
        a, b, c = self.layer(x), self.layer.__call__(x), self.layer.forward(x)
        return a, b, c, self.graph(x)

    graph = torch.fx.symbolic_trace(nn.Sequential(nn.Linear(3, 3), nn.Tanh()))
    model = module_of(forward, layer=Negated(3, 3), graph=graph)
    model.layer.register_forward_hook(lambda _, __, y: y + 1)
    check_program(model, *ROWS)


def test_hooks_of_every_kind_run_in_order():
    def forward(self, x):
        return self.inner(x, gain=2.0)

    inner = module_of(lambda self, x, gain: self.layer(x) * gain, layer=nn.Linear(3, 3))
    model = module_of(forward, inner=inner)
    inner.register_forward_pre_hook(lambda _, args: args[0].sin())
    inner.register_forward_pre_hook(
        lambda _, a, k: ((a[0] + 1,), {"gain": k["gain"] * a[0].size(0)}),
        with_kwargs=True,
        prepend=True,
    )
    inner.register_forward_hook(lambda _, a, y: y if y.sum() > 0 else y * a[0])
    inner.register_forward_hook(lambda _, a, k, y: y - k["gain"], with_kwargs=True)
    inner.register_forward_hook(lambda _, a, y: y.cos(), always_call=True)
    inner.register_full_backward_hook(lambda *_: None)
    inner.layer.register_full_backward_pre_hook(lambda *_: None)
    model.register_forward_hook(lambda _, a, y: {"y": y})
    everywhere = nn.modules.module
    with (
        everywhere.register_module_forward_pre_hook(lambda _, args: args[0] * 1.5),
        everywhere.register_module_forward_hook(lambda _, a, y: y + 0.25),
    ):
        check_program(model, *ROWS, *randn((3, 3), (4, 3)))


def test_a_hook_that_forward_adds_and_removes():
    def forward(self, x):
        seen = []
        with self.net[0].register_forward_hook(lambda _, a, y: seen.append(y)):
            return self.net(x) + seen[0]

    check_program(module_of(forward, net=nn.Sequential(*layers(2))), *ROWS)


def test_a_forward_that_is_set_on_an_instance():
    model = nn.Sequential(*layers(2))
    model[0].forward = functools.partial(lambda f, x: f(x).tanh(), model[0].forward)
    program, _ = check_program(model, *ROWS)
    model[0].forward = torch.sin
    assert "self.0.forward" in str(program.matches(model))


Pair = collections.namedtuple("Pair", "left right")


class LazyGain(nn.modules.lazy.LazyModuleMixin, nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.UninitializedParameter()

    def initialize_parameters(self, batch):
        self.gain.materialize(batch["pairs"][0].right.shape[-1:])
        nn.init.normal_(self.gain)

    def forward(self, batch):
        return batch["pairs"][0].right * self.gain


def lazy_model(last=torch.relu):
    def forward(self, x):
        return last(self.gain({"pairs": [Pair(None, self.norm(self.layer(x)))]}))

    members = {"layer": nn.LazyLinear(3), "norm": nn.LazyBatchNorm1d()}
    return module_of(forward, **members, gain=LazyGain()).train()


def test_lazy_layers_are_initialized_as_by_a_first_call():
    model, twin, x = lazy_model(), lazy_model(), torch.randn(4, 2)
    with torch.random.fork_rng():
        program = wick.capture(model, (x,))
    assert (type(model.layer), model.layer.weight.shape) == (nn.Linear, (3, 2))
    assert not model.layer._forward_pre_hooks
    assert model.norm.num_batches_tracked == 0
    assert_same(program(x), twin(x))
    assert program.matches(model)


def test_a_failure_leaves_lazy_layers_lazy():
    model, x = lazy_model(lambda y: y.detach().numpy()), torch.randn(4, 2)
    random_state = torch.get_rng_state()
    with pytest.raises(wick.CaptureError, match="out of PyTorch"):
        wick.capture(model, (x,))
    model.unused = nn.LazyLinear(1)
    with pytest.raises(wick.CaptureError, match=r"self\.unused\.weight is not init"):
        wick.capture(model, (x,))
    assert torch.equal(random_state, torch.get_rng_state())
    assert type(model.layer) is nn.LazyLinear
    assert model(torch.randn(4, 7)).shape == (4, 3)


def test_later_reads_see_what_forward_sets_and_deletes():
    def forward(self, x):
        self.gain, self.extra = x.size(0), nn.Tanh()
        self.register_buffer("shift", x.mean(0))
        self.weight = nn.Parameter(torch.ones(3))
        first = self.first
        del self.first
        for child in self.children():
            x = child(x)
        x = x * self.gain + sum(self.buffers()) + len(list(self.parameters()))
        self.first = first
        del self.gain, self.extra, self.shift, self.weight
        return x + hasattr(self, "gain")

    model = module_of(forward, second=nn.Linear(3, 3), first=nn.Linear(3, 3))
    program, _ = check_program(model, *ROWS)
    assert not program.state


def test_what_forward_sets_and_deletes_lasts():
    def forward(self, x):
        if hasattr(self, "previous"):
            x = self.activation(x + self.previous)
            del self.previous
        else:
            self.register_buffer("previous", x.sum(0))
            self.activation = nn.Tanh()
        return x

    model = module_of(forward)
    check_calls(model, ROWS * 2)
    assert not [*model.children(), *model.buffers()]


def test_calls_private_and_constant_methods():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.up = nn.Conv1d(2, 2, 3, 2), nn.ConvTranspose1d(2, 2, 3, 2)

        @torch.compiler.assume_constant_result
        def gain(self):
            return 3

        def forward(self, x):
            y = self.down._conv_forward(x, self.down.weight * self.gain(), None)
            return self.up(y, output_size=x.size())

    check_program(Model(), *randn((1, 2, 7), (2, 2, 10), (1, 2, 9)))


def test_each_node_knows_its_module_calls():
    inner = module_of(lambda self, x: self.b(self.b(x)), b=nn.Tanh())
    model = module_of(lambda self, x: self.a["k"](x), a=nn.ModuleDict({"k": inner}))
    text = str(wick.capture(model, ROWS[0]))
    places = [x.split(" at ")[1].split()[0] for x in text.splitlines() if "tanh" in x]
    assert places == ["self.a.k.b", "self.a.k.b@1"]
    assert "torch.nn.modules.activation:Tanh" in text


class Symmetric(nn.Module):
    def forward(self, weight):
        return weight.triu() + weight.triu(1).T


PARAMETRIZATIONS = {
    "own": lambda m: parametrize.register_parametrization(m, "weight", Symmetric()),
    "orthogonal": parametrizations.orthogonal,
    "weight_norm": parametrizations.weight_norm,
    "spectral_norm": parametrizations.spectral_norm,
    "spectral_norm_hook": nn.utils.spectral_norm,
    "prune": lambda m: prune.l1_unstructured(m, "weight", 0.3),
}


@pytest.mark.parametrize("name", PARAMETRIZATIONS)
@pytest.mark.parametrize("is_training", [False, True])
def test_parametrizations(name, is_training):
    def build():
        return PARAMETRIZATIONS[name](nn.Linear(3, 3)).train(is_training)

    model, other = build(), build()
    program = wick.capture(model, ROWS[0])
    general = wick.capture(model, ROWS[0], specialize=False)
    for args in ROWS:
        assert_acts_as(program, model, *args)
    assert program.matches(model).reason == ""
    model.load_state_dict(other.state_dict())
    assert_same(general(other, *ROWS[1]), model(*ROWS[1]))


def test_cached_parametrizations():
    def forward(self, x):
        with parametrize.cached():
            return self.layer(self.layer(x))

    check_program(module_of(forward, layer=PARAMETRIZATIONS["own"](*layers(1))), *ROWS)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_recurrent_layers_with_packed_sequences(kind):
    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        output, hidden = self.rnn(packed)
        return rnn.pad_packed_sequence(output, True), hidden, self.rnn(x)[0]

    model = module_of(forward, rnn=kind(3, 2, 2, batch_first=True, bidirectional=True))
    lengths = [[2, 4], [1, 5, 3], [1]]
    calls = [(torch.randn(len(n), max(n), 3), torch.tensor(n)) for n in lengths]
    check_program(model, *calls)


def test_a_packed_sequence_is_an_argument():
    def pack(*lengths):
        return (rnn.pack_sequence([torch.randn(n, 3) for n in lengths]),)

    model = nn.GRU(3, 2)
    program = wick.capture(model, pack(3, 2))
    (packed,) = pack(5, 2, 1)
    assert type(program(packed)[0]) is rnn.PackedSequence
    assert_same(program(packed), model(packed))


def test_training_mode():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.RReLU())
    program = check_calls(model, randn((2, 3), (5, 3), (3, 3)))
    assert program.state["1.num_batches_tracked"] == 3
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        program(torch.ones(1, 3))


def test_a_layer_checks_the_rank_of_its_input():
    with pytest.raises(ValueError, match="expected 4D input"):
        wick.capture(nn.BatchNorm2d(3), ROWS[0])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_scripted_and_traced_children():
    scripted = torch.jit.script(nn.Sequential(nn.Linear(3, 3), nn.Tanh()))
    traced = torch.jit.trace(nn.Linear(3, 3), ROWS[0])
    model = nn.Sequential(scripted, traced).eval()
    program, _ = check_program(model, *ROWS)
    assert program.matches(model).reason == ""
    scripted.train()
    assert not program.matches(model)


def test_a_module_that_skipped_its_base_constructor():
    class Bare(nn.Module):
        def __init__(self):
            self.gain = 2

        def forward(self, x):
            return x * self.gain

    helpers = [Bare()]
    check_program(module_of(lambda x: helpers[0].forward(x)), *ROWS)
    with pytest.raises(wick.CaptureError, match=r"super\(\).__init__"):
        wick.capture(Bare(), ROWS[0])


@pytest.fixture
def one_process_group(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def wrappers():
    from torch.distributed import fsdp

    cpu = torch.device("cpu")
    sharded = functools.partial(fsdp.FullyShardedDataParallel, device_id=cpu)
    mesh = dist.device_mesh.init_device_mesh("cpu", (1,))
    return {
        "data_parallel": nn.DataParallel,
        "distributed": nn.parallel.DistributedDataParallel,
        "sharded": functools.partial(sharded, use_orig_params=True),
        "sharded_flat": sharded,
        "fully_shard": functools.partial(fsdp.fully_shard, mesh=mesh),
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", ["data_parallel", "distributed", "sharded", "sharded_flat", "fully_shard"]
)
def test_parallel_wrappers(name, one_process_group):
    def forward(self, x):
        y = self.norm(self.layer(x))
        return y if y.sum() > 0 else -y

    inner = module_of(forward, layer=nn.Linear(3, 3), norm=nn.BatchNorm1d(3))
    model = wrappers()[name](inner).eval()
    program, _ = check_program(model, *ROWS)
    assert "c10d" not in str(program)
    model(*ROWS[1]).sum().backward()
    assert any(weight.grad is not None for weight in model.parameters())
