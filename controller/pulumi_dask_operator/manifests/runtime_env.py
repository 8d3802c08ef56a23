"""A `runtimeEnv` in a Pod: its variables, and the init container that brings its code and packages."""

import copy
import json
from pathlib import PurePosixPath

from pulumi_dask_api import names
from pulumi_dask_api.runtime_env import RuntimeEnv
from pulumi_dask_operator.manifests import packages
from pulumi_dask_operator.manifests.code import code_request
from pulumi_dask_operator.manifests.scripts import packed
from pulumi_dask_operator.manifests.template import Template, add_defaults, literal
from pulumi_dask_operator.observed.dask import Cluster, Job
from pulumi_dask_operator.observed.pod import RUNTIME_ENV_CONTAINER
from pulumi_dask_operator.runtime.objects import Json

_REQUEST_VARIABLE = "PULUMI_DASK_RUNTIME_ENV"
_VARIABLE_BYTES = 100_000
"""Linux takes no more than 128 KiB in one."""
_WORK_VOLUME = "pulumi-dask"
_ARCHIVE_VOLUME = "pulumi-dask-archive"
# With the main container's resources, the init container adds nothing to what the Pod asks of a quota.
_COPIED_FROM_MAIN = ("image", "imagePullPolicy", "env", "envFrom", "resources", "securityContext", "volumeMounts")


def add_variables(template: Template, env: RuntimeEnv | None) -> None:
    """Call this before adding the operator's variables, so that these win over them."""
    if env:
        add_defaults(template.main, copy.deepcopy(env.env))


def needs_preparing(env: RuntimeEnv) -> bool:
    return bool(env.working_dir or env.python or env.has_packages)


def add_code_and_packages(
    template: Template,
    env: RuntimeEnv | None,
    *,
    cluster: Cluster | None = None,
    job: Job | None = None,
    held: bool = False,
) -> str | None:
    """Returns the folder that holds them, if there are any. `cluster` is the Pod's, and `job` is a runner's.

    Call this after adding variables, because the init container copies the mounts, and those may refer to them.
    """
    env = env or RuntimeEnv()
    is_shared = job is not None and job.spec.cluster is None
    # A client needs the packages of the shared cluster that it talks to.
    shared = cluster.spec.runtime_env if cluster and is_shared else None
    installed = shared if shared and shared.has_packages else env
    if not (needs_preparing(env) or installed.has_packages):
        return None
    folder = template.mount(template.main, _WORK_VOLUME, {"emptyDir": {}})
    container = _init_container(template, folder, with_packages=installed.has_packages)
    request: Json = {"python": env.python}
    if env.working_dir:
        request["code"] = code_request(template, container, env.working_dir, volume=_ARCHIVE_VOLUME)
        request["subfolder"] = env.working_dir.subfolder
        template.main.setdefault("workingDir", str(PurePosixPath(folder, "code", env.working_dir.subfolder or "")))
    if installed is not env and installed.working_dir and _needs_its_folder(installed):
        volume = f"{_ARCHIVE_VOLUME}-of-cluster"
        request["clusterCode"] = code_request(template, container, installed.working_dir, volume=volume)
    if installed.has_packages:
        request |= packages.packages_request(template, container, installed, cluster=cluster, job=job)
        packages.start_dask_from(template, f"{folder}/packages/bin")
    _add_request(container, {key: value for key, value in request.items() if value or key == "packages"})
    if held:
        _add_hold(template, container)
    template.spec.setdefault("initContainers", []).append(container)
    if env.working_dir and cluster and not is_shared and names.JOB_NAME in template.metadata["labels"]:
        template.add_script("program_paths.py", container=container, mount_as="modules/pulumi_dask_paths.py")
    _prepend_python_path(template.main, f"{folder}/code:{folder}/packages")
    return folder


def _add_hold(template: Template, container: Json) -> None:
    """It has a volume to itself, since the kubelet would replace the scripts too, while they are being imported."""
    template.metadata["annotations"][names.HOLD] = names.HELD
    item = {"path": "hold", "fieldRef": {"fieldPath": f"metadata.annotations['{names.HOLD}']"}}
    folder = template.mount(container, "pulumi-dask-hold", {"downwardAPI": {"items": [item]}})
    add_defaults(container, [{"name": "PULUMI_DASK_HOLD", "value": f"{folder}/hold"}])


def _needs_its_folder(env: RuntimeEnv) -> bool:
    return bool(env.packages and env.packages.files) or any("/" in each or each.startswith(".") for each in env.pip)


def _add_request(container: Json, request: Json) -> None:
    text = json.dumps(request)
    for index, start in enumerate(range(0, len(text), _VARIABLE_BYTES)):
        name = f"{_REQUEST_VARIABLE}_{index}" if index else _REQUEST_VARIABLE
        add_defaults(container, [{"name": name, "value": literal(text[start : start + _VARIABLE_BYTES])}])


def _prepend_python_path(container: Json, paths: str) -> None:
    """A PYTHONPATH from envFrom or the image cannot be seen here. The init container sees it, and puts it back."""
    variables: list[Json] = container.setdefault("env", [])
    positions = [index for index, each in enumerate(variables) if each["name"] == "PYTHONPATH"]
    if not positions:
        variables.append({"name": "PYTHONPATH", "value": paths})
        return
    # Ours goes right after the user's, so that their later variables can still refer to it.
    last = positions[-1]
    variables[last]["name"] = "PULUMI_DASK_USER_PYTHONPATH"
    variables.insert(last + 1, {"name": "PYTHONPATH", "value": f"{paths}:$(PULUMI_DASK_USER_PYTHONPATH)"})


def _init_container(template: Template, folder: str, *, with_packages: bool) -> Json:
    container: Json = {key: copy.deepcopy(template.main[key]) for key in _COPIED_FROM_MAIN if key in template.main}
    container["name"] = template.unused_container_name(RUNTIME_ENV_CONTAINER)
    # Arguments keep the image's entry point, which often activates an environment. If the user has set that entry
    # point aside, it may not take a command as its arguments.
    key = "command" if "command" in template.main else "args"
    container[key] = ["python", template.add_script("prepare.py", container=container), folder]
    for name, text in packed("pulumi_dask_prepare", without=() if with_packages else packages.MODULES).items():
        template.add_file(name, text, container=container)
    return container
