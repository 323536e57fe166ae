"""Answers the tests that no operator sees, such as a comprehension's filter."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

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
        if func is torch.Tensor.__bool__ and _is_from_model():
            if (truth := self._answer(args[0])) is not None:
                return truth
        return func(*args, **(kwargs or {}))


def _is_from_model() -> bool:
    return not is_plumbing(sys._getframe(2).f_code.co_filename)


@contextlib.contextmanager
def answered_by(answer: Answer) -> Iterator[None]:
    thread, plain = threading.get_ident(), torch.SymBool.__bool__

    def truth_of(test: torch.SymBool) -> bool:
        is_ours = threading.get_ident() == thread and _is_from_model()
        truth = answer(test) if is_ours and not test.node.has_hint() else None
        return plain(test) if truth is None else truth

    torch.SymBool.__bool__ = truth_of  # type: ignore[method-assign,assignment]
    try:
        with _TensorTests(answer):
            yield
    finally:
        torch.SymBool.__bool__ = plain  # type: ignore[method-assign]
