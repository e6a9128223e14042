"""Ctrl-C ends the program promptly, whatever it is doing.

Python raises KeyboardInterrupt only when a call into C has returned, and at exit it waits for every pool's threads. So a
second thread hears of the signal, gives the main one a moment to tidy up, and then ends the process itself.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prespec.cli.printing import Exit
from prespec.files import WRITING

_SECONDS_TO_TIDY_UP = 0.5


@contextmanager
def interruptible() -> Iterator[None]:
    """Around the whole program. It must come before polars is imported, whose own handler then calls this one."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        yield
        return
    interrupted, tidy = False, threading.Event()

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            sys.unraisablehook = lambda _: None  # It may land in a finaliser, which would print it.
            raise KeyboardInterrupt

    heard, told = socket.socketpair()
    told.setblocking(False)
    (watcher := threading.Thread(target=_watch, args=(heard, tidy), daemon=True)).start()
    signal.set_wakeup_fd(told.detach())
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if interrupted:
            tidy.set()
            watcher.join()


def _watch(heard: socket.socket, tidy: threading.Event) -> None:
    while signal.SIGINT not in heard.recv(64):
        pass
    with WRITING:
        tidy.wait(_SECONDS_TO_TIDY_UP)
        with suppress(OSError):
            os.write(2, b"\n" * os.isatty(2) + b"Interrupted.\n")
        os._exit(Exit.INTERRUPTED)
