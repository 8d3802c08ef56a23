from datetime import UTC, datetime
from decimal import Decimal

import pytest

from pulumi_dask_api.cron_job import tick
from pulumi_dask_api.quantity import parse_quantity, pod_requests
from pulumi_dask_api.worker_group import Worker


@pytest.mark.parametrize(
    ("text", "value"),
    [("500m", "0.5"), (0.5, "0.5"), ("2Gi", 2**31), ("1G", 10**9), ("1e3", 1000), ("1E", 10**18), (3, 3)],
)
def test_quantities(text, value):
    assert parse_quantity(text) == Decimal(value)


@pytest.mark.parametrize("text", ["2GB", "", "-1", "1 Gi", "1K", True])
def test_what_is_not_a_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


def test_a_pod_asks_for_its_largest_stage_with_its_sidecars():
    def container(cpu, kind="requests", **fields):
        return {"resources": {kind: {"cpu": cpu}}, **fields}

    spec = {
        "initContainers": [container(1, restartPolicy="Always"), container(5)],
        "containers": [container(2, "limits")],
    }
    assert pod_requests(spec) == {"cpu": 6}
    assert pod_requests(spec | {"containers": [container(4), container(4)]}) == {"cpu": 9}


def test_nulls_that_clients_send_inside_a_pod_spec_are_dropped():
    parsed = Worker.model_validate({"spec": {"containers": [{"name": "w", "env": None, "resources": None}]}})
    assert parsed.spec == {"containers": [{"name": "w"}]}


@pytest.mark.parametrize(
    ("schedule", "zone", "said"),
    [
        ("61 * * * *", "UTC", "schedule '61"),
        ("0 0 30 2 *", "UTC", "schedule '0 0 30"),
        ("* * * * * *", "UTC", "five fields"),
        ("@daily", "CEST", "IANA"),
        ("@daily", "../etc", "IANA"),
    ],
)
def test_a_bad_schedule_names_its_field(schedule, zone, said):
    with pytest.raises(ValueError, match=said):
        tick(schedule, zone, start=datetime(2030, 1, 1, tzinfo=UTC))
