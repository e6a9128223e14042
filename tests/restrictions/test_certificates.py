"""An altered certificate is rejected, or proves something that is still true."""

import json
import random
import re
from fractions import Fraction

import msgspec
import pytest

import prespec
from instances import draw
from prespec_runtime.checker.bounds import Rejected
from prespec_runtime.checker.certificate import Certificate, read_integers, write_integers
from prespec_runtime.checker.integers import Ints
from prespec_runtime.context import Context
from prespec_runtime.executor import execute
from prespec_runtime.tables.shelf import read_tables

MIXES = [
    ["mean"],
    ["ordering"],
    ["budget"],
    ["count"],
    ["smooth", "mean"],
    ["count", "mean"],
    ["budget", "ordering"],
    ["equal_means"],
]


def altered(record, rng):
    """Change one entry of one vector, or the shape of one proof."""
    proofs = record["analyses"]["x"]["parts"][0]["proofs"]
    proof = rng.choice(proofs)
    holder = rng.choice(
        [
            proof["witness"],
            proof["multipliers"],
            proof["tree"] or proof["multipliers"],
            record["analyses"]["x"]["point"],
        ]
    )
    key = rng.choice(list(holder))
    numbers = [int(word) for word in holder[key].split(",") if word] or [0]
    at, action = rng.randrange(len(numbers)), rng.randrange(10)
    if action < 6:
        numbers[at] = rng.choice(
            [
                0,
                1,
                -numbers[at],
                numbers[at] + 1,
                numbers[at] - 1,
                numbers[at] * 2,
                numbers[at] // 2,
                10**30,
                rng.choice(numbers),
            ]
        )
    elif action == 6:
        numbers = rng.choice([numbers[:at], numbers + numbers[at:], numbers[::-1]])
    elif action == 7:
        proof |= rng.choice(
            [
                {"tree": None},
                {"kind": "least"},
                {"goals": proof["goals"][::-1]},
                {"goals": [[7]]},
                {"components": "0,0"},
            ]
        )
    elif action == 8:
        proofs.remove(proof) if rng.random() < 0.5 else proofs.append(proof)
    holder[key] = (
        ",".join(map(str, numbers)) if action != 9 else rng.choice(["1.5", "x", "1,,2", "true", "1e3", "[1]", "-"])
    )
    text = json.dumps(record)
    return text[: rng.randrange(len(text))] if rng.random() < 0.05 else text


@pytest.mark.parametrize("seed", range(len(MIXES)))
def test_no_altered_certificate_claims_more_than_is_true(tmp_path, seed):
    instance, rng = draw(seed + 100, MIXES[seed]), random.Random(seed)
    spec = prespec.load(instance.write(tmp_path))
    outcome, vertices = spec.run(), list(instance.vertices())
    differences = [instance.risk("a", point) - instance.risk("b", point) for point in vertices]
    greatest, sound = max(instance.risk("a", point) for point in vertices), outcome.results.analyses["x"].models["a"]
    accepted, tables = 0, read_tables(spec.plan, Context(tmp_path, {}))
    for _ in range(150):
        try:
            certificate = msgspec.json.decode(altered(json.loads(outcome.certificate), rng), type=Certificate)
            context = Context(tmp_path, {}, verifying=True, proofs=certificate.analyses)
            found = execute(spec.plan, context, outcome.results.provenance, tables).analyses["x"]
        except (Rejected, msgspec.DecodeError):
            continue
        accepted += 1
        pair, model = found.pairs["a"]["b"], found.models["a"]
        assert Fraction(pair.lower) <= min(differences) <= Fraction(pair.attained_lower)
        assert Fraction(pair.attained_upper) <= max(differences) <= Fraction(pair.upper)
        assert Fraction(model.attained_upper) <= greatest <= Fraction(model.upper)
        assert model.lower <= sound.attained_lower and sound.lower <= model.attained_lower
    assert 0 < accepted < 150


def test_integers_of_any_length_are_written_and_read_back():
    values = [0, -1, 2**63, -(2**64), 7**6000]
    assert read_integers(write_integers(Ints.of(values))).array.tolist() == values
    assert re.fullmatch(r"[-0-9,]+", write_integers(Ints.of(values[:4])))


def test_integers_never_overflow():
    rng = random.Random(0)
    for _ in range(300):
        a, b = (
            [rng.randint(-(2**bits), 2**bits) for _ in range(5)]
            for bits in rng.choices([3, 31, 32, 61, 62, 63, 70], k=2)
        )
        x, y = Ints.of(a), Ints.of(b)
        expected = [p * q - p + q + q for p, q in zip(a, b, strict=True)]
        assert (x * y - x + y + y).array.tolist() == expected
        assert x.total() == sum(a) == x.sums(Ints.of([0] * 5).array, 1).total()
