"""Workers in other processes on this machine, for tasks that hold the interpreter's lock.

multiprocessing would import the user's script again, and its pools and joblib's outlive a parent that exits at once.
These processes hear only from their pipe, and end when it closes.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.workers import Item, Result, Shared, Threads


class Processes:
    def __init__(self, count: int) -> None:
        self.count = count

    def map(self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]) -> Iterator[Result]:
        parcel, children, idle = pickle.dumps((task, shared)), [], SimpleQueue[_Child]()
        try:
            for _ in range(self.count):
                children.append(child := _Child(parcel))
                idle.put(child)
            yield from Threads(self.count).map(_ask, idle, items)
        finally:
            for child in children:
                child.end()


class _Child:
    def __init__(self, parcel: bytes) -> None:
        self._unsent = parcel
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )

    def ask(self, item: object) -> Any:
        try:
            self._process.stdin.write(self._unsent + pickle.dumps(item))
            self._process.stdin.flush()
            self._unsent = b""
            error, result = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            message = f"a process that shared the work ended early, with the status {self._process.wait()}"
            raise refusal(Code.WORKERS, message, "If memory ran out, free some and repeat the command.") from None
        if error:
            raise error
        return result

    def end(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


def _ask(idle: SimpleQueue[_Child], item: object) -> Any:
    child = idle.get()
    try:
        return child.ask(item)
    finally:
        idle.put(child)


def _answer(task: Callable[[Any, Any], object], shared: object, item: object, replies: IO[bytes]) -> None:
    try:
        reply = pickle.dumps((None, task(shared, item)))
    except BaseException as error:
        reply = pickle.dumps((error, None))
    replies.write(reply)
    replies.flush()


def _serve() -> None:
    """Tasks run on a second thread, so that this one notices at once when the parent has gone."""
    replies, pool = os.fdopen(os.dup(1), "wb"), ThreadPoolExecutor(1)
    os.dup2(2, 1)
    with suppress(EOFError, pickle.UnpicklingError):
        task, shared = pickle.load(sys.stdin.buffer)
        while True:
            answer = pool.submit(_answer, task, shared, pickle.load(sys.stdin.buffer), replies)
            answer.add_done_callback(lambda done: done.exception() and os._exit(1))
    os._exit(0)


if __name__ == "__main__":
    _serve()
