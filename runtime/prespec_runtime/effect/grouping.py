"""Number, sort and visit the groups that whole-number codes make."""

from collections.abc import Iterable, Iterator

import numpy as np

from prespec_runtime.arrays import Indices

_ENTRIES_AT_ONCE = 2**20


def numbered(codes: Indices, bound: int) -> tuple[Indices, Indices]:
    """The distinct codes, which are below the bound, in order, and each row's place among them."""
    if bound > 8 * len(codes) + 1000:
        return np.unique(codes, return_inverse=True)
    present = np.zeros(bound, bool)
    present[codes] = True
    return np.flatnonzero(present), codes if present.all() else (present.cumsum() - 1)[codes]


def combinations(factors: Iterable[tuple[Indices, int]]) -> tuple[Indices, int]:
    """A code for each combination that occurs, and their number. Each factor has codes and a bound; the first sorts first."""
    (codes, bound), *others = factors
    for own, size in others:
        if bound * size > 8 * len(codes):
            distinct, codes = numbered(codes, bound)
            bound = len(distinct)
        codes, bound = codes * size + own, bound * size
    distinct, codes = numbered(codes, bound)
    return codes, len(distinct)


def member_of_each(codes: Indices, count: int) -> Indices:
    """A row that has each code, or −1."""
    rows = np.full(count, -1)
    rows[codes] = np.arange(len(codes))
    return rows


def sorting(codes: Indices) -> Indices:
    """A stable order. Short codes get numpy's radix sort, and the others its vectorised one."""
    if (greatest := int(codes.max(initial=0))) < 2**16:
        return np.argsort(codes.astype(np.uint16), kind="stable")
    if greatest.bit_length() + (shift := len(codes).bit_length()) > 62:
        return np.argsort(codes, kind="stable")
    order: Indices = np.sort(codes << shift | np.arange(len(codes))) & (2**shift - 1)
    return order


def chunks(codes: Indices, width: int = 0) -> Iterator[tuple[int, Indices | slice]]:
    """Each code with its rows: a limited number at a time, if each row has a `width` in entries."""
    order = None if (codes[1:] >= codes[:-1]).all() else sorting(codes)
    counts, step = np.bincount(codes), 1 + (_ENTRIES_AT_ONCE // width if width else len(codes))
    for code, (end, count) in enumerate(zip(counts.cumsum().tolist(), counts.tolist(), strict=True)):
        for start in range(end - count, end, step):
            span = slice(start, min(end, start + step))
            yield code, span if order is None else order[span]
