"""Choose a reader by the file's name."""

from collections.abc import Sequence
from pathlib import Path

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import ColumnSpec, Conventions
from prespec_runtime.tables.delimited import delimited_sheet
from prespec_runtime.tables.json_lines import json_lines_sheet
from prespec_runtime.tables.sheet import Sheet, absent_from, no_such_columns
from prespec_runtime.tables.stata import stata_sheet
from prespec_runtime.tables.textfile import DataFile
from prespec_runtime.tables.typed import Held, held_sheet, parquet_sheet
from prespec_runtime.tables.workbook import workbook_sheet

PARQUET, _WORKBOOKS, _JSON_LINES = (".parquet", ".pq"), (".xlsx", ".xlsm"), (".jsonl", ".ndjson")
_UNREAD = (".xls", ".xlsb", ".ods", ".sav", ".sas7bdat", ".rds", ".rdata", ".feather", ".zip")
EVERY_ROW = Conventions(keep_all_rows=True)
"""For a file that has no `data` block in which to vouch for a row, such as a correlation matrix."""


def read_sheet(
    source: Path | DataFile | Held,
    wanted: Sequence[ColumnSpec],
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: str | None = None,
    declared: Sequence[ColumnSpec] = (),
    key: Sequence[str] = (),
    conventions: Conventions = EVERY_ROW,
    rows: tuple[int, int] | None = None,
) -> Sheet:
    """The `wanted` columns must be there; the other `declared` ones may be. Stored numbers are spelt with `decimal`.

    Of Parquet, only these `rows` are read.
    """
    mark = decimal or "."
    if isinstance(source, Held):
        found = held_sheet(source, mark)
    else:
        file = source if isinstance(source, DataFile) else DataFile(source, encoding).hashing()
        match suffix := _suffix(file.path):
            case _ if suffix in _UNREAD:
                remedy = "Save it as CSV, .xlsx, Parquet, Stata or JSON Lines."
                raise refusal(Code.FILE, f"prespec does not read {suffix} files", remedy, place=str(file.path))
            case _ if suffix in _WORKBOOKS:
                return workbook_sheet(file, wanted, sheet, mark, conventions)
            case _ if suffix in PARQUET:
                found = parquet_sheet(file, mark, rows)
            case ".dta":
                found = stata_sheet(file, [*declared, *wanted], key, mark, conventions)
            case _ if suffix in _JSON_LINES:
                found = json_lines_sheet(file, mark)
            case _:
                return delimited_sheet(file, wanted, f"{file.encoding.upper()} text", conventions=conventions)
    if conventions.skip or conventions.ends_at_gap:
        message = f"`skip` and `ends at gap` are for text files and workbooks, and `{found.file}` is neither"
        raise refusal(Code.FILE, message, "Remove the statement, or give the file as it was saved.", place=found.file)
    if len(found.lines) and (absent := absent_from(found.header, wanted)):
        raise no_such_columns(absent, found.header, found.file, found.file)
    return found


def is_plain_text(path: Path) -> bool:
    return path.suffix.lower() not in (*_UNREAD, *_WORKBOOKS, *PARQUET, *_JSON_LINES, ".dta", ".gz")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
