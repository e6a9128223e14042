"""JSON Lines: an object on each line. Numbers keep the digits with which they were written."""

import json
from typing import Any

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.tables.sheet import Sheet, folded
from prespec_runtime.tables.textfile import DataFile
from prespec_runtime.tables.typed import typed_sheet


def json_lines_sheet(source: DataFile, mark: str) -> Sheet:
    decoder = json.JSONDecoder(
        object_pairs_hook=tuple, parse_float=lambda text: text.replace(".", mark), parse_int=str, parse_constant=str
    )
    records: list[dict[str, Any]] = []
    lines, names = [], dict[str, Any]()
    texts = (line for block in source.blocks() for line in block.decode().split("\n")[:-1])
    for number, line in enumerate(texts, 1):
        if line.strip():
            try:
                pairs = decoder.decode(line)
            except (ValueError, RecursionError):
                pairs = None
            if not isinstance(pairs, tuple) or len(record := dict(pairs)) < len(pairs):
                message = "this line repeats a name" if isinstance(pairs, tuple) else "this line is not a JSON object"
                remedy = "Write one object on each line, with each name once."
                raise refusal(Code.ROW, message, remedy, place=f"{source.name}, line {number}")
            records.append(record)
            lines.append(number)
            names |= record

    def text(name: str, row: int) -> str | None:
        if isinstance(value := records[row].get(name), list | tuple):
            place = sheet.place(row, name)
            raise refusal(Code.CELL, "this is a list or an object", "Give it one number, date or text.", place=place)
        return None if value is None else json.dumps(value) if isinstance(value, bool) else _valid(value)

    def require_one_spelling(name: str) -> None:
        for twin in (twin for twin in names if twin != name and folded(twin) == folded(name)):
            for row in (row for row, record in enumerate(records) if twin in record and name not in record):
                message = f"this line has `{twin}`, where others have `{name}`"
                raise refusal(Code.HEADER, message, "Spell the name one way.", place=sheet.place(row, name))

    def load(chosen: list[str]) -> list[pl.Series]:
        for name in chosen:
            require_one_spelling(name)
        return [pl.Series([text(name, row) for row in range(len(records))], dtype=pl.String) for name in chosen]

    sheet = typed_sheet(
        source, list(names), np.array(lines, np.intp), load, f"JSON Lines in {source.encoding.upper()}", mark
    )
    return sheet


def _valid(text: str) -> str:
    """JSON can spell half of a surrogate pair."""
    return text if text.isascii() else text.encode(errors="surrogatepass").decode(errors="replace")
