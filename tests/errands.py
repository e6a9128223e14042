"""Tasks for tests of workers, in a module that another process can import."""

import os
import time

from prespec_compiler.diagnostics import Code, refusal


def process_after(seconds, item):
    time.sleep(seconds)
    return item, os.getpid()


def linger(shared, item):
    os.write(2, b"ready\n")
    time.sleep(120)


def die(shared, item):
    os._exit(1)


def die_once(marker, item):
    if not marker.exists():
        marker.touch()
        os._exit(1)
    return item


def refuse(shared, item):
    raise refusal(Code.CELL, "no good", "Mend it.", place=item)


def fail(error, item):
    raise error


class Counted:
    """Leaves a line in a file each time that it is packed or unpacked."""

    def __init__(self, log):
        self.log = log

    def __getstate__(self):
        self.note("packed")
        return vars(self)

    def __setstate__(self, state):
        vars(self).update(state)
        self.note("unpacked")

    def note(self, line):
        with self.log.open("a") as file:
            print(line, file=file)


def item_itself(shared, item):
    return item
