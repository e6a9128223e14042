"""The PDF, read back with pypdf."""

import io
import math
from itertools import combinations

import pytest
from pypdf import PdfReader

from prespec_compiler.diagnostics import PrespecError
from prespec_reports import numbers
from prespec_reports.document import Bullets, Card, Document, Fact, Facts, Listing, Paragraph, Section, Table, numbered
from prespec_reports.figures import Bar, Curve, forest, plot
from prespec_reports.pdf import render_pdf

DIGEST = "0123456789abcdef" * 4
LONG = "a_very_long_name_of_a_WIDE_model_" * 3
MARGINS = 62, 533


def report(*blocks, title="A title"):
    cards = [Card("first", "supported", "It is shown.", "Clearly."), Card(LONG, None, "Perhaps.", "More rows.")]
    facts = Facts([Fact("Registered?", "Yes.", f"prespec verify {DIGEST}")])
    return Document(title, "A. Author", "Why?", cards, facts, numbered([Section("Findings", list(blocks))]))


def crowded():
    ends = [(-math.inf, 1), (0, math.inf), (-math.inf, math.inf), *((n / 20 - 1, n / 9) for n in range(37))]
    bars = [
        Bar(
            LONG[: 9 * n % 99 + 1],
            low,
            high,
            None if n < 3 else low + 0.4,
            numbers.interval(low, high),
            "undecided" * (n % 2),
        )
        for n, (low, high) in enumerate(ends)
    ]
    bars[4:6] = bars[4]._replace(strong=False, behind=(-2, math.inf)), bars[5]._replace(behind=(-1.5, 2))
    curves = [Curve(f"Curve {n}", [(x, 1e4 * x * n) for x in range(5)], dots=n == 3) for n in range(4)]
    pairs = [[f"model{a}", f"model{b}", numbers.interval(-a / 7, b / 3)] for a, b in combinations(range(50), 2)]
    return report(
        Table("Wide", "", [LONG, *["Worst regret"] * 9], "t" + "n" * 9, [[LONG, *["−1,234.567 to 2,345.678"] * 9]] * 3),
        Table("Digests", "", ["Of", "SHA-256"], "tc", [[LONG, DIGEST], ["plan", DIGEST]]),
        forest("Subgroups", "A caption.", "Difference in risk", bars),
        plot("Curves", "", "Periods", "Half-width", curves),
        Section(
            LONG, [Listing([("keyword", "study"), ("", f" {{\n  {LONG} {LONG}\n\n}}\n")]), Bullets([LONG * 2])], True
        ),
        Table("Reasons", "", ["Statement", "Reason"], "ct", [["noise", "word " * 3000 + "finis"]]),
        Table("Pairs", "", ["First", "Second", "Difference"], "ttn", pairs),
        title=LONG,
    )


def pages(document):
    return PdfReader(io.BytesIO(render_pdf(document).data)).pages


def test_a_crowded_report_loses_nothing_and_stays_inside_its_margins():
    places, texts = [], []

    def visit(text, matrix, text_matrix, *_):
        if text.strip():
            places.append((matrix[4] + text_matrix[4] * matrix[0], matrix[5] + text_matrix[5] * matrix[3]))

    for page in pages(crowded()):
        texts.append(page.extract_text(visitor_text=visit))
    assert all(MARGINS[0] <= x <= MARGINS[1] and 30 < y < 800 for x, y in places)
    assert not any(LONG in text for text in texts), "a name that is wider than the page was not cut"
    whole = "".join("".join(texts).split())
    assert whole.count(DIGEST) == 3 and "finis" in whole and "model48model49" in whole and "\u200b" not in whole
    assert "Second" in texts[-1] and f"{len(texts)} / {len(texts)}" in texts[-1]


def test_text_is_never_markup():
    text = '#panic("x") *b* _i_ $x$ @ref <l> `r` // c \\ "q" a--b ~'
    shown = pages(report(Paragraph(text), Table(text, "", [text], "c", [[text]]), title=text))[0].extract_text()
    assert "".join(shown.split()).count("".join(text.split())) >= 5


def test_it_is_tagged_undated_and_the_same_each_time():
    typeset = render_pdf(report(Paragraph("− ∞ ² “τ” a\x07b")))
    reader = PdfReader(io.BytesIO(typeset.data))
    assert typeset == render_pdf(report(Paragraph("− ∞ ² “τ” a\x07b"))) and not typeset.system_fonts
    assert "/StructTreeRoot" in reader.root_object and reader.metadata.title == "A title"
    assert reader.metadata.creation_date is None


def test_empty_parts_draw():
    blocks = Table("None", "", [], "", []), Bullets([]), Listing([]), forest("F", "", "", []), plot("P", "", "", "", [])
    empty = Document("", "", None, [], Facts([]), [Section("", [*blocks, Paragraph("end")])])
    assert "end" in pages(empty)[0].extract_text()


def test_a_character_that_no_font_has_is_refused():
    with pytest.raises(PrespecError, match="no font on this computer has"):
        render_pdf(report(Paragraph("\U000dfff0")))
