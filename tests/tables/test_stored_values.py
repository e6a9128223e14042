"""Cells that a format stores in a way of its own: value labels, formulas, escapes, and text in old Stata files."""

import io
import zipfile

import pandas as pd
import pytest
from test_odd_rows import fault, read
from writers import workbook

from studies import block, run


def labelled(codes, labels):
    pd.DataFrame({"y": codes}).to_stata(out := io.BytesIO(), write_index=False, value_labels={"y": labels})
    return out.getvalue()


@pytest.mark.parametrize(
    ("code", "labels"),
    [
        (-2, {-2: "Ei vastausta", 1: "None", 10: "Complete"}),
        (0, {0: "Not applicable"}),
        (98, {98: "Ei osaa sanoa", 99: "Ei vastausta"}),
        (8, {1: "a", 2: "b", 3: "c", 8: "Ei osaa sanoa"}),
        (5, {1: "a", 2: "b", 3: "c", 4: "d", 5: "Not sure"}),
        (-66, {-66: "Interruption", -10: "Autocracy", 10: "Democracy"}),
    ],
)
def test_a_code_that_is_labelled_as_no_answer(tmp_path, code, labels):
    def y(*lines):
        return read(tmp_path, labelled([1, code, 3], labels), "y: number", *lines, file="d.dta")["y"]

    assert f'`blank "{labels[code]}"' in fault(tmp_path, labelled([1, code, 3], labels), "y: number", file="d.dta")
    assert y(f"blank {code}") == y(f'blank "{labels[code]}"') == [1, None, 3]
    assert y("keep all rows") == [1, code, 3]


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        ([1, 5, 10], {-2: "No answer", 1: "None", 10: "Complete"}),
        ([-2, 0, 2], {-2: "Against", -1: "Rather against", 0: "Neither", 1: "Rather for", 2: "For"}),
        ([1, 3, 5], {1: "Against", 2: "Rather against", 3: "No opinion", 4: "Rather for", 5: "For", 9: "Refused"}),
        ([20, 45, 99], {99: "99 or older"}),
        ([1, 5, 9], {1: "Low", 5: "Middle", 9: "High"}),
        ([1, 7, 8], {code: f"Step {'abcdefgh'[code - 1]}" for code in range(1, 9)}),
    ],
)
def test_the_labels_of_a_scale_change_nothing(tmp_path, codes, labels):
    assert read(tmp_path, labelled(codes, labels), "y: number", file="d.dta")["y"] == codes


@pytest.mark.parametrize(
    "labels", [{-2: "Ei koske", -1: "Ei vastausta", 1: "Kyllä", 2: "Ei"}, {-1: "Filtered", 0: "No", 1: "Yes"}]
)
def test_codes_that_mirror_yes_and_no_are_no_scale(tmp_path, labels):
    assert f'"{labels[-1]}"`' in fault(tmp_path, labelled(list(labels), labels), "y: number", file="d.dta")


def test_a_range_vouches_for_a_code_unless_its_label_says_no_answer(tmp_path):
    def content(lowest):
        return labelled([-1, 0, 2], {-1: lowest, 0: "Same", 1: "Better", 2: "Much better"})

    assert read(tmp_path, content("Worse"), "y: number in [-1, 2]", file="d.dta")["y"] == [-1, 0, 2]
    assert '`blank "Refused"`' in fault(tmp_path, content("Refused"), "y: number in [-1, 2]", file="d.dta")


def test_a_blank_code_of_a_flag_or_a_category(tmp_path):
    content = labelled([1, 2, -1], {1: "Yes", 2: "No", -1: "Refused"})
    assert read(tmp_path, content, "y: flag", "blank -1", file="d.dta")["y"] == [1, 0, None]
    assert read(tmp_path, content, "y: category", "blank -1", file="d.dta")["y"] == ["Yes", "No", None]


@pytest.mark.parametrize("version", [114, 117])
@pytest.mark.parametrize(
    ("text", "stored", "line"),
    [("Łódź Á", "utf-8", ""), ("Zürich €", "cp1252", ""), ("Москва", "cp1251", 'encoding "cp1251"')],
)
def test_text_in_an_old_stata_file(tmp_path, version, text, stored, line):
    filler = "Q" * len(text.encode(stored))
    frame = pd.DataFrame({"city": pd.Series([filler], dtype=object), "code": [1]})
    frame.to_stata(out := io.BytesIO(), write_index=False, version=version, value_labels={"code": {1: filler}})
    content = out.getvalue().replace(filler.encode(), text.encode(stored))
    assert read(tmp_path, content, "city, code: category", line, file="d.dta") == {"city": [text], "code": [text]}


def with_cells(*cells, calculate_on_load):
    """A workbook whose column `y` has these cells, given as their attributes and their XML."""
    rows = "".join(
        f'<row r="{at}"><c r="A{at}"><v>{at}</v></c><c r="B{at}" {kind}>{xml}</c></row>'
        for at, (kind, xml) in enumerate(cells, 2)
    )
    with (
        zipfile.ZipFile(io.BytesIO(workbook({"id": [], "y": []}))) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            xml = old.read(name).replace(b"</sheetData>", f"{rows}</sheetData>".encode())
            new.writestr(name, xml if calculate_on_load else xml.replace(b' fullCalcOnLoad="1"', b""))
    return out.getvalue()


ZERO, SEVEN = ("", "<f>3-3</f><v>0</v>"), ("", "<f>3+4</f><v>7</v>")


@pytest.mark.parametrize(
    ("cell", "calculate_on_load"),
    [(ZERO, True), (('t="str"', "<f>3+4</f>"), False), (("", "<f>3+4</f><v/>"), False)],
)
def test_a_formula_that_was_never_calculated(tmp_path, cell, calculate_on_load):
    content = with_cells(("", "<v>1</v>"), cell, calculate_on_load=calculate_on_load)
    message = fault(tmp_path, content, "y: number", file="d.xlsx")
    assert "never calculated" in message
    assert "row 3" in message
    assert read(tmp_path, content, "id: number", file="d.xlsx") == {"id": [2, 3]}


@pytest.mark.parametrize(
    ("cells", "calculate_on_load", "values"),
    [([ZERO, ('t="str"', '<f>""</f><v></v>')], False, [0, None]), ([ZERO, SEVEN], True, [0, 7])],
)
def test_a_calculated_formula_may_be_zero_or_empty(tmp_path, cells, calculate_on_load, values):
    content = with_cells(*cells, calculate_on_load=calculate_on_load)
    assert read(tmp_path, content, "y: number", file="d.xlsx")["y"] == values


def test_a_workbook_s_escapes(tmp_path):
    content = workbook({"y": ["South", "South_x000D_\n", "a_x000D_\nb", "file_x0041_"]})
    assert read(tmp_path, content, "y: category", file="d.xlsx")["y"] == ["South", "South", "a\nb", "file_x0041_"]


@pytest.mark.parametrize(("keys", "groups"), [("NA,1\nUS,1\n", {"NA", "US"}), ("US,1\n", {"US"})])
@pytest.mark.parametrize("source", ["t.csv", "t*.csv"])
def test_na_is_a_level_where_it_is_a_key_of_the_joined_table(tmp_path, source, keys, groups):
    blocks = (
        block(f'data t from "{source}"', "frozen iso: category", "y: number")
        + block('data k from "k.csv"', "key iso", "frozen w: number")
        + block("cohort d from t join k", "weights w", "missing drop")
        + block("compare a on d", "forecast m = 0", "box [y, y]", "by iso")
    )
    results = run(tmp_path, blocks, t="iso,y\nNA,1\nUS,2\n,3\n", k=f"iso,w\n{keys}")["analyses"]["a"]
    assert set(results["groups"]) == groups
    assert results["rows"] == len(groups)
