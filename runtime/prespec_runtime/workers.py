"""Where tasks run. The kernels are the same everywhere, and results come back in order, so no sum depends on the place."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, TypeVar

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8

Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]
"""Opens a named task of some size, and gives a function that advances it."""


def no_progress(name: str, size: float) -> AbstractContextManager[Callable[[float], None]]:
    return nullcontext(lambda _: None)


class Workers(Protocol):
    def map(self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]) -> Iterator[Result]:
        """`task(shared, item)` for each item, in order, with only a few results held at a time.

        The task is a module's function, and has no side effect. It and its arguments can be pickled.
        """


class Threads:
    """This machine. numpy, polars, hashlib and the learners all let go of the interpreter's lock."""

    def map(self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]) -> Iterator[Result]:
        count = min(_MOST_THREADS, os.cpu_count() or 1)
        pool, pending = ThreadPoolExecutor(count), deque[Future[Result]]()
        try:
            for item in items:
                pending.append(pool.submit(task, shared, item))
                if len(pending) > count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
