"""A quick, seeded part of benchmarks/fuzz.py, and inputs that random changes seldom reach."""

import polars as pl
import pytest

import fuzz
from prespec import PrespecError
from prespec_runtime.tables.reading import read_table
from tables.writers import delimited, parquet, stata


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_a_mutated_input_is_accepted_or_refused(tmp_path, target):
    accepted = {fuzz.TARGETS[target].attempt(fuzz.write_input(target, 0, number, tmp_path)) for number in range(80)}
    assert accepted == {True, False}


@pytest.mark.parametrize("first", ["x^2", "x\x01", "xکی", "xa"])
def test_a_first_cell_that_starts_like_a_compressed_file(tmp_path, first):
    (path := tmp_path / "d.csv").write_bytes(delimited(fuzz.TABLE | {"id": [first, "z1", "z2", "z3"]}))
    assert set(read_table(fuzz.declarations()["keyed"], path).values["id"]) == {first, "z1", "z2", "z3"}


@pytest.mark.parametrize(
    ("dtype", "never"), [(pl.Date, 2**31 - 1), (pl.Datetime("ms"), -(2**63)), (pl.Datetime("us", "UTC"), 2**63 - 1)]
)
def test_a_stored_date_beyond_the_calendar(tmp_path, dtype, never):
    (path := tmp_path / "d.parquet").write_bytes(
        parquet(fuzz.TABLE | {"day": pl.Series([0, None, never, 0]).cast(dtype)})
    )
    with pytest.raises(PrespecError, match=r"(?s)not in the calendar.*row 3, column `day`"):
        read_table(fuzz.declarations()["unkeyed"], path)


def test_a_stata_column_without_a_name(tmp_path):
    (path := tmp_path / "d.dta").write_bytes(stata(fuzz.TABLE).replace(b"x2\0", b"\0\0\0"))
    with pytest.raises(PrespecError, match="no column `x2`"):
        read_table(fuzz.declarations()["unkeyed"], path)
