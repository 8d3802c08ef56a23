"""The components take the stack file's keys, and text in a job's config may be another resource's output."""

import pulumi

from pulumi_dask import DaskJob, Team

config = pulumi.Config()
team = Team(
    config.get("team", "local"),
    {"defaults": {"image": "ghcr.io/dask/dask:2026.8.0", "resources": {"cpu": "50m", "memory": "512Mi"}}},
)
job = DaskJob(
    "primes",
    {
        "entrypoint": "python primes.py",
        "runtimeEnv": {"workingDir": "code"},
        "env": {"LIMIT": config.get("limit", "10000")},
        "wait": True,
    },
    team=team,
)

pulumi.export("status", job.status)
pulumi.export("result", job.log)
