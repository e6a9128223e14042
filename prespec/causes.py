"""Which differences from a new run an honest author's results can have.

What the results record of their environment is only their own word. So it can make a difference inconclusive, but it
never makes a verdict pass, nor any estimate or bound of the study as it now stands.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from prespec.agreement import TOLERANCE, Difference
from prespec.environment import environment, sensitive_to
from prespec_compiler.plan import Analysis, Compare, Plan
from prespec_runtime.claims import decide
from prespec_runtime.results.study import ClaimResult, Results

_NO_CERTIFICATE = "there is no certificate, and a new search for proofs ends elsewhere"
_LAST_DIGITS = "a verdict turns on the last digits of a bound"
_AS_REGISTERED = ("registration", "as_registered")
_OF_THE_BOUNDS = {"models", "pairs", "best_set", "minimax", "half_width", "target_met"}
_OF_THE_PLAN_AND_THE_ROWS = {
    *("kind", "grade", "cohort", "rows", "dropped", "dropped_rows", "by", "statements", "assumptions", "unprotected"),
    *("units", "rows_are", "error_rate", "target", "learner", "outcome", "treatment", "blocks", "estimand", "labels"),
}
_OF_THE_INTERVAL = {
    "verdict",
    "lower",
    "upper",
    "breakdown",
    "with_nuisance_error",
    "rests_on",
    "exact_lower",
    "exact_upper",
}


@dataclass
class Sorted:
    """The differences, by what follows from each."""

    altered: list[Difference] = field(default_factory=list)
    inconclusive: dict[str, Difference] = field(default_factory=dict)
    """For each cause that would explain a difference, the first that it explains."""
    unchecked: dict[str, list[str]] = field(default_factory=dict)
    """The places, by cause, of details that no verdict rests on and that a new run need not repeat."""


@dataclass(frozen=True)
class Causes:
    plan: Plan
    first_plan: Plan
    """As it was registered."""
    stored: Results
    fresh: Results
    searched: Collection[str]
    """The analyses whose proofs were looked for again, since there is no certificate."""
    recorded: dict[str, ClaimResult] | None
    """The verdicts as registered, if the lock has them."""

    def sort(self, differences: list[Difference]) -> Sorted:
        """The analyses come first, since a claim can differ only if its analysis does."""
        found, moved = Sorted(), set[str]()
        for difference in differences:
            match difference.path:
                case ("analyses", name, *_):
                    if self._sort_in_analysis(difference, name, found):
                        moved.add(name)
                case ("claims", _, _, *_) | ("registration", "as_registered", _, _, *_):
                    pass
                case _:
                    found.altered.append(difference)

        beyond_tolerance = {
            one.path[:-1] for one in differences if one.path[-1:] in (("lower",), ("upper",)) and not one.is_slight
        }
        for difference in differences:
            match difference.path:
                case ("claims", name, key, *_):
                    analysis = self.fresh.claims[name].analysis
                    same_interval = ("claims", name) not in beyond_tolerance
                    self._sort_in_claim(difference, key, analysis, analysis in moved, same_interval, found)
                case ("registration", "as_registered", name, key, *_):
                    same_interval = (*_AS_REGISTERED, name) not in beyond_tolerance
                    self._sort_as_registered(difference, name, key, same_interval, found)
        return found

    def _sort_in_analysis(self, difference: Difference, name: str, found: Sorted) -> bool:
        """Says whether the difference can move the analysis's claims."""
        call, path = _analysis(self.plan, name), difference.path[2:]
        path = path[2:] if path[:1] == ("groups",) and len(path) > 2 else path
        key = path[0] if path else "kind"

        if path[:2] == ("dropped_rows", "keys") and len(path) == 3 and not self._has_key(call):
            _leave(found, "which name rows by their place in a file", difference.path[:-1])
        elif isinstance(call, Compare):
            if name in self.searched and key in _OF_THE_BOUNDS:
                return self._sort_searched(difference, path, found)
            found.altered.append(difference)
        elif (changes := self._changes_for(call)) and key not in _OF_THE_PLAN_AND_THE_ROWS:
            found.inconclusive.setdefault(changes, difference)
            return True
        else:
            found.altered.append(difference)
        return False

    def _sort_searched(self, difference: Difference, path: tuple[str, ...], found: Sorted) -> bool:
        """Two searches may end at different proofs, even with the same libraries on another processor."""
        # Below `models.MODEL` or `pairs.MODEL.RIVAL`.
        depth = {"models": 2, "pairs": 3}.get(path[0], 0)
        key = path[depth] if len(path) > depth else ""

        if difference.is_slight:
            return False
        if key == "witnesses" and isinstance(difference.written, float) and isinstance(difference.fresh, float):
            # Several sets of effects can attain the same bound.
            _leave(
                found,
                "which only the certificate can confirm",
                difference.path[: len(difference.path) - len(path) + depth + 1],
            )
            return False
        if key.startswith("box_") or self._excludes_a_witness(difference):
            found.altered.append(difference)
            return False
        found.inconclusive.setdefault(_NO_CERTIFICATE, difference)
        return True

    def _excludes_a_witness(self, difference: Difference) -> bool:
        """Whether a stored bound leaves out a value that the new search has shown to be attained."""
        *above, key = difference.path
        if key not in ("lower", "upper", "regret") or not isinstance(difference.written, int | float):
            return False

        record: Any = self.fresh
        for step in above:
            record = record[step] if isinstance(record, dict) else getattr(record, step)
        attained: float = getattr(record, f"attained_{key}")
        excess = difference.written - attained if key == "lower" else attained - difference.written
        return excess > TOLERANCE * max(abs(attained), record.upper - record.lower)

    def _sort_in_claim(
        self, difference: Difference, key: str, analysis: str, has_moved: bool, same_interval: bool, found: Sorted
    ) -> None:
        is_searched = analysis in self.searched
        is_exact = not _analysis(self.plan, analysis).uses_error_rate and not is_searched

        if key not in _OF_THE_INTERVAL or is_exact:
            found.altered.append(difference)
        elif has_moved or (is_searched and difference.is_slight):
            return
        elif is_searched and key == "rests_on":
            found.inconclusive.setdefault(_NO_CERTIFICATE, difference)
        elif key == "verdict" and same_interval:
            found.inconclusive.setdefault(_LAST_DIGITS, difference)
        else:
            found.altered.append(difference)

    def _sort_as_registered(
        self, difference: Difference, name: str, key: str, same_interval: bool, found: Sorted
    ) -> None:
        """No certificate covers the first plan, and the report shows only its verdicts."""
        assert self.fresh.registration.as_registered
        if self.fresh.registration.as_registered == self.recorded:
            found.altered.append(difference)
            return

        call = _analysis(self.first_plan, self.fresh.registration.as_registered[name].analysis)
        is_searched = isinstance(call, Compare) and bool(call.restrictions)
        is_exact = not call.uses_error_rate and not is_searched
        changes = self._changes_for(call)

        if key not in _OF_THE_INTERVAL or is_exact:
            found.altered.append(difference)
        elif is_searched and difference.is_slight:
            return
        elif key != "verdict" and (is_searched or changes):
            _leave(found, "which a solver or a learner need not repeat", difference.path[:4])
        elif key == "verdict" and (same_interval or changes):
            cause = _LAST_DIGITS if same_interval else changes
            found.inconclusive.setdefault(cause, difference)
        else:
            found.altered.append(difference)

    def _changes_for(self, call: Analysis) -> str:
        """A clause on how the environments differ in what this analysis depends on, or nothing."""
        then, now = self.stored.provenance.environment, environment()
        names = [name for name in sensitive_to(call) if then.get(name, now[name]) != now[name]]
        changes = ", ".join(f"{name} {then[name]} (here {now[name]})" for name in names)
        return changes and f"it says that `{call.name}` was computed with {changes}"

    def _has_key(self, call: Analysis) -> bool:
        cohort = next(cohort for cohort in self.plan.cohorts if cohort.name == call.cohort)
        return any(table.key for table in self.plan.tables if table.name == cohort.table)


def _analysis(plan: Plan, name: str) -> Analysis:
    return next(call for call in plan.analyses if call.name == name)


def _leave(found: Sorted, cause: str, path: tuple[str, ...]) -> None:
    places = found.unchecked.setdefault(cause, [])
    if (place := ".".join(path)) not in places:
        places.append(place)


def contradictions(stored: Results, plan: Plan, first_plan: Plan) -> Iterator[str]:
    """Verdicts that do not follow from their own intervals. No version of prespec or of a library gives one."""
    for place, results, source in (
        ("claims", stored.claims, plan),
        (".".join(_AS_REGISTERED), stored.registration.as_registered or {}, first_plan),
    ):
        planned = {claim for call in source.analyses for claim in call.claims}
        for name, result in results.items():
            if result.claim in planned and result.verdict not in _possible_verdicts(result):
                yield f"in results.json, `{place}.{name}.verdict` is {result.verdict}, which its own interval does not give"


def _possible_verdicts(result: ClaimResult) -> set[str]:
    """An exact interval is stored rounded outward, so each end may be a hair further in."""
    lowers = result.lower, math.nextafter(result.lower, math.inf)
    uppers = result.upper, math.nextafter(result.upper, -math.inf)
    verdicts: set[str] = {decide(result.claim, lower, upper)[0] for lower, upper in product(lowers, uppers)}
    is_the_whole_line = (result.lower, result.upper) == (-math.inf, math.inf)
    return verdicts | {"not estimable"} if is_the_whole_line else verdicts
