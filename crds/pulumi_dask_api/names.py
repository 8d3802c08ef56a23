"""Names, labels and limits. They are stored in users' clusters, so none of them may change."""

import base64
import hashlib
import json
from datetime import datetime

GROUP = "kubernetes.dask.org"
API_VERSION = f"{GROUP}/v1"

# dask-kubernetes' labels, which its client and Flyte select on.
CLUSTER_NAME = "dask.org/cluster-name"
GROUP_NAME = "dask.org/workergroup-name"
COMPONENT = "dask.org/component"
SCHEDULER, WORKER, RUNNER, WORKER_GROUP = "scheduler", "worker", "job-runner", "workergroup"

PREFIX = "pulumi-dask.io/"
JOB_NAME = f"{PREFIX}job-name"
"""Label on a job's runner, and on its own cluster with all that the cluster makes."""
ATTEMPT = f"{PREFIX}attempt"
CRON_JOB_NAME = f"{PREFIX}cron-job-name"
PIPELINE_NAME, RUN_NAME, STEP_NAME = f"{PREFIX}pipeline-name", f"{PREFIX}run-name", f"{PREFIX}step-name"
"""Labels on a step's DaskJobs and all that they make. A run has the first."""
REVISION = f"{PREFIX}revision"
"""Label on a Pod: a digest of what the user wrote for it."""
INCREMENT = f"{PREFIX}increment"
"""Label on a group's Workload for elastic workers: its number, which rises with each one that the group asks for."""
DEFAULT_QUEUE = f"{PREFIX}default-queue"
"""Label, set to "true", on the LocalQueue that takes whatever in its namespace names no queue."""
RUN_NOW = f"{PREFIX}run-now"
"""Annotation on a DaskCronJob or a DaskPipeline: each new value starts one run."""
CANCEL, RETRY = f"{PREFIX}cancel", f"{PREFIX}retry"
"""Annotations on a DaskJob or a DaskPipelineRun: each new value is acted on once. See `requests.py`."""
BACKFILL = f"{PREFIX}backfill"
"""Annotation on a DaskPipeline, and label on the runs that it causes. See `backfill.py`."""
SCHEDULED_AT = f"{PREFIX}scheduled-at"
"""Annotation on a DaskJob: the time that it is for, in ISO 8601 with the offset of its schedule's time zone."""
WAKE = f"{PREFIX}wake"
"""Annotation on a DaskCluster: a new value resumes it from an idle suspension."""
KEEP_COMMAND = f"{PREFIX}keep-command"
"""Annotation, "true" in a scheduler's or worker's metadata: leaves `dask-scheduler` or `dask-worker` as it is."""
HOLD, HELD = f"{PREFIX}hold", "held"
"""Annotation on a runner's Pod, and its value while the program waits for the scheduler."""
OWNER = f"{PREFIX}owner"
"""Annotation: the Pulumi project, stack and logical name that submitted the object."""
API_REVISION = f"{PREFIX}api-revision"
"""Annotation on each CRD. It rises when fields are added, so that clients can name an older platform."""
RELEASE = f"{PREFIX}release"
"""Annotation on each CRD and on the operator's Lease: the version of pulumi-dask that wrote it."""

KUEUE_PREFIX = "kueue.x-k8s.io/"
QUEUE = f"{KUEUE_PREFIX}queue-name"
PRIORITY_CLASS = f"{KUEUE_PREFIX}priority-class"
MAX_EXECUTION_SECONDS = f"{KUEUE_PREFIX}max-exec-time-seconds"

RESULT_FILE_VARIABLE, RESULTS_VARIABLE = "PULUMI_DASK_RESULT_FILE", "PULUMI_DASK_RESULTS"
SCHEDULED_TIME_VARIABLE = "PULUMI_DASK_SCHEDULED_TIME"

DEFAULT_GROUP = "default"
COMM_PORT, DASHBOARD_PORT, CONTROL_PORT = 8786, 8787, 8790
PROGRAM_PORT = 8791
"""Where a job's program says at which line it stands."""
ISOLATED = f"doctor.{PREFIX}isolated"
"""Label on a Pod that a grant's NetworkPolicy lets nobody reach. `pulumi-dask doctor` tries to reach one."""
TLS_CA_KEY, TLS_CERTIFICATE_KEY, TLS_PRIVATE_KEY = "ca.crt", "tls.crt", "tls.key"
"""The keys in the Secret of a cluster that has `tls`."""
CODE_KEY = "code.zip"
"""The key of a `workingDir` archive in its ConfigMap's `binaryData`."""

MAX_NAME = 53
"""Clusters and jobs: `<name>-scheduler` must be a DNS label."""
MAX_CRON_NAME = 44
"""DaskCronJobs and DaskPipelines: a run's name adds a hyphen and eight characters."""
MAX_GROUP_NAME = 63
"""The whole name of a DaskWorkerGroup, which is a label value."""
MAX_REPLICAS = 5000
MAX_ADDITIONAL_GROUPS = 15
MAX_PARALLELISM = 100
MAX_SECONDS = 10 * 365 * 86400
NAME_PATTERN = "^[a-z]([-a-z0-9]*[a-z0-9])?$"


def scheduler_name(cluster: str) -> str:
    """The name of both the scheduler's Pod and its Service."""
    return f"{cluster}-scheduler"


def group_name(cluster: str, group: str = DEFAULT_GROUP) -> str:
    return f"{cluster}-{group}"


def tick_run_name(schedule: str, at: datetime) -> str:
    """The run that a DaskCronJob or a DaskPipeline makes at a tick."""
    return f"{schedule}-{int(at.timestamp()) // 60}"


def run_now_name(schedule: str, token: str) -> str:
    return f"{schedule}-m{hashlib.sha256(json.dumps([token]).encode()).hexdigest()[:7]}"


def requested_run_name(pipeline: str, token: str) -> str:
    return f"{pipeline}-r{_seven_characters(token)}"


def backfill_run_name(pipeline: str, token: str, at: datetime) -> str:
    return f"{pipeline}-b{_seven_characters(f'{token} {int(at.timestamp())}')}"


def _seven_characters(text: str) -> str:
    return base64.b32encode(hashlib.sha256(text.encode()).digest()).decode()[:7].lower()
