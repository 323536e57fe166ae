"""The operator through which a piece shows the inputs of its linear products."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import torch

Watcher = Callable[[str, torch.Tensor], None]


class _Local(threading.local):
    watcher: Watcher | None = None
    failure: BaseException | None = None


_local = _Local()


def _watch_input(tensor: torch.Tensor, weight: str, features: int) -> None:
    if _local.watcher is None:
        return
    try:
        _local.watcher(weight, tensor.movedim(features, -1))
    except BaseException as error:
        _local.failure = error  # The interpreter would keep only its message.
        raise RuntimeError("a watcher has failed") from None


_library = torch.library.Library("python", "FRAGMENT")
_library.define("watch_input(Tensor input, str weight, int features) -> ()")
_library.impl("watch_input", _watch_input, "CompositeImplicitAutograd")


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    outer, _local.watcher = _local.watcher, watcher
    try:
        yield
    except Exception:
        if _local.failure is None:
            raise
        raise _local.failure from None
    finally:
        _local.watcher, _local.failure = outer, None
