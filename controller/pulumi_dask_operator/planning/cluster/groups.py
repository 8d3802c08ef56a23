"""The worker groups and autoscalers that a cluster's spec declares."""

from pulumi_dask_api import names
from pulumi_dask_api.admission import Admission
from pulumi_dask_api.autoscaler import Autoscaling
from pulumi_dask_api.edits import AT_ONCE, with_edits
from pulumi_dask_api.patches import merge_patch
from pulumi_dask_api.sizing import PodSet, Scale, cluster_pod_sets
from pulumi_dask_api.worker_group import Worker
from pulumi_dask_operator.manifests.metadata import child, inherit
from pulumi_dask_operator.manifests.workload import fits
from pulumi_dask_operator.observed import index
from pulumi_dask_operator.observed.dask import DECLARED, Autoscaler, Cluster, Group
from pulumi_dask_operator.planning import inheritance
from pulumi_dask_operator.planning.plan import Steps
from pulumi_dask_operator.runtime.objects import Json

_ADAPTIVE = "adaptive"


def pod_sets(steps: Steps, cluster: Cluster) -> list[PodSet]:
    """They follow an attached autoscaler, and a count that was written to a group directly."""
    sizes: dict[str, Scale] = {}
    for name, (worker, _) in cluster.spec.groups().items():
        group = steps.world.groups.get(cluster.namespace, names.group_name(cluster.name, name))
        if group is None or not group.usable or not group.is_child_of(cluster):
            continue
        if autoscaler := steps.world.autoscaler_of(group):
            sizes[name] = autoscaler.spec
        elif group.annotations.get(DECLARED) == str(worker.replicas):
            sizes[name] = group.spec.worker.replicas
    return cluster_pod_sets(cluster.spec, sizes)


def ensure(steps: Steps, cluster: Cluster, admission: Admission | None) -> list[str]:
    """Returns the groups whose new spec is held back because it does not fit the reservation."""
    declared = cluster.spec.groups()
    _ensure_autoscalers(steps, cluster, {name: scaling for name, (_, scaling) in declared.items() if scaling})
    held = []
    for name, (worker, autoscaling) in declared.items():
        reservation = admission.pod_set(name) if admission else None
        hold = reservation is not None and not fits(worker.spec, reservation)
        if hold:
            held.append(name)
        _ensure_group(steps, cluster, name, worker, autoscaling, hold=hold)
    for group in steps.world.groups.children(cluster):
        if DECLARED in group.annotations and group.short_name not in declared and not group.deleted:
            _retire(steps, group)
    return held


def _metadata(cluster: Cluster, *, declared: str, component: str) -> Json:
    metadata = inherit(cluster, labels={names.CLUSTER_NAME: cluster.name, names.COMPONENT: component})
    metadata["annotations"][DECLARED] = declared
    return metadata


def _template(worker: Worker) -> Json:
    fields = set(Worker.model_fields) - {"replicas"}
    return worker.model_dump(mode="json", by_alias=True, include=fields, exclude_none=True)


def _ensure_group(
    steps: Steps, cluster: Cluster, name: str, worker: Worker, autoscaling: Autoscaling | None, *, hold: bool
) -> None:
    declared = _ADAPTIVE if autoscaling else str(worker.replicas)
    metadata = _metadata(cluster, declared=declared, component=names.WORKER_GROUP)
    full_name = names.group_name(cluster.name, name)
    group = steps.world.groups.get(cluster.namespace, full_name)
    if group is None or group.cluster_name != cluster.name:
        # Another cluster's group of that name makes the API server refuse, which the status then shows.
        replicas = autoscaling.minimum if autoscaling else worker.replicas
        spec = {"cluster": cluster.name, "worker": _template(worker) | {"replicas": replicas}}
        steps.create(child(Group, full_name, owner=cluster, metadata=metadata, spec=spec))
        return
    if group.deleted or not group.is_child_of(cluster):
        return
    current = group.raw_spec["worker"] if group.problem else _template(group.spec.worker)
    if not hold:
        changes = merge_patch(current, _template(worker))
    elif group.problem:
        changes = {}
    else:
        # The edits that need no quota still apply.
        changes = merge_patch(current, _template(with_edits(group.spec.worker, worker, AT_ONCE)))
    copied = group.annotations.get(DECLARED)
    # KubeCluster and `kubectl scale` write the group, so the count is copied only when the cluster's changes.
    # A default group left by dask-kubernetes has no record of that, and keeps the count that it has.
    inherited = copied is None and name == names.DEFAULT_GROUP
    if group.problem or (copied != declared and not autoscaling and not inherited):
        changes["replicas"] = worker.replicas
    if changes or copied != declared:
        steps.patch(group, {"metadata": {"annotations": {DECLARED: declared}}, "spec": {"worker": changes}})
    inheritance.propagate(steps, group, metadata)


def _retire(steps: Steps, group: Group) -> None:
    """A group that has left the spec is drained before it is deleted."""
    if group.problem or not (steps.world.pods.children(group) or group.spec.worker.replicas):
        steps.delete(group)
    elif group.spec.worker.replicas:
        steps.patch(group, {"metadata": {"annotations": {DECLARED: "0"}}, "spec": {"worker": {"replicas": 0}}})


def _ensure_autoscalers(steps: Steps, cluster: Cluster, declared: dict[str, Autoscaling]) -> None:
    # KubeCluster looks for the default group's autoscaler under the cluster's own name.
    wanted = {}
    for group, scaling in declared.items():
        name = cluster.name if group == names.DEFAULT_GROUP else names.group_name(cluster.name, group)
        wanted[name] = scaling.model_dump(by_alias=True) | {"cluster": cluster.name, "workerGroup": group}
    existing = {
        each.name: each for each in steps.world.autoscalers.find(cluster.namespace, index.cluster(cluster.name))
    }
    steps.delete(*(each for name, each in existing.items() if DECLARED in each.annotations and name not in wanted))
    for name, spec in wanted.items():
        metadata = _metadata(cluster, declared="true", component="autoscaler")
        if name not in existing:
            steps.create(child(Autoscaler, name, owner=cluster, metadata=metadata, spec=spec))
        elif existing[name].raw_spec != spec or DECLARED not in existing[name].annotations:
            steps.patch(existing[name], {"metadata": {"annotations": {DECLARED: "true"}}, "spec": spec})
        else:
            inheritance.propagate(steps, existing[name], metadata)
