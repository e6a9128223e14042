"""What weakens a registration is found, shown and worked out again; and an honest study has no caution."""

import json
import shutil

import msgspec
import pytest
from msgspec.structs import replace

import prespec
from prespec.lock import chain
from rainfall import CONTEST, TOWNS, Study

AUDIT = """prespec 1
study "Tone" { }
data posts from "posts.csv" {
  key post
  frozen model: flag
}
data labels from "labels.csv" {
  key post
  rude: flag
}
cohort both from posts join labels
measure tone on both {
  machine model
  human rude
  audit random 60
  estimate mean of label
  drift none
}
"""


@pytest.fixture
def study(tmp_path):
    made = Study(tmp_path / "repository")
    made.git("init")
    return made


def locked_elsewhere(study, tmp_path, name="study"):
    """Lock and run outside any repository, and copy all of it in."""
    outside = Study(tmp_path / "outside", name)
    outside.spec.lock()
    outside.rain()
    assert outside.run() == (True, [])
    shutil.copytree(outside.folder, study.folder, dirs_exist_ok=True)
    study.commit()
    return Study(study.folder, name)


def test_an_honest_study_has_no_caution(study):
    study.commit()
    assert study.finish() == (True, [])
    assert "It continues every lock" in study.verify(require_blind=True)


def test_the_lock_and_the_outcomes_may_share_a_commit(study):
    study.spec.lock()
    study.rain()
    study.run()
    study.commit()
    assert study.verify(require_blind=True)


def test_an_unregistered_study_fails_the_demand(study):
    study.rain()
    assert study.run() == (False, ["not_registered"])
    with pytest.raises(prespec.VerificationError, match="not_registered"):
        study.verify(require_blind=True)


@pytest.mark.parametrize("place", ["rain.csv", "copy.csv", "stash", "branch"])
def test_outcomes_in_history_end_blindness(study, place):
    study.commit()
    study.rain("copy.csv" if place == "copy.csv" else "rain.csv")
    if place == "stash":
        study.git("stash", "--include-untracked")
    elif place == "branch":
        study.git("switch", "-c", "peek")
        study.commit()
        study.git("switch", "-")
    else:
        study.commit()
        (study.folder / place).unlink()

    assert study.finish() == (False, ["outcomes_in_history"])
    assert "outcomes_in_history" in study.verify()


def test_a_pilot_on_other_units_does_not(study):
    study.rain(towns=[f"pilot{number}" for number in range(12)], shift=0.75)
    study.commit()
    (study.folder / "rain.csv").unlink()
    assert study.finish() == (True, [])


def test_an_amendment_after_hidden_outcomes_is_not_blind(study):
    study.spec.lock()
    study.commit()
    study.rain()
    study.commit()
    (study.folder / "rain.csv").unlink()
    study.path.write_text(CONTEST.replace("0.3", "0.1"))

    assert study.spec.amend("A better guess at the noise.").outcomes_present
    study.rain()
    assert study.run() == (False, ["amended_after_outcomes", "outcomes_in_history"])


def test_verify_finds_outcomes_that_the_lock_was_kept_from(study, tmp_path):
    study.rain()
    study.commit()
    with pytest.raises(prespec.VerificationError, match="calls the study blind, and it is not"):
        locked_elsewhere(study, tmp_path).verify()


def test_an_earlier_report_ends_blindness(tmp_path):
    study = Study(tmp_path)
    study.rain()
    study.run()
    (tmp_path / "rain.csv").unlink()
    study.report.rename(tmp_path / "draft")

    assert [caution.code for caution in study.spec.lock().cautions] == ["earlier_report"]
    study.rain()
    assert study.run() == (False, ["earlier_report"])


def test_a_full_file_with_other_headers_ends_blindness(study):
    study.rain(header="rainfall")
    study.spec.lock()
    study.rain()
    assert study.run() == (False, ["other_headers"])


@pytest.mark.parametrize(("stays", "expected"), [(True, []), (False, ["other_headers"])])
def test_an_undeclared_column_is_a_caution_and_renaming_it_is_worse(study, stays, expected):
    other, empty = {"spare": [number + 0.25 for number in range(12)]}, [None] * 12
    study.write("rain.csv", town=TOWNS, mm=empty, remark=TOWNS, **other)
    study.spec.lock()
    study.write("rain.csv", town=TOWNS, mm=other["spare"], **(other if stays else {}))
    assert study.run() == (stays, [*expected, "undeclared_columns"])


@pytest.mark.parametrize("how", ["renamed", "moved", "copied"])
def test_a_lock_made_again_elsewhere_is_found(study, how):
    (study.folder / ".gitignore").write_text("*.csv\n*-report\n")
    study.finish()
    (study.folder / "rain.csv").unlink()
    shutil.rmtree(study.report)
    if how != "copied":
        study.git("rm", "study.prespec", "study.lock")

    folder = study.folder if how == "renamed" else study.folder / "second"
    again = Study(folder, "again", CONTEST.replace("0.3", "0.1").replace("Rainfall", "Rain"))
    assert again.finish() == (False, ["earlier_lock"])
    assert "continues every lock" not in again.verify()


def test_a_lock_behind_a_link_keeps_its_history(study):
    study.spec.lock()
    lock, target = study.path.with_suffix(".lock"), study.folder / "record.json"
    lock.rename(target)
    lock.symlink_to(target.name)
    study.commit()

    other = Study(study.folder.parent / "other", text=CONTEST.replace("0.3", "0.1"))
    other.spec.lock()
    shutil.copy(other.path, study.path)
    target.write_bytes(other.path.with_suffix(".lock").read_bytes())
    study.rain()
    with pytest.raises(prespec.VerificationError, match="made again"):
        study.run()


def test_a_study_may_be_moved_with_its_lock(study):
    study.finish()
    moved = Study(study.folder / "moved")
    for name in ("study.lock", "rain.csv", "study-report"):
        study.git("mv", name, "moved")
    study.git("rm", "study.prespec")
    study.commit()
    assert moved.verify(require_blind=True)


@pytest.mark.parametrize("same_folder", [False, True])
def test_another_study_stays_blind(study, same_folder):
    study.finish()
    name = "snow.csv" if same_folder else "rain.csv"
    other = Study(study.folder if same_folder else study.folder / "other", "other", CONTEST.replace("rain.csv", name))
    assert other.finish(name=name, shift=0.5) == (True, [])
    assert other.verify(require_blind=True) and study.verify(require_blind=True)


def test_two_plans_for_one_outcome_name_each_other(study):
    rival = Study(study.folder, "rival", CONTEST.replace("0.3", "0.1"))
    rival.spec.lock()
    assert study.finish() == (True, ["other_registration"])


@pytest.mark.parametrize("trouble", ["shallow", "damaged", "no git"])
def test_a_history_that_is_not_read_is_not_called_checked(study, tmp_path, monkeypatch, trouble):
    study.finish()
    if trouble == "shallow":
        study.git("clone", "--depth=1", study.folder.as_uri(), tmp_path / "clone")
        study = Study(tmp_path / "clone")
    elif trouble == "damaged":
        (study.folder / ".git" / "HEAD").write_text("nonsense")
    else:
        monkeypatch.setenv("PATH", "")

    assert "NOT CHECKED: whether the lock was made again" in study.verify()
    with pytest.raises(prespec.VerificationError, match="history_not_read"):
        study.verify(require_blind=True)


def test_an_inherited_git_directory_is_ignored(study, tmp_path, monkeypatch):
    study.finish()
    study.path.with_suffix(".lock").unlink()
    study.git("init", tmp_path / "empty")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "empty" / ".git"))
    with pytest.raises(prespec.VerificationError, match="the lock was deleted"):
        study.spec.lock()


def audited(study, posts):
    study.write("labels.csv", post=posts, rude=[int(post) % 3 % 2 for post in posts])


@pytest.fixture
def audit(tmp_path):
    study = Study(tmp_path, text=AUDIT)
    study.write("posts.csv", post=range(400), model=[number % 2 for number in range(400)])
    study.spec.lock()
    return study


def test_a_drawn_audit_has_no_caution(audit):
    audited(audit, audit.spec.sample(audit.folder / "sheet.csv"))
    assert audit.run() == (True, [])


def test_an_audit_drawn_just_before_the_lock_has_none(audit):
    chain.lock_path(audit.path).unlink()
    drawn = audit.spec.sample(audit.folder / "sheet.csv")
    audit.spec.lock()
    audited(audit, drawn)
    assert audit.run() == (True, [])


@pytest.mark.parametrize(("bias", "expected"), [("", []), ("bias se", ["design_not_frozen"])])
def test_a_standard_error_may_arrive_with_its_estimate(tmp_path, bias, expected):
    study = Study(tmp_path, text=CONTEST.replace("mm: n", "mm, se: n").replace("0.3", f"se\n  {bias}"))
    assert [caution.code for caution in study.spec.lock().cautions] == expected


def test_an_audit_picked_by_hand_is_on_the_first_screen(audit):
    audited(audit, range(60))
    assert audit.run() == (True, ["audit_not_drawn"])
    first_screen = (audit.report / "report.html").read_text().partition("<section")[0]
    assert "Locked, with cautions" in first_screen and "drawn by lot" in first_screen


def test_a_rewritten_sample_is_refused(audit):
    audit.spec.sample(audit.folder / "sheet.csv")
    path = chain.lock_path(audit.path)
    lock = chain.read(path)
    entry = replace(lock.head, samples={"tone": sorted(map(str, range(60)))})
    entries = (*lock.entries[:-1], replace(entry, digest=entry.computed_digest()))
    path.write_bytes(msgspec.json.encode(replace(lock, entries=entries)))

    audited(audit, range(60))
    with pytest.raises(prespec.VerificationError, match="not the one that its seed draws"):
        audit.run()


def test_a_study_that_freezes_nothing_says_so(tmp_path):
    study = Study(tmp_path, text=AUDIT.replace("frozen ", "").replace("random 60", "random"))
    study.spec.lock()
    study.write("posts.csv", post=range(90), model=[number % 2 for number in range(90)])
    audited(study, range(90))
    assert study.run() == (True, ["nothing_frozen", "design_not_frozen"])


@pytest.mark.parametrize("forged", [[], None])
def test_a_caution_cannot_be_taken_out_of_the_results(audit, forged):
    audited(audit, range(60))
    audit.run()
    results = json.loads((audit.report / "results.json").read_text())
    results["registration"]["cautions"] = forged
    (audit.report / "results.json").write_text(json.dumps(results))
    with pytest.raises(prespec.VerificationError, match=r"registration\.cautions"):
        audit.verify()
