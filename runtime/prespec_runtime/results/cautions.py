"""What weakens a registration. docs/cautions.md explains each code."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from prespec_compiler.diagnostics import listing

CautionCode = Literal[
    "not_registered",
    "outcomes_at_lock",
    "amended_after_outcomes",
    "lock_discarded",
    "earlier_report",
    "other_headers",
    "outcomes_in_history",
    "earlier_lock",
    "other_registration",
    "lock_committed_late",
    "history_not_read",
    "undeclared_columns",
    "nothing_frozen",
    "design_not_frozen",
    "audit_not_drawn",
]


class Meaning(NamedTuple):
    template: str
    """`{}` stands for the subjects."""
    ends_blindness: bool = False
    from_history: bool = False
    """Whether it can come from git's history, which the authors and an auditor may not have alike."""


MEANINGS: dict[CautionCode, Meaning] = {
    "not_registered": Meaning("The study has no lock.", ends_blindness=True),
    "outcomes_at_lock": Meaning("The study's files held outcomes when it was locked.", ends_blindness=True),
    "amended_after_outcomes": Meaning("The study was amended with outcomes present.", ends_blindness=True),
    "lock_discarded": Meaning("An earlier lock of this study was discarded.", ends_blindness=True),
    "earlier_report": Meaning(
        "A report on these outcomes existed before the plan was fixed: {}.", ends_blindness=True, from_history=True
    ),
    "other_headers": Meaning(
        "Before the plan was fixed, the file of outcomes had values under other headers: {}.", ends_blindness=True
    ),
    "outcomes_in_history": Meaning(
        "Git's history had outcomes before the plan was fixed, in {}.", ends_blindness=True, from_history=True
    ),
    "earlier_lock": Meaning(
        "This study was locked or run before, under a lock that this one does not continue: {}.",
        ends_blindness=True,
        from_history=True,
    ),
    "other_registration": Meaning(
        "Another plan was registered for what appear to be the same outcomes: {}.", from_history=True
    ),
    "lock_committed_late": Meaning(
        "Only its own date shows that the lock came first, since it was committed after {}.", from_history=True
    ),
    "history_not_read": Meaning(
        "Git's history could not be read in full, so an earlier lock or outcome might not show.", from_history=True
    ),
    "undeclared_columns": Meaning(
        "Before the plan was fixed, the file of outcomes had undeclared columns that could hold them: {}."
    ),
    "nothing_frozen": Meaning("The lock fixed no data, so the rows and all their values could be chosen later."),
    "design_not_frozen": Meaning("The design rests on columns that were not frozen, and could be chosen later: {}."),
    "audit_not_drawn": Meaning("Nothing shows that the audited rows of {} were drawn by lot from the locked seed."),
}


class Caution(Struct, frozen=True):
    code: CautionCode
    subjects: tuple[str, ...]
    """The files, columns or analyses that it concerns."""
    message: str

    @staticmethod
    def of(code: CautionCode, subjects: Iterable[str] = ()) -> "Caution":
        names = sorted(set(subjects))
        quoted = listing([f"“{name}”" for name in names], "") if names else ""
        return Caution(code, tuple(names), MEANINGS[code].template.format(quoted))


def merged(cautions: Iterable[Caution]) -> list[Caution]:
    """One caution for each code, in the order of `MEANINGS`."""
    subjects: dict[CautionCode, set[str]] = {}
    for caution in cautions:
        subjects.setdefault(caution.code, set()).update(caution.subjects)
    return [Caution.of(code, subjects[code]) for code in MEANINGS if code in subjects]


def is_blind(cautions: Iterable[Caution]) -> bool:
    return not any(MEANINGS[caution.code].ends_blindness for caution in cautions)
