"""Lay out a case's files, and time it."""

import math
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import Cost, once
from speed import jobs, rivals
from speed.cases import Case
from speed.growth import Growth, growth
from speed.targets import Measured

ROUNDS = 3
SLOW = 3
"""A process that takes this many seconds runs once, and its API call is not timed: start-up is little of it."""


class Bench:
    """A table is drawn once for each size. Each study has a folder inside the table's, and so has each change to it."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed
        self._folders: dict[object, Path] = {}
        self._rivals: dict[tuple[object, ...], Cost] = {}
        self._least_megabytes = math.inf

    def spec(self, case: Case, rows: int) -> Path:
        draw = case.study.draw
        if (draw, rows) not in self._folders:
            table = self._new((draw, rows), self.folder)
            if draw:
                draw(table, np.random.default_rng([self.seed, rows]), rows)
        table = self._folders[draw, rows]
        key = case.study, rows, jobs.RUN if case.job in (jobs.VERIFY, jobs.REPORT, jobs.BUNDLE) else case.job
        if key not in self._folders:
            own = self._new(key, table)
            (own / "study.prespec").write_text(case.study.text(rows, random.Random(self.seed)))
            for file in table.glob("*.csv"):
                (own / file.name).hardlink_to(file)
        return self._folders[key] / "study.prespec"

    def measure(self, case: Case, size: str, rows: int) -> Measured:
        """Where a target depends on their time, quick processes are run several times."""
        spec, rounds = self.spec(case, rows), ROUNDS if any(own.timed for own in case.targets.get(size, ())) else 1
        ours = _median(case.job.command(spec), rounds, lambda: case.job.prepare(spec))
        rival = case.rival if size in case.rival_at else rivals.POLARS
        if (key := tuple(command := rival.command(spec))) not in self._rivals:
            self._rivals[key] = _median(command, rounds)
        call = _call(case.job, spec) if case.job.call and ours.seconds < SLOW else None
        if size == "small":
            self._least_megabytes = min(self._least_megabytes, ours.megabytes)
        return Measured(spec, rows, ours, call, rival.name, self._rivals[key])

    def growth(self, case: Case, usual: Measured, large: Measured) -> Growth:
        """Time that grows too fast is measured again, in case the machine was busy."""
        least = 0 if math.isinf(self._least_megabytes) else self._least_megabytes
        if (first := growth(usual, large, least)).too_fast:
            return min(first, growth(usual, self.measure(case, "large", large.rows), least))
        return first

    def _new(self, key: object, parent: Path) -> Path:
        self._folders[key] = parent / str(len(self._folders))
        self._folders[key].mkdir()
        return self._folders[key]


def _call(job: jobs.Job, spec: Path) -> float:
    """A call that had modules to import is not counted."""
    job.prepare(spec)
    call, modules, start = job.call(spec), len(sys.modules), time.perf_counter()
    call()
    return time.perf_counter() - start if len(sys.modules) == modules else _call(job, spec)


def _median(command: list[object], rounds: int, prepare: Callable[[], object] = lambda: None) -> Cost:
    costs: list[Cost] = []
    while len(costs) < rounds and all(cost.seconds < SLOW for cost in costs):
        prepare()
        costs.append(once(command))
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))
