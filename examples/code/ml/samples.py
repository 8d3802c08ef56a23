"""Stands in for a feature store: points on the line y = 3x + 1."""

import numpy as np

PARTS = 4


def load(part: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(part).normal(size=10_000)
    return x, 3 * x + 1
