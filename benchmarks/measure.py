"""`measure` beside ppi_py, on simulated data:  PEERS=1 ./dev python benchmarks/measure.py"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl

from corpora import corpus_of
from harness import PRESPEC, Targets, fresh_seed, peer, side_by_side, warm_call
from peers.ppi_ols import interval
from prespec_runtime.measure.estimator import measure

SPEC = """prespec 1
study "Simulated" { }
data d from "documents.csv" {
  x1, x2, x3, x4: number
  machine, human: flag
}
measure a on d {
  machine machine
  human human
  audit random
  estimate slope of label on x4
  controls x1, x2, x3
  drift none
}
"""


def main(folder: Path) -> int:
    rng, targets = np.random.default_rng(fresh_seed()), Targets()
    (spec := folder / "study.prespec").write_text(SPEC)
    for rows, labels in ((5000, 300), (1_000_000, 1000)):
        x = rng.normal(size=(4, rows))
        truth = (rng.logistic(size=rows) < x[3] + 0.5 * x[0]).astype(float)
        machine, drawn = np.where(rng.random(rows) < 0.1, 1 - truth, truth), rng.permutation(rows) < labels
        human = np.where(drawn, truth, np.nan)
        table = pl.DataFrame(
            {**{f"x{at}": own for at, own in enumerate(x, 1)}, "machine": machine, "human": human}
        ).fill_nan(None)
        table.cast({"machine": pl.Int8, "human": pl.Int8}).write_csv(folder / "documents.csv", float_precision=6)
        ours, theirs = side_by_side([*PRESPEC, "run", spec], peer("ppi_ols.py", folder / "documents.csv"))
        ratio, large = theirs.seconds / ours.seconds, rows == 1_000_000
        met = ratio >= 10 and ours.megabytes <= theirs.megabytes / 2
        targets.row(
            f"{rows:,} rows",
            ours,
            f"API {warm_call(spec):.2f} s",
            f"ppi_py {theirs}",
            f"{ratio:.1f}x",
            met=met if large else None,
        )
    corpus, regressors = (
        corpus_of([*x, machine], 4, truth, np.full(rows, labels / rows), drawn),
        np.column_stack([*x, np.ones(rows)]),
    )
    calls = lambda: measure(corpus, 0.05), lambda: interval(regressors, human, machine)
    mine, rival = (min(timeit.repeat(call, number=1, repeat=4)) for call in calls)
    targets.row(
        "a warm call on arrays",
        f"{mine:.3f} s",
        f"ppi_py {rival:.3f} s",
        f"{rival / mine:.1f}x",
        met=rival >= 10 * mine,
    )
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
