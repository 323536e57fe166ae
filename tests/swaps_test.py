"""Hooks and replacements in a tree give eager's result, or say why they cannot."""

import copy

import pytest
import torch
from torch import nn, randn
from torch.testing import assert_close

import wick


class Does(nn.Module):
    """Its `forward` is a function of itself and the arguments."""

    def __init__(self, function, **children):
        super().__init__()
        self.function = function
        for name, child in children.items():
            setattr(self, name, child)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def tree_of(model, *args, pipeline="none"):
    program = wick.capture(copy.deepcopy(model), args)
    return wick.unflatten(program.run_passes(pipeline))


def assert_swap_works(model, path, new, *inputs, pipeline="none"):
    tree = tree_of(model, inputs[0], pipeline=pipeline)
    for each in (tree, model):
        each.set_submodule(path, new)
    with torch.no_grad():
        for x in inputs:
            assert_close(tree(x.clone()), model(x.clone()))


def test_a_layer_of_a_transformer_is_replaced():
    def layer():
        return nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)

    model = nn.TransformerEncoder(layer(), 3, enable_nested_tensor=False)
    assert_swap_works(model, "layers.1", layer(), randn(2, 3, 8), randn(4, 5, 8))


def test_a_replacement_gets_the_arguments_that_the_model_passes():
    def forward(self, x):
        out = self.inner({"x": x, "n": x.size(0)}, [x + 1, None], mode="sum", k=3)
        return out["a"] * out["b"][0]

    def inner(self, batch, items, mode, k):
        self.seen = batch["n"], items[1], mode, k
        return {"a": batch["x"] * k, "b": (items[0] - 1,)}

    old = Does(lambda _, batch, items, **__: {"a": batch["x"] + 0, "b": (-items[0],)})
    new = Does(inner)
    assert_swap_works(Does(forward, inner=old), "inner", new, randn(2), randn(5))
    assert new.seen == (5, None, "sum", 3)


@pytest.mark.parametrize("old", [nn.Identity(), nn.ReLU(inplace=True)])
def test_a_module_that_returns_its_argument_is_replaced(old):
    def forward(self, x):
        h = x * 2
        y = self.step(h)
        return y + 10 * h

    assert_swap_works(Does(forward, step=old), "step", nn.Tanh(), randn(2), randn(5))


def test_a_model_that_compares_such_a_result_with_is_stays_right():
    def forward(self, x):
        y = self.step(x)
        if x.sum() > 0:
            return y
        return y * 2 if y is x else y * 3

    model, x = Does(forward, step=nn.Identity()), torch.ones(2)
    tree = tree_of(model, x)
    assert_close(tree(-x), model(-x))
    with pytest.raises(wick.Error, match="runs no operator"):
        tree.step = nn.Tanh()

    tree = tree_of(Does(forward, step=nn.ReLU(inplace=True)), x)
    tree.step = nn.Tanh()
    with pytest.raises(wick.Error, match="the very same value"):
        tree(x)


def test_a_helper_that_compares_such_a_result_with_is_stays_right():
    def pick(a, b):
        return a.sin() if a is b else a.cos()

    def forward(self, x):
        return pick(self.step(x), x) if x.sum() < 0 else self.step(x)

    model, x = Does(forward, step=nn.Identity()), torch.ones(3)
    assert_close(wick.capture(model, (x,))(-x), (-x).sin())


def test_sizes_may_change_where_no_code_has_looked_at_them():
    model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3))
    tree, x = tree_of(model, randn(2, 4)), randn(5, 4)
    for index, new in [(0, nn.Linear(4, 2)), (2, nn.Linear(2, 7))]:
        tree[index] = model[index] = new
    assert_close(tree(x), model(x))
    assert_close(tree[1](randn(1, 9)).shape, (1, 9))


@pytest.mark.parametrize("in_a_sibling", [False, True])
def test_sizes_may_not_change_where_code_has_looked_at_them(in_a_sibling):
    def average(self, y):
        return y.sum(-1) / y.size(-1)

    def forward(self, x):
        return self.after(self.fc(x)) if in_a_sibling else average(self, self.fc(x))

    model = Does(forward, fc=nn.Linear(4, 6), after=Does(average))
    tree = tree_of(model, randn(2, 4))
    tree.fc = nn.Linear(4, 5)
    with pytest.raises(wick.InputError, match=r"f32\[2, 5\] for f32\[\w+, 6\]"):
        tree(randn(2, 4))
    assert_swap_works(model, "fc", nn.Linear(4, 6), randn(2, 4), randn(3, 4))


def test_a_size_that_the_old_module_read_first_is_read_again():
    def forward(self, x):
        y = self.pool(x)
        return y * y.size(-1) + x.size(0)

    def pool(self, x):
        y = nn.functional.avg_pool1d(x, 2)
        return y / y.size(-1)

    model = Does(forward, pool=Does(pool))
    assert_swap_works(model, "pool", nn.MaxPool1d(2), randn(2, 6), randn(3, 11))


def test_what_a_module_has_taken_for_granted_is_checked_when_it_is_alone():
    def inner(self, x):
        return x * 2 if x.size(0) > 3 else x * 5

    def forward(self, x):
        return self.inner(x) if x.size(0) > 3 else x

    tree = tree_of(Does(forward, inner=Does(inner)), randn(4))
    assert tree.inner(torch.ones(9)).sum() == 18
    with pytest.raises(wick.InputError, match=">= 4"):
        tree.inner(torch.ones(2))


def test_what_the_old_module_has_checked_is_still_checked_for_its_caller():
    def check(self, x):
        assert x.size(0) > 3
        return x + 1

    def forward(self, x):
        y = self.check(x)
        return y * 2 if x.size(0) > 3 else y * 5

    tree = tree_of(Does(forward, check=Does(check)), randn(4))
    tree.check = nn.Identity()
    assert tree(torch.ones(9)).sum() == 18
    with pytest.raises(wick.InputError, match=">= 4"):
        tree(torch.ones(2))


def test_a_guard_goes_with_its_module():
    fixed = Does(lambda _, x: x * float(f"{int(x.size(0))}"[0]))
    tree = tree_of(nn.Sequential(nn.Tanh(), fixed), randn(4))
    with pytest.raises(wick.GuardError):
        tree[1](randn(5))
    tree[1] = nn.Identity()
    assert tree(randn(5)).shape == (5,)


def test_arguments_that_were_one_tensor_must_be_so():
    model = Does(lambda self, x: self.sub(x, x), sub=Does(lambda _, a, b: a - b * 2))
    tree, x = tree_of(model, randn(2)), randn(3)
    assert_close(tree.sub(x, x), -x)
    with pytest.raises(wick.InputError, match="one value as"):
        tree.sub(x, x + 1)


def test_the_old_module_works_inside_its_replacement():
    class Adapted(nn.Module):
        def __init__(self, base):
            super().__init__()
            self.base, self.extra = base, nn.Parameter(torch.ones(4))

        def forward(self, x):
            return self.base(x) + self.base(x[:1]) * self.extra

    model = nn.Sequential(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), nn.Tanh())
    tree, x = tree_of(model, randn(2, 4)), randn(3, 4)
    for each in (tree, model):
        each[0] = Adapted(each[0])
        each[0].base[1] = nn.Sigmoid()
    assert_close(tree(x), model(x))
    assert list(tree.state_dict()) == list(model.state_dict())


def test_modules_change_places():
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    tree, x = tree_of(model, randn(2, 4)), randn(3, 4)
    for each in (tree, model):
        each[0], each[2] = each[2], each[0]
    assert_close(tree(x), model(x))


def test_hooks_see_and_change_what_they_do_in_eager():
    model = nn.Sequential(nn.Sequential(nn.Linear(4, 4), nn.ReLU(True)), nn.Tanh())
    tree, x, logs = tree_of(model, randn(2, 4)), randn(3, 4), []
    for each in (tree, model):
        logs.append(log := [])
        each[0].register_forward_pre_hook(lambda _, args: (args[0] * 2,))
        each[0][0].register_forward_hook(
            lambda _, args, y, log=log: log.append(+args[0])
        )
        each[0][1].register_forward_hook(lambda _, args, y: y - 1)
        each.register_forward_hook(lambda _, args, y, log=log: log.append(y))
        each[1].register_forward_hook(lambda *_: 1 / 0).remove()
        each(x)
    assert len(logs[0]) == 2
    assert_close(logs[0], logs[1])


def test_an_exception_from_a_hook_comes_out_as_it_is():
    class Stop(Exception):
        pass

    def stop(*_):
        raise Stop

    tree = tree_of(nn.Sequential(nn.Sequential(nn.Tanh())), randn(2))
    tree[0].register_forward_hook(lambda *_: None)
    handle = tree[0][0].register_forward_hook(stop)
    with pytest.raises(Stop):
        tree(randn(2))
    handle.remove()
    assert tree(randn(2)).shape == (2,)


def test_a_replacement_runs_in_the_modes_of_its_caller():
    def forward(self, x):
        with torch.no_grad():
            y = self.fixed(x)
        with torch.autocast("cpu", torch.bfloat16):
            return y, self.cast(x)

    model, x = Does(forward, fixed=nn.Linear(4, 4), cast=nn.Linear(4, 4)), randn(2, 4)
    tree = tree_of(model, x)
    with pytest.raises(wick.Error, match="under no_grad"):
        tree.fixed(x)
    with pytest.raises(wick.Error, match="under autocast"):
        tree.cast(x)
    tree.fixed, tree.cast = model.fixed, model.cast
    assert_close(tree(x), model(x))
    assert [y.requires_grad for y in tree(x)] == [False, True]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (Does(lambda _, x: (x, x)), "has changed its structure"),
        (Does(lambda _, x: x.double()), r"is f64\[2, 4\], where the program has f32"),
        (Does(lambda _, x: x[0]), r"is f32\[4\], where the program has f32"),
    ],
)
def test_a_result_of_another_kind_is_refused(new, message):
    tree = tree_of(nn.Sequential(nn.Tanh(), nn.Tanh()), randn(2, 4))
    tree[0] = new
    with pytest.raises(wick.InputError, match=message):
        tree(randn(2, 4))


def stashes(self, x):
    self.kept = x * 2
    return x + 1


def appends(self, x, log):
    log.append(x)
    return x + 1


def uses_the_log(self, x):
    log = []
    return self.sub(x, log) + log[0]


def passes_by_attribute(self, x):
    self.sub.extra = x * 2
    y = self.sub(x)
    del self.sub.extra
    return y


def splits(self, x):
    y = self.sub(x)
    return x * 3 if y is None else y * 2


class Opaque:
    pass


@pytest.mark.parametrize(
    ("forward", "sub", "why"),
    [
        (lambda s, x: s.sub(x) + s.sub.kept, Does(stashes), "does not return"),
        (uses_the_log, Does(appends), "changes a container"),
        (
            passes_by_attribute,
            Does(lambda s, x: x + s.extra),
            "not among its arguments",
        ),
        (lambda s, x: s.sub(x, Opaque()), Does(lambda _, x, o: -x), "given a Opaque"),
        (lambda s, x: s.sub(x) + s.sub.bias, nn.Linear(2, 2), r"reads self\.sub\.bias"),
        (lambda s, x: s.sub.forward(x), nn.Tanh(), "calls only its methods"),
        (
            lambda s, x: s.sub[0](s.sub(x)),
            nn.Sequential(nn.Tanh()),
            r"calls self\.sub\.0",
        ),
        (splits, Does(lambda _, x: -x if x.sum() > 0 else None), "unlike results"),
    ],
)
def test_a_swap_that_cannot_be_right_says_why(forward, sub, why):
    model, x = Does(forward, sub=sub), torch.ones(2)
    tree = tree_of(model, x)
    assert_close(tree(x), model(x))
    with pytest.raises(wick.Error, match=f"(?s)self.sub cannot be replaced.*{why}"):
        tree.sub = nn.Identity()
    tree._modules["sub"] = nn.Identity()
    with pytest.raises(wick.Error, match=why):
        tree(x)


def test_a_container_keeps_its_length():
    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

    tree = tree_of(
        Does(forward, layers=nn.ModuleList([nn.Tanh(), nn.ReLU()])), randn(2)
    )
    tree.layers = nn.ModuleList([nn.Sigmoid(), tree.layers[1]])
    assert tree(torch.zeros(1)) == 0.5
    tree.layers.append(nn.Tanh())
    with pytest.raises(wick.Error, match="changed in number"):
        tree(randn(2))
    del tree.layers
    with pytest.raises(wick.Error, match="is gone"):
        tree(randn(2))


def test_a_module_at_two_paths_is_replaced_at_both():
    shared = nn.Tanh()
    tree = tree_of(nn.Sequential(shared, shared), randn(2))
    tree[0] = nn.Sigmoid()
    with pytest.raises(wick.Error, match="several paths"):
        tree(randn(2))
    tree[1] = tree[0]
    assert_close(tree(torch.zeros(1)), torch.zeros(1).sigmoid().sigmoid())


def test_a_fusion_across_the_boundary_is_named():
    def block():
        return nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.ReLU()).eval()

    model, x = nn.Sequential(block(), block()).eval(), randn(2, 4, 3, 3)
    tree = tree_of(model, x, pipeline="optimize")
    for index in range(3):
        with pytest.raises(wick.Error, match="fused"):
            tree[0][index] = nn.Identity()
        with pytest.raises(wick.Error, match="fused"):
            tree[0][index].register_forward_hook(print)
    with pytest.raises(wick.Error, match="optimized"):
        tree.load_state_dict(model.state_dict(), strict=False)
    assert_swap_works(model, "0", block(), x, randn(1, 4, 5, 2), pipeline="optimize")


@pytest.mark.parametrize(
    ("forward", "sub"),
    [
        (lambda s, x: s.sub(x) * 3 + x.tanh(), nn.Tanh()),
        (lambda s, x: (y := s.sub(x)).t() + y * 2, Does(lambda _, x: x.t())),
    ],
)
def test_a_pass_that_has_looked_into_a_module_keeps_it_from_being_swapped(forward, sub):
    tree = tree_of(Does(forward, sub=sub), randn(2, 2), pipeline="cleanup")
    with pytest.raises(wick.Error, match="fused"):
        tree.sub = nn.Sigmoid()


def test_a_size_that_depends_on_data_is_known_on_every_path():
    def inner(self, x):
        return x * 2 if x.size(0) > 3 else x * 5

    def forward(self, x):
        kept = x[x > 0]
        y = None if kept.size(0) <= 3 else kept
        return x if y is None else self.inner(y + 0)

    tree = tree_of(Does(forward, inner=Does(inner)), torch.ones(2))
    assert tree.inner(torch.ones(9)).sum() == 18
    with pytest.raises(wick.InputError, match=">= 4"):
        tree.inner(torch.ones(2))


def test_a_backbone_that_branches_and_returns_a_model_output_is_replaced():
    from transformers.modeling_outputs import BaseModelOutput

    def backbone(self, x):
        return BaseModelOutput(x[x > 0] if x.sum() > 0 else -x)

    def forward(self, x):
        return self.backbone(x).last_hidden_state * 2

    model = Does(forward, backbone=Does(backbone))
    new = Does(lambda _, x: BaseModelOutput(x.sin()))
    assert_swap_works(model, "backbone", new, randn(2), randn(5))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_after_a_pass_a_replacement_may_not_write_to_its_argument(mode):
    model = Does(lambda s, x: s.act((h := x * 2).clone()) + h, act=nn.Tanh())
    tree = tree_of(model, randn(4), pipeline="cleanup")
    tree.act = nn.ReLU(inplace=True)
    with mode(), pytest.raises(wick.Error, match="writes to an argument"):
        tree(-torch.ones(4))
    assert_swap_works(model, "act", nn.ReLU(inplace=True), randn(4))


def test_a_replacement_may_not_change_its_callers_list():
    def forward(self, x):
        features = [x, x + 1]
        return self.neck(features) + features[0]

    def changes(self, features):
        features[0] = features[0] * 2
        return features[1]

    tree = tree_of(Does(forward, neck=Does(lambda _, xs: xs[0] * xs[1])), randn(2))
    tree.neck = Does(changes)
    with pytest.raises(wick.Error, match="changes a container"):
        tree(randn(2))


def test_what_is_part_of_a_graph_cannot_be_set():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.LeakyReLU())
    model[0].shared = model[1].shared = randn(2)
    model[1].down = None
    tree = tree_of(model, randn(2))
    for index, name, value in [
        (0, "bias", nn.Parameter(randn(2))),
        (0, "shared", randn(2)),
        (1, "negative_slope", 0.9),
        (1, "down", nn.Tanh()),
    ]:
        with pytest.raises(wick.Error, match=f"{name} cannot be set"):
            setattr(tree[index], name, value)
    tree[0].note = "for the user's own tools"
    with pytest.raises(wick.Error, match="shallow copy"):
        copy.copy(tree[0])(randn(2))


def test_a_hook_sees_and_sets_attributes_in_the_midst_of_a_call():
    def forward(self, x):
        self.count += 1
        return self.last(self.first(x)) * self.count

    model = nn.Sequential(Does(forward, first=nn.Tanh(), last=nn.Linear(2, 2), count=0))
    tree, x, logs = tree_of(model, randn(2)), randn(2), []
    for each in (tree, model):
        logs.append(log := [])

        def hook(*_, owner=each[0], log=log):
            log.append(owner.count)
            owner.last.bias = nn.Parameter(torch.full((2,), float(owner.count)))

        each[0].first.register_forward_hook(hook)
        log += [each(x).tolist(), each(x).tolist()]
    assert logs[0][:2] == [1, 2]
    assert_close(logs[0], logs[1])


def test_a_parametrization_is_computed_once_for_each_call():
    model = Does(lambda self, x: self.fc(self.fc(x)), fc=nn.Linear(4, 4))
    tree, x, results = tree_of(model, randn(4)), randn(4), []
    for each in (tree, model):
        nn.utils.parametrize.register_parametrization(each.fc, "weight", nn.Dropout())
        torch.manual_seed(1)
        results.append(each(x))
    assert_close(*results)


def test_graphs_that_differ_only_in_their_wiring_are_not_confused():
    def forward(self, x):
        self.sub.flip = False
        y = self.sub(x, x.sin())
        self.sub.flip = True
        return self.sub(y, x)

    sub = Does(lambda self, a, b: b - a if self.flip else a - b)
    tree = tree_of(Does(forward, sub=sub), randn(2))
    with pytest.raises(wick.Error, match="which is meant"):
        tree.sub(randn(1), randn(1))


def test_a_list_of_parameters_takes_indices():
    model = Does(lambda s, x: x * s.p[1], p=nn.ParameterList([randn(2), randn(2)]))
    tree, x = tree_of(model, randn(2)), randn(2)
    assert_close(list(tree.p), list(model.p))
    tree.p[1] = model.p[1] = nn.Parameter(randn(2))
    assert_close(tree(x), model(x))


def test_after_optimize_a_hook_changes_what_it_does_in_eager_or_is_refused():
    def forward(self, x):
        return self.last(self.q(x) * self.k(x)) + x

    layers = {name: nn.Linear(4, 4) for name in ("q", "k", "last")}
    x = randn(2, 4)
    tree = tree_of(Does(forward, **layers), x, pipeline="optimize")
    handle = tree.k.register_forward_pre_hook(lambda _, args: (args[0] * 2,))
    with pytest.raises(wick.Error, match="given other arguments"):
        tree(x)
    handle.remove()
    tree.q.register_forward_hook(lambda _, args, y: y * 2)
    with pytest.raises(wick.Error, match="given another result"):
        tree(x)

    model, x = nn.Sequential(nn.Conv2d(2, 2, 1)), randn(1, 2, 3, 3)
    tree = tree_of(model, x, pipeline="optimize")
    for each in (tree, model):
        each[0].register_forward_hook(lambda _, args, y: y * 2)
    assert_close(tree(x), model(x))
