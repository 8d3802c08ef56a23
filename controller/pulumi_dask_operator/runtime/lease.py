"""Leader election on a Lease.

Only monotonic time counts, so replicas need not agree on the hour. The holder stops writing 8 s after it last sent a
renewal that succeeded, and a rival takes over after seeing no change for 12 s: they are never active together.
"""

import asyncio
import contextlib
import logging
import time
from datetime import UTC, datetime

from pulumi_dask_operator.runtime.api import TRANSIENT, Api, ApiError
from pulumi_dask_operator.runtime.objects import Json, Kind

log = logging.getLogger(__name__)

_KIND = Kind("Lease", "coordination.k8s.io/v1", "leases")
_DURATION, _VALID_FOR, _RENEW_EVERY, _CALL_TIMEOUT = 12, 8, 2, 3


class Lease:
    def __init__(self, api: Api, *, namespace: str, name: str, identity: str) -> None:
        self._api = api
        self._namespace, self._name, self._identity = namespace, name, identity
        self._lease: Json = {}
        self._seen_at = 0.0
        self._valid_until = 0.0

    def held(self) -> bool:
        return time.monotonic() < self._valid_until

    async def acquire(self) -> None:
        while not await self._claim():
            await asyncio.sleep(1)

    async def keep(self) -> None:
        """Returns once the Lease is lost."""
        while self.held():
            await asyncio.sleep(_RENEW_EVERY if await self._claim() else 0.5)

    async def release(self) -> None:
        if self.held():
            self._valid_until = 0
            with contextlib.suppress(*TRANSIENT):
                async with asyncio.timeout(_CALL_TIMEOUT):
                    await self._read()
                    if self._holder() == self._identity:
                        await self._write(holder="")

    async def _claim(self) -> bool:
        began = time.monotonic()
        try:
            async with asyncio.timeout(_CALL_TIMEOUT):
                await self._read()
                if self._holder() not in ("", self._identity) and began < self._seen_at + _DURATION:
                    self._valid_until = 0
                    return False
                await self._write(holder=self._identity)
        except TRANSIENT as error:
            log.warning("the Lease could not be claimed", extra={"error": repr(error)})
            return False
        self._valid_until = began + _VALID_FOR
        return True

    def _holder(self) -> str:
        return str(self._lease.get("spec", {}).get("holderIdentity", ""))

    async def _read(self) -> None:
        try:
            lease = await self._api.call("GET", _KIND.path(self._namespace, self._name))
        except ApiError as error:
            if error.code != 404:
                raise
            # A deleted Lease may still have a holder, whose time must run out first.
            lease = {"spec": self._lease.get("spec", {})}
        if lease["spec"] != self._lease.get("spec"):
            self._seen_at = time.monotonic()
        self._lease = lease

    async def _write(self, *, holder: str) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = self._lease["spec"] | {"holderIdentity": holder, "leaseDurationSeconds": _DURATION, "renewTime": now}
        if holder and holder != self._holder():
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if "metadata" in self._lease:
            body = self._lease | {"spec": spec}
            self._lease = await self._api.call("PUT", _KIND.path(self._namespace, self._name), body)
        else:
            body = {"metadata": {"name": self._name}, "spec": spec}
            self._lease = await self._api.call("POST", _KIND.path(self._namespace), body)
