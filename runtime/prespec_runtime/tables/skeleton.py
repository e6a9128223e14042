"""Tell whether each line of delimited text is one full record, from where its separators, quotes and line feeds are.

The places of a byte are held as bits, 64 to a word, so that the work is numpy's and needs no interpreter lock.
"""

import re

import numpy as np

from prespec_runtime.arrays import Array, Indices, Mask

_FEED, _QUOTE = ord("\n"), ord('"')
_FOLLOWED = 16
_ONE, _LAST = np.uint64(1), np.uint64(63)


def regular_rows(block: bytes, separator: bytes, width: int) -> int | None:
    """The number of rows, if every line is one record of `width` cells that is not empty. polars would pad a short one."""
    if width < 2:
        return None
    if not block:
        return 0
    codes = np.frombuffer(block, np.uint8)
    is_feed = codes == _FEED
    ends, gaps = np.flatnonzero(is_feed), _bits(codes == ord(separator))
    if b'"' in block:
        quotes, feeds = _bits(codes == _QUOTE), _bits(is_feed)
        quoted, edges = _from_each_opening(quotes), gaps | feeds | quotes
        opening, closing = quotes & quoted, quotes & ~quoted
        if ((feeds & quoted) | (opening & ~_shifted(edges, first=1)) | (_shifted(closing, first=0) & ~edges)).any():
            return None
        gaps &= ~quoted
    if not np.array_equal(_counts_before(gaps, ends), np.arange(width - 1, (width - 1) * len(ends) + 1, width - 1)):
        return None
    return None if _has_empty_row(block, ends, separator) else len(ends)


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


def _has_empty_row(block: bytes, ends: Indices, separator: bytes) -> bool:
    """Each row is followed from its start, for as long as it has only separators, quotes and spaces."""
    codes, is_filler = np.frombuffer(block, np.uint8), np.zeros(256, bool)
    is_filler[list(separator + b'" ')] = True
    places = np.append(0, ends[:-1] + 1)
    for _ in range(_FOLLOWED):
        if ((found := codes.take(places)) == _FEED).any():
            return True
        if not len(places := places[is_filler.take(found)] + 1):
            return False
    empty = b'[%b" ]*+\n' % separator
    return bool(re.match(empty, block) or re.search(b"\n" + empty, block))
