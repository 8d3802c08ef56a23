"""Everything that ends an attempt short of success. Whatever is wanted and not running has a deadline."""

from pulumi_dask_api.job import Phase
from pulumi_dask_api.reasons import ConditionType, Reason
from pulumi_dask_api.status import Condition, Restarts
from pulumi_dask_operator.manifests import worker as worker_manifests
from pulumi_dask_operator.observed.builtin import RunnerJob
from pulumi_dask_operator.observed.dask import Cluster, Group, Job
from pulumi_dask_operator.observed.pod import Pod
from pulumi_dask_operator.planning import control
from pulumi_dask_operator.planning.job import code, hold
from pulumi_dask_operator.planning.job import runner as runners
from pulumi_dask_operator.planning.job.phases import Failure, JobPlan, Retry, needs_no_cluster, runner_pods
from pulumi_dask_operator.planning.plan import Refusal
from pulumi_dask_operator.planning.plan.lookups import LatestEvent, SchedulerState
from pulumi_dask_operator.planning.pods import endings, health, packages

_EVENT_POLL_SECONDS = 2
_TASK_POLL_SECONDS = 5


def find(plan: JobPlan, job: Job, cluster: Cluster | None, runner: RunnerJob | None) -> Failure | None:
    """A lost scheduler comes before the runner, which fails because of it."""
    return (
        code.find_mismatch(plan, job)
        or _packages_refused(plan, job, cluster)
        or _cluster_lost(plan, job, cluster)
        or runners.find_failure(plan, job, cluster, runner)
        or _runner_stuck(plan, job, runner)
        or (_scheduler_stuck(plan, job, cluster) if cluster and job.spec.cluster else None)
        or _overdue(plan, job, runner)
        or (_workers_missing(plan, job, cluster) if cluster else None)
    )


def _packages_refused(plan: JobPlan, job: Job, cluster: Cluster | None) -> Failure | None:
    ending = packages.incurable_exit(plan, cluster if job.spec.cluster else None, runner_pods(plan, job))
    return Failure(ending.reason, ending.message or endings.describe(ending), Retry.NEVER, ending) if ending else None


def _cluster_lost(plan: JobPlan, job: Job, cluster: Cluster | None) -> Failure | None:
    if needs_no_cluster(plan, job):
        return None
    started_on = plan.status.scheduler_uid
    if cluster is None or cluster.deleted:
        not_made_yet = cluster is None and hold.applies(plan, job)
        if not_made_yet:
            return None
        message = f"the DaskCluster {plan.status.cluster_name} was deleted"
        if cluster and cluster.finalizers:
            message += f", and is held by the finalizer {cluster.finalizers[0]}"
        return Failure(Reason.CLUSTER_LOST, message)
    if not job.spec.cluster and not cluster.runs:
        message = f"the cluster {cluster.name} stopped: {cluster.status.message}"
        return Failure(Reason.CLUSTER_LOST, message, Retry.DISRUPTION)
    if started_on is None or started_on == cluster.status.scheduler_uid:
        return None
    ending = cluster.status.last_scheduler_exit
    if ending is None or ending.uid != started_on:
        return Failure(Reason.SCHEDULER_LOST, "the scheduler was replaced while the job ran")
    if ending.reason == Reason.COMPLETED:
        # Client.shutdown() does this, and the program may have more to do.
        return None
    retry = Retry.DISRUPTION if ending.disrupted else Retry.BACKOFF
    return Failure(Reason.SCHEDULER_LOST, f"the scheduler was lost: {endings.describe(ending)}", retry, ending)


def _runner_stuck(plan: JobPlan, job: Job, runner: RunnerJob | None) -> Failure | None:
    pods = runner_pods(plan, job)
    watched = (pod for pod in pods if not pod.is_held and (not pod.running or pod.program_is_unclear))
    fault = health.find_fault(plan, watched)
    lacks_pods = runner is not None and len(pods) < runner.completions and not hold.applies(plan, job)
    if not fault and runner and lacks_pods and plan.set_timer(runner.created, _EVENT_POLL_SECONDS).expired:
        # The Job controller tells of a refused Pod only in an Event.
        plan.wake_in(_EVENT_POLL_SECONDS)
        event = plan.look_up(LatestEvent(job.namespace, runner.uid))
        if event.get("reason") == "FailedCreate":
            fault = health.fault_of(Refusal.in_event(Pod.kind.name, event))
    if fault is None:
        plan.remove_conditions(ConditionType.PODS_HEALTHY)
        return None
    condition = plan.set_condition(ConditionType.PODS_HEALTHY, False, fault.reason, fault.message)
    if plan.status.phase == Phase.STARTING:
        plan.status.reason, plan.status.message = fault.reason, fault.message
    return _failure_from(plan, job, condition)


def _failure_from(plan: JobPlan, job: Job, fault: Condition) -> Failure | None:
    """A fault that is known to need a person fails the job before the start deadline would."""
    if fault.reason in health.INCURABLE:
        return Failure(fault.reason, fault.message, Retry.NEVER)
    if fault.reason in (*health.CURABLE, Reason.SERVICE_MISMATCH):
        expired = plan.set_timer(fault.last_transition_time, job.spec.fault_grace_seconds).expired
        return Failure(fault.reason, fault.message) if expired else None
    return None


def _crash_loop(reason: Reason, restarts: Restarts, fault: Condition) -> Failure:
    if restarts.last.reason == Reason.RUNTIME_ENV_FAILED:
        reason = Reason.RUNTIME_ENV_FAILED
    return Failure(reason, f"{restarts.count} starts in a row failed: {fault.message}", culprit=restarts.last)


def _scheduler_stuck(plan: JobPlan, job: Job, cluster: Cluster) -> Failure | None:
    status = cluster.status
    if status.reason == Reason.INVALID_SPEC:
        return Failure(Reason.INVALID_SPEC, status.message or "", Retry.NEVER)
    fault = status.failing(ConditionType.PODS_HEALTHY) or status.failing(ConditionType.SCHEDULER_READY)
    if fault and fault.reason == Reason.CRASH_LOOP and status.scheduler_restarts:
        return _crash_loop(Reason.SCHEDULER_CRASHING, status.scheduler_restarts, fault)
    return _failure_from(plan, job, fault) if fault else None


def _overdue(plan: JobPlan, job: Job, runner: RunnerJob | None) -> Failure | None:
    spec, status = job.spec, plan.status
    if spec.active_deadline_seconds and plan.set_timer(status.attempt_start_time, spec.active_deadline_seconds).expired:
        message = f"the attempt took more than {spec.active_deadline_seconds} s (activeDeadlineSeconds)"
        return Failure(Reason.DEADLINE_EXCEEDED, message, Retry.NEVER)
    wanted = runner.completions if runner else 1
    started = sum(pod.all_started for pod in runner_pods(plan, job))
    if started >= wanted or not plan.set_timer(status.attempt_start_time, spec.start_deadline_seconds).expired:
        return None
    who = "the runner" if wanted == 1 else f"{wanted - started} of {wanted} runners"
    fault = status.failing(ConditionType.PODS_HEALTHY)
    message = f"{who} had not started after {_start_deadline(job)}: {fault.message if fault else status.message}"
    return Failure(Reason.START_DEADLINE_EXCEEDED, message)


def _start_deadline(job: Job) -> str:
    return f"{job.spec.start_deadline_seconds} s (startDeadlineSeconds)"


def _has_lasted_too_long(plan: JobPlan, job: Job, lack: Condition) -> bool:
    # A shared cluster may have lacked workers long before this job came.
    since = max(lack.last_transition_time, plan.status.attempt_start_time or plan.now)
    return plan.set_timer(since, job.spec.start_deadline_seconds).expired


def _workers_missing(plan: JobPlan, job: Job, cluster: Cluster) -> Failure | None:
    """A group that does not come fails the job only if the job has no other workers, or has tasks that need it."""
    groups = [group for group in plan.world.groups_of(cluster) if group.spec.worker.replicas and not group.larger_than]
    failures = {group: failure for group in groups if (failure := _failure_of_group(plan, job, cluster, group))}
    stalled = cluster.status.failing(ConditionType.TASKS_RUNNABLE)
    if not (stalled and _has_lasted_too_long(plan, job, stalled)):
        stalled = None
    if not failures and not stalled:
        return None

    plan.wake_in(_TASK_POLL_SECONDS)
    answer = control.scheduler_state(plan, cluster)
    state = answer if isinstance(answer, SchedulerState) else None
    if failures and len(failures) == len(groups) and not (state and state.workers):
        return next(iter(failures.values()))
    # Where other clients share the cluster, the tasks that are stuck may be theirs.
    if state is None or (not job.spec.cluster and state.clients > job.spec.parallelism):
        return None
    for group, failure in failures.items():
        offered = worker_manifests.dask_resources(group)
        if any(each.resources and each.can_run_with(offered) for each in state.unrunnable):
            return failure
    if stalled and state.is_stalled:
        return Failure(Reason.WORKERS_UNAVAILABLE, f"no task ran for {_start_deadline(job)}: {stalled.message}")
    return None


def _failure_of_group(plan: JobPlan, job: Job, cluster: Cluster, group: Group) -> Failure | None:
    """How the job fails if it turns out to need this group."""
    status = group.status
    fault, empty = status.failing(ConditionType.PODS_HEALTHY), status.failing(ConditionType.WORKERS_AVAILABLE)
    failure = None
    if fault and job.spec.cluster and group.nested:
        if fault.reason == Reason.CRASH_LOOP and status.restarts:
            failure = _crash_loop(Reason.WORKERS_CRASHING, status.restarts, fault)
        elif empty:
            failure = _failure_from(plan, job, fault)
    # A crashing group has a worker for a moment now and then.
    lack = fault if fault and fault.reason == Reason.CRASH_LOOP else empty
    if failure is None and lack and _has_lasted_too_long(plan, job, lack):
        why = fault or status.failing(ConditionType.READY) or status.failing(ConditionType.WITHIN_RESERVATION) or lack
        failure = Failure(Reason.WORKERS_UNAVAILABLE, f"no worker ran for {_start_deadline(job)}: {why.message}")
    if failure is None:
        return None
    return Failure(
        failure.reason, f"worker group {group.short_name}: {failure.message}", failure.retry, failure.culprit
    )
