"""Deploys the `pulumi-dask:platform` and `pulumi-dask:team` sections of the stack's file in stacks/."""

import pulumi_dask

pulumi_dask.run()
