"""Refuse a small workbook that would take much memory. openpyxl makes an object of each element that it reads."""

import re
import zipfile

from prespec_compiler.diagnostics import Code, refusal

MOST_SETTINGS = 500_000
_MOST_COLUMNS = 2**14
_BLOCK = 2**20
_SETTINGS = re.compile(r"xl/styles\.xml|\[Content_Types\]\.xml|docProps/.*\.xml|.*workbook\.xml|.*\.rels")
_END_OF_ROW, _CELL = re.compile(rb"</(?:\w+:)?row\s*>"), re.compile(rb"<(?:\w+:)?c[\s/>]")


def require_few_settings(workbook: zipfile.ZipFile, file: str) -> None:
    """Styles, names and properties are read whole, whichever sheet is wanted."""
    elements = 0
    for part in filter(_SETTINGS.fullmatch, workbook.namelist()):
        with workbook.open(part) as xml:
            while block := xml.read(_BLOCK):
                elements += block.count(b"<") - block.count(b"</")
                if elements > MOST_SETTINGS:
                    message = f"`{file}` has more than {MOST_SETTINGS:,} styles, names and other settings"
                    remedy = "Paste its values into a new workbook, or save it as CSV."
                    raise refusal(Code.LIMIT, message, remedy, place=file)


def require_short_rows(worksheet: bytes) -> None:
    """Raises `ValueError`, as the reader of a damaged file does."""
    start = 0
    for end in (match.end() for match in _END_OF_ROW.finditer(worksheet)):
        if end - start > _MOST_COLUMNS:
            cells = sum(1 for _ in _CELL.finditer(worksheet, start, end))
            if cells > _MOST_COLUMNS:
                raise ValueError("a row has more cells than Excel allows")
        start = end
