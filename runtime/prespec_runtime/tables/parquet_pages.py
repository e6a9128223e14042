"""Check a Parquet file's page headers, which polars trusts: a damaged count makes it ask for memory until it aborts.

polars also ignores a page's checksum. The numbers of the fields are those of the format's `parquet.thrift`.
"""

import mmap
import zlib
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

_DATA, _DICTIONARY, _DATA_V2 = 5, 7, 8


class Version(NamedTuple):
    """A file as it is now. What was found of it is remembered."""

    path: Path
    stamp: tuple[int, int]


class _Chunk(NamedTuple):
    first_row: int
    rows: int
    values: int
    offset: int


@lru_cache(maxsize=2**13)
def require_sound_pages(file: Version, column: str, start: int, stop: int) -> None:
    """Of the row groups that hold these rows. Damage is a ValueError."""
    try:
        with _mapped(file) as content:
            for chunk in _chunks(file)[column]:
                if chunk.first_row < stop and start < chunk.first_row + chunk.rows:
                    _walk(content, chunk)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise ValueError(f"A page of the column `{column}` is damaged.") from None


def _mapped(file: Version) -> mmap.mmap:
    with file.path.open("rb") as raw:
        return mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)


@lru_cache(maxsize=16)
def _chunks(file: Version) -> dict[str, list[_Chunk]]:
    with _mapped(file) as content:
        footer = content[-8 - int.from_bytes(content[-8:-4], "little") : -8]
    chunks, first_row = defaultdict(list), 0
    for group in _struct(footer, 0)[0][4]:
        for about in (column[3] for column in group[1]):
            offset = min(filter(None, (about[9], about.get(11))), default=0)
            chunks[about[3][0].decode()].append(_Chunk(first_row, group[3], about[5], offset))
        first_row += group[3]
    return chunks


def _walk(content: mmap.mmap, chunk: _Chunk) -> None:
    at, left = chunk.offset, chunk.values
    while left:
        header, at = _struct(content, at)
        unpacked, size = header[2], header[3]
        values = header.get(_DATA, header.get(_DATA_V2, {1: 0}))[1]
        words = header.get(_DICTIONARY, {1: 0})[1]
        if not (0 <= values <= left and 0 <= words <= 8 * unpacked + 1 and 0 <= size <= len(content) - at):
            raise ValueError
        if 4 in header and header[4] % 2**32 != zlib.crc32(content[at : at + size]):
            raise ValueError
        at, left = at + size, left - values


def _struct(content: bytes | mmap.mmap, at: int) -> tuple[dict[int, Any], int]:
    """In Thrift's compact protocol: the fields by their numbers, and where it ends."""
    fields, number = {}, 0
    while head := content[at]:
        number, at = (number + (head >> 4), at + 1) if head >> 4 else _value(content, at + 1, 4)
        fields[number], at = (head & 15 == 1, at) if head & 15 in (1, 2) else _value(content, at, head & 15)
    return fields, at + 1


def _value(content: bytes | mmap.mmap, at: int, kind: int) -> tuple[Any, int]:
    match kind:
        case 4 | 5 | 6:
            zigzag, at = _varint(content, at)
            return (zigzag >> 1) ^ -(zigzag & 1), at
        case 12:
            return _struct(content, at)
        case 1 | 2 | 3 | 7 | 8:
            size, at = _varint(content, at) if kind == 8 else (8 if kind == 7 else 1, at)
            return content[at : at + size], at + size
        case 9 | 10:
            head, items = content[at], list[Any]()
            count, at = _varint(content, at + 1) if head >> 4 == 15 else (head >> 4, at + 1)
            while len(items) < count and at < len(content):
                item, at = _value(content, at, head & 15)
                items.append(item)
            return items, at
    raise ValueError


def _varint(content: bytes | mmap.mmap, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := content[at]) > 127 and shift < 63:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
