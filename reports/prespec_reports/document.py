"""The report as plain blocks, before any format. Every string in it is text, never markup."""

from typing import Literal, NamedTuple

from prespec_reports.figures import Forest, Plot

Tone = Literal["plain", "lead", "warning", "aside"]


class Paragraph(NamedTuple):
    text: str
    tone: Tone = "plain"


class Bullets(NamedTuple):
    items: list[str]


class Table(NamedTuple):
    """`kinds` has a letter for each column: t for text, n for a number, c for code."""

    caption: str
    header: list[str]
    kinds: str
    rows: list[list[str]]


class Section(NamedTuple):
    title: str
    blocks: list["Block"]
    folded: bool = False


Block = Paragraph | Bullets | Table | Forest | Plot | Section


class Card(NamedTuple):
    """A claim's verdict or, with no verdict, an analysis's headline."""

    name: str
    verdict: str | None
    sentence: str
    detail: str


class Document(NamedTuple):
    title: str
    authors: str
    question: str | None
    cards: list[Card]
    standing: str
    sections: list[Section]


def table(caption: str, columns: list[tuple[str, str]], rows: list[list[str]]) -> Table:
    """From (heading, kind) pairs. A column that is empty in every row is left out."""
    kept = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    return Table(
        caption,
        [columns[index][0] for index in kept],
        "".join(columns[index][1] for index in kept),
        [[row[index] for index in kept] for row in rows],
    )
