"""A box and rational rows to the checker's problem: integers, split into components."""

import math
import statistics
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_runtime.arrays import Indices
from prespec_runtime.checker.box import Box
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import DEGREE, Phi, Problem, owners, starts
from prespec_runtime.compare.rows import Row
from prespec_runtime.exact import common_multiple

_WIDE = 1000
_Limit = tuple[int, int | None, int | None]
_SQUARE_BITS = 64
"""An ellipsoid's coefficients are kept to this many bits, between two integers, if they would need more."""


class Assembly(NamedTuple):
    box: Box
    """With the helpers added, and narrowed by the rows."""
    problem: Problem[Ints] | None
    free: Indices
    """Units that are in no row."""
    narrowing: set[int]
    """The restrictions that narrowed the box."""


class _Whole(NamedTuple):
    statement: int
    phi: Phi
    units: list[int]
    coefficients: list[int]
    centres: list[int]
    floor: int | None
    ceiling: int | None
    rounded: bool


def assemble(box: Box, restrictions: Mapping[int, list[Row]]) -> Assembly | None:
    """None if the set is plainly empty."""
    rows = [(statement, _primitive(row)) for statement, own in restrictions.items() for row in own]
    # Centres, and limits on one unit or on a difference, become integers themselves.
    needed = [centre for _, (row, _) in rows for centre in (row.centres or {}).values()]
    needed += [side for _, (row, _) in rows if _is_simple(row) for side in (row.floor, row.ceiling) if side is not None]
    denominator = common_multiple({box.denominator, *(int(value.denominator) for value in needed)})
    factor = denominator // box.denominator
    helpers = max(0, max((max(row.coefficients, default=0) for _, (row, _) in rows), default=0) + 1 - len(box.low))
    low, high = (box.low * factor).array.tolist(), (box.high * factor).array.tolist()
    low, high = low + [min(low)] * helpers, high + [max(high)] * helpers
    for row in (row for own in restrictions.values() for row in own if row.defines is not None):
        assert row.defines is not None
        spans = [sorted((a * low[unit], a * high[unit])) for unit, a in row.coefficients.items() if unit != row.defines]
        low[row.defines], high[row.defines] = (
            int(sum(span[0] for span in spans) // 1),
            -int(-sum(span[1] for span in spans) // 1),
        )
    kept, narrowing = [], set()

    def narrow(statement: int, limits: list[_Limit]) -> None:
        for unit, least, most in limits:
            if (least is not None and least > low[unit]) or (most is not None and most < high[unit]):
                narrowing.add(statement)
                low[unit] = low[unit] if least is None else max(low[unit], least)
                high[unit] = high[unit] if most is None else min(high[unit], most)

    for statement, (row, rounded) in rows:
        whole = _in_integers(statement, row, rounded, denominator)
        if _is_contradictory(whole):
            return None
        narrow(statement, _implied_limits(whole))
        if len(whole.units) > (row.phi == Phi.LINEAR):
            kept.append(whole)
    # Beside one very wide box, the others would vanish in a solver's tolerance.
    widths = [end - start for start, end in zip(low, high, strict=True)]
    ordinary = _WIDE * max(1, statistics.median_low(widths))
    if wide := {unit for unit, width in enumerate(widths) if width > ordinary}:
        touched = [row for row in kept if row.phi == Phi.LINEAR and not wide.isdisjoint(row.units)]
        for whole in touched + touched[::-1]:
            narrow(whole.statement, _limits_from_the_rest(whole, wide, low, high))
    nothing = Ints(np.zeros(helpers, np.int64))
    forecasts = [Ints.joined([forecast * factor, nothing]) for forecast in box.forecasts]
    box = Box(forecasts, Ints.joined([box.weights, nothing]), Ints.of(low), Ints.of(high), denominator)
    if (box.low > box.high).any():
        return None
    problem = _by_component(box, kept) if kept else None
    return Assembly(box, problem, np.setdiff1d(np.arange(len(low)), problem.source if problem else []), narrowing)


def _is_simple(row: Row) -> bool:
    return row.phi == Phi.LINEAR and len(row.coefficients) <= 2 and all(abs(a) == 1 for a in row.coefficients.values())


def _primitive(row: Row) -> tuple[Row, bool]:
    """The row scaled so that its coefficients are integers with no common factor, and whether they had to be rounded."""
    coefficients = {unit: a for unit, a in sorted(row.coefficients.items()) if a}
    centres = row.centres and {unit: row.centres[unit] for unit in coefficients}
    denominators = {int(a.denominator) for a in coefficients.values()}
    rounded = row.phi == Phi.SQUARE and _outgrows(denominators)
    if rounded:
        assert row.ceiling is not None
        # The ceiling comes out as an integer, so that the row is never scaled again.
        scale = math.ceil(2**_SQUARE_BITS * abs(row.ceiling or 1) / min(coefficients.values())) / abs(
            row.ceiling or mpq(1)
        )
    else:
        scale = mpq(common_multiple(denominators), math.gcd(*(int(a.numerator) for a in coefficients.values())) or 1)
    floor, ceiling = (None if side is None else side * scale for side in (row.floor, row.ceiling))
    return Row(row.phi, {unit: int(a * scale) for unit, a in coefficients.items()}, floor, ceiling, centres), rounded


def _outgrows(denominators: set[int]) -> bool:
    common = 1
    return any((common := math.lcm(common, denominator)).bit_length() > _SQUARE_BITS for denominator in denominators)


def _in_integers(statement: int, row: Row, rounded: bool, denominator: int) -> _Whole:
    sides = [None if side is None else side * denominator ** int(DEGREE[row.phi]) for side in (row.floor, row.ceiling)]
    # A count is whole, so its ceiling can be rounded down.
    scale = 1 if row.phi == Phi.COUNT else math.lcm(*(int(side.denominator) for side in sides if side is not None))
    floor, ceiling = (None if side is None else int(side * scale // 1) for side in sides)
    centres = (
        [int(centre * denominator) for centre in row.centres.values()] if row.centres else [0] * len(row.coefficients)
    )
    coefficients = [a * scale for a in row.coefficients.values()]
    return _Whole(statement, row.phi, list(row.coefficients), coefficients, centres, floor, ceiling, rounded)


def _is_contradictory(row: _Whole) -> bool:
    floor, ceiling = -math.inf if row.floor is None else row.floor, math.inf if row.ceiling is None else row.ceiling
    return floor > ceiling or (ceiling < 0 and row.phi != Phi.LINEAR) or (not row.units and not floor <= 0 <= ceiling)


def _implied_limits(row: _Whole) -> list[_Limit]:
    """A linear row on one unit is a limit on it. No term of another kind of row can exceed the ceiling by itself."""
    if row.phi == Phi.LINEAR:
        if len(row.units) != 1:
            return []
        if row.coefficients[0] > 0:
            return [(row.units[0], row.floor, row.ceiling)]
        return [
            (row.units[0], None if row.ceiling is None else -row.ceiling, None if row.floor is None else -row.floor)
        ]
    assert row.ceiling is not None
    if row.phi == Phi.COUNT and row.ceiling > 0:
        return []
    shares = [-(-row.ceiling // a) for a in row.coefficients]
    radii = [math.isqrt(share - 1) + 1 if share and row.phi == Phi.SQUARE else share for share in shares]
    return [(unit, c - radius, c + radius) for unit, c, radius in zip(row.units, row.centres, radii, strict=True)]


def _limits_from_the_rest(row: _Whole, wide: set[int], low: list[int], high: list[int]) -> list[_Limit]:
    """What a linear row leaves for each wide unit, whatever the others are. Rounded outward."""
    spans = [sorted((a * low[unit], a * high[unit])) for unit, a in zip(row.units, row.coefficients, strict=True)]
    least, most = map(sum, zip(*spans, strict=True))
    limits: list[_Limit] = []
    for unit, a, (own_least, own_most) in zip(row.units, row.coefficients, spans, strict=True):
        if unit in wide:
            floor = None if row.floor is None else row.floor - most + own_most
            ceiling = None if row.ceiling is None else row.ceiling - least + own_least
            below, above = (floor, ceiling) if a > 0 else (ceiling, floor)
            limits.append((unit, None if below is None else below // a, None if above is None else -(-above // a)))
    return limits


def _by_component(box: Box, rows: list[_Whole]) -> Problem[Ints]:
    """Components are in the order of their first units; inside one, units and rows keep their order."""
    lengths = np.array([len(row.units) for row in rows])
    units = np.array([unit for row in rows for unit in row.units])
    label = _labels(len(box.low), units[starts(lengths)][owners(lengths)], units)
    tied = np.unique(units)
    source = tied[np.argsort(label[tied], kind="stable")]
    position = np.zeros(len(label), np.intp)
    position[source] = np.arange(len(source))
    row_label = label[units[starts(lengths)]]
    rows = [rows[at] for at in np.argsort(row_label, kind="stable")]
    return Problem(
        sizes=np.unique(label[source], return_counts=True)[1],
        heights=np.unique(row_label, return_counts=True)[1],
        lengths=np.array([len(row.units) for row in rows]),
        source=source,
        low=box.low[source],
        high=box.high[source],
        statement=np.array([row.statement for row in rows]),
        phi=np.array([row.phi for row in rows]),
        floor=Ints.of([row.floor or 0 for row in rows]),
        ceiling=Ints.of([row.ceiling or 0 for row in rows]),
        has_floor=np.array([row.floor is not None for row in rows]),
        has_ceiling=np.array([row.ceiling is not None for row in rows]),
        rounded=np.array([row.rounded for row in rows]),
        unit=position[[unit for row in rows for unit in row.units]],
        coefficient=Ints.of([a for row in rows for a in row.coefficients]),
        centre=Ints.of([centre for row in rows for centre in row.centres]),
        spent=np.zeros(len(units), bool),
    )


def _labels(count: int, first: Indices, second: Indices) -> Indices:
    """For each unit, the least unit that a chain of these links ties it to."""
    label = np.arange(count)
    while (label[first] != label[second]).any():
        ends = label[first], label[second]
        np.minimum.at(label, np.maximum(*ends), np.minimum(*ends))
        while (label != label[label]).any():
            label = label[label]
    return label
