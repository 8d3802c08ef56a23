"""Rules about how much a job or cluster takes, and for how long."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from pulumi_dask_api import names
from pulumi_dask_api.quantity import parse_quantity, pod_requests
from pulumi_dask_policy.rule import Findings, Rule, Settings, matches
from pulumi_dask_policy.subject import Field, Subject


def _amount(place: Field) -> Decimal:
    try:
        return parse_quantity(place.value)
    except ValueError:
        return Decimal(0)


def _resources(subject: Subject, settings: Settings) -> Findings:
    for container in subject.containers():
        requests, limits = container["resources"]["requests"], container["resources"]["limits"]
        for name in settings["requests"]:
            # Kubernetes takes a limit as the request, if there is none.
            if not _amount(limits[name] if requests[name].value is None else requests[name]):
                yield requests[name], f"No {name} is requested. Set resources.requests.{name} above zero."
        for name in settings["limits"]:
            if not _amount(limits[name]):
                yield limits[name], f"There is no {name} limit. Set resources.limits.{name} above zero."


def _gpus(pod: Field, patterns: list[str]) -> int:
    def only_gpus(container: Field) -> dict[str, object]:
        resources = {
            side: {name: _amount(amounts[name]) for name in amounts.keys() if matches(name, patterns)}  # noqa: SIM118
            for side in ("requests", "limits")
            if (amounts := container["resources"][side])
        }
        return {"resources": resources, "restartPolicy": container["restartPolicy"].text}

    spec = {key: [only_gpus(each) for each in pod[key]] for key in ("containers", "initContainers")}
    return int(sum(pod_requests(spec).values()))


class _Fleets:
    """The parts of each cluster that this run has shown so far, so that attached groups and autoscalers add up.

    A stack policy would see them all at once, but only after `pulumi up` had made them.
    """

    def __init__(self) -> None:
        self._parts: dict[tuple[str, str], dict[tuple[str, str], Subject]] = defaultdict(dict)

    def join(self, subject: Subject) -> list[Subject]:
        if subject.kind == "Service" or not subject.cluster_name:
            return [subject]
        parts = self._parts[subject.namespace, subject.cluster_name]
        parts[subject.kind, subject.manifest["metadata"]["name"].text] = subject
        return list(parts.values())


def _workers(parts: list[Subject]) -> Iterator[tuple[Field, int, Field]]:
    """Each group's deciding field, the most Pods that it can have, and their spec."""
    maximums = {}
    groups = [group for part in parts for group in part.groups()]
    for part in parts:
        if part.autoscaler:
            target = part.autoscaler["workerGroup"].text or names.DEFAULT_GROUP
            attached = any(group.name == target for group in groups)
            maximums[target if attached else names.group_name(part.cluster_name, target)] = part.autoscaler["maximum"]
    for group in groups:
        counts = [(group.worker["replicas"], group.worker["replicas"].count(1))]
        counts += [
            (each, each.count()) for each in (group.autoscaler["maximum"], maximums.pop(group.name, None)) if each
        ]
        yield *max(counts, key=lambda count: count[1]), group.worker["spec"]
    for maximum in maximums.values():
        yield maximum, maximum.count(), Field(None)


def _caps() -> list[Rule]:
    fleets = _Fleets()

    def workers(subject: Subject, settings: Settings) -> Findings:
        groups, cap = list(_workers(fleets.join(subject))), int(settings["maxWorkers"])
        if (total := sum(count for _, count, _ in groups)) > cap:
            problem = f"Its cluster can reach {total} workers, and {cap} are allowed. Lower replicas or maximum."
            yield from ((place, problem) for place, count, _ in groups if count)

    def gpus(subject: Subject, settings: Settings) -> Findings:
        parts, cap = fleets.join(subject), int(settings["maxGpus"])
        pods = [(pod, count) for _, count, pod in _workers(parts)]
        for part in parts:
            pods += [
                (part.cluster["scheduler"]["spec"], 1),
                (part.job["job"]["spec"], part.job["parallelism"].count(1)),
            ]
        amounts = [(pod, count * _gpus(pod, settings["gpuResources"])) for pod, count in pods]
        if (total := sum(amount for _, amount in amounts)) > cap:
            problem = f"It can reach {total} GPUs, and {cap} are allowed. Lower replicas, maximum or the GPUs of a Pod."
            yield from ((pod, problem) for pod, amount in amounts if amount)

    gpu_names = ["*/gpu", "*/gpu.*", "nvidia.com/mig-*", "gpu.intel.com/*"]
    return [
        Rule("max-workers", "A job or cluster has a bounded number of workers.", workers, {"maxWorkers": 100}),
        Rule(
            "max-gpus",
            "A job or cluster has a bounded number of GPUs.",
            gpus,
            {"maxGpus": 8, "gpuResources": gpu_names},
        ),
    ]


def _queue(subject: Subject, settings: Settings) -> Findings:
    queued = subject.job or subject.cluster
    if queued and not subject.label(names.QUEUE) and not matches(subject.namespace, settings["defaultQueueNamespaces"]):
        yield subject.label(names.QUEUE), "It names no queue. Set queue (this label) to the team's LocalQueue."


def _deadline(subject: Subject, settings: Settings) -> Findings:
    if not subject.job:
        return
    deadline, longest = subject.job["activeDeadlineSeconds"], int(settings["maxSeconds"])
    under_kueue = subject.label(names.MAX_EXECUTION_SECONDS).text
    limits = [seconds for seconds in (deadline.count(), int(under_kueue) if under_kueue.isdecimal() else 0) if seconds]
    if not limits:
        yield deadline, "The job can run for ever. Set activeDeadlineSeconds."
    elif min(limits) > longest:
        yield deadline, f"The job can run for {min(limits)} s. Set activeDeadlineSeconds to at most {longest}."


def rules() -> list[Rule]:
    return [
        Rule(
            "resources-set",
            "Containers say what they need.",
            _resources,
            {"requests": ["cpu", "memory"], "limits": ["memory"]},
        ),
        *_caps(),
        Rule("queue-required", "Jobs and clusters go through a queue.", _queue, {"defaultQueueNamespaces": []}),
        Rule("deadline-required", "Jobs have a deadline.", _deadline, {"maxSeconds": 7 * 86400}),
    ]
