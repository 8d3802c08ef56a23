"""A runner with code or packages is made beside its scheduler, and its program still starts only afterwards."""

import pytest

from pulumi_dask_api import names
from tests.unit.operator import neighbours
from tests.unit.operator.simulation import QUEUED, job_spec
from tests.unit.operator.test_jobs import state

PACKAGES = {"pip": ["humanize"]}


def with_a_late_scheduler(sim, *, runner=(), **fields):
    spec = job_spec(**{"runtimeEnv": PACKAGES, "startDeadlineSeconds": 300} | fields)
    spec["cluster"]["spec"]["scheduler"]["spec"]["nodeSelector"] = {"nowhere": "true"}
    spec["job"]["spec"] |= dict(runner)
    sim.add("DaskJob", "j", spec, labels=QUEUED)
    return sim.settle(60)


def start_scheduler(sim):
    neighbours.start(sim.api, sim.pods("scheduler")[0])
    return sim.settle(5)


def holds(sim):
    return [pod["metadata"]["annotations"].get(names.HOLD) for pod in sim.pods("job-runner")]


def test_the_runners_wait_in_their_pods_until_the_scheduler_is_recorded(sim):
    with_a_late_scheduler(sim, parallelism=2)
    early = [pod["metadata"]["uid"] for pod in sim.pods("job-runner")]
    assert holds(sim) == [names.HELD] * 2
    assert state(sim, "phase", "reason", "runnerUid", "jobRunnerPodName") == ("Starting", "Unschedulable", None, None)

    sim.api.patch("DaskCluster", "j", {"status": {"packedReleases": "packed"}})
    start_scheduler(sim)
    assert state(sim, "phase", "schedulerUid") == ("Running", sim.pods("scheduler")[0]["metadata"]["uid"])
    assert [pod["metadata"]["uid"] for pod in sim.pods("job-runner")] == early
    assert holds(sim) == ["packed"] * 2


def test_the_hold_lasts_until_enough_workers_have_connected(sim):
    spec = job_spec(runtimeEnv=PACKAGES, minWorkers=1)
    spec["cluster"]["spec"]["worker"]["spec"]["nodeSelector"] = {"nowhere": "true"}
    sim.add("DaskJob", "j", spec)
    sim.settle(60)
    assert (state(sim, "reason"), holds(sim)) == (("WaitingForWorkers",), [names.HELD])
    neighbours.start(sim.api, sim.pods("worker")[0])
    assert sim.settle(5).status("DaskJob", "j")["phase"] == "Running"


def test_a_scheduler_that_never_starts_is_blamed_and_the_held_runner_goes(sim):
    with_a_late_scheduler(sim, runner={"nodeSelector": {"nowhere": "true"}}).settle(400)
    reason, message = state(sim, "reason", "message")
    assert reason == "StartDeadlineExceeded" and "j-scheduler" in message
    assert sim.pods("job-runner") == [] and sim.condition("DaskJob", "j", "CleanedUp")["status"] == "True"


def test_a_scheduler_that_is_replaced_before_it_was_ready_costs_no_attempt(sim):
    with_a_late_scheduler(sim)
    sim.api.delete("Pod", "j-scheduler", grace=0)
    start_scheduler(sim.settle(30))
    assert state(sim, "phase", "attempt", "failures") == ("Running", 1, 0)


@pytest.mark.parametrize(
    "given",
    [
        {"runtimeEnv": {"env": [{"name": "A", "value": "a"}]}},
        {"runner": {"initContainers": [{"name": "migrate", "image": "dask"}]}},
        {"runner": {"activeDeadlineSeconds": 30}},
    ],
)
def test_a_runner_that_cannot_be_held_is_made_afterwards(sim, given):
    assert holds(with_a_late_scheduler(sim, **given)) == []
    assert holds(start_scheduler(sim)) == [None]
