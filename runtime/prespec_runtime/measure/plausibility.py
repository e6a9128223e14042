"""Whether the declared probabilities could have produced the audit: in all, in bands of the rows, and in each stratum."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prespec_compiler.diagnostics import Code, PrespecError, counted, refusal
from prespec_compiler.terms import show
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.measure.asking import Asking
from prespec_runtime.measure.questions import Chunk, Question
from prespec_runtime.measure.strata import Stratifier
from prespec_runtime.tables.frame import Frame

_IMPOSSIBLE = 1e-6
BANDS = 4
_TRUE_PROBABILITIES = "Give the probabilities with which the rows were really drawn, and label every row that was."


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
        tails = np.minimum(
            _tail(np.abs(labels - expected), together * variance, together),
            _poisson_tail(labels / together, expected / together),
        )

        unlikely = totals.with_columns(expected=expected, tail=tails).filter(pl.col("tail") < _IMPOSSIBLE / levels)
        if stratifier.is_only_time and totals["level"].null_count():
            # Filling in the audited rows' times moves labels from the blank level to the others.
            unlikely = unlikely.drop_nulls("level").filter(pl.col("labels") < pl.col("expected"))
        if unlikely.is_empty() or _records_the_audit(stratifier, totals):
            continue

        worst = unlikely.sort("tail", "level").head(1)
        among = f", among the {counted(worst['rows'].item(), 'row')} where {_condition(stratifier, worst, frame)}"
        remedy = _TRUE_PROBABILITIES
        if not stratifier.is_used and (unlikely["labels"] == unlikely["rows"]).any():
            remedy += f" If `{show(stratifier.term)}` only records the audit, leave it out of the `data` block."
        raise _implausible(worst["labels"].item(), worst["expected"].item(), among, place, remedy)


def _records_the_audit(stratifier: Stratifier, totals: pl.DataFrame) -> bool:
    """Whether a column that the analysis does not use only marks the audited rows, or was filled in on them alone.

    A level that is audited in full is not enough, for so is a stratum of which every row was taken.
    """
    if stratifier.is_used:
        return False
    unaudited = totals.filter(pl.col("labels") < pl.col("rows"))
    if unaudited.height != 1:
        return False
    is_mark = unaudited["labels"].item() == 0
    is_blank_elsewhere = unaudited["level"].item() is None and not stratifier.is_frozen
    return bool(is_mark or is_blank_elsewhere)


def _condition(stratifier: Stratifier, row: pl.DataFrame, frame: Frame) -> str:
    level, name = row["level"], show(stratifier.term)
    if level.null_count():
        return f"`{name}` is blank"
    if level.dtype == pl.Date:
        return f"`{name}` is in {level.item():%Y-%m}"
    return f"`{name}` is `{frame.spell(stratifier.term, level)[0]}`"


def _implausible(
    labels: int, expected: float, among: str, place: str, remedy: str = _TRUE_PROBABILITIES
) -> PrespecError:
    return refusal(
        Code.VALUE,
        f"the audit probabilities cannot have produced {counted(labels, 'label')}{among}",
        remedy,
        place=place,
        reason=f"They lead to {expected:,.1f} on average.",
    )


def _tail(gap: Floats, variance: Floats, largest: float) -> Floats:
    """Bernstein's bound on the chance of so large a gap."""
    spread = 2 * (variance + largest * gap / 3)
    tail: Floats = 2 * np.exp(-(gap**2) / np.maximum(spread, 1e-6))
    return tail


def _poisson_tail(count: Floats, expected: Floats) -> Floats:
    """Chernoff's bound on the chance of so extreme a count, which is the sharper where a level has few labels."""
    expected = np.maximum(expected, np.finfo(float).tiny)
    log_ratio = np.log(np.where(count > 0, count, expected)) - np.log(expected)
    tail: Floats = 2 * np.exp(count - expected - count * log_ratio)
    return tail
