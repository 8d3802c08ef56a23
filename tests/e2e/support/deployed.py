"""The operator that `make up` deployed."""

import contextlib

from .kube import is_ready
from .sandbox import OPERATOR_DEPLOYMENT, OPERATOR_NAMESPACE
from .waiting import wait_for


@contextlib.contextmanager
def operator_stopped(kube):
    """For `serial` tests that run another operator in its place."""

    def scale(replicas):
        patch = {"spec": {"replicas": replicas}}
        kube.patch("Deployment", OPERATOR_DEPLOYMENT, OPERATOR_NAMESPACE, patch, subresource="scale")

    scale(0)
    try:
        wait_for(lambda: not kube.list("Pod", OPERATOR_NAMESPACE), "the deployed operator to stop")
        yield
    finally:
        scale(1)
        wait_for(lambda: any(map(is_ready, kube.list("Pod", OPERATOR_NAMESPACE))), "the deployed operator", 180)
