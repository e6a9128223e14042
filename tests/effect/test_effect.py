"""`effect` through the language, against the same formulas written out on whole matrices."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from studies import block, csv_text, refusal, run

DATA = block('data d from "d.csv"', "frozen b, e, t, k: category", "x, z, w, d, y, fold: number")
CORE = {"outcome": "y", "treatment": "d", "controls": "x, z", "block": "b", "drift": "none", "learner": "ols"}


def panel(blocks=40, rows=6, seed=0, shift=0.0, curved=False):
    rng, b = np.random.default_rng(seed), np.repeat(np.arange(blocks), rows)
    x, z, v, noise = (rng.normal(size=len(b)) + 0.5 * rng.normal(size=blocks)[b] for _ in range(4))
    common = shift * (b % 2) + (2 * np.cos(2 * x) if curved else x)
    d = common + v
    columns = {
        "b": b,
        "e": b % 2,
        "t": np.tile(np.arange(rows), blocks),
        "k": rng.choice(list("pqr"), len(b)),
        "fold": b % 5,
    }
    return columns | {"x": x, "z": z, "w": rng.uniform(0.5, 2, len(b)), "d": d, "y": 0.5 * d + common - z + noise}


def study(cohort=(), extra=(), **changes):
    lines = [f"{word} {value}" for word, value in (CORE | changes).items() if value is not None]
    return DATA + block("cohort c from d", *cohort) + block("effect a on c", *lines, *extra)


def effect(folder, columns, cohort=(), extra=(), seed=0, **changes):
    return run(folder, study(cohort, extra, **changes), f"seed {seed}", d=csv_text(**columns))["analyses"]["a"]


def indicators(values):
    return (values[:, None] == np.unique(values)).astype(float)


class ByHand(NamedTuple):
    estimate: float
    cr3_se: float
    cr3_df: float
    normal_se: float
    inflation: float


def hat_matrices(x, weights, fold, apart):
    """What predicts each row out of fold, and what predicts it by the mean of all the folds' fits."""
    out_of_fold, mean_fit = np.zeros((2, len(x), len(x)))
    for level in np.unique(apart):
        own = apart == level
        for held_out in np.unique(fold[own]):
            root = np.sqrt(weights) * (own & (fold != held_out))
            hat = own[:, None] * x @ np.linalg.pinv(x * root[:, None], rcond=1e-10) * root
            out_of_fold += (fold == held_out)[:, None] * hat
            mean_fit += hat / len(np.unique(fold[own]))
    return out_of_fold, mean_fit


def by_hand(columns, features, weights, within=False, apart=None):
    b, matrix = columns["b"], np.column_stack([columns["d"], columns["y"], np.ones(len(weights)), *features])
    if within:
        for level in np.unique(b):
            matrix[b == level] -= np.average(matrix[b == level], axis=0, weights=weights[b == level])
    hat, mean_hat = hat_matrices(matrix[:, 2:], weights, columns["fold"], 0 * b if apart is None else apart)
    maker = np.eye(len(b)) - hat
    residuals = maker @ matrix[:, :2]

    a, information = (np.bincount(b, weights * residuals[:, 0] * residuals[:, at]) for at in (1, 0))
    estimate, h = a.sum() / information.sum(), information / information.sum()
    u = (a - estimate * information) / information.sum()
    cr3_se = np.linalg.norm(u / (1 - h))
    # Bell and McCaffrey's degrees of freedom, from the eigenvalues of the CR2 quadratic form.
    values = np.linalg.eigvalsh((np.diag(h) - np.outer(h, h)) / np.sqrt(np.outer(1 - h, 1 - h)))

    # The estimate is linear in the outcome, and these are its coefficients.
    on_outcome = maker.T @ (weights * residuals[:, 0]) / information.sum()
    assert on_outcome @ matrix[:, 1] == pytest.approx(estimate)
    rest = matrix[:, 1] - estimate * matrix[:, 0]
    held_out, in_sample = (np.bincount(b, on_outcome * (rest - own @ rest)) / (1 - h) for own in (hat, mean_hat))
    inflation = max(held_out @ in_sample / cr3_se**2, 1)
    return ByHand(estimate, cr3_se, values.sum() ** 2 / (values @ values), np.linalg.norm(u), inflation)


@pytest.mark.parametrize(
    "case", ["plain", "weights", "equal blocks", "category", "two-way", "additive", "arbitrary", "no controls"]
)
def test_least_squares_on_fixed_folds(tmp_path, case):
    columns = panel(shift=2)
    w, x, ones = columns["w"], [columns["x"], columns["z"]], np.ones(240)
    cohort, changes, oracle = {
        "plain": ((), {}, (x, ones)),
        "weights": (["weights w"], {}, (x, w)),
        "equal blocks": (
            ["weights w"],
            {"block_weights": "equal"},
            (x, w / np.bincount(columns["b"], w)[columns["b"]]),
        ),
        "category": ((), {"controls": "k, x, z"}, ([*x, indicators(columns["k"])], ones)),
        "two-way": (["weights w"], {"absorb": "b, t"}, ([*x, indicators(columns["t"])], w, True)),
        "additive": ((), {"drift": "additive across e"}, ([*x, columns["e"]], ones)),
        "arbitrary": ((), {"drift": "arbitrary across e"}, (x, ones, False, columns["e"])),
        "no controls": ((), {"controls": None}, ([], ones)),
    }[case]
    found = effect(tmp_path, columns, cohort, folds="by fold", **changes)
    expected = by_hand(columns, *oracle)
    parts = found["estimate"], found["cr3"]["se"], found["cr3_df"], found["normal"]["se"], found["inflation"]
    assert parts == pytest.approx(tuple(expected), rel=1e-9)

    plain = stats.t.ppf(0.975, expected.cr3_df) * expected.cr3_se
    corrected = stats.t.ppf(0.975, expected.cr3_df / expected.inflation) * expected.cr3_se * expected.inflation**0.5
    assert found["cr3"]["upper"] == pytest.approx(expected.estimate + plain)
    assert found["upper"] == pytest.approx(expected.estimate + corrected)


@pytest.mark.parametrize("changes", [{"absorb": "b, t"}, {"drift": "arbitrary across e"}])
def test_a_refitted_influence_is_the_change_when_the_block_is_filtered_out(tmp_path, changes):
    options = {"folds": "by fold"} | changes
    columns = panel(blocks=15)
    whole = effect(tmp_path, columns, ["weights w"], **options)
    assert [one["refitted"] is not None for one in whole["influence"]] == [True] * 5 + [False] * 7
    for one in whole["influence"][:5]:
        without = effect(tmp_path, columns, ["weights w", f'where b != "{one["block"]}"'], **options)
        assert one["refitted"] == pytest.approx(without["estimate"] - whole["estimate"], rel=1e-8)


def test_a_block_is_not_refitted_if_its_environment_needs_it(tmp_path):
    columns = panel(blocks=10)
    found = effect(tmp_path, columns | {"e": columns["b"] // 2}, drift="additive across e")
    assert [one["refitted"] for one in found["influence"]] == [None] * 10


def test_the_normal_interval_is_that_of_doubleml_on_the_same_folds(tmp_path):
    import pandas as pd
    from doubleml import DoubleMLData, DoubleMLPLR
    from sklearn.linear_model import LinearRegression

    columns = {name: values[3:] for name, values in panel(blocks=20).items()}
    data = DoubleMLData(pd.DataFrame(columns), "y", "d", ["x", "z"], cluster_cols="b")
    peer = DoubleMLPLR(data, LinearRegression(), LinearRegression(), draw_sample_splitting=False)
    rows = [(np.flatnonzero(columns["fold"] != fold), np.flatnonzero(columns["fold"] == fold)) for fold in range(5)]
    peer.set_sample_splitting(
        [rows], [[tuple([np.unique(columns["b"][part])] for part in split) for split in rows]]
    ).fit()
    found = effect(tmp_path, columns, folds="by fold")
    assert (found["estimate"], found["normal"]["se"]) == pytest.approx((peer.coef[0], peer.se[0]), rel=1e-9)


@pytest.mark.parametrize("learner", ["ols", "ridge", "lasso", "forest", "boosting"])
def test_copies_order_and_the_scale_of_weights_change_nothing(tmp_path, learner):
    columns, options = panel(blocks=12, curved=True), {"learner": learner, "repeats": 1, "absorb": "b", "folds": 3}
    order = np.random.default_rng(1).permutation(20 * 72) % 72
    plain = effect(tmp_path, columns, ["weights w"], **options)
    copied = effect(
        tmp_path, {name: values[order] for name, values in columns.items()}, ["weights 1000 * w"], **options
    )
    assert [copied[key] for key in ("estimate", "se", "df")] == pytest.approx(
        [plain[key] for key in ("estimate", "se", "df")], rel=1e-8
    )


@pytest.mark.parametrize("learner", ["ols", "ridge", "lasso"])
def test_offsets_units_and_a_duplicated_control_change_nothing(tmp_path, learner):
    plain = effect(tmp_path, panel(), learner=learner, repeats=2)
    moved = effect(
        tmp_path, panel(), ["let zz = 2 * z"], learner=learner, repeats=2, controls="x * 1000 + 100000000, z, zz"
    )
    assert (moved["estimate"], moved["se"]) == pytest.approx((plain["estimate"], plain["se"]), rel=1e-7)
    assert moved["redundant"] == ["zz"]


def test_a_control_that_varies_in_one_block_is_not_learnt_from_the_rounding_in_the_others(tmp_path):
    columns, options = panel(), {"absorb": "b", "folds": "by fold"}
    columns["z"] = np.where(columns["b"] == 0, columns["z"], np.sqrt(columns["b"]))
    features = [columns["x"], columns["z"] * (columns["b"] == 0)]
    found = effect(tmp_path, columns, ["weights w"], **options)
    assert found["estimate"] == pytest.approx(by_hand(columns, features, columns["w"], True)[0], rel=1e-9)


def test_the_seed_changes_the_folds(tmp_path):
    first, second = (effect(tmp_path, panel(), seed=seed) for seed in (1, 2))
    assert len(first["repeats"]) == 10 and first["estimate"] != second["estimate"]
    assert first["estimate"] == pytest.approx(np.median([repeat["estimate"] for repeat in first["repeats"]]))


@pytest.mark.parametrize("learner", ["forest", "boosting"])
def test_trees_learn_a_curve_under_block_effects(tmp_path, learner):
    columns = panel(blocks=60, rows=25, curved=True)
    assert effect(tmp_path, columns, absorb="b", repeats=1)["estimate"] > 1
    assert effect(tmp_path, columns, absorb="b", repeats=1, learner=learner)["estimate"] == pytest.approx(0.5, abs=0.15)


def test_pooling_environments_gives_a_false_slope_and_a_warning(tmp_path):
    columns = panel(blocks=100, shift=4)
    pooled, declared = effect(tmp_path, columns), effect(tmp_path, columns, drift="additive across e")
    assert pooled["lower"] > 1 and [warning.split()[0] for warning in pooled["warnings"]] == ["e"]
    assert declared["lower"] < 0.5 < declared["upper"] and declared["pooled"]["lower"] > 1


@pytest.mark.parametrize(
    ("declared", "lets", "treatment", "advised"),
    [
        ("frozen e: category", [], "d", ["e"]),
        ("e: category", [], "d", []),
        ("e: category", ["let copy = e"], "d", []),
        ("frozen e: category", ["let copy = e"], "d", ["copy", "e"]),
        ("frozen e: category", ["let copy = e", 'let dose = d + (e == "1")'], "dose", []),
    ],
)
def test_only_frozen_columns_that_are_no_source_of_the_treatment_are_advised(
    tmp_path, declared, lets, treatment, advised
):
    blocks = study(lets, treatment=treatment).replace("frozen b, e, t, k: category", f"b: category\n{declared}")
    found = run(tmp_path, blocks, d=csv_text(**panel(blocks=100, shift=4)))["analyses"]["a"]
    assert [warning.split()[0] for warning in found["warnings"] if "drift additive" in warning] == advised


@pytest.mark.parametrize(("key", "advised"), [("frozen e", ["e", "side"]), ("e", [])])
def test_a_frozen_column_that_an_unfrozen_one_looks_up_is_not_advised(tmp_path, key, advised):
    blocks = (
        study()
        .replace("c from d", "c from d join sides")
        .replace("frozen b, e, t, k: category", f"b: category\n{key}: category")
    )
    blocks += block('data sides from "sides.csv"', "key e", "frozen side: category")
    files = {"d": csv_text(**panel(blocks=100, shift=4)), "sides": csv_text(e=[0, 1], side=["left", "right"])}
    found = run(tmp_path, blocks, **files)["analyses"]["a"]
    assert [warning.split()[0] for warning in found["warnings"] if "drift additive" in warning] == advised


def test_more_controls_than_rows(tmp_path):
    columns = panel(blocks=20, rows=3) | {f"q{at}": np.random.default_rng(at).normal(size=60) for at in range(90)}
    blocks = study(controls="x, z, qs", learner="lasso", repeats=1).replace(
        "frozen b,", 'qs = matching "q*": number\n frozen b,'
    )
    found = run(tmp_path, blocks, d=csv_text(**columns))["analyses"]["a"]
    assert found["redundant"] == [] and found["lower"] < 0.5 < found["upper"]
    assert any("as many controls and fixed effects as rows" in warning for warning in found["warnings"])


def test_rows_that_are_demeaned_to_zero_still_count_as_distinct(tmp_path):
    columns = panel(blocks=8, rows=8)
    pairs = 8 * columns["b"] + np.maximum(columns["t"], 1)
    found = effect(tmp_path, columns | {"k": pairs}, absorb="k", folds="by fold", repeats=1)
    paired = {name: values[columns["t"] < 2] for name, values in columns.items()}
    assert found["estimate"] == pytest.approx(by_hand(paired, [paired["x"], paired["z"]], np.ones(16), within=True)[0])


def test_subgroups_claims_and_sensitivity(tmp_path):
    extra = [
        "by e",
        "nuisance_error 0.5, 1",
        "claim up: estimate > 0",
        'claim big: estimate in [2, 3] for "1"',
        "target half_width 0.01",
    ]
    found = run(tmp_path, study(extra=extra), d=csv_text(**panel()))
    alone = run(tmp_path, study(['where e == "1"']), "confidence 97.5%", d=csv_text(**panel()))["analyses"]["a"]
    assert found["analyses"]["a"]["groups"]["1"]["upper"] == pytest.approx(alone["upper"])
    assert [found["claims"][name]["verdict"] for name in ("up", "big")] == ["supported", "refuted"]
    assert found["claims"]["up"]["with_nuisance_error"] == "undecided" and found["analyses"]["a"]["target_met"] is False


@pytest.mark.parametrize(
    ("cohort", "changes", "cause"),
    [
        ((), {"treatment": "2 * x - z"}, "explain the treatment"),
        ((), {"treatment": "2 * x - z", "learner": "forest"}, "explain the treatment"),
        ((), {"treatment": "0 * d + 1"}, "treatment is constant"),
        ((), {"treatment": "fold", "absorb": "b"}, "constant within each level of `b`"),
        ((), {"treatment": 'd * (b == "3")', "absorb": "b", "controls": None}, "in the block `3`"),
        (['where b in {"1", "2", "3"}'], {}, "too few blocks"),
        (['let lone = b == "7"'], {"drift": "additive across lone"}, "environment `1` of `lone` cannot be learnt"),
        (["let half = fold < 1"], {"drift": "arbitrary across half", "folds": "by fold"}, "cannot be learnt"),
        (['let odd = if b == "7" and t == "0" then "odd" else t'], {"absorb": "odd"}, "absorbed level `odd`"),
        ((), {"controls": "x, b"}, "write `absorb b`"),
        ((), {"treatment": '(b == "3") * (t == "0")', "absorb": "b, t"}, "in the block `3`"),
        ((), {"folds": "by t"}, "splits the block"),
        ((), {"block_weights": "w"}, "varies inside a block"),
        (["let own = y - d"], {"controls": "own"}, "controls -> own -> y"),
    ],
)
def test_refusals(tmp_path, cohort, changes, cause):
    assert cause in refusal(tmp_path, study(cohort, **changes), d=csv_text(**panel()))


def test_a_level_in_two_blocks_is_learnt_whatever_the_seed(tmp_path):
    cohort = ['let rare = if b in {"7", "9"} and t == "0" then "rare" else t']
    assert all(effect(tmp_path, panel(), cohort, absorb="rare", seed=seed)["blocks"] == 40 for seed in range(4))


def test_two_crossed_effects_inside_a_block(tmp_path):
    columns = panel(rows=8)
    columns |= {"e": columns["b"] * 2 + columns["t"] % 2, "k": columns["b"] * 4 + columns["t"] // 2}
    found = effect(tmp_path, columns, ["weights w"], absorb="e, k", folds="by fold")
    dummies = np.hstack([indicators(columns["e"]), indicators(columns["k"])])
    root = np.sqrt(columns["w"])
    for name in "xzdy":
        columns[name] = columns[name] - dummies @ np.linalg.lstsq(dummies * root[:, None], columns[name] * root)[0]
    assert found["estimate"] == pytest.approx(by_hand(columns, [columns["x"], columns["z"]], columns["w"])[0], rel=1e-9)
