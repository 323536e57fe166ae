"""Sequences of nodes or layers: choosing among them, and listing them."""

from __future__ import annotations

import collections
import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

if TYPE_CHECKING:
    from wick._graph.handles import Layer, Node

Item = TypeVar("Item", "Node", "Layer")
Names = str | Iterable[str]
Patterns = str | type | Iterable[str | type]

CATEGORIES = (
    *("input", "output", "attribute", "layer", "layer_function"),
    *("function", "implicit", "leaf", "control"),
)
_MOST_SHOWN = 6


class Text(str):
    """A string that a prompt shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self.rstrip("\n")


class Nodes(Sequence[Item]):
    """Nodes, or layers, in order. It is indexed by position or by name."""

    __module__ = "wick.graph"

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._items: tuple[Item, ...] = tuple(items)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    @overload
    def __getitem__(self, key: int | str) -> Item: ...
    @overload
    def __getitem__(self, key: slice) -> Nodes[Item]: ...
    def __getitem__(self, key: int | str | slice) -> Item | Nodes[Item]:
        if isinstance(key, slice):
            return Nodes(self._items[key])
        if not isinstance(key, str):
            return self._items[key]
        for item in self._items:
            if item.name == key:
                return item
        raise KeyError(key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Nodes | list | tuple) and self._items == tuple(other)

    def __hash__(self) -> int:
        return hash(self._items)

    def __repr__(self) -> str:
        shown = [repr(item) for item in self._items[:_MOST_SHOWN]]
        if len(self) > _MOST_SHOWN:
            shown.append(f"and {len(self) - _MOST_SHOWN} more")
        return f"[{', '.join(shown)}]"

    def select(
        self,
        op: Any = None,
        *,
        module: Patterns | None = None,
        category: Names | None = None,
        name: Names | None = None,
        where: Callable[[Item], object] | None = None,
    ) -> Nodes[Item]:
        """Those that pass each test that is given. A list means any of its items.

        Args:
            op: "add", "aten.add", "aten.add.Tensor", or an operator of `torch.ops`.
            module: A class, its name, or a path, of a module that it is in at any
                depth. In a path `*` is any text, and "re:" starts an expression.
            category: As `Node.category`.
            name: A name, with `*` and "re:" as for paths.
            where: A function of the node.
        """
        tests: list[Callable[[Item], object]] = []
        if op is not None:
            tests.append(_operator_test(op))
        if category is not None:
            kinds = set(as_list(category))
            if unknown := kinds.difference(CATEGORIES):
                raise ValueError(
                    f"{unknown.pop()!r} is none of the categories: "
                    + ", ".join(CATEGORIES)
                )
            tests.append(lambda item: item.category in kinds)
        if name is not None:
            forms = [_name_expression(each) for each in as_list(name)]
            tests.append(lambda item: any(f.fullmatch(item.name) for f in forms))
        if module is not None and self._items:
            paths = self._items[0]._graph._paths_of(module, may_miss=True)
            tests.append(lambda item: not paths.isdisjoint(item._stack))
        if where is not None:
            tests.append(where)
        return Nodes(item for item in self if all(test(item) for test in tests))

    def match(self, first: Any, *rest: Any) -> list[tuple[Item, ...]]:
        """The chains in which each node's only user is the next.

        A step is an `op` as for `select`, or a function of a node. Reads of a size do
        not count as users.
        """
        starts, *tests = (
            step if callable(step) and not _is_operator(step) else _operator_test(step)
            for step in (first, *rest)
        )
        chains = []
        for item in filter(starts, self._items):
            chain = [item]
            for test in tests:
                user = _only_user(chain[-1])
                if user is None or not test(user):
                    break
                chain.append(user)
            else:
                chains.append(tuple(chain))
        return chains

    @property
    def counts(self) -> dict[str, int]:
        """How many there are of each category."""
        return dict(collections.Counter(item.category for item in self))

    def table(
        self, metadata: Names = (), *, file: str | os.PathLike[str] | None = None
    ) -> str:
        """A row for each, with its types and the chosen metadata; then the counts.

        It is also written to `file`, as CSV without the counts if that ends in .csv.
        """
        keys: list[str] = as_list(metadata)
        rows = [["name", "op", "category", "inputs", "outputs", *keys]]
        for item in self:
            notes = item.metadata
            rows.append([item.name, item.op, item.category])
            for values in (item.inputs, item.outputs):
                rows[-1].append(", ".join(str(value.type) for value in values))
            rows[-1] += [str(notes.get(key, "")) for key in keys]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines: list[str] = [
            "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows
        ]
        counts = ", ".join(f"{count} {kind}" for kind, count in self.counts.items())
        text = Text("\n".join([*lines, "", f"{len(self)} in all: {counts}", ""]))
        if file is not None:
            with open(file, "w", encoding="utf-8", newline="") as stream:
                if os.fspath(file).endswith(".csv"):
                    csv.writer(stream).writerows(rows)
                else:
                    stream.write(text)
        return text


def as_list(items: Any) -> list[Any]:
    is_one = isinstance(items, str | type) or _is_operator(items)
    return [items] if is_one or not isinstance(items, Iterable) else list(items)


def _is_operator(value: Any) -> bool:
    return hasattr(value, "op") and hasattr(value, "_op")


def _operator_test(ops: Any) -> Callable[[Any], bool]:
    names = set()
    for op in as_list(ops):
        if not isinstance(op, str) and not _is_operator(op):
            raise TypeError(
                f"an op is a name such as 'relu' or one of torch.ops, not {op!r}; "
                "choose by a module's class with module="
            )
        names.add(str(op))

    def test(item: Any) -> bool:
        if item.op in names:
            return True
        target = item.target
        return target.count(".") > 0 and (
            item.category not in ("attribute", "layer", "input")
            and not names.isdisjoint((target, target.rpartition(".")[0]))
        )

    return test


def _name_expression(pattern: str) -> re.Pattern[str]:
    if not pattern.startswith("re:"):
        return re.compile(".*".join(map(re.escape, pattern.split("*"))))
    try:
        return re.compile(pattern.removeprefix("re:"))
    except re.error as error:
        raise ValueError(f"'{pattern}' is no regular expression: {error}") from None


def _only_user(item: Item) -> Item | None:
    users = [user for user in item.users if user.target != "prim.size"]
    if len(users) != 1:
        return None
    return _only_user(users[0]) if users[0].target == "prim.same" else users[0]
