import math
import os

from distributed import Client


def is_prime(n: int) -> bool:
    return all(n % divisor for divisor in range(2, math.isqrt(n) + 1))


limit = int(os.environ["LIMIT"])
with Client() as client:
    counts = client.map(lambda first: sum(map(is_prime, range(first, limit, 4))), range(2, 6))
    print(f"There are {sum(client.gather(counts))} primes below {limit}")
