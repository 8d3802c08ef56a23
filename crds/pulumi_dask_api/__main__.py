"""Writes the CRDs as YAML, beside this package in a checkout."""

from pathlib import Path

from pulumi_dask_api.crds import files

for name, text in files().items():
    (Path(__file__).parents[1] / name).write_text(text, encoding="utf-8")
