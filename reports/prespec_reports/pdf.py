"""The report as a tagged PDF. The template gets the document as JSON, so no text of it is ever read as markup."""

import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from prespec_compiler.diagnostics import Code, refusal
from prespec_reports.document import (
    Block,
    Bullets,
    Document,
    Facts,
    Listed,
    Listing,
    Paragraph,
    Section,
    Table,
    heading,
)
from prespec_reports.figures import Axis, Bar, Forest, Plot, described
from prespec_reports.typesetting import breakable, fitted, legible, width

_TEMPLATE = Path(__file__).with_name("templates") / "report.typ"
_LINE = 470
"""The width of the text, in points."""
_LONGEST_WORD, _LONGEST_IN_HEADINGS = 34, 19
"""In ems. A word that is longer may be cut at the end of a line."""
_LONGEST_FOOTER = 45
_LABEL, _VALUE = 17.0, 13.0
"""The most ems that a forest's two columns of text take."""

Record = dict[str, Any]


class Typeset(NamedTuple):
    data: bytes
    system_fonts: bool
    """Whether it has characters that typst's own fonts lack, so that its bytes depend on this computer's."""


def render_pdf(document: Document) -> Typeset:
    import typst

    inputs = {"document": json.dumps(_document(document))}
    for system_fonts in (False, True):
        try:
            # Under PDF/UA, a character that no font has is an error and not a blank.
            data = typst.compile(
                _TEMPLATE.read_bytes(),
                ignore_system_fonts=not system_fonts,
                sys_inputs=inputs,
                pdf_standards=["ua-1"],
            )
        except typst.TypstError as error:
            reason = error.message
        else:
            return Typeset(data, system_fonts)
    if lacking := re.search(r'the text `"(.*?)"` could not be displayed', reason):
        message = f"no font on this computer has “{lacking[1]}”, which the PDF would show"
        raise refusal(Code.FILE, message, "Install a font for that script, such as Noto, or do without report.pdf.")
    raise refusal(Code.FILE, f"typst cannot draw the PDF: {reason}", "Upgrade typst, or do without report.pdf.")


def _text(text: str, kind: str = "t") -> str:
    return breakable(text, _LONGEST_WORD, kind)


def _document(document: Document) -> Record:
    title = footer = " ".join(legible(document.title).split()) or "prespec"
    if width(title) > _LONGEST_FOOTER:
        footer = title[:_LONGEST_FOOTER] + "…"
    cards = [
        {
            "verdict": card.verdict or "finding",
            **{key: _text(getattr(card, key)) for key in ("name", "sentence", "detail")},
        }
        for card in document.cards
    ]
    return {
        "line": _LINE,
        "name": title,
        "footer": footer,
        "title": breakable(title, _LONGEST_IN_HEADINGS),
        "authors": _text(document.authors),
        "question": _text(document.question or ""),
        "cards": cards,
        "blocks": [_block(document.facts), *map(_block, document.sections)],
    }


def _block(block: Block) -> Record:
    record: Record = {"kind": type(block).__name__}
    if isinstance(block, Table | Forest | Plot):
        record |= {"heading": _text(heading(block)), "caption": _text(block.caption)}
    match block:
        case Paragraph(text, tone):
            return record | {"text": _text(text), "tone": tone}
        case Bullets(items):
            return record | {"items": list(map(_text, items))}
        case Facts(facts):
            return record | {
                "items": [(breakable(term, 9), _text(text), _text(code, "c")) for term, text, code, _ in facts]
            }
        case Listing(pieces):
            return record | {"lines": _lines(pieces)}
        case Table():
            return record | {"kinds": block.kinds} | (fitted(block, _LINE)._asdict() if block.header else {})
        case Forest():
            return record | _forest(block)
        case Plot():
            return record | _plot(block)
        case Section(title, blocks, folded):
            title = breakable(title, _LONGEST_IN_HEADINGS) if title.strip() else "–"
            return record | {"title": title, "blocks": list(map(_block, blocks)), "folded": folded}


def _lines(pieces: Listed) -> list[Listed]:
    lines: list[Listed] = [[]]
    for role, text in pieces:
        first, *others = _text(text, "c").split("\n")
        lines[-1].append((role, first))
        lines += [[(role, other)] for other in others]
    return lines if any(text for _, text in lines[-1]) else lines[:-1]


def _axis(axis: Axis) -> Record:
    return {"label": breakable(axis.label, 10), "ticks": [(axis.at(value), text) for value, text in axis.ticks]}


def _span(axis: Axis, lower: float, upper: float) -> list[tuple[float, bool]]:
    """Each end's position, and whether it is unbounded."""
    return [(axis.at(end), math.isinf(end)) for end in (lower, upper)]


def _forest(figure: Forest) -> Record:
    axis, bars = figure.axis, figure.bars
    label = min(_LABEL, max((width(bar.label) for bar in bars), default=0.0))
    value = min(_VALUE, max((width(bar.text) + 0.75 * width(bar.note) for bar in bars), default=0.0))

    def row(bar: Bar) -> Record:
        return {
            "label": breakable(bar.label, label),
            "text": breakable(bar.text, value),
            "note": breakable(bar.note, value),
            "strong": bar.strong,
            "span": _span(axis, bar.lower, bar.upper),
            "behind": bar.behind and _span(axis, *bar.behind),
            "point": None if bar.point is None else axis.at(bar.point),
        }

    return {
        "axis": _axis(axis),
        "reference": None if figure.reference is None else axis.at(figure.reference),
        "widths": (round(label, 2), round(value, 2)),
        "bars": list(map(row, bars)),
    }


def _plot(figure: Plot) -> Record:
    curves = [
        {
            "label": _text(curve.label),
            "dots": curve.dots,
            "points": [(figure.x.at(x), figure.y.at(y)) for x, y in curve.points],
        }
        for curve in figure.curves
    ]
    return {"x": _axis(figure.x), "y": _axis(figure.y), "curves": curves, "alt": legible(described(figure))}
