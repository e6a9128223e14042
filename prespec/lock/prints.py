"""What the lock records of a table's columns."""

import hashlib

import numpy as np

from prespec.lock import keys, sketch
from prespec.lock.chain import Keys, Print
from prespec.lock.sketch import Places
from prespec_runtime.arrays import Array, Indices
from prespec_runtime.tables.census import Census
from prespec_runtime.tables.shelf import AnyTable
from prespec_runtime.tables.table import Table, canonical


def digests(table: AnyTable | Census, name: str) -> Print:
    """A column's print without its sketch."""
    return Print(table.column_digest(name), digits=table.digits_digest(name))


def digests_of_rows(table: Table, name: str, rows: Indices) -> Print:
    sha256 = hashlib.sha256(canonical(table.values[name].gather(rows))).hexdigest()
    return Print(sha256, digits=table.long_cells[name].among(rows).digest())


def printed(table: AnyTable, names: list[str]) -> tuple[dict[str, Print], Keys | None]:
    """The prints of these columns, and the record of the table's keys. A folder has neither sketches nor keys."""
    if not isinstance(table, Table):
        return {name: digests(table, name) for name in names}, None

    key = table.call.key
    places = Places.by_key(keys.key_marks(table)) if key else Places.by_position(table.height)
    located = [name for name in names if name not in key]
    marks = [places.marks(cell_words(table, name)) for name in located]
    sketches = dict(zip(located, sketch.sketches(marks, places, sketch.capacity(table.height)), strict=True))

    prints = {
        name: Print(table.column_digest(name), sketches.get(name, ""), table.digits_digest(name)) for name in names
    }
    return prints, keys.recorded(key, places.salts) if key else None


def cell_words(table: Table, name: str) -> Array:
    """64 bits for each cell, which depend on all its digits."""
    words, long_cells = np.array(keys.words(table.values[name])), table.long_cells[name]
    words[long_cells.rows] += keys.words(long_cells.digits)
    return words
