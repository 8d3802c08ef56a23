"""The seeds of the random tests."""

import os
import random

# The processes of one parallel run must collect the same tests.
_draws = random.Random(os.environ.get("PYTEST_XDIST_TESTRUNUID"))


def seeds(*usual):
    """SOAK_ROUNDS gives that many times as many, all new. SEED repeats the one that a failed test's name shows."""
    if "SEED" in os.environ:
        return [int(os.environ["SEED"])]
    rounds = int(os.environ.get("SOAK_ROUNDS", 0))
    return _draws.sample(range(10**6), rounds * len(usual)) or list(usual)
