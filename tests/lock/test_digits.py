"""The lock holds the digits that a run uses, and an old lock refuses those that it cannot vouch for."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from msgspec import UNSET
from msgspec.structs import replace

import prespec
from locked import FROZEN, IDS, OUTCOMES, Study
from prespec.lock.chain import Print
from prespec_runtime.tables.digits import long_cells, may_hold_long_cells
from studies import block, write_study

NEARLY_ONE = "1.00000000000000001"


def test_long_cells_are_those_that_differ_from_the_shortest_decimal():
    rng = np.random.default_rng(0)
    doubles = [*(rng.normal(size=300) * 10.0 ** rng.integers(-30, 30, 300)).tolist(), 0.0, 1.0, 0.1, 2.0**53, 5e-324]
    forms = "{!r}", "{:.15g}", "{:.16g}", "{:.17g}", "{:+.18e}", "{:.25f}", "{:.3E}"
    cells = [form.format(x) for x in doubles for form in forms] + ["1e-400", "4e-324", "0e-400", "9007199254740993"]

    text = pl.Series([*cells, None])
    found = long_cells(text, text.cast(pl.Float64)).rows.tolist()
    assert found == [row for row, cell in enumerate(cells) if Decimal(cell) != Decimal(repr(float(cell)))]
    assert all(may_hold_long_cells(f"a,{cells[row]}\n".encode(), ",") for row in found)
    assert not may_hold_long_cells(b"12345678.25,12345678.25,1e-05\n", ",")


def values_digest(folder, cell, name="d.csv"):
    folder.joinpath(name).parent.mkdir(exist_ok=True)
    folder.joinpath(name).write_text(f"id;x\na;{cell}\nb;2\nc;3\n", encoding="utf-8")
    blocks = block(f'data d from "{name.partition("/")[0]}"', "key id", "x: percent")
    blocks += block("compare c on d", "forecast one = 1", "box [x, x]")
    return prespec.load(write_study(folder, blocks)).run().results.inputs[0].values_sha256


@pytest.mark.parametrize("name", ["d.csv", "d/part.csv"])
def test_the_digest_of_the_values_follows_the_number_and_not_its_spelling(tmp_path, name):
    spellings = [
        ["1", "1.000000000000000000", "1,0"],
        [NEARLY_ONE, "+01.000000000000000010", "100000000000000001e-17", "1,00000000000000001 %"],
        ["1.00000000000000002"],
        ["0", "-0.0"],
        ["1e-325"],
    ]
    digests = [{values_digest(tmp_path, cell, name) for cell in same} for same in spellings]
    assert [len(same) for same in digests] == [1] * 5 and len(set.union(*digests)) == 5


@pytest.mark.parametrize(("file", "column"), [("units.csv", "f_a"), ("late.csv", "y")])
@pytest.mark.parametrize(("locked", "later"), [("1", NEARLY_ONE), (NEARLY_ONE, "1"), (NEARLY_ONE, NEARLY_ONE + "1")])
def test_a_change_beyond_a_double(tmp_path, file, column, locked, later):
    study = Study.draft(tmp_path)
    study.set("units.csv", "f_a", locked, "u05")
    study.register().arrive()
    study.set("late.csv", "y", locked, "u05")
    study.ok("run")

    study.set(file, column, later, "u05")
    assert f"{column} changed for 1 row (u05)" in study.refused("run")
    study.amend()
    before, after = (entry.tables[file.removesuffix(".csv")].columns[column] for entry in study.entries[-2:])
    assert before.sha256 == after.sha256 and before.digits != after.digits


@pytest.mark.parametrize("kind", [pl.Int64, pl.Decimal(30, 2), pl.String])
def test_a_change_beyond_a_double_in_a_folder_of_parquet(tmp_path, kind):
    def write(first):
        frame = pl.DataFrame(FROZEN).with_columns(f_b=pl.Series([first, *range(len(IDS) - 1)]).cast(kind))
        frame.write_parquet(tmp_path / "units" / "part.parquet")

    study = Study.draft(tmp_path)
    study.edit("study.prespec", "units.csv", "units")
    (tmp_path / "units").mkdir()
    write(2**53)
    study.ok("lock")
    write(2**53 + 1)
    assert study.api.diff() == ["data units: forecast f_b changed, or rows were moved"]


def test_a_change_beyond_a_double_in_the_correlations(tmp_path):
    study = Study.draft(tmp_path)
    study.edit("study.prespec", "independent", 'correlation "r.csv"')
    study.write("r.csv", {"id": IDS} | {a: [int(a == b) for b in IDS] for a in IDS})
    study.register().set("r.csv", "u05", NEARLY_ONE, "u05")
    assert study.api.diff() == ["the correlations in r.csv changed"]


def as_version_1(study):
    """Take from the lock what version 2 added."""

    def older(table):
        return replace(table, keys=None, columns={name: Print(one.sha256) for name, one in table.columns.items()})

    entries = [
        replace(entry, version=1, verdicts=None, tables={name: older(table) for name, table in entry.tables.items()})
        for entry in study.entries
    ]
    study.rewrite(*entries)
    return study


def old_study(folder, form, condition="f_a != 1", **options):
    """Its forecasts are written in this form, and one is exactly 1."""
    study = Study.draft(folder, **options)
    study.edit("study.prespec", "(cohort every.*)", rf"\1 {{\n  where {condition}\n}}")
    study.frozen = FROZEN | {name: [form.format(float(x) / 3) for x in FROZEN[name]] for name in ("f_a", "f_b")}
    study.write("units.csv", study.frozen)
    study.set("units.csv", "f_a", 1, "u05")
    return as_version_1(study.register())


@pytest.mark.parametrize("form", ["{!r}", "{:.17g}", "{:.18e}"])
def test_an_old_lock_holds_its_own_file_and_refuses_other_digits(tmp_path, form):
    study = old_study(tmp_path, form)
    study.edit("units.csv", "\n", "\r\n", count=0)
    assert study.finish().registration["blind"] and study.entries[-1].tables["units"].columns["f_a"].digits is UNSET

    study.set("units.csv", "f_a", NEARLY_ONE, "u05")
    assert "column f_a has more digits than its lock recorded" in study.refused("run")
    assert "u05" in study.api.diff()[0]
    study.amend()
    study.rewrite(*study.entries[:-1], replace(study.entries[-1], changes=()))
    assert "f_a has more digits" in study.api.run().results.registration.versions[1].changes[0]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [("f_a != 1", True), ("f_a in [-5, 1] and d >= 0", True), ("f_a + 1 != 2", False), ("f_a != f_b", False)],
)
def test_an_old_lock_holds_a_file_that_gained_its_outcomes_if_no_digit_matters(tmp_path, condition, holds):
    study = old_study(tmp_path, "{:.17g}", condition, one_file=True)
    study.write("units.csv", study.frozen | OUTCOMES)
    study.set("units.csv", "f_a", 1, "u05")
    assert (study.command("run").exit_code == 0) == holds

    study.set("units.csv", "f_a", NEARLY_ONE, "u05")
    assert ("for 1 row (u05)" if holds else "has more digits") in study.refused("run")


def test_an_old_lock_on_a_folder(tmp_path):
    study = Study.draft(tmp_path)
    study.edit("study.prespec", "units.csv", "units")
    study.edit("study.prespec", "(cohort every.*)", r"\1 {\n  where f_a != 1\n}")
    (tmp_path / "units").mkdir()
    study.write("units/a.csv", FROZEN | {"f_a": ["1", *(f"{x / 3:.17g}" for x in FROZEN["f_a"][1:])]})
    assert as_version_1(study.register()).finish().registration["blind"]

    study.set("units/a.csv", "f_a", NEARLY_ONE, "u00")
    assert "f_a has more digits than its lock recorded for 1 row" in study.refused("run")


def test_a_later_entry_cannot_vouch_for_the_digits_of_an_old_one(tmp_path):
    study = old_study(tmp_path / "study", "{!r}").finish()
    study.set("units.csv", "f_a", NEARLY_ONE, "u05")
    amended = study.copy(tmp_path / "amended")
    amended.amend()

    first, run = study.entries
    theirs = amended.entries[-1].tables["units"]
    same_bytes = replace(run.tables["units"], file_sha256=theirs.file_sha256)
    for table, fault in (theirs, "contradicts"), (same_bytes, "has more digits"):
        study.rewrite(first, replace(run, tables=run.tables | {"units": table}))
        assert fault in study.refused("run")
