"""/healthz, /readyz and /metrics."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pulumi_dask_operator import metrics
from pulumi_dask_operator.observed.world import World
from pulumi_dask_operator.runtime.informer import Informer

# Several whole watches: one that is merely idle still ends, and counts as progress, twice a minute.
_STALLED_SECONDS = 120


@dataclass
class Health:
    """What the leader is working with. A standby has neither, and is healthy and ready."""

    world: World | None = None
    informers: list[Informer] = field(default_factory=list)

    def stalled(self) -> list[str]:
        return [each.kind.name for each in self.informers if time.monotonic() - each.last_progress > _STALLED_SECONDS]

    def unsynced(self) -> list[str]:
        return [each.kind.name for each in self.informers if not each.synced.is_set()]


def _verdict(what: str, kinds: list[str]) -> web.Response:
    return web.Response(status=503, text=f"{what}: {', '.join(kinds)}\n") if kinds else web.Response(text="ok\n")


@asynccontextmanager
async def serve(health: Health, *, host: str | None, port: int) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return _verdict("watches without progress", health.stalled())

    async def readyz(_: web.Request) -> web.Response:
        return _verdict("not listed yet", health.unsynced())

    async def scrape(_: web.Request) -> web.Response:
        metrics.count_jobs(health.world)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()
