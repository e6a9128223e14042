"""Ctrl-C ends any job and leaves earlier output whole. benchmarks/interrupt.py measures how soon."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import errands
import prespec
from prespec_runtime.rehearsal.processes import Processes

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

ROOT = Path(__file__).parents[1]
PATIENCE = 60
START = """
import hashlib, os, signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)

def endless(*_):
    "A call into C that no signal ends, after a word to the test."
    os.write(2, b"ready\\n")
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
"""
AS_RUN = """
import prespec.api, prespec.cli

def run(*_, **__):
    import polars  # It has a signal handler of its own.
    {}

prespec.api.Spec.run = run
prespec.cli.main(["run", "specs/mergers/mergers.prespec", "--out", sys.argv[1]])
"""


def interrupted(script, *arguments, number=signal.SIGINT):
    """The exit status and standard error. Every child holds that pipe, so it ends only when they all have."""
    command = [sys.executable, "-c", START + script, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, bufsize=0, start_new_session=True
    ) as process:
        try:
            assert process.stderr.readline() == b"ready\n"
            os.killpg(process.pid, number)
            said = process.communicate(timeout=PATIENCE)[1].decode().replace("ready\n", "")
        finally:
            process.kill()
    return process.returncode, said


@pytest.mark.parametrize(
    "work",
    [
        "endless()",
        "from prespec_runtime.workers import Threads; list(Threads(1).map(endless, None, [0]))",
        "from prespec_runtime.rehearsal.processes import Processes; import errands; "
        "list(Processes(2).map(errands.linger, None, range(9)))",
    ],
    ids=["in C", "in threads", "in processes"],
)
def test_a_command_stops_with_one_word(work, tmp_path):
    assert interrupted(AS_RUN.format(work), tmp_path) == (130, "Interrupted.\n")
    assert list(tmp_path.iterdir()) == []


def test_python_gets_its_interrupt_while_threads_work():
    script = """
import polars
from prespec_runtime.workers import Threads
try:
    list(Threads(1).map(endless, None, [0]))
except KeyboardInterrupt:
    os._exit(7)
"""
    assert interrupted(script) == (7, "")


def test_processes_end_with_a_parent_that_is_killed():
    script = "import errands\nfrom prespec_runtime.rehearsal.processes import Processes\n"
    script += "list(Processes(2).map(errands.linger, None, range(9)))"
    assert interrupted(script, number=signal.SIGKILL) == (-signal.SIGKILL, "")


def test_a_process_that_dies_or_refuses_gives_a_clear_error():
    with pytest.raises(prespec.PrespecError, match=r"E512.*ended early"):
        list(Processes(1).map(errands.die, None, [0]))
    with pytest.raises(prespec.PrespecError, match="no good"):
        list(Processes(1).map(errands.refuse, None, ["here"]))


@pytest.mark.parametrize("caller", ["command", "python"])
def test_an_interrupt_between_two_renames_waits_for_the_last(caller, tmp_path):
    script = """
import prespec.cli
replace = os.replace

def slowly(*paths):
    replace(*paths)
    if not str(paths[1]).startswith(folder):  # The cache of compiled templates is renamed into place too.
        return
    os.replace = replace
    os.write(2, b"ready\\n")
    time.sleep(1.5)

os.replace = slowly
spec, folder, caller = sys.argv[1:]
if caller == "command":
    prespec.cli.main(["run", spec, "--out", folder])
try:
    prespec.load(spec).run().save(folder)
except KeyboardInterrupt:
    os._exit(130)
"""
    spec = ROOT / "specs/mergers/mergers.prespec"
    assert interrupted(script, spec, tmp_path, caller)[0] == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["certificate.json", "report.html", "results.json"]
    assert prespec.load(spec).verify(tmp_path)
