"""DaskAutoscaler: up at once, and down only when demand has stayed low. The group does the draining."""

import json

from pulumi_dask_api.autoscaler import DaskAutoscalerStatus, LowDemand
from pulumi_dask_operator.manifests import worker
from pulumi_dask_operator.observed.dask import Autoscaler, Cluster, Group
from pulumi_dask_operator.planning import attachment, scheduler
from pulumi_dask_operator.planning.plan import Context, Plan
from pulumi_dask_operator.planning.questions import Counts, DemandOf, Silence, State, StillThere
from pulumi_dask_operator.runtime.objects import Json

AutoscalerPlan = Plan[DaskAutoscalerStatus]


def plan_autoscaler(autoscaler: Autoscaler, context: Context) -> AutoscalerPlan:
    plan = AutoscalerPlan(autoscaler, context)
    cluster = attachment.cluster_of(plan, autoscaler)
    if plan.actions:
        return plan
    if cluster is None:
        return _idle(plan, "ClusterMissing", f"there is no DaskCluster {autoscaler.cluster_name} in this namespace")
    if problem := autoscaler.problem or cluster.problem:
        return _idle(plan, "InvalidSpec", problem)
    spec, group = autoscaler.spec, plan.world.target_of(autoscaler)
    if group is None or not group.usable:
        return _idle(plan, "GroupMissing", f"the cluster has no usable worker group {spec.worker_group}")
    if (winner := plan.world.autoscaler_of(group)) and winner is not autoscaler:
        return _idle(plan, "Duplicate", f"the DaskAutoscaler {winner.name} scales {group.name} already")

    current = group.spec.worker.replicas
    most = _ceiling(autoscaler, group)
    least = min(spec.minimum, most)
    if cluster.runs and scheduler.endpoint(plan, cluster):
        plan.wake_in(spec.interval_seconds)
        demand = _demand(plan, cluster, group)
    else:
        _idle(plan, "SchedulerNotRunning", "the group is held at its minimum until the scheduler runs")
        demand = 0
    target = _damped(plan, min(max(demand, least), most), min(current, most), spec.scale_down_delay_seconds)
    plan.set(desired_replicas=target)
    # KubeCluster.scale deletes the autoscaler and then writes the group. The cache may show only the second.
    if target != current and plan.ask(StillThere(autoscaler.kind, autoscaler.key)):
        plan.set(last_scale_time=plan.stamp)
        plan.patch(group, {"spec": {"worker": {"replicas": target}}})
    return plan


def _idle(plan: AutoscalerPlan, reason: str, message: str) -> AutoscalerPlan:
    plan.condition("Ready", False, reason, message)
    return plan


def _ceiling(autoscaler: Autoscaler, group: Group) -> int:
    reserved = group.status.reserved_replicas
    return autoscaler.spec.maximum if reserved is None else min(autoscaler.spec.maximum, reserved)


def _damped(plan: AutoscalerPlan, demand: int, current: int, delay: int) -> int:
    """The highest demand of a whole window, so that a lull between two stages costs no workers."""
    if demand >= current:
        plan.set(low_demand=None)
        return demand
    window = plan.status.low_demand or LowDemand(since=plan.stamp, peak=demand)
    peak = min(max(window.peak, demand), current)
    if plan.elapsed(window.since, delay):
        plan.set(low_demand=None)
        return peak
    plan.set(low_demand=LowDemand(since=window.since, peak=peak))
    return current


def _demand(plan: AutoscalerPlan, cluster: Cluster, group: Group) -> int:
    state, endpoint = scheduler.state(plan, cluster), scheduler.endpoint(plan, cluster)
    silence = state if isinstance(state, Silence) else Silence("the scheduler gave no target for the group")
    if isinstance(state, State) and endpoint:
        groups = [_describe(plan, each, state) for each in plan.world.groups_of(cluster)]
        reply = plan.ask(DemandOf(endpoint, json.dumps(groups)))
        if isinstance(reply, Silence):
            silence = reply
        elif group.name in reply.targets:
            plan.condition("Ready", True, "FollowingDemand")
            return reply.targets[group.name]
    _idle(
        plan, "SchedulerSilent", f"no connected worker is removed, and growth follows Dask's own count: {silence.why}"
    )
    counts = scheduler.counts(plan, cluster)
    # That count is blind to resources, so it must not wake a GPU group.
    if not isinstance(counts, Counts) or worker.dask_resources(group):
        return group.spec.worker.replicas
    return max(group.spec.worker.replicas, counts.desired_workers - max(counts.workers - group.status.replicas, 0))


def _describe(plan: AutoscalerPlan, group: Group, state: State) -> Json:
    connected = scheduler.workers_by_pod(state, plan.world.pods.children(group))
    autoscaler = plan.world.autoscaler_of(group)
    return {
        "name": group.name,
        "threads": worker.threads(group),
        "resources": worker.dask_resources(group),
        "workers": [each.name for workers in connected.values() for each in workers],
        "adaptive": autoscaler is not None,
    } | ({"maximum": _ceiling(autoscaler, group)} if autoscaler else {})
