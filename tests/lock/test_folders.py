"""The lock, and the commands before it, on tables that are folders."""

import shutil

import pytest

from locked import FROZEN, OUTCOMES, ROWS, Study

HALVES = {"a": slice(ROWS // 2), "b": slice(ROWS // 2, None)}


def put(study, folder, columns, *parts):
    (study.folder / folder).mkdir(exist_ok=True)
    for part in parts or HALVES:
        study.write(f"{folder}/{part}.csv", {name: values[HALVES[part]] for name, values in columns.items()})


def in_folders(folder, kind="effect", **options):
    study = Study.draft(folder, kind, **options)
    (folder / "units.csv").unlink()
    study.edit("study.prespec", r"\.csv", "", count=0)
    put(study, "units", FROZEN)
    return study


@pytest.fixture
def study(tmp_path):
    return in_folders(tmp_path)


@pytest.fixture
def finished(study):
    study.ok("lock")
    put(study, "late", OUTCOMES)
    study.ok("run")
    return study


@pytest.mark.parametrize("state", ["absent", "empty", "only headers"])
def test_a_folder_that_waits_for_its_outcomes(study, state):
    if state != "absent":
        (study.folder / "late").mkdir()
    if state == "only headers":
        (study.folder / "late/a.csv").write_text("id,y\n")
    assert study.api.check_data()[-1] == "Analysis `first`: waits for `y`."
    assert not study.api.lock().outcomes_present and study.api.diff() == []
    put(study, "late", OUTCOMES)
    study.ok("run")
    assert study.registration["blind"] and "is verified" in study.ok("verify")


@pytest.mark.parametrize("kind", ["effect", "measure"])
@pytest.mark.parametrize("part", HALVES)
def test_outcomes_in_only_one_file(tmp_path, kind, part):
    study, outcome = in_folders(tmp_path, kind, one_file=True), "h" if kind == "measure" else "y"
    put(study, "units", FROZEN | OUTCOMES, part)
    table, *_, analysis = study.api.check_data()
    assert f"Some of its files have no column `{outcome}`" in table and f"waits for `{outcome}`" in analysis
    assert study.api.lock().outcomes_present
    assert f"has no column `{outcome}`" in study.refused("run", code=1)


@pytest.mark.parametrize("table", ["units", "late"])
@pytest.mark.parametrize("change", ["removed", "added", "moved"])
def test_files_that_change_after_the_run(finished, table, change):
    folder = finished.folder / table
    if change == "removed":
        (folder / "b.csv").unlink()
    elif change == "added":
        (folder / "c.csv").write_text((folder / "b.csv").read_text().replace("\nu", "\nv"))
    else:
        (folder / "a.csv").rename(folder / "c.csv")
    for command in "run", "verify":
        assert f"differs from its lock: data {table}" in finished.refused(command)
    said = "nothing changed in the other 48 rows" if change == "added" else "so any value may have changed"
    assert said in finished.api.amend("A correction.").changes[-1]


def test_the_verdict_as_registered_comes_from_the_registered_folder(finished):
    registered = finished.results["claims"]
    put(finished, "again", OUTCOMES | {"y": OUTCOMES["y"] - 100 * FROZEN["d"]})
    finished.edit("study.prespec", '"late"', '"again"')
    finished.amend()
    finished.ok("run")
    assert finished.results["claims"]["main"]["verdict"] == "refuted"
    assert finished.registration["as_registered"] == registered
    assert finished.registration["versions"][1]["changes"] == list(map(str, finished.entries[-1].changes))
    put(finished, "late", OUTCOMES | {"y": OUTCOMES["y"] + 1})
    assert "NOT CHECKED: the verdicts as registered" in finished.ok("verify")


def test_an_empty_folder_that_is_replaced_is_like_an_absent_file(study):
    (study.folder / "late").mkdir()
    study.ok("lock")
    study.edit("study.prespec", '"late"', '"late.csv"')
    study.amend()
    assert study.finish().registration["as_registered"] == study.results["claims"]


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv.bak", ""), ("c.csv", "id,y\nu01,1\n"), ("c.csv", "id,y\nv,x\n"), ("c.csv", "id,y\nv\n")]
)
def test_a_faulty_file_does_not_hide_the_outcomes_that_an_amendment_sets_aside(study, name, text):
    study.ok("lock")
    put(study, "late", OUTCOMES)
    (study.folder / "late" / name).write_text(text)
    study.edit("study.prespec", '"late"', '"later"')
    assert study.api.amend("Another folder.").outcomes_present


def test_a_folder_that_is_gone(finished):
    shutil.rmtree(finished.commit().folder / "late")
    assert finished.api.diff() == ["data late is absent"]
    assert "data late is in several files, and was not compared" in finished.api.diff("HEAD")
    assert "E501" in finished.refused("verify", code=1)
    (finished.folder / "late").mkdir()
    assert "has no data file" in finished.refused("verify", code=1)


@pytest.mark.parametrize("command", [["check", "--data"], ["plan"], ["rehearse"], ["lock"]])
@pytest.mark.parametrize(("pattern", "replacement"), [(r"(u30,.*),\d\n", r"\1\n"), (r"^id.*\n", "")])
def test_a_faulty_row_or_header_shows_no_outcome(tmp_path, command, pattern, replacement):
    study = in_folders(tmp_path, one_file=True)
    put(study, "units", {"id": FROZEN["id"], "y": [0.654321] * ROWS} | FROZEN | {"h": OUTCOMES["h"]})
    study.edit("units/b.csv", pattern, replacement)
    said = study.refused(*command, code=1)
    assert "b.csv" in said and "654321" not in said


def test_an_outcome_that_another_block_freezes(tmp_path):
    study = in_folders(tmp_path, one_file=True)
    put(study, "units", FROZEN | OUTCOMES)
    twin = 'data twin from "units/b.csv" {\n  key id\n  frozen Y: number\n}\ncohort every from units join twin'
    study.edit("study.prespec", "cohort every from units", twin)
    for command in ["check", "--data"], ["lock"], ["run"]:
        assert "is frozen in only one of the tables" in study.refused(*command, code=1)
