name: dask-stack-file
description: A team's jobs, written in the stack file
runtime:
  name: python
  options:
    virtualenv: .venv
