"""This operator against dask-kubernetes, in the sandbox. docs/performance.md has the method."""
