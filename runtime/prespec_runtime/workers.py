"""Where tasks run. The kernels are the same everywhere, and results come back in order, so no sum depends on the place."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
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


def no_task(shared: None, item: object) -> None:
    """For a pass that is made only for what it counts on the way."""


class Workers(Protocol):
    def map(self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]) -> Iterator[Result]:
        """`task(shared, item)` for each item, in order, with only a few results held at a time.

        The task is a module's function, and has no side effect. It, its arguments and its result can be pickled.
        Several threads may have one copy of `shared` at once.
        """


class Threads:
    """This machine. numpy, polars, hashlib and the learners all let go of the interpreter's lock."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or min(_MOST_THREADS, os.cpu_count() or 1)

    def map(self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]) -> Iterator[Result]:
        pool, pending = ThreadPoolExecutor(self.count), deque[Future[Result]]()
        try:
            for item in items:
                pending.append(pool.submit(task, shared, item))
                if len(pending) > self.count:
                    yield _awaited(pending.popleft())
            while pending:
                yield _awaited(pending.popleft())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _awaited(future: Future[Result]) -> Result:
    """Once polars has put in its own signal handler, Ctrl-C does not end a wait that has no time limit."""
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()
