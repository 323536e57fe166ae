"""What a program remembers of the model that it was captured from."""

import collections
import json
import weakref
from collections.abc import Set
from typing import Any, NamedTuple

import torch

from wick._matching.description import Description, Watch
from wick._matching.facts import Fact, digest, find_difference
from wick._matching.live_state import LiveState
from wick._matching.reads import Reads

_NO_KEYS: Set[Any] = frozenset()


class Match:
    """Whether a program is right for a model. It is true or false, and says why not."""

    __module__ = "wick"
    __slots__ = ("reason",)

    def __init__(self, reason: str = "") -> None:
        self.reason = reason  # Empty for a match.

    def __bool__(self) -> bool:
        return not self.reason

    def __str__(self) -> str:
        return self.reason or "the program matches the model"

    def __repr__(self) -> str:
        return f"<no match: {self.reason}>" if self.reason else "<match>"


class Parts(NamedTuple):
    """What a call takes from a model that matches."""

    weights: dict[str, torch.Tensor]
    state: LiveState | None
    anchors: list[Any]  # For `state`.


class Origin:
    """Of a program that was captured in this process. It keeps no model alive."""

    def __init__(
        self,
        model: torch.nn.Module,
        reads: Reads,
        state: LiveState | None,
        unread: list[tuple[dict[Any, Any], Any]],
        *,
        is_specialized: bool,
    ) -> None:
        """`unread` lists entries that each call overwrites, and that are no state."""
        self._state = state
        self._reads, self._is_specialized = reads, is_specialized
        self._instance = weakref.ref(model)
        self._state_keys: dict[str, Set[Any]] = {}
        self._others: list[Any] = []
        self._weight_keys: list[str] = []
        self._watches: dict[int, tuple[weakref.ref[Any], Watch]] = {}
        anchors = state.anchors if state else []
        keys = state.keys_by_owner() if state else {}
        keys_by_id = {id(anchors[index]): own for index, own in keys.items()}
        for table, key in unread:
            keys_by_id.setdefault(id(table), set()).add(key)

        def learn_keys(label: str, owner: Any) -> Set[Any]:
            if id(owner) in keys_by_id:
                self._state_keys[label] = keys_by_id[id(owner)]
            return keys_by_id.get(id(owner), _NO_KEYS)

        def describe() -> Description:
            return Description(
                model,
                reads,
                learn_keys,
                is_specialized=is_specialized,
                others=self._others,
            )

        description = describe()
        # An anchor is found by its label, or else is the same object for every model.
        labels = [description.labels.get(id(anchor)) for anchor in anchors]
        self._anchors = [
            (label, None if label else anchor)
            for label, anchor in zip(labels, anchors, strict=True)
        ]
        self._others = [
            anchor
            for index, (label, anchor) in enumerate(self._anchors)
            if not label and not _holds_globals(anchor, keys.get(index))
        ]
        if self._others:
            description = describe()
        if state:
            state.anchors = []
        self._facts = description.facts
        self._first: Description | None = description

    def settle(self, model: torch.nn.Module, weight_keys: list[str]) -> None:
        """Ends the set-up, once the weights that calls need are known."""
        assert self._first is not None
        self._weight_keys = weight_keys
        self._remember(model, self._first)
        self._first = None

    def own_tensors(self) -> dict[str, torch.Tensor]:
        """By key, until `settle`."""
        assert self._first is not None
        return _by_key(self._first)

    def for_a_file(self) -> str:
        """Until `settle`. What `FileOrigin` takes."""
        assert self._first is not None
        reads = self._reads
        # Of the names that the code has, only those that can be attributes matter.
        names = sorted(name for name in reads.names if name.isidentifier())
        record = {
            "names": " ".join(names),
            "live_names": " ".join(sorted(reads.live_names)),
            "is_open": reads.is_open,
            "ignored": {
                label: sorted(key for key in keys if isinstance(key, str))
                for label, keys in self._state_keys.items()
                if label.startswith("self")
            },
            "digests": _digests(self._first),
        }
        return json.dumps(record, separators=(",", ":"))

    def find(self, model: torch.nn.Module) -> Parts | str:
        """The model's parts, or else why it does not match."""
        _, watch = self._watches.get(id(model), (None, None))
        picked = watch.pick(model) if watch else None
        if picked is None:
            if model is not self._instance() and (reason := self._why_one_instance()):
                return reason
            description = self._describe(model)
            if difference := find_difference(self._facts, description.facts):
                return difference
            self._remember(model, description)
            picked = description.objects_at(self._labels())
        found = iter(picked)
        weights = dict(zip(self._weight_keys, found, strict=False))
        return Parts(
            weights,
            self._state,
            [next(found) if x else same for x, same in self._anchors],
        )

    def tensors_of(self, model: torch.nn.Module) -> dict[str, torch.Tensor]:
        return _by_key(self._describe(model))

    def _describe(self, model: torch.nn.Module) -> Description:
        return Description(
            model,
            self._reads,
            lambda label, _: self._state_keys.get(label, _NO_KEYS),
            is_specialized=self._is_specialized,
            others=self._others,
        )

    def _why_one_instance(self) -> str:
        if self._is_specialized:
            return "it is another instance than the captured one; see specialize=False"
        if any(isinstance(x, torch.nn.Module) or not callable(x) for x in self._others):
            return "the state can be set to an object of the captured instance's"
        return ""

    def _labels(self) -> list[str]:
        weights = [_label_of(key) for key in self._weight_keys]
        return weights + [label for label, _ in self._anchors if label]

    def _remember(self, model: torch.nn.Module, description: Description) -> None:
        key, watches = id(model), self._watches
        if watch := description.watch(self._labels()):
            watches[key] = weakref.ref(model, lambda _: watches.pop(key, None)), watch


class FileOrigin:
    """Of an unspecialized program from a file, which knows the model but no globals."""

    def __init__(self, text: str, weight_keys: list[str]) -> None:
        record = json.loads(text)
        self._reads = Reads(set(record["names"].split()), bool(record["is_open"]))
        self._reads.live_names = set(record["live_names"].split())
        self._ignored = {label: set(keys) for label, keys in record["ignored"].items()}
        self._digests = dict(record["digests"])
        self._weight_keys = weight_keys
        self._watches: weakref.WeakKeyDictionary[Any, Watch] = (
            weakref.WeakKeyDictionary()
        )

    def find(self, model: torch.nn.Module) -> Parts | str:
        watch = self._watches.get(model)
        picked = watch.pick(model) if watch else None
        if picked is None:
            description = self._describe(model)
            digests = _digests(description)
            for owner in (*self._digests, *digests):
                if digests.get(owner) != self._digests.get(owner):
                    return f"{owner} is not as it was in the captured model"
            labels = [_label_of(key) for key in self._weight_keys]
            picked = description.objects_at(labels)
            if watch := description.watch(labels):
                self._watches[model] = watch
        return Parts(dict(zip(self._weight_keys, picked, strict=True)), None, [])

    def tensors_of(self, model: torch.nn.Module) -> dict[str, torch.Tensor]:
        return _by_key(self._describe(model))

    def _describe(self, model: torch.nn.Module) -> Description:
        return Description(
            model,
            self._reads,
            lambda label, _: self._ignored.get(label, _NO_KEYS),
            is_specialized=False,
        )


def _holds_globals(anchor: Any, keys: Set[Any] | None) -> bool:
    return keys is not None and type(anchor) is dict and "__builtins__" in anchor


def _by_key(description: Description) -> dict[str, torch.Tensor]:
    return {label.removeprefix("self."): x for label, x in description.weights.items()}


def _label_of(key: str) -> str:
    return key if key.startswith("self[") else f"self.{key}"


def _digests(description: Description) -> dict[str, str]:
    """One for each module, with all that it alone holds, and one for each class."""
    groups: dict[str, list[tuple[str, Fact]]] = collections.defaultdict(list)
    for label, owner in description.portable.items():
        groups[owner].append((label, description.facts[label]))
    return {owner: digest(facts) for owner, facts in groups.items()}
