"""One study from its draft to its audit, in git and outside it."""

import shlex
import shutil
import zipfile

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from locked import ANALYSES, FROZEN, IDS, OUTCOMES, Study
from prespec.cli import main
from studies import block


@pytest.fixture
def study(tmp_path):
    return Study.draft(tmp_path / "study")


def spoil_the_winner(study):
    study.set("units.csv", "f_a", 90, "u07")


def verdicts(study):
    before = study.registration["as_registered"]
    return before and before["main"]["verdict"], study.results["claims"]["main"]["verdict"]


@pytest.mark.parametrize("in_git", [True, False])
def test_from_draft_to_audit(study, tmp_path, in_git):
    save = study.commit if in_git else lambda: None
    assert "first" in study.ok("plan")
    said = study.ok("lock")
    digest = study.entries[0].digest
    assert "before any outcome" in said and digest in said
    document = next(study.folder.glob("*registration*.txt")).read_text()
    assert digest in document and "f_a beats f_b" in document and "held no outcome" in document
    assert "already locked" in study.refused("lock")
    save()

    study.arrive()
    assert "Commit it" in study.ok("run")
    assert "Commit it" not in study.ok("run")
    assert (study.registration["status"], study.registration["blind"]) == ("locked", True)
    save()

    spoil_the_winner(study)
    assert "forecast f_a changed for 1 row (u07)" in study.refused("run")
    assert "with outcomes already present" in study.amend("A typo in u07.")
    study.ok("run")
    assert [entry.kind for entry in study.entries] == ["lock", "run", "amend"]
    assert (study.registration["status"], study.registration["blind"]) == ("amended", False)
    assert study.registration["versions"][1]["changes"] == ["data units: forecast f_a changed for 1 row (u07)"]
    assert "A typo in u07." in study.html and "Outcomes were already present" in study.html
    save()

    if not in_git:
        assert verdicts(study) == ("supported", "refuted") and "As registered, it was supported" in study.html
        said = study.copy(tmp_path / "copy").ok("verify")
        assert "no history" in said and "NOT CHECKED: the verdicts as registered" in said
        return
    assert verdicts(study) == ("supported", "refuted") and "As registered, it was supported" in study.html
    for name, options in ("plain", ()), ("windows", ("-c", "core.autocrlf=true")):
        clone = study.clone(tmp_path / name, *options)
        assert (b"\r\n" in clone.lock.read_bytes()) == bool(options)
        said = clone.ok("verify")
        assert digest in said and "continues every lock" in said and "NOT CHECKED" not in said
        assert "Nothing has changed" in clone.ok("diff") and "Nothing has changed" in clone.ok("diff", "HEAD")
    said = study.clone(tmp_path / "shallow", "--depth", "1").ok("verify")
    assert "NOT CHECKED: the verdicts as registered" in said and "clone is shallow" in said


def test_an_amendment_before_the_outcomes_stays_blind(study):
    study.register()
    assert "nothing differs" in study.refused("amend", "--reason", "None.", code=1)
    study.edit("study.prespec", "95%", "90%")
    assert "needs a reason" in study.refused("amend", "--reason", " ", code=1)
    assert "before any outcome" in study.amend()
    assert study.finish().registration["blind"] and verdicts(study) == ("supported", "supported")


def test_removing_the_outcomes_does_not_make_an_amendment_blind(study):
    study.register().finish()
    (study.folder / "late.csv").unlink()
    assert "with outcomes already present" in study.amend()
    assert study.finish().registration["versions"][1]["changes"] == ["data late is absent"]


def test_a_file_of_both_kinds_that_is_amended_before_the_first_run(tmp_path):
    study = Study.draft(tmp_path, one_file=True).register()
    study.arrive()
    study.commit()
    spoil_the_winner(study)
    study.amend()
    study.ok("run")
    assert verdicts(study) == ("supported", "refuted")


def test_the_registered_verdict_comes_from_the_registered_file(study):
    study.register().arrive()
    study.write("other.csv", {"id": IDS, "y": FROZEN["f_b"]})
    study.edit("study.prespec", "late.csv", "other.csv")
    study.amend()
    study.ok("run")
    assert verdicts(study) == ("supported", "refuted")


def test_the_registered_verdict_uses_the_outcomes_of_the_first_run(study):
    study.register().finish().commit()
    study.write("late.csv", OUTCOMES | {"y": FROZEN["f_b"]})
    study.amend()
    study.ok("run")
    assert verdicts(study) == ("supported", "refuted")


def test_later_analyses_and_claims_are_exploratory(study):
    study.register().finish()
    study.edit("study.prespec", "  claim main", "  claim extra: f_b beats f_a\n  claim main")
    study.edit("study.prespec", r"\Z", block("effect second on every", *ANALYSES["effect"][:-1]))
    assert "effect second was added" in study.amend()
    study.ok("run")
    assert (study.registration["exploratory"], study.registration["later_claims"]) == (["second"], ["extra"])
    assert "Exploratory analysis: second" in study.html and "Exploratory analysis: first" not in study.html
    study.ok("verify")


def test_another_kind_of_analysis_under_the_old_name_is_exploratory(study):
    study.register().finish()
    study.edit("study.prespec", r"(?s)compare first.*", block("effect first on every", *ANALYSES["effect"]))
    study.amend()
    study.ok("run")
    assert study.registration["exploratory"] == ["first"]


@pytest.mark.parametrize("committed", [False, True])
def test_a_deleted_lock_is_noticed(study, committed):
    study.register().finish().commit().lock.unlink()
    if committed:
        study.commit()
    for words in ["run"], ["lock"], ["verify"], ["amend", "--reason", "Lost."]:
        said = study.refused(*words)
        assert "the lock was deleted" in said
    study.git(*said.split("`git ")[1].split("`")[0].split())
    study.ok("verify")


@pytest.mark.parametrize("how", ["made again", "cut short", "rewritten"])
def test_another_lock_is_noticed_and_can_be_owned_up_to(study, tmp_path, how):
    study.register().finish().commit()
    if how == "made again":
        other = Study.draft(tmp_path / "other")
        spoil_the_winner(other)
        spoil_the_winner(study)
        shutil.copy(other.register().lock, study.lock)
    else:
        first, run = study.entries
        study.rewrite(*([first] if how == "cut short" else [replace(first, clock="2001-01-01T00:00:00Z"), run]))
    study.commit()
    assert "does not continue" in study.refused("run") and "does not continue" in study.refused("verify")
    assert "was discarded" in study.ok("diff") and "was discarded" in study.amend()
    assert "An earlier lock was discarded" in " ".join(study.ok("run").split())
    assert not study.registration["blind"] and study.registration["as_registered"] is None
    assert "holds another lock" in study.commit().clone(tmp_path / "clone").ok("verify")


def test_outside_git_a_report_still_names_its_lock(study):
    study.register().finish().lock.unlink()
    assert "there is none" in study.refused("verify")
    assert "with outcomes already present" in study.ok("lock")
    assert "not of this lock" in study.refused("verify")
    assert not study.finish().registration["blind"]
    assert "git has no" in study.refused("diff", "HEAD", code=1)


@pytest.mark.parametrize("revision", [None, "HEAD"])
def test_diff_says_what_changed_in_words(study, revision):
    study.register().commit()
    assert study.api.diff(revision) == []
    study.edit("study.prespec", "95%", "90%")
    study.edit("study.prespec", "gaussian 0.5", "gaussian 0.25")
    study.set("units.csv", "f_b", 0, "u01", "u40")
    assert study.api.diff(revision) == [
        "confidence 95% -> 90%",
        "compare first: `noise gaussian 0.5` -> `noise gaussian 0.25`",
        "data units: forecast f_b changed for 2 rows (u01 and u40)",
    ]


def test_diff_sees_a_folder_of_data_that_is_gone(study):
    (study.folder / "raw").mkdir()
    study.write("raw/late.csv", OUTCOMES)
    study.edit("study.prespec", "late.csv", "raw/late.csv")
    shutil.rmtree(study.commit().folder / "raw")
    assert study.api.diff("HEAD") == ["data late is absent"]


@pytest.mark.parametrize("with_data", [False, True])
def test_a_bundle_verifies_in_another_folder(study, tmp_path, monkeypatch, with_data):
    study.edit("study.prespec", "late.csv", "../late.csv")
    study.register().write("../late.csv", OUTCOMES)
    study.ok("run")
    study.ok("bundle", *["--with-data"] * with_data)
    assert "already exists" in study.refused("bundle", code=1)
    there = tmp_path / "auditor" / "unpacked"
    with zipfile.ZipFile(study.folder / "study-bundle.zip") as archive:
        assert any(name.endswith(".csv") for name in archive.namelist()) == with_data
        archive.extractall(there)
    monkeypatch.chdir(there)
    words = shlex.split((there / "VERIFY.txt").read_text().splitlines()[-1])[1:]
    if not with_data:
        assert "cannot read" in CliRunner().invoke(main, words).stderr
        shutil.copy(study.folder / "units.csv", there)
        shutil.copy(tmp_path / "late.csv", there.parent)
    done = CliRunner().invoke(main, words)
    assert done.exit_code == 0 and study.entries[0].digest in done.output


def test_output_that_does_not_verify_is_not_bundled(study):
    study.register().finish().edit("study-report/report.html", "supported", "refuted")
    assert "altered" in study.refused("bundle") and not list(study.folder.glob("*.zip"))


def test_diff_calls_a_member_of_a_group_of_forecasts_a_forecast(study):
    study.edit("study.prespec", "forecast f_a, f_b", "forecast fs")
    spoil_the_winner(study.register())
    assert study.api.diff() == ["data units: forecast f_a changed for 1 row (u07)"]
