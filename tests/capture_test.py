"""What capture keeps: sizes, numbers, nesting, modes, origins, and the model itself."""

import collections
import copy
import dataclasses
import enum
import functools
import logging
import math
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
import transformers
from checks import assert_acts_as, assert_same, check_program, line_of, module_of, randn
from torch import nn

import wick

Pose = collections.namedtuple("Pose", ["position", "velocity"])


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


@dataclasses.dataclass(frozen=True)
class Batch:
    pose: Pose
    extras: list
    mode: Mode = Mode.FAST


def fill_rows(x):
    out = x.new_zeros(x.shape[0] + 1, x.shape[1])
    out[1:] = x
    out[0, x.shape[1] - 1] = x.shape[0]
    out[x.shape[0]] += x[None, None, 0][0, 0]
    out[:, :1] = x.sum()
    out[0] = x[None, -1]
    return out


def chatty(x):
    torch._assert(x.dim() == 2, f"expected a matrix, got {x.shape}")
    print(x, f"{x.sum():.2f}")
    logging.getLogger(__name__).error("%s rows", x.shape[0])
    return x + 1


with warnings.catch_warnings(action="ignore"):

    @torch.jit.script
    def scripted(x):
        return x * x.sigmoid() + 1


SIZE_USES = {
    "scripted": lambda x: scripted(x),
    "arithmetic": lambda x: x * (x.shape[0] / 2) + x.shape[1] ** -0.5 - 2 ** x.shape[0],
    "negative_power": lambda x: x * x.shape[1] ** -1,
    "rounding": lambda x: x[:, : math.ceil(x.shape[1] / 3)] + round(x.shape[0] / 2),
    "divmod": lambda x: (divmod(x.shape[1], 3), divmod(-7, x.shape[0]), x.numel()),
    "isinstance": lambda x: x + 1 if isinstance(x.shape[0], int) else x,
    "formatting": chatty,
    "factories": lambda x: (
        torch.arange(x.shape[1]) + torch.ones(x.shape).tril(x.size(0))
    ),
    "index": lambda x: (
        x[x.shape[0] - 1],
        x[..., -x.shape[1]],
        x[None, :, x[0].argmax()],
    ),
    "item": lambda x: x.flatten()[: (x > 0).sum().item()] * x.max().item(),
    "mask": lambda x: x[x > 0].view(-1, 1).expand(-1, x.shape[0]),
    "assignment": fill_rows,
    "contiguous": lambda x: x.t().contiguous().view(-1),
    "sym_functions": lambda x: (
        x * torch.sym_max(x.shape[0], torch.sym_int(x.shape[1] / 2))
    ),
    "new_tensor": lambda x: x.new_tensor([1.0]) + x.type(torch.DoubleTensor),
    "tensor_type": lambda x: x + isinstance(x, torch.FloatTensor),
    "literal": lambda x: torch.tensor([1.0]).add_(x.sum()),
    "deepcopy": lambda x: copy.deepcopy(x.detach()).add_(copy.deepcopy(x.shape[0])),
    "strides": lambda x: x.as_strided((x.shape[0],), (x.stride(0),)),
    "reshaped_in_place": lambda x: x.clone().unsqueeze_(1).transpose_(0, 2).shape[0],
    "vmap": lambda x: torch.vmap(torch.sin)(x),
    "out": lambda x: torch.add(x, 1, out=torch.empty(0)).shape[1],
}


@pytest.mark.parametrize("name", SIZE_USES)
def test_sizes_stay_dynamic_from_an_example_of_ones(name):
    calls = randn((1, 1), (3, 7), (2, 2), (5, 1))
    program, _ = check_program(module_of(SIZE_USES[name]), *calls)
    assert "guard" not in str(program)


ASKING = {
    "branch": lambda x: x + 1 if x.shape[0] > 2 else x,
    "data": lambda x: x + 1 if x.sum() < 7 else x,
    "range": lambda x: sum(x[i] for i in range(x.shape[0])),
    "len": lambda x: x / len(x),
    "iteration": lambda x: len([row for row in x]),
    "float": lambda x: x / math.sqrt(x.shape[0]),
    "literal": lambda x: torch.tensor([x.shape[0], 1]),
    "literal_of_tensors": lambda x: torch.tensor([x.sum(), 1.0]),
    "tolist": lambda x: x[:, 0].tolist(),
    "equal": lambda x: x + torch.equal(x, torch.ones(2, 2)),
    "squeeze": lambda x: x[2:3].squeeze().dim(),
    "layout": lambda x: x[::3].is_contiguous(),
}


@pytest.mark.parametrize("name", ASKING)
def test_every_answer_that_python_can_take_is_kept(name):
    calls = [(torch.ones(rows, 2),) for rows in (2, 4, 1, 9)]
    check_program(module_of(ASKING[name]), *calls)


GUARDED = {
    "numpy": lambda x: x * float(np.cbrt(x.shape[0])),
    "hash": lambda x: x * {2: 5.0}.get(x.shape[0], 1.0),
    "text": lambda x: x * {"k4": 5.0}.get(f"k{x.shape[0]}", 1.0),
    "returned_text": lambda x: x * len(str(x.shape).strip("torch.Size([2")),
}


@pytest.mark.parametrize("name", GUARDED)
def test_an_answer_that_python_took_is_guarded(name):
    model = module_of(GUARDED[name])
    for program in check_program(model, (torch.ones(2, 2),)):
        with pytest.raises(wick.GuardError) as error:
            program(torch.ones(4, 2))
        assert line_of(GUARDED[name], "lambda") in str(error.value)


def test_a_guard_allows_every_call_with_the_same_answer():
    def forward(x):
        for _ in range(5):
            if x.shape[1] > 1 and x.shape[1] != 0:
                x = x.softmax(-1)
            else:
                x = torch.from_numpy(x.numpy())
        return x

    program, _ = check_program(module_of(forward), *randn((1, 4), (3, 2), (2, 9)))
    assert str(program).count("guard ") == 1


def test_guards_on_inputs_fail_before_anything_is_written():
    def forward(x):
        x.add_(1)
        return x * len(str(x.shape[0]))

    program = wick.capture(module_of(forward), (torch.zeros(2),))
    x = torch.zeros(5)
    with pytest.raises(wick.GuardError):
        program(x)
    assert not x.any()


def test_numbers_and_bools_are_inputs_unless_they_are_constants():
    def forward(x, scale=1.0, shift=0, flag=False, **options):
        return x * scale + shift * flag + options["extra"]

    model, x = module_of(forward), torch.randn(2)
    example = {"scale": 2.0, "shift": 3, "flag": True, "extra": 1}
    program = wick.capture(model, (x,), example)
    assert_acts_as(program, model, x, -0.5, flag=False, shift=7, extra=2)
    assert_acts_as(program, model, x, extra=0)
    fixed = wick.capture(model, (x,), example, constants=["shift", "extra"])
    assert list(fixed.inputs) == ["x", "scale", "flag"]
    with pytest.raises(wick.InputError, match="'shift' must be 3"):
        fixed(x, **example | {"shift": 4})
    with pytest.raises(ValueError, match="shif"):
        wick.capture(model, (x,), example, constants=["shif"])


@pytest.mark.parametrize("example", [True, False])
@pytest.mark.parametrize(
    "forward",
    [
        lambda x, flag: x.clamp(max=100) if flag is False else x,
        lambda self, x, flag: x.clamp(max=100) if flag is self.training else x,
    ],
)
def test_a_bool_that_is_tested_by_identity_is_a_branch(forward, example):
    model = module_of(forward)
    x = torch.ones(2)
    program = wick.capture(model, (x, example))
    assert_acts_as(program, model, 1000 * x, example)
    assert_acts_as(program, model, 1000 * x, not example)


def test_nesting_and_classes_are_kept():
    def forward(batch, *rest, name, mask=None):
        moved = batch.pose.position + batch.extras[1]["wind"] + rest[1]
        return {
            "batch": Batch(Pose(moved, None), [name, 1.5], batch.mode),
            "top": moved.max(dim=0),
            "output": transformers.modeling_outputs.BaseModelOutput(moved),
            "shape": moved.shape,
        }

    def arguments(n):
        batch = Batch(Pose(torch.randn(n), torch.randn(n)), [None, {"wind": 0.5 * n}])
        return batch, "text", torch.randn(n)

    model = module_of(forward)
    program = wick.capture(model, arguments(1), {"name": "a"})
    program.save("model.wick")
    args = arguments(4)
    eager = model(*args, name="a")
    for result in (program(*args, name="a"), wick.load("model.wick")(*args, name="a")):
        assert repr(result) == repr(eager)
        assert [type(x) for x in result.values()] == [type(x) for x in eager.values()]
    assert "batch.extras.1.wind" in program.inputs
    assert "output.output.last_hidden_state" in program.outputs
    with pytest.raises(wick.InputError, match=r"'batch.mode' must be Mode.FAST"):
        program(dataclasses.replace(args[0], mode=Mode.EXACT), *args[1:], name="a")
    with pytest.raises(wick.InputError, match="'mask' must be None"):
        program(*args, name="a", mask=torch.ones(1))


def test_the_order_of_keys_is_checked_only_if_the_model_uses_it():
    parts = {key: torch.randn(2) for key in "abc"}
    shuffled = {key: parts[key] for key in "bac"}
    by_name = module_of(lambda d: d["a"] - d["b"] * d["c"])
    assert_acts_as(wick.capture(by_name, (parts,)), by_name, shuffled)
    for forward in (lambda d: torch.cat([*d.values()]), lambda d: [*d.values()][1]):
        with pytest.raises(wick.InputError, match="order of the keys of 'd'"):
            wick.capture(module_of(forward), (parts,))(shuffled)


def test_arguments_that_alias_in_the_example_or_only_later():
    def forward(a, b):
        before = b * 2
        a.add_(1)
        return before, b * 2

    model, shared = module_of(forward), torch.zeros(2)
    for example in ((shared, shared), (torch.zeros(2), torch.zeros(2))):
        check_program(model, example, (shared, shared), (torch.ones(3), torch.ones(3)))
    assert not shared.any()


def test_attention_from_an_example_that_passes_one_tensor_thrice():
    model, x = (
        nn.MultiheadAttention(4, 2, batch_first=True).eval(),
        torch.randn(1, 3, 4),
    )
    check_program(model, (x, x, x), (torch.randn(2, 5, 4), *torch.randn(2, 2, 7, 4)))


def test_plain_tensor_compared_with_a_traced_one():
    model = module_of(
        lambda self, x: (self.limit > x, self.limit <= x), limit=torch.zeros(3)
    )
    check_program(model, *randn((2, 3), (4, 3)))


def test_random_operators_draw_as_in_eager():
    model = module_of(
        lambda x: (torch.rand(3), F.dropout(x, 0.5) + torch.randn_like(x))[1]
    )
    check_program(model, *randn((2, 3), (4, 5)))


def test_nodes_have_their_module_stack_and_source_line():
    def forward(self, x):
        x = self.block(x)
        return self.block(x).sum()

    model = module_of(
        forward, block=nn.Sequential(nn.Linear(2, 2)), unused=nn.Linear(1, 1)
    )
    text = str(wick.capture(model, (torch.ones(2),)))
    second = [line for line in text.splitlines() if "aten.linear" in line][1]
    assert "at self.block.0@1 " in second
    assert line_of(forward, "sum") in second.replace('"', "")
    assert "self.block.0@1 in self.block@1: tuple(tuple(_), dict()) -> _" in text
    assert 'module "unused": "torch.nn.modules.linear:Linear"' in text
    assert 'parameter "unused.weight"' in text


def test_the_models_own_modes_are_recorded_and_the_callers_are_not():
    def forward(self, x):
        with torch.no_grad():
            frozen = self.layer(x)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            rough = self.layer(x)
        return frozen + x.exp(), rough

    model = module_of(forward, layer=nn.Linear(2, 2))
    with torch.inference_mode():
        program, _ = check_program(model, *randn((1, 2), (3, 2)))
    assert str(program).count(") no_grad") == 1
    assert str(program).count("autocast(bf16)") == 1


def test_weights_are_shared_and_stay_tied():
    def forward(self, ids):
        return self.head(self.embed(ids))

    model = module_of(
        forward, embed=nn.Embedding(900, 64), head=nn.Linear(64, 900, False)
    )
    model.head.weight = model.embed.weight
    ids = torch.tensor([1, 2])
    program = wick.capture(model, (ids,))
    optimized, before = program.run_passes("optimize"), program(ids)
    with torch.no_grad():
        model.embed.weight.mul_(2)
    assert_same(program(ids), 4 * before)
    assert_same(optimized(ids), before, 1e-4)
    assert str(optimized).count("\nweight ") == 1


def test_the_model_and_the_process_are_left_as_they_were():
    def forward(self, x):
        self.last = self.layer(x.relu_()) + torch.rand(2)
        self.was_called = True
        return self.last

    model = module_of(forward, layer=nn.Linear(2, 2))
    x, attributes, random_state = (
        -torch.ones(2),
        dict(vars(model)),
        torch.get_rng_state(),
    )
    methods = nn.Module._call_impl, torch.SymInt.__init__
    program = wick.capture(model, (x,))
    assert vars(model) == attributes
    assert torch.equal(torch.get_rng_state(), random_state)
    assert (nn.Module._call_impl, torch.SymInt.__init__) == methods
    assert (x == -1).all()
    assert_acts_as(program, model, x)


def test_casts_that_change_nothing_are_no_state():
    def forward(self, x):
        self.anchors = [anchor.to(x.dtype) for anchor in self.anchors]
        return self.layer.to(x.dtype)(x) + self.anchors[0]

    model = module_of(forward, anchors=[torch.randn(2)], layer=nn.Linear(2, 2))
    check_program(model, *randn((1, 2), (3, 2)))


def test_a_tensor_left_in_a_cache_goes_on_working():
    table = functools.cache(lambda n: torch.arange(n) * 2.0)
    model = module_of(lambda x: x + table(3))
    check_program(model, *randn((1, 3), (2, 3)))
    assert table(3).tolist() == [0, 2, 4]
    check_program(model, *randn((1, 3), (2, 3)))


def test_any_registered_operator_is_captured():
    def scene(n):
        corners = torch.rand(n, 2)
        return torch.cat([corners, corners + 1], 1), torch.rand(n)

    model = module_of(
        lambda boxes, scores: boxes[torchvision.ops.nms(boxes, scores, 0.5)]
    )
    check_program(model, scene(3), scene(20), scene(0))


@pytest.mark.parametrize("name", ["Bert", "GPT2", "Llama"])
def test_transformers_run_at_other_batch_sizes_and_lengths(name):
    config = getattr(transformers, f"{name}Config")(
        vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2
    )
    config.use_cache, config.intermediate_size = False, 24
    model = getattr(transformers, f"{name}Model")(config).eval()

    def tokens(*size):
        return {
            "input_ids": torch.randint(50, size),
            "attention_mask": torch.ones(size),
        }

    program = wick.capture(model, (), tokens(1, 4)).run_passes("optimize")
    for size in [(1, 2), (3, 11)]:
        assert_acts_as(program, model, **tokens(*size))
