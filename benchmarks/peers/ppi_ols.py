"""ppi_py's interval for a least-squares slope, or for a mean or a logistic slope:  ppi_ols.py FILE mean|ols|logistic"""

import sys

import numpy as np
import pandas as pd
import ppi_py


def arrays(table):
    regressors = [table[name] for name in table.columns if name.startswith("x")]
    return np.column_stack([*regressors, np.ones(len(table))]), table["human"].to_numpy(), table["machine"].to_numpy()


def interval(regressors, human, machine, estimate="ols"):
    labelled = ~np.isnan(human)
    if estimate == "mean":
        return ppi_py.ppi_mean_ci(human[labelled], machine[labelled], machine[~labelled], alpha=0.05)
    return {"ols": ppi_py.ppi_ols_ci, "logistic": ppi_py.ppi_logistic_ci}[estimate](
        regressors[labelled], human[labelled], machine[labelled], regressors[~labelled], machine[~labelled], alpha=0.05
    )


if __name__ == "__main__":
    print(interval(*arrays(pd.read_csv(sys.argv[1])), sys.argv[2]))
