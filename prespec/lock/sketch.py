"""A few numbers for a column, from which up to five changed cells can be found again.

They are the syndromes of a Reed-Solomon code: for k = 0, 1, …, the sum of h(cell) × place^k modulo a prime. Unlike
a hash of each cell, they do not grow with the rows and cannot be tried against guesses one cell at a time.
"""

from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Array
from prespec_runtime.lots import scrambled

MOST_CELLS = 5
_ROWS_FOR_EACH = 8
_PRIME = 2**31 - 1
_CHUNK = 2**15


class Places(NamedTuple):
    """For each row, the number that stands for it in the sums, and a word to mix with its cell."""

    numbers: Array
    salts: Array

    @staticmethod
    def by_position(rows: int) -> "Places":
        return Places(np.arange(rows) + 1, np.arange(rows, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))

    @staticmethod
    def by_key(marks: Array) -> "Places":
        """These stay the same when other rows come and go."""
        return Places((marks % np.uint64(_PRIME - 1)).astype(np.int64) + 1, marks)

    def marks(self, words: Array) -> Array:
        """16 bits of each 64-bit word and its row. Without the row, like changes in rows 3 and 5 could pass for one in 4."""
        return (scrambled(words + self.salts) >> 48).astype(np.uint16)


def capacity(rows: int) -> int:
    """How many changed cells the sketch of so many rows finds."""
    return min(MOST_CELLS, rows // _ROWS_FOR_EACH)


def sketches(columns: list[Array], places: Places, cells: int) -> list[str]:
    """Of columns of `marks`, to find so many changed `cells`. Each chunk's sums stay below 2^62."""
    count = 2 * cells
    sums = np.zeros((len(columns), count), np.int64)
    for start in range(0, len(places.numbers) if columns else 0, _CHUNK):
        at = places.numbers[start : start + _CHUNK]
        powers = np.ones((count, len(at)), np.int64)
        for k in range(1, count):
            powers[k] = powers[k - 1] * at % _PRIME
        marks = np.array([column[start : start + _CHUNK] for column in columns], np.int64)
        sums = (sums + marks @ powers.T) % _PRIME
    return [own.astype(">u4").tobytes().hex() for own in sums]


class Found(NamedTuple):
    differs: bool
    rows: list[int]
    """The changed rows, or none if there are too many to tell."""
    more_than: int = 0
    """If there are too many, a number that they exceed."""


def changed_rows(before: str, after: str, places: Places, removed: Places | None = None) -> Found:
    """`after` lacks the `removed` rows. Each of those uses up one of the sums (Forney 1965)."""
    old, new = (np.frombuffer(bytes.fromhex(text), ">u4").tolist() for text in (before, after))
    gaps = [(a - b) % _PRIME for a, b in zip(old, new, strict=False)]
    for number in removed.numbers[: len(gaps)].tolist() if removed else ():
        gaps = [(gaps[k + 1] - number * gaps[k]) % _PRIME for k in range(len(gaps) - 1)]
    if not any(gaps):
        return Found(differs=False, rows=[])

    locator = _shortest_recurrence(gaps)
    value = np.zeros(len(places.numbers), np.int64)
    for coefficient in locator:
        value = (value * places.numbers + coefficient) % _PRIME
    rows: list[int] = np.flatnonzero(value == 0).tolist()

    most = len(gaps) // 2
    if len(locator) - 1 > most or len(rows) < len(locator) - 1:
        return Found(differs=True, rows=[], more_than=most)
    # Two rows of a large table can share a number.
    return Found(differs=True, rows=rows if len(rows) == len(locator) - 1 else [])


def _shortest_recurrence(terms: list[int]) -> list[int]:
    """Berlekamp-Massey."""
    current, earlier = [1] + [0] * len(terms), [1] + [0] * len(terms)
    length, gap, last_miss = 0, 1, 1
    for n in range(len(terms)):
        if miss := sum(current[i] * terms[n - i] for i in range(length + 1)) % _PRIME:
            scale, kept = miss * pow(last_miss, -1, _PRIME), current
            current = [(a - scale * b) % _PRIME for a, b in zip(current, [0] * gap + earlier, strict=False)]
            if 2 * length <= n:
                length, earlier, last_miss, gap = n + 1 - length, kept, miss, 0
        gap += 1
    return current[: length + 1]
