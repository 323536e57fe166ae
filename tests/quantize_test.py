"""Simulated quantization, against references that are written another way."""

import copy
import math
import subprocess

import pytest
import torch
import torch.nn.functional as F
from checks import assert_same, module_of
from safetensors.torch import load_file, save_file
from torch import nn
from transforms import (
    apply,
    assert_travels,
    mlp,
    small_language_model,
    train,
)

import wick

INF, NAN = math.inf, math.nan
COARSE = "fixed_point { bits: 6 fraction_bits: 2 }"
INT4_ROWS = "integer { bits: 4 } per: CHANNEL"


def coarse(x):
    return (x * 4).round().clamp(-32, 31) / 4


def symmetric(x, bits):
    top = 2 ** (bits - 1) - 1
    scale = x.abs().max() / top
    return (x / scale).round() * scale if scale else x


def asymmetric(x, bits):
    low, high, top = min(x.min(), 0), max(x.max(), 0), 2**bits - 1
    scale = (high - low) / top
    zero = torch.round(-low / scale)
    return (((x / scale).round() + zero).clamp(0, top) - zero) * scale


def by_rows(function, x, group=None):
    rows = x.reshape(-1, x.shape[-1])
    parts = [function(part) for row in rows for part in row.split(group or len(row))]
    return torch.cat(parts).view_as(x)


def int4_rows(weight):
    return by_rows(lambda row: symmetric(row, 4), weight.flatten(1)).view_as(weight)


def rounder(format_, example):
    """A program that only rounds its input."""
    program = wick.capture(module_of(lambda x: x * 1), (example,))
    return apply(program, "quantize", f"default {{ input {{ {format_} }} }}")


def rounded(format_, x):
    return rounder(format_, x)(x)


def assert_equal(ours, reference):
    assert_same(ours, reference, tolerance=0)


def test_fixed_point_rounds_to_even_and_clamps():
    x = torch.tensor([0.3, 100, -100, 1 / 32, 3 / 32, INF, -INF, NAN, 0])
    expected = torch.tensor([0.3125, 7.9375, -8, 0, 0.125, 7.9375, -8, NAN, 0])
    assert_equal(rounded("fixed_point { bits: 8 fraction_bits: 4 }", x), expected)
    unsigned = rounded("fixed_point { bits: 8 fraction_bits: 4 signed: false }", x[:3])
    assert unsigned.tolist() == [0.3125, 15.9375, 0]


@pytest.mark.parametrize(
    ("options", "zero", "low", "high"),
    [("", 0, -8, 7), ("symmetric: false zero_point: 3", 3, 0, 15)],
)
def test_a_fixed_scale_acts_as_pytorchs(options, zero, low, high):
    x = torch.randn(500) * 2
    assert_equal(
        rounded(f"integer {{ bits: 4 scale: 0.25 {options} }}", x),
        torch.fake_quantize_per_tensor_affine(x, 0.25, zero, low, high),
    )


@pytest.mark.parametrize("function", [symmetric, asymmetric])
def test_scales_come_from_each_calls_tensor_channels_rows_or_groups(function):
    integer = f"integer {{ bits: 4 symmetric: {str(function is symmetric).lower()} }}"

    def block(x):
        return function(x, 4)

    def channels(x, dim):
        return torch.stack([block(part) for part in x.unbind(dim)], dim)

    references = {
        "": block,
        "per: CHANNEL": lambda x: channels(x, -1),
        "per: CHANNEL axis: 1": lambda x: channels(x, 1),
        "per: ROW": lambda x: by_rows(block, x),
        "group_size: 4": lambda x: by_rows(block, x, 4),
        "group_size: 2 axis: -2": lambda x: by_rows(block, x.mT.contiguous(), 2).mT,
    }
    for blocks, reference in references.items():
        program = rounder(f"{integer} {blocks}", torch.randn(2, 3, 8))
        module = program.to_fx()
        for x in torch.randn(3, 5, 10), torch.rand(1, 2, 3) + 5:
            assert_equal(program(x), reference(x))
            assert_equal(module(x), reference(x))


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (torch.float8_e4m3fn, "exponent_bits: 4 mantissa_bits: 3"),
        (torch.float8_e5m2, "exponent_bits: 5 mantissa_bits: 2"),
        (
            torch.float8_e4m3fnuz,
            "exponent_bits: 4 mantissa_bits: 3 exponent_bias: 8 reserved: NOTHING",
        ),
        (
            torch.float8_e5m2fnuz,
            "exponent_bits: 5 mantissa_bits: 2 exponent_bias: 16 reserved: NOTHING",
        ),
        (torch.float16, "exponent_bits: 5 mantissa_bits: 10"),
        (torch.bfloat16, "exponent_bits: 8 mantissa_bits: 7"),
    ],
)
def test_minifloats_round_as_pytorchs_dtypes_and_saturate(dtype, options):
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int32) << 16
    x = torch.cat([(bits + n).view(torch.float32) for n in (-1, 0, 1, 2**12, 2**15)])
    largest = torch.finfo(dtype).max
    expected = x.clamp(-largest, largest).to(dtype).float()
    assert_equal(rounded(f"minifloat {{ {options} }}", x), expected)


def test_a_scaled_minifloat_uses_its_whole_range():
    x = torch.randn(4, 50) * 1e4
    scale = x.abs().amax(1, keepdim=True) / 448
    expected = (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale
    format_ = "minifloat { exponent_bits: 4 mantissa_bits: 3 scaled: true } per: ROW"
    assert_equal(rounded(format_, x), expected)


def codes(exponent_bits, mantissa_bits, largest):
    """The numbers of a format that are not negative, in the order of their codes."""
    bias, steps = 2 ** (exponent_bits - 1) - 1, 2**mantissa_bits
    numbers = [
        (m / steps + (e > 0)) * 2.0 ** (max(e, 1) - bias)
        for e in range(2**exponent_bits)
        for m in range(steps)
    ]
    return [number for number in numbers if number <= largest]


MX_ELEMENTS = {
    "FP8_E4M3": codes(4, 3, 448),
    "FP8_E5M2": codes(5, 2, 57344),
    "FP6_E2M3": codes(2, 3, 7.5),
    "FP6_E3M2": codes(3, 2, 28),
    "FP4_E2M1": [0, 0.5, 1, 1.5, 2, 3, 4, 6],
    "INT8": [n / 64 for n in range(128)],
}


@pytest.mark.parametrize("element", MX_ELEMENTS)
def test_mx_blocks_share_a_power_of_two(element):
    grid = MX_ELEMENTS[element]

    def nearest(number):
        code = min(range(len(grid)), key=lambda c: (abs(grid[c] - abs(number)), c % 2))
        return math.copysign(grid[code], number)

    def block(x):
        exponent = math.frexp(x.abs().max())[1] - math.frexp(grid[-1])[1]
        scale = 2.0 ** max(exponent, -127)
        return torch.tensor([nearest(number / scale) * scale for number in x.tolist()])

    x = torch.randn(6, 70) * torch.tensor([1, 1, 1, 1e30, 1e-38, 0])[:, None]
    x[1, 0] = torch.nextafter(torch.tensor(8.0), torch.tensor(0.0))
    x[2] = (x[2] * 8).round() / 8  # Ties.
    program = rounder(f"mx: {element}", x)
    assert_equal(program(x), by_rows(block, x, 32))
    assert_equal(program.to_fx()(x), program(x))


SCALED = [
    "integer {}",
    "integer { symmetric: false } per: ROW",
    "integer { bits: 4 } group_size: 3",
    "minifloat { exponent_bits: 4 mantissa_bits: 3 scaled: true }",
    "mx: FP4_E2M1",
]


@pytest.mark.parametrize("format_", SCALED)
@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16]
)
def test_odd_numbers_and_empty_tensors_spoil_nothing(format_, dtype):
    x = torch.randn(3, 7).to(dtype)
    program = rounder(format_, x)
    if dtype.itemsize == 2:
        assert_equal(program(x), rounded(format_, x.float()).to(dtype))
    x[0, :3] = 0
    odd = x.clone()
    odd[0, :3] = torch.tensor([NAN, INF, -INF])
    expected = program(x)
    expected[0, :3] = odd[0, :3]
    huge = torch.tensor([[-1, 0.9, 1]], dtype=dtype) * torch.finfo(dtype).max
    for form in program, program.to_fx():
        assert_equal(form(odd), expected)
        assert form(huge).isfinite().all()
        for blank in torch.zeros_like(x), x[:0], x[:, :0]:
            assert_equal(form(blank), blank)


def test_gradients_pass_straight_through_even_where_it_clamps():
    x = (torch.randn(20) * 10).requires_grad_()
    program, gradient = rounder(COARSE, x), torch.randn(20)
    for form in program, program.to_fx():
        assert_equal(torch.autograd.grad(form(x), x, gradient)[0], gradient)


def test_training_follows_a_reference_with_straight_through_rounding():
    model, x, target = mlp(), torch.randn(32, 8), torch.randn(32, 4)
    twin = copy.deepcopy(model)

    def through(function, x):
        return function(x.detach()) + (x - x.detach())

    def layer(linear, x):
        weight = through(int4_rows, linear.weight)
        return F.linear(through(coarse, x), weight, linear.bias)

    twin.forward = lambda x: layer(twin[2], layer(twin[0], x).relu())
    formats = f"input {{ {COARSE} }} weight {{ {INT4_ROWS} }}"
    program = apply(
        wick.capture(model, (x,)),
        "quantize",
        f'rules {{ operators: "linear" {formats} }}',
    )
    ours, theirs = (
        train(each, lambda f: F.mse_loss(f(x), target), 10) for each in (program, twin)
    )
    assert ours == pytest.approx(theirs)
    assert ours[-1] < 0.8 * ours[0]


LINEARS = {
    "linear": lambda x, w, b: F.linear(x, w, b),
    "addmm": lambda x, w, b: torch.addmm(b, x, w.t()),
    "matmul": lambda x, w, b: x @ w.T + b,
    "permuted": lambda x, w, b: torch.mm(x, w.permute(1, 0)) + b,
    "on the left": lambda x, w, b: (w @ x.T).T + b,
    "sliced": lambda x, w, b: F.linear(x, w[:5], b[:5]),
}


@pytest.mark.parametrize("spelling", LINEARS)
def test_each_spelling_of_linear_has_scales_by_output_channel(spelling):
    linear, x = LINEARS[spelling], torch.randn(3, 8)
    w, b = nn.Parameter(torch.randn(6, 8)), nn.Parameter(torch.randn(6))
    model = module_of(lambda self, x: linear(x, self.w, self.b), w=w, b=b)
    formats = f"input {{ integer {{}} per: ROW }} weight {{ {INT4_ROWS} }}"
    program = apply(
        wick.capture(model, (x,)),
        "quantize",
        f'rules {{ operators: "linear" {formats} }}',
    )
    expected = linear(by_rows(lambda row: symmetric(row, 8), x), int4_rows(w), b)
    assert_same(program(x), expected)
    assert_same(program.run_passes("bake_quantizers")(x), expected)


@pytest.mark.parametrize("layer", [nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d])
def test_convolutions_have_formats_for_input_weight_and_bias(layer):
    model = layer(3, 5, 2).eval()
    x = torch.randn(2, 3, *[4] * (model.weight.dim() - 2))
    formats = (
        f"input {{ {COARSE} }} weight {{ {INT4_ROWS} }} "
        "bias { integer { bits: 3 } }"
    )
    program = apply(wick.capture(model, (x,)), "quantize", f"default {{ {formats} }}")
    out = int(model.transposed)
    weight = int4_rows(model.weight.transpose(0, out).contiguous()).transpose(0, out)
    weights = {"weight": weight, "bias": symmetric(model.bias, 3)}
    assert_same(program(x), torch.func.functional_call(model, weights, coarse(x)))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("matmul", lambda a, b: a @ b),
        ("attention", lambda a, b: F.scaled_dot_product_attention(a, b, b)),
        ("add", lambda a, b: a + b),
        ("sub", lambda a, b: a - b),
        ("mul", lambda a, b: a * b),
        ("activation", lambda a, b: F.gelu(a)),
        ("aten.silu", lambda a, b: F.silu(b)),
    ],
)
def test_other_operators_round_each_input(name, function):
    a, b = torch.randn(2, 2, 4, 4)
    program = apply(
        wick.capture(module_of(function), (a, b)),
        "quantize",
        f'rules {{ operators: "{name}" input {{ {COARSE} }} }}',
    )
    assert_same(program(a, b), function(coarse(a), coarse(b)))


@pytest.mark.parametrize(
    "norm", [nn.BatchNorm1d(4), nn.LayerNorm(6), nn.GroupNorm(2, 4), nn.RMSNorm(6)]
)
def test_norms_round_their_weights_but_not_their_statistics(norm):
    for tensor in norm.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 1)
    x = torch.randn(2, 4, 6)
    formats = " ".join(f"{r} {{ {COARSE} }}" for r in ("input", "weight", "bias"))
    program = apply(
        wick.capture(norm.eval(), (x,)),
        "quantize",
        f'rules {{ operators: "norm" {formats} }}',
    )
    weights = {key: coarse(each) for key, each in norm.named_parameters()}
    assert_same(program(x), torch.func.functional_call(norm, weights, coarse(x)))


def test_a_table_in_a_buffer_is_no_weight():
    def forward(self, x):
        return (x @ self.table) * self.gain

    model = module_of(
        forward, table=nn.Buffer(torch.randn(4, 4)), gain=nn.Parameter(torch.randn(4))
    )
    x = torch.randn(2, 4)
    options = f"default {{ weight {{ {COARSE} }} }}"
    program = apply(wick.capture(model, (x,)), "quantize", options)
    assert_same(program(x), (x @ model.table) * coarse(model.gain))


def test_writes_in_place_still_reach_each_alias_and_leave_ints_alone():
    def forward(x, y, count):
        h = x.clone()
        row = h[0]
        h.relu_()
        h += y
        y.mul_(y)
        return row, count + 100

    x, y = torch.randn(2, 3, 4)
    count = torch.tensor(500)
    program = apply(
        wick.capture(module_of(forward), (x, y, count)),
        "quantize",
        f"default {{ input {{ {COARSE} }} }}",
    )
    for form in program, program.run_passes("optimize"), program.to_fx():
        own = y.clone()
        row, total = form(x, own, count)
        assert_equal(row, (coarse(x).relu() + coarse(y))[0])
        assert_equal(own, coarse(y) ** 2)
        assert total == 600


def test_gradients_pass_through_a_write_in_place():
    x = torch.randn(20, requires_grad=True)
    program = wick.capture(module_of(lambda x: x.clone().relu_()), (x,))
    apply(program, "quantize", f"default {{ input {{ {COARSE} }} }}")(
        x
    ).sum().backward()
    assert_equal(x.grad, (coarse(x) > 0).float())


def test_a_rounded_tensor_keeps_the_strides_that_a_view_needs():
    model, x = module_of(lambda x: x.t().relu().t().view(-1)), torch.randn(4, 6)
    options = "default { input { integer { bits: 16 } group_size: 3 } }"
    program = apply(wick.capture(model, (x,)), "quantize", options)
    assert_same(program(x), model(x), tolerance=1e-3)


@pytest.mark.parametrize(
    ("rules", "chosen"),
    [
        ('rules { modules: "0" FORMAT }', [0]),
        ('rules { modules: "Linear" FORMAT }', [0, 2]),
        ('rules { modules: "re:[2-9]" FORMAT }', [2]),
        ('rules { modules: "2" } default { FORMAT }', [0]),
        ('rules { operators: "linear" modules: ["1", "2"] FORMAT }', [2]),
    ],
)
def test_rules_pick_nodes_and_change_neither_model_nor_program(rules, chosen):
    model, x = mlp(), torch.randn(3, 8)
    program, before = wick.capture(model, (x,)), model(x)
    options = rules.replace("FORMAT", f"weight {{ {INT4_ROWS} }}")
    quantized = apply(program, "quantize", options)
    weights = {f"{i}.weight": int4_rows(model[i].weight) for i in chosen}
    assert_same(quantized(x), torch.func.functional_call(model, weights, x))
    note = '"wick.weight_format": "int4 per channel"'
    assert str(quantized).count(note) == len(chosen)
    assert_equal(model(x), before)
    assert program.matches(model)
    verdict = quantized.run_passes("cleanup").matches(model)
    assert not verdict
    assert "changed by quantize" in verdict.reason


def test_one_pipeline_file_serves_again_and_again(tmp_path):
    path, x = tmp_path / "int8.txtpb", torch.randn(3, 8)
    options = "[wick.quantize] { default { weight { integer {} } } }"
    text = f'steps {{ pass: "quantize" options {{ {options} }} }}'
    path.write_text(text)
    program = wick.capture(mlp(), (x,))
    assert str(program.run_passes(path)) == str(program.run_passes(path))
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing would be quantized"),
        ('rules { operators: "convolution" }', "rule 1: it matches no node"),
        ('rules {} rules { modules: "0" }', "rule 2: it matches no node"),
        ('rules { operators: "liner" }', "did you mean 'linear'"),
        ('rules { modules: "Liner" }', "did you mean 'Linear'"),
        ('rules { modules: "1" weight { mx: INT8 } }', "no operand of a role"),
        ("default { weight {} }", "weight: a format needs one of"),
        ("default { bias { integer { bits: 1 } } }", "bits must be from 2 to 32"),
        ("default { input { integer { scale: 0 } } }", "scale must be a positive"),
        ("default { input { integer { zero_point: 1 } } }", "needs a scale"),
        ("default { input { integer {} per: GROUP } }", "positive group_size"),
        (f"default {{ input {{ {COARSE} per: ROW }} }}", "scale is fixed"),
        ("default { input { mx: INT8 axis: 2 } }", "axis must be from -2 to 1"),
        ("default { input { minifloat { exponent_bits: 4 } } }", "and mantissa_bits"),
        ("default { weights {} }", "did you mean 'weight'"),
    ],
)
def test_mistakes_in_the_options_are_named(options, message):
    with pytest.raises(wick.Error, match=message):
        apply(wick.capture(mlp(), (torch.randn(3, 8),)), "quantize", options)


def test_a_quantized_program_runs_wherever_programs_do():
    model, x = mlp(), torch.randn(3, 8)
    formats = "input { mx: FP8_E4M3 } weight { integer { bits: 4 } group_size: 3 }"
    plain = wick.capture(model, (x,))
    program = apply(plain, "quantize", f'rules {{ modules: "Linear" {formats} }}')
    assert_travels(program, (x,), (torch.randn(1, 8),), (torch.randn(0, 8),))
    assert_same(program.to_exported().module()(x), program(x))
    assert_same(wick.capture(wick.unflatten(program), (x,))(x), program(x))
    optimized = str(program.run_passes("optimize"))
    assert optimized.count("wick.fake_quantize") == optimized.count("wick.linear") == 2
    with pytest.raises(wick.Error, match="before `optimize`"):
        apply(plain.run_passes("optimize"), "quantize", f"default {{ {formats} }}")

    save_file({"input": x}, "in.safetensors")
    command = "wick run travelled.wick --input in.safetensors --output out.safetensors"
    subprocess.run(command.split(), check=True)
    assert_same(load_file("out.safetensors")["output"], program(x))

    tree = wick.unflatten(program)
    assert_same(tree[2](tree[0](x).relu()), program(x))
    tree[0], tree[2] = model[0], model[2]
    assert_same(tree(x), model(x))


def test_layers_in_loops_and_called_functions_are_quantized():
    def forward(self, x, turns):
        for _ in range(turns):
            x = self.step(x)
        return x

    model, x = module_of(forward, step=nn.Linear(4, 4)), torch.randn(2, 4)
    program = wick.capture(model, (x, 2))
    weights = {"step.weight": int4_rows(model.step.weight)}
    for form in program, program.run_passes("unflatten"):
        quantized = apply(form, "quantize", f"default {{ weight {{ {INT4_ROWS} }} }}")
        for each in quantized, quantized.run_passes("bake_quantizers"):
            assert_same(each(x, 3), torch.func.functional_call(model, weights, (x, 3)))


def test_baking_keeps_the_keys_and_unties_only_what_differs():
    model, program, calls = small_language_model()
    twin = copy.deepcopy(model)
    twin.lm_head.weight = nn.Parameter(twin.lm_head.weight.clone())
    for layer in twin.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data = int4_rows(layer.weight.data)
    rule = f"rules {{ operators: [NAMES] weight {{ {INT4_ROWS} }} }}"
    quantized = apply(program, "quantize", rule.replace("NAMES", '"linear"'))
    baked = quantized.run_passes("bake_quantizers")
    assert "fake_quantize" not in str(baked)
    assert_equal(baked.state_dict(), twin.state_dict())
    for call in calls:
        assert_same(quantized(**call).logits, twin(**call).logits)
        assert_same(baked(**call).logits, twin(**call).logits)

    both = apply(program, "quantize", rule.replace("NAMES", '"linear", "embedding"'))
    tree = wick.unflatten(both.run_passes("bake_quantizers"))
    assert tree.lm_head.weight is tree.model.embed_tokens.weight
    assert_equal(tree.lm_head.weight, twin.lm_head.weight)


def test_a_compiled_model_with_baked_weights_notices_new_weights():
    model, x = nn.Linear(8, 4, bias=False).eval(), torch.randn(3, 8)
    options = f"[wick.quantize] {{ default {{ weight {{ {INT4_ROWS} }} }} }}"
    compiled = wick.compile(
        model,
        pipeline=f'steps {{ pass: "quantize" options {{ {options} }} }} '
        'steps { pass: "bake_quantizers" }',
    )
    with torch.no_grad():
        for _ in range(2):
            assert_same(compiled(x), x @ int4_rows(model.weight).T)
            model.weight.normal_()
