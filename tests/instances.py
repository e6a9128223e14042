"""Small random studies under restrictions, each written twice: in the language, and as plain inequalities."""

import random
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import combinations, permutations, product

from studies import block, csv_text, write_study

FAMILIES = ["mean", "equal_means", "row", "cap", "ordering", "smooth", "budget", "count", "ellipsoid"]
DATA = block(
    'data d from "d.csv"', "key id", "frozen a, b, w, x, s, c: number", "frozen g: category", "low, high: number"
)


@dataclass
class Instance:
    """The restrictions are built round a hidden point, so that they can be met."""

    columns: dict
    lines: list = field(default_factory=list)
    rows: list = field(default_factory=list)
    """(coefficients, limit), for coefficients · tau ≤ limit."""
    deviating: int | None = None
    ellipsoid: Fraction | None = None

    @property
    def units(self):
        return range(len(self.columns["a"]))

    def risk(self, model, effects):
        weights = self.columns["w"]
        return sum(w * (f - t) ** 2 for w, f, t in zip(weights, self.columns[model], effects, strict=True)) / sum(
            weights
        )

    def write(self, folder, *extra):
        cells = {
            name: [decimal(cell) if isinstance(cell, Fraction) else cell for cell in cells]
            for name, cells in self.columns.items()
        }
        restrictions = (f"restrict r{at}: {line}" for at, line in enumerate(self.lines))
        analysis = block("compare x on k", "forecast a, b", "box [low, high]", *restrictions, *extra)
        return write_study(folder, DATA + block("cohort k from d", "weights w") + analysis, d=csv_text(**cells))

    def convex_pieces(self):
        """Lists of inequalities, box included, whose union is the feasible set without the ellipsoid."""
        low, high, centre = (self.columns[name] for name in ("low", "high", "c"))
        for free in combinations(self.units, len(self.units) if self.deviating is None else self.deviating):
            ends = [
                (low[j], high[j]) if j in free else (max(low[j], centre[j]), min(high[j], centre[j]))
                for j in self.units
            ]
            unit = [[int(i == j) for i in self.units] for j in self.units]
            yield self.rows + [
                row for j in self.units for row in ((unit[j], ends[j][1]), ([-v for v in unit[j]], -ends[j][0]))
            ]

    def vertices(self):
        for rows in self.convex_pieces():
            for chosen in combinations(rows, len(self.units)):
                point = solve([[*map(Fraction, left), right] for left, right in chosen])
                if point and all(dot(left, point) <= right for left, right in rows):
                    yield point


def decimal(value):
    return f"{Decimal(value.numerator) / value.denominator:f}"


def dot(first, second):
    return sum(a * b for a, b in zip(first, second, strict=True))


def solve(matrix):
    for column in range(len(matrix)):
        pivot = next((at for at in range(column, len(matrix)) if matrix[at][column]), None)
        if pivot is None:
            return None
        matrix[column], matrix[pivot] = matrix[pivot], matrix[column]
        top = [value / matrix[column][column] for value in matrix[column]]
        matrix = [
            top if at == column else [v - row[column] * t for v, t in zip(row, top, strict=True)]
            for at, row in enumerate(matrix)
        ]
    return [row[-1] for row in matrix]


def draw(seed, families, units=3, scale=1):
    rng, scale = random.Random(seed), Fraction(scale)

    def tenths(low, high):
        return Fraction(rng.randint(low, high), 10) * scale

    hidden = [tenths(-10, 10) for _ in range(units)]
    x = [
        sorted(hidden).index(value) // rng.choice([1, 1, 2]) if "ordering" in families else rng.randint(0, 3)
        for value in hidden
    ]
    if "ordering" in families:
        hidden = [sorted(hidden)[rank] for rank in map(sorted(range(units), key=x.__getitem__).index, range(units))]
    columns = {
        "id": [f"u{j}" for j in range(units)],
        "g": [rng.choice("pq") for _ in hidden],
        "x": x,
        "w": [rng.randint(1, 9), *(rng.choice([0, 1, 2, 7]) for _ in hidden[1:])],
        "s": [Fraction(rng.choice([1, 2, 4, 5]), 2) for _ in hidden],
        "a": [tenths(-30, 30) for _ in hidden],
        "b": [tenths(-30, 30) for _ in hidden],
        "c": [value + (tenths(-25, 25) if j == 0 or "count" not in families else 0) for j, value in enumerate(hidden)],
        "low": [value - tenths(0, 20) for value in hidden],
        "high": [value + tenths(0, 20) for value in hidden],
    }
    made = Instance(columns)
    for family in families:
        _restrict(made, family, hidden, rng, tenths)
    return made


def _restrict(made, family, hidden, rng, tenths):
    w, x, s, c = (made.columns[name] for name in "wxsc")
    units, say, rows = made.units, made.lines.append, made.rows

    def difference(i, j):
        return [(k == i) - (k == j) for k in units]

    if family == "mean":
        centre = Fraction(round(dot(w, hidden) / sum(w) / tenths(1, 1))) * tenths(1, 1)
        low, high = centre - tenths(1, 3), centre + tenths(1, 3)
        say(f"mean(tau) in [{decimal(low)}, {decimal(high)}]")
        rows += [(w, high * sum(w)), ([-v for v in w], -low * sum(w))]
    elif family == "equal_means":
        for level in sorted(set(made.columns["g"])):
            inside = [s[j] * (made.columns["g"][j] == level) for j in units]
            say(f'sum(s * tau) == {decimal(dot(inside, hidden))} where g == "{level}"')
            rows += [(inside, dot(inside, hidden)), ([-v for v in inside], -dot(inside, hidden))]
    elif family == "row":
        left = [3 - Fraction(1, 2) * (j == 0) if j == 0 else -Fraction(1, 2) - 2 * (j == 1) for j in units]
        limit = dot(left, hidden) + tenths(0, 5)
        say(f'3 * tau["u0"] - sum(tau) / 2 <= {decimal(limit)} + tau["u1"] * 2')
        rows.append((left, limit))
    elif family == "cap":
        limit = max(value * (k + 1) for value, k in zip(hidden, x, strict=True))
        say(f"{decimal(limit)} >= (x + 1) * tau")
        rows += [([(x[j] + 1) * (k == j) for k in units], limit) for j in units]
    elif family == "ordering":
        say(rng.choice(["tau increasing in x", "tau decreasing in -x"]))
        rows += [(difference(i, j), 0) for i, j in permutations(units, 2) if x[i] < x[j]]
    elif family == "smooth":
        spot = [x[j] + s[j] / 8 + Fraction(made.columns["w"][j], 100) for j in units]
        if len(set(spot)) < len(spot):
            return
        rate = tenths(1, 1) * (
            1
            + max(abs((hidden[i] - hidden[j]) / (spot[i] - spot[j])) for i, j in combinations(units, 2)) // tenths(1, 1)
        )
        say(f"tau smooth in x + s / 8 + w / 100 by {decimal(rate)}")
        rows += [(difference(i, j), rate * abs(spot[i] - spot[j])) for i, j in permutations(units, 2)]
    elif family == "budget":
        limit = sum(s[j] * abs(hidden[j] - c[j]) for j in units) + tenths(0, 10)
        say(f"sum(s * abs(tau - c)) <= {decimal(limit)}")
        for signs in product([-1, 1], repeat=len(units)):
            left = [sign * s[j] for j, sign in enumerate(signs)]
            rows.append((left, limit + dot(left, c)))
    elif family == "count":
        made.deviating = rng.randint(1, len(units) - 1)
        say(f"count(tau != c) <= {made.deviating}.5")
    else:
        made.ellipsoid = sum(((hidden[j] - c[j]) / s[j]) ** 2 for j in units) + tenths(1, 9) ** 2
        say(f"sum(((tau - c) / s)^2) <= {decimal(made.ellipsoid)}")
