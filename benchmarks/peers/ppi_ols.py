"""ppi_py's interval for a least-squares slope:  ppi_ols.py FILE"""

import sys

import numpy as np
import pandas as pd
from ppi_py import ppi_ols_ci


def interval(regressors, human, machine):
    labelled = ~np.isnan(human)
    return ppi_ols_ci(
        regressors[labelled], human[labelled], machine[labelled], regressors[~labelled], machine[~labelled], alpha=0.05
    )


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    print(
        interval(
            table.filter(regex="^x").assign(one=1.0).to_numpy(), table["human"].to_numpy(), table["machine"].to_numpy()
        )
    )
