"""Whether the declared probabilities could have produced the audit: in all, in bands of the rows, and in each stratum."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, counted, refusal
from prespec_compiler.terms import Column
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.measure.asking import Asking
from prespec_runtime.measure.questions import Chunk, Question
from prespec_runtime.measure.strata import Stratifier
from prespec_runtime.tables.frame import Frame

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


class Draws(NamedTuple):
    """Of each audited row."""

    chance: Floats
    machine: Floats
    cluster: Indices | None


def require_plausible(bands: Bands, draws: Draws, place: str) -> Asking[float]:
    """Refuse a count of labels that is too far from the expected one. Returns the rows that may be drawn at once."""
    (totals,) = yield [bands]
    for at, (members, total) in enumerate(zip(bands.members(draws.chance, draws.machine), totals, strict=True)):
        least, greatest, expected, variance, deviations, sizes = total
        found = int(members.sum())
        if len(sizes):  # Whole clusters may have been drawn together.
            variance = deviations @ deviations
        if _tail(abs(found - expected), variance, sizes.max(initial=1)) < _IMPOSSIBLE:
            among = f", among the rows with a probability from {least:.3g} to {greatest:.3g}" * (at > 0)
            if at == len(totals) - 1:
                among = f", among the rows whose model label is above {bands.middle:.3g}"
            raise _implausible(found, expected, among, place)

    *_, cluster_sizes = totals[0]
    return _drawn_together(draws.cluster, cluster_sizes)


def _drawn_together(cluster: Indices | None, sizes: Floats) -> float:
    """The most rows that one draw can bring: the largest cluster, audited as fully as the audited clusters are."""
    if cluster is None or not len(cluster):
        return 1.0
    audited, labels = np.unique(cluster, return_counts=True)
    share = labels.sum() / sizes[audited].sum()
    return float(max(labels.max(), share * sizes.max()))


def require_even_strata(
    strata: dict[Stratifier, pl.DataFrame], scale: float, together: float, frame: Frame, place: str
) -> None:
    """Refuse the least likely count of labels in any level, with Bonferroni's allowance for the number of levels.

    The probabilities in the totals are to be multiplied by `scale`.
    """
    levels = sum(totals.height for totals in strata.values())
    for stratifier, totals in strata.items():
        expected = scale * totals["chance"].to_numpy()
        variance = np.maximum(expected - scale**2 * totals["squared_chance"].to_numpy(), 0)
        labels = totals["labels"].to_numpy()
        tails = _tail(np.abs(labels - expected), together * variance, together)

        unlikely = totals.with_columns(expected=expected, tail=tails).filter(pl.col("tail") < _IMPOSSIBLE / levels)
        if unlikely.is_empty() or _records_the_audit(stratifier, totals, unlikely):
            continue
        worst = unlikely.sort("tail", "level").head(1)
        among = f", among the {counted(worst['rows'].item(), 'row')} where {_condition(stratifier, worst, frame)}"
        raise _implausible(worst["labels"].item(), worst["expected"].item(), among, place)


def _records_the_audit(stratifier: Stratifier, totals: pl.DataFrame, unlikely: pl.DataFrame) -> bool:
    """Whether a column that the analysis does not use only marks the audited rows, or was filled in on them alone."""
    if stratifier.is_used:
        return False
    all_audited = pl.col("labels") == pl.col("rows")
    if totals.select((all_audited | (pl.col("labels") == 0)).all()).item():
        return True
    if stratifier.is_frozen:
        return False
    filled_in = totals.drop_nulls("level")
    return bool(filled_in.select(all_audited.all()).item() or unlikely.select(all_audited.any()).item())


def _condition(stratifier: Stratifier, row: pl.DataFrame, frame: Frame) -> str:
    level = row["level"]
    if level.null_count():
        return f"`{stratifier.column}` is blank"
    if level.dtype == pl.Date:
        return f"`{stratifier.column}` is in {level.item():%Y-%m}"
    return f"`{stratifier.column}` is `{frame.spell(Column(stratifier.column), level)[0]}`"


def _implausible(labels: int, expected: float, among: str, place: str) -> PrespecError:
    return refusal(
        Code.VALUE,
        f"the audit probabilities cannot have produced {counted(labels, 'label')}{among}",
        "Give the probabilities with which the rows were really drawn, and label every row that was.",
        place=place,
        reason=f"They lead to {expected:,.1f} on average.",
    )


def _tail(gap: Floats, variance: Floats, largest: float) -> Floats:
    """Bernstein's bound on the chance of so large a gap."""
    spread = 2 * (variance + largest * gap / 3)
    tail: Floats = 2 * np.exp(-(gap**2) / np.maximum(spread, 1e-6))
    return tail
