"""A change to a locked study: the record that an amendment stores, and its sentence."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from prespec_compiler.diagnostics import counted

MOST_KEYS = 50
"""A change names this many rows, and counts the rest."""

ChangeKind = Literal[
    "plan",
    "table_absent",
    "column_absent",
    "group_gained",
    "group_lost",
    "rows_added",
    "rows_removed",
    "rows_unchanged",
    "rows_unchecked",
    "rows_unmatched",
    "column_changed",
    "forecast_changed",
    "digits_unrecorded",
    "correlations_changed",
    "labelled_not_drawn",
    "drawn_not_labelled",
    "lock_discarded",
]


class Change(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: ChangeKind
    place: str = ""
    """The table, file, analysis or commit. For a change of the plan, the block."""
    name: str = ""
    """The column, group or setting."""
    count: int = 0
    """The rows concerned, or 0 if their number is not known."""
    items: tuple[str, ...] = ()
    """The keys of some or all of those rows, or a group's columns."""
    more_than: int = 0
    """Where the number of changed rows is not known, a number that it exceeds."""
    or_moved: bool = False
    """Whether rows that were only moved would look the same."""
    before: str = ""
    after: str = ""

    def __str__(self) -> str:
        if self.kind == "plan":
            return f"{self.place}: " * bool(self.place) + self._of_the_plan()
        return _SENTENCES[self.kind].format(
            place=self.place,
            name=self.name,
            before=self.before,
            after=self.after,
            items=_listed(self.items, len(self.items)),
            count=counted(self.count, "row"),
            rows=self._rows(),
            was="was" if self.count == 1 else "were",
            where=self._where(),
        )

    def _of_the_plan(self) -> str:
        if self.before and self.after:
            what = f"{self.before} -> {self.after}"
        elif self.before or self.after:
            what = f"{self.before or self.after} was {'added' if self.after else 'removed'}"
        else:
            what = "changed"
        return f"{self.name} {what}".lstrip()

    def _rows(self) -> str:
        return counted(self.count, "row") + (f" ({_listed(self.items, self.count)})" if self.items else "")

    def _where(self) -> str:
        if self.count:
            return f" for {self._rows()}"
        if self.or_moved:
            return ", or rows were moved"
        return f" for more than {counted(self.more_than, 'locked row')}" if self.more_than else ""


def _listed(items: Sequence[str], count: int) -> str:
    *first, last = [*items, f"{count - len(items):,} more"] if count > len(items) else items or [""]
    return f"{', '.join(first)} and {last}" if first else last


_SENTENCES: dict[ChangeKind, str] = {
    "table_absent": "data {place} is absent",
    "column_absent": "data {place}: {name} is absent",
    "group_gained": "data {place}: the group {name} gained {items}",
    "group_lost": "data {place}: the group {name} lost {items}",
    "rows_added": "data {place}: {rows} {was} added",
    "rows_removed": "data {place}: {rows} {was} removed",
    "rows_unchanged": "data {place}: nothing changed in the other {count}",
    "rows_unchecked": "data {place}: with rows removed, the lock cannot show that nothing else changed in the others",
    "rows_unmatched": (
        "data {place}: the locked rows cannot be found ({before} then, {after} now), so any value may have changed"
    ),
    "column_changed": "data {place}: column {name} changed{where}",
    "forecast_changed": "data {place}: forecast {name} changed{where}",
    "digits_unrecorded": (
        "data {place}: column {name} has more digits than its lock recorded{where}, "
        "in a file that is not known to be the locked one"
    ),
    "correlations_changed": "the correlations in {place} changed",
    "labelled_not_drawn": "audit of {place}: {rows} labelled but not drawn",
    "drawn_not_labelled": "audit of {place}: {rows} drawn but not labelled",
    "lock_discarded": "another lock, in commit {place}, was discarded",
}
