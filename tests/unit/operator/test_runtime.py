"""The cache, the queue and the rate limit. The fault tests cover watches and the Lease on a real API server."""

import asyncio
import time

from pulumi_dask_operator.observed.builtin import Budget
from pulumi_dask_operator.runtime.objects import Key
from pulumi_dask_operator.runtime.queue import RateLimit, WorkQueue
from pulumi_dask_operator.runtime.store import Store


def raw(name, version):
    metadata = {"name": name, "namespace": "n", "uid": name, "resourceVersion": str(version)}
    return {"metadata": metadata | {"creationTimestamp": "2030-01-01T00:00:00Z"}}


def test_neither_a_late_event_nor_a_late_reply_turns_the_cache_back():
    store = Store(Budget)
    store.wrote(raw("a", 5))
    store.observe("ADDED", raw("a", 4))
    assert store.get("n", "a").version == 5
    store.observe("DELETED", raw("a", 7))
    store.wrote(raw("a", 6))
    assert store.all() == []


def test_a_new_listing_reports_what_vanished_and_keeps_what_is_newer():
    store, removed = Store(Budget), []
    store.observe("ADDED", raw("gone", 1))
    store.wrote(raw("fresh", 9))
    store.on_change = lambda obj, was_removed: removed.append((obj.name, was_removed))
    store.replace([], 8)
    assert removed == [("gone", True)] and [obj.name for obj in store.all()] == ["fresh"]


def test_a_burst_is_one_run_a_change_meanwhile_is_another_and_a_hung_key_delays_nobody():
    async def scenario():
        runs, done = [], asyncio.Event()

        async def work(key):
            runs.append(key.name)
            if key.name == "hung":
                await asyncio.Event().wait()
            if runs.count("busy") == 1:
                queue.add(key)
                await asyncio.sleep(0.1)
            elif runs.count("busy") == 3:
                done.set()
            return runs.count("busy") != 2

        queue = WorkQueue(work)
        task = asyncio.create_task(queue.run())
        for name in ["hung", *["busy"] * 20]:
            queue.add(Key("n", name))
        await asyncio.wait_for(done.wait(), 10)
        task.cancel()
        return runs

    assert asyncio.run(scenario()) == ["hung", "busy", "busy", "busy"]


def test_the_rate_is_capped_after_one_seconds_burst():
    async def scenario():
        limit, began = RateLimit(100), time.monotonic()
        await asyncio.gather(*(limit.wait() for _ in range(130)))
        return time.monotonic() - began

    assert asyncio.run(scenario()) >= 0.29
