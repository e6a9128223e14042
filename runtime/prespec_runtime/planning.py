"""Work out what a study can achieve, from its frozen columns and its `planning` values.

A rehearsal reads the study in the same way. Of the study's own files, no other column is read but the keys.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import polars as pl
from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, PrespecError, listing, refusal
from prespec_compiler.plan import Analysis, Plan, ReadTable
from prespec_compiler.terms import Column, Term
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.concealment import concealing
from prespec_runtime.context import Context
from prespec_runtime.job import Job
from prespec_runtime.prospects import Prospect, Prospects
from prespec_runtime.stream import Stream
from prespec_runtime.tables.cohort import Cohort, early_cohorts
from prespec_runtime.tables.evaluation import Evaluator, Value
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.partitions import is_partitioned, partitions
from prespec_runtime.tables.selection import Need
from prespec_runtime.tables.shelf import read_tables, used_tables
from prespec_runtime.tables.typed import Held

_MOST = 2**50
NO_ROW_IS_LOST = "No row is taken to lose its outcome. Those that `missing drop` removes will cost width."


class Unplannable(Exception):
    """The message says what is lacking, and how to supply it."""

    def __init__(self, message: str, code: Code = Code.MISSING_STATEMENT) -> None:
        """`code` is that of the error with which a rehearsal skips the analysis."""
        super().__init__(message)
        self.code = code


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
            raise Unplannable(why_no_rows(self.plan, self.call))
        return self._frame

    def number(self, name: str) -> float | None:
        return constant(self.given[name]) if name in self.given else None

    def unknown(self, *terms: Term | None) -> list[str]:
        return unknown_columns(self.frame, filter(None, terms))

    def require(self, guesses: dict[str, str]) -> None:
        """Each `planning` name that is needed, with what it stands for."""
        if lacking := [f"`planning {name}`, {what}" for name, what in guesses.items() if name not in self.given]:
            raise Unplannable(f"Add {'; and '.join(lacking)}.")

    def require_known(self, *terms: Term) -> None:
        if unknown := self.unknown(*terms):
            raise Unplannable(why_unknown(self.plan, self.frame, unknown), Code.NOT_FROZEN)

    def stream(self, needs: Iterable[Need]) -> Stream:
        frame, wanted = self.frame, list(needs)
        by = [Column(self.call.by)] if self.call.by else []
        self.require_known(*frame.call.filters, frame.call.weights, *(need.term for need in wanted), *by)
        stream = Stream(self.call, self.plan, Cohort.of(frame, self.context), self.context, lambda *_: wanted)
        self.notes += stream.tally.subgroups(self.call, stream.place)[1]
        if frame.call.drop_missing:
            self.notes.append(NO_ROW_IS_LOST)
        return stream

    def job(self, needs: Iterable[Need]) -> Job:
        return self.stream(needs).job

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


class Kind(Protocol):
    """The module `prespec_runtime.KIND.planning`. It gives the whole cohort's prospect, under None, and each subgroup's."""

    def foresee(self, call: Any, outlook: Outlook) -> dict[str | None, Prospect]: ...


def prospects(plan: Plan, context: Context) -> Prospects:
    """A fault that stops only some of the analyses is their prospects' `error`. One that stops them all is raised."""
    pilots = pilot_files(plan, context)
    frames = None
    with suppress(PrespecError):
        frames = blind_frames(plan, context.folder, pilots)
    found, errors = {}, []
    for call in plan.analyses:
        try:
            own = blind_frames(_for_cohort(plan, call.cohort), context.folder, pilots) if frames is None else frames
            found[call.name] = _prospect(Outlook(call, plan, own.get(call.cohort), context))
        except PrespecError as error:
            errors.append(error)
            note = f"It cannot be planned: {error.diagnostics[0].message}."
            found[call.name] = _assembled(
                Outlook(call, plan, None, context), {None: Prospect(error=str(error))}, [note]
            )
    if len(errors) == len(found):
        raise PrespecError(*dict.fromkeys(fault for error in errors for fault in error.diagnostics))
    return Prospects("prespec-prospects/1", plan.study, found)


def _for_cohort(plan: Plan, name: str) -> Plan:
    return replace(plan, calls=(*plan.tables, *(cohort for cohort in plan.cohorts if cohort.name == name)))


def mean_and_error(draws: Sequence[float]) -> tuple[float, float | None]:
    mean = float(np.mean(draws))
    return mean, float(np.std(draws, ddof=1)) / math.sqrt(len(draws)) if len(draws) > 1 and mean < math.inf else None


def _prospect(outlook: Outlook) -> Prospect:
    kind = cast(Kind, import_module(f"prespec_runtime.{outlook.call.__struct_config__.tag}.planning"))
    try:
        parts = kind.foresee(outlook.call, outlook)
    except Unplannable as lack:
        return _assembled(outlook, {None: Prospect()}, [str(lack), *outlook.notes])
    return _assembled(outlook, parts, outlook.notes)


def _assembled(outlook: Outlook, parts: dict[str | None, Prospect], notes: list[str]) -> Prospect:
    for part in parts.values():
        part.kind, part.target = str(outlook.call.__struct_config__.tag), outlook.target
    whole = parts[None]
    whole.notes += notes
    whole.groups = {level: part for level, part in parts.items() if level is not None}
    return whole


def constant(term: Term) -> float:
    return float(_Constants(1, ()).value(term).data[0])


def equicorrelated(random: np.random.Generator | np.random.RandomState, groups: Indices, correlation: float) -> Floats:
    """Standard Gaussian errors with this correlation inside a group, and none between groups."""
    shared, own = random.standard_normal(groups.max() + 1)[groups], random.standard_normal(len(groups))
    errors: Floats = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    return errors


def pilot_files(plan: Plan, context: Context) -> dict[str, Path | Held]:
    """The files and frames that stand in for the study's own. Naming the study's own file does not make it a pilot."""
    pilots: dict[str, Path | Held] = {}
    for call in used_tables(plan):
        if isinstance(path := context.files.get(call.name), Held):
            pilots[call.name] = path
        elif path:
            if not (own := _places(path)):
                message = f"the pilot file for `{call.name}` does not exist"
                raise refusal(Code.FILE, message, "Check the path.", place=str(path))
            if own.isdisjoint(_places(context.folder / call.path)):
                pilots[call.name] = path.absolute()
    return pilots


def _places(path: Path) -> set[tuple[int, int]]:
    """The files that a path names, each known by its device and inode."""
    paths = [file.path for file in partitions(path)] if is_partitioned(path) else [path]
    return {(status.st_dev, status.st_ino) for status in (path.stat() for path in paths if path.is_file())}


def blind_frames(plan: Plan, folder: Path, pilots: dict[str, Path | Held]) -> dict[str, Frame]:
    """The cohorts whose first table exists. The study's own files give only their keys and frozen columns."""
    readable = [
        table if table.name in pilots else _frozen_part(table)
        for table in plan.tables
        if table.name in pilots or (_is_early(plan, table) and _places(folder / table.path))
    ]
    context = Context(folder, pilots)

    def read() -> dict[str, Frame]:
        tables = read_tables(replace(plan, calls=(*readable, *plan.cohorts)), context, early=True)
        return {name: cohort.whole for name, cohort in early_cohorts(plan, tables, context).items()}

    # A faulty row is quoted whole, with the columns that are not read. A pilot's values are no secret.
    return concealing([replace(spec, frozen=True) for table in readable for spec in table.columns], read)


def unknown_columns(frame: Frame, terms: Iterable[Term]) -> list[str]:
    """Of the columns behind these terms, and those that a join looks them up by, the ones that were not read."""

    def is_empty(name: str) -> bool:
        table = frame.homes[name][0]
        return not table.sources[name].spec.frozen and table.values[name].null_count() == table.height

    names = frame.ancestors(*frame.spelt_out(terms))
    for name in names:
        table, lookup = frame.homes.get(name, (None, None))
        if table and lookup is not None:
            names += [key for key in frame.ancestors(*map(Column, table.call.key)) if key not in names]
    return [name for name in names if name in frame.absent or (name in frame.homes and is_empty(name))]


def outcome_joins(plan: Plan, frame: Frame, terms: Iterable[Term]) -> list[ReadTable]:
    """The joined tables from which these terms take a column that is not frozen."""
    names = set(frame.ancestors(*terms))
    joined = (table for table in plan.tables if table.name in frame.call.joins)
    return [table for table in joined if any(spec.name in names and not spec.frozen for spec in table.columns)]


def is_shared(table: ReadTable, frame: Frame, rows: Indices, clusters: Indices) -> bool:
    """Whether rows in different clusters will look up one row of this table."""
    keys = pl.DataFrame({str(at): frame.series(Column(name)) for at, name in enumerate(table.key)})[rows]
    return keys.n_unique() < keys.with_columns(cluster=pl.Series(clusters)).n_unique()


def why_unknown(plan: Plan, frame: Frame, names: list[str]) -> str:
    frozen = [spec for name in names if (spec := frame.absent.get(name)) and spec.frozen]
    for table in plan.tables:
        if table.name in frame.call.joins and any(spec in table.columns for spec in frozen):
            return _why_unread(plan, table)
    return f"Declare {listing(names)} `frozen`, if known in advance, or give a pilot file with `--data NAME=PATH`."


def why_no_rows(plan: Plan, call: Analysis) -> str:
    cohort = next(cohort for cohort in plan.cohorts if cohort.name == call.cohort)
    return _why_unread(plan, next(table for table in plan.tables if table.name == cohort.table))


def _why_unread(plan: Plan, table: ReadTable) -> str:
    pilot = f"give a pilot file with `--data {table.name}=PATH`"
    if not _is_early(plan, table):
        return f"The table `{table.name}` has no frozen column, so it is not read. Declare its design `frozen`, or {pilot}."
    empty = "" if table.has_frozen else ", or has no rows"
    return f"The file `{table.path}` does not exist yet{empty}. Supply it, or {pilot}."


def _is_early(plan: Plan, table: ReadTable) -> bool:
    lists_rows = bool(table.key) and any(cohort.table == table.name for cohort in plan.cohorts)
    return table.has_frozen or lists_rows or all(spec.name in table.key for spec in table.columns)


def _frozen_part(table: ReadTable) -> ReadTable:
    return replace(table, columns=tuple(spec for spec in table.columns if spec.frozen or spec.name in table.key))
