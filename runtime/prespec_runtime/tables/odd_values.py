"""Refuse values that fit their types but are not data: codes for a blank, a repeated header, a row of sums or means."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, Shown, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.arrays import Floats
from prespec_runtime.tables.odd_rows import SAMPLE, Edges, OddRow, Row, row_below_table, row_refusal, survey_headings
from prespec_runtime.tables.sheet import Sheet

_NINES = re.compile(r"-?9+[7-9]\.0|-9\.0|-99+\.9+|999+\.9")
_LEAST_OTHERS = 5
_LAST_ROWS = 6
_MOST_COLUMNS = 12
_COINCIDENCE = 1e-4
"""A row is taken for a summary only if a unit would agree so well with less than this chance."""
_ROUNDING = 1e-9


class ReadColumn(NamedTuple):
    spec: ColumnSpec
    values: pl.Series
    is_key: bool
    place: Callable[[int], str]

    @property
    def is_quantity(self) -> bool:
        return self.spec.type in ("number", "percent") and not self.is_key


def refuse_codes(columns: Sequence[ReadColumn]) -> None:
    """Refuse a number such as -99 or 999 that stands far from the rest of its column, unless a declared range has it."""
    for column in columns:
        if not column.is_quantity or column.spec.range:
            continue

        for extreme in (column.values.min(), column.values.max()):
            if isinstance(extreme, float) and _is_code(extreme, column.values):
                problem = "looks like a code for a blank: it is made of nines, and is far from the other values"
                remedy = "Add `blank {}` to the `data` block. If it is a value, declare a range or add `keep all rows`."
                code = repr(extreme).removesuffix(".0")
                raise refusal(
                    Code.CELL,
                    f"`{code}` {problem}",
                    remedy.format(code),
                    place=column.place(int((column.values == extreme).arg_true()[0])),
                    shows=Shown((column.spec.name,), f"this cell {problem}", "", remedy.format("CODE")),
                )


def _is_code(extreme: float, values: pl.Series) -> bool:
    """Whether it is ten times the size of the other values, or negative where they are not.

    97 and 98 go with 99. They, and -9, count by themselves only if they recur.
    """
    if not _NINES.fullmatch(repr(extreme)):
        return False

    size = abs(extreme)
    power = 10 ** len(str(int(size)))
    numbers = values.drop_nulls().to_numpy()
    if (size < power - 1 or size == 9) and np.count_nonzero(numbers == extreme) == 1:
        return False

    others = numbers[~np.isin(np.abs(numbers), [power - 3, power - 2, power - 1, size])]
    if len(others) < _LEAST_OTHERS or others.min() == others.max():
        return False

    is_far = np.abs(others).max() <= power / 10
    has_wrong_sign = extreme < 0 <= others.min()
    return bool(is_far or has_wrong_sign)


def refuse_repeated_header(columns: Sequence[ReadColumn], sheet: Sheet) -> None:
    """Refuse a row that has the columns' names, as where files were pasted together. Only categories would take them."""
    if any(column.spec.type != "category" for column in columns):
        return
    # A lone column may well have its own name as a level, as `treatment` does.
    if len(columns) == 1 and not columns[0].is_key:
        return

    repeats = pl.repeat(True, len(sheet.lines), eager=True)
    for column in columns:
        position = sheet.position(column.spec.name)
        repeats &= column.values == (column.spec.name if position is None else sheet.header[position])
    if repeats.any():
        raise row_refusal(sheet, OddRow(int(repeats.arg_true()[0]), "repeats the header"))


def refuse_stored_summaries(columns: Sequence[ReadColumn], sheet: Sheet) -> None:
    """Refuse the headings and summaries that a typed table has kept from the text file or workbook it came from.

    Only its declared columns are read, so the signs are fewer than in those files.
    """
    if all(column.spec.type != "category" for column in columns):
        return

    ordered = sorted(columns, key=lambda column: (not column.is_key, column.spec.type != "category"))[:_MOST_COLUMNS]

    def rows(offset: int) -> list[Row]:
        texts = (column.values.slice(offset, SAMPLE).cast(pl.String).fill_null("") for column in ordered)
        return [list(row) for row in zip(*texts, strict=True)]

    def is_level(position: int, word: str) -> bool:
        column = ordered[position]
        return word in (column.spec.levels or ()) or (column.values == word).sum() > 1

    if count := survey_headings(rows(0)):
        raise row_refusal(sheet, OddRow(count - 1, "is a heading of a survey's export, as is any row above it"))

    height = len(sheet.lines)
    names = [column.spec.name for column in ordered]
    edges = Edges(names, [], rows(max(0, height - SAMPLE)), [], height, (), is_level)
    if odd := row_below_table(edges):
        raise row_refusal(sheet, odd)


def refuse_sums_and_means(columns: Sequence[ReadColumn], sheet: Sheet) -> None:
    """Refuse one of the last rows if most of its numbers are the sums, or the means, of the rows above it."""
    quantities = [column.values for column in columns if column.is_quantity][:_MOST_COLUMNS]
    height = len(sheet.lines)
    first = max(3, height - _LAST_ROWS)
    if first >= height:
        return

    agreements: dict[tuple[int, str], list[float]] = {}
    for values in quantities:
        total = float(values.head(first).sum())
        count = values.head(first).count()
        for row, value in enumerate(values.slice(first), first):
            if value is None:
                continue
            for name, summary in (("sums", total), ("means", total / max(count, 1))):
                if count >= 3 and abs(value - summary) <= _last_digit(value) / 2:
                    above = values.head(row).drop_nulls().to_numpy()
                    agreements.setdefault((row, name), []).append(_chance(value, above, is_sum=name == "sums"))
            total += value
            count += 1

    for (row, name), chances in sorted(agreements.items()):
        filled = sum(values[row] is not None for values in quantities)
        if 2 * len(chances) > filled and math.prod(chances) < _COINCIDENCE:
            raise row_refusal(sheet, OddRow(row, f"has the {name} of the rows above it, and looks like a summary"))


def _last_digit(value: float) -> float:
    """The unit to which the value seems to be rounded: 0.01 for 3.25, and 10 for 150."""
    exponent = Decimal(repr(value)).normalize().as_tuple().exponent
    return max(10.0 ** int(exponent), _ROUNDING * abs(value))


def _chance(value: float, above: Floats, *, is_sum: bool) -> float:
    """Roughly how often a unit's value would agree with the summary to its last digit."""
    lower, upper = np.quantile(above, [0.25, 0.75])
    # A value that other rows have too is a usual one, or was filled in with the mean.
    if lower == upper or (above == value).any():
        return 1.0
    # So is the centre point of a two-level experiment.
    if not is_sum and len(np.unique(above)) == 2 and math.isclose(value, (above.min() + above.max()) / 2):
        return 1.0

    chance = _last_digit(value) / float(upper - lower)
    if is_sum and value > above.max():
        chance /= len(above)
    return min(1.0, chance)
