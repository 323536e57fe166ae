"""Answers the tests that no operator sees, such as a comprehension's filter."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
from torch.overrides import TorchFunctionMode

from wick._locations import is_plumbing

# Gives a value's truth, or None to leave it to PyTorch.
Answer = Callable[[Any], bool | None]


class _TensorTests(TorchFunctionMode):
    def __init__(self, answer: Answer) -> None:
        super().__init__()
        self._answer = answer

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_test = func is torch.Tensor.__bool__ and _is_from_model()
        if is_test and (truth := self._answer(args[0])) is not None:
            return truth
        return func(*args, **(kwargs or {}))


def _is_from_model() -> bool:
    return not is_plumbing(sys._getframe(2).f_code.co_filename)


@contextlib.contextmanager
def answered_by(answer: Answer) -> Iterator[None]:
    thread, kind = threading.get_ident(), cast(Any, torch.SymBool)
    plain_bool, plain_int = kind.__bool__, kind.__int__

    def find(test: torch.SymBool) -> bool | None:
        is_ours = threading.get_ident() == thread and not test.node.has_hint()
        return answer(test) if is_ours else None

    def as_bool(test: torch.SymBool) -> Any:
        truth = find(test) if _is_from_model() else None
        return plain_bool(test) if truth is None else truth

    def as_int(test: torch.SymBool) -> Any:  # Arithmetic on a bool calls it.
        return plain_int(test) if (truth := find(test)) is None else int(truth)

    kind.__bool__, kind.__int__ = as_bool, as_int
    try:
        with _TensorTests(answer):
            yield
    finally:
        kind.__bool__, kind.__int__ = plain_bool, plain_int
