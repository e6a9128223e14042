"""Share the runs among processes, once it is clear that starting them pays."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache

from joblib import Parallel, cpu_count, delayed  # type: ignore[import-untyped]
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from prespec_runtime.planning import blind_frames
from prespec_runtime.rehearsal.recipe import Recipe
from prespec_runtime.rehearsal.trial import Run, Trial

_SECONDS_TO_TIME, _SECONDS_WORTH_SHARING, _SECONDS_A_BATCH = 0.3, 3.0, 0.5


def one_thread() -> AbstractContextManager[object]:
    """Sums are then rounded alike in every process."""
    limits: AbstractContextManager[object] = threadpool_limits(1)
    return limits


def run_all(
    recipe: Recipe, trial: Trial, runs: int, advance: Callable[[float], None], workers: int | None = None
) -> list[Run]:
    """In the order of their numbers. Given a number of `workers`, they are used however short the work is."""
    done: list[Run] = []
    size = 1
    with one_thread():
        while len(done) < runs:
            done.append(trial.run(len(done)))
            advance(1)
            if len(done) == 1:
                # The first run also imports libraries, so it is not timed.
                start = time.perf_counter()
                continue
            spent = time.perf_counter() - start
            each = spent / (len(done) - 1)
            pays = spent > _SECONDS_TO_TIME and each * (runs - len(done)) > _SECONDS_WORTH_SHARING
            if (workers or (cpu_count() if pays else 1)) > 1:
                size = max(1, min(round(_SECONDS_A_BATCH / each), runs // 8))
                break
    if batches := [range(first, min(first + size, runs)) for first in range(len(done), runs, size)]:
        pool = Parallel(workers or cpu_count(), backend="loky", return_as="generator", max_nbytes=None, batch_size=1)
        for batch in pool(delayed(_run_batch)(recipe, numbers) for numbers in batches):
            done += batch
            advance(len(batch))
    return done


@lru_cache(maxsize=1)
def _set_up(recipe: Recipe) -> Trial:
    return recipe.trial(blind_frames(recipe.plan, recipe.folder, recipe.pilots))


def _run_batch(recipe: Recipe, numbers: range) -> list[Run]:
    with one_thread():
        trial = _set_up(recipe)
        return [trial.run(number) for number in numbers]
