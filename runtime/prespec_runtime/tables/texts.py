"""Quick work on long columns of text, which never become Python objects."""

import polars as pl

SAMPLE = 20_000


def joined(text: pl.Series, between: str = "") -> bytes:
    """The cells that are not null, in UTF-8."""
    content: bytes = text.str.join(between).cast(pl.Binary).item()
    return content


def spellings_repeat(text: pl.Series) -> bool:
    return len(text) > SAMPLE and text.head(SAMPLE).n_unique() < SAMPLE * 0.6


def distinct_if_few(text: pl.Series) -> pl.Series:
    """For a question that does not depend on how often a spelling occurs, or where."""
    return text.unique() if spellings_repeat(text) else text


def codes_among(text: pl.Series, spellings: pl.Series) -> pl.Series:
    """Each cell's place among these distinct spellings, or null."""
    return text.cast(pl.Enum(spellings), strict=False).to_physical()
