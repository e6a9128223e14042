"""An id that was saved as 1.0 is the id 1, except in a study that was locked when it was not."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import prespec
from prespec_runtime.tables.texts import SAMPLE
from studies import block, refusal, run, write_study

# Locked and sampled by prespec 0.2.0, which gave this estimate.
EARLIER, EARLIER_ESTIMATE = Path(__file__).with_name("locked_with_points"), 0.03776134761804221
IDS = ["unit", "year", "g"]


def respelt(folder, ending, *, in_parts=False):
    """The earlier study without its lock, and with this ending to its ids."""
    folder.mkdir(exist_ok=True)
    rows = pl.read_csv(EARLIER / "d.csv", infer_schema=False)
    rows = rows.with_columns(pl.col(IDS).str.strip_suffix(".0") + ending)
    text = (EARLIER / "study.prespec").read_text()
    if in_parts:
        (folder / "d").mkdir(exist_ok=True)
        rows[:31].write_csv(folder / "d" / "1.csv")
        rows[31:].with_columns(pl.col(IDS).str.strip_suffix(ending)).write_csv(folder / "d" / "2.csv")
    else:
        rows.write_csv(folder / "d.csv")
    (folder / "study.prespec").write_text(text.replace("d.csv", "d") if in_parts else text)
    return prespec.load(folder / "study.prespec")


def analyses(spec):
    return json.loads(spec.run().results.to_json())["analyses"]


@pytest.mark.parametrize(
    ("ending", "in_parts"), [(".0", False), (",0", False), (".00", False), (".000000", False), (".0", True)]
)
def test_folds_audits_and_subgroups_are_those_of_whole_numbers(tmp_path, ending, in_parts):
    plain = respelt(tmp_path / "plain", "", in_parts=in_parts)
    pointed = respelt(tmp_path / "pointed", ending, in_parts=in_parts)
    assert analyses(pointed) == analyses(plain)
    assert pointed.sample(tmp_path / "pointed.csv") == plain.sample(tmp_path / "plain.csv")


@pytest.mark.parametrize(("locked", "saved"), [("", ".0"), (".0", "")])
def test_a_lock_holds_either_spelling(tmp_path, locked, saved):
    respelt(tmp_path, locked).lock()
    assert respelt(tmp_path, saved).diff() == []


def test_an_earlier_lock_keeps_its_digests_folds_and_audit(tmp_path):
    spec = prespec.load(shutil.copytree(EARLIER, tmp_path / "study") / "study.prespec")
    drawn = json.loads((EARLIER / "study.lock").read_text())["entries"][1]["samples"]["share"]
    assert sorted(spec.sample(tmp_path / "sheet.csv")) == drawn
    assert analyses(spec)["e"]["estimate"] == pytest.approx(EARLIER_ESTIMATE, rel=1e-9)
    assert spec.diff() == []
    assert analyses(respelt(tmp_path / "new", ".0"))["e"]["estimate"] != pytest.approx(EARLIER_ESTIMATE, rel=1e-3)


def comparison(declared, *filters, lines=()):
    return (
        block('data d from "d.csv"', "key id", f"frozen g: {declared}", "frozen a, b: number", "y: number")
        + block("cohort c from d", *filters)
        + block(
            "compare e on c", "forecast a, b", "benchmark y", "noise gaussian 1", *lines or ["dependence independent"]
        )
    )


def table(*levels, ending=""):
    return "id,g,a,b,y\n" + "".join(f"{row}{ending},{level},1,2,{row % 3}\n" for row, level in enumerate(levels))


@pytest.mark.parametrize("ending", ["", ".0"])
@pytest.mark.parametrize("declared", ["category", 'category in {"1", "2", "2.5"}'])
def test_a_filter_finds_either_spelling(tmp_path, declared, ending):
    rows = table(*[f"1{ending}"] * 3, f"2{ending}", "2.5")
    assert run(tmp_path, comparison(declared, 'where g == "1"'), d=rows)["analyses"]["e"]["rows"] == 3


@pytest.mark.parametrize(("condition", "kept"), [('g == "1.0"', 3), ('g != "1.0"', 2), ('g in {"2.0", "2.5"}', 2)])
def test_the_spec_may_spell_a_level_with_its_point(tmp_path, condition, kept):
    results = run(tmp_path, comparison("category", f"where {condition}"), d=table(*["1.0"] * 3, "2.0", "2.5"))
    assert results["analyses"]["e"]["rows"] == kept
    assert "No row has" not in json.dumps(results)


def test_levels_that_may_differ_are_never_merged(tmp_path):
    def kept(declared, condition, *levels):
        return run(tmp_path, comparison(declared, f"where {condition}"), d=table(*levels))["analyses"]["e"]["rows"]

    assert kept('category in {"1", "1.0"}', 'g == "1.0"', "1", "1.0", "1.0") == 2
    assert kept("category", 'g == "10.000"', "10.000", "10.000", "5") == 2
    assert "same whole number" in refusal(tmp_path, comparison("category"), d=table("250.0", "250.00"))


def test_a_whole_number_with_an_exponent(tmp_path):
    rows = table("1e+05", "100000", "1.00E+05", "1E5", "1.000005e+05")
    assert run(tmp_path, comparison("category", 'where g == "100000"'), d=rows)["analyses"]["e"]["rows"] == 3


def test_a_long_column_of_keys(tmp_path):
    rows = table(*"a" * (SAMPLE + 1), ending=".0")
    assert run(tmp_path, comparison("category", 'where id in {"1", "2"}'), d=rows)["analyses"]["e"]["rows"] == 2


def test_a_correlation_matrix_in_either_spelling(tmp_path):
    def study(in_table, in_matrix):
        matrix = f"id,0{in_matrix},1{in_matrix}\n0{in_matrix},1,0.3\n1{in_matrix},0.3,1\n"
        blocks = comparison("category", lines=['dependence correlation "r.csv"'])
        return prespec.load(write_study(tmp_path, blocks, d=table("a", "a", ending=in_table), r=matrix))

    study("", "").lock()
    expected = analyses(study("", ""))
    for endings in (".0", ".0"), ("", ".0"), (".0", ""):
        assert analyses(study(*endings)) == expected


@pytest.mark.parametrize(("declared", "member"), [("category", '"{}"'), ("number", "-{}")])
def test_a_long_list_of_levels(tmp_path, declared, member):
    members = ", ".join(member.format(number) for number in range(2, 300))
    levels = [member.format(number).strip('"') for number in (1, 2, 2, 299, 300)]
    results = run(tmp_path, comparison(declared, f"where g in {{{members}}}"), d=table(*levels))
    assert results["analyses"]["e"]["rows"] == 3
