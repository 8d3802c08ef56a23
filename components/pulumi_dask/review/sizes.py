"""What each job and cluster asks for, counted as the operator asks Kueue."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from pulumi_dask.review.events import Step, dig
from pulumi_dask_api import names
from pulumi_dask_api.autoscaler import Autoscaling
from pulumi_dask_api.base import Json
from pulumi_dask_api.cluster import DaskClusterSpec
from pulumi_dask_api.job import DaskJobSpec
from pulumi_dask_api.quantity import Amounts, add, pod_requests
from pulumi_dask_api.worker_group import DaskWorkerGroupSpec, Worker


@dataclass(frozen=True)
class Pods:
    each: Amounts
    most: int
    least: int
    """The fewest that Kueue may admit."""

    def times(self, count: int) -> Amounts:
        return {name: amount * count for name, amount in self.each.items() if amount * count}


@dataclass(frozen=True)
class Size:
    step: Step
    name: str
    namespace: str
    labels: dict[str, str]
    pods: list[Pods]
    suspended: bool
    selector: dict[str, str] | None = None
    """For what runs on, or attaches to, a shared cluster."""

    @property
    def peak(self) -> Amounts:
        return {} if self.suspended else add(pods.times(pods.most) for pods in self.pods)

    def selects(self, cluster: "Size") -> bool:
        labels = cluster.labels | {names.CLUSTER_NAME: cluster.name}
        return bool(self.selector and self.namespace == cluster.namespace and self.selector.items() <= labels.items())


def _workers(worker: Worker, maximum: int | None) -> Pods:
    most = worker.replicas if maximum is None else maximum
    return Pods(pod_requests(worker.spec), most, min(most, worker.min_replicas or most))


def _size(step: Step, obj: Json, maximums: dict[tuple[str, str], int]) -> Size:
    metadata, spec = obj["metadata"], obj["spec"]
    name, namespace, labels = metadata["name"], metadata.get("namespace", ""), dict(metadata.get("labels") or {})

    def cluster(shape: DaskClusterSpec) -> list[Pods]:
        def maximum(group: str, nested: Autoscaling | None) -> int | None:
            return nested.maximum if nested else maximums.get((namespace, names.group_name(name, group)))

        groups = [_workers(worker, maximum(group, nested)) for group, (worker, nested) in shape.groups().items()]
        return [Pods(pod_requests(shape.scheduler.spec), 1, 1), *groups]

    selector = None
    if step.kind == "DaskCluster":
        pods = cluster(DaskClusterSpec.model_validate(spec))
    elif step.kind == "DaskWorkerGroup":
        attached = DaskWorkerGroupSpec.model_validate(spec)
        pods = [_workers(attached.worker, maximums.get((namespace, name)))]
        selector = {names.CLUSTER_NAME: attached.cluster}
    else:
        labels = dict(dig(spec.get("jobTemplate", obj), "metadata", "labels") or {})
        job = DaskJobSpec.model_validate(dig(spec, "jobTemplate", "spec") or spec)
        pods = [Pods(pod_requests(job.job.spec), job.parallelism, job.parallelism)]
        pods += cluster(job.cluster.spec) if job.cluster else []
        selector = job.cluster_selector
    return Size(step, name, namespace, labels, pods, bool(dig(spec, "suspend")), selector)


def sizes(steps: Iterable[Step], *, after: bool) -> dict[str, Size | None]:
    """By URN. None stands for a size that the preview does not know."""
    sides = [(step, step.new if after else step.old) for step in steps if step.is_dask]
    objects = [(step, step.manifest(inputs)) for step, inputs in sides if inputs]
    maximums = {}
    for step, obj in objects:
        if step.kind == "DaskAutoscaler" and isinstance(maximum := dig(obj, "spec", "maximum"), int | float):
            group = dig(obj, "spec", "workerGroup") or names.DEFAULT_GROUP
            for name in (group, names.group_name(dig(obj, "spec", "cluster"), group)):
                maximums[dig(obj, "metadata", "namespace") or "", name] = int(maximum)
    result: dict[str, Size | None] = {}
    for step, obj in objects:
        if step.kind != "DaskAutoscaler":
            try:
                result[step.urn] = _size(step, obj, maximums)
            except (KeyError, TypeError, ValueError):
                result[step.urn] = None
    return result


def columns(amounts: Amounts) -> tuple[Decimal, Decimal, Decimal]:
    """CPU, memory and GPUs of any maker."""
    gpus = sum((v for name, v in amounts.items() if "gpu" in name or "/mig-" in name), Decimal(0))
    return amounts.get("cpu", Decimal(0)), amounts.get("memory", Decimal(0)), gpus


def show(name: str, amount: Decimal) -> str:
    unit = ""
    if amount and (name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")):
        power = max(power for power in (2, 3, 4) if power == 2 or abs(amount) >= 1024**power)
        amount, unit = amount / 1024**power, f"{'MGT'[power - 2]}i"
    return f"{amount:.3f}".rstrip("0").rstrip(".") + unit
