"""The operator `python.call`, and the running of one call."""

import contextlib
import functools
import json
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from wick import _C
from wick._errors import Error, GuardError
from wick._python_calls.recipes import Unpacker, as_tensor

_Tensors = list[torch.Tensor]


class _Local(threading.local):
    named: dict[str, Any] | None = None  # The running program's.
    # During capture, what stands in for the call, which has been made already.
    rehearsed: Callable[[_Tensors], _Tensors] | None = None
    failure: BaseException | None = None
    depth = 0  # Of Python calls.


local = _Local()


class Unfit(Exception):
    """A call does something that its node cannot stand for."""


class Outcome(NamedTuple):
    """What a call returns, and then the values that it assigns."""

    tree: _C.Tree
    leaves: list[Any]
    classes: dict[str, type]
    targets: list[
        tuple[int, Any]
    ]  # For each assignment, the dict's number and the key.

    @property
    def form(self) -> str:
        """All that the program relies on."""
        kinds = [
            f"{str(x.dtype)[6:]} of rank {x.dim()} on {x.device}"
            if isinstance(x, torch.Tensor)
            else type(x).__name__
            for x in self.leaves
        ]
        assigned = ", ".join(f"{key}@{number}" for number, key in self.targets)
        return f"{self.tree} with [{', '.join(kinds)}], and sets [{assigned}]"

    def as_tensors(self) -> _Tensors:
        return [x if isinstance(x, torch.Tensor) else as_tensor(x) for x in self.leaves]


def perform(recipe: Any, named: dict[str, Any], tensors: _Tensors) -> Outcome:
    unpacker = Unpacker(named, tensors)
    function, args, kwargs = unpacker.unpack(recipe)
    local.depth += 1
    try:
        result = function(*args, **kwargs)
    finally:
        local.depth -= 1
    try:
        assignments = list(unpacker.find_assignments())
    except ValueError as error:
        raise Unfit(str(error)) from None
    classes: dict[str, type] = {}
    values = [value for *_, value in assignments]
    tree, leaves = _C.flatten((result, *values), True, classes)
    if opaque := tree.find_opaque(""):
        verb = "returns" if opaque[0].partition(".")[0] == "0" else "stores"
        raise Unfit(f"it {verb} a {opaque[1].partition(':')[2]}")
    return Outcome(tree, leaves, classes, [(n, key) for n, key, _ in assignments])


def version_of(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Any:
    return json.loads(text)


def _run(text: str, written: _Tensors, read: _Tensors) -> _Tensors:
    if local.named is None:
        raise Error("this program was not loaded with allow_python=True")
    plan = _parsed(text)
    tensors = list(read)
    for index, tensor in zip(plan["written"], written, strict=True):
        tensors.insert(index, tensor)
    weights = [tensors[index] for index in plan["weights"]]
    versions = list(map(version_of, weights))
    outcome = perform(plan["call"], local.named, tensors)
    if list(map(version_of, weights)) != versions:
        raise Unfit("it has written to a weight, which it left alone on the example")
    if outcome.form != plan["gives"]:
        raise Unfit(f"it gives {outcome.form}; on the example, {plan['gives']}")
    return outcome.as_tensors()


def _call(_name: str, _why: str, text: str, written: _Tensors, read: _Tensors) -> Any:
    if local.rehearsed:
        return local.rehearsed(written)
    try:
        return _run(text, written, read)
    except BaseException as error:
        local.failure = error  # The interpreter would keep only its message.
        raise RuntimeError(_FAILED) from None


_FAILED = "a Python call has failed"
_library = torch.library.Library("python", "FRAGMENT")
_library.define(
    "call(str name, str why, str recipe, Tensor(a!)[] written, Tensor[] read) "
    "-> Tensor[]"
)
_library.impl("call", _call, "CompositeImplicitAutograd")


@contextlib.contextmanager
def serving(named: dict[str, Any]) -> Iterator[None]:
    """Around a call of a program. What its Python raises comes out unchanged."""
    outer, local.named = local.named, named
    try:
        yield
    except Error as error:
        failure, local.failure = local.failure, None
        if failure is None:
            raise
        where = str(error).partition("\n")[2].partition("\n  why:")[0]
        if not isinstance(failure, Unfit):
            failure.add_note(f"in a Python call of a wick program\n{where}")
            raise failure from failure.__cause__
        raise GuardError(
            f"a Python call does not act as it did on the example\n{where}\n"
            f"  why:  {failure}\n"
            "  fix:  have it give the same containers, dtypes and ranks on each call, "
            "or name its caller in leaves="
        ) from None
    finally:
        local.named = outer
