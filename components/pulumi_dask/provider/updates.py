"""What an in-place update writes. A run that has begun takes only its own steering: defaults wait for the next run."""

from collections.abc import Collection

from pulumi_dask.render.cluster import QUEUE_LABELS
from pulumi_dask_api import names
from pulumi_dask_api.base import Json

_NOT_BEGUN = (None, "Waiting", "Queued", "Suspended")


def _holding(wanted: Json, live: Json, keys: Collection[str]) -> Json:
    """`wanted`, with `keys` as they are in `live`."""
    return {k: v for k, v in wanted.items() if k not in keys} | {k: live[k] for k in keys if k in live}


def _keys(props: Json, *path: str) -> set[str]:
    for step in path:
        props = props.get(step) or {}
    return set(props)


def _steered_spec(live: Json, wanted: Json, *, olds: Json, news: Json) -> Json:
    def inherited(default: tuple[str, ...], own: tuple[str, ...]) -> set[str]:
        written = _keys(olds, "config", *own) | _keys(news, "config", *own)
        return (_keys(olds, "defaults", *default) | _keys(news, "defaults", *default)) - written

    def group(now: Json, then: Json, *own: str) -> Json:
        return _holding(then, now, {"spec", "metadata", *inherited(("workers",), own)})

    spec = _holding(wanted, live, {"job", "entrypoint", "runtimeEnv", "parallelism", *inherited((), ())})
    if "cluster" in spec and "cluster" in live:
        now, then = live["cluster"]["spec"], spec["cluster"]["spec"]
        cluster = then | {"scheduler": now["scheduler"], "worker": group(now["worker"], then["worker"], "workers")}
        if nested := then.get(key := "additionalWorkerGroups"):
            running = {each["name"]: each for each in now.get(key, [])}
            cluster[key] = [group(running.get(each["name"], each), each, key, each["name"]) for each in nested]
        spec["cluster"] = {"spec": cluster}
    return spec


def _merged(live: Json, *, before: Json, wanted: Json) -> Json:
    """Labels or annotations. Those that others added stay."""
    return {name: value for name, value in live.items() if name not in before} | wanted


def updated(live: Json, wanted: Json, *, olds: Json, news: Json) -> Json:
    """The object to write. `olds` and `news` are the submission's inputs, and `wanted` is the new manifest."""
    now, before = live["metadata"], olds["manifest"]["metadata"]
    labels, annotations = (
        _merged(now.get(key, {}), before=before.get(key, {}), wanted=wanted["metadata"].get(key, {}))
        for key in ("labels", "annotations")
    )
    # A run that was started by hand has moved this token on, and moving it back would start another.
    if wanted["metadata"].get("annotations", {}).get(names.RUN_NOW) == before.get("annotations", {}).get(names.RUN_NOW):
        annotations = _holding(annotations, now.get("annotations", {}), [names.RUN_NOW])
    spec = wanted["spec"]
    if live["kind"] == "DaskJob" and live.get("status", {}).get("phase") not in _NOT_BEGUN:
        spec = _steered_spec(live["spec"], spec, olds=olds, news=news)
        own = _keys(olds, "config") | _keys(news, "config")
        inherited = {"queue", *_keys(olds, "defaults"), *_keys(news, "defaults")} - own
        labels = _holding(labels, now.get("labels", {}), [QUEUE_LABELS[key] for key in QUEUE_LABELS.keys() & inherited])
    return live | {"metadata": now | {"labels": labels, "annotations": annotations}, "spec": spec}
