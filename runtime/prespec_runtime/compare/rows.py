"""Restrictions to rows over the units, in exact rationals."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_compiler.diagnostics import Code, PrespecError, did_you_mean, refusal
from prespec_compiler.plan import Budget, Linear, Ordering, Restriction, Share, Smoothness
from prespec_compiler.terms import AGGREGATES, Apply, Column, Term, show
from prespec_runtime.arrays import Array, Indices
from prespec_runtime.checker.problem import Phi
from prespec_runtime.tables.evaluation import Evaluator, Value, to_floats
from prespec_runtime.tables.selection import Selection

MAX_TERMS = 2_000_000
_ZERO, _ONE = mpq(0), mpq(1)


class Row(NamedTuple):
    """floor ≤ Σ coefficient × φ(τ − centre) ≤ ceiling. To loosen it by t is to move each side by t × `give`."""

    phi: Phi
    coefficients: dict[int, mpq]
    floor: mpq | None
    ceiling: mpq | None
    centres: dict[int, mpq] | None = None
    give: mpq = _ONE
    defines: int | None = None
    """The helper unit that this row sets equal to a sum of the others."""


def rows_of(restrictions: tuple[Restriction, ...], selection: Selection) -> list[list[Row]]:
    """Each restriction's rows. Unit numbers beyond the cohort's are helpers, which weigh nothing."""
    builder = _Builder(selection)
    return [builder.rows(restriction) for restriction in restrictions]


class _Groups(Evaluator):
    """The rows that a restriction selects, on which `sum` and `mean` work within each group."""

    def __init__(self, selection: Selection, units: Indices, codes: Indices, weights: Array, name: str) -> None:
        super().__init__(len(units), ())
        self.frame, self.rows, self.units, self.name = selection.frame, selection.rows[units], units, name
        self.causes, self.codes, self.weights = self.frame.causes, codes, weights[units]
        order = np.argsort(codes, kind="stable")
        self.members = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)

    def stored(self, name: str, exact: bool) -> Value:
        data, state = self.frame.value(Column(name), exact)
        return Value(data[self.rows], None if state is None else state[self.rows])

    def float_is_faithful(self, name: str) -> bool:
        return False

    def is_plain(self, term: Term) -> bool:
        """Here a `let` looks like a stored column, and its float may be rounded more than once."""
        return False

    def value(self, term: Term, exact: bool = False) -> Value:
        if not isinstance(term, Apply) or term.op not in AGGREGATES:
            return super().value(term, exact)
        values = self.known(term.args[0]) * (self.shares() if term.op == "mean" else 1)
        sums = np.array([values[members].sum() for members in self.members], dtype=object)[self.codes]
        return Value(sums if exact else to_floats(sums))

    def known(self, term: Term) -> Array:
        data, state = self.value(term, exact=True)
        self.frame.require_present(state, self.rows, f"restrict {self.name}")
        return data

    def shares(self) -> Array:
        totals = np.array([self.weights[members].sum() for members in self.members], dtype=object)[self.codes]
        message = f"`restrict {self.name}` takes a mean over rows whose weights are all zero"
        self.frame.require(totals > 0, self.rows, [self.frame.call.weights], message, "Leave them out with `where`.")
        result: Array = self.weights / totals
        return result

    def common(self, term: Term) -> Array:
        """A value that a sum is held against, which must be one number for each group."""
        values = self.known(term)
        first = np.array([members[0] for members in self.members])[self.codes]
        message = f"in `restrict {self.name}`, a value outside `sum` and `mean` varies between the rows of one group"
        self.frame.require(values == values[first], self.rows, [term], message, "Add `per COLUMN`, or put it inside.")
        return values


class _Builder:
    def __init__(self, selection: Selection) -> None:
        self.selection, self.frame = selection, selection.frame
        self.weights = self.frame.value(self.frame.call.weights, exact=True).data[selection.rows]
        self.next_helper, self.terms = len(selection.rows), 0
        self._unit_by_key: dict[str, list[int]] = {}

    def rows(self, restriction: Restriction) -> list[Row]:
        groups, rows = self._groups(restriction), []
        for shape in restriction.shapes:
            if isinstance(shape, Linear):
                made = self._linear(shape, groups)
            else:
                made = self._budget(shape, groups) if isinstance(shape, Budget) else self._chain(shape, groups)
            for row in made:
                rows.append(row)
                self.terms += len(row.coefficients)
                if self.terms > MAX_TERMS:
                    message = f"the restrictions have more than {MAX_TERMS:,} terms, by `{restriction.name}`"
                    raise self._refusal(Code.LIMIT, message, "Use fewer restrictions or units.")
        return rows

    def _refusal(self, code: Code, message: str, remedy: str) -> PrespecError:
        return refusal(code, message, remedy, place=self.frame.base.sheet.file)

    def _groups(self, restriction: Restriction) -> _Groups:
        rows, role = self.selection.rows, f"restrict {restriction.name}"
        units = np.arange(len(rows))
        if restriction.where:
            holds, state = self.frame.value(restriction.where)
            self.frame.require_present(None if state is None else state[rows], rows, role)
            if not len(units := np.flatnonzero(holds[rows])):
                remedy = " ".join(self.frame.absent_levels(restriction.where).values()) or "Change the condition."
                raise self._refusal(Code.NO_ROWS, f"no row has `{show(restriction.where)}`, for `{role}`", remedy)
        codes = 0 * units
        if restriction.per:
            state = self.frame.state(Column(restriction.per))
            self.frame.require_present(None if state is None else state[rows[units]], rows[units], role)
            codes = self.frame.levels(Column(restriction.per), rows[units])[0]
        return _Groups(self.selection, units, codes, self.weights, restriction.name)

    def _helper(self) -> int:
        self.next_helper += 1
        return self.next_helper - 1

    def _unit(self, key: str) -> int:
        if not self._unit_by_key:
            for unit, name in enumerate(self.frame.base.row_names(self.selection.rows)):
                self._unit_by_key.setdefault(name, []).append(unit)
        if len(self._unit_by_key.get(key, ())) > 1:
            raise self._refusal(Code.KEY, f'`tau["{key}"]` names two rows', "Take the commas out of their keys.")
        if key not in self._unit_by_key:
            remedy = did_you_mean(key, self._unit_by_key, '"') or "Check the key, and that no filter removes its row."
            raise self._refusal(Code.UNKNOWN_NAME, f'`tau["{key}"]` names no row of the cohort', remedy)
        return self._unit_by_key[key][0]

    @staticmethod
    def _inside(share: Share, groups: _Groups) -> Array:
        result: Array = groups.known(share.inside) * (groups.shares() if share.of == "mean" else 1)
        return result

    def _linear(self, shape: Linear, groups: _Groups) -> Iterator[Row]:
        by_unit = any(share.of == "own" for share in shape.shares)
        read = groups.known if by_unit else groups.common
        floors, ceilings = (None if side is None else read(side) for side in (shape.low, shape.high))
        shares = [(share, read(share.outside), self._inside(share, groups)) for share in shape.shares]
        for members in groups.members:
            sums: list[dict[int, mpq]] = []
            for share, _, inside in shares:
                terms = (
                    dict(zip(groups.units[members].tolist(), inside[members], strict=True))
                    if share.of in AGGREGATES
                    else {}
                )
                if terms and by_unit:
                    # Every unit is held against this sum, so it becomes a unit itself and the rows stay short.
                    helper = self._helper()
                    yield Row(Phi.LINEAR, terms | {helper: -_ONE}, _ZERO, _ZERO, give=_ZERO, defines=helper)
                    terms = {helper: _ONE}
                sums.append(terms if share.key is None else {self._unit(share.key): _ONE})
            for at in members if by_unit else members[:1]:
                coefficients: dict[int, mpq] = {}
                for (_, outside, _), terms in zip(shares, sums, strict=True):
                    for unit, value in (terms or {int(groups.units[at]): _ONE}).items():
                        coefficients[unit] = coefficients.get(unit, _ZERO) + outside[at] * value
                floor, ceiling = (None if side is None else side[at] for side in (floors, ceilings))
                yield Row(Phi.LINEAR, coefficients, floor, ceiling)

    def _budget(self, shape: Budget, groups: _Groups) -> Iterator[Row]:
        phi = Phi[shape.phi.upper()]
        factors = groups.common(shape.share.outside) * self._inside(shape.share, groups)
        message = f"in `restrict {groups.name}`, the factor of a non-linear part is negative"
        self.frame.require(
            factors >= 0, groups.rows, [shape.share.inside, shape.share.outside], message, "Use 0 or more."
        )
        slopes, offsets, ceilings = groups.known(shape.slope), groups.known(shape.offset), groups.common(shape.high)

        def curve(value: mpq) -> mpq:
            return abs(value) if phi == Phi.ABS else value * value if phi == Phi.SQUARE else mpq(value != 0)

        for members in groups.members:
            moving = {int(groups.units[at]): at for at in members if slopes[at]}
            fixed = sum(factors[at] * curve(offsets[at]) for at in members if not slopes[at])
            coefficients = {unit: factors[at] * curve(slopes[at]) for unit, at in moving.items()}
            centres = {unit: -offsets[at] / slopes[at] for unit, at in moving.items()}
            yield Row(phi, coefficients, None, ceilings[members[0]] - fixed, centres)

    def _chain(self, shape: Ordering | Smoothness, groups: _Groups) -> Iterator[Row]:
        """Rows between neighbours imply those between every two units."""
        values = groups.known(shape.by) * (1 if isinstance(shape, Smoothness) or shape.increasing else -1)
        for members in groups.members:
            ranked = sorted(zip(values[members], groups.units[members].tolist(), strict=True))
            if isinstance(shape, Smoothness):
                rate = mpq(Fraction(shape.rate))
                for (below, first), (above, second) in pairwise(ranked):
                    yield Row(
                        Phi.LINEAR,
                        {first: _ONE, second: -_ONE},
                        rate * (below - above),
                        rate * (above - below),
                        give=above - below,
                    )
                continue
            levels = [[unit for _, unit in tied] for _, tied in groupby(ranked, key=lambda entry: entry[0])]
            for lower, upper in pairwise(levels):
                if min(len(lower), len(upper)) == 1:
                    yield from (_no_more(first, second) for first in lower for second in upper)
                else:
                    # One threshold between two levels of ties, in place of a row for every pair.
                    threshold = self._helper()
                    yield from (_no_more(unit, threshold) for unit in lower)
                    yield from (_no_more(threshold, unit)._replace(give=_ZERO) for unit in upper)


def _no_more(first: int, second: int) -> Row:
    return Row(Phi.LINEAR, {first: _ONE, second: -_ONE}, None, _ZERO)
