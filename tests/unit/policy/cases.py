"""A job that passes every rule, and for each rule edits that break it. The end-to-end tests use them too."""

import copy

API_VERSION = "kubernetes.dask.org/v1"
GROUP = "spec.cluster.spec.additionalWorkerGroups.0"
CONTAINER = f"{GROUP}.spec.containers.0"
SCHEDULER = "spec.cluster.spec.scheduler"


def pod(name):
    resources = {"requests": {"cpu": "10m"}, "limits": {"memory": "64Mi"}}
    return {"spec": {"containers": [{"name": name, "image": "ghcr.io/dask/dask:2026.8.0", "resources": resources}]}}


def manifest(kind, name, spec):
    metadata = {"name": name, "namespace": "team", "labels": {"kueue.x-k8s.io/queue-name": "team"}}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def job(name="train", edits=None):
    """`edits` maps dotted paths to values, and None removes a field."""
    groups = [{"name": "gpu", "replicas": 2, **pod("worker")}]
    cluster = {"scheduler": pod("scheduler"), "worker": pod("worker"), "additionalWorkerGroups": groups}
    spec = {"job": pod("runner"), "cluster": {"spec": cluster}, "activeDeadlineSeconds": 60}
    result = manifest("DaskJob", name, spec)
    for path, value in (edits or {}).items():
        *parents, last = path.split(".")
        holder = result
        for step in parents:
            holder = holder[int(step)] if step.isdigit() else holder.setdefault(step, {})
        holder[last] = copy.deepcopy(value)
        if value is None:
            del holder[last]
    return result


def env(name, value):
    return {f"{CONTAINER}.env": [{"name": name, "value": value}]}


def image(reference):
    return {f"{CONTAINER}.image": reference}


def gpus(count):
    return {f"{CONTAINER}.resources.limits": {"memory": "1Gi", "nvidia.com/gpu": count}}


# Rule -> (edits, the end of the field that the violation must name).
BLOCKED = {
    "allowed-registries": [
        (image("python:3.12"), "additionalWorkerGroups[gpu].spec.containers[worker].image"),
        (image("ghcr.io/dask-fan/dask:1"), ".image"),
        (image("localhost.example.com/dask:1"), ".image"),
        ({f"{GROUP}.spec.initContainers": [pod("init")["spec"]["containers"][0] | {"image": "a/b:1"}]}, "[init].image"),
        ({f"{GROUP}.spec.volumes": [{"name": "model", "image": {"reference": "a/b:1"}}]}, "[model].image.reference"),
    ],
    "no-floating-tags": [
        (image(f"ghcr.io/dask/dask{tag}"), ".image")
        for tag in ("", ":latest", ":latest-py3.12", ":main", ":dev-py3.11")
    ],
    "resources-set": [
        ({f"{CONTAINER}.resources.requests": None}, "resources.requests.cpu"),
        ({f"{CONTAINER}.resources.requests.cpu": 0}, "resources.requests.cpu"),
        ({f"{CONTAINER}.resources": {"requests": {"cpu": 0.5, "memory": "1Gi"}}}, "resources.limits.memory"),
    ],
    "max-workers": [
        ({f"{GROUP}.replicas": 100}, "additionalWorkerGroups[gpu].replicas"),
        ({f"{GROUP}.autoscaler": {"minimum": 0, "maximum": 100}}, "[gpu].autoscaler.maximum"),
        ({"spec.cluster.spec.autoscaler": {"minimum": 0, "maximum": 99}}, "cluster.spec.autoscaler.maximum"),
    ],
    "max-gpus": [
        (gpus(5), "additionalWorkerGroups[gpu].spec"),
        (
            {"spec.parallelism": 9, "spec.job.spec.containers.0.resources.requests": {"cpu": 1, "amd.com/gpu": "1"}},
            "job",
        ),
    ],
    "queue-required": [({"metadata.labels": None}, 'metadata.labels["kueue.x-k8s.io/queue-name"]')],
    "deadline-required": [
        ({"spec.activeDeadlineSeconds": each}, "spec.activeDeadlineSeconds") for each in (None, 10**7)
    ],
    "no-privileged-pods": [
        ({f"{CONTAINER}.securityContext.privileged": True}, "securityContext.privileged"),
        ({f"{CONTAINER}.securityContext.capabilities.add": ["SYS_ADMIN"]}, "capabilities.add[0]"),
        ({"spec.job.spec.hostPID": True}, "spec.job.spec.hostPID"),
    ],
    "no-host-mounts": [({f"{GROUP}.spec.volumes": [{"name": "disk", "hostPath": {"path": "/"}}]}, "[disk].hostPath")],
    "no-exposed-scheduler": [
        ({f"{SCHEDULER}.service.type": "NodePort"}, "scheduler.service.type"),
        ({f"{SCHEDULER}.service.type": "LoadBalancer"}, "scheduler.service.type"),
        ({f"{SCHEDULER}.service.externalIPs": ["192.0.2.1"]}, "service.externalIPs"),
        ({f"{SCHEDULER}.spec.containers.0.ports": [{"containerPort": 8786, "hostPort": 8786}]}, "ports[0].hostPort"),
    ],
    "no-plain-secrets": [
        *(
            (env(name, "hunter2"), f"env[{name}].value")
            for name in ("DB_PASSWORD", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "apiKey")
        ),
        (env("DATABASE_URL", "postgres://me:hunter2@db/x"), "env[DATABASE_URL].value"),
        ({"spec.runtimeEnv.env": [{"name": "TOKEN", "value": "hunter2"}]}, "spec.runtimeEnv.env[TOKEN].value"),
        ({"spec.runtimeEnv.pipIndexUrl": "https://me:hunter2@index.invalid"}, "spec.runtimeEnv.pipIndexUrl"),
    ],
}

PASSED = [
    {},
    image("ghcr.io/dask/dask:latest@sha256:" + "0" * 64),
    image("localhost/dask:2024.1.0"),
    gpus(4),
    {f"{GROUP}.replicas": 99},
    {f"{SCHEDULER}.service.type": "ClusterIP"},
    {f"{CONTAINER}.securityContext": {"privileged": False, "capabilities": {"add": ["NET_BIND_SERVICE"]}}},
    {f"{CONTAINER}.env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}]},
    env("TOKENIZERS_PARALLELISM", "false"),
    env("MAX_TOKENS", "4096"),
    env("PASSWORD_FILE", "secret.txt"),
    env("GOOGLE_APPLICATION_CREDENTIALS", "/keys/account.json"),
    env("DATABASE_URL", "postgres://me:$(PASSWORD)@db:5432/x"),
]
