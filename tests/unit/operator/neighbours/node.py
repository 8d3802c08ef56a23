"""Kubernetes' scheduler and the kubelet.

A container's image says how it behaves. Any other than those below runs until `end`, and exits with 143 on SIGTERM.
A Pod with the node selector "nowhere" cannot be placed, and with "room-for-one" only a job's first runner can. One with
the label "silent" is on a node that has gone.
"""

from datetime import timedelta

from pulumi_dask_api import names
from tests.unit.operator.fake_api import clone, grace_period, key_of, phase
from tests.unit.operator.neighbours.common import after, condition, deleting, finished, set_conditions

CANNOT_PULL = "cannot-pull"
CANNOT_START = "cannot-start"
IGNORES_SIGTERM = "ignores-sigterm"
EXITS_0_ON_SIGTERM = "exits-0-on-sigterm"


def _launched(api, container):
    if container["image"] == CANNOT_PULL:
        return {"waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{CANNOT_PULL}"'}}
    if container["image"] == CANNOT_START:
        failure = {"exitCode": 128, "reason": "StartError", "message": 'exec: "dask": executable file not found'}
        return {"terminated": failure | {"startedAt": "1970-01-01T00:00:00Z", "finishedAt": api.stamp()}}
    return {"running": {"startedAt": api.stamp()}}


def _exited(api, state, code, reason=None):
    ending = {"exitCode": code, "reason": reason or ("Error" if code else "Completed"), "finishedAt": api.stamp()}
    return {"terminated": ending | state["running"]}


def _exit_code(status):
    return status["state"].get("terminated", {}).get("exitCode")


class _OnNode:
    """A Pod's container statuses, changed in place and then written at once."""

    def __init__(self, api, pod):
        self.api, self.pod = api, api.get("Pod", key_of(pod))
        spec, status = self.pod["spec"], self.pod.get("status", {})
        self.specs = {each["name"]: each for each in spec.get("initContainers", []) + spec["containers"]}
        self.inits = clone(status.get("initContainerStatuses") or self._unstarted(spec.get("initContainers", ())))
        self.regular = clone(status.get("containerStatuses") or self._unstarted(spec["containers"]))
        self.sidecars = [each for each in self.inits if self.specs[each["name"]].get("restartPolicy") == "Always"]
        self.stopping = self.pod["metadata"]["uid"] in api.signalled

    @staticmethod
    def _unstarted(containers):
        waiting = {"waiting": {"reason": "PodInitializing"}}
        return [{"name": each["name"], "restartCount": 0, "state": waiting} for each in containers]

    def _will_restart(self, status):
        policy = self.specs[status["name"]].get("restartPolicy", self.pod["spec"].get("restartPolicy", "Always"))
        if self.stopping or policy == "Never":
            return False
        runs_for_ever = policy == "Always" and (status in self.regular or status in self.sidecars)
        return runs_for_ever or _exit_code(status) != 0

    def _keep_running(self, status):
        """The first restart is at once, and each later one waits twice as long as the last."""
        if "terminated" in status["state"] and self._will_restart(status):
            backing_off = {"reason": "CrashLoopBackOff", "message": f"back-off restarting container {status['name']}"}
            status |= {"lastState": status["state"], "state": {"waiting": backing_off}}
        reason = status["state"].get("waiting", {}).get("reason")
        if reason == "CrashLoopBackOff":
            delay = min(5 * 2 ** status["restartCount"], 300) if status["restartCount"] else 0
            due = after(status["lastState"]["terminated"]["finishedAt"], delay)
            if self.api.now < due:
                self.api.alarms.add(due)
                return
            status["restartCount"] += 1
        if reason:
            status["state"] = _launched(self.api, self.specs[status["name"]])

    def run(self):
        for status in self.inits:
            self._keep_running(status)
            if status in self.sidecars:
                if "running" not in status["state"] and not self._began():
                    return
            elif "running" in status["state"]:
                if self.pod["metadata"].get("annotations", {}).get(names.HOLD) == names.HELD:
                    return
                status["state"] = _exited(self.api, status["state"], 0)
            elif _exit_code(status) != 0:
                return
        for status in self.regular:
            self._keep_running(status)

    def stop(self, kill_at):
        for status in self.regular + self.inits:
            image = self.specs[status["name"]]["image"]
            if "running" not in status["state"]:
                continue
            self.api.stopped_containers.add((self.pod["metadata"]["uid"], status["name"]))
            if image != IGNORES_SIGTERM:
                status["state"] = _exited(self.api, status["state"], 0 if image == EXITS_0_ON_SIGTERM else 143)
            elif self.api.now >= kill_at:
                status["state"] = _exited(self.api, status["state"], 137)
            else:
                self.api.alarms.add(kill_at)

    def _began(self):
        return any(each["state"].get("waiting", {}).get("reason") != "PodInitializing" for each in self.regular)

    def _phase(self):
        if any(_exit_code(each) and not self._will_restart(each) for each in self.inits if each not in self.sidecars):
            return "Failed"
        if self.stopping:
            over = not any("running" in each["state"] for each in self.regular + self.sidecars)
        else:
            over = all("terminated" in each["state"] and not self._will_restart(each) for each in self.regular)
        if over:
            return "Succeeded" if all(_exit_code(each) == 0 for each in self.regular) else "Failed"
        never_ran = any("waiting" in each["state"] and "lastState" not in each for each in self.regular)
        return "Pending" if never_ran else "Running"

    def report(self):
        status = {"phase": self._phase(), "containerStatuses": self.regular, "initContainerStatuses": self.inits}
        over = status["phase"] in ("Succeeded", "Failed")
        for each in self.regular + self.sidecars:
            if over and "running" in each["state"]:
                each["state"] = _exited(self.api, each["state"], 143)
            each["ready"] = "running" in each["state"]
        if over and self.stopping and _past_deadline(self.api, self.pod):
            status |= {"phase": "Failed", "reason": "DeadlineExceeded", "message": "Pod was active too long"}
        old = self.pod.get("status", {})
        if all(old.get(key) == value for key, value in status.items()):
            return
        status |= {"podIP": f"ip-{self.pod['metadata']['uid']}", "startTime": old.get("startTime", self.api.stamp())}
        ready = (True, "Ready")
        if not all(each["ready"] for each in self.regular + self.sidecars):
            ready = (False, "PodCompleted" if over else "ContainersNotReady")
        set_conditions(self.api, self.pod, status, PodScheduled=(True, "Scheduled"), Ready=ready, ContainersReady=ready)


def start(api, pod):
    api.patch("Pod", key_of(pod), {"spec": {"nodeName": "node"}})
    on_node = _OnNode(api, pod)
    on_node.run()
    on_node.report()


def end(api, pod, code, reason=None, container=None, wrote=b""):
    """A container exits: the named one, or else the first. It `wrote` these bytes to its termination message file."""
    on_node = _OnNode(api, pod)
    status = next(each for each in on_node.regular + on_node.sidecars if container in (None, each["name"]))
    status["state"] = _exited(api, status["state"], code, reason)
    # The kubelet reads the file's end, and then keeps the start of that, within the container's share.
    if kept := wrote[-4096:][: 12 * 1024 // len(on_node.specs)]:
        status["state"]["terminated"]["message"] = kept.decode(errors="replace")
    on_node.report()


def evict(api, pod):
    """As when its node is drained."""
    set_conditions(api, pod, DisruptionTarget=(True, "EvictionByEvictionAPI"))
    api.delete("Pod", key_of(pod))


def _past_deadline(api, pod):
    """A deadline of one second, which is how the operator stops a Pod that it keeps, is taken to have passed."""
    seconds, began = pod["spec"].get("activeDeadlineSeconds"), pod.get("status", {}).get("startTime")
    return bool(seconds and began) and (seconds == 1 or api.now >= after(began, seconds))


def _stop(api, pod):
    signalled = api.signalled.setdefault(pod["metadata"]["uid"], api.now)
    if deleting(pod):
        kill_at = after(pod["metadata"]["deletionTimestamp"])
    else:
        kill_at = signalled + timedelta(seconds=grace_period(pod))
    on_node = _OnNode(api, pod)
    on_node.stop(kill_at)
    on_node.report()


def _can_be_placed(pod):
    selector = pod["spec"].get("nodeSelector", {})
    index = pod["metadata"].get("annotations", {}).get("batch.kubernetes.io/job-completion-index")
    return "nowhere" not in selector and ("room-for-one" not in selector or index == "0")


def kubelet(api):
    for pod in api.all("Pod"):
        if "silent" in pod["metadata"].get("labels", {}):
            continue
        if finished(pod):
            if deleting(pod):
                api.delete("Pod", key_of(pod), grace=0)
        elif "nodeName" in pod["spec"]:
            if deleting(pod) or _past_deadline(api, pod):
                _stop(api, pod)
            elif phase(pod) == "Pending" or condition(pod, "ContainersReady").get("status") != "True":
                start(api, pod)
        elif deleting(pod):
            # No node has it, so it falls to Kubernetes' Pod collector.
            api.patch("Pod", key_of(pod), {"status": {"phase": "Failed"}})
        elif _can_be_placed(pod):
            start(api, pod)
        elif not condition(pod, "PodScheduled"):
            set_conditions(api, pod, {"phase": "Pending"}, PodScheduled=(False, "Unschedulable"))
