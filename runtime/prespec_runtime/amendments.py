"""The sentences in which an amendment says how the data changed.

Locks and results store the sentences themselves, so each is written and recognised from one template, which is part of
those formats and cannot be reworded.
"""

import re
from collections.abc import Iterable
from string import Formatter
from typing import NamedTuple


class Sentence(NamedTuple):
    template: str

    def __call__(self, **parts: str) -> str:
        return self.template.format(**parts)

    def is_among(self, changes: Iterable[str], **parts: str) -> bool:
        """A part that is not given may be any text."""
        pattern = "".join(
            re.escape(words) + ("" if name is None else re.escape(parts[name]) if name in parts else ".*")
            for words, name, _, _ in Formatter().parse(self.template)
        )
        return any(re.fullmatch(pattern, change, re.DOTALL) for change in changes)


TABLE_ABSENT = Sentence("data {table} is absent")
ROWS_CHANGED = Sentence("data {table}: {before} -> {after}, so no value can be compared")
KEY_CHANGED = Sentence("data {table}: the key {key} changed{how}, so no value can be compared")
GROUP_GAINED = Sentence("data {table}: the group {group} gained {columns}")
GROUP_LOST = Sentence("data {table}: the group {group} lost {columns}")
COLUMN_ABSENT = Sentence("data {table}: {column} is absent")
COLUMN_CHANGED = Sentence("data {table}: column {column} changed{how}")
FORECAST_CHANGED = Sentence("data {table}: forecast {column} changed{how}")
CORRELATIONS_CHANGED = Sentence("the correlations in {file} changed")
AUDIT_CHANGED = Sentence("audit of {analysis}: {how}")
LOCK_DISCARDED = Sentence("another lock{where} was discarded")
