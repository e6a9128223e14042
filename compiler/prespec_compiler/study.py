"""The `study` block."""

from fractions import Fraction

from prespec_compiler import literals
from prespec_compiler.clauses import Body
from prespec_compiler.labels import labels_of
from prespec_compiler.plan import Study
from prespec_compiler.scope import Scope
from prespec_compiler.terms import exact_text
from prespec_grammar.syntax import Text


def lower_study(body: Body) -> Study:
    body.read(Scope())
    (title,) = body.header.args
    assert isinstance(title, Text)
    authors, question, confidence, seed = map(body.one, ("authors", "question", "confidence", "seed"))
    body.limit(seed, "n", lambda n: n.denominator == 1 and 0 <= n < 2**53, "a whole number from 0 to 2^53 - 1")
    return Study(
        title=literals.read_text(title, body.findings),
        authors=authors["name"] if authors else (),
        question=question["text"] if question else None,
        notes=tuple(sorted((note["heading"], note["text"]) for note in body.all("note"))),
        confidence=exact_text((confidence and confidence["level"]) or Fraction(95, 100)),
        jointly=confidence is not None and confidence.form == "confidence_jointly",
        seed=int((seed and seed["n"]) or 0),
        statements=body.declared(clause for clause in body.clauses if clause.declared.because),
        labels=labels_of(body),
    )
