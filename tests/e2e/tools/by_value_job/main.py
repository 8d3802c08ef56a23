"""Sends its own modules to a shared cluster in every way that Dask has, and prints which version answered."""

import importlib.util
import json
import pickle

import dask
import dask.bag
import shapes.square
from distributed import Client, Lock, Variable
from version import Box, cached, number

with Client() as client:
    work = {
        "submit": client.submit(number, 0),
        "map": client.map(number, [1])[0],
        "closure": client.submit(lambda: number(0)),
        "argument": client.submit(list, map(number, [0])),
        "delayed": client.compute(dask.delayed(number, pure=True)(0)),
        "bag": client.compute(dask.bag.from_sequence([0]).map(number).max()),
        "method": client.submit(Box.number, Box(1)),
        "instance": client.submit(Box, 1),
        "cached": client.submit(cached),
        "package": client.submit(shapes.square.number),
    }
    if importlib.util.find_spec("pandas"):
        import dask.dataframe
        import pandas

        frame = dask.dataframe.from_pandas(pandas.DataFrame({"x": [1, 2]}), npartitions=2)
        work["dataframe"] = client.compute(frame.x.map(number, meta=("x", int)).max())
    results = client.gather(work)
    # Both jobs hold their futures at once, so that equal keys would share a result.
    with Lock("turn"):
        turn = "second" if client.get_metadata("first", False) else "first"
        client.set_metadata(turn, True)
    Variable(turn).set(True)
    Variable({"first": "second", "second": "first"}[turn]).get(timeout=120)

assert isinstance(results["instance"], Box) and len(pickle.dumps(number)) < 50
results |= {"argument": results["argument"][0], "instance": results["instance"].number()}
print("results", json.dumps({way: int(result) for way, result in results.items()}))
