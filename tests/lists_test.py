"""Lists whose length varies, and whose items are more than a tensor or a number."""

import dataclasses
import itertools

import pytest
import torch
from checks import assert_acts_as, check_program, module_of, randn

import wick

CALLS = randn((3, 4), (1, 4), (5, 2), (2, 3))


@dataclasses.dataclass
class Box:
    corner: torch.Tensor
    count: int


class Hit:
    def __init__(self, score):
        self.score = score

    def doubled(self):
        return self.score * 2


def returns_dicts(x):
    found = []
    for row in x:
        found.append({"kept": row[row > 0], "total": row.sum()})
    return found


def returns_some_dicts(x):
    found = []
    for index, row in enumerate(x):
        entry = {"index": index, "row": row}
        if row.sum() > 0:
            found.append(entry)
    return {"found": found, "count": len(found)}


def returns_tuples_and_lists(x):
    return tuple([(row, [row.min(), row.max()]) for row in x])


def returns_lists_of_any_length(x):
    return [{"at": torch.nonzero(row > 0)[:, 0].tolist(), "row": row} for row in x]


def reads_objects(x):
    hits = [Hit(row.max()) for row in x]
    boxes = [Box(row[:1], row.size(0)) for row in x]
    total = hits[-1].score
    for hit, box in zip(hits, boxes, strict=False):
        total = total + hit.doubled() * box.count + box.corner
    return total


def changes_items_by_index(x):
    found = [{"row": row, "total": row.sum()} for row in x]
    for index, entry in enumerate(found):
        found[index]["row"] = entry["row"] * index
        entry["total"] = found[index]["row"].sum()
    return found


def changes_items_on_some_paths(x):
    hits = [Hit(row.sum()) for row in x]
    for hit in hits:
        if hit.score < 0:
            hit.score = -hit.score
    return torch.stack([hit.score for hit in hits])


def puts_an_item_back(x):
    found = [{"row": row} for row in x]
    for index in range(len(found)):
        entry = found[index]
        entry["row"] = entry["row"] + index
        found[index] = entry
    return found


def changes_the_last_item(x):
    found = [{"row": row} for row in x]
    found[-1]["row"] = x[0] * 3
    return found


def changes_an_item_that_only_the_list_holds(x):
    found = [{"row": row} for row in x]
    total = found[0]["row"].sum()
    if total > 0:
        found[0]["row"] = x[0] * 3
    return found


def folds_into_the_first_item(x):
    sizes = [[row[row > 0].size(0), row.size(0)] for row in x]
    largest = sizes[0]
    for size in sizes[1:]:
        for axis, length in enumerate(size):
            largest[axis] = max(largest[axis], length)
    return largest, sizes


def sorts_out_items(x):
    found = [{"row": row} for row in x]
    found.insert(0, {"row": x[0] * 2})
    found.reverse()
    last = found.pop()
    return [entry for entry in found if entry["row"].sum() > 0], last


def lists_a_matrix(x):
    table = (x * 3).long().tolist()
    return table, [sum(row) for row in table], torch.tensor(table)


def makes_a_matrix(x):
    return torch.tensor([[index, row[row > 0].size(0)] for index, row in enumerate(x)])


def transposes_pairs(x):
    pairs = [(row.max(), row * 2) for row in x]
    tops, rows = zip(*pairs, strict=True)
    return torch.stack(tops), torch.cat(rows)


def chains(x):
    total = x.new_zeros(())
    for row in itertools.chain(x, x.t()):
        total = total * 0.5 + row.sum()
    return total, list(itertools.chain.from_iterable(x.long().tolist()))


def chains_a_list_of_lists(x):
    return list(itertools.chain(*[[row.min(), row.max()] for row in x]))


def takes_a_product(x):
    total = x.new_zeros(())
    for i, j in itertools.product(range(x.size(0)), range(x.size(1))):
        total = total * 0.5 + x[i, j]
    return total


def fills_in_a_list(x):
    rows = [None] * len(x)
    for index in range(len(x)):
        rows[len(x) - 1 - index] = x[index] * index
    return torch.stack(rows), [None for _ in x]


def fills_in_some(x):
    rows, flags = [None for _ in x], [False for _ in x]
    for index in list(range(len(x))):
        if x[index].sum() > 0:
            rows[index], flags[index] = x[index], True
    total = x[0]
    for row, flag in zip(rows, flags, strict=False):
        if row is not None and flag:
            total = total + row
    return total, rows, [{"top": row, "rest": None} for row in rows]


def fills_in_lists_of_dicts(x):
    def pieces(row):
        if row.sum() < -1:
            return []
        if row[0] > 0:
            return [{"values": row, "span": (0, len(row))}]
        starts = torch.nonzero(row > 0)[:, 0].tolist()
        return [{"values": row[start:], "span": (start, len(row))} for start in starts]

    segments = [[] for _ in x]
    while x.abs().max() > 0.5:
        for index, row in enumerate(x):
            segments[index] += pieces(row)
        x = x / 2
    joined = []
    for own in segments:
        if len(own) > 0:
            joined.append(torch.cat([d["values"] * d["span"][0] for d in own]))
    return joined, segments


def sorts_into_buckets(x):
    buckets = [[] for _ in range(x.size(1))]
    for row in x:
        buckets[row.argmax().item()].append(row.sum())
    return buckets


def compares_with_a_plain_list(x):
    return x * 2 if (x[:, 0] > 0).tolist() == [False, True] else x


@pytest.mark.parametrize(
    "function",
    [
        fills_in_a_list,
        fills_in_some,
        fills_in_lists_of_dicts,
        sorts_into_buckets,
        compares_with_a_plain_list,
        returns_dicts,
        returns_some_dicts,
        returns_tuples_and_lists,
        returns_lists_of_any_length,
        reads_objects,
        changes_items_by_index,
        changes_items_on_some_paths,
        puts_an_item_back,
        changes_the_last_item,
        changes_an_item_that_only_the_list_holds,
        folds_into_the_first_item,
        sorts_out_items,
        lists_a_matrix,
        makes_a_matrix,
        transposes_pairs,
        chains,
        chains_a_list_of_lists,
        takes_a_product,
    ],
)
def test_is_right_for_any_length(function):
    program, _ = check_program(module_of(function), *CALLS)
    assert "no guards" in program.explain()


# Each changes an object that has two names, and only where the example does not go.
def changes_an_item_that_was_put_in(x):
    found = []
    for row in x:
        entry = {"row": row}
        found.append(entry)
        if row.sum() > 100:
            entry["row"] = -row
    return found


def changes_the_last_one_put_in(x):
    found, entry = [], {"row": x[0]}
    for row in x:
        entry = {"row": row}
        found.append(entry)
    if x.sum() > 100:
        entry["row"] = -x[0]
    return found


def changes_an_item_that_is_in_twice(x):
    found = []
    for row in x:
        entry = {"row": row}
        found += [entry, entry]
    if x.sum() > 100:
        found[0]["row"] = -x[0]
    return found


def changes_an_item_that_is_everywhere(x):
    entry = {"row": x[0]}
    found = [entry for _ in x]
    if x.sum() > 100:
        found[0]["row"] = -x[0]
    return found, entry


def changes_an_item_of_two_lists(x):
    found = [{"row": row} for row in x]
    others = found[:]
    if x.sum() > 100:
        found[0]["row"] = -x[0]
    return others


def changes_an_item_of_a_copy(x):
    found = [{"row": row} for row in x]
    if x.sum() > 100:
        others = list(found)
        others[0]["row"] = -x[0]
    return found


def changes_a_chosen_item(x):
    found = [{"row": row} for row in x]
    best = found[0]
    for entry in found:
        if entry["row"].sum() > best["row"].sum():
            best = entry
    if x.sum() > 100:
        best["row"] = -x[0]
    return found


def changes_a_filtered_item(x):
    found = [{"row": row} for row in x]
    for entry in [entry for entry in found if entry["row"].sum() > 100]:
        entry["row"] = -x[0]
    return found


def changes_what_may_be_the_same_item(x):
    found = [{"row": row} for row in x]
    first, last = found[0], found[-1]
    if x.sum() > 100:
        first["row"] = -x[0]
    return last


def changes_a_shared_part(x):
    found = []
    for row in x:
        part = [row]
        found.append({"a": part, "b": part})
    if x.sum() > 100:
        found[0]["a"][0] = -x[0]
    return found


def changes_an_item_after_it_has_moved(x):
    found = [{"row": row} for row in x]
    first = found[0]
    found.insert(0, {"row": x[0] * 2})
    if x.sum() > 100:
        first["row"] = -x[0]
    return found


def changes_an_item_of_an_item(x):
    found = [[{"value": value} for value in row] for row in x]
    if x.sum() > 100:
        found[0][0]["value"] = -x[0, 0]
    return found


def appends_to_one_list_in_all_places(x):
    found = [[]] * len(x)
    if x.sum() > 100:
        found[0].append(x)
    return [len(own) for own in found]


def adds_a_key(x):
    found = [{"row": row} for row in x]
    if x.sum() > 100:
        found[0]["extra"] = x
    return [entry.get("extra", x * 0).sum() for entry in found]


@pytest.mark.parametrize(
    "function",
    [
        changes_an_item_that_was_put_in,
        changes_the_last_one_put_in,
        changes_an_item_that_is_in_twice,
        changes_an_item_that_is_everywhere,
        changes_an_item_of_two_lists,
        changes_an_item_of_a_copy,
        changes_a_chosen_item,
        changes_a_filtered_item,
        changes_what_may_be_the_same_item,
        changes_a_shared_part,
        changes_an_item_after_it_has_moved,
        changes_an_item_of_an_item,
        appends_to_one_list_in_all_places,
        adds_a_key,
    ],
)
def test_an_item_with_two_names_is_right_or_guarded(function):
    model = module_of(function)
    program = wick.capture(model, (torch.randn(2, 3),))
    assert_acts_as(program, model, torch.randn(2, 3))
    for rows, offset in itertools.product((1, 2, 3), (0, 200)):
        try:
            assert_acts_as(program, model, torch.randn(rows, 3) + offset)
        except wick.GuardError as error:
            assert __file__ in str(error)


def test_names_the_parts_of_the_items():
    program = wick.capture(module_of(returns_dicts), CALLS[0])
    assert list(program.outputs) == ["output.*.kept", "output.*.total"]


def test_returns_objects_of_their_class():
    def forward(x):
        return [Box(row, row.size(0)) for row in x], [Hit(row) for row in x]

    x = torch.randn(5, 2)
    boxes, hits = wick.capture(module_of(forward), CALLS[0])(x)
    assert [(type(box), box.count) for box in boxes] == [(Box, 2)] * 5
    assert torch.equal(torch.stack([hit.doubled() for hit in hits]), x * 2)
