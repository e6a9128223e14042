"""Simulated studies that strain a report: many models, many subgroups, long names, unbounded and tiny intervals."""

import numpy as np

import prespec
from studies import block, csv_text, write_study

MARKUP = "</title></svg><script>alert(1)</script><img src=//example.invalid/x>{{7*7}}&amp;\x1b[2J"
SHOWN_MARKUP = MARKUP.replace("\x1b", "\ufffd")
LONG = "a_very_long_name_without_any_space_" * 3


def hostile(folder):
    blocks = (
        block('data d from "d.csv"', "key id", "frozen g: category", "frozen a: number", "y: number")
        + block("cohort c from d", "missing drop")
        + block(
            f"compare `{MARKUP}` on c",
            "forecast a",
            f"forecast `{MARKUP}` = 9",
            "benchmark y",
            f'noise gaussian 1 because "reason {MARKUP}"',
            "dependence independent",
            "by g",
            f'units "units {MARKUP}"',
            f'rows "rows {MARKUP}"',
            f'claim `{MARKUP}`: a is best for "{MARKUP}"',
        )
    )
    data = csv_text(id=["1", "2", f"key {MARKUP}"], g=[MARKUP] * 3, a=[1, 2, 3], y=[1, 2, None])
    path = write_study(folder, blocks, f'note "{MARKUP}" "{MARKUP}"\nlabel a "label \'\\"{MARKUP}"', d=data)
    path.write_text(path.read_text().replace("Test", f"title {MARKUP}"))
    return prespec.load(path).run()


def models(count, names="m{}", groups=0, scale=1.0):
    rng = np.random.default_rng(count)
    truth = rng.normal(size=400)
    forecasts = {names.format(k): scale * (truth + rng.normal(0, 0.3 + k / 40, 400)) for k in range(count)}
    return prespec.compare(
        forecasts,
        benchmark=scale * (truth + rng.normal(0, 0.3, 400)),
        noise=("gaussian", scale * 0.3),
        dependence="independent",
        bias=scale * 0.01,
        by=[f"{LONG if k % groups == 0 else 'group'} {k % groups}" for k in range(400)] if groups else None,
        claims={"first": f"{names.format(0)} beats {names.format(1)}"},
    )


def slopes(groups, offset=0.0, scale=1.0):
    rng = np.random.default_rng(groups)
    rows = 60 * max(groups, 1)
    treatment, control = rng.normal(size=(2, rows))
    return prespec.effect(
        scale * ((offset + 0.3) * treatment + control + rng.normal(size=rows)),
        treatment,
        {LONG: control},
        block=np.arange(rows) // 3,
        drift="none",
        learner="ols",
        repeats=2,
        by=[f"region {k // 60}" for k in range(rows)] if groups else None,
    )


def unbounded():
    """So much drift could take away all the variation in the label."""
    rng = np.random.default_rng(0)
    label = rng.random(600) < 0.1
    return prespec.measure(
        label ^ (rng.random(600) < 0.05),
        np.where(np.arange(600) < 300, label, np.nan),
        audit="random",
        drift=("tv", 0.4),
        estimate="slope",
        outcome=rng.random(600) < 0.5,
        types={"outcome": "flag", "machine": "flag", "human": "flag"},
        claims={"positive": "estimate > 0"},
    )
