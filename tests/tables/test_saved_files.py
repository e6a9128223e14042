"""Workbooks and Stata files as researchers save them."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from prespec import PrespecError
from prespec.examples import draft_data
from prespec_compiler.plan import ColumnSpec, ReadTable
from prespec_runtime.tables.reading import read_table


def read(path, kind):
    call = ReadTable("t", (), path.name, (), (ColumnSpec("x", kind, True),), None, None, "utf-8")
    return read_table(call, path).values["x"].to_list()


def workbook(folder, *merged):
    book = openpyxl.Workbook()
    for row in (["A title"], ["id", "x", "note"], ["a", 2, "p"], ["b", 3, "q"], ["c", None, "r"], ["d", None, "s"]):
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def stata(folder, codes, labels):
    frame = pd.DataFrame({"x": np.array(codes, "i1"), "y": 2.5})
    frame.to_stata(folder / "file.dta", write_index=False, version=118, value_labels={"x": labels})
    return folder / "file.dta"


@pytest.mark.parametrize("cells", ["B3:B4", "A3:B3", "B3:C4"])
def test_a_merged_value_is_not_taken_for_a_blank(tmp_path, cells):
    with pytest.raises(PrespecError, match=f"the cells {cells} are merged") as caught:
        read(workbook(tmp_path, cells), "number")
    assert caught.value.diagnostics[0].place == "book.xlsx, row 3, column `x`"


def test_merged_titles_blanks_and_unused_columns_do_no_harm(tmp_path):
    assert read(workbook(tmp_path, "A1:C1", "C3:C4", "B5:B6"), "number") == [2, 3, None, None]


def test_a_draft_leaves_out_a_column_with_merged_values(tmp_path):
    draft = draft_data(workbook(tmp_path, "C3:C4"))
    assert "x: number" in draft and "# note is left out. Unmerge" in draft


@pytest.mark.parametrize("labels", [{1: "Washington", 2: "Washington "}, {1: "2"}])
def test_two_codes_never_become_one_level(tmp_path, labels):
    path = stata(tmp_path, [1, 2], labels)
    with pytest.raises(PrespecError, match="different codes of `x` have the same value label"):
        read(path, "category")
    assert read(path, "number") == [1, 2]


def test_a_label_may_be_shared_with_an_unused_code(tmp_path):
    assert read(stata(tmp_path, [1, 3], {1: "low", 2: "low"}), "category") == ["low", "3"]


def test_extended_missing_values_are_blank(tmp_path):
    path = stata(tmp_path, [77, 1], {1: "low"})
    path.write_bytes(path.read_bytes().replace(b"<data>M", b"<data>\x66"))
    assert read(path, "number") == [None, 1] and read(path, "category") == [None, "low"]
