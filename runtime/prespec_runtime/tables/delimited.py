"""A delimited text file as a rectangle of cells. The declared columns show where the header is and what separates them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, counted, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.arrays import Indices
from prespec_runtime.tables.sheet import Origin, Sheet, absent_from, no_such_columns

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEADER_ROWS = 100
_HEADER_BYTES = 2**20
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class Text(Origin, Protocol):
    def blocks(self, skipped: int = 0) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class DelimitedSheet(Sheet):
    """The blocks of `body` have one record for each entry of `lines`, each with a cell for every entry of `header`."""

    separator: str
    body: Callable[[], Iterable[bytes]]

    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        if not types or not len(self.lines):
            return {position: pl.Series(dtype=dtype) for position, dtype in types.items()}
        numbers = {position: np.empty(len(self.lines)) for position, dtype in types.items() if dtype == pl.Float64}
        texts: dict[int, list[pl.Series]] = {position: [] for position in types if position not in numbers}
        schema, done = {str(position): types.get(position, pl.String) for position in range(len(self.header))}, 0
        for block in self.body():
            # polars would take a block that starts with `x^` for a compressed one.
            shielded = block.startswith(b"x")
            frame = pl.read_csv(
                b"\n" + block if shielded else block,
                skip_lines=int(shielded),
                has_header=False,
                separator=self.separator,
                schema=schema,
                columns=sorted(types),
                ignore_errors=True,
            )
            if (done := done + frame.height) > len(self.lines):
                break
            for position, values in zip(sorted(types), frame.get_columns(), strict=True):
                if position in numbers:
                    numbers[position][done - frame.height : done] = values.to_numpy()
                else:
                    texts[position].append(values)
        if done != len(self.lines):
            raise refusal(Code.ROW, "the rows cannot be told apart", "Save the file again as CSV.", place=self.file)
        return {
            position: pl.Series(numbers[position]) if position in numbers else pl.concat(texts[position], rechunk=True)
            for position in types
        }


def delimited_sheet(
    source: Text,
    wanted: Sequence[ColumnSpec],
    kind: str,
    separators: Iterable[str] = SEPARATORS,
    *,
    lines_before: int = 0,
) -> DelimitedSheet:
    """If the source is a piece of a file, `lines_before` were left out between the header and its first line."""
    header = _find_header(source, wanted, separators)
    numbered = header._replace(line=header.line + lines_before)
    body: Callable[[], Iterable[bytes]] = partial(source.blocks, header.line)
    rows, last = 0, b""
    for last in body():
        if (count := _regular_rows(last, header)) is None:
            last, lines = _regularised(body(), numbered, source.name)
            body = [last].copy
            break
        rows += count
    else:
        lines = np.arange(rows) + numbered.line + 1
    reading = f"{kind}, separated by {SEPARATORS[header.separator]}, header on line {header.line}"
    mark = "." if header.separator == "," else None
    sheet = DelimitedSheet(source, header.cells, lines, "line", reading, mark, header.separator, body)
    _refuse_totals(sheet, last)
    return sheet


class _Header(NamedTuple):
    separator: str
    cells: list[str]
    line: int
    missing: list[ColumnSpec]


def _records(blocks: Iterable[bytes], separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of lines read so far."""
    text = (line for block in blocks for line in io.StringIO(block.decode(errors="replace")))
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def header_line(source: Text, wanted: Sequence[ColumnSpec]) -> int:
    return _find_header(source, wanted, SEPARATORS).line


def _find_header(source: Text, wanted: Sequence[ColumnSpec], separators: Iterable[str]) -> _Header:
    head, file, candidates = next(source.blocks(), b"")[:_HEADER_BYTES], source.name, []
    for separator in separators:
        for line, raw in islice(_records([head], separator, strict=False), _HEADER_ROWS):
            if any(cells := [unicodedata.normalize("NFC", cell.strip()) for cell in raw]):
                candidates.append(_Header(separator, cells, line, absent_from(cells, wanted)))
    if not candidates:
        raise refusal(Code.FILE, f"`{file}` is empty", "Give it a header line and its rows.", place=file)
    best = min(
        candidates,
        key=lambda header: (len(header.missing), sum(map(bool, header.cells)) == 1, header.line, -len(header.cells)),
    )
    if not best.missing:
        return best
    if b"\0" in head:
        remedy = 'Save it as CSV in UTF-8. If it is text in UTF-16, add `encoding "utf-16"` to the `data` block.'
        raise refusal(Code.FILE, f"`{file}` is not text in UTF-8", remedy, place=file)
    raise no_such_columns(best.missing, best.cells, file, f"{file}, line {best.line}")


def _regular_rows(body: bytes, header: _Header) -> int | None:
    """The number of rows, if every line is one full record that is not empty. polars would pad a short one."""
    separator = header.separator.encode()
    gaps = separator * (len(header.cells) - 1)
    skeleton = body.translate(None, bytes(set(range(256)) - set(separator + b'"\n')))
    if b'"' in skeleton:
        codes = np.frombuffer(body, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        outside = np.concatenate([quotes[0::2] - 1, quotes[1::2] + 1])
        if not np.isin(codes[outside[(outside >= 0) & (outside < len(body))]], list(separator + b'"\n')).all():
            return None
        skeleton = re.sub(rb'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
    rows = skeleton.count(b"\n")
    if not gaps or len(skeleton) != rows * (len(gaps) + 1) or skeleton != (gaps + b"\n") * rows:
        return None
    empty = b'[%b" ]*+\n' % separator
    return None if re.match(empty, body) or re.search(b"\n" + empty, body) else rows


def _regularised(body: Iterable[bytes], header: _Header, file: str) -> tuple[bytes, Indices]:
    """Write the records out again without the empty ones, and refuse a row that does not fit the header."""
    out, lines, widths = io.StringIO(), [], set()
    writer = csv.writer(out, delimiter=header.separator, lineterminator="\n")
    width, line = len(header.cells), header.line + 1
    named = max(position for position, cell in enumerate(header.cells) if cell) + 1
    odd: PrespecError | None = None
    try:
        for read, cells in _records(body, header.separator, strict=True):
            if any(map(str.strip, cells)):
                widths.add(len(cells))
                if len(cells) != width:
                    odd = odd or _ragged(file, line, cells, header)
                    cells = cells if len(cells) < named or any(cells[width:]) else (cells + [""] * width)[:width]
                # Empty cells at the end do no harm if every row has as many.
                if odd and (len(widths) > 1 or len(cells) != width):
                    raise odd
                writer.writerow(cells)
                lines.append(line)
            line = header.line + read + 1
    except csv.Error:
        remedy = "Close the quote at the end of its cell, and write a quote inside a cell twice."
        raise refusal(Code.ROW, "this row has a stray quote", remedy, place=f"{file}, line {line}") from None
    return out.getvalue().encode(), np.array(lines, dtype=np.intp)


def _ragged(file: str, line: int, cells: list[str], header: _Header) -> PrespecError:
    return refusal(
        Code.ROW,
        f"this row has {counted(len(cells), 'cell')}, but the header has {len(header.cells)}",
        f"Complete or remove the row. Put quotes around a cell that holds {SEPARATORS[header.separator]}.",
        place=f"{file}, line {line}",
        reason=f"It starts `{header.separator.join(cells)[:60]}`.",
    )


def _refuse_totals(sheet: DelimitedSheet, last: bytes) -> None:
    for _, cells in _records([last[last.rfind(b"\n", 0, -1) + 1 :]], sheet.separator, strict=False):
        first = next((cell.strip() for cell in cells if cell.strip()), "")
        # A word that also stands in an earlier row is a level, not a summary.
        if (
            _TOTALS.fullmatch(first)
            and sum(len(re.findall(_whole_cell(first, sheet.separator), block)) for block in sheet.body()) == 1
        ):
            raise refusal(
                Code.ROW,
                f"the last row starts with `{first}`, and looks like a summary of the others",
                "Remove the row. If it is a unit, give it another name.",
                place=f"{sheet.file}, line {sheet.lines[-1]}",
            )


def _whole_cell(text: str, separator: str) -> bytes:
    return rf'(?m)(?:^|[{separator}])[ "]*{re.escape(text)}[ "]*(?=[{separator}]|$)'.encode()
