"""The operator adds to a user's Pod, never displaces what the user set, and the docs list all that it adds."""

import ast
import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from pulumi_dask_operator.manifests.scripts import modules_of, script, short_script, source_of
from pulumi_dask_operator.manifests.settings import Settings
from tests.unit.operator.simulation import QUEUED, cluster_spec, job_spec, pod_spec

DOCS = Path(__file__).parents[3] / "docs/reference/manifests.md"
COMPONENTS = ("scheduler", "worker", "job-runner")
RUNTIME_ENV = {"pip": ["humanize"], "workingDir": {"configMap": "code"}}


def parts(spec):
    """A job's templates, by the component that each becomes."""
    cluster = spec["cluster"]["spec"]
    return dict(zip(COMPONENTS, (cluster["scheduler"], cluster["worker"], spec["job"]), strict=True))


def pods(sim, spec, **metadata):
    sim.add("DaskJob", "j", spec, **metadata)
    sim.settle()
    return {component: sim.pods(component)[0] for component in COMPONENTS}


def main(holder):
    return holder["spec"]["containers"][0]


def env(pod):
    return {each["name"]: each.get("value") for each in main(pod)["env"]}


def scheduler_made_from(sim, args, *, service=None, **container):
    scheduler = {"spec": pod_spec("scheduler", *args, **container), "service": service or {}}
    sim.add("DaskCluster", "c", cluster_spec(scheduler=scheduler))
    return sim.settle().pods("scheduler")[0]


def additions(pod, written):
    """The name of every label, annotation, field, variable, volume and init container that the user did not write."""
    spec, container = pod["spec"], main(pod)
    found = {*pod["metadata"]["labels"], *pod["metadata"]["annotations"], *env(pod), *container.get("lifecycle", ())}
    found |= set(pod["metadata"].get("finalizers", ()))
    found -= {"batch.kubernetes.io/job-tracking", "batch.kubernetes.io/job-completion-index"}
    found |= {key for key in spec if spec[key] != written["spec"].get(key)}
    found |= {key for key in container if container[key] != main(written).get(key)}
    found |= {each["name"] for each in spec.get("volumes", []) + spec.get("initContainers", [])}
    # These only hold what has been named above, and Kubernetes sets nodeName.
    return found - {"containers", "initContainers", "volumes", "volumeMounts", "env", "lifecycle", "nodeName"}


def test_the_docs_list_exactly_what_is_added(sim):
    spec = job_spec(entrypoint="python main.py", runtimeEnv=RUNTIME_ENV, minWorkers=1)
    spec["cluster"]["spec"]["shareProcessNamespace"] = True
    # The runner is then made early.
    spec["cluster"]["spec"]["worker"]["spec"]["nodeSelector"] = {"nowhere": "true"}
    main(spec["cluster"]["spec"]["worker"])["envFrom"] = [{"secretRef": {"name": "passwords"}}]
    made = pods(sim, spec, labels=QUEUED)
    added = set().union(*(additions(made[component], part) for component, part in parts(spec).items()))
    opaque = {"spec": pod_spec("scheduler", "/start.sh")}
    sim.add("DaskCluster", "c", cluster_spec(0, scheduler=opaque, tls=True))
    for pod in sim.settle().pods("scheduler"):
        if pod["metadata"]["name"] == "c-scheduler":
            added |= additions(pod, opaque)

    section = DOCS.read_text().partition("## What the operator adds to a Pod")[2].partition("\n## ")[0]
    first_cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("|")]
    listed = set(re.findall("`([^`]+)`", " ".join(first_cells)))
    assert {name for name in added if not any(fnmatchcase(name, pattern) for pattern in listed)} == set()
    assert {pattern for pattern in listed if not any(fnmatchcase(name, pattern) for name in added)} == set()


def assert_contains(made, written, path="pod"):
    if isinstance(written, dict):
        for key, value in written.items():
            assert_contains(made[key], value, f"{path}.{key}")
    elif isinstance(written, list):
        remaining = iter(made)
        assert all(each in remaining for each in written), path
    else:
        assert made == written, path


def test_everything_that_the_user_set_is_kept(sim):
    ours = ["pulumi-dask", "pulumi-dask-2", "pulumi-dask-scripts", "pulumi-dask-archive"]
    names = ["DASK_SCHEDULER_ADDRESS", "DASK_WORKER_NAME", "PYTHONUNBUFFERED", "DASK_DISTRIBUTED__SCHEDULER__PRELOAD"]
    hook = {"exec": {"command": ["mine"]}}
    spec = job_spec(runtimeEnv=RUNTIME_ENV)
    for part in parts(spec).values():
        part["metadata"] = {
            "labels": {"sidecar.istio.io/inject": "true"},
            "annotations": {"karpenter.sh/do-not-disrupt": "false", "kubectl.kubernetes.io/default-container": "x"},
        }
        part["spec"] |= {
            "shareProcessNamespace": False,
            "volumes": [{"name": name, "emptyDir": {}} for name in ours],
            "initContainers": [{"name": "runtime-env", "image": "mine"}],
        }
        main(part).update(
            env=[{"name": name, "value": "mine"} for name in names],
            workingDir="/mine",
            lifecycle={"preStop": hook, "postStart": hook},
            readinessProbe=hook,
            volumeMounts=[
                {"name": "pulumi-dask", "mountPath": "/pulumi-dask-3/"},
                {"name": "pulumi-dask-2", "mountPath": "/pulumi-dask-scripts-2/below"},
            ],
        )
    made = pods(sim, spec)
    for component, part in parts(spec).items():
        pod = made[component]
        assert_contains(pod["metadata"], part["metadata"])
        assert_contains(pod["spec"], {key: value for key, value in part["spec"].items() if key != "containers"})
        # Dask is started by its path, since it may be among the packages.
        words = [word.removeprefix("/pulumi-dask-4/packages/bin/") for word in main(pod)["args"]]
        assert_contains(main(pod) | {"args": words}, main(part))
        assert {name: env(pod)[name] for name in names} == dict.fromkeys(names, "mine")
        added = [volume["name"] for volume in pod["spec"]["volumes"][len(ours) :]]
        assert added[:3] == ["pulumi-dask-4", "pulumi-dask-scripts-3", "pulumi-dask-archive-2"]
        init = pod["spec"]["initContainers"][-1]
        assert init["name"] == "runtime-env-2"
        assert init["args"] == ["python", "/pulumi-dask-scripts-3/prepare.py", "/pulumi-dask-4"]
        assert env(pod)["PYTHONPATH"].endswith("/pulumi-dask-4/code:/pulumi-dask-4/packages")


def test_the_container_that_kubectl_shows_does_not_decide_the_outcome(sim):
    spec = job_spec()
    worker = parts(spec)["worker"]
    worker["metadata"] = {"annotations": {"kubectl.kubernetes.io/default-container": "sidecar"}}
    worker["spec"]["containers"].append({"name": "sidecar", "image": "sidecar"})
    pods(sim, spec)
    assert {pod.container.name for pod in sim.world.pods.all() if pod.component == "worker"} == {"worker"}


def test_variables_that_refer_to_the_users_pythonpath_still_resolve(sim):
    spec = job_spec(runtimeEnv=RUNTIME_ENV)
    main(spec["job"])["env"] = [{"name": "PYTHONPATH", "value": "/mine"}, {"name": "COPY", "value": "$(PYTHONPATH)"}]
    resolved = {}
    for name, value in env(pods(sim, spec)["job-runner"]).items():
        resolved[name] = re.sub(r"\$\((\w+)\)", lambda match: resolved.get(match[1], match[0]), value or "")
    assert resolved["COPY"] == resolved["PYTHONPATH"]
    assert resolved["COPY"].endswith("/pulumi-dask/code:/pulumi-dask/packages:/mine")


def test_envfrom_decides_about_buffering_and_service_links_stay(sim):
    spec = job_spec()
    main(spec["job"])["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    made = pods(sim, spec)
    assert env(made["job-runner"])["PYTHONUNBUFFERED"] == "$(PYTHONUNBUFFERED)"
    assert not [pod for pod in made.values() if "enableServiceLinks" in pod["spec"]]


@pytest.mark.parametrize(
    ("container", "shared"),
    [({"args": ["python", "main.py"]}, True), ({"command": ["/init"]}, False), ({}, False)],
)
def test_an_init_program_stays_process_1(sim, container, shared):
    spec = job_spec()
    spec["job"]["shareProcessNamespace"] = True
    main(spec["job"]).update(container)
    runner = pods(sim, spec)["job-runner"]
    assert ("shareProcessNamespace" in runner["spec"], "TINI_VERBOSITY" in env(runner)) == (shared, shared)


@pytest.mark.parametrize("asked", [False, True])
def test_a_program_is_process_1_unless_its_manifest_asks_otherwise(sim, asked):
    spec = job_spec()
    spec["cluster"]["spec"]["shareProcessNamespace"] = spec["job"]["shareProcessNamespace"] = asked
    for role in (spec["job"], spec["cluster"]["spec"]["scheduler"], spec["cluster"]["spec"]["worker"]):
        main(role)["args"] = ["dask", "something"]
    made = pods(sim, spec)
    assert [pod["spec"].get("shareProcessNamespace", False) for pod in made.values()] == [asked] * 3


def test_no_pod_holds_its_output_back_unless_the_user_says_so(sim):
    spec = job_spec()
    main(spec["cluster"]["spec"]["scheduler"])["env"] = [{"name": "PYTHONUNBUFFERED", "value": "0"}]
    unbuffered = {role: env(pod)["PYTHONUNBUFFERED"] for role, pod in pods(sim, spec).items()}
    assert unbuffered == {"scheduler": "0", "worker": "1", "job-runner": "1"}


def test_a_control_port_that_the_user_declares_is_left_to_them(sim):
    pod = scheduler_made_from(sim, ["dask", "scheduler"], ports=[{"containerPort": 8790}])
    assert "volumes" not in pod["spec"] and "PULUMI_DASK_CONTROL_PORT" not in env(pod)


DECLARED = {"ports": [{"name": "http-dashboard", "containerPort": 9001}, {"name": "comm", "containerPort": 9000}]}


@pytest.mark.parametrize(
    ("args", "fields", "probe", "port"),
    [
        (["dask", "scheduler"], {}, "readinessProbe", 8787),
        (["dask-scheduler", "--port", "9000"], {}, "readinessProbe", 8787),
        (["dask", "scheduler"], DECLARED, "readinessProbe", 8787),
        (["dask", "scheduler", "--dashboard-address=:9002"], {}, "readinessProbe", 9002),
        (["bash", "-lc", "setup; exec dask scheduler --dashboard-address '0.0.0.0:9002'"], {}, "readinessProbe", 9002),
        (["sh", "-c", "dask scheduler --host $POD_IP"], {}, "readinessProbe", 8787),
        (["sh", "-c", "dask scheduler $OPTIONS"], DECLARED, "readinessProbe", 9001),
        (["/start.sh"], DECLARED, "readinessProbe", 9001),
        (["dask", "scheduler", "--dashboard-address", "127.0.0.1:9001"], DECLARED, "startupProbe", 8786),
        (["dask", "scheduler", "--dashboard-address", ":0"], {}, "startupProbe", 8786),
        (["/start.sh"], {"service": {"ports": [{"port": 8786, "targetPort": 9000}]}}, "startupProbe", 9000),
    ],
)
def test_the_comm_port_is_never_probed_more_than_once(sim, args, fields, probe, port):
    container = main(scheduler_made_from(sim, args, **fields))
    assert {key: container[key]["tcpSocket"]["port"] for key in container if key.endswith("Probe")} == {probe: port}


def test_no_address_assumes_a_dns_domain(sim):
    made = pods(sim, job_spec())
    assert "cluster.local" not in json.dumps([made, sim.status("DaskJob", "j")])
    assert re.fullmatch(r"tcp://j-scheduler\.[\w-]+\.svc:8786", env(made["worker"])["DASK_SCHEDULER_ADDRESS"])
    assert Settings(key=b"", cluster_domain="corp.test").host("s", "n") == "s.n.svc.corp.test"


@pytest.mark.parametrize(
    ("env", "more"), [({"workingDir": {"configMap": "code"}}, 0), (RUNTIME_ENV, 35)], ids=["code", "packages"]
)
def test_pods_carry_little(sim, env, more):
    made = pods(sim, job_spec(runtimeEnv=env))
    sizes = {component: len(json.dumps([pod["metadata"], pod["spec"]])) // 1024 for component, pod in made.items()}
    assert sizes["worker"] < 55 + more and max(sizes["scheduler"], sizes["job-runner"]) < 100 + more, sizes


@pytest.mark.parametrize(
    "path",
    [
        "prepare.py",
        "program_paths.py",
        "leave.py",
        "unpack.py",
        *modules_of("pulumi_dask_prepare"),
        *modules_of("pulumi_dask_control"),
    ],
)
def test_a_shipped_script_has_the_code_and_line_numbers_of_its_source(path):
    def code(text):
        tree = ast.parse(text, feature_version=(3, 9))
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Assign | ast.Return)]
        return [(node.lineno, ast.dump(node)) for node in calls]

    assert code(script(path)) == code(source_of(path))


def test_a_compressed_script_keeps_its_files_name_and_its_lines():
    def functions(text):
        names = {}
        exec(compile(text, "/scripts/store.py", "exec"), names)
        return names["in_words"].__code__.co_filename, names["in_words"].__code__.co_firstlineno

    path = "pulumi_dask_api/store.py"
    assert functions(short_script(path)) == functions(source_of(path))
    assert len(short_script(path)) < len(script(path)) / 2
