"""`plan` and `rehearse` on simulated panels, against the covariance algebra of a fixed-effects slope."""

import numpy as np
import pytest
from scipy import linalg, stats

import prespec
from prespec_reports.rehearsal import render_rehearsal
from studies import block, csv_text, write_study

STATES, YEARS = 100, 10
STATE, YEAR = np.divmod(np.arange(STATES * YEARS), YEARS)
LAW = ((STATE % 2 == 0) & (YEAR >= 3 + STATE % 5)).astype(int)
T = stats.t.isf(0.025, STATES - 1)
COLUMNS = "key state, year", "frozen law: number", "y: number"
SERIAL = "planning sd 1", "planning autocorrelation 0.8"


def study(folder, *lines, columns=COLUMNS, absorb="state, year", tables=None, **values):
    fixed = "outcome y", "treatment law", "block state", "drift none", "learner ols", "repeats 1", "planning slope 0.3"
    text = tables or block('data d from "d.csv"', *columns) + "cohort c from d\n"
    text += block("effect a on c", *fixed, *([f"absorb {absorb}"] if absorb else []), "claim up: estimate > 0", *lines)
    table = csv_text(**{"state": STATE, "year": YEAR, "law": LAW} | values)
    return prespec.load(write_study(folder, text, d=table))


def foreseen(folder, *lines, **more):
    return study(folder, *lines, **more).prospects().analyses["a"]


def covariance(rho):
    """Of a state's errors, scaled so that the fixed-effects regression has a residual standard error of 1."""
    matrix = linalg.toeplitz(rho ** np.arange(YEARS))
    return matrix * (YEARS - 1) / (YEARS - matrix.sum() / YEARS)


def standard_error(matrix, sd=1):
    law = LAW.reshape(STATES, YEARS)
    left = law - law.mean(axis=0) - law.mean(axis=1, keepdims=True) + law.mean()
    return np.sqrt(np.einsum("si,ij,sj", sd * left, matrix, sd * left)) / (left**2).sum()


def outcomes(seed, rho=0.8):
    errors = np.random.default_rng(seed).multivariate_normal(np.zeros(YEARS), covariance(rho), STATES)
    return 0.3 * LAW + STATE / 10 + np.sin(YEAR) + errors.ravel()


@pytest.mark.parametrize("rho", [-0.5, 0, 0.8, 0.99])
def test_the_width_is_that_of_autoregressive_errors(tmp_path, rho):
    found = foreseen(tmp_path, "planning sd 1", f"planning autocorrelation {rho}")
    assert found.half_width == pytest.approx(T * standard_error(covariance(rho)), rel=0.1)


def test_the_power_is_that_of_autoregressive_errors(tmp_path):
    found = study(tmp_path, *SERIAL).rehearse(runs=200).analyses["a"]
    se = standard_error(covariance(0.8))
    assert found.overall.half_width.median == pytest.approx(T * se, rel=0.06)
    assert found.claims["up"].supported.share == pytest.approx(stats.norm.cdf(0.3 / se - T), abs=0.11)


def test_errors_may_differ_in_size(tmp_path):
    sd = 1 + 2 * (STATE % 2 == 0)
    columns = *COLUMNS, "frozen size: number"
    found = foreseen(tmp_path, "planning sd size", SERIAL[1], columns=columns, size=sd)
    assert found.half_width == pytest.approx(T * standard_error(covariance(0.8), sd.reshape(STATES, YEARS)), rel=0.12)


def test_a_correlation_that_is_absorbed_changes_nothing(tmp_path):
    found = foreseen(tmp_path, *SERIAL, "planning correlation 0.9")
    assert found.half_width == foreseen(tmp_path, *SERIAL).half_width
    assert any("`planning correlation` is not used" in note for note in found.notes)


BY_ID = "key id", "frozen state, year, law: number", "y: number"


@pytest.mark.parametrize(
    ("columns", "absorb"), [(COLUMNS, "state, year"), (COLUMNS, ""), (BY_ID, "state"), (BY_ID, "year"), (BY_ID, "")]
)
def test_a_panel_gets_no_width_and_no_power_without_an_autocorrelation(tmp_path, columns, absorb):
    lines = "planning sd 1", "planning correlation 0.3"
    spec = study(tmp_path, *lines, columns=columns, absorb=absorb, id=range(len(LAW)))
    found = spec.prospects().analyses["a"]
    assert found.half_width is None
    assert "`planning autocorrelation`" in found.notes[0]
    with pytest.raises(prespec.PrespecError) as caught:
        spec.rehearse(runs=2)
    assert caught.value.diagnostics[0].remedy == found.notes[0]


@pytest.mark.parametrize(
    "spell", [lambda year: year + 5, lambda year: f"wave {year + 5}", lambda year: f"{2000 + year // 4}Q{year % 4 + 1}"]
)
def test_periods_are_in_order_of_time_and_not_of_their_text(tmp_path, spell):
    found = foreseen(tmp_path, *SERIAL, year=list(map(spell, YEAR)))
    assert found.half_width == pytest.approx(T * standard_error(covariance(0.8)), rel=0.1)


def test_periods_without_an_order_need_one(tmp_path):
    names = np.array(["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct"])
    design = {"columns": (*COLUMNS, "frozen at: number"), "year": names[YEAR], "at": YEAR}
    assert "Add `planning period`" in foreseen(tmp_path, *SERIAL, **design).notes[0]
    found = foreseen(tmp_path, *SERIAL, "planning period at", **design)
    assert found.half_width == pytest.approx(T * standard_error(covariance(0.8)), rel=0.1)


@pytest.mark.parametrize(("key", "absorb"), [("county, year", "county, year"), ("id", "state, year")])
def test_rows_of_one_block_and_period_share_a_shock(tmp_path, key, absorb):
    state, year, law = (np.tile(column, 4) for column in (STATE, YEAR, LAW))
    values = {"state": state, "year": year, "law": law, "id": range(len(law)), "county": np.arange(len(law)) // YEARS}
    design = {"columns": (f"key {key}", "frozen state, year, law: number", "y: number"), "absorb": absorb, **values}
    assert "`planning correlation`" in foreseen(tmp_path, *SERIAL, **design).notes[0]

    serial = linalg.toeplitz(0.8 ** np.arange(YEARS))
    if key == "id":
        cells = 0.5 * serial + 0.5 * np.eye(YEARS) / 4
        matrix = cells * (1 - 1 / (4 * YEARS)) / (1 - cells.mean())
    else:
        matrix = (0.5 + 0.5 / 4) * covariance(0.8)
    found = foreseen(tmp_path, *SERIAL, "planning correlation 0.5", **design)
    assert found.half_width == pytest.approx(T * standard_error(matrix), rel=0.1)


def test_a_pilot_gives_the_width_and_overrules_the_guesses(tmp_path):
    spec = study(tmp_path, "planning sd 0.01", "planning autocorrelation 0")
    widths = []
    for seed in range(5):
        pilot = {"d": tmp_path / "pilot.csv"}
        pilot["d"].write_text(csv_text(state=STATE, year=YEAR, law=LAW, y=outcomes(seed)))
        widths.append(spec.prospects(pilot).analyses["a"].half_width)
    assert np.mean(widths) == pytest.approx(T * standard_error(covariance(0.8)), rel=0.12)
    assert spec.rehearse(pilot, runs=20).analyses["a"].overall.half_width.median == pytest.approx(widths[-1], rel=0.05)


@pytest.mark.parametrize("is_usable", [True, False])
def test_a_pilot_of_some_blocks_lends_its_residuals_to_the_others(tmp_path, is_usable):
    tables = block('data d from "d.csv"', *COLUMNS[:2]) + block('data o from "o.csv"', COLUMNS[0], "y: number")
    spec = study(tmp_path, tables=tables + "cohort c from d join o\n")
    some = STATE < 40 if is_usable else YEAR < 5
    (tmp_path / "pilot.csv").write_text(csv_text(state=STATE[some], year=YEAR[some], y=outcomes(0)[some]))
    found = spec.prospects({"o": tmp_path / "pilot.csv"}).analyses["a"]
    if is_usable:
        assert found.half_width == pytest.approx(T * standard_error(covariance(0.8)), rel=0.2)
        assert "40 of the 100 blocks" in found.notes[0]
    else:
        assert found.half_width is None
        assert "The pilot's outcomes are not used" in found.notes[1]


def test_the_studys_own_outcomes_are_no_pilot(tmp_path):
    assert foreseen(tmp_path, *SERIAL, y=outcomes(0)) == foreseen(tmp_path, *SERIAL)
    spec = study(tmp_path, y=outcomes(0))
    assert spec.prospects({"d": tmp_path / "d.csv"}).analyses["a"].half_width is None


def test_an_unknown_control_is_left_out_only_with_a_guess_at_what_it_leaves(tmp_path):
    spec = study(tmp_path, *SERIAL, "controls x", columns=(*COLUMNS, "x: number"))
    assert "Declare `x` `frozen`" in spec.prospects().analyses["a"].notes[0]
    with pytest.raises(prespec.PrespecError, match="Declare `x` `frozen`"):
        spec.rehearse(runs=2)

    columns = "key state, year", "frozen z: number", "law, x, y: number"
    drawn = "planning treatment_sd 1", "planning treatment_autocorrelation 0.9"
    spec = study(tmp_path, *SERIAL, "controls x", *drawn, columns=columns, z=YEAR)
    rehearsed = spec.rehearse(runs=20).analyses["a"].overall.half_width.median
    assert spec.prospects().analyses["a"].half_width == pytest.approx(rehearsed, rel=0.15)

    centring = np.eye(YEARS) - 1 / YEARS
    treatment = centring @ covariance(0.9) @ centring
    se = np.sqrt(np.trace(treatment @ covariance(0.8)) / STATES) / np.trace(treatment)
    assert rehearsed == pytest.approx(T * se, rel=0.1)


def test_a_subgroup_that_is_not_estimable_supports_nothing(tmp_path):
    group = np.where(STATE < 2, "few", np.where(STATE < 90, "many", None))
    lines = *SERIAL, "by group", 'claim thin: estimate > -99 for "few"', 'claim sure: estimate > -99 for "many"'
    tables = block('data d from "d.csv"', *COLUMNS, "frozen group: category") + block("cohort c from d", "missing drop")
    spec = study(tmp_path, *lines, tables=tables, group=group)

    planned = spec.prospects().analyses["a"]
    assert planned.groups["few"].half_width is None
    assert planned.groups["many"].half_width > planned.half_width

    rehearsal = spec.rehearse(runs=5)
    found = rehearsal.analyses["a"]
    assert (found.overall.rows, list(found.groups), list(found.not_estimable)) == (len(LAW), ["many"], ["few"])
    assert (found.claims["thin"].supported.share, found.claims["thin"].not_estimable.share) == (0, 1)
    assert found.claims["sure"].supported.share == 1
    assert "few: not estimable in any run" in render_rehearsal(rehearsal)
