"""Checks the samples before anything is trained on them."""

import numpy as np
from distributed import Client
from samples import PARTS, load


def count_valid(part: int) -> int:
    x, y = load(part)
    return int(np.isfinite(x + y).sum())


with Client() as client:
    print(f"{sum(client.gather(client.map(count_valid, range(PARTS)))):,} valid samples")
