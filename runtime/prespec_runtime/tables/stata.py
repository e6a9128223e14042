"""A Stata file. A category takes its value labels, and a number its codes."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import ColumnSpec, Conventions
from prespec_runtime.tables.cells import FLAGS, codes_in
from prespec_runtime.tables.sheet import NUMERIC, Sheet, absent_from
from prespec_runtime.tables.textfile import DataFile
from prespec_runtime.tables.typed import typed_sheet
from prespec_runtime.tables.value_labels import Labels, refuse_missing_codes

_PERIOD = re.compile("%-?(?:t([dwmqhy])|d)")
_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2, "y": 1}
_MOST_PERIODS = 3_000_000
_UNICODE_RELEASE = re.compile(rb"<stata_dta><header><release>(?!117)")
"""The start of a file from Stata 14 or later, whose text is UTF-8. An older file does not name its encoding."""


def stata_sheet(
    source: DataFile, declared: Sequence[ColumnSpec], key: Sequence[str], mark: str, conventions: Conventions
) -> Sheet:
    file = _StataFile(source)

    def column(name: str, series: pl.Series) -> pl.Series:
        if not series.dtype.is_numeric():
            return series

        spec = next((spec for spec in declared if not absent_from([name], [spec])), ColumnSpec(name, "category", False))
        labels = file.labels(name)
        if spec.name not in key:
            series = _without_blanks(series, labels, spec, conventions.blanks)

        if spec.type == "date" and (period := _PERIOD.match(file.display_format(name))):
            return _first_days(series.cast(pl.Float64).fill_nan(None), period[1] or "d")

        # Yes and no are often coded 1 and 2.
        says_yes_or_no = spec.type == "flag" and any(label.lower() in FLAGS for label in labels.values())
        if labels and (spec.type == "category" or says_yes_or_no):
            return _labelled(series, labels, spec.type, source.name)

        if labels and spec.type in NUMERIC and spec.name not in key and not conventions.keep_all_rows:
            refuse_missing_codes(series, labels, spec, f"{source.name}, column `{name}`")
        return series

    def load(names: list[str]) -> list[pl.Series]:
        return [column(name, series) for name, series in zip(names, file.columns(names), strict=True)]

    source.require_unpacked_size(file.height)
    return typed_sheet(source, file.names, file.height, load, "Stata, with value labels for categories", mark)


class _StataFile:
    """The names, labels and columns of a file, with their text decoded."""

    def __init__(self, source: DataFile) -> None:
        self._source = source
        with source.opened("Stata") as raw:
            self._is_unicode = bool(_UNICODE_RELEASE.match(raw.read(40)))

        _, self._meta = self._read(metadataonly=True)
        self.height: int = self._meta.number_rows or 0
        self.names = [self._decoded(name or "") for name in self._meta.column_names]
        self._stored_names = dict(zip(self.names, self._meta.column_names, strict=True))

    def columns(self, names: list[str]) -> list[pl.Series]:
        found, _ = self._read(usecols=[self._stored_names[name] for name in names])
        return [self._series(name, found[self._stored_names[name]]) for name in names]

    def labels(self, name: str) -> Labels:
        """Without those of Stata's own missing values, .a to .z, which are blank anyway."""
        stored = self._meta.variable_value_labels.get(self._stored_names[name], {})
        return {int(code): self._decoded(text).strip() for code, text in stored.items() if not isinstance(code, str)}

    def display_format(self, name: str) -> str:
        return self._meta.original_variable_types[self._stored_names[name]] or ""

    def _series(self, name: str, values: Any) -> pl.Series:
        series = pl.Series(name, list(values), strict=False)
        if series.dtype.is_numeric():
            is_single = self._meta.readstat_variable_types[self._stored_names[name]] == "float"
            return series.cast(pl.Float32 if is_single else pl.Float64)

        if series.dtype == pl.String and not self._is_unicode:
            accented = series.filter(series.str.len_bytes() > series.str.len_chars()).unique()
            return series.replace({text: self._decoded(text) for text in accented})
        return series

    def _read(self, **options: Any) -> Any:
        import pyreadstat

        if not self._is_unicode:
            # Latin-1 gives each byte as it is, for `_decoded`.
            options["encoding"] = "ISO-8859-1"
        elif self._source.encoding != "utf-8":
            options["encoding"] = self._source.encoding

        faults = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ArithmeticError, LookupError
        with self._source.opened("Stata", *faults) as raw:
            return pyreadstat.read_dta(raw, output_format="dict", **options)

    def _decoded(self, text: str) -> str:
        """In an old file, text that is not in the declared encoding is in Windows-1252, as Stata itself wrote it."""
        if self._is_unicode:
            return text

        stored = text.encode("latin-1")
        try:
            return stored.decode(self._source.encoding)
        except UnicodeError:
            return stored.decode("cp1252" if self._source.encoding == "utf-8" else self._source.encoding, "replace")


def _without_blanks(series: pl.Series, labels: Labels, spec: ColumnSpec, blanks: Sequence[str]) -> pl.Series:
    """A `blank` statement may name a code or its label. A declared level stays a level."""
    marks = [mark for mark in blanks if mark not in (spec.levels or ())]
    if not marks:
        return series

    codes = {*codes_in(marks), *(float(code) for code, label in labels.items() if label in marks)}
    codes -= {code for code, label in labels.items() if label in (spec.levels or ())}
    return series.set(series.cast(pl.Float64).is_in(list(codes)).fill_null(False), None)


def _labelled(series: pl.Series, labels: Labels, kind: str, file: str) -> pl.Series:
    """Each code's label or, if it has none, its digits."""
    codes = series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    texts = codes.replace({str(code): label for code, label in labels.items()})
    if kind == "category" and texts.n_unique() < codes.n_unique():
        message = f"different codes of `{series.name}` have the same value label"
        remedy = "Declare it `number` to read the codes, or give each code its own label."
        raise refusal(Code.CELL, message, remedy, place=file)
    return texts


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
