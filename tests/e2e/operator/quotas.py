"""Kueue objects that last for one test. Every test Pod requests 10m, so a quota is counted in Pods."""

import contextlib
import secrets

from tests.e2e.support import condition, manifests, wait_for

API_VERSION = "kueue.x-k8s.io/v1beta2"
QUEUED = {manifests.QUEUE_LABEL: "q"}
PRIORITY = "kueue.x-k8s.io/priority-class"


class Quota:
    def __init__(self, kube):
        self.kube, self.name, self.made = kube, f"test-{secrets.token_hex(4)}", []

    def make(self, kind, name, **body):
        self.kube.create({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, **body})
        self.made.append((kind, name))
        return name

    def open(self, pods, *, flavor=(), **spec):
        self.make("ResourceFlavor", self.name, spec=dict(flavor))
        resources = [{"name": "cpu", "nominalQuota": f"{pods * 10}m"}, {"name": "memory", "nominalQuota": "99Gi"}]
        group = {"coveredResources": ["cpu", "memory"], "flavors": [{"name": self.name, "resources": resources}]}
        preemption = {"withinClusterQueue": "LowerPriority"}
        spec = {"namespaceSelector": {}, "resourceGroups": [group], "preemption": preemption, **spec}
        self.make("ClusterQueue", self.name, spec=spec)
        return self

    def grant(self, namespace, name="q", labels=None):
        metadata = {"name": name, "labels": labels or {}}
        queue = {"apiVersion": API_VERSION, "kind": "LocalQueue", "metadata": metadata}
        self.kube.create({**queue, "spec": {"clusterQueue": self.name}}, namespace)
        active = lambda: condition(self.kube.get("LocalQueue", name, namespace), "Active").get("status") == "True"  # noqa: E731
        wait_for(active, "the LocalQueue")

    def priority(self, value):
        return {PRIORITY: self.make("WorkloadPriorityClass", f"{self.name}-{value}", value=value)}

    def holds(self, pods):
        def reserved():
            (flavor,) = self.kube.status("ClusterQueue", self.name)["flavorsReservation"]
            return next(each["total"] for each in flavor["resources"] if each["name"] == "cpu")

        wait_for(lambda: reserved() == (f"{pods * 10}m" if pods else "0"), f"quota for {pods} Pods to be reserved")


@contextlib.contextmanager
def temporary_quota(kube):
    quota = Quota(kube)
    try:
        yield quota
    finally:
        for kind, name in reversed(quota.made):
            kube.delete(kind, name)
