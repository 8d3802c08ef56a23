"""What the end-to-end tests share. The fixtures `kube`, `namespace` and `project` are in ../conftest.py."""

from . import manifests, sandbox
from .dask import on_scheduler, ready_pods, wait_for_job, wait_for_workers
from .kube import ApiError, Kube, condition, is_ready
from .project import Project
from .waiting import stays, wait_for

__all__ = [
    "ApiError",
    "Kube",
    "Project",
    "condition",
    "is_ready",
    "manifests",
    "on_scheduler",
    "ready_pods",
    "sandbox",
    "stays",
    "wait_for",
    "wait_for_job",
    "wait_for_workers",
]
