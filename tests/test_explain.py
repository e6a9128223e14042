"""Every code has a story, and each example does what it says."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import prespec
from prespec.cli import main
from prespec_compiler.diagnostics import Code, PrespecError
from prespec_compiler.explanations import explanations

ROOT = Path(__file__).parents[1]
STORIES = explanations()

COMPARISON = {
    "s.prespec": """
        prespec 1
        study "Mergers" { }
        data screens from "forecasts.csv" {
          key merger
          frozen upp, blp: number
          frozen revenue: number
        }
        data retrospectives from "retrospectives.csv" {
          key merger
          effect, se: number
        }
        cohort closed from screens join retrospectives {
          let size = log(revenue)
          weights revenue
          where revenue > 0 and revenue <= 900
          where size > 1
        }
        compare accuracy on closed {
          forecast upp, blp
          forecast blend = (upp + blp) / 2
          benchmark effect
          noise estimated se because "Long panels."
          dependence shock 0.1
            because "One business cycle."
          claim close: blend matches blp within 5
          claim better: blp beats upp
        }
        data ranges from "retrospectives.csv" {
          key merger
          low, high: number
        }
        cohort every from screens join ranges
        compare bounds on every {
          forecast upp, blp
          box [low, high] because "Published ranges."
          restrict pooled: mean(tau) <= 6
            because "A pooled study."
        }
    """,
    "forecasts.csv": "merger,revenue,upp,blp\nM01,100,6,4\nM02,200,3,2\nM03,50,1,5",
    "retrospectives.csv": "merger,effect,se,low,high\nM01,4.5,1.5,3,6\nM02,2,1,1,3\nM03,5,1,4,7",
}
ESTIMATES = {
    "s.prespec": """
        prespec 1
        study "Estimates" { }
        data panel from "panel.csv" {
          key state, year
          year, income, law, crime: number
        }
        effect law on panel {
          outcome crime
          treatment law because "Timing was arbitrary."
          controls income
          absorb year
            because "Common shocks."
          block state because "Separate states."
          drift none because "One period."
          learner ols because "Few controls."
        }
        data filings from "filings.csv" {
          key filing
          frozen score: number in [1, 5]
          rating: number in [1, 5]
        }
        measure tone on filings {
          machine score because "A fixed prompt."
          human rating
          drift tv 0.01 because "Habits change slowly."
          audit random because "Drawn by prespec."
          estimate mean of label
        }
    """
}


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def unindented(lines):
    return "".join(f"\n{line.strip()}" for line in lines) + "\n"


def hunks(example):
    """The mended and the faulty text of each part of the diff."""
    for hunk in example.split("...\n"):
        yield [unindented(line[1:] for line in hunk.splitlines() if line[0] in kept) for kept in (" +", " -")]


def codes(files, folder, *, run):
    for name, text in files.items():
        (folder / name).write_text(text.lstrip(), encoding="utf-8")
    try:
        spec = prespec.load(folder / "s.prespec")
        if run:
            spec.run()
    except PrespecError as error:
        return {diagnostic.code for diagnostic in error.diagnostics}
    return {diagnostic.code for diagnostic in spec.advice}


@pytest.mark.parametrize("code", [code for code, story in STORIES.items() if story.example])
def test_the_fault_raises_its_code_and_the_mend_nothing(code, tmp_path):
    study = ESTIMATES if code in (Code.UNBOUNDED, Code.TREND) else COMPARISON
    files = {name: unindented(text.splitlines()) for name, text in study.items()}
    run = code.startswith("E5")
    assert codes(files, tmp_path, run=run) == set()
    for mended, faulty in hunks(STORIES[code].example):
        [name] = [name for name, text in files.items() if mended in text]
        files[name] = files[name].replace(mended, faulty, 1)
    assert codes(files, tmp_path, run=run) == {code}


def test_every_code_has_a_story_and_what_check_finds_has_an_example():
    assert list(STORIES) == list(Code)
    assert [code for code, story in STORIES.items() if not story.example and code[:2] not in ("E5", "E6")] == []


def test_every_code_is_described(recorded):
    page = ROOT / "docs/diagnostics.md"
    rows = "".join(f"| {code} | {story.cause} |\n" for code, story in STORIES.items())
    before, _, after = re.split(r"<!-- codes -->\n|<!-- end -->", page.read_text(encoding="utf-8"))
    recorded(page, f"{before}<!-- codes -->\n| Code | Cause |\n|---|---|\n{rows}<!-- end -->{after}")


def test_the_pages_that_stories_name_exist():
    pages = {page for story in STORIES.values() for page in re.findall(r"docs/\w+\.md", story.story)}
    assert pages and [page for page in pages if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("code", Code)
def test_a_story_fits_a_terminal_in_either_case(code):
    done = command("explain", code.lower())
    assert done.exit_code == 0 and done.stdout.startswith(f"{code}: ")
    assert done.stdout == command("explain", code).stdout
    assert all(line in done.stdout for line in STORIES[code].example.splitlines())
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert not any(line.count("`") % 2 for line in done.stdout.splitlines())


def test_no_argument_lists_the_codes():
    assert [line.split()[0] for line in command("explain").stdout.splitlines()] == list(Code)


@pytest.mark.parametrize(("typed", "said"), [("402", "Did you mean `E402`?"), ("leak\x1b", "`prespec explain` lists")])
def test_an_unknown_code_is_wrong_usage(typed, said):
    done = command("explain", typed)
    assert done.exit_code == 2 and said in done.stderr and "\x1b" not in done.stderr


@pytest.mark.parametrize("name", ["check", "fmt", "run"])
def test_errors_end_with_one_hint(name, tmp_path):
    spec = tmp_path / "s.prespec"
    spec.write_text('prespec 1\nstudy "S" {\n  sede 1\n  seed\n}\n', encoding="utf-8")
    done = command(name, *[spec] * (1 if name == "run" else 2))
    first = re.search(r"error\[(\w+)\]", done.stderr)[1]
    assert done.exit_code == 1 and done.output.count("prespec explain") == 1
    assert done.stderr.endswith(f"`prespec explain {first}`.\n")


def test_advice_brings_no_hint(tmp_path):
    spec = tmp_path / "s.prespec"
    spec.write_text(COMPARISON["s.prespec"].replace('because "Long panels."', ""), encoding="utf-8")
    done = command("check", spec)
    assert done.exit_code == 0 and "A101" in done.stderr and "prespec explain" not in done.output
