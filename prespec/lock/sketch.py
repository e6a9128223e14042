"""A few numbers for a column, from which up to five changed cells can be found again.

They are the syndromes of a Reed-Solomon code: for k = 0, 1, …, the sum of h(cell) × (row + 1)^k modulo a prime. Unlike
a hash of each cell, they do not grow with the rows and cannot be tried against guesses one cell at a time.
"""

import numpy as np

from prespec_runtime.arrays import Array
from prespec_runtime.lots import scrambled

MOST_CELLS = 5
_ROWS_FOR_EACH = 8
_PRIME = 2**31 - 1
_CHUNK = 2**15


def marks(words: Array) -> Array:
    """16 bits of each 64-bit word and its row. Without the row, like changes in rows 3 and 5 could pass for one in 4."""
    rows = np.arange(len(words), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (scrambled(words + rows) >> 48).astype(np.uint16)


def sketches(columns: list[Array], rows: int) -> list[str]:
    """Of columns of `marks`. Each chunk's sums stay below 2^62."""
    count = 2 * min(MOST_CELLS, rows // _ROWS_FOR_EACH)
    sums = np.zeros((len(columns), count), np.int64)
    for start in range(0, rows if columns else 0, _CHUNK):
        at = np.arange(start, min(start + _CHUNK, rows)) + 1
        powers = np.ones((count, len(at)), np.int64)
        for k in range(1, count):
            powers[k] = powers[k - 1] * at % _PRIME
        cells = np.array([column[start : start + _CHUNK] for column in columns], np.int64)
        sums = (sums + cells @ powers.T) % _PRIME
    return [own.astype(">u4").tobytes().hex() for own in sums]


def changed_rows(before: str, after: str, rows: int) -> list[int]:
    """Empty if there are too many to tell."""
    old, new = (np.frombuffer(bytes.fromhex(text), ">u4").tolist() for text in (before, after))
    locator = _shortest_recurrence([(a - b) % _PRIME for a, b in zip(old, new, strict=False)])
    at, value = np.arange(rows) + 1, np.zeros(rows, np.int64)
    for coefficient in locator:
        value = (value * at + coefficient) % _PRIME
    found: list[int] = np.flatnonzero(value == 0).tolist()
    return found if len(found) == len(locator) - 1 <= len(old) // 2 else []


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
