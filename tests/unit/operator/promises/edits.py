"""What the preview says is what happens: each edit applies as its field declares in `pulumi_dask_api.edits`."""

from pydantic import ValidationError

from pulumi_dask_api import names
from pulumi_dask_api.cluster import DaskClusterSpec
from pulumi_dask_api.edits import AT_ONCE, declarations
from pulumi_dask_api.job import DaskJobSpec
from pulumi_dask_api.worker_group import DaskWorkerGroupSpec, Worker
from tests.unit.operator.fake_api import NAMESPACE, key_of
from tests.unit.operator.generators import program_of
from tests.unit.operator.member import cluster_spec_of
from tests.unit.operator.neighbours import holds, owner, reserved
from tests.unit.operator.neighbours.common import after, condition, deleting
from tests.unit.operator.promises.history import IN_ATTEMPT, Wait, labels, status_of, uid

_MODELS = {"DaskJob": DaskJobSpec, "DaskCluster": DaskClusterSpec, "DaskWorkerGroup": DaskWorkerGroupSpec}
# A job's own cluster ignores the first, may not set the second, and keeps the third for the whole attempt.
_CLUSTER_FIELDS = {
    path: how for path, how in declarations(DaskClusterSpec) if path[0] not in ("idleTimeout", "suspend", "memoryRetry")
}
_WORKER_FIELDS_AT_ONCE = [path[0] for path, how in declarations(Worker) if how == AT_ONCE]
_ROLLOUT_SECONDS = 90
"""More than the longest generated drain, and than the longest delay before a crashed worker is replaced."""


def _groups(cluster_spec):
    nested = {each["name"]: each for each in cluster_spec["additionalWorkerGroups"]}
    return {"default": cluster_spec["worker"] | {"autoscaler": cluster_spec["autoscaler"]}, **nested}


def _values(spec, path):
    """The values at a path, by the name of the nested group that each is in."""
    key, *rest = path
    if not rest:
        return {None: spec[key]}
    if isinstance(spec[key], list):
        return {each["name"]: _values(each, rest)[None] for each in spec[key]}
    return _values(spec[key], rest) if spec[key] else {None: None}


def _edition(template):
    """Of a Pod or a template. The generator gives each spec and each metadata a number of its own."""
    variables = {each["name"]: each.get("value") for each in program_of(template["spec"])["env"]}
    return variables["EDITION"], template["metadata"]["labels"]["edition"]


def _held_back(cluster):
    """It says that it has no quota for an edit yet."""
    return condition(cluster, "WithinReservation").get("status") == "False"


class Edits:
    def __init__(self, sim, history):
        self.sim, self.api, self.history = sim, sim.api, history
        self._specs, self._specs_at_start = {}, {}

    def _spec(self, obj):
        """With its defaults filled in, or None if it is malformed."""
        key = (uid(obj), obj["metadata"]["generation"])
        if key not in self._specs:
            try:
                self._specs[key] = _MODELS[obj["kind"]].model_validate(obj["spec"]).model_dump(by_alias=True)
            except ValidationError:
                self._specs[key] = None
        return self._specs[key]

    def after_change(self, change):
        obj = change.new
        if obj["metadata"]["namespace"] != NAMESPACE or change.by == "member":
            return
        origin = self.history.origins.get(uid(obj))
        root = self.history.latest[origin.root] if origin else obj
        if change.kind == "DaskJob":
            yield from self._judge_job(change)
        elif root["kind"] == "DaskJob" and key_of(root) not in self.history.meddled_with:
            if change.kind == "DaskCluster" and change.old:
                yield from self._applied_too_soon(change)
            if change.kind == "DaskCluster" and not change.old:
                yield from self._not_applied_at_next_attempt(obj, root)

    def _judge_job(self, change):
        job, old, new = change.new, status_of(change.old), status_of(change.new)
        name = key_of(job)
        if new.get("attempt", 0) > old.get("attempt", 0):
            self._specs_at_start[uid(job)] = job
            queue = new["admission"]["queue"] if new.get("admission") else None
            if queue != labels(job).get(names.QUEUE, queue):
                yield f"the job {name} began an attempt in the queue {queue}, which it had left"
        if new.get("reason") == "MaximumExecutionTimeExceeded" and old.get("reason") != new["reason"]:
            limit = labels(job).get(names.MAX_EXECUTION_SECONDS, "")
            if not limit.isdecimal() or self.api.now < after(job["metadata"]["creationTimestamp"], int(limit)):
                yield f"the job {name} ran out of time, though its limit is now {limit or 'none'}"

    def _applied_too_soon(self, change):
        old, new = self._spec(change.old), self._spec(change.new)
        for path, how in _CLUSTER_FIELDS.items() if old and new and old is not new else ():
            if how != AT_ONCE and _values(old, path) != _values(new, path):
                yield f"{'.'.join(path)} applies {how}, and changed in the running job {key_of(change.new)}"

    def _not_applied_at_next_attempt(self, cluster, job):
        began = self._specs_at_start[uid(job)]
        if began["spec"] == job["spec"]:
            wanted = self._spec(job)["cluster"]["spec"] | {"runtimeEnv": self._spec(job)["runtimeEnv"]}
            for path in _CLUSTER_FIELDS:
                if _values(self._spec(cluster), path) != _values(wanted, path):
                    yield f"the new attempt of {key_of(job)} has an old {'.'.join(path)}"

    def waits(self):
        for root in self.api.all("DaskJob", NAMESPACE) + self.api.all("DaskCluster", NAMESPACE):
            if uid(root) in self.history.origins or key_of(root) in self.history.meddled_with:
                continue
            if deleting(root) or not self._spec(root):
                continue
            progress = (uid(root), root["metadata"]["generation"], self.history.phase_changes[uid(root)])
            for what, seconds, detail in self._waits_of(root):
                yield Wait(f"the {root['kind']} {key_of(root)}: {what}", seconds, (progress, detail))

    def _waits_of(self, root):
        def made(kind):
            return [obj for obj in self.history.made_for(root, kind) if not deleting(obj)]

        is_job, status = root["kind"] == "DaskJob", status_of(root)
        if status.get("phase") not in (IN_ATTEMPT if is_job else ("Running",)):
            return
        if root["spec"].get("suspend"):
            yield "suspend is not applied", 0, None
        limit = labels(root).get(names.MAX_EXECUTION_SECONDS, "")
        for seconds in (root["spec"].get("activeDeadlineSeconds"), int(limit) if limit.isdecimal() else None):
            if seconds:
                yield "it runs past its time limit", seconds, None

        priority = self.sim.catalogue.get("WorkloadPriorityClass", {}).get(labels(root).get(names.PRIORITY_CLASS))
        base = self.api.get("Workload", (status.get("admission") or {}).get("workload"))
        if priority and base and base["spec"]["priority"] != priority["value"]:
            yield "its priority is not applied", 0, priority["value"]
        for child in made("DaskCluster") + made("DaskWorkerGroup") + made("Service"):
            if labels(child).get("colour") != labels(root).get("colour"):
                yield f"its label has not reached the {child['kind']} {key_of(child)}", 0, labels(root).get("colour")

        for cluster in made("DaskCluster") if is_job else [root]:
            if is_job:
                yield from self._job_to_cluster(root, cluster)
            yield from self._cluster_to_pods(cluster, made("DaskWorkerGroup"), base)

    def _job_to_cluster(self, job, cluster):
        wanted, applied = cluster_spec_of({"kind": "DaskJob", "spec": self._spec(job)}), self._spec(cluster)
        for path in (path for path, how in _CLUSTER_FIELDS.items() if how == AT_ONCE):
            ours, theirs = _values(wanted, path), _values(applied, path)
            if any(ours[name] != theirs[name] for name in ours.keys() & theirs.keys()):
                yield f"{'.'.join(path)} has not reached its cluster", 0, None

    def _cluster_to_pods(self, cluster, groups, workload):
        spec = self._spec(cluster)
        pods = [pod for pod in self.api.all("Pod", NAMESPACE) if labels(pod).get(names.CLUSTER_NAME) == key_of(cluster)]
        pods = [pod for pod in pods if labels(pod)[names.COMPONENT] != names.RUNNER]
        # Any Pod that comes or goes is progress, and one that is not ready may rightly hold up the rest.
        steady, present = all(holds(pod, "Ready") and not deleting(pod) for pod in pods), tuple(map(uid, pods))
        for pod in pods:
            if owner(pod).get("uid") == uid(cluster) and steady and _edition(pod) != _edition(spec["scheduler"]):
                yield "the scheduler is out of date", _ROLLOUT_SECONDS, present
        for name, wanted in _groups(spec).items():
            group = next((each for each in groups if key_of(each) == f"{key_of(cluster)}-{name}"), None)
            if group is None:
                yield f"the group {name} is missing", _ROLLOUT_SECONDS, present
                continue
            applied = self._spec(group)["worker"]
            for field in _WORKER_FIELDS_AT_ONCE:
                if applied[field] != wanted[field] and not (field == "replicas" and wanted["autoscaler"]):
                    yield f"{field} has not reached the group {name}", 0, None
            workers = [pod for pod in pods if owner(pod).get("uid") == uid(group)]
            if steady and not _held_back(cluster):
                for what in self._stale_workers(workers, wanted, applied, spec, reserved(workload or {}).get(name, 0)):
                    yield f"the group {name} {what}", _ROLLOUT_SECONDS, present

    def _stale_workers(self, workers, wanted, applied, cluster_spec, places):
        # An autoscaler never forces a busy worker out.
        busy = wanted["autoscaler"] and any(self.sim.busy.get(key_of(pod)) for pod in workers)
        if len(workers) < min(applied["replicas"], places) or (len(workers) > applied["replicas"] and not busy):
            yield f"has {len(workers)} workers in place of {applied['replicas']}"
        for pod in workers:
            variables = {each["name"]: each.get("value") for each in program_of(pod["spec"])["env"]}
            scheme = variables["DASK_SCHEDULER_ADDRESS"].partition(":")[0]
            if _edition(pod) != _edition(wanted) or scheme != cluster_spec["scheduler"]["protocol"]:
                yield f"has the outdated worker {key_of(pod)}"
