"""Whether the declared probabilities could have produced the audit: in all, and in a few bands of the rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from prespec_compiler.diagnostics import Code, counted, refusal
from prespec_runtime.arrays import Floats
from prespec_runtime.measure.asking import Asking
from prespec_runtime.measure.questions import Chunk, Question

_IMPOSSIBLE = 1e-6
BANDS = 4


@dataclass(frozen=True)
class Bands(Question):
    """All the rows; those between each two `cuts` of the probability; and those whose model label is above `middle`.

    For each: the expected labels, their variance, the range of the probabilities, and each cluster's deviation and rows.
    """

    cuts: Floats
    middle: float

    def members(self, chance: Floats, machine: Floats) -> list[Floats]:
        """1 on each band's rows, and 0 on the others."""
        bands = np.searchsorted(self.cuts, chance) == np.arange(len(self.cuts) + 1)[:, None] if len(self.cuts) else []
        return [np.ones(len(chance)), *(band.astype(np.float64) for band in (*bands, machine > self.middle))]

    def on(self, chunk: Chunk) -> list[tuple[Any, ...]]:
        chance, found = chunk.chance, []
        variances = chance * (1 - chance)
        for inside in self.members(chance, chunk.machine):
            ends = (np.maximum(chance, 1 - inside).min(), (chance * inside).max()) if len(self.cuts) else (0, 0)
            rows = inside * chunk.counts
            deviations = inside if chunk.cluster is None else np.sqrt(variances) * inside
            found.append(
                (*ends, chance @ rows, variances @ rows, chunk.by_cluster(deviations), chunk.by_cluster(inside))
            )
        return found

    def merged(self, first: Any, second: Any) -> list[tuple[Any, ...]]:
        return [
            (min(one[0], other[0]), max(one[1], other[1]), *Question.merged(self, one[2:], other[2:]))
            for one, other in zip(first, second, strict=True)
        ]


def require_plausible(bands: Bands, chance: Floats, machine: Floats, place: str) -> Asking[None]:
    """`chance` and `machine` are those of the audited rows."""
    (totals,) = yield [bands]
    for at, (members, total) in enumerate(zip(bands.members(chance, machine), totals, strict=True)):
        least, greatest, expected, variance, deviations, sizes = total
        found = int(members.sum())
        if len(sizes):  # Whole clusters may have been drawn together.
            variance = deviations @ deviations
        if _tail(abs(found - expected), variance, sizes.max(initial=1)) < _IMPOSSIBLE:
            among = f", among the rows with a probability from {least:.3g} to {greatest:.3g}" * (at > 0)
            if at == len(totals) - 1:
                among = f", among the rows whose model label is above {bands.middle:.3g}"
            raise refusal(
                Code.VALUE,
                f"the audit probabilities cannot have produced {counted(found, 'label')}{among}",
                "Give the probabilities with which the rows were really drawn, and label every row that was.",
                place=place,
                reason=f"They lead to {expected:,.1f} on average.",
            )


def _tail(gap: float, variance: float, largest: float) -> float:
    """Bernstein's bound on the chance of so large a gap."""
    return 2 * math.exp(-(gap**2) / (2 * (variance + largest * gap / 3))) if gap > 1e-6 else 1.0
