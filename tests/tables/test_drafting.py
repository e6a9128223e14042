import pytest
from click.testing import CliRunner

import prespec
from prespec.cli import main
from prespec_runtime.tables.reading import read_table
from studies import block, write_study

ANALYSIS = (
    block('data other from "other.csv"', "frozen a, b: number", "y: number")
    + "cohort everyone from other\n"
    + block("compare c on everyone", "forecast a, b", "box [y, y]")
)


def init(*arguments):
    return CliRunner().invoke(main, ["init", *map(str, arguments)], catch_exceptions=False)


def drafted(folder, content, *options, name="rows.csv"):
    """The draft's lines, once it has passed `check` and read its own file."""
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    done = init("--from", folder / name, *options)
    assert done.exit_code == 0, done.output
    plan = prespec.load(write_study(folder, done.stdout + ANALYSIS)).plan
    call = next(call for call in plan.tables if call.name != "other")
    assert read_table(call, folder / call.path).height == 2
    return [line.strip() for line in done.stdout.splitlines()[1:-1]]


def test_types_and_the_key_are_guessed_and_no_cell_is_shown(tmp_path):
    lines = drafted(
        tmp_path,
        "firm,zone,x,y,share,won,day,sector\n010,007,1.25,3,12%,yes,2019-04-03,steel\n011,007,-77,NA,8%,no,,paper\n",
    )
    assert [line for line in lines if not line.startswith("#")] == [
        "key firm",
        "zone: category",
        "x, y: number",
        "share: percent",
        "won: flag",
        "day: date",
        "sector: category",
    ]
    assert not any(cell in "".join(lines) for cell in ("010", "007", "1.25", "77", "2019", "steel"))


@pytest.mark.parametrize(
    "name",
    ["if", "key", "frozen", "sheet", "dates", "because", "Market price", "2019", "a}#{b", "x: y", "größe", "a\nb"],
)
def test_any_name_stays_a_name(tmp_path, name):
    lines = drafted(tmp_path, f'"{name}",other\n2.5,a\n3,a\n', name="2 odd {name}.csv")
    assert any(line.replace("`", "") == f"{' '.join(name.split())}: number" for line in lines)


def test_columns_that_cannot_be_declared_are_left_out(tmp_path):
    lines = drafted(tmp_path, b",a,a,b`c,level,town,x\n1,2,3,4,Up,K\xf6ln,5\n1,2,3,4,up,Bonn,6\n")
    assert [line for line in lines if not line.startswith("#")] == ["x: number"]
    assert sum("left out" in line.lower() for line in lines) == 6


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (("0,5", "1.200"), 'Settle it with `decimal "."`'),
        (("1.200", "3.400"), 'Settle it with `decimal "."`'),
        (("3/4/2019", "5/6/2019"), 'Add `dates "day first"`'),
    ],
)
def test_what_is_in_doubt_stays_text_with_a_comment(tmp_path, values, expected):
    lines = drafted(tmp_path, "id;x\n1;{}\n2;{}\n".format(*values))
    assert lines[-1] == "x: category" and expected in lines[-2]


@pytest.mark.parametrize(
    ("values", "setting", "kind"),
    [
        (("0,5", "2"), 'decimal ","', "number"),
        (("3/4/2019", "25/6/2019"), 'dates "day first"', "date"),
        (("3/4/2019", "6/25/2019"), 'dates "month first"', "date"),
    ],
)
def test_what_the_file_shows_is_stated(tmp_path, values, setting, kind):
    lines = drafted(tmp_path, "A title\n\nid;x\n1;{}\n2;{}\n".format(*values))
    assert lines[:2] == [setting, "key id"] and lines[-1] == f"x: {kind}"


def test_a_column_of_lists_is_left_out(tmp_path):
    lines = drafted(tmp_path, '{"x": 1.234, "tags": [1]}\n{"x": 2}\n', name="rows.jsonl")
    assert lines[-2:] == ["x: number", "# tags is left out. Give it one number, date or text."]


def test_an_encoding_is_carried_into_the_draft(tmp_path):
    lines = drafted(tmp_path, "town,x\nKöln,2\nBonn,3\n".encode("cp1252"), "--encoding", "cp1252")
    assert lines[:2] == ['encoding "cp1252"', "key town"]


@pytest.mark.parametrize("content", ["", "a,b\n", "a,b\n1,2\n0.654\n", "u1,0.654\nu2,0.5\n"])
def test_a_refusal_shows_no_cell(tmp_path, content):
    (tmp_path / "rows.csv").write_text(content)
    done = init("--from", tmp_path / "rows.csv")
    assert done.exit_code == 1 and "rows.csv" in done.stderr and "0.654" not in done.output


@pytest.mark.parametrize("arguments", [(), ("mergers", "--from", "x.csv"), ("mergers", "--sheet", "x")])
def test_init_takes_a_template_or_a_file(arguments):
    assert init(*arguments).exit_code == 2
