"""An operator process that a test can kill or freeze at any moment, and that reaches the API through a FaultProxy.

It sees what it would in a Pod: its ServiceAccount's files and the node's network. Like a container, it is started
again whenever it exits.
"""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading

from pulumi_dask_api import rbac
from tests.e2e.support import sandbox, wait_for

from .proxy import FaultProxy

ACCOUNT = "dask-operator"
ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
_ports = itertools.count(9100)


def grant_role(kube, namespace):
    """Make a ServiceAccount for an operator in namespaced mode, with the shipped rules in one Role."""
    subjects = [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace}]
    for obj in (
        {"kind": "ServiceAccount"},
        {"kind": "Role", "rules": rbac.OWN_NAMESPACE_RULES + rbac.WATCHED_NAMESPACE_RULES},
        {"kind": "RoleBinding", "subjects": subjects, "roleRef": {"kind": "Role", "name": ACCOUNT}},
    ):
        kube.create({"metadata": {"name": ACCOUNT}, **obj}, namespace)


class Replica:
    def __init__(self, kube, folder, *args, namespace):
        self.port = next(_ports)
        self.name = f"operator-{self.port}"
        self.proxy = FaultProxy(kube.server)
        self.exit_codes = []
        self._kube, self._namespace = kube, namespace
        self._account = folder / self.name
        self._account.mkdir()
        self._log = folder / f"{self.name}.log"
        shutil.copy(sandbox.node_file("tls.crt"), self._account / "ca.crt")
        self.rotate_token()
        mount = f'mount -t tmpfs tmpfs /var/run && mkdir -p {ACCOUNT_FOLDER} && mount --bind "$0" {ACCOUNT_FOLDER}'
        self._command = [
            *("nsenter", "--target", sandbox.node_pid(), "--net", "unshare", "--mount"),
            *("sh", "-c", f'{mount} && exec "$@"', self._account),
            *(sys.executable, "-m", "pulumi_dask_operator", "--port", str(self.port), *args),
        ]
        self._env = {
            "PATH": os.environ["PATH"],
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self.proxy.port),
            "POD_NAME": self.name,
            "POD_NAMESPACE": namespace,
        }
        self._wanted, self._lock = True, threading.Lock()
        self._spawn()
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._supervisor.start()

    def _spawn(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(self._command, env=self._env, stdout=log, stderr=log)

    def _supervise(self):
        while True:
            self.exit_codes.append(self._process.wait())
            with self._lock:
                if not self._wanted:
                    return
                self._spawn()

    def signal(self, number):
        self._process.send_signal(number)

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        with self._lock:
            self._wanted = False
            self.signal(signal.SIGCONT)
            self.signal(signal.SIGTERM)
        self._supervisor.join(timeout=15)
        self.signal(signal.SIGKILL)
        return self._process.wait()

    def rotate_token(self):
        """Replace the token's file in one step, as the kubelet does."""
        self.token = self._kube.token(ACCOUNT, self._namespace)
        (self._account / "next").write_text(self.token)
        (self._account / "next").replace(self._account / "token")

    def get(self, path):
        return self.proxy.get(self.port, path)

    def leads(self):
        lease = self._kube.get("Lease", rbac.LEASE_NAME, self._namespace)
        return bool(lease) and lease["spec"].get("holderIdentity") == self.name

    def wait_until_logged(self, message):
        wait_for(lambda: f'"message": "{message}"' in self.log(), f"{self.name} to log {message!r}", 60, interval=0.1)

    def log(self):
        return self._log.read_text()
