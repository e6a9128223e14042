"""How the units' errors may depend on each other, and what that does to sums and sums of squares of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by


class Spectrum(NamedTuple):
    """Upper limits on the sum, the sum of squares and the greatest of the eigenvalues of diag(√ν) Σ diag(√ν)."""

    total: float
    squares: float
    largest: float

    @staticmethod
    def of(values: Floats) -> "Spectrum":
        return Spectrum(float(values.sum()), float(values @ values), float(values.max()))

    def copied(self, copies: float) -> "Spectrum":
        """For so many independent sets of the units, which share the weight."""
        return Spectrum(self.total, self.squares / copies, self.largest / copies)


class Dependence(Protocol):
    @property
    def jointly_gaussian(self) -> bool:
        """Whether Gaussian errors are then Gaussian together, and not only one at a time."""

    def variance(self, loadings: Floats) -> Floats:
        """For each row t of aσ, the variance, or the proxy, of Σ a ε."""

    def spectrum(self, scales: Floats) -> Spectrum:
        """For scales νσ²."""

    def whiten(self, loadings: Floats) -> Floats | None:
        """The loadings on independent standard errors, if the covariance is known in full."""

    def among(self, members: Indices | slice) -> "Dependence": ...


def _squares(rows: Floats) -> Floats:
    result: Floats = np.einsum("ij,ij->i", rows, rows)
    return result


class Independent:
    jointly_gaussian = True

    def variance(self, loadings: Floats) -> Floats:
        return _squares(loadings)

    def spectrum(self, scales: Floats) -> Spectrum:
        return Spectrum.of(scales)

    def whiten(self, loadings: Floats) -> Floats:
        return loadings

    def among(self, members: Indices | slice) -> Dependence:
        return self


@dataclass(frozen=True)
class Clusters:
    """V = Σ_g (Σ_{m∈g} |a|σ)², by Hölder's inequality. One cluster assumes nothing."""

    codes: Indices
    jointly_gaussian = False

    def variance(self, loadings: Floats) -> Floats:
        return _squares(np.array([sums_by(self.codes, np.abs(row)) for row in loadings]))

    def spectrum(self, scales: Floats) -> Spectrum:
        return Spectrum.of(sums_by(self.codes, scales))

    def whiten(self, loadings: Floats) -> None:
        return None

    def among(self, members: Indices | slice) -> Dependence:
        return Clusters(np.unique(self.codes[members], return_inverse=True)[1])


@dataclass(frozen=True)
class Shock:
    """V = (1−ρ)Σa²σ² + ρ(Σaσ)² is linear in ρ, so its greatest value is at 0 or at the limit."""

    limit: float
    copies: float = 1
    """How many sets of these units share the shock and the weight. Only planning asks for more than one."""
    jointly_gaussian = True

    def variance(self, loadings: Floats) -> Floats:
        alone = _squares(loadings) / self.copies
        together: Floats = loadings.sum(axis=1) ** 2
        return alone + self.limit * np.maximum(together - alone, 0)

    def spectrum(self, scales: Floats) -> Spectrum:
        (total, squares, largest), rho = Spectrum.of(scales).copied(self.copies), self.limit
        return Spectrum(total, (1 - rho**2) * squares + rho**2 * total**2, (1 - rho) * largest + rho * total)

    def whiten(self, loadings: Floats) -> None:
        return None

    def among(self, members: Indices | slice) -> Dependence:
        return self


@dataclass(frozen=True)
class Correlation:
    matrix: Floats
    jointly_gaussian = True

    @cached_property
    def _root(self) -> Floats:
        values, vectors = np.linalg.eigh(self.matrix)
        root: Floats = vectors * np.sqrt(np.maximum(values, 0))
        return root

    def variance(self, loadings: Floats) -> Floats:
        return _squares(loadings @ self._root)

    def spectrum(self, scales: Floats) -> Spectrum:
        return Spectrum.of(np.abs(np.linalg.eigvalsh(self.matrix * np.sqrt(np.outer(scales, scales)))))

    def whiten(self, loadings: Floats) -> Floats:
        return loadings @ self._root

    def among(self, members: Indices | slice) -> Dependence:
        return Correlation(self.matrix[members][:, members])


@dataclass(frozen=True)
class Copies:
    """So many independent sets of the units, which share the weight."""

    each: Dependence
    copies: float

    @property
    def jointly_gaussian(self) -> bool:
        return self.each.jointly_gaussian

    def variance(self, loadings: Floats) -> Floats:
        return self.each.variance(loadings) / self.copies

    def spectrum(self, scales: Floats) -> Spectrum:
        return self.each.spectrum(scales).copied(self.copies)

    def whiten(self, loadings: Floats) -> Floats | None:
        return self.each.whiten(loadings / self.copies**0.5)

    def among(self, members: Indices | slice) -> Dependence:
        return Copies(self.each.among(members), self.copies)
