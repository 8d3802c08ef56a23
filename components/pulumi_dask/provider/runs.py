"""What a change means for a job: plain functions of what the user wrote, and of manifests."""

from typing import Any

from pulumi_dask.archive import digest
from pulumi_dask.provider.base import has_unknown
from pulumi_dask.render.merge import overlay, requests_and_limits
from pulumi_dask_api import names
from pulumi_dask_api.base import Json

IN_PLACE = frozenset(
    {
        *("suspend", "queue", "priority", "maxExecutionSeconds", "dependsOn", "labels", "annotations", "cleanup"),
        *("replicas", "minReplicas", "minWorkers", "autoscaler", "drainTimeoutSeconds", "maxUnavailable"),
        *("backoffLimit", "disruptionLimit", "activeDeadlineSeconds", "startDeadlineSeconds", "waitDeadlineSeconds"),
        *("faultGraceSeconds", "wait", "waitTimeoutSeconds", "rerunOnDefaults"),
    }
)
"""Keys of the short form that steer a run. Every other key is part of what runs, so a change in it is a new run."""


def _what_runs(written: Json, *, code: Json) -> Json:
    """The short form without what steers it, and in one spelling."""
    kept: Json = {}
    for key, value in written.items():
        if key in ("runner", "scheduler", "workers"):
            value = _what_runs(value, code=code)
        elif key == "additionalWorkerGroups":
            value = {name: _what_runs(group, code=code) for name, group in value.items()}
        elif key == "resources":
            value = {side: amounts for side, amounts in requests_and_limits(value).items() if amounts}
        elif key == "runtimeEnv":
            value = {name: item for name, item in value.items() if item and name != "excludes"}
            if code and "workingDir" in value:
                # The files count, wherever their folder is.
                value["workingDir"] = digest(code["files"])
        if key not in IN_PLACE and value not in ({}, []) and (key, value) != ("parallelism", 1):
            kept[key] = value
    return kept


def run_of(props: Json, *, with_defaults: bool = False) -> Json:
    code = props.get("code") or {}
    own = _what_runs(props["config"], code=code)
    if not with_defaults:
        return own
    defaults = _what_runs(props.get("defaults") or {}, code=code)
    if own.keys() & {"cluster", "clusterSelector"}:
        defaults = {key: value for key, value in defaults.items() if key not in ("scheduler", "workers")}
    return dict(overlay(defaults, own))


def moved(olds: Json, news: Json) -> bool:
    """Whether the object's name or namespace changes."""
    if has_unknown(news["manifest"]):
        return False
    return any(olds["manifest"]["metadata"][key] != news["manifest"]["metadata"][key] for key in ("name", "namespace"))


def rerun_causes(olds: Json, news: Json) -> list[str]:
    """The inputs whose change runs the job again. The manifest is never one: defaults and releases change it."""
    if has_unknown([news["config"], news.get("code")]):
        return ["config"]
    opted_in = ((news.get("defaults") or {}) | news["config"]).get("rerunOnDefaults", False)
    if all(run_of(olds, with_defaults=each) == run_of(news, with_defaults=each) for each in {False, opted_in}):
        return []
    return [key for key in ("config", "code", "defaults") if olds.get(key) != news.get(key)]


def _steered(live: Json, wanted: Json) -> Json:
    """A worker group with its present Pods, and the wanted counts."""
    pods = ("spec", "metadata")
    return {k: v for k, v in wanted.items() if k not in pods} | {k: live[k] for k in pods if k in live}


def updated_spec(live: Json, wanted: Json) -> Json:
    """A DaskJob's spec after an update. A run that is under way or over keeps the Pods that it started with."""
    if live.get("status", {}).get("phase") in (None, "Waiting", "Queued", "Suspended"):
        return wanted
    present, fixed = live["spec"], ("job", "entrypoint", "runtimeEnv", "parallelism")
    spec = {k: v for k, v in wanted.items() if k not in fixed} | {k: present[k] for k in fixed if k in present}
    if "cluster" in spec and "cluster" in present:
        now, then = present["cluster"]["spec"], spec["cluster"]["spec"]
        groups = {group["name"]: group for group in now.get("additionalWorkerGroups", [])}
        cluster = then | {"scheduler": now["scheduler"], "worker": _steered(now["worker"], then["worker"])}
        if "additionalWorkerGroups" in then:
            cluster["additionalWorkerGroups"] = [
                _steered(groups.get(group["name"], group), group) for group in then["additionalWorkerGroups"]
            ]
        spec["cluster"] = {"spec": cluster}
    return spec


def updated_metadata(live: Json, *, before: Json, wanted: Json) -> Json:
    """Labels and annotations that others added stay."""
    merged = dict(live)
    for key in ("labels", "annotations"):
        old, new = before.get(key, {}), wanted.get(key, {})
        # A run that was started by hand has moved this one on, and moving it back would start another.
        stale = {names.RUN_NOW} if new.get(names.RUN_NOW) == old.get(names.RUN_NOW) else set()
        kept = {name: value for name, value in live.get(key, {}).items() if name in new or name not in old}
        merged[key] = kept | {name: value for name, value in new.items() if name not in stale}
    return merged


def _differences(written: Any, expected: Any, found: Any) -> Any:
    """`written`, changed wherever `found` is not `expected`. Those two have the API's defaults filled in."""
    if found == expected:
        return written
    if isinstance(found, dict) and isinstance(expected, dict):
        ours = written or {}
        changed = {key: value for key, value in found.items() if key in ours or value != expected.get(key)}
        return {key: _differences(ours.get(key), expected.get(key), value) for key, value in changed.items()}
    if isinstance(found, list) and isinstance(written, list) and len(found) == len(written):
        return [_differences(*each) for each in zip(written, expected, found, strict=True)]
    return found


def drifted(manifest: Json, live: Json, *, spec_changed: bool) -> Json:
    """The manifest as the cluster has it now, without what the API server and the operator add."""
    from pulumi_dask_api.cron_job import DaskCronJobSpec
    from pulumi_dask_api.job import DaskJobSpec

    metadata = dict(manifest["metadata"])
    watched = {*metadata.pop("labels", {}), names.PRIORITY_CLASS, names.MAX_EXECUTION_SECONDS}
    if labels := {name: value for name, value in live["metadata"].get("labels", {}).items() if name in watched}:
        metadata["labels"] = labels
    spec = manifest["spec"]
    if spec_changed:
        model = DaskJobSpec if manifest["kind"] == "DaskJob" else DaskCronJobSpec
        expected, found = (
            model.model_validate(each).model_dump(mode="json", by_alias=True, exclude_none=True)
            for each in (spec, live["spec"])
        )
        spec = _differences(spec, expected, found)
    return manifest | {"metadata": metadata, "spec": spec}
