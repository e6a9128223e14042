"""A rectangle of cells with a header: what every format is read as."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, did_you_mean, listing, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.arrays import Indices
from prespec_runtime.tables.ids import plain_id

ENCODING_REMEDY = 'Save the file as CSV in UTF-8, or name its encoding in the `data` block: `encoding "cp1252"`.'
NUMERIC = ("number", "percent", "flag")


class Origin(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def sha256(self) -> str: ...


@dataclass(frozen=True)
class Sheet(ABC):
    """`lines` has the number of each record's line or row, whichever `unit` says."""

    source: Origin
    header: list[str]
    lines: Indices
    unit: str
    reading: str
    default_mark: str | None
    """The decimal mark, where neither the spec nor the cells show one."""

    @abstractmethod
    def read(self, types: Mapping[int, type[pl.DataType]]) -> dict[int, pl.Series]:
        """These columns, as text or as numbers. As a number, a cell that is not plainly one is NaN, or null if it is blank."""

    def read_declared(self, kinds: Mapping[int, str]) -> dict[int, pl.Series]:
        """Columns of these declared types: as floats, like `read`'s, where the sheet has a quick way to them, else as text."""
        return self.read({position: pl.Float64 if kind in NUMERIC else pl.String for position, kind in kinds.items()})

    def glimpse(self, positions: Collection[int]) -> dict[int, pl.Series]:
        """The text of the first few rows, if that is cheap. It can show which way of reading is worth trying."""
        return {}

    def with_long_cells(self, positions: Collection[int]) -> set[int]:
        """Those of these columns in which a number may have digits that its double does not give back."""
        return set(positions)

    @property
    def file(self) -> str:
        return self.source.name

    @property
    def identity(self) -> str:
        """The same for two readings of the same cells."""
        return self.source.sha256

    def position(self, name: str) -> int | None:
        """Where the header has this name: as it is spelt or, failing that, in another letter case."""
        found = [position for position, cell in enumerate(self.header) if cell == name] or [
            position for position, cell in enumerate(self.header) if folded(cell) == folded(name)
        ]
        if len(found) > 1:
            message = f"the header has `{name}` more than once, as columns {listing([p + 1 for p in found], '')}"
            raise refusal(Code.HEADER, message, "Give each column its own name.", place=self.file)
        return found[0] if found else None

    def record_names(self, records: Indices) -> list[str]:
        return [f"{self.unit} {line}" for line in self.lines[records]]

    def row_place(self, record: int) -> str:
        return f"{self.file}, {self.unit} {self.lines[record]}"

    def place(self, record: int, column: str) -> str:
        return f"{self.row_place(record)}, column `{column}`"


def folded(name: str) -> str:
    return plain_id(" ".join(name.casefold().split()))


def absent_from(header: list[str], wanted: Sequence[ColumnSpec]) -> list[ColumnSpec]:
    names = set(map(folded, header))
    return [
        spec for spec in wanted if not (any(map(spec.matches, header)) if spec.pattern else folded(spec.name) in names)
    ]


def no_such_columns(absent: list[ColumnSpec], header: list[str], file: str, place: str) -> PrespecError:
    names = [spec.pattern or spec.name for spec in absent]
    hints = " ".join(dict.fromkeys(filter(None, (did_you_mean(name, header) for name in names[:5]))))
    return refusal(
        Code.HEADER,
        f"`{file}` has no column {listing(names, last='or')}",
        ENCODING_REMEDY if "\ufffd" in "".join(header) else hints or "Make the spec and the header agree.",
        place=place,
        reason=f"The nearest to a header has {listing([cell[:40] for cell in header], most=20)}.",
    )
