"""Where the cursor stands: its word, its block, and what the grammar and the statement table expect there."""

from collections.abc import Sequence
from typing import NamedTuple

from lsprotocol import types

from prespec.lsp.document import Document
from prespec.lsp.templates import Part, expected_parts
from prespec_compiler.syntax_faults import intended_keyword
from prespec_grammar.lines import logical_lines, piece_at
from prespec_grammar.parser import Opening, opening
from prespec_grammar.syntax import Block, Broken, Span, Statement


class Cursor(NamedTuple):
    offset: int
    word: Span
    """The name or keyword that the cursor touches. It may be empty."""
    line_start: int
    """Of the logical line."""
    block: Block | None
    kind: str
    """The block's, or `top`."""
    neighbours: Sequence[Statement | Broken]
    """The block's lines or, outside the blocks, the headers."""
    before: Opening
    """The line up to the word."""
    expected: list[Part]


def cursor_at(document: Document, position: types.Position) -> Cursor | None:
    """None in a comment or a text, and after a fault in the same statement."""
    spec, offset = document.survey.spec, document.positions.offset(position)
    word = piece_at(spec.source, offset)
    if document.is_oversized or document.excerpt(word).startswith(("#", '"')):
        return None
    block = next((one for one in spec.blocks if one.inside and one.inside[0] <= word[0] <= one.inside[1]), None)
    start = _line_start(spec.source, block.inside[0] if block and block.inside else 0, word[0])
    before = opening(spec.source[start : word[0]], block.header if block else None)
    if before is None:
        return None
    kind, neighbours = _kind(block), block.body if block else [one.header for one in spec.blocks]
    return Cursor(offset, word, start, block, kind, neighbours, before, expected_parts(kind, before.tokens))


def _kind(block: Block | None) -> str:
    if block is None:
        return "top"
    return block.header.form if isinstance(block.header, Statement) else intended_keyword(block.header, "top")


def _line_start(source: str, first: int, offset: int) -> int:
    """Where the logical line would start if a letter were typed at this offset."""
    lines = logical_lines(f"{source[first:offset]}x{source[offset:]}")
    return next((first + line.span[0] for line in lines if first + line.span[1] > offset), offset)
