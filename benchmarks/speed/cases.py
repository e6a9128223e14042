"""Every case, by suite."""

from collections.abc import Iterator
from typing import NamedTuple

from speed import draws, jobs, rivals, targets
from speed.specs import LONG, Study, compare, effect, measure, restricted
from speed.targets import Target, faster, memory_share, under, within

SIZES = ("small", "usual", "large")
Sizes = tuple[int | None, int | None, int | None]


class Case(NamedTuple):
    name: str
    study: Study
    sizes: Sizes
    """Rows at each of SIZES. The last is ten times the one before it, unless time caps it."""
    job: jobs.Job = jobs.RUN
    rival: rivals.Rival = rivals.POLARS
    rival_at: tuple[str, ...] = SIZES
    """At the other sizes, polars stands in for a rival that takes too long."""
    targets: dict[str, list[Target]] = {}  # noqa: RUF012


UNITS, ROWS, DOCUMENTS = (100, 10_000, 100_000), (2000, 50_000, 500_000), (5000, 100_000, 1_000_000)
LINES, MILLION = (70, 500, 5000), (None, 100_000, 1_000_000)
NO_NOISE = {"benchmark": None, "noise": None, "dependence": None}
BOX = "[effect - 2 * se, effect + 2 * se]"
BOUNDED = {"estimate": "slope of fell on label", "controls": "large"}


def _spec() -> Iterator[Case]:
    yield Case("`check`", LONG, LINES, jobs.CHECK, rivals.IMPORTS, targets={"small": [within(5)]})
    yield Case("`fmt`", LONG, LINES, jobs.FMT, rivals.CHECK, targets={"small": [within(1.2)]})
    yield Case("`compile`", LONG, LINES, jobs.COMPILE, rivals.CHECK)


def _compare() -> Iterator[Case]:
    plain, box = compare(draws.forecasts), compare(draws.forecasts, **NO_NOISE, box=BOX)
    yield Case("Independent errors", plain, UNITS, rival=rivals.ARCH, targets={"usual": [faster(2)]})
    yield Case("`prespec.compare`", plain, UNITS, jobs.on_arrays("compare"), rivals.ARCH)
    options = {
        "Five subgroups": {"by": "sector"},
        "Clusters of ten": {"dependence": "clusters market"},
        "A common shock": {"dependence": "shock 0.1"},
        "Arbitrary dependence": {"dependence": "arbitrary"},
        "Degrees of freedom": {"noise": "estimated se df 20"},
        "Subgaussian noise, with bias": {"noise": "subgaussian se", "variance": "se^2", "bias": "0.1"},
        "A noisy box": {"benchmark": None, "box": BOX, "noise": "estimated [se, se]"},
    }
    yield from (Case(name, compare(**own), UNITS) for name, own in options.items())
    correlated = compare(draws.correlated_forecasts, dependence='correlation "correlation.csv"')
    yield Case("A correlation matrix (capped: ten times the cells)", correlated, (100, 500, 1580))
    yield Case("An exact box", box, UNITS)
    for name, study in ("Independent errors", plain), ("An exact box", box):
        yield Case(f"{name}, to a million units", study, MILLION, targets={"large": [under(1500)]})


FAMILIES = {
    "groups": ("Means of groups of ten", [faster(2), targets.CLOSES]),
    "budget": ("A budget", [faster(2)]),
    "ellipsoid": ("An ellipsoid", [faster(2)]),
    "chains": ("Chains of ten", [faster(1), targets.CLOSES]),
    "equal+chains+budget": ("Group means, chains and a budget", [faster(1)]),
    "pooled": ("A pooled mean", [targets.CLOSES]),
    "smooth": ("Smoothness along one chain", []),
    "ellipsoid+equal": ("An ellipsoid and group means", [faster(1)]),
    "count": ("A count", []),
    "count+groups": ("A count and group means", []),
}
CAPPED = ("smooth", "count+groups")


def _cvxpy(family: str) -> rivals.Rival:
    return rivals.POLARS if "count" in family else rivals.cvxpy(family)


def _restrictions() -> Iterator[Case]:
    for family, (name, own) in FAMILIES.items():
        study, sizes = restricted(family, 20), (None, 1000, None)
        yield Case(name, study, sizes, rival=_cvxpy(family), targets={"usual": [*own, targets.CERTIFICATE]})
        yield Case(f"{name}: `verify`", study, sizes, jobs.VERIFY)


def _units() -> Iterator[Case]:
    for family, (name, _) in FAMILIES.items():
        name, sizes = (f"{name} (capped)", (100, 500, 5000)) if family in CAPPED else (name, (100, 2000, 20_000))
        own = {"large": [under(2000), targets.CERTIFICATE]}
        yield Case(name, restricted(family, 5), sizes, jobs.RUN, _cvxpy(family), ("usual",), own)


def _effect() -> Iterator[Case]:
    for learner in "ols", "ridge", "lasso":
        study, rival = effect(draws.panel, learner=learner), rivals.double_ml(learner)
        yield Case(learner, study, ROWS, rival=rival, targets={"large": [faster(6), memory_share(0.5)]})
        study = effect(draws.panel, learner=learner, repeats="10")
        yield Case(f"{learner}, ten repeats", study, (None, *ROWS[1:]), rival=rival, targets={"large": [faster(3)]})
    study, own = effect(draws.panel, learner="boosting"), {"large": [faster(2), targets.FITS_AS_WELL]}
    yield Case("boosting", study, ROWS, rival=rivals.double_ml("boosting"), targets=own)
    study = effect(draws.panel, learner="forest")
    yield Case("forest (capped)", study, (None, 500, 5000), jobs.RUN, rivals.double_ml("forest"), ("usual",))
    yield Case("`prespec.effect`", effect(draws.panel), ROWS, jobs.on_arrays("effect"), rivals.double_ml("ridge"))
    options = {
        "Four subgroups": {"by": "region"},
        "Absorbed blocks and years": {"absorb": "block, year"},
        "Additive drift": {"drift": "additive across region"},
        "Arbitrary drift": {"drift": "arbitrary across region"},
        "Given folds": {"folds": "by region", "repeats": None},
    }
    yield from (Case(name, effect(**own), ROWS) for name, own in options.items())
    yield Case("An absorbed level for every 50 rows, up to 1,000", effect(absorb="product"), ROWS)
    study, own = effect(block="uneven", learner="ols"), {"large": [memory_share(1.05)]}
    yield Case("One block with 3% of the rows", study, (None, *ROWS[1:]), rival=rivals.EVEN_BLOCKS, targets=own)


def _measure() -> Iterator[Case]:
    plain, ols = measure(draws.documents), rivals.ppi_py("ols")
    yield Case("A slope", plain, DOCUMENTS, rival=ols, targets={"large": [faster(10), memory_share(0.5)]})
    own = {"large": [targets.WARM_CALL]}
    yield Case("`prespec.measure`", plain, DOCUMENTS, jobs.on_arrays("measure"), ols, targets=own)
    for name, estimate, statements in (
        ("A mean", "mean", {"estimate": "mean of label", "controls": None}),
        ("A logistic slope", "logistic", {"estimate": "logistic slope of label on x4"}),
    ):
        study = measure(draws.documents, **statements)
        yield Case(name, study, DOCUMENTS, jobs.RUN, rivals.ppi_py(estimate), ("usual",))
    raters, costs = "human, second, third", ["4 per label", "500 per audit"]
    options = {
        "Three subgroups": {"by": "source"},
        "Clusters of ten": {"cluster": "author"},
        "Three raters, by majority": {"human": raters, "adjudicate": "majority"},
        "Three raters, by their mean": {"human": raters, "adjudicate": "mean", **BOUNDED},
        "Drift in total variation, with the alarm and a refresh plan": BOUNDED
        | {"drift": "tv 0.001 per month after 6", "monitor": "day", "target": "half_width 0.2", "cost": costs},
        "Drift by a ratio": BOUNDED | {"drift": "ratio 1.2"},
        "Unrestricted drift": BOUNDED | {"drift": "unrestricted variance 0.1"},
    }
    yield from (Case(name, measure(**own), DOCUMENTS) for name, own in options.items())


PLANNED = {
    "compare": (compare(planning=["se 1", "truth 3", "spread 1"]), UNITS),
    "effect": (effect(planning=["sd 1", "correlation 0.1", "slope 1"]), (2000, 20_000, 200_000)),
    "measure": (measure(planning="error 0.1"), (5000, 50_000, 500_000)),
}


def _for_each_analysis(named: dict[str, jobs.Job]) -> Iterator[Case]:
    for name, job in named.items():
        yield from (Case(f"{name}, {kind}", study, sizes, job) for kind, (study, sizes) in PLANNED.items())


def _planning() -> Iterator[Case]:
    rehearse = f"`rehearse --runs {jobs.REHEARSALS}`"
    yield from _for_each_analysis({"`check --data`": jobs.CHECK_DATA, "`plan`": jobs.PLAN, rehearse: jobs.REHEARSE})
    drifting = measure(**BOUNDED, drift="tv 0.01", planning="error 0.1")
    yield Case("`plan`, measure with drift", drifting, PLANNED["measure"][1], jobs.PLAN)
    yield Case("`sample`", *PLANNED["measure"], jobs.SAMPLE)


def _lock() -> Iterator[Case]:
    early, own = compare(draws.unanswered_forecasts), {"large": [within(3), targets.SMALL_LOCK]}
    yield Case("`lock`, to a million rows", early, (1000, *MILLION[1:]), jobs.LOCK, rivals.READING, targets=own)
    yield from _for_each_analysis({"`lock`": jobs.LOCK, "`run`, locked": jobs.RUN_LOCKED})
    yield Case("`amend`", *PLANNED["compare"], jobs.AMEND)
    yield Case("`diff`", *PLANNED["compare"], jobs.DIFF, rivals.CHECK, targets={"small": [within(1.2)]})


def _output() -> Iterator[Case]:
    yield from _for_each_analysis({"`verify`": jobs.VERIFY, "`report`": jobs.REPORT})
    yield Case("`bundle`", *PLANNED["compare"], jobs.BUNDLE)


SUITES = {
    "spec": ("Specs without data, by their lines", [*_spec()]),
    "compare": ("compare, with 20 models", [*_compare()]),
    "restrictions": ("Restrictions, with 20 models", [*_restrictions()]),
    "units": ("Restrictions on more units, with 5 models", [*_units()]),
    "effect": ("effect, with 20 controls and 200 blocks", [*_effect()]),
    "measure": ("measure, with 1,000 labels, or 300 at the small size", [*_measure()]),
    "planning": ("Before the outcomes exist", [*_planning()]),
    "lock": ("The lock", [*_lock()]),
    "output": ("After a run", [*_output()]),
}
