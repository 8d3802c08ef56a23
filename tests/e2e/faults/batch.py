"""Jobs in one queued namespace, and what must hold for them whatever went wrong."""

import contextlib
import threading
from collections import defaultdict

import requests

from pulumi_dask_api import names
from tests.e2e.support import ApiError, Kube, condition, manifests, wait_for, wait_for_job

KUEUE = "kueue.x-k8s.io/v1beta2"
CPU_OF_A_JOB = 30
# A test decides when a runner ends, by making the Service whose name the runner looks up.
SCRIPT = """
import socket, sys, time
from distributed import Client
total = Client().submit(sum, range(100)).result()
while {gated}:
    try:
        socket.gethostbyname("gate")
        break
    except OSError:
        time.sleep(0.2)
print("result", total)
sys.exit({exit_code})
"""


class Batch:
    """Has a quota for two jobs at a time, and watches every runner and every status from the start."""

    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace
        self._exit_codes = {}
        self._runners = defaultdict(set)
        self._outcomes = defaultdict(list)
        self._closed = threading.Event()
        quota = [{"name": "cpu", "nominalQuota": f"{2 * CPU_OF_A_JOB}m"}, {"name": "memory", "nominalQuota": "1Gi"}]
        spec = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [
                {"coveredResources": ["cpu", "memory"], "flavors": [{"name": "faults", "resources": quota}]}
            ],
        }
        kube.create({"apiVersion": KUEUE, "kind": "ClusterQueue", "metadata": {"name": namespace}, "spec": spec})
        queue = {"kind": "LocalQueue", "metadata": {"name": "batch"}, "spec": {"clusterQueue": namespace}}
        kube.create({"apiVersion": KUEUE, **queue}, namespace)
        self._follow("Pod", f"{names.COMPONENT}={names.RUNNER}", self._saw_runner)
        self._follow("DaskJob", None, self._saw_job)

    def close(self):
        self._closed.set()
        self.kube.delete("ClusterQueue", self.namespace)

    def _follow(self, kind, labels, record):
        def run():
            kube = Kube(self.kube.kubeconfig)
            while not self._closed.wait(0.1):
                with contextlib.suppress(requests.RequestException, ApiError):  # the API server may be down
                    for event, obj in kube.watch(kind, self.namespace, labels, seconds=10):
                        if event != "ERROR":
                            record(obj)

        threading.Thread(target=run, daemon=True).start()

    def _saw_runner(self, pod):
        labels = pod["metadata"]["labels"]
        restarts = sum(container["restartCount"] for container in pod["status"].get("containerStatuses", []))
        self._runners[labels[names.JOB_NAME], labels[names.ATTEMPT]].add((pod["metadata"]["uid"], restarts))

    def _saw_job(self, job):
        seen, status = self._outcomes[job["metadata"]["name"]], job.get("status", {})
        if seen or status.get("jobStatus") in ("Successful", "Failed"):
            seen.append((status.get("jobStatus"), status.get("attempt")))

    def submit(self, name, *, gated=False, exit_code=0, priority="low"):
        """A `gated` job keeps running until `open_gate`."""
        labels = {names.QUEUE: "batch", names.PRIORITY_CLASS: f"faults-{priority}"}
        self._exit_codes[name] = exit_code
        self.kube.create(
            manifests.job(name, SCRIPT.format(gated=gated, exit_code=exit_code), labels=labels), self.namespace
        )

    def open_gate(self):
        gate = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "gate"}, "spec": {"ports": [{"port": 1}]}}
        self.kube.create(gate, self.namespace)

    def status(self, name):
        return self.kube.status("DaskJob", name, self.namespace)

    def wait_for_phase(self, name, phase, timeout=120):
        def reached():
            status = self.status(name)
            assert status.get("phase") != "Failed", status
            return status.get("phase") == phase

        wait_for(reached, f"job {name} to be {phase}", timeout)

    def check(self, *, may_restart=()):
        """Wait for every job, then check: none ran twice, no result is lost, and nothing is left."""
        for name, exit_code in self._exit_codes.items():
            outcome = "Failed" if exit_code else "Successful"
            status = wait_for_job(self.kube, self.namespace, name, outcome, timeout=240)
            assert "result 4950" in self.kube.logs(status["jobRunnerPodName"], self.namespace)
            assert status.get("exitCode", 0) == exit_code
            assert status["attempt"] == 1 or name in may_restart, status
            assert (status.get("failures", 0), status.get("disruptions", 0)) == (bool(exit_code), 0), status
        try:
            wait_for(lambda: not self._leftovers(), "the clean-up")
        except AssertionError:
            raise AssertionError(f"left behind: {self._leftovers()}") from None
        self.wait_for_free_quota()
        assert {job for job, _ in self._runners} == set(self._exit_codes)
        assert all(len(runs) == 1 for runs in self._runners.values()), self._runners
        assert all(len(set(self._outcomes[name])) == 1 for name in self._exit_codes), self._outcomes

    def _leftovers(self):
        """An ended runner stays for its logs, and a finished Workload holds no quota."""
        gone = {
            "Pod": lambda pod: (
                pod["status"]["phase"] in ("Succeeded", "Failed")
                and pod["metadata"]["labels"][names.COMPONENT] == names.RUNNER
            ),
            "Service": lambda service: service["metadata"]["name"] == "gate",
            "Workload": lambda workload: condition(workload, "Finished").get("status") == "True",
            "DaskJob": lambda job: condition(job, "CleanedUp").get("status") == "True",
        }
        return [
            f"{kind}/{obj['metadata']['name']}"
            for kind in (*gone, "DaskCluster", "DaskWorkerGroup", "PodDisruptionBudget")
            for obj in self.kube.list(kind, self.namespace)
            if not (kind in gone and gone[kind](obj))
        ]

    def wait_for_free_quota(self):
        def is_free():
            status = self.kube.status("ClusterQueue", self.namespace)
            used = {each["total"] for flavor in status["flavorsReservation"] for each in flavor["resources"]}
            return used == {"0"} and not status.get("pendingWorkloads")

        wait_for(is_free, "the used quota to return to zero")
