"""The planner of each kind, and what comes before all of them."""

from collections.abc import Callable
from typing import Any

from pulumi_dask_operator.observed.dask import Autoscaler, Cluster, CronJob, Custom, Group, Job
from pulumi_dask_operator.observed.kueue import Workload
from pulumi_dask_operator.planning.autoscaler import plan_autoscaler
from pulumi_dask_operator.planning.cluster import plan_cluster
from pulumi_dask_operator.planning.cron_job import plan_cron_job
from pulumi_dask_operator.planning.group import plan_group
from pulumi_dask_operator.planning.job import plan_job
from pulumi_dask_operator.planning.plan import Context, Steps
from pulumi_dask_operator.planning.queueing import plan_workload
from pulumi_dask_operator.runtime.objects import Object

_KOPF_FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"

PLANNERS: dict[type[Object], Callable[[Any, Context], Steps]] = {
    Cluster: plan_cluster,
    Group: plan_group,
    Autoscaler: plan_autoscaler,
    Job: plan_job,
    CronJob: plan_cron_job,
    Workload: plan_workload,
}


def plan_for(obj: Object, context: Context) -> Steps:
    steps = Steps(context)
    if _KOPF_FINALIZER in obj.finalizers:
        # dask-kubernetes is no longer there to remove it.
        steps.patch(obj, {"metadata": {"finalizers": [each for each in obj.finalizers if each != _KOPF_FINALIZER]}})
        return steps
    # The garbage collector removes the children of a deleted object. They must not be put back.
    return steps if obj.deleted and isinstance(obj, Custom) else PLANNERS[type(obj)](obj, context)
