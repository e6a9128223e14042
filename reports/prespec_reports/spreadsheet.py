"""Tables as CSV that a spreadsheet opens as UTF-8 and never runs."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence

from prespec_reports import numbers
from prespec_reports.document import Table

_FORMULA = re.compile(r"^(?!-[0-9.]+(?:e[+-][0-9]+)?\Z)(?=\s*[=+\-@]|[\t\r])")


def as_csv(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bytes:
    """CSV has no types, so a cell that could start a formula gets an apostrophe in front. A negative number cannot."""
    out = io.StringIO()
    csv.writer(out).writerows([_FORMULA.sub("'", text) for text in row] for row in (header, *rows))
    return out.getvalue().encode("utf-8-sig")


def render_csv(table: Table) -> bytes:
    """Numbers are unrounded, and an interval takes two columns."""
    columns = [
        column
        for index, heading in enumerate(table.header)
        for column in _columns(heading, [_fields(row[index]) for row in table.rows])
    ]
    return as_csv([heading for heading, _ in columns], list(zip(*(cells for _, cells in columns), strict=True)))


def _fields(cell: str) -> list[str]:
    if not isinstance(cell, numbers.Shown):
        return [cell]
    # A spreadsheet would take -inf for a formula.
    return [numbers.plain(value) if math.isinf(value) else repr(value) for value in cell.values]


def _columns(heading: str, cells: list[list[str]]) -> Iterator[tuple[str, list[str]]]:
    single = [cell[0] if len(cell) == 1 else "" for cell in cells]
    intervals = any(len(cell) == 2 for cell in cells)
    if any(single) or not intervals:
        yield heading, single
    if intervals:
        for end, name in enumerate(("lower", "upper")):
            yield f"{heading} ({name})", [cell[end] if len(cell) == 2 else "" for cell in cells]
