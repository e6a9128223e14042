"""Every case of benchmarks/run.py runs at a toy size, and growth is judged without start-up."""

from pathlib import Path

import pytest
from click.testing import CliRunner

import run
from harness import PRESPEC, Cost
from prespec.cli import main
from speed.bench import Bench
from speed.cases import SUITES
from speed.growth import growth
from speed.targets import Measured, under

TOY = {"spec": 70, "compare": 20, "restrictions": 30, "units": 30}
CASES = {f"{suite}: {case.name}": (case, TOY.get(suite, 200)) for suite, (_, cases) in SUITES.items() for case in cases}
FIRST_OF_JOB = {case.job: case for case, _ in reversed(CASES.values())}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"), seed=1)


@pytest.mark.parametrize("name", CASES)
def test_a_case_runs(name, bench):
    case, rows = CASES[name]
    spec = bench.spec(case, rows)
    assert all(word.exists() for word in case.rival.command(spec) if isinstance(word, Path))
    command, first = case.job.command(spec), case is FIRST_OF_JOB[case.job]
    if command[:1] == PRESPEC and (first or not case.job.call):
        case.job.prepare(spec)
        done = CliRunner().invoke(main, list(map(str, command[1:])), catch_exceptions=False)
        assert done.exit_code == 0, done.output
    if case.job.call:
        case.job.prepare(spec)
        assert case.job.call(spec)() is not None


def test_the_tables_have_a_cell_under_each_heading(bench, capsys, monkeypatch):
    monkeypatch.setattr("speed.bench.ROUNDS", 1)
    case = CASES["spec: `compile`"][0]._replace(sizes=(70, None, None), targets={"small": [under(1)]})
    assert run.time_cases(bench, [case], ["small"]) == 1
    tables = [table.splitlines() for table in capsys.readouterr().out.split("\n\n")]
    assert [{line.count("|") for line in table} for table in tables] == [{3}, {6}]
    assert tables[1][-1].endswith("| MISSED |")


@pytest.mark.parametrize(
    ("seconds", "megabytes", "too_fast"), [(2, 600, False), (10, 600, True), (2, 2000, True)], ids=str
)
def test_start_up_does_not_hide_growth(tmp_path, seconds, megabytes, too_fast):
    def measured(rows, work, peak):
        (spec := tmp_path / str(rows)).write_text("#" * rows)
        return Measured(spec, rows, Cost(1 + work, peak), work if work < 3 else None, "", Cost(1, 1))

    grown = growth(measured(10, 0.2, 150), measured(100, seconds, megabytes), 100)
    assert grown.too_fast is too_fast is ("FASTER" in str(grown))
