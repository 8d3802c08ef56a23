"""What a plan may need that no cache holds.

A planner that asks an unanswered question is abandoned, and is run again from the start once the answer is in. So it
does no I/O, and nothing is fetched that the decision does not turn on.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from pulumi_dask_api.base import Model
from pulumi_dask_operator.runtime.objects import Json, Key, Kind

T = TypeVar("T")


class Question(Generic[T]):
    pass


class Unanswered(Exception):
    def __init__(self, question: Question[Any]) -> None:
        self.question = question


@dataclass(frozen=True)
class Silence:
    """No usable answer, and why."""

    why: str
    unreachable: bool = False
    """Not even a refusal came back."""


@dataclass(frozen=True)
class LastLines(Question[str | None]):
    pod: Key
    container: str


@dataclass(frozen=True)
class LatestEvent(Question[Json]):
    namespace: str
    uid: str


@dataclass(frozen=True)
class StillThere(Question[bool]):
    """Asked of the API server itself, before an absence from the cache is taken for a loss."""

    kind: Kind
    key: Key


@dataclass(frozen=True)
class Catalogue(Question[dict[str, Json] | Silence]):
    """Every object of a cluster-scoped kind, by name."""

    kind: Kind


@dataclass(frozen=True)
class Endpoint:
    ip: str
    token: str


class Reply(Model):
    """Schedulers outlive operators, so a later protocol must go on reading this one."""

    protocol: Literal[1]


class ConnectedWorker(Model):
    name: str
    host: str
    tasks: int
    bytes: int


class State(Reply):
    workers: list[ConnectedWorker]
    idle_seconds: Annotated[float, Field(ge=0, le=1e10)] | None = None


class Targets(Reply):
    targets: dict[str, int]


class Blocked(Reply):
    blocked: dict[str, str]


class Counts(BaseModel):
    workers: int
    desired_workers: int
    tasks: int


@dataclass(frozen=True)
class StateOf(Question[State | Silence]):
    endpoint: Endpoint


@dataclass(frozen=True)
class DemandOf(Question[Targets | Silence]):
    endpoint: Endpoint
    groups: str
    """As JSON."""


@dataclass(frozen=True)
class DrainOf(Question[Blocked | Silence]):
    """Names all of a group's workers that should be draining. The scheduler forgets it unless it is repeated."""

    endpoint: Endpoint
    group: str
    workers: tuple[str, ...]


@dataclass(frozen=True)
class CountsOf(Question[Counts | Silence]):
    """Dask's own route, for a scheduler without our preload."""

    ip: str
    port: int
    prefix: str
