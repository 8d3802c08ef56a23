"""Loads samples on any worker, and fits a line on the workers that offer the resource GPU."""

import argparse

import numpy as np
from distributed import Client
from samples import PARTS, load


def fit(parts: list[tuple[np.ndarray, np.ndarray]], rounds: int) -> tuple[float, float]:
    x, y = np.concatenate(parts, axis=1)
    slope = intercept = 0.0
    for _ in range(rounds):
        error = slope * x + intercept - y
        slope, intercept = slope - (error * x).mean() / 2, intercept - error.mean() / 2
    return slope, intercept


parser = argparse.ArgumentParser()
parser.add_argument("--rounds", type=int, default=20)

with Client() as client:
    parts = client.map(load, range(PARTS))
    slope, intercept = client.submit(fit, parts, parser.parse_args().rounds, resources={"GPU": 1}).result()
    print(f"y = {slope:.2f}x + {intercept:.2f}")
