"""What a repository held before a study's plan was fixed: its outcomes, a report on them, or another lock.

The whole repository is searched, so that a rename, a move or a link hides nothing. Files are matched by what they
hold, so that another study does not count against this one.
"""

import datetime
import math
from pathlib import Path
from typing import NamedTuple

from prespec.lock import earlier_reports
from prespec.lock.chain import Entry, Lock, Trace
from prespec.lock.earlier_locks import EarlierLocks
from prespec.lock.earlier_outcomes import EarlierOutcomes
from prespec.lock.git import Repository
from prespec.lock.inputs import Inputs
from prespec.lock.outcomes import answer_tables


class Timeline(NamedTuple):
    """Commits, by how they stand to an entry of the lock."""

    earlier: set[str]
    late: set[str]
    """They lead to the entry's first commit, but are dated after the entry."""
    first: set[str]
    """They have the entry, and their parents do not."""


def around(inputs: Inputs, lock_file: Path, lock: Lock | None) -> list["Precedents"]:
    """One for each repository that encloses the lock or a file of outcomes."""
    context, calls = inputs.context, answer_tables(inputs.plan)
    sources = [source for call in calls for source in (context.folder / call.path, context.source(call))]
    repositories = Repository.around(lock_file, *(source for source in sources if isinstance(source, Path)))
    return [Precedents(repository, inputs, lock_file, lock) for repository in repositories]


class Precedents:
    """`lock` is the study's lock so far, which is None while the first entry is being made."""

    def __init__(self, repository: Repository, inputs: Inputs, lock_file: Path, lock: Lock | None) -> None:
        self.repository, self.inputs, self.lock = repository, inputs, lock
        self.lock_file = lock_file.parent.resolve() / lock_file.name
        self.locks = EarlierLocks(repository, inputs, self.lock_file, lock)

    def before_now(self) -> list[Trace]:
        """For an entry that is about to be made."""
        earlier = set(self.repository.commits)
        return [*self._outcomes(earlier), *self.locks.others(earlier, first=set())]

    def before_the_plan(self) -> list[Trace]:
        """For the last version of the plan that the lock says was made without outcomes, or else for the first."""
        assert self.lock
        blind = [entry for entry in self.lock.versions if not entry.outcomes_present]
        timeline = self._timeline(blind[-1] if blind else self.lock.entries[0])
        locks = list(self.locks.others(timeline.earlier | timeline.late, timeline.first))
        if not blind:
            return locks

        outcomes = self._outcomes(timeline.earlier)
        late = [] if outcomes else self._outcomes(timeline.late)
        return [*outcomes, *(Trace("lock_committed_late", trace.place) for trace in late), *locks]

    def _outcomes(self, commits: set[str]) -> list[Trace]:
        if not commits:
            return []
        reports = earlier_reports.in_history(self.repository, commits, self.inputs, self.lock_file, self.locks.pilots)
        return [*EarlierOutcomes(self.repository, self.inputs).among(commits), *reports]

    def _timeline(self, entry: Entry) -> Timeline:
        repository, made = self.repository, _time_of(entry)
        holding = self.locks.holding(entry)
        after = repository.descendants(holding)
        first = {name for name in holding if after.isdisjoint(repository.commits[name].parents)}
        leading = repository.ancestors(first) - after

        # A rebase gives a commit a new time, and dates are only to the second.
        dated = [
            name
            for name, commit in repository.commits.items()
            if name not in after
            and (min(commit.time, commit.written) <= made if name in leading else commit.time < made)
        ]
        earlier = repository.ancestors([*dated, *filter(None, [entry.commit])]) - after
        return Timeline(earlier, leading - earlier, first)


def _time_of(entry: Entry) -> float:
    try:
        return datetime.datetime.fromisoformat(entry.clock).timestamp()
    except ValueError:
        return math.inf
