"""Share the runs among workers: those that were given or else, once it is clear that starting them pays, processes."""

import time
from collections.abc import Callable

from joblib import cpu_count  # type: ignore[import-untyped]

from prespec_runtime.rehearsal.processes import Processes
from prespec_runtime.rehearsal.recipe import Recipe
from prespec_runtime.rehearsal.trial import Run, Trial
from prespec_runtime.threads import one_thread
from prespec_runtime.workers import Threads, Workers

_SECONDS_TO_TIME, _SECONDS_WORTH_SHARING, _SECONDS_A_BATCH = 0.3, 3.0, 0.5


def run_all(recipe: Recipe, trial: Trial, runs: int, advance: Callable[[float], None], workers: Workers) -> list[Run]:
    """In the order of their numbers. The first few are made here, to learn how long one takes."""
    local = isinstance(workers, Threads)
    done: list[Run] = []
    size, start = 1, time.perf_counter()
    with one_thread():
        while len(done) < runs:
            done.append(trial.run(len(done), Threads()))
            advance(1)
            spent = time.perf_counter() - start
            if len(done) == 1 and spent < _SECONDS_WORTH_SHARING:
                # The first run also imports libraries, so only a long one says anything.
                start = time.perf_counter()
                continue
            each = spent / max(1, len(done) - 1)
            pays = spent > _SECONDS_TO_TIME and each * (runs - len(done)) > _SECONDS_WORTH_SHARING
            if not local or (pays and cpu_count() > 1):
                size = max(1, min(round(_SECONDS_A_BATCH / each), runs // 8))
                break
    if batches := [range(first, min(first + size, runs)) for first in range(len(done), runs, size)]:
        shared = Processes(min(cpu_count(), len(batches))) if local else workers
        for batch in shared.map(_run_batch, recipe, batches):
            done += batch
            advance(len(batch))
    return done


def _run_batch(recipe: Recipe, numbers: range) -> list[Run]:
    """The other workers are busy with runs of their own, so a run's fits stay on one thread."""
    with one_thread():
        trial = recipe.own_trial()
        return [trial.run(number, Threads(1)) for number in numbers]
