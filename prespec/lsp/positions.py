"""Translate between the client's positions and offsets into the text that the parser reads.

The client counts code units in its own text, and ends lines at LF, CR and CRLF alone. The parser's text has no byte
order mark, is in NFC, and ends lines with LF.
"""

import re
from bisect import bisect_right
from typing import NamedTuple

from lsprotocol import types

from prespec_grammar.parser import normalised
from prespec_grammar.syntax import Span

BOM = "\ufeff"

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
# An ASCII character never combines with the one before it, so each of these is normalised by itself.
_CHANGEABLE = re.compile(r"\r\n|[\0-\x7f]?[^\0-\x7f]+")


class _Change(NamedTuple):
    """A stretch of the client's text, and what the parser has in its place."""

    client: Span
    parser: Span


class Positions:
    def __init__(self, text: str, encoding: str) -> None:
        self._text = text
        self._codec, self._unit = _CODECS[encoding]
        breaks = [found.span() for found in re.finditer(r"\r\n?|\n", text)]
        self._starts = [0, *(end for _, end in breaks)]
        self._ends = [*(start for start, _ in breaks), len(text)]
        lost = int(text.startswith(BOM))
        self._changes = [_Change((lost, lost), (0, 0))]
        for found in () if text.isascii() and "\r" not in text else _CHANGEABLE.finditer(text, lost):
            if (normal := normalised(found[0])) != found[0]:
                start = found.start() - lost
                self._changes.append(_Change(found.span(), (start, start + len(normal))))
                lost += len(found[0]) - len(normal)

    def offset(self, position: types.Position) -> int:
        index = max(self._index(position), self._changes[0].client[0])
        client, parser = self._changes[bisect_right(self._changes, index, key=lambda change: change.client[0]) - 1]
        if index >= client[1]:
            return parser[1] + index - client[1]
        return min(parser[0] + len(normalised(self._text[client[0] : index])), parser[1])

    def range(self, span: Span) -> types.Range:
        """It holds the whole of a character that the parser has in parts."""
        start, end = self._client_index(span[0], False), self._client_index(span[1], span[0] < span[1])
        return types.Range(self._position(start), self._position(end))

    def everything(self) -> types.Range:
        return types.Range(types.Position(0, 0), self._position(len(self._text)))

    def _client_index(self, offset: int, round_up: bool) -> int:
        client, parser = self._changes[bisect_right(self._changes, offset, key=lambda change: change.parser[0]) - 1]
        if offset >= parser[1]:
            return client[1] + offset - parser[1]

        def reached(end: int) -> int:
            return parser[0] + len(normalised(self._text[client[0] : end]))

        index = client[0] + bisect_right(range(client[0], client[1] + 1), offset, key=reached) - 1
        return index + (round_up and reached(index) < offset)

    def _index(self, position: types.Position) -> int:
        """A position beyond its line is the line's end, and one inside a character is that character's start."""
        if position.line >= len(self._starts):
            return len(self._text)
        start = self._starts[position.line]
        ends = range(start, self._ends[position.line] + 1)
        return ends[bisect_right(ends, position.character, key=lambda end: self._units(start, end)) - 1]

    def _position(self, index: int) -> types.Position:
        line = bisect_right(self._starts, index) - 1
        return types.Position(line, self._units(self._starts[line], index))

    def _units(self, start: int, end: int) -> int:
        return len(self._text[start:end].encode(self._codec, "surrogatepass")) // self._unit
