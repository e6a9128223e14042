"""The docs' examples run, and their tables match the code."""

import re
import shutil
from pathlib import Path

import pytest

import prespec
from prespec_compiler.statements import forms_in

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(language):
    return [
        pytest.param(code, id=page.stem)
        for page in PAGES
        for code in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    ]


@pytest.fixture
def example_folder(tmp_path, monkeypatch):
    for path in ROOT.glob("specs/*/*.*"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", examples("prespec"))
def test_specs_run(code, example_folder):
    Path("example.prespec").write_text(code, encoding="utf-8")
    spec = prespec.load("example.prespec")
    assert spec.advice == () and spec.run().html()


@pytest.mark.parametrize("code", examples("python"))
def test_python_runs(code, example_folder):
    assert "assert" in code
    exec(code, {})


def test_the_reference_lists_every_statement(recorded):
    def table(match):
        rows = "".join(f"| `{form.usage}` | {form.meaning} |\n" for form in forms_in(match[2]))
        return f"{match[1]}| Statement | Meaning |\n|---|---|\n{rows}<!-- end -->"

    page = ROOT / "docs/language.md"
    recorded(
        page,
        re.sub(r"(<!-- statements: (\w+) -->\n).*?<!-- end -->", table, page.read_text(encoding="utf-8"), flags=re.S),
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
