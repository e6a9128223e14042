"""The commands on computers that are not ours: other encodings, full disks, open files and absent libraries."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from locked import Study
from prespec.cli import main

ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="/dev/full is Linux's")
CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def program(study, *words, encoding="utf-8", **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    return subprocess.run([sys.executable, "-m", "prespec", *words], cwd=study.folder, env=environment, **streams)


@pytest.fixture
def study(tmp_path):
    study = Study.draft(tmp_path)
    study.arrive()
    study.edit("study.prespec", "Test", "Café − τ")
    return study


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_is_utf_8_whatever_the_locale(study, encoding):
    summary = program(study, "run", "study.prespec", encoding=encoding)
    assert summary.returncode == 0 and "Café − τ" in summary.stdout.decode()
    plan = program(study, "compile", "study.prespec", encoding=encoding)
    assert json.loads(plan.stdout.decode())["study"]["title"] == "Café − τ"
    assert "τ.prespec" in program(study, "check", "τ.prespec", encoding=encoding).stderr.decode()


@ON_LINUX
@pytest.mark.parametrize("words", ["--help", "schema results", "check study.prespec", "lock study.prespec"])
def test_a_full_disk_or_a_closed_pipe_as_standard_output(study, words):
    with Path("/dev/full").open("wb") as full:
        done = program(study, *words.split(), stdout=full)
    assert done.returncode == 1
    assert b"error[E501]: cannot finish writing: No space left" in done.stderr
    assert b"Traceback" not in done.stderr and b"Exception" not in done.stderr

    study.lock.unlink(missing_ok=True)
    reader, writer = os.pipe()
    os.close(reader)
    done = program(study, *words.split(), stdout=writer)
    os.close(writer)
    assert done.returncode == 1
    assert b"Traceback" not in done.stderr and b"Exception" not in done.stderr


@ON_LINUX
def test_the_language_server_on_a_full_disk(study):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}})
    with Path("/dev/full").open("wb") as full:
        done = program(study, "lsp", stdout=full, input=f"Content-Length: {len(request)}\r\n\r\n{request}".encode())
    assert done.returncode == 1 and b"No space left" in done.stderr and b"Traceback" not in done.stderr


@ON_LINUX
def test_a_run_without_standard_streams(study):
    assert program(study, "run", "study.prespec", preexec_fn=lambda: os.closerange(1, 3)).returncode == 0
    assert "Café" in study.html


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_file_that_is_open_elsewhere_leaves_the_folder_as_it_was(study, monkeypatch):
    study.edit("study.prespec", "  benchmark y", "  benchmark y\n  by d")
    study.ok("run", "--format", "csv")
    before = contents(study.report)
    study.edit("study.prespec", "\n  by d", "")
    study.edit("study.prespec", "Café", "Bar")

    def refusing(change, held):
        def call(*paths, **options):
            if Path(paths[-1]) == held:
                raise PermissionError(13, "Access is denied")
            change(*paths, **options)

        return call

    for held in before:
        with monkeypatch.context() as patch:
            for name in "replace", "unlink":
                patch.setattr(os, name, refusing(getattr(os, name), held))
            message = study.refused("run", "--format", "md", code=1)
        assert f"cannot replace `{held.name}`" in message and "close it" in message
        assert contents(study.report) == before

    study.ok("run")
    assert before.keys() - contents(study.report).keys(), "no table became obsolete"


class WithoutOpenMP:
    def find_spec(self, name, *_):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file: No such file or directory")


@pytest.mark.parametrize("words", ["lock", "check --data", "run", "rehearse", "verify"])
def test_boosting_without_openmp(tmp_path, monkeypatch, words):
    study = Study.draft(tmp_path, "effect")
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "meta_path", [WithoutOpenMP(), *sys.meta_path])
    study.ok("check", "--data")

    study.edit("study.prespec", "learner ols", "learner boosting")
    message = study.refused(*words.split(), code=1)
    assert "Install OpenMP" in message and "libgomp.so.1" in message
    assert not study.lock.exists()


def test_control_characters_reach_no_report_and_no_terminal(study):
    text = "\x1b[2J\x07\x7f\x9bX"
    study.edit("study.prespec", "Café", f"title {text}")
    study.edit("study.prespec", "Which", f"question {text}")
    study.edit("study.prespec", "  benchmark y", f'  benchmark y because "reason {text}"\n  by site')
    study.edit("units.csv", ",s1,", f",level {text},", count=0)

    said = study.ok("lock") + study.ok("check", "--data") + study.ok("run", "--format", "md,csv,latex")
    said += study.ok("verify") + study.refused("run", "extra\x07", code=2)
    said += CliRunner().invoke(main, ["--\x07"]).output + CliRunner().invoke(main, ["\x07"]).output
    assert not CONTROLS.search(said)

    written = [*study.folder.glob("*.txt"), *study.report.glob("report.*"), *study.report.glob("tables/table-*")]
    assert {path.suffix for path in written} == {".txt", ".html", ".md", ".csv", ".tex"}
    for path in written:
        assert not CONTROLS.search(path.read_text(encoding="utf-8")), path.name
    assert "level \ufffd[2J\ufffd\ufffd\ufffdX" in study.html
