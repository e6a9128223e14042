"""What the frozen columns already show not to be estimable. No outcome, and no other unfrozen value, is used."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from prespec_compiler.diagnostics import Diagnostic, PrespecError, counted, listing
from prespec_compiler.plan import Analysis, Effect, Measure, Plan
from prespec_compiler.terms import LABEL, Column, Term, show
from prespec_runtime.context import Context
from prespec_runtime.estimability import not_estimable, reason_of
from prespec_runtime.executor import answers_of, kind_of
from prespec_runtime.job import in_part
from prespec_runtime.libraries import require_libraries
from prespec_runtime.lots import fingerprints
from prespec_runtime.stream import NoRows, Rows, Stream
from prespec_runtime.tables.cohort import Cohort, early_cohorts
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need
from prespec_runtime.tables.shelf import AnyTable
from prespec_runtime.tables.table import Table
from prespec_runtime.workers import Result, Shared

# No name in a spec holds a backtick.
_OUTCOME = Column("`outcome`")
_TREATMENT = Column("`treatment`")


class Foreseen(NamedTuple):
    """The parts of one analysis that will not be estimable. The whole cohort is under None."""

    errors: dict[str | None, PrespecError]
    empty: dict[str, str]
    """Why each subgroup that has no weight has none."""
    hopeless: bool
    """Whether no part at all will be estimable."""


def check_design(plan: Plan, tables: Mapping[str, AnyTable], context: Context) -> list[str]:
    """A line for each analysis or subgroup that will not be estimable. `tables` are those that exist so far.

    Raises a fault that the frozen columns show or, if nothing at all will be estimable, the reasons.
    """
    require_libraries(plan)
    cohorts = early_cohorts(plan, tables, context)
    found = {call.name: foresee(call, plan, cohorts.get(call.cohort), context) for call in plan.analyses}

    if found and all(foreseen.hopeless for foreseen in found.values()):
        faults: list[Diagnostic] = [fault for one in found.values() for fault in one.errors[None].diagnostics]
        raise PrespecError(*dict.fromkeys(faults))
    return [line for call in plan.analyses for line in _lines(call, found[call.name])]


def foresee(call: Analysis, plan: Plan, cohort: Cohort | None, context: Context) -> Foreseen:
    """What will not be estimable even if no outcome is missing. Finds nothing unless the choice of rows is frozen."""
    nothing = Foreseen({}, {}, hopeless=False)
    if cohort is None or not is_frozen(cohort.outline, *cohort.call.filters, cohort.call.weights):
        return nothing

    frame = cohort.outline
    known_subgroups = call.by is None or is_frozen(frame, Column(call.by))
    if not known_subgroups:
        call = replace(call, by=None, claims=())

    errors: dict[str | None, PrespecError] = {}
    stream = Stream(call, plan, cohort, context, _frozen_needs)
    stand_in = _stand_in(call, frame) if isinstance(call, Effect) else None
    try:
        if stand_in:
            stream = Stream(stand_in, plan, _WithNoise(cohort), context, kind_of(call).needs)
            answers = answers_of(stand_in, stream)
            errors = {level: answer for level, answer in answers.items() if isinstance(answer, PrespecError)}
        elif isinstance(call, Measure):
            errors = _unmeasurable(call, stream)
        parts = stream.parts
    except NoRows as error:
        return Foreseen({None: error}, {}, hopeless=True)

    hopeless = known_subgroups and len(errors) == len(parts)
    return Foreseen(errors, stream.tally.empty_subgroups(), hopeless)


def is_frozen(frame: Frame, *terms: Term) -> bool:
    """Whether the lock holds every column behind these terms, and every column by which a join looks one up."""
    for name in frame.ancestors(*frame.spelt_out(terms)):
        if name in frame.lets:
            continue
        if name not in frame.homes:
            return False
        table, lookup = frame.homes[name]
        if not (table.specs[name].frozen or name in table.call.key):
            return False
        if lookup is not None and not is_frozen(frame, *map(Column, table.call.key)):
            return False
    return True


def _lines(call: Analysis, foreseen: Foreseen) -> Iterator[str]:
    reasons = {level: f"{reason_of(error)} {error.diagnostics[0].remedy}" for level, error in foreseen.errors.items()}
    reasons.update(foreseen.empty.items())

    for level, reason in reasons.items():
        where = "" if level is None else f' where `{call.by}` is "{level}"'
        claims = [claim.name for claim in call.claims if claim.group == level]
        lost = f", and nor will the {'claim' if len(claims) == 1 else 'claims'} {listing(claims)}" if claims else ""
        yield f"Analysis `{call.name}` will not be estimable{where}{lost}. {reason}"


def _frozen_needs(call: Analysis, frame: Frame) -> list[Need]:
    """Whether a row needs some values, such as its noise, depends on its outcome; these are left out too."""
    needs = kind_of(call).needs(call, frame)
    return [need for need in needs if need.where is None and is_frozen(frame, need.term)]


# An `effect` analysis is tried on its real design, with random numbers in place of what is not frozen.


def _stand_in(call: Effect, frame: Frame) -> Effect | None:
    """A quick version of the analysis that meets the same obstacles. None if its blocks or the like are not frozen."""
    stand_in = replace(
        call,
        outcome=_OUTCOME,
        treatment=call.treatment if is_frozen(frame, call.treatment) else _TREATMENT,
        controls=tuple(term for term in call.controls if is_frozen(frame, term)),
        learner="ols" if call.learner == "ols" else "ridge",
        repeats=1,
    )
    terms = [need.term for need in kind_of(call).needs(stand_in, frame) if need.term not in (_OUTCOME, _TREATMENT)]
    return stand_in if is_frozen(frame, *terms) else None


class _WithNoise(Cohort):
    """A cohort with two more columns, of random numbers."""

    def __init__(self, cohort: Cohort) -> None:
        super().__init__(
            cohort.call, cohort.joined | {cohort.call.table: cohort.base}, cohort._context, cohort._expected
        )

    def _frame(self, base: Table) -> Frame:
        return _with_noise(super()._frame(base))

    def map(
        self, task: Callable[[Shared, Frame], Result], shared: Shared, only: Sequence[Term] | None = None
    ) -> Iterator[Result]:
        if not self.in_pieces:
            return super().map(task, shared, only)
        return super().map(_on_piece_with_noise, (task, shared), only)


def _on_piece_with_noise(work: tuple[Callable[[Any, Frame], Result], Any], frame: Frame) -> Result:
    task, shared = work
    return task(shared, _with_noise(frame))


def _with_noise(frame: Frame) -> Frame:
    """The numbers depend on the first row's name, so that each piece has its own, and the same in every pass."""
    first_row = frame.base.row_names(np.arange(min(1, frame.height)))
    random = np.random.default_rng(fingerprints(first_row).tolist())
    return frame.with_numbers({column.name: random.standard_normal(frame.height) for column in (_OUTCOME, _TREATMENT)})


# A `measure` analysis cannot be tried before its audit is drawn, but no audit can make up for these.


def _unmeasurable(call: Measure, stream: Stream) -> dict[str | None, PrespecError]:
    """The parts that have too few rows, a single cluster or a constant regressor."""
    if call.drift.kind == "unrestricted":
        return {}

    frame = stream.cohort.outline
    cluster = Column(call.cluster) if call.cluster else None
    must_vary = [term for term in (cluster, call.regressor) if term and term != LABEL and is_frozen(frame, term)]

    rows: Counter[str | None] = Counter()
    values: dict[tuple[str | None, Term], set[Any]] = defaultdict(set)
    for piece in stream.map(_variety, must_vary):
        for level, variety in piece.items():
            rows[level] += variety.rows
            for term, seen in variety.values.items():
                values[level, term].update(seen)

    errors = {}
    for part in stream.parts:
        constant = [term for term in must_vary if len(values[part.level, term]) < 2]
        try:
            with in_part(call, part):
                _require_variety(call, rows[part.level], constant)
        except PrespecError as error:
            errors[part.level] = error
    return errors


class _Variety(NamedTuple):
    """A part's rows of positive weight in one piece, and the least and the greatest value of some terms on them."""

    rows: int
    values: dict[Term, list[Any]]


def _variety(terms: list[Term], rows: Rows) -> dict[str | None, _Variety]:
    selection = rows.selection
    columns = {term: selection.frame.series(term) for term in terms}

    found = {}
    for level, members in rows.members.items():
        weighty = selection.rows[members][selection.weights[members] > 0]
        if len(weighty):
            own = {term: column.gather(weighty) for term, column in columns.items()}
            found[level] = _Variety(len(weighty), {term: [one.min(), one.max()] for term, one in own.items()})
    return found


def _require_variety(call: Measure, rows: int, constant: list[Term]) -> None:
    fewest = 2 if call.regressor is None else 3
    if rows < fewest:
        raise not_estimable(f"it has {counted(rows, 'row')}, and at least {fewest} are needed", "Use more rows.")
    if call.cluster and Column(call.cluster) in constant:
        raise not_estimable(f"all its rows are in one cluster of `{call.cluster}`", "Use more clusters.")
    if constant:
        raise not_estimable(f"`{show(constant[0])}` is constant, so it has no slope", "Use rows on which it varies.")
