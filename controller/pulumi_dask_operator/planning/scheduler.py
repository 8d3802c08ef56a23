"""What planners ask a cluster's scheduler, and which Pods its workers are."""

from collections import defaultdict
from collections.abc import Iterable

from pulumi_dask_operator.manifests import scheduler as manifests
from pulumi_dask_operator.observed.dask import Cluster
from pulumi_dask_operator.observed.pod import Pod
from pulumi_dask_operator.planning.plan import Steps
from pulumi_dask_operator.planning.questions import (
    ConnectedWorker,
    Counts,
    CountsOf,
    Endpoint,
    Silence,
    State,
    StateOf,
)


def endpoint(steps: Steps, cluster: Cluster) -> Endpoint | None:
    """None while no scheduler process runs. A Pod's own address cannot be redirected, as a Service could."""
    pod = steps.world.scheduler_of(cluster)
    return Endpoint(pod.ip, steps.settings.token(cluster, "control")) if pod and pod.ip and pod.running else None


def state(steps: Steps, cluster: Cluster) -> State | Silence:
    where = endpoint(steps, cluster)
    return steps.ask(StateOf(where)) if where else Silence("the scheduler is not running")


def counts(steps: Steps, cluster: Cluster) -> Counts | Silence:
    where = endpoint(steps, cluster)
    if where is None:
        return Silence("the scheduler is not running")
    return steps.ask(CountsOf(where.ip, manifests.dashboard_port(cluster), manifests.dashboard_prefix(cluster)))


def workers_by_pod(known: State, pods: Iterable[Pod]) -> dict[str, list[ConnectedWorker]]:
    """By address, since a worker's name is the user's to choose. Names decide where Pods share their node's address."""
    by_host, by_pod_name = defaultdict(list), defaultdict(list)
    for worker in known.workers:
        by_host[worker.host].append(worker)
        by_pod_name[worker.name.rpartition(".")[0]].append(worker)
    found = {}
    for pod in pods:
        here, named = by_host.get(pod.ip or "", []), by_pod_name.get(pod.name, [])
        if pod.host_network:
            here = named or [worker for worker in here if "-worker-" not in worker.name or worker.name in pod.name]
        found[pod.name] = (here or named) if pod.running else []
    return found
