"""A kill, a full disk or two commands at once leave each file either as it was or whole."""

import errno
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import prespec
from locked import Study
from prespec.lock import chain

WORDS = {"lock": ["lock"], "amend": ["amend", "--reason", "Wider."], "run": ["run"]}


@pytest.fixture(params=WORDS)
def command(request):
    return request.param


@pytest.fixture
def study(tmp_path, command):
    """Ready for the command. Before `run` it has a report, of the study before it was locked."""
    study = Study.draft(tmp_path / "study")
    if command == "run":
        study.finish().register()
    if command == "amend":
        study.register().edit("study.prespec", "95%", "99%")
    return study


def files(study):
    return {path: path.read_bytes() for path in study.folder.rglob("*") if path.is_file()}


def kinds(study):
    return [entry.kind for entry in study.entries] if study.lock.exists() else []


def recovers(study, command, before):
    assert kinds(study) in (before, [*before, command])
    if command == "run":
        assert study.html.rstrip().endswith("</html>") and study.results["claims"]
        assert json.loads((study.report / "certificate.json").read_bytes())["plan_sha256"]
    elif kinds(study) == before:
        study.ok(*WORDS[command])
    assert (study.folder / f"study-registration-{study.entries[0].digest[:8]}.txt").exists()
    return "is verified" in study.finish().ok("verify")


def test_a_kill_at_each_step(study, command, tmp_path, monkeypatch):
    """A kill leaves what is on disk at that moment, so the folder is copied around each step."""
    before, moments = kinds(study), []

    def watched(step):
        def call(*arguments):
            moments.append(study.copy(tmp_path / str(len(moments))))
            step(*arguments)
            moments.append(study.copy(tmp_path / str(len(moments))))

        return call

    with monkeypatch.context() as patch:
        for name in "fsync", "replace":
            patch.setattr(os, name, watched(getattr(os, name)))
        study.ok(*WORDS[command])
    assert len(moments) == 4 * {"lock": 2, "amend": 1, "run": 4}[command]
    for moment in moments:
        assert recovers(moment, command, before)


def test_a_process_that_dies_while_it_holds_the_lock_blocks_nobody(tmp_path):
    study = Study.draft(tmp_path)
    script = "import os, sys, prespec; os.replace = lambda *_: os._exit(9); prespec.load(sys.argv[1]).lock()"
    assert subprocess.run([sys.executable, "-c", script, study.spec]).returncode == 9
    assert recovers(study, "lock", [])


def test_a_disk_that_fills_at_each_file(study, command, tmp_path, monkeypatch):
    for room in range({"lock": 2, "amend": 1, "run": 4}[command]):
        copy, calls = study.copy(tmp_path / str(room)), itertools.count()
        before = files(copy)

        def fsync(descriptor, calls=calls, room=room):
            if next(calls) >= room:
                os.ftruncate(descriptor, 10)
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            assert "No space left" in copy.refused(*WORDS[command], code=1)
        after = files(copy)
        if command == "run" and room:
            del before[copy.lock], after[copy.lock]
        assert after == before and recovers(copy, command, kinds(study))


def test_of_two_commands_at_once_one_adds_its_entry(study, command, monkeypatch):
    before, together, append, write = kinds(study), threading.Barrier(2), chain.append, chain.write_together

    def at_once(*arguments):
        together.wait(30)
        return append(*arguments)

    def slowly(*arguments):
        time.sleep(0.1)
        write(*arguments)

    def attempt(spec):
        try:
            {"lock": spec.lock, "amend": lambda: spec.amend("Wider."), "run": spec.run}[command]()
        except prespec.PrespecError as error:
            return error.diagnostics[0].message
        return "done"

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(chain, "append", at_once)
        patch.setattr(chain, "write_together", slowly)
        said = sorted(pool.map(attempt, [study.api, study.api]))
    assert said == ["another command changed the lock meanwhile", "done"]
    assert kinds(study) == [*before, command] and recovers(study, command, before)


def test_two_reports_saved_at_once_are_whole(tmp_path):
    study = Study.draft(tmp_path).register().finish()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(study.api.run().save, [study.report] * 10))
    assert "is verified" in study.ok("verify") and len(list(study.report.iterdir())) == 3
