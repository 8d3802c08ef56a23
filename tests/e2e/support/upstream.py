"""dask-kubernetes' operator, installed with Helm from the chart in its own wheel."""

from . import sandbox

NAMESPACE = "dask-operator"
RELEASE = "dask-kubernetes-operator"


def install(node):
    """Needs the image `dask-kubernetes` on the node. Returns the version."""
    [packages] = sandbox.upstream_python().parents[1].glob("lib/*/site-packages")
    [installed] = packages.glob("dask_kubernetes-*.dist-info")
    version = installed.stem.split("-")[1]
    values = {
        "image": {"name": "localhost/dask-kubernetes", "tag": version},
        "extraEnv": [{"name": "USER", "value": "dask"}],  # their own image has it in /etc/passwd
    }
    node.helm_install(RELEASE, packages / "dask_kubernetes/operator/deployment/helm" / RELEASE, NAMESPACE, values)
    # The sandbox enforces the right to block an owner's deletion, as OpenShift does, and the chart grants none.
    finalizers = [f"{plural}/finalizers" for plural in ("daskclusters", "daskworkergroups", "daskjobs")]
    rule = {"apiGroups": ["kubernetes.dask.org"], "resources": finalizers, "verbs": ["update"]}
    node.kube.patch("ClusterRole", f"{RELEASE}-role-cluster", None, [{"op": "add", "path": "/rules/-", "value": rule}])
    return version


def uninstall(node):
    """Leaves the CRDs and every object of theirs, as Helm always does."""
    node.helm("uninstall", RELEASE, "--namespace", NAMESPACE, "--cascade", "foreground", "--wait")
