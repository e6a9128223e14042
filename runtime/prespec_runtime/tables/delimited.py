"""A delimited text file as a rectangle of cells. The declared columns show where the header is and what separates them."""

import csv
import hashlib
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, counted, did_you_mean, listing, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.arrays import Indices

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
ENCODING_REMEDY = 'Save the file as CSV in UTF-8, or name its encoding in the `data` block: `encoding "cp1252"`.'
_HEADER_ROWS = 100
_HEADER_BYTES = 2**20
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """`body` has one record for each entry of `lines`, each with a cell for every entry of `header`."""

    file: str
    sha256: str
    separator: str
    header: list[str]
    header_line: int
    body: bytes
    lines: Indices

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
        """These columns. In one that is read as numbers, a cell that is not a plain number is null."""
        if not types or not len(self.lines):
            return {position: pl.Series(dtype=dtype) for position, dtype in types.items()}
        positions = sorted(types)
        frame = pl.read_csv(
            self.body,
            has_header=False,
            separator=self.separator,
            schema={str(position): types.get(position, pl.String) for position in range(len(self.header))},
            columns=positions,
            ignore_errors=True,
            encoding="utf8-lossy",
        )
        if frame.height != len(self.lines):
            raise refusal(Code.ROW, "the rows cannot be told apart", "Save the file again as CSV.", place=self.file)
        return dict(zip(positions, frame.get_columns(), strict=True))

    def place(self, record: int, column: str) -> str:
        return f"{self.file}, line {self.lines[record]}, column `{column}`"


def read_sheet(path: Path, encoding: str, wanted: Sequence[ColumnSpec]) -> Sheet:
    try:
        if path.exists() and not path.is_file():
            raise ValueError("it is not a file")
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        remedy = "Check the path, which is relative to the spec, or give the file with `--data NAME=PATH`."
        cause = getattr(error, "strerror", error)
        raise refusal(Code.FILE, f"cannot read `{path.name}`: {cause}", remedy, place=str(path)) from None
    digest = hashlib.sha256(data).hexdigest()
    if encoding != "utf-8":
        data = data.decode(encoding, errors="replace").encode(errors="replace")
    data = data.removeprefix(b"\xef\xbb\xbf")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    header = _find_header(data, wanted, path.name)
    start = 0
    for _ in range(header.line):
        start = data.find(b"\n", start) + 1 or len(data)
    end = len(data)
    while end > start and data[end - 1] == ord("\n"):
        end -= 1
    data = data[start:end]
    rows = _regular_rows(data, header)
    if rows is None:
        data, lines = _regularised(data, header, path.name)
    else:
        lines = np.arange(rows) + header.line + 1
    sheet = Sheet(path.name, digest, header.separator, header.cells, header.line, data, lines)
    _refuse_totals(sheet)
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


def _records(data: bytes, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of lines read so far."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline="")
    csv.field_size_limit(max(csv.field_size_limit(), min(len(data) + 1, 2**31 - 1)))
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def _find_header(data: bytes, wanted: Sequence[ColumnSpec], file: str) -> _Header:
    head, candidates = data[:_HEADER_BYTES], []
    for separator in SEPARATORS:
        for line, raw in islice(_records(head, separator, strict=False), _HEADER_ROWS):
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
    rows = skeleton.count(b"\n") + 1
    if not gaps or len(skeleton) != rows * (len(gaps) + 1) - 1 or skeleton != b"\n".join([gaps] * rows):
        return None
    empty = b'[%b" ]*+(?:\n|\\Z)' % separator
    return None if re.match(empty, body) or re.search(b"\n" + empty, body) else rows


def _regularised(body: bytes, header: _Header, file: str) -> tuple[bytes, Indices]:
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


def _refuse_totals(sheet: Sheet) -> None:
    tail = sheet.body[sheet.body.rfind(b"\n", 0, -1) + 1 :]
    for _, cells in _records(tail, sheet.separator, strict=False):
        first = next((cell.strip() for cell in cells if cell.strip()), "")
        # A word that also stands in an earlier row is a level, not a summary.
        if _TOTALS.fullmatch(first) and len(re.findall(_whole_cell(first, sheet.separator), sheet.body)) == 1:
            raise refusal(
                Code.ROW,
                f"the last row starts with `{first}`, and looks like a summary of the others",
                "Remove the row. If it is a unit, give it another name.",
                place=f"{sheet.file}, line {sheet.lines[-1]}",
            )


def _whole_cell(text: str, separator: str) -> bytes:
    return rf'(?m)(?:^|[{separator}])[ "]*{re.escape(text)}[ "]*(?=[{separator}]|$)'.encode()
