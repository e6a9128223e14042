import math
from fractions import Fraction
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from awkward import SHOWN_MARKUP, hostile
from prespec.reporting import document
from prespec_reports import numbers
from prespec_reports.document import Document, Facts, Section, table
from prespec_reports.figures import axis
from prespec_reports.html import render_html
from prespec_runtime.results.compare import Bounded
from prespec_runtime.results.study import Results

FLOATS = st.floats(-1e100, 1e100)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_markup_stays_text_and_nothing_is_fetched(tmp_path):
    outcome = hostile(tmp_path)
    page = Page(outcome.html())
    assert "script" not in page.tags and [link for link in page.links if link[0] != "#"] == ["data:,"]
    assert all(f"{place} {SHOWN_MARKUP}" in page.text for place in ("title", "reason", "key"))
    assert "remaining rows only" in page.text
    assert "\x1b" not in outcome.summary()


def test_the_report_can_be_made_again_from_results_json(tmp_path):
    outcome = hostile(tmp_path)
    assert render_html(document(Results.from_json(outcome.results.to_json()))) == outcome.html()


@given(FLOATS, FLOATS)
def test_a_printed_interval_is_never_narrower_and_keeps_its_signs(a, b):
    ends = sorted([a, b])
    low, high = (
        Fraction(text.replace("−", "-").replace(",", ""))
        for text in numbers.ends(Bounded(lower=ends[0], upper=ends[1]))
    )
    assert low <= Fraction(repr(ends[0])) and Fraction(repr(ends[1])) <= high
    assert (low > 0, high < 0) == (ends[0] > 0, ends[1] < 0)


def test_a_table_with_no_columns_keeps_its_heading():
    section = Section("Part", [table("Empty", "", [("A", "t")], [[""]])])
    page = Page(render_html(Document("Title", "", None, [], Facts([]), [section])))
    assert "Empty" in page.text and "table" not in page.tags


def test_a_range_that_is_ruled_out_is_never_wider():
    assert numbers.inward(-1.2389, 4.5678) == "−1.23 to 4.56"


def test_a_half_width_is_printed_on_its_own_side_of_the_target():
    assert [numbers.against(value, 0.1005) for value in (0.10021, 0.1005, 0.10051)] == ["0.1003", "0.1005", "0.101"]


def test_numbers():
    assert numbers.interval(-1234.5, math.inf) == "−1,240 to ∞"
    assert (
        numbers.bounds(Bounded(lower=0.09999999999999999, upper=0.34, exact_lower="1/10", exact_upper="1/3"))
        == "0.100 to 0.334"
    )
    assert numbers.confidence(0.05 / 3) == "98.33%"


@given(st.lists(FLOATS, min_size=1, max_size=4))
def test_an_axis_holds_its_values_and_has_a_tick(values):
    drawn = axis("", [*values, math.inf])
    assert drawn.ticks and all(0 < drawn.at(value) < 100 for value in values)
