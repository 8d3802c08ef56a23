"""Packages in a Pod: resolved once by the real uv, kept in a real store, and installed from there."""

import json
import re
import time
from types import SimpleNamespace

import pytest

from pulumi_dask_api.runtime_env import RuntimeEnv
from pulumi_dask_operator.inpod.pulumi_dask_prepare import once
from tests.unit.inpod.pods import Index, Pod, cluster_of, lock, make_image, pyproject, write_tree

JOB = SimpleNamespace(uid="run", spec=SimpleNamespace(cluster=None))
APP = {"src/app/__init__.py": "import lib\ndef main():\n    print('ran', lib.VERSION)\n"}
RUN_SCRIPT = "import subprocess; subprocess.run(['app-run'], check=True)"
SCRIPTS = '[project.scripts]\napp-run = "app:main"\n'


@pytest.fixture
def index(tmp_path):
    index = Index(tmp_path / "index")
    index.hashes = {version: index.add("lib", version, "base") for version in ("1", "2")}
    index.add("base", "2")
    index.add("other", "1")
    yield index
    index.server.shutdown()
    index.server.server_close()


@pytest.fixture
def image(tmp_path):
    return make_image(tmp_path / "image", ("base", "1"), ("distributed", "1", "base"), ("unused", "1"))


@pytest.fixture
def start(tmp_path, index, image):
    """Starts a Pod that has no store, unless it is given one."""

    def start(files=None, *named, store=None, root="pod", image=image, variables=None, job=JOB, cluster=None, **env):
        held = env.pop("held", False)
        env = {"pipIndexUrl": index.url} | env
        if files is not None:
            env["workingDir"] = {"configMap": "code"} | env.get("workingDir", {})
        if named:
            env["packages"] = {"files": list(named)} | env.get("packages", {})
        variables = (store.env if store else {}) | (variables or {})
        given = {"job": job, "cluster": cluster, "variables": variables, "held": held}
        return Pod(tmp_path / root, image, env, folders={"code": files}, **given)

    return start


def test_pods_resolve_once_and_a_later_one_needs_no_index(start, index, local_store):
    pods = [start(pip=["lib"], store=local_store, root=f"pod-{number}") for number in range(3)]
    assert [pod.wait().versions("lib", "base") for pod in pods] == [["2", "1"]] * 3
    assert [name.split("-")[0] for name in index.files_served()] == ["lib", "uv"]
    assert index.served.count("/lib/") == 1
    assert pods[0].releases() == ["base==1", "lib==2"]

    index.add("lib", "3")
    index.served.clear()
    assert start(pip=["lib"], store=local_store).wait().versions("lib") == ["2"]
    assert index.served == []
    assert start(pip=["lib"], store=local_store, packagesRevision="2").wait().versions("lib") == ["3"]
    assert index.files_served() == ["lib-3-py3-none-any.whl"]
    assert list(local_store.data.glob("environments/*/users/DaskJob.job"))


@pytest.mark.soak
def test_another_image_and_a_lost_wheel_get_the_same_releases(start, index, local_store, tmp_path):
    options = {"pip": ["lib"], "store": local_store, "job": None, "cluster": cluster_of(None, "image")}
    start(**options).wait()
    for each in (("lib", "3"), ("base", "1"), ("distributed", "1"), ("distributed", "2")):
        index.add(*each)
    bare = make_image(tmp_path / "bare", ("base", "2"))
    assert start(image=bare, **options).wait().versions("lib", "base", "distributed") == ["2", "1", "1"]
    local_store.client.delete("blobs")
    assert start(**options).wait().versions("lib") == ["2"]


@pytest.mark.soak
def test_with_no_store_a_later_pod_gets_the_schedulers_releases_until_the_requirements_change(start, index):
    packed = start(pip=["lib"], job=None, cluster=cluster_of(None, "image")).wait().message.removeprefix("releases ")
    index.add("lib", "3")
    later = {"job": None, "cluster": cluster_of(None, "image", packed)}
    assert start(pip=["lib"], **later).wait().versions("lib") == ["2"]
    assert start(pip=["lib>=2"], **later).wait().versions("lib") == ["3"]


def test_a_pod_takes_over_from_one_that_died_while_it_resolved(local_store, monkeypatch):
    monkeypatch.setattr(once, "SILENT_SECONDS", 0.5)
    local_store.client.put("environments/key/releases.lease-1", b"")
    for made in ({"blobs": []}, {"blobs": ["not made again"]}):
        assert once.once(local_store.client, "environments/key/releases", made.copy, run="run") == {"blobs": []}


@pytest.mark.parametrize("final", [True, False])
def test_a_pod_that_waits_shares_the_failure_only_of_its_own_run(local_store, monkeypatch, final):
    def awaited(path, run):
        said = json.dumps({"run": "first", "final": final, "message": "wrong password"}).encode()
        monkeypatch.setattr(once, "say", lambda _: local_store.client.put(f"{path}.failed-1", said))
        local_store.client.put(f"{path}.lease-1", b"")
        return once.once(local_store.client, path, {"blobs": []}.copy, run=run)

    with pytest.raises(once.Failure, match="wrong password"):
        awaited("environments/one/releases", "first")
    assert awaited("environments/two/releases", "second") == {"blobs": []}


def test_a_job_with_another_extra_index_does_not_get_the_first_jobs_releases(start, local_store, tmp_path):
    private = Index(tmp_path / "private")
    private.add("other", "7")
    extra = [{"name": "PIP_EXTRA_INDEX_URL", "value": private.url}]
    assert start(pip=["other"], store=local_store).wait().versions("other") == ["1"]
    pod = start(pip=["other"], store=local_store, env=extra, variables={"PIP_EXTRA_INDEX_URL": private.url}).wait()
    private.server.shutdown()
    assert pod.versions("other") == ["7"]


@pytest.mark.parametrize("password", ["hunter/two", "[hunter]"])
def test_a_password_that_breaks_its_url_is_not_quoted(start, index, password):
    pod = start(pip=["lib"], variables={"PIP_INDEX_URL": index.url.replace("://", f"://me:{password}@")}).wait(1)
    assert "percent-encode" in pod.message and "hunter" not in pod.log


@pytest.mark.soak
def test_dask_is_found_beside_a_files_own_index(start, index, tmp_path):
    private = Index(tmp_path / "private")
    private.add("lib", "0")
    index.add("distributed", "2")
    options = {"job": None, "cluster": cluster_of(None, "stock"), "image": make_image(tmp_path / "stock")}
    pod = start({"r.txt": f"--index-url {private.url}\nlib\n"}, "r.txt", **options).wait()
    private.server.shutdown()
    assert pod.versions("lib", "distributed") == ["0", "2"]


def test_a_set_that_cannot_be_resolved_fails_once_and_not_the_next_run(start, index, local_store):
    pods = [start(pip=["lib==9"], store=local_store, root=f"pod-{number}") for number in range(2)]
    for pod in [*(each.wait(65) for each in pods), start(pip=["lib==9"], store=local_store).wait(65)]:
        assert "there is no version of lib==9" in pod.message
    assert index.served.count("/lib/") == 1
    index.add("lib", "9")
    next_run = SimpleNamespace(uid="next", spec=JOB.spec)
    assert start(pip=["lib==9"], store=local_store, job=next_run).wait().versions("lib") == ["9"]


def test_a_locked_project_is_importable_behind_a_mirror_and_an_edit_installs_nothing(
    start, index, local_store, tmp_path
):
    more = SCRIPTS + '[dependency-groups]\ndev = ["other"]\n[tool.uv.workspace]\nmembers = ["part"]\n'
    more += "[tool.uv.sources]\npart = { workspace = true }\n"
    files = APP | {"pyproject.toml": pyproject("app", "lib<2", "part", more=more)}
    files |= {"part/pyproject.toml": pyproject("part"), "part/src/part.py": "VERSION = 'a'"}
    files = lock(tmp_path / "laptop", files, index.url)
    files["uv.lock"] = files["uv.lock"].replace(index.url, "http://127.0.0.1:1")
    options = {"store": local_store, "packages": {"gitDescribe": "v1.2-3-gabc1234"}}
    pod = start(files, "uv.lock", **options).wait()
    assert pod.releases() == ["app==1.0", "base==2", "lib==1", "part==1.0"]
    assert pod.python(RUN_SCRIPT) == "ran 1"

    index.served.clear()
    files["part/src/part.py"] = "VERSION = 'edited'"
    files["pyproject.toml"] += "[tool.pulumi-dask]\nworkers = 3\n"
    pod = start(files, "uv.lock", **options).wait()
    assert (pod.versions("part"), index.served) == (["edited"], [])
    assert "describe-name: v1.2-3-gabc1234" in pod.python("import generated; print(generated.GIT)")
    assert not (pod.code / ".git_archival.txt").exists()


@pytest.mark.soak
def test_a_pyproject_gives_its_extras_and_groups_only_when_asked(start, index):
    index.add("tool", "1")
    more = SCRIPTS + '[project.optional-dependencies]\nx = ["other"]\n[dependency-groups]\ndev = ["tool"]\n'
    files = APP | {"pyproject.toml": pyproject("app", "lib", more=more)}
    assert start(files, "pyproject.toml").wait().releases() == ["app==1.0", "base==1", "lib==2"]
    pod = start(files, "pyproject.toml", packages={"extras": ["x"], "groups": ["dev"]}).wait()
    assert pod.versions("other", "tool") == ["1", "1"]


def test_a_requirements_file_as_pip_takes_it(start, index, tmp_path):
    private = Index(tmp_path / "private")
    private.add_sdist("built", {"pyproject.toml": pyproject("built"), "src/built.py": "VERSION = 'built'"})
    listed = (
        f"--index-url https://pypi.org/simple\n--extra-index-url {private.url}\n--require-hashes\n-c limits.txt\n"
        f"-r more/all.txt  # comment\n-e .\nlib==1 \\\n  --hash=sha256:{index.hashes['1']}\n"
        + "absent; sys_platform == 'win32'\n"
        * 3000
    )
    files = APP | {"pyproject.toml": pyproject("app", more=SCRIPTS), "limits.txt": "other<2\n"}
    files |= {"requirements.txt": listed.replace("\n", "\r\n").encode("utf-16"), "more/all.txt": "built\nother\n"}
    index.add("other", "2")
    pod = start(files, "requirements.txt").wait()
    private.server.shutdown()
    assert (pod.versions("built", "other"), pod.python(RUN_SCRIPT)) == (["built", "1"], "ran 1")
    assert (pod.code / "requirements.txt").read_bytes() == files["requirements.txt"]


def test_a_wrong_hash_is_refused(start):
    contents = {"wanted.txt": f"lib==1 --hash=sha256:{'0' * 64}\n" + "# padding\n" * 20_000}
    assert "Hash mismatch" in start(None, "wanted.txt", packages={"contents": contents}).wait(65).message


@pytest.mark.soak
def test_a_pylock_is_fetched_from_the_mirror_by_its_hashes(start, index):
    wheel = 'wheels = [{url = "http://127.0.0.1:1/lib-1-py3-none-any.whl", hashes = {sha256 = "%s"}}]\n'
    text = '[[packages]]\nname = "other"\nversion = "1"\nmarker = "\'dev\' in dependency_groups"\n'
    text += '[[packages]]\nname = "lib"\nversion = "1"\nindex = "https://pypi.org/simple"\n' + wheel
    assert start({"pylock.toml": text % index.hashes["1"]}, "pylock.toml").wait().releases() == ["base==1", "lib==1"]
    assert "Hash mismatch" in start({"pylock.toml": text % ("0" * 64)}, "pylock.toml").wait(65).message


@pytest.mark.soak
def test_only_the_header_of_a_script_counts(start, index, local_store):
    header = '# /// script\r\n# dependencies = ["lib<2"]\r\n# ///\r\n'
    for body in ("print(1)", "print(2)"):
        assert start({"a/run.py": header + body}, "a/run.py", store=local_store).wait().versions("lib") == ["1"]
    assert index.served.count("/lib/") == 1


@pytest.mark.soak
def test_an_edit_of_a_package_that_is_not_editable_builds_it_again_and_resolves_nothing(start, index, local_store):
    for word in ("first", "second"):
        files = {"tiny/pyproject.toml": pyproject("tiny", "lib"), "tiny/src/tiny.py": f"VERSION = {word!r}"}
        assert start(files, pip=["./tiny"], store=local_store).wait().versions("tiny", "lib") == [word, "2"]
    assert index.served.count("/lib/") == 1


@pytest.mark.parametrize("named", ["pyproject.toml", "uv.lock", "requirements.txt", "run.py"])
def test_an_image_that_satisfies_the_file_needs_no_index(start, index, tmp_path, named):
    hatch = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    more = SCRIPTS + '[dependency-groups]\ndev = ["other"]\n'
    files = APP | {"pyproject.toml": pyproject("app", "lib>=1", more=more, build_system=hatch)}
    files |= {"requirements.txt": "-e .\n-r more.txt\n-c limits.txt", "more.txt": "base\n", "limits.txt": "other<1"}
    files |= {"run.py": '# /// script\n# dependencies = ["lib"]\n# ///\n'}
    files = lock(tmp_path / "laptop", files, index.url) if named == "uv.lock" else files
    index.is_down = True
    pod = start(files, named, image=make_image(tmp_path / "full", ("lib", "2", "base"), ("base", "2"))).wait()
    assert pod.releases() == ["base==2", "lib==2"]
    assert pod.python(f"{RUN_SCRIPT}; import importlib.metadata as m; print(m.version('app'))") == "ran 2\n1.0"


def test_a_project_is_importable_with_no_packages_and_before_the_images_copy(start, tmp_path):
    image = make_image(tmp_path / "full", ("lib", "2"), ("app", "0"))
    assert start(APP | {"pyproject.toml": pyproject("app", more=SCRIPTS)}, image=image).wait().python(RUN_SCRIPT)


@pytest.mark.soak
def test_dask_is_added_and_stays_at_the_images_release_unless_it_must_move(start, index, tmp_path):
    for each in (("distributed", "2"), ("plugin", "1"), ("plugin", "2", "distributed>=2")):
        index.add(*each)
    options = {"job": None, "cluster": cluster_of(None, "image")}
    assert start(pip=["plugin"], **options).wait().versions("plugin", "distributed") == ["1", "1"]
    assert start(pip=["plugin==2"], **options).wait().versions("plugin", "distributed") == ["2", "2"]
    pod = start(pip=["other"], image=make_image(tmp_path / "stock"), **options).wait()
    assert pod.versions("distributed") == ["2"]
    assert pod.template.main["args"] == ["/pulumi-dask/packages/bin/dask", "worker"]


@pytest.mark.soak
def test_the_teams_packages_give_way_to_the_projects_unless_they_do_not_exist(start):
    files = {"requirements.txt": "lib==1\n"}
    assert start(files, "requirements.txt", pip=["lib==2", "other"]).wait().versions("lib", "other") == ["1", "1"]
    assert "other==9" in start(files, "requirements.txt", pip=["other==9"]).wait(65).message


@pytest.mark.soak
def test_a_notebooks_releases_are_matched_as_far_as_they_can_be(start):
    pod = start(packages={"releases": ["appnope==1", "base==1", "lib==1", "other==7"]}).wait()
    assert pod.releases() == ["base==1", "distributed==1", "lib==1", "other==1"]


@pytest.mark.soak
def test_a_job_on_a_shared_cluster_gets_the_clusters_packages(tmp_path, index, image, local_store):
    folders = {"cluster": APP | {"pyproject.toml": pyproject("app", "lib")}, "job": {"mine.py": "VERSION = 'mine'"}}
    env = {"workingDir": {"configMap": "cluster"}, "packages": {"files": ["pyproject.toml"]}, "pipIndexUrl": index.url}
    options = {"folders": folders, "cluster": cluster_of(RuntimeEnv(**env), "image"), "variables": local_store.env}
    Pod(tmp_path / "pod", image, env, **options).wait()
    index.is_down = True
    runner = Pod(tmp_path / "pod", image, {"workingDir": {"configMap": "job"}}, job=JOB, **options).wait()
    assert runner.python("import app, mine; app.main(); print(mine.VERSION)") == "ran 2\nmine"


def test_the_index_password_is_used_and_kept_nowhere(start, index, local_store):
    index.login = 'team:p@ss "hunter2'
    secret = {"PIP_INDEX_URL": index.url.replace("//", "//team:p%40ss%20%22hunter2@")}
    pods = [
        start({"r.txt": f"-i {index.url}\nlib\n"}, "r.txt", store=local_store, variables=secret).wait(),
        start(pip=["absent"], store=local_store, variables=secret, root="failing").wait(65),
    ]
    kept = [path for folder in (local_store.data, *(pod.root for pod in pods)) for path in folder.rglob("*")]
    assert not [path for path in kept if path.is_file() and b"hunter2" in path.read_bytes()]
    assert not any("hunter2" in pod.log for pod in pods)


@pytest.mark.soak
def test_the_images_pip_conf_names_the_index(start, index, tmp_path):
    write_tree(tmp_path, {"pip.conf": f"[global]\nindex-url = {index.url}\n"})
    pod = start(pip=["lib"], pipIndexUrl=None, variables={"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")})
    assert pod.wait().versions("lib") == ["2"]


@pytest.mark.soak
def test_an_index_that_is_down_may_be_tried_again(start, index, local_store):
    start(pip=["other"], store=local_store).wait()
    index.is_down = True
    assert "check that this Pod reaches their index" in start(pip=["lib"], store=local_store).wait(1).message
    index.is_down = False
    assert start(pip=["lib"], store=local_store).wait().versions("lib") == ["2"]


@pytest.mark.soak
def test_with_a_full_store_a_pod_installs_for_itself_and_says_so(start, local_store):
    local_store.set_size(1)
    pod = start(pip=["lib"], store=local_store).wait()
    assert pod.versions("lib") == ["2"]
    assert "the team's store is full" in pod.log


@pytest.mark.soak
def test_a_large_package_is_compiled_once_for_all(start, index, local_store):
    index.add("large", "1", text="# padding\n" * 30_000)
    for _ in range(2):
        pod = start(pip=["large"], store=local_store).wait()
        assert list(pod.root.glob("pulumi-dask/packages/__pycache__/large.*.pyc"))
    (manifest,) = local_store.data.glob("environments/*/bytecode/*.json")
    assert re.fullmatch("[0-9a-f]{64}", *json.loads(manifest.read_text())["blobs"])


@pytest.mark.parametrize("env", [{"python": "<3.9"}, {"packages": {"files": ["pyproject.toml"]}}])
def test_a_python_that_is_not_allowed_fails_before_anything_is_fetched(start, index, env):
    pod = start({"pyproject.toml": pyproject("app", "lib").replace(">=3.9", "<3.9")}, **env).wait(66)
    assert "needs Python <3.9, and the image has 3." in pod.message
    assert index.served == []


def _until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def _has_prepared(pod):
    return (pod.root / "pulumi-dask/packages/lib.py").exists() and not (pod.root / "pulumi-dask/scratch").exists()


def test_a_held_runner_installs_what_another_pod_resolves_and_then_waits(start, index, local_store):
    runner = start(pip=["lib"], store=local_store, root="runner", held=True)
    _until(lambda: list(local_store.data.glob("environments/*/users/*")))
    time.sleep(2 * once.POLL_SECONDS)
    assert not list(local_store.data.glob("environments/*/*.lease-*"))
    scheduler = start(pip=["lib"], store=local_store).wait()
    _until(lambda: _has_prepared(runner))
    assert runner.process.poll() is None
    runner.lift_hold(scheduler.message.removeprefix("releases ")).wait()
    assert runner.versions("lib") == ["2"] and runner.log.count("Packages installed") == 1


def test_a_held_runner_ends_up_with_its_schedulers_releases(start, index):
    scheduler = start(pip=["lib"]).wait()
    index.add("lib", "3")
    runner = start(pip=["lib"], root="runner", held=True)
    _until(lambda: _has_prepared(runner))
    assert runner.lift_hold(scheduler.message.removeprefix("releases ")).wait().versions("lib") == ["2"]


def test_what_fails_while_a_runner_is_held_is_tried_again(start, index):
    index.is_down = True
    runner = start(pip=["lib"], held=True)
    _until(lambda: index.refusals)
    index.is_down = False
    assert runner.lift_hold().wait().versions("lib") == ["2"]


def test_a_held_runner_that_is_stopped_does_not_start_its_program(start):
    runner = start({"lib.py": ""}, held=True)
    _until((runner.code / "lib.py").exists)
    runner.process.terminate()
    runner.wait(143)
