"""Random specs of the shapes that users write. Deadlines are short, so that a run passes them."""

from pulumi_dask_api import names
from tests.unit.operator.neighbours import CANNOT_PULL, CANNOT_START, EXITS_0_ON_SIGTERM, IGNORES_SIGTERM

PROGRAM = "program.py"
"""The argument that marks the container which really runs Dask or the user's program, whatever it is named."""

LARGER_SIZES = ("2Gi", "4Gi")
"""Those that `memoryRetry` offers."""

_RESOURCES = (
    {"requests": {"cpu": "1"}},
    {"requests": {"cpu": "500m"}, "limits": {"cpu": "2"}},
    {"limits": {"cpu": "2"}},
    {"requests": {"memory": "1Gi"}, "limits": {"cpu": "1500m"}},
    {},
)


def program_of(pod_spec):
    return next(each for each in pod_spec["containers"] if PROGRAM in each.get("args", ()))


class Generator:
    """With `faults`, a few of its Pods can never run. Without, its jobs bear any number of disruptions."""

    def __init__(self, random, *, faults):
        self.random, self.faults = random, faults

    def chance(self, probability):
        return self.random.random() < probability

    def _container(self, name, image="dask", **fields):
        return {"name": name, "image": image, "resources": self.random.choice(_RESOURCES), **fields}

    def pod_spec(self, role):
        choose = self.random.choice
        image = choose(["dask", "dask", IGNORES_SIGTERM, EXITS_0_ON_SIGTERM])
        if self.faults and self.chance(0.06):
            image = choose([CANNOT_START, CANNOT_PULL])
        name = "job" if role == names.RUNNER and self.chance(0.4) else role
        edition = [{"name": "EDITION", "value": str(self.random.randrange(10**6))}]
        spec = {"containers": [self._container(name, image, args=["python", PROGRAM], env=edition)]}
        if self.chance(0.3):
            spec["containers"].insert(choose([0, 1]), self._container("helper"))
        if self.chance(0.3):
            inits = [self._container("setup"), self._container("proxy", restartPolicy="Always")]
            spec["initContainers"] = self.random.sample(inits, choose([1, 2]))
        if self.chance(0.5):
            spec["terminationGracePeriodSeconds"] = choose([0, 5, 5, 40, 40, 400])
        if self.faults and image != IGNORES_SIGTERM and self.chance(0.04):
            # The API server refuses this today, but objects that were stored before may have it.
            spec["terminationGracePeriodSeconds"] = 99999999999
        if self.faults and self.chance(0.05):
            spec["nodeSelector"] = {"nowhere": "true"}
        return spec

    def pod_metadata(self):
        return {"labels": {"edition": str(self.random.randrange(10**6))}}

    def template(self, role):
        return {"metadata": self.pod_metadata(), "spec": self.pod_spec(role)}

    def worker(self):
        counts = {"replicas": self.random.randint(0, 3), "drainTimeoutSeconds": 20}
        if self.chance(0.5):
            counts["guaranteedReplicas"] = self.random.randint(0, 2)
        return self.template(names.WORKER) | counts

    def autoscaling(self):
        minimum = self.random.randint(0, 1)
        maximum = minimum + self.random.randint(1, 3)
        return {"minimum": minimum, "maximum": maximum, "scaleDownDelaySeconds": 20, "intervalSeconds": 20}

    def cluster(self):
        spec = {"scheduler": self.template(names.SCHEDULER), "worker": self.worker()}
        if self.chance(0.2):
            spec["worker"]["minReplicas"] = 1
        if self.chance(0.3):
            spec["autoscaler"] = self.autoscaling()
        if self.chance(0.4):
            scaling = {"autoscaler": self.autoscaling()} if self.chance(0.3) else {}
            spec["additionalWorkerGroups"] = [self.worker() | {"name": "gpu"} | scaling]
        if self.chance(0.4):
            spec["memoryRetry"] = {"max": LARGER_SIZES[-1]}
            program_of(spec["worker"]["spec"])["resources"] = {"limits": {"cpu": "1", "memory": "1Gi"}}
        return spec

    def job(self, *, on=None):
        """`on` names a shared cluster."""
        spec = {
            "job": self.template(names.RUNNER),
            "parallelism": self.random.choice([1, 1, 2]),
            "backoffLimit": self.random.choice([0, 2, 5]),
            "startDeadlineSeconds": 90,
            "waitDeadlineSeconds": 200,
        }
        if self.faults and spec["parallelism"] > 1 and self.chance(0.3):
            spec["job"]["spec"]["nodeSelector"] = {"room-for-one": "true"}
        if not self.faults:
            spec |= {
                "backoffLimit": 0,
                "disruptionLimit": 100,
                "startDeadlineSeconds": 1800,
                "waitDeadlineSeconds": 9000,
            }
        if self.chance(0.2):
            spec["cleanup"] = {"keepClusterAfterFailureSeconds": 30, "keepClusterAfterSuccessSeconds": 30}
        if self.chance(0.25):
            # This writer never ends by itself, so each attempt waits for its deadline.
            spec["history"] = self.template("history") | {"location": "/history", "timeoutSeconds": 10}
        elif self.chance(0.6):
            spec["history"] = {}
        if on:
            return spec | {"clusterSelector": {names.CLUSTER_NAME: on}}
        if self.chance(0.1):
            return spec
        cluster = self.cluster()
        if self.chance(0.5):
            spec["runtimeEnv"] = {"pip": ["humanize"]}
        if cluster["worker"]["replicas"] and self.chance(0.15):
            spec["minWorkers"] = 1
        elif "autoscaler" in cluster and self.chance(0.3):
            spec["minWorkers"] = cluster["autoscaler"]["maximum"]
        return spec | {"cluster": {"spec": cluster}}
