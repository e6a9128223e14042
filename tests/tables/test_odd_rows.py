"""Rows and codes that are not data are refused, the remedies work, and ordinary data are left alone."""

import csv
import io

import numpy as np
import pytest
from writers import WRITERS, workbook

import prespec
from prespec.examples import draft_data
from prespec_runtime.concealment import concealing
from prespec_runtime.tables import pieces
from prespec_runtime.tables.reading import read_table
from studies import block, run, write_study

HEADER = "id,f,y\n"
ROWS = "M1,1.5,2.25\nM2,3.25,3.5\nM3,5.75,7.5\nM4,4.5,4.25\nM5,2.25,6.5\nM6,7.5,1.25\n"
Y = [2.25, 3.5, 7.5, 4.25, 6.5, 1.25]
ANALYSIS = block("compare a on d", "forecast m = 0", "box [0, 1]")


def plan(folder, file, *lines):
    return prespec.load(write_study(folder, block(f'data d from "{file}"', *lines) + ANALYSIS)).plan


def saved(folder, file, content):
    if isinstance(content, str) and file.endswith(".xlsx"):
        content = workbook({}, above=list(csv.reader(io.StringIO(content))))
    (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / file


def read(folder, content, *lines, file="d.csv"):
    table = read_table(plan(folder, file, *lines).tables[0], saved(folder, file, content))
    return {name: values.to_list() for name, values in table.values.items()}


def fault(*arguments, **options):
    with pytest.raises(prespec.PrespecError) as caught:
        read(*arguments, **options)
    return str(caught.value)


BELOW = [
    "Mean,4.1,4.2\nSD,2.2,2.4\n",
    "SD,2.2,2.4\n",
    "Total (n = 6),24.75,25.25\n",
    "Keskiarvo,4.125,4.208\n",
    ",24.75,25.25\n",
    "Source: the registry,,\n",
    "M,4.1,4.2\nSD,2.2,2.4\n",
    "Mean,4.1,4.2\nGini,0.3,0.3\n",
]
ONLY_AFTER_A_GAP = ["Other market,3,4\n", "Second wave,,\nM7,1,2\n", "region,2019,2020\nN1,3,4\n", "id,f,y\nM7,1,2\n"]


@pytest.mark.parametrize("file", ["d.csv", "d.xlsx"])
@pytest.mark.parametrize("key", ["key id", ""])
@pytest.mark.parametrize("below", BELOW + ONLY_AFTER_A_GAP)
def test_rows_after_a_gap(tmp_path, file, key, below):
    content = f"{HEADER}{ROWS}\n{below}"
    message = fault(tmp_path, content, key, "f, y: number", file=file)
    assert "`ends at gap`" in message
    assert " 9\n" in message
    assert read(tmp_path, content, key, "f, y: number", "ends at gap", file=file)["y"] == Y


@pytest.mark.parametrize("key", ["key id", ""])
@pytest.mark.parametrize("below", BELOW)
def test_rows_straight_under_the_table(tmp_path, key, below):
    message = fault(tmp_path, HEADER + ROWS + below, key, "f, y: number")
    assert "line 8" in message
    assert "`keep all rows`" in message
    assert len(read(tmp_path, HEADER + ROWS + below, "f, y: number", "keep all rows")["y"]) == 6 + below.count("\n")


@pytest.mark.parametrize("file", WRITERS)
def test_a_row_of_means_in_any_format(tmp_path, file):
    table = {"f": [1.5, 3.25, 5.75, 4.5, 3.75], "y": [2.25, 3.5, 7.5, 4.25, 4.375]}
    assert "has the means" in fault(tmp_path, WRITERS[file](table), "f, y: number", file=file)


@pytest.mark.parametrize("file", ["d.csv", "d.xlsx"])
@pytest.mark.parametrize(
    ("headings", "skip"),
    [
        ("Merger,Forecast,Observed\n", 1),
        (",kg,cm\n", 1),
        ("1,2,3\n", 1),
        ("(1),(2),(3)\n", 1),
        ("Code,1010,2050\n", 1),
        ("Transform:,5,2\n", 1),
        ("101,102,103\n", 1),
        (",4010,4020\n", 1),
        ("V1,V2,V3\n", 1),
        ("Mean,4.1,4.2\n", 1),
        ("Total,24.75,25.25\n", 1),
        ('\nMerger,"The\nforecast",Observed\nname,pp,pp\n', 3),
        ('Response ID,Q1,Q2\n"{""ImportId"":""_recordId""}",a,b\n', 2),
    ],
)
def test_rows_under_the_header(tmp_path, file, headings, skip):
    content = HEADER + headings + ROWS
    assert f"`skip {skip}`" in fault(tmp_path, content, "y: category", file=file)
    assert read(tmp_path, content, "y: number", f"skip {skip}", file=file)["y"] == Y


@pytest.mark.parametrize("file", WRITERS)
@pytest.mark.parametrize("ids", [["a", "b", "Mean"], ["Response ID", '{"ImportId":"_recordId"}', "R_1"]])
def test_such_rows_in_any_format(tmp_path, file, ids):
    content = WRITERS[file]({"id": ids, "y": [1.5, 2.5, 2.0]})
    assert "`keep all rows`" in fault(tmp_path, content, "key id", "y: number", file=file)


def test_files_that_were_pasted_together(tmp_path):
    assert "repeats the header" in fault(tmp_path, "a,b\nx,p\ny,q\na,b\nx,q\n", "a, b: category")


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.replace("M4", "\nM4"),
        ROWS.replace("\n", "\n\n"),
        ROWS + "\nM7,,\n",
        "Table 1,1,2\nTable 2,2,5\nTable 3,4,3\nTable 4,,\n",
        "ND,1,2\nOH,2,5\nPA,4,3\nSC,3,1\n\nSD,7,2\n",
        "Ann,1,2\nBob,2,5\nLee,4,3\nMax,3,1\n",
        "Ann,1,2\nBob,2,5\nLee,4,3\n\nEve,,\n",
        "mean,1,2\nnaive,2,5\nnaive,4,3\nmean,3,1\n",
        "1,2,3\n2,5,1\n3,4,4\n4,1,2\n5,3,3\n6,2,2\n7,1,5\n",
        "a,1,1\nb,2,2\nc,3,3\nd,6,6\n",
        "control,0.5,1.5\n" + ROWS,
        "M0,n.s.,2\n" + ROWS,
        "M0,:,:\n" + ROWS,
        "Shell,1,2\nBP,2,5\nEni,4,3\nTotal Energies,3,1\n",
        "code,0.5,1\nmath,0.7,2\nchat,0.2,5\nsafety,0.9,3\n",
        "gpt-4,1,2\nllama-3,2,5\nqwen2,4,3\n\nclaude,3,1\n",
        "31,1,2\n44,2,5\n52,4,3\n\nNA,3,1\n33,2,2\n",
        "baseline,100,100\n" + ROWS,
        "RO,1,2\nRU,2,5\nSA,4,3\nSD,3,1\nSE,7,2\n",
    ],
)
def test_ordinary_rows_are_read(tmp_path, rows):
    assert len(read(tmp_path, HEADER + rows, "y: category")["y"]) == len(list(filter(None, rows.split("\n"))))


@pytest.mark.parametrize(
    "below",
    [
        "Mean of all four,2.5,2.8\n",
        "N,4,4\nMin,1,1\nMax,4,5\n",
        "Mean,2.5,2.8\nSkewness,0,0.4\n",
        "\n,2.5,2.8\n",
        "\nregion,2019,2020\nNorth,3,4\n",
    ],
)
def test_rows_under_units_that_have_names(tmp_path, below):
    assert "`keep all rows`" in fault(tmp_path, f"{HEADER}Ann,1,2\nBob,2,5\nLee,4,3\nEve,3,1\n{below}", "y: number")


@pytest.mark.parametrize("file", WRITERS)
def test_a_declared_level_is_no_summary(tmp_path, file):
    content = WRITERS[file]({"rating": ["Good", "Poor", "Good", "Average"], "y": [1.0, 4.0, 3.0, 2.0]})
    lines = 'rating: category in {"Good", "Average", "Poor"}', "y: number"
    assert read(tmp_path, content, *lines, file=file)["y"] == [1, 4, 3, 2]


def test_the_centre_point_of_an_experiment_is_no_row_of_means(tmp_path):
    content = "a,b\n150,1.25\n175,1.25\n150,2.5\n175,2.5\n162.5,1.875\n"
    assert read(tmp_path, content, "a, b: number")["a"][-1] == 162.5


def test_simulated_tables_are_never_refused(tmp_path):
    random = np.random.default_rng(5)
    call = plan(tmp_path, "d.csv", "f, y: number").tables[0]
    for _ in range(200):
        height = random.integers(2, 30)
        numbers = (random.normal(1, 1, (height, 2)) * 10.0 ** random.integers(0, 3)).round(random.integers(0, 3))
        lines = [f"u{at},{f:g},{y:g}\n" for at, (f, y) in enumerate(numbers)]
        lines.insert(random.integers(height), "\n")
        table = read_table(call, saved(tmp_path, "d.csv", HEADER + "".join(lines)))
        assert table.values["y"].to_list() == numbers[:, 1].tolist()


@pytest.mark.parametrize("file", WRITERS)
@pytest.mark.parametrize("code", [-99.0, 999.0, -99.9, 999.9])
def test_a_code_of_nines(tmp_path, file, code):
    content = WRITERS[file]({"y": [*Y, code], "other": ["a"] * 7})
    assert f"`blank {code:g}`" in fault(tmp_path, content, "y: number", file=file)
    assert read(tmp_path, content, "y: number", f"blank {code:g}", file=file)["y"] == [*Y, None]
    assert read(tmp_path, content, "y: number in [-100, 1000]", file=file)["y"] == [*Y, code]


def test_minus_nine_is_a_code_only_if_it_recurs(tmp_path):
    content = f"{HEADER}{ROWS}M7,1,-9\n"
    assert read(tmp_path, content, "y: number")["y"] == [*Y, -9]
    assert "`blank -9`" in fault(tmp_path, content + "M8,2,-9\n", "y: number")


def test_nines_among_their_like_are_values(tmp_path):
    content = "x,y\n-99,99\n-60,12\n-3,45\n20,70\n1,3\n5,8\n"
    assert read(tmp_path, content, "x, y: number")["x"][0] == -99


def test_blank_marks_every_type_but_no_key_or_declared_level(tmp_path):
    content = "id;x;f;d;c;l\n-99;-99,0;..;..;-99.0;..\nb;-99.000; -99 ;1900-01-01;..;a\nc;1,5;1;1970-01-02;a;a\n"
    lines = "key id", "x: number", "f: flag", "d: date", "c: category", 'l: category in {"a", ".."}'
    assert read(tmp_path, content, *lines, 'decimal ","', 'blank "..", -99, 1900-01-01') == {
        "id": ["-99", "b", "c"],
        "x": [None, -99000, 1.5],
        "f": [None, None, 1],
        "d": [None, None, 1],
        "c": [None, None, "a"],
        "l": ["..", "a", "a"],
    }


@pytest.mark.parametrize("rows", ["Average,71.5,72.5\n", "M7,1.5,-999\n"])
def test_a_concealed_refusal_shows_no_cell(tmp_path, rows):
    study = plan(tmp_path, "d.csv", "id: category", "f, y: number")
    with pytest.raises(prespec.PrespecError, match="line 8") as caught:
        concealing(study.columns, lambda: read_table(study.tables[0], saved(tmp_path, "d.csv", HEADER + ROWS + rows)))
    assert [word for word in ("Average", "71.5", "999") if word in str(caught.value)] == []


@pytest.mark.parametrize("line", ["skip 1.5", "skip -1", "blank missing", "skip 1\nskip 2"])
def test_a_faulty_statement(tmp_path, line):
    assert "study.prespec" in fault(tmp_path, HEADER + ROWS, "y: number", line)


def test_columns_may_have_the_statements_names(tmp_path):
    found = read(tmp_path, "blank,skip,ends,keep\n1,2,3,4\n", "blank: number", "skip, ends: number", "keep: number")
    assert found == {"blank": [1], "skip": [2], "ends": [3], "keep": [4]}


def test_rows_are_not_skipped_in_a_format_that_has_no_heading_rows(tmp_path):
    content = WRITERS["table.parquet"]({"y": Y})
    assert "for text files and workbooks" in fault(tmp_path, content, "y: number", "skip 1", file="d.parquet")


@pytest.mark.parametrize("below", ["", "\nMean,1.5,2.5\n"])
def test_files_in_pieces(tmp_path, monkeypatch, below):
    monkeypatch.setattr(pieces, "CHUNK", 8)
    monkeypatch.setattr(pieces, "BYTES_A_PIECE", 200)
    (tmp_path / "parts").mkdir()
    for part in "ab":
        rows = "".join(f"{part}{at},{at},{'-99' if at == 70 else at % 7}\n" for at in range(100))
        (tmp_path / "parts" / f"{part}.csv").write_text(f'{HEADER}Name,"A\nforecast",Outcome\n{rows}{below}')

    def rows_used(*lines):
        data = block('data t from "parts"', "key id", "frozen f: number", "y: number", *lines)
        rest = block("cohort d from t", "missing drop") + block("compare a on d", "forecast f", "box [y, y]")
        return run(tmp_path, data + rest)["analyses"]["a"]["rows"]

    remedies = ["skip 1", "blank -99", *(["ends at gap"] if below else [])]
    for count, remedy in enumerate(remedies):
        with pytest.raises(prespec.PrespecError, match=f"`{remedy}`"):
            rows_used(*remedies[:count])
    assert rows_used(*remedies) == 198


def test_a_draft_leaves_such_rows_out(tmp_path):
    draft = draft_data(saved(tmp_path, "d.csv", f"{HEADER},kg,cm\n{ROWS}\nMean,4.1,4.2\n"))
    assert {"skip 1", "ends at gap", "key id", "f, y: number"} <= set(map(str.strip, draft.splitlines()))


def test_keeping_all_rows_after_the_lock_keeps_the_verdict_as_registered(tmp_path):
    def spec(*lines):
        data = block('data d from "d.csv"', "key id", "frozen f: number", "y: number", *lines)
        analysis = block("compare a on d", "forecast f", "forecast far = -50", "box [y, y]", "claim k: f beats far")
        return prespec.load(write_study(tmp_path, data + analysis))

    saved(tmp_path, "d.csv", f"{HEADER}{ROWS}M7,1,\n")
    spec().lock()
    saved(tmp_path, "d.csv", f"{HEADER}{ROWS}M7,1,99\n")
    spec("keep all rows").amend("The 99 is a value.")
    assert spec("keep all rows").run().results.registration.as_registered["k"].verdict == "supported"
