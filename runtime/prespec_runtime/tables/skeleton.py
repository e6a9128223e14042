"""Tell whether delimited text is all full records, from where its separators, quotes and line feeds are.

The places of a byte are held as bits, 64 to a word, so that the work is numpy's and needs no interpreter lock.
"""

import re
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Array, Indices, Mask

_FEED, _QUOTE = ord("\n"), ord('"')
_FOLLOWED = 16
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))).encode()
"""The bytes of every kind of space."""
_ONE, _LAST = np.uint64(1), np.uint64(63)


class Records(NamedTuple):
    ends: Indices
    """The place of each one's last line feed."""
    last_lines: Indices | None
    """The number of lines up to each one's end, unless each has one line."""


def full_records(block: bytes, separator: bytes, width: int, *, folded: bool) -> Records | None:
    """The records, if each has `width` cells and is not empty. polars would pad a short one.

    If they may be `folded` over several lines, the last of them may be unfinished, and is then left out.
    """
    codes, last_lines = np.frombuffer(block, np.uint8), None
    is_feed = codes == _FEED
    ends, gaps = np.flatnonzero(is_feed), _bits(codes == ord(separator))
    if b'"' in block:
        quotes, feeds = _bits(codes == _QUOTE), _bits(is_feed)
        quoted, edges = _from_each_opening(quotes), gaps | feeds | quotes
        opening, closing = quotes & quoted, quotes & ~quoted
        if ((opening & ~_shifted(edges, first=1)) | (_shifted(closing, first=0) & ~edges)).any():
            return None
        if (feeds & quoted).any():
            if not folded:
                return None
            lines = np.flatnonzero(_counts_before(quotes, ends) % 2 == 0)
            ends, last_lines = ends[lines], lines + 1
        gaps &= ~quoted
    if width < 2 or not len(ends) or (_counts_before(gaps, ends) != np.arange(1, len(ends) + 1) * (width - 1)).any():
        return None
    return None if _has_empty_record(block, ends, separator + b'"' + _SPACES) else Records(ends, last_lines)


def _bits(mask: Mask) -> Array:
    words = np.zeros(len(mask) // 64 + 1, "<u8")
    words.view(np.uint8)[: (len(mask) + 7) // 8] = np.packbits(mask, bitorder="little")
    return words


def _shifted(words: Array, first: int) -> Array:
    """Each bit, one place later."""
    moved: Array = (words << _ONE) | np.append(np.uint64(first), words[:-1] >> _LAST)
    return moved


def _from_each_opening(quotes: Array) -> Array:
    """The places with an odd number of quotes up to and on them."""
    odd = quotes.copy()
    for step in (1, 2, 4, 8, 16, 32):
        odd ^= odd << np.uint64(step)
    odd[1:] ^= np.negative(np.bitwise_xor.accumulate(odd[:-1] >> _LAST))
    return odd


def _counts_before(words: Array, places: Indices) -> Array:
    word = places >> 6
    later = np.bitwise_count(words.take(word) >> (places & 63).astype(np.uint64))
    counts: Array = np.bitwise_count(words).astype(np.int64).cumsum().take(word) - later
    return counts


def _has_empty_record(block: bytes, ends: Indices, fillers: bytes) -> bool:
    """Each record is followed from its start, for as long as it has only these bytes."""
    codes, is_filler = np.frombuffer(block, np.uint8), np.zeros(256, bool)
    is_filler[list(fillers)] = True
    places = np.append(0, ends[:-1] + 1)
    for _ in range(_FOLLOWED):
        if (places == ends).any():
            return True
        if not len(going := np.flatnonzero(is_filler.take(codes.take(places)))):
            return False
        places, ends = places[going] + 1, ends[going]
    only_fillers = re.compile(b"[%b]*" % re.escape(fillers)).fullmatch
    return any(only_fillers(block, start, end) for start, end in zip(places.tolist(), ends.tolist(), strict=True))
