"""The real controllers and executor over the fake API, on virtual time. A planner runs only when it is woken."""

import asyncio
import logging
import re
from datetime import timedelta

from pulumi_dask_api import names
from pulumi_dask_api.store import COMPONENT as STORE_COMPONENT
from pulumi_dask_api.store import NAME as STORE
from pulumi_dask_operator.controller import Controllers
from pulumi_dask_operator.executor import Executor
from pulumi_dask_operator.manifests.settings import Settings
from pulumi_dask_operator.observed.world import World
from pulumi_dask_operator.planning.plan import lookups as q
from tests.unit.operator import neighbours
from tests.unit.operator.fake_api import Crash, FakeApi, clone, selects
from tests.unit.operator.neighbours import phase

SETTINGS = Settings(key=b"key")
QUEUED = {"kueue.x-k8s.io/queue-name": "q"}
_MOST_ROUNDS_IN_AN_INSTANT = 100


def pod_spec(name, *args, **container):
    resources = {"requests": {"cpu": "1"}}
    return {"containers": [{"name": name, "image": "dask", "args": list(args), "resources": resources, **container}]}


def worker(replicas, **fields):
    return {"replicas": replicas, "spec": pod_spec("worker", "dask", "worker"), **fields}


def cluster_spec(workers=1, **fields):
    return {"scheduler": {"spec": pod_spec("scheduler", "dask", "scheduler")}, "worker": worker(workers), **fields}


def job_spec(workers=1, **fields):
    return {"job": {"spec": pod_spec("job-runner")}, "cluster": {"spec": cluster_spec(workers)}, **fields}


def _raise(error):
    raise error


class _Errors(logging.Handler):
    def __init__(self, simulation):
        super().__init__()
        self.simulation = simulation

    def emit(self, record):
        if record.exc_info:
            self.simulation.on_error(record.exc_info[1])


class Simulation:
    def __init__(self, *, quota=1000):
        self.api, self.quota = FakeApi(), quota
        self.loop = asyncio.new_event_loop()
        self.busy, self.demand, self.catalogue = {}, {}, {}
        """Tasks by Pod name, targets by group name, and cluster-scoped objects by kind."""
        self.idle_seconds, self.silent, self.counts = None, False, None
        self.drained = set()
        self.shuffling, self.bytes = set(), 0
        """The names of the Pods that hold part of a shuffle, and the size of each worker's results."""
        self.reconciling = False
        self.on_error = _raise
        """Called with an exception that the operator logs."""
        self.on_rest = lambda until: None
        """Called when nothing more will happen until that time."""
        self._handler = _Errors(self)
        logging.getLogger("pulumi_dask_operator").addHandler(self._handler)
        self.restart()

    def close(self):
        logging.getLogger("pulumi_dask_operator").removeHandler(self._handler)
        self.loop.close()

    def restart(self):
        self.world, self.due = World(), {}
        simulation = self

        class Queue:
            def __init__(self, work):
                self.work = work

            def add(self, key, after=0):
                when = simulation.api.now + timedelta(seconds=after)
                simulation.due[self, key] = min(when, simulation.due.get((self, key), when))

        timing = {"clock": lambda: self.api.now, "queue": Queue}
        self.books = self.new_bookkeeper(**timing)
        executor = Executor(self.api, self.world, pod_creation_rate=1e9, books=self.books)
        Controllers(self.world, lookups=self, executor=executor, settings=SETTINGS, books=self.books, **timing)
        self.api.unseen.clear()
        self.api.operator_is_down = False
        self.delivered = dict.fromkeys(self.world.stores, self.api.version)
        """For each kind, the version up to which the operator has been told."""
        for kind, store in self.world.stores.items():
            listed = self.api.select(kind, None, store.cls.kind.selector)
            store.replace(list(map(store.read, listed)), self.api.version)
        if self.books:
            self.loop.run_until_complete(self.books.load(None))

    def new_bookkeeper(self, **timing):
        """Only the ledger's tests have one."""
        return None

    async def answer(self, question):
        """Each kind of lookup is answered by the method that is named after it."""
        if isinstance(question, q.StateRequest | q.DemandRequest | q.DrainRequest) and self.silent:
            return q.NoAnswer("no preload", unreachable=self.silent == "unreachable")
        name = re.sub(r"(?<=.)([A-Z])", r"_\1", type(question).__name__).lower()
        return getattr(self, f"_answer_{name}")(question)

    def _answer_last_lines(self, question):
        return "last words\n"

    def _answer_latest_event(self, question):
        if (question.uid, question.container) in self.api.stopped_containers:
            return {"reason": "Killing", "message": f"Stopping container {question.container}"}
        return {}

    def _answer_exists(self, question):
        namespace, name = question.key
        return bool(self.api.select(question.kind.name, namespace, question.kind.selector, f"metadata.name={name}"))

    def _answer_label_count(self, question):
        return len(self.api.select(question.kind.name, question.namespace, question.selector))

    def _answer_namespace_metadata(self, question):
        return self.catalogue.get("Namespace", {}).get(question.name, {})

    def _answer_listing(self, question):
        return self.catalogue.get(question.kind.name, {})

    def _answer_counts_request(self, question):
        return self.counts or q.NoAnswer("no dashboard")

    def _answer_record_request(self, question):
        return q.NoAnswer("no preload")

    _answer_rescue_request = _answer_stacks_request = _answer_program_request = _answer_record_request

    def _answer_demand_request(self, question):
        return q.DemandReply(protocol=1, targets=self.demand)

    def _answer_drain_request(self, question):
        held = {name for name, tasks in self.busy.items() if tasks} | self.shuffling
        self.drained |= {name for name in question.workers if name.split("@")[0] not in held}
        return q.DrainReply(protocol=1, blocked={})

    def _workers_of(self, endpoint):
        def cluster(pod):
            return pod["metadata"]["namespace"], pod["metadata"]["labels"]["dask.org/cluster-name"]

        served = [cluster(pod) for pod in self.pods("scheduler") if pod.get("status", {}).get("podIP") == endpoint.ip]
        return [pod for pod in self.pods("worker") if cluster(pod) in served]

    def _answer_state_request(self, question):
        workers = [
            q.ConnectedWorker(
                name=name,
                host=pod["status"]["podIP"],
                tasks=self.busy.get(pod["metadata"]["name"], 0),
                bytes=self.bytes,
                holds_shuffle=pod["metadata"]["name"] in self.shuffling,
            )
            for pod in self._workers_of(question.endpoint)
            if phase(pod) == "Running" and (name := "{name}@{uid}".format(**pod["metadata"])) not in self.drained
        ]
        return q.SchedulerState(protocol=1, workers=workers, idle_seconds=self.idle_seconds)

    def deliver(self, kind, most=None):
        unseen = self.api.unseen[kind]
        for _ in range(len(unseen) if most is None else min(most, len(unseen))):
            event, obj = unseen.popleft()
            if store := self.world.stores.get(kind):
                # To a watch, an object that loses the labels that it selects has been deleted.
                watched = selects(store.cls.kind.selector, obj["metadata"].get("labels", {}))
                store.observe(event if watched else "DELETED", clone(obj))
                self.delivered[kind] = int(obj["metadata"]["resourceVersion"])

    def ready(self):
        return [item for item, when in self.due.items() if when <= self.api.now]

    def reconcile(self, item):
        queue, key = item
        del self.due[item]
        self.reconciling = True
        try:
            if not self.loop.run_until_complete(queue.work(key)):
                queue.add(key, 1)
        except Crash:
            for task in asyncio.all_tasks(self.loop):
                task.cancel()
            self.restart()
        finally:
            self.reconciling = False

    def neighbours(self):
        kueue = lambda api: neighbours.kueue(api, self.quota)  # noqa: E731
        return [neighbours.kubelet, neighbours.job_controller, neighbours.garbage_collector, kueue]

    def settle(self, seconds=0):
        """Runs everything until nothing is left to do now, and again at each timer in the next `seconds`."""
        until = self.api.now + timedelta(seconds=seconds)
        quiet_version, rounds = None, 0
        while (rounds := rounds + 1) < _MOST_ROUNDS_IN_AN_INSTANT:
            before = self.api.version
            for kind in list(self.api.unseen):
                self.deliver(kind)
            for item in self.ready():
                # A crash empties the queues.
                if item in self.due:
                    self.reconcile(item)
            if self.api.version != quiet_version or self.api.now in self.api.alarms:
                for act in self.neighbours():
                    act(self.api)
            if self.api.version == before and not self.ready():
                if self.api.now >= until:
                    return self
                quiet_version, rounds = before, 0
                self.api.alarms = {when for when in self.api.alarms if when > self.api.now}
                next_time = min([until, *self.due.values(), *self.api.alarms])
                self.on_rest(next_time)
                self.api.now = next_time
        raise AssertionError("the planners never came to rest")

    def add(self, kind, name, spec, status=None, **metadata):
        body = {"kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}
        return self.api.create(body | ({"status": status} if status else {}))

    def add_store(self, *, serving=True):
        self.add("Deployment", STORE, {}, labels={names.COMPONENT: STORE_COMPONENT})
        return self.replace_stores_pod() if serving else self

    def replace_stores_pod(self):
        """As its Deployment would, if it has gone."""
        if self.api.get("Deployment", STORE) and not self.api.get("Pod", STORE):
            self.add("Pod", STORE, pod_spec("store"), labels={names.COMPONENT: STORE_COMPONENT})
        return self

    def limit_range(self, **default_requests):
        self.add("LimitRange", "defaults", {"limits": [{"type": "Container", "defaultRequest": default_requests}]})
        return self

    def edit(self, kind, name, **spec):
        self.api.patch(kind, name, {"spec": spec})
        return self

    def status(self, kind, name):
        return self.api.get(kind, name).get("status", {})

    def condition(self, kind, name, type):
        return next((each for each in self.status(kind, name)["conditions"] if each["type"] == type), {})

    def pods(self, component):
        return [
            pod
            for pod in self.api.all("Pod")
            if pod["metadata"].get("labels", {}).get("dask.org/component") == component
        ]

    def names(self, component):
        return sorted(pod["metadata"]["name"] for pod in self.pods(component))

    def events(self):
        return [event["reason"] for event in self.api.all("Event")]
