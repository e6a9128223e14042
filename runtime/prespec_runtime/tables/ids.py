"""Ids and levels that are whole numbers. Once a column has passed through floats, 12 is saved as 12.0, and 100000 as 1e+05."""

import re
from decimal import Decimal

import msgspec
import polars as pl

from prespec_compiler.plan import ReadTable

# Three zeros are left alone, since 12.000 and 12,000 may be twelve thousand.
_POINTED = r"^(-?[0-9]+)[.,](?:00?|0{4,})$"
# The plus tells a number from a code such as 12E5. Floats hold every whole number of up to 15 digits.
_WITH_EXPONENT = r"^-?[0-9](?:\.[0-9]{1,20})?[eE]\+(?:0?[0-9]|1[0-4])$"


class ReadWithPoints(ReadTable, frozen=True, tag="read_with_points"):
    """A reading in which the id 12.0 stays 12.0, as it must for a study whose lock rests on that spelling."""

    @staticmethod
    def of(call: ReadTable) -> "ReadWithPoints":
        return ReadWithPoints(**msgspec.structs.asdict(call))


def plain_id(text: str) -> str:
    if re.fullmatch(_WITH_EXPONENT, text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    return re.sub(_POINTED, r"\1", text)


def plain_ids(text: pl.Series) -> pl.Series:
    """`plain_id` of each cell."""
    with_exponent = text.filter(text.str.contains(_WITH_EXPONENT)).unique()
    plain = pl.Series(map(plain_id, with_exponent), dtype=pl.String)
    return text.str.replace(_POINTED, "${1}").replace(with_exponent, plain)


def saved_as_floats(text: pl.Series) -> pl.Series:
    """For each cell, whether `plain_ids` may change it."""
    return text.str.contains(f"{_POINTED}|{_WITH_EXPONENT}").fill_null(False)
