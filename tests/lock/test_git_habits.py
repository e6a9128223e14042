"""Ordinary uses of git leave an honest study blind, and hide nothing that an author has seen."""

import shutil
import time

import polars as pl
import pytest

import prespec
from rainfall import CONTEST, TOWNS, Study

TIGHTER = CONTEST.replace("0.3", "0.1")
PILOT_TOWNS = [f"pilot{number}" for number in range(12)]


@pytest.fixture
def study(tmp_path):
    made = Study(tmp_path / "repository")
    made.git("init", "--initial-branch=main")
    made.commit()
    return made


@pytest.fixture
def date_commits(monkeypatch):
    """Later commits are dated so many seconds from now."""

    def date(seconds):
        for who in ("AUTHOR", "COMMITTER"):
            monkeypatch.setenv(f"GIT_{who}_DATE", f"{int(time.time()) + seconds} +0000")

    return date


def ignore(study, *patterns):
    (study.folder / ".gitignore").write_text("\n".join(patterns))
    study.commit()


def forget(study):
    (study.folder / "rain.csv").unlink()
    shutil.rmtree(study.report)


# Honest authors.


def test_outcomes_committed_after_the_lock_was_made_leave_it_blind(study, date_commits):
    study.spec.lock()
    date_commits(60)
    study.rain()
    study.git("add", "rain.csv")
    study.git("commit", "-m", "Add the outcomes")
    study.run()
    study.commit()

    assert "lock_committed_late" in study.verify()
    assert study.run() == (True, ["lock_committed_late"])


def test_two_authors_may_each_make_the_first_run(study):
    study.spec.lock()
    study.commit()
    study.git("branch", "colleague")
    study.rain()
    study.run()
    study.commit()

    study.git("switch", "colleague")
    time.sleep(1)  # The two entries differ by their clocks.
    study.rain()
    study.run()
    study.commit()
    study.git("merge", "--strategy=ours", "main", "-m", "Merge")
    assert study.run() == (True, [])


def test_a_squashed_branch_stays_blind(study):
    study.git("switch", "-c", "work")
    study.finish()
    study.git("switch", "main")
    study.git("merge", "--squash", "work")
    study.commit()
    assert study.verify(require_blind=True)


def test_another_study_on_another_branch_is_not_a_withdrawn_lock(study):
    study.git("switch", "-c", "colleague")
    other = Study(study.folder / "snow", "snow", CONTEST.replace("mm", "depth").replace("rain.csv", "snow.csv"))
    other.spec.lock()
    study.commit()
    study.git("switch", "main")
    assert study.finish() == (True, [])


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_locked_pilot_on_other_units_does_not_count(study, is_removed):
    pilot = Study(study.folder, "pilot")
    pilot.write("guesses.csv", town=PILOT_TOWNS, near=range(1, 13), far=range(3, 15))
    pilot.finish(towns=PILOT_TOWNS, shift=0.75)
    (study.folder / "rain.csv").unlink()
    if is_removed:
        study.git("rm", "-r", "pilot*")
    assert Study(study.folder).finish() == (True, [])


def test_a_pilot_does_not_count_against_a_study_without_units_yet(study):
    study.rain(towns=PILOT_TOWNS)
    study.commit()
    study.git("rm", "rain.csv", "guesses.csv")
    study.path.write_text(
        'prespec 1\nstudy "Rain" { }\ndata rain from "rain.csv" {\n key town\n mm, seeded: number\n}\n'
        "cohort towns from rain\neffect seeding on towns {\n outcome mm\n treatment seeded\n"
        " block town\n drift none\n learner ols\n}\n"
    )
    assert not study.spec.lock().outcomes_present


def test_a_namesake_file_that_agrees_on_one_unit_is_not_ours(study):
    other = Study(study.folder / "other")
    other.rain(towns=[TOWNS[0], *PILOT_TOWNS[1:]])
    study.commit()
    assert study.finish() == (True, [])


def test_a_submodule_and_a_worktree_stay_blind(study, tmp_path):
    study.finish()
    outer = Study(tmp_path / "outer", "unrelated")
    outer.git("init")
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", study.folder, "inner")
    outer.commit()
    study.git("worktree", "add", "trees/second")

    for folder in (outer.folder / "inner", study.folder / "trees" / "second"):
        assert Study(folder).verify(require_blind=True)


# Authors who have seen the outcomes.


def test_new_keys_do_not_make_the_outcomes_a_pilot(study):
    study.rain(towns=PILOT_TOWNS[::-1])
    study.commit()
    (study.folder / "rain.csv").unlink()
    assert study.finish() == (False, ["outcomes_in_history"])


def test_every_stash_is_searched(study):
    study.rain()
    study.git("stash", "--include-untracked")
    (study.folder / "note.txt").write_text("Later")
    study.git("stash", "--include-untracked")
    assert study.finish() == (False, ["outcomes_in_history"])


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_repository_inside_another_hides_nothing(study, is_empty):
    inner = Study(study.folder / "inner")
    inner.rain()
    study.commit()
    (inner.folder / "rain.csv").unlink()
    (inner.folder / ".git").mkdir() if is_empty else inner.git("init")

    assert "outcomes_in_history" in [caution.code for caution in inner.spec.lock().cautions]


def test_the_repository_of_the_data_is_searched(study, tmp_path, date_commits):
    date_commits(-60)
    data = Study(study.folder / "data")
    data.git("init")
    data.rain()
    data.commit()
    data.git("rm", "rain.csv")
    study.path.write_text(CONTEST.replace("rain.csv", "data/rain.csv"))

    assert study.spec.lock().outcomes_present


def test_a_run_on_another_branch_comes_before_an_amendment(study):
    ignore(study, "rain.csv", "*-report")
    study.spec.lock()
    study.commit()
    study.git("switch", "-c", "peek")
    study.rain()
    study.run()
    study.commit()

    study.git("switch", "main")
    forget(study)
    study.path.write_text(TIGHTER)
    assert [caution.code for caution in study.spec.amend("A better guess.").cautions] == ["earlier_lock"]


@pytest.mark.parametrize("link", ["spec", "lock", "folder"])
def test_a_lock_made_again_through_a_link_is_found(study, link):
    ignore(study, "rain.csv", "*-report")
    first = Study(study.folder / "first")
    if link == "spec":
        first.path.rename(first.folder / "plan.txt")
        first.path.symlink_to("plan.txt")
    first.spec.lock()
    if link == "lock":
        first.path.with_suffix(".lock").rename(first.folder / "record.json")
        first.path.with_suffix(".lock").symlink_to("record.json")
    study.commit()

    shutil.rmtree(first.folder)
    again = Study(study.folder / "second", text=TIGHTER)
    if link == "folder":
        first.folder.symlink_to("second")
        again = Study(first.folder, text=TIGHTER)
    assert again.finish() == (False, ["earlier_lock"])


def test_a_copy_beside_a_lock_that_never_ran_names_it(study):
    study.spec.lock()
    study.commit()
    assert Study(study.folder / "copy", text=TIGHTER).finish() == (True, ["other_registration"])


def test_outcomes_saved_again_under_another_name_are_found(study):
    study.rain("gauges.csv")
    study.commit()
    study.git("mv", "gauges.csv", "aside.txt")
    study.path.write_text(CONTEST.replace("rain.csv", "rain.parquet"))
    study.spec.lock()
    study.commit()

    pl.read_csv(study.folder / "aside.txt").reverse().write_parquet(study.folder / "rain.parquet")
    assert study.run() == (False, ["outcomes_in_history"])


@pytest.mark.parametrize("place", [".", "out/first"])
def test_an_earlier_report_is_found_at_other_depths(study, place):
    study.rain()
    study.spec.run().save(study.folder / place)
    (study.folder / "rain.csv").unlink()
    assert [caution.code for caution in study.spec.lock().cautions] == ["earlier_report"]


def test_a_committed_report_is_found_after_a_move(study):
    ignore(study, "rain.csv")
    draft = Study(study.folder / "draft", "draft")
    draft.rain()
    draft.run()
    study.commit()
    shutil.rmtree(draft.folder)
    assert study.finish() == (False, ["earlier_report"])


def test_a_partial_clone_is_not_called_checked(study, tmp_path):
    study.finish()
    study.git("config", "uploadpack.allowFilter", "true")
    study.git("clone", "--filter=blob:none", study.folder.as_uri(), tmp_path / "clone")

    clone = Study(tmp_path / "clone")
    assert "NOT CHECKED" in clone.verify()
    with pytest.raises(prespec.VerificationError, match="history_not_read"):
        clone.verify(require_blind=True)
