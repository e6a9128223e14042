"""One table, in every format."""

import datetime
import io
import subprocess

import openpyxl
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import WRITERS, parquet, workbook

import prespec
from prespec_runtime.tables.reading import read_table
from studies import block, write_study

ANALYSES = """
compare noisy on d {
  forecast a, b
  benchmark y
  noise gaussian 1
  dependence independent
}
compare bounded on d {
  forecast a, b
  box [y - 0.1, y + 0.2]
}
"""
DECLARED = "key id", "frozen a, b: number", "y, spare: number", "kind: category", "seen: flag", "day: date"
NUMBERS = st.builds(lambda digits, places: digits / 10**places, st.integers(-(10**7), 10**7), st.integers(0, 9))
COLUMNS = {
    **dict.fromkeys("aby", NUMBERS),
    "spare": st.none() | NUMBERS,
    "kind": st.none() | st.sampled_from(["Zürich", "a, b", 'say "so"', "x;y", "007"]),
    "seen": st.none() | st.booleans(),
    "day": st.none() | st.dates(datetime.date(1950, 1, 1), datetime.date(2100, 1, 1)),
}


@st.composite
def tables(draw):
    rows = draw(st.integers(2, 9))
    table = {name: draw(st.lists(cells, min_size=rows, max_size=rows)) for name, cells in COLUMNS.items()}
    table["a"][0] = 0.25  # Shows the decimal mark.
    return {"id": [f"{at:03}" for at in draw(st.permutations(range(rows)))], **table}


@settings(max_examples=12)
@given(tables())
def test_every_format_gives_the_same_results_and_lock(tmp_path_factory, table):
    folder, seen = tmp_path_factory.mktemp("formats"), []
    spec = prespec.load(write_study(folder, block('data d from "plain.csv"', *DECLARED, "keep all rows") + ANALYSES))
    for name, write in WRITERS.items():
        (folder / name).write_bytes(write(table))
        if not seen:
            spec.lock()
        outcome = spec.run({"d": folder / name})
        seen.append((outcome.results.analyses, outcome.results.inputs[0].values_sha256, outcome.results.registration))
        assert seen[-1] == seen[0], name
    assert seen[0][2].status == "locked"


def values(folder, file, content, *lines):
    (folder / file).write_bytes(content)
    rest = block("measure m on d", "machine 1", "human 1", "audit random", "estimate mean of label", "drift none")
    call = prespec.load(write_study(folder, block(f'data d from "{file}"', *lines) + rest)).plan.tables[0]
    return {name: column.to_list() for name, column in read_table(call, folder / file).values.items()}


def fault(*arguments):
    with pytest.raises(prespec.PrespecError) as caught:
        values(*arguments)
    return str(caught.value)


def edited(content, edit):
    edit(book := openpyxl.load_workbook(io.BytesIO(content)))
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("name", ["table.parquet", "book.xlsx", "table.dta", "table.jsonl"])
def test_a_declared_decimal_comma_leaves_stored_numbers_alone(tmp_path, name):
    content = WRITERS[name]({"x": [1.234, None, 5.0], "z": ["a", "b", "c"]})
    assert values(tmp_path, name, content, "x: number", 'decimal ","') == {"x": [1.234, None, 5]}


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith("sv")])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    content = WRITERS[name]({"x": [at / 7 for at in range(201)]})
    assert name in fault(tmp_path, name, content[: len(content) * 2 // 3].rstrip(b"}\n"), "x: number")


def test_a_long_file_is_read_like_a_short_one(tmp_path):
    head, rows = b"x,kind,seen,day\n", b"1.5, a,yes,3 Apr 2019\nNA,,,\n,b,0,2019-04-04\n"
    lines = "x: number", "kind: category", "seen: flag", "day: date"
    short = values(tmp_path, "d.csv", head + rows, *lines)
    assert short == {
        "x": [1.5, None, None],
        "kind": ["a", None, "b"],
        "seen": [1, None, 0],
        "day": [17989, None, 17990],
    }
    assert values(tmp_path, "d.csv", head + rows * 7000, *lines) == {name: own * 7000 for name, own in short.items()}
    assert "line 21002, column `seen`" in fault(tmp_path, "d.csv", head + rows * 7000 + b"1,a,maybe,\n", *lines)


def test_single_precision_is_its_shortest_decimal(tmp_path):
    assert values(tmp_path, "d.parquet", parquet({"x": pl.Series([0.1], dtype=pl.Float32)}), "x: number") == {
        "x": [0.1]
    }


def test_stata_s_labels(tmp_path):
    frame = pd.DataFrame(
        {"kind": [1, 2, 3], "seen": [1, 2, 1], "score": [1, 2, 2], "x": pd.Series([0.1] * 3, dtype="float32")}
    )
    labels = {"kind": {1: "low", 2: "high"}, "seen": {1: "Yes", 2: "No"}, "score": {1: "poor", 2: "good"}}
    frame.to_stata(out := io.BytesIO(), write_index=False, value_labels=labels)
    found = values(tmp_path, "d.dta", out.getvalue(), "kind: category", "seen: flag", "score, x: number")
    assert found == {"kind": ["low", "high", "3"], "seen": [1, 0, 1], "score": [1, 2, 2], "x": [0.1] * 3}


def test_a_workbook_s_percentages_and_padded_ids(tmp_path):
    def formats(book):
        book.active["A2"].number_format, book.active["B2"].number_format = "000", "0%"

    content = edited(workbook({"id": [10], "x": [0.073]}), formats)
    assert values(tmp_path, "d.xlsx", content, "key id", "x: percent") == {"id": ["010"], "x": [7.3]}
    assert "Declare the column as `percent`" in fault(tmp_path, "d.xlsx", content, "x: number")


@pytest.mark.parametrize("kind", ["number", "category"])
@pytest.mark.parametrize(("cell", "cause"), [("#DIV/0!", "is a spreadsheet's error"), ("=1+1", "never calculated")])
def test_a_formula_without_a_value_is_not_a_blank(tmp_path, cell, cause, kind):
    message = fault(tmp_path, "d.xlsx", workbook({"note": ["two\nlines", "b"], "x": [1, cell]}), f"x: {kind}")
    assert cause in message
    assert "d.xlsx, row 3, column `x`" in message


def test_a_sheet_of_stray_cells_is_refused(tmp_path):
    def scatter(book):
        for row in range(2, 1300):
            book.active.cell(row, 16_384, 1)

    assert "empty cells between its used ones" in fault(
        tmp_path, "d.xlsx", edited(workbook({"x": [1]}), scatter), "x: number"
    )


def test_the_sheet_is_the_one_that_fits_or_is_named(tmp_path):
    def add(book):
        for title, rows in (("Notes", [["By hand"]]), ("Later", [["x", "z"], [2, 3]])):
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)

    content = edited(workbook({"x": [1]}), add)
    assert values(tmp_path, "d.xlsx", content, "z: number") == {"z": [3]}
    assert values(tmp_path, "d.xlsx", content, "x: number", 'sheet "Later"') == {"x": [2]}
    assert "more than one sheet" in fault(tmp_path, "d.xlsx", content, "x: number")
    assert 'Did you mean "Later"?' in fault(tmp_path, "d.xlsx", content, "x: number", 'sheet "Latr"')
    assert "only a workbook has sheets" in fault(tmp_path, "d.csv", b"x\n1\n", "x: number", 'sheet "Later"')


def test_the_order_of_a_date_is_declared(tmp_path):
    arguments = tmp_path, "d.csv", b"x\n3/4/1970\n", "x: date"
    assert 'dates "day first"' in fault(*arguments)
    assert [values(*arguments, f'dates "{order} first"')["x"] for order in ("day", "month")] == [[92], [62]]
    assert values(tmp_path, "d.csv", b"x\n13/1/1970\n", "x: date") == {"x": [12]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"x": 1, "x": 2}', "repeats a name"),
        ('{"x": [1]}', "a list"),
        ("[1]", "not a JSON object"),
        ('{"X": 2}', "others have"),
    ],
)
def test_bad_json_lines(tmp_path, line, cause):
    message = fault(tmp_path, "d.jsonl", f'{{"x": 1}}\n\n{line}\n'.encode(), "x: category")
    assert cause in message
    assert "d.jsonl, line 3" in message


def test_two_sheets_of_one_workbook_are_two_tables(tmp_path):
    def add(book):
        sheet = book.create_sheet("Outcomes")
        for row in (["id", "y"], ["p", 1], ["q", 2]):
            sheet.append(row)

    def run(*outcomes):
        blocks = block('data f from "d.xlsx"', "key id", "frozen a, b: number") + block(
            'data o from "d.xlsx"', "key id", *outcomes
        )
        return prespec.load(write_study(tmp_path, f"{blocks}cohort d from f join o{ANALYSES}")).run()

    (tmp_path / "d.xlsx").write_bytes(edited(workbook({"id": ["p", "q"], "a": [1, 2], "b": [3, 5]}), add))
    assert run("y: number").results.analyses["noisy"].rows == 2
    (tmp_path / "d.xlsx").write_bytes(workbook({"id": ["p", "q"], "a": [1, 2], "b": [3, 5], "y": [1, 2]}))
    with pytest.raises(prespec.PrespecError, match="frozen in only one"):
        run("y: number", 'same = matching "b*": number')


def test_a_registered_parquet_file_is_recovered_from_git(tmp_path):
    table, file = {"id": ["p", "q"], "a": [1, 2], "b": [30, 50], "y": [1, 2]}, tmp_path / "d.parquet"
    file.write_bytes(parquet(table))
    analyses = ANALYSES.replace("  noise", "  claim wins: a beats b\n  noise")
    spec = prespec.load(write_study(tmp_path, block('data d from "d.parquet"', *DECLARED[:2], "y: number") + analyses))
    spec.lock()
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm Register"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    file.write_bytes(parquet(table | {"a": [90, 90]}))
    spec.amend("A correction.")
    results = spec.run().results
    assert (results.registration.as_registered["wins"].verdict, results.claims["wins"].verdict) == (
        "supported",
        "refuted",
    )


@pytest.mark.parametrize(
    ("shown", "counts", "days"),
    [
        ("%tm", [711, -1], ["2019-04-01", "1959-12-01"]),
        ("%tqCCYY-!Qq", [237, -1], ["2019-04-01", "1959-10-01"]),
        ("%th", [119, 0], ["2019-07-01", "1960-01-01"]),
        ("%tw", [3069, 51], ["2019-01-08", "1960-12-23"]),
        ("%ty", [2019, 1960], ["2019-01-01", "1960-01-01"]),
        ("%tdDD/NN/CCYY", [21642, -1], ["2019-04-03", "1959-12-31"]),
    ],
)
def test_stata_s_periods_are_their_first_days(tmp_path, shown, counts, days):
    def saved(*counts):
        pyreadstat.write_dta(pd.DataFrame({"x": counts}), tmp_path / "s.dta", variable_format={"x": shown})
        return tmp_path, "d.dta", (tmp_path / "s.dta").read_bytes()

    assert values(*saved(*counts, None), "x: date") == {"x": [*pl.Series(days).str.to_date().to_physical(), None]}
    assert values(*saved(*counts), "x: number") == {"x": counts}
    for odd in (2000.5, 1e30):
        assert "row 2, column `x`" in fault(*saved(counts[0], odd), "x: date")


def test_a_workbook_s_totals_are_named_by_their_row(tmp_path):
    content = workbook({"id": ["two\nlines", "Total"], "x": [1, 1]})
    assert "d.xlsx, row 3" in fault(tmp_path, "d.xlsx", content, "x: number")


def test_a_parquet_page_with_a_negative_count_is_refused(tmp_path):
    content = parquet({"x": [True, None, False, True]})
    damaged = content.replace(b"\x2c\x15\x08", b"\x2c\x15\x2d", 1)
    assert "`d.parquet` is damaged" in fault(tmp_path, "d.parquet", damaged, "x: flag")


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [True, False])
def test_a_parquet_page_must_fit_its_checksum(tmp_path, version, dictionary):
    table, out = pl.DataFrame({"x": ["steel", None, "wheat"] * 2, "unused": [[1]] * 6}).to_arrow(), io.BytesIO()
    options = {"data_page_version": version, "use_dictionary": dictionary, "row_group_size": 4}
    pq.write_table(table, out, compression=None, write_page_checksum=True, write_statistics=False, **options)
    assert values(tmp_path, "d.parquet", out.getvalue(), "x: category") == {"x": ["steel", None, "wheat"] * 2}
    assert "is damaged" in fault(tmp_path, "e.parquet", out.getvalue().replace(b"steel", b"steal", 1), "x: category")


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["snappy", "gzip", "brotli", "zstd", "lz4"])
def test_sound_parquet_pages_are_never_refused(tmp_path, version, compression):
    numbers, out = [None if at % 7 == 0 else at / 4 for at in range(300)], io.BytesIO()
    table = pl.DataFrame({"a": [{"b": [1, 2]}] * 300, "a.b": numbers}).to_arrow()
    options = {"data_page_size": 64, "write_batch_size": 16, "dictionary_pagesize_limit": 200}
    with pq.ParquetWriter(
        out, table.schema, compression=compression, data_page_version=version, write_page_checksum=True, **options
    ) as writer:
        for rows in table[:0], table[:100], table[:0], table[100:]:
            writer.write_table(rows)
    assert values(tmp_path, "d.parquet", out.getvalue(), "`a.b`: number") == {"a.b": numbers}


def test_a_whole_number_in_two_spellings(tmp_path):
    def run(file, content):
        (tmp_path / file).write_bytes(content)
        blocks = block('data f from "f.csv"', "key id", "frozen a, b: number") + block(
            f'data o from "{file}"', "key id", "y: number"
        )
        study = write_study(tmp_path, f"{blocks}cohort d from f join o{ANALYSES}", f="id,a,b\n12,1,3\n13,2,5\n")
        return prespec.load(study).run().results.analyses["noisy"].rows

    assert run("o.parquet", parquet({"id": [12.0, 13.0], "y": [1, 2]})) == 2
    assert run("o.csv", b"id,y\n12,1\n13.0,2\n") == 2
    with pytest.raises(prespec.PrespecError, match=r"the key `13` is `13\.000` in `o\.csv`"):
        run("o.csv", b"id,y\n12,1\n13.000,2\n")
    assert "same whole number" in fault(tmp_path, "d.csv", b"x,y\n12.00,1\n12.0,1\n", "x: category")
