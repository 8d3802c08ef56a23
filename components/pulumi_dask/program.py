"""The program behind a stack file."""

import pulumi

from pulumi_dask.config import stack
from pulumi_dask.config.base import validate


def run() -> None:
    from pulumi_dask.config.platform import PlatformConfig
    from pulumi_dask.platform import Platform

    config = validate(PlatformConfig, stack.section("platform"), path="pulumi-dask:platform")
    pulumi.export("platform", Platform("platform", config).outputs)
