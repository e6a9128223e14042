"""What the sentences in an amendment of `prespec-lock/1` own up to. Later amendments store records."""

import re

from prespec_runtime.amendments import Change, ChangeKind

_TABLE = r"data (?P<place>.+?)"
_HOW = r"( for \d.*|, or rows.*)?"
_PATTERNS: list[tuple[ChangeKind, str]] = [
    ("rows_unmatched", rf"{_TABLE}: (\d.* -> .*|the key .* changed.*), so no value can be compared"),
    ("group_gained", rf"{_TABLE}: the group (?P<name>.+?) gained .*"),
    ("group_lost", rf"{_TABLE}: the group (?P<name>.+?) lost .*"),
    ("column_changed", rf"{_TABLE}: (column|forecast) (?P<name>.+?) changed{_HOW}"),
    ("column_absent", rf"{_TABLE}: (?P<name>.+) is absent"),
    ("table_absent", rf"{_TABLE} is absent"),
    ("correlations_changed", r"the correlations in (?P<place>.+) changed"),
    ("labelled_not_drawn", r"audit of (?P<place>.+?): .*"),
    ("lock_discarded", r"another lock.* was discarded"),
]


def as_record(sentence: str) -> Change | None:
    """The kind, place and name of the change. None for a change of the plan, or for any other words."""
    for kind, pattern in _PATTERNS:
        if match := re.fullmatch(pattern, sentence, re.DOTALL):
            parts = match.groupdict()
            return Change(kind, parts.get("place", ""), parts.get("name", ""))
    return None
