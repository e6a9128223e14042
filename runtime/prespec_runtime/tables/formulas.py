"""Find the formulas of a worksheet that the workbook's writer never calculated."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_CALCULATE_ON_LOAD = re.compile(rb"""\sfullCalcOnLoad\s*=\s*["'](?:1|true)["']""")
_PLACEHOLDERS = ("", "0", "0.0")


class CellRange(NamedTuple):
    """Columns and rows, from 1, with both ends included."""

    left: int
    top: int
    right: int
    bottom: int


class _Formula(NamedTuple):
    cells: CellRange
    """Its own cell or, for an array formula, all that it fills."""
    saved: str | None
    """The value that the file holds for it, if any."""


def awaits_calculation(workbook: zipfile.ZipFile) -> bool:
    """Whether the workbook asks to be calculated when it is opened, as libraries that cannot calculate have it do.

    openpyxl cannot tell: it reports `fullCalcOnLoad` as set where the file does not have it.
    """
    parts = (name for name in workbook.namelist() if name.endswith("workbook.xml"))
    return any(_CALCULATE_ON_LOAD.search(workbook.read(name)) for name in parts)


def uncalculated_cells(xml: bytes, has_placeholders: bool) -> list[CellRange]:
    """The cells of the formulas that have no saved value, or only a placeholder.

    Where a workbook `has_placeholders`, a saved 0 is one, unless another formula of its column has a real value.
    """
    formulas = list(_formulas(xml)) if _FORMULA.search(xml) else []
    calculated_columns = {formula.cells.left for formula in formulas if (formula.saved or "") not in _PLACEHOLDERS}
    return [
        formula.cells
        for formula in formulas
        if formula.saved is None or (has_placeholders and formula.cells.left not in calculated_columns)
    ]


def _formulas(xml: bytes) -> Iterator[_Formula]:
    from openpyxl.utils import coordinate_to_tuple, range_boundaries
    from openpyxl.xml.constants import SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    prefix = f"{{{SHEET_MAIN_NS}}}"
    row = 0
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag != prefix + "row":
            continue

        # A row or a cell without an address follows the one before.
        row = int(float(element.get("r", row + 1)))
        column = 0
        for cell in element:
            address = cell.get("r")
            column = coordinate_to_tuple(address)[1] if address else column + 1
            formula = cell.find(prefix + "f")
            if formula is None:
                continue

            cells = CellRange(column, row, column, row)
            if formula.get("t") == "array" and formula.get("ref"):
                cells = CellRange(*range_boundaries(formula.get("ref")))

            # Only text can be empty, as the value of =IF(A1, "", 1) is.
            saved = cell.findtext(prefix + "v")
            if cell.get("t") == "inlineStr":
                saved = cell.findtext(f"{prefix}is//{prefix}t")
            elif cell.get("t") != "str":
                saved = saved or None
            yield _Formula(cells, saved)
        element.clear()
