"""Removing a job's children: all of them between attempts, and all but the runner's logs at the end."""

from pulumi_dask_api.job import Cleanup, Phase
from pulumi_dask_operator.observed import tags
from pulumi_dask_operator.observed.dask import Job
from pulumi_dask_operator.planning import pods, queueing
from pulumi_dask_operator.planning.job_state import JobPlan, own_cluster, runner_pods
from pulumi_dask_operator.planning.plan import holds

# The kubelet stops a Pod that is past its deadline, and keeps it with its logs. A deletion would lose them.
_STOP_NOW = {"spec": {"activeDeadlineSeconds": 1}}


def _remove_cluster(plan: JobPlan, job: Job) -> bool:
    """Returns whether it has gone, with all that it made."""
    cluster, tag = own_cluster(plan, job), tags.job(job.name)
    members, services = plan.world.pods.find(job.namespace, tag), plan.world.services.find(job.namespace, tag)
    # The garbage collector would get there too, at 20 objects a second, while a preemptor waits.
    plan.delete(cluster, *services, *members)
    return not (pods.lingering(plan, members) or cluster or services)


def _remove_runners(plan: JobPlan, job: Job) -> bool:
    runners = plan.world.runners.find(job.namespace, tags.job(job.name))
    members = plan.world.pods.find(job.namespace, tags.runner_of(job.name))
    plan.delete(*runners, *members, *plan.world.budgets.children(job))
    return not (pods.lingering(plan, members) or runners)


def vacate(plan: JobPlan, job: Job) -> bool:
    """Returns whether nothing is left of an earlier attempt, or of an earlier job with this name."""
    return all([_remove_runners(plan, job), _remove_cluster(plan, job)])


def _stop_runners(plan: JobPlan, job: Job) -> bool:
    """Returns whether none is left running, sidecars included."""
    unfinished = pods.lingering(plan, (pod for pod in runner_pods(plan, job) if not pod.finished))
    for pod in unfinished:
        if pod.started is None:
            plan.delete(pod)
        elif not (pod.told_to_stop or pod.deleted or (pod.dead and pod.alone)):
            plan.patch(pod, _STOP_NOW, blind=True)
    plan.delete(*plan.world.budgets.children(job))
    for runner in plan.world.runners.children(job):
        # Or it might yet create a Pod that was refused until now.
        owed = len(runner_pods(plan, job)) < runner.completions
        if owed and not (unfinished or runner.complete or runner.failure or runner.told_to_stop):
            plan.patch(runner, _STOP_NOW, blind=True)
    return not unfinished


def clean_up(plan: JobPlan, job: Job) -> None:
    status = plan.status
    rules = Cleanup() if job.problem else job.spec.cleanup
    expired = rules.ttl_seconds is not None and plan.elapsed(status.end_time, rules.ttl_seconds)
    stopped = _remove_runners(plan, job) if expired else _stop_runners(plan, job)
    succeeded = status.phase == Phase.SUCCEEDED
    keep = rules.keep_cluster_after_success_seconds if succeeded else rules.keep_cluster_after_failure_seconds
    cluster = own_cluster(plan, job)
    wanted = cluster and not cluster.deleted and not holds(status, "CleanedUp") and not job.raw_spec.get("suspend")
    if wanted and not plan.elapsed(status.end_time, keep):
        evicted = status.admission and queueing.revoked(plan, status.admission)
        if not evicted:
            plan.condition("CleanedUp", False, "ClusterKept", f"the cluster is kept for {keep} s after the end")
            return
    if all([_remove_cluster(plan, job), stopped]) and queueing.release(plan, outcome=status.phase):
        plan.set(admission=None)
        plan.forget("PodsHealthy")
        plan.condition("CleanedUp", True, "Expired" if expired else "ClusterRemoved")
