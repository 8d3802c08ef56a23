"""One container's log: each byte once, as it is written, through broken streams. A Gap stands for what is missing."""

import threading
import time
from collections.abc import Callable, Iterator

from pulumi_dask.errors import BadRequest, KubeError, NotFound, ServerError
from pulumi_dask.kube import outage
from pulumi_dask.kube.client import Kube, path
from pulumi_dask.kube.outage import Outage
from pulumi_dask_api import names
from pulumi_dask_api.base import Json
from pulumi_dask_api.containers import main_container
from pulumi_dask_api.log_stream import Gap, LogPosition, Unreadable

_CHUNK_BYTES = 2**16
ONE_READ_SECONDS = 10
"""How long `read` tries. A log whose node is down must not hold up the others."""
_NO_LOG = (NotFound, BadRequest, Unreadable)
"""The Pod has gone, or its container has, or that is between two runs."""


def container_to_read(pod: Json) -> tuple[str, bool] | None:
    """Its name and whether it has ended: the main container, or an init container that kept that from starting."""
    status, main = pod.get("status") or {}, main_container(pod["spec"])["name"]
    for each in status.get("containerStatuses", []):
        if each["name"] == main and ("waiting" not in each["state"] or each.get("lastState")):
            return main, "terminated" in each["state"]
    if pod["metadata"].get("annotations", {}).get(names.HOLD) == names.HELD:
        # It ended with an attempt that never got as far as its program.
        return None
    failed = (c for c in status.get("initContainerStatuses", []) if c["state"].get("terminated", {}).get("exitCode"))
    return next(((each["name"], True) for each in failed), None)


class PodLog:
    """With `tail`, it starts with only that many of the lines that are there already."""

    def __init__(self, kube: Kube, pod: Json, container: str, *, namespace: str, tail: int | None = None) -> None:
        self.name: str = pod["metadata"]["name"]
        self._kube, self._pod, self._container = kube, pod, container
        self._path = path("pods", namespace, self.name)
        # A tail of no lines would leave no place to go on from.
        self._position, self._hides_the_tail = LogPosition(pod, container, tail=1 if tail == 0 else tail), tail == 0

    @property
    def _has_ended(self) -> bool:
        return container_to_read(self._pod) == (self._container, True)

    def _stream(self, errors: Outage, *, follow: bool) -> Iterator[bytes | Gap]:
        if self._hides_the_tail:
            with self._kube.stream(f"{self._path}/log", seconds=30, **self._position.query(follow=False)) as response:
                list(self._position.read([response.data]))
            self._hides_the_tail = False
        query = self._position.query(follow=follow)
        with self._kube.stream(f"{self._path}/log", seconds=300 if follow else 30, **query) as response:
            # A quiet program is no outage, but a log that has ended and breaks at one place every time is.
            if follow:
                errors.end()
            for piece in self._position.read(response.stream(_CHUNK_BYTES)):
                errors.end()
                yield piece
        if not follow:
            yield from self._position.missing_everything(self._pod)

    def read(self) -> Iterator[bytes | Gap]:
        """What is there now. Raises a KubeError if it cannot be reached."""
        errors = Outage(seconds=ONE_READ_SECONDS)
        while True:
            try:
                yield from self._stream(errors, follow=False)
                return
            except _NO_LOG as error:
                yield Gap(f"cannot be read: {error}")
                return
            except KubeError as error:
                errors.tolerate(error)
                time.sleep(outage.PAUSE_SECONDS)

    def follow(self, stopped: threading.Event, *, tell: Callable[[str], object]) -> Iterator[bytes | Gap]:
        """Until its container has ended, its Pod has gone or `stopped` is set. `tell` hears of a node that is down."""
        errors, is_whole, has_told, pause = Outage(), False, False, 0.0
        while not stopped.wait(pause):
            try:
                if pause:
                    self._look_again()
                # A stream may end before its container does. Only one that was opened after the end has every line.
                yield from self._stream(errors, follow=not self._has_ended)
                if self._has_ended:
                    return
                is_whole = True
            except _NO_LOG as error:
                if isinstance(error, NotFound) or self._has_ended:
                    if not is_whole:
                        yield Gap("was removed before all of it could be read")
                    return
            except KubeError as error:
                is_whole = False
                try:
                    errors.tolerate(error)
                except KubeError:
                    yield Gap(f"cannot be followed any further: {error}")
                    return
                if isinstance(error, ServerError) and pause >= outage.PAUSE_SECONDS and not has_told:
                    has_told = True
                    tell(f"The log of {self.name} is held up: {error}")
            # A Pod's status says that it has ended a moment after its log does.
            pause = min(2 * pause + 0.1, outage.PAUSE_SECONDS)

    def _look_again(self) -> None:
        pod = self._kube.get(self._path)
        if pod["metadata"]["uid"] != self._pod["metadata"]["uid"]:
            raise NotFound(f"another Pod has taken the name {self.name}")
        self._pod = pod


class Interleaver:
    """Joins the pieces of several logs, so that no line holds two of them, and each starts with its log's prefix."""

    def __init__(self) -> None:
        self._unfinished: PodLog | None = None

    def add(self, log: PodLog, piece: bytes, prefix: bytes) -> bytes:
        start = b"" if self._unfinished is log else b"\n" * bool(self._unfinished) + prefix
        self._unfinished = None if piece.endswith(b"\n") else log
        return start + piece
