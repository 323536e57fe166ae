"""Shows on a terminal that long work is going on."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

_QUIET_SECONDS = 2

_shown = threading.Lock()  # Work inside other work has no line of its own.


def _paint(work: str, is_over: threading.Event) -> None:
    start = time.monotonic()
    if is_over.wait(_QUIET_SECONDS):
        return
    while True:
        sys.stderr.write(f"\r\x1b[K{work}: {time.monotonic() - start:.0f} s\r")
        sys.stderr.flush()
        if is_over.wait(1):
            break
    sys.stderr.write("\x1b[K")
    sys.stderr.flush()


def is_terminal() -> bool:
    is_tty = getattr(sys.stderr, "isatty", bool)()
    return bool(is_tty) and os.environ.get("TERM") != "dumb"


@contextlib.contextmanager
def showing(work: str) -> Iterator[None]:
    """Another thread paints, so that none of this is in the code that capture sees."""
    if not is_terminal() or not _shown.acquire(blocking=False):
        yield
        return
    is_over = threading.Event()
    painter = threading.Thread(target=_paint, args=(work, is_over), daemon=True)
    try:
        painter.start()
        yield
    finally:
        is_over.set()
        _shown.release()
        painter.join()
