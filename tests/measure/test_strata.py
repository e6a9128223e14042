"""The audit is tested against every category."""

import numpy as np
import pytest

from studies import block, csv_text, refusal, run

ROWS = 3000
IS_LONG = np.arange(ROWS) % 10 == 0


def documents(drawn, seed=0, **more):
    rng = np.random.default_rng(seed)
    truth = (rng.random(ROWS) < 0.4).astype(int)
    size = np.where(IS_LONG, "long", "short")
    return csv_text(m=truth, h=np.where(drawn, truth, None), size=size, firm=np.arange(ROWS) // 15, **more)


def study(*lines, columns=(), audit="random"):
    data = block('data d from "d.csv"', "frozen m: flag", "h: flag", "size: category", "firm: number", *columns)
    core = "machine m", "human h", f"audit {audit}", "estimate mean of label", "drift none"
    return data + block("measure a on d", *core, *lines)


def two_hundred_of_each():
    return np.random.default_rng(1).random(ROWS) < np.where(IS_LONG, 200 / 300, 200 / 2700)


@pytest.mark.parametrize("lines", [(), ("by size",), ("cluster firm",)])
def test_a_stratified_audit_is_not_random(tmp_path, lines):
    assert "300 rows where `size` is `long`" in refusal(tmp_path, study(*lines), d=documents(two_hundred_of_each()))


def test_it_passes_with_its_own_probabilities(tmp_path):
    audit = 'probability if size == "long" then 200 / 300 else 200 / 2700'
    found = run(tmp_path, study(audit=audit), d=documents(two_hundred_of_each()))["analyses"]["a"]
    assert found["lower"] < 0.4 < found["upper"]


def test_an_audit_of_the_first_months_is_not_random(tmp_path):
    day = np.datetime64("2025-01-01") + np.arange(ROWS) // 10
    spec = study("monitor day", columns=["day: date"])
    assert "`day` is in 2025-01" in refusal(tmp_path, spec, d=documents(np.arange(ROWS) < 400, day=day))


def test_columns_that_record_the_audit_are_no_strata(tmp_path):
    rng = np.random.default_rng(2)
    drawn = rng.random(ROWS) < 0.1
    records = {
        "mark": drawn.astype(int),
        "rater": np.where(drawn, rng.choice(["p", "q"], ROWS), None),
        "unsure": np.where(drawn & (rng.random(ROWS) < 0.3), 1, None),
    }
    spec = study(columns=["frozen mark: flag", "rater: category", "unsure: flag"])
    assert run(tmp_path, spec, d=documents(drawn, **records))["analyses"]["a"]["labels"] == drawn.sum()


def test_whole_clusters_may_fall_in_one_level(tmp_path):
    firm = np.arange(ROWS) // 15
    drawn = (np.random.default_rng(3).random(200) < 0.05)[firm]
    spec = study("cluster firm", columns=["frozen group: category"])
    assert run(tmp_path, spec, d=documents(drawn, group=firm // 2))["analyses"]["a"]["labels"] == drawn.sum()


def test_a_blank_subgroup_stays_in_the_whole_and_in_no_part(tmp_path):
    drawn = np.random.default_rng(4).random(ROWS) < 0.2
    site = np.array(["a", "b", None])[np.arange(ROWS) % 3]
    table, columns = documents(drawn, site=site), ["site: category"]

    def found(*lines):
        spec = study(*lines, columns=columns).replace(
            "measure a on d", "cohort c from d {\nmissing drop\n}\nmeasure a on c"
        )
        return run(tmp_path, spec, d=table)["analyses"]["a"]

    whole, split = found(), found("by site")
    assert (split["estimate"], split["upper"]) == (whole["estimate"], whole["upper"])
    assert [group["labels"] for group in split["groups"].values()] == [drawn[at::3].sum() for at in (0, 1)]


def test_a_stratum_that_was_taken_whole_is_not_random(tmp_path):
    drawn = IS_LONG | (np.random.default_rng(5).random(ROWS) < 0.05)
    said = refusal(tmp_path, study(), d=documents(drawn))
    assert "300 rows where `size` is `long`" in said
    assert "If `size` only records the audit" in said


def test_whole_batches_are_not_a_random_sample_of_rows(tmp_path):
    batch = np.arange(ROWS) // 100
    spec = study(columns=["frozen batch: category"])
    assert "where `batch` is" in refusal(tmp_path, spec, d=documents(batch % 10 == 0, batch=batch))


def test_a_level_that_was_passed_over_is_found(tmp_path):
    drawn = ~IS_LONG & (np.arange(ROWS) % 11 == 0)  # About 25 labels are expected there.
    assert "0 labels, among the 300 rows where `size` is `long`" in refusal(tmp_path, study(), d=documents(drawn))


def test_large_clusters_do_not_hide_a_stratified_audit(tmp_path):
    spec = study("cluster site", columns=["site: number"])
    table = documents(two_hundred_of_each(), site=np.arange(ROWS) // 300)
    assert "where `size` is `long`" in refusal(tmp_path, spec, d=table)


@pytest.mark.parametrize("regressor", ["long", "words > 100"])
def test_a_regressor_of_zeros_and_ones_is_a_stratifier(tmp_path, regressor):
    spec = study(columns=["long, words: number"]).replace("  size: category\n", "")
    spec = spec.replace("mean of label", f"slope of label on {regressor}")
    table = documents(two_hundred_of_each(), long=IS_LONG.astype(int), words=np.where(IS_LONG, 500, 50))
    assert f"300 rows where `{regressor}` is `1`" in refusal(tmp_path, spec, d=table)


@pytest.mark.parametrize(("lines", "column"), [((), "day: date"), (("monitor month",), "month: number")])
def test_the_audit_is_tested_against_any_date_or_time(tmp_path, lines, column):
    day = np.datetime64("2025-01-01") + np.arange(ROWS) // 10
    table = documents(np.arange(ROWS) < 400, day=day, month=np.arange(ROWS) // 300)
    assert "cannot have produced" in refusal(tmp_path, study(*lines, columns=[column]), d=table)


@pytest.mark.parametrize("known", [0, 0.5])
def test_times_may_be_filled_in_on_the_audited_rows(tmp_path, known):
    rng = np.random.default_rng(6)
    drawn = rng.random(ROWS) < 0.2
    day = (np.datetime64("2025-01-01") + np.arange(ROWS) // 30).astype(str)
    table = documents(drawn, day=np.where(drawn | (rng.random(ROWS) < known), day, None))
    found = run(tmp_path, study("monitor day", columns=["day: date"]), d=table)["analyses"]["a"]
    assert found["labels"] == drawn.sum()
