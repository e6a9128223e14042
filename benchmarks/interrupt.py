"""How long Ctrl-C takes to stop each kind of long job:  ./dev python benchmarks/interrupt.py [WORD...]

Each job is interrupted at several moments. It must end within two seconds, say one word, and leave nothing behind.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from harness import PRESPEC, Targets, fresh_seed
from loopback import Loopback
from speed import draws, specs

MOMENTS = (0.7, 1.5, 2.5, 4, 6)


class Job(NamedTuple):
    study: specs.Study
    rows: int
    command: str = "run"
    copies: int = 0
    """If any, the table is a folder with this many copies of its file."""
    on_dask: bool = False


_PLANNED = specs.effect(learner="boosting", planning=["slope 1", "sd 1", "correlation 0"])
JOBS = {
    "streaming": Job(specs.measure(draws.documents, audit="probability 0.002"), 500_000, copies=100, on_dask=True),
    "one large CSV": Job(specs.effect(draws.panel), 3_000_000),
    "boosting": Job(specs.effect(draws.panel, learner="boosting"), 300_000, on_dask=True),
    "forest": Job(specs.effect(draws.panel, learner="forest"), 100_000, on_dask=True),
    "verify": Job(specs.effect(draws.panel, learner="boosting"), 100_000, "verify", on_dask=True),
    "rehearsal": Job(_PLANNED, 2000, "rehearse", on_dask=True),
    "restrictions, HiGHS": Job(specs.restricted("equal+chains+budget", 20), 10_000),
    "restrictions, Clarabel": Job(specs.restricted("ellipsoid+equal", 20), 10_000),
}


def prepared(job: Job, folder: Path, seed: int) -> list[object]:
    job.study.draw(folder, np.random.default_rng(seed), job.rows)
    text, spec = job.study.text(job.rows, random.Random(seed)), folder / "study.prespec"
    for number in range(job.copies):
        (folder / f"part-{number}.csv").hardlink_to(folder / draws.FILE)
    spec.write_text(text.replace(draws.FILE, "part-*.csv") if job.copies else text)
    if job.command != "verify":
        return [*PRESPEC, job.command, spec]
    subprocess.run([*PRESPEC, "run", spec], check=True, stdout=subprocess.DEVNULL)
    return [*PRESPEC, "verify", spec, folder / "study-report"]


def stopping(command: list[object], folder: Path, moment: float) -> tuple[float, bool] | None:
    """The seconds until the last process has gone, and whether all was left clean. None if the job had finished."""
    files = set(folder.rglob("*"))
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | {"TMPDIR": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with suppress(subprocess.TimeoutExpired):
        said = process.communicate(timeout=moment)[1]
        return sys.exit(said.decode()) if process.returncode else None
    children, start = psutil.Process(process.pid).children(recursive=True), time.perf_counter()
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate()[1]
    seconds, alive = time.perf_counter() - start, psutil.wait_procs(children, timeout=2)[1]
    return seconds, said == b"Interrupted.\n" and not alive and set(folder.rglob("*")) == files


def measure(name: str, command: list[object], folder: Path, targets: Targets) -> None:
    stops = []
    while len(stops) < len(MOMENTS) and (stop := stopping(command, folder, MOMENTS[len(stops)])):
        stops.append(stop)
    worst, clean = max((seconds for seconds, _ in stops), default=np.nan), all(clean for _, clean in stops)
    cells = f"{len(stops)} moments", f"at worst {worst:.2f} s", "clean" if clean else "NOT CLEAN"
    targets.row(name, *cells, met=bool(worst <= 2 and clean))


def main(scratch: Path, words: list[str]) -> int:
    seed, targets = fresh_seed(), Targets()
    for name, job in JOBS.items():
        if words and not any(word in name for word in words):
            continue
        for folder in (scratch / "study", scratch / "dask"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        command = prepared(job, scratch / "study", seed)
        measure(name, command, scratch / "study", targets)
        if job.on_dask:
            with Loopback(scratch / "dask") as dask:
                dask.worker("--nthreads", "2", "--no-nanny")
                measure(f"{name}, on Dask", [*command, "--scheduler", dask.address], scratch / "study", targets)
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), sys.argv[1:]))
