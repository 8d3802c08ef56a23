"""What every model shares: camelCase keys, validation rules for the API server, Pod specs and conditions."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

from pulumi_dask_api.names import MAX_REPLICAS, MAX_SECONDS
from pulumi_dask_api.quantity import pod_requests

Json = dict[str, Any]


def rule(cel: str, message: str, **options: Any) -> Json:
    return {"rule": cel, "message": message, **options}


def _add_rules(schema: Json, model: type["Model"]) -> None:
    if model.rules:
        schema["x-kubernetes-validations"] = list(model.rules)


class Model(BaseModel):
    """Unknown keys are ignored: the API server refuses them, and a newer CRD must not stop an older reader."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        frozen=True,
        use_attribute_docstrings=True,
        json_schema_extra=_add_rules,
    )
    rules: ClassVar[tuple[Json, ...]] = ()

    def to_json(self) -> Json:
        """The fields that were set, as the API server takes them."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)


def without_nulls(value: Any) -> Any:
    """The API server prunes nulls only where it has a schema, and clients send them inside Pod specs."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value


def _checked_pod_spec(spec: Json) -> Json:
    cleaned: Json = without_nulls(spec)
    if not cleaned.get("containers"):
        raise ValueError("containers must list at least one container")
    try:
        pod_requests(cleaned)
    except (AttributeError, TypeError):
        raise ValueError("resources must hold maps named requests and limits") from None
    return cleaned


def _open(**properties: Json) -> Json:
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True} | (
        {"properties": properties} if properties else {}
    )


def _list(item: Json, **limits: int) -> Json:
    return {"type": "array", "items": item, **limits}


_TEXT: Json = {"type": "string"}
_ENV_VAR = _open(name=_TEXT, value=_TEXT) | {"required": ["name"]}
_CONTAINER = _open(
    name=_TEXT,
    image=_TEXT,
    command=_list(_TEXT),
    args=_list(_TEXT),
    env=_list(_ENV_VAR),
    ports=_list(_open(name=_TEXT, containerPort={"type": "integer"}) | {"required": ["containerPort"]}),
    volumeMounts=_list(_open()),
    lifecycle=_open(),
    # A bare 0.5 is a valid quantity in a Pod, and a CRD cannot say "number or string".
    resources=_open(requests=_open(), limits=_open()),
) | {"required": ["name"]}
# Only what the operator reads or adds to is typed, so that every field of any Kubernetes release gets through.
_POD_SPEC = _open(
    containers=_list(_CONTAINER, minItems=1),
    initContainers=_list(_CONTAINER),
    volumes=_list(_open()),
    tolerations=_list(_open()),
    schedulingGates=_list(_open()),
    nodeSelector={"type": "object", "additionalProperties": _TEXT},
    priorityClassName=_TEXT,
    terminationGracePeriodSeconds={"type": "integer"},
) | {"required": ["containers"]}
_SERVICE_SPEC = _open(ports=_list(_open(name=_TEXT, port={"type": "integer"}) | {"required": ["port"]}))

PodSpec = Annotated[Json, AfterValidator(_checked_pod_spec), WithJsonSchema(_POD_SPEC)]
ServiceSpec = Annotated[Json, AfterValidator(without_nulls), WithJsonSchema(_SERVICE_SPEC)]
EnvVar = Annotated[Json, AfterValidator(without_nulls), WithJsonSchema(_ENV_VAR)]
Open = Annotated[Json, WithJsonSchema(_open())]
Replicas = Annotated[int, Field(ge=0, le=MAX_REPLICAS)]
Seconds = Annotated[int, Field(ge=0, le=MAX_SECONDS)]
Deadline = Annotated[int, Field(ge=1, le=MAX_SECONDS)]


class Meta(Model):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""
    last_transition_time: datetime
    observed_generation: int | None = None


class Status(Model):
    observed_generation: int | None = None
    conditions: list[Condition] = []

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)


class PodExit(Model):
    """Why a Pod stopped or cannot start."""

    pod: str
    uid: str | None = None
    reason: str
    message: str | None = None
    exit_code: int | None = None
    disrupted: bool = False
    """The platform took the Pod away: an eviction, a preemption or a lost node."""
    log: str | None = None
    """The last lines that the Pod printed."""


class Restarts(Model):
    """Pods that died soon after they started, counted in rounds of replacement."""

    count: int
    time: datetime
    last: PodExit


class Reservation(Model):
    """What Kueue admitted for one set of alike Pods, and where they must run."""

    name: str
    count: int
    requests: dict[str, str] = {}
    """The resources of one Pod."""
    constraints: str = ""
    """A digest of the placement that the Pods asked for."""
    node_selector: dict[str, str] = {}
    tolerations: list[Open] = []
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    scheduling_gates: list[str] = []


class Admission(Model):
    workload: str
    queue: str
    cluster_queue: str
    pod_sets: list[Reservation]

    def pod_set(self, name: str) -> Reservation | None:
        return next((each for each in self.pod_sets if each.name == name), None)
