"""Random numbers that belong to ids, so that no draw depends on the order of the rows, or on which others there are."""

import hashlib
from collections.abc import Iterable

import numpy as np

from prespec_runtime.arrays import Array


def fingerprints(ids: Iterable[str]) -> Array:
    return np.frombuffer(b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in ids), "<u8")


def lots(prints: Array, seed: int, draw: int) -> Array:
    """A uniform 64-bit integer for each fingerprint."""
    return scrambled(prints ^ scrambled(scrambled(np.array([seed], np.uint64)) + np.uint64(draw + 1)))


def scrambled(values: Array) -> Array:
    """The SplitMix64 finaliser."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    result: Array = values ^ (values >> 31)
    return result
