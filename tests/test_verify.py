import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import prespec
from prespec.cli import main
from prespec.reporting import document
from prespec_reports.html import render_html
from prespec_runtime.results.study import Results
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
    (study / "out/certificate.json").unlink()
    assert "certificate.json" in verify(study).stderr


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
