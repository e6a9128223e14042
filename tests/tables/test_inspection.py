import json

import pytest
from click.testing import CliRunner

import prespec
from prespec.cli import main
from studies import block, write_study

DESIGN = "id,size,a,b\nu1,1,1,2\nu2,2,2,1\nu3,30,3,5\n"
OUTCOMES = "id,y,se,kind\nu1,0.25,1,up\nu2,0.75,1,up\nu3,0.125,1,down\n"


def study(folder, *cohort, analysis=("noise gaussian se", "dependence independent"), **files):
    blocks = (
        block('data design from "design.csv"', "key id", "frozen size, a, b: number")
        + block(
            'data later from "later.csv"',
            "key id",
            "y: number in [0, 1]",
            "se: number",
            'kind: category in {"up", "down"}',
        )
        + block("cohort all from design join later", *cohort)
        + block("compare c on all", "forecast a, b", "benchmark y", *analysis)
    )
    return write_study(folder, blocks, **{"design": DESIGN} | files)


def check(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], catch_exceptions=False)


def test_it_says_how_files_were_read_and_counts_rows(tmp_path):
    done = check("--data", study(tmp_path, "where size < 10", later=OUTCOMES.replace(",", ";") + "u9;0.5;1;up\n"))
    assert done.exit_code == 0
    for part in ("4 rows from later.csv", "semicolons", "3 rows, of which the filters keep 2", "leaves out 1 row"):
        assert part in done.stdout
    assert "0.25" not in done.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["design.csv", "later.csv", "study.prespec"]


@pytest.mark.parametrize("later", [None, "id,y,se,kind\n", "id,y,se,kind\nu1,,,\n", "id,kind\nu1,up\n"])
def test_outcomes_may_be_absent(tmp_path, later):
    lines = prespec.load(study(tmp_path, **({"later": later} if later else {}))).check_data()
    assert lines[-1] == "Analysis `c`: waits for `y` and `se`."


@pytest.mark.parametrize(
    ("row", "secret", "said"),
    [
        ("u2,7.654,1,up", "7.654", "line 3, column `y`"),
        ("u2,0.654*,1,up", "0.654", "this cell is not a number"),
        ("u2,`0.654` is it,1,up", "0.654", "this cell is not a number"),
        ("u2,0.654,1", "0.654", "this row has 3 cells"),
        ("u2,0.5,1,downn", "downn", "this cell is not a declared level"),
        ("u2,0.5,1,downn", "Did you mean", "Use `down` or `up`"),
        ("u2,0.654,,up", "0.654", "`se` is blank"),
    ],
)
def test_a_bad_outcome_is_placed_and_not_shown(tmp_path, row, secret, said):
    spec = study(tmp_path, later=OUTCOMES.replace("u2,0.75,1,up", row))
    done = check(spec, "--data", "--json")
    assert done.exit_code == 1 and said in done.stderr and secret not in done.output
    with pytest.raises(prespec.PrespecError) as caught:
        prespec.load(spec).check_data()
    assert caught.value.__context__ is None


def test_a_fault_in_arithmetic_shows_no_outcome(tmp_path):
    analysis = ("noise gaussian 1 / (se - 0.654)", "dependence independent")
    done = check("--data", study(tmp_path, analysis=analysis, later=OUTCOMES.replace("0.75,1", "0.75,0.654")))
    assert "This is the row `u2`." in done.stderr and "is 0.654" not in done.output


def test_a_file_without_a_header_shows_no_row(tmp_path):
    done = check("--data", study(tmp_path, later=OUTCOMES.partition("\n")[2]))
    assert "has no column" in done.stderr and "0.25" not in done.output


@pytest.mark.parametrize(
    ("design", "said"),
    [
        (DESIGN.replace("30", "3o"), "`3o` is not a number"),
        (DESIGN.replace("30", "-30"), "`size` is -30"),
        (DESIGN.replace("u3", "u1"), "duplicate key `u1`"),
        (DESIGN.replace(",5", ","), "`b` is blank"),
    ],
)
def test_frozen_faults_are_shown_before_any_outcome(tmp_path, design, said):
    done = check("--data", study(tmp_path, "weights size", design=design))
    assert done.exit_code == 1 and said in done.stderr


def test_dropped_rows_are_counted(tmp_path):
    done = check("--data", study(tmp_path, "missing drop", later=OUTCOMES.replace("0.75", "")))
    assert "`missing drop` leaves out 1 row" in done.stdout


def test_a_correlation_matrix_is_checked(tmp_path):
    analysis = ("noise gaussian se", 'dependence correlation "r.csv"')
    spec = study(tmp_path, analysis=analysis, later=OUTCOMES, r="id,u1,u2,u3\nu1,1,0,0\nu2,0,1,0\nu3,0.5,0,1\n")
    assert "mirror image" in check("--data", spec).stderr


def test_json_has_the_readings_and_the_places(tmp_path):
    spec = study(tmp_path, later=OUTCOMES, other=OUTCOMES.replace("0.75", "x"))
    good = json.loads(check(spec, "--data", "--json").stdout)
    assert good["ok"] and good["data"][str(spec)] == prespec.load(spec).check_data()
    bad = json.loads(check(spec, "--data", f"later={tmp_path / 'other.csv'}", "--json").stdout)
    assert not bad["ok"] and bad["diagnostics"][-1]["place"] == "other.csv, line 3, column `y`"


def test_a_value_that_reads_like_a_message_is_not_shown(tmp_path):
    spec = study(tmp_path, later=OUTCOMES.replace("0.75", "x` is 0.654"))
    with pytest.raises(prespec.PrespecError, match="this cell is not a number") as caught:
        prespec.load(spec).check_data()
    assert "0.654" not in repr(caught.value.diagnostics)


@pytest.mark.parametrize(("group", "said"), [("31", "no row of the cohort is in"), ("1", "of positive weight")])
def test_a_claim_about_a_subgroup_without_a_result_says_why(tmp_path, group, said):
    analysis = ("noise gaussian se", "dependence independent", "by size", f'claim k: a beats b for "{group}"')
    assert said in check("--data", study(tmp_path, "weights size - 1", analysis=analysis, later=OUTCOMES)).output


def test_an_empty_cohort_suggests_no_level_of_an_outcome(tmp_path):
    blocks = block('data d from "d.csv"', "frozen x: number", "y: category") + block("cohort c from d", "where x > 9")
    blocks += block("compare a on c", "forecast x", 'box [y == "dead", 1]')
    spec = prespec.load(write_study(tmp_path, blocks, d="x,y\n1,deed\n"))
    with pytest.raises(prespec.PrespecError, match="deed"):
        spec.run()
    with pytest.raises(prespec.PrespecError, match="no row passes its filters") as caught:
        spec.check_data()
    assert "deed" not in str(caught.value)
