"""Kueue's Workloads and LocalQueues."""

from pulumi_dask_api import names
from pulumi_dask_operator.observed import tags
from pulumi_dask_operator.runtime.objects import Json, Kind, Object

API_VERSION = "kueue.x-k8s.io/v1beta2"
FINALIZER = f"{names.KUEUE_PREFIX}resource-in-use"
OWNER_KIND = f"{names.PREFIX}owner-kind"
REQUEST = f"{names.PREFIX}request"
"""Annotation: a digest of what the Workload asks for. Kueue rewrites the spec, so that cannot be compared."""
SHAPES = f"{names.PREFIX}shapes"
"""Annotation: for each pod set, one Pod's resources and a digest of its placement."""


class Workload(Object):
    kind = Kind("Workload", API_VERSION, "workloads", selector=OWNER_KIND, optional=True)

    def __init__(self, raw: Json) -> None:
        super().__init__(raw)
        self.annotations: dict[str, str] = raw["metadata"].get("annotations", {})
        self.spec: Json = raw["spec"]
        self.status: Json = raw.get("status", {})
        self.conditions: dict[str, Json] = {each["type"]: each for each in self.status.get("conditions", ())}

    def holds(self, condition: str) -> bool:
        return self.conditions.get(condition, {}).get("status") == "True"

    @property
    def active(self) -> bool:
        return self.spec.get("active") is not False

    @property
    def may_run(self) -> bool:
        """`Admitted` stays true throughout an eviction, until we clear it."""
        stopped = self.holds("Evicted") or self.holds("Finished") or self.deleted or not self.active
        return self.holds("Admitted") and not stopped


class LocalQueue(Object):
    kind = Kind("LocalQueue", API_VERSION, "localqueues", optional=True)

    def tags(self) -> list[str]:
        return [tags.ALL]
