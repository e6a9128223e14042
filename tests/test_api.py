"""The Python API: specs, frames in place of files, results as tables, and the methods on arrays."""

import datetime
import html
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import prespec
from prespec.frames import held
from studies import block

SPECS = Path(__file__).parents[1] / "specs"
READERS = {
    "polars": pl.read_csv,
    "lazy": pl.scan_csv,
    "arrow": lambda path: pl.read_csv(path).to_arrow(),
    "pandas": lambda path: pd.read_csv(path, index_col=0),
    "nullable": lambda path: pd.read_csv(path).convert_dtypes(),
    "objects": lambda path: pd.read_csv(path).astype(object),
    "dict": lambda path: pl.read_csv(path).to_dict(as_series=False),
}


def example(folder, name):
    shutil.copytree(SPECS / name, folder, dirs_exist_ok=True)
    return prespec.load(folder / f"{name}.prespec")


def take_frames(spec, reader):
    """Read each file into a frame, and remove it."""
    frames = {table.name: reader(spec.path.parent / table.path) for table in spec.plan.tables}
    for table in spec.plan.tables:
        (spec.path.parent / table.path).unlink()
    return frames


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_checking_needs_no_numerical_library():
    python(
        f"import prespec, sys; assert prespec.check({str(SPECS / 'castle/castle.prespec')!r})\n"
        "assert not {'numpy', 'polars', 'pandas'} & set(sys.modules)"
    )


def test_faults_are_raised_by_parse_and_returned_by_check(tmp_path):
    text = (SPECS / "castle/castle.prespec").read_text().replace("block sid", "block side")
    with pytest.raises(prespec.SpecError) as caught:
        prespec.parse(text)
    checked = prespec.check(text=text)
    assert not checked and checked.diagnostics == caught.value.diagnostics and "block side" in str(checked)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(checked)
    assert "cannot read the spec" in str(prespec.check(tmp_path / "absent.prespec"))


def test_a_parsed_spec_runs_and_is_bundled(tmp_path):
    loaded = example(tmp_path, "filings")
    spec = prespec.parse(loaded.source, folder=tmp_path)
    (outcome := spec.run()).save(tmp_path / "out")
    assert outcome.results.analyses == loaded.run().results.analyses
    spec.bundle(tmp_path / "out", tmp_path / "all.zip", with_data=True)
    assert zipfile.ZipFile(tmp_path / "all.zip").read("untitled.prespec").decode() == loaded.source
    with pytest.raises(prespec.PrespecError, match="Save the frame"):
        spec.bundle(
            tmp_path / "out", tmp_path / "b.zip", {"audit": pl.read_csv(tmp_path / "audit.csv")}, with_data=True
        )


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", ["mergers", "filings"])
def test_frames_hold_to_a_lock_made_on_files(tmp_path, name, reader):
    spec = example(tmp_path, name)
    spec.lock()
    (filed := spec.run()).save(tmp_path / "out")
    frames = {table.name: READERS[reader](tmp_path / table.path) for table in spec.plan.tables}
    framed = spec.run(frames)
    assert framed.results.analyses == filed.results.analyses and framed.certificate == filed.certificate
    assert [one.values_sha256 for one in framed.results.inputs] == [one.values_sha256 for one in filed.results.inputs]
    assert not framed.added_to_lock and spec.diff(data=frames) == [] and spec.verify(tmp_path / "out", frames)


def test_a_study_without_files(tmp_path):
    spec = example(tmp_path, "mergers")
    data = take_frames(spec, pl.read_csv)
    early = data | {"retrospectives": data["retrospectives"].clear()}
    assert not spec.lock(early).outcomes_present
    assert spec.run(data).added_to_lock
    changed = data | {"screens": data["screens"].with_columns(pl.col("upp") + (pl.col("merger") == "M02"))}
    assert spec.diff(data=changed) == ["data screens: forecast upp changed for 1 row (M02)"]
    with pytest.raises(prespec.VerificationError):
        spec.run(changed)
    assert spec.amend("A typing error.", changed).outcomes_present
    spec.run(changed).save(tmp_path / "out")
    assert spec.verify(tmp_path / "out", changed)


def test_planning_and_sampling_on_frames(tmp_path):
    spec = example(tmp_path, "filings")
    pilot = {"filings": shutil.copy(tmp_path / "filings.csv", tmp_path / "pilot.csv")}
    data = {"filings": READERS["pandas"](tmp_path / "filings.csv")}
    (tmp_path / "filings.csv").unlink()
    assert spec.prospects(data) == spec.prospects(pilot)
    assert spec.rehearse(data, runs=2).analyses == spec.rehearse(pilot, runs=2).analyses
    assert spec.sample(tmp_path / "a.csv", data=data) == spec.sample(tmp_path / "b.csv", data=pilot)


def test_pandas_columns_of_every_kind():
    day = datetime.date(2020, 1, 2)
    columns = {
        "whole": (pd.array([2**60 + 1, None], "Int64"), 2**60 + 1),
        "flag": (pd.array([True, None], "boolean"), True),
        "level": (pd.Categorical(["a", None]), "a"),
        "text": (pd.array(["010", None], "string"), "010"),
        "day": ([day, None], day),
        "stamp": (np.array(["2020-01-02", "NaT"], "datetime64[s]"), datetime.datetime(2020, 1, 2)),
        "zoned": (pd.to_datetime(["2020-01-02", None]).tz_localize("Asia/Tokyo"), day),
        "decimal": ([Decimal("1.200"), None], "1.200"),
        "arrow": (pd.array([0.1, None], "double[pyarrow]"), 0.1),
    }
    frame = pd.DataFrame({name: values for name, (values, _) in columns.items()}, pd.Index([7, 8], name="id"))
    frame["mixed"] = [1.5, "n/a"]
    assert held("t", frame).frame.to_dict(as_series=False) == {"id": [7, 8], "mixed": ["1.5", "n/a"]} | {
        name: [first, None] for name, (_, first) in columns.items()
    }


def test_pandas_needs_no_pyarrow():
    python(
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd, prespec\n"
        f"spec = prespec.load({str(SPECS / 'filings/filings.prespec')!r})\n"
        "frame = pd.read_csv(spec.path.with_name('filings.csv'), index_col='filing', parse_dates=['filed'])\n"
        "frame = frame.astype({'large': 'category', 'model_warns': 'boolean', 'price_fell': 'Int8'})\n"
        "assert spec.run({'filings': frame}).estimates.equals(spec.run().estimates)"
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pl.DataFrame({"a": [1]}), "Name its table"),
        ({"screen": "a.csv"}, "Did you mean `screens`"),
        ({"screens": 3}, "cannot be read as a table"),
        ({"screens": pd.DataFrame([[1, 2]], columns=["a", "a"])}, "more than one column"),
        ({"screens": pl.read_csv(SPECS / "mergers/forecasts.csv").drop("hhi")}, "hhi"),
        ({"screens": pl.read_csv(SPECS / "mergers/forecasts.csv").with_columns(hhi=pl.lit("many"))}, "many"),
    ],
)
def test_bad_data_are_refused(data, words):
    with pytest.raises(prespec.PrespecError, match=words):
        prespec.load(SPECS / "mergers/mergers.prespec").run(data)


@pytest.fixture(scope="module")
def d():
    random = np.random.default_rng(0)
    x, t, e = random.normal(size=(3, 240))
    ids, human = np.arange(240), np.where(random.random(240) < 0.5, x > 0, np.nan)
    columns = {"x": x, "t": t, "y": x + t + e, "w": 1 + ids % 3, "b": ids // 4, "g": np.where(ids < 120, "n", "s")}
    return pd.DataFrame(columns | {"m": x + e / 3 > 0, "h": human, "lo": x - 1, "hi": x + 1})


def run_spec(folder, d, kind, *lines):
    d.to_csv(folder / "d.csv", index=False)
    text = 'prespec 1\nstudy "S" {\nconfidence 90%\nseed 4\n}\n'
    text += block(
        'data d from "d.csv"', "frozen x, t, w: number", "frozen b, g: category", "y, lo, hi: number", "m, h: flag"
    )
    text += block("cohort c from d", "weights w") + block(f"{kind} {kind} on c", "by g", *lines)
    return prespec.parse(text, folder).run()


CALLS = {
    "benchmark": (
        lambda d, **more: prespec.compare(
            d[["x", "t"]],
            benchmark=d.y,
            noise=("gaussian", d.hi**0),
            dependence=("clusters", d.b),
            bias=0.1,
            claims={"c": "x beats t"},
            **more,
        ),
        [
            "compare",
            "forecast x, t",
            "benchmark y",
            "noise gaussian 1",
            "dependence clusters b",
            "bias 0.1",
            "claim c: x beats t",
        ],
    ),
    "box": (
        lambda d, **more: prespec.compare({"x": d.x, "t": d.t}, box=(d.lo, d.hi), noise=None, dependence=None, **more),
        ["compare", "forecast x, t", "box [lo, hi]"],
    ),
    "effect": (
        lambda d, **more: prespec.effect(
            d.y, d.t, d[["x"]], block=d.b, drift="none", learner="ridge", repeats=2, **more
        ),
        ["effect", "outcome y", "treatment t", "controls x", "block b", "drift none", "learner ridge", "repeats 2"],
    ),
    "mean": (
        lambda d, **more: prespec.measure(
            d.m, d.h, audit=("probability", 0.5), drift=("tv", 0.01), types={"human": "flag"}, **more
        ),
        ["measure", "machine m", "human h", "audit probability 0.5", "estimate mean of label", "drift tv 0.01"],
    ),
    "slope": (
        lambda d, **more: prespec.measure(
            d.m, d.h, audit="random", drift="none", estimate="slope", outcome=d.y, controls=d[["t"]], **more
        ),
        ["measure", "machine m", "human h", "audit random", "estimate slope of y on label", "controls t", "drift none"],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_direct_call_equals_its_spec(tmp_path, d, name):
    call, lines = CALLS[name]
    direct, spec = call(d, weights=d.w, by=d.g, confidence=0.9, seed=4), run_spec(tmp_path, d, *lines)
    for table in ("claims", "models", "pairs", "estimates"):
        assert getattr(direct, table).rows() == getattr(spec, table).rows()
    assert [*direct.pairs["group"], *direct.estimates["group"]] == [None, "n", "s"]
    assert prespec.check(text=direct.source)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"benchmark": [1, 2]}, "`benchmark` has 2 values"),
        ({"benchmark": [1, None, 3]}, "blank"),
        ({"benchmark": np.ma.array([1, 2, 3], mask=[0, 1, 0])}, "blank"),
        ({"benchmark": np.ones((3, 2))}, "not one column"),
        ({"benchmark": pd.Series([1, 2, 3], [2, 1, 0]), "weights": pd.Series([1, 1, 2])}, "different indexes"),
        ({"noise": "gaussian"}, "none of its forms"),
        ({"dependence": None}, "dependence"),
        ({"confidence": 95}, "0.95"),
        ({"claims": {"c": "a beats z"}}, "`z`"),
    ],
)
def test_bad_arguments_are_refused(change, words):
    given = {"benchmark": [1, 2, 3], "noise": ("gaussian", 1), "dependence": "independent"} | change
    with pytest.raises(prespec.PrespecError, match=words):
        prespec.compare({"a": [1, 2, 3], "b": [3, 2, 1]}, **given)


def test_tables_and_display():
    odd = '<b id="x">'
    outcome = prespec.compare({odd: [1, 2], "benchmark": [0, 0]}, box=([1, 2], [1, 2]), noise=None, dependence=None)
    assert outcome.pairs.select("first", "second", "lower", "better").rows() == [(odd, "benchmark", -2.5, odd)]
    assert outcome.models.select("upper", "in_best_set").rows() == [(0, True), (2.5, False)]
    assert outcome.estimates.is_empty() and outcome.estimates.schema["lower"] == pl.Float64
    inside = re.fullmatch(r'<iframe [^<>]*sandbox=""[^<>]* srcdoc="([^<>"]*)"></iframe>', outcome._repr_html_())[1]
    assert html.unescape(inside) == outcome.html() and odd not in outcome.html()
    assert repr(outcome) == "<Outcome 'A direct call of compare': unregistered, no claims>"
