"""`effect` beside DoubleML, on simulated data:  PEERS=1 ./dev python benchmarks/effect.py [LEARNER...]"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from harness import PRESPEC, Targets, fresh_seed, once, peer, side_by_side, warm_call

SPEC = """prespec 1
study "Simulated" {{ }}
data d from "rows.csv" {{
  block: category
  xs = matching "x*": number
  d, y: number
}}
effect a on d {{
  outcome y
  treatment d
  controls xs
  block block
  drift none
  learner {learner}
  repeats {repeats}
}}
"""


def draw(folder: Path, rng: np.random.Generator, rows: int, largest: int = 0) -> None:
    block = np.concatenate([np.zeros(largest, int), rng.integers(0, 200, rows - largest)])
    x = rng.normal(size=(20, rows)) + 0.3 * rng.normal(size=(20, 200))[:, block]
    d = 0.5 * x[0] + np.sin(x[1]) + 0.1 * x[5:].sum(axis=0) + 0.2 * rng.normal(size=200)[block] + rng.normal(size=rows)
    y = (
        d
        + 0.5 * x[0] * x[2]
        + np.abs(x[1])
        - 0.2 * x[10:].sum(axis=0)
        + 0.2 * rng.normal(size=200)[block]
        + rng.normal(size=rows)
    )
    table = pl.DataFrame({"block": block, "d": d, "y": y, **{f"x{at:02}": column for at, column in enumerate(x)}})
    table.write_csv(folder / "rows.csv", float_precision=6)


def command(folder: Path, learner: str, repeats: int = 1) -> list[object]:
    (spec := folder / f"{learner}{repeats}.prespec").write_text(SPEC.format(learner=learner, repeats=repeats))
    return [*PRESPEC, "run", spec]


def main(folder: Path, learners: list[str]) -> int:
    rng, targets = np.random.default_rng(fresh_seed()), Targets()
    draw(folder, rng, 2000)
    ours, theirs = side_by_side(command(folder, "ridge"), peer("double_ml.py", folder / "rows.csv", "ridge"))
    targets.row("ridge, 2,000 rows", ours, f"API {warm_call(folder / 'ridge1.prespec'):.2f} s", f"DoubleML {theirs}")
    draw(folder, rng, 500_000)
    for learner in learners or ["ols", "ridge", "lasso", "boosting"]:
        ours, theirs = side_by_side(command(folder, learner), peer("double_ml.py", folder / "rows.csv", learner))
        ratio, cells = theirs.seconds / ours.seconds, [learner, ours, f"DoubleML {theirs}"]
        if learner == "boosting":
            found = json.loads((folder / "boosting1-report/results.json").read_text())["analyses"]["a"]
            fits, rivals = np.array([found["treatment_r2"], found["outcome_r2"]]), np.loadtxt(folder / "rows.csv.r2")
            targets.row(
                *cells,
                f"{ratio:.1f}x",
                f"R2 {fits.round(4)} against {rivals.round(4)}",
                met=bool(ratio >= 2 and (fits >= rivals).all()),
            )
            continue
        api = f"API {warm_call(folder / f'{learner}1.prespec'):.2f} s"
        targets.row(*cells, api, f"{ratio:.1f}x", met=ratio >= 6 and ours.megabytes <= theirs.megabytes / 2)
        ten = once(command(folder, learner, 10))
        targets.row(
            f"{learner}, ten repeats",
            ten,
            f"{theirs.seconds / ten.seconds:.1f}x",
            met=theirs.seconds >= 3 * ten.seconds,
        )
    even = once(command(folder, "ols"))
    draw(folder, rng, 500_000, largest=15_000)
    uneven = once(command(folder, "ols"))
    targets.row(
        "ols, one block of 15,000 rows", uneven, f"even blocks: {even}", met=uneven.megabytes <= 1.05 * even.megabytes
    )
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), sys.argv[1:]))
