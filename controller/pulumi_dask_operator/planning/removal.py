"""Which of a group's workers go, in a scale-down or a rollout, and when it is safe to delete them."""

from dataclasses import dataclass

from pulumi_dask_api.worker_group import DaskWorkerGroupStatus, Drain
from pulumi_dask_operator.observed.dask import Cluster, Group
from pulumi_dask_operator.observed.pod import Pod
from pulumi_dask_operator.planning import scheduler
from pulumi_dask_operator.planning.plan import Event, Plan
from pulumi_dask_operator.planning.questions import ConnectedWorker, Counts, DrainOf, Silence
from pulumi_dask_operator.runtime.objects import Object

_POLL_SECONDS = 1


@dataclass(frozen=True)
class Member:
    """One worker: a Pod, or a Deployment left by dask-kubernetes with the Pod that it has."""

    handle: Object
    pod: Pod | None
    outdated: bool

    @property
    def name(self) -> str:
        return self.handle.name

    @property
    def running(self) -> bool:
        return self.pod is not None and self.pod.running


@dataclass(frozen=True)
class Loads:
    """What each member does for the scheduler. When it is silent, every running member may be doing anything."""

    workers: dict[str, list[ConnectedWorker]]
    silence: Silence | None = None

    def of(self, member: Member) -> list[ConnectedWorker]:
        return self.workers.get(member.pod.name, []) if member.pod else []

    def connected(self, member: Member) -> bool:
        return member.running if self.silence else bool(self.of(member))


def choose(
    members: list[Member], loads: Loads, *, wanted: int, draining: set[str], max_unavailable: int
) -> tuple[list[Member], list[Member]]:
    """The members that are surplus, and those that make way for an up-to-date one."""

    def cost(member: Member) -> tuple[object, ...]:
        workers = loads.of(member)
        return (
            member.running,
            bool(member.pod and member.pod.scheduled and not member.pod.dead),
            loads.connected(member),
            member.name not in draining,
            sum(worker.tasks for worker in workers),
            not member.outdated,
            sum(worker.bytes for worker in workers),
            -member.handle.created.timestamp(),
        )

    ranked = sorted(members, key=cost)
    # An outdated member that is draining has been given up already, so its replacement is not a surplus.
    replaced = [member for member in ranked if member.outdated and member.name in draining]
    counted = [member for member in ranked if not (member.outdated and member.name in draining)]
    cut = max(len(counted) - wanted, 0)
    surplus, kept = counted[:cut], counted[cut:]
    unavailable = wanted - sum(map(loads.connected, kept))
    room = max_unavailable - max(unavailable, len(replaced))
    outdated = [member for member in kept if member.outdated]
    replaced += [member for member in outdated if not loads.connected(member)]
    replaced += [member for member in outdated if loads.connected(member)][: max(room, 0)]
    return surplus, replaced


def shed(plan: Plan[DaskWorkerGroupStatus], group: Group, cluster: Cluster, members: list[Member], wanted: int) -> int:
    """Drains and deletes, and returns how many members stay."""
    since = {each.name: each.since for each in plan.status.draining}
    excess = len(members) - wanted
    unstarted = sum(not member.running for member in members)
    needs_scheduler = bool(since) or excess > unstarted or any(m.outdated and m.running for m in members)
    loads = _loads(plan, cluster, members) if needs_scheduler else Loads({}, Silence("not asked"))
    worker = group.spec.worker
    surplus, replaced = choose(
        members, loads, wanted=wanted, draining=set(since), max_unavailable=worker.max_unavailable or wanted // 4 or 1
    )
    autoscaled = plan.world.autoscaler_of(group) is not None
    if autoscaled and loads.silence:
        # Nothing could drain them, and the autoscaler never forces.
        surplus = [member for member in surplus if not member.running]
    draining = []
    for member, may_force in [(m, not autoscaled) for m in surplus] + [(m, True) for m in replaced]:
        if not loads.connected(member) or (loads.silence and _has_no_tasks(plan, cluster)):
            plan.delete(member.handle)
        elif may_force and plan.elapsed(since.get(member.name), worker.drain_timeout_seconds):
            plan.delete(member.handle)
            message = f"{member.name} had not drained after {worker.drain_timeout_seconds} s (drainTimeoutSeconds)"
            plan.events.append(Event("WorkerForcedOut", message, warning=True))
        else:
            draining.append(member)
    plan.set(
        draining=[Drain(name=name, since=since.get(name, plan.stamp)) for name in sorted(m.name for m in draining)]
    )
    _tell_scheduler(plan, group, cluster, draining, loads, cancel=bool(since))
    if needs_scheduler:
        plan.wake_in(_POLL_SECONDS)
    return len(members) - len(surplus) - len(replaced)


def _loads(plan: Plan[DaskWorkerGroupStatus], cluster: Cluster, members: list[Member]) -> Loads:
    if scheduler.endpoint(plan, cluster) is None:
        return Loads({})
    state = scheduler.state(plan, cluster)
    if isinstance(state, Silence):
        return Loads({}, state)
    return Loads(scheduler.workers_by_pod(state, (member.pod for member in members if member.pod)))


def _has_no_tasks(plan: Plan[DaskWorkerGroupStatus], cluster: Cluster) -> bool:
    """Without the preload nothing drains, but a scheduler that knows no task has nothing to lose."""
    counts = scheduler.counts(plan, cluster)
    return isinstance(counts, Counts) and counts.tasks == 0


def _tell_scheduler(
    plan: Plan[DaskWorkerGroupStatus],
    group: Group,
    cluster: Cluster,
    draining: list[Member],
    loads: Loads,
    *,
    cancel: bool,
) -> None:
    endpoint = scheduler.endpoint(plan, cluster)
    reply: object = loads.silence
    why = ""
    if endpoint and not loads.silence and (draining or cancel):
        workers = tuple(sorted(worker.name for member in draining for worker in loads.of(member)))
        reply = blocked = plan.ask(DrainOf(endpoint, group.name, workers))
        if not isinstance(blocked, Silence):
            why = "; ".join(f"{name}: {reason}" for name, reason in sorted(blocked.blocked.items())[:3])
    if not draining:
        plan.forget("Draining")
    elif isinstance(reply, Silence):
        plan.condition("Draining", False, "SchedulerSilent", f"workers cannot be drained: {reply.why}")
    else:
        plan.condition("Draining", not why, "Blocked" if why else "Draining", why)
