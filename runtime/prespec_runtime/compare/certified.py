"""Exact bounds for each part of a comparison: the box's own, and those under the restrictions.

With a stored certificate, no solver is imported: the same checker reads the stored proofs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import Compare
from prespec_runtime.arrays import Array, Floats
from prespec_runtime.checker import certificate
from prespec_runtime.checker.bounds import Rejected
from prespec_runtime.checker.box import Bounds, Box, box_bounds
from prespec_runtime.checker.check import Bracket, check, check_point
from prespec_runtime.checker.goals import Goals
from prespec_runtime.checker.integers import Ints
from prespec_runtime.compare.assembly import Assembly, assemble
from prespec_runtime.compare.rows import Row, rows_of
from prespec_runtime.exact import quotients
from prespec_runtime.job import Job, Part

MAX_CELLS = 20_000_000
_UNITS_IN_CACHE = 8192


@dataclass(frozen=True)
class Certified:
    """Each bound lies between its inner and its outer value."""

    box: Box
    inner: Bounds
    outer: Bounds
    exposure: Array
    differences: dict[tuple[int, ...], Bracket] = field(default_factory=dict)
    narrowing: frozenset[int] = frozenset()

    def witness(self, k: int, rival: int) -> Iterator[tuple[slice, Floats]]:
        """The effects at which the inner value of the greatest R_k − R_rival is attained, for some units at a time."""
        box, (low, high) = self.box, self._ends
        tied = self.differences[k, rival].witnesses if self.differences else []
        step = len(low) if tied else _UNITS_IN_CACHE
        for units in (slice(at, at + step) for at in range(0, len(low), step)):
            at_low = (box.forecasts[k][units] > box.forecasts[rival][units]).astype(np.float64)
            effects = at_low * low[units] + (1 - at_low) * high[units]
            for source, (numerators, denominators) in tied:
                effects[source] = quotients(numerators, denominators * box.denominator)
            yield units, effects

    @cached_property
    def _ends(self) -> list[Floats]:
        return [quotients(end, Ints.of(self.box.denominator)) for end in (self.box.low, self.box.high)]

    def statements(self, k: int, rival: int) -> set[int]:
        """Restrictions that are enough for the outer value of the greatest R_k − R_rival."""
        return {*self.narrowing, *(self.differences[k, rival].statements if self.differences else ())}


def over_box(box: Box) -> Certified:
    bounds, exposure = box_bounds(box, box.unit)
    return Certified(box, bounds, bounds, exposure)


def under_restrictions(call: Compare, box: Box, job: Job) -> Iterator[Certified]:
    rows = rows_of(call.restrictions, job.selection)
    assembly = assemble(box, dict(enumerate(rows)))
    parts = [] if assembly is None else [_weighted(assembly.box, part, len(box.low)) for part in job.parts]
    if assembly is not None and assembly.problem is None:
        yield from (replace(over_box(part), narrowing=frozenset(assembly.narrowing)) for part in parts)
        return
    if not job.context.verifying:
        job.context.proofs[call.name] = _produce(call, box, rows, assembly, parts, job)
    written = job.context.proofs.pop(call.name, None) if job.context.verifying else job.context.proofs[call.name]
    if (
        written is None
        or assembly is None
        or [part.group for part in written.parts] != [part.level for part in job.parts]
    ):
        raise Rejected(f"it has no proofs for `{call.name}` and each of its subgroups")
    assert assembly.problem
    check_point(assembly.problem, written.point)
    for part, proved in zip(parts, written.parts, strict=True):
        yield _checked(assembly, part, proved.proofs)


def _weighted(box: Box, part: Part, units: int) -> Box:
    """The restrictions bind the whole cohort. A subgroup changes only the weights."""
    member = np.zeros(len(box.low), bool)
    member[:units][part.members] = True
    return replace(box, weights=box.weights.where(member, 0))


def _produce(
    call: Compare, box: Box, rows: list[list[Row]], assembly: Assembly | None, parts: list[Box], job: Job
) -> certificate.Analysis:
    from prespec_runtime.compare.conflicts import explain
    from prespec_runtime.solver.feasibility import find_point
    from prespec_runtime.solver.proofs import prove

    place = job.selection.frame.base.sheet.file
    problem = assembly and assembly.problem
    every = [Goals(problem, part) for part in parts] if problem else []
    models = len(box.forecasts)
    if (
        cells := sum(goals.problem.sizes[goals.components].sum() for goals in every) * models * (models + 1)
    ) > MAX_CELLS:
        message = f"the certificate of `{call.name}` would hold {cells:,} effects, and the limit is {MAX_CELLS:,}"
        raise refusal(Code.LIMIT, message, "Compare fewer models or subgroups.", place=place)
    point = find_point(problem) if problem else "empty"
    if isinstance(point, str):
        raise explain(call.name, call.restrictions, box, rows, place)
    with job.context.progress(call.name, len(every)) as advance:
        proofs = [prove(goals, point, advance) for goals in every]
    written = [certificate.Part(part.level, found) for part, found in zip(job.parts, proofs, strict=True)]
    return certificate.Analysis(certificate.write_vector(point), written)


def _checked(assembly: Assembly, box: Box, proofs: list[certificate.Proof]) -> Certified:
    assert assembly.problem
    brackets, unit = check(Goals(assembly.problem, box), proofs), box.unit
    free, _ = box_bounds(box.among(assembly.free), unit)

    def with_free_units(side: str) -> Bounds:
        bounds = Bounds(*(table.copy() for table in free))
        for kind, sign in (("least", -1), ("greatest", 1), ("difference", 1)):
            for goal, bracket in brackets[kind].items():  # type: ignore[index]
                getattr(bounds, kind)[goal] += sign * getattr(bracket, side) * unit
        return bounds

    inner, outer = with_free_units("inner"), with_free_units("outer")
    # Rounded multipliers can leave an outer value a hair outside the box's own.
    own, exposure = box_bounds(box, unit)
    outer = Bounds(
        np.maximum(outer.least, own.least),
        np.minimum(outer.greatest, own.greatest),
        np.minimum(outer.difference, own.difference),
    )
    return Certified(box, inner, outer, exposure, brackets["difference"], frozenset(assembly.narrowing))
