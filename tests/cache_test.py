import collections
import dataclasses
import threading

import pytest
import torch
from checks import assert_same

import wick

CPU = torch.device("cpu")
Pair = collections.namedtuple("Pair", ["left", "right"])


@dataclasses.dataclass(frozen=True)
class Box:
    content: torch.Tensor
    label: str


@pytest.fixture(params=[None, 0], ids=["in memory", "on disk"])
def cache(request, tmp_path):
    return wick.IntermediatesCache(memory_limit=request.param, directory=tmp_path)


def test_values_are_added_fetched_and_deleted_by_name():
    cache = wick.IntermediatesCache.empty(2)
    cache.update(1, {"a": torch.ones(2), "b": 3})
    cache.update(1, {"b": 4})
    cache.append({"c": None})
    assert len(cache) == 3
    assert_same(list(cache), [{}, {"a": torch.ones(2), "b": 4}, {"c": None}])
    assert cache.fetch(1, ["b"]) == {"b": 4}
    with pytest.raises(KeyError, match="missing"):
        cache.delete(1, ["a", "missing"])
    cache.delete(1, ["a"])
    assert cache.fetch(1) == {"b": 4}
    cache.delete(1)
    assert cache.fetch(1) == {}


def test_it_fills_from_a_loader():
    rows = [{"x": torch.randn(3)} for _ in range(4)]
    loader = torch.utils.data.DataLoader(rows, batch_size=2)
    assert_same(list(wick.IntermediatesCache.from_dataloader(loader)), list(loader))


def test_containers_keep_their_classes(cache, recwarn):
    x = torch.randn(2, 3)
    values = {
        "pair": Pair(x.t(), [x.bfloat16(), (x > 0,)]),
        "box": Box(torch.randn(2, dtype=torch.cfloat).conj(), "label"),
        "user": collections.UserDict(empty=torch.zeros(0, 2), one=torch.tensor(1)),
        "plain": [torch.int8, CPU, 1.5, x.shape],
    }
    cache.append(values)
    back = cache.fetch(0)
    assert [type(v) for v in back.values()] == [type(v) for v in values.values()]
    assert_same(
        [back["pair"], dict(back["user"])], [values["pair"], {**values["user"]}]
    )
    assert_same(back["box"].content, values["box"].content)
    assert back["plain"] == values["plain"]
    assert back["pair"].left.stride() == (1, 3)
    assert not recwarn


def test_other_objects_pass_with_a_warning(cache):
    thing = threading.Lock()
    with pytest.warns(UserWarning, match="cannot look into a lock"):
        cache.append({"thing": thing})
    assert cache.fetch(0)["thing"] is thing


def test_tensors_return_to_the_device_that_they_are_for():
    cache = wick.IntermediatesCache("cpu")
    cache.append({"x": [torch.ones(4)]}, device="meta")
    cache.pin_memory(0)
    assert cache.size() == {CPU: 16}
    assert cache.fetch(0)["x"][0].is_meta


def test_memory_that_is_stored_twice_counts_once(cache):
    x = torch.randn(64, 4)
    cache.append({"x": x, "again": [x], "row": x[3], "wide": x[0].expand(999, 4)})
    cache.append({"x": x})
    assert sum(cache.size().values()) == x.nbytes
    back = cache.fetch(0)
    back["row"].zero_()
    assert not back["x"][3].any()
    assert_same(cache.fetch(0)["x"], x)


def test_a_buffer_that_is_filled_again_is_stored_again(cache):
    x = torch.zeros(4)
    for number in range(3):
        x.numpy()[:] = number
        cache.append({"x": x})
    assert [batch["x"][0] for batch in cache] == [0, 1, 2]


def test_a_slice_does_not_keep_its_whole_tensor():
    cache, x = wick.IntermediatesCache(), torch.randn(256, 16)
    cache.append({"rows": x[4:6]})
    cache.append({"column": x[:, 1]})
    assert cache.size() == {CPU: 4 * (32 + 256)}
    assert_same(list(cache), [{"rows": x[4:6]}, {"column": x[:, 1]}])


def test_past_its_limit_it_spills_and_leaves_no_file(tmp_path):
    cache = wick.IntermediatesCache(memory_limit=900, directory=tmp_path)
    batches = [{"x": torch.randn(100)} for _ in range(5)]
    for batch in batches:
        cache.append(batch)
    assert cache.size() == {CPU: 800, "disk": 1200}
    assert_same(list(cache.iter_prefetch()), batches)
    del cache
    assert not list(tmp_path.iterdir())


def test_a_failed_spill_loses_nothing(tmp_path):
    cache = wick.IntermediatesCache(memory_limit=8, directory=tmp_path / "missing")
    cache.append({"x": torch.ones(2)})
    with pytest.raises(wick.FileError, match="cannot spill"):
        cache.update(0, {"x": torch.zeros(9)})
    assert_same(cache.fetch(0), {"x": torch.ones(2)})


def test_the_next_batch_is_fetched_in_the_background():
    asked = threading.Event()

    class Announcing(wick.IntermediatesCache):
        def fetch(self, index, names=None):
            if index == 1:
                asked.set()
            return super().fetch(index, names)

    batches = Announcing.from_dataloader([{"n": 0}, {"n": 1}]).iter_prefetch()
    assert next(batches) == {"n": 0}
    assert asked.wait(60)
    assert list(batches) == [{"n": 1}]
