"""Has one Pod make a manifest for all. The others wait for it, and take over if it dies.

Beside NAME.json, the store has a lease for each try, NAME.lease-N, and NAME.failed-N if that try failed.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from pulumi_dask_api.store import Store, StoreError, StoreFull

from .failure import Failure, Unresolvable, redact, say
from .hold import is_held
from .uv import SECONDS

Manifest = dict[str, Any]
POLL_SECONDS, RENEW_SECONDS, SILENT_SECONDS = 0.25, 3.0, 20.0
_FAILURE_STANDS_SECONDS = 120


def once(store: Store, path: str, make: Callable[[], Manifest], *, run: str, defer: float = 0) -> Manifest:
    """`defer` lets another Pod go first. So does a runner that is held, which may have less memory than its cluster.

    Only the Pods of one `run` share a failure. Another run may have another password, more memory or mended code.
    """
    folder, _, name = path.rpartition("/")
    began = changed = time.monotonic()
    awaited: tuple[int, float] | None = None
    while (now := time.monotonic()) < began + 2 * SECONDS:
        files = {each.name: each.modified for each in store.entries(folder)}
        if f"{name}.json" in files:
            return dict(json.loads(store.get(f"{path}.json")))
        turn = max((int(each.rpartition("-")[2]) for each in files if each.startswith(f"{name}.lease-")), default=0)
        has_awaited = awaited is not None and awaited[0] == turn
        if f"{name}.full-{turn}" in files:
            if has_awaited:
                raise StoreFull(
                    "the team's store has no room for the packages: `pulumi-dask doctor` says what mends it"
                )
            is_free = True
        elif failed := files.get(f"{name}.failed-{turn}"):
            said = json.loads(store.get(f"{path}.failed-{turn}"))
            still_stands = said["final"] and time.time() - failed < _FAILURE_STANDS_SECONDS
            if said["run"] == run and (has_awaited or still_stands):
                raise (Unresolvable if said["final"] else Failure)(said["message"])
            is_free = True
        elif turn:
            if awaited is None:
                say("Waiting for another Pod, which is resolving the same packages.")
            renewed = files[f"{name}.lease-{turn}"]
            if awaited != (turn, renewed):
                awaited, changed = (turn, renewed), now
            # Nodes' clocks may differ, so they count only for a lease that is long dead.
            is_free = now - changed > SILENT_SECONDS or time.time() - renewed > 10 * SILENT_SECONDS
        else:
            is_free = True
        if is_free and now >= began + defer and not is_held():
            if store.put(f"{path}.lease-{turn + 1}", b"", overwrite=False):
                return _make(store, path, turn + 1, make, run)
            awaited, changed = (turn + 1, 0), now
        time.sleep(min(POLL_SECONDS + (now - began) / 30, 2))
    raise Failure(f"another Pod has been resolving the packages for {2 * SECONDS} s: put the largest in the image")


def _make(store: Store, path: str, turn: int, make: Callable[[], Manifest], run: str) -> Manifest:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            with contextlib.suppress(StoreError):
                store.mark(f"{path}.lease-{turn}")

    threading.Thread(target=renew, daemon=True).start()
    try:
        manifest = make()
        if store.put(f"{path}.json", json.dumps(manifest).encode(), overwrite=False):
            return manifest
        # A Pod that was taken for dead finished first.
        return dict(json.loads(store.get(f"{path}.json")))
    except StoreFull:
        store.mark(f"{path}.full-{turn}")
        raise
    except Failure as failure:
        said = {"run": run, "final": isinstance(failure, Unresolvable), "message": _masked(str(failure))}
        with contextlib.suppress(StoreError):
            store.put(f"{path}.failed-{turn}", json.dumps(said).encode())
        raise
    finally:
        done.set()


def _masked(text: str) -> str:
    """A build may print any of the container's Secrets. Only a container that has some has the module."""
    if "PULUMI_DASK_MASKS" not in os.environ:
        return redact(text)
    from pulumi_dask_api.masks import Masks

    masks = Masks()
    masks.add_those_of_container()
    return masks.hide(redact(text))
