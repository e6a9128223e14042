"""`measure` and `sample` through the language."""

import csv
import datetime

import numpy as np
import openpyxl
import pytest

import prespec
from studies import block, csv_text, refusal, run, write_study

DATA = block(
    'data d from "d.csv"',
    "key id",
    "m, h, r2, r3, y, drawn: flag",
    "x: number in [0, 1]",
    "p: number",
    'k: category in {"a", "b", "c"}',
    "day: date",
)
CORE = {"machine": "m", "human": "h", "audit": "probability p", "estimate": "slope of y on label", "drift": "none"}


def documents(rows=1200, **changes):
    rng = np.random.default_rng(0)
    truth, x, drawn = rng.random(rows) < 0.4, rng.random(rows), rng.random(rows) < 0.3
    flags = {
        name: truth ^ (rng.random(rows) < wrong) for name, wrong in (("m", 0.1), ("h", 0), ("r2", 0.05), ("r3", 0.05))
    }
    columns = {name: np.where(drawn | (name == "m"), values.astype(int), None) for name, values in flags.items()}
    columns |= {
        "id": [f"{row:04}" for row in range(rows)],
        "x": x,
        "k": rng.choice(list("abc"), rows),
        "p": [0.3] * rows,
    }
    columns |= {
        "day": [datetime.date(2020, 1, 1) + datetime.timedelta(row) for row in range(rows)],
        "drawn": drawn.astype(int),
    }
    columns["y"] = (rng.random(rows) < 0.2 + 0.3 * truth + 0.2 * x).astype(int)
    return columns | {name: change(columns) for name, change in changes.items()}


def study(*extra, **changes):
    return DATA + block("measure a on d", *(f"{word} {value}" for word, value in (CORE | changes).items()), *extra)


def measure(folder, *extra, columns=None, **changes):
    return run(folder, study(*extra, **changes), d=csv_text(**columns or documents()))["analyses"]["a"]


def test_the_model_helps_and_its_labels_alone_mislead(tmp_path):
    found = measure(tmp_path, "audited drawn", estimate="mean of label")
    assert (
        found["lower"] < 0.4 < found["upper"]
        and found["se"] < found["labels_only"]["se"]
        and found["labels_worth"] > 100
    )
    assert sum(rows for *_, rows in found["agreement"]["counts"]) == found["labels"]
    slopes = measure(tmp_path, controls="x, k")
    assert slopes["machine_only"]["estimate"] < 0.27 and slopes["lower"] < 0.3 < slopes["upper"]


def test_a_majority_is_one_label_and_a_mean_rating_is_corrected_for_its_noise(tmp_path):
    majority = measure(tmp_path, "adjudicate majority", human="h, r2, r3")
    assert majority["estimate"] == pytest.approx(measure(tmp_path, human="h + r2 + r3 >= 2")["estimate"])
    columns = documents()
    h, r2, y = (np.array(columns[name], float)[columns["drawn"] == 1] for name in ("h", "r2", "y"))
    expected = np.cov((h + r2) / 2, y, bias=True)[0, 1] / ((h * r2).mean() - ((h + r2) / 2).mean() ** 2)
    assert measure(tmp_path, "adjudicate mean", human="h, r2")["labels_only"]["estimate"] == pytest.approx(expected)


def test_drift_widens_the_interval_and_leads_to_a_plan(tmp_path):
    lines = (
        "target half_width 0.15",
        "cost 2 per label",
        "cost 100 per audit",
        "monitor day",
        "cutoff 2020-03-01 on day",
    )
    found = measure(tmp_path, *lines, controls="x, k", drift="tv 0.0001 per month after 3")
    drift, plan = found["drift"], found["audit_plan"]
    for end, side in (("lower", -1), ("upper", 1)):
        for_the_bound_s_error = side * (found[end] - found["at_audit"][end] - drift[end])
        assert 0 < for_the_bound_s_error < 0.1 * side * drift[end]
    assert drift["epsilon"] == pytest.approx(0.0001 * (3 + drift["mean_age"]))
    assert drift["attained_upper"] <= drift["upper"] < drift["norm_bound"] / 5
    assert plan["cost_rate"] == pytest.approx((100 + 2 * plan["labels"]) / plan["every"])
    assert (
        found["ageing"]["lapses_on"] > "2023-04"
        and found["leakage"]["audited_before"] > 0
        and not found["monitor"]["alarm"]
    )
    assert (
        measure(tmp_path, "target half_width 0.02", lines[1], drift="tv 0.001 per month after 3")["audit_plan"][
            "status"
        ]
        == "infeasible"
    )


def test_an_infinite_bound_says_so(tmp_path):
    found = measure(tmp_path, "claim up: estimate > 0", "target half_width 1", drift="tv 0.1 per year after 6")
    assert found["upper"] == "inf" and "no finite bound" in found["warnings"][0] and found["target_met"] is False


def test_the_alarm_sounds_when_the_model_goes_wrong(tmp_path):
    columns = documents(m=lambda c: np.where(np.arange(1200) > 600, 1 - c["m"], c["m"]))
    assert "2021-08" < measure(tmp_path, "monitor day", columns=columns)["monitor"]["alarm_at"] < "2022-03"


def test_with_no_labels_at_all_only_the_identified_set_is_left(tmp_path):
    found = measure(tmp_path, columns=documents(h=lambda c: [None] * 1200), drift="unrestricted variance 0.1")
    assert found["estimate"] is None and found["lower"] == -found["upper"] and 1.5 < found["upper"] < 1.7


def test_subgroups_and_covariate_shift(tmp_path):
    found = measure(tmp_path, "by k", controls="x > 0.5", drift="ratio 1.5")
    assert sum(group["labels"] for group in found["groups"].values()) == found["labels"] and found["drift"]["upper"] > 0


@pytest.mark.parametrize(
    ("extra", "changes", "columns", "cause"),
    [
        ((), {"audit": "probability 0.5"}, {}, "cannot have produced"),
        ((), {"audit": "random 300"}, {}, "cannot have produced"),
        ((), {"audit": "probability if x < 0.5 then 0.5 else 0.1"}, {}, "among the rows with a probability"),
        ((), {}, {"p": lambda c: [0, *c["p"][1:]]}, "line 2"),
        (
            ["controls k"],
            {},
            {"k": lambda c: np.where((c["x"] < 0.02) & (c["drawn"] == 0), "c", np.where(c["k"] == "c", "a", c["k"]))},
            "level `c` of `k` has no audited row",
        ),
        (["controls drawn"], {}, {}, "rows where `drawn` is `0`"),
        (["controls x, 2 * x"], {}, {}, "not positive definite"),
        (["audited x > 0.5"], {}, {}, "drawn"),
        (["adjudicate majority"], {"human": "h, r2"}, {}, "tie on"),
        ((), {"estimate": "logistic slope of x > 0.5 on label", "controls": "x"}, {}, "separate"),
        ((), {"machine": "if known(h) then h else m"}, {}, "machine -> h"),
    ],
)
def test_refusals(tmp_path, extra, changes, columns, cause):
    assert cause in refusal(tmp_path, study(*extra, **changes), d=csv_text(**documents(**columns)))


def unlabelled(folder, audit, ids):
    blocks = (
        block('data d from "d.csv"', "key id", "frozen m: flag")
        + block('data l from "labels.csv"', "key id", "h, audited: flag")
        + "cohort c from d join l\n"
        + block(
            "measure a on c",
            "machine m",
            "human h",
            f"audit {audit}",
            "audited audited",
            "estimate mean of label",
            "drift none",
        )
    )
    return prespec.load(
        write_study(folder, blocks, d=csv_text(id=ids, m=[len(key) % 2 for key in ids], text=["=1+1"] * len(ids)))
    )


def test_the_sample_follows_the_probabilities_and_not_the_order(tmp_path):
    ids = [str(row) for row in range(1, 2000)]
    keys = unlabelled(tmp_path, "probability 0.1 + 0.4 * m", ids).sample(tmp_path / "a.csv")
    assert keys == unlabelled(tmp_path, "probability 0.1 + 0.4 * m", ids[::-1]).sample(tmp_path / "b.csv")
    assert sum(len(key) == 3 for key in keys) == pytest.approx(450, abs=50) and sum(
        len(key) == 4 for key in keys
    ) == pytest.approx(100, abs=35)


def test_the_sheet_hides_the_model_stays_text_and_comes_back(tmp_path):
    spec = unlabelled(tmp_path, "random 40", [f"{row:0{2 + row % 2}}" for row in range(100)])
    keys = spec.sample(tmp_path / "sheet.xlsx", show=["text"])
    header, *rows = openpyxl.load_workbook(tmp_path / "sheet.xlsx").active.iter_rows()
    assert [cell.value for cell in header] == ["id", "text", "audited", "h"]
    assert [(row[0].value, row[1].value, row[1].data_type) for row in rows] == [(key, "=1+1", "s") for key in keys]
    for attempt, cause in (
        (lambda: spec.sample(tmp_path / "sheet.xlsx"), "exists"),
        (lambda: spec.sample(tmp_path / "x.csv", show=["M"]), "must not see"),
    ):
        with pytest.raises(prespec.PrespecError, match=cause):
            attempt()
    spec.sample(tmp_path / "labels.csv", show=["text"])
    header, *rows = csv.reader((tmp_path / "labels.csv").read_text(encoding="utf-8-sig").splitlines())
    assert rows[0][1] == "'=1+1"
    (tmp_path / "labels.csv").write_text(
        "\n".join(",".join(row) for row in [header, *([*row[:3], str(len(row[0]) % 2)] for row in rows)])
    )
    assert spec.run().results.analyses["a"].labels == 40
