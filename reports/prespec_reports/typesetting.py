"""What the formats without a browser share: safe characters, and columns that fit a page.

Widths are added by `fsum`. The built-in `sum` rounds otherwise from Python 3.12 on, and `verify` compares bytes.
"""

import re
import unicodedata
from functools import lru_cache
from math import fsum
from typing import NamedTuple

from prespec_reports.document import Table

BREAK = "\u200b"
"""Marks a place inside a word where a line may end."""

_UNSHOWABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_JOINT = re.compile(r"(?<=[_/])(?=.)")
_SIZES = 9, 8, 7
_LONGEST_WHOLE_WORD = 12.0
_NARROWEST_PROSE = 9.0
_DIGEST = 34.0


def legible(text: str) -> str:
    """With a space or a mark for each character that has no shape. Line feeds stay."""
    return _UNSHOWABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text.replace("\r\n", "\n"))


@lru_cache(maxsize=4096)
def _advance(character: str) -> float:
    if character in "mwMW@%∞—…" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    if character in " .,:;il()'":
        return 0.32
    return 0.76 if character.isupper() or not character.isascii() else 0.53


def width(text: str, kind: str = "t") -> float:
    """In ems, and seldom too small."""
    return fsum(max(0.53, _advance(c) * (not c.isascii())) for c in text) if kind == "c" else fsum(map(_advance, text))


def breakable(text: str, room: float, kind: str = "t") -> str:
    """Legible text, with breaks in each word that is wider than `room` ems: after its joints, or else anywhere."""

    def cut(word: str) -> str:
        if width(word, kind) <= room + 1e-6:
            return word
        if len(parts := _JOINT.split(word)) > 1:
            return BREAK.join(map(cut, parts))
        return "".join(BREAK * (at > 0 and unicodedata.category(c)[0] != "M") + c for at, c in enumerate(word))

    return re.sub(r"[^ \n]+", lambda word: cut(word[0]), legible(text))


class Fitted(NamedTuple):
    """The type's size and the gap between columns are in points. Each column has its share of the width that the gaps leave."""

    size: int
    gap: int
    shares: list[float]
    header: list[str]
    rows: list[list[str]]


def fitted(table: Table, points: float) -> Fitted:
    """To fill a line of this width: shrink the type, then wrap between words, and only then inside them."""
    needs = [
        _needs(heading, kind, [row[index] for row in table.rows])
        for index, (heading, kind) in enumerate(zip(table.header, table.kinds, strict=True))
    ]
    least, liked, most = ([need[index] for need in needs] for index in range(3))
    gap = 14 if points / len(needs) > 60 else 7
    points = max(points - gap * (len(needs) - 1), points / 4)
    size = next((size for size in _SIZES if fsum(liked) * size <= points), _SIZES[-1])
    room = points / size
    low, high = [0.0] * len(needs), least
    for wider in (liked, most, [room + end * room for end in most]):
        if fsum(high) < room:
            low, high = high, wider
    part = (room - fsum(low)) / (fsum(high) - fsum(low))
    widths = [start + part * (end - start) for start, end in zip(low, high, strict=True)]
    return Fitted(
        size,
        gap,
        [round(column / room, 4) for column in widths],
        [breakable(cell, column / 1.1) for cell, column in zip(table.header, widths, strict=True)],
        [list(map(breakable, row, widths, table.kinds)) for row in table.rows],
    )


def _needs(heading: str, kind: str, cells: list[str]) -> tuple[float, float, float]:
    """The widths at which no word is cut, at which the column reads well, and at which nothing wraps."""
    words = [width(word, kind) for cell in set(cells) for word in cell.split()]
    least = min(_LONGEST_WHOLE_WORD, max(1.0, *words, *(1.1 * width(word) for word in heading.split(" "))))
    longest = max((width(cell, kind) for cell in set(cells)), default=0.0)
    whole = longest if kind == "n" else max(words, default=0.0) if kind == "c" else 0.0
    liked = max(least, min(longest, _NARROWEST_PROSE), min(whole, _DIGEST))
    return least, liked, max(liked, min(longest, 60.0), 1.1 * width(heading))
