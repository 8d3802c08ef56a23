"""dask-kubernetes' client, unmodified, against this operator."""

import subprocess
from pathlib import Path

from tests.e2e.support import sandbox, wait_for


def test_a_whole_session(kube, namespace):
    session = Path(__file__).with_name("kubecluster_session.py")
    command = [sandbox.upstream_python(), session, namespace, sandbox.DASK_IMAGE]

    done = subprocess.run(command, capture_output=True, text=True, timeout=400)

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines() == [
        "computed 4950",
        "scaled",
        "logs of 4 Pods: 4 from Dask",
        "adapted 45",
        "reconnected 10",
        "closed",
    ]
    kinds = ("DaskCluster", "DaskWorkerGroup", "DaskAutoscaler", "Pod", "Service")
    wait_for(lambda: not any(kube.list(kind, namespace) for kind in kinds), "everything to go with the cluster")
