"""The local cluster: its images and its wheel index, as `make env` names them, and ways into its node."""

import functools
import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]
OPERATOR_NAMESPACE = "dask-system"
OPERATOR_DEPLOYMENT = "dask-operator"

# Empty outside the sandbox, where conftest.py refuses to run any test.
DASK_IMAGE = os.environ.get("DASK_IMAGE", "")
DASK_IMAGE_2024 = os.environ.get("DASK_IMAGE_2024", "")  # has numpy, but no pandas
PYTHON_IMAGE = os.environ.get("PYTHON_IMAGE", "")
OPERATOR_IMAGE = os.environ.get("OPERATOR_IMAGE", "")
KUEUE_IMAGE = os.environ.get("KUEUE_IMAGE", "")
KUEUE_CHART = os.environ.get("KUEUE_CHART", "")
WHEEL_INDEX = os.environ.get("WHEEL_INDEX", "")  # also serves humanize and inflection, which no image has


def script(name, *args, env=None):
    """Run sandbox/`name` and return what it printed."""
    command = [ROOT / "sandbox" / name, *args]
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def environment(env=None):
    """The variables that `make env` sets."""
    lines = script("stack.sh", "env", env=env).splitlines()
    return dict(shlex.split(line)[1].split("=", 1) for line in lines)


def in_node(*command):
    """The command line that runs `command` where Pod and Service addresses and cluster DNS names work."""
    return [str(ROOT / "sandbox/node.sh"), "exec", *map(str, command)]


def in_node_network(*command):
    """Like `in_node`, without cluster DNS. The process is the caller's own child, so signals reach it."""
    return ["nsenter", "--target", script("node.sh", "pid"), "--net", *map(str, command)]


def restart_api_server():
    """Kill the API server. It answers again some seconds after this returns."""
    script("node.sh", "restart-api")


@functools.cache
def upstream_python():
    """An interpreter with dask-kubernetes and flytekit, both unmodified."""
    return Path(script("python.sh", "upstream")) / "bin/python"
