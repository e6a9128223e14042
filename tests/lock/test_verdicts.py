"""The verdicts as registered, where the first data are not at hand."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from locked import Study
from prespec.cli import main


@pytest.fixture
def study(tmp_path):
    return Study.draft(tmp_path).register()


def spoil_the_winner(study):
    study.set("units.csv", "f_a", 90, "u07")
    study.amend()


def forge_report(study, as_registered):
    results = study.results
    results["registration"]["as_registered"] = as_registered
    (study.report / "results.json").write_text(json.dumps(results))
    CliRunner().invoke(main, ["report", str(study.report)])


def forge_lock(study, **fields):
    first, run, *later = study.entries
    verdicts = {"main": run.verdicts["main"] | {"verdict": "refuted"}}
    study.rewrite(first, replace(run, verdicts=verdicts, **fields), *later)


@pytest.mark.parametrize("forgery", ["replaced", "left out"])
def test_the_report_must_have_the_recorded_verdicts(study, forgery):
    first = study.finish().results["claims"]
    spoil_the_winner(study)
    assert study.finish().registration["as_registered"] == first != study.results["claims"]
    assert "NOT CHECKED: the verdicts as registered" in study.ok("verify")
    forge_report(study, study.results["claims"] if forgery == "replaced" else None)
    assert "as_registered" in study.refused("verify")


def test_verdicts_that_no_run_recorded_cannot_be_shown(study):
    spoil_the_winner(study)
    assert study.finish().registration["as_registered"] is None and "cannot be shown" in study.html
    study.ok("verify")
    forge_report(study, study.results["claims"])
    assert "as_registered" in study.refused("verify")


def test_verdicts_are_recorded_as_soon_as_the_first_data_are_at_hand(study):
    original = (study.folder / "units.csv").read_bytes()
    study.edit("study.prespec", "units.csv", "second.csv")
    (study.folder / "units.csv").rename(study.folder / "second.csv")
    study.set("second.csv", "f_a", 90, "u07")
    study.amend()
    assert study.finish().registration["as_registered"] is None

    (study.folder / "units.csv").write_bytes(original)
    study.ok("run")
    (study.folder / "units.csv").unlink()
    study.ok("verify")
    assert study.registration["as_registered"]["main"]["verdict"] == "supported"
    assert [entry.kind for entry in study.entries] == ["lock", "amend", "run", "run"]


@pytest.mark.parametrize("amended", [False, True])
def test_a_forged_record_is_checked_against_the_first_data(study, amended):
    study.finish()
    if amended:
        study.edit("study.prespec", "95%", "90%")
        study.amend()
    forge_lock(study)
    shown = study.finish().registration["as_registered"]
    assert not amended or shown["main"]["verdict"] == "supported"
    assert "the verdicts that the lock records (main refuted)" in study.refused("verify")


def test_another_release_may_have_given_other_verdicts(study):
    forge_lock(study.finish(), prespec="0.2.9")
    assert "from prespec 0.2.9 (main refuted)" in study.finish().ok("verify")


def test_a_later_entry_cannot_record_other_verdicts(study):
    study.rewrite(*study.finish().entries, study.entries[-1])
    assert "entry 3 of the lock contradicts" in study.refused("run")


def test_the_record_cannot_leave_a_claim_out(study):
    first, run = study.finish().entries
    study.rewrite(first, replace(run, verdicts={}))
    assert "not those of its first plan's claims" in study.refused("run")
