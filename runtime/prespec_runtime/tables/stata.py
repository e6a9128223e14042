"""A Stata file. A category takes its value labels, and a number its codes."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.tables.cells import FLAGS
from prespec_runtime.tables.sheet import Sheet, absent_from
from prespec_runtime.tables.textfile import DataFile
from prespec_runtime.tables.typed import typed_sheet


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
        labels = {
            code: text for code, text in meta.variable_value_labels.get(name, {}).items() if not isinstance(code, str)
        }
        kind = next((spec.type for spec in declared if not absent_from([name], [spec])), "category")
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
