from pulumi_policy import EnforcementLevel, PolicyPack

from pulumi_dask_policy.pack import policies

PolicyPack("pulumi-dask", policies(), EnforcementLevel.MANDATORY)
