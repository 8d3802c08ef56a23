"""An API server in memory, with the rules that the operator relies on: versions, finalizers and graceful deletion."""

import copy
import itertools
from collections import defaultdict, deque
from datetime import UTC, datetime, timedelta

from pulumi_dask_operator.observed.world import World
from pulumi_dask_operator.runtime.api import ApiError

NAMESPACE = "team"
KINDS = {store.cls.kind.plural: name for name, store in World().stores.items()} | {"events": "Event"}


def merged(old, patch):
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    result = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


class FakeApi:
    def __init__(self):
        self.now = datetime(2030, 3, 1, 12, 0, 10, tzinfo=UTC)
        self.objects = defaultdict(dict)
        self.unseen = defaultdict(deque)
        self.created = []
        self.writes = 0
        self.version = 0
        self.before_write = self.after_write = lambda method, kind, body: None
        self._uids = itertools.count(1)

    def stamp(self, later=0):
        return f"{self.now + timedelta(seconds=later):%Y-%m-%dT%H:%M:%SZ}"

    def all(self, kind):
        return list(self.objects[kind].values())

    def get(self, kind, name):
        return self.objects[kind].get(name)

    def _store(self, kind, obj, event="MODIFIED"):
        self.version += 1
        obj = merged(obj, {"metadata": {"resourceVersion": str(self.version)}})
        meta = obj["metadata"]
        if "deletionTimestamp" in meta and not meta.get("finalizers") and not meta.get("deletionGracePeriodSeconds"):
            event = "DELETED"
            del self.objects[kind][meta["name"]]
        else:
            self.objects[kind][meta["name"]] = obj
        self.unseen[kind].append((event, obj))
        return copy.deepcopy(obj)

    def create(self, body, kind=None):
        kind = kind or body["kind"]
        if self.get(kind, body["metadata"]["name"]):
            raise ApiError({"code": 409, "reason": "AlreadyExists", "message": f"{kind} already exists"})
        identity = {"uid": f"{next(self._uids):04x}-uid", "creationTimestamp": self.stamp(), "generation": 1}
        obj = merged(body, {"kind": kind, "metadata": {"namespace": NAMESPACE, **identity}})
        self.created.append(obj)
        return self._store(kind, obj, "ADDED")

    def patch(self, kind, name, patch):
        old = self._current(kind, name, patch.get("metadata", {}))
        new = merged(old, patch)
        if new.get("spec") != old.get("spec"):
            new = merged(new, {"metadata": {"generation": old["metadata"]["generation"] + 1}})
        return copy.deepcopy(old) if new == old else self._store(kind, new)

    def delete(self, kind, name, *, grace=None, **preconditions):
        old = self._current(kind, name, preconditions)
        graceful = kind == "Pod" and old.get("status", {}).get("phase") == "Running"
        grace = 30 * graceful if grace is None else grace
        if grace and "deletionTimestamp" in old["metadata"]:
            return copy.deepcopy(old)
        marks = {"deletionTimestamp": self.stamp(grace), "deletionGracePeriodSeconds": grace}
        return self._store(kind, merged(old, {"metadata": marks}))

    def _current(self, kind, name, expected):
        old = self.get(kind, name)
        if old is None:
            raise ApiError({"code": 404})
        if any(expected.get(key, old["metadata"][key]) != old["metadata"][key] for key in ("uid", "resourceVersion")):
            raise ApiError({"code": 409, "reason": "Conflict"})
        return old

    async def call(self, method, path, body=None, **_):
        plural, name, *_ = [*path.split(f"/{NAMESPACE}/")[1].split("/"), None]
        kind = KINDS[plural]
        if method == "GET":
            return copy.deepcopy(self._current(kind, name, {}))
        self.writes += 1
        self.before_write(method, kind, body)
        if method == "POST":
            reply = self.create(body, kind)
        elif method == "PUT":
            reply = self._store(kind, self._current(kind, name, body["metadata"]) | {"status": body["status"]})
        elif method == "PATCH":
            reply = self.patch(kind, name, body)
        else:
            reply = self.delete(kind, name, grace=body.get("gracePeriodSeconds"), **body["preconditions"])
        self.after_write(method, kind, body)
        return reply
