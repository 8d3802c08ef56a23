"""dask-kubernetes' operator, installed with Helm from the chart in its own wheel."""

import json
import subprocess

from . import sandbox

NAMESPACE = "dask-operator"
RELEASE = "dask-kubernetes-operator"


def _helm(*args, stdin=None):
    command = ["helm", *map(str, args), "--namespace", NAMESPACE, "--wait"]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr


def _distribution():
    [folder] = sandbox.upstream_python().parents[1].glob("lib/*/site-packages/dask_kubernetes-*.dist-info")
    return folder


def chart():
    return _distribution().with_name("dask_kubernetes") / "operator/deployment/helm" / RELEASE


def install(kube, **values):
    """`values` are laid over the chart's. Helm adds the CRDs only where none of their names exists."""
    values["image"] = {"name": "localhost/dask-kubernetes", "tag": _distribution().stem.split("-")[1]}
    values["extraEnv"] = [{"name": "USER", "value": "dask"}]  # their own image has it in /etc/passwd
    _helm("install", RELEASE, chart(), "--create-namespace", "--values", "-", stdin=json.dumps(values))
    # The sandbox enforces the right to block an owner's deletion, as OpenShift does, and the chart grants none.
    finalizers = [f"{plural}/finalizers" for plural in ("daskclusters", "daskworkergroups", "daskjobs")]
    rule = {"apiGroups": ["kubernetes.dask.org"], "resources": finalizers, "verbs": ["update"]}
    kube.patch("ClusterRole", f"{RELEASE}-role-cluster", None, [{"op": "add", "path": "/rules/-", "value": rule}])


def uninstall():
    """Leaves the CRDs and every object of theirs, as Helm always does."""
    _helm("uninstall", RELEASE, "--cascade", "foreground", "--ignore-not-found")
