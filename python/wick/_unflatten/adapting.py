"""Deals with a call of the whole model whose arguments nest in another way."""

import contextlib
from collections.abc import Iterator
from typing import Any

from torch.utils import _pytree as pytree

from wick._errors import InputError
from wick._unflatten.link import Link


class _Bound(Exception):
    pass


class _AnyLeaf:
    """In a list of any length, it stands for `count` items."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> "_AnyLeaf":
        return self


def _fits(link: Link, method: str, args: Any, kwargs: Any) -> bool:
    def stop(_: Any) -> Any:
        raise _Bound

    with contextlib.suppress(InputError):
        try:
            link.native.call_with(method, args, kwargs, stop)
        except _Bound:
            return True
    return False


def _example_of(link: Link, method: str, count: int = 1) -> tuple[Any, dict[str, Any]]:
    def build(tree: Any) -> Any:
        return tree.unflatten([_AnyLeaf(count) for _ in tree.paths("")], {})

    if (example := link.native.example(method)) is not None:
        args, kwargs = build(example)
        return args, kwargs
    args, kwargs = (), {}
    for name, kind, tree, _, _ in link.native.parameters(method):
        if kind in ("positional", "either", "args"):
            args += build(tree) if kind == "args" else (build(tree),)
        else:
            kwargs |= build(tree) if kind == "kwargs" else {name: build(tree)}
    return args, kwargs


def adapted(root: Any, method: str, args: Any, kwargs: Any) -> tuple[Any, Any]:
    link: Link = root._wick_link
    if _fits(link, method, args, kwargs):
        return args, kwargs
    values, given = pytree.tree_flatten((args, kwargs))
    # A list of any length takes up as many of the values as it can.
    one, two = (pytree.tree_structure(_example_of(link, method, n)) for n in (1, 2))
    per_item = two.num_leaves - one.num_leaves
    count = 1 + max(len(values) - one.num_leaves, 0) // per_item if per_item else 1
    target = pytree.tree_structure(_example_of(link, method, count))
    if not vars(root).get("_wick_has_adapted"):
        print(f"Adapting arguments of the structure {given} to that of the example.")
        root._wick_has_adapted = True
    metadata = {k: v for k, v in link.program.metadata().items() if k[:5] != "wick."}
    values = root.flat_args_adapter.adapt(
        target_spec=target, input_spec=given, input_args=values, metadata=metadata
    )
    if len(values) != target.num_leaves:
        raise InputError(
            f"the adapter gives {len(values)} values, but the example has "
            f"{target.num_leaves}"
        )
    args, kwargs = pytree.tree_unflatten(values, target)
    return args, kwargs


@contextlib.contextmanager
def explaining(link: Link, method: str, args: Any, kwargs: Any) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        wanted = sorted(_example_of(link, method)[1])
        if sorted(kwargs) != wanted and not _fits(link, method, args, kwargs):
            both = f"it got the keywords {sorted(kwargs)}, and the example had {wanted}"
            error.args = (f"{error}\n  {both}",)
        raise
