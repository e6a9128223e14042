"""Coverage and width of `measure`'s nominal 95% interval:  PEERS=1 ./dev python benchmarks/measure_coverage.py [FILE]

FILE is a fully labelled corpus with the columns human_polite, gpt4o_polite and feature_3, from which audits are drawn
again beside ppi_py. Without it, only simulated designs are run.
"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from concurrent.futures import ProcessPoolExecutor

import numpy as np

from corpora import DESIGNS, HELD_OUT, corpus_of, draw, draw_held_out
from harness import Targets, fresh_seed
from prespec_runtime.measure.equation import Equation, Shares, Unsolvable
from prespec_runtime.measure.estimator import degrees_of_freedom, measure, simpler
from prespec_runtime.measure.questions import on_arrays

LABELS, RUNS = (50, 100, 300), 2000


def scored(corpus, answer) -> tuple[bool, float, float]:
    """Whether the interval covers, its width, and that of the human labels alone. NaN where there is none."""
    if degrees_of_freedom(corpus) < 1:
        return np.nan, np.nan, np.nan
    try:
        found = measure(corpus, 0.05)
    except Unsolvable:
        return np.nan, np.nan, np.nan
    ours, alone = found.interval, on_arrays(corpus, lambda audit: simpler(Equation(audit), Shares.tuned(0.0), 0.05))
    width_alone = alone.upper - alone.lower if alone and alone.upper - alone.lower > 1e-9 else np.nan
    return ours.lower <= answer <= ours.upper, ours.upper - ours.lower, width_alone


def simulated(job: tuple[str, int, int]) -> np.ndarray:
    design, labels, seed = job
    rng = np.random.default_rng([seed, labels])
    draw_one = draw_held_out if design in HELD_OUT else draw
    return np.array([scored(*draw_one(rng, design, labels)) for _ in range(RUNS)], float)


def redrawn(job: tuple[str, bool, int, int]) -> np.ndarray:
    from peers.ppi_ols import interval

    file, is_slope, labels, seed = job
    table, rng, found = np.genfromtxt(file, delimiter=",", names=True), np.random.default_rng([seed, labels]), []
    truth, machine, columns = table["human_polite"], table["gpt4o_polite"], [table["feature_3"]] * is_slope
    regressors = np.column_stack([np.ones(len(truth)), *columns])
    answer = np.linalg.lstsq(regressors, truth)[0][-1]
    for _ in range(RUNS // 2):
        drawn = rng.permutation(len(truth)) < labels
        corpus = corpus_of([*columns, machine], len(columns), truth, np.full(len(truth), labels / len(truth)), drawn)
        ours = scored(corpus, answer)
        low, high = (
            (np.nan, np.nan)
            if np.isnan(ours[0])
            else np.array(interval(regressors, np.where(drawn, truth, np.nan), machine))[:, -1]
        )
        found.append([*ours, np.nan if np.isnan(low) else low <= answer <= high, high - low])
    return np.array(found, float)


def main(file: str | None) -> int:
    seed, targets = fresh_seed(), Targets()
    with ProcessPoolExecutor() as pool:
        rows = {
            design: pool.map(simulated, [(design, labels, seed) for labels in LABELS])
            for design in (*DESIGNS, *HELD_OUT)
        }
        for is_slope in (False, True) if file else ():
            rows[f"politeness, {'slope' if is_slope else 'mean'}"] = pool.map(
                redrawn, [(file, is_slope, labels, seed) for labels in LABELS]
            )
        for name, runs in rows.items():
            cells, met = [], True
            for found in runs:
                coverage, ratio = np.nanmean(found[:, 0]), np.nanmedian(found[:, 1] / found[:, 2])
                met &= bool(coverage >= 0.93)
                rival = (
                    f"; ppi_py {np.nanmean(found[:, 3]):.1%}, {np.nanmedian(found[:, 4] / found[:, 2]):.2f}"
                    if found.shape[1] > 3
                    else ""
                )
                refused = np.isnan(found[:, 0]).mean()
                cells.append(
                    f"{coverage:.1%}, {ratio:.2f}{rival}" + f"; {refused:.0%} refused" * bool(refused >= 0.005)
                )
            targets.row(name, *cells, f"widest at 300: {np.nanmax(found[:, 1] / found[:, 2]):.2f}", met=met)
    return targets.missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if sys.argv[1:] else None))
