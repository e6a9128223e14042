"""The report in GitHub's Markdown.

GitHub looks for mentions, issues, commits, emoji, addresses and mathematics after it has undone backslashes. It looks
within one element at a time, so what would start one is put in a span of its own.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator

from prespec_reports import numbers
from prespec_reports.document import (
    Block,
    Bullets,
    Card,
    Document,
    Facts,
    Listing,
    Paragraph,
    Section,
    Table,
    heading,
    table,
)
from prespec_reports.figures import Bar, Forest, Plot
from prespec_reports.typesetting import legible

_TRIGGER = re.compile(r"([@#$]|:(?=\S)|(?<=www)\.|(?<=gh)-(?=\d)|[0-9a-f]{6}(?=[0-9a-f]))", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>&|~]|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_LIST = re.compile(r"^(?=[-+])|^\d+(?=[.)](?: |$))")


def render_markdown(document: Document) -> str:
    parts = [
        f"# {_text(document.title)}",
        _line(document.authors),
        _line(document.question or ""),
        *map(_card, document.cards),
        *_blocks([document.facts, *document.sections], 2),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _inert(text: str, escape: Callable[[str], str]) -> str:
    pieces = _TRIGGER.split(legible(text).strip())
    joined = "".join(f"<span>{piece}</span>" if index % 2 else escape(piece) for index, piece in enumerate(pieces))
    return joined.replace("\n", "<br>")


def _text(text: str) -> str:
    return _inert(text, lambda piece: _MARKUP.sub(r"\\\g<0>", piece))


def _line(text: str) -> str:
    """Text that may begin a line."""
    return _OPENS_A_LIST.sub(r"\g<0>\\", _text(text), count=1)


def _bold(text: str) -> str:
    return f"**{shown}**" if (shown := _text(text)) else ""


def _code(text: str) -> str:
    text = legible(text).strip()
    return f"<code>{_text(text)}</code>" if re.search(r"[`|\n]", text) else text and f"`{text}`"


def _joined(*parts: str, by: str = " ") -> str:
    return by.join(filter(None, parts))


def _card(card: Card) -> str:
    lines = (
        _joined(_bold((card.verdict or "finding").upper()), _text(card.name)),
        _joined(_bold(card.sentence), _text(card.detail)),
    )
    return "> " + _joined(*lines, by="<br>")


def _blocks(blocks: Iterable[Block], level: int) -> Iterator[str]:
    for block in blocks:
        match block:
            case Paragraph(text, "warning"):
                yield f"> **Warning.** {_text(text)}"
            case Paragraph(text, tone):
                yield _bold(text) if tone == "lead" else _line(text)
            case Bullets(items):
                yield "\n".join(f"- {_line(item)}" for item in items)
            case Facts(facts):
                yield "\n".join(
                    f"- {_bold(term)}<br>{_joined(_text(text), _code(code))}" for term, text, code, _ in facts
                )
            case Listing(pieces):
                source = legible("".join(text for _, text in pieces)).rstrip("\n")
                fence = "``" + max(re.findall("`+", source), key=len, default="`") + "`" * ("`" in source)
                yield f"{fence}prespec\n{source}\n{fence}"
            case Table():
                yield from (_caption(block), _grid(block))
            case Forest():
                yield from (_caption(block), _forest(block))
            case Plot():
                yield _caption(block)
                yield from _folded(f"{block.y.label} against {block.x.label}", [_points(block)])
            case Section(title, parts, folded=True):
                yield from _folded(title, _blocks(parts, level + 1))
            case Section(title, parts):
                yield f"{'#' * min(level, 6)} {_text(title)}"
                yield from _blocks(parts, level + 1)


def _folded(summary: str, parts: Iterable[str]) -> list[str]:
    return [f"<details>\n<summary>{_inert(summary, html.escape)}</summary>", *parts, "</details>"]


def _caption(exhibit: Table | Forest | Plot) -> str:
    return _joined(_bold(heading(exhibit)), _text(exhibit.caption))


def _grid(grid: Table, strong: Iterable[int] = ()) -> str:
    """The rows numbered in `strong` begin in bold."""
    if not grid.header:
        return ""
    rows = [
        [_code(cell) if kind == "c" else _text(cell) for cell, kind in zip(row, grid.kinds, strict=True)]
        for row in grid.rows
    ]
    for index in strong:
        rows[index][0] = _bold(grid.rows[index][0])
    rule = ["--:" if kind == "n" else ":--" for kind in grid.kinds]
    return "\n".join(f"| {' | '.join(row)} |" for row in (map(_text, grid.header), rule, *rows))


def _forest(figure: Forest) -> str:
    columns = [("", "t"), (figure.axis.label, "n"), ("Point", "n"), ("Wider interval", "n"), ("", "t")]
    rows = [
        [bar.label, bar.text, _point(bar), numbers.interval(*bar.behind) if bar.behind else "", bar.note]
        for bar in figure.bars
    ]
    strong = [index for index, bar in enumerate(figure.bars) if bar.strong]
    return _grid(table("", "", columns, rows), strong if len(strong) < len(rows) else ())


def _point(bar: Bar) -> str:
    """A point at an end is already in the bar's text."""
    if bar.point is None or bar.point in (bar.lower, bar.upper):
        return ""
    return numbers.beside(bar.point, bar.lower, bar.upper)


def _points(figure: Plot) -> str:
    rows = [[curve.label, numbers.plain(x), numbers.plain(y)] for curve in figure.curves for x, y in curve.points]
    return _grid(table("", "", [("", "t"), (figure.x.label, "n"), (figure.y.label, "n")], rows))
