"""Records each call of a leaf as one node."""

import contextlib
import functools
import json
import re
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from wick import _C
from wick._detours import redirection
from wick._python_calls.interception import diverted
from wick._python_calls.kernel import Outcome, Unfit, local, perform, version_of
from wick._python_calls.leaves import Leaf, Leaves
from wick._python_calls.names import Table
from wick._python_calls.recipes import Packer
from wick._snapshot import Snapshot, roots_of
from wick._traced_tensor import TracedTensor

_Tensors = list[torch.Tensor]
_RECORDING_KEYS = torch._C.DispatchKeySet(torch._C._dispatch_key_parse("DeferredInit"))
# Such a failure says nothing of what else could be captured.
FAILS_ON_ITS_OWN = "a Python call raises an exception"


def _has_recorder() -> bool:
    """Also while a loop's own turns run unrecorded."""
    try:
        _C.open_path()
    except ValueError:
        return False
    return True


def _differs(before: torch.Tensor, after: torch.Tensor) -> bool:
    """A write through NumPy leaves the version as it was."""
    if before.is_meta or before.shape != after.shape:
        return not before.is_meta
    return not bool(((before == after) | (before.isnan() & after.isnan())).all())


def _append_node(
    leaf: Leaf,
    recipe: str,
    written: _Tensors,
    read: _Tensors,
    rehearsed: Callable[[_Tensors], _Tensors],
) -> Any:
    local.rehearsed = rehearsed
    try:
        name = leaf.function.__qualname__
        return torch.ops.python.call.default._op(name, leaf.why, recipe, written, read)
    finally:
        local.rehearsed = None


class LeafRecorder:
    """Lasts for one attempt at a capture."""

    _wick_service = True  # Snapshots leave it out.

    def __init__(
        self, model: torch.nn.Module, leaves: Leaves, code: _C.CodeLog
    ) -> None:
        self.table = Table()
        self.changed_names: set[str] = set()  # Of variables that leaves have changed.
        self._model, self._leaves, self._code = model, leaves, code
        self._thread = threading.get_ident()
        self._is_inside = False

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for leaf in self._leaves.by_function.values():
                self.table.name_of(leaf.function)
                reach = Snapshot(function=leaf.function)
                handler = functools.partial(self._handle, leaf, reach)
                stack.enter_context(diverted(leaf.function, handler))
            yield

    def _handle(
        self,
        leaf: Leaf,
        reach: Snapshot,
        original: types.FunctionType,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if self._is_inside or threading.get_ident() != self._thread:
            return original(*args, **kwargs)
        if not local.depth:  # Or else the operator is calling.
            if leaf.owners is not None and not (args and id(args[0]) in leaf.owners):
                return original(*args, **kwargs)
            if _has_recorder():
                return self._record(leaf, reach, args, kwargs)
            # Eager's operators are compared with the recorded ones.
            _append_node(leaf, "", [], [], lambda _: [])
        with self._unseen(), self._undoing(), redirection.suspended():
            return original(*args, **kwargs)

    @contextlib.contextmanager
    def _undoing(self) -> Iterator[None]:
        """What a leaf changes outside its arguments is no state of the program."""
        generators = {k: v for k, v in roots_of(self._model).items() if k != "self"}
        roots = {
            f"{self.table.holders.get(name, '')} {index}": value
            for index, (name, value) in enumerate(self.table.objects.items())
        }
        randomness, outside = Snapshot(**generators), Snapshot(**roots)
        self._is_inside = True
        try:
            yield
        finally:
            self._is_inside = False
            for place in outside.touched():
                # The first may be that of a class or a Python module.
                self.changed_names.update(re.findall(r"[^\W\d]\w*", place.label)[:2])
            outside.restore()
            randomness.restore()

    @contextlib.contextmanager
    def _unseen(self) -> Iterator[None]:
        was_paused, self._code.is_paused = self._code.is_paused, True
        try:
            with torch._C._ExcludeDispatchKeyGuard(_RECORDING_KEYS):
                yield
        finally:
            self._code.is_paused = was_paused

    def _record(
        self, leaf: Leaf, reach: Snapshot, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        name = leaf.function.__qualname__
        for place in reach.touched():
            if place.owner is not leaf.function.__dict__:
                _C.refuse(
                    f"the Python call of {name} can see what the program changes",
                    f"a call of the model changes {place.find_change() or place.label}",
                    "pass that to it as an argument",
                )
        packer = Packer(self.table)
        call = packer.pack((leaf.function, args, kwargs))
        examples = [_C.example_of(tensor) for tensor in packer.tensors]
        try:
            outcome, changed = self._rehearse(call, examples)
        except Unfit as error:
            _C.refuse(
                f"{name} cannot be a Python call",
                str(error),
                "have it return tensors and numbers in plain containers, or name its "
                "caller in leaves=",
            )
        except Exception as error:
            why = f"{name} raises {type(error).__name__}: {error}"
            _C.refuse(FAILS_ON_ITS_OWN, why, "use an example on which it raises none")
        kept = {i: x for i, x in enumerate(packer.tensors) if i not in changed}
        plan = {
            "call": call,
            "names": list(packer.names),
            "written": list(changed),
            "weights": [i for i, x in kept.items() if type(x) is not TracedTensor],
            "gives": outcome.form,
        }

        def rehearsed(written: _Tensors) -> _Tensors:
            for tensor, after in zip(written, changed.values(), strict=True):
                if tensor.shape == after.shape:  # It may be a stand-in.
                    tensor.copy_(after)
            return outcome.as_tensors()

        tensors = _append_node(
            leaf,
            json.dumps(plan, separators=(",", ":")),
            [packer.tensors[index] for index in changed],
            list(kept.values()),
            rehearsed,
        )
        leaves = [
            tensor if isinstance(example, torch.Tensor) else tensor.item()
            for tensor, example in zip(tensors, outcome.leaves, strict=True)
        ]
        result, *values = outcome.tree.unflatten(leaves, outcome.classes)
        for (number, key), value in zip(outcome.targets, values, strict=True):
            packer.objects[number][key] = value
        return result

    def _rehearse(
        self, call: Any, examples: _Tensors
    ) -> tuple[Outcome, dict[int, torch.Tensor]]:
        """Runs it on copies, and returns also those that it has written, by index."""
        with self._unseen(), torch.no_grad():
            copies = [tensor.detach().clone() for tensor in examples]
            outcome = perform(call, self.table.objects, copies)
            changed = {
                index: copy
                for index, (copy, example) in enumerate(
                    zip(copies, examples, strict=True)
                )
                if version_of(copy) or _differs(example, copy)
            }
        return outcome, changed
