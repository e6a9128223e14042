"""Work out what a study can achieve, from its frozen columns and its `planning` values. No other column is read."""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np
from msgspec.structs import replace

from prespec_compiler.diagnostics import listing
from prespec_compiler.plan import Analysis, Plan, ReadTable
from prespec_compiler.terms import Column, Term
from prespec_runtime.executor import error_rates, subgroups_of
from prespec_runtime.job import Context, Job, Part
from prespec_runtime.prospects import Prospect, Prospects
from prespec_runtime.tables.evaluation import Evaluator, Value
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, select
from prespec_runtime.tables.shelf import early_frames, read_tables

_MOST = 2**50


class Unplannable(Exception):
    """The message says what is lacking, and how to supply it."""


class _Constants(Evaluator):
    """Works out a term that has no column, and so needs no file."""

    def stored(self, name: str, exact: bool) -> Value:
        raise KeyError(name)

    def float_is_faithful(self, name: str) -> bool:
        raise KeyError(name)


class Outlook:
    """One analysis, with as much of its cohort as is frozen."""

    def __init__(self, call: Analysis, plan: Plan, frame: Frame | None, context: Context) -> None:
        self.call, self.plan, self._frame, self.context = call, plan, frame, context
        self.given = {let.name: let.value for let in call.planning}
        self.target = float(Fraction(call.target)) if call.target else None
        self.notes: list[str] = []

    @property
    def frame(self) -> Frame:
        if self._frame is None:
            cohort = next(cohort for cohort in self.plan.cohorts if cohort.name == self.call.cohort)
            raise Unplannable(self._why_unread(next(call for call in self.plan.tables if call.name == cohort.table)))
        return self._frame

    def number(self, name: str) -> float | None:
        return float(_Constants(1, ()).value(self.given[name]).data[0]) if name in self.given else None

    def unknown(self, *terms: Term | None) -> list[str]:
        """The columns behind these terms that are not frozen or have no file yet, and those that a join looks up by."""
        frame = self.frame
        names = frame.ancestors(*filter(None, terms))
        for name in names:
            table, lookup = frame.homes.get(name, (None, None))
            if table and lookup is not None:
                names += [key for key in frame.ancestors(*map(Column, table.call.key)) if key not in names]
        return [name for name in names if name in frame.absent]

    def require(self, guesses: dict[str, str]) -> None:
        """Each `planning` name that is needed, with what it stands for."""
        if lacking := [f"`planning {name}`, {what}" for name, what in guesses.items() if name not in self.given]:
            raise Unplannable(f"Add {'; and '.join(lacking)}.")

    def require_known(self, *terms: Term) -> None:
        if unknown := self.unknown(*terms):
            frozen = [spec for name in unknown if (spec := self.frame.absent[name]).frozen]
            for table in self.plan.tables:
                if table.name in self.frame.call.joins and any(spec in table.columns for spec in frozen):
                    raise Unplannable(self._why_unread(table))
            raise Unplannable(
                f"Only frozen columns are read. Declare {listing(unknown)} `frozen`, if known in advance."
            )

    def job(self, needs: Iterable[Need]) -> Job:
        frame, by = self.frame, [Need("by", Column(self.call.by))] if self.call.by else []
        needs = [*needs, *by]
        self.require_known(*frame.call.filters, frame.call.weights, *(need.term for need in needs))
        selection = select(frame, needs)
        groups, warnings = subgroups_of(self.call, selection)
        self.notes += warnings
        if frame.call.drop_missing:
            self.notes.append("No row is taken to lose its outcome. Those that `missing drop` removes will cost width.")
        overall, each = error_rates(self.plan, len(groups))
        parts = [Part(None, slice(None), overall), *(Part(level, groups[level][0], each) for level in groups)]
        return Job(selection, parts, self.plan.study.seed, self.context)

    def fewest(self, half_width: Callable[[float], float], least: int = 1) -> int | None:
        """The least size at which a falling half-width meets the target."""
        if self.target is None or half_width(_MOST) > self.target:
            return None
        low, high = least - 1, least
        while half_width(high) > self.target:
            low, high = high, 4 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if half_width(middle) > self.target else (low, middle)
        return high

    def status(self, half_width: float | None, floor: float | None) -> dict[str, Any]:
        """The fields of a prospect that weigh it against the target."""
        fields: dict[str, Any] = {"half_width": half_width, "floor": floor}
        if self.target is not None:
            if half_width is not None:
                met = half_width <= self.target
                fields |= {"target_met": met, "status": "met" if met else "missed"}
            if floor is not None and floor >= self.target and not fields.get("target_met"):
                fields |= {"target_met": False, "status": "cannot be met"}
        return fields

    def _why_unread(self, table: ReadTable) -> str:
        if _is_early(table):
            return f"The file `{table.path}` does not exist yet. Supply it, or another with `--data {table.name}=PATH`."
        return f"The table `{table.name}` has no frozen column, so it is not read. Declare its design `frozen`."


class Kind(Protocol):
    """The module `prespec_runtime.KIND.planning`. It gives the whole cohort's prospect, under None, and each subgroup's."""

    def foresee(self, call: Any, outlook: Outlook) -> dict[str | None, Prospect]: ...


def prospects(plan: Plan, context: Context) -> Prospects:
    frames = early_frames(plan, read_tables(_blind(plan, context), context.folder, context.files))
    found = {call.name: _prospect(Outlook(call, plan, frames.get(call.cohort), context)) for call in plan.analyses}
    return Prospects("prespec-prospects/1", plan.study, found)


def mean_and_error(draws: Sequence[float]) -> tuple[float, float | None]:
    mean = float(np.mean(draws))
    return mean, float(np.std(draws, ddof=1)) / math.sqrt(len(draws)) if len(draws) > 1 and mean < math.inf else None


def _prospect(outlook: Outlook) -> Prospect:
    tag = str(outlook.call.__struct_config__.tag)
    try:
        parts = cast(Kind, import_module(f"prespec_runtime.{tag}.planning")).foresee(outlook.call, outlook)
    except Unplannable as lack:
        parts, outlook.notes = {None: Prospect()}, [str(lack)]
    for part in parts.values():
        part.kind, part.target = tag, outlook.target
    whole = parts[None]
    whole.notes += outlook.notes
    whole.groups = {level: part for level, part in parts.items() if level is not None}
    return whole


def _blind(plan: Plan, context: Context) -> Plan:
    """The plan with only the frozen columns, of only the files that exist. A file that was named must exist."""
    tables = [
        replace(table, columns=tuple(spec for spec in table.columns if spec.frozen or spec.name in table.key))
        for table in plan.tables
        if _is_early(table) and (table.name in context.files or (context.folder / table.path).exists())
    ]
    return replace(plan, calls=(*tables, *plan.cohorts))


def _is_early(table: ReadTable) -> bool:
    return table.has_frozen or all(spec.name in table.key for spec in table.columns)
