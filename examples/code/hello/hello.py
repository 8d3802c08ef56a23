"""Sums a million sales by shop, on the job's workers."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

ROWS, PARTS = 1_000_000, 8


def sales(part: int) -> pd.DataFrame:
    ids = np.arange(part, ROWS, PARTS)
    return pd.DataFrame({"shop": ids % 4, "amount": ids % 100})


with Client() as client:
    totals = dd.from_map(sales, range(PARTS)).groupby("shop").amount.sum().compute()
    print(f"{ROWS:,} sales on {len(client.nthreads())} workers add up to {totals.sum():,}")
    print("By shop", *(f"{total:,}" for total in totals.sort_index()), sep="  ")
