"""A second node, for work that replaces CRDs, breaks the API server or needs a cluster with nothing on it."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path

from . import sandbox
from .kube import Kube
from .project import Project


class SpareNode:
    def __init__(self, env):
        self.env = {**env, **sandbox.environment(env)}
        self.folder = Path(self.env["KUBECONFIG"]).parent
        self.kube = Kube(self.env["KUBECONFIG"])
        self.pid = self.script("node.sh", "pid")
        self.api_port = int(env["SANDBOX_PORT"])

    def script(self, name, *args):
        return sandbox.script(name, *args, env=self.env)

    def helm(self, *args, stdin=None):
        command = ["helm", *map(str, args)]
        done = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stderr

    def helm_install(self, release, chart, namespace, values):
        options = ["--namespace", namespace, "--create-namespace", "--wait", "--values", "-"]
        self.helm("install", release, chart, *options, stdin=json.dumps(values))

    def project(self, folder):
        """The checkout's Pulumi program, aimed at this node."""
        project = Project(folder).copy()
        project.env["KUBECONFIG"] = self.env["KUBECONFIG"]
        return project


@contextlib.contextmanager
def spare_node(name, *images):
    """Start an empty node with `images` loaded, and remove it afterwards. `make down` removes one that is left."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {**os.environ, "SANDBOX_SPARE": name, "SANDBOX_PORT": str(port)}
    sandbox.script("node.sh", "stop", env=env)
    try:
        sandbox.script("node.sh", "start", env=env)
        sandbox.script("images.sh", "load", "pause", *images, env=env)
        yield SpareNode(env)
    finally:
        sandbox.script("node.sh", "stop", env=env)
