"""The page as headless Chromium lays it out."""

import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import awkward
import prespec
from prespec.reporting import document
from prespec_reports.html import render_html
from prespec_runtime.results.study import Results

ROOT = Path(__file__).parents[2]
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the layout is not tested: chromium is not on PATH")

STUDIES = {
    **{path.stem: lambda _, path=path: prespec.load(path).run() for path in sorted(ROOT.glob("specs/*/*.prespec"))},
    "hostile": awkward.hostile,
    "2 models, 40 subgroups": lambda _: awkward.models(2, groups=40),
    "50 models": lambda _: awkward.models(50),
    "long names": lambda _: awkward.models(4, awkward.LONG + "{}"),
    "huge risks": lambda _: awkward.models(3, scale=1.2e4),
    "tiny risks": lambda _: awkward.models(3, scale=3e-3),
    "40 slopes": lambda _: awkward.slopes(40),
    "far from zero": lambda _: awkward.slopes(0, offset=1e5, scale=100),
    "unbounded": lambda _: awkward.unbounded(),
}

# Boxes and lines of text that leave the window, and boxes whose content does not fit in them.
OVERFLOWS = """() => [...document.querySelectorAll('body *')].filter(one => {
  const box = one.getBoundingClientRect(), text = !one.closest('svg') && !one.querySelector('svg');
  return box.right > innerWidth + 1 || box.left < -1 || (text && one.clientWidth && one.scrollWidth > one.clientWidth + 1);
}).map(one => one.outerHTML.slice(0, 120))"""

# Pairs of labels in one figure whose letters share space.
OVERLAPS = """() => [...document.querySelectorAll('figure')].flatMap(figure => {
  const walker = document.createTreeWalker(figure, NodeFilter.SHOW_TEXT), lines = [], found = [];
  while (walker.nextNode()) {
    const node = walker.currentNode, range = document.createRange();
    range.selectNodeContents(node);
    if (node.data.trim()) for (const box of range.getClientRects()) lines.push([node, box]);
  }
  lines.forEach(([a, x], at) => lines.slice(at + 1).forEach(([b, y]) => {
    const across = Math.min(x.right, y.right) - Math.max(x.left, y.left);
    const down = Math.min(x.bottom, y.bottom) - Math.max(x.top, y.top);
    if (a !== b && across > 0.5 && down > 2) found.push([a.data, b.data]);
  }));
  return found;
})"""

# Each colour of text, with the colour behind it.
COLOURS = """() => [...new Set([...document.querySelectorAll('body *')].filter(one => one.textContent.trim()).map(one => {
  let back = one;
  while (getComputedStyle(back).backgroundColor === 'rgba(0, 0, 0, 0)') back = back.parentElement;
  return getComputedStyle(one)[one.tagName === 'text' ? 'fill' : 'color'] + ' on ' + getComputedStyle(back).backgroundColor;
}))]"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report from a file. At the end, it must have asked for nothing else and run nothing."""
    page, events, file = browser.new_page(), [], tmp_path / "report.html"
    page.on("request", lambda request: events.append(request.url))
    page.on("dialog", lambda dialog: events.append(dialog.message))
    page.on("console", lambda message: events.append(message.text))

    def show(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        return page

    yield show
    page.close()
    assert events == [file.as_uri()]


def assert_laid_out(page):
    for width, media in ((380, "screen"), (760, "screen"), (1280, "screen"), (680, "print")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert (width, page.evaluate(OVERFLOWS)[:5]) == (width, [])
        assert (width, page.evaluate(OVERLAPS)[:5]) == (width, [])


@pytest.mark.parametrize("name", STUDIES)
def test_nothing_overflows_and_no_labels_overlap(name, opened, tmp_path):
    html = STUDIES[name](tmp_path).html()
    assert len(html.encode()) < 2_000_000
    assert_laid_out(opened(html))


def test_the_same_holds_for_an_amended_study(opened):
    results = Results.from_json((ROOT / "tests/formats/1/results.json").read_bytes())
    assert_laid_out(opened(render_html(document(results))))


def test_the_layout_checks_can_fail(opened):
    page = opened(awkward.models(2).html())
    page.evaluate("document.querySelectorAll('text').forEach(one => one.setAttribute('x', '50%'))")
    page.evaluate("document.querySelector('h1').style.width = '2000px'")
    assert page.evaluate(OVERLAPS) and page.evaluate(OVERFLOWS)


def test_hostile_text_stays_text(opened, tmp_path):
    page = opened(awkward.hostile(tmp_path).html())
    text = page.locator("body").text_content()
    assert page.locator("script, img").count() == 0
    assert page.title().startswith("title </title></svg><script>")
    assert all(f"{place} {awkward.SHOWN_MARKUP}" in text for place in ("title", "reason", "key", "units", "rows"))


@pytest.mark.parametrize("width", [380, 1280])
def test_the_first_screen_answers_the_referee(width, opened):
    page = opened(STUDIES["castle"](None).html())
    page.set_viewport_size({"width": width, "height": 720})
    seen = page.evaluate(
        """() => [...document.querySelectorAll('h1, p, dt, dd')]
        .filter(one => one.offsetHeight && one.getBoundingClientRect().bottom < innerHeight)
        .map(one => one.textContent).join(' ').toLowerCase()"""
    )
    for answer in (
        "did its homicide rate change?",
        "the evidence shows",
        "95% confidence",
        "not registered",
        "to verify",
    ):
        assert answer in seen


def test_an_unbounded_end_is_an_arrow(opened):
    page = opened(awkward.unbounded().html())
    bar = page.locator(".forest li").first
    assert bar.locator(".arrow").count() == 2 and "−∞ to ∞" in bar.text_content()


def luminance(colour):
    shares = [int(part) / 255 for part in colour.removeprefix("rgb(").removesuffix(")").split(",")]
    linear = [share / 12.92 if share <= 0.04045 else ((share + 0.055) / 1.055) ** 2.4 for share in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_of_wcag_aa(scheme, opened, tmp_path):
    page = opened(STUDIES["mergers"](tmp_path).html().replace('class="undecided"', 'class="refuted"'))
    page.emulate_media(color_scheme=scheme)
    for pair in page.evaluate(COLOURS):
        text, back = map(luminance, pair.split(" on "))
        assert (text < back) == (scheme == "light")
        assert (max(text, back) + 0.05) / (min(text, back) + 0.05) >= 4.5, pair


def test_a_screen_reader_gets_every_figure_and_heading(opened):
    page = opened(STUDIES["filings"](None).html())
    spoken = page.locator("main").aria_snapshot()
    assert "Human labels alone 0." in spoken and 'img "Half-width against Time since the latest document' in spoken
    assert "columnheader" in spoken and "rowheader" in spoken
    levels = page.evaluate("[...document.querySelectorAll('h1, h2, h3, h4')].map(one => +one.tagName[1])")
    assert levels[0] == 1 and all(after <= before + 1 for before, after in pairwise(levels))
