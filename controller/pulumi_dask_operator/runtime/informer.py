"""Keeps a store current: list, then watch, and list again when the watch cannot be resumed."""

import asyncio
import logging
import random
import time
from typing import Any

from pulumi_dask_operator.runtime.api import TRANSIENT, Api, ApiError
from pulumi_dask_operator.runtime.store import Store

log = logging.getLogger(__name__)

# Short watches bound how long a silently dead connection can blind us.
_WATCH_SECONDS = (20, 30)
_MISSING_CRD_SECONDS = 3


class Informer:
    def __init__(self, api: Api, store: Store[Any], *, namespace: str | None) -> None:
        self.kind = store.cls.kind
        self.synced = asyncio.Event()
        self.last_progress = time.monotonic()
        self._api = api
        self._store = store
        self._path = self.kind.path(namespace)

    async def run(self) -> None:
        listed, failures = False, 0
        while True:
            try:
                if not listed:
                    await self._list()
                    listed = True
                await self._watch()
                failures = 0
            except TRANSIENT as error:
                code = error.code if isinstance(error, ApiError) else None
                # 504 is a position ahead of the server's, as after a restore of etcd.
                listed = listed and code not in (404, 410, 504)
                if code == 404 and self.kind.optional:
                    self._store.installed = False
                    self._advance()
                    await asyncio.sleep(_MISSING_CRD_SECONDS)
                    continue
                failures += 1
                log.warning("watch failed", extra={"kind": self.kind.name, "error": repr(error)})
                await asyncio.sleep(min(0.1 * 2 ** min(failures, 6), 3) * random.uniform(0.5, 1))

    async def _list(self) -> None:
        objects, position = [], 0
        async for page in self._api.pages(self._path, labelSelector=self.kind.selector):
            objects += [self._store.cls(item) for item in page["items"]]
            position = int(page["metadata"]["resourceVersion"])
        self._store.installed = True
        self._store.replace(objects, position)
        self._advance()

    async def _watch(self) -> None:
        async for event in self._api.watch(
            self._path,
            seconds=random.randint(*_WATCH_SECONDS),
            labelSelector=self.kind.selector,
            resourceVersion=self._store.position,
        ):
            self._store.observe(event["type"], event["object"])
            self._advance()
        self._advance()
        # A proxy that closes every watch at once must not make this a busy loop.
        await asyncio.sleep(0.05)

    def _advance(self) -> None:
        self.last_progress = time.monotonic()
        self.synced.set()
