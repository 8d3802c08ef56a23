"""A team cannot exceed its quota, or keep a lender waiting, whatever a member writes. The quota is in CPUs."""

from datetime import timedelta

import pytest

from tests.unit.operator import neighbours
from tests.unit.operator.neighbours import IGNORES_SIGTERM, phase
from tests.unit.operator.simulation import QUEUED, cluster_spec, job_spec, pod_spec, worker

TIME_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"


def slow_worker(grace):
    spec = pod_spec("worker", "dask", "worker", image=IGNORES_SIGTERM) | {"terminationGracePeriodSeconds": grace}
    return {"replicas": 1, "spec": spec}


def most_pods(sim):
    seen = []
    sim.api.on_change = lambda *_: seen.append(sum(phase(pod) in ("Pending", "Running") for pod in sim.api.all("Pod")))
    return seen


def preempt(sim):
    sim.quota = 0
    neighbours.set_conditions(sim.api, sim.api.all("Workload")[0], Evicted=(True, "Preempted"))


def holds_quota(sim):
    return any(map(neighbours.reserved, sim.api.all("Workload")))


def test_a_limit_with_no_request_is_charged_in_full_beside_a_limit_range(sim):
    sim.limit_range(cpu="100m").quota = 4
    scheduler = {"spec": pod_spec("scheduler", resources={"limits": {"cpu": "5"}})}
    sim.add("DaskCluster", "c", cluster_spec(0, scheduler=scheduler), labels=QUEUED)
    assert sim.settle(10).status("DaskCluster", "c")["phase"] == "Queued" and sim.api.all("Pod") == []


def test_moving_a_request_between_containers_needs_a_new_reservation(sim):
    """The sum is the same, but the LimitRange would now add its default to the second container."""

    def containers(*resources):
        return {"containers": [{"name": f"c{n}", "image": "dask", "resources": r} for n, r in enumerate(resources)]}

    one = {"requests": {"cpu": "1"}}
    sim.limit_range(cpu="1").add("DaskCluster", "c", cluster_spec(worker={"spec": containers(one, one)}), labels=QUEUED)
    before = sim.settle().pods("worker")
    sim.edit("DaskCluster", "c", worker={"spec": containers({"requests": {"cpu": "2"}}, {})}).settle(10)
    assert sim.pods("worker") == before
    assert sim.condition("DaskCluster", "c", "WithinReservation")["reason"] == "ShapeChanged"


def test_a_group_that_waits_for_a_new_reservation_takes_the_edits_that_need_none(sim):
    sim.add("DaskCluster", "c", cluster_spec(), labels=QUEUED)
    before = sim.settle().pods("worker")
    larger = pod_spec("worker", resources={"requests": {"cpu": "2"}})
    sim.edit("DaskCluster", "c", worker={"spec": larger, "drainTimeoutSeconds": 7, "maxUnavailable": 2}).settle(10)
    applied = sim.api.get("DaskWorkerGroup", "c-default")["spec"]["worker"]
    assert (applied["drainTimeoutSeconds"], applied["maxUnavailable"]) == (7, 2)
    assert sim.pods("worker") == before
    assert sim.condition("DaskCluster", "c", "WithinReservation")["reason"] == "ShapeChanged"


@pytest.mark.parametrize("cascade", ["Orphan", "Background", "Foreground"])
def test_deleting_a_group_makes_no_room_until_its_workers_have_stopped(sim, cascade):
    sim.quota = 2
    sim.add("DaskCluster", "c", cluster_spec(worker=slow_worker(40)), labels=QUEUED)
    seen = most_pods(sim.settle())
    for _ in range(2):
        sim.api.delete("DaskWorkerGroup", "c-default", cascade=cascade)
        sim.settle(50)
    assert max(seen) == 2 and len(sim.pods("worker")) == 1
    assert sim.edit("DaskCluster", "c", suspend=True).settle(50).status("DaskCluster", "c")["phase"] == "Suspended"
    assert sim.api.all("Pod") == sim.api.all("Workload") == []


@pytest.mark.parametrize(("kind", "spec"), [("DaskCluster", cluster_spec), ("DaskJob", job_spec)])
@pytest.mark.parametrize("held", [False, True], ids=["orphaned", "held by a finalizer"])
def test_no_pod_outlives_the_workload_of_a_deleted_owner(sim, kind, spec, held):
    sim.add("LocalQueue", "q", {}, labels={"pulumi-dask.io/default-queue": "true"})
    sim.add(kind, "x", spec(), finalizers=["example.com/mine"] if held else [])
    sim.settle().quota = 0
    sim.api.delete(kind, "x", cascade="Background" if held else "Orphan")
    sim.settle(60)
    assert not holds_quota(sim)
    assert [pod for pod in sim.api.all("Pod") if phase(pod) in ("Pending", "Running")] == []


@pytest.mark.parametrize("pod_set", ["runner", "scheduler"])
def test_a_group_that_looks_nested_does_not_get_another_sets_places(sim, pod_set):
    sim.quota = 3
    sim.add("DaskJob", "j", job_spec(), labels=QUEUED)
    seen = most_pods(sim.settle())
    forged = {"pulumi-dask.io/declared": "1"}
    sim.add("DaskWorkerGroup", f"j-{pod_set}", {"cluster": "j", "worker": worker(1)}, annotations=forged)
    sim.settle(10)
    assert max(seen) == 3


@pytest.mark.parametrize("deleted_first", [False, True])
def test_a_long_grace_period_keeps_a_lender_waiting_for_a_minute_at_most(sim, deleted_first):
    sim.add("DaskCluster", "c", cluster_spec(worker=slow_worker(20_000)), labels=QUEUED)
    sim.settle()
    if deleted_first:
        sim.api.delete("DaskCluster", "c")
    preempt(sim.settle(5))
    assert holds_quota(sim.settle(55))
    assert not holds_quota(sim.settle(8)) and sim.api.all("Pod") == []


@pytest.mark.parametrize("kind", ["DaskCluster", "DaskJob"])
def test_a_preempted_pod_is_given_its_short_period_by_its_first_deletion(sim, kind):
    """A real kubelet would ignore a second one."""
    spec = cluster_spec(worker=slow_worker(20_000))
    runner = {"spec": slow_worker(20_000)["spec"]}
    sim.add(kind, "c", spec if kind == "DaskCluster" else {"job": runner, "cluster": {"spec": spec}}, labels=QUEUED)
    preempt(sim.settle())
    periods = [pod["metadata"]["deletionGracePeriodSeconds"] for pod in sim.settle().api.all("Pod")]
    assert periods == [60] * (1 if kind == "DaskCluster" else 2)


def test_a_forged_owner_does_not_stop_an_eviction(sim):
    sim.add("DaskCluster", "c", cluster_spec(), labels=QUEUED)
    suspended = sim.settle().add("DaskJob", "other", job_spec(suspend=True))
    forged = {"kind": "DaskJob", "name": "c", "uid": suspended["metadata"]["uid"], "controller": True}
    sim.api.patch("DaskCluster", "c", {"metadata": {"ownerReferences": [forged]}})
    preempt(sim)
    assert not holds_quota(sim.settle(200)) and sim.api.all("Pod") == []


def test_a_vast_grace_period_that_was_stored_is_cut_to_the_limit(sim):
    sim.add("DaskCluster", "c", cluster_spec(worker=slow_worker(99_999_999_999)))
    sim.settle().edit("DaskCluster", "c", suspend=True).settle(6 * 3600 + 5)
    assert sim.status("DaskCluster", "c")["phase"] == "Suspended"


def test_a_higher_time_limit_reaches_a_running_job(sim):
    sim.add("DaskJob", "j", job_spec(), labels=QUEUED | {TIME_LIMIT: "100"})
    sim.settle(50).api.patch("DaskJob", "j", {"metadata": {"labels": {TIME_LIMIT: "300"}}})
    assert sim.settle(240).status("DaskJob", "j")["phase"] == "Running"
    assert sim.settle(15).status("DaskJob", "j")["reason"] == "MaximumExecutionTimeExceeded"


def test_a_cluster_that_is_out_of_time_holds_no_quota_until_its_limit_is_raised(sim):
    sim.add("DaskCluster", "c", cluster_spec(), labels=QUEUED | {TIME_LIMIT: "100"})
    assert sim.settle(120).status("DaskCluster", "c")["reason"] == "MaximumExecutionTimeExceeded"
    sim.api.now += timedelta(hours=1)
    sim.restart()
    assert not holds_quota(sim.settle(5)) and sim.api.all("Pod") == []
    sim.api.patch("DaskCluster", "c", {"metadata": {"labels": {TIME_LIMIT: "300"}}})
    assert sim.settle(5).status("DaskCluster", "c")["reason"] == "Ready"
