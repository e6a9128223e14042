"""Other words for the locked plan leave the lock valid, and other plans do not."""

import json

import pytest
from msgspec.structs import replace

import prespec
from locked import Study
from prespec.lock.plan_changes import plan_changes

SPEC = """prespec 1
study "Rewordings" { }
data d from "d.csv" {
  key id
  blank "x", -99 because "Codes."
  frozen a, b, t: number because "Early."
  frozen g, s: category
  frozen m: flag
  frozen day: date
  y: number
  h, k: flag
}
cohort c from d {
  where g in {"u", "v"}
  where a > 0 and b != 1
  let z = a + b
}
compare first on c {
  forecast a, b
  forecast p = a * 2
  forecast q = z
  benchmark y
  noise gaussian 1
  dependence independent
  bias 0.5
  claim wins: a beats b
}
effect second on c {
  outcome y
  treatment t
  controls a, b because "Both."
  absorb g, s
  block id
  block_weights equal
  drift none
  learner ols
}
measure third on c {
  machine m
  human h, k
  adjudicate mean
  audit random
  estimate slope of label on t
  controls a, z
  drift none
}
"""


def changes(old, new):
    assert old in SPEC
    return plan_changes(prespec.parse(SPEC).plan, prespec.parse(SPEC.replace(old, new)).plan)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("controls a, z", "controls z\n  controls a"),
        ("controls a, b because", 'controls b because "Both."\n  controls a because'),
        ("absorb g, s", "absorb s\n  absorb g"),
        ("forecast a, b", "forecast b\n  forecast a"),
        ("forecast p = a * 2\n  forecast q = z", "forecast q = z\n  forecast p = 2 * a"),
        ("frozen a, b, t:", 'frozen t, b: number because "Early."\n  frozen a:'),
        ("human h, k", "human k, h"),
        ('"x", -99', '-99, "x"'),
        ('{"u", "v"}', '{"v", "u", "v"}'),
        ("a > 0 and b != 1", "1 != b and 0 < a"),
        ("a + b", "b + a"),
        ("bias 0.5", "bias in [-0.5, 0.5]"),
        ("a beats b", "a beats b by 0"),
        ("block_weights equal", "block_weights 1"),
        ("let z", "weights 1\n  let z"),
    ],
)
def test_a_rewording(old, new):
    assert changes(old, new) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("controls a, z", "controls a"),
        ("controls a, b because", "controls b\n  controls a because"),
        ('"Both."', '"Either."'),
        ("absorb g, s", "absorb g"),
        ("a > 0 and", "a >= 0 and"),
        ("a > 0 and", "0 > a and"),
        ("a > 0 and", "a > 0\n  where"),
        ('{"u", "v"}', '{"u"}'),
        ("a + b", "a - b"),
        ("bias 0.5", "bias in [0.5, 0.5]"),
        ("a beats b", "b beats a"),
        ("  block_weights equal\n", ""),
        ("audit random", "audit random 50"),
        ("label on t", "t on label"),
    ],
)
def test_another_plan(old, new):
    assert changes(old, new)


@pytest.mark.parametrize(
    ("kind", "locked", "reworded"),
    [
        ("effect", "controls f_a, f_b", "controls f_b\n  controls f_a"),
        ("compare", "forecast f_a, f_b", "forecast f_b, f_a"),
    ],
)
def test_a_reworded_study_runs_as_it_was_locked(tmp_path, kind, locked, reworded):
    study = Study.draft(tmp_path, kind)
    study.edit("study.prespec", "controls f_a|forecast f_a, f_b", locked)
    before = study.register().finish().results

    study.edit("study.prespec", locked, reworded)
    assert study.api.diff() == [] and "is verified" in study.ok("verify")
    after = study.finish().results
    for results in before, after:
        del results["analyses"]["first"]["statements"], results["provenance"]
        results["analyses"]["first"].pop("assumptions")
    assert after == before and "is verified" in study.ok("verify")


def test_a_lock_cannot_put_words_in_the_report(tmp_path):
    study = Study.draft(tmp_path).register()
    (first,) = study.entries
    plan = json.dumps(first.plan).replace("gaussian 0.5", "gaussian 50").replace("f_a beats f_b", "f_b beats f_a")
    study.rewrite(replace(first, plan=json.loads(plan)))
    written = json.dumps(study.finish().results)
    assert "gaussian 0.5" in written and "gaussian 50" not in written and "f_b beats f_a" not in written
