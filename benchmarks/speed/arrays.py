"""The array functions on a simulated table:  arrays.py compare|effect|measure FILE"""

import sys
from collections.abc import Callable
from functools import partial

import polars as pl

import prespec


def call(method: str, file: object) -> Callable[[], prespec.Outcome]:
    """The call, with its arrays already read."""
    table = pl.read_csv(str(file), schema_overrides={"human": pl.Float64})
    models, controls = (table.select(pl.col(f"^{letter}\\d+$")) for letter in "fx")
    if method == "compare":
        noise = "estimated", table["se"]
        return partial(prespec.compare, models, benchmark=table["effect"], noise=noise, dependence="independent")
    if method == "effect":
        options = {"block": table["block"], "drift": "none", "learner": "ridge", "repeats": 1}
        return partial(prespec.effect, table["y"], table["d"], controls, **options)
    options = {"audit": "random", "drift": "none", "estimate": "slope", "types": {"human": "flag"}}
    options |= {"regressor": table["x4"], "controls": controls.drop("x4")}
    return partial(prespec.measure, table["machine"] == 1, table["human"], **options)


if __name__ == "__main__":
    call(*sys.argv[1:])()
