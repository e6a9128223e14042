import random

import pytest

import prespec
from prespec_runtime.tables import textfile
from prespec_runtime.tables.reading import read_table
from studies import block, write_study

CLEAN = "id,x,y\n010,1.5,-2\n10,0.25,1200\n"
VALUES = {"id": ["010", "10"], "x": [1.5, 0.25], "y": [-2, 1200]}


def read(folder, content, *lines):
    lines = lines or ("key id", "x, y: number")
    blocks = block('data d from "d.csv"', *lines) + block("compare a on d", "forecast f = 0", "box [0, 1]")
    table = read_table(prespec.load(write_study(folder, blocks, d=content)).plan.tables[0], folder / "d.csv")
    return {name: values.to_list() for name, values in table.values.items()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("id", "ID"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-", "−"),
        "Table 1,,\n\n" + CLEAN.replace("-2\n", "-2\n\n,,\n") + "\n\n",
        'y,note,x,id\n"1200","two\nlines, ""quoted""",0.25,"10"\n-2,5" disk,"1.5",010\n',
        'id,x,y\n010,1.5,-2\n10,0.25,"1,200.0"\n',
        b"id,x,y,note\n010,1.5,-2,caf\xe9\n10,0.25,1200,\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == VALUES


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["empty"]),
        ("id,x,y\n", ["no rows"]),
        ("id,x,why\n1,2,3\n", ["no column `y`"]),
        ("id,x,y,x\n1,2,3,4\n", ["`x` more than once"]),
        ("id,x,y\n1,2,3\n2,3\n3,4,5,6\n", ["line 3", "2 cells"]),
        ("id,x,y\n1,2,3\n2,1,5,\n", ["line 3", "4 cells"]),
        ('id,x,y,z\n1,2,3,"open\n2,3,4,z\n', ["line 2", "quote"]),
        ('id,x,y,z\n1,2,3,"a\nb"\n\n2,n.s.,4,z\n', ["d.csv, line 5, column `x`", "`n.s.` is not a number"]),
        ("id,x,y\n1,2%,#DIV/0!\n", ["`percent`", "#DIV/0!"]),
        ("id,x,y\n1,1e999999,inf\n", ["`1e999999` is too large", "`inf`"]),
        ("id,x,y\n1,-nan,2\n", ["`-nan` is not a number"]),
        ("id;x;y\n1;1.200;3\n", ["1.200", "decimal"]),
        ('id,x,y\n1,"1,200",3.5\n', ["1,200", "decimal"]),
        ("id;x;y\n1;1,5;3.5\n", ["one decimal mark"]),
        ("id,x,y\na,1,2\nb,1,2\na,3,4\n", ["duplicate key `a`", "lines 2 and 4"]),
        ("id,x,y\na,1,2\n,1,2\n", ["line 3", "blank"]),
        ("id,x,y\na,1,2\nb,1,2\nTotal,2,4\n", ["line 4", "summary"]),
        (b"id,x,y\ncaf\xe9,1,2\n", ["UTF-8", "encoding"]),
        ("id,x,y\nTotalGas,1,2\nTotal,2,4\n", ["summary"]),
        ("id,x,y\na,1,2\nid,x,y,note\nb,1,2,\n", ["line 3", "4 cells"]),
        ('id,x,y\na,1.000,"0,5"\n', ["1.000", "decimal"]),
        (CLEAN.encode("utf-16"), ["utf-16"]),
    ],
)
def test_a_bad_file_is_refused_by_place_and_cause(tmp_path, content, words):
    with pytest.raises(prespec.PrespecError) as caught:
        read(tmp_path, content)
    assert [word for word in words if word not in str(caught.value)] == []


def test_statements_settle_what_a_file_leaves_open(tmp_path):
    assert read(tmp_path, "x;y\n1.200;1,200\n", "x, y: number", 'decimal ","') == {"x": [1200], "y": [1.2]}
    assert read(tmp_path, CLEAN.encode("utf-16"), "key id", "x, y: number", 'encoding "utf-16"') == VALUES


def test_types(tmp_path):
    content = "p,f,d,c\n12.5%,Yes,1970-01-02,NA\n12.5,FALSE,3 Jan 1970,x\nNA,.,,\n"
    assert read(tmp_path, content, "p: percent", "f: flag", "d: date", 'c: category in {"NA", "x"}') == {
        "p": [12.5, 12.5, None],
        "f": [1, 0, None],
        "d": [1, 2, None],
        "c": ["NA", "x", None],
    }


@pytest.mark.parametrize(
    ("cell", "kind"),
    [
        ("2", "flag"),
        ("3/4/2019", "date"),
        ("19-03-04", "date"),
        ("1.5", "number in [0, 1]"),
        ("b", 'category in {"a"}'),
    ],
)
def test_a_cell_must_fit_its_type(tmp_path, cell, kind):
    with pytest.raises(prespec.PrespecError, match="line 2, column `x`"):
        read(tmp_path, f"x,y\n{cell},1\n", f"x: {kind}")


@pytest.mark.parametrize("rest", ["0", "no"])
@pytest.mark.parametrize(("separator", "mark"), [",.", ";,"])
def test_a_flag_is_read_alike_whatever_else_the_file_has(tmp_path, separator, mark, rest):
    content = f"x|y\n1.00|0.5\n0.00|1\n{rest}|1\n".replace("|", separator).replace(".", mark)
    assert read(tmp_path, content, "x: flag", "y: number")["x"] == [1, 0, 0]


@pytest.mark.parametrize("cell", ["1.000", "0,50", "-nan"])
def test_no_other_number_is_a_flag(tmp_path, cell):
    with pytest.raises(prespec.PrespecError, match="is not a flag"):
        read(tmp_path, f"x;y\n{cell};0,5\n", "x: flag", "y: number")


@pytest.mark.parametrize("row", ["\t,", ",\xa0", "\u3000, "])
def test_a_row_of_any_spaces_is_empty(tmp_path, row):
    assert read(tmp_path, f"x,y\n1,2\n{row}\n3,4\n", "x, y: number") == {"x": [1, 3], "y": [2, 4]}


def test_a_cell_is_the_same_at_the_start_of_a_block(tmp_path):
    values = read(tmp_path, "x,y\n\ufeffa,1\n\ufeffa,2\n", "x: category", "y: number")
    assert values["x"] == ["\ufeffa"] * 2


def test_levels_that_differ_only_by_case_are_refused(tmp_path):
    with pytest.raises(prespec.PrespecError, match="letter case"):
        read(tmp_path, "x,y\nSteel,1\nsteel,2\n", "x: category")


LONG = "id,model,value,size\nb,m1,3,20\na,m1,1,10\na,m2,2,10\na,other,junk,10\n"
SPREAD = ("key id", "spread value by model", 'ms = matching "m*": number', "size: number")


def test_spread(tmp_path):
    assert read(tmp_path, LONG, *SPREAD) == {"id": ["a", "b"], "m1": [1, 3], "m2": [2, None], "size": [10, 20]}


@pytest.mark.parametrize(
    ("row", "cause"), [("a,m2,5,10", "duplicate key"), ("b,m2,5,21", "differs"), ("b,m2,x,20", "line 6")]
)
def test_spread_refuses_what_it_cannot_gather(tmp_path, row, cause):
    with pytest.raises(prespec.PrespecError, match=cause):
        read(tmp_path, f"{LONG}{row}\n", *SPREAD)


def test_mangled_files_are_read_or_refused(tmp_path):
    rng, outcomes = random.Random(2), set()
    for _ in range(300):
        content = bytearray(rng.choice([CLEAN, CLEAN.replace(",", ";"), CLEAN.replace("1.5", '"1.5"')]).encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 1)] = rng.choice(
                [b"", b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b" ", b"e"]
            )
        try:
            outcomes.add(len({len(column) for column in read(tmp_path, bytes(content)).values()}))
        except prespec.PrespecError:
            outcomes.add("refused")
    assert outcomes == {1, "refused"}


@pytest.mark.parametrize("content", [CLEAN, CLEAN + "\n" * 9, CLEAN.replace("-2\n", "-2\r\n\r\n\r\n"), CLEAN.rstrip()])
def test_blocks_may_end_anywhere(tmp_path, monkeypatch, content):
    for size in range(7, 30):
        monkeypatch.setattr(textfile, "_BLOCK", size)
        assert read(tmp_path, content) == VALUES
