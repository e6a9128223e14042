"""The stored formats. The studies in tests/formats were written by earlier releases, and must always open."""

import json
import shutil
from pathlib import Path

import jsonschema
import msgspec
import pytest

import prespec
from prespec.schemas import FORMATS, schema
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
