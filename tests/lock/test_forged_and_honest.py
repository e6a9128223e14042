"""Entries that were written by hand cannot hide a change, and honest studies are not taken for changed ones."""

import io
import json

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from locked import FROZEN, IDS, OUTCOMES, Study
from prespec import environment
from prespec.lock.chain import Print
from prespec_runtime.tables import pieces

NEARLY_ONE = "1.00000000000000001"


def changes(study):
    return [change for version in study.api.run().results.registration.versions for change in version.changes]


def as_version_1(entry):
    tables = {
        name: replace(table, keys=None, columns={column: Print(one.sha256) for column, one in table.columns.items()})
        for name, table in entry.tables.items()
    }
    return replace(entry, version=1, prespec="0.2.0", verdicts=None, changes=(), tables=tables)


def filtered(folder, condition, **options):
    study = Study.draft(folder, **options)
    study.edit("study.prespec", "(cohort every.*)", rf"\1 {{\n  where {condition}\n}}")
    return study


@pytest.mark.parametrize("said", ["gaussian 0.5", "gaussian 0.6"])
@pytest.mark.parametrize("amended_again", [False, True])
def test_an_amendment_cannot_have_other_words_than_its_meaning(tmp_path, said, amended_again):
    study = Study.draft(tmp_path).register()
    study.edit("study.prespec", "gaussian 0.5", "gaussian 50")
    study.edit("study.prespec", "independent", 'independent because "Apart."')
    study.amend()
    first, amendment = study.entries
    plan = json.loads(json.dumps(amendment.plan).replace("gaussian 50", said))
    forged = replace(amendment, plan=plan, changes=())
    study.rewrite(first, *[forged] * (1 + amended_again))

    study.arrive()
    assert f"compare first: `noise {said}` -> `noise gaussian 50`, as the spec has it" in changes(study)


def test_rewording_a_block_that_was_not_amended_lists_nothing(tmp_path):
    study = filtered(tmp_path, "f_a > -9").register()
    study.edit("study.prespec", "gaussian 0.5", "gaussian 50")
    study.amend()
    study.edit("study.prespec", "f_a > -9", "-9 < f_a")
    study.arrive()
    assert changes(study) == ["compare first: `noise gaussian 0.5` -> `noise gaussian 50`"]


def test_correlations_cannot_change_in_two_steps(tmp_path):
    study = Study.draft(tmp_path)
    study.edit("study.prespec", "independent", 'correlation "r.csv"')
    study.write("r.csv", {"id": IDS} | {a: [1 if a == b else 0.5 for b in IDS] for a in IDS})
    study.register().edit("r.csv", r"0\.5", "0", count=0)
    study.amend()
    first, amendment = study.entries
    study.rewrite(first, replace(amendment, changes=(), matrices={}), replace(amendment, changes=()))

    study.arrive()
    assert changes(study) == ["the correlations in r.csv changed"]


@pytest.mark.parametrize("is_honest", [False, True])
@pytest.mark.parametrize("rows", [3, 20])
def test_a_later_amendment_does_not_cover_an_understated_one(tmp_path, rows, is_honest):
    study = Study.draft(tmp_path).register()
    study.set("units.csv", "f_a", 9, *IDS[:rows])
    study.amend()
    if not is_honest:
        first, amendment = study.entries
        one_row = replace(amendment.changes[0], count=1, items=("u00",), more_than=0)
        study.rewrite(first, replace(amendment, changes=(one_row,)))
    study.edit("units.csv", r"\Z", "u99,s1,0,1,1\n")
    study.amend()

    study.arrive()
    study.edit("late.csv", r"\Z", "u99,1,0\n")
    added = [change for change in changes(study) if change.endswith("by this amendment or later ones")]
    assert len(added) == (not is_honest) and all("forecast f_a changed" in change for change in added)


def test_an_amendment_of_version_1_cannot_vouch_for_digits_in_silence(tmp_path):
    study = filtered(tmp_path, "f_a != 1")
    study.set("units.csv", "f_a", 1, "u05")
    study.register().set("units.csv", "f_a", NEARLY_ONE, "u05")
    study.amend()
    study.rewrite(*map(as_version_1, study.entries))

    study.arrive()
    assert "column f_a has more digits than its lock recorded" in "".join(changes(study))


def test_a_run_of_version_2_must_record_the_digits(tmp_path):
    study = Study.draft(tmp_path).register().finish()
    first, run = study.entries
    late = run.tables["late"]
    columns = late.columns | {"y": replace(late.columns["y"], digits=UNSET)}
    study.rewrite(first, replace(run, tables=run.tables | {"late": replace(late, columns=columns)}))
    assert "entry 2 of the lock contradicts" in study.refused("run")


def test_git_vouches_for_the_digits_of_an_old_lock(tmp_path):
    study = filtered(tmp_path, "f_a != f_b", one_file=True)
    frozen = FROZEN | {"f_a": [NEARLY_ONE, *FROZEN["f_a"][1:]]}
    study.write("units.csv", frozen)
    study.register().rewrite(*map(as_version_1, study.entries))
    study.commit().write("units.csv", frozen | OUTCOMES)
    assert study.api.diff() == []

    study.set("units.csv", "f_a", f"{NEARLY_ONE}1", "u00")
    assert "f_a has more digits" in study.api.diff()[0]


@pytest.mark.parametrize("source", ["units.csv", "units"])
def test_the_data_of_earlier_results_have_not_changed(tmp_path, source, monkeypatch):
    """Those results' digests are of the doubles, and of ids with their points."""
    study = Study.draft(tmp_path, one_file=True)
    study.edit("study.prespec", "units.csv", source)
    (tmp_path / "units").mkdir()
    file = "units/a.csv" if source == "units" else source
    study.write(file, FROZEN | OUTCOMES | {"site": [f"{row}.0" for row in range(len(IDS))]})
    study.set(file, "f_a", 1, "u05")
    with monkeypatch.context() as earlier:
        earlier.setattr("prespec.api.VERSION", "0.2.0")
        earlier.setattr("prespec.lock.earlier_releases.keeps_points", lambda spec: True)
        study.ok("run")

    study.set(file, "f_a", "1.000000000000000000000000000001", "u05")
    assert "The data have the values that were used" in study.ok("verify")


@pytest.mark.parametrize(("has_trees", "code"), [(False, "E605"), (True, "E603")])
def test_another_learner_can_explain_other_recorded_verdicts(tmp_path, monkeypatch, has_trees, code):
    if has_trees:  # A real forest would take seconds.
        monkeypatch.setitem(environment._TREES, "ols", ("scikit-learn",))
    study = Study.draft(tmp_path, "effect").register().finish()
    first, run = study.entries
    study.rewrite(first, replace(run, verdicts={"main": run.verdicts["main"] | {"verdict": "refuted"}}))
    message = study.finish().refused("verify")
    assert code in message and "(main refuted) are not those of the first data (main supported)" in message


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("block", [1, 7, 4096])
def test_empty_lines_do_not_move_a_cut_into_a_chunk(monkeypatch, end, block):
    """With `block_weights`, the rows of the residual plot are drawn by their weight in their chunk."""
    for name, value in ("CHUNK", 4), ("BYTES_A_PIECE", 30), ("_BLOCK", block):
        monkeypatch.setattr(pieces, name, value)
    records = [f'{row},"a{end}{end}b"' if row % 11 == 0 else f"{row},c" for row in range(60)]
    text = "".join(end * (row % 3) + record + end for row, record in enumerate(records)).encode()

    cuts = list(pieces._cuts(io.BufferedReader(io.BytesIO(text))))
    assert len(cuts) > 5
    for offset, lines in cuts:
        assert text[:offset].count(b",") % 4 == 0 and text[:offset].count(b"\n") == lines
