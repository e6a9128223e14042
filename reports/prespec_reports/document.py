"""The report as plain blocks, before any format. Every string in it is text, never markup."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from prespec_reports.figures import Forest, Plot

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
Tone = Literal["plain", "lead", "warning", "aside"]
Listed = list[tuple[str, str]]
"""A spec's text in pieces, each (role, text). The roles are those of `prespec_grammar.highlight`."""


class Paragraph(NamedTuple):
    text: str
    tone: Tone = "plain"


class Bullets(NamedTuple):
    items: list[str]


class Fact(NamedTuple):
    """A short question with its answer, and perhaps a command to type. `brief` stands for it on a small screen."""

    term: str
    text: str
    code: str = ""
    brief: str = ""


class Facts(NamedTuple):
    items: list[Fact]


class Listing(NamedTuple):
    pieces: Listed


class Table(NamedTuple):
    """`kinds` has a letter for each column: t for text, n for a number, c for code.

    A cell that shows a number or an interval is a `numbers.Shown`, which keeps the unrounded values.
    """

    title: str
    caption: str
    header: list[str]
    kinds: str
    rows: list[list[str]]
    number: int = 0


class Section(NamedTuple):
    """A folded section is one that a reader opens at need."""

    title: str
    blocks: list["Block"]
    folded: bool = False


Block = Paragraph | Bullets | Facts | Listing | Table | Forest | Plot | Section


class Card(NamedTuple):
    """A claim's verdict or, with no verdict, an analysis's headline."""

    name: str
    verdict: str | None
    sentence: str
    detail: str


class Document(NamedTuple):
    """The first screen is the title, the question, the cards and the facts."""

    title: str
    authors: str
    question: str | None
    cards: list[Card]
    facts: Facts
    sections: list[Section]


def table(title: str, caption: str, columns: list[tuple[str, str]], rows: list[list[str]]) -> Table:
    """From (heading, kind) pairs. A column that is empty in every row is left out."""
    kept = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    return Table(
        title,
        caption,
        [columns[index][0] for index in kept],
        "".join(columns[index][1] for index in kept),
        [[row[index] for index in kept] for row in rows],
    )


def heading(exhibit: Table | Forest | Plot) -> str:
    return f"{'Table' if isinstance(exhibit, Table) else 'Figure'} {exhibit.number}. {exhibit.title}."


def numbered(sections: list[Section]) -> list[Section]:
    """Tables and figures are each counted from 1, in reading order."""
    counts = {True: 0, False: 0}

    def visit(block: Block) -> Block:
        if isinstance(block, Section):
            return block._replace(blocks=[visit(part) for part in block.blocks])
        if isinstance(block, Table | Forest | Plot):
            counts[isinstance(block, Table)] += 1
            return block._replace(number=counts[isinstance(block, Table)])
        return block

    return [section._replace(blocks=[visit(block) for block in section.blocks]) for section in sections]


def walk(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from walk(block.blocks)


def without_controls(part: Any) -> Any:
    """A text or a document, with a mark for each control character but the tab and the line feed.

    Some would command a terminal that shows the file, and others turn the text after them around, numbers included.
    """
    if isinstance(part, str):
        return _CONTROL.sub("\ufffd", part) if _CONTROL.search(part) else part
    if isinstance(part, list | tuple):
        return getattr(part, "_make", type(part))(map(without_controls, part))
    return part
