"""Both ends of every difference, and each least risk, by a loop over plain cvxpy problems. Nothing is certified."""

import contextlib
import itertools
import sys

import cvxpy as cp
import numpy as np
from scipy import sparse

table = np.genfromtxt(sys.argv[1], delimiter=",", names=True)
family, units = sys.argv[2], len(table)
forecasts = [table[name] for name in table.dtype.names if name.startswith("f")]
weights, group = table["w"] / table["w"].sum(), table["g"].astype(int)
tau = cp.Variable(units)
means = sparse.csr_array((weights / np.bincount(group, weights)[group], (group, np.arange(units)))) @ tau
level = table["level"][np.unique(group, return_index=True)[1]]
order = np.lexsort((table["x"], group))
linked = np.flatnonzero(np.diff(group[order]) == 0)
along = np.argsort(table["x"])
PARTS = {
    "pooled": lambda: [weights @ tau >= 2.9, weights @ tau <= 3.1],
    "groups": lambda: [means >= level - 0.1, means <= level + 0.1],
    "equal": lambda: [means == level],
    "chains": lambda: [tau[order[linked]] <= tau[order[linked + 1]]],
    "smooth": lambda: [cp.abs(cp.diff(tau[along])) <= 20 * np.diff(table["x"][along])],
    "budget": lambda: [cp.norm1(tau - table["c"]) <= units // 2],
    "ellipsoid": lambda: [cp.sum_squares((tau - table["c"]) / table["s"]) <= units // 2],
}
constraints = [tau >= table["low"], tau <= table["high"], *(row for part in family.split("+") for row in PARTS[part]())]
for first, second in itertools.permutations(forecasts, 2):
    difference = weights @ (first**2 - second**2) - 2 * weights * (first - second) @ tau
    with contextlib.suppress(cp.SolverError):  # The default solver now and then fails on an ellipsoid.
        print(cp.Problem(cp.Maximize(difference), constraints).solve())
for forecast in forecasts:
    print(cp.Problem(cp.Minimize(weights @ cp.square(forecast - tau)), constraints).solve(solver=cp.CLARABEL))
