name: pulumi-dask
description: Dask clusters and jobs on Kubernetes, one stack a team
runtime: python
stackConfigDir: stacks
