"""Reading and checking a million simulated rows, beside polars reading the same columns:  ./dev python benchmarks/reading.py"""

import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import prespec
from harness import Targets, fresh_seed
from prespec_runtime.tables.reading import read_table
from prespec_runtime.tables.textfile import DataFile

ROWS = 1_000_000
NUMBERS = ["a", "b", "c", "d", "e"]
SHAPES = {
    "five numbers": (["a, b, c, d, e: number"], NUMBERS),
    "numbers with blanks, a flag, a category and a date": (
        ["a, gaps: number", "seen: flag", "kind: category", "day: date"],
        ["a", "gaps", "seen", "kind", "day"],
    ),
    "five numbers and a text key, out of order": (["key id", "a, b, c, d, e: number"], ["id", *NUMBERS]),
}
SPEC = """prespec 1
study "Simulated" {{ }}
data d from "d.csv" {{
{}
}}
measure m on d {{
  machine 1
  human a
  audit random
  estimate mean of label
  drift none
}}
"""


def main(folder: Path) -> int:
    rng, targets = np.random.default_rng(fresh_seed()), Targets()
    table = pl.DataFrame({name: rng.normal(size=ROWS).round(6) for name in [*NUMBERS, "unused"]}).with_columns(
        id=pl.format("u{}", pl.Series(rng.permutation(ROWS))),
        gaps=pl.when(pl.col("b") > 0).then("c"),
        seen=pl.col("d") > 0,
        kind=pl.format("level {}", pl.Series(rng.integers(50, size=ROWS))),
        day=pl.Series(rng.integers(15_000, 20_000, ROWS)).cast(pl.Date),
    )
    table.write_csv(folder / "d.csv")
    table.write_parquet(folder / "d.parquet")
    targets.head("Columns", "File", "prespec", "The file's SHA-256 alone", "polars", "Ratio")
    for name, (lines, columns) in SHAPES.items():
        (folder / "study.prespec").write_text(SPEC.format("\n".join(lines)))
        call = prespec.load(folder / "study.prespec").plan.tables[0]
        for file, read in (("d.csv", partial(pl.read_csv, try_parse_dates=True)), ("d.parquet", pl.read_parquet)):
            path = folder / file
            # Waiting for the file's digest keeps its thread out of the next timing.
            ours = min(timeit.repeat(lambda c=call, p=path: read_table(c, p).sheet.source.sha256, number=1, repeat=3))
            theirs = min(timeit.repeat(partial(read, path, columns=columns), number=1, repeat=3))
            hashing = min(timeit.repeat(lambda p=path: DataFile(p, "utf-8").sha256, number=1, repeat=3))
            times = (f"{seconds:.3f} s" for seconds in (ours, hashing, theirs))
            targets.row(name, path.suffix, *times, f"{ours / theirs:.1f}x", met=ours <= 2 * theirs)
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
