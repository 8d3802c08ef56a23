"""Scheduler preload: tells the operator each group's demand, and drains the workers that it names.

Everything runs on the scheduler's event loop, so nothing changes between a check and the step that relies on it.
Dask's `retire_workers` is not used: it restarts executing tasks and cannot be called off.
"""

from __future__ import annotations

import ast
import asyncio
import hashlib
import hmac
import inspect
import json
import logging
import math
import os
import re
from collections import defaultdict
from contextlib import suppress
from itertools import chain, islice
from time import monotonic, time
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed.core import Status
from distributed.preloading import process_preloads
from tornado import web

PROTOCOL = 1
CLAIM_SECONDS = 60
TICK_SECONDS = 0.1
COPY_RETRY_SECONDS = 5
STIMULUS = "pulumi-dask-drain-"
ALIVE = (Status.running, Status.paused)
NO_RECIPIENT = "no other worker can take its data"

logger = logging.getLogger("distributed.pulumi_dask")


def shuffling(scheduler: Any) -> set[str]:
    """Addresses whose loss would restart a P2P shuffle."""
    shuffles = getattr(scheduler.plugins.get("shuffle"), "active_shuffles", {})
    return {address for shuffle in shuffles.values() for address in shuffle.participating_workers}


def pinned(task: Any) -> bool:
    return bool(task.worker_restrictions or task.host_restrictions) and not task.loose_restrictions


class Drains:
    """Steps every claimed worker towards its removal, and puts back to work those that are no longer claimed."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        self.claims: dict[str, tuple[set[str], float]] = {}
        self.evicted: dict[Any, float] = {}
        """Workers whose Pod is going regardless, and until when their tasks may run."""
        self.paused: set[Any] = set()
        self.asked: set[tuple[str, Any]] = set()
        self.copies: dict[Any, tuple[Any, float]] = {}
        self.blocked: dict[str, str] = {}
        self.on_other_steal = scheduler.stream_handlers.get("steal-response")
        scheduler.stream_handlers["steal-response"] = self.on_steal

    def leaving(self) -> set[Any]:
        names = {name for names, expiry in self.claims.values() if monotonic() < expiry for name in names}
        if not names and not self.evicted:
            return set()
        return {ws for ws in self.scheduler.workers.values() if str(ws.name) in names or ws in self.evicted}

    def staying(self, leaving: set[Any]) -> set[Any]:
        return {ws for ws in self.scheduler.workers.values() if ws.status in ALIVE} - leaving

    async def step(self) -> None:
        scheduler, leaving = self.scheduler, self.leaving()
        for ws in self.paused - leaving:
            self.resume(ws)
        if not leaving:
            self.copies, self.blocked, self.asked = {}, {}, set()
            return
        staying, in_shuffle = self.staying(leaving), shuffling(scheduler)
        load = {ws: ws.nbytes for ws in staying if ws.status == Status.running}
        blocked, done, copies = {}, [], {}
        for ws in leaving:
            unique = [ts for ts in ws.has_what if not ts.actor and staying.isdisjoint(ts.who_has)]
            out_of_time = monotonic() > self.evicted.get(ws, math.inf)
            hold = None if out_of_time else self.hold(ws, bool(unique), staying, in_shuffle)
            if hold:
                # It cannot go, and pausing it could stall the very work that would free it.
                blocked[str(ws.name)] = hold
                self.resume(ws)
                if ws not in self.evicted:
                    continue
            else:
                self.pause(ws)
                self.ask_for_tasks(ws)
            if unique and load:
                copies.update(self.copy(unique, load))
            elif unique:
                blocked[str(ws.name)] = "the other workers are paused for lack of memory"
            elif not hold and (out_of_time or not ws.processing):
                done.append(ws)
        self.blocked, self.copies = blocked, copies
        for ws in done:
            await self.remove(ws)

    def hold(self, ws: Any, has_unique_data: bool, staying: set[Any], in_shuffle: set[str]) -> str | None:
        if ws.actors and ws not in self.evicted:
            return "it hosts actors, which cannot move"
        if ws.address in in_shuffle:
            return "it takes part in a running shuffle"
        if not staying and has_unique_data:
            return NO_RECIPIENT
        if not staying and ws.long_running:
            return "no other worker can run the tasks that its own tasks submit"
        if any(pinned(ts) and staying.isdisjoint(self.scheduler.valid_workers(ts)) for ts in ws.processing):
            return "it has tasks that may run on no other worker"
        return None

    def send(self, ws: Any, **message: Any) -> None:
        if self.scheduler.workers.get(ws.address) is ws:
            self.scheduler.worker_send(ws.address, {"stimulus_id": STIMULUS, **message})

    def pause(self, ws: Any) -> None:
        if ws not in self.paused or ws.status in ALIVE:
            self.paused.add(ws)
            self.scheduler.handle_worker_status_change(Status.closing_gracefully, ws, STIMULUS)
            self.send(ws, op="worker-status-change", status=Status.closing_gracefully.name)

    def resume(self, ws: Any) -> None:
        if ws in self.paused:
            self.paused.remove(ws)
            self.send(ws, op="worker-status-change", status=Status.running.name)

    def ask_for_tasks(self, ws: Any) -> None:
        """Only the worker knows which tasks have begun. It gives up the others, as it does for work stealing."""
        for ts in ws.processing:
            if ts not in ws.long_running and (ws.address, ts.key) not in self.asked:
                self.asked.add((ws.address, ts.key))
                self.send(ws, op="steal-request", key=ts.key, stimulus_id=f"{STIMULUS}{ts.run_id}")

    def on_steal(self, *, key: Any, state: str | None, stimulus_id: str, worker: str) -> None:
        if not stimulus_id.startswith(STIMULUS):
            result = self.on_other_steal(key=key, state=state, stimulus_id=stimulus_id, worker=worker)
            if inspect.isawaitable(result):  # in older releases
                self.stealing = asyncio.ensure_future(result)
            return
        self.asked.discard((worker, key))
        ts = self.scheduler.tasks.get(key)
        if ts and stimulus_id == f"{STIMULUS}{ts.run_id}" and state in ("waiting", "ready", "constrained"):
            self.scheduler.stream_handlers["reschedule"](key=key, worker=worker, stimulus_id=stimulus_id)

    def copy(self, tasks: list[Any], load: dict[Any, int]) -> dict[Any, tuple[Any, float]]:
        """Asks the emptiest workers to fetch `tasks`. A request is repeated, since a worker may drop it."""
        now, requests, copies = monotonic(), defaultdict(list), {}
        for ts in tasks:
            recipient, due = self.copies.get(ts, (None, now))
            if recipient not in load:
                recipient, due = min(load, key=load.__getitem__), now
            if due <= now:
                requests[recipient].append(ts.key)
                due = now + COPY_RETRY_SECONDS
            load[recipient] += ts.get_nbytes()
            copies[ts] = self.copies[ts] = (recipient, due)
        for recipient, keys in requests.items():
            self.scheduler.request_acquire_replicas(recipient.address, keys, stimulus_id=STIMULUS)
        return copies

    async def remove(self, ws: Any) -> None:
        # The removal before this one may have yielded to the event loop.
        leaving = self.leaving()
        kept = (any(other not in leaving and other.status in ALIVE for other in ts.who_has) for ts in ws.has_what)
        if ws in leaving and all(safe or ts.actor for safe, ts in zip(kept, ws.has_what)):  # noqa: B905
            remove = self.scheduler.remove_worker
            expected = "expected" if "expected" in inspect.signature(remove).parameters else "safe"
            await remove(ws.address, close=True, stimulus_id=STIMULUS, **{expected: True})
            if ws.nanny and expected == "safe":
                # In releases this old, a heartbeat that crosses the removal has the nanny restart the worker.
                with suppress(OSError, asyncio.TimeoutError):
                    await asyncio.wait_for(self.scheduler.rpc(ws.nanny).close_gracefully(), 0.5)


class Group:
    """One worker group, counted in Pods. Live workers say what a Pod offers, and failing those its spec does."""

    def __init__(self, spec: dict[str, Any], workers: dict[str, Any]) -> None:
        self.name, self.adaptive = spec["name"], spec["adaptive"]
        self.maximum = spec.get("maximum", math.inf)
        pods = defaultdict(list)
        for name in spec["workers"]:
            if name in workers:
                # --nworkers numbers the processes of one Pod.
                pods[workers[name].host, re.sub(r"-\d{1,3}$", "", name)].append(workers[name])
        self.pods = list(pods.values())
        live = [(ws.nthreads, ws.resources or {}) for ws in max(self.pods, key=len, default=[])]
        self.processes = live or [(max(1, spec["threads"]), spec.get("resources") or {})]
        self.special = any(resources for _, resources in self.processes)
        self.wanted = 0.0

    def slots(self, needs: Any) -> int:
        """How many tasks with these resource needs one Pod runs at a time."""
        return sum(
            int(min([threads, *(resources.get(name, 0) / amount + 1e-9 for name, amount in needs if amount > 0)]))
            for threads, resources in self.processes
        )

    def room(self) -> float:
        return float(max(0, (self.maximum if self.adaptive else len(self.pods)) - self.wanted))


class Demand:
    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        self.counted: dict[Any, list[float]] = {}
        self.recount_time = 0.0

    def census(self) -> dict[Any, list[float]]:
        """The number and the seconds of ready tasks, by resource needs. It takes at most 5% of the scheduler's time."""
        scheduler, start = self.scheduler, monotonic()
        if start < self.recount_time:
            return self.counted
        counts: dict[Any, float] = defaultdict(float)
        assigned = (ts for ws in scheduler.workers.values() for ts in ws.processing if ts not in ws.long_running)
        for ts in chain(scheduler.unrunnable, assigned):
            if not pinned(ts):
                needs = ts.resource_restrictions
                counts[tuple(needs.items()) if needs else (), bool(needs and ts.loose_restrictions), ts.prefix] += 1
        # Queued tasks have no restrictions, so a sample will do.
        sample = list(islice(scheduler.queued, 1000))
        for ts in sample:
            counts[(), False, ts.prefix] += len(scheduler.queued) / len(sample)
        self.counted = defaultdict(lambda: [0.0, 0.0])
        for (needs, loose, prefix), count in counts.items():
            seconds = prefix.duration_average
            if seconds < 0:
                seconds = max(2 * prefix.max_exec_time, scheduler.UNKNOWN_TASK_DURATION)
            self.counted[needs, loose][0] += count
            self.counted[needs, loose][1] += count * seconds
        cost = monotonic() - start
        self.recount_time = start + 20 * cost if cost > 0.02 else 0
        return self.counted

    def targets(self, specs: list[dict[str, Any]]) -> dict[str, int]:
        workers = {str(ws.name): ws for ws in self.scheduler.workers.values()}
        groups = [Group(spec, workers) for spec in specs]
        usable = [group for group in groups if group.room()]
        general = [group for group in usable if not group.special] or usable
        horizon = parse_timedelta(dask.config.get("distributed.adaptive.target-duration"))
        # The choosiest tasks have the first call on fixed groups.
        for (needs, loose), (count, seconds) in sorted(self.census().items(), key=lambda item: -len(item[0][0])):
            able = [group for group in usable if group.slots(needs)] if needs else general
            slots = min(round(count), max(1, math.ceil(seconds / horizon)))
            if able or loose:
                self.share(slots, needs if able else (), able or general)
        targets = self.keep(groups, general)
        return {group.name: targets[group] if group.adaptive else len(group.pods) for group in groups}

    def share(self, slots: float, needs: Any, groups: list[Group]) -> None:
        """Fixed groups fill up first. Adaptive ones split the rest in whole Pods, up to their maximums."""
        adaptive = [group for group in groups if group.adaptive]
        turns = [(group, 1) for group in groups if not group.adaptive]
        turns += [(group, len(adaptive) - index) for index, group in enumerate(adaptive)]
        for group, ways in turns + [(group, 1) for group in adaptive]:
            each = group.slots(needs)
            taken = min(slots, math.ceil(slots / ways / each) * each, group.room() * each)
            group.wanted += taken / each
            slots -= taken
        if adaptive:
            adaptive[0].wanted += slots / adaptive[0].slots(needs)

    def keep(self, groups: list[Group], general: list[Group]) -> dict[Group, int]:
        """Raises the counts for Pods that are in use and for the data, with Dask's own memory ratios."""
        everyone, in_shuffle = self.scheduler.workers.values(), shuffling(self.scheduler)
        used, limit = sum(ws.nbytes for ws in everyone), sum(ws.memory_limit or 0 for ws in everyone)
        pressed = used > 0.6 * limit > 0

        def in_use(ws: Any, group: Group) -> bool:
            # Dask puts plain tasks on any worker, and those must not keep a GPU.
            own = (group in general or ts.resource_restrictions or pinned(ts) for ts in ws.processing)
            return bool(ws.actors or ws.long_running or ws.address in in_shuffle or any(own))

        targets = {}
        for group in sorted((group for group in groups if group.adaptive), key=lambda group: not group.special):
            idle = [pod for pod in group.pods if not any(in_use(ws, group) for ws in pod)]
            target = max(math.ceil(group.wanted - 1e-9), len(group.pods) - len(idle))
            full = any(ws.nbytes > 0.6 * (ws.memory_limit or math.inf) for pod in group.pods for ws in pod)
            if pressed and (full or group in general):
                target = max(target, 2 * len(group.pods), 1)
            idle.sort(key=lambda pod: sum(ws.nbytes for ws in pod))
            for pod in idle[: max(0, len(group.pods) - target)]:
                size = sum(ws.memory_limit or 0 for ws in pod)
                if limit - size < 2 * used and (size or any(ws.has_what for ws in pod)):
                    target += 1
                else:
                    limit -= size
            targets[group] = target
        return targets


class Control:
    """The routes. Each takes the request's JSON and the caller's IP address."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler, self.drains, self.demands = scheduler, Drains(scheduler), Demand(scheduler)
        self.transitions, self.active_time = scheduler.transition_counter, monotonic()
        routes = [("/v1/(state|drain|demand|leave)", Handler, {"control": self})]
        application = web.Application(routes, log_function=lambda handler: None)
        self.server = application.listen(int(os.environ["PULUMI_DASK_CONTROL_PORT"]), max_body_size=2**23)
        self.task = asyncio.ensure_future(self.run())

    async def run(self) -> None:
        while True:
            start = monotonic()
            try:
                self.idle_seconds()
                await self.drains.step()
            except Exception:
                logger.exception("pulumi-dask could not drain workers")
                await asyncio.sleep(5)
            await asyncio.sleep(max(TICK_SECONDS, min(2, 10 * (monotonic() - start))))

    def idle_seconds(self) -> float | None:
        scheduler = self.scheduler
        busy = (
            scheduler.queued
            or scheduler.unrunnable
            or getattr(scheduler, "_active_graph_updates", 0)
            or any(ws.processing for ws in scheduler.workers.values())
        )
        if busy or self.transitions != scheduler.transition_counter:
            self.transitions, self.active_time = scheduler.transition_counter, monotonic()
        return None if busy else monotonic() - self.active_time

    async def state(self, request: Any, caller: str) -> dict[str, Any]:
        idle = self.idle_seconds()
        if idle is not None and self.scheduler.jupyter:
            idle = min(idle, time() - self.scheduler._jupyter_server_application.web_app.last_activity().timestamp())
        workers = [
            {"name": str(ws.name), "host": ws.host, "tasks": len(ws.processing), "bytes": ws.nbytes}
            for ws in self.scheduler.workers.values()
        ]
        return {"workers": workers, "idleSeconds": idle}

    async def drain(self, request: Any, caller: str) -> dict[str, Any]:
        if not isinstance(request["workers"], list):
            raise TypeError("workers must be a list of names")
        names = set(request["workers"])
        self.drains.claims[request["group"]] = (names, monotonic() + CLAIM_SECONDS)
        await self.drains.step()
        return {"blocked": {name: why for name, why in self.drains.blocked.items() if name in names}}

    async def demand(self, request: Any, caller: str) -> dict[str, Any]:
        return {"targets": self.demands.targets(request["groups"])}

    async def leave(self, request: Any, caller: str) -> dict[str, Any]:
        drains, start, seconds = self.drains, monotonic(), float(request.get("seconds", 30))
        pattern = re.compile(re.escape(request["name"]) + r"(-\d+)?")
        here = [ws for ws in self.scheduler.workers.values() if ws.host == caller]
        # A worker that was started without --name is named by its address.
        own = {ws for ws in here if pattern.fullmatch(str(ws.name))} or {ws for ws in here if ws.name == ws.address}
        drains.evicted.update(dict.fromkeys(own, start + seconds * 2 / 3))
        try:
            while own & (leaving := drains.leaving()) and drains.staying(leaving) and monotonic() < start + seconds:
                await asyncio.sleep(TICK_SECONDS / 2)
            return {"gone": not own & leaving}
        finally:
            # Whoever is left gets SIGTERM next, and must not be handed another's data meanwhile.
            asyncio.get_running_loop().call_later(CLAIM_SECONDS, lambda: [drains.evicted.pop(ws, 0) for ws in own])


class Handler(web.RequestHandler):
    def initialize(self, control: Control) -> None:
        self.control = control

    async def post(self, route: str) -> None:
        expected = os.environ.get("PULUMI_DASK_LEAVE_SHA256" if route == "leave" else "PULUMI_DASK_CONTROL_SHA256", "")
        scheme, _, token = self.request.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer" or not hmac.compare_digest(hashlib.sha256(token.encode()).hexdigest(), expected):
            return self.reply(401, error="the bearer token is missing or wrong")
        if self.request.method != ("GET" if route == "state" else "POST"):
            return self.reply(405, error="state takes GET, and the other routes POST")
        try:
            request = json.loads(self.request.body or "{}")
            return self.reply(200, **await getattr(self.control, route)(request, self.request.remote_ip))
        except (KeyError, TypeError, ValueError) as error:
            return self.reply(400, error=f"{type(error).__name__}: {error}")

    get = post

    def reply(self, status: int, **body: Any) -> None:
        self.set_status(status)
        self.write({"protocol": PROTOCOL, **body})

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        self.reply(status_code, error="see the scheduler's log")


def users_setting(variable: str, key: str) -> Any:
    """What Dask would have read for `key`, had the operator not set it."""
    if variable not in os.environ:
        return dask.config.get(f"distributed.scheduler.{key}", [], config=dask.config.collect(env={}))
    try:
        return ast.literal_eval(os.environ[variable])
    except (SyntaxError, ValueError):
        return os.environ[variable] or []


async def dask_setup(scheduler: Any) -> None:
    try:
        scheduler.pulumi_dask_control = Control(scheduler)
    except Exception:
        logger.exception("pulumi-dask cannot control this scheduler: workers will not be drained")
    if os.environ.get("PULUMI_DASK_CHAIN_PRELOADS") == "1":
        argv = dask.config.get("distributed.scheduler.preload-argv")
        scheduler.pulumi_dask_preloads = process_preloads(
            scheduler,
            users_setting("PULUMI_DASK_USER_PRELOAD", "preload"),
            argv or users_setting("PULUMI_DASK_USER_PRELOAD_ARGV", "preload-argv"),
        )
        await scheduler.pulumi_dask_preloads.start()


async def dask_teardown(scheduler: Any) -> None:
    if hasattr(scheduler, "pulumi_dask_control"):
        scheduler.pulumi_dask_control.server.stop()
        scheduler.pulumi_dask_control.task.cancel()
    if hasattr(scheduler, "pulumi_dask_preloads"):
        await scheduler.pulumi_dask_preloads.teardown()
