"""Copies each Pod's log to local disk while the Pod lives, since the log goes when the Pod is deleted."""

from __future__ import annotations

import contextlib
import importlib
import mmap
import os
import re
import shutil
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from .api import BROKEN, RETRY_SECONDS, Api, Gone, Json

# The Pod has a copy of it beside this package.
log_stream = importlib.import_module("pulumi_dask_api.log_stream")

MIB = 1 << 20
WORKER_BYTES, OTHER_BYTES = 1 * MIB, 16 * MIB
CUT = b"[the middle of this log was left out of the history, for its size]\n"
GAP = b"[lines are missing from the history here, as they could not be copied in time]\n"
LINE_END, SPACE = re.compile(rb"[\r\n]"), re.compile(rb"\s")
BUFFER_BYTES = 8 * 1024
END_LINES = 1000
TRIES_AFTER_THE_END = 30
SETTLE_SECONDS, COMPARED_BYTES = 1, 1000
QUIET_SECONDS = 0.5
"""A stream that has brought nothing for this long has nothing more to bring."""
MAIN_CONTAINER = "pulumi-dask.io/main-container"
COMPONENT = "dask.org/component"
HOLD, HELD = "pulumi-dask.io/hold", "held"


def container_to_read(pod: Json) -> str | None:
    """The main container once it has started, or an init container that kept it from starting."""
    status = pod.get("status", {})
    for each in status.get("containerStatuses", []):
        started = "waiting" not in each["state"] or each.get("lastState")
        if each["name"] == pod["metadata"]["annotations"][MAIN_CONTAINER] and started:
            return str(each["name"])
    if pod["metadata"]["annotations"].get(HOLD) == HELD:
        # A runner that is stopped before its turn has not failed. The cause is in the scheduler's log.
        return None
    for each in status.get("initContainerStatuses", []):
        if (each["state"].get("terminated") or each.get("lastState", {}).get("terminated") or {}).get("exitCode"):
            return str(each["name"])
    return None


def is_running(pod: Json, container: str) -> bool:
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return any(each["name"] == container and "running" in each["state"] for each in statuses)


def shorten(file: IO[bytes], limit: int) -> None:
    """Keeps a quarter of the limit from the start, and half from the end. Whole lines, so that no secret is split."""
    size = file.seek(0, os.SEEK_END)
    with mmap.mmap(file.fileno(), size) as content:
        earlier_cut = content.find(CUT, 0, limit // 4 + len(CUT))
        kept = content.rfind(b"\n", 0, limit // 4 if earlier_cut < 0 else earlier_cut) + 1
        end = size - limit // 2
        # A progress bar may be one line that is longer than that.
        first_break = LINE_END.search(content, end, end + limit // 4) or SPACE.search(content, end)
        end = first_break.end() if first_break else size
        content.move(kept + len(CUT), end, size - end)
        content[kept : kept + len(CUT)] = CUT
    file.truncate(kept + len(CUT) + size - end)


def what_is_read(pod: Json) -> Json:
    """A Pod's spec and annotations are tens of kilobytes, and there may be thousands of Pods."""
    status = pod.get("status", {})
    statuses = [{"name": each["name"], "state": each["state"]} for each in status.get("containerStatuses", [])]
    labels = {COMPONENT: pod["metadata"]["labels"][COMPONENT]}
    return {"metadata": {"labels": labels}, "status": {"containerStatuses": statuses}}


class Log:
    """`follow` runs in a thread of its own, while another thread stores what it has copied so far."""

    def __init__(self, pod: Json, container: str, folder: Path) -> None:
        metadata = pod["metadata"]
        self.pod: str = metadata["name"]
        self.component: str = metadata["labels"][COMPONENT]
        self.name = f"{self.component}/{self.pod}.{metadata['uid'][:8]}.log"
        self.url = f"/api/v1/namespaces/{metadata['namespace']}/pods/{self.pod}/log"
        self.container = container
        self.position = log_stream.LogPosition(what_is_read(pod), container)
        self.limit = WORKER_BYTES if self.component == "worker" else OTHER_BYTES
        self.file = folder / metadata["uid"]
        self.file.touch()
        self.unwritten, self.end = bytearray(), bytearray()
        self.lock = threading.Lock()
        self.latest, self.running = what_is_read(pod), is_running(pod, container)
        self.complete = self.given_up = self.has_gap = False
        self.version, self.stored_version = 0, -1
        self.last_arrival = time.monotonic()

    def follow(self, api: Api) -> None:
        """A stream also ends when the API server restarts, and a log's last lines may reach the disk after the exit."""
        ended_well, failures = False, 0
        while not (self.complete or self.given_up):
            had_ended = not self.running
            try:
                if had_ended and ended_well and self.has_the_end(api):
                    self.add(self.position.missing_everything(self.latest))
                    self.complete = not self.given_up
                    return
                self.copy(api, follow=not had_ended)
            except BROKEN as error:
                print(f"The log {self.name} broke off: {error!r}")
                is_gone = isinstance(error, (Gone, log_stream.Unreadable))
                ended_well, failures = ended_well and is_gone, failures + had_ended
                if had_ended and ended_well:
                    self.complete = True
                elif had_ended and (is_gone or failures >= TRIES_AFTER_THE_END):
                    self.give_up()
                time.sleep(RETRY_SECONDS)
            else:
                ended_well, failures = True, failures + had_ended
                if failures >= TRIES_AFTER_THE_END:
                    self.give_up()
            for _ in range(10):
                time.sleep(RETRY_SECONDS / 10 if self.running else 0)

    def copy(self, api: Api, *, follow: bool = True) -> None:
        with api.get(self.url, **self.position.query(follow=follow)) as response:
            self.add(self.position.read(iter(lambda: b"" if self.given_up else response.read1(BUFFER_BYTES), b"")))

    def has_the_end(self, api: Api) -> bool:
        """It compares the last lines, since resuming would read the last two seconds again, which may be megabytes."""
        time.sleep(SETTLE_SECONDS)
        with api.get(self.url, container=self.container, tailLines=3) as response:
            end = b""
            for line in iter(lambda: response.readline(MIB), b""):
                end = (end + line.removesuffix(log_stream.CONTINUED))[-COMPARED_BYTES:]
        return self.end.endswith(end)

    def see(self, pod: Json, *, deleted: bool) -> None:
        self.latest, self.running = what_is_read(pod), not deleted and is_running(pod, self.container)

    def add(self, pieces: Iterable[Any]) -> None:
        for piece in pieces:
            if isinstance(piece, bytes):
                self.append(piece)
                self.end += piece
                del self.end[:-COMPARED_BYTES]
            else:
                self.has_gap = True
                self.append(f"[this log {piece.why}]\n".encode())

    def is_behind(self, end: float) -> bool:
        """What a Pod that still runs prints after the attempt's `end` is not waited for."""
        if self.complete or self.given_up or not self.running:
            return not (self.complete or self.given_up)
        # The next request would begin a second before the latest line.
        reached = self.position.query(follow=False).get("sinceTime", "")
        has_reached_the_end = reached >= time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end - 1))
        return not has_reached_the_end and time.monotonic() - self.last_arrival < QUIET_SECONDS

    def give_up(self) -> None:
        self.has_gap = True
        self.append(GAP, last=True)

    def add_end(self, api: Api, *, seconds: float) -> None:
        """After `give_up`. It may repeat lines that had been copied."""
        query = {"container": self.container, "tailLines": END_LINES}
        with contextlib.suppress(*BROKEN), api.get(self.url, seconds=seconds, **query) as response:
            for line in iter(lambda: response.readline(MIB), b""):
                self.append(line.removesuffix(log_stream.CONTINUED), last=True)

    def append(self, text: bytes, *, last: bool = False) -> None:
        with self.lock:
            if self.given_up and not last:
                return
            self.given_up = last
            self.unwritten += text
            self.version += 1
            self.last_arrival = time.monotonic()
            if len(self.unwritten) >= BUFFER_BYTES:
                self.flush()

    def flush(self) -> None:
        with self.file.open("a+b") as file:
            file.write(self.unwritten)
            file.flush()
            self.unwritten.clear()
            if file.tell() > self.limit:
                shorten(file, self.limit)

    def copy_to(self, sink: IO[bytes]) -> int:
        """Returns the version that was copied."""
        with self.lock:
            self.flush()
            with self.file.open("rb") as file:
                shutil.copyfileobj(file, sink)
            return self.version
