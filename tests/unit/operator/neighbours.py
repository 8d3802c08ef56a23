"""What the rest of a cluster does, in the least detail that the planners can tell from the real thing."""

from tests.unit.operator.fake_api import merged


def owner(obj):
    return next(iter(obj["metadata"].get("ownerReferences", ())), {})


def phase(pod):
    return pod.get("status", {}).get("phase", "Pending")


def holds(obj, kind):
    return any(c["type"] == kind and c["status"] == "True" for c in obj.get("status", {}).get("conditions", ()))


def set_conditions(api, obj, status=(), **conditions):
    current = {each["type"]: each for each in obj.get("status", {}).get("conditions", ())}
    for kind, (value, reason) in conditions.items():
        current[kind] = {"type": kind, "status": str(value), "reason": reason, "message": f"{kind}: {reason}"}
        current[kind]["lastTransitionTime"] = api.stamp()
    api.patch(obj["kind"], obj["metadata"]["name"], {"status": {"conditions": list(current.values()), **dict(status)}})


def start(api, pod):
    status = {"phase": "Running", "podIP": f"ip-{pod['metadata']['uid']}"}
    running = {"running": {"startedAt": api.stamp()}}
    status["containerStatuses"] = [{"name": each["name"], "state": running} for each in pod["spec"]["containers"]]
    api.patch("Pod", pod["metadata"]["name"], {"spec": {"nodeName": "node"}})
    set_conditions(api, pod, status, Ready=(True, "Ready"))


def end(api, pod, code, reason=None):
    (container, *_) = pod["status"]["containerStatuses"]
    ending = {"exitCode": code, "reason": reason or ("Error" if code else "Completed"), "finishedAt": api.stamp()}
    state = {"terminated": ending | container["state"]["running"]}
    status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container | {"state": state}]}
    set_conditions(api, pod, status, Ready=(False, "PodCompleted"))


def kubelet(api):
    for pod in api.all("Pod"):
        deleting = "deletionTimestamp" in pod["metadata"]
        if "silent" in pod["metadata"].get("labels", {}):
            continue
        if phase(pod) == "Running" and (deleting or pod["spec"].get("activeDeadlineSeconds") == 1):
            end(api, pod, 143)
        elif deleting:
            api.delete("Pod", pod["metadata"]["name"], grace=0)
        elif phase(pod) == "Pending" and "nowhere" not in pod["spec"].get("nodeSelector", {}):
            start(api, pod)


def job_controller(api):
    for job in api.all("Job"):
        meta, size = job["metadata"], job["spec"]["completions"]
        pods = [pod for pod in api.all("Pod") if owner(pod).get("uid") == meta["uid"]]
        if holds(job, "Complete") or holds(job, "Failed"):
            continue
        if "status" not in job:
            reference = {"kind": "Job", "name": meta["name"], "uid": meta["uid"], "controller": True}
            for index in range(size):
                identity = {"name": f"{meta['name']}-{index}-{meta['uid']}", "ownerReferences": [reference]}
                api.create(merged(job["spec"]["template"], {"metadata": identity}), "Pod")
            api.patch("Job", meta["name"], {"status": {"active": size}})
        elif len(pods) < size or any(phase(pod) == "Failed" or holds(pod, "DisruptionTarget") for pod in pods):
            evicted = any(holds(pod, "DisruptionTarget") for pod in pods)
            set_conditions(api, job, Failed=(True, "PodFailurePolicy" if evicted else "BackoffLimitExceeded"))
        elif all(phase(pod) == "Succeeded" for pod in pods):
            set_conditions(api, job, Complete=(True, "CompletionsReached"))


def garbage_collector(api):
    everything = [obj for kind in list(api.objects) for obj in api.all(kind)]
    alive = {obj["metadata"]["uid"] for obj in everything}
    for obj in everything:
        if owner(obj) and owner(obj)["uid"] not in alive and "deletionTimestamp" not in obj["metadata"]:
            api.delete(obj["kind"], obj["metadata"]["name"])


def reserved(workload):
    admission = workload.get("status", {}).get("admission")
    sets = admission["podSetAssignments"] if admission and not holds(workload, "Finished") else ()
    return {each["name"]: each["count"] for each in sets}


def kueue(api, quota):
    """`quota` is a number of Pods."""
    for workload in api.all("Workload"):
        if (
            holds(workload, "QuotaReserved")
            or holds(workload, "Finished")
            or "deletionTimestamp" in workload["metadata"]
        ):
            continue
        sets = [{"name": each["name"], "count": each["count"]} for each in workload["spec"]["podSets"]]
        free = quota - sum(sum(reserved(each).values()) for each in api.all("Workload"))
        if sum(each["count"] for each in sets) <= free and workload["spec"].get("active", True):
            admission = {"admission": {"clusterQueue": "shared", "podSetAssignments": sets}}
            yes = (True, "Admitted")
            set_conditions(api, workload, admission, QuotaReserved=yes, Admitted=yes, Evicted=(False, "QuotaReserved"))
        elif not workload.get("status"):
            set_conditions(api, workload, QuotaReserved=(False, "Pending"))
