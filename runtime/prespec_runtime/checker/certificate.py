"""The format of certificate.json. A vector is one string of integers with commas between them."""

import re
from typing import Literal

import msgspec
from gmpy2 import mpz
from msgspec import Struct

from prespec_runtime.checker.bounds import MAX_BITS, Fractions, Rejected
from prespec_runtime.checker.integers import Ints

GoalKind = Literal["difference", "least", "greatest"]


class _Record(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Vector(_Record, frozen=True):
    numerators: str
    denominators: str


class Tree(_Record, frozen=True):
    grid: str
    node: str
    index: str
    point: str
    on_term: str


class Proof(_Record, frozen=True):
    """Brackets for each goal on each component. A goal is one model or, for a difference, two."""

    kind: GoalKind
    goals: list[list[int]]
    components: str
    witness: Vector
    multipliers: Vector
    tree: Tree | None = None


class Part(_Record, frozen=True):
    group: str | None
    proofs: list[Proof]


class Analysis(_Record, frozen=True):
    point: Vector
    """Effects that meet every restriction."""
    parts: list[Part]


class Certificate(_Record, frozen=True):
    format: Literal["prespec-certificate/1"]
    plan_sha256: str
    analyses: dict[str, Analysis]

    def to_json(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


def write_integers(values: Ints) -> str:
    try:
        return msgspec.json.encode(values.array.tolist())[1:-1].decode()
    except ValueError:  # Python does not print integers of more than 4,300 digits.
        return ",".join(str(mpz(value)) for value in values.array.tolist())


def read_integers(text: str) -> Ints:
    try:
        return Ints.of(msgspec.json.decode(f"[{text}]", type=list[int]))
    except (msgspec.DecodeError, ValueError):
        words = text.split(",")
        if not all(re.fullmatch(r"-?[0-9]+", word) and len(word) < MAX_BITS // 3 for word in words):
            raise Rejected("a vector is not a list of integers") from None
        return Ints.of([int(mpz(word)) for word in words])


def write_vector(values: Fractions) -> Vector:
    denominators = values.denominators
    shared = len(denominators) > 1 and denominators.equals(denominators[:1]).all()
    return Vector(write_integers(values.numerators), write_integers(denominators[:1] if shared else denominators))


def read_vector(vector: Vector) -> Fractions:
    values = Fractions(read_integers(vector.numerators), read_integers(vector.denominators))
    if (values.denominators <= 0).any():
        raise Rejected("a denominator is not positive")
    return values
