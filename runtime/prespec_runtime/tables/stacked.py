"""The sheets of several files as one, for work that needs all the rows in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from prespec_runtime.arrays import Indices
from prespec_runtime.tables.partitions import below_the_folder
from prespec_runtime.tables.sheet import Origin, Sheet, folded


@dataclass(frozen=True)
class Stacked(Sheet):
    """A column that a file lacks is blank on its rows."""

    sheets: Sequence[Sheet]
    ends: Indices

    @staticmethod
    def of(source: Origin, sheets: Sequence[Sheet], declared: Sequence[str]) -> "Stacked":
        """The header has the `declared` spelling of a name, where files differ in its letter case."""
        header = {folded(name): name for sheet in reversed(sheets) for name in sheet.header if name}
        spelt = [name for name in declared if folded(name) in header]
        names = [*spelt, *(name for key, name in header.items() if key not in set(map(folded, spelt)))]
        marks = {sheet.default_mark for sheet in sheets}
        lines, ends = np.concatenate([sheet.lines for sheet in sheets]), np.cumsum([len(one.lines) for one in sheets])
        mark = marks.pop() if len(marks) == 1 else None
        return Stacked(source, names, lines, sheets[0].unit, sheets[0].reading, mark, sheets, ends)

    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        parts: dict[int, list[pl.Series]] = {position: [] for position in types}
        for sheet in self.sheets:
            own = {position: sheet.position(self.header[position]) for position in types}
            read = sheet.read({at: types[position] for position, at in own.items() if at is not None})
            for position, at in own.items():
                blank = pl.Series([None if types[position] == pl.String else np.nan], dtype=types[position])
                parts[position].append(blank.new_from_index(0, len(sheet.lines)) if at is None else read[at])
        return {position: pl.concat(columns, rechunk=True) for position, columns in parts.items()}

    def record_names(self, records: Indices) -> list[str]:
        found = zip(map(self._sheet, records), self.lines[records], strict=True)
        return [f"{below_the_folder(sheet.file)}, {sheet.unit} {line}" for sheet, line in found]

    def row_place(self, record: int) -> str:
        sheet = self._sheet(record)
        return f"{sheet.file}, {sheet.unit} {self.lines[record]}"

    def _sheet(self, record: int) -> Sheet:
        return self.sheets[int(np.searchsorted(self.ends, record, side="right"))]
