"""Markdown, CSV and LaTeX: users' text stays text."""

import csv
import io
import math
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from prespec_reports import numbers
from prespec_reports.document import Bullets, Card, Document, Fact, Facts, Listing, Paragraph, Section, Table
from prespec_reports.figures import Bar, Curve, forest, plot
from prespec_reports.latex import render_latex
from prespec_reports.markdown import render_markdown
from prespec_reports.spreadsheet import render_csv

FRAGMENTS = [
    *"\\`*_[]()<>&|~!#@$:.-+=\"' \n\t1aé",
    *["```", "~~~", "    ", "\n\n", "1. ", "1)", "---", "===", "\\|", "&amp;", "&#64;", "[!NOTE]", "[^1]", "[x]: y"],
    *["[a](b)", "![a](b)", "<b>", "</details>", "<!--", "https://a.org", "www.a.org", "a@b.org", "@octocat", "#123"],
    *["GH-12", ":smile:", ":+1:", "$x$", "$$", "0eed1f3", "**", "__", "a_b"],
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=7).map("".join).filter(str.strip)
GITHUB_ACTS_ON = re.compile(r"@\w|#\d|GH-\d|:[\w+-]+:|\$.*\$|://|www\.|\b(?=\d*[a-f])[0-9a-f]{7,40}\b", re.S)
LONG = "Donaudampfschifffahrt" * 5


def everywhere(text):
    blocks = [
        *(Paragraph(text, tone) for tone in ("plain", "lead", "warning", "aside")),
        Bullets([text, text]),
        Table(text, text, [text] * 3, "tnc", [[text] * 3] * 2, 1),
        forest(text, text, text, [Bar(text, 0, 1, 0.5, text, text), Bar(text, 0, 2, 1, text, text, False, (-1, 3))]),
        plot(text, text, text, text, [Curve(text, [(0, 1), (1, 2)])]),
        Section(text, [Listing([("string", text)])], folded=True),
    ]
    card, facts = Card(text, "undecided", text, text), Facts([Fact(text, text, text)])
    return Document(text, text, text, [card], facts, [Section(text, blocks)])


class Page(HTMLParser):
    """The elements that Markdown makes, its text, and the runs of text in which GitHub looks for more."""

    def __init__(self, markdown):
        super().__init__()
        self.elements, self.text, self.runs, self.in_code = [], "", [], False
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attributes):
        self.in_code |= tag == "code"
        self.elements += [tag] * (tag not in ("span", "br"))

    def handle_endtag(self, tag):
        self.in_code &= tag != "code"

    def handle_data(self, data):
        self.text += "".join(data.split())
        self.runs += [data] * (not self.in_code)


@settings(max_examples=400)
@given(TEXTS)
@example("1.\n2.")
@example("a\\|b`")
def test_no_text_changes_what_the_markdown_is(text):
    page, harmless = Page(render_markdown(everywhere(text))), Page(render_markdown(everywhere("Q")))
    assert page.elements == harmless.elements
    assert page.text == harmless.text.replace("Q", "".join(text.split()))
    assert [run for run in page.runs if GITHUB_ACTS_ON.search(run)] == []


def test_markdown_has_every_block():
    markdown = render_markdown(everywhere("Q"))
    assert Page(markdown).elements.count("table") == 3 and markdown.count("<details>") == 2
    assert "| **Q** | Q | 0.50 |  | Q |\n| Q | Q | 1.00 | −1.00 to 3.00 | Q |" in markdown
    assert "**Table 1. Q.** Q" in markdown and "```prespec\nQ\n```" in markdown


def test_control_characters_stay_out_of_the_markdown():
    assert not re.search("[\x00\x1b\r]", render_markdown(everywhere("a\x00b\x1b[2Jc\rd")))


def test_csv_has_unrounded_numbers_and_runs_nothing():
    rows = [
        ["=1+1", numbers.plain(-1.23456789e-7), numbers.interval(-math.inf, 2 / 3), numbers.count(12_000)],
        ['@a,"é"\n', numbers.percent(0.125), "not estimable", ""],
    ]
    data = render_csv(Table("T", "", ["+Name", "Risk", "Interval", "Rows"], "tnnn", rows))
    assert data.startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO(data.decode("utf-8-sig")))) == [
        ["'+Name", "Risk", "Interval", "Interval (lower)", "Interval (upper)", "Rows"],
        ["'=1+1", "-1.23456789e-07", "", "−∞", "0.6666666666666666", "12000"],
        ['\'@a,"é"\n', "0.125", "not estimable", "", "", ""],
    ]


def test_latex_has_no_command_of_the_users():
    text = r"\input{x} 5% $a_b^c$ & #1 ~ [2] − ∞ R² “q” τ ≤ a--b"
    source = render_latex(Table(text, text, [text, text], "tc", [[text, text]]))
    assert source.isascii() and r"\input" not in source
    assert r"\textbackslash{}input\{x\} 5\% \$a\_b\textasciicircum{}c\$ \& \#1" in source


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_fits_the_line(tmp_path):
    text = "".join(FRAGMENTS) + r" \end{longtable} %^{} − ∞ R² “q” τ Σ λ ≤ ± … – \ufffd"
    tables = [
        Table(text, text, ["[a]", "*b"], "tc", [[text, text], ["[1pt]", "0123456789abcdef" * 4], ["*", LONG]]),
        Table(LONG, "", ["Model", *["Worst regret"] * 9], "t" + "n" * 9, [[LONG, *["−1,234.5 to ∞"] * 9]] * 30),
    ]
    body = "".join(map(render_latex, tables))
    paper = rf"\documentclass{{article}}\usepackage{{array,booktabs,longtable}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert re.findall(rb"^(?:!|Overfull \\hbox).*", done.stdout, re.M) == [] and done.returncode == 0
