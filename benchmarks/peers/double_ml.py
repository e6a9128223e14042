"""DoubleML's partially linear model with one-way clusters:  double_ml.py FILE LEARNER"""

import sys
import warnings

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLPLR
from sklearn import linear_model


def learner(name):
    if name == "boosting":
        from lightgbm import LGBMRegressor

        return LGBMRegressor(verbose=-1)
    if name == "forest":
        from sklearn.ensemble import RandomForestRegressor

        return RandomForestRegressor(min_samples_leaf=10, max_features=0.5, n_jobs=-1)
    return {"ols": linear_model.LinearRegression, "ridge": linear_model.RidgeCV, "lasso": linear_model.LassoCV}[name]()


def fit(table, name):
    controls = [column for column in table if column.startswith("x")]
    data = DoubleMLData(table, "y", "d", controls, cluster_cols="block")
    with warnings.catch_warnings(action="ignore"):
        return DoubleMLPLR(data, learner(name), learner(name), n_folds=5).fit()


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    model = fit(table, sys.argv[2])
    fits = [
        1 - np.mean((table[c] - model.predictions[m].ravel()) ** 2) / table[c].var()
        for c, m in (("d", "ml_m"), ("y", "ml_l"))
    ]
    np.savetxt(f"{sys.argv[1]}.r2", fits)
