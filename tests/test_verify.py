import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import prespec
from prespec import causes
from prespec.cli import main
from prespec.environment import environment
from prespec.reporting import document
from prespec.version import VERSION
from prespec_reports.html import render_html
from prespec_reports.typesetting import width
from prespec_runtime.results.study import Results
from prespec_runtime.solver import conic
from studies import block, csv_text, write_study


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for name in ("mergers.prespec", "forecasts.csv", "retrospectives.csv"):
        shutil.copy(Path(__file__).parents[1] / "specs/mergers" / name, folder)
    prespec.load(folder / "mergers.prespec").run().save(folder / "out")
    return folder


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


def verify(study):
    return CliRunner().invoke(
        main, ["verify", str(study / "mergers.prespec"), str(study / "out")], catch_exceptions=False
    )


def edit(path, pattern, replacement, count=1):
    text, found = re.subn(pattern, replacement, path.read_text(encoding="utf-8"), count=count)
    assert found
    path.write_bytes(text.encode())


def test_verify_accepts_a_run_and_imports_no_solver(study):
    command = [sys.executable, "-X", "importtime", "-m", "prespec", "verify", study / "mergers.prespec", study / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "exact arithmetic" in done.stdout
    assert not re.search("cvxpy|highspy|clarabel|prespec_runtime.solver", done.stderr)


def test_comments_line_ends_and_row_order_do_not_matter(study):
    header, *rows = (study / "forecasts.csv").read_text().splitlines()
    (study / "forecasts.csv").write_text("\n".join([header, *reversed(rows)]).replace(",", ";"))
    edit(study / "mergers.prespec", "prespec 1", "prespec 1 # again")
    for path in (study / "out").iterdir():
        edit(path, "\n", "\r\n", count=0)
    assert verify(study).exit_code == 0


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "cause"),
    [
        ("mergers.prespec", "95%", "90%", "spec has changed"),
        ("mergers.prespec", "not quite", "hardly", "spec has changed"),
        ("retrospectives.csv", r"M07,", "M07,1", "data have changed"),
        ("retrospectives.csv", r"M07,", "M07,x", "data have changed"),
        ("forecasts.csv", r"M72.*\n", "", "data have changed"),
        ("out/results.json", r'"prespec": "[^"]*"', '"prespec": "0.0.1"', "another version"),
        ("out/results.json", "results/1", "results/2", "another version"),
        ("out/results.json", '"undecided"', '"supported"', "altered"),
        ("out/results.json", '"verdict"', '"verdict": "refuted", "verdict"', "altered"),
        ("out/results.json", r'"loss": ', '"loss": 1', "altered"),
        ("out/results.json", r"(?s).{99}$", "", "altered"),
        ("out/certificate.json", r'"numerators":"', '"numerators":"9', "altered"),
        ("out/certificate.json", r'"analyses":.*', '"analyses":{}}', "altered"),
        (
            "out/certificate.json",
            '"analyses":{',
            '"analyses":{"x":{"point":{"numerators":"","denominators":""},"parts":[]},',
            "altered",
        ),
        ("out/report.html", "does not settle whether", "shows that", "altered"),
    ],
)
def test_each_kind_of_change_is_told_apart(study, file, pattern, replacement, cause):
    edit(study / file, pattern, replacement)
    done = verify(study)
    assert done.exit_code == 3 and cause in done.stderr


def test_an_exact_bound_cannot_be_shaved_even_with_a_report_to_match(study):
    results = json.loads((study / "out/results.json").read_text())
    results["analyses"]["shape"]["models"]["blp"]["upper"] *= 1 - 1e-14
    (study / "out/results.json").write_text(json.dumps(results))
    (study / "out/report.html").write_bytes(
        render_html(document(Results.from_json(json.dumps(results).encode()))).encode()
    )
    assert "shape.models.blp.upper" in verify(study).stderr


def test_a_missing_file_is_named(study):
    (study / "out/results.json").unlink()
    assert re.search("E604.*results.json", verify(study).stderr)


def test_a_wrong_path_accuses_nobody(study):
    shutil.rmtree(study / "out")
    done = verify(study)
    assert done.exit_code == 1 and "E501" in done.stderr and "altered" not in done.stderr


def forge(study, change):
    """Edit the results, and draw a report to match."""
    change(results := json.loads((study / "out/results.json").read_bytes()))
    (study / "out/results.json").write_text(json.dumps(results))
    assert CliRunner().invoke(main, ["report", str(study / "out")]).exit_code == 0
    return verify(study)


@pytest.mark.parametrize(("old", "new"), [("95%", "99%"), ("prespec 1", "prespec 1 # approved"), ("prespec 1", "")])
def test_the_listed_spec_must_be_the_plan_and_nothing_more(study, old, new):
    done = forge(study, lambda r: r["provenance"].update(spec_text=r["provenance"]["spec_text"].replace(old, new)))
    assert done.exit_code == 3 and "provenance.spec_text" in done.stderr


def test_a_missing_key_counts_as_its_default(study):
    assert forge(study, lambda results: results["provenance"].pop("spec_text")).exit_code == 0
    assert "shape.statements" in forge(study, lambda results: results["analyses"]["shape"].pop("statements")).stderr


def test_an_added_key_is_refused(study):
    assert "`study` has other entries" in forge(study, lambda results: results["study"].update(approved=True)).stderr


@pytest.mark.parametrize(
    ("key", "forged"), [("error_rate", 0.0499999), ("critical_value", 9.0), ("largest_bias", 12.0), ("target", 1e9 + 1)]
)
def test_large_units_do_not_widen_the_tolerance_of_other_numbers(key, forged, tmp_path):
    blocks = block('data d from "d.csv"', "frozen a, b: number", "y: number")
    evidence = "benchmark y", "noise gaussian 1e4", "dependence independent", "bias 10", "target half_width 1e9"
    blocks += block("compare c on d", "forecast a, b", *evidence)
    spec = prespec.load(write_study(tmp_path, blocks, d=csv_text(a=[1e4, 3e4], b=[9e4, 0], y=[2e4, 2e4])))
    spec.run().save(out := tmp_path / "out")
    results = json.loads((out / "results.json").read_bytes())
    results["analyses"]["c"][key] = forged
    (out / "results.json").write_text(json.dumps(results))
    assert CliRunner().invoke(main, ["report", str(out)]).exit_code == 0
    with pytest.raises(prespec.VerificationError, match=key):
        spec.verify(out)


def test_verify_says_where_the_report_names_other_files(study):
    edit(study / "out/results.json", '"file": "forecasts.csv"', '"file": "official figures"')
    assert CliRunner().invoke(main, ["report", str(study / "out")]).exit_code == 0
    assert re.search('NOT CHECKED: .*"official figures" \\(here "forecasts.csv"', verify(study).output)


# Bundles


def bundled(study, *options):
    """What the command says, and the unpacked archive."""
    words = ["bundle", str(study / "mergers.prespec"), str(study / "out"), *options]
    done = CliRunner().invoke(main, words, catch_exceptions=False)
    assert done.exit_code == 0
    zipfile.ZipFile(study / "mergers-bundle.zip").extractall(there := study / "auditor")
    return done.stdout, there


def test_a_bundle_without_data_has_no_certificate_and_verifies_once_the_data_come(study):
    said, there = bundled(study)
    assert not (there / "report/certificate.json").exists()
    for text in (said, " ".join((there / "VERIFY.txt").read_text().split())):
        assert "no number or verdict in it can be checked" in text and "--with-certificate" in text
        assert "It is not anonymous" in text and "influential" not in text

    for table in study.glob("*.csv"):
        shutil.copy(table, there)
    checked = "\n".join(prespec.load(there / "mergers.prespec").verify(there / "report"))
    assert "the bounds of `shape` were proved anew" in checked and "NOT CHECKED" not in checked


@pytest.mark.parametrize("option", ["--with-certificate", "--with-data"])
def test_a_bundle_has_the_certificate_when_asked(study, option):
    said, there = bundled(study, option)
    assert (there / "report/certificate.json").read_bytes() == (study / "out/certificate.json").read_bytes()
    assert "as confidential as the data" in said


def test_without_a_certificate_a_bound_cannot_leave_out_what_is_attained(study):
    (study / "out/certificate.json").unlink()
    done = forge(study, lambda results: results["analyses"]["shape"]["pairs"]["logit"]["blp"].update(lower=50.0))
    assert "E604" in done.stderr and "pairs.logit.blp.lower" in done.stderr


def test_without_a_certificate_a_looser_bound_is_inconclusive(study):
    (study / "out/certificate.json").unlink()
    done = forge(study, lambda results: results["analyses"]["shape"]["models"]["blp"].update(upper=500.0))
    assert done.exit_code == 3 and "E603" in done.stderr and "Verify with the certificate" in done.stderr


@pytest.mark.parametrize("forged", [{"rests_on": []}, {"exact_upper": "-7/2"}, {"exact_upper": "approved"}])
def test_deleting_the_certificate_lets_no_other_statement_pass(study, forged):
    (study / "out/certificate.json").unlink()
    results = json.loads((study / "out/results.json").read_bytes())
    results["claims"]["blp_dominates_logit"].update(forged)
    (study / "out/results.json").write_text(json.dumps(results))
    done = verify(study)
    assert done.exit_code == 3 and f"blp_dominates_logit.{next(iter(forged))}" in done.stderr


# Other versions, honest and forged


def test_widths_do_not_depend_on_the_order_of_a_sum():
    assert width("il" * 9 + "Aa" * 7) == width("Aa" * 7 + "il" * 9) == pytest.approx(14.79)


def test_the_results_record_their_environment(study):
    recorded = json.loads((study / "out/results.json").read_bytes())["provenance"]["environment"]
    assert recorded["numpy"] == np.__version__ and recorded["python"] == sys.version.split()[0]
    assert forge(study, lambda results: results["provenance"].pop("environment")).exit_code == 0


DISGUISES = {
    "version": lambda results: results["provenance"].update(prespec="0.2.0"),
    "libraries": lambda results: results["provenance"].update(environment=dict.fromkeys(environment(), "0.1")),
    "bytes": lambda results: results["inputs"][0].update(sha256="0" * 64),
}


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize("has_certificate", [True, False])
def test_no_disguise_excuses_a_flipped_verdict(study, disguise, has_certificate):
    if not has_certificate:
        (study / "out/certificate.json").unlink()
    forge(study, DISGUISES[disguise])
    assert "E604" in forge(study, lambda r: r["claims"]["blp_dominates_logit"].update(verdict="refuted")).stderr

    done = forge(study, lambda r: r["claims"]["blp_dominates_logit"].update(lower=1.0, upper=2.0))
    assert done.exit_code == 3 and "Do not rely" in done.stderr
    assert (
        "E604" if disguise == "libraries" else "is refuted in results.json and supported in a new run"
    ) in done.stderr


def test_a_spoilt_certificate_does_not_keep_the_verdicts_from_being_compared(study):
    edit(study / "out/certificate.json", '"numerators":"', '"numerators":"9')
    forge(study, DISGUISES["version"])
    done = forge(study, lambda r: r["claims"]["blp_dominates_logit"].update(verdict="refuted", lower=1.0, upper=2.0))
    assert "is refuted in results.json and supported in a new run" in done.stderr


EARLIER = [
    path.parent
    for path in sorted(Path(__file__).parent.glob("formats/*/results.json"))
    if json.loads(path.read_bytes())["provenance"]["prespec"] != VERSION
]


@pytest.mark.parametrize("folder", EARLIER, ids=lambda folder: folder.name)
def test_output_of_an_earlier_release_is_never_called_altered(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "study")
    with pytest.raises(prespec.VerificationError, match="E603"):
        prespec.load(copy / "study.prespec").verify(copy)


def test_tables_that_another_version_named_otherwise_are_no_alteration(study):
    assert CliRunner().invoke(main, ["report", str(study / "out"), "--format", "csv"]).exit_code == 0
    assert forge(study, DISGUISES["version"]).exit_code == 0
    next((study / "out/tables").glob("table-01*")).rename(study / "out/tables/table-01-as-it-was.csv")
    assert "E603" in verify(study).stderr


def simulated_rows(count):
    random = np.random.RandomState(1)
    a, b, t = random.normal(size=(3, count)).round(2)
    return csv_text(
        id=range(count), g=np.arange(count) % 12, a=a, b=b, t=t, y=(a + t + random.normal(size=count)).round(2)
    )


ROWS = block('data d from "d.csv"', "key id", "frozen g: category", "frozen a, b, t: number", "y: number")


def test_another_solver_may_end_elsewhere(tmp_path, monkeypatch):
    """In the verdicts as registered, and in a folder without its certificate."""
    restrictions = (
        "restrict near: sum((tau - y)^2) <= 3",
        "restrict m: mean(tau - y) <= 0",
        "restrict n: mean(t * (tau - y)) <= 0",
    )
    blocks = ROWS + block(
        "compare c on d", "forecast a, b", "box [y - 2, y + 2]", *restrictions, "claim wins: a beats b"
    )
    prespec.load(path := write_study(tmp_path, blocks, d=simulated_rows(8))).lock()
    edit(path, "<= 3", "<= 2")
    (spec := prespec.load(path)).amend("A smaller ellipsoid.")
    (outcome := spec.run()).save(out := tmp_path / "out")

    monkeypatch.setattr(conic, "_SETTINGS", conic._SETTINGS | {"max_step_fraction": 0.9})
    assert spec.run().results.claims != outcome.results.claims
    assert spec.verify(out)
    (out / "certificate.json").unlink()
    assert spec.verify(out)

    results = json.loads((out / "results.json").read_bytes())
    results["registration"]["as_registered"]["wins"]["upper"] += 1
    (out / "results.json").write_text(json.dumps(results))
    with pytest.raises(prespec.VerificationError, match=r"E604.*as_registered\.wins\.upper"):
        spec.verify(out)


@pytest.mark.parametrize(
    ("learner", "library", "code"),
    [("boosting", "lightgbm", "E603"), ("boosting", "highspy", "E604"), ("ols", "numpy", "E604")],
)
def test_a_library_explains_only_the_numbers_that_depend_on_it(tmp_path, monkeypatch, learner, library, code):
    lines = "outcome y", "treatment t", "controls a, b", "block g", "drift none", f"learner {learner}", "repeats 1"
    spec = prespec.load(write_study(tmp_path, ROWS + block("effect e on d", *lines), d=simulated_rows(120)))
    (outcome := spec.run()).results.analyses["e"].estimate += 0.01
    outcome.save(tmp_path / "out")

    monkeypatch.setattr(causes, "environment", lambda: environment() | {library: "99.0"})
    with pytest.raises(prespec.VerificationError, match=code):
        spec.verify(tmp_path / "out")


def test_rows_without_a_key_may_be_named_otherwise_once_their_folder_is_saved_again(tmp_path):
    blocks = block('data d from "rows"', "frozen a, b: number", "y: number") + block("cohort k from d", "missing drop")
    blocks += block("compare c on k", "forecast a, b", "box [y, y + 1]")
    (tmp_path / "rows").mkdir()
    (text := tmp_path / "rows/part.csv").write_text(csv_text(a=[1, 2, None], b=[2, 4, 5], y=[1, 3, 3]))
    (spec := prespec.load(write_study(tmp_path, blocks))).run().save(tmp_path / "out")

    pl.read_csv(text).write_parquet(text.with_suffix(".parquet"))
    text.unlink()
    assert any("NOT CHECKED: `analyses.c.dropped_rows.keys`" in line for line in spec.verify(tmp_path / "out"))
