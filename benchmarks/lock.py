"""`lock` beside reading, and `fmt` and `diff` beside `check`:  ./dev python benchmarks/lock.py"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from harness import PRESPEC, Targets, fresh_seed, once, side_by_side

ROWS = 1_000_000
SPEC = """prespec 1
study "Simulated" { }
data d from "rows.csv" {
  key id
  frozen site: category
  frozen models = matching "m*": number
  y: number
}
compare a on d {
  forecast models
  benchmark y
  noise gaussian 1
  dependence clusters site
}
"""
READ = """
import pathlib, sys, prespec
from prespec_runtime.context import Context
from prespec_runtime.tables.shelf import read_tables
spec = prespec.load(sys.argv[1])
read_tables(spec.plan, Context(spec.path.parent, {}), early=True)
"""
NOISE = 1.2


def draw(folder: Path, rng: np.random.Generator, rows: int, sites: int) -> Path:
    columns = {"id": rng.permutation(rows), "site": rng.integers(0, sites, rows)}
    table = pl.DataFrame(columns | {f"m{at}": rng.normal(size=rows) for at in range(10)})
    table.write_csv(folder / "rows.csv", float_precision=6)
    (spec := folder / "study.prespec").write_text(SPEC)
    return spec


def main(folder: Path) -> int:
    rng, targets, lock = np.random.default_rng(fresh_seed()), Targets(), folder / "study.lock"
    for rows, sites in (ROWS, 200), (ROWS, ROWS), (1000, 200):
        spec, ratios = draw(folder, rng, rows, sites), []
        for _ in range(3):
            lock.unlink(missing_ok=True)
            ours, read = once([*PRESPEC, "lock", spec]), once([sys.executable, "-c", READ, spec])
            ratios.append(ours.seconds / read.seconds)
        ratio, size = statistics.median(ratios), lock.stat().st_size
        targets.row(f"lock, {rows:,} rows, {sites:,} sites", ours, f"reading {read}", f"{ratio:.1f}x", met=ratio <= 3)
        targets.row("its size", f"{size:,} bytes", met=size <= 100_000)
    spec.write_text(SPEC.replace("gaussian 1", "gaussian 2"))
    check, *others = side_by_side(*([*PRESPEC, name, spec] for name in ("check", "fmt", "diff")), rounds=9)
    for name, cost in zip(("fmt", "diff"), others, strict=True):
        ratio = cost.seconds / check.seconds
        targets.row(name, cost, f"check {check}", f"{ratio:.2f}x", met=ratio <= NOISE)
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
