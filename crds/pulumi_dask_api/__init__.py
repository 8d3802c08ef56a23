"""The custom resources of `kubernetes.dask.org/v1`: the one source of the CRDs, the operator and the components."""
