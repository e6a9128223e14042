"""A delimited text file as a rectangle of cells. The declared columns show where the header is and what separates them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, counted, did_you_mean, listing, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.arrays import Indices
from prespec_runtime.tables.textfile import TextFile

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
ENCODING_REMEDY = 'Save the file as CSV in UTF-8, or name its encoding in the `data` block: `encoding "cp1252"`.'
_HEADER_ROWS = 100
_HEADER_BYTES = 2**20
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """The blocks of `body` have one record for each entry of `lines`, each with a cell for every entry of `header`."""

    source: TextFile
    separator: str
    header: list[str]
    header_line: int
    body: Callable[[], Iterable[bytes]]
    lines: Indices

    @property
    def file(self) -> str:
        return self.source.path.name

    def position(self, name: str) -> int | None:
        """Where the header has this name: as it is spelt or, failing that, in another letter case."""
        if not (found := _positions(self.header, name)):
            return None
        if len(found) > 1:
            raise refusal(
                Code.HEADER,
                f"the header has `{name}` more than once, as columns {listing([p + 1 for p in found], '')}",
                "Give each column its own name.",
                place=f"{self.file}, line {self.header_line}",
            )
        return found[0]

    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        """These columns. In one that is read as numbers, a cell that is not a plain number is NaN."""
        if not types or not len(self.lines):
            return {position: pl.Series(dtype=dtype) for position, dtype in types.items()}
        numbers = {position: np.empty(len(self.lines)) for position, dtype in types.items() if dtype == pl.Float64}
        texts: dict[int, list[pl.Series]] = {position: [] for position in types if position not in numbers}
        schema, done = {str(position): types.get(position, pl.String) for position in range(len(self.header))}, 0
        for block in self.body():
            frame = pl.read_csv(
                block,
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

    def place(self, record: int, column: str) -> str:
        return f"{self.file}, line {self.lines[record]}, column `{column}`"


def read_sheet(path: Path, encoding: str, wanted: Sequence[ColumnSpec]) -> Sheet:
    source = TextFile(path, encoding)
    header = _find_header(next(source.blocks(), b"")[:_HEADER_BYTES], wanted, path.name)
    body: Callable[[], Iterable[bytes]] = partial(source.blocks, header.line)
    rows, last = 0, b""
    for last in body():
        if (count := _regular_rows(last, header)) is None:
            last, lines = _regularised(body(), header, path.name)
            body = [last].copy
            break
        rows += count
    else:
        lines = np.arange(rows) + header.line + 1
    sheet = Sheet(source, header.separator, header.cells, header.line, body, lines)
    _refuse_totals(sheet, last)
    return sheet


class _Header(NamedTuple):
    separator: str
    cells: list[str]
    line: int
    missing: list[ColumnSpec]


def _positions(header: list[str], name: str) -> list[int]:
    if name in header:
        return [position for position, cell in enumerate(header) if cell == name]
    folded = name.casefold().split()
    return [position for position, cell in enumerate(header) if cell.casefold().split() == folded]


def _records(blocks: Iterable[bytes], separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of lines read so far."""
    text = (line for block in blocks for line in io.StringIO(block.decode(errors="replace")))
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def _find_header(head: bytes, wanted: Sequence[ColumnSpec], file: str) -> _Header:
    candidates = []
    for separator in SEPARATORS:
        for line, raw in islice(_records([head], separator, strict=False), _HEADER_ROWS):
            if any(cells := [unicodedata.normalize("NFC", cell.strip()) for cell in raw]):
                folded = {" ".join(cell.casefold().split()) for cell in cells}
                missing = [
                    spec
                    for spec in wanted
                    if not (
                        any(map(spec.matches, cells))
                        if spec.pattern
                        else " ".join(spec.name.casefold().split()) in folded
                    )
                ]
                candidates.append(_Header(separator, cells, line, missing))
    if not candidates:
        raise refusal(Code.FILE, f"`{file}` is empty", "Give it a header line and its rows.", place=file)
    best = min(
        candidates, key=lambda header: (len(header.missing), len(header.cells) == 1, header.line, -len(header.cells))
    )
    if not best.missing:
        return best
    names = [spec.pattern or spec.name for spec in best.missing]
    if b"\0" in head:
        remedy = 'Save it as CSV in UTF-8. If it is text in UTF-16, add `encoding "utf-16"` to the `data` block.'
        raise refusal(Code.FILE, f"`{file}` is not text in UTF-8", remedy, place=file)
    hints = " ".join(dict.fromkeys(filter(None, (did_you_mean(name, best.cells) for name in names[:5]))))
    raise refusal(
        Code.HEADER,
        f"`{file}` has no column {listing(names, last='or')}",
        ENCODING_REMEDY if "\ufffd" in "".join(best.cells) else hints or "Make the spec and the header agree.",
        place=f"{file}, line {best.line}",
        reason=f"The nearest to a header has {listing([cell[:40] for cell in best.cells], most=20)}.",
    )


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


def _refuse_totals(sheet: Sheet, last: bytes) -> None:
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
