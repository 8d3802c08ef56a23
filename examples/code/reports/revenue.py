"""Adds up the revenue of the last days."""

import argparse

from distributed import Client
from pricing import revenue_of_day

parser = argparse.ArgumentParser()
parser.add_argument("--days", type=int, default=1)
days = parser.parse_args().days

with Client() as client:
    print(f"Revenue of {days} days is {sum(client.gather(client.map(revenue_of_day, range(days)))):,}")
