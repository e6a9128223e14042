import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from prespec.cli import main


def prespec(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def spec(tmp_path):
    assert prespec("init", "mergers", tmp_path / "m").exit_code == 0
    return tmp_path / "m" / "mergers.prespec"


def test_the_example_shows_a_win_an_undecided_pair_and_dominance(spec):
    results = json.loads(prespec("run", spec, "--json").stdout)
    verdicts = [
        results["claims"][name]["verdict"] for name in ("blp_beats_upp", "blp_beats_logit", "blp_dominates_upp")
    ]
    assert verdicts == ["supported", "undecided", "supported"]
    shape = results["analyses"]["shape"]["pairs"]["logit"]["blp"]
    assert shape["box_lower"] < 0 < shape["lower"] and shape["rests_on"] == ["concentration", "gradual"]
    models = results["analyses"]["ranges"]["models"]
    assert models["upp"]["lower"] < models["blp"]["upper"]
    assert "simulated" in (spec.parent / "mergers-report" / "report.html").read_text(encoding="utf-8")


def test_the_same_inputs_give_the_same_bytes(spec, tmp_path):
    for seed in "12":
        command = [sys.executable, "-m", "prespec", "run", spec, "--out", tmp_path / seed]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONHASHSEED": seed})
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_check_reads_no_data_and_imports_no_numpy(spec):
    (spec.parent / "forecasts.csv").unlink()
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "prespec", "check", spec], capture_output=True, text=True
    )
    assert done.returncode == 0 and "numpy" not in done.stderr


def test_check_goes_through_every_spec(spec, tmp_path):
    (tmp_path / "bad.prespec").write_bytes(b"prespec 1\n\xff")
    done = prespec("check", tmp_path / "bad.prespec", tmp_path / "absent.prespec", spec, "--json")
    found = json.loads(done.stdout)
    assert done.exit_code == 1 and not found["ok"] and f"{spec}: ok" in done.stderr
    assert {(record["code"], record["line"]) for record in found["diagnostics"]} >= {("E101", 2), ("E501", None)}


def test_compile_prints_the_calls(spec):
    calls = json.loads(prespec("compile", spec).stdout)["calls"]
    assert [call["call"] for call in calls][:4] == ["read_table", "read_table", "build_cohort", "compare"]


def test_exit_codes(spec):
    assert prespec("run", spec, "--strict").exit_code == 4
    assert prespec("run", spec, "--data", "screens").exit_code == 2
    assert prespec("run", spec, "--data", "screen=x.csv").exit_code == 1
    assert prespec("init", "nothing").exit_code == 2


def test_data_can_come_from_elsewhere(spec, tmp_path):
    (spec.parent / "forecasts.csv").rename(tmp_path / "moved.csv")
    assert prespec("run", spec).exit_code == 1
    assert prespec("run", spec, "--data", f"screens={tmp_path / 'moved.csv'}").exit_code == 0


def test_init_overwrites_nothing(spec):
    spec.write_text("mine")
    assert prespec("init", "mergers", spec.parent).exit_code == 1
    assert spec.read_text() == "mine"


def test_a_full_disk_leaves_earlier_output_as_it_was(spec, tmp_path, monkeypatch):
    prespec("run", spec, "--out", tmp_path / "out")
    before, written = contents(tmp_path / "out"), []

    def full_after_one_file(descriptor):
        written.append(descriptor)
        if len(written) > 1:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_after_one_file)
    spec.write_text(spec.read_text().replace("95%", "90%"))
    done = prespec("run", spec, "--out", tmp_path / "out")
    assert done.exit_code == 1 and "No space left" in done.stderr
    assert contents(tmp_path / "out") == before
