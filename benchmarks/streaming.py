"""Folders of simulated rows, beside a polars scan that sums the same columns:  ./dev python benchmarks/streaming.py [SCALE]

At the scale of 1, `measure` gets 100 million documents and `effect` 20 million rows. That needs 5 GB of disk at a time.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from harness import PRESPEC, Targets, fresh_seed, side_by_side

A_FILE, LABELS, BLOCKS = 2_000_000, 2000, 1000
SPEC = 'prespec 1\nstudy "Simulated" {{ }}\ndata d from "rows" {{\n{}\n}}\n{}\n'
MEASURE = "measure a on {} {{\nmachine machine\nhuman human\naudit random\nestimate {}\ndrift none\n}}"
SLOPE = "slope of label on x4\ncontrols x1, x2, x3"
AUDIT = 'data audit from "audit.csv" {\nkey id\nhuman: flag\n}\ncohort c from d join audit\n'
EFFECT = "effect a on d {\noutcome y\ntreatment d\ncontrols xs\nblock block\ndrift none\nlearner ridge\n}"
X = ["x1", "x2", "x3", "x4"]
# Each job's declarations, its analysis, and the columns that it reads.
MEASURES = {
    "a slope with three controls": (
        "x1, x2, x3, x4: number\nmachine, human: flag",
        MEASURE.format("d", SLOPE),
        [*X, "machine", "human"],
    ),
    "a mean of two flags": ("machine, human: flag", MEASURE.format("d", "mean of label"), ["machine", "human"]),
    "the slope, with a key and a joined audit": (
        "key id\nx1, x2, x3, x4: number\nmachine: flag",
        AUDIT + MEASURE.format("c", SLOPE),
        ["id", *X, "machine"],
    ),
}
EFFECTS = {"ridge, 10 controls": ('block: category\nxs = matching "x*": number\nd, y: number', EFFECT, ["^.*$"])}
_SCAN = """
import sys, polars as pl, polars.selectors as cs
scan = (pl.scan_parquet if sys.argv[1].endswith("parquet") else pl.scan_csv)(sys.argv[1])
scan.select(sys.argv[2:]).select(cs.numeric().sum(), cs.string().str.len_bytes().sum()).collect(engine="streaming")
"""


def documents(rng: np.random.Generator, first: int, rows: int, total: int) -> pl.DataFrame:
    x = rng.normal(size=(4, rows))
    truth = rng.logistic(size=rows) < x[3] + 0.5 * x[0]
    drawn = rng.random(rows) < LABELS / total
    # polars takes a column's type from the first rows.
    drawn[0] |= first == 0
    frame = pl.DataFrame({**dict(zip(X, x, strict=True)), "machine": truth ^ (rng.random(rows) < 0.1), "human": truth})
    return frame.with_columns(
        pl.format("doc-{}", pl.int_range(first, first + rows)).alias("id"),
        pl.col("machine").cast(pl.Int8),
        pl.when(pl.Series(drawn)).then(pl.col("human").cast(pl.Int8)),
    )


def panel(rng: np.random.Generator, first: int, rows: int, total: int) -> pl.DataFrame:
    block, x = rng.integers(BLOCKS, size=rows), rng.normal(size=(10, rows))
    treatment = 0.5 * x[0] + np.sin(block) + rng.normal(size=rows)
    outcome = treatment + x[:5].sum(axis=0) + np.cos(block) + rng.normal(size=rows)
    return pl.DataFrame({"block": block, "d": treatment, "y": outcome, **{f"x{at}": own for at, own in enumerate(x)}})


def write(folder: Path, draw, rng: np.random.Generator, total: int, suffix: str) -> None:
    shutil.rmtree(folder / "rows", ignore_errors=True)
    (folder / "rows").mkdir()
    audited = []
    for first in range(0, total, A_FILE):
        frame, path = draw(rng, first, min(A_FILE, total - first), total), folder / f"rows/{first:012}.{suffix}"
        frame.write_parquet(path) if suffix == "parquet" else frame.write_csv(path, float_precision=6)
        audited += [frame.select("id", "human").drop_nulls()] if "human" in frame.columns else []
    if audited:
        pl.concat(audited).write_csv(folder / "audit.csv")


def main(folder: Path, scale: float = 1.0) -> int:
    rng, targets, spec = np.random.default_rng(fresh_seed()), Targets(), folder / "study.prespec"
    for kind, draw, rows, jobs in (("measure", documents, 100e6, MEASURES), ("effect", panel, 20e6, EFFECTS)):
        for suffix in ("parquet", "csv"):
            write(folder, draw, rng, total := int(rows * scale), suffix)
            for name, (declared, analysis, columns) in jobs.items():
                spec.write_text(SPEC.format(declared, analysis))
                scan = [sys.executable, "-c", _SCAN, folder / f"rows/*.{suffix}", *columns]
                ours, theirs = side_by_side([*PRESPEC, "run", spec], scan)
                ratio = ours.seconds / theirs.seconds
                cells = (
                    f"{kind}: {name}",
                    f"{total:,} rows of {suffix}",
                    ours,
                    f"polars {theirs.seconds:.2f} s",
                    f"{ratio:.1f}x",
                )
                targets.row(*cells, met=ratio <= 3 and ours.megabytes < 1000)
    shutil.rmtree(folder / "rows")
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), *map(float, sys.argv[1:])))
