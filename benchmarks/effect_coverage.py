"""Coverage of the nominal 95% interval of `effect`, on simulated panels. Takes about 20 minutes in one process.

./dev python benchmarks/effect_coverage.py [blocks | hard | random] [SHARE OF THE RUNS]

`blocks` crosses plain designs with the number of blocks, `hard` has many controls, few folds or trees, and `random`
draws the designs themselves from the seed, so that no method can have been tuned on them.
"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

from harness import Targets, fresh_seed
from panels import Design, coverage, simulate

LEAST = 0.93
BLOCKS = (10, 20, 50, 200)
PLAIN = {
    "Equal blocks": Design(0),
    "Log-normal sizes": Design(0, unequal=True),
    "Skewed": Design(0, skewed=True),
    "`folds by`": Design(0, fixed_folds=True),
    "`folds by`, log-normal sizes": Design(0, fixed_folds=True, unequal=True),
    "`additive`, 2 blocks each": Design(0, drift="additive", environment_size=2),
    "`arbitrary`, 5 blocks each": Design(0, drift="arbitrary", environment_size=5),
    "The normal interval, log-normal sizes": Design(0, unequal=True, normal=True),
}
CONFOUNDED = Design(250, rows=1, controls=60, confounders=30)
WIDE = Design(100, rows=1, controls=150, confounders=5, repeats=1)
CURVED = Design(50, rows=10, curved=True, repeats=1)
HARD = [
    (CONFOUNDED._replace(learner="ridge"), 400),
    (CONFOUNDED._replace(learner="ridge", repeats=1), 1000),
    (CONFOUNDED._replace(learner="lasso", repeats=1), 500),
    (Design(60, folds=2), 1000),
    (Design(60, folds=2, controls=20, repeats=1), 1000),
    (WIDE._replace(learner="lasso", confounders=75), 100),
    (WIDE._replace(learner="lasso"), 100),
    (CURVED._replace(learner="boosting"), 300),
    (CURVED._replace(learner="boosting", blocks=20), 300),
    (Design(60, rows=1, controls=90, confounders=5, learner="lasso"), 100),
    (WIDE._replace(learner="ridge", controls=75, confounders=37), 400),
    (WIDE._replace(learner="lasso", confounders=30, strength=2), 100),
]
RANDOM_DESIGNS, RANDOM_RUNS = 16, 500


def random_design(rng: np.random.Generator) -> Design:
    """A design whose outcome is linear in the controls, with at least three rows for each of them."""
    blocks = int(rng.choice([12, 24, 40, 80, 160]))
    rows = int(rng.integers(3, 9))
    controls = int(rng.integers(2, min(30, blocks * rows // 3)))
    drift = str(rng.choice(["none", "none", "additive"]))
    return Design(
        blocks=blocks,
        rows=rows,
        unequal=(unequal := rng.random() < 0.4),
        shared=round(rng.uniform(0.1, 0.8), 1),
        skewed=rng.random() < 0.3,
        heteroskedastic=rng.random() < 0.5,
        controls=controls,
        confounders=int(rng.integers(1, controls + 1)),
        strength=round(rng.uniform(0.3, 2), 1),
        correlation=round(rng.uniform(0, 0.7), 1),
        binary=rng.random() < 0.3,
        slope=round(rng.normal(), 1),
        drift=drift,
        environment_size=0 if drift == "none" else 4,
        two_way=drift == "none" and not unequal and rng.random() < 0.5,
        learner=str(rng.choice(["ols", "ridge", "lasso"])),
        folds=int(rng.choice([2, 3, 5, 10])),
        repeats=int(rng.choice([1, 3])),
    )


def described(design: Design) -> str:
    """The settings that are not the defaults."""
    usual = Design(0)._asdict()
    return ", ".join(f"{name} {value}" for name, value in design._asdict().items() if value != usual[name])


def by_blocks(targets: Targets, seed: int, runs: int) -> None:
    targets.head("Design", *map(str, BLOCKS))
    for at, (name, plain) in enumerate(PLAIN.items()):
        designs = [plain._replace(blocks=blocks, repeats=3) for blocks in BLOCKS]
        covered = [coverage(design, simulate(design, runs, seed + at)) for design in designs]
        targets.row(name, *(f"{share:.1%}" for share in covered), met=None if plain.normal else min(covered) >= LEAST)


def one_by_one(targets: Targets, seed: int, cells: list[tuple[Design, int]], share: float) -> None:
    targets.head("Design", "Runs", "Estimable", "Coverage", "Bias / SD")
    for at, (design, runs) in enumerate(cells):
        intervals = simulate(design, tried := round(runs * share), seed + at)
        errors = np.array([found.estimate for found in intervals]) - design.slope
        covered, bias = coverage(design, intervals), errors.mean() / errors.std()
        targets.row(described(design), tried, len(intervals), f"{covered:.1%}", f"{bias:.2f}", met=covered >= LEAST)


def main(tables: list[str], share: float) -> int:
    seed, targets = fresh_seed(), Targets()
    if "blocks" in tables:
        by_blocks(targets, seed, round(1000 * share))
    if "hard" in tables:
        one_by_one(targets, seed, HARD, share)
    if "random" in tables:
        rng = np.random.default_rng(seed)
        one_by_one(targets, seed, [(random_design(rng), RANDOM_RUNS) for _ in range(RANDOM_DESIGNS)], share)
    return targets.missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:2] or ["blocks", "hard", "random"], float(sys.argv[2]) if sys.argv[2:] else 1))
