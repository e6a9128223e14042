"""Coverage of nominal 95% intervals, beside DoubleML on the same simulated draws. Takes about 15 minutes.

PEERS=1 ./dev python benchmarks/effect_coverage.py [SHARE OF THE RUNS]
"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from harness import Targets, fresh_seed
from panels import SLOPE, draw, interval
from peers.double_ml import fit

BLOCKS = (10, 20, 50, 200)
LINEAR = ["equal", "lognormal", "skewed", "additive 2", "additive 5", "arbitrary 5"]
CELLS = [("ols", design, 10, 1000) for design in LINEAR] + [
    ("boosting", design, 2, 300) for design in ("equal", "lognormal")
]
PEER_RUNS = 100


def cell(job: tuple[str, str, int, int, int, int]) -> tuple[float, float, float]:
    """Our coverage; and on the first draws, DoubleML's coverage and our median width over its own."""
    learner, design, repeats, runs, blocks, seed = job
    rng, ours, theirs = np.random.default_rng([seed, blocks]), [], []
    np.random.seed(seed % 2**32)
    for run in range(runs):
        panel = draw(rng, blocks, design, curved=learner == "boosting", rows=20 if learner == "boosting" else 5)
        ours.append(interval(panel, learner, repeats if blocks < 200 else 1, run))
        if run < PEER_RUNS:
            table = pd.DataFrame(panel.x).add_prefix("x").assign(y=panel.y, d=panel.d, block=panel.block)
            if panel.environment is not None:
                table = table.join(pd.get_dummies(panel.environment, prefix="xe", dtype=float))
            theirs.append(fit(table, learner).confint().to_numpy()[0])
    covered = [np.mean([low <= SLOPE <= high for low, high in found]) for found in (ours, theirs)]
    return covered[0], covered[1], float(np.median(np.diff(ours[: len(theirs)]) / np.diff(theirs)))


def main(share: float) -> int:
    seed, targets = fresh_seed(), Targets()
    jobs = [
        (learner, design, repeats, int(runs * share), blocks, seed)
        for learner, design, repeats, runs in CELLS
        for blocks in BLOCKS
    ]
    with ProcessPoolExecutor() as pool:
        found = pool.map(cell, jobs)
        for learner, design, _, _ in CELLS:
            row = [next(found) for _ in BLOCKS]
            cells = (f"{ours:.1%} ({theirs:.0%}, {width:.1f}x)" for ours, theirs, width in row)
            targets.row(learner, design, *cells, met=bool(min(ours for ours, _, _ in row) >= 0.93))
    return targets.missed


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 1))
