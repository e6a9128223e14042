"""Solve a sparse square system, and its transpose, in rationals."""

from heapq import heapify, heappop, heappush

from gmpy2 import mpq

Sparse = dict[int, mpq]


class Singular(Exception):
    pass


class Factors:
    """Gaussian elimination that takes the shortest row first, which leaves the matrices of restrictions sparse."""

    def __init__(self, rows: dict[int, Sparse]) -> None:
        holders: dict[int, set[int]] = {}
        for name, row in rows.items():
            for column in row:
                holders.setdefault(column, set()).add(name)
        self._steps: list[tuple[int, int, mpq, Sparse, list[tuple[int, mpq]]]] = []
        queue = [(len(row), name) for name, row in rows.items()]
        heapify(queue)
        while queue:
            length, name = heappop(queue)
            if name not in rows or len(rows[name]) != length:
                continue
            if not (row := rows.pop(name)):
                raise Singular
            for column in row:
                holders[column].discard(name)
            if length > 1:
                column = min(row, key=lambda candidate: len(holders[candidate]))
            pivot, cleared = row.pop(column), []
            for other in holders.pop(column):
                target = rows[other]
                factor = target.pop(column) / pivot
                cleared.append((other, factor))
                for shared, value in row.items():
                    if entry := target.get(shared, 0) - factor * value:
                        target[shared] = entry
                        holders[shared].add(other)
                    else:
                        del target[shared]
                        holders[shared].discard(other)
                heappush(queue, (len(target), other))
            self._steps.append((name, column, pivot, row, cleared))

    def solve(self, by_row: list[mpq], by_column: list[mpq]) -> None:
        """Fill in `by_column` so that the matrix takes it to `by_row`, which is used up."""
        for name, _, _, _, cleared in self._steps:
            if value := by_row[name]:
                for other, factor in cleared:
                    by_row[other] -= factor * value
        for name, column, pivot, row, _ in reversed(self._steps):
            value = by_row[name]
            for later, entry in row.items():
                value -= entry * by_column[later]
            by_column[column] = value / pivot

    def solve_transposed(self, by_column: list[mpq], by_row: list[mpq]) -> None:
        """The same for the transpose."""
        for name, column, pivot, row, _ in self._steps:
            by_row[name] = value = by_column[column] / pivot
            for later, entry in row.items():
                by_column[later] -= entry * value
        for name, _, _, _, cleared in reversed(self._steps):
            for other, factor in cleared:
                by_row[name] -= factor * by_row[other]
