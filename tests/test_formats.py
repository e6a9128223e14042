"""The stored formats. The studies in tests/formats were written by earlier releases, and must always open."""

import json
import shutil
from pathlib import Path

import jsonschema
import msgspec
import pytest
from msgspec.structs import replace

import prespec
from locked import Study
from prespec.lock.old_sentences import as_record
from prespec.schemas import FORMATS, schema
from prespec_runtime.amendments import Change
from prespec_runtime.results.study import Results

STORED = sorted(Path(__file__).parent.glob("formats/*"))
FILES = {"plan": "plan.json", "lock": "study.lock", "results": "results.json", "certificate": "certificate.json"}


def within(stored, opened):
    """Whether everything that was stored is still there. A later release may add keys."""
    if isinstance(stored, dict):
        return all(key in opened and within(value, opened[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(opened) and all(map(within, stored, opened))
    return stored == opened


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_file_opens_whole_and_fits_its_schema(folder, name):
    data = (folder / FILES[name]).read_bytes()
    stored, validator = json.loads(data), jsonschema.Draft202012Validator(json.loads(schema(name)))
    if name == "results":
        opened = Results.from_json(data).to_json()
    else:
        opened = msgspec.json.encode(msgspec.json.decode(data, type=FORMATS[name]))
    assert within(stored, json.loads(opened))
    validator.check_schema(validator.schema)
    validator.validate(stored)
    assert not validator.is_valid(stored | {"format": f"prespec-{name}/0"})


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_lock_still_holds_its_study(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "study")
    spec, stored = prespec.load(copy / "study.prespec"), Results.from_json((copy / "results.json").read_bytes())
    results = spec.run().results
    assert spec.diff() == []
    assert (results.registration.status, results.registration.digest) == ("amended", stored.registration.digest)
    assert {name: claim.verdict for name, claim in results.claims.items()} == {
        name: claim.verdict for name, claim in stored.claims.items()
    }


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("specs/*/*.prespec")), ids=lambda path: path.stem
)
def test_the_examples_fit_the_schemas(path):
    spec = prespec.load(path)
    outcome = spec.run()
    for name, data in (
        ("plan", spec.plan.canonical_json()),
        ("results", outcome.results.to_json()),
        ("certificate", outcome.certificate),
    ):
        assert list(jsonschema.Draft202012Validator(json.loads(schema(name))).iter_errors(json.loads(data))) == []


@pytest.fixture
def old_study(tmp_path):
    """A study under `prespec-lock/1`, which was amended and run."""
    return Study(shutil.copytree(STORED[0], tmp_path / "study"))


def test_an_old_lock_is_extended_with_its_entries_intact(old_study):
    stored = json.loads(old_study.lock.read_text())["entries"]
    old_study.edit("study.prespec", "95%", "99%")
    old_study.amend()
    old_study.ok("run")
    old_study.ok("verify")

    extended = json.loads(old_study.lock.read_text())
    assert extended["format"] == "prespec-lock/2" and extended["entries"][: len(stored)] == stored
    changes = [version["changes"] for version in old_study.registration["versions"]]
    assert changes == [[], ["confidence 90% -> 95%"], ["confidence 95% -> 99%"]]


def test_an_old_lock_names_a_change_behind_a_new_row(old_study):
    *_, last = (old_study.folder / "outcomes.csv").read_text().splitlines()
    key, rest = last.split(",", 1)
    old_study.edit("outcomes.csv", r"\Z", f"new,{rest}\n")
    old_study.set("outcomes.csv", "y", 7, key)
    assert old_study.api.diff() == [
        "data outcomes: 1 row (new) was added",
        f"data outcomes: column y changed for 1 row ({key})",
    ]


def test_an_old_lock_holds_a_reworded_spec(tmp_path):
    study = Study(shutil.copytree(STORED[1], tmp_path / "study"))
    study.edit("study.prespec", "controls x, year, g", "controls year\n  controls g, x")
    assert study.api.diff() == [] and study.api.run().results.registration.digest == study.entries[-1].digest


@pytest.mark.parametrize(
    ("sentence", "record"),
    [
        ("data d is absent", Change("table_absent", "d")),
        ("data d: x is absent", Change("column_absent", "d", "x")),
        ("data d: 186 rows -> 386, so no value can be compared", Change("rows_unmatched", "d")),
        ("data d: the key id changed, or rows were moved, so no value can be compared", Change("rows_unmatched", "d")),
        ("data d: the group g lost a and b", Change("group_lost", "d", "g")),
        ("data d: forecast f changed for 1 row (a: b)", Change("column_changed", "d", "f")),
        ("data d: column x changed, or rows without a key were moved", Change("column_changed", "d", "x")),
        ("another lock, in commit 0123456789ab, was discarded", Change("lock_discarded")),
        ("data d: column x: a slip", None),
        ("confidence 90% -> 95%", None),
    ],
)
def test_the_sentences_of_an_old_amendment(sentence, record):
    assert as_record(sentence) == record


@pytest.mark.parametrize(
    "fields", [{"kind": "seal"}, {"kind": "run", "attachments": {"prep.py": "0"}}, {"kind": "run", "looks": ("noisy",)}]
)
def test_a_lock_with_data_that_arrive_over_time_is_refused(old_study, fields):
    old_study.rewrite(*old_study.entries, replace(old_study.entries[-1], plan=None, version=2, **fields))
    assert "from a later release" in old_study.refused("run")
