"""A team's jobs from the stack file and from job files together, with their references checked."""

import glob
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from pulumi_dask.config.base import ConfigError, nearest, report, validate
from pulumi_dask.config.files import read_yaml
from pulumi_dask.config.team import JobConfig, JobFile, TeamConfig


class Declared(NamedTuple):
    config: JobConfig
    path: str
    """Where it is written, for messages."""


def _is_job(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("entrypoint"), str)


def _from_file(name: str) -> dict[str, Declared]:
    try:
        document = read_yaml(name)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if _is_job(document):
        raise ConfigError(
            f"{name}: a job's keys are at the top: indent the job under a line with its name, as in `train:`"
        )
    # A list of jobs that was moved here with its heading.
    if isinstance(document, dict) and list(document) == ["jobs"] and not _is_job(document["jobs"]):
        document = document["jobs"]
    try:
        jobs = validate(JobFile, {"jobs": document}, path="\0").jobs
    except ConfigError as error:
        raise ConfigError(str(error).replace("\0.jobs.", f"{name}: ").replace("\0.jobs", name)) from None
    return {key: Declared(job, f"{name}: {key}") for key, job in jobs.items()}


def _reference_problems(jobs: dict[str, Declared], team: TeamConfig) -> list[str]:
    problems = []
    for name, (job, path) in jobs.items():
        if job.cluster and job.cluster not in team.clusters:
            problems.append(
                f"{path}.cluster: {job.cluster} is not in clusters ({nearest(job.cluster, team.clusters)}). "
                "For a cluster that this stack does not declare, use clusterSelector"
            )
        if name in team.clusters and not job.shares_cluster and not job.schedule:
            problems.append(f"{path}: its own cluster would have the name of clusters.{name}: rename one")
        for other in job.depends_on:
            if other not in jobs:
                problems.append(f"{path}.dependsOn: there is no job {other}: {nearest(other, jobs.keys() - {name})}")
            elif jobs[other].config.schedule:
                problems.append(f"{path}.dependsOn: {other} is scheduled, so it never ends: depend on a one-off job")
    return problems


def declared_jobs(team: TeamConfig, *, path: str) -> dict[str, Declared]:
    """In an order that has each job after those that it depends on."""
    jobs = {name: Declared(job, f"{path}.jobs.{name}") for name, job in team.jobs.items()}
    files: set[str] = set()
    for pattern in team.job_files:
        found = {Path(each).as_posix() for each in glob.glob(pattern, recursive=True) if Path(each).is_file()}
        if not found:
            # Going on would delete every job that the files held.
            raise ConfigError(f"{path}.jobFiles: {pattern} matches no file: paths start at the folder of Pulumi.yaml")
        files |= found
    problems = []
    for file in sorted(files):
        for name, job in _from_file(file).items():
            if jobs.setdefault(name, job) is not job:
                problems.append(f"{job.path}: the name is taken by {jobs[name].path}: rename one")
    if problems := problems + _reference_problems(jobs, team):
        raise report(problems)
    try:
        order = list(TopologicalSorter({name: job.config.depends_on for name, job in jobs.items()}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise ConfigError(f"{jobs[cycle[0]].path}.dependsOn: {' -> '.join(cycle)} is a cycle: remove a link") from None
    return {name: jobs[name] for name in order}
