name: dask-python-program
description: A team's jobs, written in Python
runtime:
  name: python
  options:
    virtualenv: .venv
