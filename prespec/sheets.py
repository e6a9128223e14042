"""Write a sheet for people to fill in. Whatever a cell holds, a spreadsheet shows it as text and never runs it."""

import io
import re
from collections.abc import Sequence

_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LONGEST_CELL = 32_767


def as_workbook(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book, out = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("audit")
    sheet.freeze_panes = "A2"
    for row in (header, *rows):
        texts = (text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 6] + " [cut]" for text in row)
        cells = [WriteOnlyCell(sheet, _UNWRITABLE.sub("\ufffd", text) or None) for text in texts]
        for cell in cells:
            cell.data_type, cell.number_format = "s" if cell.value else "n", "@"
        sheet.append(cells)
    book.save(out)
    return out.getvalue()
