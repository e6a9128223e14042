"""A real scheduler and two workers on loopback must give what this machine gives, or say what is wrong."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from distributed import Client

import errands
import prespec
from loopback import Loopback
from prespec.cli import main
from prespec_runtime import cluster
from prespec_runtime.context import Context
from prespec_runtime.executor import execute
from prespec_runtime.rehearsal.rehearse import rehearse
from prespec_runtime.tables.partitions import partitions
from prespec_runtime.tables.pieces import Piece
from studies import block, write_study

ROWS, FILES = 2400, 12
DATA = block(
    'data d from "docs"', "key id", "frozen m, y: flag", "frozen x, d, firm: number", "frozen k: category", "z: number"
)
MEASURE = (
    DATA
    + block('data labels from "labels.csv"', "key id", "h: flag")
    + "cohort c from d join labels\n"
    + block(
        "measure a on c",
        *("machine m", "human h", "audit probability 0.3", "estimate slope of y on label", "drift none", "by k"),
    )
)


def effect(learner):
    lines = "outcome z", "treatment d", "controls x", "block firm", "drift none", "folds 2", "repeats 1"
    return DATA + block(
        "effect a on d", *lines, f"learner {learner}", "planning slope 0.1", "planning sd 1", "planning correlation 0"
    )


def study(folder, blocks):
    """Simulated documents in several files, and an audit of some."""
    rng = np.random.default_rng(0)
    truth, (x, d, noise) = rng.random(ROWS) < 0.4, rng.normal(size=(3, ROWS))
    frame = pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "m": truth ^ (rng.random(ROWS) < 0.1),
            "y": rng.random(ROWS) < 0.2 + 0.3 * truth,
            "k": rng.choice(["a", "b"], ROWS),
            "firm": rng.integers(60, size=ROWS),
            "x": x,
            "d": d + np.sin(2 * x),
            "z": d + np.abs(x) + noise,
        }
    )
    (folder / "docs").mkdir()
    for number, part in enumerate(frame.iter_slices(ROWS // FILES)):
        part.write_parquet(folder / f"docs/part-{number:02}.parquet")
    frame.select("id", h=truth).filter(rng.random(ROWS) < 0.3).write_csv(folder / "labels.csv")
    return prespec.load(write_study(folder, blocks))


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A task may kill one worker, whose nanny starts another. It fails when it has killed two."""
    settings = {"PYTHONPATH": str(Path(__file__).parent), "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    with Loopback(tmp_path_factory.mktemp("dask"), **settings) as started:
        for _ in range(2):
            started.worker("--nthreads", "2")
        with Client(started.address, set_as_default=False) as client:
            yield client


@pytest.fixture
def client(dask):
    dask.wait_for_workers(2, timeout=60)
    return dask


@pytest.fixture
def address(client):
    return client.scheduler.address


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def mapped(scheduler, task, shared, items):
    with cluster.connected(scheduler) as workers:
        return list(workers.map(task, shared, items))


def fault(call, *arguments, **options):
    with pytest.raises(prespec.PrespecError) as caught:
        call(*arguments, **options)
    [found] = caught.value.diagnostics
    return found


def tasks_run(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def at_first_step(action):
    """Progress that does something once, in mid-run."""
    actions = [action]

    @contextmanager
    def progress(name, size):
        yield lambda _: actions and actions.pop()()

    return progress


@pytest.mark.parametrize("blocks", [MEASURE, effect("ridge")], ids=["measure", "effect"])
def test_streams_give_the_same_bytes_and_verify_both_ways(blocks, client, address, tmp_path, monkeypatch):
    """By relative paths, which mean nothing in the workers' own folder."""
    study(tmp_path, blocks)
    monkeypatch.chdir(tmp_path)
    before = tasks_run(client)
    assert command("run", "study.prespec", "--out", "there", "--scheduler", address).exit_code == 0
    assert tasks_run(client) - before >= 2 * FILES
    assert command("run", "study.prespec", "--out", "here").exit_code == 0
    assert Path("there/results.json").read_bytes() == Path("here/results.json").read_bytes()
    assert command("verify", "study.prespec", "there").exit_code == 0
    assert command("verify", "study.prespec", "here", "--scheduler", address).exit_code == 0


def test_a_lock_from_the_cluster_holds_here(address, tmp_path):
    spec = study(tmp_path, MEASURE)
    assert command("lock", spec.path, "--scheduler", address).exit_code == 0
    assert spec.diff() == [] and spec.check_data(scheduler=address) == spec.check_data()
    checked = command("check", spec.path, "--data", "--scheduler", address)
    assert checked.exit_code == 0 and checked.output == command("check", spec.path, "--data").output


@pytest.mark.parametrize("learner", ["boosting", "forest"])
def test_trees_give_the_same_results(learner, client, tmp_path):
    spec = study(tmp_path, effect(learner))
    data, before = {"d": pl.read_parquet(tmp_path / "docs")}, tasks_run(client)
    assert spec.run(data, scheduler=client).results.to_json() == spec.run(data).results.to_json()
    assert tasks_run(client) > before and client.status == "running"


def test_a_rehearsal_gives_the_same_results_and_reads_no_outcome(client, tmp_path, monkeypatch):
    spec = study(tmp_path, effect("ols"))
    alone = spec.rehearse(runs=24)
    for file in tmp_path.glob("docs/*"):
        pl.read_parquet(file).with_columns(z=pl.lit("nonsense")).write_parquet(file)
    monkeypatch.chdir(tmp_path)
    before = tasks_run(client)
    assert prespec.load("study.prespec").rehearse(runs=24, scheduler=client).to_json() == alone.to_json()
    assert tasks_run(client) - before >= 8


def test_a_rehearsal_refuses_workers_that_read_other_values(client, tmp_path):
    spec = study(tmp_path, effect("ols"))
    with cluster.connected(client) as workers:
        context = Context(tmp_path, {}, at_first_step((tmp_path / "docs/part-03.parquet").unlink), workers=workers)
        assert "reads other values" in fault(rehearse, spec.plan, context, 8).message


def test_results_are_in_order_and_both_workers_share_a_bounded_window(client):
    taken = []
    with cluster.connected(client) as workers:
        results = workers.map(errands.process_after, 0.05, (taken.append(item) or item for item in range(60)))
        first = next(results)
        assert len(taken) < 12
        items, processes = zip(first, *results, strict=True)
    assert items == tuple(range(60)) and len(set(processes)) == 2


def test_shared_is_packed_once_and_unpacked_once_a_worker(client, tmp_path):
    assert mapped(client, errands.item_itself, errands.Counted(tmp_path / "log"), range(30)) == list(range(30))
    lines = (tmp_path / "log").read_text().split()
    assert lines.count("packed") == 1 and lines.count("unpacked") <= 2


def test_errors_come_back_as_themselves(client):
    assert fault(mapped, client, errands.refuse, None, ["here"]) == fault(errands.refuse, None, "here")
    for error in (TimeoutError("own"), OSError("own"), ZeroDivisionError("own")):
        with pytest.raises(type(error), match="own"):
            mapped(client, errands.fail, error, [0])


def test_an_interrupt_cancels_the_tasks(client):
    with pytest.raises(KeyboardInterrupt), cluster.connected(client) as workers:
        next(results := workers.map(errands.process_after, 0.2, range(1000)))
        raise KeyboardInterrupt
    deadline = time.monotonic() + 30
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
        assert time.monotonic() < deadline, results
        time.sleep(0.05)


def test_a_damaged_partition_is_named_and_nothing_is_written(address, tmp_path):
    spec = study(tmp_path, MEASURE)
    (file := tmp_path / "docs/part-07.parquet").write_bytes(file.read_bytes()[:-50])
    done = command("run", spec.path, "--scheduler", address)
    assert done.exit_code == 1 and "part-07.parquet" in done.stderr and "damaged" in done.stderr
    assert done.stderr == command("run", spec.path).stderr and not (tmp_path / "study-report").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that each process sees in its own way")
def test_a_worker_that_cannot_see_the_files(client, tmp_path, monkeypatch):
    spec = study(tmp_path, MEASURE)
    monkeypatch.chdir(tmp_path)
    for data in ({"d": "/proc/self/cwd/docs"}, {"labels": "/proc/self/cwd/labels.csv"}):
        found = fault(spec.run, data, scheduler=client)
        assert found.code == "E512" and "tcp://" in found.message and found.place.startswith(*data.values())


def test_a_worker_killed_in_mid_run_changes_nothing(client, tmp_path):
    spec, [victim, _] = study(tmp_path, MEASURE), client.run(os.getpid).values()
    with cluster.connected(client) as workers:
        context = Context(tmp_path, {}, at_first_step(lambda: os.kill(victim, signal.SIGKILL)), workers=workers)
        results = execute(spec.plan, context, spec.provenance)
    assert results.to_json() == execute(spec.plan, Context(tmp_path, {}), spec.provenance).to_json()
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()


def test_shared_outlives_the_only_worker_that_held_it(client, tmp_path):
    assert mapped(client, errands.die_once, tmp_path / "died", [7]) == [7]


def test_a_task_that_keeps_killing_workers_names_its_file(client, tmp_path):
    (tmp_path / "huge.csv").touch()
    piece = Piece(partitions(tmp_path)[0], (0, 0))
    found = fault(mapped, client, errands.die, None, [(piece, None)])
    assert (found.code, found.place) == ("E512", str(tmp_path / "huge.csv")) and "memory" in found.remedy


def test_an_unreachable_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.3)
    spec = study(tmp_path, MEASURE)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = command("run", spec.path, "--scheduler", address)
    assert done.exit_code == 1 and "cannot reach" in done.stderr and address in done.stderr
    assert not (tmp_path / "study-report").exists()
    assert {fault(spec.run, scheduler=wrong).code for wrong in ("", "tcp://127.0.0.1:port", 8786)} == {"E512"}


def test_no_workers_then_unfit_workers_then_no_scheduler(tmp_path, monkeypatch):
    """`verify` must not take any of these for a change in the data."""
    spec, out = study(tmp_path, MEASURE), tmp_path / "out"
    spec.run().save(out)
    (old := tmp_path / "old/polars-0.1.dist-info").mkdir(parents=True)
    (old / "METADATA").write_text("Name: polars\nVersion: 0.1\n")
    (bare := tmp_path / "bare/prespec_runtime").mkdir(parents=True)
    (bare / "__init__.py").write_text("raise ModuleNotFoundError('absent')")
    with Loopback(tmp_path) as own:
        with monkeypatch.context() as patch:
            patch.setattr(cluster, "SECONDS_FOR_WORKERS", 0.2)
            found = fault(spec.verify, out, scheduler=own.address)
        assert found.place == own.address and f"dask worker {own.address}" in found.remedy
        monkeypatch.setattr(cluster, "SECONDS_FOR_WORKERS", 60)
        worker = own.worker("--no-nanny", PYTHONPATH=str(old.parent))
        found = fault(spec.verify, out, scheduler=own.address)
        assert found.code == "E512" and "polars 0.1" in found.message and found.place.startswith("tcp://")
        with pytest.raises(prespec.PrespecError, match="has no prespec"), cluster.connected(own.address) as workers:
            own.kill(worker)
            own.worker("--no-nanny", PYTHONPATH=str(bare.parent))
            list(workers.map(errands.item_itself, None, [0]))
        with pytest.raises(prespec.PrespecError, match="stopped answering"), cluster.connected(own.address) as workers:
            list(workers.map(errands.item_itself, None, (item and own.kill(own.scheduler) for item in range(2))))


def test_without_a_scheduler_dask_is_not_imported(tmp_path):
    script = "import sys, prespec; prespec.load(sys.argv[1]).run(); print({'dask', 'distributed'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, study(tmp_path, MEASURE).path]).strip() == b"set()"
