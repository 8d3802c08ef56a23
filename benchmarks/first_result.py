"""From the command to a job's result, with four real workers: `pulumi-dask submit`, a RayJob, dask-kubernetes' DaskJob.

Each program waits for its workers, runs one task on each, and prints a line. The time ends when that line is read from
the command's output or from the Pod's log. With packages, each task imports scikit-learn, which no image has, and
which all three fetch from the sandbox's index with SciPy. Every image has NumPy.

- Ours ships a folder with a requirements.txt. It runs under Kueue, with TLS and a store that is empty in each round.
- The peers are started with `kubectl create`, with no queue and no TLS. Ray has the package in its runtime
  environment. dask-kubernetes' Pods each run pip first, as Dask's official image does for `EXTRA_PIP_PACKAGES`.

All Pods have the same requests and no limit on CPU. A first job of each kind fills the disk's caches, and is left out.
"""

import contextlib
import json
import re
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.e2e.support import Kube, manifests, sandbox, wait_for

from .cases import Figures, Json, parts_of
from .cluster import NAMESPACE, empty, team_namespace
from .operators import OURS

WORKERS = 4
PACKAGE = "scikit-learn"
_MODULES = {True: "sklearn", False: "math"}
_RESULT = f"result {WORKERS}"
_RESOURCES = {"requests": {"cpu": "50m", "memory": "2Gi"}, "limits": {"memory": "2Gi"}}
_TIMEOUT = 900
_ONLY_IN_TESTS = ("--no-nanny", "--no-dashboard")
"""By default, dask-kubernetes' workers have a nanny and a dashboard, as ours do."""
_RAY_VARIABLES = {
    # Ray 2.61 wants a token by default, which this KubeRay does not give it unasked. The other peer has none either.
    "RAY_AUTH_MODE": "disabled",
    # Ray reports even that its reports are off, unless it has nowhere to send that.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",
}
_DASK_PROGRAM = f"""\
import sys
from distributed import Client

client = Client(timeout={_TIMEOUT})
client.wait_for_workers({WORKERS})
load = lambda name: __import__(name).__name__
tasks = [client.submit(load, sys.argv[1], workers=[each], pure=False) for each in client.nthreads()]
print("result", client.gather(tasks).count(sys.argv[1]), flush=True)
"""
_RAY_PROGRAM = """\
import sys, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

ray.init()
load = ray.remote(lambda name: __import__(name).__name__)
workers = [node["NodeID"] for node in ray.nodes() if node["Resources"].get("CPU")]
tasks = [load.options(scheduling_strategy=On(each, soft=False)).remote(sys.argv[1]) for each in workers]
print("result", ray.get(tasks).count(sys.argv[1]), flush=True)
"""


@contextlib.contextmanager
def project(program: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "project")
        folder.mkdir()
        (folder / "main.py").write_text(program)
        yield folder


def submit(kube: Kube, namespace: str, folder: Path, keys: Json, *arguments: str) -> tuple[float, str]:
    """Runs main.py as a job with these keys. Returns the seconds until its line `result ...`, and that line."""
    file = folder.with_name("job.yaml")
    common = {"image": sandbox.DASK_IMAGE, "serviceAccount": "default", "resources": _RESOURCES}
    file.write_text(json.dumps(common | keys))
    command = ["pulumi-dask", "submit", "-n", namespace, "-f", str(file), "--", "python", "main.py", *arguments]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    began, output = time.monotonic(), []
    with subprocess.Popen(["timeout", str(_TIMEOUT), *command], cwd=folder, text=True, **streams) as job:
        assert job.stdout
        for line in job.stdout:
            output.append(line)
            if line.startswith("result "):
                break
        else:
            raise RuntimeError(f"the job ended with no result:\n{''.join(output)}")
        seconds = time.monotonic() - began
        job.communicate()
    selector = "dask.org/component in (scheduler,worker)"
    wait_for(lambda: not kube.list("Pod", namespace, selector), "the Pods to go", timeout=300)
    return seconds, line.strip()


def index_requests(statuses: str = "...") -> Counter[str]:
    """By path. `statuses` is a pattern for the answers that count."""
    log = sandbox.node_file("log").joinpath("python3.log").read_text(errors="replace")
    return Counter(re.findall(rf'"GET (\S+) \S+" {statuses}', log))


def ours(kube: Kube) -> Iterator[tuple[str, Figures]]:
    keys = {"workers": {"replicas": WORKERS}, "runtimeEnv": {"pipIndexUrl": sandbox.WHEEL_INDEX}}
    with team_namespace(kube, store=True) as namespace, project(_DASK_PROGRAM) as folder:

        def seconds(*, packages: bool) -> float:
            taken, line = submit(kube, namespace, folder, keys, _MODULES[packages])
            assert line == _RESULT, line
            return taken

        seconds(packages=False)
        yield OURS, {"plain_result_seconds": seconds(packages=False)}
        (folder / "requirements.txt").write_text(f"{PACKAGE}\n")
        before = index_requests("20.")
        yield OURS, {"first_packages_seconds": seconds(packages=True)}
        yield OURS, {"packages_result_seconds": seconds(packages=True)}
        served = index_requests("20.") - before
        yield OURS, {"times_served": max(count for path, count in served.items() if not path.endswith("/"))}


def _container(container: Json, **variables: str) -> Json:
    variables["PIP_INDEX_URL"] = sandbox.WHEEL_INDEX
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return container | {"resources": _RESOURCES, "env": env}


def dask_job(*, packages: bool) -> tuple[Json, str]:
    """The manifest, and the labels of the Pod that prints the result."""
    job = manifests.job("result", _DASK_PROGRAM, workers=WORKERS)
    job["spec"]["job"]["spec"]["containers"][0]["args"].append(_MODULES[packages])
    for part in parts_of(job):
        [container] = part["spec"]["containers"]
        install = ["sh", "-c", f'pip install {PACKAGE} && exec "$@"', "sh"] if packages else []
        args = [word for word in container["args"] if word not in _ONLY_IN_TESTS]
        part["spec"]["containers"] = [_container(container) | {"args": [*install, *args]}]
    return job, "dask.org/component=job-runner"


def ray_job(*, packages: bool) -> tuple[Json, str]:
    """Like `dask_job`. KubeRay starts the program once every worker is ready."""
    sandbox.script("images.sh", "load", "ray")
    image = sandbox.script("images.sh", "name", "ray")
    container = _container({"name": "ray", "image": image}, **_RAY_VARIABLES)
    pod = {"containers": [container], "shareProcessNamespace": True}
    workers = {"groupName": "default", "replicas": WORKERS, "minReplicas": WORKERS, "maxReplicas": WORKERS}
    cluster = {
        "rayVersion": image.rpartition(":")[2],
        "headGroupSpec": {"rayStartParams": {"num-cpus": "0"}, "template": {"spec": pod}},
        "workerGroupSpecs": [workers | {"rayStartParams": {"num-cpus": "1"}, "template": {"spec": pod}}],
    }
    # The entrypoint passes through two shells, so the program travels in a variable.
    environment = {"env_vars": {"PROGRAM": _RAY_PROGRAM}} | ({"pip": [PACKAGE]} if packages else {})
    spec = {
        "entrypoint": shlex.join(["python", "-c", 'import os; exec(os.environ["PROGRAM"])', _MODULES[packages]]),
        "runtimeEnvYAML": json.dumps(environment),
        "rayClusterSpec": cluster,
        "submitterPodTemplate": {"spec": pod | {"restartPolicy": "Never"}},
    }
    return {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "result"}, "spec": spec}, "job-name"


def _created(kube: Kube, manifest: Json, labels: str) -> float:
    changes = kube.watch("Pod", NAMESPACE, labels, seconds=_TIMEOUT)
    began, output = time.monotonic(), []
    kube.kubectl("create", "-n", NAMESPACE, "-f", "-", stdin=json.dumps(manifest))
    name = next(pod["metadata"]["name"] for _, pod in changes if pod["status"]["phase"] != "Pending")
    path = kube.path("Pod", name, NAMESPACE, "log")
    with kube.request("GET", path, params={"follow": "true"}, stream=True, timeout=_TIMEOUT) as log:
        for line in log.iter_lines(None):
            output.append(line.decode())
            if output[-1] == _RESULT:
                break
        else:
            raise RuntimeError("\n".join(["the job ended with no result:", *output]))
    seconds = time.monotonic() - began
    empty(kube)
    return seconds


def of_a_peer(
    kube: Kube, name: str, job: Callable[..., tuple[Json, str]], rounds: int
) -> Iterator[tuple[str, Figures]]:
    """Neither peer keeps anything from one job to the next, so its first time is like its second."""
    sandbox.script("index.sh")
    _created(kube, *job(packages=False))
    for _ in range(rounds):
        yield name, {"plain_result_seconds": _created(kube, *job(packages=False))}
        seconds = _created(kube, *job(packages=True))
        yield name, {"first_packages_seconds": seconds, "packages_result_seconds": seconds}
