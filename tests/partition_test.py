import dataclasses
import subprocess

import pytest
import torch
from checks import assert_same, module_of
from layered import Block, Stack, cut, run_in_order, small_llama, tokens
from torch import nn

import wick


def blocks(count):
    return nn.ModuleList(Block() for _ in range(count))


@pytest.mark.parametrize(("per_piece", "count"), [(1, 7), (2, 4), (4, 3), (9, 2)])
def test_each_target_lies_in_one_piece(per_piece, count, recwarn):
    model = Stack(6)
    program = wick.capture(model, torch.randn(2, 4))
    pieces = wick.partition(program, targets=["Block"], targets_per_piece=per_piece)
    assert len(pieces) == count
    assert pieces[0].targets == []
    assert [t for p in pieces for t in p.targets] == [f"blocks.{i}" for i in range(6)]
    x = torch.randn(5, 4)
    assert_same(run_in_order(pieces, x=x), model(x))
    assert not recwarn


@pytest.mark.parametrize("pattern", [Block, "Block", "blocks.*", r"re:blocks\.\d"])
def test_targets_are_classes_or_paths(pattern):
    assert len(cut(Stack(), [pattern], torch.randn(2, 4))) == 4


def test_bad_targets_are_explained():
    program = wick.capture(Stack(), torch.randn(2, 4))
    with pytest.raises(ValueError, match="did you mean 'Block'"):
        wick.partition(program, ["Blok"])
    with pytest.raises(ValueError, match="at least 1 target"):
        wick.partition(program, ["Block"], targets_per_piece=0)
    with pytest.raises(ValueError, match="calls none of the targets"):
        wick.partition(program, ["blocks"])
    with pytest.raises(ValueError, match="does not say where it may be cut"):
        wick.partition(program)
    with pytest.raises(TypeError, match="must be a list"):
        wick.partition(program, "Block")
    with pytest.raises(TypeError, match=r"wick\.capture"):
        wick.partition(Stack(), ["Block"])


def test_names_say_what_is_needed_and_what_may_go():
    model, x, mask = Stack(), torch.randn(2, 4), torch.rand(2, 1)
    pieces = cut(model, ["Block"], x, mask)
    assert [set(p.input_names) for p in pieces] == [
        {"x"},
        {"stem", "mask"},
        {"blocks_0", "mask"},
        {"blocks_1", "mask"},
    ]
    consumed = [set(p.consumed_names) for p in pieces]
    assert consumed == [{"x"}, {"stem"}, {"blocks_0"}, {"blocks_1", "mask"}]
    assert_same(run_in_order(pieces, x=x, mask=mask), model(x, mask))


def test_submodules_come_once_in_the_models_order_and_take_hooks():
    model = Stack(2)
    model.blocks[1].again = model.blocks[1].up
    pieces = cut(model, ["Block"], torch.randn(2, 4))
    assert list(pieces[0].submodules) == ["stem"]
    last = pieces[2].submodules
    assert list(last) == ["head", "blocks.1", "blocks.1.up", "blocks.1.down"]
    assert last["head"].weight is model.head.weight
    seen = []
    last["blocks.1.up"].register_forward_hook(lambda _, args, out: seen.append(out))
    x = torch.randn(3, 4)
    run_in_order(pieces, x=x)
    assert_same(seen, [model.blocks[1].up(model.blocks[0](model.stem(x)))])


def test_a_piece_holds_only_its_weights_and_runs_from_a_file():
    model, x = Stack(), torch.randn(3, 4)
    values = {"x": x}
    for piece in cut(model, ["Block"], x[:2]):
        program = piece.to_program()
        owners = {key.rpartition(".")[0] for key, _ in program.named_parameters()}
        assert owners <= piece.submodules.keys()
        program.run_passes("optimize").save("piece.wick")
        with torch.no_grad():
            values = wick.load("piece.wick")(**values)
    assert_same(values["output"], model(x))


def test_gradients_flow_through_the_pieces():
    model, x = Stack(), torch.randn(3, 4)
    eager = torch.autograd.grad(model(x).sum(), list(model.parameters()))
    ours = run_in_order(cut(model, ["Block"], x), x=x).sum()
    assert_same(torch.autograd.grad(ours, list(model.parameters())), eager)


def either_side(self, x):
    if x.sum() > 0:
        return self.blocks[1](self.blocks[0](x)) * 2
    return self.blocks[1](self.blocks[2](x).tanh())


def early_exit(self, x):
    for depth, block in enumerate(self.blocks):
        x = block(x)
        if x.mean() > 0.5:
            return x, depth
    return -x, -1


def skipping(self, x):
    first = x
    for block in self.blocks:
        if x[0, 0] > 0:
            x = block(x)
        x = x - 0.5
    return {"sum": x + first, "rows": len(x)}


def raising(self, x):
    if x.mean() < 1:
        x = self.blocks[0](x)
        if x.abs().max() > 50:
            raise ValueError("too large")
        x = self.blocks[1](x)
    return self.blocks[2](x)


def writing(self, x):
    x = x.clone()
    half = x[:, :4]
    y = self.blocks[0](x)
    half.mul_(2)
    return self.blocks[1](y) + self.blocks[2](x)


def listing(self, x):
    rows = [row * 2 for row in x]
    return self.blocks[1](self.blocks[0](x)) + torch.stack(rows)


@pytest.mark.parametrize(
    "forward", [either_side, early_exit, skipping, raising, writing, listing]
)
def test_targets_among_branches_give_eagers_result(forward):
    model = module_of(forward, blocks=blocks(3))
    pieces = cut(model, ["Block"], torch.randn(2, 8))
    assert all(len(piece.targets) == 1 for piece in pieces[1:])
    for rows, shift in enumerate([-2, -0.3, 0, 0.3, 0.6, 2], 1):
        x = torch.randn(rows, 8) + shift
        assert_same(run_in_order(pieces, x=x), model(x))


def test_a_target_on_both_sides_has_one_piece():
    pieces = cut(module_of(either_side, blocks=blocks(3)), ["Block"], torch.ones(2, 8))
    assert [p.targets for p in pieces[1:]] == [["blocks.0"], ["blocks.2"], ["blocks.1"]]


def test_the_models_own_error_comes_from_the_piece_that_has_it():
    pieces = cut(module_of(raising, blocks=blocks(3)), ["Block"], torch.zeros(2, 8))
    with pytest.raises(ValueError, match="too large"):
        run_in_order(pieces[:2], x=torch.full((2, 8), -999.0))


def test_a_loop_stays_in_one_piece():
    def forward(self, x, turns):
        x = self.blocks[0](x)
        for _ in range(turns):
            x = self.blocks[2](self.blocks[1](x)).tanh()
        return self.blocks[3](x)

    model, x = module_of(forward, blocks=blocks(4)), torch.randn(2, 8)
    pieces = cut(model, ["Block"], x, 3)
    assert pieces[2].targets == ["blocks.1", "blocks.2"]
    for turns in (0, 1, 5):
        assert_same(run_in_order(pieces, x=x, turns=turns), model(x, turns))


@dataclasses.dataclass
class Batch:
    x: torch.Tensor
    extra: dict


def test_arguments_keep_their_names_nesting_and_checks():
    def forward(self, batch, /, *rest, mode="sum", unused=None, **options):
        x = self.blocks[0](batch.x)
        x = x + rest[0] if mode == "sum" else x * rest[0]
        return self.blocks[1](x) * options["gain"] + batch.extra["bias"]

    model = module_of(forward, blocks=blocks(2))
    batch, y = Batch(torch.randn(2, 8), {"bias": torch.randn(8)}), torch.randn(8)
    pieces = cut(model, ["Block"], batch, y, mode="product", gain=2.0)
    inputs = {"batch": batch, "rest": (y,), "mode": "product", "gain": 3.0}
    expected = model(batch, y, mode="product", gain=3.0)
    assert_same(run_in_order(pieces, **inputs), expected)
    with pytest.raises(wick.InputError, match="'mode' must be"):
        run_in_order(pieces, **inputs | {"mode": "sum"})
    with pytest.raises(wick.InputError, match="'unused' must be None"):
        pieces[0](mode="product", unused=y)


def test_pieces_share_the_models_state():
    def forward(self, x):
        self.last = self.blocks[1](self.blocks[0](x + self.last)).detach().mean(0)
        return self.last

    model = module_of(forward, blocks=blocks(2), last=torch.zeros(8))
    pieces = cut(model, ["Block"], torch.randn(2, 8))
    for x in torch.randn(3, 2, 8):
        assert_same(run_in_order(pieces, x=x), model(x))
    with pytest.raises(wick.Error, match="both use the state 'last'"):
        pieces[0].to_program()


class Untraceable(nn.Module):
    def forward(self, x):
        return torch.from_numpy(x.detach().numpy().cumsum(-1))


def test_a_target_need_not_be_capturable():
    model, x = nn.Sequential(Untraceable(), Block(), Untraceable()), torch.randn(3, 8)
    program = wick.capture(model, x[:2], leaves=[Untraceable])
    pieces = wick.partition(program, [Untraceable])
    assert len(pieces) == 3
    assert_same(run_in_order(pieces, input=x), model(x))


def test_a_language_model_is_cut_at_its_own_layers_or_finer():
    model = small_llama()
    program = wick.capture(model, (), tokens(2, 5))
    layers, linears = wick.partition(program), wick.partition(program, ["Linear"])
    assert [p.targets for p in layers] == [[], ["model.layers.0"], ["model.layers.1"]]
    assert len(linears) == 1 + 2 * 7 + 1
    for inputs in (tokens(3, 7), tokens(2, 6, padding=2), tokens(1, 1)):
        for pieces in (layers, linears):
            output = run_in_order(pieces, **inputs)
            assert_same(output.logits, model(**inputs).logits)


def test_a_cache_passes_from_piece_to_piece():
    model, ids = small_llama(use_cache=True), torch.randint(64, (2, 5))
    output = run_in_order(cut(model, [], input_ids=ids[:, :3]), input_ids=ids)
    keys = model(ids).past_key_values.layers[0].keys
    assert_same(output.past_key_values.layers[0].keys, keys)


def test_the_command_lists_and_saves_pieces():
    model, x = Stack(2), torch.randn(2, 4)
    wick.capture(model, x).save("model.wick")
    command = ["wick", "partition", "model.wick", "--target", "Block", "-o", "parts"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[:3] == ["3 pieces", "piece_0(x) -> stem", "piece_1(stem) -> blocks_0"]
    assert_same(wick.load("parts/piece_0.wick")(x=x), {"stem": model.stem(x)})
