"""A Stata file. A category takes its value labels, and a number its codes."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.tables.cells import FLAGS
from prespec_runtime.tables.sheet import Sheet, absent_from
from prespec_runtime.tables.textfile import DataFile
from prespec_runtime.tables.typed import typed_sheet

_PERIOD = re.compile("%-?(?:t([dwmqhy])|d)")
_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2, "y": 1}
_MOST_PERIODS = 3_000_000


def stata_sheet(source: DataFile, declared: Sequence[ColumnSpec], mark: str) -> Sheet:
    import pyreadstat

    def read(**options: Any) -> Any:
        encoding = None if source.encoding == "utf-8" else source.encoding
        faults = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ArithmeticError, LookupError
        with source.opened("Stata", *faults) as raw:
            return pyreadstat.read_dta(raw, output_format="dict", encoding=encoding, **options)

    def column(name: str, values: Any) -> pl.Series:
        series = pl.Series(name, list(values), strict=False)
        if not series.dtype.is_numeric():
            return series
        series = series.cast(pl.Float32 if meta.readstat_variable_types[name] == "float" else pl.Float64)
        kind = next((spec.type for spec in declared if not absent_from([name], [spec])), "category")
        if kind == "date" and (period := _PERIOD.match(meta.original_variable_types[name] or "")):
            return _first_days(series.cast(pl.Float64).fill_nan(None), period[1] or "d")
        labels = {
            code: text for code, text in meta.variable_value_labels.get(name, {}).items() if not isinstance(code, str)
        }
        # Yes and no are often coded 1 and 2.
        if not labels or not (
            kind == "category" or (kind == "flag" and any(t.lower() in FLAGS for t in labels.values()))
        ):
            return series
        codes = series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        texts = codes.replace({str(int(code)): text.strip() for code, text in labels.items()})
        if kind == "category" and texts.n_unique() < codes.n_unique():
            message = f"different codes of `{name}` have the same value label"
            remedy = "Declare it `number` to read the codes, or give each code its own label."
            raise refusal(Code.CELL, message, remedy, place=source.name)
        return texts

    def load(names: list[str]) -> list[pl.Series]:
        found = read(usecols=names)[0]
        return [column(name, found[name]) for name in names]

    meta = read(metadataonly=True)[1]
    source.require_unpacked_size(meta.number_rows or 0)
    return typed_sheet(
        source, meta.column_names, meta.number_rows or 0, load, "Stata, with value labels for categories", mark
    )


def _first_days(counts: pl.Series, period: str) -> pl.Series:
    """Stata counts periods from 1960, and years from 0. Its year has 52 weeks, of which the last is long.

    A count that is no period keeps its digits, and is refused as any other number would be.
    """
    count = pl.first().cast(pl.Int64, strict=False)
    count = pl.when(count == pl.first(), count.abs() < _MOST_PERIODS).then(count)
    if period == "d":
        day = pl.date(1960, 1, 1) + pl.duration(days=count)
    else:
        year, part = count // _A_YEAR[period] + 1960 * (period != "y"), count % _A_YEAR[period]
        year = pl.when(year.is_between(1000, 9999)).then(year)
        month, days = (1, 7 * part) if period == "w" else (part * (12 // _A_YEAR[period]) + 1, 0)
        day = pl.date(year, month, 1) + pl.duration(days=days)
    return counts.to_frame().select(pl.coalesce(day.cast(pl.String), pl.first().cast(pl.String))).to_series()
