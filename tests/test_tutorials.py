"""Each tutorial is followed as a reader would, and every figure in its prose is held against what comes out."""

import json
import math
import os
import re
import runpy
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import prespec
from prespec.cli import main

DOCS = Path(__file__).parents[1] / "docs"
FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```", re.M | re.S)
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def page(kind):
    return (DOCS / f"tutorial-{kind}.md").read_text(encoding="utf-8")


def spec_of(text):
    return "\n".join(code for language, code in FENCE.findall(text) if language == "prespec piece")


def command(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Carry out a page's blocks in order, and give what `plan` foresaw and what `run` found."""
    monkeypatch.chdir(tmp_path)
    (settings := tmp_path / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.org\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)

    def carry_out(text):
        done = []
        for language, code in FENCE.findall(text):
            if language == "prespec piece":
                Path("study.prespec").write_text(spec_of(text), encoding="utf-8")
                continue
            assert language == "sh"
            for program, *arguments in map(shlex.split, code.splitlines()):
                if program == "cd":
                    monkeypatch.chdir(*arguments)
                elif program == "prespec":
                    command(*arguments)
                    done.append(arguments[0])
                    if arguments[0] == "plan":
                        prospects = json.loads(command(*arguments, "--json"))
                else:
                    subprocess.run([sys.executable if program == "python" else program, *arguments], check=True)
        assert [step for step in done if step != "sample"] == ["init", "check", "plan", "lock", "run", "verify"]
        assert prespec.load("study.prespec").advice == ()
        command("fmt", "--check", "study.prespec")
        results = json.loads(Path("study-report/results.json").read_bytes())
        assert results["registration"]["status"] == "locked"
        (foreseen,), (found,) = prospects["analyses"].values(), results["analyses"].values()
        assert foreseen["status"] == "met" and found["target_met"]
        return foreseen, found, results

    return carry_out


def outward(interval, digits):
    scale = 10**digits
    lower, upper = math.floor(interval["lower"] * scale) / scale, math.ceil(interval["upper"] * scale) / scale
    return f"{lower:.{digits}f} to {upper:.{digits}f}"


def assert_quotes(text, phrases):
    """The prose has each phrase, and no figure outside them."""
    prose = " ".join(FENCE.sub("", text).replace("−", "-").split())
    for phrase in phrases:
        assert phrase in prose
        prose = prose.replace(phrase, "")
    assert NUMBER.findall(re.sub(r"`[^`]*`", "", prose)) == []


def level(found):
    return f"{1 - found['error_rate']:.0%} interval"


def test_compare(follow):
    foreseen, found, results = follow(text := page("compare"))
    claims = results["claims"]
    assert results["registration"]["blind"] and found["best_set"] == ["logit", "blp"]
    rows = [
        f"`{name}` | {-found['pairs'][rival]['blp']['estimate']:.1f} | {outward(claims[name], 1)} | "
        + claims[name]["verdict"]
        for name, rival in (("beats_pressure", "upp"), ("beats_logit", "logit"))
    ]
    assert_quotes(
        text,
        [
            f"{found['rows']} mergers",
            f"half-width of {foreseen['half_width']:.1f},",
            level(found),
            *rows,
            f"bias of up to {math.floor(100 * claims['beats_pressure']['breakdown']) / 100} points",
        ],
    )


def test_effect(follow):
    foreseen, found, results = follow(text := page("effect"))
    claims = results["claims"]
    assert results["registration"]["blind"] is False
    assert 0 < found["lower"] < 0.05 < found["upper"]
    assert_quotes(
        text,
        [
            f"{found['rows']} rows",
            f"half-width of {foreseen['half_width']:.2f}.",
            f"slope is {found['estimate']:.3f}, or about {math.expm1(found['estimate']):.0%} more",
            f"{level(found)} from {outward(found, 3)}",
            f"`rises` | Lies above 0 | {claims['rises']['verdict']}",
            f"`rises_much` | Has values on both sides of 0.05 | {claims['rises_much']['verdict']}",
            f"the {found['blocks']} states count as about {found['leverage_blocks']:.0f} equal ones",
            f"normal interval, {outward(found['normal'], 3)}",
        ],
    )


def test_measure(follow):
    foreseen, found, results = follow(text := page("measure"))
    claims, refresh = results["claims"], found["audit_plan"]
    truth = statistics.fmean(runpy.run_path("simulate.py")["truth"].values())
    assert results["registration"]["blind"] and not found["monitor"]["alarm"]
    assert found["lower"] < truth < found["machine_only"]["lower"] and found["lower"] < 0.3 < found["upper"]
    rows = {
        "The model alone": found["machine_only"],
        "The raters alone": found["labels_only"],
        "Both, at the audit": found | found["at_audit"],
        "Both, with drift": found,
    }
    assert_quotes(
        text,
        [
            f"{found['rows']:,} company filings",
            f"about {foreseen['size']['planned']:.0f} labels and a half-width of {foreseen['half_width']:.3f}.",
            f"draws {found['labels']} filings",
            f"true share is {truth:.3f}.",
            level(found),
            *(f"{name} | {row['estimate']:.3f} | {outward(row, 3)}" for name, row in rows.items()),
            f"about {found['labels_worth']:.0f} more labels",
            f"`common` is {claims['common']['verdict']}, and `not_too_common` is {claims['not_too_common']['verdict']}",
            "both sides of 0.3.",
            f"for {math.floor(found['ageing']['lapses_after'])} months",
            f"{refresh['labels']} labels every {refresh['every']} months",
        ],
    )


@pytest.mark.parametrize("kind", ["compare", "effect", "measure"])
def test_the_mistake_to_try_is_refused(kind):
    text = page(kind)
    mistake, keyword, code = re.search(r"Try `((\w+) [^`]+)`: it is refused with `(E\d+)`", text).groups()
    checked = prespec.check(text=re.sub(rf"^  {keyword} .*", f"  {mistake}", spec_of(text), flags=re.M))
    assert [diagnostic.code for diagnostic in checked.diagnostics] == [code]
