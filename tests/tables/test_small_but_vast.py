"""Small files that describe vast, empty tables."""

import gzip
import io
import zipfile

import polars as pl
import pytest

from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import ColumnSpec
from prespec_runtime.tables.formats import read_sheet
from tables.writers import workbook

WANTED = [ColumnSpec("a", "number", True), ColumnSpec("y", "number", True)]


def packed(folder, text):
    (folder / "d.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    return folder / "d.csv.gz"


@pytest.mark.parametrize(
    ("before", "filler", "count", "message"),
    [
        ("a,y", ",", 1_000_000, "more than 100,000 columns"),
        ("a,y\n1,2", ",", 5_000_001, "a line with more than 5,000,000 commas"),
        ("a,y\n1,2\n", "\n", 10_000_001, "more than 10,000,000 empty lines"),
    ],
)
def test_text_past_a_limit(tmp_path, before, filler, count, message):
    with pytest.raises(PrespecError, match=message):
        read_sheet(packed(tmp_path, before + filler * count + "\n3,4\n"), WANTED)


def test_rows_are_not_padded_to_a_header_of_empty_cells(tmp_path):
    sheet = read_sheet(packed(tmp_path, "a,y" + "," * 50_000 + "\n1,2\n3,4\n"), WANTED)
    assert sheet.header == ["a", "y"]
    assert sheet.read({1: pl.Float64})[1].to_list() == [2, 4]


def test_commas_in_a_long_text_are_not_columns(tmp_path):
    sheet = read_sheet(packed(tmp_path, "a\ty\ttext\n1\t2\t" + "word," * 150_000 + "\n"), WANTED)
    assert sheet.header == ["a", "y", "text"]


@pytest.mark.parametrize(
    ("end", "element", "count", "message"),
    [
        (b"</cellXfs>", b"<xf/>", 500_000, "more than 500,000 styles"),
        (b"</fonts>", b"<font/>", 500_000, "more than 500,000 styles"),
        (b"</row></sheetData>", b"<c/>", 2**14, "more cells than Excel allows"),
    ],
)
def test_a_workbook_past_a_limit(tmp_path, end, element, count, message):
    plain = zipfile.ZipFile(io.BytesIO(workbook({"a": [1], "y": [2]})))
    with zipfile.ZipFile(tmp_path / "d.xlsx", "w", zipfile.ZIP_DEFLATED) as vast:
        for part in plain.namelist():
            vast.writestr(part, plain.read(part).replace(end, element * count + end))
    with pytest.raises(PrespecError, match=message):
        read_sheet(tmp_path / "d.xlsx", WANTED)
