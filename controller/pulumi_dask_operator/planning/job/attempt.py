"""One attempt of a job: its cluster, then its runner, then the outcome."""

from pulumi_dask_api import names, secret_refs
from pulumi_dask_api.admission import Admission, Reservation
from pulumi_dask_api.cluster import DaskClusterSpec
from pulumi_dask_api.edits import AT_ONCE, with_edits
from pulumi_dask_api.job import JobCluster, Phase
from pulumi_dask_api.masks import Masks
from pulumi_dask_api.memory_retry import size_of
from pulumi_dask_api.patches import merge_patch
from pulumi_dask_api.quantity import memory_text
from pulumi_dask_api.reasons import ConditionType, Reason
from pulumi_dask_api.sizing import RUNNER_SET, most_workers
from pulumi_dask_operator.manifests import job as manifests
from pulumi_dask_operator.manifests import node_port
from pulumi_dask_operator.manifests.scheduler import budget
from pulumi_dask_operator.manifests.template import wants_protection
from pulumi_dask_operator.manifests.workload import fits
from pulumi_dask_operator.observed.builtin import RunnerJob
from pulumi_dask_operator.observed.dask import Cluster, Job
from pulumi_dask_operator.planning import control, inheritance
from pulumi_dask_operator.planning.job import causes, faults, hold, result
from pulumi_dask_operator.planning.job.phases import (
    JobPlan,
    attempt_cluster,
    enter,
    fail,
    finish,
    needs_no_cluster,
    runner_job,
    runner_pods,
)
from pulumi_dask_operator.planning.kueue import charges, conditions
from pulumi_dask_operator.planning.plan.lookups import DashboardCounts, Exists, SchedulerState
from pulumi_dask_operator.runtime.objects import Json

_WORKER_POLL_SECONDS = 1


def note_success(plan: JobPlan, job: Job) -> None:
    _note_runner(plan, job)
    plan.status.exit_code = 0
    try:
        text = result.result_of([pod for pod in runner_pods(plan, job) if pod.exited_cleanly])
    except ValueError as error:
        finish(plan, Phase.FAILED, Reason.INVALID_RESULT, str(error))
    else:
        # The meter has masked what comes from Secrets, and the operator knows what the spec has in plain text.
        plan.status.result = text and Masks(secret_refs.plain_values(job.raw_spec)).hide_in_result(text)
        finish(plan, Phase.SUCCEEDED, Reason.SUCCEEDED, "the runner exited with 0")


def _note_runner(plan: JobPlan, job: Job) -> None:
    if runner := runner_job(plan, job):
        plan.status.runner_uid = runner.uid
    if runners := runner_pods(plan, job):
        plan.status.job_runner_pod_name = runners[0].name


def supervise(plan: JobPlan, job: Job) -> None:
    if not hold.applies(plan, job):
        _note_runner(plan, job)
    cluster, runner = attempt_cluster(plan, job), runner_job(plan, job)
    if failure := faults.find(plan, job, cluster, runner):
        if explained := causes.explained(plan, job, failure):
            fail(plan, job, explained)
    elif cluster or needs_no_cluster(plan, job):
        _advance(plan, job, cluster, runner)
    elif job.spec.cluster and hold.applies(plan, job):
        create_cluster(plan, job, job.spec.cluster)


def create_cluster(plan: JobPlan, job: Job, wanted: JobCluster) -> None:
    cluster = manifests.cluster(job, wanted, plan.status.attempt)
    if job.spec.memory_retry:
        cluster["spec"]["memoryRetry"] = job.spec.memory_retry.to_json()
    plan.create(cluster, instead=node_port.closed(cluster))


def pods_ready(plan: JobPlan, job: Job) -> bool | None:
    """None until the attempt has a cluster, and once it has ended."""
    cluster, runner = attempt_cluster(plan, job), runner_job(plan, job)
    if not job.in_attempt or plan.status.phase not in (Phase.STARTING, Phase.RUNNING):
        return None
    if cluster is None and not needs_no_cluster(plan, job):
        return None
    started = sum(pod.started is not None for pod in runner_pods(plan, job))
    if started < (runner.completions if runner else 1):
        return False
    return cluster is None or not job.spec.cluster or conditions.can_compute(cluster.status)


def _advance(plan: JobPlan, job: Job, cluster: Cluster | None, runner: RunnerJob | None) -> None:
    runners = runner_pods(plan, job)
    if cluster:
        plan.status.scheduler_address = cluster.status.scheduler_address
        plan.status.dashboard_address = cluster.status.dashboard_address
    if cluster and job.spec.cluster and cluster.usable:
        _pass_on_edits(plan, job, job.spec.cluster, cluster)
        if within := cluster.status.condition(ConditionType.WITHIN_RESERVATION):
            plan.set_condition(ConditionType.WITHIN_RESERVATION, within.status == "True", within.reason, within.message)
    if plan.status.runner_uid is None:
        _start_runner(plan, job, cluster, runner)
    elif plan.status.phase == Phase.RUNNING or any(pod.started for pod in runners):
        enter(plan, Phase.RUNNING, Reason.RUNNING, _running_message(plan, job, cluster))
    if cluster and not hold.applies(plan, job):
        hold.lift(plan, job, cluster)
    for pod in runners:
        inheritance.propagate(plan, pod, manifests.runner_metadata(job))
    if runner and any(pod.scheduled for pod in runners):
        _protect_from_eviction(plan, job, runner)


def _running_message(plan: JobPlan, job: Job, cluster: Cluster | None) -> str:
    """What a job that goes on is missing."""
    if fault := plan.status.failing(ConditionType.PODS_HEALTHY) or plan.status.condition(ConditionType.STUCK):
        return fault.message
    if cluster and (lack := _what_the_cluster_lacks(plan, job, cluster)):
        return lack
    for pod in runner_pods(plan, job):
        if pod.program_is_unclear and pod.some_program_ended and pod.running:
            still = ", ".join(pod.running_programs)
            return f"waiting for the container {still}: if it is a sidecar, name the program's container {names.RUNNER}"
    return ""


def _what_the_cluster_lacks(plan: JobPlan, job: Job, cluster: Cluster) -> str | None:
    for group in plan.world.groups_of(cluster):
        counts = group.status
        if fault := counts.failing(ConditionType.PODS_HEALTHY):
            ready = f"{counts.ready_replicas} of {counts.desired_replicas} workers"
            return f"worker group {group.short_name} has {ready}: {fault.message}"
        if group.larger_than and group.spec.worker.replicas and not counts.ready_replicas:
            size = memory_text(int(size_of(group.spec.worker.spec) or 0))
            why = counts.failing(ConditionType.WITHIN_RESERVATION)
            return f"a task has outgrown its worker, and waits for one of {size}" + (f": {why.message}" if why else "")
    status = cluster.status
    if status.failing(ConditionType.WORKERS_AVAILABLE) and (unready := status.failing(ConditionType.READY)):
        return unready.message
    if job.spec.cluster:
        lack = status.failing(ConditionType.TASKS_RUNNABLE) or status.failing(ConditionType.WITHIN_RESERVATION)
        if lack:
            return lack.message
    return None


def _start_runner(plan: JobPlan, job: Job, cluster: Cluster | None, runner: RunnerJob | None) -> None:
    """`runner` is one that was made early."""
    if cluster and plan.status.scheduler_uid is None and _waits_for_cluster(plan, job, cluster):
        if runner is None and hold.may_be_made_early(plan, job, cluster) and _may_create_runner(plan, job):
            # A refusal is told when its turn has come.
            plan.create(_runner(plan, job, cluster, held=True), optional=True)
        return
    if runner is None and not _may_create_runner(plan, job):
        return
    if cluster:
        plan.status.scheduler_uid = plan.status.scheduler_uid or cluster.status.scheduler_uid
    if not plan.status.failing(ConditionType.PODS_HEALTHY):
        enter(plan, Phase.STARTING, Reason.RUNNER_STARTING, "the runner is starting")
    if runner:
        _note_runner(plan, job)
    else:
        plan.create(_runner(plan, job, cluster, held=False))


def _waits_for_cluster(plan: JobPlan, job: Job, cluster: Cluster) -> bool:
    """If it does, this also says why."""
    if not cluster.status.is_true(ConditionType.SCHEDULER_READY):
        if why := cluster.status.failing(ConditionType.SCHEDULER_READY):
            enter(plan, Phase.STARTING, why.reason, why.message)
        return True
    if shortfall := _worker_shortfall(plan, job, cluster):
        plan.wake_in(_WORKER_POLL_SECONDS)
        enter(plan, Phase.STARTING, Reason.WAITING_FOR_WORKERS, shortfall)
    return shortfall is not None


def _runners_reservation(plan: JobPlan) -> Reservation | None:
    return plan.status.admission.pod_set(RUNNER_SET) if plan.status.admission else None


def _may_create_runner(plan: JobPlan, job: Job) -> bool:
    """This stops an attempt whose reservation no longer covers the runner."""
    reservation = _runners_reservation(plan)
    covered = reservation and fits(job.spec.job.spec, reservation) and job.spec.parallelism <= reservation.count
    if plan.status.admission and not covered:
        enter(plan, Phase.STOPPING, Reason.RESERVATION_OUTGROWN, "the runner was edited and needs a new reservation")
        return False
    if reservation and charges.free_places(plan, job.namespace, reservation) < job.spec.parallelism:
        # The batch Job was made, and only its Pods have reached the cache.
        return False
    # The cache may be behind. A runner that went with the job would be made again, and run the program twice.
    return plan.look_up(Exists(Job.kind, job.key))


def _runner(plan: JobPlan, job: Job, cluster: Cluster | None, *, held: bool) -> Json:
    return manifests.runner(
        job,
        on=cluster,
        address=plan.status.scheduler_address or "",
        reservation=_runners_reservation(plan),
        groups=plan.world.groups_of(cluster) if cluster else [],
        token_hash=plan.settings.token_hash(job, "control"),
        held=held,
    )


def _worker_shortfall(plan: JobPlan, job: Job, cluster: Cluster) -> str | None:
    """A message while fewer than `minWorkers` have connected."""
    needed, admission = job.spec.min_workers, plan.status.admission
    if admission and job.spec.cluster:
        needed = min(needed, _workers_to_count_on(job.spec.cluster.spec, admission))
    if needed == 0:
        return None
    state = control.scheduler_state(plan, cluster)
    if isinstance(state, SchedulerState):
        connected = len(state.workers)
    else:
        counts = control.dashboard_counts(plan, cluster)
        connected = counts.workers if isinstance(counts, DashboardCounts) else 0
    if connected >= needed:
        return None
    message = f"{connected} of {needed} workers have connected"
    why = cluster.status.failing(ConditionType.READY) or cluster.status.failing(ConditionType.WITHIN_RESERVATION)
    return f"{message}: {why.message}" if why and why.reason != Reason.WORKERS_STARTING else message


def _workers_to_count_on(cluster: DaskClusterSpec, admission: Admission) -> int:
    """A group that sets `minReplicas` has agreed to start with as many workers as Kueue admits."""
    total = 0
    for name, (worker, autoscaling) in cluster.groups().items():
        reservation = admission.pod_set(name)
        total += (
            reservation.count if reservation and worker.min_replicas else most_workers(worker.replicas, autoscaling)
        )
    return total


def _protect_from_eviction(plan: JobPlan, job: Job, runner: RunnerJob) -> None:
    if wants_protection(manifests.runner_metadata(job)) and not plan.world.budgets.get(job.namespace, runner.name):
        labels = manifests.runner_selector(job)
        plan.create(budget(runner.name, owner=job, labels=labels, pods=runner.completions), optional=True)


def _pass_on_edits(plan: JobPlan, job: Job, wanted: JobCluster, cluster: Cluster) -> None:
    """The edits that apply at once reach the attempt's cluster. Any other waits for the next attempt."""
    fixed = {"idle_timeout": 0, "memory_retry": cluster.spec.memory_retry}
    edited = with_edits(cluster.spec, wanted.spec.model_copy(update=fixed), AT_ONCE)
    if changes := merge_patch(cluster.spec.to_json(), edited.to_json()):
        plan.patch(cluster, {"spec": changes})
    inheritance.propagate(plan, cluster, manifests.cluster_metadata(job, wanted, plan.status.attempt))
