"""The finding for one subgroup, or for the whole cohort: its estimate, its drift, and its warnings."""

import datetime
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Literal, cast

import numpy as np
import polars as pl
from msgspec.structs import replace

from prespec_compiler.diagnostics import PrespecError, counted
from prespec_compiler.plan import Measure
from prespec_compiler.terms import LABEL, Column
from prespec_runtime.distributions import normal_above
from prespec_runtime.estimability import not_estimable, sweep
from prespec_runtime.job import Part, in_part
from prespec_runtime.lots import fingerprints, lots
from prespec_runtime.measure import alarm, drift, estimator, refresh
from prespec_runtime.measure.ageing import ageing, date_after
from prespec_runtime.measure.ages import epsilon_at, one_period, with_age
from prespec_runtime.measure.allowance import allowance
from prespec_runtime.measure.asking import Asking, attempted, together
from prespec_runtime.measure.corpus import FEW_VALUES, Corpus
from prespec_runtime.measure.equation import MACHINE_ONLY, Equation, Shares, Unsolvable
from prespec_runtime.measure.questions import OutcomeRanges
from prespec_runtime.measure.surveys import Surveys
from prespec_runtime.measure.unlabelled import greatest_slope
from prespec_runtime.results.finding import Estimate, Interval
from prespec_runtime.results.measure import Agreement, DriftBound, Leakage, MeasureFinding, Monitor, Rescaling
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.table import EPOCH

_FEW_LABELS = 10


class Measurement:
    def __init__(self, call: Measure, frame: Frame, surveys: Surveys, part: Part, seed: int) -> None:
        self.call, self.frame, self.surveys, self.part, self.seed = call, frame, surveys, part, seed
        self.alpha, self.size = part.alpha, float(Fraction(call.drift.size))
        self.subject = surveys.subject(part.level)
        self.audit, self.corpus = self.subject.audit, self.subject.audit.rows
        self.found = MeasureFinding(
            grade="asymptotic", half_width=0, estimand="", lower=0, upper=0, labels=len(self.corpus.audited)
        )

    def finding(self) -> Asking[None]:
        with in_part(self.call, self.part):
            if self.call.drift.kind == "unrestricted":
                yield from attempted(self._estimate(), PrespecError)
                yield from self._identify()
            else:
                self._allow_for_drift((yield from self._estimate()))
        call, found = self.call, self.found
        found.half_width = (found.upper - found.lower) / 2
        if call.cutoff:
            self._look_for_leakage(call.cutoff[0])
        if call.monitor:
            self._monitor(*call.monitor)

    def _estimate(self) -> Asking[estimator.Measured]:
        self._require_enough_labels()
        as_given, on_human_scale = Equation(self.audit), estimator.on_human_scale(self.audit)
        steps = [
            estimator.measuring(on_human_scale, self.alpha),
            estimator.simpler(on_human_scale, Shares.tuned(0), self.alpha),
            estimator.simpler(as_given, Shares.tuned(1), self.alpha),
            estimator.simpler(as_given, MACHINE_ONLY, self.alpha),
            self._outcome_is_constant(),
        ]
        try:
            measured, labels_only, untuned, machine_only, is_constant = yield from together(steps)
        except Unsolvable as error:
            raise self._unsolvable(error.cluster) from None

        found, interval = self.found, measured.interval
        found.estimate, found.se, found.df = interval.estimate, interval.se, measured.df
        found.lower, found.upper = interval.lower, interval.upper
        found.at_audit = Interval(interval.lower, interval.upper)
        found.tuning = measured.tuning
        if line := on_human_scale.calibration:
            found.calibration = Rescaling(line.intercept, line.slope)

        found.labels_only, found.untuned, found.machine_only = labels_only, untuned, machine_only
        found.agreement = _agreement(self.corpus)
        found.labels_worth = self._labels_worth(interval, labels_only)
        found.warnings += self._warnings(is_constant)
        return cast(estimator.Measured, measured)

    def _require_enough_labels(self) -> None:
        corpus = self.corpus
        if estimator.degrees_of_freedom(corpus) < 1:
            message = f"too few labels: {len(corpus.audited):,}, for {counted(len(corpus.columns), 'coefficient')}"
            message += ", or too few audited clusters" * (corpus.cluster is not None)
            raise not_estimable(message, "Audit more rows.")
        if corpus.label_is_outcome and not np.ptp(corpus.label_ends):
            raise not_estimable(
                f"all {len(corpus.audited):,} human labels are the same, and their range is not declared",
                "Declare the label as `number in [LOW, HIGH]`, or audit more rows.",
                "Nothing shows how far from them another label could be.",
            )

    def _labels_worth(self, interval: Estimate, labels_only: Estimate | None) -> float | None:
        """The further labels with which the human labels alone would be as precise."""
        if labels_only is None or not interval.se:
            return None
        labels = self.found.labels
        saved = max(0.0, (labels_only.se / interval.se) ** 2 - 1)
        return float(min(self.audit.size - labels, labels * saved))

    def _warnings(self, outcome_is_constant: bool) -> Iterator[str]:
        corpus, labels = self.corpus, self.found.labels
        if corpus.is_binary and (rare := int(min(corpus.human.sum(), (1 - corpus.human).sum()))) < _FEW_LABELS:
            yield f"One class has only {counted(rare, 'human label')}, so the interval is fragile."
        if labels < refresh.FEWEST_LABELS:
            yield f"The interval was tested from {refresh.FEWEST_LABELS} labels up, and there are {labels}."
        if outcome_is_constant:
            yield (
                f"The outcome is constant within each {self.call.cluster}. This is the slope across rows, "
                "which is much smaller than the slope on a cluster's mean label."
            )

    def _outcome_is_constant(self) -> Asking[bool]:
        """Within each cluster."""
        if self.corpus.cluster is None or self.call.outcome == LABEL:
            return False
        ((least, greatest),) = yield [OutcomeRanges()]
        return bool((least == greatest).all())

    def _unsolvable(self, cluster: int | None) -> PrespecError:
        corpus, message = self.corpus, "the design matrix is not positive definite"
        if cluster is not None:
            if self.call.cluster:
                value = self.surveys.clusters.gather(self.subject.layout.clusters[[cluster]])
                name = self.frame.spell(Column(self.call.cluster), value)[0]
            else:
                name = self.subject.audited["name"][cluster]
            reason = f"A coefficient rests on `{name}` alone, which cannot show its own error."
            return not_estimable(
                f"{message} without `{name}`", "Audit more rows of the rare kind, or drop a control.", reason
            )
        rows = corpus.audited_rows()
        rows[1:] -= rows[1:].mean(axis=1, keepdims=True)
        if not (independent := sweep(rows @ rows.T)[0][1:-1]).all():
            reason = (
                f"On the audited rows, `{corpus.names[independent.argmin()]}` is constant, or follows from the others."
            )
            return not_estimable(message, "Drop a control, or audit more rows.", reason)
        reason = (
            "The regressors separate the outcome's two values."
            if corpus.logistic
            else "The raters' noise outweighs the label's variance."
        )
        return not_estimable(message, "Drop a control, or audit more rows.", reason)

    def _allow_for_drift(self, measured: estimator.Measured) -> None:
        drift, found, mean_age = self.call.drift, self.found, self.subject.mean_age
        try:
            allowed = allowance(drift, mean_age or 0.0, measured, self.subject.variables, self.seed)
        except Unsolvable:
            raise self._unsolvable(None) from None
        if allowed is None:
            return

        found.drift = replace(allowed.bound, mean_age=mean_age)
        lower, upper = found.lower - allowed.errors[0], found.upper + allowed.errors[1]
        if drift.rate and allowed.by_epsilon:
            self._plan(measured, allowed.by_epsilon, float(Fraction(drift.rate)), noise=(upper - lower) / 2)

        least, greatest = self.corpus.possible_values
        found.lower = max(least, lower + allowed.bound.lower)
        found.upper = min(greatest, upper + allowed.bound.upper)
        if math.isinf(found.upper):
            found.warnings.append(
                "There is no finite bound: so much drift could take away all the variation in a regressor."
            )
        if drift.rate and mean_age is None:
            found.assumptions = (one_period(str(drift.period)),)

    def _plan(self, measured: estimator.Measured, bounds: drift.TotalVariation, rate: float, noise: float) -> None:
        """The ageing of this audit, and the plan for later ones whose labels are as old on average."""
        call, found, period = self.call, self.found, str(self.call.drift.period)
        target = float(Fraction(call.target)) if call.target else None
        accrued = rate * (self.subject.mean_age or 0.0)
        bound = with_age(accrued, bounds.by_sorting)

        found.ageing = ageing(lambda epsilon: noise + bound(epsilon), rate, period, self.size / rate, target)
        if (clock := self.surveys.clock) and (periods := found.ageing.lapses_after) is not None:
            found.ageing = replace(found.ageing, lapses_on=date_after(periods, self.surveys.latest, clock))

        if call.costs and target:
            per_label, per_audit = (float(Fraction(cost)) for cost in call.costs)
            problem = refresh.Refresh(
                target,
                normal_above(self.alpha / 2),
                rate,
                per_label,
                per_audit,
                *measured.label_variances(),
                self.audit.size,
                bound,
                measured.expected_half_width(self.alpha),
            )
            norm_bound = with_age(accrued, bounds.by_norms)
            found.audit_plan = refresh.audit_plan(problem, period, bounds.norm_constants[0], norm_bound)

    def _identify(self) -> Asking[None]:
        try:
            extreme = yield from greatest_slope(self.audit, self.size, self._label_range())
        except Unsolvable:
            raise not_estimable(
                "the design matrix is not positive definite", "Drop a control that the others explain."
            ) from None
        found = self.found
        method: Literal["closed form", "convex programme"] = (
            "closed form" if extreme.is_closed_form else "convex programme"
        )
        found.upper = extreme.slope + normal_above(self.alpha / 2) * extreme.se
        found.lower, found.drift = -found.upper, DriftBound("unrestricted", method, -extreme.slope, extreme.slope)
        # An old audit's estimate says nothing of the value that this interval is for.
        found.estimate = found.se = found.df = None

    def _label_range(self) -> float | None:
        ends = self.corpus.declared_range
        return ends[1] - ends[0] if ends else None

    def _look_for_leakage(self, cutoff: str) -> None:
        early = int((self.subject.audited["cutoff"] <= (datetime.date.fromisoformat(cutoff) - EPOCH).days).sum())
        self.found.leakage = Leakage(cutoff, early)
        if early:
            self.found.warnings.append(
                f"Possible leakage: {early:,} of the {counted(self.found.labels, 'audited document')} are no later than the "
                f"model's cutoff, {cutoff}. If it was trained on them, or on their labels, it may do worse on new ones."
            )

    def _monitor(self, column: str, baseline: int) -> None:
        corpus, found, kind = self.corpus, self.found, self.call.drift.kind
        names, times = self.subject.audited["name"], self.subject.audited["monitor"]
        order = np.lexsort([lots(fingerprints(names), self.seed, 2), times])
        if corpus.cluster is not None:  # The bets need independent labels.
            order = order[np.sort(np.unique(corpus.cluster[corpus.audited][order], return_index=True)[1])]
        if len(order) <= baseline:
            found.monitor = Monitor(baseline, 0, None, None, 2 / self.alpha, False, None)
            return
        gaps = np.minimum(
            np.abs(corpus.human - corpus.columns[corpus.label][corpus.audited]) / (self._label_range() or 1), 1
        )
        watched = alarm.watch(
            gaps[order],
            baseline,
            self.alpha,
            added=self._drift_during_audit(),
            factor=self.size**2 if kind == "ratio" else 1,
        )
        when = None
        if watched.alarm_at is not None:
            when = self.frame.spell(Column(column), pl.Series(times[order[[watched.alarm_at]]].tolist()))[0]
            found.warnings.append(
                f"Drift alarm at {column} {when}: the model disagrees with people more than its baseline and the declared "
                "drift allow. Audit again, and estimate from the labels after that."
            )
        found.monitor = Monitor(
            baseline, len(order) - baseline, watched.limit, watched.evidence, 2 / self.alpha, when is not None, when
        )

    def _drift_during_audit(self) -> float:
        """What the declared drift may add to the mean disagreement, between the first audited row and the last."""
        subject, epsilon = self.subject, self.size
        if self.call.drift.kind != "tv":
            return 0.0
        if clock := self.surveys.clock:
            periods = float(np.ptp(subject.audited["time"])) / clock.period_length
            epsilon = epsilon_at(self.call.drift, periods)
        return alarm.among_audited(epsilon, subject.favour, subject.expected_labels)


def _agreement(corpus: Corpus) -> Agreement:
    both = np.array([corpus.columns[corpus.label][corpus.audited], corpus.human])
    few = all(len(np.unique(labels)) <= FEW_VALUES for labels in both)
    pairs, counts = np.unique(both.T if few else both.T[:0], axis=0, return_counts=True)
    correlation = float(np.corrcoef(both)[0, 1]) if np.ptp(both, axis=1).all() else None
    return Agreement(
        float((both[0] == both[1]).mean()),
        correlation,
        [(*pair, count) for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)],
    )
