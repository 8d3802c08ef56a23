"""The history's writer, with a stand-in for the API server and a folder for its store."""

import io
import json
import queue
import re
import ssl
import time
import tracemalloc
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from distributed import LocalCluster, Security

from pulumi_dask_api import commit, names
from pulumi_dask_api.masks import Masks
from pulumi_dask_operator.certificates import new_keys
from pulumi_dask_operator.inpod.pulumi_dask_history import api as api_module
from pulumi_dask_operator.inpod.pulumi_dask_history import logs, performance, places, writer
from pulumi_dask_operator.inpod.pulumi_dask_history.api import Forbidden

ORIGIN = {commit.COMMIT: "0" * 40, commit.TREE: "clean"}
SECRET = 'h/un"ter<2>+é'


class Api:
    def __init__(self):
        self.events = {"daskjobs": queue.Queue(), "pods": queue.Queue()}
        self.logs = {}
        """By Pod: what each request for its log is answered with. The last answer stays."""

    def watch(self, path, **_):
        while isinstance(event := self.events[path.rpartition("/")[2]].get(), tuple):
            yield event
        raise event

    def get(self, path, **query):
        answers = self.logs[path.split("/")[-2]]
        if "timestamps" not in query:
            return io.BytesIO(re.sub(rb"(?m)^\S+ ", b"", answers[-1]))
        return io.BytesIO(answers.pop(0) if len(answers) > 1 else answers[0])

    def job(self, change="MODIFIED", *, ended=True, timeout=60, **status):
        history = {"timeoutSeconds": timeout} | ({"endTime": "2026-01-01T00:00:00Z"} if ended else {})
        metadata = {"name": "j", "uid": "u", "annotations": {"a": SECRET, **ORIGIN}}
        spec = {"entrypoint": f"run {SECRET}", "runtimeEnv": {"env": [{"name": "A", "value": "b"}]}}
        status |= {"attempt": 1, "history": history}
        job = {"apiVersion": "v", "kind": "DaskJob", "metadata": metadata, "spec": spec, "status": status}
        self.events["daskjobs"].put((change, job))


def pod(name, component, state="terminated"):
    metadata = {"name": name, "namespace": "n", "uid": name, "labels": {logs.COMPONENT: component}}
    statuses = [{"name": "main", "state": {state: {}}}]
    return {
        "metadata": metadata | {"annotations": {logs.MAIN_CONTAINER: "main"}},
        "status": {"containerStatuses": statuses},
    }


def stamped(*lines, second=0):
    return b"".join(b"2026-01-01T00:00:%02d.000000000Z %s\n" % (second, line) for line in lines)


def copied(log):
    log.copy_to(sink := io.BytesIO())
    return sink.getvalue()


@pytest.fixture
def api():
    return Api()


@pytest.fixture
def keeper(tmp_path, api):
    (tmp_path / "secret").mkdir()
    (tmp_path / "secret/key").write_text(f"{SECRET}\n")
    (tmp_path / "secret/year").write_text("2026")
    settings = {"namespace": "n", "name": "j", "uid": "u", "attempt": 1, "pods": "", "hasCluster": False, "pip": []}
    settings |= {"location": str(tmp_path / "store"), "record": "j.json", "logs": "logs", "timeoutSeconds": 60}
    settings |= {"scratch": str(tmp_path), "secretFolders": [str(tmp_path / "secret")], "plainSecrets": ["plain-one"]}
    return writer.Writer(settings, api)


def test_it_keeps_the_masked_job_and_the_logs_of_pods_that_have_gone(keeper, api, tmp_path):
    api.logs = {"r": [stamped(f"key {SECRET} plain-one".encode(), b"\xff")], "w": [stamped(b"last words")]}
    for event in (("ADDED", pod("r", "job-runner")), ("ADDED", pod("w", "worker")), ("DELETED", pod("w", "worker"))):
        api.events["pods"].put(event)
    record = {"startTime": "2026-01-01T00:00:00Z", "tasks": {"done": 2026, "prefixes": [{"name": SECRET}]}}
    api.job(message=f"KeyError: {SECRET!r}", records=[json.dumps(record)])
    assert keeper.run() == (True, "")
    assert (tmp_path / "store/logs/job-runner/r.r.log").read_bytes() == b"key **** ****\n\xff\n"
    assert (tmp_path / "store/logs/worker/w.w.log").read_bytes() == b"last words\n"
    job = json.loads((tmp_path / "store/j.json").read_text())
    assert job["metadata"] == {"name": "j", "uid": "u", "annotations": ORIGIN}
    assert job["spec"] == {"entrypoint": "run ****", "runtimeEnv": {}}
    assert job["status"]["message"] == "KeyError: '****'"
    assert json.loads(job["status"]["records"][0]) == record | {"tasks": {"done": 2026, "prefixes": [{"name": "****"}]}}


def test_a_job_that_is_deleted_while_it_runs_is_kept(keeper, api, tmp_path):
    api.job("DELETED", ended=False, phase="Running")
    assert keeper.run() == (True, "")
    assert json.loads((tmp_path / "store/j.json").read_text())["status"]["phase"] == "Running"


def test_a_full_volume_is_named_and_spoils_no_earlier_record(keeper, api, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/j.json").write_text("earlier")
    (tmp_path / "store/j.json.partial").symlink_to("/dev/full")
    api.job("DELETED")
    keeper.ended.set()
    kept, message = keeper.run()
    assert not kept and message.endswith("store cannot be written: OSError: [Errno 28] No space left on device")
    assert [each.read_text() for each in (tmp_path / "store").iterdir()] == ["earlier"]


def test_a_store_that_hangs_has_the_deadline_in_the_status(keeper, api):
    keeper.place.write = lambda *_: time.sleep(30)
    api.job(timeout=0.2)
    kept, message = keeper.run()
    assert not kept and message.endswith("was not written in 0.2 s: it did not answer")


def test_a_missing_package_and_a_missing_role_name_their_fixes(keeper, api):
    keeper.place = places.place_for("gs://bucket", pip=[], scratch=keeper.scratch)
    api.job()
    assert keeper.run()[1].endswith("No module named 'gcsfs': add gcsfs to history.pip, or to the image")
    api.events["pods"].put(Forbidden("pods is forbidden"))
    assert keeper.outcomes.get(timeout=5) == (
        False,
        "pods is forbidden: bind the Role dask-history to the writer's ServiceAccount",
    )


def test_a_stream_that_broke_goes_on_with_no_line_lost_or_repeated(api, tmp_path):
    long_line = b"x" * 200_000
    first = stamped(b"a") + stamped(long_line, b"b", second=1)
    api.logs["p"] = [first, first + stamped(b"b", second=1) + stamped(b"c", second=2)]
    log = logs.Log(pod("p", "worker", "running"), "main", tmp_path)
    log.copy(api)
    log.copy(api)
    assert copied(log).split() == [b"a", long_line, b"b", b"b", b"c"]


@pytest.mark.parametrize("clock", [b"2025-12-31T16:00:%02d.5-08:00", b"2026-01-01T05:30:%02d.5+05:30"])
def test_a_node_with_local_time_is_resumed_at_the_right_moment(api, tmp_path, clock):
    lines = [clock % second + b" %d\n" % second for second in range(3)]
    answers, asked = [b"".join(lines[:2]), b"".join(lines)], []
    api.get = lambda path, **query: asked.append(query.get("sinceTime")) or io.BytesIO(answers.pop(0))
    log = logs.Log(pod("p", "worker", "running"), "main", tmp_path)
    log.copy(api)
    log.copy(api)
    assert (copied(log), asked) == (b"0\n1\n2\n", [None, "2026-01-01T00:00:00Z"])


def test_lines_that_reach_the_disk_after_the_exit_are_kept(api, tmp_path):
    log = logs.Log(pod("p", "job-runner", "running"), "main", tmp_path)
    api.logs["p"] = [stamped(b"a"), stamped(b"a"), stamped(b"a", b"the cause")]
    log.running = False
    log.follow(api)
    assert log.complete and copied(log) == b"a\nthe cause\n"


def test_a_log_that_cannot_be_copied_in_time_keeps_its_end_and_says_so(keeper, api, tmp_path):
    class Slow(io.BytesIO):
        def read1(self, size):
            time.sleep(0.05)
            return self.readline()

    api.get = lambda path, **query: io.BytesIO(b"the cause\n") if "tailLines" in query else Slow(stamped(b"x") * 9999)
    api.events["pods"].put(("ADDED", pod("r", "job-runner")))
    api.job(timeout=5)
    assert keeper.run() == (True, "lines are missing from the log of r, which says where")
    assert (tmp_path / "store/logs/job-runner/r.r.log").read_bytes().endswith(b"x\n" + logs.GAP + b"the cause\n")


def test_a_secret_with_an_ordinary_value_leaves_the_job_readable(keeper, api, tmp_path):
    for value in ("True", "default", "1", "Succeeded", "analytics"):
        (tmp_path / "secret" / value).write_text(value)
    record = {"reason": "Succeeded", "podSets": [{"name": "default"}], "sharedCluster": "analytics"}
    status = {"phase": "Succeeded", "result": '{"rows":1200,"year":2026,"ok":true}', "records": [json.dumps(record)]}
    api.job(**status)
    assert keeper.run() == (True, "")
    assert json.loads((tmp_path / "store/j.json").read_text())["status"] == status | {"attempt": 1}


def test_a_bar_that_is_longer_than_the_limit_keeps_its_end(tmp_path):
    bar = b"".join(b"\rstep %d" % number for number in range(1000)) + b"\n"
    log = logs.Log(pod("p", "worker"), "main", tmp_path)
    log.limit = 1000
    log.append(bar)
    assert copied(log).endswith(b"\rstep 998\rstep 999\n")


def test_a_long_log_keeps_its_start_and_its_end_in_whole_lines(tmp_path):
    log = logs.Log(pod("p", "worker"), "main", tmp_path)
    log.limit = 1000
    for number in range(1000):
        log.append(b"line %03d\n" % number)
    start, end = copied(log).split(logs.CUT)
    assert len(start + end) <= 1000
    assert start == b"".join(b"line %03d\n" % number for number in range(27))
    assert end == b"".join(b"line %03d\n" % number for number in range(1000 - len(end) // 9, 1000))


def test_an_init_container_that_failed_stands_for_its_pod():
    waiting = pod("p", "worker", "waiting")
    assert logs.container_to_read(waiting) is None
    waiting["status"]["initContainerStatuses"] = [{"name": "runtime-env", "state": {"terminated": {"exitCode": 1}}}]
    assert logs.container_to_read(waiting) == "runtime-env"


def test_a_runner_that_is_stopped_while_held_has_no_log_to_keep():
    stopped = pod("p", "job-runner", "waiting")
    stopped["metadata"]["annotations"][names.HOLD] = names.HELD
    stopped["status"]["initContainerStatuses"] = [{"name": "runtime-env", "state": {"terminated": {"exitCode": 143}}}]
    assert logs.container_to_read(stopped) is None


def test_the_api_is_trusted_without_the_strict_checks_of_python_3_13_and_may_refuse_for_a_moment(monkeypatch, tmp_path):
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda **_: strict)
    connection = api_module.Api()
    assert not connection.tls.verify_flags & ssl.VERIFY_X509_STRICT and connection.tls.check_hostname

    class Refusal(io.BytesIO):
        status = 403

    server = SimpleNamespace(request=lambda *_, **__: None, getresponse=lambda: Refusal(b'{"message": "no"}'))
    (tmp_path / "token").touch()
    monkeypatch.setattr(api_module, "ACCOUNT", tmp_path)
    monkeypatch.setattr(api_module, "HTTPSConnection", lambda *_, **__: server)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "9")
    with pytest.raises(api_module.BROKEN):
        connection.get("/pods")
    monkeypatch.setattr(api_module, "REFUSAL_SECONDS", 0)
    with pytest.raises(Forbidden):
        connection.get("/pods")


def test_the_teams_store_gets_a_long_log_that_is_never_in_memory_whole(keeper, api, local_store, monkeypatch):
    monkeypatch.setenv(*next(iter(local_store.env.items())))
    keeper.place = places.place_for(None, pip=[], scratch=keeper.scratch)
    keeper.masks.add([SECRET])
    log = logs.Log(pod("r", "job-runner"), "main", keeper.scratch)
    line = f"{'é' * 4000} {SECRET}\n".encode()
    tracemalloc.start()
    for _ in range(2500):
        log.append(line)
    keeper.store_log(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kept = local_store.client.get("history/logs/job-runner/r.r.log")
    assert set(kept.splitlines(keepends=True)) == {f"{'é' * 4000} ****\n".encode(), logs.CUT}
    assert peak < len(kept) / 2


def test_a_full_store_names_its_mend(keeper, api, local_store, monkeypatch):
    monkeypatch.setenv(*next(iter(local_store.env.items())))
    keeper.place = places.place_for(None, pip=[], scratch=keeper.scratch)
    local_store.set_size(1)
    api.job()
    kept, message = keeper.run()
    assert not kept and "the team's store is full" in message and "`store.size`" in message


@pytest.mark.parametrize("size", [1, 7, 1299, 1301, 5000])
def test_a_secret_is_hidden_wherever_a_log_is_cut_into_pieces(size):
    masks = Masks(["abcdefgh", "abcdefgh-and-more", "k" * 2000])
    text = f"abcdefgh-and-more s3://me:pass@host {'k' * 2000} abcdefgh {'. ' * 300}" * 3
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    assert "".join(masks.hide_in_long_log(pieces)) == masks.hide_in_log(text)


def test_the_report_comes_from_a_real_scheduler_over_tls(tmp_path, monkeypatch):
    for name, content in new_keys(datetime.now(UTC)).items():
        (tmp_path / name).write_text(content)
    ca, cert, key = (str(tmp_path / name) for name in ("ca.crt", "tls.crt", "tls.key"))
    for name, value in (("CA_FILE", ca), ("CLIENT__CERT", cert), ("CLIENT__KEY", key)):
        monkeypatch.setenv(performance.TLS_SETTINGS + name, value)
    security = Security(require_encryption=True, tls_ca_file=ca, tls_scheduler_cert=cert, tls_scheduler_key=key)
    security.tls_client_cert, security.tls_client_key = cert, key
    with LocalCluster(n_workers=0, security=security, protocol="tls://", dashboard_address="127.0.0.1:0") as cluster:
        handlers, asker = cluster.scheduler.handlers, performance.Performance()
        handlers["versions"] = lambda packages=None: {"packages": {"bokeh": "3"}}
        asker.begin(cluster.scheduler_address)
        handlers["performance_report"] = lambda start, last_count: "é" * 100_000
        asker.report(page := io.BytesIO(), seconds=30)
        assert page.read().decode() == "é" * 100_000
        handlers["performance_report"] = lambda start, last_count: 1 / 0
        with pytest.raises(performance.NoReport, match="could not make it"):
            asker.report(io.BytesIO(), seconds=30)
