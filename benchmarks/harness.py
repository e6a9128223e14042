"""Time whole processes side by side, on inputs that are drawn afresh for every run."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

PRESPEC = [str(Path(sys.executable).with_name("prespec"))]
PEERS = Path(__file__).with_name("peers")


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


# A child starts with its parent's peak memory, so a small process stands between us and the one that is measured.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@cache
def _compile() -> None:
    """An installed package has its bytecode, as the peers do. A checkout may not."""
    root = Path(__file__).parents[1]
    for folder in (root / "prespec", *root.glob("*/prespec_*")):
        compileall.compile_dir(folder, quiet=1)


def once(command: list[object]) -> Cost:
    _compile()
    done = subprocess.run([sys.executable, "-c", _LAUNCHER, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def side_by_side(*commands: list[object], rounds: int = 3) -> list[Cost]:
    """Each command's median time and peak memory, taking turns so that they share the machine's moods."""
    runs = zip(*([once(command) for command in commands] for _ in range(rounds)), strict=True)
    return [Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs)) for costs in runs]


def peer(script: str, *arguments: object) -> list[object]:
    return [sys.executable, PEERS / script, *arguments]


def fresh_seed() -> int:
    seed = int(os.environ.get("SEED") or time.time())
    print(f"SEED={seed}")
    return seed


class Targets:
    """Prints a row for each measurement, and remembers whether every target was met."""

    def __init__(self) -> None:
        self.missed = 0

    def head(self, *cells: str) -> None:
        print("\n|", " | ".join(cells), "| Target |\n" + "|---" * (len(cells) + 1) + "|")

    def row(self, *cells: object, met: bool | None = None) -> None:
        self.missed += met is False
        print("|", " | ".join(map(str, cells)), "|", {None: "", True: "met", False: "MISSED"}[met], "|", flush=True)
