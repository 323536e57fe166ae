"""The reports on precision and sparsity."""

import csv
import pathlib

import pytest
import torch
from torch import nn
from transforms import apply, mlp, small_language_model

import wick

FIXED = "fixed_point { bits: 8 fraction_bits: 4 }"


def test_average_bits_are_weighted_by_size_and_count_no_fraction_twice():
    model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.Flatten(), nn.Linear(32, 5)).half()
    x = torch.randn(3, 2, 10).half()
    plain = wick.capture(model, (x,))
    assert plain.analyze("precision").summary["weight_bits"] == 16
    program = apply(
        plain,
        "quantize",
        f'rules {{ modules: "0" input {{ {FIXED} }} weight {{ {FIXED} }} }}'
        'rules { modules: "2" weight { mx: FP4_E2M1 } }',
    )
    for form in program, program.run_passes("bake_quantizers"):
        summary = form.analyze("precision", (x,)).summary
        assert summary["weight_bits"] == pytest.approx((24 * 8 + 160 * 4) / 184)
        with_scales = (24 * 8 + 160 * 4.25) / 184
        assert summary["weight_bits_with_scales"] == pytest.approx(with_scales)
        assert summary["input_bits"] == pytest.approx((60 * 8 + 96 * 16) / 156)
    report = program.analyze("precision")
    assert report.summary["input_bits"] is None
    assert "give an example" in str(report)


def test_two_programs_are_compared_node_by_node():
    plain = wick.capture(mlp(), (torch.randn(3, 8),))
    apply(plain, "quantize", "default { weight { integer {} } }").save("int8.wick")
    program = apply(
        plain,
        "quantize",
        'rules { modules: "0" weight { integer { bits: 4 } } } '
        "default { weight { integer {} } }",
    )
    report = program.analyze("precision", baseline="int8.wick", output="nodes.csv")
    assert report.tables["histogram"] == [
        {"category": "activation", "nodes": 1, "changed": 0, "unchanged": 1},
        {"category": "linear", "nodes": 2, "changed": 1, "unchanged": 1},
    ]
    first, *rest = csv.DictReader(pathlib.Path("nodes.csv").read_text().splitlines())
    assert (first["module"], first["bias"]) == ("0", "float32")
    assert first["weight"] == "int4 per tensor"
    assert first["weight_before"] == "int8 per tensor"
    assert len(rest) == 2
    assert program.analyze("precision").summary["changed_nodes"] == 2


def test_sparsity_is_the_share_of_zeros_and_masks_are_listed():
    model, x = mlp(), torch.randn(3, 8)
    model[2].weight.data[0] = 0
    masks = 'weight { sparsity: 0.75 } input { pattern: "2:4" }'
    program = apply(
        wick.capture(model, (x,)), "prune", f'rules {{ modules: "0" {masks} }}'
    )
    report = program.analyze("sparsity")
    first, second = report.tables["layers"]
    assert (first["sparsity"], first["mask_sparsity"]) == (0.75, 0.75)
    assert first["weight_mask"] == "75% by magnitude"
    assert first["input_mask"] == "2:4 by magnitude"
    assert (second["sparsity"], second["mask_sparsity"]) == (0.25, None)
    assert report.summary["sparsity"] == pytest.approx(112 / 192)
    assert report.summary["density"] == pytest.approx(80 / 192)
    assert report.summary["mask_sparsity"] == 0.5

    baked = program.run_passes("bake_masks").analyze("sparsity").tables["layers"][0]
    assert baked["sparsity"] == 0.75
    assert baked["weight_mask"] is baked["input_mask"] is None


def test_layers_in_both_sides_of_a_branch_count_once():
    model, program, _ = small_language_model()
    sizes = [m.weight.numel() for m in model.modules() if isinstance(m, nn.Linear)]
    report = program.analyze("sparsity")
    assert [row["elements"] for row in report.tables["layers"]] == sizes
    rule = 'rules { modules: "lm_head" weight { integer { bits: 4 } } }'
    summary = apply(program, "quantize", rule).analyze("precision").summary
    assert summary["weight_bits"] == pytest.approx(32 - 28 * sizes[-1] / sum(sizes))
