"""What a study keeps of the release that registered it."""

from pathlib import Path

from prespec.lock import chain

EARLIER_RELEASES = {"0.1.0", "0.2.0"}
"""They kept the point of the id 12.0, took digests of doubles alone, and listed no cautions."""


def keeps_points(spec: Path) -> bool:
    """Whether the study was registered when the id 12.0 was not read as 12. Its digests, folds and audit rest on that."""
    lock = chain.read_if_sound(chain.lock_path(spec))
    return lock is not None and lock.entries[0].prespec in EARLIER_RELEASES
