"""Studies that are run in one environment and verified in another:  studies.py run|verify FOLDER

Between them they have every kind of analysis, a lock, an amendment, an ellipsoid, every format of report, and data in
CSV, Excel, Stata and Parquet.
"""

import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyreadstat

import prespec
from prespec.examples import copy_template

FORMATS = ["md", "pdf", "csv", "latex"]
ELLIPSOID = "  restrict near: sum(((tau - (low + high) / 2) / 2)^2) <= 20\n"
PANEL = """prespec 1
study "A folder of simulated rows" { }
data rows from "rows" {
  frozen b: category
  frozen x, d: number
  y: number
}
effect slope on rows {
  outcome y
  treatment d
  controls x
  block b
  drift none
  learner ols
  claim rises: estimate > 0
}
"""


def edit(path: Path, old: str, new: str) -> None:
    text = path.read_text(encoding="utf-8")
    assert old in text, f"{path.name} lacks {old!r}"
    path.write_text(text.replace(old, new), encoding="utf-8")


def mergers(folder: Path) -> Path:
    """A comparison whose ellipsoid is amended, so that `verify` must solve the registered one again."""
    spec = copy_template("mergers", folder)
    edit(spec, "  restrict gradual", ELLIPSOID + "  restrict gradual")
    prespec.load(spec).lock()

    edit(spec, "<= 20", "<= 25")
    prespec.load(spec).amend("A wider ellipsoid.")
    return spec


def castle(folder: Path) -> Path:
    """An effect, from a workbook."""
    spec = copy_template("castle", folder)
    rows, workbook = pl.read_csv(folder / "castle.csv"), openpyxl.Workbook()
    for row in (rows.columns, *rows.rows()):
        workbook.active.append(row)
    workbook.save(folder / "castle.xlsx")

    edit(spec, "castle.csv", "castle.xlsx")
    prespec.load(spec).lock()
    return spec


def filings(folder: Path) -> Path:
    """A measurement, with its audit from Stata."""
    spec = copy_template("filings", folder)
    pyreadstat.write_dta(pl.read_csv(folder / "audit.csv"), str(folder / "audit.dta"))

    edit(spec, "audit.csv", "audit.dta")
    prespec.load(spec).lock()
    return spec


def panel(folder: Path) -> Path:
    """An effect in a folder, with so many rows that its plot is of a draw."""
    x, d, noise = np.random.RandomState(1).normal(size=(3, 30_000)).round(2)
    rows = pl.DataFrame({"b": np.arange(len(x)) % 40, "x": x, "d": d, "y": (x + d + noise).round(2)})
    (folder / "rows").mkdir(parents=True)
    rows.write_csv(folder / "rows/part.csv")

    (spec := folder / "panel.prespec").write_text(PANEL, encoding="utf-8")
    prespec.load(spec).lock()
    return spec


def run(root: Path) -> None:
    for study in (mergers, castle, filings, panel):
        spec = study(root / study.__name__)
        prespec.load(spec).run().save(spec.with_name("report"), FORMATS)
    prespec.load(root / "mergers/mergers.prespec").bundle(root / "mergers/report", root / "bundle.zip")


def verify(root: Path) -> None:
    # The auditor of a bundle gets its data later, and has no certificate.
    zipfile.ZipFile(root / "bundle.zip").extractall(root / "bundle")
    for table in root.glob("mergers/*.csv"):
        shutil.copy(table, root / "bundle")

    text = root / "panel/rows/part.csv"
    pl.read_csv(text).write_parquet(text.with_suffix(".parquet"))
    text.unlink()

    for spec in sorted(root.glob("*/*.prespec")):
        checked = prespec.load(spec).verify(spec.with_name("report"))
        print("\n  ".join([f"{spec.parent.name} is verified.", *checked]))


if __name__ == "__main__":
    {"run": run, "verify": verify}[sys.argv[1]](Path(sys.argv[2]))
