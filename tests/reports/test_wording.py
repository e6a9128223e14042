"""What the first screen says."""

import re
from decimal import Decimal

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import prespec
from prespec.reporting import document
from prespec_compiler.plan import Claim, Declared
from prespec_reports import numbers
from prespec_reports.document import Listing, Section, Table, walk
from prespec_runtime.claims import decide
from prespec_runtime.results.study import ClaimResult
from studies import block, csv_text, write_study

RNG = np.random.default_rng(3)
TRUTH = RNG.normal(size=60)
FORECASTS = {name: TRUTH + RNG.normal(0, error, 60) for name, error in (("a", 0.6), ("b", 0.4), ("c", 0.8))}


def test_an_undecided_claim_gets_no_power_after_the_fact():
    treatment, error = np.random.default_rng(1).normal(size=(2, 100))
    labels = np.arange(64) % 2
    wide = (np.round(TRUTH - 1, 6), np.round(TRUTH + 1, 6))
    beats = {"it": "b beats a"}
    outcomes = [
        prespec.compare(FORECASTS, benchmark=TRUTH, noise=("gaussian", 1), dependence="independent", claims=beats),
        prespec.compare(FORECASTS, box=wide, noise=None, dependence=None, claims=beats),
        prespec.effect(
            error, treatment, block=np.arange(100), drift="none", learner="ols", claims={"it": "estimate > 0"}
        ),
        prespec.measure(labels, labels, audit="random", drift="none", claims={"it": "estimate > 0.45"}),
    ]
    for outcome in outcomes:
        assert outcome.results.claims["it"].verdict == "undecided"
        assert not re.search("times as many|would be (supported|refuted)|would make the claim", outcome.markdown())


@given(st.floats(-10, 10), st.floats(1e-9, 10), st.integers(1, 12), st.sampled_from(["above", "below"]))
def test_a_claims_printed_interval_gives_its_verdict(lower, width, digits, relation):
    limit = f"{lower if relation == 'above' else lower + width:.{digits}f}"
    claim = Claim("it", relation, (), (limit,), None, Declared("", "", None))
    exact = (Decimal(repr(end)) for end in (lower, lower + width))
    result = ClaimResult(decide(claim, *exact)[0], "", claim, lower, lower + width)
    printed = (Decimal(end.replace("−", "-")) for end in numbers.ends(result))
    assert decide(claim, *printed)[0] == result.verdict


def labelled(folder, study, *lines):
    blocks = block('data d from "d.csv"', 'frozen models = matching "m_*": number', "frozen g: category", "y: number")
    blocks += block("compare c on d", "forecast models", "box [y, y]", "by g", "claim wins: m_1 beats m_2", *lines)
    data = csv_text(m_1=[1, 2], m_2=[4, 4], g=["x", "x"], y=[1, 2])
    return write_study(folder, blocks, study, d=data)


def test_labels_and_units_reach_the_report_and_not_the_keys(tmp_path):
    study = 'label m_1 "Survey"\nlabel m_2 "Market"\nlabel g "Region"\nlabel c "Accuracy"\nlabel wins "H1"'
    outcome = prespec.load(labelled(tmp_path, study, 'units "euros"', 'rows "tenders"')).run()
    shown = document(outcome.results)
    assert list(outcome.results.analyses["c"].models) == ["m_1", "m_2"]
    assert (
        shown.cards[0].name == "H1" and "Survey has a lower mean squared error than Market" in shown.cards[0].sentence
    )
    assert "−6.50 squared euros" in shown.cards[0].detail
    findings = Section("", [part for part in shown.sections[0].blocks if "as planned" not in str(part)])
    assert shown.sections[0].title == "Analysis: Accuracy" and "m_1" not in str(findings)
    assert "Subgroups by Region" in str(findings) and "for 2 tenders" in str(findings)


def test_a_label_cannot_hide_a_model_that_a_pattern_brings(tmp_path):
    shown = document(prespec.load(labelled(tmp_path, 'label m_1 "m_2"')).run().results)
    models = next(one for one in walk(shown.sections) if isinstance(one, Table) and one.title == "Models")
    assert [row[0] for row in models.rows] == ["m_2 ('m_1')", "m_2 ('m_2')"]


def test_a_label_for_nothing_is_refused(tmp_path):
    assert "Did you mean `wins`?" in str(prespec.check(labelled(tmp_path, 'label winns "H1"')))


def test_a_changed_label_is_a_change_to_the_locked_plan(tmp_path):
    prespec.load(labelled(tmp_path, 'label m_1 "Survey"')).lock()
    assert prespec.load(labelled(tmp_path, 'label m_1 "Poll"')).diff() == ['label m_1 "Survey" -> "Poll"']


def test_no_label_can_turn_a_sentence_around(tmp_path):
    assert "\u202e" not in prespec.load(labelled(tmp_path, 'label m_1 "Survey\u202e"')).run().html()


def test_the_report_lists_the_spec_without_its_comments(tmp_path):
    shown = document(prespec.load(labelled(tmp_path, "# a private remark")).run().results)
    (listing,) = (one for one in walk(shown.sections) if isinstance(one, Listing))
    assert ("keyword", "box") in listing.pieces and "remark" not in str(shown)


def test_the_report_keeps_the_authors_folders_to_itself_and_still_verifies(tmp_path):
    path = labelled(tmp_path, "")
    path.write_text(path.read_text().replace('"d.csv"', f'"{tmp_path.as_posix()}/d.csv"'))
    spec = prespec.load(path)
    spec.run().save(tmp_path / "out")
    assert spec.verify(tmp_path / "out")
    assert all(tmp_path.name not in file.read_text(encoding="utf-8") for file in (tmp_path / "out").iterdir())
