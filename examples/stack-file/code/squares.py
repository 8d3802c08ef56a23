import sys

from distributed import Client

with Client() as client:
    squares = client.map(lambda n: n * n, range(int(sys.argv[1])))
    print("The squares add up to", client.submit(sum, squares).result())
