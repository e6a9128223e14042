"""Each way of changing the answer after locking, and what must leave the lock valid."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import prespec
from locked import FROZEN, IDS, KINDS, OUTCOMES, ROWS, Study
from prespec.lock import sketch
from prespec_runtime.amendments import Change
from studies import block, csv_text, write_study


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return {kind: Study.draft(tmp_path_factory.mktemp(kind), kind).register().finish() for kind in KINDS}


@pytest.fixture(params=KINDS)
def study(request, finished, tmp_path):
    return finished[request.param].copy(tmp_path / "study")


@pytest.fixture
def compared(finished, tmp_path):
    return finished["compare"].copy(tmp_path / "study")


def assert_caught(study, cause):
    """Everything refuses until an amendment, which then names the change and nothing else."""
    before = study.lock.read_bytes(), study.html
    assert cause in study.refused("run") and cause in study.ok("diff")
    study.refused("verify")
    assert before == (study.lock.read_bytes(), study.html)
    study.amend()
    registration = study.api.run().results.registration
    changes = tuple(map(str, study.entries[-1].changes))
    assert registration.versions[1].changes == changes
    assert registration.status == "amended" and not registration.blind and cause in str(changes)


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "cause"),
    [
        ("study.prespec", "95%", "90%", "confidence 95% -> 90%"),
        ("study.prespec", "seed 1", "seed 2", "seed 1 -> 2"),
        ("study.prespec", "closer", "better", "Which is better?"),
        ("study.prespec", "claim main", "claim other", "claim other"),
        ("study.prespec", "(claim main.*)", r'\1 because "It is so."', "It is so."),
        ("study.prespec", "join late", "join late {\n  weights 1 + d\n}", "weights 1 + d"),
        ("units.csv", r"(u05,s5,\d,)[^,]*", r"\g<1>7", "f_a changed for 1 row (u05)"),
        ("units.csv", "u05,s5", "u05,s6", "site changed for 1 row (u05)"),
    ],
)
def test_a_change_of_the_spec_or_a_frozen_cell(study, file, pattern, replacement, cause):
    study.edit(file, pattern, replacement)
    assert_caught(study, cause)


def test_a_column_that_fits_a_pattern(study):
    study.write("units.csv", FROZEN | {"f_c": FROZEN["f_a"] * 2})
    assert_caught(study, "the group fs gained f_c")


def test_an_outcome_after_the_first_run(study):
    name, key = "h" if study.kind == "measure" else "y", study.drawn[0]
    study.set("late.csv", name, 1 - OUTCOMES[name][IDS.index(key)], key)
    assert_caught(study, f"column {name} changed for 1 row ({key})")


def test_an_added_row(study):
    study.edit("units.csv", r"\Z", "v,s1,1,0,0\n")
    study.edit("late.csv", r"\Z", "v,0,\n")
    assert_caught(study, "1 row (v) was added")


def test_a_changed_key(study):
    key = next(key for key in IDS if key not in study.drawn)
    for file in "units.csv", "late.csv":
        study.edit(file, key, f"{key}x")
    assert_caught(study, f"1 row ({key}x) was added")


def test_other_data_on_the_command_line(study):
    study.write("other.csv", FROZEN | {"d": 1 - FROZEN["d"]})
    assert "column d changed" in study.refused("run", "--data", f"units={study.folder / 'other.csv'}")


def test_a_column_that_leaves_a_group(tmp_path):
    study = Study.draft(tmp_path)
    study.write("units.csv", FROZEN | {"f_c": FROZEN["f_a"]})
    study.register().finish().write("units.csv", FROZEN)
    assert_caught(study, "the group fs lost f_c")


def test_a_blank_column_stays_locked_through_an_amendment(tmp_path):
    study = Study.draft(tmp_path)
    study.edit("study.prespec", "y: number", "y, z: number")
    study.register().write("late.csv", OUTCOMES | {"z": [None] * ROWS})
    study.ok("run")
    study.edit("study.prespec", "closer", "nearer")
    study.amend()
    study.set("late.csv", "z", 1, "u03")
    assert "z changed for 1 row (u03)" in study.refused("run")


def test_the_labelled_rows_must_be_the_drawn_ones(tmp_path):
    study = Study.draft(tmp_path, "measure").register()
    assert study.entries[-1].samples == {"first": sorted(study.drawn)} and not study.entries[-1].outcomes_present
    assert study.api.sample(tmp_path / "again.csv") == study.drawn and len(study.entries) == 2
    dropped, added = study.drawn[0], next(key for key in IDS if key not in study.drawn)
    study.drawn[0] = added
    study.arrive()
    said = study.refused("run")
    assert f"({added}) labelled but not drawn" in said and f"({dropped}) drawn but not labelled" in said
    assert "with outcomes already present" in study.amend()
    assert len(study.finish().registration["versions"][1]["changes"]) == 2


def test_an_amendment_while_the_raters_work_keeps_the_sample(tmp_path):
    study = Study.draft(tmp_path / "study", "measure").register()
    drawn, study.drawn = study.drawn, study.drawn[:10]
    study.arrive()
    study.edit("study.prespec", "closer", "nearer")
    assert "audit of" not in study.amend()
    assert "20 rows" in study.refused("run") and "drawn but not labelled" in study.copy(tmp_path / "given-up").amend()
    study.drawn = drawn
    assert len(study.finish().registration["versions"]) == 2


@pytest.mark.parametrize(("pattern", "replacement"), [(r"\by\b", "z"), ("late.csv", "later.csv")])
def test_amending_to_an_absent_outcome_is_not_blind(tmp_path, pattern, replacement):
    study = Study.draft(tmp_path).register()
    study.arrive()
    study.edit("study.prespec", pattern, replacement, count=0)
    assert "with outcomes already present" in study.amend()


def test_a_new_draw_needs_an_amendment(tmp_path):
    study = Study.draft(tmp_path, "measure").register()
    study.edit("study.prespec", "seed 1", "seed 2")
    assert "seed 1 -> 2" in study.refused("sample")
    study.amend()
    first, study.drawn = study.drawn, study.api.sample(tmp_path / "second.csv")
    assert set(first) != set(study.drawn) and study.finish().registration["status"] == "amended"


def test_a_correlation_file(tmp_path):
    def write(correlation, order, separator=","):
        rows = [["id", *order], *([a, *("1" if a == b else correlation for b in order)] for a in order)]
        (tmp_path / "r.csv").write_text("".join(separator.join(row) + "\n" for row in rows))

    study = Study.draft(tmp_path)
    study.edit("study.prespec", "independent", 'correlation "r.csv"')
    write("0.3", IDS)
    study.register().finish()
    write("0,30", IDS[::-1], ";")
    assert study.api.diff() == [] and "verified" in study.ok("verify")
    write("0.1", IDS)
    assert_caught(study, "the correlations in r.csv changed")


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "cause"),
    [
        ("study.lock", '"rows": 48', '"rows": 47', "entry 1 of the lock was altered"),
        ("study.lock", '"outcomes_present": true', '"outcomes_present": false', "of the lock was altered"),
        ("study.lock", '"kind"', '"kind": "run", "kind"', "damaged"),
        ("study.lock", r"(?s).{40}\Z", "", "damaged"),
        ("study-report/results.json", '"supported"', '"refuted"', "output was altered"),
        ("study-report/results.json", '"blind": true', '"blind": false', "output was altered"),
        ("study-report/report.html", "locked before", "locked after", "output was altered"),
    ],
)
def test_an_edit_of_the_lock_or_the_output(study, file, pattern, replacement, cause):
    study.edit(file, pattern, replacement)
    assert cause in study.refused("verify")
    if file == "study.lock":
        assert cause in study.refused("run") and cause in study.refused("lock")


@pytest.mark.parametrize("what", ["frozen values", "no tables", "sample", "presence"])
def test_an_added_entry_with_a_right_digest_cannot_replace_what_was_locked(finished, tmp_path, what):
    study = finished["measure"].copy(tmp_path / "study")
    last = study.entries[-1]
    units = last.tables["units"]
    other = replace(units, columns=units.columns | {"f_a": units.columns["f_b"]})
    fields = {
        "frozen values": {"tables": last.tables | {"units": other}},
        "no tables": {"tables": {}},
        "sample": {"kind": "sample", "samples": {"first": IDS[:30]}},
        "presence": {"outcomes_present": False},
    }
    study.rewrite(*study.entries, replace(last, **fields[what]))
    assert "entry 4 of the lock contradicts" in study.refused("run")


def test_a_registration_without_the_frozen_values_is_refused(compared):
    first, run = compared.entries
    compared.rewrite(replace(first, tables={}), run)
    assert "data units: f_a was never locked" in compared.refused("run")


def test_an_amendment_cannot_keep_a_change_out_of_the_report(compared):
    compared.edit("study.prespec", "95%", "90%")
    compared.set("units.csv", "f_b", 0, "u01")
    compared.amend()
    compared.rewrite(*compared.entries[:-1], replace(compared.entries[-1], changes=(Change("plan", name="A comma"),)))
    compared.ok("run")
    assert "95% -&gt; 90%" in compared.html and "f_b is no longer locked as it was" in compared.html


def reorder(study):
    head, *blocks = study.spec.read_text().replace("cohort every from units join late\n", "").split("}\n")[:-1]
    turned = ["\n".join([lines[0], *lines[:0:-1], "}\n"]) for lines in map(str.splitlines, blocks)]
    study.spec.write_text(head + "}\ncohort every from units join late\n" + "".join(turned[::-1]))


def resave(study):
    for file in "units.csv", "late.csv":
        header, *rows = (line.split(",")[::-1] for line in (study.folder / file).read_text().splitlines())
        rows = [[cell.replace(".", ",") + "0" * ("." in cell) for cell in row] + ["x"] for row in rows[::-1]]
        lines = (";".join(f'"{cell}"' for cell in row) + "\r\n" for row in ([*header, "unused"], *rows))
        (study.folder / file).write_bytes("".join(lines).encode("utf-8-sig"))


def lay_out(study):
    study.edit("study.prespec", "\n  ", " # a comment\n\n\t", count=0)
    study.edit("study.prespec", "95%", "95.0%")


def end_lines(study):
    for file in "study.prespec", "study.lock", "units.csv", "late.csv":
        study.edit(file, "\n", "\r\n", count=0)


@pytest.mark.parametrize("change", [reorder, resave, lay_out, end_lines, lambda study: study.ok("fmt")])
def test_what_leaves_the_lock_valid(study, change):
    entries, claims = study.entries, study.results["claims"]
    change(study)
    assert study.api.diff() == []
    study.ok("verify")
    study.ok("run")
    assert (study.entries, study.results["claims"], study.registration["status"]) == (entries, claims, "locked")


@pytest.mark.parametrize("name", ["mergers", "castle", "filings"])
def test_the_examples_match_their_locks(tmp_path, name):
    shutil.copytree(Path(__file__).parents[2] / "specs" / name, tmp_path / name)
    spec = prespec.load(tmp_path / name / f"{name}.prespec")
    assert spec.lock().outcomes_present and spec.diff() == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize("state", ["absent", "blank", "one value"])
def test_whether_outcomes_are_present(tmp_path, kind, one_file, state):
    study = Study.draft(tmp_path, kind, one_file=one_file)
    if state != "absent":
        cells = dict.fromkeys("yh", [None] * (ROWS - 1) + [0 if state == "one value" else None])
        study.write(*(("units.csv", FROZEN | cells) if one_file else ("late.csv", {"id": IDS} | cells)))
    assert study.api.lock().outcomes_present == (state == "one value")
    assert study.finish().registration["blind"] == (state != "one value")


@pytest.mark.parametrize("text", ["", "\n", "id,y\n", "id\nu01\n", "\ufeff"])
def test_a_file_that_waits_for_its_outcomes(tmp_path, text):
    study = Study.draft(tmp_path)
    (tmp_path / "late.csv").write_bytes(text.encode())
    assert study.register().finish().registration["blind"]


def test_naming_another_file_does_not_hide_the_outcomes(tmp_path):
    study = Study.draft(tmp_path)
    study.arrive()
    assert study.api.lock({"late": tmp_path / "nowhere.csv"}).outcomes_present


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [("y: number", "frozen y: number"), ("join late", "join late {\n  let z = y\n  let w = z + f_a\n}")],
)
def test_an_outcome_that_is_frozen_or_derived_is_present(tmp_path, pattern, replacement):
    study = Study.draft(tmp_path, "effect")
    study.edit("study.prespec", pattern, replacement)
    study.edit("study.prespec", "outcome y", "outcome w" if "let" in replacement else "outcome y")
    study.arrive()
    assert study.api.lock().outcomes_present


@pytest.mark.parametrize("state", ["absent", "blank", "present"])
def test_outcomes_in_a_spread_table(tmp_path, state):
    def long(**levels):
        values = [value for column in levels.values() for value in column]
        return csv_text(id=IDS * len(levels), what=[name for name in levels for _ in IDS], value=values)

    forecasts = {"a": FROZEN["f_a"], "b": FROZEN["f_b"]}
    early = {"absent": {}, "blank": {"y": [None] * ROWS}, "present": {"y": OUTCOMES["y"]}}[state]
    blocks = block('data d from "d.csv"', "key id", "spread value by what", "frozen a, b: number", "y: number")
    blocks += block("compare x on d", "forecast a, b", "benchmark y", "noise gaussian 1", "dependence independent")
    write_study(tmp_path, blocks, d=long(**forecasts, **early))
    study = Study(tmp_path)
    study.ok("lock")
    (tmp_path / "d.csv").write_text(long(y=OUTCOMES["y"], **forecasts))
    study.ok("run")
    assert study.registration["blind"] == (state != "present")
    study.edit("d.csv", "u09,b,.*", "u09,b,0")
    assert "forecast b changed for 1 row (u09)" in study.refused("run")


@pytest.mark.parametrize("levels", [2, 2**62])
def test_a_sketch_names_the_changed_rows_or_none(levels):
    rng = np.random.default_rng(levels)
    for rows in [*rng.integers(1, 60, 600).tolist(), 2**15, 70_001]:
        before = rng.integers(0, levels, rows).astype(np.uint64)
        after = before.copy()
        after[rng.choice(rows, min(rows, rng.integers(0, 9)), replace=False)] ^= np.uint64(1)
        changed = np.flatnonzero(before != after).tolist()
        places = sketch.Places.by_position(rows)
        sums = sketch.sketches([places.marks(before), places.marks(after)], places, sketch.capacity(rows))
        found = sketch.changed_rows(*sums, places)
        assert found.more_than <= max(0, len(changed) - 1)
        assert found.rows == (changed if len(changed) <= min(sketch.MOST_CELLS, rows // 8) else [])


@pytest.mark.parametrize(
    "record",
    [
        Change("plan", name="data units: forecast f_b"),
        Change("forecast_changed", "units_old", "f_b"),
        Change("rows_unchanged", "units", "f_b", count=ROWS),
    ],
)
def test_a_record_that_only_mentions_a_column_does_not_own_up_to_its_change(compared, record):
    compared.set("units.csv", "f_b", 0, "u01")
    compared.amend()
    compared.rewrite(*compared.entries[:-1], replace(compared.entries[-1], changes=(record,)))
    changes = compared.api.run().results.registration.versions[1].changes
    assert changes == (str(record), "data units: f_b is no longer locked as it was")


def test_a_new_declaration_does_not_cover_for_new_values(compared):
    compared.edit("study.prespec", "y: number", "y: number in [-9, 9]")
    compared.set("late.csv", "y", 0, "u01")
    compared.amend()
    declaration, _ = compared.entries[-1].changes
    compared.rewrite(*compared.entries[:-1], replace(compared.entries[-1], changes=(declaration,)))
    assert "y is no longer locked" in compared.api.run().results.registration.versions[1].changes[-1]


def test_the_models_are_registered_and_a_dropped_one_is_named(tmp_path):
    study = Study.draft(tmp_path)
    study.edit("study.prespec", "forecast f_a, f_b", "forecast f_a, f_b, d")
    assert "forecast f_a, f_b, d" in study.api.lock().document.read_text()
    study.edit("study.prespec", "f_b, d", "f_b")
    study.edit("study.prespec", "independent", 'independent because "Far apart."')
    assert "compare first: forecast f_a, f_b, d -> f_a, f_b" in study.api.amend("A reason.").changes


def test_a_bad_cell_does_not_hide_the_outcomes_that_an_amendment_renames(tmp_path):
    study = Study.draft(tmp_path).register()
    study.arrive()
    study.set("late.csv", "y", "unknown", "u01")
    study.edit("study.prespec", r"\by\b", "z", count=0)
    assert study.api.amend("Another outcome.").outcomes_present


def test_a_key_that_is_mended_before_the_outcomes_stays_blind(tmp_path):
    study = Study.draft(tmp_path, one_file=True).register()
    study.set("units.csv", "id", "u00", "u01")
    study.edit("study.prespec", "key id", "key id, site")
    assert not study.api.amend("Ids repeat across sites.").outcomes_present
