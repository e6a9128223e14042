"""What the data cannot support is `not estimable`, and the rest of the study is reported as if it were alone."""

import json

import jsonschema
import numpy as np
import pytest
from click.testing import CliRunner

import prespec
from prespec.cli import main
from prespec.schemas import schema
from studies import block, csv_text, refusal, run, write_study

ROWS = 120
RANDOM = np.random.default_rng(5)
X, D, E = RANDOM.normal(size=(3, ROWS)).round(3)
COLUMNS = {
    "id": np.arange(ROWS),
    "village": np.arange(ROWS) // 3,
    "region": ["coast"] * 6 + ["hills"] * 57 + ["plain"] * 57,
    "x": X,
    "d": D,
    "y": (D + X + E).round(3),
    "human": [int(X[row] + E[row] > 0) if row % 2 else None for row in range(ROWS)],
}
EFFECT = ("outcome y", "treatment d", "controls x", "block village", "drift none", "learner ols", "repeats 1")
KINDS = {
    "effect": EFFECT,
    "compare": ("forecast x, d", "benchmark y", "noise gaussian 1", "dependence independent"),
    "measure": ("machine x > 0", "human human", "audit probability 0.5", "estimate mean of label", "drift none"),
}
CLAIMS = ("by region", "claim all: estimate > 0", 'claim coast: estimate > 0 for "coast"')


def data(**changed):
    return csv_text(**COLUMNS | changed)


def table(region="category", path="d.csv"):
    frozen = ("frozen village: category", f"frozen region: {region}", "frozen x, d: number")
    return block(f'data t from "{path}"', "key id", "frozen id: number", *frozen, "y: number", "human: flag")


def study(kind, *lines, cohort=(), **declared):
    return table(**declared) + block("cohort c from t", *cohort) + block(f"{kind} a on c", *KINDS[kind], *lines)


def blanked(name, rows):
    return [None if row in rows else value for row, value in enumerate(COLUMNS[name])]


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_a_thin_subgroup_leaves_the_rest_as_it_would_be_alone(tmp_path):
    found = run(tmp_path, study("effect", *CLAIMS), d=data())
    whole = run(tmp_path, study("effect"), d=data())["analyses"]["a"]
    only_hills = study("effect", cohort=['where region == "hills"'])
    hills = run(tmp_path, only_hills, f"confidence {1 - 0.05 / 3}", d=data())["analyses"]["a"]

    analysis = found["analyses"]["a"]
    assert list(analysis["groups"]) == ["hills", "plain"]
    assert analysis["not_estimable"]["coast"]["rows"] == 6
    assert analysis["lower"] == pytest.approx(whole["lower"])
    assert analysis["groups"]["hills"]["lower"] == pytest.approx(hills["lower"])
    assert found["claims"]["all"]["verdict"] == "supported"
    assert found["claims"]["coast"]["verdict"] == "not estimable"
    assert found["claims"]["coast"]["reason"].startswith("Too few blocks")
    jsonschema.validate(found, json.loads(schema("results")))


@pytest.mark.parametrize("jointly", ["", "confidence 0.95 jointly"])
def test_the_error_rate_does_not_depend_on_which_outcomes_are_missing(tmp_path, jointly):
    blocks = study("compare", "by region", 'claim k: x beats d for "coast"', cohort=["missing drop"])
    full = run(tmp_path, blocks, jointly, d=data())
    lost = run(tmp_path, blocks, jointly, d=data(y=blanked("y", range(6))))

    assert lost["claims"]["k"]["verdict"] == "not estimable"
    assert lost["analyses"]["a"]["not_estimable"]["coast"]["dropped"] == 6
    assert lost["analyses"]["a"]["error_rate"] == full["analyses"]["a"]["error_rate"]
    assert lost["analyses"]["a"]["groups"]["hills"]["error_rate"] == pytest.approx(0.05 / (4 if jointly else 3))


@pytest.mark.parametrize("kind", KINDS)
def test_a_blank_subgroup_stays_in_the_overall_result(tmp_path, kind):
    blanks = data(region=blanked("region", range(9)))
    alone = run(tmp_path, study(kind, cohort=["missing drop"]), d=blanks)["analyses"]["a"]
    split = run(tmp_path, study(kind, "by region", cohort=["missing drop"]), d=blanks)["analyses"]["a"]

    assert split["rows"] == alone["rows"] == ROWS
    assert split["half_width"] == pytest.approx(alone["half_width"])
    assert {level: group["rows"] for level, group in split["groups"].items()} == {"hills": 54, "plain": 57}
    assert "`region` is blank" in refusal(tmp_path, study(kind, "by region"), d=blanks)


@pytest.mark.parametrize(
    ("by", "level", "cohort", "region"),
    [
        ("region", "lakes", [], 'category in {"coast", "hills", "plain", "lakes"}'),
        ("region", "coast", ["where id > 5"], "category"),
        ("far", "1", ["let far = x > 99"], "category"),
        ("size", "huge", ['let size = if x > 99 then "huge" else "small"'], "category"),
    ],
)
def test_a_subgroup_with_no_row_is_not_estimable_unless_it_is_misspelt(tmp_path, by, level, cohort, region):
    def blocks(name):
        return study("compare", f"by {by}", f'claim k: x beats d for "{name}"', cohort=cohort, region=region)

    assert run(tmp_path, blocks(level), d=data())["claims"]["k"]["reason"] == "No row of the cohort is in it."
    assert "E201" in refusal(tmp_path, blocks(level + "s"), d=data())


def with_second(kind, *lines, cohort=()):
    return study("compare") + block("cohort other from t", *cohort) + block(f"{kind} b on other", *KINDS[kind], *lines)


@pytest.mark.parametrize("cohort", [["where id < 6"], ["where id < 0"], ["weights 0 * x"]])
def test_one_analysis_may_be_not_estimable_but_not_all(tmp_path, cohort):
    blocks = with_second("effect", *CLAIMS, cohort=cohort)
    found = run(tmp_path, blocks, "confidence 0.95 jointly", d=data())

    assert (found["analyses"]["b"]["kind"], found["analyses"]["b"]["planned"]) == ("not estimable", "effect")
    assert {claim["verdict"] for claim in found["claims"].values()} == {"not estimable"}
    assert found["analyses"]["a"]["error_rate"] == 0.025
    assert "Analysis `b`" in prespec.load(tmp_path / "study.prespec").check_data()[-1]
    assert refusal(tmp_path, study("effect", cohort=cohort), d=data())


def test_subgroups_are_reported_without_an_overall_result(tmp_path):
    lines = [line.replace("drift none", "drift additive across region") for line in EFFECT]
    blocks = table() + block("effect a on t", *lines, *CLAIMS, 'claim hills: estimate > 0 for "hills"')
    regions = ["coast"] * 3 + ["hills"] * 117
    outcome = prespec.load(write_study(tmp_path, blocks, 'label d "dose"', d=data(region=regions))).run()

    verdicts = dict(outcome.claims.select("claim", "verdict").rows())
    assert verdicts == {"all": "not estimable", "coast": "not estimable", "hills": "supported"}
    assert outcome.not_estimable["group"].to_list() == [None, "coast"]
    for text in (outcome.summary(), outcome.markdown(), outcome.html()):
        assert "The overall result is not estimable" in text and "slope of y on dose" in text


def test_a_fault_or_a_run_before_the_outcomes_still_fails(tmp_path):
    misspelt = with_second("effect", cohort=['where region == "hils"'])
    assert 'Did you mean "hills"' in refusal(tmp_path, misspelt, d=data())
    assert refusal(tmp_path, with_second("measure"), d=data(human=[None] * ROWS))

    blocks = table() + block("cohort c from t", "missing drop") + block("effect b on c", *EFFECT)
    blocks += block("measure a on c", *KINDS["measure"])
    assert "every row has a blank" in refusal(tmp_path, blocks, d=data(y=[None] * ROWS))


def test_from_lock_to_verification_in_every_format(tmp_path):
    spec = write_study(tmp_path, study("effect", *CLAIMS), d=data())
    out = tmp_path / "out"
    assert 'will not be estimable where `region` is "coast"' in command("lock", spec).stdout

    done = command("run", spec, "--out", out, "--format", "md,csv,latex,pdf")
    assert done.exit_code == 0 and "not estimable coast" in done.stdout
    for pattern in ("report.html", "report.md", "tables/*.csv", "tables/*.tex"):
        assert any("Too few blocks" in path.read_text(encoding="utf-8") for path in out.glob(pattern))
    assert command("verify", spec, out).exit_code == 0
    assert command("run", spec, "--out", out, "--strict").exit_code == 4

    results = out / "results.json"
    results.write_text(results.read_text().replace('"verdict": "not estimable"', '"verdict": "undecided"'))
    assert command("verify", spec, out).exit_code == 3


def test_an_amendment_shows_that_the_registered_claim_was_not_estimable(tmp_path):
    spec = write_study(tmp_path, study("effect", *CLAIMS), d=data())
    prespec.load(spec).lock()
    estimates = prespec.load(spec).run().estimates
    assert estimates.filter(group="coast").select("estimate", "rows").row(0) == (None, 6)

    spec.write_text(spec.read_text().replace('for "coast"', 'for "hills"'))
    prespec.load(spec).amend("The coast is too small.")
    outcome = prespec.load(spec).run()
    assert outcome.results.registration.as_registered["coast"].verdict == "not estimable"
    assert "was not estimable" in outcome.markdown()


def test_an_amendment_is_checked_as_the_lock_was(tmp_path):
    spec = write_study(tmp_path, study("effect"), d=data(y=[None] * ROWS))
    prespec.load(spec).lock()

    write_study(tmp_path, study("effect", cohort=["where id < 6"]))
    assert "too few blocks" in command("amend", spec, "--reason", "Fewer villages.").stderr

    write_study(tmp_path, study("effect", *CLAIMS))
    assert 'not be estimable where `region` is "coast"' in command("amend", spec, "--reason", "By region.").stdout
    assert len(json.loads(spec.with_suffix(".lock").read_text())["entries"]) == 2


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize(
    ("kind", "lines", "changed", "level"),
    [
        ("effect", [], {}, "coast"),
        ("effect", [], {"region": ["hills"] * 60 + ["plain"] * 60, "d": np.where(np.arange(ROWS) < 60, D, 1)}, "plain"),
        ("effect", [], {"region": ["hills"] * 60 + ["plain"] * 60, "d": np.where(np.arange(ROWS) < 60, X, D)}, "hills"),
        ("measure", ["cluster village"], {"region": ["coast"] * 3 + ["hills"] * 117}, "coast"),
    ],
)
def test_the_frozen_columns_foretell_the_run_without_the_outcomes(tmp_path, kind, lines, changed, level, in_pieces):
    def write(columns):
        (tmp_path / "parts").mkdir(exist_ok=True)
        for name, rows in (("all", slice(None)), ("parts/1", slice(50)), ("parts/2", slice(50, None))):
            (tmp_path / f"{name}.csv").write_text(csv_text(**{key: values[rows] for key, values in columns.items()}))

    blocks = study(kind, *lines, "by region", path="parts/*.csv" if in_pieces else "all.csv")
    spec = prespec.load(write_study(tmp_path, blocks))
    columns = COLUMNS | changed

    write({name: values for name, values in columns.items() if name not in ("y", "human")})
    (foretold,) = spec.lock().not_estimable
    assert f'is "{level}"' in foretold and spec.check_data()[-1] == foretold

    write(columns)
    assert spec.check_data()[-1] == foretold
    assert list(spec.run().results.analyses["a"].not_estimable) == [level]


def test_the_check_of_the_design_says_nothing_of_the_outcomes(tmp_path):
    spec = prespec.load(write_study(tmp_path, study("effect"), d=data(y=[1] * ROWS)))
    assert "estimable" not in " ".join(spec.check_data())
    assert spec.lock().not_estimable == ()


@pytest.mark.parametrize(
    ("lines", "changed", "said"),
    [
        ([], {"d": [1] * ROWS}, "the treatment is constant"),
        (["by region", 'claim k: estimate > 0 for "hils"'], {}, 'Did you mean "hills"'),
    ],
)
def test_a_study_that_could_never_run_is_not_locked(tmp_path, lines, changed, said):
    spec = write_study(tmp_path, study("effect", *lines), d=data(y=[None] * ROWS, **changed))
    for arguments in (["check", "--data"], ["lock"]):
        done = command(*arguments, spec)
        assert done.exit_code == 1 and said in done.stderr
    assert not spec.with_suffix(".lock").exists()
