"""Cut a spec into logical lines and block braces.

A line goes on inside brackets, after a comma and before `because "`.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from prespec_grammar.syntax import Span

MAX_DEPTH = 200

_PIECE = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|`[^`\n]*`?|#[^\n]*|\w+|\S|\n')
_BECAUSE = re.compile(r'(?:\s|#[^\n]*+)*+because\s*"')
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Line(NamedTuple):
    kind: Literal["line", "{", "}", "bracket", "depth"]
    span: Span
    culprit: Span = (0, 0)
    """For `bracket` and `depth`, the bracket at fault."""


def logical_lines(source: str) -> Iterator[Line]:
    position = 0
    while piece := _PIECE.search(source, position):
        if piece[0][0] in "#\n":
            position = piece.end()
            continue
        if piece[0] in ("{", "}"):
            line = Line("{" if piece[0] == "{" else "}", piece.span())
        else:
            line = _line_from(source, piece.start())
        position = line.span[1]
        yield line


def comments(source: str) -> list[str]:
    """Every comment, in order, without the spaces that end it."""
    return [piece.rstrip(" \t") for piece in _PIECE.findall(source) if piece[0] == "#"]


def piece_at(source: str, offset: int) -> Span:
    """The word, text or comment that touches this offset. Without one, the span is empty."""
    for piece in _PIECE.finditer(source, source.rfind("\n", 0, offset) + 1):
        if piece.start() > offset:
            break
        if piece.end() >= offset and re.match(r'[\w"`#]', piece[0]):
            return piece.span()
    return offset, offset


def _line_from(source: str, start: int) -> Line:
    opened: list[re.Match[str]] = []
    previous, end = "", start
    for piece in _PIECE.finditer(source, start):
        text = piece[0]
        if text[0] == "#":
            continue
        if text == "\n":
            if opened or previous in (",", "\n"):
                continue
            if not _BECAUSE.match(source, piece.end()):
                break
            previous = "\n"
            continue
        if text in ("(", "[") or (text == "{" and previous == "in"):
            opened.append(piece)
            if len(opened) > MAX_DEPTH:
                return _abandoned("depth", source, start, piece)
        elif opened and text == _CLOSERS[opened[-1][0]]:
            opened.pop()
        elif text in ("{", "}") or (opened and text in (")", "]")):
            break
        previous, end = text, piece.end()
    return _abandoned("bracket", source, start, opened[-1]) if opened else Line("line", (start, end))


def _abandoned(kind: Literal["bracket", "depth"], source: str, start: int, bracket: re.Match[str]) -> Line:
    """Give up at the end of the bracket's own line, so that the lines below are still read."""
    end = source.find("\n", bracket.end())
    return Line(kind, (start, len(source) if end < 0 else end), bracket.span())
