"""Hold the numerical libraries to one thread. On small matrices, their threads only wait for each other."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

_limits, _holders, _counting = ExitStack(), set[object](), threading.Lock()


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums are then rounded alike everywhere. The limit is the whole process's, so the last thread to leave lifts it."""
    holder = object()
    try:
        with _counting:
            if not _holders:
                _limits.enter_context(threadpool_limits(1))
            _holders.add(holder)
        yield
    finally:
        with _counting:
            _holders.discard(holder)
            if not _holders:
                _limits.close()
