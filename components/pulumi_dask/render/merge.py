"""Laying one map over another."""

from typing import Any

from pulumi_dask.config.values import GPU
from pulumi_dask_api.base import Json


def _identity(base: list[Any], over: list[Any]) -> str | None:
    items = [*base, *over]
    for key in ("mountPath", "name"):
        if over and all(isinstance(item, dict) and key in item for item in items):
            return key
    return None


def overlay(base: Any, over: Any) -> Any:
    """For Kubernetes objects: maps merge, lists of named items merge by name, and a null removes its key."""
    if isinstance(over, dict):
        below = base if isinstance(base, dict) else {}
        merged = below | {key: overlay(below.get(key), value) for key, value in over.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if isinstance(base, list) and isinstance(over, list) and (key := _identity(base, over)):
        items = {item[key]: item for item in base}
        return list((items | {item[key]: overlay(items.get(item[key]), item) for item in over}).values())
    return over


def requests_and_limits(resources: Json) -> Json:
    """The short form of resources, spelt out."""
    both = {"memory": resources.get("memory"), GPU: None if "gpu" not in resources else str(resources["gpu"])}
    requests = {"cpu": resources.get("cpu"), "ephemeral-storage": resources.get("ephemeralStorage"), **both}
    spelt = {"requests": requests | resources.get("requests", {}), "limits": both | resources.get("limits", {})}
    # Kubernetes wants a device's request and limit equal, so either sets both.
    devices = resources.get("requests", {}) | resources.get("limits", {})
    same = {name: amount for name, amount in devices.items() if "/" in name}
    return {side: {k: amount for k, amount in (spelt[side] | same).items() if amount is not None} for side in spelt}


def inherit(*layers: Json) -> Json:
    """For the short form: later layers win, key by key in maps. A variable or a volume is replaced whole."""
    merged: Json = {}
    for layer in layers:
        for key, value in layer.items():
            below = merged.get(key)
            if key == "resources":
                merged[key] = overlay(below, requests_and_limits(value))
            elif key == "runtimeEnv":
                indexes = ("pipIndexUrl", "pipIndexSecret") if value.keys() & {"pipIndexUrl", "pipIndexSecret"} else ()
                merged[key] = inherit({k: item for k, item in (below or {}).items() if k not in indexes}, value)
            else:
                merged[key] = below | value if isinstance(below, dict) else value
    return merged
