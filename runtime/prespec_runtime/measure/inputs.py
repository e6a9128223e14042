"""From a `measure` call and its rows to a corpus, and to the declared support of each variable."""

import numpy as np

from prespec_compiler.diagnostics import Code, counted, refusal
from prespec_compiler.plan import Measure, Support
from prespec_compiler.terms import LABEL, Column, Term, show
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.estimability import not_estimable
from prespec_runtime.measure import audit
from prespec_runtime.measure.corpus import Corpus
from prespec_runtime.measure.law import Variable
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, Selection

MAX_COLUMNS = 300


def needs(call: Measure, frame: Frame) -> list[Need]:
    return [
        Need("machine", call.machine),
        *(Need("estimate", term) for term in _terms(call, frame) if term != LABEL),
        *([Need("audit", call.probability)] if call.probability else []),
        *([Need("cluster", Column(call.cluster))] if call.cluster else []),
    ]


def _terms(call: Measure, frame: Frame) -> list[Term]:
    return [*frame.spelt_out(call.controls), *filter(None, [call.regressor]), call.outcome]


class Inputs:
    def __init__(self, call: Measure, selection: Selection) -> None:
        self.call, self.selection, frame = call, selection, selection.frame
        self.labels = audit.labels_of(call, selection)
        self.cluster = selection.factor(Column(call.cluster)) if call.cluster else None
        codes, idle = (
            self.cluster.codes if self.cluster else None,
            call.drift.kind == "unrestricted" and not len(self.labels.audited),
        )
        self.probability = (
            np.ones(len(selection.rows)) if idle else audit.probabilities(call, selection, self.labels.audited, codes)
        )
        self.supports = {term: support for support in call.supports for term in frame.spelt_out([support.of])}
        self.terms = _terms(call, frame)
        if call.logistic:
            self._require_shares()

    def corpus(self, members: Indices | slice) -> tuple[Corpus, list[Variable], Indices]:
        """With the variables' supports, as far as they are declared, and each row's position in the selection."""
        selection, call = self.selection, self.call
        rows = np.arange(len(selection.rows))[members]
        rows = rows if selection.weights.all() else rows[selection.weights[rows] > 0]
        audited = (
            np.intersect1d(rows, self.labels.audited, assume_unique=True)
            if len(rows) < len(selection.rows)
            else self.labels.audited
        )
        columns: list[Floats] = []
        names, variables, label = [], [], 0
        for term in self.terms:
            label, support = len(columns) if term == LABEL else label, self.supports.get(term)
            if term != LABEL and selection.frame.type_of(term) == "category":
                factor = selection.factor(term)
                levels = list(support.levels if support and support.levels else factor.among(rows).levels)
                self._require_audited(show(term), levels, set(factor.levels[factor.codes[audited]]), len(audited))
                self._limit(len(columns) + len(levels))
                columns += [(factor.levels == level)[factor.codes].astype(np.float64) for level in levels[1:]]
                names += [f"{show(term)} == {level}" for level in levels[1:]]
                variables += [Variable(np.eye(len(levels))[:, 1:])] * (len(levels) > 1)
                continue
            columns.append(values := selection.numbers(call.machine if term == LABEL else term))
            names.append(show(term))
            if (
                term not in (LABEL, call.outcome)
                and np.isin(values[audited], (0, 1)).all()
                and np.isin(values[rows], (0, 1)).all()
            ):
                self._require_audited(
                    show(term),
                    [f"{value:g}" for value in np.unique(values[rows])],
                    {f"{value:g}" for value in np.unique(values[audited])},
                    len(audited),
                )
            variables += [_variable(support)] if support else []
        self._limit(len(columns))
        cluster = self.cluster.codes if self.cluster else None
        labels = self.labels
        whole = Corpus(
            columns,
            names,
            label,
            labels.audited,
            labels.values,
            self.probability,
            selection.weights,
            call.logistic,
            cluster,
            labels.rater_noise,
        )
        return whole.among(members), variables, rows

    def _require_audited(self, name: str, levels: list[str], audited: set[str], labels: int) -> None:
        for level in (level for level in levels if level not in audited and labels):
            raise not_estimable(
                f"the level `{level}` of `{name}` has no audited row",
                "Audit some of its rows, or merge it with another level.",
                f"None of the {counted(labels, 'label')} shows how the model errs there.",
            )

    def _require_shares(self) -> None:
        call, selection = self.call, self.selection
        message, remedy = "a logistic outcome must be from 0 to 1", "Use a flag, a condition or a share."
        outcome = call.machine if call.outcome == LABEL else call.outcome
        selection.require(np.abs(selection.numbers(outcome) - 0.5) <= 0.5, [outcome], message, remedy)
        if call.outcome == LABEL:
            selection.frame.require(
                np.abs(self.labels.values - 0.5) <= 0.5,
                selection.rows[self.labels.audited],
                [*call.raters],
                message,
                remedy,
            )

    @staticmethod
    def _limit(columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise refusal(
                Code.LIMIT, f"the controls make more than {MAX_COLUMNS} columns", "Use fewer controls or levels."
            )


def _variable(support: Support) -> Variable:
    return Variable(np.array([[float(end)] for end in support.ends or ()]), continuous=not support.two_valued)
