"""A project's packages in real Pods: with the sandbox's index, a real store, and images that lack what is needed."""

import re
import shutil
import subprocess

import pytest

from pulumi_dask_api.record import from_texts
from tests.e2e.support import manifests, sandbox, wait_for, wait_for_job
from tests.unit.inpod.pods import write_tree

PYPROJECT = """
[project]
name = "churn"
dynamic = ["version"]
dependencies = ["humanize<4.10", "docopt"]
[project.scripts]
churn-train = "churn.train:main"
[dependency-groups]
dev = ["absent"]
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[tool.hatch.version]
source = "vcs"
"""
TRAIN = """
import importlib.metadata, importlib.resources
import docopt, humanize
from distributed import Client

def describe():
    data = importlib.resources.files("churn").joinpath("data.txt").read_text()
    return data, importlib.metadata.version("churn"), humanize.__version__

def main():
    client = Client()
    print("seen", len({describe(), client.run_on_scheduler(describe), client.submit(describe).result()}), *describe())
"""
HARDENED = {"securityContext": {"runAsUser": 1000, "readOnlyRootFilesystem": True}}


def commit(folder, files):
    write_tree(folder, files)
    script = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a; git tag v1.2"
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def submit(namespace, folder, *words, image=sandbox.DASK_IMAGE):
    job = folder.with_name("job.yaml")
    job.write_text(f"serviceAccount: default\nruntimeEnv: {{pipIndexUrl: '{sandbox.WHEEL_INDEX}'}}\n")
    options = ["-n", namespace, "-f", job, "--image", image, "--cpu", "50m", "--memory", "512Mi"]
    done = subprocess.run(
        ["pulumi-dask", "submit", *options, *words], cwd=folder, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_project_runs_on_an_image_that_has_only_python(kube, store_namespace, tmp_path):
    files = {"pyproject.toml": PYPROJECT, "src/churn/__init__.py": "", "src/churn/train.py": TRAIN}
    commit(tmp_path / "churn", files | {"src/churn/data.txt": "data"})
    words = ["--name", "churn", "--workers", "1", "--", "churn-train"]
    assert "seen 1 data 1.2 4.9.0\n" in submit(store_namespace, tmp_path / "churn", *words, image=sandbox.PYTHON_IMAGE)

    (job,) = (each for each in kube.list("DaskJob", store_namespace) if each["metadata"]["name"].startswith("churn"))
    releases = from_texts(job["status"]["records"])[-1].packages
    assert {"churn==1.2", "docopt==0.6.2", "humanize==4.9.0"} < set(releases)
    assert any(each.startswith("distributed==") for each in releases)


def test_a_set_that_cannot_be_resolved_fails_the_job_with_no_retry(kube, store_namespace):
    index = sandbox.WHEEL_INDEX.replace("://", "://me:hunter2@")
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "index"}, "stringData": {"url": index}}
    kube.create(secret, store_namespace)
    env = {"pip": ["humanize==0.0.0"], "pipIndexSecret": {"name": "index", "key": "url"}}
    kube.create(manifests.job("impossible", runtimeEnv=env, backoffLimit=3), store_namespace)
    status = wait_for_job(kube, store_namespace, "impossible", "Failed")
    assert (status["reason"], status["attempt"]) == ("PackagesUnresolvable", 1)
    assert "there is no version of humanize==0.0.0" in status["message"] and "hunter2" not in str(status)


def test_a_runner_installs_early_and_starts_its_program_only_with_its_workers(kube, store_namespace):
    program = "import humanize; from distributed import Client; assert Client().nthreads()"
    env = {"pip": ["humanize"], "pipIndexUrl": sandbox.WHEEL_INDEX}
    job = manifests.job("early", program, runtimeEnv=env, minWorkers=1)
    job["spec"]["cluster"]["spec"]["worker"]["spec"]["schedulingGates"] = [{"name": "example.com/gate"}]
    kube.create(job, store_namespace)

    def pod(role):
        pods = kube.list("Pod", store_namespace, f"pulumi-dask.io/job-name=early,dask.org/component={role}")
        return pods[0] if pods else {"status": {}}

    def runner_has_installed():
        runner = pod("job-runner")
        if not any("running" in each["state"] for each in runner["status"].get("initContainerStatuses", ())):
            return False
        path = kube.path("Pod", runner["metadata"]["name"], store_namespace, "log")
        return "Packages installed" in kube.request("GET", path, params={"container": "runtime-env"}).text

    wait_for(lambda: kube.status("DaskJob", "early", store_namespace).get("reason") == "WaitingForWorkers", "Dask", 180)
    wait_for(runner_has_installed, "the runner's packages", 120)
    runner = pod("job-runner")["metadata"]["name"]
    kube.patch("Pod", pod("worker")["metadata"]["name"], store_namespace, {"spec": {"schedulingGates": []}})
    assert wait_for_job(kube, store_namespace, "early")["jobRunnerPodName"] == runner


@pytest.mark.soak
def test_the_module_beside_a_script_reaches_the_scheduler_and_the_workers(store_namespace, tmp_path):
    program = "from distributed import Client\nfrom beside import word\nprint(Client().submit(word).result())"
    write_tree(tmp_path / "code", {"jobs/run.py": program, "jobs/beside.py": "def word():\n    return 'found'"})
    words = ["--workers", "1", "--", "sh", "-c", "cd jobs && python run.py"]
    assert "found\n" in submit(store_namespace, tmp_path / "code", *words)


@pytest.mark.soak
@pytest.mark.parametrize("image", ["DASK_IMAGE", "DASK_CONDA_IMAGE"])
def test_a_git_source_needs_no_git_no_root_no_writable_image_and_no_store(kube, namespace, tmp_path, image):
    build = '[build-system]\nrequires = ["flit-core"]\nbuild-backend = "flit_core.buildapi"\n'
    project = f'[project]\nname = "tiny"\nversion = "1"\ndescription = ""\ndependencies = ["numpy"]\n{build}'
    commit(tmp_path, {"pyproject.toml": project, "tiny.py": "WORD = 'cloned'"})
    served = sandbox.node_file("index") / namespace
    subprocess.run(["git", "clone", "-q", "--bare", tmp_path, served], check=True)
    try:
        subprocess.run(["git", "update-server-info"], cwd=served, check=True)
        source = f"tiny @ git+{sandbox.WHEEL_INDEX.removesuffix('simple')}{namespace}@v1.2"
        env = {"pip": [source], "pipIndexUrl": sandbox.WHEEL_INDEX}
        program = "import numpy, tiny; print(tiny.WORD, numpy.__file__)"
        job = manifests.job("git", program, image=getattr(sandbox, image), runtimeEnv=env)
        del job["spec"]["cluster"]
        job["spec"]["job"]["spec"]["containers"][0] |= HARDENED
        kube.create(job, namespace)
        pod = wait_for_job(kube, namespace, "git", timeout=300)["jobRunnerPodName"]
    finally:
        shutil.rmtree(served)
    assert re.search(r"cloned /(usr/local|opt/conda)/", kube.logs(pod, namespace))
