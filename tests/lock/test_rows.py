"""Rows that are added or removed, and the changes beside them."""

import numpy as np
import pytest
from msgspec.structs import replace

from locked import FROZEN, IDS, OUTCOMES, Study
from prespec.lock import keys, sketch
from prespec_runtime.amendments import Change
from studies import block, write_study

LABELS = block('data d from "d.csv"', "key id", "frozen h: flag", "y: number")
LABELS += block("compare c on d", "forecast h", "benchmark y", "noise gaussian 1", "dependence independent")


def write(study, ids, flipped=()):
    study.write("d.csv", {"id": [f"k{i:05}" for i in ids], "h": [int(i % 3 == 0) ^ (i in flipped) for i in ids]})


def locked(folder, ids, blocks=LABELS):
    write_study(folder, blocks)
    write(study := Study(folder), ids)
    study.ok("lock")
    return study


@pytest.mark.parametrize("rows", [186, 3000])
def test_new_rows_among_the_locked_ones_hide_nothing(tmp_path, rows):
    old = list(range(0, 2 * rows, 2))
    study, every = locked(tmp_path, old), sorted([*old, *range(1, 400, 2)])
    assert study.lock.stat().st_size < 16_000

    write(study, every)
    added, rest = study.api.diff()
    assert added.startswith("data d: 200 rows (k00001, k00003, ") and added.endswith(" and 150 more) were added")
    assert rest == f"data d: nothing changed in the other {rows:,} rows"
    write(study, every, flipped=(4, 90))
    assert study.api.diff() == [added, "data d: forecast h changed for 2 rows (k00004 and k00090)"]
    write(study, every, flipped=old[:40])
    assert study.api.diff() == [added, "data d: forecast h changed for more than 5 locked rows"]


def test_with_the_locked_file_in_git_every_row_is_named(tmp_path):
    study = locked(tmp_path, range(186)).commit()
    write(study, range(1, 386), flipped=range(10, 50))
    for revision in None, "HEAD":
        _, removed, changed = study.api.diff(revision)
        assert removed == "data d: 1 row (k00000) was removed"
        assert "for 40 rows" in changed and all(f"k{i:05}" in changed for i in range(10, 50))


@pytest.mark.parametrize("key", ["key id", "id: category"])
@pytest.mark.parametrize("flipped", [(), (7,)])
def test_many_rows_at_the_end_of_a_large_file(tmp_path, key, flipped):
    old = list(range(2000, -1, -2)) + list(range(3, 100, 4))
    study = locked(tmp_path, old, LABELS.replace("key id", key if "key" in key else f"frozen {key}"))
    write(study, [*old, *range(101, 4000, 2)], flipped)
    added, rest = study.api.diff()
    assert "1,950 rows" in added and ("h changed for 1 row" if flipped else "nothing changed") in rest


def test_too_many_scattered_rows_are_not_called_unchanged(tmp_path):
    study = locked(tmp_path, range(0, 3000, 2))
    write(study, range(3000))
    assert study.api.diff() == [
        "data d: the locked rows cannot be found (1,500 rows then, 3,000 now), so any value may have changed"
    ]


@pytest.mark.parametrize("rows", [60, 2000])
def test_a_change_beside_removed_rows(tmp_path, rows):
    study = locked(tmp_path, range(rows))
    write(study, range(2, rows + 1), flipped=(9,))
    assert study.api.diff()[1:] == [
        "data d: 2 rows were removed",
        "data d: forecast h changed for 1 row (k00009)",
        "data d: with rows removed, the lock cannot show that nothing else changed in the others",
    ]


def test_a_removed_row_is_named_from_another_table(tmp_path):
    study = Study.draft(tmp_path).register().finish()
    study.edit("late.csv", "u07,.*\n", "")
    assert study.api.diff()[0] == "data late: 1 row (u07) was removed"


@pytest.mark.parametrize("again", [False, True])
def test_an_amendment_that_lists_only_its_new_rows(tmp_path, again):
    study = Study.draft(tmp_path).register().finish()
    study.edit("late.csv", r"\Z", "v,0,\n")
    study.set("late.csv", "y", 0, "u07")
    study.amend()
    added, changed = study.entries[-1].changes
    study.rewrite(*study.entries[:-1], replace(study.entries[-1], changes=(added,)))
    if again:
        study.edit("late.csv", r"\Z", "w,0,\n")
        study.amend()
    assert study.api.run().results.registration.versions[1].changes == (str(added), str(changed))


def test_a_table_that_only_lists_the_units(tmp_path):
    study = Study.draft(tmp_path)
    study.edit("study.prespec", r"  frozen.*\n", "", count=0)
    study.edit("study.prespec", "forecast f_a, f_b", "forecast f_a = 1\n  forecast f_b = 2")
    study.register().write("late.csv", OUTCOMES)
    study.write("units.csv", {"id": IDS[1:]})
    assert "data units: 1 row (u00) was removed" in study.refused("run")
    study.write("units.csv", FROZEN)
    assert study.finish().registration["blind"]


def test_a_folded_record_gives_the_right_marks_or_none():
    rng = np.random.default_rng(2)
    for count in [0, 1, 2, *rng.integers(3, 400, 30), 700, 3000]:
        marks = rng.integers(0, 2**64, 5000, np.uint64)
        removed = int(rng.integers(0, min(count, 500) + 1))
        then, now = marks[:2000], marks[removed : 2000 + count - removed]
        found = keys.differing(keys.recorded(("id",), then), now)
        assert found is None if count >= 700 else np.array_equal(np.sort(found), np.setxor1d(then, now))


def test_a_sketch_finds_changes_beside_as_many_removed_rows_as_it_can():
    rng = np.random.default_rng(3)
    for _ in range(300):
        marks, before = rng.integers(0, 2**64, 80, np.uint64), rng.integers(0, 2, 80).astype(np.uint64)
        removed, changed = int(rng.integers(0, 11)), int(rng.integers(0, 6))
        every, kept, gone = map(sketch.Places.by_key, (marks, marks[removed:], marks[:removed]))
        after = before[removed:] ^ (np.arange(80 - removed) < changed)

        (then,), (now,) = (
            sketch.sketches([every.marks(before)], every, 5),
            sketch.sketches([kept.marks(after)], kept, 5),
        )
        found = sketch.changed_rows(then, now, kept, gone)
        assert found.rows == (list(range(changed)) if removed + 2 * changed <= 10 else [])


@pytest.mark.parametrize(("rows", "said"), [(3, "3 rows (u00, u01 and u02)"), (20, "more than 5 locked rows")])
def test_an_amendment_that_names_too_few_rows(tmp_path, rows, said):
    study = Study.draft(tmp_path).register().finish()
    study.set("late.csv", "y", 9, *IDS[:rows])
    study.amend()
    understated = Change("column_changed", "late", "y", count=1, items=("u00",))
    study.rewrite(*study.entries[:-1], replace(study.entries[-1], changes=(understated,)))
    assert study.api.run().results.registration.versions[1].changes[1] == f"data late: column y changed for {said}"
