"""One attempt of a job: its cluster, then its runner, then the outcome."""

from pulumi_dask_api import names
from pulumi_dask_api.cluster import DaskClusterSpec
from pulumi_dask_api.job import Phase
from pulumi_dask_operator.manifests import job as manifests
from pulumi_dask_operator.manifests.metadata import merge_patch
from pulumi_dask_operator.manifests.scheduler import budget
from pulumi_dask_operator.manifests.template import wants_protection
from pulumi_dask_operator.manifests.workload import RUNNER_SET, fits
from pulumi_dask_operator.observed.builtin import RunnerJob
from pulumi_dask_operator.observed.dask import Cluster, Job
from pulumi_dask_operator.planning import job_faults, queueing, scheduler
from pulumi_dask_operator.planning.job_state import JobPlan, enter, fail, finish, own_cluster, pod_sets, runner_pods
from pulumi_dask_operator.planning.plan import failing, holds
from pulumi_dask_operator.planning.questions import Counts, State
from pulumi_dask_operator.runtime.objects import Json

_WORKER_POLL_SECONDS = 1


def supervise(plan: JobPlan, job: Job) -> None:
    runner = plan.world.runners.get(job.namespace, manifests.runner_name(job))
    runner = runner if runner and runner.is_child_of(job) else None
    runners = runner_pods(plan, job)
    if runner:
        plan.set(runner_uid=runner.uid)
    if runners:
        plan.set(job_runner_pod_name=runners[0].name)
    # First, so that a result is not lost to a suspension or a preemption in the same instant.
    done = sum(pod.succeeded for pod in runners)
    # The batch Job speaks for Pods that have gone since.
    if done >= (runner.completions if runner else 1) or (runner and runner.complete and done == len(runners)):
        plan.set(exit_code=0)
        finish(plan, Phase.SUCCEEDED, "Succeeded", "the runner exited with 0")
        return
    if job.spec.suspend:
        enter(plan, Phase.STOPPING, "Suspended", "spec.suspend is true")
        return
    if plan.status.admission and (barred := queueing.revoked(plan, plan.status.admission)):
        if barred.final:
            finish(plan, Phase.FAILED, barred.reason, barred.message)
        else:
            enter(plan, Phase.STOPPING, barred.reason, barred.message)
        return
    cluster = _cluster(plan, job)
    if failure := job_faults.find(plan, job, cluster, runner):
        fail(plan, job, failure)
    elif cluster:
        _advance(plan, job, cluster, runner)
    elif job.spec.cluster and plan.status.scheduler_uid is None and plan.status.runner_uid is None:
        plan.create(manifests.cluster(job, job.spec.cluster))


def _cluster(plan: JobPlan, job: Job) -> Cluster | None:
    if job.spec.cluster:
        return own_cluster(plan, job)
    return plan.world.clusters.get(job.namespace, plan.status.cluster_name or "")


def _advance(plan: JobPlan, job: Job, cluster: Cluster, runner: RunnerJob | None) -> None:
    status, runners = cluster.status, runner_pods(plan, job)
    plan.set(scheduler_address=status.scheduler_address, dashboard_address=status.dashboard_address)
    if job.spec.cluster and cluster.usable:
        _pass_on_counts(plan, job.spec.cluster.spec, cluster)
        if reserved := status.condition("WithinReservation"):
            plan.condition(reserved.type, reserved.status == "True", reserved.reason, reserved.message)
    if plan.status.runner_uid is None:
        _start_runner(plan, job, cluster)
    elif plan.status.phase == Phase.RUNNING or any(pod.started for pod in runners):
        notice = failing(status, "WithinReservation") if job.spec.cluster else None
        notice = (failing(status, "Ready") if failing(status, "WorkersAvailable") else None) or notice
        enter(plan, Phase.RUNNING, "Running", notice.message if notice else "")
    if runner and any(pod.scheduled for pod in runners):
        _protect(plan, job, runner)
    if plan.status.admission:
        started = sum(pod.started is not None for pod in runners) >= (runner.completions if runner else 1)
        queueing.hold(plan, pod_sets(plan, job), ready=started and (holds(status, "Ready") or not job.spec.cluster))


def _start_runner(plan: JobPlan, job: Job, cluster: Cluster) -> None:
    status = cluster.status
    if plan.status.scheduler_uid is None:
        if not holds(status, "SchedulerReady"):
            if why := failing(status, "SchedulerReady"):
                enter(plan, Phase.STARTING, why.reason, why.message)
            return
        if not _enough_workers(plan, job, cluster):
            return
    granted = plan.status.admission
    reservation = granted.pod_set(RUNNER_SET) if granted else None
    if granted and not (
        reservation and fits(job.spec.job.spec, reservation) and job.spec.parallelism <= reservation.count
    ):
        enter(plan, Phase.STOPPING, "ReservationOutgrown", "the runner was edited and needs a new reservation")
        return
    plan.set(scheduler_uid=plan.status.scheduler_uid or status.scheduler_uid)
    enter(plan, Phase.STARTING, "RunnerStarting", "the runner is starting")
    plan.create(manifests.runner(job, on=cluster, address=status.scheduler_address or "", reservation=reservation))


def _enough_workers(plan: JobPlan, job: Job, cluster: Cluster) -> bool:
    needed, granted = job.spec.min_workers, plan.status.admission
    if granted and job.spec.cluster:
        # A partial admission lowers the bar.
        needed = min(
            needed, sum(each.count for each in granted.pod_sets if each.name in job.spec.cluster.spec.groups())
        )
    if needed == 0:
        return True
    state = scheduler.state(plan, cluster)
    if isinstance(state, State):
        connected = len(state.workers)
    else:
        counts = scheduler.counts(plan, cluster)
        connected = counts.workers if isinstance(counts, Counts) else 0
    if connected < needed:
        plan.wake_in(_WORKER_POLL_SECONDS)
        why = failing(cluster.status, "Ready")
        detail = f": {why.message}" if why and why.reason != "WorkersStarting" else ""
        enter(plan, Phase.STARTING, "WaitingForWorkers", f"{connected} of {needed} workers have connected{detail}")
    return connected >= needed


def _protect(plan: JobPlan, job: Job, runner: RunnerJob) -> None:
    if wants_protection(manifests.runner_metadata(job)) and not plan.world.budgets.get(job.namespace, runner.name):
        labels = manifests.runner_selector(job)
        plan.create(budget(runner.name, owner=job, labels=labels, pods=runner.completions), optional=True)


def _pass_on_counts(plan: JobPlan, wanted: DaskClusterSpec, cluster: Cluster) -> None:
    """Counts and autoscaling follow the job's spec at once. Any other edit waits for the next attempt."""
    groups = wanted.groups()
    old = cluster.spec.to_json()
    new = cluster.spec.to_json()
    for name, (worker, autoscaling) in groups.items():
        nested: list[Json] = [each for each in new.get("additionalWorkerGroups", ()) if each["name"] == name]
        for counted, scaled in (
            [(new["worker"], new)] if name == names.DEFAULT_GROUP else zip(nested, nested, strict=True)
        ):
            counted["replicas"] = worker.replicas
            scaled.pop("autoscaler", None)
            scaled |= {"autoscaler": autoscaling.to_json()} if autoscaling else {}
    if changes := merge_patch(old, new):
        plan.patch(cluster, {"spec": changes})
