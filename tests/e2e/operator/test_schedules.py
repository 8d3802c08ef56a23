"""A DaskCronJob against the real clock. Time zones, policies and clock changes are unit-tested."""

from tests.e2e.operator.helpers import has_condition, light_job, reaches
from tests.e2e.support import manifests, wait_for


def test_ticks_run_on_the_minute_and_a_run_can_be_started_now(kube, namespace):
    template = {"metadata": {"labels": {"team": "a"}}, "spec": light_job("x", "echo first")["spec"]}
    spec = {
        "schedule": "* * * * *",
        "timeZone": "Mars/Olympus",
        "successfulJobsHistoryLimit": 1,
        "jobTemplate": template,
    }
    kube.create(manifests.resource("DaskCronJob", "nightly", spec), namespace)
    assert "IANA" in has_condition(kube, namespace, "DaskCronJob", "nightly", "Ready", status="False")["message"]

    kube.patch("DaskCronJob", "nightly", namespace, {"spec": {"timeZone": "Asia/Kathmandu"}})
    (run,) = wait_for(lambda: kube.list("DaskJob", namespace, "team=a"), "the first tick")
    kube.patch("DaskCronJob", "nightly", namespace, {"spec": {"suspend": True}})
    first = reaches(kube, namespace, run["metadata"]["name"], phase="Succeeded")
    assert kube.logs(first["jobRunnerPodName"], namespace) == "first\n"
    assert kube.status("DaskCronJob", "nightly", namespace)["lastScheduleTime"].endswith(":00Z")

    edit = {"jobTemplate": {"spec": {"entrypoint": "echo second"}}}
    now = {"annotations": {"pulumi-dask.io/run-now": "please"}}
    kube.patch("DaskCronJob", "nightly", namespace, {"spec": edit, "metadata": now})
    wait_for(lambda: not kube.get("DaskJob", run["metadata"]["name"], namespace), "the history limit to drop the first")
    (manual,) = kube.list("DaskJob", namespace)
    assert kube.logs(manual["status"]["jobRunnerPodName"], namespace) == "second\n"
