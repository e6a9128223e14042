"""The documents of a `measure` analysis, as arrays."""

from dataclasses import dataclass, replace

import numpy as np

from prespec_runtime.arrays import Floats, Indices


@dataclass(frozen=True)
class Corpus:
    """`columns` are the regressors, with the one of interest last, and then the outcome. A mean has only an outcome.

    The column at `label` holds the model's labels. `human` and `rater_noise` have an entry for each of the `audited` rows.
    """

    columns: list[Floats]
    names: list[str]
    label: int
    audited: Indices
    human: Floats
    probability: Floats
    weights: Floats
    logistic: bool = False
    cluster: Indices | None = None
    rater_noise: Floats | None = None
    """The variance of each mean rating, which its square overstates the square of the true label by."""

    def among(self, members: Indices | slice) -> "Corpus":
        """These rows, less those that weigh nothing."""
        if isinstance(members, slice) and self.weights.all():
            return self
        kept = np.zeros(len(self.weights), bool)
        kept[members] = True
        kept &= self.weights > 0
        own = kept[self.audited]
        return replace(
            self,
            columns=[column[kept] for column in self.columns],
            audited=(kept.cumsum() - 1)[self.audited[own]],
            human=self.human[own],
            probability=self.probability[kept],
            weights=self.weights[kept] / self.weights[kept].sum(),
            cluster=None if self.cluster is None else self.cluster[kept],
            rater_noise=None if self.rater_noise is None else self.rater_noise[own],
        )

    def audited_rows(self) -> Floats:
        """With the intercept first, and the human labels in place of the model's."""
        rows = np.array([np.ones(len(self.audited)), *(column[self.audited] for column in self.columns)])
        rows[self.label + 1] = self.human
        return rows

    @property
    def is_binary(self) -> bool:
        return self.rater_noise is None and bool(np.isin(self.human, (0, 1)).all())

    @property
    def audit_weights(self) -> Floats:
        return self.weights[self.audited] / self.probability[self.audited]
