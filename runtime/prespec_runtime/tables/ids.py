"""Ids and levels that are whole numbers. A program writes 12.0 for 12 once a column has passed through floats."""

import re

import msgspec
import polars as pl

from prespec_compiler.plan import ReadTable

# Three zeros are left alone, since 12.000 and 12,000 may be twelve thousand.
_POINTED = r"^(-?[0-9]+)[.,](?:00?|0{4,})$"


class ReadWithPoints(ReadTable, frozen=True, tag="read_with_points"):
    """A reading in which the id 12.0 stays 12.0, as it must for a study whose lock rests on that spelling."""

    @staticmethod
    def of(call: ReadTable) -> "ReadWithPoints":
        return ReadWithPoints(**msgspec.structs.asdict(call))


def plain_id(text: str) -> str:
    return re.sub(_POINTED, r"\1", text)


def plain_ids(text: pl.Series) -> pl.Series:
    return text.str.replace(_POINTED, "${1}")


def pointed_ids(text: pl.Series) -> pl.Series:
    """The distinct cells that `plain_ids` would change."""
    return text.filter(text.str.contains(_POINTED)).unique(maintain_order=True)
