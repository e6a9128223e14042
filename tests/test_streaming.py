"""A folder or a pattern must give what one file gives. The pieces are made tiny, so that every merger is used."""

import gzip
import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import prespec
from prespec.agreement import differences
from prespec_runtime.measure import inputs, stand_ins
from prespec_runtime.tables import partitioned, pieces, repeats
from studies import block, write_study

ROWS = 1500
COLUMNS = (
    "key id",
    "frozen m, y: flag",
    "frozen x: number in [0, 1]",
    "frozen p, w, gappy, firm, score: number",
    'frozen k: category in {"a", "b", "c"}',
    "frozen region, author: category",
    "frozen day: date",
)
LABELS = "h, r2, r3, drawn: flag"
CORE = {"machine": "m", "human": "h", "audit": "probability p", "estimate": "slope of y on label", "drift": "none"}


@pytest.fixture(autouse=True)
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK", 32)
    monkeypatch.setattr(pieces, "CELLS_A_PIECE", 5000)
    monkeypatch.setattr(pieces, "BYTES_A_PIECE", 20_000)
    monkeypatch.setattr(pieces, "_BLOCK", 3000)
    monkeypatch.setattr(repeats, "_AT_ONCE", 200)


def documents(rows=ROWS):
    """Simulated. Levels and weights are uneven along the rows, so that pieces differ in what they have."""
    rng, at = np.random.default_rng(0), np.arange(rows)
    truth, x, chance = rng.random(rows) < 0.4, rng.random(rows), np.where(at < rows / 2, 0.2, 0.45)
    drawn = rng.random(rows) < chance
    ratings = {name: np.where(drawn, truth ^ (rng.random(rows) < 0.05), np.nan) for name in ("h", "r2", "r3")}
    return pl.DataFrame(
        {
            "id": [f"d{row:06}" for row in at],
            "m": truth ^ (rng.random(rows) < 0.1),
            "y": rng.random(rows) < 0.2 + 0.3 * truth + 0.2 * x,
            "x": x,
            "p": chance,
            "w": np.where((at > 100) & (at < 620), 0, 1 + at / 100),
            "gappy": np.where(rng.random(rows) < 0.1, np.nan, 1e6 + rng.normal(size=rows) + at / 300),
            "firm": rng.integers(80, size=rows),
            "score": truth + rng.normal(size=rows),
            "k": np.where(at < 600, "c", rng.choice(["a", "b"], rows)),
            "region": np.where(at < 900, rng.choice(["north", "south"], rows), "east"),
            "author": [f'"A"\n{row // 9}' for row in at],
            "day": pl.Series(18_000 + at // 3).cast(pl.Date),
            "drawn": drawn,
            **ratings,
        }
    ).fill_nan(None)


def split(frame, folder, suffix=".parquet", cuts=(0, 700, 700, 701, 1100)):
    """One of the files has no rows."""
    folder.mkdir(exist_ok=True)
    for number, (start, stop) in enumerate(zip(cuts, [*cuts[1:], len(frame)], strict=True)):
        part, path = frame[start:stop], folder / f"part-{number}{suffix}"
        part.write_parquet(path, row_group_size=max(100, len(part) // 10)) if suffix == ".parquet" else part.write_csv(
            path
        )
    (folder / "_SUCCESS").touch()
    return folder


def study(folder, *extra, cohort=(), joined=False, **changes):
    blocks = block('data d from "docs"', *COLUMNS, *[LABELS] * (not joined))
    blocks += block('data labels from "labels.csv"', "key id", LABELS) * joined
    blocks += block("cohort c from d" + " join labels" * joined, *cohort)
    blocks += block("measure a on c", *(f"{word} {value}" for word, value in (CORE | changes).items()), *extra)
    return prespec.load(write_study(folder, blocks))


def assert_same(first, second, tolerance=1e-8):
    one, other = (json.loads(outcome.results.to_json()) for outcome in (first, second))
    for results in (one, other):
        del results["inputs"]
    assert list(differences(one, other)) == []
    for name in ("lower", "upper") * (not first.estimates.is_empty()):
        assert first.estimates[name].to_list() == pytest.approx(second.estimates[name].to_list(), rel=tolerance)


DESIGNS = {
    "mean": ((), {"estimate": "mean of label"}),
    "categories": (("controls x, k, region", "audited drawn"), {}),
    "logistic subgroups": (
        ("controls x", "by region", 'claim up: estimate > 0 for "east"'),
        {"estimate": "logistic slope of y on label"},
    ),
    "clusters": (("cluster author", "by k"), {}),
    "numeric clusters": (("cluster firm", "controls label"), {"estimate": "slope of x on y"}),
    "weights": (("by region", "cluster firm"), {"cohort": ["weights w"]}),
    "dropped": (
        ("controls gappy", "by k"),
        {"cohort": ["missing drop", "weights w", "let far = x > 0.1", "where far"]},
    ),
    "simple random": ((), {"audit": "random", "cohort": ["where p < 0.3", 'where region != "west"']}),
    "scores": ((), {"machine": "score", "estimate": "mean of label"}),
    "raters": (("adjudicate mean",), {"human": "h, r2, r3"}),
    "joined": (("adjudicate majority", "by region"), {"human": "h, r2, r3", "joined": True}),
    "drift": (
        ("monitor day", "cutoff 2019-06-01 on day", "target half_width 0.3", "cost 1 per label"),
        {"drift": "tv 0.001 per month after 3", "cohort": ["weights 1 + x"]},
    ),
    "in proportion to size": ((), {"drift": "tv 0.01", "cohort": ["weights 7 * p"]}),
    "ratio": (("controls k",), {"drift": "ratio 1.3"}),
    "unrestricted": (("controls x", "cluster firm"), {"drift": "unrestricted variance 0.01"}),
    "unrestricted, by a programme": (("controls k",), {"drift": "unrestricted variance 0.22"}),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_folder_gives_what_one_table_gives(name, tmp_path):
    (extra, changes), frame = DESIGNS[name], documents()
    labelled = frame.filter("drawn").select("id", "h", "r2", "r3", "drawn")
    pl.concat([labelled, pl.DataFrame({"id": ["spare"]})], how="diagonal").write_csv(tmp_path / "labels.csv")
    spec = study(tmp_path, *extra, **changes)
    whole = spec.run({"d": frame})
    digests = set()
    for suffix in (".parquet", ".csv"):
        streamed = spec.run({"d": split(frame, tmp_path / suffix[1:], suffix)})
        assert_same(streamed, whole)
        digests.add(streamed.results.inputs[0].values_sha256)
    assert len(digests) == 1


@pytest.mark.parametrize("seed", range(4))
def test_one_pass_with_stand_ins_gives_what_all_the_rows_give(seed, tmp_path, monkeypatch):
    """With a far origin, and a column that most pieces have constant."""
    rng, rows, passes = np.random.default_rng(seed), 24_000, []
    truth, x, chance = rng.random(rows) < 0.3, rng.integers(0, 2, size=(3, rows)), rng.choice([0.02, 0.05], rows)
    columns = {"a": 1e7 + x[0], "c": np.where(np.arange(rows) > 20_000, x[1], 0.1)}
    columns |= {"y": 0.5 * (truth | x[2]), "m": truth ^ (rng.random(rows) < 0.1)}
    columns |= {"h": np.where(rng.random(rows) < chance, truth, np.nan), "p": chance, "g": rng.choice(["u", "v"], rows)}
    estimate = (
        "estimate slope of " + ("y on label", "label on y")[seed % 2],
        ("controls a\nby g", "controls c, g")[seed // 2],
    )
    blocks = block('data d from "docs"', "a, c, y, p: number", "m, h: flag", "g: category")
    blocks += block("measure a on d", "machine m", "human h", "audit probability p", *estimate, "drift none")
    spec, frame, visits = (
        prespec.load(write_study(tmp_path, blocks)),
        pl.DataFrame(columns),
        partitioned.Partitioned.map,
    )
    monkeypatch.setattr(pieces, "CHUNK", 8192)
    monkeypatch.setattr(partitioned.Partitioned, "map", lambda *given: passes.append(1) or visits(*given))
    split(frame, tmp_path / "docs", cuts=(0, 20_000))
    in_one_pass = spec.run()
    monkeypatch.setattr(stand_ins, "MOST_ROWS", 0)
    assert len(passes) == 1
    assert_same(in_one_pass, spec.run())
    assert len(passes) == 3
    assert_same(in_one_pass, spec.run({"d": frame}), 1e-6)


def test_part_of_a_key_is_read_alike_in_every_pass(tmp_path):
    frame = documents().with_columns(country=pl.format("{}", "firm").replace("7", "NA"))
    source = study(tmp_path, "cluster firm", cohort=["missing drop"]).source
    spec = prespec.parse(
        source.replace("key id", "key id, country").replace("cluster firm", "cluster country"), tmp_path
    )
    split(frame, tmp_path / "docs")
    assert_same(spec.run(), spec.run({"d": frame}))


def test_an_analysis_that_needs_every_row_gathers_them(tmp_path):
    blocks = block('data d from "docs/*.csv"', *COLUMNS) + block(
        "compare c on d", "forecast x, p", "box [score, score + 1]"
    )
    spec, frame = (
        prespec.load(write_study(tmp_path, blocks.replace("w, gappy, firm, score", "w: number\nscore"))),
        documents(),
    )
    split(frame.reverse(), tmp_path / "docs", ".csv")
    assert_same(spec.run(), spec.run({"d": frame}))


def test_folders_named_for_a_column_give_its_values(tmp_path):
    frame, spec = documents(), study(tmp_path, "by region")
    for (region,), part in frame.group_by("region"):
        (folder := tmp_path / f"docs/region={region}").mkdir(parents=True)
        (folder / "0.csv.gz").write_bytes(gzip.compress(part.drop("region").write_csv().encode()))
    assert_same(spec.run(), spec.run({"d": frame}))


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.sampled_from(["a", '"b\nc"', '"d,""e"""', "é"]), min_size=300, max_size=300),
    st.sampled_from(["\n", "\r\n"]),
)
def test_cutting_a_text_file_loses_no_row_and_no_line_number(tmp_path_factory, cells, end):
    folder = tmp_path_factory.mktemp("cut")
    rows = [f"{at},{cell},{'x' * 200}" for at, cell in enumerate(cells)]
    (folder / "a.csv").write_bytes(("\ufeffnotes" + end + end.join(["n,text,more", *rows]) + end * 2).encode())
    call = prespec.parse(
        'prespec 1\nstudy "" { }\n'
        + block('data d from "."', "n: number", "text: category")
        + block("measure a on d", "machine 1", "human n", "audit random", "estimate mean of label", "drift none")
    ).plan.tables[0]
    cut = pieces.cut((call, False), partitioned.partitions(folder)[0])
    lines = np.concatenate([pieces.sheet_of(call, piece, False).lines for piece in cut])
    assert len(cut) > 1
    assert lines.tolist() == (3 + np.cumsum([0, *(1 + row.count("\n") for row in rows[:-1])])).tolist()


def refused(tmp_path, *extra, **changes):
    with pytest.raises(prespec.PrespecError) as caught:
        study(tmp_path, *extra, **changes).run()
    return str(caught.value)


def changed(frame, column, row, value):
    return frame.with_columns(
        pl.when(pl.int_range(pl.len()) == row).then(pl.lit(value)).otherwise(column).alias(column)
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            ("id", 1400, "d000003"),
            ["duplicate key `d000003`", "docs/part-0.parquet, row 4", "docs/part-4.parquet, row 301"],
        ),
        (("x", 1499, 7.0), ["outside the declared range", "docs/part-4.parquet, row 400, column `x`"]),
        (("region", 700, "North"), ["differs from another level", "docs/part-2.parquet"]),
        (("p", 1200, None), ["`p` is blank", "docs/part-4.parquet, row 101"]),
    ],
)
def test_a_fault_names_its_file_and_row(change, said, tmp_path):
    split(changed(documents(), *change), tmp_path / "docs")
    message = refused(tmp_path)
    assert [words for words in said if words not in message] == []


def test_two_keys_with_one_hash_are_not_duplicates(tmp_path, monkeypatch):
    hashes = repeats.key_hashes
    for module in ("census", "partitioned"):
        monkeypatch.setattr(f"prespec_runtime.tables.{module}.key_hashes", lambda table: hashes(table) >> 47 << 47)
    split(documents(), tmp_path / "docs")
    assert study(tmp_path).run().results.inputs[0].rows == ROWS


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("part-3.parquet", b"PAR1 and no more", "`docs/part-3.parquet` is damaged"),
        ("part-9.csv", b"id,m\n1,1\n", "`docs/part-9.csv` has no column"),
        ("part-0.parquet.bak", b"", "cannot tell whether `part-0.parquet.bak` is part of the table"),
        ("part-0.csv", b"", "would count twice"),
    ],
)
def test_a_file_that_does_not_belong_is_refused_by_name(file, content, said, tmp_path):
    (split(documents(), tmp_path / "docs") / file).write_bytes(content)
    assert said in refused(tmp_path)


def test_what_only_the_whole_can_show_is_still_refused(tmp_path):
    split(documents(), tmp_path / "docs")
    assert "no row passes its filters" in refused(tmp_path, cohort=['where region == "west"'])
    assert "cannot have produced" in refused(tmp_path, audit="probability 0.65 - p")
    assert "the level `east` of `region` has no audited row" in refused(
        tmp_path,
        "controls region",
        human='if region == "east" then r3 + gappy * h else h',
        cohort=['where region != "east" or (not drawn and x < 0.03)'],
        audit="random",
    )


def test_a_file_that_changes_between_passes_is_refused(tmp_path, monkeypatch):
    folder, visit = split(documents(), tmp_path / "docs"), partitioned._visit

    def meddling(of, item):
        if not of.counting:
            (folder / "part-4.parquet").write_bytes((folder / "part-3.parquet").read_bytes())
        return visit(of, item)

    monkeypatch.setattr(partitioned, "_visit", meddling)
    assert "`docs/part-4.parquet` changed while it was being read" in refused(tmp_path, "cluster firm")


@pytest.mark.parametrize("audit", ["probability p", "random 200"])
def test_a_study_in_pieces_is_locked_sampled_run_and_verified(audit, tmp_path):
    frame = documents().drop("h", "r2", "r3", "drawn")
    split(frame, tmp_path / "docs")
    spec = study(tmp_path, joined=True, audit=audit)
    in_memory = spec.sample(tmp_path / "whole.csv", show=["author"], data={"d": frame})
    assert "waits for" in spec.check_data()[-1]
    assert not spec.lock().outcomes_present
    assert spec.sample(tmp_path / "sheet.csv", show=["author"]) == in_memory
    assert (tmp_path / "sheet.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    labels = frame.filter(pl.col("id").is_in(in_memory)).select("id", h="m", r2="m", r3="m", drawn=True)
    labels.write_csv(tmp_path / "labels.csv")
    spec.run().save(tmp_path / "out")
    assert spec.verify(tmp_path / "out", {"d": split(frame, tmp_path / "resaved", ".csv")})
    split(changed(frame, "x", 5, 0.5), tmp_path / "docs")
    assert spec.diff() == ["data d: column x changed, or rows were moved"]
    for command in (spec.run, lambda: spec.verify(tmp_path / "out")):
        with pytest.raises(prespec.VerificationError, match="column x changed"):
            command()


def test_values_cannot_be_swapped_between_files_unseen(tmp_path):
    frame, spec = documents(1024), study(tmp_path)
    swapped = frame.with_columns(pl.concat([frame["x"][512:], frame["x"][:512]]))
    runs = (spec.run({"d": split(own, tmp_path / "docs", cuts=(0, 512))}) for own in (frame, swapped))
    assert len({outcome.results.inputs[0].values_sha256 for outcome in runs}) == 2


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK", 4096)
    monkeypatch.setattr(repeats, "_AT_ONCE", 20_000)
    blocks = block('data d from "docs"', "key id", "x: number", "m, h: flag")
    blocks += block(
        "measure a on d", "machine m", "human h", "audit random", "estimate slope of label on x", "drift none"
    )
    spec, rng, peaks = prespec.load(write_study(tmp_path, blocks)), np.random.default_rng(0), []
    for rows in (40_000, 40_000, 400_000):
        machine, drawn = rng.random(rows) < 0.5, rng.permutation(rows) < 200
        frame = pl.DataFrame(
            {"id": np.arange(rows), "x": rng.random(rows), "m": machine, "h": np.where(drawn, machine, np.nan)}
        )
        split(frame, tmp_path / "docs", cuts=(0,))
        tracemalloc.start()
        assert spec.run().results.analyses["a"].rows == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 360_000 < 4, "bytes a row; one column of numbers would be 8"


@pytest.mark.parametrize("other", ["docs", "copy", "docs/part-3.parquet"])
def test_an_outcome_cannot_be_frozen_in_another_block(other, tmp_path):
    for name in ("docs", "copy"):
        split(documents(), tmp_path / name)
    blocks = block('data d from "docs"', "key id", "frozen m: flag", "y: flag") + block(
        f'data e from "{other}"', "key id", "frozen Y: flag"
    )
    blocks += block("cohort c from d join e", "missing drop") + block("compare a on c", "forecast m, Y", "box [y, y]")
    with pytest.raises(prespec.PrespecError, match="frozen in only one"):
        prespec.load(write_study(tmp_path, blocks)).run()


def test_the_order_of_the_rows_does_not_change_a_drift_bound_s_error(tmp_path):
    frame, spec = documents(), study(tmp_path, drift="tv 0.003")
    split(frame.sample(fraction=1, shuffle=True, seed=0), tmp_path / "docs")
    assert_same(spec.run(), spec.run({"d": frame}))


def test_empty_lines_do_not_change_a_digest(tmp_path):
    frame, spec = documents(), study(tmp_path)
    plain = spec.run({"d": split(frame, tmp_path / "plain", cuts=(0, 1000))})
    path = split(frame, tmp_path / "docs", ".csv", cuts=(0, 1000)) / "part-0.csv"
    path.write_text(path.read_text().replace("\nd000005,", "\n\n,,,\nd000005,"))
    assert spec.run().results.inputs[0].values_sha256 == plain.results.inputs[0].values_sha256


def test_every_pass_finds_the_same_header(tmp_path):
    frame, spec = documents(), study(tmp_path, estimate="mean of label", audit="random", cohort=["where p < 0.3"])
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.csv").write_text("Checked:,m,p\n" + frame.write_csv())
    assert_same(spec.run(), spec.run({"d": frame}))


def test_the_pieces_of_one_file_must_have_one_decimal_mark(tmp_path):
    frame = documents()
    (tmp_path / "docs").mkdir()
    (path := tmp_path / "docs/a.csv").write_text(frame.write_csv(separator=";"))
    table = study(tmp_path).plan.tables[0]
    start, content = pieces.cut((table, False), partitioned.partitions(path.parent)[0])[1].span[0], path.read_bytes()
    path.write_bytes(content[:start].replace(b".", b",") + content[start:])
    assert "`docs/a.csv` has `.` as its decimal mark in some rows" in refused(tmp_path)


def test_indicators_are_made_for_a_few_rows_at_a_time(tmp_path, monkeypatch):
    frame, spec = (
        documents(),
        study(tmp_path, "controls k, region", "cluster firm", "by y", estimate="slope of label on x"),
    )
    whole, heights, corpus = spec.run({"d": frame}), [], inputs.Inputs.corpus

    def measured(*arguments):
        heights.append(len((made := corpus(*arguments)).weights))
        return made

    monkeypatch.setattr(inputs, "CHUNK", 100)
    monkeypatch.setattr(inputs, "_CELLS_AT_ONCE", 100)
    monkeypatch.setattr(inputs.Inputs, "corpus", measured)
    assert_same(spec.run({"d": frame}), whole)
    assert max(heights) == 100


def test_a_subgroup_may_weigh_next_to_nothing(tmp_path):
    frame = documents().with_columns(w=pl.when(pl.col("k") == "c").then(1e-160).otherwise(1e150))
    weighted, even = (study(tmp_path, "by k", cohort=lines).run({"d": frame}) for lines in (["weights w"], []))
    one, other = (outcome.results.analyses["a"].groups["c"] for outcome in (weighted, even))
    assert (one.estimate, one.se) == pytest.approx((other.estimate, other.se))


@pytest.mark.parametrize("value", [0.1, 0.3, 0.7])
def test_rounding_between_pieces_does_not_make_a_constant_vary(value, tmp_path):
    split(documents().with_columns(score=value), tmp_path / "docs")
    weighted = ["weights 1 + x"]
    assert study(tmp_path, machine="score", cohort=weighted).run().results.analyses["a"].machine_only is None
    assert "`score` is constant" in refused(tmp_path, estimate="slope of label on score", cohort=weighted)


def test_a_large_offset_costs_no_accuracy_between_pieces(tmp_path):
    frame = documents().with_columns(pl.col("score") + 1e12)
    spec = study(tmp_path, "controls score", cohort=["weights 1 + x"])
    split(frame, tmp_path / "docs")
    assert_same(spec.run(), spec.run({"d": frame}))


def test_only_the_last_row_of_a_file_is_taken_for_its_totals(tmp_path):
    frame, spec = documents(), study(tmp_path)
    split(frame, tmp_path / "docs", ".csv", cuts=(0,))
    call, (file,) = spec.plan.tables[0], partitioned.partitions(tmp_path / "docs")
    before_a_cut = len(pieces.sheet_of(call, pieces.cut((call, False), file)[0], False).lines) - 1
    frame = frame.with_columns(author=pl.col("author").str.replace("\n", " "))
    split(changed(frame, "id", before_a_cut, "  total"), tmp_path / "docs", ".csv", cuts=(0,))
    assert spec.run().results.inputs[0].rows == ROWS
    split(changed(frame, "id", ROWS - 1, "total"), tmp_path / "docs", ".csv", cuts=(0,))
    assert "looks like a summary" in refused(tmp_path)


def test_rows_without_a_key_keep_their_names_in_a_copy_of_the_folder(tmp_path):
    source = study(tmp_path, "controls gappy", "monitor day", cohort=["missing drop"]).source
    spec = prespec.parse(source.replace("key id", ""), tmp_path)
    split(documents(), tmp_path / "docs")
    (outcome := spec.run()).save(tmp_path / "out")
    assert outcome.results.analyses["a"].dropped_rows.keys[0].startswith("part-0.parquet, row ")
    assert spec.verify(tmp_path / "out", {"d": (tmp_path / "docs").rename(tmp_path / "copy")})
