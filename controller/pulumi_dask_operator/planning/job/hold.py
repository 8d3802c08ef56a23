"""A runner that is made beside its scheduler, so that it gets its node, image and packages at the same time.

Its init container then holds the program back, until the operator has recorded the scheduler. Until then the runner is
not in the job's status, and its faults do not count: they are mostly the scheduler's too.
"""

from pulumi_dask_api import names
from pulumi_dask_operator.manifests.runtime_env import needs_preparing
from pulumi_dask_operator.observed.dask import Cluster, Job
from pulumi_dask_operator.planning.job.phases import JobPlan, runner_pods


def may_be_made_early(plan: JobPlan, job: Job, cluster: Cluster) -> bool:
    """The user's own init containers may need the scheduler, and a deadline of the Pod's would count the hold."""
    spec, env = job.spec.job.spec, job.spec.runtime_env
    if not (job.spec.cluster and env and needs_preparing(env)):
        return False
    if spec.get("initContainers") or "activeDeadlineSeconds" in spec:
        return False
    # The runner's settings come from the cluster's status and from its groups.
    nested = [group for group in plan.world.groups_of(cluster) if group.nested]
    return bool(cluster.status.scheduler_uid) and len(nested) >= len(job.spec.cluster.spec.groups())


def applies(plan: JobPlan, job: Job) -> bool:
    """Whether any runner that the attempt has must still be held."""
    return bool(job.spec.cluster) and plan.status.scheduler_uid is None and plan.status.runner_uid is None


def lift(plan: JobPlan, job: Job, cluster: Cluster) -> None:
    """The annotation then has the scheduler's releases, which the runner must have too."""
    annotations = {names.HOLD: cluster.status.packed_releases or ""}
    for pod in runner_pods(plan, job):
        if pod.is_held and not pod.deleted:
            plan.patch(pod, {"metadata": {"annotations": annotations}}, any_version=True)
