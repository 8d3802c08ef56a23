"""The first five promises hold after every step of seeded random runs.

chaos.py makes a run, from the writes in member.py and the specs in generators.py, and promises/ judges it.
"""

import pytest

from pulumi_dask_api import names
from tests.seeds import seeds
from tests.unit.operator.chaos import Chaos
from tests.unit.operator.neighbours import holds
from tests.unit.operator.promises.increments import AMPLE_QUOTA
from tests.unit.operator.simulation import QUEUED, job_spec


@pytest.mark.parametrize("seed", seeds(*range(10)))
def test_whatever_a_member_writes_and_whatever_befalls_the_pods(sim, seed):
    chaos = Chaos(sim, seed)
    chaos.populate()
    # A run that does everything mostly wrecks its objects at once. One that does a few things gets further with each.
    writes, accidents = chaos.member.actions(), chaos.accidents()
    chaos.run(36, writes=chaos.random.sample(writes, 7), accidents=chaos.random.sample(accidents, 4))
    chaos.let_jobs_end()
    chaos.delete_everything()
    assert chaos.promises.broken == {}


@pytest.mark.parametrize("seed", seeds(*range(3)))
def test_sound_jobs_succeed_through_any_disruption_and_are_then_left_alone(sim, seed):
    chaos = Chaos(sim, seed, faults=False)
    chaos.populate()
    member = chaos.member
    writes = [member.suspend, member.scale, member.relabel, member.edit_groups, member.attach_autoscaler]
    writes.append(member.use_personal_cluster)
    chaos.run(30, writes=writes, accidents=chaos.disruptions())
    chaos.let_jobs_end()
    sim.api.delete("DaskCluster", "shared")
    sim.replace_stores_pod().settle(600)
    assert chaos.promises.broken == {}

    every_job = [obj["status"] for obj in chaos.promises.history.latest.values() if obj["kind"] == "DaskJob"]
    assert [status["message"] for status in every_job if status["failures"]] == []
    assert all(job["status"]["phase"] == "Succeeded" and holds(job, "CleanedUp") for job in sim.api.all("DaskJob"))
    writes = sim.api.writes
    sim.restart()
    assert sim.settle(600).api.writes == writes


@pytest.mark.parametrize("seed", seeds(*range(2)))
def test_a_job_that_grows_in_small_steps_and_loses_increments_runs_once(sim, seed):
    chaos = Chaos(sim, seed, faults=False)
    sim.quota = AMPLE_QUOTA
    worker = chaos.generate.worker() | {"guaranteedReplicas": 1}
    cluster = {"scheduler": chaos.generate.template(names.SCHEDULER), "worker": worker}
    sim.add(
        "DaskJob", "a", job_spec(job=chaos.generate.template(names.RUNNER), cluster={"spec": cluster}), labels=QUEUED
    )

    def resize():
        worker["replicas"] = max(worker["replicas"] + chaos.random.choice([1] * 12 + [2, -1, -3]), 0)
        sim.edit("DaskJob", "a", cluster={"spec": {"worker": worker}})

    chaos.run(40, writes=[resize] * 10, accidents=[chaos.preempt_increment, chaos.change_load], jobs_end=False)
    chaos.let_jobs_end()
    assert [sim.status("DaskJob", "a")[key] for key in ("phase", "attempt")] == ["Succeeded", 1]
    chaos.delete_everything()
    assert chaos.promises.broken == {}
