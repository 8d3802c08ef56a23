description: Rules for Dask jobs and clusters. docs/policy.md lists them.
version: 0.1.0
runtime:
  name: python
  options:
    virtualenv: ../.venv
