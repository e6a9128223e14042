"""What is known about each unit's true effect τ.

Every case is an interval whose two ends may be noisy. A benchmark is an interval of no width; a unit without one is
an interval with no noise. A bias b in [bias_low, bias_high] puts τ in [low − bias_high, high − bias_low].
"""

from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from prespec_runtime.arrays import Floats, Indices, Mask
from prespec_runtime.compare.dependence import Dependence


@dataclass(frozen=True)
class Evidence:
    forecasts: Floats
    """One row a model."""
    weights: Floats
    low: Floats
    high: Floats
    sd_low: Floats
    sd_high: Floats
    bias_low: Floats
    bias_high: Floats
    observed: Mask
    """False for a unit without a benchmark."""
    is_box: bool
    noise: Literal["gaussian", "estimated", "subgaussian"]
    dependence: Dependence
    df: Floats | None = None
    variance: Floats | None = None

    def among(self, members: Indices | slice) -> "Evidence":
        """These units alone, with their weights scaled to sum to 1."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        cut = {name: value[..., members] for name, value in values.items() if isinstance(value, np.ndarray)}
        cut["weights"] = cut["weights"] / cut["weights"].sum()
        return replace(self, **cut, dependence=self.dependence.among(members))  # type: ignore[arg-type]
