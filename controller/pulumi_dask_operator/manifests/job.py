"""A job's children: its cluster, and the batch Job that runs its program."""

from collections.abc import Sequence

from pulumi_dask_api import names, results, secret_refs
from pulumi_dask_api.admission import Reservation
from pulumi_dask_api.job import JobCluster
from pulumi_dask_operator.manifests import command_line, meter, outputs, program, runtime_env, tls, whereabouts
from pulumi_dask_operator.manifests.metadata import child, digest, inherit
from pulumi_dask_operator.manifests.template import Template, literal
from pulumi_dask_operator.observed.builtin import RunnerJob
from pulumi_dask_operator.observed.dask import AnyCustom, Cluster, Group, Job
from pulumi_dask_operator.observed.pod import (
    DEFAULT_MESSAGE_FILE,
    OUTCOME_FINALIZER,
    OWN_MESSAGE_FILE,
    PROGRAM,
    RESULT_FILE,
)
from pulumi_dask_operator.runtime.objects import Json

# A Pod's host name is the Job's name and the Pod's index, in 63 characters.
_MAX_RUNNER_NAME = 60
_TERMINATION_LOG = "/dev/termination-log"


def job_id(job: Job) -> str:
    return job.spec.job_id or f"{job.name}-{job.uid[:8]}"


def _lineage(job: Job, attempt: int) -> dict[str, str]:
    return {names.JOB_NAME: job.name, names.ATTEMPT: str(attempt)}


def cluster_metadata(job: Job, wanted: JobCluster, attempt: int) -> Json:
    return inherit(job, wanted.metadata, labels={names.CLUSTER_NAME: job.name, **_lineage(job, attempt)})


def cluster(job: Job, wanted: JobCluster, attempt: int) -> Json:
    spec = wanted.spec.to_json() | {"idleTimeout": 0}
    if job.spec.runtime_env:
        spec["runtimeEnv"] = job.spec.runtime_env.to_json()
    metadata = cluster_metadata(job, wanted, attempt)
    metadata["annotations"] |= outputs.cluster_annotations(job, attempt)
    return child(Cluster, job.name, owner=job, metadata=metadata, spec=spec)


def runner_name(job: Job) -> str:
    suffix = f"-runner-{job.status.attempt}"
    room = _MAX_RUNNER_NAME - len(suffix)
    if len(job.name) <= room:
        return job.name + suffix
    # The digest keeps apart two long names that differ only at their ends.
    return job.name[: room - 6] + digest(job.name)[:6] + suffix


def runner_selector(job: Job) -> dict[str, str]:
    return {names.COMPONENT: names.RUNNER, **_lineage(job, job.status.attempt)}


def runner_metadata(job: Job) -> Json:
    # KubeCluster.get_logs fails on a Pod of its cluster that is neither scheduler nor worker.
    own_cluster = {names.CLUSTER_NAME: job.name} if job.spec.cluster else {}
    return inherit(job, job.spec.job.metadata, labels=runner_selector(job) | own_cluster)


def _set_command(container: Json, shell: list[str]) -> None:
    if "command" in container:
        container["command"] = shell
        container.pop("args", None)
    else:
        # Arguments keep the image's own entry point, which often activates an environment.
        container["args"] = shell


def _add_result_file(template: Template) -> None:
    """The result travels as the termination message, which the kubelet stores together with the exit code."""
    own_path = template.main.get("terminationMessagePath")
    template.add_env({names.RESULT_FILE_VARIABLE: literal(str(own_path or _TERMINATION_LOG))})
    template.metadata["annotations"][RESULT_FILE] = OWN_MESSAGE_FILE if own_path else DEFAULT_MESSAGE_FILE


def _add_dependency_results(template: Template, job: Job) -> None:
    if met := job.status.dependencies_met:
        texts = {name: (job.status.dependency_results or {}).get(name, "null") for name in met}
        template.add_env({names.RESULTS_VARIABLE: literal(results.object_text(texts))})


def runner(
    job: Job,
    *,
    on: Cluster | None,
    address: str,
    reservation: Reservation | None,
    groups: Sequence[Group] = (),
    token_hash: str = "",
    held: bool = False,
) -> Json:
    """`groups` are those of the cluster that it runs on."""
    spec, env = job.spec, job.spec.runtime_env
    template = Template(runner_metadata(job), spec.job.spec)
    template.protect()
    template.place(reservation)
    runtime_env.add_variables(template, env)
    variables = program.variable_names(template)
    if on:
        template.add_env({"DASK_SCHEDULER_ADDRESS": address}, everywhere=True)
    if job.scheduled_at:
        template.add_env({names.SCHEDULED_TIME_VARIABLE: job.scheduled_at.isoformat()})
    template.add_env(
        {
            "PULUMI_DASK_JOB_ID": literal(job_id(job)),
            "PULUMI_DASK_ATTEMPT": str(job.status.attempt),
            "PULUMI_DASK_PARALLELISM": str(spec.parallelism),
        }
    )
    template.unbuffer_output()
    folder = runtime_env.add_code_and_packages(template, env, cluster=on, job=job, held=held)
    # These come after the init container has copied the variables, since it has no use for them.
    if on:
        tls.add_to_runner(template, on)
    if on and (spec.entrypoint or spec.runtime_env):
        program.add(template, job, on, groups, variables=variables, folder=folder)
    _add_result_file(template)
    _add_dependency_results(template, job)
    outputs.add_to_runner(template, job)
    meter.mask_runtime_env(template)
    programs: list[AnyCustom | None] = [job, on, *groups]
    secrets = {ref for each in programs if each for ref in secret_refs.reached_by_dask(each.raw_spec)}
    if spec.entrypoint:
        whereabouts.add(template, token_hash)
        find_tools = f'export PATH="{folder}/packages/bin:$PATH"\n' if folder else ""
        script = program.add_start(template, in_shell=True) + find_tools + spec.entrypoint
        _set_command(template.main, meter.shell_command(template, script, others=secrets))
        template.metadata["annotations"][PROGRAM] = template.main["name"]
    elif folder and command_line.program(template.main) in ("python", "python3", "sh", "bash"):
        meter.mask(template, template.main, python="python", others=secrets)
    if on and folder and env and not spec.entrypoint:
        program.add_start(template, in_shell=False)
    template.metadata["finalizers"] = [OUTCOME_FINALIZER]
    if spec.job.share_process_namespace:
        template.let_sigterm_through()
    batch = {
        "parallelism": spec.parallelism,
        "completions": spec.parallelism,
        "completionMode": "Indexed",
        # Retries are the operator's, since each needs a fresh cluster.
        "backoffLimit": 0,
        "template": {"metadata": template.metadata, "spec": template.spec},
    }
    return child(RunnerJob, runner_name(job), owner=job, metadata=runner_metadata(job), spec=batch)
