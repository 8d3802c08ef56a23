"""Three real jobs of the wrong size: a member reads their advice, reviews it, applies it and runs them again."""

import csv
import json
import sys
from pathlib import Path

import pytest

from pulumi_dask.config.platform import QuotasConfig
from pulumi_dask.render.platform.queues import flavors
from pulumi_dask_api.quantity import parse_quantity
from tests.e2e.support import sandbox, wait_for_job

KEY = "workers.resources.memory"
AT_FIRST = {"oversized": "3Gi", "spills": "768Mi", "starved": "512Mi"}
PRICES = {"cpu": 40, "memory": 5}


def configure(project, member, sizes):
    defaults = {
        "image": sandbox.DASK_IMAGE,
        "resources": {"cpu": "100m", "memory": "512Mi"},
        "runtimeEnv": {"workingDir": "sizing_jobs"},
        "daskConfig": {"distributed.scheduler.allowed-failures": 0},
    }
    jobs = {
        name: {"entrypoint": f"python {name}.py", "workers": {"resources": {"memory": memory}}}
        for name, memory in sizes.items()
    }
    project.configure(team={"name": "analytics", "namespace": member.namespace, "defaults": defaults, "jobs": jobs})


def report(member, name):
    """The job's report, with what its workers did and the memory that is advised for them."""
    data = json.loads(member.run("report", name, "-o", "json")[0])
    [workers] = (each for each in data["attempts"][-1]["podSets"] if each["name"] == "default")
    advice = next((each for each in data["advice"] if KEY in each["set"]), None)
    return data, workers, advice


@pytest.mark.soak
def test_following_the_advice_mends_three_jobs(member, kube, team_namespace, project):
    [priced] = flavors(QuotasConfig(flavors={member.namespace: {"prices": PRICES}}))
    kube.patch("ResourceFlavor", member.namespace, None, {"metadata": priced["metadata"]})
    project.copy().copy("sizing_jobs", source=Path(__file__).parent)
    project.env["KUBECONFIG"] = member.kubeconfig
    (project.path / ".venv").symlink_to(sys.prefix)
    configure(project, member, AT_FIRST)
    project.up()

    advised = {}
    for name, outcome, evidence in (
        ("starved", "Failed", "ran out of 512Mi"),
        ("spills", "Successful", "spilled up to"),
        ("oversized", "Successful", "of 3Gi"),
    ):
        wait_for_job(kube, team_namespace, name, outcome, timeout=240)
        _, _, advice = report(member, name)
        assert evidence in advice["evidence"]
        advised[name] = advice["set"][KEY]
    assert (advised["oversized"], advised["starved"]) == ("512Mi", "1.5Gi")

    member.run("report", "starved", "--html", project.path / "starved.html")
    page = (project.path / "starved.html").read_text()
    assert "killed for memory" in page and "<td>allocate</td>" in page and "data:image/svg+xml" in page

    # The job held this much, with its history's writer, from its start until its Pods had gone.
    cores, gib = 0.3, 4 + 64 / 1024
    [attempt] = report(member, "oversized")[0]["attempts"]
    [row] = (
        row for row in csv.DictReader(member.run("usage", "-o", "csv")[0].splitlines()) if row["job"] == "oversized"
    )
    hours = float(row["gibHoursReserved"]) / gib
    assert -2 < hours * 3600 - attempt["startSeconds"] - attempt["runSeconds"] < 60
    assert float(row["cost"]) == pytest.approx(hours * (cores * 40 + gib * 5), rel=0.01)
    assert 0 < float(row["gibHoursUsed"]) < hours

    configure(project, member, advised | {"spills": "256Mi"})
    comment, _ = member.run("review", "--", "--stack", "test", cwd=project.path, env=project.env)
    assert "Job `analytics/spills` **gets less memory than it last needed**" in comment
    assert comment.count("gets less memory") == 1 and comment.count(f"`{KEY}: ") == 1
    assert f"set `{KEY}: {advised['spills']}`" in comment
    assert "| 4.062Gi → 1.562Gi (-2.5Gi) | 0 | 32.31 → 19.81 (-12.50) |" in comment

    configure(project, member, advised)
    project.up()
    for name, memory in advised.items():
        wait_for_job(kube, team_namespace, name, timeout=240)
        _, workers, advice = report(member, name)
        assert workers["memoryLimit"] == parse_quantity(memory)
        assert (workers["memoryKills"], workers["peakSpilled"], advice) == (0, 0, None)
