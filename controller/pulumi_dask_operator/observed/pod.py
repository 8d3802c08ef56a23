"""A Pod, reduced to whether it runs, why it ended and what keeps it from starting."""

import re
from datetime import UTC, datetime, timedelta

from pulumi_dask_api import names, secret_refs, store, store_server
from pulumi_dask_api.containers import PROGRAM_NAMES, main_container
from pulumi_dask_api.reasons import AnyReason, ForeignReason, Reason
from pulumi_dask_api.status import PodExit
from pulumi_dask_operator.observed import index
from pulumi_dask_operator.observed.builtin import INHERITED
from pulumi_dask_operator.observed.container import Container
from pulumi_dask_operator.runtime.objects import Json, Kind, Object, parse_time

MAIN_CONTAINER = f"{names.PREFIX}main-container"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
PROGRAM = f"{names.PREFIX}program"
"""Annotation on a runner: the container that was given the job's `entrypoint`."""
RESULT_FILE = f"{names.PREFIX}result-file"
"""Annotation on a runner that was told where to write its result: one of the two values below."""
DEFAULT_MESSAGE_FILE, OWN_MESSAGE_FILE = "default", "own"
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
OUTCOME_FINALIZER = f"{names.PREFIX}outcome"
"""Keeps a runner's Pod, the only evidence of how its program ended, until the job's status has recorded that."""
WORKLOAD = f"{names.KUEUE_PREFIX}workload"
POD_SET = f"{names.KUEUE_PREFIX}podset"
RUNTIME_ENV_CONTAINER = "runtime-env"
INSTALLS_PACKAGES = f"{names.PREFIX}installs-packages"
MAX_MESSAGE = 1024

_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_CODE_DIGEST = re.compile("code [0-9a-f]{16}")
_RELEASES = "releases "
# The exit codes of `inpod/pulumi_dask_prepare/failure.py`.
_REASONS_OF_RUNTIME_ENV = {65: Reason.PACKAGES_UNRESOLVABLE, 66: Reason.PYTHON_MISMATCH}
_SIGKILLED = 137
_LATEST = datetime.max.replace(tzinfo=UTC)
_FINAL_DELETION_LAG = timedelta(seconds=5)
"""How long after a stopped container's end the kubelet may take to confirm its Pod's deletion."""


class Pod(Object):
    kind = Kind("Pod", "v1", "pods", selector=names.COMPONENT)

    def __init__(self, raw: Json) -> None:
        super().__init__(raw)
        meta, spec, status = raw["metadata"], raw["spec"], raw.get("status", {})
        annotations = meta.get("annotations", {})
        main = main_container(spec)
        self.component = self.labels.get(names.COMPONENT)
        self.store_problem = store_server.problem_of(raw) if self.component == store.COMPONENT else None
        self.workload: str | None = annotations.get(WORKLOAD)
        self._has_packages = INSTALLS_PACKAGES in annotations
        self.is_held = annotations.get(names.HOLD) == names.HELD
        self.inherited: str | None = annotations.get(INHERITED)
        self.scheduler_address: str | None = next(
            (each.get("value") for each in main.get("env", ()) if each["name"] == "DASK_SCHEDULER_ADDRESS"), None
        )
        self.ip: str | None = status.get("podIP")
        self.host_network: bool = spec.get("hostNetwork", False)
        self.scheduled = "nodeName" in spec
        self.node_selector: dict[str, str] = spec.get("nodeSelector", {})
        self.safe_to_evict: str | None = annotations.get("cluster-autoscaler.kubernetes.io/safe-to-evict")
        self.finished = status.get("phase") in ("Succeeded", "Failed")
        self.told_to_stop = spec.get("activeDeadlineSeconds") == 1
        self.has_sidecars = len(spec["containers"]) > 1
        self.container_count = sum(len(spec[key]) for key in _CONTAINER_LISTS if isinstance(spec.get(key), list))
        self.result_file: str | None = annotations.get(RESULT_FILE)
        position = annotations.get(_COMPLETION_INDEX, "")
        self.completion_index = int(position) if position.isdecimal() else 0
        self.has_fatal_probe = "livenessProbe" in main or "startupProbe" in main
        self.own_grace_seconds: int = spec.get("terminationGracePeriodSeconds", 30)
        self.grace_seconds: int | None = meta.get("deletionGracePeriodSeconds")
        """Of a deletion that the API server has confirmed."""
        self._failure = (status["reason"], status.get("message")) if status.get("reason") else None
        """The kubelet's verdict on the Pod as a whole, as when it has passed its own deadline or storage limit."""
        self._read_conditions(spec, {each["type"]: each for each in status.get("conditions", ())})

        # The first release's Pods have only the second annotation.
        main_name = annotations.get(MAIN_CONTAINER) or annotations.get(DEFAULT_CONTAINER) or main["name"]
        named = main_name in PROGRAM_NAMES or PROGRAM in annotations
        self.program_is_unclear = self.component == names.RUNNER and self.has_sidecars and not named
        self._read_containers(spec, status, main_name)
        self.rejected = self._disruption is None and _is_rejected(status)
        """Its node refused or stopped it, as with OutOfcpu or NodeShutdown, which sets no DisruptionTarget."""

    def _read_conditions(self, spec: Json, conditions: dict[str, Json]) -> None:
        self.ready = conditions.get("Ready", {}).get("status") == "True"
        # The node controller marks only the Pod as a whole, where a kubelet would mark its containers too.
        marked = not self.ready and conditions.get("ContainersReady", {}).get("status") == "True"
        self.node_lost = marked and not spec.get("readinessGates")
        placement = conditions.get("PodScheduled", {})
        self.unplaced: tuple[str, str] | None = None
        if placement.get("status") == "False":
            self.unplaced = (placement.get("reason", ""), placement.get("message", ""))
        disruption = conditions.get("DisruptionTarget", {})
        self._disruption = disruption if disruption.get("status") == "True" else None

    def _read_containers(self, spec: Json, status: Json, main_name: str) -> None:
        # If the kubelet restarts a scheduler or a worker, we replace its Pod, so that a UID stands for one process.
        replaced = names.REVISION in self.labels
        sidecar_inits = {
            each["name"] for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always"
        }
        containers = {each["name"]: Container(each["name"]) for each in spec["containers"]}
        for each in status.get("containerStatuses", ()):
            containers[each["name"]] = Container.read(each, first_end_counts=replaced and each["name"] == main_name)
        inits = [
            Container.read(each, first_end_counts=replaced and each["name"] not in sidecar_inits)
            for each in status.get("initContainerStatuses", ())
        ]
        main = containers.get(main_name) or Container(main_name)
        programs = list(containers.values()) if self.program_is_unclear else [main]

        self.waiting = [each for each in (*inits, *containers.values()) if each.waiting_reason]
        self.ended_sidecars = [each for each in containers.values() if each.ending and each not in programs]
        self.running_programs = [each.name for each in programs if each.running]
        self.started = min((each.started for each in programs if each.started), default=None)
        self.all_started = all(each.started for each in programs)
        self.some_program_ended = any(each.ending for each in programs)
        self._main_ready = main.ready
        self.main_message = main.ending.message if main.ending else None
        self.meter_figures = main.ending.meter_figures if main.ending else None
        self.container = _deciding_container(programs)
        """The container whose end is the Pod's end, and whose log tells why."""
        prepared = (each.ending.message for each in inits if each.ending and each.name == RUNTIME_ENV_CONTAINER)
        said = (next(prepared, None) or "").splitlines()
        self.packed_releases = next((each[len(_RELEASES) :] for each in said if each.startswith(_RELEASES)), None)
        """What a runner's or a scheduler's init container says that its requirements resolved to."""
        is_preparing = any(each.running and each.name == RUNTIME_ENV_CONTAINER for each in inits)
        self.is_installing = is_preparing and self._has_packages
        self.downloaded_code = next((each for each in said if _CODE_DIGEST.fullmatch(each)), None)
        """What `inpod/prepare.py` says that it got from a `workingDir` URI."""
        failed_init = next((each for each in inits if each.failed and each.name not in sidecar_inits), None)
        self._failed_in_init = failed_init is not None and not self.started
        if failed_init and self._failed_in_init:
            self.container = failed_init
        specs = {each["name"]: each for key in ("initContainers", "containers") for each in spec.get(key, ())}
        self.secrets = tuple(secret_refs.given_to(spec, specs.get(self.container.name, {})))
        """The Secrets that `container` can read, and so may print."""
        self.names_a_secret = any(secret_refs.given_to(spec, each) for each in spec["containers"])

    @property
    def running(self) -> bool:
        return bool(self.running_programs) and not self.dead

    @property
    def working(self) -> bool:
        """Dask runs and is ready, whatever has become of its sidecars."""
        return self.running and (self.ready or (self._main_ready and self.has_sidecars and not self.node_lost))

    @property
    def dead(self) -> bool:
        """True also while a sidecar outlives the main container."""
        return self.finished or self.container.ending is not None

    @property
    def ended(self) -> datetime | None:
        return self.container.ending.time if self.container.ending else None

    @property
    def deletion_requested(self) -> datetime | None:
        """When it was deleted, as far as that is still known."""
        if self.deleted is None:
            return None
        # The API server overflows on a vast grace period, so its sum cannot be undone.
        grace = min(self.grace_seconds or 0, names.MAX_SECONDS)
        return max(self.deleted - timedelta(seconds=grace), self.created)

    @property
    def exited_cleanly(self) -> bool:
        """A program that exits with 0 because it is being stopped has not done its work."""
        ending = self.container.ending
        stopped = self._failure or self._was_evicted() or self._was_deleted()
        return ending is not None and ending.exit_code == 0 and not stopped

    def _was_deleted(self) -> bool:
        """Whether the deletion may have come before the end. Times are in whole seconds, so a tie counts."""
        if self.deletion_requested is None or self.ended is None:
            return self.deletion_requested is not None
        if (self.grace_seconds or 0) > 1:
            return self.ended >= self.deletion_requested
        # The kubelet confirms a deletion by deleting again with no grace period, which overwrites the first time.
        return self.ended + _FINAL_DELETION_LAG >= self.deletion_requested

    def _was_evicted(self) -> bool:
        if self._disruption is None:
            return False
        since = parse_time(self._disruption.get("lastTransitionTime"))
        return not (self.ended and since and self.ended < since)

    @property
    def is_disruption_target(self) -> bool:
        """Also if its program had ended by then."""
        return self._disruption is not None

    @property
    def was_preempted(self) -> bool:
        """By Kubernetes' scheduler. Kueue's preemptions leave no mark on a Pod."""
        return self._disruption is not None and self._disruption.get("reason") == "PreemptionByScheduler"

    @property
    def ran_out_of_memory(self) -> bool:
        """Without a probe, nothing but the kernel has a reason to kill a program that is not being stopped."""
        reason = self._cause_of_end()[0]
        return reason == Reason.OOM_KILLED or (reason == Reason.KILLED and not self.has_fatal_probe)

    def exit(self) -> PodExit:
        """Why a dead or deleted Pod ended."""
        reason, message = self._cause_of_end()
        return PodExit(
            pod=self.name,
            uid=self.uid,
            reason=reason,
            message=message[:MAX_MESSAGE] if message else None,
            exit_code=self.container.ending.exit_code if self.container.ending else None,
            disrupted=self._was_evicted() or self.rejected,
        )

    def _cause_of_end(self) -> tuple[AnyReason, str | None]:
        ending = self.container.ending
        if self._disruption and self._was_evicted():
            return Reason.EVICTED, self._disruption.get("message")
        if self._failure:
            return (Reason.EVICTED, ": ".join(filter(None, self._failure))) if self.rejected else self._failure
        if ending is None or self._was_deleted():
            return Reason.DELETED, None
        if self._failed_in_init:
            if self.container.name != RUNTIME_ENV_CONTAINER:
                return Reason.INIT_CONTAINER_FAILED, ending.message
            return _REASONS_OF_RUNTIME_ENV.get(ending.exit_code, Reason.RUNTIME_ENV_FAILED), ending.message
        if ending.reason == Reason.OOM_KILLED:
            return Reason.OOM_KILLED, "it ran out of memory: raise its memory limit"
        if ending.reason == Reason.ERROR and ending.exit_code == _SIGKILLED:
            # Container runtimes sometimes miss the kernel's report of an OOM kill.
            return Reason.KILLED, "unless a liveness probe failed, it ran out of memory: raise its memory limit"
        return ForeignReason(ending.reason), ending.message

    def index_keys(self) -> list[str]:
        keys = super().index_keys()
        cluster, job = self.labels.get(names.CLUSTER_NAME), self.labels.get(names.JOB_NAME)
        if self.component == names.RUNNER:
            # dask-kubernetes' runner is labelled only with its cluster, which has the job's name.
            keys.append(index.runner_of(job or cluster or ""))
            for label in (names.CRON_JOB_NAME, names.PIPELINE_NAME):
                if label in self.labels and not self.finished:
                    keys.append(index.live_runner_of(label, self.labels[label]))
        elif self.component == store.COMPONENT:
            keys.append(index.STORE)
        elif cluster:
            keys.append(index.cluster(cluster))
            if self.component == names.SCHEDULER:
                keys.append(index.scheduler_of(cluster))
            if job:
                keys.append(index.job(job))
        if self.workload:
            keys.append(index.workload(self.workload))
        return keys


def _is_rejected(status: Json) -> bool:
    """The kubelet's reasons are an open list, and only two of them are the Pod's own doing."""
    reason = status.get("reason")
    if status.get("phase") != "Failed" or reason in (None, "", "DeadlineExceeded"):
        return False
    if reason != Reason.EVICTED:
        return True
    # That is the reason both for passing its own storage limit, and for arriving at a node that is under pressure.
    return status.get("message", "").startswith("Pod was rejected") or not status.get("containerStatuses")


def _deciding_container(programs: list[Container]) -> Container:
    """Of those that may be the program: the first to fail, or else one that has not ended, or else the last to end."""

    def end_time(container: Container) -> datetime:
        return (container.ending.time if container.ending else None) or _LATEST

    if failed := [each for each in programs if each.failed]:
        return min(failed, key=end_time)
    return max(programs, key=lambda each: (each.ending is None, end_time(each)))
