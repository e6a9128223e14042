"""Condensed rows, from a folder or in memory, must give what the rows themselves give."""

import json
import pickle
import tracemalloc
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import prespec
from prespec_runtime.effect import condensing, design, drawing, linear, streaming, summary
from prespec_runtime.effect.points import Points
from prespec_runtime.tables import pieces
from prespec_runtime.workers import Threads
from studies import block, write_study

COLUMNS = "frozen b, e, t, k, g, site: category", "x, z, w, d, y, fold, size, big: number"
CORE = {"outcome": "y", "treatment": "d", "controls": "x, z", "block": "b", "drift": "none", "learner": "ols"}


@pytest.fixture(autouse=True)
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK", 32)
    monkeypatch.setattr(pieces, "CELLS_A_PIECE", 8000)
    monkeypatch.setattr(pieces, "BYTES_A_PIECE", 60_000)
    monkeypatch.setattr(streaming, "PILE", 12_000)


def panel(rows=2400, blocks=24, seed=0):
    """Some blocks come late and some have one row. A stretch of rows has no weight, and the weights then grow."""
    rng, at = np.random.default_rng(seed), np.arange(rows)
    b = np.where(at < rows / 2, rng.integers(blocks // 2, blocks, rows), rng.integers(0, blocks, rows))
    b[-4:] = blocks + np.arange(4)
    x, z, v, noise = rng.normal(size=(4, rows)) + 0.5 * rng.normal(size=(4, blocks + 4))[:, b]
    site = rng.integers(3, size=rows)
    d = x + v + b % 2 + site
    return pl.DataFrame(
        {
            "b": b,
            "e": b % 2,
            "t": rng.integers(3, size=rows),
            "k": np.where(at < 700, "r", rng.choice(["p", "q"], rows)),
            "g": rng.choice(["left", "right"], rows),
            "site": pl.Series(site).replace(0, None),
            "x": x,
            "z": z,
            "w": np.where((at > 200) & (at < 1100), 0, rng.uniform(0.5, 2, rows) * (1 + at / 100)),
            "d": d,
            "y": 0.5 * d + x - z + noise + 2 * site,
            "fold": b % 5,
            "size": b % 7,
            "big": 10**11 + np.round(8 * x),
        }
    )


def write(folder, table, suffix="parquet"):
    (folder / "parts").mkdir()
    table.write_parquet(folder / "rows.parquet")
    for at, part in enumerate(table.iter_slices(-(-len(table) // 3))):
        getattr(part, f"write_{suffix}")(folder / "parts" / f"{at}.{suffix}")


def effect(folder, source, cohort=(), columns=COLUMNS, **changes):
    lines = [f"{word} {value}" for word, value in (CORE | {"repeats": 3} | changes).items() if value is not None]
    blocks = block(f'data rows from "{source}"', *columns) + block("cohort c from rows", *cohort)
    return prespec.load(write_study(folder, blocks + block("effect a on c", *lines))).run()


def finding(*arguments, **changes):
    return json.loads(effect(*arguments, **changes).results.to_json())["analyses"]["a"]


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, own in members for name, leaf in leaves(own, f"{path}/{key}").items()}


def assert_same(found, expected):
    near = {
        name: pytest.approx(leaf, rel=1e-9, abs=1e-11) if isinstance(leaf, float) else leaf
        for name, leaf in leaves(expected).items()
    }
    assert leaves(found) == near


CASES = {
    "plain": ((), {}),
    "no controls": ((), {"controls": None}),
    "weights": (["weights w"], {"learner": "ridge"}),
    "weights far apart": (['weights if k == "r" then 1e-30 else 1e10'], {}),
    "category": (["weights w"], {"controls": "k, x, z", "learner": "lasso"}),
    "two-way": (["weights w"], {"absorb": "b, t", "controls": "x, z, size", "learner": "ridge"}),
    "inside blocks": (
        ["let u = 3 * (size + 7 * fold) + (x > 0)", "let s = 3 * (size + 7 * fold) + (z > 0)"],
        {"absorb": "u, s"},
    ),
    "additive": ((), {"drift": "additive across t", "folds": "by fold", "repeats": 1}),
    "arbitrary": (["weights w"], {"drift": "arbitrary across t", "absorb": "b", "learner": "ridge"}),
    "equal blocks": (["weights w"], {"block_weights": "equal", "by": "g"}),
    "block weights": (["weights w"], {"block_weights": "size", "by": "k", "folds": 3}),
    "offsets": (["weights w", "let level = 0.1 + 0 * x"], {"controls": "big, z, level", "absorb": "b"}),
    "rounding only": (["let blur = 1e9 + x / 1e5"], {"controls": "blur, z"}),
    "zero in one subgroup": (
        ['let heavy = g == "left"', "let own = if heavy then x / 3 else 0", "weights if heavy then 9 * w else w"],
        {"controls": "own, z", "by": "g"},
    ),
    "subgroups on different scales": (
        ['let scaled = if g == "left" then 1e12 * x else x', 'weights if g == "left" then 9 else 1'],
        {"controls": "scaled, z", "by": "g"},
    ),
    "redundant": (["let zz = 2 * z - x"], {"controls": "x, z, zz", "learner": "ridge"}),
    "treated blocks": (["weights w"], {"treatment": "size > 3"}),
    "filtered": (["where known(site)", "where x > -1"], {"controls": "x, site"}),
    "trees": (["where x > 1"], {"learner": "boosting", "repeats": 1, "folds": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_condensed_rows_give_the_same_finding(tmp_path, monkeypatch, case):
    cohort, changes = CASES[case]
    write(tmp_path, panel())
    expected = finding(tmp_path, "rows.parquet", cohort, **changes)
    assert_same(finding(tmp_path, "parts", cohort, **changes), expected)
    monkeypatch.setattr(condensing, "MOST_LEFT", 2)
    assert_same(finding(tmp_path, "parts", cohort, **changes), expected)
    monkeypatch.setattr(summary, "FEWEST_ROWS", 0)
    assert_same(finding(tmp_path, "rows.parquet", cohort, **changes), expected)


@pytest.mark.parametrize("learner", ["ols", "ridge", "lasso"])
@pytest.mark.parametrize(
    "changes",
    [
        {"absorb": "t, k"},
        {"absorb": "b, mixed, g"},
        {"absorb": "b, k", "drift": "arbitrary across t"},
        {"absorb": "size", "drift": "additive across t"},
    ],
)
def test_the_arithmetic_for_many_levels_gives_the_same_finding(tmp_path, monkeypatch, learner, changes):
    write(tmp_path, panel())
    options = changes | {"cohort": ["weights w", 'let mixed = if size == 2 then "whole" else t'], "learner": learner}
    expected = finding(tmp_path, "rows.parquet", **options)
    monkeypatch.setattr(design, "SPARSE_FROM", 0)
    monkeypatch.setattr(linear, "PIVOTS_FROM", 1)
    assert_same(finding(tmp_path, "parts", **options), expected)


@pytest.mark.parametrize("blocks", [24, 900])
def test_text_files_and_the_warning_of_a_left_out_environment(tmp_path, blocks):
    write(tmp_path, panel(blocks=blocks), "csv")
    found = finding(tmp_path, "parts")
    assert_same(found, finding(tmp_path, "rows.parquet"))
    assert any(warning.startswith("site predicts both") for warning in found["warnings"])


@pytest.mark.parametrize(
    ("cohort", "changes", "cause"),
    [
        ((), {"treatment": "2 * x - z"}, "explain the treatment"),
        ((), {"treatment": "2 * x - z", "absorb": "b", "learner": "ridge"}, "explain the treatment"),
        (["weights w"], {"treatment": "0 * d + 0.1"}, "treatment is constant"),
        (["weights w"], {"treatment": "fold / 3", "absorb": "b"}, "constant within each level of `b`"),
        ((), {"treatment": 'd * (b == "3")', "absorb": "b", "controls": None}, "in the block `3`"),
        (['where b == "20" or b in {"1", "2", "3", "4"} and x > 1'], {"treatment": 'd * (b == "20")'}, "block `20`"),
        (['where b in {"1", "2", "3"}'], {}, "too few blocks"),
        (['let lone = b == "7"'], {"drift": "additive across lone"}, "environment `1` of `lone` cannot be learnt"),
        ((), {"folds": "by t", "repeats": 1}, "splits the block"),
        ((), {"block_weights": "1 + w"}, "varies inside a block"),
        ((), {"block_weights": "0 * w"}, "every block has a weight of zero"),
        (["weights 0 * w"], {}, "is zero"),
        (["where x > 100"], {}, "is empty"),
    ],
)
def test_the_same_refusals(tmp_path, cohort, changes, cause):
    write(tmp_path, panel())
    for source in ("rows.parquet", "parts"):
        with pytest.raises(prespec.PrespecError, match=cause):
            effect(tmp_path, source, cohort, **changes)


@pytest.mark.parametrize("source", ["rows.parquet", "parts"])
@pytest.mark.parametrize("fewest_condensed", [0, 20_000])
def test_a_row_with_a_blank_subgroup_stays_in_the_overall_result(tmp_path, monkeypatch, source, fewest_condensed):
    monkeypatch.setattr(summary, "FEWEST_ROWS", fewest_condensed)
    write(tmp_path, panel().sort("site"))
    found = finding(tmp_path, source, ["missing drop"], by="site")
    undivided = finding(tmp_path, source, ["missing drop"])
    assert (found["rows"], found["dropped"], list(found["groups"])) == (2400, 0, ["1", "2"])
    assert (found["estimate"], found["se"]) == pytest.approx((undivided["estimate"], undivided["se"]), rel=1e-9)

    alone = finding(tmp_path, source, ["missing drop", 'where site == "1"'])
    assert found["groups"]["1"]["estimate"] == pytest.approx(alone["estimate"], rel=1e-9)


def test_a_category_that_is_blank_in_whole_pieces(tmp_path):
    write(tmp_path, panel().sort("site"))
    assert_same(finding(tmp_path, "parts"), finding(tmp_path, "rows.parquet"))


def test_blocks_without_influence_and_even_shares_read_the_same(tmp_path):
    write(tmp_path, panel(blocks=4).with_columns(d=pl.col("d") * (pl.col("b") < 2) + 0.1))
    options = {"cohort": ["weights w"], "absorb": "b", "block_weights": "equal", "controls": None}
    for source in ("rows.parquet", "parts"):
        found = finding(tmp_path, source, **options)
        assert [one["block"] for one in found["influence"][2:]] == list("234567")
        assert any("share of the weight is 12%" in warning for warning in found["warnings"])


def test_the_rounding_of_means_is_not_learnt_from(tmp_path):
    write(tmp_path, panel().select(pl.exclude("t", "k", "site")))
    cohort = ['let rare = if g == "left" then 1e5 + 0.1 + x * (b == "20") else x', "weights w"]
    options = {"columns": ("b, g: category", "x, z, w, d, y: number"), "controls": "rare, z", "absorb": "b", "by": "g"}
    found, expected = (finding(tmp_path, source, cohort, **options) for source in ("parts", "rows.parquet"))
    assert found["groups"]["left"]["upper"] == pytest.approx(expected["groups"]["left"]["upper"], rel=1e-8)


def test_pieces_can_be_condensed_in_another_process(tmp_path, monkeypatch):
    def copied(value):
        return pickle.loads(pickle.dumps(value))

    write(tmp_path, panel())
    expected = finding(tmp_path, "parts", by="g", block_weights="size")
    monkeypatch.setattr(
        Threads, "map", lambda _, task, shared, items: (copied(task(*copied((shared, item)))) for item in items)
    )
    assert finding(tmp_path, "parts", by="g", block_weights="size") == expected


def test_a_block_weight_that_differs_only_between_files(tmp_path):
    write(tmp_path, panel().with_columns(size=1 + ((pl.int_range(2400) >= 1600) & (pl.col("b") == 20))))
    with pytest.raises(prespec.PrespecError, match=r"(?s)varies inside a block.*`20` has the weights 1 and 2"):
        effect(tmp_path, "parts", block_weights="size")


@pytest.mark.parametrize("absorb", [None, "b"])
def test_copies_of_fewer_rows_than_controls(tmp_path, absorb):
    rng = np.random.default_rng(0)
    table = panel(rows=30, blocks=6).with_columns(**{f"q{at}": rng.normal(size=30) for at in range(40)})
    write(tmp_path, table[rng.permutation(1200) % 30])
    options = {"columns": (*COLUMNS, 'qs = matching "q*": number'), "controls": "x, qs", "absorb": absorb}
    expected = finding(tmp_path, "rows.parquet", learner="lasso", repeats=1, **options)
    found = finding(tmp_path, "parts", learner="lasso", repeats=1, **options)
    assert (found["estimate"], found["se"]) == pytest.approx((expected["estimate"], expected["se"]), rel=1e-5)
    with pytest.raises(prespec.PrespecError, match="as many controls and fixed effects as rows"):
        effect(tmp_path, "parts", **options)


def test_the_plot_of_many_rows_is_of_a_draw_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "MOST_ROWS", 600)
    monkeypatch.setattr(drawing, "MOST_IN_A_SUBGROUP", 100)
    write(tmp_path, panel())
    options = {"cohort": ["let part = x > 1.5", "weights if part then 1e-6 else w"], "by": "part"}
    found, expected = (finding(tmp_path, source, **options) for source in ("parts", "rows.parquet"))
    assert [one["plotted_rows"] for one in (found, found["groups"]["1"], expected)] == [700, 100, None]
    assert found["upper"] == pytest.approx(expected["upper"], rel=1e-9)
    assert np.polyfit(*np.transpose(found["binned_residuals"]), 1)[0] == pytest.approx(found["estimate"], abs=0.25)
    assert "700 rows drawn at random" in effect(tmp_path, "parts", **options).html()
    assert finding(tmp_path, "parts", **options) == found


@pytest.mark.parametrize(
    ("options", "gap"),
    [({}, ""), ({}, "\n"), ({"block_weights": "size"}, ""), ({"by": "k", "cohort": ["weights w"]}, "\n")],
)
def test_the_draw_is_the_same_in_any_format_and_wherever_the_files_are_cut(tmp_path, monkeypatch, options, gap):
    monkeypatch.setattr(drawing, "MOST_ROWS", 300)
    monkeypatch.setattr(drawing, "MOST_IN_A_SUBGROUP", 50)
    for folder in ("text", "columns"):
        (tmp_path / folder).mkdir()
    for name, rows in zip("ab", panel().iter_slices(1500), strict=True):
        rows.write_parquet(tmp_path / f"columns/{name}.parquet")
        lines = rows.write_csv().splitlines(keepends=True)
        (tmp_path / f"text/{name}.csv").write_text("".join([*lines[:40], gap, *lines[40:]]))
    if gap:
        (tmp_path / "text/a0.csv").write_text(lines[0])

    found, expected = (finding(tmp_path, source, **options) for source in ("text", "columns"))
    assert 300 <= found["plotted_rows"] == expected["plotted_rows"] < 500
    assert np.allclose(found["binned_residuals"], expected["binned_residuals"], rtol=1e-8, atol=1e-10)


def test_a_draw_is_unbiased(monkeypatch):
    monkeypatch.setattr(drawing, "MOST_ROWS", 10)
    rng, layout, errors = np.random.default_rng(0), SimpleNamespace(call=SimpleNamespace(by=None), cells=[]), []
    weights = np.arange(1, 41) ** 2 / 22140
    for run in range(1000):
        values = np.arange(40) + rng.random((2, 40))
        parts = [Points(layout, [own], np.zeros(1), weights, {}, None) for own in values]
        draw = drawing.Draw.joined(
            [drawing.Draw.of(part, Fraction(1), 2 * run + at, np.arange(40)) for at, part in enumerate(parts)], layout
        )
        rows, _ = draw.weighted()
        errors.append(rows.weights @ rows.columns[0] - values.sum(axis=0) @ weights)
    assert abs(np.mean(errors)) < 3 * np.std(errors) / 1000**0.5 < 2


def test_a_category_that_makes_too_many_cells_is_not_watched(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "MOST_WATCHED_CELLS", 1600)
    write(tmp_path, panel().with_columns(g=pl.int_range(2400) // 2))
    found, expected = finding(tmp_path, "parts"), finding(tmp_path, "rows.parquet")
    skipped = [warning for warning in found["warnings"] if "too many levels" in warning]
    assert [warning.split()[0] for warning in skipped] == ["g"]
    assert any(warning.startswith("site predicts both") for warning in found["warnings"])
    assert_same(found | {"warnings": []}, expected | {"warnings": []})


def test_too_many_cells_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "MOST_NUMBERS", 5000)
    write(tmp_path, panel(blocks=900))
    with pytest.raises(prespec.PrespecError, match=r"(?s)more than 5,000 numbers.*combination of `b` and `t`"):
        effect(tmp_path, "parts", absorb="t")


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "MOST_ROWS", 200)
    monkeypatch.setattr(pieces, "CELLS_A_PIECE", 20_000)
    peaks = []
    for rows in (2400, 12_000, 60_000):
        (folder := tmp_path / str(rows)).mkdir()
        write(folder, panel(rows))
        tracemalloc.start()
        effect(folder, "parts", columns=("b: category", "x, z, d, y: number"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 8 * 2 * 48_000
