"""How time and memory grow from the usual size to the large one, beside the input."""

from typing import NamedTuple

from speed.targets import Measured

CLEARLY = 1.5
"""Sorting, caches and noise explain growth of up to this many times the input's."""
LEAST_SECONDS, LEAST_MEGABYTES = 0.1, 20
"""Less work than this, or less memory beyond start-up's, is too little to divide by."""


class Growth(NamedTuple):
    input: float
    time: float
    memory: float

    @property
    def too_fast(self) -> bool:
        return max(self.time, self.memory) > CLEARLY * self.input

    def __str__(self) -> str:
        time, memory = (
            f"**{own:.0f}x, FASTER THAN THE INPUT**" if own > CLEARLY * self.input else f"{own:.0f}x"
            for own in self[1:]
        )
        return f"Time {time}, memory {memory}"


def growth(usual: Measured, large: Measured, least_megabytes: float) -> Growth:
    """Start-up is left out: it is what the API call saves, and the least memory that a job like this has needed."""
    start_up = 0 if usual.call is None else max(usual.ours.seconds - usual.call, 0)
    seconds = [max(m.ours.seconds - start_up if m.call is None else m.call, LEAST_SECONDS) for m in (usual, large)]
    megabytes = [max(m.ours.megabytes - least_megabytes, LEAST_MEGABYTES) for m in (usual, large)]
    return Growth(_bytes(large) / _bytes(usual), seconds[1] / seconds[0], megabytes[1] / megabytes[0])


def _bytes(m: Measured) -> int:
    return sum(file.stat().st_size for file in [m.spec, *m.spec.parent.glob("*.csv")])
