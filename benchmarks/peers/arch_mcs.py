"""arch's model confidence set, on the squared errors of the columns f*."""

import sys

import pandas as pd
from arch.bootstrap import MCS

table = pd.read_csv(sys.argv[1])
losses = table.filter(regex="^f").sub(table["effect"], axis=0) ** 2
confidence_set = MCS(losses, size=0.05, seed=0)
confidence_set.compute()
print(confidence_set.included)
