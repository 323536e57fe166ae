import collections
import copy
import pathlib
import weakref

import pytest
import torch
from checks import assert_same, module_of
from layered import Block, Stack, small_llama, tokens
from torch import nn

import wick


@pytest.fixture
def model():
    return Stack()


@pytest.fixture
def program(model):
    return wick.capture(model, torch.randn(2, 4))


@pytest.fixture
def batches():
    return [torch.randn(rows, 4) for rows in (1, 3, 2)]


def halve(piece):
    for module in piece.select(["Linear"]).values():
        module.weight.mul_(0.5)


def halved(model):
    twin = copy.deepcopy(model)
    for key, weight in twin.named_parameters():
        if key.endswith("weight") and not key.startswith("head"):
            weight.data *= 0.5
    return twin


def test_all_batches_pass_one_piece_before_the_next(program, batches):
    events = []

    def hook(call):
        assert not torch.is_grad_enabled()
        events.append((call.path, call.batch_index))

    def on_piece(piece):
        events.append(piece.targets)

    hooks = {r"re:.*\.up|head": hook}
    wick.calibrate(program, batches, targets=["Block"], on_piece=on_piece, hooks=hooks)
    expected = [[]]
    for block in ("blocks.0", "blocks.1", "blocks.2"):
        expected += [(f"{block}.up", index) for index in range(3)] + [[block]]
    assert events == expected


def test_the_head_runs_on_request(model, program, batches):
    outputs = []
    hooks = {"head": lambda call: outputs.append(call.output)}
    with pytest.raises(wick.Error, match="pass run_head=True"):
        wick.calibrate(program, batches, ["Block"], hooks=hooks)
    wick.calibrate(program, batches, ["Block"], hooks=hooks, run_head=True)
    assert_same(outputs, [model(x) for x in batches])


def test_the_result_has_the_changes_and_the_model_has_none(model, program, batches):
    before, x = copy.deepcopy(model), torch.randn(5, 4)
    changed = wick.calibrate(program, batches, [Block], halve)
    assert_same(changed(x), halved(before)(x))
    assert_same(model.state_dict(), before.state_dict(), 0)
    assert not changed.matches(model)
    changed.save("changed.wick")
    assert_same(wick.load("changed.wick")(x), changed(x))


@pytest.mark.parametrize("propagates", [True, False])
@pytest.mark.parametrize("limit", [0, 1 << 20])
def test_later_pieces_see_the_error_if_asked(
    model, program, batches, propagates, limit
):
    seen, replayed = [], []
    hooks = {"blocks.2": lambda call: seen.append(call.args[0])}

    def on_piece(piece):
        halve(piece)
        replayed[:] = [
            inputs["blocks_1"] for inputs in piece.batches() if piece.index == 3
        ]

    options = {"propagate_error": propagates, "memory_limit": limit}
    changed = wick.calibrate(
        program, batches, [Block], on_piece, hooks=hooks, **options
    )
    source = halved(model) if propagates else model
    front = nn.Sequential(source.stem, *source.blocks[:2])
    assert_same(seen, [front(x) for x in batches])
    assert_same(replayed, seen)
    assert_same(changed(batches[0]), halved(model)(batches[0]))


def test_only_one_pieces_weights_and_inputs_are_kept(program, batches):
    earlier, pieces = [], []

    def on_piece(piece):
        assert all(weight() is None for weight in earlier)
        assert {key.rpartition(".")[0] for key in piece.weights} <= {*piece.submodules}
        assert [list(each) for each in piece._batches] == [piece.input_names] * 3
        earlier.extend(map(weakref.ref, piece.weights.values()))
        pieces.append(piece)

    wick.calibrate(program, batches, [Block], on_piece)
    assert len(earlier) == 2 + 3 * 4
    with pytest.raises(wick.Error, match="its weights are gone"):
        pieces[0].weights  # noqa: B018


def test_pieces_run_on_the_chosen_device(program, batches):
    devices = set()

    class Done(Exception):
        pass

    def on_piece(piece):
        devices.update(x.device for x in piece.weights.values())
        devices.update(piece(**each)["stem"].device for each in piece.batches())
        raise Done  # Nothing can be read back from this device.

    with pytest.raises(Done):
        wick.calibrate(program, batches, [Block], on_piece, device="meta")
    assert devices == {torch.device("meta")}


def test_hooks_get_each_batchs_loss_mask(program):
    masks = [torch.tensor([1, 0]), None]
    batches = [{"x": torch.randn(2, 4), "loss_mask": masks[0]}, (torch.randn(2, 4),)]
    seen = []
    hooks = {"blocks.2.down": lambda call: seen.append(call.loss_mask)}
    wick.calibrate(program, batches, [Block], hooks=hooks)
    assert_same(seen, masks)


def test_writes_in_place_happen_once_and_reach_their_views():
    def forward(self, x):
        half = x[:, :4]
        y = self.blocks[0](x)
        half += 1
        return self.blocks[1](y + x)

    model = module_of(forward, blocks=nn.ModuleList([Block(), Block()]))
    x, seen = torch.zeros(2, 8), []
    program = wick.capture(model, x)
    hooks = {"Block": lambda call: seen.append(call.output)}
    wick.calibrate(program, [x], [Block], hooks=hooks)
    assert not x.any()
    assert_same(seen[-1], model(x))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return x * self.calls


def test_each_pass_begins_with_the_starting_state():
    model, seen = nn.Sequential(Counting(), Counting()), []
    hooks = {"1": lambda call: seen.append(call.output.item())}
    program = wick.capture(model, torch.ones(1))
    wick.calibrate(program, [torch.ones(1)] * 3, [Counting], hooks=hooks | {"0": id})
    assert seen == [1, 4, 9]

    def set_state(piece):
        for module in piece.submodules.values():
            module.calls.fill_(7)

    with pytest.raises(wick.Error, match="changed from outside"):
        wick.calibrate(program, [torch.ones(1)], [Counting], set_state)


def test_state_that_the_model_writes_before_its_layers_is_no_obstacle():
    scaling = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}
    model = small_llama(rope_parameters=scaling, max_position_embeddings=6)
    batches = [{"input_ids": torch.randint(64, (1, n))} for n in (4, 12, 8, 3)]
    seen, expected = [], []

    def on_piece(piece):
        assert "lm_head" not in piece.submodules

    hooks = {"*.1.mlp": lambda call: seen.append(call.output)}
    wick.calibrate(
        wick.capture(model, (), batches[0]), batches, [], on_piece, hooks=hooks
    )
    model.model.layers[1].mlp.register_forward_hook(lambda *c: expected.append(c[2]))
    for batch in batches:
        model(**batch)
    assert_same(seen, expected)


def test_assigned_and_tied_weights_carry_over(batches):
    model = Stack(2)
    model.blocks[1].up.weight = model.blocks[0].up.weight
    seen = []

    def on_piece(piece):
        if piece.index == 1:
            piece.submodules["blocks.0.up"].weight = nn.Parameter(torch.ones(16, 8))
        elif piece.index == 2:
            seen.append(piece.submodules["blocks.1.up"].weight.clone())

    changed = wick.calibrate(
        wick.capture(model, batches[1]), batches, [Block], on_piece
    )
    assert_same(seen, [torch.ones(16, 8)])
    model.blocks[0].up.weight.data.fill_(1)
    assert_same(changed(batches[0]), model(batches[0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda block: setattr(block, "up", nn.Linear(8, 16)), "children of"),
        (lambda block: setattr(block, "forward", print), "its forward"),
        (lambda block: block.half(), "lost its dtype or its shape"),
        (lambda block: prune_half(block.up), "is a new parameter"),
    ],
)
def test_changes_that_a_program_cannot_keep_are_refused(
    program, batches, change, message
):
    def on_piece(piece):
        if piece.targets:
            change(piece.submodules[piece.targets[0]])

    with pytest.raises(wick.Error, match=message):
        wick.calibrate(program, batches, [Block], on_piece)


def prune_half(module):
    from torch.nn.utils import prune

    prune.l1_unstructured(module, "weight", 0.5)


def test_unfit_programs_and_batches_are_explained(program, batches):
    training = wick.capture(
        nn.Sequential(Block(), nn.Dropout(), Block()), torch.ones(8)
    )
    with pytest.raises(wick.Error, match=r"call model\.eval\(\)"):
        wick.calibrate(training, [torch.ones(8)], [Block])
    with pytest.raises(wick.Error, match="calibrate first"):
        wick.calibrate(program.run_passes("optimize"), batches, [Block])
    with pytest.raises(wick.InputError, match="at least one batch"):
        wick.calibrate(program, [], [Block])
    with pytest.raises(TypeError, match="list or a loader"):
        wick.calibrate(program, batches[0], [Block])
    with pytest.raises(wick.InputError, match="an argument 'labels'"):
        wick.calibrate(program, [{"x": batches[0], "labels": batches[0]}], [Block])
    with pytest.raises(wick.InputError, match="did you mean 'Linear'"):
        wick.calibrate(program, batches, [Block], hooks={"Liner": print})


def test_lack_of_memory_suggests_smaller_targets(program, batches):
    with pytest.raises(torch.OutOfMemoryError, match="choose smaller targets"):
        wick.calibrate(program, batches, [Block], lambda _: torch.empty(1 << 60))


def test_a_bar_shows_the_pieces(program, batches, capsys):
    wick.calibrate(program, batches, [Block])
    assert not capsys.readouterr().err
    wick.calibrate(program, batches, [Block], progress=True)
    assert "4/4" in capsys.readouterr().err


def scale_by_inputs(visited, stop_at=None):
    def on_piece(piece):
        if piece.index == stop_at:
            raise KeyboardInterrupt
        visited.append(piece.index)
        sizes = collections.Counter()
        piece.watch_inputs(lambda key, x: sizes.update({key: x.abs().mean().item()}))
        for key, size in sizes.items():
            piece.weights[key].div_(size)

    return on_piece


@pytest.mark.parametrize("propagates", [True, False])
def test_an_interrupted_run_goes_on_after_its_last_piece(program, batches, propagates):
    def run(on_piece, **options):
        options["propagate_error"] = propagates
        return wick.calibrate(program, batches, [Block], on_piece, **options)

    whole, visited = run(scale_by_inputs([])), []
    with pytest.raises(KeyboardInterrupt):
        run(scale_by_inputs(visited, stop_at=2), checkpoint="run")
    for _ in range(2):
        resumed = run(scale_by_inputs(visited), checkpoint="run")
        assert_same(resumed.state_dict(), whole.state_dict(), 0)
    assert visited == [0, 1, 2, 3]


def test_a_checkpoint_of_another_run_is_refused(program, batches):
    def run(program=program, batches=batches, targets=(Block,), bits=4):
        rounding = wick.RoundToNearest(bits, group_size=None)
        wick.calibrate(program, batches, targets, rounding, checkpoint="run")

    run()
    for what, options in {
        "batches": {"batches": batches[::-1]},
        "weights": {"program": wick.capture(Stack(), torch.randn(2, 4))},
        "targets": {"targets": ["Linear"]},
        "settings": {"bits": 3},
    }.items():
        with pytest.raises(wick.FileError, match=f"a run with other {what}"):
            run(**options)
    with pytest.raises(wick.FileError, match="a run with other settings"):
        wick.calibrate(program, batches, [Block], checkpoint="run")
    with pytest.warns(UserWarning, match="another kind of callback"):
        wick.calibrate(program, batches, [Block], halve, checkpoint="run")
    path = pathlib.Path("run/piece_00001.pt")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(wick.FileError, match="is damaged"):
        run()


def test_a_language_model_makes_no_cache_and_takes_both_kinds_of_batch():
    model = small_llama(use_cache=True)
    batches, seen = [tokens(2, 6), tokens(3, 5, padding=2)], []
    program = wick.capture(model, (), tokens(2, 4))

    def on_piece(piece):
        assert piece.index < 2 or not piece.output_names
        assert len(piece.output_names) < 9

    hooks = {"*.1.mlp": lambda call: seen.append(call.output)}
    wick.calibrate(program, batches, on_piece=on_piece, hooks=hooks)
    expected = []
    model.model.layers[1].mlp.register_forward_hook(lambda *c: expected.append(c[2]))
    for batch in batches:
        model(**batch)
    assert_same(seen, expected)
