"""A deduplicating work queue, and a rate limit.

Each key runs in a task of its own, one run at a time, so a key that waits on a hung peer holds up no other.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from pulumi_dask_operator.runtime.objects import Key

# Events come in bursts. A short pause lets one run answer the whole burst.
_SETTLE_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 30
_STARTS_PER_TURN = 16


class WorkQueue:
    """`work` returns whether it succeeded. A key that did not is run again with a growing delay."""

    def __init__(self, work: Callable[[Key], Awaitable[bool]]) -> None:
        self._work = work
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._due: asyncio.Queue[Key] = asyncio.Queue()
        self._active: set[Key] = set()
        self._dirty: set[Key] = set()
        self._failures: dict[Key, int] = {}

    def add(self, key: Key, after: float = _SETTLE_SECONDS) -> None:
        loop = asyncio.get_running_loop()
        when = loop.time() + max(after, _SETTLE_SECONDS)
        if timer := self._timers.get(key):
            if timer.when() <= when:
                return
            timer.cancel()
        self._timers[key] = loop.call_at(when, self._fire, key)

    def _fire(self, key: Key) -> None:
        del self._timers[key]
        if key in self._active:
            self._dirty.add(key)
        else:
            self._active.add(key)
            self._due.put_nowait(key)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    for _ in range(_STARTS_PER_TURN):
                        tasks.create_task(self._run_one(await self._due.get()))
                    # Thousands of keys at start-up must leave turns for the Lease and the watches.
                    await asyncio.sleep(0)
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _run_one(self, key: Key) -> None:
        self._dirty.discard(key)
        succeeded = await self._work(key)
        self._active.discard(key)
        if succeeded:
            self._failures.pop(key, None)
        else:
            failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 16)
            self.add(key, min(0.1 * 2**failures, _MAX_BACKOFF_SECONDS))
        if key in self._dirty:
            self.add(key)


class RateLimit:
    """At most `rate` a second, after a burst of one second's worth. Callers are served in order."""

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._next = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        self._next = max(self._next + self._interval, now - 1 + self._interval)
        await asyncio.sleep(max(self._next - now, 0))
